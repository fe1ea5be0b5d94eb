"""Entity State PDUs as numpy columns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import DecodeError, EntityStatePdu, EntityStateUpdatePdu, decode, wire_dtype
from ..appearance import FROZEN
from ..arrays import Array, Floats, Rows
from ..pdus.parameters import VARIABLE_PARAMETER_SIZE
from ..spatial import ecef_to_geodetic, rotations
from ..spatial.dead_reckoning import USES_ACCELERATION, USES_BODY_AXES, USES_ROTATION, Algorithm, Kinematics
from ..spatial.formulas.elementary import Number, Vector, select
from ..timestamps import to_seconds_past_hour
from .datagrams import Datagrams, as_bytes
from .keys import compute_entity_keys
from .splitting import has_supported_version, read_pdu_type_numbers, split_datagrams

ENTITY_STATE_DTYPE = wire_dtype(EntityStatePdu)
STATE_PDU_TYPE = EntityStatePdu().pdu_type
UPDATE_PDU_TYPE = EntityStateUpdatePdu().pdu_type
TRANSFERRED = 1  # the status bit of an entity whose owner is not the application in its id
MAX_MAGNITUDE = 1e15  # larger than any real position or speed, and small enough that no formula overflows on it
_VECTOR_FIELDS = Kinematics._fields[1:]

DTYPES_BY_PDU_TYPE = {STATE_PDU_TYPE: ENTITY_STATE_DTYPE, UPDATE_PDU_TYPE: wire_dtype(EntityStateUpdatePdu)}


# The next four functions are formulas: each takes either columns, or the numbers of one state in a kernel.


def to_dr_kinematics(kinematics: Kinematics, appearance: Number) -> Kinematics:
    """Return `kinematics` with the static algorithm where `appearance` has the frozen bit."""
    algorithm, location, velocity, acceleration, orientation, rates = kinematics
    algorithm = select(appearance & FROZEN != 0, Algorithm.STATIC.value, algorithm)
    return Kinematics(algorithm, location, velocity, acceleration, orientation, rates)


def is_transferred(version: Number, status: Number) -> Any:
    """Return whether a header has the transferred entity bit, which exists from version 7."""
    return (version >= 7) & (status & TRANSFERRED != 0)


def is_stationary(version: Number, dr_kinematics: Kinematics) -> Any:
    """Return whether a state is of version 7 and at rest, and so may use the longer heartbeat."""
    algorithm, _, velocity, acceleration, _, rates = dr_kinematics
    has_no_acceleration = _is_zero(acceleration) | ~USES_ACCELERATION[algorithm]
    has_no_rotation = _is_zero(rates) | ~USES_ROTATION[algorithm]
    return (version >= 7) & _is_zero(velocity) & has_no_acceleration & has_no_rotation


def is_finite(kinematics: Kinematics) -> Any:
    """Return whether the vectors are below `MAX_MAGNITUDE`, except for an unused acceleration or angular velocity."""
    algorithm, location, velocity, acceleration, orientation, rates = kinematics
    has_valid_acceleration = _is_in_range(acceleration) | ~USES_ACCELERATION[algorithm]
    has_valid_rates = _is_in_range(rates) | ~USES_ROTATION[algorithm]
    has_valid_pose = _is_in_range(location) & _is_in_range(orientation)
    return has_valid_pose & _is_in_range(velocity) & has_valid_acceleration & has_valid_rates


def _is_zero(vector: Vector) -> Any:
    return (vector[0] == 0) & (vector[1] == 0) & (vector[2] == 0)


def _is_in_range(vector: Vector) -> Any:
    return (abs(vector[0]) < MAX_MAGNITUDE) & (abs(vector[1]) < MAX_MAGNITUDE) & (abs(vector[2]) < MAX_MAGNITUDE)


def find_truncation_errors(pdus: Datagrams) -> list[DecodeError]:
    """Return the decoder's error for each of the truncated `pdus`, which names the field that is cut off."""
    errors = []
    for payload in pdus.to_payloads():
        try:
            next(decode(payload))
        except DecodeError as error:
            errors.append(error.with_traceback(None))
    return errors


def write_kinematics(records: Array, kinematics: Kinematics) -> None:
    """Copy `kinematics` into the motion fields of the Entity State `records`."""
    for name, values in zip(Kinematics._fields, kinematics, strict=True):
        records[name] = values.T


def compare_records(first: Array, second: Array) -> Array:
    """Return a mask of the rows in which `first` and `second` have identical bytes."""
    is_equal: Array = as_bytes(first) == as_bytes(second)
    return is_equal


def unpack_type_numbers(types: Array) -> Array:
    """Return the seven numbers of each wire-format entity type, in shape (7, n)."""
    kind, domain, country_high, country_low, *rest = (
        np.ascontiguousarray(types).view(np.uint8).reshape(-1, 8).T.astype(np.uint16)
    )
    return np.array([kind, domain, country_high << 8 | country_low, *rest])


class EntityStates:
    """Entity State PDUs as columns, whose last axis runs over the PDUs.

    `records` has every fixed field in wire format, `parts` the bytes of each PDU's variable parameters, and `times`
    its time of arrival in seconds.
    """

    def __init__(self, records: Array, parts: Array, times: Floats) -> None:
        self.records = records
        self.parts = parts
        self.times = times

    @classmethod
    def from_pdus(cls, pdus: Datagrams, pdu_type: int, errors: list[DecodeError]) -> tuple[EntityStates, Rows]:
        """Read `pdus`, which must all be of `pdu_type`: Entity State or Entity State Update.

        Return the states and their rows in `pdus`. A truncated PDU is dropped, and its error appended to `errors`.
        """
        dtype = DTYPES_BY_PDU_TYPE[pdu_type]
        records = pdus.read_records(dtype)
        part_sizes = records["variable_parameters_count"].astype(np.intp) * VARIABLE_PARAMETER_SIZE
        is_complete = part_sizes + dtype.itemsize <= pdus.lengths
        valid_rows = is_complete.nonzero()[0]
        if len(valid_rows) < len(is_complete):
            errors += find_truncation_errors(pdus.select(~is_complete))
            records = records.take(valid_rows)
            part_sizes = part_sizes[valid_rows]
            pdus = pdus.select(valid_rows)
        parts = make_empty_parts(len(records))
        rows_with_parts = part_sizes.nonzero()[0]
        if len(rows_with_parts):
            part_spans = Datagrams(pdus.data, pdus.starts + dtype.itemsize, part_sizes, pdus.times)
            parts[rows_with_parts] = part_spans.select(rows_with_parts).to_payloads()
        return cls(records, parts, pdus.times), valid_rows

    @classmethod
    def try_zero_copy(cls, datagrams: Datagrams) -> EntityStates | None:
        """Return a view of the buffer if it holds only Entity State PDUs without variable parameters, or else None."""
        count = datagrams.size
        size = ENTITY_STATE_DTYPE.itemsize
        if len(datagrams.data) != count * size or not count:
            return None
        records = np.frombuffer(datagrams.data, ENTITY_STATE_DTYPE)
        is_irregular = (datagrams.lengths != size) | (datagrams.starts != np.arange(0, count * size, size))
        is_irregular |= (records["length"] != size) | (records["pdu_type"] != STATE_PDU_TYPE)
        is_irregular |= ~has_supported_version(records)
        if np.count_nonzero(is_irregular) or np.count_nonzero(records["variable_parameters_count"]):
            return None
        return cls(records, make_empty_parts(count), datagrams.times)

    @classmethod
    def join(cls, batches: Sequence[EntityStates]) -> EntityStates:
        """Concatenate `batches` into new, writable arrays."""
        records = np.frombuffer(bytearray().join(batch.records.tobytes() for batch in batches), ENTITY_STATE_DTYPE)
        parts = np.concatenate([np.zeros(0, object), *(batch.parts for batch in batches)])
        return cls(records, parts, np.concatenate([np.zeros(0), *(batch.times for batch in batches)]))

    def update_lengths(self) -> None:
        """Set the length and variable parameter count fields of `records` to match `parts`."""
        sizes = np.fromiter(map(len, self.parts), np.intp, len(self))
        self.records["length"] = ENTITY_STATE_DTYPE.itemsize + sizes
        self.records["variable_parameters_count"] = sizes // VARIABLE_PARAMETER_SIZE

    def to_payloads(self) -> list[bytes]:
        """Return the bytes of each PDU, with its length field unchanged."""
        fixed_bytes: list[bytes] = as_bytes(self.records).tolist()
        return list(map(bytes.__add__, fixed_bytes, self.parts)) if self.parts.any() else fixed_bytes

    def to_datagrams(self) -> Datagrams:
        """Return each PDU as a datagram, with a correct length field."""
        copy = self.select(np.arange(len(self)))
        copy.update_lengths()
        return Datagrams.from_payloads(copy.to_payloads(), self.times)

    def __len__(self) -> int:
        return len(self.records)

    def select(self, rows: Rows) -> EntityStates:
        """Return a copy of the states at the indices `rows`."""
        return EntityStates(self.records.take(rows), self.parts.take(rows), self.times.take(rows))

    def select_by_mask(self, mask: Array) -> EntityStates:
        """Return a copy of the states where `mask` is true, or this object if it is true everywhere."""
        return self if mask.all() else self.select(mask.nonzero()[0])

    @cached_property
    def key(self) -> Array:
        """The exercise and entity id, packed as by `to_entity_key`."""
        return compute_entity_keys(self.records)

    @property
    def force(self) -> Array:
        """The force id."""
        return self.records["force"]

    @cached_property
    def type(self) -> Array:
        """The seven numbers of the entity type, in shape (7, n)."""
        return unpack_type_numbers(self.records["entity_type"])

    @cached_property
    def geodetic(self) -> Floats:
        """Latitude and longitude in degrees, and height above the ellipsoid in metres."""
        with np.errstate(all="ignore"):  # a non-finite location gives NaN
            return ecef_to_geodetic(self.records["location_ecef_m"].T)

    @cached_property
    def timestamp(self) -> Array:
        """The raw timestamp field, in native byte order."""
        return self.records["timestamp"].astype(np.uint32)

    @cached_property
    def timestamp_s(self) -> Floats:
        """The timestamp, in seconds past the hour."""
        return to_seconds_past_hour(self.timestamp)

    @cached_property
    def appearance(self) -> Array:
        """The appearance bits, in native byte order."""
        return self.records["appearance"].astype(np.uint32)

    @cached_property
    def is_transferred(self) -> Array:
        """A mask of the version 7 states that have the transferred entity bit set."""
        mask: Array = is_transferred(self.records["version"], self.records["status"])
        return mask

    @cached_property
    def kinematics(self) -> Kinematics:
        """The motion fields, in native float64."""
        return Kinematics(self.records["algorithm"].astype(np.intp), *self._vectors)

    @cached_property
    def _vectors(self) -> Floats:
        vectors = np.empty((len(_VECTOR_FIELDS), 3, len(self.records)))
        with np.errstate(invalid="ignore"):  # a signalling NaN
            for index, name in enumerate(_VECTOR_FIELDS):
                vectors[index] = self.records[name].T
        return vectors

    @cached_property
    def velocity_ecef_mps(self) -> Floats:
        """The velocity in world axes, even if the algorithm sends it in body axes."""
        kinematics = self.kinematics
        velocity = kinematics.velocity_mps.copy()
        in_body_axes = USES_BODY_AXES.take(kinematics.algorithm)
        with np.errstate(all="ignore"):
            attitude = rotations.from_euler(kinematics.orientation_ecef_rad[:, in_body_axes])
            velocity[:, in_body_axes] = rotations.rotate(attitude, velocity[:, in_body_axes])
        return velocity

    @cached_property
    def is_stationary(self) -> Array:
        """A mask of the version 7 states that are at rest, and so may use the longer heartbeat."""
        mask: Array = is_stationary(self.records["version"], self.get_dr_kinematics())
        return mask

    def get_dr_kinematics(self) -> Kinematics:
        """Return the motion fields for dead reckoning, in which a frozen entity has the static algorithm."""
        return to_dr_kinematics(self.kinematics, self.records["appearance"])

    def is_finite(self) -> Array:
        """Return a mask of the states whose motion fields are finite and below `MAX_MAGNITUDE`, where they are used."""
        mask: Array = is_finite(self.kinematics)
        return mask


def make_empty_parts(count: int) -> Array:
    """Return a `parts` column for `count` states that have no variable parameters."""
    parts = np.empty(count, object)
    parts.fill(b"")
    return parts


def entity_states(datagrams: Datagrams | Sequence[bytes], errors: list[DecodeError] | None = None) -> EntityStates:
    """Read the Entity State PDUs in `datagrams` as columns, skipping PDUs of other types.

    A malformed PDU raises `DecodeError`. If `errors` is given, the error is appended to it instead.
    """
    all_errors: list[DecodeError] = [] if errors is None else errors
    batch = datagrams if isinstance(datagrams, Datagrams) else Datagrams.from_payloads(datagrams)
    zero_copy_states = EntityStates.try_zero_copy(batch)
    if zero_copy_states:
        return zero_copy_states
    pdus = split_datagrams(batch, all_errors)
    state_pdus = pdus.select(read_pdu_type_numbers(pdus) == STATE_PDU_TYPE)
    states, _ = EntityStates.from_pdus(state_pdus, STATE_PDU_TYPE, all_errors)
    if all_errors and errors is None:
        raise all_errors[0]
    return states
