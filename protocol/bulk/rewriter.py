"""Rewrites PDUs without re-encoding them: header fields, deactivation, replay speed and extrapolation."""

from contextlib import suppress
from functools import cache

import numpy as np

from .. import DecodeError, EncodeError, Pdu, PduTypes, decode_variable_parameters, encode, encode_variable_parameters
from ..appearance import DEACTIVATED
from ..arrays import Array, Floats, Rows, expand_counts
from ..articulation import extrapolate_parts, is_rate
from ..pdus.parameters import VARIABLE_PARAMETER_SIZE
from ..spatial import Motion, rotations
from ..spatial.dead_reckoning import USES_ACCELERATION, USES_ROTATION
from .datagrams import Datagrams, as_bytes, gather, make_sliding_view
from .splitting import HEADER_DTYPE
from .states import DTYPES_BY_PDU_TYPE, ENTITY_STATE_DTYPE, EntityStates

_TIME_POWER_BY_SUFFIX = {"_mps": 1, "_radps": 1, "_mps2": 2}  # the power of seconds in each unit's denominator
_HEADER_OFFSETS = {name: field[1] for name, field in (HEADER_DTYPE.fields or {}).items()}
_PART_DTYPE = np.dtype([("kind", "u1"), ("rest", "V3"), ("type", ">u4"), ("value", ">f4"), ("padding", "V4")])


class PduRewriter:
    """Edits a copy of the buffer of `pdus`, which has one PDU in each row. `data` is the result."""

    def __init__(self, pdus: Datagrams) -> None:
        self._pdus = pdus
        self._buffer = bytearray(pdus.data)
        self.headers = pdus.read_records(HEADER_DTYPE)

    @property
    def data(self) -> bytes:
        """A copy of the edited buffer, in which every PDU has its original offset."""
        return bytes(self._buffer)

    def set_header_field(self, name: str, values: Array | int) -> None:
        """Set the header field `name` of every PDU. A PDU need only be long enough to contain that field."""
        self.headers[name] = values
        self._write_records(self._pdus.starts + _HEADER_OFFSETS[name], self.headers[name].copy())

    def deactivate(self, rows: Array) -> None:
        """Set the deactivated appearance bit at `rows`, which must be complete Entity State PDUs."""
        starts = self._pdus.starts[rows]
        records = gather(self._buffer, starts, ENTITY_STATE_DTYPE)
        records["appearance"] |= DEACTIVATED
        self._write_records(starts, records)

    def scale_time_derivatives(self, speed: float, pdu_types: PduTypes) -> None:
        """Scale every velocity, acceleration and rate to a clock that runs `speed` times as fast."""
        for pdu_type in np.unique(self.headers["pdu_type"]).tolist():
            rows = (self.headers["pdu_type"] == pdu_type).nonzero()[0]
            if pdu_type in DTYPES_BY_PDU_TYPE:
                self._scale_states(self._pdus.select(rows), DTYPES_BY_PDU_TYPE[pdu_type], speed)
                continue
            factors = {name: speed**power for name, power in _get_rate_fields(pdu_types[pdu_type]).items()}
            if factors:
                for row in rows.tolist():
                    self._scale_pdu(row, pdu_types, factors)

    def _scale_states(self, pdus: Datagrams, dtype: np.dtype[np.void], speed: float) -> None:
        pdus = pdus.select(pdus.lengths >= dtype.itemsize)
        records = gather(self._buffer, pdus.starts, dtype)
        part_counts = np.minimum(
            records["variable_parameters_count"], (pdus.lengths - dtype.itemsize) // VARIABLE_PARAMETER_SIZE
        )
        _, part_offsets = locate_parts(pdus.starts + dtype.itemsize, part_counts)
        parts = gather(self._buffer, part_offsets, _PART_DTYPE)
        with np.errstate(all="ignore"):
            parts["value"][_is_rate_part(parts)] *= speed
            for name, power in _get_time_powers(dtype.names or ()).items():
                records[name] = records[name] * np.float64(speed) ** power
        self._write_records(pdus.starts, records)
        self._write_records(part_offsets, parts)

    def _scale_pdu(self, row: int, pdu_types: PduTypes, factors: dict[str, float]) -> None:
        """Multiply the fields in `factors`. Only changed bytes are written back, which preserves the padding."""
        pdu_bytes = np.frombuffer(self._buffer, np.uint8, self._pdus.lengths[row], self._pdus.starts[row])
        with suppress(DecodeError, EncodeError):
            pdu = pdu_types.decode_one(pdu_bytes.tobytes())
            original = np.frombuffer(encode(pdu), np.uint8)
            for name, factor in factors.items():
                value = getattr(pdu, name)
                if isinstance(value, tuple):
                    setattr(pdu, name, tuple(component * factor for component in value))
                elif isinstance(value, float):
                    setattr(pdu, name, value * factor)
            scaled = np.frombuffer(encode(pdu), np.uint8)
            changed_offsets = (scaled != original)[: len(pdu_bytes)].nonzero()[0]
            pdu_bytes[changed_offsets] = scaled[changed_offsets]

    def _write_records(self, starts: Rows, records: Array) -> None:
        if len(starts):
            make_sliding_view(self._buffer, records.itemsize)[starts] = as_bytes(records)


def locate_parts(first_offsets: Rows, counts: Rows) -> tuple[Rows, Rows]:
    """Return the PDU index and byte offset of each variable parameter, given each PDU's first offset and count."""
    pdu_indices, part_indices = expand_counts(counts)
    return pdu_indices, first_offsets[pdu_indices] + part_indices * VARIABLE_PARAMETER_SIZE


def extrapolate_states(states: EntityStates, seconds: Floats, times: Floats) -> EntityStates:
    """Return `states` as their senders would have sent them `seconds` later, with `times` as their times."""
    kinematics = states.get_dr_kinematics()
    records = states.select(np.arange(len(states))).records
    motion = Motion.from_kinematics(kinematics)
    records["location_ecef_m"] = motion.predict_location(seconds).T
    # In world axes and in body axes alike, the acceleration field is the rate of change of the velocity field.
    is_accelerating = USES_ACCELERATION.take(kinematics.algorithm)
    records["velocity_mps"] += np.where(is_accelerating, kinematics.acceleration_mps2 * seconds, 0.0).T
    is_rotating = USES_ROTATION.take(kinematics.algorithm)
    records["orientation_ecef_rad"][is_rotating] = rotations.to_euler(motion.predict_attitude(seconds)).T[is_rotating]
    # The other dead reckoning parameters may repeat the orientation, which would now be stale.
    records["dr_parameters"][is_rotating] = np.zeros(1, ENTITY_STATE_DTYPE["dr_parameters"])
    return EntityStates(records, _extrapolate_part_bytes(states, seconds), times)


def _extrapolate_part_bytes(states: EntityStates, seconds: Floats) -> Array:
    """Return a copy of `states.parts`, extrapolated by `seconds`. Only rows with a non-zero rate are decoded."""
    parts = states.parts.copy()
    rows_with_parts = parts.astype(bool).nonzero()[0]
    part_rows = rows_with_parts.repeat(
        [len(part_bytes) // VARIABLE_PARAMETER_SIZE for part_bytes in parts[rows_with_parts]]
    )
    part_records = np.frombuffer(b"".join(parts[rows_with_parts]), _PART_DTYPE)
    is_moving = _is_rate_part(part_records) & (part_records["value"] != 0)
    for row in np.unique(part_rows[is_moving]).tolist():
        version = states.records["version"].item(row)
        with suppress(EncodeError):
            extrapolated = extrapolate_parts(decode_variable_parameters(parts[row], version), seconds.item(row))
            parts[row] = encode_variable_parameters(extrapolated, version)
    return parts


def _is_rate_part(parts: Array) -> Array:
    mask: Array = (parts["kind"] == 0) & is_rate(parts["type"])
    return mask


def _get_time_powers(names: tuple[str, ...]) -> dict[str, int]:
    """Return the power of seconds in the denominator of each field whose name ends in the unit of a rate."""
    return {name: power for name in names for suffix, power in _TIME_POWER_BY_SUFFIX.items() if name.endswith(suffix)}


@cache
def _get_rate_fields(pdu_class: type[Pdu]) -> dict[str, int]:
    return _get_time_powers(pdu_class.__struct_fields__)
