"""The datums that a simulation manager can query and set, and their encodings.

SISO assigns their ids but does not specify their units. A real number is a float32 in a fixed datum and a float64 in a
variable one. An integer has 32 bits in both.
"""

import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from ....components import Entity, EntityInfo, Frame, State, decode_entity_type
from ....components.exercise.damage import damage_of, set_damage
from ....protocol import FixedDatum, VariableDatum
from ....protocol.spatial import ecef_to_geodetic
from ...common.entity_queries import is_finite_vector

_MIN_ALT_M = -12_000.0  # below the deepest sea floor; any lower, the flight model's air density is unusable


class DatumCodec(NamedTuple):
    """The encoding of a datum's value. `unpack` raises ValueError or struct.error on malformed data."""

    pack: Callable[[Any], bytes]
    unpack: Callable[[bytes], Any]
    fixed_format: str = ""  # its struct format in a fixed datum; empty if it cannot be one


def _make_number_codec(variable_format: str, fixed_format: str) -> DatumCodec:
    layout = struct.Struct(variable_format)
    return DatumCodec(layout.pack, lambda data: layout.unpack(data)[0], fixed_format)


INTEGER_CODEC = _make_number_codec(">I", ">I")
FLOAT_CODEC = _make_number_codec(">d", ">f")
TEXT_CODEC = DatumCodec(lambda text: text.encode() + b"\0", lambda data: data.partition(b"\0")[0].decode())
ENTITY_TYPE_CODEC = DatumCodec(
    lambda entity_type: struct.pack(">BBHBBBB", *entity_type),
    lambda data: decode_entity_type(*struct.unpack("8s", data)),
)
VECTOR_CODEC = DatumCodec(lambda point: struct.pack(">3d", *point), lambda data: struct.unpack(">3d", data))


class DatumSpec(NamedTuple):
    """The name, encoding and accessors of one datum.

    `getter` takes the entity, or the frame for a node datum. `setter` raises ValueError for an invalid value, and is
    None for a read-only datum.
    """

    name: str
    codec: DatumCodec
    getter: Callable[[Any], Any]
    setter: Callable[[Frame, Entity, Any], None] | None = None


def _is_valid_location(location_ecef_m: tuple[float, float, float]) -> bool:
    return is_finite_vector(location_ecef_m) and bool(ecef_to_geodetic(location_ecef_m)[2] >= _MIN_ALT_M)


def _is_running(frame: Frame) -> bool:
    """Return False if the node has local entities and all of them are frozen."""
    local = frame.world.local
    return not (len(local) and local.get_frozen_mask().all())


def _make_field_datum(
    component: Any, name: str, codec: DatumCodec, is_valid: Callable[[Any], bool] = lambda _: True
) -> DatumSpec:
    def set_field(frame: Frame, entity: Entity, value: Any) -> None:
        if not is_valid(value) or (codec is FLOAT_CODEC and not abs(value) <= 1e9):
            raise ValueError(f"{name} cannot be {value}")
        entity[component].set(**{name: value})

    return DatumSpec(name, codec, lambda entity: getattr(entity[component], name), set_field)


ENTITY_DATUMS = {
    11000: _make_field_datum(EntityInfo, "type", ENTITY_TYPE_CODEC),
    11200: _make_field_datum(EntityInfo, "force", INTEGER_CODEC),
    12000: _make_field_datum(EntityInfo, "alt_type", ENTITY_TYPE_CODEC),
    13000: _make_field_datum(EntityInfo, "marking", TEXT_CODEC),
    31200: _make_field_datum(State, "location_ecef_m", VECTOR_CODEC, _is_valid_location),
    31300: _make_field_datum(State, "lat_deg", FLOAT_CODEC),
    31400: _make_field_datum(State, "lon_deg", FLOAT_CODEC),
    31600: _make_field_datum(State, "alt_m", FLOAT_CODEC, lambda alt_m: alt_m >= _MIN_ALT_M),
    32100: _make_field_datum(State, "heading_deg", FLOAT_CODEC),
    33000: _make_field_datum(EntityInfo, "appearance", INTEGER_CODEC),
    35000: DatumSpec(
        "damage", INTEGER_CODEC, damage_of, lambda frame, entity, value: set_damage(frame.world, entity, value)
    ),
    36400: _make_field_datum(State, "speed_mps", FLOAT_CODEC, lambda speed_mps: abs(speed_mps) <= 5000),
}
NODE_DATUMS = {
    43200: DatumSpec("entities", INTEGER_CODEC, lambda frame: len(frame.world.local)),
    43420: DatumSpec("running", INTEGER_CODEC, _is_running),
}
DATUMS = ENTITY_DATUMS | NODE_DATUMS


def read_datums(
    frame: Frame, entity: Entity | None, fixed_ids: Iterable[int], variable_ids: Iterable[int]
) -> dict[str, Any]:
    """Return the `fixed_datums` and `variable_datums` fields of a reply about `entity`, or about the node if None.

    Unknown and repeated ids are skipped.
    """
    specs = ENTITY_DATUMS if entity else NODE_DATUMS
    subject = entity or frame
    fixed_datums = []
    for datum_id in dict.fromkeys(fixed_ids):
        spec = specs.get(datum_id)
        if spec and spec.codec.fixed_format:
            data = struct.pack(spec.codec.fixed_format, spec.getter(subject))
            fixed_datums.append(FixedDatum(datum_id, int.from_bytes(data)))
    variable_datums = []
    for datum_id in dict.fromkeys(variable_ids):
        spec = specs.get(datum_id)
        if spec:
            variable_datums.append(VariableDatum(datum_id, spec.codec.pack(spec.getter(subject))))
    return {"fixed_datums": fixed_datums, "variable_datums": variable_datums}


def decode_datum(datum: FixedDatum | VariableDatum) -> Any:
    """Return the value of `datum`, or None if its id is unknown or its data is malformed."""
    spec = DATUMS.get(datum.datum_id)
    if spec:
        with suppress(ValueError, struct.error):
            if isinstance(datum, VariableDatum):
                return spec.codec.unpack(datum.value)
            return struct.unpack(spec.codec.fixed_format, datum.value.to_bytes(4))[0]
    return None


def write_datums(frame: Frame, entity: Entity, datums: Iterable[FixedDatum | VariableDatum]) -> list[int]:
    """Set the valid, writable `datums` on `entity`, and return their ids. The last datum with each id applies."""
    datums_by_id = {datum.datum_id: datum for datum in datums}
    written_ids = []
    for datum_id, datum in datums_by_id.items():
        spec = ENTITY_DATUMS.get(datum_id)
        value = decode_datum(datum)
        if spec and spec.setter and value is not None:
            with suppress(ValueError):
                spec.setter(frame, entity, value)
                written_ids.append(datum_id)
    return written_ids


def format_datum(datum: FixedDatum | VariableDatum) -> str:
    """Return `datum` as `name=value`, or as `id=raw value` if it cannot be decoded."""
    value = decode_datum(datum)
    if value is None:
        raw_value = datum.value if isinstance(datum, FixedDatum) else "0x" + datum.value.hex()
        return f"{datum.datum_id}={raw_value}"
    name = DATUMS[datum.datum_id].name
    if isinstance(value, str):
        return f"{name}={value!r}"
    decimals = 7 if name in ("lat_deg", "lon_deg") else 2  # about a centimetre in either case
    numbers = value if isinstance(value, tuple) else [value]
    texts = [f"{round(number, decimals):z.12g}" if isinstance(number, float) else str(number) for number in numbers]
    return f"{name}={','.join(texts)}"
