"""Selects and projects the edges of a Natural Earth layer that a chart shows."""

from bisect import bisect_right
from functools import cache
from typing import NamedTuple

import numpy as np

from ....protocol.arrays import Array, Floats, Rows, expand_counts
from ....protocol.spatial.vectors import norm
from ..maps.chart import Chart
from .natural_earth import LEVEL_TOLERANCES_M, load_paths, to_ecef_m

_CHUNK_EDGE_COUNT = 32
_TOLERANCE_PX = 1.2


class ProjectedEdges(NamedTuple):
    """Edges in pixels, as `scan_conversion` takes them."""

    outlines: Floats  # closed where the paths are, but exact only in view
    strokes: Floats  # those to draw as lines


class _Spheres(NamedTuple):
    centres_ecef_m: Array
    radii_m: Array

    def classify(self, chart: Chart, padding_px: float) -> tuple[Array, Array, Array]:
        """Return masks of the spheres that overlap `chart.rect`, that reach the near side, and the far side."""
        radii_px = self.radii_m / chart.metres_a_point + padding_px
        x, y = chart.project(self.centres_ecef_m)[0].T
        overlaps = np.abs(x - chart.rect.centerx) < chart.rect.width / 2 + radii_px
        overlaps &= np.abs(y - chart.rect.centery) < chart.rect.height / 2 + radii_px
        heights_m = chart.compute_limb_heights_m(self.centres_ecef_m)
        return overlaps, heights_m > -self.radii_m, heights_m < self.radii_m


class PathLevel:
    """One level of detail of a layer. Each path is divided into chunks of consecutive edges."""

    def __init__(self, layer_name: str, level: int) -> None:
        paths = load_paths(layer_name)
        indices = (paths.levels >= level).nonzero()[0]
        self._vertices = to_ecef_m(paths.positions.take(indices, axis=1))
        self._is_stroked = paths.is_stroked[indices]
        path_bounds = np.unique(np.append(indices.searchsorted(paths.path_starts), len(indices)))
        path_starts = path_bounds[:-1]
        path_ends = path_bounds[1:] - 1
        self._chunk_counts = -(-(path_ends - path_starts) // _CHUNK_EDGE_COUNT)
        self._first_chunks = self._chunk_counts.cumsum() - self._chunk_counts
        path_indices, steps = expand_counts(self._chunk_counts)
        self._chunk_starts = path_starts[path_indices] + steps * _CHUNK_EDGE_COUNT
        self._chunk_ends = np.minimum(self._chunk_starts + _CHUNK_EDGE_COUNT, path_ends[path_indices])
        self._path_spheres = self._compute_spheres(path_starts, path_ends)
        self._chunk_spheres = self._compute_spheres(self._chunk_starts, self._chunk_ends)

    def project(self, chart: Chart, padding_px: float) -> ProjectedEdges:
        """Return the edges of the paths that come within `padding_px` of `chart.rect`."""
        overlaps, is_near, _ = self._path_spheres.classify(chart, padding_px)
        paths = (overlaps & is_near).nonzero()[0]
        if not len(paths):
            return ProjectedEdges(np.zeros((4, 0)), np.zeros((4, 0)))
        path_indices, steps = expand_counts(self._chunk_counts[paths])
        chunks = self._first_chunks[paths][path_indices] + steps
        spheres = _Spheres(*(column.take(chunks, axis=-1) for column in self._chunk_spheres))
        overlaps, is_near, is_far = spheres.classify(chart, padding_px)

        # The chord of a chunk that is out of view encloses the same pixels as the chunk does.
        is_expanded = is_near & (overlaps | is_far)
        starts = self._chunk_starts[chunks]
        ends = self._chunk_ends[chunks]
        vertex_counts = np.where(is_expanded, ends - starts + 1, 2)
        chunk_indices, steps = expand_counts(vertex_counts)
        indices = starts.take(chunk_indices) + steps
        last_vertices = vertex_counts.cumsum() - 1
        indices[last_vertices] = ends
        points, is_visible = chart.project_outline(self._vertices.take(indices, axis=1).astype(np.float64))
        edges = np.concatenate([points.T[:, :-1], points.T[:, 1:]])
        is_edge = steps[1:] > 0
        is_stroked = self._is_stroked.take(indices) & is_expanded.take(chunk_indices) & is_visible
        is_stroked = is_stroked[:-1] & is_visible[1:] & is_edge
        return ProjectedEdges(edges.compress(is_edge, axis=1), edges.compress(is_stroked, axis=1))

    def _compute_spheres(self, starts: Rows, ends: Rows) -> _Spheres:
        """Return the spheres around the runs of vertices from `starts` to `ends`, inclusive."""
        last = self._vertices[:, ends]
        minimum = np.minimum(np.minimum.reduceat(self._vertices, starts, axis=1), last).astype(np.float64)
        maximum = np.maximum(np.maximum.reduceat(self._vertices, starts, axis=1), last).astype(np.float64)
        return _Spheres((minimum + maximum) / 2, norm(maximum - minimum) / 2)


@cache
def load_level(layer_name: str, level: int) -> PathLevel:
    """Return a layer's index at one level of detail."""
    return PathLevel(layer_name, level)


def choose_level(metres_a_pixel: float) -> int:
    """Return the coarsest level of detail that suits a scale."""
    return bisect_right(LEVEL_TOLERANCES_M, _TOLERANCE_PX * metres_a_pixel) - 1


def project_layer(layer_name: str, chart: Chart, padding_px: float = 2) -> ProjectedEdges:
    """Return the edges of a layer within `padding_px` of `chart`, whose points are pixels, simplified to its scale."""
    return load_level(layer_name, choose_level(chart.metres_a_point)).project(chart, padding_px)
