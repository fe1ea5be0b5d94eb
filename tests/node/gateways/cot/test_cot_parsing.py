"""Splitting and parsing what TAK clients and servers send."""

import math
import random
import struct
from contextlib import suppress

import pytest

from disworld.node.gateways.cot.framing import MAX_MESSAGE_BYTES, StreamSplitter
from disworld.node.gateways.cot.parser import parse_message
from disworld.systems.gateways.cot import CotDeletion, CotPosition
from support.tak import build_event

UTC = 1_700_000_000
DETAIL = "<takv os='29'/><contact endpoint='*:-1:stcp' callsign='A&amp;B é'/><track course='90.5' speed='1.5'/>"
EVENT = build_event(utc=UTC, detail=DETAIL)
POSITION = CotPosition("ANDROID-1", "a-f-G-U-C", "A&B é", UTC, UTC + 60, 48.1, 11.5, 600, 90.5, 1.5)


def pack_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + pack_varint(value >> 7)


def pack_protobuf(fields):
    """Pack a dict of field numbers and their int, float, bytes or dict values."""
    packed = b""
    for number, value in fields.items():
        if isinstance(value, int):
            packed += pack_varint(number << 3) + pack_varint(value)
        elif isinstance(value, float):
            packed += pack_varint(number << 3 | 1) + struct.pack("<d", value)
        else:
            content = pack_protobuf(value) if isinstance(value, dict) else value
            packed += pack_varint(number << 3 | 2) + pack_varint(len(content)) + content
    return packed


def build_mesh_message(cot_type=b"a-f-G-U-C", xml_detail=b"<uid Droid='A'/>", stale_ms=(UTC + 60) * 1000):
    detail = {1: xml_detail, 2: {2: "A&B é".encode()}, 7: {1: 1.5, 2: 90.5}}
    event = {1: cot_type, 5: b"ANDROID-1", 6: UTC * 1000, 8: stale_ms, 10: 48.1, 11: 11.5, 12: 600.0, 15: detail}
    return b"\xbf\x01\xbf" + pack_protobuf({1: {1: 1, 2: 1}, 2: event})


def split_in_chunks(stream, chunk_size):
    splitter = StreamSplitter()
    chunks = [stream[start : start + chunk_size] for start in range(0, len(stream), chunk_size)]
    return [message for chunk in chunks for message in splitter.split_messages(chunk)]


@pytest.mark.parametrize(
    "message",
    [
        EVENT,
        b"\r\n" + EVENT + b"\n\0",
        b"\xef\xbb\xbf" + EVENT,
        EVENT.partition(b"\n")[2],
        EVENT.replace(b"T22:13:20.000000Z", b"T23:13:20+01:00").replace(b".000000Z", b".0000000Z"),
        EVENT.replace(b"a-f-G-U-C", b"a-f-G-U-C;extension"),
        EVENT.replace(b"<takv", b"<other><contact callsign='NO'/></other><takv"),
        build_mesh_message(),
    ],
)
def test_a_position_is_parsed(message):
    assert parse_message(message) == POSITION


def test_a_mesh_message_without_a_track_has_no_course():
    event = {1: b"a-f-G", 5: b"ANDROID-1", 6: UTC * 1000, 8: UTC * 1000, 10: 48.1, 11: 11.5}
    position = parse_message(b"\xbf\x01\xbf" + pack_protobuf({2: event}))
    assert all(map(math.isnan, (position.course_deg, position.speed_mps)))


def test_unknown_values_are_nan():
    position = parse_message(build_event(hae="9999999.0", detail="<track course='9999999.0' speed='NaN'/>"))
    assert all(map(math.isnan, (position.alt_m, position.course_deg, position.speed_mps)))


def test_a_deletion_names_its_link():
    link = "<link uid='OTHER' relation='none' type='none'/>"
    assert parse_message(build_event(type="t-x-d-d", detail=link)) == CotDeletion("OTHER")
    assert parse_message(build_mesh_message(b"t-x-d-d", link.encode())) == CotDeletion("OTHER")


@pytest.mark.parametrize(
    "message",
    [
        build_event(type="b-t-f"),
        build_event(type="t-x-d-d"),
        build_event(lat=0.0, lon=0.0, hae=9999999.0),
        b"<auth/>",
        b"\xbf\x01\xbf",
    ],
)
def test_other_messages_are_ignored(message):
    assert parse_message(message) is None


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b'<!DOCTYPE event [<!ENTITY a "text">]><event uid="&a;"></event>', "DTD"),
        ('<!DOCTYPE event [<!ENTITY a "text">]><event/>'.encode("utf-16-be") + b"\0", "DTD|not valid XML"),
        (build_event(uid="&undefined;"), "not valid XML"),
        (EVENT.replace(b"UTF-8", b"unknown"), "not valid XML"),
        (EVENT[:-5], "not valid XML"),
        (build_event(detail="<a>" * 40 + "</a>" * 40), "32 levels"),
        (build_event(detail="<a/>" * 2000), "2,000 elements"),
        (build_event(detail="x" * MAX_MESSAGE_BYTES), "65,536 bytes"),
        (build_event(uid="x" * 257), "uid must have"),
        (build_event(lat=91), "lat='91'"),
        (build_event(lon="nan"), "not a position"),
        (EVENT.replace(b"stale='2", b"stale='x"), "stale must be an ISO 8601 time"),
        (build_mesh_message()[:-3], "TAK Protocol"),
        (build_mesh_message(stale_ms=2**64 - 1), "out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused(message, reason):
    with pytest.raises(ValueError, match=reason):
        parse_message(message)


@pytest.mark.parametrize("original", [EVENT, build_mesh_message()], ids=["xml", "protobuf"])
def test_a_corrupt_message_gives_a_valid_position_or_a_value_error(original):
    rng = random.Random(19)
    position_count = 0
    for _ in range(3000):
        message = bytearray(original)
        message[rng.randrange(len(message))] = rng.randrange(256)
        with suppress(ValueError):
            position = parse_message(bytes(message))
            if position:
                assert abs(position.lat_deg) <= 90 and abs(position.lon_deg) <= 180 and not position.speed_mps < 0
                position_count += 1
    assert 0 < position_count < 3000


@pytest.mark.parametrize("chunk_size", [1, 7, 300, 65_536])
def test_a_stream_is_split_wherever_its_reads_end(chunk_size):
    stream = EVENT + b"\n" + EVENT.replace(b"</event>", b"</event >") + EVENT.partition(b"\n")[2]
    assert list(map(parse_message, split_in_chunks(stream, chunk_size))) == [POSITION] * 3


@pytest.mark.parametrize(
    "garbage",
    [
        b"garbage",
        EVENT[:200],
        b"</event>",
        b"x" * 1_000_000,
        build_event(detail="x" * 1_000_000),
        b'<!DOCTYPE event [<!ENTITY a "text">]>' + EVENT.partition(b"\n")[2],
    ],
    ids=["text", "truncated", "end tag", "endless", "too long", "DTD"],
)
def test_garbage_costs_one_message_of_bounded_size(garbage):
    first, bad, last = split_in_chunks(EVENT + garbage + EVENT, 4096)
    assert parse_message(first) == parse_message(last) == POSITION
    assert len(bad) <= MAX_MESSAGE_BYTES + 4096
    with pytest.raises(ValueError):
        parse_message(bad)
