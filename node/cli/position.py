"""The `--at` option of the commands that spawn one entity: its position, and the ground below it."""

import re
from typing import NamedTuple

from ...components import Settings
from ...protocol.spatial.geoid import SeaLevel
from ...systems.terrain import Terrain, terrain_of
from .messages import UsageError

DEFAULT_POSITION = "39.83,-84.05"


class Position(NamedTuple):
    """A geodetic position. `alt_m` is the height above the ellipsoid, or None for "on the ground"."""

    lat_deg: float
    lon_deg: float
    alt_m: float | None = None


def parse_position(text: str) -> Position:
    """Parse the value of `--at`. Raise UsageError unless it is two or three numbers."""
    message = f"--at must be LAT,LON or LAT,LON,ALT in decimal degrees and metres, not {text!r}"
    parts = re.split(r"\s*[,;]\s*|\s+", text.strip())
    if len(parts) not in (2, 3):
        raise UsageError(message)
    try:
        return Position(*map(float, parts))
    except ValueError:
        raise UsageError(message) from None


def choose_ground(settings: Settings, position: Position, *, is_airborne: bool) -> tuple[Terrain, float]:
    """Return the node's ground, and the entity's starting height above the ellipsoid in metres.

    The ground is the terrain of `settings`, as it is for a scenario, and an entity with no `alt_m` starts on it. With
    no terrain file, an `alt_m` that is given sets a level ground, unless the entity is airborne above sea level.
    """
    lat_deg, lon_deg, alt_m = position
    terrain = terrain_of(settings)
    ground_m = float(terrain(lat_deg, lon_deg))
    if alt_m is None:
        return terrain, ground_m
    if not terrain.is_flat or (is_airborne and alt_m >= ground_m):
        return terrain, alt_m
    return Terrain(sea_level=SeaLevel(alt_m)), alt_m
