"""The keywords that describe a local entity to `spawn` and `set`, and the conversion of those that are not floats."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from ....protocol import (
    EntityType,
    VariableParameter,
    decode_marking,
    decode_variable_parameters,
    encode_marking,
    encode_variable_parameters,
)
from ....protocol.enums import Damage, Force
from .description import CHOSEN_BY_NODE

GEODETIC_FIELDS = ("lat_deg", "lon_deg", "alt_m")
ANGLE_FIELDS = ("heading_deg", "pitch_deg", "roll_deg")
COURSE_FIELDS = ("speed_mps", "climb_mps")
_MAX_PART_COUNT = 255


class StateFields(TypedDict, total=False):
    """The keyword arguments of `State.set`."""

    lat_deg: float
    lon_deg: float
    alt_m: float
    alt_msl_m: float
    location_ecef_m: ArrayLike
    heading_deg: float
    pitch_deg: float
    roll_deg: float
    orientation_ecef_rad: ArrayLike
    speed_mps: float
    climb_mps: float
    velocity_ecef_mps: ArrayLike
    velocity_ned_mps: ArrayLike
    acceleration_ecef_mps2: ArrayLike
    angular_velocity_radps: ArrayLike
    parts: Sequence[VariableParameter]


class InfoFields(TypedDict, total=False):
    """The keyword arguments of `EntityInfo.set`."""

    marking: str
    type: EntityType | str
    alt_type: EntityType | str
    force: int | str
    appearance: int
    damage: int | str
    capabilities: int


class SpawnFields(StateFields, InfoFields, total=False):
    """The keyword arguments of `World.spawn`, other than `id`."""

    algorithm: int | None


@lru_cache(maxsize=4096)
def decode_entity_type(raw: bytes) -> EntityType:
    """Return the entity type whose eight wire bytes are `raw`."""
    return EntityType(raw[0], raw[1], int.from_bytes(raw[2:4]), *raw[4:])


decode_cached_marking = lru_cache(maxsize=1 << 14)(decode_marking)


@lru_cache(maxsize=1024)
def _encode_entity_type(value: EntityType | str | tuple[int, ...]) -> bytes:
    parsed = EntityType.parse(".".join(map(str, value)) if isinstance(value, tuple) else str(value))
    details = (parsed.category, parsed.subcategory, parsed.specific, parsed.extra)
    return bytes((parsed.kind, parsed.domain)) + parsed.country.to_bytes(2) + bytes(details)


def _check_integer(name: str, value: Any, maximum: int) -> int:
    if not (hasattr(value, "__index__") and 0 <= value <= maximum):
        raise ValueError(f"{name} must be a whole number from 0 to {maximum}, not {value!r}")
    return operator.index(value)


def parse_force(value: int | str) -> int:
    """Return the force id that `value` gives as a number or as a name. Raises ValueError otherwise."""
    return int(Force.parse(value))


def _encode_algorithm(value: int | None) -> bytes:
    return (CHOSEN_BY_NODE if value is None else _check_integer("algorithm", value, 9)).to_bytes()


def copy_parts(parts: Sequence[VariableParameter], version: int) -> list[VariableParameter]:
    """Return a copy of `parts`, rounded as on the wire. Raises ValueError if DIS `version` cannot send them."""
    if len(parts) > _MAX_PART_COUNT:
        raise ValueError(f"parts holds {len(parts)} records, and an Entity State holds at most {_MAX_PART_COUNT}")
    return decode_variable_parameters(encode_variable_parameters(list(parts), version), version)


DESCRIPTION_ENCODERS: dict[str, Callable[[Any], bytes]] = {
    "marking": encode_marking,
    "type": _encode_entity_type,
    "alt_type": _encode_entity_type,
    "force": lambda value: Force.parse(value).to_bytes(),
    "damage": lambda value: Damage.parse(value).to_bytes(),
    "appearance": lambda value: _check_integer("appearance", value, 2**32 - 1).to_bytes(4),
    "capabilities": lambda value: _check_integer("capabilities", value, 2**32 - 1).to_bytes(4),
    "algorithm": _encode_algorithm,
}
"""For each descriptive keyword, the function that checks one value and returns its wire bytes."""
