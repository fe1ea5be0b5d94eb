"""Merges Entity State Update PDUs with the preceding Entity State, so that every update is a complete state.

An update takes its missing fields from the entity's last state, and is dropped if there is none.
"""

import numpy as np

from .. import DecodeError
from ..arrays import Array, Rows
from ..articulation import merge_parts
from .datagrams import Datagrams, as_bytes
from .record_cache import RecordCache
from .splitting import read_pdu_type_numbers
from .states import ENTITY_STATE_DTYPE, STATE_PDU_TYPE, UPDATE_PDU_TYPE, EntityStates, make_empty_parts

DUPLICATE_WINDOW_S = 2.0  # no network delays a datagram for longer
UPDATE_FIELDS = ("timestamp", "velocity_mps", "location_ecef_m", "orientation_ecef_rad", "appearance")
"""The fields of an Entity State that an update replaces."""


class MergedStateReader:
    """Merges updates across the batches of a capture. It caches each entity's fixed fields, but not its parts."""

    def __init__(self, max_entities: int) -> None:
        self._last_states = RecordCache(ENTITY_STATE_DTYPE, max_entities)

    def read_states(self, pdus: Datagrams, errors: list[DecodeError]) -> tuple[EntityStates, Rows]:
        """Return the complete states in the next batch, and their rows in `pdus`. Append decode errors to `errors`."""
        types = read_pdu_type_numbers(pdus)
        states, rows = _read_states_of_type(pdus, types, STATE_PDU_TYPE, errors)
        if UPDATE_PDU_TYPE in types:
            updates, update_rows = _read_states_of_type(pdus, types, UPDATE_PDU_TYPE, errors)
            states, rows = self._merge_updates(states, rows, updates, update_rows)
        self._last_states.update(states.key, states.records)
        return states, rows

    def _merge_updates(
        self, states: EntityStates, rows: Rows, updates: EntityStates, update_rows: Rows
    ) -> tuple[EntityStates, Rows]:
        """Return `states` and the completed `updates` in order of arrival, and their rows."""
        stored_states, is_known = self._lookup_last_states(updates.key)
        base_indices = _find_preceding_states(states.key, rows, updates.key, update_rows)
        # The stored states are appended to this batch's, so their indices start at `len(states)`.
        base_indices = np.where((base_indices < 0) & is_known, len(states) - 1 + is_known.cumsum(), base_indices)
        mergeable = (base_indices >= 0).nonzero()[0]
        bases = EntityStates.join([states, stored_states]).select(base_indices[mergeable])
        merged = _apply_updates(bases, updates.select(mergeable))
        rows = np.concatenate([rows, update_rows[mergeable]])
        order = rows.argsort(kind="stable")
        return EntityStates.join([states, merged]).select(order), rows[order]

    def _lookup_last_states(self, keys: Array) -> tuple[EntityStates, Array]:
        indices, is_known = self._last_states.find_keys(keys)
        records = self._last_states.records.take(indices[is_known])
        return EntityStates(records, make_empty_parts(len(records)), np.zeros(len(records))), is_known


def _read_states_of_type(
    pdus: Datagrams, types: Array, pdu_type: int, errors: list[DecodeError]
) -> tuple[EntityStates, Rows]:
    rows = (types == pdu_type).nonzero()[0]
    states, valid_indices = EntityStates.from_pdus(pdus.select(rows), pdu_type, errors)
    return states, rows[valid_indices]


def _find_preceding_states(state_keys: Array, state_rows: Rows, update_keys: Array, update_rows: Rows) -> Rows:
    """Return, for each update, the index of the last earlier state of its entity in this batch, or -1."""
    keys = np.concatenate([state_keys, update_keys])
    state_count = len(state_keys)
    order = np.lexsort((np.concatenate([state_rows, update_rows]), keys))
    last_state = order[np.maximum.accumulate(np.where(order < state_count, np.arange(len(order)), 0))]
    indices = np.empty(len(keys), np.intp)
    indices[order] = np.where((last_state < state_count) & (keys[last_state] == keys[order]), last_state, -1)
    return indices[state_count:]


def _apply_updates(bases: EntityStates, updates: EntityStates) -> EntityStates:
    """Apply each of `updates` to the same row of `bases`, whose arrays are modified in place."""
    records = bases.records
    parts = bases.parts
    original_bytes = as_bytes(records).copy()
    for name in UPDATE_FIELDS:
        records[name] = updates.records[name]
    # A duplicate update does not extrapolate the parts, so that the result can still be recognised as a duplicate.
    is_duplicate = (as_bytes(records) == original_bytes) & (updates.times - bases.times <= DUPLICATE_WINDOW_S)
    update_times = np.where(is_duplicate, bases.times, updates.times)
    rows = (parts.astype(bool) | updates.parts.astype(bool)).nonzero()[0]
    columns = (updates.key, bases.times, update_times, records["version"], parts, updates.parts)
    column_lists = [column[rows].tolist() for column in columns]
    # The parts and time after the latest update of each base state, since successive updates are cumulative.
    latest: dict[tuple[int, float], tuple[bytes, float]] = {}
    for row, key, base_time, update_time, version, base_parts, update_parts in zip(rows, *column_lists, strict=True):
        previous_parts, previous_time = latest.get((key, base_time), (base_parts, base_time))
        merged_parts = merge_parts(previous_parts, update_time - previous_time, update_parts, version)
        parts[row] = merged_parts
        latest[key, base_time] = merged_parts, update_time
    states = EntityStates(records, parts, updates.times)
    states.update_lengths()
    return states
