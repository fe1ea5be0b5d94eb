"""Splits a frame's datagrams into PDUs, and locates the Entity States among them without copying their bytes."""

from enum import IntEnum
from typing import Annotated, Any, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec, IndexArray, Record, kernel
from ...components.compiler.records import make_record_dtype
from ...components.entities import wire_fields
from ...components.entities.wire_fields import STATE_SIZE, Bytes, get_field_offset, read_uint16, read_uint32
from ...protocol import VERSIONS, DecodeError
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams, select_records
from ...protocol.bulk.splitting import HEADER_DTYPE, split_datagrams
from ...protocol.bulk.states import DTYPES_BY_PDU_TYPE, STATE_PDU_TYPE, UPDATE_PDU_TYPE, is_transferred
from ...protocol.pdus.parameters import VARIABLE_PARAMETER_SIZE
from ...protocol.timestamps import to_seconds_past_hour

_HEADER_SIZE = HEADER_DTYPE.itemsize
_UPDATE_SIZE = DTYPES_BY_PDU_TYPE[UPDATE_PDU_TYPE].itemsize
_UPDATE_APPEARANCE = get_field_offset("appearance", DTYPES_BY_PDU_TYPE[UPDATE_PDU_TYPE])
_MIN_VERSION = min(VERSIONS)
_MAX_VERSION = max(VERSIONS)
_ANY_EXERCISE = -1
_NO_INDICES = np.empty(0, np.intp)
_NEEDS_SPLITTING = -1

STATE_INFO_DTYPE = make_record_dtype(
    key=np.int64,
    sender=np.int64,  # identifies the clock: the exercise, site, application and transferred entity bit
    time=float,  # of arrival
    timestamp_s=float,
    start=np.intp,  # the offset of the PDU in the buffer
    parts_start=np.intp,
    end=np.intp,
    delay_s=float,  # a result of `ClockOffsetEstimator.store_delays`
    row=np.intp,  # the sender's clock during `store_delays`, and the entity from `apply_states` on
    parts_age_s=float,  # a result of `apply_states`
    is_update=bool,
    is_deactivation=bool,
    outcome=np.uint8,  # this and the rest are results of `apply_states`
    changes_parts=bool,
    # These are valid if the outcome is `STATUS_CHANGED`.
    damage=np.uint8,
    last_damage=np.uint8,
    is_frozen=bool,
    was_frozen=bool,
)
"""Describes one complete Entity State or Entity State Update PDU in a buffer."""
StateInfos: TypeAlias = Annotated[Array, ArraySpec(STATE_INFO_DTYPE)]


class PduClass(IntEnum):
    """How the Receiver handles a PDU."""

    STATE = 0  # a complete Entity State or Entity State Update
    OTHER_TYPE = 1  # which the codec must validate
    OTHER_EXERCISE = 2
    TRUNCATED_STATE = 3


# The arrays of a `Datagrams`. Kernels take a slice of the buffer for each span, which cannot exceed the buffer.
_Offsets: TypeAlias = Annotated[Array, ArraySpec(np.intp, is_contiguous=False, is_read_only=True)]
_Times: TypeAlias = Annotated[Array, ArraySpec(np.float64, is_contiguous=False, is_read_only=True)]


def unpack_datagrams(
    datagrams: Datagrams, data: Bytes, exercise: int | None, errors: list[DecodeError]
) -> tuple[Datagrams, Array, StateInfos, int]:
    """Split `datagrams` and classify their PDUs.

    Args:
        datagrams: The datagrams of one frame.
        data: Their buffer, as an array.
        exercise: The exercise to receive, or None for all.
        errors: The list that receives the error of each malformed remainder of a datagram.

    Returns:
        The PDUs, the `PduClass` of each, a record for each of the class `STATE`, and the datagrams' size in bytes.
    """
    if exercise is None:
        exercise = _ANY_EXERCISE
    pdus = datagrams
    classes = np.empty(len(pdus.starts), np.uint8)
    states = np.empty(len(pdus.starts), STATE_INFO_DTYPE)
    state_count, byte_count = _classify_pdus(
        data, pdus.starts, pdus.lengths, pdus.times, False, exercise, classes, states
    )
    if state_count == _NEEDS_SPLITTING:
        pdus = _split_into_pdus(datagrams, data, errors)
        classes = np.empty(len(pdus.starts), np.uint8)
        states = np.empty(len(pdus.starts), STATE_INFO_DTYPE)
        state_count, _ = _classify_pdus(data, pdus.starts, pdus.lengths, pdus.times, True, exercise, classes, states)
    return pdus, classes, states[:state_count], byte_count


def _split_into_pdus(datagrams: Datagrams, data: Bytes, errors: list[DecodeError]) -> Datagrams:
    is_regular, pdu_count = _split_bundles(
        data, datagrams.starts, datagrams.lengths, _NO_INDICES, _NO_INDICES, _NO_INDICES
    )
    if not is_regular:
        return split_datagrams(datagrams, errors)  # which has the rules for padding and for wrong length fields
    indices = np.empty(pdu_count, np.intp)
    starts = np.empty(pdu_count, np.intp)
    lengths = np.empty(pdu_count, np.intp)
    _split_bundles(data, datagrams.starts, datagrams.lengths, indices, starts, lengths)
    metadata = None if datagrams.metadata is None else select_records(datagrams.metadata, indices)
    return Datagrams(datagrams.data, starts, lengths, datagrams.times[indices], metadata)


def _read_pdu_length(remainder: Array) -> Any:
    """Return the length of the PDU at the start of `remainder`, or 0 if its version or its length is invalid."""
    if len(remainder) < _HEADER_SIZE or not _MIN_VERSION <= remainder[wire_fields.VERSION] <= _MAX_VERSION:
        return 0
    length = read_uint16(remainder, wire_fields.LENGTH)
    return length if _HEADER_SIZE <= length <= len(remainder) else 0


@kernel
def _split_bundles(
    data: Bytes,
    datagram_starts: _Offsets,
    datagram_lengths: _Offsets,
    indices: IndexArray,
    starts: IndexArray,
    lengths: IndexArray,
) -> tuple[bool, int]:
    """Return whether every datagram consists of PDUs with valid versions and lengths, and if so the number of PDUs.

    The datagram index, offset and length of each PDU are stored in the last three arguments, as far as they fit.
    """
    pdu_count = 0
    for index in range(len(datagram_starts)):
        start = datagram_starts[index]
        end = start + datagram_lengths[index]
        while True:
            length = _read_pdu_length(data[start:end])
            if not length:
                return False, 0
            if pdu_count < len(indices):
                indices[pdu_count] = index
                starts[pdu_count] = start
                lengths[pdu_count] = length
            pdu_count += 1
            start += length
            if start == end:
                break
    return True, pdu_count


@kernel
def _classify_pdus(
    data: Bytes,
    starts: _Offsets,
    lengths: _Offsets,
    times: _Times,
    is_split: bool,
    exercise: int,
    classes: Annotated[Array, ArraySpec(np.uint8)],
    states: StateInfos,
) -> tuple[int, int]:
    """Fill `classes` and the start of `states`, and return the number of states and the sum of `lengths`.

    If `is_split` is true, each span is a PDU that has at least a header. Otherwise each is a datagram, and the number
    of states is `_NEEDS_SPLITTING` if any is not exactly one PDU.
    """
    byte_count = 0
    for index in range(len(lengths)):
        byte_count += lengths[index]
    state_count = 0
    for index in range(len(starts)):
        start = starts[index]
        pdu = data[start : start + lengths[index]]
        if not is_split and (not len(pdu) or _read_pdu_length(pdu) != len(pdu)):
            return _NEEDS_SPLITTING, byte_count
        if exercise != _ANY_EXERCISE and pdu[wire_fields.EXERCISE] != exercise:
            classes[index] = PduClass.OTHER_EXERCISE
        elif pdu[wire_fields.PDU_TYPE] != STATE_PDU_TYPE and pdu[wire_fields.PDU_TYPE] != UPDATE_PDU_TYPE:
            classes[index] = PduClass.OTHER_TYPE
        elif _read_state_info(pdu, start, times[index], states[state_count]):
            classes[index] = PduClass.STATE
            state_count += 1
        else:
            classes[index] = PduClass.TRUNCATED_STATE
    return state_count, byte_count


def _read_state_info(pdu: Array, start: int, time: float, state: Record) -> bool:
    """Return whether the Entity State or Entity State Update `pdu` is complete, and if so describe it in `state`."""
    is_update = pdu[wire_fields.PDU_TYPE] == UPDATE_PDU_TYPE
    fixed_size = _UPDATE_SIZE if is_update else STATE_SIZE
    if len(pdu) < fixed_size:
        return False
    size = fixed_size + np.int64(pdu[wire_fields.PART_COUNT]) * VARIABLE_PARAMETER_SIZE
    if len(pdu) < size:
        return False

    application = np.int64(pdu[wire_fields.EXERCISE]) << 32 | read_uint32(pdu, wire_fields.ENTITY_ID)
    state.key = application << 16 | read_uint16(pdu, wire_fields.ENTITY_ID + 4)
    state.sender = application << 1 | np.int64(is_transferred(pdu[wire_fields.VERSION], pdu[wire_fields.STATUS]))
    state.time = time
    state.timestamp_s = to_seconds_past_hour(read_uint32(pdu, wire_fields.TIMESTAMP))
    state.start = start
    state.parts_start = start + fixed_size
    state.end = start + size
    state.is_update = is_update
    appearance_offset = _UPDATE_APPEARANCE if is_update else wire_fields.APPEARANCE
    state.is_deactivation = read_uint32(pdu, appearance_offset) & DEACTIVATED != 0
    return True
