"""The timeout of each entity in a capture, from the settings or inferred from the entity's observed heartbeat."""

import logging

import numpy as np
from msgspec.structs import replace

from ...components import Frame, Settings
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.record_cache import RecordCache
from ...protocol.bulk.state_updates import MergedStateReader
from ...protocol.bulk.states import EntityStates
from ...systems import Phase, System
from ..node import Node

log = logging.getLogger("disworld")

_HEARTBEATS_PER_TIMEOUT = 2.4  # the standard's multiplier
HEARTBEAT_TOLERANCE = 1.1
MAX_HEARTBEAT_S = 600.0  # a longer silence means that the entity was absent
_LAST_REPORT_DTYPE = np.dtype([("time", "f8"), ("is_active", "?"), ("is_moving", "?")])
_HEARTBEATS_DTYPE = np.dtype([("moving_s", "f8"), ("resting_s", "f8"), ("longest_silence_s", "f8")])


class EntityTimeouts:
    """The timeouts of `settings`, except for the entities in `keys`, which are sorted and have longer ones."""

    def __init__(
        self,
        settings: Settings,
        keys: Array | None = None,
        moving_timeouts_s: Floats | None = None,
        resting_timeouts_s: Floats | None = None,
    ) -> None:
        self.settings = settings
        self.has_overrides = keys is not None and len(keys) > 0
        # The last row holds the settings' values, for every key that is not found.
        self._keys = np.append([] if keys is None else keys, -1).astype(np.int64)
        self._moving_s = np.append([] if moving_timeouts_s is None else moving_timeouts_s, settings.timeout)
        self._resting_s = np.append([] if resting_timeouts_s is None else resting_timeouts_s, settings.timeout_at_rest)
        self.max_moving_s = float(self._moving_s.max())
        self.max_resting_s = float(self._resting_s.max())

    def get_timeouts(self, keys: Array, may_rest: Array | bool = False) -> Floats:
        """Return each entity's timeout in seconds, which is the one at rest where `may_rest` is true."""
        indices = self._keys[:-1].searchsorted(keys)
        indices[self._keys[indices] != keys] = -1
        return np.where(may_rest, self._resting_s[indices], self._moving_s[indices])

    def apply_to(self, node: Node) -> None:
        """Make a node that has not yet run a frame use these timeouts for its remote entities."""
        if self.has_overrides:
            # The settings have one timeout for all entities, so they get the longest, and the system shortens it.
            frame = node.frame
            frame.settings = replace(frame.settings, timeout=self.max_moving_s, rest_timeout=self.max_resting_s)
            node.add(_ExpireEntities(self), critical=True)

    def warn_of_timeouts(self, count: int) -> None:
        """Log that `count` entities timed out, since an entity that is seen briefly may not show its heartbeat."""
        if count:
            timeout = f"{self.settings.timeout:g} s or more" if self.has_overrides else f"{self.settings.timeout:g} s"
            advice = "if the exercise agreed on a longer one, give --timeout"
            log.warning("entities that a timeout of %s ended: %s; %s", timeout, f"{count:,}", advice)


class _ExpireEntities(System):
    """Applies per-entity timeouts to the remote entities that received a state since the previous frame."""

    phase = Phase.RECEIVE

    def __init__(self, timeouts: EntityTimeouts) -> None:
        self._timeouts = timeouts
        self._previous_frame_time = -np.inf

    def process(self, frame: Frame) -> None:
        remote = frame.world.remote
        rows = (remote.get_received_times() >= self._previous_frame_time).nonzero()[0]
        self._previous_frame_time = frame.now
        if len(rows):
            states = remote.get_last_states(rows)
            remote.apply_timeouts(rows, self._timeouts.get_timeouts(states.key, states.is_stationary))


class HeartbeatEstimator:
    """Finds each entity's heartbeat: the longest silence that it keeps in two of three consecutive intervals.

    One long silence is therefore an absence, unless it is as long as the heartbeat of the application's other
    entities. Silences at rest, where version 7 allows a longer heartbeat, do not count for an entity that moves.

    Silences of over ten minutes are not heartbeats.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._min_heartbeat_s = HEARTBEAT_TOLERANCE * settings.timeout / _HEARTBEATS_PER_TIMEOUT
        capacity = max(settings.max_entities, 1)
        self._state_reader = MergedStateReader(capacity)
        self._last_reports = RecordCache(_LAST_REPORT_DTYPE, capacity)
        self._previous_silences = RecordCache(np.dtype(np.float64), capacity)
        self._earlier_silences = RecordCache(np.dtype(np.float64), capacity)
        self._heartbeats = RecordCache(_HEARTBEATS_DTYPE, capacity)

    def add_pdus(self, pdus: Datagrams) -> None:
        """Add the next batch of single PDUs, in order of time."""
        states, _ = self._state_reader.read_states(pdus, [])
        keys, silences_s = self._measure_silences(states)
        if not (len(self._heartbeats) or silences_s.any()):
            return
        previous_s, _ = self._previous_silences.swap_records(keys, silences_s)
        earlier_s, _ = self._earlier_silences.swap_records(keys, previous_s)
        indices = silences_s.nonzero()[0]
        if len(indices):
            self._update_heartbeats(keys[indices], np.array([earlier_s, previous_s, silences_s])[:, indices])

    def compute_timeouts(self) -> EntityTimeouts:
        """Return 2.4 heartbeats for each entity whose heartbeat is too slow for the settings' timeouts."""
        settings = self._settings
        order = self._heartbeats.keys.argsort()
        keys = self._heartbeats.keys[order]
        heartbeats = self._heartbeats.records[order]
        applications, application_indices = np.unique(keys >> 16, return_inverse=True)
        application_heartbeats_s = np.zeros(len(applications))
        np.maximum.at(application_heartbeats_s, application_indices, heartbeats["moving_s"])
        shared_s = application_heartbeats_s[application_indices]
        is_shared = np.abs(heartbeats["longest_silence_s"] - shared_s) <= (HEARTBEAT_TOLERANCE - 1) * shared_s
        moving_heartbeats_s = np.where(is_shared & (heartbeats["moving_s"] == 0), shared_s, heartbeats["moving_s"])

        moving_s = _extend_timeout(settings.timeout, moving_heartbeats_s)
        if settings.rest_timeout is None:
            resting_s = _extend_timeout(settings.timeout_at_rest, heartbeats["resting_s"])
            resting_s = np.maximum(resting_s, moving_s)
        else:
            resting_s = np.full(len(keys), settings.rest_timeout)
        is_longer = (moving_s > settings.timeout) | (resting_s > settings.timeout_at_rest)
        return EntityTimeouts(settings, keys[is_longer], moving_s[is_longer], resting_s[is_longer])

    def _measure_silences(self, states: EntityStates) -> tuple[Array, Floats]:
        """Return the keys, sorted, and the silence before each report: negative at rest, and 0 if no slow heartbeat."""
        reports = np.zeros(len(states), _LAST_REPORT_DTYPE)
        reports["time"] = states.times
        reports["is_active"] = states.appearance & DEACTIVATED == 0
        reports["is_moving"] = ~states.is_stationary
        order = states.key.argsort(kind="stable")
        keys = states.key[order]
        previous, _ = self._last_reports.swap_records(keys, reports.take(order))
        silences_s = states.times[order] - previous["time"]
        is_candidate = previous["is_active"] & (silences_s > self._min_heartbeat_s) & (silences_s <= MAX_HEARTBEAT_S)
        signed_silences_s = np.where(previous["is_moving"], silences_s, -silences_s)
        return keys, np.where(is_candidate, signed_silences_s, 0.0)

    def _update_heartbeats(self, keys: Array, recent_silences_s: Floats) -> None:
        """Raise the heartbeats of the sorted `keys` to the medians of their last three silences, in shape (3, n)."""
        moving_silences_s = np.maximum(recent_silences_s, 0)
        candidates_s = {
            "moving_s": np.sort(moving_silences_s, axis=0)[1],
            "resting_s": np.sort(np.abs(recent_silences_s), axis=0)[1],
            "longest_silence_s": moving_silences_s[-1],
        }
        unique_keys, starts = np.unique(keys, return_index=True)
        heartbeats = np.zeros(len(unique_keys), _HEARTBEATS_DTYPE)
        indices, is_known = self._heartbeats.find_keys(unique_keys)
        heartbeats[is_known] = self._heartbeats.records[indices[is_known]]
        for name, values in candidates_s.items():
            heartbeats[name] = np.maximum(heartbeats[name], np.maximum.reduceat(values, starts))
        self._heartbeats.update(unique_keys, heartbeats)


def _extend_timeout(timeout_s: float, heartbeats_s: Floats) -> Floats:
    needed_s = _HEARTBEATS_PER_TIMEOUT * heartbeats_s
    return np.where(needed_s > HEARTBEAT_TOLERANCE * timeout_s, needed_s, timeout_s)
