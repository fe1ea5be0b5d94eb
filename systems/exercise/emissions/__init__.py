"""Radars, IFF transponders and laser designators: publishing those of local entities, and tracking remote ones."""
