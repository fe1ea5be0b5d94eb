"""Decides which unknown entities join the world."""

from collections import OrderedDict

import numpy as np

from ...components import Frame, IdConflict, Settings
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import gather
from ...protocol.bulk.keys import unpack_entity_id
from ...protocol.bulk.states import ENTITY_STATE_DTYPE, compare_records, is_transferred
from .deactivation import DeactivationDetector, DeactivationWarning
from .ordering import REORDER_WINDOW_S, is_out_of_order
from .unpacking import StateInfos


class EntityAdmission:
    """Adds a row for an unknown entity at its first active Entity State, unless that is refused or out of order.

    Attributes:
        deactivation_warning: The warning about entities that keep sending as deactivated.
    """

    def __init__(self, settings: Settings) -> None:
        self.deactivation_warning = DeactivationWarning()
        self._deactivation_detector = DeactivationDetector(settings)
        self._recent_deactivations: OrderedDict[int, tuple[float, float]] = OrderedDict()  # timestamp and arrival

    def record_deactivation(self, key: int, timestamp_s: float, time: float) -> None:
        """Remember a deactivation that arrived at `time`, so that an older state does not add its entity again."""
        deactivations = self._recent_deactivations
        deactivations[key] = (timestamp_s, time)
        deactivations.move_to_end(key)
        while next(iter(deactivations.values()))[1] < time - REORDER_WINDOW_S:
            deactivations.popitem(last=False)

    def admit_entities(self, frame: Frame, data: bytes, states: StateInfos) -> StateInfos:
        """Add blank rows for the entities of `states` that may join, and return the states to apply to those rows.

        `states` are in the buffer `data`, and none of their entities is in the remote table.
        """
        world = frame.world
        if world.is_simulating:
            states = states.compress(~_check_local_ids(frame, data, states))
        free_capacity = frame.settings.max_entities - len(world)
        join_times: dict[int, float] = {}
        indices = []
        refused_count = 0
        columns = (states[name].tolist() for name in ("key", "time", "timestamp_s", "is_update", "is_deactivation"))
        for index, (key, time, timestamp_s, is_update, is_deactivation) in enumerate(zip(*columns, strict=True)):
            if key in join_times:
                indices.append(index)
            elif is_update:
                frame.stats.count_ignored("update_of_unknown_entity", 1)
            elif is_deactivation:
                self.record_deactivation(key, timestamp_s, time)
                if self._deactivation_detector.record_deactivated(key, time):
                    self.deactivation_warning.add_entity(key, frame.now + frame.settings.heartbeat)
            else:
                self._deactivation_detector.record_active(key)
                deactivation = self._recent_deactivations.get(key)
                if deactivation and is_out_of_order(timestamp_s, deactivation[0], time - deactivation[1]):
                    frame.stats.count_ignored("overtaken", 1)
                elif len(join_times) >= free_capacity:
                    refused_count += 1
                else:
                    join_times[key] = time
                    indices.append(index)

        if refused_count:
            message = f"new entities are refused, as the world holds its limit of {frame.settings.max_entities:,}"
            frame.stats.count_rejected("entity_limit", message, refused_count)
        if join_times:
            remote = world.remote
            remote.add_entities(list(join_times))
            remote.join_time[-len(join_times) :] = list(join_times.values())
            remote.exercises.update(key >> 48 for key in join_times)
        return states.take(indices)


def _check_local_ids(frame: Frame, data: bytes, states: StateInfos) -> Array:
    """Return a mask of the Entity States that name a local entity.

    Each use of one of this node's ids is counted as an echo, or else reported as an `IdConflict`.
    """
    world = frame.world
    keys = states["key"]
    rows = world.local.find_rows(keys)
    is_full_state = ~states["is_update"]
    is_local: Array = is_full_state & (rows >= 0)
    indices = (is_local | (is_full_state & world.id_allocator.is_own_key(keys))).nonzero()[0]
    if not len(indices):
        return is_local

    records = gather(data, states["start"][indices], ENTITY_STATE_DTYPE)
    has_row = is_local[indices]
    local_rows = rows[is_local]
    is_echo = np.zeros(len(indices), bool)
    is_echo[has_row] = compare_records(records.compress(has_row), world.local.last_state.take(local_rows))
    frame.stats.count_ignored("echo", int(np.count_nonzero(is_echo)))

    is_transfer = is_transferred(records["version"], records["status"])
    is_transfer[has_row] |= world.local.is_transfer_offered[local_rows]
    is_conflict = ~is_echo & (has_row | ~is_transfer)
    for key, transferred in zip(keys[indices[is_conflict]].tolist(), is_transfer[is_conflict].tolist(), strict=True):
        entity_id = unpack_entity_id(key)
        frame.emit(IdConflict(entity_id, transferred))
        if not transferred:
            message = f"another node sends entity {entity_id}, which is an id of ours; give each node its own --id"
            frame.stats.count_rejected("id_conflict", message)
    return is_local
