"""Sweep and prune: finds the pairs of spheres that may overlap, without testing every pair."""

from collections.abc import Generator
from functools import cache

import numpy as np

from ....protocol.arrays import Array, Floats, Rows, expand_counts
from ....protocol.spatial.vectors import cross, norm

_MAX_BRUTE_FORCE_COUNT = 40  # for so few spheres, testing every pair is faster than the sweep
_STRIP_RADII = 8  # the width of a strip, in mean radii
# These limit the total number of pairs. In a dense cluster, only the nearer neighbours are paired.
_MAX_PAIRS_PER_SPHERE = 4
_MIN_PAIR_LIMIT = 100_000


def find_overlapping_pairs(centres: Floats, radii: Floats) -> Generator[None, None, tuple[Rows, Rows]]:
    """Return two index arrays that hold each pair of overlapping spheres once, and some pairs that do not overlap.

    `centres` has shape (3, n) and `radii` (n,). The generator yields between its stages.

    The spheres are projected onto a horizontal plane, and each is entered in every parallel strip that it touches. One
    sort orders the intervals of all strips, end to end. A sphere is paired with those that start before it ends.
    """
    if len(radii) <= _MAX_BRUTE_FORCE_COUNT:
        return _get_all_pairs(len(radii))
    across, along = _project_to_plane(centres)
    strip_width = _STRIP_RADII * radii.mean()
    first_strips = np.floor((across - radii) / strip_width).astype(np.intp)
    last_strips = np.floor((across + radii) / strip_width).astype(np.intp)
    spheres, strip_offsets = expand_counts(last_strips - first_strips + 1)
    strips = first_strips[spheres] + strip_offsets
    strip_length = np.ptp(along) + 4 * radii.max()
    starts = strips * strip_length + (along - radii)[spheres]
    yield
    order = starts.argsort()
    spheres = spheres[order]
    strip_offsets = strip_offsets[order]
    starts = starts[order]
    yield
    pair_counts = starts.searchsorted(starts + 2 * radii[spheres], "right") - np.arange(1, len(starts) + 1)
    max_total = max(_MIN_PAIR_LIMIT, _MAX_PAIRS_PER_SPHERE * len(pair_counts))
    if pair_counts.sum() > max_total:
        pair_counts = np.minimum(pair_counts, _compute_count_limit(pair_counts, max_total))
    yield
    first, neighbour_offsets = expand_counts(pair_counts)
    second = first + neighbour_offsets + 1
    in_first_shared_strip = (strip_offsets[first] == 0) | (strip_offsets[second] == 0)
    return spheres[first[in_first_shared_strip]], spheres[second[in_first_shared_strip]]


@cache
def _get_all_pairs(count: int) -> tuple[Rows, Rows]:
    first, second = np.triu_indices(count, 1)
    return first, second


def _project_to_plane(centres: Floats) -> tuple[Floats, Floats]:
    """Return the coordinates of `centres` in the horizontal plane of the first one.

    Any plane is correct, since no projection increases a distance. The horizontal one separates entities best.
    """
    up = centres[:, 0] if norm(centres[:, 0]) > 1 else np.ones(3)
    across = cross(up, np.eye(3)[np.abs(up).argmin()])
    along = cross(up, across)
    offsets = centres - centres[:, :1]
    return np.einsum("i,ij", across / norm(across), offsets), np.einsum("i,ij", along / norm(along), offsets)


def _compute_count_limit(counts: Array, max_total: int) -> int:
    """Return the largest limit on each of `counts` that keeps their sum within `max_total`."""
    at_least = np.bincount(counts)[::-1].cumsum()[::-1]  # element k is the number of counts >= k
    return int(at_least[1:].cumsum().searchsorted(max_total, "right"))
