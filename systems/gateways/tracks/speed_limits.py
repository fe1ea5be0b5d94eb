"""The test of whether an entity can have moved between two reports, for both files and live feeds."""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from ....protocol import EntityType
from ....protocol.constants import AIR, EARTH_RADIUS_M, LAND, LIFE_FORM, PLATFORM, SUBSURFACE, SURFACE
from .reports import TrackPoint
from .track_entities import parse_type_or_force

MAX_SPEED_MPS = 12_000.0  # above escape velocity

# Each limit is well above the fastest of its kind, since timestamps have jitter.
_MAX_SPEED_BY_DOMAIN_MPS = {LAND: 200.0, AIR: 1000.0, SURFACE: 80.0, SUBSURFACE: 80.0}
_MIN_SPACE_ALT_M = 20_000.0  # above the ceiling of nearly all aircraft; launches and re-entries are hypersonic here
_POSITION_TOLERANCE_M = 200.0
_MIN_INTERVAL_S = 1.0  # the resolution of most timestamps
_METRES_PER_DEGREE = EARTH_RADIUS_M * np.pi / 180


@lru_cache(maxsize=4096)
def get_max_speed_mps(type_text: str, implied_type: str, default_type: str | None) -> float:
    """Return the speed limit of a report with `type_text` and `implied_type`, if the user gave `default_type`."""
    # "vehicle" is implied for any GPS log, which may have been recorded in an aircraft.
    fallback = default_type or ("aircraft" if implied_type in ("", "vehicle") else implied_type)
    entity_type = parse_type_or_force("type", fallback)
    with suppress(ValueError):
        entity_type = parse_type_or_force("type", type_text or fallback)
    assert isinstance(entity_type, EntityType)
    if entity_type.kind not in (PLATFORM, LIFE_FORM):
        return MAX_SPEED_MPS
    return _MAX_SPEED_BY_DOMAIN_MPS.get(entity_type.domain, MAX_SPEED_MPS)


def compute_distance_m(start_lat_deg: Any, start_lon_deg: Any, end_lat_deg: Any, end_lon_deg: Any) -> Any:
    """Return the great-circle distance on a sphere, for scalars or arrays."""
    half_lat_sine = np.sin(np.radians(end_lat_deg - start_lat_deg) / 2)
    half_lon_sine = np.sin(np.radians(end_lon_deg - start_lon_deg) / 2)
    cosines = np.cos(np.radians(start_lat_deg)) * np.cos(np.radians(end_lat_deg))
    haversine = half_lat_sine**2 + cosines * half_lon_sine**2
    return 2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(np.minimum(haversine, 1.0)))


def estimate_short_distance_m(start: TrackPoint, end: TrackPoint) -> float:
    """Return the distance on a local plane, which is much faster than `compute_distance_m` on scalars."""
    east_deg = math.remainder(end.lon_deg - start.lon_deg, 360) * math.cos(math.radians(end.lat_deg))
    return math.hypot(end.lat_deg - start.lat_deg, east_deg) * _METRES_PER_DEGREE


def apply_space_limit(max_speed_mps: Any, alt_m: Any) -> Any:
    """Return `max_speed_mps`, or `MAX_SPEED_MPS` where `alt_m` is a rocket's, for scalars or arrays."""
    return np.where(alt_m > _MIN_SPACE_ALT_M, MAX_SPEED_MPS, max_speed_mps)


def compute_max_distance_m(interval_s: Any, max_speed_mps: Any, alt_m: Any) -> Any:
    """Return how far apart two reports can be, for scalars or arrays."""
    return apply_space_limit(max_speed_mps, alt_m) * np.maximum(interval_s, _MIN_INTERVAL_S) + _POSITION_TOLERANCE_M


def is_reachable(start: tuple[float, ...], end: tuple[float, ...], max_speed_mps: float, min_interval_s: float) -> bool:
    """Return whether an entity can move between two points, each (time_s, lat_deg, lon_deg, alt_m).

    `min_interval_s` is the uncertainty of their times.
    """
    interval_s = max(abs(end[0] - start[0]), min_interval_s)
    # This upper bound of the distance decides nearly every case, and is much faster than numpy on scalars.
    bound_m = (abs(end[1] - start[1]) + abs(end[2] - start[2])) * _METRES_PER_DEGREE
    if bound_m <= max_speed_mps * interval_s + _POSITION_TOLERANCE_M:
        return True
    distance_m = compute_distance_m(start[1], start[2], end[1], end[2])
    return bool(distance_m <= compute_max_distance_m(interval_s, max_speed_mps, end[3]))
