"""Readers of track files and live track feeds."""
