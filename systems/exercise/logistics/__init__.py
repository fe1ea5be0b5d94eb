"""Resupply and repair, as the receiver and as the supplier."""
