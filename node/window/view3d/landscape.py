"""The sky and the ground: a ray caster that intersects a textured sphere or the terrain, and applies haze."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pygame
from pygame import Rect, Surface

from ....protocol.arrays import Array, Floats
from ....protocol.constants import EARTH_RADIUS_M
from ....protocol.spatial.vectors import cross, norm, transform_vectors
from ..drawing.canvas import Canvas
from ..drawing.pixels import pack_argb, wrap_pixels
from ..workers import raise_if_stopped
from . import atmosphere, textures
from .atmosphere import DISTANCE_STEPS, DISTANCES_M, HORIZON_STEP, IS_SKY, LIGHT_LEVELS
from .camera import Camera
from .earth import build_biome_palette, compute_dip_sine, compute_ground_distance_m
from .ground import NO_ANCHORS, SurfaceAnchors
from .landscape_cache import LandscapeCache
from .surface_map import SeaTest, SurfaceMap
from .terrain_raycaster import TERRAIN_RANGE_M, TerrainRaycaster
from .textures import MIP_LEVELS, TEXTURE_SIZE, MipMap, find_tree_texels

_TEXEL_M = 4.0
_MIP_LEVEL_BITS = 4
_CLOUD_TEXELS = 520.0
_GRAINS_PER_TEXEL = 384  # fine detail, for low heights at which one texel covers many pixels
_GRAIN_CONTRAST = 6.0
_GRAIN_DISPLACEMENT = 0.3  # texels
_TREE_RANGE_M = 700.0
_MAX_TREE_SEA_VALUE = 0.25
_RAY_COUNT = 230_000
_REDUCED_RAY_COUNT = 80_000
_RAYS_PER_SURFACE_SAMPLE = 20
_HEIGHT_RANGE_M = (0.3, 2.1e7)
_MAX_BEACH_HEIGHT_M = 8000.0
_BIOME_FADE_HEIGHTS_M = (14_000.0, 45_000.0)  # from higher up, the farmland's tiles would visibly repeat
_BEACH_COLOUR = 0xBEB086
_BEACH_SEA_VALUE = 0.46  # the sea begins at 0.5
_SHORE_GAIN_DISTANCE_M = 3000.0


class _ImagePlane(NamedTuple):
    """The offsets of the rays' columns and rows at a depth of 1, and the inverse of each ray's length to there."""

    right: Array
    down: Array
    inverse_length: Array


class _RayTables(NamedTuple):
    """The values that depend only on a ray's elevation step, or after those on its distance step to the terrain."""

    atlas_level: Array
    """The start in the atlas of the land's or the clouds' mip level, with that level in the low `_MIP_LEVEL_BITS`."""
    grain_level: Array
    """The grain's mip level. The last is blank."""


class _SurfaceSamples(NamedTuple):
    """The surface at each ray. `is_sea` is a bool if it is uniform, and the others are None if they are not drawn."""

    is_sea: Array | bool
    is_beach: Array | None = None
    biome: Array | None = None


@dataclass
class _Rays:
    """Where the rays end. The arrays have shape (rows, columns)."""

    u: Array
    v: Array
    """With `u`, the offset from the camera along the texture's axes, in texels."""
    is_ground: Array
    table_index: Array
    """The index into `_RayTables`."""
    haze: Array


class Landscape:
    """Draws the sky and the ground: the terrain of `raycaster`, or else a sphere, with water where `is_sea`.

    The texture's axes are parallel-transported with the camera, so the ground is stable everywhere, even at the poles.
    """

    def __init__(self, raycaster: TerrainRaycaster | None, is_sea: SeaTest) -> None:
        self._raycaster = raycaster
        self._is_sea = is_sea
        self.surface_map = SurfaceMap(is_sea, raycaster.terrain if raycaster else None)
        self._texture_axes: Floats | None = None
        self._last_ecef_m = np.zeros(3)
        self._offset_m = np.array([900.0, 1300])
        self._surfaces: tuple[Surface, Surface] | None = None
        self._cache = LandscapeCache()

    def preload(self, camera: Camera, height_m: float) -> None:
        """Build the textures, and the patches around `camera`, which would otherwise delay the first `draw`."""
        for build_texture in (textures.build_grain, find_tree_texels, textures.build_atlas):
            build_texture()
            raise_if_stopped()
        self.draw(Canvas(Surface((64, 36), 0, 32)), camera, height_m, NO_ANCHORS, reduce_detail=True)

    def draw(
        self, canvas: Canvas, camera: Camera, height_m: float, anchors: SurfaceAnchors, *, reduce_detail: bool
    ) -> None:
        """Fill the camera's rectangle, seen from `height_m` above the ground.

        `reduce_detail` casts fewer rays, and casts them less often while the ground moves slowly on the screen.
        """
        height_m = min(max(height_m, _HEIGHT_RANGE_M[0]), _HEIGHT_RANGE_M[1])
        self.surface_map.update(camera, height_m, TERRAIN_RANGE_M if self._raycaster else 0, anchors)
        area = canvas.to_pixel_rect(camera.rect).clip(canvas.surface.get_rect())
        if not area:
            return
        if self._raycaster or not reduce_detail:
            self._render(canvas, camera, height_m, area, _REDUCED_RAY_COUNT if self._raycaster else _RAY_COUNT)
        elif not self._cache.draw_image(canvas, camera, height_m, area):
            self._render(canvas, camera, height_m, area, _REDUCED_RAY_COUNT)
            self._cache.store_image(canvas, camera, height_m, area)

    def _render(self, canvas: Canvas, camera: Camera, height_m: float, area: Rect, ray_count: int) -> None:
        ray_spacing = max(2.0, math.sqrt(area.width * area.height / ray_count))
        row_height = max(2, round(ray_spacing))  # whole pixels, so that interpolating rows needs only additions
        size = max(2, int(area.width * row_height / ray_spacing**2)), math.ceil(area.height / row_height) + 1
        if not self._surfaces or (self._surfaces[0].get_size(), self._surfaces[1].get_width()) != (size, area.width):
            self._surfaces = Surface(size, 0, 32), Surface((area.width, size[1]), 0, 32)
        textured, widened = self._surfaces
        pixel_size = camera.rect.height / area.height / camera.focal_length
        column_width = camera.rect.width / size[0] / camera.focal_length
        image_plane = _build_image_plane(
            size, column_width, row_height * pixel_size, (0.5 - area.height / 2) * pixel_size
        )
        texture_axes = self._update_texture_axes(camera)
        rays = self._trace_rays(camera, height_m, texture_axes, image_plane)
        surface = self._sample_surface(rays, height_m, texture_axes)
        tables = _build_ray_tables(atmosphere.quantize_height(height_m), column_width)
        pygame.surfarray.pixels2d(textured).T[:] = self._sample_textures(rays, tables, surface)
        if surface.biome is not None:
            biome_overlay = _compute_biome_overlay(surface.biome, surface.is_sea, rays.is_ground, height_m)
            textured.blit(wrap_pixels(biome_overlay), (0, 0))
        textured.blit(wrap_pixels(rays.haze), (0, 0))
        _scale_up_surface(textured, widened, canvas.surface, area, row_height)

    def find_nearby_trees(self, camera: Camera, height_m: float) -> tuple[Floats, Floats]:
        """Return the ECEF bases (3, n) and the scale factors of nearby trees.

        The scale falls to 0 at the range limit.
        """
        if self._texture_axes is None or height_m > _TREE_RANGE_M / 2 or self.surface_map.get_uniform_is_sea():
            return np.zeros((3, 0)), np.zeros(0)
        span_m = TEXTURE_SIZE * _TEXEL_M
        offsets_m = find_tree_texels() * _TEXEL_M - self._offset_m[:, None]
        offsets_m -= span_m * np.rint(offsets_m / span_m)
        nearby_indices = np.flatnonzero((np.abs(offsets_m) < _TREE_RANGE_M).all(axis=0))
        local_m = np.append(offsets_m[:, nearby_indices], np.full((1, len(nearby_indices)), -height_m), axis=0)
        fade = np.minimum(1, 4 - 4 * norm(local_m) / _TREE_RANGE_M) * min(1, 4 - 8 * height_m / _TREE_RANGE_M)
        bases_ecef_m = self._texture_axes.T @ local_m + camera.location_ecef_m[:, None]
        scales = fade * (0.7 + nearby_indices % 7 / 10)
        keep_mask = (scales > 0) & (self.sample_sea(camera, bases_ecef_m) < _MAX_TREE_SEA_VALUE)
        return bases_ecef_m[:, keep_mask], scales[keep_mask]

    def sample_sea(self, camera: Camera, points_ecef_m: Floats) -> Array:
        """Return a value from 0 on land to 1 on water under each of `points_ecef_m` (3, n), as last drawn."""
        is_sea = self.surface_map.get_uniform_is_sea()
        if is_sea is not None:
            return np.full(points_ecef_m.shape[1], float(is_sea))
        return self.surface_map.sample_sea((points_ecef_m - camera.location_ecef_m[:, None]).astype(np.float32))

    def _update_texture_axes(self, camera: Camera) -> Floats:
        up = camera.level[2]
        displacement_m = camera.location_ecef_m - self._last_ecef_m
        across = camera.level[0]
        if self._texture_axes is not None and norm(displacement_m) < 50_000:
            transported = self._texture_axes[0] - up * (self._texture_axes[0] @ up)
            if norm(transported) > 0.5:
                across = transported / norm(transported)
        else:
            displacement_m = np.zeros(3)
        axes = np.array([across, cross(up, across), up])
        self._texture_axes = axes
        self._offset_m = (self._offset_m + axes[:2] @ displacement_m) % (TEXTURE_SIZE * _TEXEL_M)
        self._last_ecef_m = camera.location_ecef_m
        return axes

    def _trace_rays(self, camera: Camera, height_m: float, texture_axes: Floats, image_plane: _ImagePlane) -> _Rays:
        """Cast a ray through each point of `image_plane`. The arithmetic is done in place for speed."""
        right, down, inverse_length = image_plane
        u, v, sine = _compute_ray_directions(texture_axes @ camera.axes.T, right, down)
        sine *= inverse_length
        dip_sine = compute_dip_sine(height_m)
        steps = sine + np.float32(1)
        steps *= np.float32(HORIZON_STEP / (1 - dip_sine))
        table_index = np.minimum(steps, np.full_like(right, len(IS_SKY) - 1), out=steps).astype(np.intp)
        is_ground = steps < HORIZON_STEP
        haze = atmosphere.build_haze_table(atmosphere.quantize_height(height_m)).take(table_index, mode="clip")

        # The clouds are a scaled mirror image of the ground, so one formula gives the length of every ray.
        ray_length = compute_ground_distance_m(np.abs(sine, out=sine), height_m)
        ray_length *= inverse_length
        ray_length *= np.float32(1 / _TEXEL_M)
        np.multiply(ray_length, np.float32(_CLOUD_TEXELS * _TEXEL_M / height_m), out=ray_length, where=~is_ground)
        if self._raycaster and height_m < _BIOME_FADE_HEIGHTS_M[1]:
            directions = _compute_ray_directions(camera.level @ camera.axes.T, right, down)
            inverse_distance, light = self._raycaster.trace_rays(camera, self._is_sea, *directions)
            is_hit = inverse_distance > 0
            distance_m = 1 / np.maximum(inverse_distance, np.float32(1 / DISTANCES_M[-1]))
            distance_index = (np.log(np.maximum(distance_m, 1)) * DISTANCE_STEPS).astype(np.intp)
            table_index = np.where(is_hit, distance_index + len(IS_SKY), table_index)
            is_ground |= is_hit
            np.copyto(ray_length, distance_m / _TEXEL_M, where=is_hit)
            shade_index = distance_index * len(LIGHT_LEVELS) + (light * (len(LIGHT_LEVELS) - 1)).astype(np.intp)
            terrain_haze = atmosphere.build_terrain_haze_table(atmosphere.quantize_height(height_m))
            np.copyto(haze, terrain_haze.take(shade_index, mode="clip"), where=is_hit)
        u *= ray_length
        v *= ray_length
        return _Rays(u, v, is_ground, table_index, haze)

    def _sample_surface(self, rays: _Rays, height_m: float, texture_axes: Floats) -> _SurfaceSamples:
        """Return the surface at each ray. Only a coarse grid of rays is sampled, since the values are smooth."""
        is_sea = self.surface_map.get_uniform_is_sea()
        has_biomes = height_m > _BIOME_FADE_HEIGHTS_M[0]
        if is_sea is not None and not has_biomes:
            return _SurfaceSamples(is_sea)
        ground_rows = np.flatnonzero(rays.is_ground.any(axis=1))
        if not len(ground_rows):
            return _SurfaceSamples(False)
        top = ground_rows[0]
        row_count = ground_rows[-1] + 1 - top
        column_count = rays.u.shape[1]
        # The horizon compresses the ground vertically, so rows are sampled twice as densely as columns.
        row_step = math.sqrt(row_count / len(rays.u) * _RAYS_PER_SURFACE_SAMPLE / 2)
        sample_rows = top + _spread_indices(row_count, row_step)
        ray_indices = sample_rows[:, None] * column_count + _spread_indices(column_count, 2 * row_step)
        is_ground = rays.is_ground.take(ray_indices)
        ray_indices = ray_indices[is_ground]
        u_m = rays.u.take(ray_indices) * _TEXEL_M
        v_m = rays.v.take(ray_indices) * _TEXEL_M
        up_m = np.sqrt(np.maximum(EARTH_RADIUS_M**2 - u_m**2 - v_m**2, 0)) - (EARTH_RADIUS_M + height_m)
        offsets_m = transform_vectors(texture_axes.T.astype(np.float32), np.array([u_m, v_m, up_m]))

        # The three values are the channels of one pixel. The top bit of the first two marks the sea and the beach.
        sea = self.surface_map.sample_sea(offsets_m)
        gain = 255 * (1 + _SHORE_GAIN_DISTANCE_M / norm(offsets_m))  # or a byte's steps would show on a near shore
        packed = (128 + gain * (sea - 0.5)).clip(0, 255).astype(np.uint32)
        packed |= (128 + gain * (sea - _BEACH_SEA_VALUE)).clip(0, 255).astype(np.uint32) << 8
        if has_biomes:
            packed |= (255 * self.surface_map.sample_biome(offsets_m)).astype(np.uint32) << 16
        samples = np.zeros(is_ground.shape, np.uint32)
        samples[is_ground] = packed
        _fill_sky_samples(samples, is_ground)
        values = np.zeros(rays.u.shape, np.uint32)
        pygame.transform.smoothscale(
            wrap_pixels(samples),
            (column_count, row_count),
            wrap_pixels(values[top : top + row_count]),
        )
        return _SurfaceSamples(
            values & 0x80 != 0,
            (values & 0x8080 == 0x8000) & rays.is_ground if height_m < _MAX_BEACH_HEIGHT_M else None,
            values >> 16 if has_biomes else None,
        )

    def _sample_textures(self, rays: _Rays, tables: _RayTables, surface: _SurfaceSamples) -> Array:
        """Return the packed colour of each ray. It overwrites `rays.u` and `rays.v`."""
        atlas = textures.build_atlas()
        for coordinate, offset_m in zip((rays.u, rays.v), self._offset_m, strict=True):
            # Adding whole tiles keeps nearby coordinates positive, so that truncation does not round them towards 0.
            np.add(coordinate, np.float32(offset_m / _TEXEL_M + TEXTURE_SIZE), out=coordinate, where=rays.is_ground)

        grain_rows, grain = _sample_grain(rays, tables)
        # Displacing the coordinates by the grain dissolves the edges of the magnified texels.
        displacement = grain * np.float32(_GRAIN_DISPLACEMENT)
        rays.u[grain_rows] += displacement
        rays.v[grain_rows] += displacement

        level_start = tables.atlas_level.take(rays.table_index, mode="clip")
        mip_level = level_start & (1 << _MIP_LEVEL_BITS) - 1
        level_start >>= _MIP_LEVEL_BITS
        if surface.is_sea is not False:
            sea_start = atlas.level_starts[textures.SEA_TEXTURE, 0]
            np.add(level_start, sea_start, out=level_start, where=surface.is_sea & rays.is_ground)
        colours = _sample_mip_map(atlas, MIP_LEVELS - 1, rays.u, rays.v, mip_level, level_start)
        if surface.is_beach is not None:
            colours[surface.is_beach] = _BEACH_COLOUR
        grey = (grain * np.float32(_GRAIN_CONTRAST)).astype(np.int32)
        grey *= 0x010101
        colours[grain_rows] += grey.view(np.uint32)
        return colours


@lru_cache(maxsize=2)
def _build_image_plane(size: tuple[int, int], column_width: float, row_height: float, top: float) -> _ImagePlane:
    right = (np.arange(size[0], dtype=np.float32) + 0.5 - size[0] / 2) * column_width
    down = np.arange(size[1], dtype=np.float32) * row_height + top
    return _ImagePlane(right, down, 1 / np.sqrt(1 + right**2 + down[:, None] ** 2))


@lru_cache(maxsize=8)
def _build_ray_tables(height_m: float, column_width: float) -> _RayTables:
    sines = np.abs(atmosphere.compute_elevation_sines(height_m))
    distance_m = compute_ground_distance_m(sines, height_m)
    # A flatter ray covers more ground.
    footprint = distance_m * (distance_m / height_m) ** 0.55 * np.where(IS_SKY, _CLOUD_TEXELS / height_m, 1 / _TEXEL_M)
    terrain_footprint = DISTANCES_M / _TEXEL_M / (height_m / DISTANCES_M).clip(0.15, 1) ** 0.55
    level = np.log2(np.append(footprint, terrain_footprint) * column_width)
    is_sky = np.append(IS_SKY, np.zeros(len(DISTANCES_M), bool))
    mip_level = level.round().clip(is_sky * textures.FIRST_CLOUD_LEVEL, MIP_LEVELS - 1).astype(np.int32)
    texture_index = np.where(is_sky, textures.CLOUD_TEXTURE, textures.LAND_TEXTURE)
    grain_level = np.where(is_sky, np.inf, level + math.log2(_GRAINS_PER_TEXEL)).round()
    return _RayTables(
        textures.build_atlas().level_starts[texture_index, mip_level] << _MIP_LEVEL_BITS | mip_level,
        grain_level.clip(0, textures.GRAIN_LEVELS - 1).astype(np.int32),
    )


def _sample_mip_map(mip_map: MipMap, size_bits: int, u: Array, v: Array, level: Array, level_start: Array) -> Array:
    """Return the texels at (`u`, `v`) in mip `level` of a tile of 2 ** `size_bits` texels. It overwrites `level`."""
    column = u.astype(np.int32)
    index = v.astype(np.int32)
    for texel in (column, index):
        texel &= (1 << size_bits) - 1
        texel >>= level
    index <<= np.subtract(size_bits, level, out=level)
    index += column
    index += level_start
    return mip_map.texels.take(index, mode="clip")


def _sample_grain(rays: _Rays, tables: _RayTables) -> tuple[slice, Array]:
    """Return the rows in which the ground is near enough to show grain, and the grain's value for their rays."""
    has_grain = tables.grain_level < textures.GRAIN_LEVELS - 1
    rows = np.flatnonzero(has_grain.take(rays.table_index[:, ::16]).any(axis=1))
    row_slice = slice(rows[0], rows[-1] + 1) if len(rows) else slice(0)
    grain = textures.build_grain()
    level = tables.grain_level.take(rays.table_index[row_slice], mode="clip")
    u, v = (coordinate[row_slice] * np.float32(_GRAINS_PER_TEXEL) for coordinate in (rays.u, rays.v))
    with np.errstate(invalid="ignore"):  # a ray at the horizon may overflow, and reads the blank level anyway
        return row_slice, _sample_mip_map(
            grain, textures.GRAIN_SIZE_BITS, u, v, level, grain.level_starts.take(level, mode="clip")
        )


def _spread_indices(count: int, step: float) -> Array:
    """Return the indices under `count`, about `step` apart, at which `smoothscale` places its source's pixels."""
    sample_count = min(count, math.ceil(count / step) + 1)
    return np.minimum(np.linspace(0, count, sample_count).round(), count - 1).astype(np.intp)


def _fill_sky_samples(samples: Array, is_ground: Array) -> None:
    """Copy the ground's `samples` to their neighbours in the sky, so that interpolation is right up to the horizon."""
    is_known = is_ground.copy()
    for grid, known in ((samples, is_known), (samples.T, is_known.T)):
        for target, source in ((np.s_[:-1], np.s_[1:]), (np.s_[1:], np.s_[:-1])):
            np.copyto(grid[target], grid[source], where=~known[target])
            known[target] |= known[source]


@cache
def _build_packed_palette() -> Array:
    """Return the packed colour of each biome value, followed by as many of the sea's colour."""
    colours = np.concatenate([build_biome_palette(), np.tile(textures.SEA_COLOUR, (256, 1))])
    return pack_argb(colours.T, 0)


def _compute_biome_overlay(biome: Array, is_sea: Array | bool, is_ground: Array, height_m: float) -> Array:
    """Return the packed ARGB colours that replace the ground's textures as `height_m` rises."""
    opacity = round(float(np.interp(height_m, _BIOME_FADE_HEIGHTS_M, (0, 255))))
    palette = _build_packed_palette() | np.uint32(opacity << 24)
    return np.asarray(palette.take(biome + np.uint32(256) * is_sea) * is_ground)


def _compute_ray_directions(matrix: Floats, right: Array, down: Array) -> list[Array]:
    """Return the three components of `matrix` times (right, down, 1) for each pixel, with shape (rows, columns)."""
    return [a * right + (b * down + c)[:, None] for a, b, c in matrix.astype(np.float32)]


def _scale_up_surface(source: Surface, widened: Surface, surface: Surface, area: Rect, row_height: int) -> None:
    """Scale `source` to `area` of `surface`, interpolating over `row_height` rows. `smoothscale` is slow vertically."""
    source_bytes = _get_pixel_bytes(source)
    # Limit the values, so that rounding cannot make a sum overflow 255.
    np.minimum(source_bytes, np.full_like(source_bytes[0], 256 - row_height), out=source_bytes)
    pygame.transform.smoothscale(source, widened.get_size(), widened)
    rows = _get_pixel_bytes(widened)
    target = _get_pixel_bytes(surface)[area.top : area.bottom, 4 * area.left : 4 * area.right]
    target[::row_height] = rows[:-1]
    rows //= row_height
    steps = rows[1:] - rows[:-1]
    for first in range(1, row_height):
        count = len(target[first::row_height])
        np.add(target[first - 1 :: row_height][:count], steps[:count], out=target[first::row_height])


def _get_pixel_bytes(surface: Surface) -> Array:
    return np.asarray(surface.get_buffer()).reshape(surface.get_height(), -1)[:, : 4 * surface.get_width()]
