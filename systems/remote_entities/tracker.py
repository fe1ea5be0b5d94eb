"""Applies a frame's Entity States to the remote table: kernels do the updates, and Python the joins and events."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...components import Damage, Entity, EntityDamaged, EntityFrozen, EntityUpdated, Frame, Settings
from ...components.entities.index import HASH_SEEDS
from ...components.entities.remote import RemoteEntities
from ...components.entities.wire_fields import STATE_SIZE, VERSION, Bytes
from ...protocol.arrays import Rows
from ...protocol.articulation import merge_parts
from ...protocol.bulk.keys import unpack_entity_id
from .admission import EntityAdmission
from .clock_offsets import ClockOffsetEstimator
from .unpacking import STATE_INFO_DTYPE, StateInfos
from .updating import Durations, Outcome, apply_states

_MAX_LIFETIMES_PER_FRAME = 2  # of one entity; its further ones are skipped, except for the last
_NO_STATES = np.empty(0, STATE_INFO_DTYPE)


class RemoteEntityTracker:
    """Creates, updates and deactivates remote entities.

    Attributes:
        admission: Decides which entities join.
    """

    def __init__(self, settings: Settings) -> None:
        self.admission = EntityAdmission(settings)
        self._clocks = ClockOffsetEstimator()
        self._update_durations = Durations(settings.timeout, settings.timeout_at_rest, settings.convergence_time)
        self._join_durations = self._update_durations._replace(convergence_s=0.0)
        self._scratch_record = np.empty(STATE_SIZE, np.uint8)

    def apply_states(self, frame: Frame, buffer: bytes, data: Bytes, states: StateInfos) -> None:
        """Apply `states`, which are in `buffer`. `data` is the same buffer as an array.

        The first pass updates the existing entities. Each further pass adds the entities of the states that had no row,
        so more than one is needed only if an entity joins, leaves and joins again within the frame.
        """
        self._clocks.store_delays(states, frame.now)
        states = self._apply_pass(frame, buffer, data, states, is_joining=False)
        lifetime_count = 0
        while len(states):
            if lifetime_count == _MAX_LIFETIMES_PER_FRAME:
                states = _select_last_lifetimes(states)
            states = self.admission.admit_entities(frame, buffer, states)
            if len(states):
                states = self._apply_pass(frame, buffer, data, states, is_joining=True)
            lifetime_count += 1

    def _apply_pass(
        self, frame: Frame, buffer: bytes, data: Bytes, states: StateInfos, *, is_joining: bool
    ) -> StateInfos:
        """Apply the `states` whose entities have rows, and return the others. If `is_joining`, those rows are new."""
        remote = frame.world.remote
        min_expiry_time, changes_parts, are_all_updated = apply_states(
            data,
            states,
            len(states),
            remote.key_index.slots,
            HASH_SEEDS,
            remote.reception,
            remote.models,
            remote.location_offsets,
            remote.attitude_offsets,
            self._join_durations if is_joining else self._update_durations,
            frame.now,
            frame.dt,
            self._scratch_record,
        )
        remote.min_expiry_time = min(remote.min_expiry_time, min_expiry_time)
        if changes_parts:
            _store_parts(remote, buffer, states.compress(states["changes_parts"]))
        if is_joining:
            remote.initialize_poses(slice(states["row"].item(0), None))
        else:
            frame.emit_many(EntityUpdated, partial(_build_updated_events, remote, states))
        if are_all_updated:
            return _NO_STATES

        rows = states["row"]
        outcomes = states["outcome"]
        counts = np.bincount(outcomes, minlength=len(Outcome)).tolist()
        frame.stats.count_ignored("overtaken", counts[Outcome.OUT_OF_ORDER])
        if counts[Outcome.NOT_FINITE]:
            example = unpack_entity_id(states["key"].item(np.argmax(outcomes == Outcome.NOT_FINITE.value)))
            message = f"entity {example} sent a location, velocity or angle that is not a usable number"
            frame.stats.count_rejected("not_finite", message, counts[Outcome.NOT_FINITE])
        if not is_joining and counts[Outcome.STATUS_CHANGED]:
            is_changed = outcomes == Outcome.STATUS_CHANGED.value
            _emit_status_events(frame, states.compress(is_changed), rows[is_changed])
        if counts[Outcome.DEACTIVATED]:
            is_deactivated = outcomes == Outcome.DEACTIVATED.value
            for state in states.compress(is_deactivated):
                self.admission.record_deactivation(int(state["key"]), float(state["timestamp_s"]), float(state["time"]))
            remote.remove_rows(rows[is_deactivated], "deactivated")
        return states.compress(outcomes == Outcome.UNKNOWN_ENTITY.value)


def _store_parts(remote: RemoteEntities, data: bytes, states: StateInfos) -> None:
    """Store the variable parameters of `states` in their rows. Those of an update are merged with the stored ones."""
    stored_parts = remote.last_state_parts
    resized_rows = []
    columns = (states[name].tolist() for name in ("row", "start", "parts_start", "end", "is_update", "parts_age_s"))
    for row, start, parts_start, end, is_update, age_s in zip(*columns, strict=True):
        parts = data[parts_start:end]
        if is_update:
            last_parts = stored_parts[row]
            parts = merge_parts(last_parts, age_s, parts, data[start + VERSION])
            if len(parts) != len(last_parts):
                resized_rows.append(row)
        stored_parts[row] = parts
    if resized_rows:
        resized_states = remote.get_last_states(np.array(resized_rows))
        resized_states.update_lengths()
        remote.last_state[resized_rows] = resized_states.records


def _build_updated_events(remote: RemoteEntities, states: StateInfos) -> Iterator[EntityUpdated]:
    """Return one event for each entity that `states` updated and that is still in the table."""
    keys = states["key"][states["outcome"] <= Outcome.STATUS_CHANGED.value]
    rows = remote.find_rows(np.array(list(dict.fromkeys(keys.tolist())), np.int64))
    return map(EntityUpdated, remote.get_entities(rows[rows >= 0]))


def _emit_status_events(frame: Frame, states: StateInfos, rows: Rows) -> None:
    """Emit the events of `states`, which have changed the frozen bit or the damage level of `rows`."""
    remote = frame.world.remote
    mask = states["is_frozen"] != states["was_frozen"]
    if mask.any():
        frozen_columns = (remote.get_entities(rows[mask]), states["is_frozen"][mask].tolist())
        frame.emit_many(EntityFrozen, partial(map, EntityFrozen, *frozen_columns))
    mask = states["damage"] != states["last_damage"]
    if mask.any():
        levels = (states["damage"][mask].tolist(), states["last_damage"][mask].tolist())
        frame.emit_many(EntityDamaged, partial(_build_damaged_events, remote.get_entities(rows[mask]), *levels))


def _build_damaged_events(entities: list[Entity], levels: list[int], last_levels: list[int]) -> Iterator[EntityDamaged]:
    return map(EntityDamaged, entities, map(Damage, levels), map(Damage, last_levels))


def _select_last_lifetimes(states: StateInfos) -> StateInfos:
    """Return `states` without those that precede their entity's last deactivation, which bounds the passes."""
    keys = states["key"].tolist()
    last_deactivations = {keys[index]: index for index in states["is_deactivation"].nonzero()[0].tolist()}
    return states.take([index for index, key in enumerate(keys) if index >= last_deactivations.get(key, 0)])
