"""Collision detection, and the Collision PDUs that report it."""
