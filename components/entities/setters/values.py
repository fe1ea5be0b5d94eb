"""Checks the keyword arguments of `spawn` and `set`, and converts them to the arrays that the kernels take."""

import difflib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ....protocol import VariableParameter
from ....protocol.arrays import Array, Floats
from ...compiler import FloatMatrix, kernel
from ..motion import fields as bits
from ..wire_fields import STATE_SIZE
from . import description
from .fields import DESCRIPTION_ENCODERS, copy_parts

_MAX_MAGNITUDE = 1e12
_SLOT_LIMITS = (90.0, *(_MAX_MAGNITUDE,) * (bits.SLOT_COUNT - 1))  # the first applies only to `lat_deg`
_SLOTS = {name: bits.get_slots(field) for name, field in bits.FIELD_BITS.items()}
_LIMITS = dict.fromkeys(_SLOTS, _MAX_MAGNITUDE) | {"lat_deg": _SLOT_LIMITS[0]}
_SCALARS = {name: (slots[0], _LIMITS[name]) for name, slots in _SLOTS.items() if len(slots) == 1}
_KNOWN_NAMES = (*_SLOTS, *DESCRIPTION_ENCODERS, "parts")

# What `spawn` omits: friendly, at rest and level at latitude, longitude and height 0, facing north.
_DEFAULT_MOTION_FIELDS = bits.LAT | bits.LON | bits.ALT | bits.ANGLES | bits.COURSE
_DEFAULT_DESCRIPTION = {"force": "friendly", "marking": "", "algorithm": None}


class FieldMasks(NamedTuple):
    """The fields that one call gives."""

    motion: int
    description: int


def _suggest_keyword(name: str) -> str:
    """Return a clause that suggests the keywords closest to the invalid `name`, or if none is close lists all."""
    # Only first words are compared, since the unit alone would match `yaw_deg` with `lat_deg`.
    first_words = {known_name: known_name.partition("_")[0] for known_name in _KNOWN_NAMES}
    close_words = difflib.get_close_matches(name.partition("_")[0], set(first_words.values()), 1, 0.5)
    matches = [known_name for known_name, word in first_words.items() if word in close_words]
    return f"did you mean {' or '.join(matches)}?" if matches else f"the keywords are {', '.join(_KNOWN_NAMES)}"


@lru_cache(maxsize=1024)
def get_field_masks(names: tuple[str, ...], is_spawn: bool) -> FieldMasks:
    """Return the masks of the keywords `names`, with the defaults if `is_spawn`. Raises TypeError for bad names."""
    for name in names:
        if name not in _KNOWN_NAMES:
            raise TypeError(f"{name} cannot be set; {_suggest_keyword(name)}")
    given = {name: field for name, field in bits.FIELD_BITS.items() if name in names}
    for name in ("location_ecef_m", "orientation_ecef_rad", "velocity_ecef_mps", "velocity_ned_mps", "alt_m"):
        conflicts = [other for other, field in given.items() if field & bits.get_other_forms(given.get(name, 0))]
        if conflicts:
            raise TypeError(f"give either {name} or {', '.join(conflicts)}, not both")
    motion_fields = sum(given.values())
    if "parts" in names:
        motion_fields |= bits.PARTS
    if is_spawn:
        motion_fields |= _DEFAULT_MOTION_FIELDS & ~bits.get_other_forms(motion_fields)
        names += tuple(_DEFAULT_DESCRIPTION)
    return FieldMasks(motion_fields, sum(field for name, field in description.FIELD_BITS.items() if name in names))


def _build_default_state() -> bytes:
    state = bytearray(STATE_SIZE)
    for name, value in _DEFAULT_DESCRIPTION.items():
        state[slice(*description.FIELD_SPANS[name])] = DESCRIPTION_ENCODERS[name](value)
    return bytes(state)


_DEFAULT_STATE = _build_default_state()
_DEFAULT_MOTION = bytes(8 * bits.SLOT_COUNT)


class FieldValues:
    """The checked values of one call, for `count` entities. Those that `spawn` omits hold its defaults.

    Attributes:
        motion: The values by slot, in shape (`SLOT_COUNT`, count).
        states: The descriptive values, as an Entity State record for each entity.
        parts: The parts, which are the same for all.
    """

    def __init__(self, motion: Floats, states: Array) -> None:
        self.motion = motion
        self.states = states
        self.parts: list[VariableParameter] = []


class SingleFieldValues(FieldValues):
    """Reusable `FieldValues` for one entity, which are filled without numpy calls."""

    def __init__(self) -> None:
        self._motion_bytes = bytearray(_DEFAULT_MOTION)
        self._state = bytearray(_DEFAULT_STATE)
        self._slots = memoryview(self._motion_bytes).cast("d")
        super().__init__(np.frombuffer(self._motion_bytes)[:, None], np.frombuffer(self._state, np.uint8)[None])

    def restore_defaults(self) -> None:
        """Forget the values of earlier calls."""
        self._motion_bytes[:] = _DEFAULT_MOTION
        self._state[:] = _DEFAULT_STATE

    def load_fields(self, fields: Mapping[str, Any], version: int) -> None:
        """Check and store `fields`, whose names must be valid. Raises ValueError for an invalid value."""
        for name, value in fields.items():
            if name in _SCALARS:
                slot, limit = _SCALARS[name]
                if not (isinstance(value, (float, int)) and -limit <= value <= limit):
                    value = _check_range(name, _to_floats(name, value, None)).item()
                self._slots[slot] = value
            elif name in DESCRIPTION_ENCODERS:
                start, end = description.FIELD_SPANS[name]
                self._state[start:end] = DESCRIPTION_ENCODERS[name](value)
            elif name == "parts":
                self.parts = copy_parts(value, version)
            else:
                vector = _to_floats(name, value, None)
                for slot, component in zip(_SLOTS[name], vector.tolist(), strict=True):
                    if not abs(component) <= _MAX_MAGNITUDE:
                        _check_range(name, vector)
                    self._slots[slot] = component


def validate_fields(fields: Mapping[str, Any], version: int = 7) -> None:
    """Check one entity's `spawn` or `set` keywords for DIS `version`.

    Raises TypeError for an unknown or conflicting keyword, and ValueError for an invalid value.
    """
    get_field_masks(tuple(fields), False)
    SingleFieldValues().load_fields(fields, version)


def convert_field_arrays(
    fields: Mapping[str, Any], masks: FieldMasks, count: int, version: int, *, is_spawn: bool = False
) -> FieldValues:
    """Check the keywords for `count` entities, each one value for all or one for each. Raises ValueError."""
    states = np.empty((count if masks.description else 0, STATE_SIZE), np.uint8)
    if masks.description:
        states[:] = np.frombuffer(_DEFAULT_STATE, np.uint8)
    values = FieldValues(np.empty((bits.SLOT_COUNT, count)), states)
    if is_spawn:
        values.motion[: bits.STATE_SLOT_COUNT] = 0
    for name, value in fields.items():
        if name in _SCALARS:
            values.motion[_SCALARS[name][0]] = _to_floats(name, value, count)
        elif name in DESCRIPTION_ENCODERS:
            start, end = description.FIELD_SPANS[name]
            encoded = _encode_descriptions(name, value, count)
            states[:, start:end] = np.frombuffer(encoded, np.uint8).reshape(-1, end - start)
        elif name == "parts":
            values.parts = copy_parts(value, version)
        else:
            first_slot = _SLOTS[name][0]
            values.motion[first_slot : first_slot + 3] = _to_floats(name, value, count).reshape(3, -1)
    check_motion_values(values.motion, masks.motion)
    return values


def check_motion_values(values: Floats, fields: int) -> None:
    """Raise ValueError if a value of `fields` in `values`, which has a row for each slot, is out of range."""
    if not _are_in_range(values, fields):
        for name, field in bits.FIELD_BITS.items():
            if field & fields:
                _check_range(name, values[_SLOTS[name]])


@kernel
def _are_in_range(values: FloatMatrix, fields: int) -> bool:
    invalid_count = 0
    for slot in range(bits.SLOT_COUNT):
        if fields & bits.SLOT_FIELDS[slot]:
            limit = _SLOT_LIMITS[slot] if fields & bits.LAT else _MAX_MAGNITUDE
            for index in range(values.shape[1]):
                if not abs(values[slot, index]) <= limit:
                    invalid_count += 1
    return invalid_count == 0


def _encode_descriptions(name: str, value: Any, count: int) -> bytes:
    encode = DESCRIPTION_ENCODERS[name]
    if not isinstance(value, list | tuple | np.ndarray):
        return encode(value)
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values for {count} entities")
    return b"".join(map(encode, value.tolist() if isinstance(value, np.ndarray) and value.ndim == 1 else value))


def _to_floats(name: str, value: Any, count: int | None) -> Array:
    """Return `value` as an array for one entity or, unless `count` is None, for that many."""
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be made of numbers, not {value!r}") from None
    single_shape = () if name in _SCALARS else (3,)
    if array.shape != single_shape and (count is None or array.shape != (*single_shape, count)):
        shapes = [single_shape] if count is None else [single_shape, (*single_shape, count)]
        raise ValueError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {array.shape}")
    return array


def _check_range(name: str, array: Array) -> Array:
    is_in_range = np.abs(array) <= _LIMITS[name]
    if not is_in_range.all():
        raise ValueError(f"{name} must be within ±{_LIMITS[name]:g}, not {array[~is_in_range].flat[0]}")
    return array
