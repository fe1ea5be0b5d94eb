"""Properties of all 72 types, in each version that has them."""

import json
import re
from itertools import accumulate
from random import Random
from typing import get_args

import pytest

from disworld import protocol as dis
from disworld.protocol import DecodeError, decode, encode, from_json, to_json
from disworld.protocol.wire.errors import DECODE_ERROR_REASONS

from .samples import CLASS_VERSION_PAIRS, PDU_CLASSES, generate_pdu, get_class_name

# The minimum size of types 1 to 72 in version 7, ten to a line.
SIZES = [
    *(144, 96, 104, 60, 28, 28, 28, 24, 28, 28),
    *(28, 28, 44, 40, 32, 40, 40, 40, 40, 40),
    *(40, 32, 28, 88, 104, 32, 36, 60, 32, 28),
    *(32, 40, 136, 40, 40, 52, 72, 40, 44, 28),
    *(32, 64, 88, 40, 48, 25, 17, 17, 35, 40),
    *(32, 32, 48, 40, 32, 48, 40, 44, 40, 40),
    *(40, 32, 40, 40, 40, 100, 72, 88, 24, 56),
    *(40, 32),
]
SIZES_IN_6 = {56: 44, 64: 36}

every_type_and_version = pytest.mark.parametrize(("cls", "version"), CLASS_VERSION_PAIRS, ids=get_class_name)
every_type = pytest.mark.parametrize("cls", PDU_CLASSES, ids=get_class_name)


def test_all_72_are_declared_and_exported():
    assert [cls.pdu_type for cls in PDU_CLASSES] == list(range(1, 73))
    assert [cls.since for cls in PDU_CLASSES] == [4] * 27 + [6] * 40 + [7] * 5
    assert all(getattr(dis, cls.__name__) is cls for cls in PDU_CLASSES)


def test_no_pdu_class_is_a_subclass_of_another():
    assert not [
        (cls, other) for cls in PDU_CLASSES for other in PDU_CLASSES if cls is not other and issubclass(cls, other)
    ]


@every_type_and_version
def test_defaults_give_the_minimum_size_and_a_correct_header(cls, version):
    size = SIZES[cls.pdu_type - 1] if version == 7 else SIZES_IN_6.get(cls.pdu_type, SIZES[cls.pdu_type - 1])
    data = encode(cls(), version)
    assert data[:12] == bytes([version, 1, cls.pdu_type, cls.family, 0, 0, 0, 0, 0, size, 0, 0])
    assert len(data) == size
    assert list(decode(data)) == [cls(version=version)]


@every_type_and_version
def test_generated_values_round_trip_through_bytes_and_json(cls, version):
    for items in (0, 1, 3):
        for seed in range(4):
            pdu = generate_pdu(cls, version, items, seed)
            data = encode(pdu)
            line = to_json(pdu)
            assert int.from_bytes(data[8:10]) == len(data)
            assert list(decode(data)) == [pdu]
            assert from_json(line) == pdu
            assert json.loads(line).items() >= {"pdu_type": cls.pdu_type, "version": version}.items()


def wrap_in_pdu(record):
    if isinstance(record, dis.StandardRecord):
        return dis.IoReportPdu(records=[record])
    if isinstance(record, dis.EnvironmentRecord):
        return dis.EnvironmentalProcessPdu(records=[record])
    if isinstance(record, dis.GroupMember):
        return dis.IsGroupOfPdu(members=[record])
    return dis.IntercomControlPdu(parameters=[record])


@pytest.mark.parametrize(
    "cls",
    get_args(dis.StandardRecord | dis.EnvironmentRecord | dis.GroupMember | dis.IntercomParameter),
    ids=get_class_name,
)
def test_every_member_of_the_large_unions_round_trips(cls):
    for record in (cls(), generate_pdu(cls)):
        pdu = wrap_in_pdu(record)
        assert list(decode(encode(pdu))) == [pdu] == [from_json(to_json(pdu))]


def find_decode_error(data):
    try:
        list(decode(data))
    except DecodeError as error:
        assert error.reason in DECODE_ERROR_REASONS
        assert re.fullmatch(r"[\w ]+: [\w.\[\]]+ at offset \d+ .+", str(error))
        assert 0 <= error.offset <= len(data)
        return error
    return None


@every_type
def test_every_truncation_is_rejected(cls):
    data = encode(generate_pdu(cls))
    assert all(find_decode_error(data[:size]) for size in range(len(data)))


@every_type_and_version
def test_truncation_with_a_matching_length_names_the_type(cls, version):
    data = encode(generate_pdu(cls, version, items=1))
    min_size = len(encode(cls(), 6 if cls.ambiguous_layout_versions else version)) - 2  # type 40 may lack its padding
    for size in range(12, len(data)):
        error = find_decode_error(data[:8] + size.to_bytes(2) + data[10:size])
        if error:
            assert error.pdu == cls.__name__
        else:
            assert size >= min_size


@every_type
def test_changing_one_byte_raises_only_decode_error(cls):
    """Each byte takes its neighbouring values, its extremes and each flip of a bit. Some changes must be accepted."""
    data = encode(generate_pdu(cls, items=1))
    accepted_count = 0
    for offset, byte in enumerate(data):
        for new_byte in {0, 255, byte + 1 & 255, byte - 1 & 255, *(byte ^ 1 << bit for bit in range(8))} - {byte}:
            if not find_decode_error(data[:offset] + bytes([new_byte]) + data[offset + 1 :]):
                accepted_count += 1
    assert accepted_count > len(data)


@every_type_and_version
def test_validation_finds_the_same_errors_as_decoding(cls, version):
    """The PDUs are concatenated in one buffer, and each has a changed byte or is truncated."""
    rng = Random(cls.pdu_type)
    types = dis.PduTypes()
    pdus = []
    for items in (0, 1, 2):
        data = encode(generate_pdu(cls, version, items=items))
        for offset in rng.choices(range(12, len(data)), k=40):
            new_byte = rng.choice([0, 1, 255, data[offset] + 1 & 255])
            pdus.append(data[:offset] + bytes([new_byte]) + data[offset + 1 :])
            pdus.append(data[:8] + offset.to_bytes(2) + data[10:offset])
    ends = list(accumulate(map(len, pdus)))
    errors = types.find_errors(b"".join(pdus), [0, *ends[:-1]], ends)
    expected = {index: str(error) for index, error in enumerate(map(find_decode_error, pdus)) if error}
    assert {index: str(error) for index, error in errors.items()} == expected and expected
