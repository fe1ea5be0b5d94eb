"""Gateways, which create DIS entities from track files and from a constructive simulation."""
