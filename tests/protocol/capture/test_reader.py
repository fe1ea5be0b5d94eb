"""The reader, on files built from the formats' definitions, on foreign captures, and against tshark."""

import gzip
import itertools
import random
import struct
import subprocess
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.protocol import EntityStatePdu
from disworld.protocol.bulk.splitting import split_datagrams
from disworld.protocol.capture import (
    CaptureError,
    Timeline,
    read_batches,
    read_datagrams,
    read_entity_states,
    read_pdus,
    reader,
)
from support.captures import (
    EPOCH,
    pack_enhanced_packet,
    pack_entity_state,
    pack_ethernet,
    pack_interface_block,
    pack_ipv4,
    pack_ipv6,
    pack_pcap,
    pack_pcapng_block,
    pack_section_header,
    pack_udp,
    read_tshark_fields,
    write_capture,
)
from support.prerequisites import get_data_path, require_program

STATE_1 = pack_entity_state(1)
STATE_2 = pack_entity_state(2)
STATE_3 = pack_entity_state(3, parts=[(4107, 1.0)] * 20)
# Datagrams, whole PDUs and entities, from the README of the captures.
EXPECTED_COUNTS = {
    "vrforces-v5-engagement.pcap": (759, 759, 22),
    "vrforces-v7-turn.pcap": (171, 278, 2),
    "vrforces-v7-drive.pcap": (320, 531, 1),
    "disco-v6-ten-minutes.pcap": (1232, 1232, 2),
    "x3d-v6-local-coordinates.pcap": (381, 381, 1),
    "opendis7-all-types.pcap": (72, 72, 1),
    "opendis7-zero-lengths.pcap": (72, 72, 1),
    "fragments-ethernet.pcapng": (120, None, 1),
    "fragments-linux-any.pcap": (120, None, 1),
}


@pytest.fixture
def read_capture_bytes(tmp_path):
    def read_capture_bytes(content):
        path = tmp_path / "capture"
        path.write_bytes(content)
        return list(read_datagrams(path))

    return read_capture_bytes


def get_payloads(datagrams):
    return [datagram.payload for datagram in datagrams]


def pack_raw_ip_pcap(*packets):
    return pack_pcap(enumerate(packets), link=101)


@pytest.mark.parametrize("name", EXPECTED_COUNTS)
def test_shared_captures_give_their_counts(name):
    path = get_data_path(f"captures/exercises/{name}")
    datagrams, pdus, entities = EXPECTED_COUNTS[name]
    batches = list(read_batches(path))
    assert sum(batch.size for batch in batches) == datagrams
    assert pdus in (None, sum(split_datagrams(batch, []).size for batch in batches))
    assert len({key for states in read_entity_states(path) for key in states.key.tolist()}) == entities


@pytest.mark.parametrize("name", ["fragments-ethernet.pcapng", "fragments-linux-any.pcap"])
def test_fragments_give_the_original_datagrams_as_tshark_numbers_them(name):
    path = get_data_path(f"captures/exercises/{name}")
    (batch,) = read_batches(path)
    assert (
        batch.to_payloads()
        == get_payloads(read_datagrams(get_data_path("captures/exercises/vrforces-v7-drive.pcap")))[:120]
    )
    fields = ("frame.number", "frame.time_epoch", "ip.src", "udp.srcport", "ip.dst")
    rows = read_tshark_fields(path, *fields, options=["-Y", "udp.dstport == 62040 && !icmp"])
    assert batch.metadata["packet"].tolist() == [int(row[0]) for row in rows]
    assert batch.times == pytest.approx([float(row[1]) for row in rows], abs=1e-6, rel=0)
    expected_addresses = [(source, int(port), destination) for _, _, source, port, destination in rows]
    assert [(*datagram.source, datagram.destination[0]) for datagram in batch.iter_datagrams()] == expected_addresses


@pytest.mark.parametrize("file_format", ["pcapng", "nsecpcap", "modpcap"])
def test_editcap_conversions_read_the_same_as_the_original(file_format, tmp_path):
    original = get_data_path("captures/exercises/vrforces-v7-turn.pcap")
    subprocess.run([require_program("editcap"), "-F", file_format, original, tmp_path / "converted"], check=True)
    assert list(read_datagrams(tmp_path / "converted")) == list(read_datagrams(original))


@pytest.mark.parametrize(("order", "nano", "gzipped"), list(itertools.product("<>", [False, True], [False, True])))
def test_pcap_in_either_byte_order_and_resolution(read_capture_bytes, order, nano, gzipped):
    content = pack_pcap([(EPOCH + 0.25, pack_ethernet(pack_ipv4(pack_udp(STATE_1))))], order=order, nano=nano)
    (datagram,) = read_capture_bytes(gzip.compress(content) if gzipped else content)
    assert datagram == (
        STATE_1,
        pytest.approx(EPOCH + 0.25, abs=3e-7, rel=0),
        ("192.0.2.1", 4000),
        ("192.0.2.255", 3000),
    )


@pytest.mark.parametrize(
    ("link", "wrap"),
    [
        (0, lambda packet: b"\2\0\0\0" + packet),
        (108, lambda packet: b"\0\0\0\2" + packet),
        (1, lambda packet: pack_ethernet(packet) + b"FCS!"),
        (1, lambda packet: pack_ethernet(packet, [0x8100])),
        (1, lambda packet: pack_ethernet(packet, [0x88A8, 0x8100])),
        (101, lambda packet: packet),
        (113, lambda packet: bytes(14) + pack_ethernet(packet)[12:]),
        (113, lambda packet: bytes(14) + pack_ethernet(packet, [0x8100])[12:]),
        (276, lambda packet: pack_ethernet(packet)[12:14] + bytes(18) + packet),
    ],
)
def test_link_types_with_both_versions_of_ip(read_capture_bytes, link, wrap):
    packets = [
        pack_ipv4(pack_udp(STATE_1)),
        pack_ipv6(pack_udp(STATE_2)),
        pack_ipv4(pack_udp(STATE_3), options=b"\1" * 8),
        pack_ipv4(pack_udp(STATE_1), protocol=6),
    ]
    datagrams = read_capture_bytes(pack_pcap(enumerate(map(wrap, packets)), link))
    assert get_payloads(datagrams) == [STATE_1, STATE_2, STATE_3]
    assert datagrams[1][2:] == (("2001:db8::1", 4000), ("ff02::1", 3000))


def test_pcapng_sections_and_interfaces_each_have_their_own_format(read_capture_bytes):
    ip_packet = pack_ipv4(pack_udp(STATE_1))
    ethernet_frame = pack_ethernet(pack_ipv4(pack_udp(STATE_2)))
    first = (
        pack_section_header()
        + pack_interface_block(1)
        + pack_interface_block(101, resolution=9)
        + pack_enhanced_packet(1, 1_500_000_000, ip_packet)
    )
    first += (
        pack_pcapng_block(5, bytes(12))
        + pack_enhanced_packet(0, 2_000_000, ethernet_frame)
        + pack_pcapng_block(3, struct.pack("<I", len(ethernet_frame)) + ethernet_frame)
    )
    second = (
        pack_section_header(">")
        + pack_interface_block(1, ">")
        + pack_interface_block(101, ">", resolution=128 + 4, offset_s=100)
    )
    second += pack_enhanced_packet(1, 24, ip_packet, ">") + pack_pcapng_block(
        2, struct.pack(">HH4I", 1, 0, 0, 32, *[len(ip_packet)] * 2) + ip_packet, ">"
    )
    actual = [(datagram.time, datagram.payload) for datagram in read_capture_bytes(first + second)]
    assert actual == [(1.5, STATE_1), (2, STATE_2), (2, STATE_2), (101.5, STATE_1), (102, STATE_1)]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=False), st.integers(40, 700))
def test_fragments_are_reassembled_in_any_order_and_across_chunks(tmp_path_factory, rng, chunk_bytes):
    segment = pack_udp(STATE_3)
    path = tmp_path_factory.getbasetemp() / "fragments"
    packets = []
    edges = [0, *sorted(rng.sample(range(8, len(segment), 8), 3)), len(segment)]
    for start, end in itertools.pairwise(edges):
        has_more = end < len(segment)
        fragment = segment[start:end]
        packets += [
            pack_ipv4(fragment, host, number=9, offset=start, more=has_more) for host in ("192.0.2.1", "192.0.2.2")
        ]
        packets.append(
            pack_ipv6(bytes([44, 0]) + bytes(6) + struct.pack(">BxHI", 17, start | has_more, 9) + fragment, protocol=0)
        )
    rng.shuffle(packets)
    path.write_bytes(
        pack_section_header()
        + pack_interface_block(101)
        + b"".join(pack_enhanced_packet(0, 0, packet) for packet in packets)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_CHUNK_BYTES", chunk_bytes)
        assert get_payloads(read_datagrams(path)) == [STATE_3] * 3


def test_each_kind_of_unreadable_packet_is_reported(read_capture_bytes, caplog):
    lone_fragment = pack_ipv4(pack_udp(STATE_3)[:64], more=True)
    content = (
        pack_section_header()
        + pack_interface_block(101)
        + pack_interface_block(127)
        + pack_enhanced_packet(0, 0, lone_fragment)
        + pack_enhanced_packet(1, 0, bytes(50))
    )
    assert get_payloads(
        read_capture_bytes(content + pack_enhanced_packet(0, 0, pack_ipv4(pack_udp(STATE_1))[:100]))
    ) == [STATE_1[:72]]
    for message in ("link type 127", "lack an IP fragment: 1", "only the front was captured: 1"):
        assert message in caplog.text


def test_dis_is_found_on_any_port_with_its_bad_pdus_and_other_traffic_is_not(read_capture_bytes):
    rng = random.Random(1)
    others = [pack_udp(rng.randbytes(rng.randrange(300)), (443, 50_000)) for _ in range(20_000)]
    others += [pack_udp(struct.pack("<IIQ", 4, 77, count) + bytes(48), (51_820, 51_820)) for count in range(20_000)]
    dis = [b"junk", pack_entity_state(length=0), STATE_1[:100], STATE_1 + STATE_2]
    packets = [*others, *(pack_udp(payload, (1, 62_040)) for payload in dis), pack_udp(STATE_2, (443, 50_000))]
    assert get_payloads(read_capture_bytes(pack_raw_ip_pcap(*map(pack_ipv4, packets)))) == [*dis, STATE_2]


@pytest.mark.parametrize("container", ["pcap", "pcapng"])
def test_a_truncated_file_yields_its_complete_packets_with_a_warning(read_capture_bytes, caplog, container):
    packet = pack_ipv4(pack_udp(STATE_1[:12]))
    if container == "pcap":
        header = pack_raw_ip_pcap()
        record = pack_raw_ip_pcap(packet)[24:]
    else:
        header = pack_section_header() + pack_interface_block(101)
        record = pack_enhanced_packet(0, 0, packet)
    for size in range(0, 2 * len(record) + 1, 2):
        caplog.clear()
        assert len(read_capture_bytes((header + record * 2)[: len(header) + size])) == size // len(record)
        assert ("is cut short after packet" in caplog.text) == bool(size % len(record))


def test_a_truncated_gzip_yields_its_leading_packets(read_capture_bytes, caplog):
    states = [pack_entity_state(number, location=(number / 7, 0, 0)) for number in range(2000)]
    gzipped = gzip.compress(pack_raw_ip_pcap(*(pack_ipv4(pack_udp(state)) for state in states)))
    actual = get_payloads(read_capture_bytes(gzipped[: len(gzipped) // 2]))
    assert len(actual) > 800 and actual == states[: len(actual)]
    assert "cut short" in caplog.text


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.booleans(), st.lists(st.tuples(st.integers(4, 330), st.integers(0, 255)), min_size=1, max_size=6))
def test_damage_is_never_an_exception(tmp_path_factory, is_pcap, damage):
    packets = [
        pack_ipv4(pack_udp(STATE_1[:20])),
        pack_ipv6(pack_udp(STATE_1[:20])),
        pack_ipv4(pack_udp(STATE_1[:16]), more=True),
        pack_ipv4(pack_udp(STATE_1)),
    ]
    pcapng = (
        pack_section_header()
        + pack_interface_block(101, resolution=6)
        + b"".join(pack_enhanced_packet(0, 5, packet) for packet in packets)
    )
    content = bytearray(pack_raw_ip_pcap(*packets) if is_pcap else pcapng)
    for offset, value in damage:
        content[offset] = value
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content)
    actual = list(read_datagrams(path))
    assert len(actual) <= 4 and all(datagram.payload in content for datagram in actual)


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "empty"), (b"hello", "not a pcap"), (gzip.compress(b"hi", mtime=0), "not a")]
)
def test_a_file_that_is_not_a_capture_raises_capture_error(read_capture_bytes, content, message):
    with pytest.raises(CaptureError, match=f"capture: .*{message}"):
        read_capture_bytes(content)


def test_memory_does_not_grow_with_the_file(tmp_path):
    def measure_peak_bytes(thousands):
        records = pack_raw_ip_pcap(*[pack_ipv4(pack_udp(STATE_3))] * 1000)
        path = tmp_path / "large"
        path.write_bytes(records + records[24:] * (thousands - 1))
        tracemalloc.start()
        try:
            assert sum(batch.size for batch in read_batches(path)) == thousands * 1000
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(64) < 1.1 * measure_peak_bytes(16)


def test_pdu_and_column_readers_skip_malformed_pdus_with_a_warning(tmp_path, caplog):
    path = write_capture(tmp_path / "capture", [(0, STATE_1 + STATE_2), (1, STATE_1[:50]), (2, STATE_3)])
    actual = [(time - EPOCH, type(pdu), pdu.entity_id.number) for time, pdu in read_pdus(path)]
    assert actual == [(0, EntityStatePdu, 1), (0, EntityStatePdu, 2), (2, EntityStatePdu, 3)]
    (states,) = read_entity_states(path)
    assert states.records["entity_id"][:, 2].tolist() == [1, 2, 3]
    assert states.geodetic == pytest.approx(np.zeros((3, 3)), abs=1e-6)
    assert caplog.text.count("bad PDUs left out: 1") == 2


def test_a_timeline_is_monotonic_despite_disorder_and_a_clock_reset():
    timeline = Timeline()
    assert timeline.compute_elapsed_s(np.array([100, 101, 100.75, 102])).tolist() == [0, 1, 1, 2]
    assert timeline.compute_elapsed_s(np.array([50.0, 51, 60])).tolist() == [2, 3, 12]
