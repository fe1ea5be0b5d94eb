"""Validation and application of the keyword arguments of `spawn` and `set`."""
