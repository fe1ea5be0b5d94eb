"""Weapon fire, the flight of rounds, detonations, and the damage that they do."""
