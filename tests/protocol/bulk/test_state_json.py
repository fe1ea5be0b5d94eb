"""The fast path for plain Entity States gives exactly what the general codec does, or declines."""

import random
import struct

import pytest

from disworld.protocol import PduTypes, encode, to_json
from disworld.protocol.bulk.datagrams import NO_DATAGRAMS, Datagrams
from disworld.protocol.bulk.state_json.formatting import format_state_lines
from disworld.protocol.bulk.state_json.parsing import try_encode_state_line
from disworld.protocol.capture import read_datagrams
from support.captures import pack_eastward_state
from support.prerequisites import get_data_path

PDU_TYPES = PduTypes()
STATE = pack_eastward_state(1, 2.5)
LINE = to_json(PDU_TYPES.decode_one(STATE)) + b"\n"


def count_equal_results(payloads):
    """Assert that each result of the fast path equals the general one, and return the number in each direction."""
    formatted_count = 0
    encoded_count = 0
    for payload, line in zip(payloads, format_state_lines(Datagrams.from_payloads(payloads)), strict=True):
        if line:
            formatted_count += 1
            assert [line] == list(map(to_json, PDU_TYPES.decode(payload)))
            encoded = try_encode_state_line(line + b"\n")
            if encoded:
                encoded_count += 1
                assert encoded == encode(PDU_TYPES.from_json(line))
    return formatted_count, encoded_count


def test_states_with_random_bytes_are_converted_as_by_the_codec():
    rng = random.Random(1)
    payloads = [b"", STATE[:-1], STATE * 2, STATE + bytes(8), STATE[:36] + struct.pack(">f", float("inf")) + STATE[40:]]
    for _ in range(2000):
        parameter_count = rng.choice([0, 0, 1, 3])
        payload = bytearray(STATE)
        for _ in range(parameter_count):
            payload += bytes([rng.randrange(6)]) + rng.randbytes(15)
        payload[8:10] = len(payload).to_bytes(2)
        payload[19] = parameter_count
        payload[0] = rng.choice([5, 6, 7])
        for offset in rng.sample(range(len(STATE)), 6):
            payload[offset] = rng.choice([0, 0x22, 0x7F, 0xFF, rng.randrange(256)])
        payloads.append(bytes(payload))
    assert all(500 < count < 1900 for count in count_equal_results(payloads))
    assert format_state_lines(NO_DATAGRAMS) == []


def test_real_states_are_converted_as_by_the_codec():
    path = get_data_path("captures/exercises/disco-v6-ten-minutes.pcap")
    assert min(count_equal_results([datagram.payload for datagram in read_datagrams(path)][:500])) > 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"version":7,', b""),
        (b'"version":7', b'"version":8'),
        (b'"pdu_type":1', b'"pdu_type":2'),
        (b'"exercise":1', b'"exercise":256'),
        (b'"entity_id":"', b'"entity_id":"99999'),
        (b'"marking":"', b'"marking":"twelve letters'),
        (b'"marking":"', b'"markings":"'),
        (b'"velocity_mps":[', b'"velocity_mps":[0,'),
        (b"[]}", b'[{"record":"no_such_record"}]}'),
        (b"[]}", b"[" + b",".join([b'{"record":"articulated_part"}'] * 256) + b"]}"),
        (b'"status":0', b'"status":1,"version":6'),
    ],
    ids=lambda text: text[:30].decode(),
)
def test_a_line_that_is_incomplete_or_invalid_is_declined(old, new):
    assert try_encode_state_line(LINE) == STATE
    assert try_encode_state_line(LINE.replace(old, new)) is None
