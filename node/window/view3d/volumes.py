"""Smoke, fog, cloud and dust: environmental entities that are drawn as translucent volumes.

A volume is a cluster of ellipsoids. A coarse grid of rays measures its optical depth, so it looks right from above,
from the side and from inside.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pygame
from pygame import Rect

from ....components.transforms import decode_type_code
from ....protocol.arrays import Array, Floats
from ....protocol.constants import AIR, ENVIRONMENTAL
from ....protocol.spatial.vectors import norm
from ..drawing.canvas import Canvas
from ..drawing.pixels import wrap_pixels
from .atmosphere import HAZE_COLOUR, compute_haze_fraction
from .camera import NEAR_PLANE_M, Camera
from .meshes import Rgb
from .structures import compute_size_scale

_DENSITY_SHIFT = 16
# By the appearance's density: clear, hazy, dense, very dense and opaque. Many senders leave it 0, so that is visible.
_OPTICAL_DEPTHS = (0.5, 0.9, 1.8, 3.5, 8.0)
_MAX_RAY_COUNT = 3000
_MIN_RAY_SPACING_PX = 3.0
_MAX_SMOOTH_PIXELS = 120_000  # a larger image is interpolated to half its size, and then has its pixels doubled
_BOX_CORNERS = np.array(np.meshgrid((0, 1), (0, 1), (0, 1))).reshape(3, -1)


class Volume(NamedTuple):
    """Ellipsoids around an entity's origin, in metres east, north and up. Arrays have a row for each."""

    centres_m: Floats
    radii_m: Floats
    colours: Floats
    """RGB, in sunlight."""
    densities: Floats
    """The optical depth through the centre, relative to that of the entity's density."""

    @property
    def radius_m(self) -> float:
        """The radius of the bounding sphere about the origin."""
        return float((norm(self.centres_m.T) + self.radii_m.max(axis=1)).max())

    @property
    def height_m(self) -> float:
        """The height of the top above the origin."""
        return float((self.centres_m + self.radii_m)[:, 2].max())


# An ellipsoid's centre (east, north, up), horizontal radius and vertical radius, in multiples of the volume's size.
_Shape = tuple[tuple[float, float, float, float, float], ...]
_COLUMN: _Shape = (
    *((0, 0, 0.15, 0.45, 0.45), (-0.3, 0.2, 0.1, 0.4, 0.3), (0.3, -0.2, 0.2, 0.45, 0.4), (0.1, 0.1, 0.65, 0.5, 0.5)),
    *((0.35, -0.05, 1.1, 0.58, 0.52), (0.7, 0.2, 1.5, 0.62, 0.5)),
)
_CUMULUS: _Shape = (
    *((0, 0, 0, 0.62, 0.3), (-0.55, 0.2, -0.04, 0.42, 0.22), (0.55, -0.15, -0.03, 0.45, 0.24)),
    *((0.1, 0.5, -0.02, 0.42, 0.25), (-0.15, -0.5, -0.03, 0.42, 0.23), (-0.2, 0.08, 0.24, 0.34, 0.3)),
    (0.25, -0.1, 0.19, 0.3, 0.25),
)
_BANK: _Shape = ((0, 0, 0.02, 0.8, 0.13), (-0.45, 0.3, 0, 0.55, 0.1), (0.4, -0.35, 0, 0.6, 0.11))
_WALL: _Shape = ((0, 0, 0.1, 0.7, 0.5), (-0.5, 0.3, 0.05, 0.5, 0.36), (0.5, -0.3, 0.05, 0.55, 0.42))
_PRECIPITATION: _Shape = ((0, 0, -0.9, 0.55, 1.1),)


def _build_cluster(shape: _Shape, size_m: float, colour: Rgb, density: float = 1) -> Volume:
    rows = np.array(shape) * size_m
    return Volume(rows[:, :3], rows[:, [3, 3, 4]], np.tile(colour, (len(rows), 1)), np.full(len(rows), density))


def _build_storm(cloud_colour: Rgb, precipitation_colour: Rgb) -> Volume:
    cloud = _build_cluster(_CUMULUS, 600, cloud_colour, 2)
    precipitation = _build_cluster(_PRECIPITATION, 600, precipitation_colour, 0.35)
    return Volume(*map(np.concatenate, zip(cloud, precipitation, strict=True)))


# By category in the air domain, at medium size.
_VOLUMES = {
    1: _build_cluster(_COLUMN, 30, (140, 140, 142), 1.5),  # smoke
    2: _build_cluster(_BANK, 600, (240, 243, 246)),  # fog
    3: _build_cluster(_CUMULUS, 500, (255, 255, 255), 2),  # cloud
    4: _build_storm((168, 174, 184), (120, 132, 150)),  # rain
    5: _build_storm((214, 218, 226), (246, 248, 252)),  # snow
    6: _build_cluster(_BANK, 2000, (216, 214, 206), 0.4),  # haze
    7: _build_cluster(_WALL, 400, (204, 168, 116)),  # dust or sandstorm
    8: _build_storm((184, 190, 200), (176, 186, 200)),  # sleet
}


@lru_cache(maxsize=256)
def get_volume(type_code: int) -> Volume | None:
    """Return the volume of an entity type, sized by its subcategory, or None if the type is not drawn as one."""
    entity_type = decode_type_code(type_code)
    volume = _VOLUMES.get(entity_type.category)
    if (entity_type.kind, entity_type.domain) != (ENVIRONMENTAL, AIR) or not volume:
        return None
    scale = compute_size_scale(entity_type)
    return volume._replace(centres_m=volume.centres_m * scale, radii_m=volume.radii_m * scale)


class VolumeInstance:
    """`volume` at the camera-frame `origin`, with the density of `appearance`, for a camera at `height_m`."""

    def __init__(self, camera: Camera, height_m: float, volume: Volume, origin: Floats, appearance: int) -> None:
        self.distance_m = max(0.0, float(norm(origin)) - 0.3 * volume.radius_m)
        """The distance at which it is sorted among faces: most of the volume hides what is farther."""
        self._camera = camera
        self._height_m = height_m
        self._volume = volume
        self._to_level = camera.level @ camera.axes.T
        self._origin_enu_m = self._to_level @ origin
        self._optical_depth = _OPTICAL_DEPTHS[min(appearance >> _DENSITY_SHIFT & 15, len(_OPTICAL_DEPTHS) - 1)]
        self.rect = self._compute_screen_rect()
        """The bounding rectangle on the screen, in points. It is empty if the volume is out of sight."""

    def draw(self, canvas: Canvas) -> None:
        """Blend the volume over what has been drawn."""
        area = canvas.to_pixel_rect(self.rect)
        pixel_count = area.width * area.height
        if not pixel_count:
            return
        spacing_px = max(_MIN_RAY_SPACING_PX, math.sqrt(pixel_count / _MAX_RAY_COUNT))
        column_count, row_count = (math.ceil(side / spacing_px) + 1 for side in area.size)
        x, y = np.subtract(self.rect.topleft, self._camera.rect.center)
        directions = np.full((3, row_count, column_count), self._camera.focal_length)
        directions[0] = np.linspace(x, x + self.rect.width, column_count)
        directions[1] = np.linspace(y, y + self.rect.height, row_count)[:, None]
        rays = (self._to_level @ directions.reshape(3, -1) / self._camera.focal_length).astype(np.float32)
        image = wrap_pixels(self._trace_rays(rays).reshape(row_count, column_count, 4))
        if pixel_count > _MAX_SMOOTH_PIXELS:
            halved = pygame.transform.smoothscale(image, (area.width // 2 + 1, area.height // 2 + 1))
            image = pygame.transform.scale(halved, area.size)
        else:
            image = pygame.transform.smoothscale(image, area.size)
        canvas.surface.blit(image, area)

    def _compute_screen_rect(self) -> Rect:
        camera = self._camera
        volume = self._volume
        low_m = (volume.centres_m - volume.radii_m).min(axis=0)[:, None]
        high_m = (volume.centres_m + volume.radii_m).max(axis=0)[:, None]
        corners = self._to_level.T @ (np.where(_BOX_CORNERS, high_m, low_m) + self._origin_enu_m[:, None])
        if corners[2].max() < NEAR_PLANE_M:
            return Rect(0, 0, 0, 0)
        if corners[2].min() < NEAR_PLANE_M:
            return camera.rect
        screen_points = camera.to_screen(corners).clip(camera.rect.topleft, camera.rect.bottomright)
        top_left = np.floor(screen_points.min(axis=0))
        return Rect(top_left.tolist(), (np.ceil(screen_points.max(axis=0)) - top_left).tolist())

    def _trace_rays(self, rays: Array) -> Array:
        """Return the BGRA bytes (n, 4) of the east-north-up `rays` (3, n)."""
        volume = self._volume
        # In the frame of each ellipsoid, it is the unit sphere. Arrays are indexed by ellipsoid and ray.
        inverse_radii = (1 / volume.radii_m).astype(np.float32)
        centres = (volume.centres_m + self._origin_enu_m).astype(np.float32) * inverse_radii
        ray_scale = np.sqrt(np.square(inverse_radii) @ np.square(rays))
        nearest = (centres * inverse_radii) @ rays / ray_scale
        squared_half_chord = np.maximum(1 - (np.square(centres).sum(axis=1)[:, None] - np.square(nearest)), 0)
        half_chord = np.sqrt(squared_half_chord)
        # An entity may be under the estimated ground, which then must not hide it.
        floor_m = np.float32(max(self._height_m, -self._origin_enu_m[2], 0.1))
        ground = ray_scale * (floor_m / np.maximum(-rays[2], np.float32(1e-6)))
        entry = np.maximum(nearest - half_chord, 0)
        depths = np.maximum(np.minimum(nearest + half_chord, ground) - entry, 0) * squared_half_chord
        depths *= (volume.densities * self._optical_depth / 2).astype(np.float32)[:, None]

        # The nearer ellipsoids dominate the colour, and each is lit from above.
        entry_m = entry / ray_scale
        entry_offset = (entry_m - entry_m.min(axis=0)) * inverse_radii.max()
        weights = (depths + np.float32(1e-6)) * np.exp(-np.minimum(entry_offset, 8))
        entry_height = entry_m * rays[2] * inverse_radii[:, 2:] - centres[:, 2:]
        light = 0.84 + 0.2 * entry_height.clip(-1, 0.8)
        colours = volume.colours.T.astype(np.float32) @ (weights * light) / weights.sum(axis=0)
        haze = compute_haze_fraction(np.array(self.distance_m), self._height_m).item()
        pixels = np.empty((rays.shape[1], 4), np.uint8)
        pixels[:, 2::-1] = (colours.T + (HAZE_COLOUR - colours.T) * haze).clip(0, 255)
        pixels[:, 3] = 255 * (1 - np.exp(-depths.sum(axis=0)))
        return pixels
