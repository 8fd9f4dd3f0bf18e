"""Datasets and builds, described for people."""
