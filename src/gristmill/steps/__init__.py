"""The steps that a pipeline's methods add."""
