"""The typed JSON decoder returns what the general one does, or declines."""

import json
import random
from contextlib import suppress

import pytest

from disworld.protocol import DecodeError, PduTypes, encode, to_json
from disworld.protocol.wire.header import Unknown
from support.prerequisites import get_data_path

PDU_TYPES = PduTypes()
VALUES = [None, True, 0, -1, 256, 2**32, 2**64, 1.0, 1.5, 1e39, "", "7", "1:2:3", "1:2:70000", "00", "NaN", [], [1], {}]


@pytest.fixture(scope="module")
def pdus():
    result = [cls() for cls in PDU_TYPES]
    for path in sorted(get_data_path("captures/pdus").iterdir()):
        with suppress(DecodeError):
            result += PDU_TYPES.decode(path.read_bytes())
    return [pdu for pdu in result if type(pdu) is not Unknown]


def decode_untyped(fields):
    """Decode with the general decoder, which a capital in the type's key selects."""
    renamed = {"PDU" if key == "pdu" else key: value for key, value in fields.items()}
    return PDU_TYPES.from_json(json.dumps(renamed))


def test_every_type_is_decoded_plain_and_wrapped(pdus):
    for pdu in pdus:
        line = to_json(pdu)
        if b"NaN" not in line:
            for text in (line, line, b'{"packet":1,"pdu":%s}' % line):
                assert encode(PDU_TYPES.typed_json_decoder.try_decode(text)) == encode(pdu), line


def test_a_mutated_line_is_declined_or_decoded_as_by_the_general_decoder(pdus):
    generator = random.Random(1)
    accepted_count = 0
    for pdu in pdus * 30:
        fields = json.loads(to_json(pdu))
        record = fields
        key = generator.choice(list(record))
        while record[key] and isinstance(record[key], dict | list) and generator.random() < 0.8:
            record = record[key]
            key = generator.choice(list(record) if isinstance(record, dict) else range(len(record)))
        if generator.random() < 0.3:
            del record[key]
        else:
            record[key] = generator.choice(VALUES)
        actual = PDU_TYPES.typed_json_decoder.try_decode(json.dumps(fields))
        if actual is not None:
            expected = decode_untyped(fields)
            assert repr(actual) == repr(expected)
            assert type(actual.timestamp) is type(expected.timestamp)
            accepted_count += 1
    assert accepted_count > 500
