"""Ids, types and enumerated values match their text forms or raise, and are never silently unequal to them."""

import pickle

import msgspec
import pytest

from disworld.protocol import EntityId, EntityStatePdu, EntityType, Force, decode, encode, from_json, to_json
from disworld.protocol.enums import build_enum
from disworld.protocol.wire.enumerations import load_enumerations


@pytest.mark.parametrize(
    ("identifier", "equal_values", "unequal_values"),
    [
        (EntityId(1, 2, 3), ["1:2:3", "1.2.3", (1, 2, 3)], ["1:2:4", (1, 2), None, EntityId(2, 2, 3), EntityType()]),
        (EntityType(1, 2, 225, 1, 3, 3), ["F-16C (USA)", "1.2.225.1.3.3.0"], ["MiG-29 Fulcrum", EntityType(), 0]),
    ],
)
def test_an_identifier_equals_its_text(identifier, equal_values, unequal_values):
    copy = type(identifier)(*identifier)
    for value in (copy, *equal_values):
        assert (identifier == value, value == identifier, identifier != value) == (True, True, False)
    for value in unequal_values:
        assert (identifier == value, value == identifier, identifier != value) == (False, False, True)
    assert {identifier: 1}[copy] == 1
    assert type(identifier)() < identifier
    for text in ("1:2", "no such name", ""):
        with pytest.raises(ValueError, match="entity_"):
            _ = identifier != text


@pytest.mark.parametrize("number", [2, 200])
def test_a_decoded_force_is_a_member_that_serialises_as_a_number(number):
    (pdu,) = decode(encode(EntityStatePdu(force=number)))
    assert pdu.force is Force(number)
    assert (pdu.force == "opposing") == (number == 2)
    assert msgspec.json.decode(to_json(pdu))["force"] == number
    assert from_json(to_json(pdu)) == pdu
    assert pickle.loads(pickle.dumps(pdu)) == pdu


def test_a_generated_enum_never_gives_another_number_for_a_label():
    for uid, labels in load_enumerations().items():
        if uid.isdecimal() and len(labels) < 100:
            enum = build_enum("field", uid, max(labels))
            assert set(labels) >= set(map(int, enum))
            for number, label in labels.items():
                if any(map(str.isalpha, label)) and list(labels.values()).count(label) == 1:
                    assert enum(number) == label
