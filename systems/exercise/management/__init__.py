"""Simulation management and ownership transfer: sending requests, and answering them."""
