"""Terrain: the height and slope of the ground under a node's entities, and line of sight over it."""

from .line_of_sight import compute_line_of_sight
from .terrain import Terrain, compute_slope_attitude_rad, get_world_terrain, terrain_of

__all__ = ["Terrain", "compute_line_of_sight", "compute_slope_attitude_rad", "get_world_terrain", "terrain_of"]
