"""JSON lines, as the codec writes them and as people type them."""

import json
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld import protocol as dis
from disworld.protocol import EncodeError, decode, encode, from_json, to_json

PLANE = dis.EntityStatePdu(
    entity_id=dis.EntityId(1, 2, 3),
    force=1,
    entity_type=dis.EntityType(1, 2, 225, 85, 11, 1, 0),
    location_ecef_m=(1.0, 2.0, 3.5),
    marking="172",
    variable_parameters=[dis.AttachedPart(station=896)],
)


def test_a_line_is_readable():
    fields = json.loads(to_json(PLANE))
    assert list(fields)[:4] == ["pdu", "pdu_type", "version", "exercise"]
    assert fields.items() >= {"pdu": "entity_state", "entity_id": "1:2:3", "entity_type": "1.2.225.85.11.1.0"}.items()
    assert (fields["marking"], fields["variable_parameters"][0]["record"]) == ("172", "attached_part")


@pytest.mark.parametrize(
    "line",
    [
        """{"pdu_type": 1, "entity_id": "1:2:3", "force": 1, "entity_type": "1.2.225.85.11.1.0", "marking": "172",
        "location_ecef_m": [1, 2, 3.5], "variable_parameters": [{"record": "attached_part", "station": 896}]}""",
        """\ufeff{"PDU_Type": "EntityStatePdu", "entityID": "1.2.3", "Force": "Friendly", "marking": 172,
        "version": "7", "entityType": "CESSNA 172 SKYHAWK", "location_ecef_m": "1, 2, 3.5", "alt_type": null,
        "variable_parameters": [{"station": "0x380"}]}\r\n""",
        """{"pdu": "Entity State", "pdu_type": "1", "entity_id": [1, "2", 3.0], "force": "1", "marking": "172",
        "entity_type": {"kind": 1, "domain": 2, "country": 225, "category": 85, "subcategory": 11, "specific": 1},
        "location_ecef_m": {"X": "1", "Y": 2, "Z": 3.5},
        "variable_parameters": [{"Record": "AttachedPart", "station": 896}]}""",
    ],
)
def test_alternative_spellings_give_the_same_pdu(line):
    assert from_json(line) == from_json(line.encode()) == PLANE
    assert to_json(from_json(line)) == to_json(PLANE)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "the line is not JSON"),
        ("{pdu: 1}", "the line is not JSON"),
        (b'{"pdu": "\xff"}', "the line is not JSON"),
        ("[" * 100_000, "the line is not JSON"),
        ("[1]", "a PDU must be a JSON object"),
        ('{"marking": "A"}', "the line has no pdu_type"),
        ('{"pdu": "fier"}', "there is no PDU type 'fier'; did you mean fire?"),
        ('{"pdu_type": 256}', "pdu_type must be a whole number from 0 to 255"),
        ('{"pdu": "fire", "pdu_type": 3}', "pdu_type must be 2, to go with 'fire', not 3"),
        ('{"pdu": 1, "location": [1, 2, 3]}', "EntityStatePdu has no field 'location'; did you mean location_ecef_m?"),
        ('{"pdu": 1, "force": 1, "FORCE": 2}', "EntityStatePdu.force is given twice"),
        ('{"pdu": 1, "force": "blue"}', "force must be a whole number from 0 to 255 or a label of ForceID, not 'blue'"),
        ('{"pdu": 1, "entity_id": 7}', "entity_id must be 3 numbers"),
        ('{"pdu": 1, "entity_type": "A-4"}', "entity_type: 'A-4' could mean"),
        ('{"pdu": 1, "velocity_mps": [1, null, 3]}', r"velocity_mps\[1\] must be a number"),
        ('{"pdu": 1, "variable_parameters": {}}', "variable_parameters must be a list"),
        ('{"pdu": 1, "variable_parameters": [{"record": "turret"}]}', r"\[0\].record must be one of articulated_part"),
        ('{"pdu": 1, "marking_raw": "00"}', "marking_raw must be 12 bytes"),
        ('{"pdu": "signal", "data": "xyz"}', r"data must be bytes \(in JSON, two hexadecimal digits each\)"),
        (
            '{"pdu": 22, "variable_datums": [{"text": "a", "value": "61"}]}',
            "text must be text, given in place of value",
        ),
        ('{"pdu": 23, "systems": [{}, {"beams": [{"number": -1}]}]}', r"systems\[1\].beams\[0\].number must be"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else None,
)
def test_invalid_line_raises_an_error_that_names_the_field(line, message):
    with pytest.raises(EncodeError, match=message):
        from_json(line)


@pytest.mark.parametrize(
    ("bits", "text"),
    [("7fc00000", "NaN"), ("7f800000", "Infinity"), ("ff800000", "-Infinity"), ("ffffffff", "NaN:ffffffffe0000000")],
)
def test_non_finite_numbers_round_trip(bits, text):
    data = encode(dis.FirePdu())[:-4] + bytes.fromhex(bits)
    line = to_json(next(decode(data)))
    assert json.loads(line)["range_m"] == text
    assert encode(from_json(line)) == data


def test_edited_marking_overrides_its_raw_bytes():
    fields = json.loads(to_json(dis.EntityStatePdu(marking=dis.RawMarking(b"\0Leopard2\0\0\0"))))
    assert (fields["marking"], fields["marking_raw"]) == ("Leopard2", "004c656f7061726432000000")
    assert encode(from_json(json.dumps(fields | {"marking": "Puma"})))[128:134] == b"\1Puma\0"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"null and void\0", {"text": "null and void\0"}),
        ("größer 🙂\n".encode(), {"text": "größer 🙂\n"}),
        (b"\x1b[2J", {"value": "1b5b324a"}),
        (struct.pack(">f", -1.5), {"value": "bfc00000"}),
        (bytes(2), {"value": "0000"}),
    ],
)
def test_a_datum_is_shown_as_text_if_it_is_text(value, expected):
    pdu = dis.DataPdu(variable_datums=[dis.VariableDatum(5, value)])
    assert json.loads(to_json(pdu))["variable_datums"] == [{"datum_id": 5, "unused_bits": 0} | expected]
    assert to_json(pdu).isascii()
    assert from_json(to_json(pdu)) == pdu


def test_control_characters_are_escaped():
    line = to_json(dis.EntityStatePdu(marking=dis.RawMarking(b"\1\x1b[2J\x7f\x9b\n\0\0\0\0")))
    assert rb'"marking":"\u001b[2J\u007f\u009b\n"' in line


VALUES = st.recursive(
    st.sampled_from([None, True, -1, 0, 2, 300, 2**70, 0.5, 1e300, "", "1", "1:2:3", "00ff", "nan", "NaN:1", "é"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["record", "x", "count", "text"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(st.sampled_from([(cls, name) for cls in dis.PduTypes() for name in cls.__struct_fields__]), VALUES)
def test_any_value_in_any_field_is_encoded_or_rejected_by_name(field, value):
    cls, name = field
    try:
        data = encode(from_json(json.dumps({"pdu_type": cls.pdu_type, name: value})))
    except EncodeError as error:
        assert str(error).startswith(f"{cls.__name__}.")
    else:
        assert [type(pdu) for pdu in decode(data)] == [cls]
