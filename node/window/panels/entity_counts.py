"""Entity counts by affiliation, domain and type."""

import math
import time
from typing import NamedTuple

import numpy as np

from ....components.transforms import DOMAINS, get_domain_indices
from ..drawing import theme
from ..layer import View

_CACHE_TTL_S = 0.5
_CACHE_TTL_PER_ENTITY_S = 5e-6
_MAX_LISTED = 500


class EntityCounts(NamedTuple):
    """The entity counts that the filter panel shows."""

    by_affiliation: list[int]
    by_domain: list[int]
    by_type: list[tuple[int, int]]
    """Type codes with their counts, in descending order of count."""


class EntityCounter:
    """Computes `EntityCounts`, and caches them for `_CACHE_TTL_S` if the scene is large."""

    def __init__(self) -> None:
        self._counts: EntityCounts | None = None
        self._last_count_time = -math.inf

    def get_counts(self, view: View) -> EntityCounts:
        """Return the counts of the scene of `view`."""
        scene = view.scene
        ttl_s = _CACHE_TTL_S + _CACHE_TTL_PER_ENTITY_S * len(scene)
        is_stale = time.monotonic() > self._last_count_time + ttl_s or len(scene) < _MAX_LISTED
        if not self._counts or is_stale:
            codes, counts = np.unique(view.type_code, return_counts=True)
            order = (-counts).argsort(kind="stable")[:_MAX_LISTED]
            self._counts = EntityCounts(
                np.bincount(theme.AFFILIATION_BY_FORCE.take(scene.force), minlength=len(theme.FORCE_COLOURS)).tolist(),
                np.bincount(get_domain_indices(codes), counts, len(DOMAINS)).astype(int).tolist(),
                list(zip(codes[order].tolist(), counts[order].tolist(), strict=True)),
            )
            self._last_count_time = time.monotonic()
        return self._counts
