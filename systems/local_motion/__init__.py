"""Extrapolation and rate estimation of local entities."""
