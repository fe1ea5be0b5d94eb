"""Types that users declare, and the registries that hold them."""

from typing import Annotated, ClassVar

import pytest

from disworld import protocol as dis
from disworld.protocol import EntityId, PduTypes, encode, to_json
from disworld.protocol.wire import F32, NO_ID, U8, U16, Align, Bits, Count, Pad, Pdu, Record, Tag, When, empty


class Tank(Record):
    litres: F32 = 0.0


class Note(Record):
    text: bytes = b""


class Rope(Record):
    _tag: ClassVar = Tag(U8, 1)


class Ladder(Record):
    _tag: ClassVar = Tag(U8, 1)


class FuelPdu(Pdu):
    pdu_type = 200
    family = 129
    entity_id: EntityId = NO_ID
    _count: ClassVar = Count("tanks", U8)
    _pad: ClassVar = Pad(1)
    tanks: list[Tank] = empty()
    _align: ClassVar = Align(8)


class WeatherPdu(Pdu, kw_only=True):
    pdu_type = 200
    station: "U16"


FUEL = FuelPdu(entity_id=EntityId(1, 2, 3), tanks=[Tank(1.0), Tank(2.0)])
BYTES = bytes.fromhex("07 01 c8 81 00000000 0020 0000  0001 0002 0003 02 00 3f800000 40000000 00000000")


def test_a_declaration_gives_codec_json_and_dtype():
    types = PduTypes(FuelPdu)
    assert encode(FUEL) == BYTES
    assert list(types.decode(BYTES * 2)) == [FUEL, FUEL]
    assert types.from_json(to_json(FUEL)) == FUEL
    assert dis.wire_dtype(FuelPdu).names[-2:] == ("entity_id", "tanks_count")


def test_keyword_only_fields_need_no_default():
    types = PduTypes(WeatherPdu)
    assert types.decode_one(encode(WeatherPdu(station=5))) == WeatherPdu(station=5)
    with pytest.raises(dis.EncodeError, match="station"):
        types.from_json('{"pdu": "weather"}')


def test_a_type_belongs_to_its_registry_from_the_moment_it_is_added():
    types = PduTypes()
    assert type(types.decode_one(BYTES)) is dis.Unknown
    types.add(FuelPdu)
    types.add(FuelPdu)
    assert types.decode_one(BYTES) == FUEL
    assert type(next(dis.decode(BYTES))) is type(PduTypes().decode_one(BYTES)) is dis.Unknown
    assert encode(types.from_json(to_json(next(dis.decode(BYTES))))) == BYTES


def test_two_layouts_for_one_number_are_both_named():
    with pytest.raises(ValueError, match=r"PDU type 200 has two layouts: \S+FuelPdu and \S+WeatherPdu"):
        PduTypes(FuelPdu, WeatherPdu)


def test_classes_are_found_by_number_and_name():
    types = PduTypes(FuelPdu)
    assert {types[key] for key in (2, "2", "fire", "FIRE", "FirePdu")} == {dis.FirePdu}
    assert (types["fuel"], types["set-data-r"], types[201]) == (FuelPdu, dis.SetDataRPdu, dis.Unknown)
    assert (types.resolve_type_number("IFF"), types.resolve_type_number("201")) == (28, 201)
    with pytest.raises(ValueError, match="did you mean detonation"):
        types["detonate"]


@pytest.mark.parametrize(
    ("annotations", "values", "message"),
    [
        ({"speed": float}, {"speed": 0.0}, "MinePdu.speed: float has no size on the wire; use U8"),
        ({"tanks": list[Tank]}, {"tanks": []}, "MinePdu.tanks: a list needs its count before it"),
        ({"status": U8}, {"status": 0}, "MinePdu.status belongs to every PDU; give your field another name"),
        ({"pdu_type": U8}, {}, "MinePdu.pdu_type belongs to every PDU; set it with no annotation"),
        ({"pdu_type": int}, {}, "MinePdu.pdu_type belongs to every PDU; set it with no annotation"),
        ({}, {"pdu_type": 300}, "MinePdu must set pdu_type to a number from 1 to 255"),
        ({}, {"_pad": Pad(2)}, "MinePdu._pad is not in the layout"),
        ({"_length": ClassVar}, {"_length": Pad(2)}, "MinePdu._length hides the item of that name"),
        ({"_count": ClassVar}, {"_count": Count("tank", U8)}, "MinePdu measures tank, and has no later field"),
        ({"_bits": ClassVar, "data": bytes}, {"_bits": Bits("data", U8), "data": b""}, "unused_bits"),
        ({"level": Annotated[U8 | None, When(0)]}, {"level": None}, "an optional field needs flags"),
        ({"level": U8 | None}, {"level": None}, "MinePdu.level: a field that may be None needs a flag"),
        ({"note": Note, "level": U8}, {"note": empty(), "level": 0}, "MinePdu.note would take the bytes of level"),
        (
            {"_n": ClassVar, "notes": list[Note]},
            {"_n": Count("notes", U8), "notes": []},
            "the first item would take the bytes of all",
        ),
        ({"kit": Rope | Ladder}, {"kit": None}, "Rope and Ladder have the same Tag"),
    ],
)
def test_invalid_declaration_raises_an_error_with_advice(annotations, values, message):
    namespace = {"__annotations__": annotations, "__module__": __name__, "pdu_type": 210} | values
    with pytest.raises(TypeError, match=message):
        PduTypes(type(Pdu)("MinePdu", (Pdu,), namespace))
