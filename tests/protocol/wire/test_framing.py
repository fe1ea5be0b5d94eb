"""Datagrams as real senders frame them."""

import pickle
import random
from contextlib import suppress

import pytest

from disworld import protocol as dis
from disworld.protocol import DecodeError, decode, encode, walk

STATE = dis.EntityStatePdu(marking="N172")
FIRE = dis.FirePdu(version=5)
TSPI = dis.TspiPdu()
VALID = encode(STATE)


def with_length(data, length):
    return data[:8] + length.to_bytes(2) + data[10:]


def test_a_length_of_0_reaches_to_the_end():
    assert list(walk(encode(FIRE) + with_length(VALID, 0))) == [(0, 96), (96, 144)]
    assert list(decode(with_length(VALID, 0))) == [STATE]


@pytest.mark.parametrize(
    ("data", "reason", "message"),
    [
        (b"", "truncated", "PDU: version at offset 0 is cut off"),
        (VALID[:6], "truncated", "EntityStatePdu: timestamp at offset 4 is cut off"),
        (VALID[:100], "truncated", "EntityStatePdu: length at offset 8 is 144, and 100 bytes remain"),
        (with_length(VALID, 11), "bad_length", "EntityStatePdu: length at offset 8 is 11"),
        (with_length(VALID[:60], 60), "truncated", "EntityStatePdu: location_ecef_m at offset 48 is cut off"),
        (b"\x08" + VALID[1:], "bad_version", "PDU: version at offset 0 is 8"),
        (bytes(144), "bad_version", "PDU: version at offset 0 is 0"),
        (
            VALID[:19] + b"\1" + VALID[20:],
            "bad_count",
            "EntityStatePdu: variable_parameters at offset 144 should hold 1",
        ),
    ],
)
def test_malformed_datagram_raises_an_error_with_its_reason(data, reason, message):
    with pytest.raises(DecodeError, match=message) as caught:
        list(decode(data))
    assert caught.value.reason == reason
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("padding", [b"", bytes(7)])
def test_bundles_are_read_with_and_without_padding(padding):
    assert list(decode(encode(TSPI) + padding + encode(FIRE) + VALID)) == [TSPI, FIRE, STATE]


@pytest.mark.parametrize("tail", [b"\0", bytes(12), bytes(1000), b"junk", b"\0\0\0(Line\0\0\0\0"])
def test_padding_and_trailing_bytes_after_a_pdu_are_ignored(tail):
    assert list(decode(VALID + tail)) == [STATE]
    assert list(decode(encode(TSPI) + tail)) == [TSPI]


@pytest.mark.parametrize("tail", [VALID[:5], VALID[:50], with_length(VALID[:50], 50), b"twelve bytes or more of junk"])
def test_valid_pdu_is_yielded_before_a_malformed_one_raises(tail):
    pdus = decode(VALID + tail)
    assert next(pdus) == STATE
    with pytest.raises(DecodeError):
        next(pdus)


def test_bytes_within_the_length_and_beyond_the_layout_are_ignored():
    assert list(decode(with_length(VALID + b"vendor's", 152) + VALID)) == [STATE, STATE]


@pytest.mark.parametrize("version", dis.VERSIONS)
@pytest.mark.parametrize("number", [0, 73, 129, 255])
def test_an_undeclared_type_keeps_its_bytes(version, number):
    data = bytes([version, 9, number, 140, 1, 2, 3, 4, 0, 17, 77, 0]) + b"hello"
    [pdu] = decode(data)
    assert (type(pdu), pdu.pdu_type, pdu.version, pdu.exercise, pdu.body) == (dis.Unknown, number, version, 9, b"hello")
    assert encode(pdu) == data == encode(dis.from_json(dis.to_json(pdu)))


@pytest.mark.parametrize("buffer_type", [bytearray, memoryview])
def test_any_buffer_type_is_accepted_and_copied(buffer_type):
    [signal] = decode(buffer_type(encode(dis.SignalPdu(data=b"abcd"))))
    assert (type(signal.data), signal.data) == (bytes, b"abcd")


@pytest.mark.parametrize("version", dis.VERSIONS)
def test_any_decodable_pdu_keeps_its_bytes_through_json(version):
    """The bodies are mostly zeros and small numbers, so that their counts often fit."""
    rng = random.Random(version)
    decoded_types = set()
    for number in [*range(1, 73)] * 20:
        body = rng.choices([0, 1, 2, 8, 255], [40, 4, 2, 1, 1], k=rng.randint(100, 300))
        with suppress(DecodeError):
            [pdu] = decode(bytes([version, 1, number, 0, *bytes(8), *body]))
            assert encode(dis.from_json(dis.to_json(pdu))) == encode(pdu)
            decoded_types.add(number)
    assert len(decoded_types) > 65
