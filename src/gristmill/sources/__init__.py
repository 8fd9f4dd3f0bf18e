"""Turns files and data in memory into splits of rows."""
