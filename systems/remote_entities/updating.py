"""The kernel that applies Entity State and Entity State Update PDUs to existing rows, in order of arrival."""

import math
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec, Record, kernel
from ...components.compiler.records import prefetch_row
from ...components.entities.dr_model import build_model
from ...components.entities.index import NO_ROW, Seeds, Slots, look_up_row
from ...components.entities.remote import OffsetColumns, ReceptionColumns
from ...components.entities.remote_motion import ModelColumns, load_model, store_model
from ...components.entities.wire_fields import (
    APPEARANCE,
    STATE_SIZE,
    STATUS,
    TIMESTAMP,
    VERSION,
    Bytes,
    get_field_offset,
    read_kinematics,
    read_uint32,
)
from ...protocol.appearance import DAMAGE_MASK, FROZEN, extract_damage_bits
from ...protocol.arrays import Array
from ...protocol.bulk.state_updates import DUPLICATE_WINDOW_S, UPDATE_FIELDS
from ...protocol.bulk.states import (
    DTYPES_BY_PDU_TYPE,
    UPDATE_PDU_TYPE,
    is_finite,
    is_stationary,
    is_transferred,
    to_dr_kinematics,
)
from ...protocol.timestamps import to_seconds_past_hour
from ..convergence import start_convergence
from .ordering import is_out_of_order
from .unpacking import StateInfos

_UPDATE_DTYPE = DTYPES_BY_PDU_TYPE[UPDATE_PDU_TYPE]
# For each byte that an update replaces: its offset in an Entity State, and its offset in the update.
_UPDATE_BYTE_OFFSETS = np.array(
    [
        (get_field_offset(name) + index, get_field_offset(name, _UPDATE_DTYPE) + index)
        for name in UPDATE_FIELDS
        for index in range(_UPDATE_DTYPE[name].itemsize)
    ]
)
_CHECKSUM_MULTIPLIER = 16_777_619
_CHECKSUM_MODULUS = 2**38 - 45  # a prime, small enough that no product overflows an int64
_PREFETCH_DISTANCE = 2  # states
_DEACTIVATED_EXPIRY_TIME = -math.inf

_WritableBytes: TypeAlias = Annotated[Array, ArraySpec(np.uint8)]


class Outcome(IntEnum):
    """The result of applying one state. Up to `STATUS_CHANGED`, the state was stored."""

    UPDATED = 0
    STATUS_CHANGED = 1  # updated, and the frozen bit or the damage level changed
    DEACTIVATED = 2  # the caller must remove the row
    UNKNOWN_ENTITY = 3  # the entity has no row, or an earlier state of the batch deactivated it
    OUT_OF_ORDER = 4
    NOT_FINITE = 5


class Durations(NamedTuple):
    """The settings that `apply_states` uses, in seconds."""

    timeout_s: float
    rest_timeout_s: float
    convergence_s: float


@kernel
def apply_states(
    data: Bytes,
    states: StateInfos,
    state_count: int,
    slots: Slots,
    seeds: Seeds,
    reception: ReceptionColumns,
    models: ModelColumns,
    location_offsets: OffsetColumns,
    attitude_offsets: OffsetColumns,
    durations: Durations,
    now: float,
    frame_dt_s: float,
    record: _WritableBytes,
) -> tuple[float, bool, bool]:
    """Apply `state_count` `states`, which are in `data`, to the row that the index `slots` has for its key.

    Each state's `row` and `outcome` are set. `record` is a scratch buffer for the fixed fields of one state.
    The caller stores the variable parameters of the states in which this sets `changes_parts`.

    Returns:
        The earliest new expiry time, whether any state changes parts, and whether every outcome is `UPDATED`.
    """
    for index in range(state_count):
        states[index].row = look_up_row(slots, seeds, states[index].key)

    min_expiry_time = math.inf
    changes_parts = False
    updated_count = 0
    for index in range(state_count):
        # A row's values lie in over 30 cache lines, and waiting for those would take longer than the arithmetic.
        if index + _PREFETCH_DISTANCE < state_count:
            next_row = states[index + _PREFETCH_DISTANCE].row
            if next_row != NO_ROW:
                _prefetch_entity(reception, models, location_offsets, attitude_offsets, next_row)
        state = states[index]
        state.changes_parts = False
        row = state.row
        has_row = row != NO_ROW and reception.expiry_time[row] != _DEACTIVATED_EXPIRY_TIME
        pdu = data[state.start : state.end]
        if not state.is_update:
            _copy_record(record, pdu)
        elif has_row:
            _copy_record(record, reception.last_state[row])
            for byte_index in range(len(_UPDATE_BYTE_OFFSETS)):
                record[_UPDATE_BYTE_OFFSETS[byte_index, 0]] = pdu[_UPDATE_BYTE_OFFSETS[byte_index, 1]]
        else:
            state.outcome = Outcome.UNKNOWN_ENTITY
            continue

        kinematics = read_kinematics(record)
        if not is_finite(kinematics):
            state.outcome = Outcome.NOT_FINITE
        elif not has_row:
            state.outcome = Outcome.UNKNOWN_ENTITY
        elif _is_older(record, reception.last_state[row], state.time - reception.received_time[row]):
            state.outcome = Outcome.OUT_OF_ORDER
        elif state.is_deactivation:
            state.outcome = Outcome.DEACTIVATED
            reception.expiry_time[row] = _DEACTIVATED_EXPIRY_TIME
        else:
            appearance = read_uint32(record, APPEARANCE)
            state.outcome = _compare_status(state, appearance, read_uint32(reception.last_state[row], APPEARANCE))
            old_model = load_model(models, row)
            epoch = _store_record(reception, row, record, data[state.parts_start : state.end], state, old_model.epoch)
            kinematics = to_dr_kinematics(kinematics, appearance)
            store_model(models, row, build_model(kinematics, epoch))
            if durations.convergence_s > 0:
                model = load_model(models, row)  # rounded as DeadReckon will read it
                start_convergence(
                    location_offsets, attitude_offsets, row, old_model, model, now, frame_dt_s, durations.convergence_s
                )
            timeout_s = durations.rest_timeout_s if is_stationary(record[VERSION], kinematics) else durations.timeout_s
            reception.expiry_time[row] = state.time + timeout_s
            min_expiry_time = min(min_expiry_time, state.time + timeout_s)
            changes_parts |= state.changes_parts
            if state.outcome == Outcome.UPDATED:
                updated_count += 1
    return min_expiry_time, changes_parts, updated_count == state_count


def _prefetch_entity(
    reception: ReceptionColumns,
    models: ModelColumns,
    location_offsets: OffsetColumns,
    attitude_offsets: OffsetColumns,
    row: int,
) -> None:
    for offset in (0, STATE_SIZE // 2, STATE_SIZE - 1):
        prefetch_row((reception.last_state[row],), offset)
    prefetch_row(reception[1:], row)
    prefetch_row(models, row)
    prefetch_row(location_offsets, row)
    prefetch_row(attitude_offsets, row)


def _copy_record(destination: Array, source: Array) -> None:
    for offset in range(STATE_SIZE):
        destination[offset] = source[offset]


def _is_older(record: Array, last_record: Array, elapsed_s: float) -> Any:
    """Return whether `record` is out of order, given that `last_record` arrived `elapsed_s` before it."""
    if is_transferred(record[VERSION], record[STATUS]) != is_transferred(last_record[VERSION], last_record[STATUS]):
        return False  # a new owner has a different clock
    timestamp_s = to_seconds_past_hour(read_uint32(record, TIMESTAMP))
    return is_out_of_order(timestamp_s, to_seconds_past_hour(read_uint32(last_record, TIMESTAMP)), elapsed_s)


def _compare_status(state: Record, appearance: int, last_appearance: int) -> Outcome:
    """Return whether the frozen bit or the damage level has changed, and if so store both versions in `state`."""
    if not (appearance ^ last_appearance) & (FROZEN | DAMAGE_MASK):
        return Outcome.UPDATED
    state.damage = extract_damage_bits(appearance)
    state.last_damage = extract_damage_bits(last_appearance)
    state.is_frozen = appearance & FROZEN != 0
    state.was_frozen = last_appearance & FROZEN != 0
    return Outcome.STATUS_CHANGED


def _store_record(
    reception: ReceptionColumns, row: int, record: Array, parts: Array, state: Record, last_epoch: float
) -> float:
    """Make `record` the last Entity State of `row`, and return the time at which it was valid."""
    last_record = reception.last_state[row]
    last_checksum = np.int64(reception.parts_checksum[row])
    checksum = last_checksum if state.is_update and not len(parts) else _compute_checksum(parts)
    epoch: float = state.time - state.delay_s
    if read_uint32(record, TIMESTAMP) == read_uint32(last_record, TIMESTAMP):
        # This is either a duplicate, which must not restart the extrapolation, or the sender's clock has stalled.
        is_duplicate = state.time - reception.received_time[row] <= DUPLICATE_WINDOW_S and checksum == last_checksum
        for offset in range(STATE_SIZE):
            is_duplicate &= record[offset] == last_record[offset]
        epoch = last_epoch if is_duplicate else state.time

    # Most entities repeat their parts unchanged, which then need no work in Python.
    needs_extrapolation = state.is_update and not len(parts) and checksum != 0
    state.changes_parts = checksum != last_checksum or reception.has_other_parts[row] or needs_extrapolation
    reception.has_other_parts[row] = state.is_update and state.changes_parts
    state.parts_age_s = max(epoch - last_epoch, 0.0)
    _copy_record(last_record, record)
    reception.parts_checksum[row] = checksum
    reception.received_time[row] = state.time
    return epoch


def _compute_checksum(parts: Array) -> Any:
    """Return a checksum of the variable parameters `parts`, which is 0 only if there are none."""
    checksum = np.int64(0)
    for offset in range(0, len(parts), 4):
        checksum = (checksum * _CHECKSUM_MULTIPLIER + read_uint32(parts, offset)) % _CHECKSUM_MODULUS + 1
    return checksum
