"""The colours of the sky and of the haze, as lookup tables of packed ARGB pixels that are blended over the textures.

A ray's elevation step is 0 straight down, `HORIZON_STEP` at the horizon, and linear in the sine of its elevation.
"""

import math
from functools import lru_cache

import numpy as np

from ....protocol.arrays import Array, Floats
from ....protocol.constants import EARTH_RADIUS_M
from ..drawing.pixels import pack_argb
from .earth import compute_dip_sine, compute_ground_distance_m

HAZE_COLOUR = np.array([192.0, 210, 228])
HORIZON_STEP = 2048
DISTANCE_STEPS = 16  # per e-fold of distance
DISTANCES_M = np.exp(np.arange(13 * DISTANCE_STEPS) / DISTANCE_STEPS)
LIGHT_LEVELS = np.linspace(0, 1, 64)
_HIGH_SKY_COLOUR = np.array([10.0, 22, 64])
_SPACE_COLOUR = np.array([3.0, 5, 12])
_FAR_GROUND_COLOUR = np.array([150.0, 174, 190])
_ORBIT_HAZE_COLOUR = np.array([128.0, 170, 224])
_VISIBILITY_M = 14_000.0
_HAZE_DEPTH_M = 1500.0
_HEIGHT_STEPS = 50  # per e-fold of height
_STEP_FRACTIONS = (np.arange(-HORIZON_STEP, HORIZON_STEP) + 0.5) / HORIZON_STEP
IS_SKY = _STEP_FRACTIONS > 0
"""Whether each elevation step is above the horizon."""


def compute_haze_fraction(distance_m: Floats, height_m: float) -> Floats:
    """Return the fraction of haze colour at `distance_m`. It falls as the camera's `height_m` rises into clear air."""
    return 1 - np.exp(-distance_m / (_VISIBILITY_M * (1 + max(height_m, 0) / _HAZE_DEPTH_M)))


def quantize_height(height_m: float) -> float:
    """Return `height_m` rounded by up to 1 %, so that the tables for it stay cached while the camera moves."""
    return math.exp(round(_HEIGHT_STEPS * math.log(height_m)) / _HEIGHT_STEPS)


def compute_elevation_sines(height_m: float) -> Floats:
    """Return the sine of the elevation of each elevation step, for a camera at `height_m`."""
    dip_sine = compute_dip_sine(height_m)
    return _STEP_FRACTIONS * (1 - dip_sine) - dip_sine


@lru_cache(maxsize=8)
def build_terrain_haze_table(height_m: float) -> Array:
    """Return the overlay of haze and shading for each of `DISTANCES_M`, and within that each of `LIGHT_LEVELS`."""
    haze = 0.96 * compute_haze_fraction(DISTANCES_M, height_m)[:, None]
    opacity = 1 - (1 - haze) * LIGHT_LEVELS
    return _pack_overlay((haze / opacity).reshape(-1, 1) * _FAR_GROUND_COLOUR, opacity.ravel())


@lru_cache(maxsize=8)
def build_haze_table(height_m: float) -> Array:
    """Return the overlay for each elevation step: haze under the horizon, and the sky's colour above it."""
    sines = compute_elevation_sines(height_m)
    space_fraction = 1 - math.exp(-((height_m / 40_000) ** 2))
    ground_colour, ground_opacity = _compute_ground_haze(sines[:HORIZON_STEP], height_m, space_fraction)
    sky_colour, sky_opacity = _compute_sky_overlay(sines[HORIZON_STEP:], height_m, space_fraction)
    return _pack_overlay(np.concatenate([ground_colour, sky_colour]), np.concatenate([ground_opacity, sky_opacity]))


def _compute_ground_haze(sines: Floats, height_m: float, space_fraction: float) -> tuple[Floats, Floats]:
    distance_m = compute_ground_distance_m(-sines, height_m)
    horizon_glow = np.exp((sines + compute_dip_sine(height_m)) * 90)[:, None] / 2
    colour = _FAR_GROUND_COLOUR + (HAZE_COLOUR - _FAR_GROUND_COLOUR) * horizon_glow
    # The path through a thin layer of air depends only on the angle at which the ray meets the ground.
    incidence_sines = (-sines * (EARTH_RADIUS_M + height_m) - distance_m) / EARTH_RADIUS_M
    opacity = 0.96 * compute_haze_fraction(height_m / np.maximum(incidence_sines, 1e-6), height_m)
    orbit_colour = _ORBIT_HAZE_COLOUR + (HAZE_COLOUR - _ORBIT_HAZE_COLOUR) * opacity[:, None] ** 4
    return colour + (orbit_colour - colour) * space_fraction, opacity


def _compute_sky_overlay(sines: Floats, height_m: float, space_fraction: float) -> tuple[Floats, Floats]:
    thinness = 1 - math.exp(-((height_m / 12_000) ** 2))
    glow = np.exp(-(sines + compute_dip_sine(height_m)) * (5 + 14 * thinness))
    opacity = glow + thinness * (1 - glow)
    colour = _HIGH_SKY_COLOUR + (HAZE_COLOUR - _HIGH_SKY_COLOUR) * (glow / opacity)[:, None]
    # From space, the air is a band around the earth, whose brightness depends on the ray's lowest altitude.
    lowest_alt_m = (EARTH_RADIUS_M + height_m) * np.sqrt(1 - np.minimum(sines, 0) ** 2) - EARTH_RADIUS_M
    band_depth_m = np.array([0.6, 0.85, 1.3]) * (18_000 + height_m / 250)
    limb_colour = _SPACE_COLOUR + (HAZE_COLOUR - _SPACE_COLOUR) * np.exp(-lowest_alt_m[:, None] / band_depth_m)
    return colour + (limb_colour - colour) * space_fraction, opacity


def _pack_overlay(colour: Floats, opacity: Floats) -> Array:
    return pack_argb(colour.T, (255 * opacity).round())
