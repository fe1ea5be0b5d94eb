"""The scenery's earth: a sphere that touches the ground under the camera, and the colour of its land from high up."""

import math

import numpy as np

from ....protocol.arrays import Array, Floats
from ....protocol.constants import EARTH_RADIUS_M
from ....protocol.spatial.vectors import norm

# The land's colour by biome value, from ice at 0 through tundra, forest and steppe to sand at 1.
_BIOME_VALUES = (0, 0.12, 0.25, 0.42, 0.55, 0.75, 1)
_BIOME_COLOURS = (
    *((238, 242, 246), (222, 228, 232), (118, 122, 98), (58, 92, 54)),
    *((100, 122, 70), (156, 142, 92), (216, 186, 132)),
)
# Approximate ellipses of (latitude, longitude, latitude radius, longitude radius) in degrees, and the biome's change.
_BIOME_REGIONS = (
    (22.5, 8, 10, 30, 0.48),  # Sahara
    (23, 47, 11, 12, 0.42),  # Arabia
    (35, 63, 12, 13, 0.3),  # Iran and Turkestan
    (40, 94, 8, 22, 0.33),  # Taklamakan and Gobi
    (-25, 131, 9, 16, 0.36),  # central Australia
    (-24, 19, 8, 7, 0.3),  # Namib and Kalahari
    (35, -111, 11, 10, 0.28),  # south-western North America
    (-30, -69, 18, 4, 0.26),  # Atacama and Patagonia
    (-4, -62, 10, 15, -0.11),  # Amazon
    (0, 21, 6, 12, -0.11),  # Congo
    (72, -42, 12, 17, -0.4),  # Greenland
)


def compute_dip_sine(height_m: float) -> float:
    """Return the sine of the angle by which the horizon is under the horizontal, seen from `height_m`."""
    return math.sqrt(height_m * (2 * EARTH_RADIUS_M + height_m)) / (EARTH_RADIUS_M + height_m)


def compute_ground_distance_m(depression_sines: Array, height_m: float) -> Array:
    """Return the distance to the ground along rays from `height_m`, by the sines of their angles under the horizontal.

    The result is finite and positive for a ray that misses the ground, if its sine is not negative.
    """
    dip_sine = compute_dip_sine(height_m)
    divisor = np.square(depression_sines)
    divisor -= dip_sine**2
    np.sqrt(np.abs(divisor, out=divisor), out=divisor)
    divisor += depression_sines
    return np.asarray(np.divide(dip_sine**2 * (EARTH_RADIUS_M + height_m), divisor, out=divisor))


def is_behind_earth(points: Floats, up: Floats, height_m: float) -> Array:
    """Return a mask of the `points` (3, n) beyond the horizon of the origin, which is `height_m` above the ground."""
    distance_m = norm(points)
    dip_sine = compute_dip_sine(height_m)
    return np.asarray((distance_m > dip_sine * (EARTH_RADIUS_M + height_m)) & (up @ points < -dip_sine * distance_m))


def compute_biome(lat_deg: Array, lon_deg: Array) -> Array:
    """Return a plausible biome value from 0 to 1, which `build_biome_palette` maps to a colour."""
    biome = np.interp(lat_deg, (-64, -56, -40, 48, 60, 70, 80), (0, 0.36, 0.53, 0.53, 0.42, 0.25, 0.05))
    for centre_lat_deg, centre_lon_deg, lat_radius_deg, lon_radius_deg, change in _BIOME_REGIONS:
        squared_distance = ((lat_deg - centre_lat_deg) / lat_radius_deg) ** 2
        squared_distance += ((lon_deg - centre_lon_deg) / lon_radius_deg) ** 2
        biome += change / (1 + squared_distance * squared_distance * squared_distance)
    return np.asarray(biome.clip(0, 1))


def build_biome_palette() -> Floats:
    """Return the RGB colours (256, 3) of equally spaced biome values."""
    values = np.linspace(0, 1, 256)
    return np.array([np.interp(values, _BIOME_VALUES, channel) for channel in np.transpose(_BIOME_COLOURS)]).T
