"""Trails: the position history of entities over the last 90 seconds."""

import numpy as np

from ....protocol.arrays import Array, Floats, Rows
from ....protocol.spatial.vectors import norm
from ..snapshot.scene import MAX_DETAILED_ENTITIES, Scene

_SAMPLE_INTERVAL_S = 1.0
_SAMPLE_COUNT = 90
_JUMP_THRESHOLD_MPS = 400.0  # added to twice the entity's speed; a faster move is a teleport, which restarts the trail


class TrailHistory:
    """Position histories. Only the entities in a scene's `detailed_mask` have one, which bounds their number."""

    def __init__(self) -> None:
        self._keys: Array = np.zeros(0, np.int64)
        self._history: Floats = np.zeros((3, 0, _SAMPLE_COUNT))
        self._last_sample_time = -np.inf
        self._seek_count = 0

    def record_positions(self, scene: Scene) -> None:
        """Append a sample if `_SAMPLE_INTERVAL_S` has elapsed. A seek clears the histories."""
        if scene.seek_count != self._seek_count:
            self._keys = self._keys[:0]
            self._seek_count = scene.seek_count
        elapsed_s = scene.now - self._last_sample_time
        if elapsed_s >= _SAMPLE_INTERVAL_S:
            rows = scene.detailed_mask.nonzero()[0][:MAX_DETAILED_ENTITIES]
            rows = rows[scene.key[rows].argsort()]
            history = self.get_trails(scene, rows)
            max_distance_m = (2 * norm(scene.velocity_ecef_mps[:, rows]) + _JUMP_THRESHOLD_MPS) * elapsed_s
            has_jumped = norm(history[..., -1] - history[..., -2]) > max_distance_m
            history[:, has_jumped] = history[:, has_jumped, -1:]
            self._keys = scene.key[rows]
            self._history = history[..., 1:]
            self._last_sample_time = scene.now

    def get_trails(self, scene: Scene, rows: Rows, stride: int = 1) -> Floats:
        """Return every `stride`th sample of `rows`, then the current location, with shape (3, rows, samples)."""
        current = scene.location_ecef_m[:, rows, None]
        past = self._history[..., (_SAMPLE_COUNT - 1) % stride :: stride]
        trails = current.repeat(past.shape[2] + 1, axis=2)
        if len(self._keys):
            indices = self._keys.searchsorted(scene.key[rows]).clip(max=len(self._keys) - 1)
            has_history = self._keys[indices] == scene.key[rows]
            trails[:, has_history, :-1] = past[:, indices[has_history]]
        return trails
