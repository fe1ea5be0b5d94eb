"""Where the 3D ground is sea: the base map's coastline, corrected around the entities that stand on the surface.

The base map is sampled into square patches around the camera, each with four times the cell size of the last. A point
takes its value from the finest patch that covers it.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import cached_property, partial

import numpy as np

from ....components.transforms import compute_enu_axes
from ....protocol.arrays import Array, Floats, Rows
from ....protocol.constants import EARTH_RADIUS_M
from ....protocol.spatial import wgs84
from ....protocol.spatial.vectors import dot, transform_vectors
from ....systems.terrain import Terrain
from ..workers import Worker
from .camera import Camera
from .earth import compute_biome, compute_dip_sine
from .ground import SurfaceAnchors
from .interpolation import interpolate_grid

SeaTest = Callable[[Array, Array], Array]
"""Returns a mask of the latitudes and longitudes, in degrees, that are water."""

_POST_COUNT = 256  # along each side of a patch
_CENTRE_POST = _POST_COUNT // 2
_USABLE_POSTS = 100  # from the camera
_RECENTRE_POSTS = 24
_MAX_RECENTRE_M = 400_000.0  # beyond this, the visible hemisphere would differ too much from the patch's
_SPACINGS_M = (250.0, 1000.0, 4000.0, 16_000.0, 64_000.0)
_MIN_SPACING_PER_HEIGHT = 1 / 400  # finer cells would be smaller than a ray
_MIN_ANCHOR_RADIUS_M = 400.0
_MAX_ANCHOR_RADIUS_M = 3000.0
_MAX_ANCHOR_ERROR = 0.2  # of the sea value; with more, the anchor would be on the shore or across it
_MIN_LAND_HEIGHT_M = 3.0
_MAX_LAKE_SLOPE = 0.002
_POLAR_AXIS_RATIO = 1 - wgs84.FLATTENING


class _Patch:
    """A grid of posts in the orthographic projection around a location. `sea` is 1 on water and 0 on land."""

    def __init__(self, is_sea: SeaTest, terrain: Terrain | None, spacing_m: float, centre_ecef_m: Floats) -> None:
        lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(centre_ecef_m).tolist()
        self.spacing_m = spacing_m
        self.centre_ecef_m = centre_ecef_m
        self.axes = compute_enu_axes(lat_deg, lon_deg)
        self._lat_deg, self._lon_deg = self._compute_post_positions()
        sea_mask = is_sea(self._lat_deg, self._lon_deg)
        if terrain and sea_mask.any():
            # The terrain is more accurate than the map's coastline. Water above sea level is a lake, which is level.
            heights_m = terrain(self._lat_deg, self._lon_deg, suppress_warning=True)
            heights_m = heights_m - terrain.sea_level(self._lat_deg, self._lon_deg)
            is_level = np.hypot(*np.gradient(heights_m)) < _MAX_LAKE_SLOPE * _SPACINGS_M[0]
            sea_mask = sea_mask & ((heights_m < _MIN_LAND_HEIGHT_M) | is_level)
        self.is_uniform = bool(sea_mask.all() or not sea_mask.any())
        self.sea = _blur_grid(sea_mask.astype(np.float32))

    @cached_property
    def biome(self) -> Array:
        """The biome value of each post, with noise that is fixed to the earth."""
        lat_rad = np.radians(self._lat_deg, dtype=np.float32)
        lon_rad = np.radians(self._lon_deg, dtype=np.float32)
        normals = np.array([np.cos(lat_rad) * np.cos(lon_rad), np.cos(lat_rad) * np.sin(lon_rad), np.sin(lat_rad)])
        biome = compute_biome(self._lat_deg.astype(np.float32), self._lon_deg.astype(np.float32))
        rng = np.random.default_rng(3)
        wavelength_m = 900_000.0
        while wavelength_m > max(3 * self.spacing_m, 2000):
            wave_vectors = (rng.normal(size=(3, 3)) * 3 * EARTH_RADIUS_M / wavelength_m).astype(np.float32)
            first, second, third = np.einsum("ij,jkl->ikl", wave_vectors, normals)
            biome += 0.026 * np.sin(first + 2 * np.sin(third)) * np.sin(second + 2 * np.sin(first))
            wavelength_m /= 2.3
        return np.asarray(biome.clip(0, 1), np.float32)

    def to_posts(self, origin_ecef_m: Floats, offsets_m: Array) -> Array:
        """Return the column and row (2, n) of the points at the ECEF `offsets_m` (3, n) from `origin_ecef_m`."""
        scale = self.axes[:2] / self.spacing_m
        posts: Array = transform_vectors(scale.astype(np.float32), offsets_m)
        posts += (scale @ (origin_ecef_m - self.centre_ecef_m) + _CENTRE_POST)[:, None].astype(np.float32)
        return posts

    def _compute_post_positions(self) -> tuple[Floats, Floats]:
        east_m = (np.arange(_POST_COUNT) - _CENTRE_POST) * self.spacing_m
        north_m = east_m[:, None]
        up_m = np.sqrt(np.maximum(EARTH_RADIUS_M**2 - east_m**2 - north_m**2, 0)) - EARTH_RADIUS_M
        x, y, z = (
            centre + east * east_m + north * north_m + up * up_m
            for centre, (east, north, up) in zip(self.centre_ecef_m, self.axes.T, strict=True)
        )
        # This is exact on the ellipsoid, and several times faster than the general conversion.
        lat_rad = np.arctan2(z, np.sqrt(x * x + y * y) * _POLAR_AXIS_RATIO**2)
        return np.degrees(lat_rad), np.degrees(np.arctan2(y, x))


class SurfaceMap:
    """The surface around a camera. Call `update` in each frame. Points are ECEF offsets (3, n) from the camera."""

    def __init__(self, is_sea: SeaTest, terrain: Terrain | None) -> None:
        self.worker: Worker | None = None
        """If set, it builds the patches while cached ones stand in for them, so that `update` does not wait."""
        self._next_patch: Future[_Patch | None] | None = None
        self._is_sea = is_sea
        self._terrain = terrain
        self._patch_by_spacing: dict[float, _Patch] = {}
        self._patches: list[_Patch] = []
        self._camera_ecef_m = np.zeros(3)
        self._anchor_field: _AnchorField | None = None

    def covers_camera(self, camera: Camera) -> bool:
        """Return whether `update` could use a cached patch under `camera`, without waiting for a new one."""
        return bool(self._find_covering_patches(_compute_nadir(camera)))

    def update(self, camera: Camera, height_m: float, min_range_m: float, anchors: SurfaceAnchors) -> None:
        """Cover the ground out to the horizon from `height_m`, or to `min_range_m` if that is farther."""
        self._camera_ecef_m = camera.location_ecef_m
        nadir_ecef_m = _compute_nadir(camera)
        if self._next_patch and self._next_patch.done():
            patch = self._next_patch.result()
            if patch:
                self._patch_by_spacing[patch.spacing_m] = patch
            self._next_patch = None
        spacings_m = _select_spacings_m(height_m, max(EARTH_RADIUS_M * compute_dip_sine(height_m), min_range_m))
        worker = self.worker if self._find_covering_patches(nadir_ecef_m) else None
        for spacing_m in spacings_m:
            cached = self._patch_by_spacing.get(spacing_m)
            max_offset_m = min(_RECENTRE_POSTS * spacing_m, _MAX_RECENTRE_M)
            if cached and math.dist(cached.centre_ecef_m, nadir_ecef_m) < max_offset_m:
                continue
            build_patch = partial(_Patch, self._is_sea, self._terrain, spacing_m, nadir_ecef_m)
            if not worker:
                self._patch_by_spacing[spacing_m] = build_patch()
            elif not self._next_patch:
                self._next_patch = worker.submit(build_patch)
        covering_patches = self._find_covering_patches(nadir_ecef_m)
        self._patches = [patch for patch in covering_patches if patch.spacing_m in spacings_m]
        if len(self._patches) < len(spacings_m):  # any other resolution is better than a gap
            self._patches = covering_patches
        self._set_anchors(anchors)

    def _find_covering_patches(self, nadir_ecef_m: Floats) -> list[_Patch]:
        """Return the cached patches that contain `nadir_ecef_m`, finest first."""
        return [
            patch
            for spacing_m, patch in sorted(self._patch_by_spacing.items())
            if math.dist(patch.centre_ecef_m, nadir_ecef_m) < _USABLE_POSTS * spacing_m
        ]

    def get_uniform_is_sea(self) -> bool | None:
        """Return whether all the ground in range is sea, or None if it has both land and sea."""
        values = {patch.sea.item(0) if patch.is_uniform else None for patch in self._patches}
        if len(values) > 1 or None in values or self._anchor_field:
            return None
        return values == {1}

    def sample_sea(self, offsets_m: Array) -> Array:
        """Return a value from 0 on land to 1 on water for each point. The shore is at 0.5."""
        values = np.empty(offsets_m.shape[1], np.float32)
        for patch, indices, posts in self._iter_patches(offsets_m):
            if patch.is_uniform:
                patch_values = np.full(len(indices), patch.sea.item(0), np.float32)
            else:
                patch_values = interpolate_grid(patch.sea, posts[1], posts[0])
            if patch is self._patches[0] and self._anchor_field:
                self._anchor_field.apply_correction(patch_values, posts)
            values[indices] = patch_values
        return values

    def sample_biome(self, offsets_m: Array) -> Array:
        """Return the biome value of each point."""
        values = np.empty(offsets_m.shape[1], np.float32)
        for patch, indices, posts in self._iter_patches(offsets_m):
            values[indices] = interpolate_grid(patch.biome, posts[1], posts[0])
        return values

    def _iter_patches(self, offsets_m: Array) -> Iterator[tuple[_Patch, Rows, Array]]:
        """Yield each patch, the indices of the points that no finer one covers and it does, and their posts."""
        indices = np.arange(offsets_m.shape[1])
        for patch in self._patches[:-1]:
            posts = patch.to_posts(self._camera_ecef_m, offsets_m)
            is_covered = np.maximum(*np.abs(posts - _CENTRE_POST)) < _CENTRE_POST - 2
            yield patch, indices[is_covered], posts.compress(is_covered, axis=1)
            indices = indices[~is_covered]
            if not len(indices):
                return
            offsets_m = offsets_m.compress(~is_covered, axis=1)
        yield self._patches[-1], indices, self._patches[-1].to_posts(self._camera_ecef_m, offsets_m)

    def _set_anchors(self, anchors: SurfaceAnchors) -> None:
        """Give each anchor that the map contradicts a radius that joins it to the nearest surface of its own kind."""
        patch = self._patches[0]
        self._anchor_field = None
        if patch.is_uniform and (anchors.is_sea == patch.sea.item(0)).all():
            return
        offsets_m = (anchors.location_ecef_m - self._camera_ecef_m[:, None]).astype(np.float32)
        posts = patch.to_posts(self._camera_ecef_m, offsets_m)
        is_covered = np.abs(posts - _CENTRE_POST).max(axis=0) < _USABLE_POSTS
        posts = posts[:, is_covered]
        is_sea = anchors.is_sea[is_covered]
        is_contradicted = np.abs(interpolate_grid(patch.sea, posts[1], posts[0]) - is_sea) > _MAX_ANCHOR_ERROR
        if not is_contradicted.any():
            return
        max_radius = _MAX_ANCHOR_RADIUS_M / patch.spacing_m
        window = np.arange(-math.ceil(max_radius), math.ceil(max_radius) + 1, 2, dtype=np.int32)
        columns, rows = (posts.astype(np.int32) & ~1)[..., None] + window
        is_same_kind = (patch.sea.take(rows[..., None] * _POST_COUNT + columns[:, None]) > 0.5) == is_sea[:, None, None]
        squared_distances = (
            np.square(rows - posts[1, :, None])[..., None] + np.square(columns - posts[0, :, None])[:, None]
        )
        distances = np.sqrt(np.where(is_same_kind, squared_distances, np.inf).min(axis=(1, 2)))
        radii = np.minimum(_MIN_ANCHOR_RADIUS_M / patch.spacing_m + 1.3 * distances, max_radius) * is_contradicted
        self._anchor_field = _AnchorField(posts, is_sea, radii)


class _AnchorField:
    """Corrects sea values within `radii` of the anchors at `posts` (2, n), to the surface of the nearest anchor."""

    def __init__(self, posts: Array, is_sea: Array, radii: Floats) -> None:
        self._origin = posts[:, :1]  # near the anchors, so that float32 holds the squared distances
        offsets = posts - self._origin
        # Each of the two matrices replaces a loop over the anchors with one product.
        self._distance_terms: Array = np.array(
            [*(-2 * offsets), np.ones(len(radii)), dot(offsets, offsets)], np.float32
        ).T
        self._sum_terms: Array = np.array([np.ones(len(radii)), is_sea, radii**4], np.float32)

    def apply_correction(self, values: Array, posts: Array) -> None:
        """Correct the sea `values` of the points at `posts` (2, n), in place."""
        offsets = posts - self._origin
        weights = transform_vectors(
            self._distance_terms, np.array([*offsets, dot(offsets, offsets), np.ones_like(values)])
        )
        np.square(weights, out=weights)
        weights += 1e-12
        total_weight, sea_weight, influence = transform_vectors(self._sum_terms, np.reciprocal(weights, out=weights))
        values += (sea_weight / total_weight - values) * (2 - 2 / np.maximum(influence, 1)).clip(0, 1)


def _compute_nadir(camera: Camera) -> Floats:
    return np.asarray(camera.location_ecef_m - camera.level[2] * camera.alt_m)


def _select_spacings_m(height_m: float, range_m: float) -> list[float]:
    """Return the spacings of the patches that a camera at `height_m` needs to see out to `range_m`."""
    first = bisect_left(_SPACINGS_M[:-1], height_m * _MIN_SPACING_PER_HEIGHT)
    last = bisect_left(_SPACINGS_M[:-1], range_m / _USABLE_POSTS)
    return list(_SPACINGS_M[first : max(first, last) + 1])


def _blur_grid(values: Array) -> Array:
    """Return `values` filtered with a 3×3 kernel, so that the shore does not follow the cells' edges."""
    padded = np.pad(values, 1, "edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return np.asarray((rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16)
