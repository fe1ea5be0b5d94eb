"""Counts forces, losses and strength from the selected lifetimes of a `LifetimeLog`."""

import numpy as np

from ...components import Damage
from ...protocol.arrays import Array, Floats, Rows
from .lifetimes import LifetimeLog, is_counted_type
from .model import SIDES, ForceCount, StrengthSample
from .naming import SIDE_INDEX_BY_FORCE, describe_wire_type

_MAX_STRENGTH_SAMPLES = 500


def count_forces(log: LifetimeLog, now_s: float) -> list[ForceCount]:
    """Return the counts at `now_s` by side and type. An id that returns with the same side and type counts once."""
    rows = is_force_member(log.records).nonzero()[0]
    records = log.records[rows]
    _, type_indices = np.unique(records["entity_type"], return_inverse=True)
    side_indices = SIDE_INDEX_BY_FORCE[records["force"]]
    _, first_indices, groups = np.unique(side_indices << 32 | type_indices, return_index=True, return_inverse=True)
    is_latest = _is_latest_lifetime(records["key"], groups)
    is_destroyed = is_latest & (records["damage"] == Damage.DESTROYED)
    is_survivor = is_latest & ~is_destroyed
    destroyed_rows = np.array([destruction.row for destruction in log.destructions], np.intp)
    columns = {
        "entities": is_latest,
        "losses": np.bincount(destroyed_rows, minlength=len(log.records))[rows],
        "destroyed": is_destroyed,
        "survivors": is_survivor,
        "damaged": is_survivor & (records["damage"] != Damage.NONE),
        "active": is_latest & _is_in_strength(records, now_s),
    }
    totals = {name: np.bincount(groups, weights) for name, weights in columns.items()}
    forces = []
    for group, index in enumerate(first_indices):
        counts = {name: int(values[group]) for name, values in totals.items()}
        type_text, type_name = describe_wire_type(records["entity_type"].item(index))
        forces.append(ForceCount(SIDES[side_indices[index]], type_text, type_name, **counts))
    return forces


def compute_strength(log: LifetimeLog, now_s: float) -> list[StrengthSample]:
    """Return the strength of each side at every change until `now_s`, or at equal intervals if there are too many."""
    change_times_s, side_indices, changes = list_strength_changes(log, now_s)
    if not len(changes):
        return []
    times_s = np.unique(np.append(change_times_s, now_s))
    if len(times_s) > _MAX_STRENGTH_SAMPLES:
        times_s = np.linspace(times_s[0], now_s, _MAX_STRENGTH_SAMPLES)
    steps = np.zeros((len(times_s), len(SIDES)), np.int64)
    np.add.at(steps, (times_s.searchsorted(change_times_s), side_indices), changes)
    samples = zip(times_s.round(6).tolist(), steps.cumsum(axis=0).tolist(), strict=True)
    return [StrengthSample(time_s, *counts) for time_s, counts in samples]


def list_strength_changes(log: LifetimeLog, now_s: float) -> tuple[Floats, Array, Array]:
    """Return the time, the index in `SIDES` and the size of each change of strength until `now_s`, unsorted."""
    changes = log.get_strength_changes(now_s)
    changes = changes[is_force_member(log.records)[changes["row"]]]
    return changes["time_s"], SIDE_INDEX_BY_FORCE[log.records["force"][changes["row"]]], changes["change"]


def count_strength(log: LifetimeLog, now_s: float) -> Array:
    """Return the strength of each of `SIDES` at `now_s`, which must not precede the last state."""
    records = log.records
    forces = records["force"][is_force_member(records) & _is_in_strength(records, now_s)]
    return np.bincount(SIDE_INDEX_BY_FORCE[forces], minlength=len(SIDES))


def _is_in_strength(records: Array, now_s: float) -> Array:
    mask: Array = (records["damage"] != Damage.DESTROYED.value) & (records["expiry_s"] >= now_s)
    return mask


def is_force_member(records: Array) -> Array:
    """Return a mask of the lifetimes that are selected, and are of a type that counts as part of a force."""
    mask: Array = records["is_selected"] & is_counted_type(records["entity_type"])
    return mask


def _is_latest_lifetime(keys: Array, groups: Rows) -> Array:
    """Return a mask of the last occurrence of each pair of key and group."""
    order = np.lexsort((groups, keys))
    is_latest = np.zeros(len(keys), bool)
    is_latest[order] = (np.diff(keys[order], append=-1) != 0) | (np.diff(groups[order], append=-1) != 0)
    return is_latest
