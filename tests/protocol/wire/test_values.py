"""Values as callers give them: ids, types, markings, unset header fields and invalid values."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld import protocol as dis
from disworld.protocol import EncodeError, EntityId, EntityStatePdu, EntityType, decode, encode

HEADER_DEFAULTS = {"version": 6, "exercise": 9, "timestamp": 1234, "origin": EntityId(3, 4, 0)}


def test_ids_and_types_have_a_text_form_and_are_hashable_and_ordered():
    assert (str(EntityId(1, 59315, 3)), EntityId.parse(" 1:59315:3 ")) == ("1:59315:3", EntityId(1, 59315, 3))
    assert str(EntityType.parse("1:2:225:85:11:1:0")) == "1.2.225.85.11.1.0"
    assert EntityType.parse("cessna 172 skyhawk") == EntityType(1, 2, 225, 85, 11, 1, 0)
    assert sorted({EntityId(2, 1, 1), EntityId(1, 9, 9), EntityId(1, 9, 9)}) == [EntityId(1, 9, 9), EntityId(2, 1, 1)]
    assert next(decode(encode(EntityStatePdu(entity_id=EntityId(1, 59315, 3))))).entity_id.application == 59315


@pytest.mark.parametrize(
    ("cls", "text", "message"),
    [
        (EntityId, "1:2", "entity_id must be 3 numbers, as site:application:number, not '1:2'"),
        (EntityId, "1:x:3", "entity_id.application must be a whole number from 0 to 65535, not 'x'"),
        (EntityId, "", "must be 3 numbers"),
        (EntityType, "1.2.225.85.11.1.256", "entity_type.extra must be a whole number from 0 to 255"),
        (EntityType, "1.2.225", "must be 7 numbers"),
        (EntityType, "Millennium Falcon", "no entity type is named 'Millennium Falcon'"),
    ],
)
def test_invalid_identifier_text_raises_an_error_that_names_the_part(cls, text, message):
    with pytest.raises(ValueError, match=message):
        cls.parse(text)


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"\1ELEVENCHARS", "ELEVENCHARS"),
        (b"\1" + bytes(11), ""),
        (bytes(12), ""),
        (b"\1TANK 1     ", "TANK 1     "),
        (b"\0Leopard2\0\0\0", "Leopard2"),
        (b"\1AB\0old name", "AB"),
        (b"\1Z\xfcrich\0\0\0\0\0", "Zürich"),
        (b"\2\1\0\3\xc8" + bytes(7), "1-0-3-200"),
    ],
)
def test_markings_round_trip(raw, text):
    data = encode(EntityStatePdu())[:128] + raw + bytes(4)
    [pdu] = decode(data)
    assert pdu.marking == text == dis.decode_marking(raw)
    assert dis.encode_marking(pdu.marking) == raw
    for pdu_copy in (pdu, copy.deepcopy(pdu), pickle.loads(pickle.dumps(pdu)), dis.from_json(dis.to_json(pdu))):
        assert encode(pdu_copy) == data


@settings(derandomize=True, database=None, deadline=None)
@given(st.binary(min_size=12, max_size=12))
def test_any_marking_round_trips_through_json_and_is_safe_to_print(raw):
    data = encode(EntityStatePdu())[:128] + raw + bytes(4)
    line = dis.to_json(next(decode(data)))
    assert line.decode("ascii").isprintable()
    assert encode(dis.from_json(line)) == data


@pytest.mark.parametrize(
    ("pdu", "message"),
    [
        (EntityStatePdu(entity_id=EntityId(1, 230318, 1)), r"entity_id.application must be .* 0 to 65535, not 230318"),
        (EntityStatePdu(marking="TWELVE CHARS"), "EntityStatePdu.marking must be text of 0 to 11 ASCII characters"),
        (EntityStatePdu(marking="Zürich"), "marking must be text"),
        (EntityStatePdu(marking="a\0b"), "marking must be text"),
        (EntityStatePdu(location_ecef_m=(1.0, 2.0)), "location_ecef_m must be 3 numbers"),
        (EntityStatePdu(velocity_mps=(0, 1e39, 0)), r"velocity_mps\[1\] must be within ±3.4e38"),
        (EntityStatePdu(force=1.5), "force must be a whole number"),
        (EntityStatePdu(dr_parameters=b"short"), "dr_parameters must be 15 bytes"),
        (EntityStatePdu(variable_parameters=[dis.Clock()]), r"variable_parameters\[0\] must be one of ArticulatedPart"),
        (EntityStatePdu(variable_parameters=[dis.ArticulatedPart()] * 256), "holds 256 items, and the maximum is"),
        (EntityStatePdu(version=3), "EntityStatePdu.version must be from 4 to 7, not 3"),
        (EntityStatePdu(exercise=256), "exercise must be a whole number from 0 to 255"),
        (dis.StartResumePdu(real_world_time=5), "real_world_time must be a Clock"),
        (dis.SignalPdu(data=bytes(8192)), "data holds 65536 bits, and the maximum is 65535"),
        (dis.SignalPdu(data=5), "data must be bytes"),
        (dis.SignalPdu(data=b"a", unused_bits=8), "unused_bits must be 0 to 7"),
        (dis.SignalPdu(unused_bits=1), "and 0 if data is empty"),
        (dis.TransmitterPdu(modulation_parameters=bytes(250)), "modulation_parameters takes 256 bytes"),
        (dis.Unknown(body=bytes(65_524)), "Unknown.length would be 65536"),
        (dis.RecordRPdu(record_sets=[dis.RecordSet(count=2, values=b"abc")]), "values must hold 2 items"),
        (b"\7\1", "must be a PDU"),
        (dis.FirePdu, "must be a PDU"),
    ],
)
def test_invalid_value_raises_an_error_that_names_the_field(pdu, message):
    for _ in range(2):  # the second time, the encoder may already be compiled
        with pytest.raises(EncodeError, match=message):
            encode(pdu)


def test_text_and_numpy_values_encode_like_normalized_values():
    normalized = EntityStatePdu(
        entity_id=EntityId(1, 2, 3), force=2, entity_type=EntityType(1, 2, 225, 85, 11, 1), velocity_mps=(1.0, 2.0, 3.0)
    )
    from_text = EntityStatePdu(
        entity_id="1:2:3", force="opposing", entity_type="Cessna 172 Skyhawk", velocity_mps=[1, 2, 3]
    )
    from_arrays = EntityStatePdu(
        entity_id=EntityId(*np.arange(1, 4)),
        force=np.uint8(2),
        entity_type=(1, 2, 225, 85, 11, 1, 0),
        velocity_mps=np.array([1, 2, 3], np.float32),
    )
    assert encode(from_text) == encode(from_arrays) == encode(normalized)
    assert dis.to_json(from_text) == dis.to_json(from_arrays) == dis.to_json(normalized)
    assert from_text.entity_id == "1:2:3"
    assert encode(dis.SignalPdu(data=np.array([1, 2], ">i2")))[32:] == b"\0\1\0\2"


def test_unset_header_fields_are_filled_in_a_copy():
    pdu = dis.CommentPdu.of("hello")
    filled = dis.fill_header_defaults(copy.deepcopy(pdu), **HEADER_DEFAULTS)
    assert (filled.version, filled.exercise, filled.timestamp, filled.originating_id) == tuple(HEADER_DEFAULTS.values())
    assert dis.fill_header_defaults(pdu, **HEADER_DEFAULTS) == filled
    assert (pdu.version, pdu.exercise, pdu.timestamp, pdu.originating_id) == (7, 1, 0, EntityId())
    assert dis.fill_header_defaults(
        dis.AttributePdu(), **HEADER_DEFAULTS | {"version": 7}
    ).originating_id == dis.SimulationAddress(3, 4)


def test_explicit_header_fields_are_kept_even_if_equal_to_the_defaults():
    given = dis.CommentPdu(version=7, exercise=1, timestamp=0, originating_id=EntityId())
    for pdu in (given, next(decode(encode(given))), dis.from_json(dis.to_json(given))):
        assert dis.fill_header_defaults(pdu, **HEADER_DEFAULTS) == given


def test_header_fields_omitted_from_json_are_filled():
    filled = dis.fill_header_defaults(
        dis.from_json('{"pdu": "comment", "exercise": 1, "timestamp": null}'), **HEADER_DEFAULTS
    )
    assert (filled.version, filled.exercise, filled.timestamp, filled.originating_id) == (
        6,
        1,
        1234,
        HEADER_DEFAULTS["origin"],
    )


def test_a_type_is_not_filled_in_with_a_version_that_lacks_it():
    with pytest.raises(EncodeError, match="AttributePdu cannot be sent in version 6"):
        dis.fill_header_defaults(dis.AttributePdu(), **HEADER_DEFAULTS)


def test_the_dtype_reads_what_is_encoded():
    pdu = EntityStatePdu(timestamp=77, entity_id=EntityId(1, 2, 3), location_ecef_m=(4.0, 5.0, 6.0), marking="N172")
    [record] = np.frombuffer(encode(pdu), dis.wire_dtype(EntityStatePdu))
    assert (record["timestamp"], record["length"], record["variable_parameters_count"]) == (77, 144, 0)
    assert (record["entity_id"].tolist(), record["location_ecef_m"].tolist()) == ([1, 2, 3], [4, 5, 6])
    assert dis.decode_marking(record["marking"].tobytes()) == "N172"
    assert dis.wire_dtype(dis.Pdu).itemsize == 12


def test_every_type_has_a_dtype_within_its_minimum_size():
    assert all(12 < dis.wire_dtype(cls).itemsize <= len(encode(cls())) for cls in dis.PduTypes())


def test_importing_and_using_the_codec_loads_no_slow_modules():
    script = """
import sys
from disworld.protocol import *
from_json(to_json(next(decode(encode(FirePdu(firing_id="1:2:3"))))))
print([name for name in ("numpy", "socket", "esper", "disworld.protocol.siso") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
