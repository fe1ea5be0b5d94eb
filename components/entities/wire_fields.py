"""Reads and writes the big-endian fields of a PDU in an array of its bytes, for kernels. Callers check the length."""

from typing import Annotated, Any, TypeAlias

import numpy as np

from ...protocol.arrays import Array
from ...protocol.bulk.states import ENTITY_STATE_DTYPE
from ...protocol.spatial.dead_reckoning import Kinematics
from ...protocol.spatial.formulas.elementary import Vector
from ..compiler import ArraySpec

Bytes: TypeAlias = Annotated[Array, ArraySpec(np.uint8, is_read_only=True)]
StateBytes: TypeAlias = Annotated[Array, ArraySpec(np.uint8, 2)]
"""Entity State records, in shape (n, `STATE_SIZE`)."""
STATE_SIZE = ENTITY_STATE_DTYPE.itemsize


def get_field_offset(name: str, dtype: np.dtype[np.void] = ENTITY_STATE_DTYPE) -> int:
    """Return the byte offset of the field `name` in a record of `dtype`."""
    fields: Any = dtype.fields
    return int(fields[name][1])


def get_field_span(name: str) -> tuple[int, int]:
    """Return the start and end offsets of the field `name` in an Entity State PDU."""
    start = get_field_offset(name)
    return start, start + ENTITY_STATE_DTYPE[name].itemsize


# The offsets in an Entity State PDU. Those up to PART_COUNT are the same in an Entity State Update.
VERSION = get_field_offset("version")
EXERCISE = get_field_offset("exercise")
PDU_TYPE = get_field_offset("pdu_type")
FAMILY = get_field_offset("family")
TIMESTAMP = get_field_offset("timestamp")
LENGTH = get_field_offset("length")
STATUS = get_field_offset("status")
ENTITY_ID = get_field_offset("entity_id")
PART_COUNT = get_field_offset("variable_parameters_count")
FORCE = get_field_offset("force")
ENTITY_TYPE = get_field_offset("entity_type")
APPEARANCE = get_field_offset("appearance")
APPEARANCE_LOW_BYTE = APPEARANCE + 3  # which has the damage bits
_ALGORITHM, _LOCATION, _VELOCITY, _ACCELERATION, _ORIENTATION, _RATES = map(get_field_offset, Kinematics._fields)


def read_uint16(pdu: Array, offset: int) -> Any:
    """Return the 16-bit integer at `offset`, as an int64."""
    return np.int64(pdu[offset]) << 8 | np.int64(pdu[offset + 1])


def read_uint32(pdu: Array, offset: int) -> Any:
    """Return the 32-bit integer at `offset`, as an int64."""
    return read_uint16(pdu, offset) << 16 | read_uint16(pdu, offset + 2)


def read_kinematics(pdu: Array) -> Kinematics:
    """Return the motion fields of the Entity State `pdu`, with each vector as a tuple."""
    algorithm: Any = np.int64(pdu[_ALGORITHM])
    location: Vector = (
        _read_float64(pdu, _LOCATION),
        _read_float64(pdu, _LOCATION + 8),
        _read_float64(pdu, _LOCATION + 16),
    )
    return Kinematics(
        algorithm,
        location,
        _read_float32_vector(pdu, _VELOCITY),
        _read_float32_vector(pdu, _ACCELERATION),
        _read_float32_vector(pdu, _ORIENTATION),
        _read_float32_vector(pdu, _RATES),
    )


def _read_float64(pdu: Array, offset: int) -> Any:
    return np.int64(read_uint32(pdu, offset) << 32 | read_uint32(pdu, offset + 4)).view(np.float64)


def _read_float32(pdu: Array, offset: int) -> Any:
    return np.float64(np.uint32(read_uint32(pdu, offset)).view(np.float32))


def _read_float32_vector(pdu: Array, offset: int) -> Vector:
    return _read_float32(pdu, offset), _read_float32(pdu, offset + 4), _read_float32(pdu, offset + 8)


def write_unsigned(pdu: Array, offset: int, size: int, value: int) -> None:
    """Write the low `size` bytes of `value` at `offset`."""
    for index in range(size):
        pdu[offset + index] = value >> 8 * (size - 1 - index) & 0xFF


def write_kinematics(pdu: Array, kinematics: Kinematics) -> None:
    """Write the motion fields of the Entity State `pdu`, of which each vector is a tuple.

    It writes the same bytes as `protocol.bulk.states.write_kinematics`, whose big-endian records a kernel cannot use.
    """
    pdu[_ALGORITHM] = kinematics.algorithm
    for axis in range(3):
        write_unsigned(pdu, _LOCATION + 8 * axis, 8, int(np.float64(kinematics.location_ecef_m[axis]).view(np.int64)))
    _write_float32_vector(pdu, _VELOCITY, kinematics.velocity_mps)
    _write_float32_vector(pdu, _ACCELERATION, kinematics.acceleration_mps2)
    _write_float32_vector(pdu, _ORIENTATION, kinematics.orientation_ecef_rad)
    _write_float32_vector(pdu, _RATES, kinematics.angular_velocity_radps)


def _write_float32_vector(pdu: Array, offset: int, vector: Vector) -> None:
    for axis in range(3):
        write_unsigned(pdu, offset + 4 * axis, 4, np.int64(np.float32(vector[axis]).view(np.uint32)))  # type: ignore[arg-type]
