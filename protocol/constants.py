"""Enumeration values and physical constants that several packages use."""

# Entity kinds (SISO-REF-010, UID 7).
PLATFORM = 1
MUNITION = 2
LIFE_FORM = 3
ENVIRONMENTAL = 4
CULTURAL_FEATURE = 5
SUPPLY = 6
EXPENDABLE = 8

# Platform domains (SISO-REF-010, UID 8).
LAND = 1
AIR = 2
SURFACE = 3
SUBSURFACE = 4
SPACE = 5

# Articulated part types: the class of the primary turret or gun, plus the metric.
TURRET_AZIMUTH = 4096 + 11
GUN_ELEVATION = 4416 + 13

FORCES = ("other", "friendly", "opposing", "neutral")
"""The names of the force ids 0 to 3."""

EARTH_RADIUS_M = 6_371_008.8  # the mean, for approximations on a sphere
GRAVITY_MPS2 = 9.81
FOOT_M = 0.3048
NAUTICAL_MILE_M = 1852.0
KNOT_MPS = NAUTICAL_MILE_M / 3600


def get_side_index(force: int) -> int:
    """Return the index in `FORCES` of the side of `force`. Ids 1 to 30 are friendly, opposing and neutral in turn."""
    if 1 <= force <= 30:
        return (force - 1) % 3 + 1
    return 0
