"""`cut_capture` copies the selected packets exactly, as dpkt and tshark read them."""

import gzip
import math
import struct

import pytest

from disworld.node.editing import TimeRange, cut_capture
from disworld.protocol.capture import CaptureError, read_datagrams
from disworld.protocol.filters import Filter
from support.captures import (
    EPOCH,
    pack_enhanced_packet,
    pack_entity_state,
    pack_ethernet,
    pack_fragments,
    pack_frame,
    pack_interface_block,
    pack_ipv4,
    pack_ipv6,
    pack_pcapng_block,
    pack_section_header,
    pack_state_update,
    pack_udp,
    read_dpkt_packets,
    read_tshark_fields,
    read_tshark_packets,
    write_packets,
)
from support.prerequisites import get_data_path

TCP_FRAME = pack_ethernet(pack_ipv4(bytes(20), protocol=6))
DNS_FRAME = pack_ethernet(pack_ipv4(pack_udp(b"\xff" * 30, (5000, 53))))
STATE_FRAMES = [pack_frame(pack_entity_state(number)) for number in range(8)]


@pytest.fixture
def cut_frames(tmp_path):
    """Cut a pcap of (seconds, frame), and return the frames of the output."""

    def cut(packets, *arguments):
        cut_capture(write_packets(tmp_path / "in.pcap", packets), tmp_path / "out.pcapng", *arguments, overwrite=True)
        return [frame for _, frame in read_dpkt_packets(tmp_path / "out.pcapng")]

    return cut


def test_the_range_is_half_open_and_counts_from_the_first_dis_datagram(cut_frames):
    packets = [(-5, TCP_FRAME), *((0.3 + number / 10, frame) for number, frame in enumerate(STATE_FRAMES))]
    assert cut_frames(packets, TimeRange(0.2, 0.5)) == STATE_FRAMES[2:5]
    assert cut_frames(packets, TimeRange(0, 0.2)) == [TCP_FRAME, *STATE_FRAMES[:2]]
    assert cut_frames(packets, TimeRange(10)) == []


def test_other_traffic_is_kept_only_without_a_filter(cut_frames):
    frames = [STATE_FRAMES[1], TCP_FRAME, DNS_FRAME, pack_frame(b"malformed")]
    assert cut_frames(enumerate(frames)) == frames
    assert cut_frames(enumerate(frames), None, Filter.of(exercise=1)) == frames[:1]
    assert cut_frames(enumerate([TCP_FRAME, DNS_FRAME]), TimeRange(1)) == [DNS_FRAME]


def test_a_bundle_is_kept_whole_if_one_pdu_passes(tmp_path):
    bundles = [pack_frame(pack_entity_state(1) + pack_entity_state(number)) for number in (2, 3)]
    path = write_packets(tmp_path / "in.pcap", enumerate(bundles))
    assert cut_capture(path, tmp_path / "out.pcap", None, Filter.of(entity="1:2:3")) == (2, 1, 1)
    assert read_dpkt_packets(tmp_path / "out.pcap") == read_dpkt_packets(path)[1:]


def test_fragments_stay_together_at_the_time_of_the_last(cut_frames):
    first = pack_fragments(pack_entity_state(1), 1)
    second = pack_fragments(pack_entity_state(2), 2)[::-1]
    orphan = pack_fragments(pack_entity_state(1), 3)[0]
    frames = [STATE_FRAMES[7], first[0], second[0], first[1], second[1], first[2], orphan, second[2]]
    assert cut_frames(enumerate(frames), None, Filter.of(entity="1:2:1")) == first
    assert cut_frames(enumerate(frames), TimeRange(0, 6)) == [STATE_FRAMES[7], *first]
    assert cut_frames(enumerate(frames), TimeRange(6)) == [*second[:2], orphan, second[2]]


def test_fragments_stay_together_across_batches(cut_frames):
    fragments = pack_fragments(pack_entity_state(1), 1)
    frames = [fragments[0], *[TCP_FRAME + bytes(60_000)] * 40, *fragments[1:]]
    assert cut_frames([(0, frame) for frame in frames], None, Filter.of(entity="1:2:1")) == fragments


def test_an_interface_may_appear_in_a_later_batch(tmp_path):
    blocks = [pack_section_header(), pack_interface_block(1)]
    blocks += [pack_enhanced_packet(0, 10**15, STATE_FRAMES[1] + bytes(60_000))] * 40
    blocks += [pack_interface_block(101), pack_enhanced_packet(1, 10**15, STATE_FRAMES[1][14:])]
    (tmp_path / "in.pcapng").write_bytes(b"".join(blocks))
    assert cut_capture(tmp_path / "in.pcapng", tmp_path / "out.pcapng", None, Filter.of(force=1)) == (41, 41, 0)
    assert len(list(read_datagrams(tmp_path / "out.pcapng"))) == 41


def test_a_filter_keeps_an_invalid_date_and_may_select_nothing(tmp_path):
    path = write_packets(tmp_path / "in.pcap", zip([0, 1, -EPOCH, 3, 4], STATE_FRAMES, strict=False))
    for force, expected in ((1, read_dpkt_packets(path)), (2, [])):
        cut_capture(path, tmp_path / "out.pcap", None, Filter.of(force=force), overwrite=True)
        assert read_dpkt_packets(tmp_path / "out.pcap") == expected


def test_the_filter_knows_states_from_before_the_start_and_later_in_the_file(cut_frames):
    updates = [pack_frame(pack_state_update(number, 5, (0, 0, 0))) for number in (1, 2)]
    states = [pack_frame(pack_entity_state(force, force=force)) for force in (1, 2)]
    packets = [(5, updates[0]), (5, updates[1]), (0, states[0]), (0, states[1])]
    assert cut_frames(packets, TimeRange(1), Filter.of(force=2)) == updates[1:]


def test_the_order_survives_a_clock_that_was_set_back(cut_frames):
    times = [10, 11, 12, 13, 10.5, 11.5, -EPOCH, 12.5]
    expected = [STATE_FRAMES[index] for index in (1, 5, 6)]
    assert cut_frames(zip(times, STATE_FRAMES, strict=True), TimeRange(1, 2)) == expected


@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_interfaces_exact_times_sizes_and_options_survive(tmp_path, byte_order):
    seconds = int(EPOCH)
    packet = pack_ipv6(pack_udp(pack_entity_state()))
    options = struct.pack(byte_order + "HH3sxHHI4x", 1, 3, b"abc", 2, 4, 2)
    snapped = struct.pack(byte_order + "5I", 0, *divmod(seconds * 10**6, 1 << 32), 100, 186) + STATE_FRAMES[1][:100]
    path = tmp_path / "in.pcapng"
    blocks = [
        pack_section_header(byte_order),
        pack_interface_block(1, byte_order),
        pack_interface_block(101, byte_order, resolution=9),
        pack_interface_block(147, byte_order, resolution=0x8A, offset_s=seconds),
        pack_pcapng_block(6, snapped + options, byte_order),
        pack_enhanced_packet(1, seconds * 10**9 + 123_456_789, packet, byte_order),
        pack_enhanced_packet(2, 1536, b"unsupported", byte_order),
        pack_section_header(),
        pack_interface_block(229),
        pack_enhanced_packet(0, (seconds + 2) * 10**6, packet),
    ]
    path.write_bytes(b"".join(blocks))
    output_path = tmp_path / "out.pcapng"
    cut_capture(path, output_path)
    assert read_tshark_packets(output_path) == read_tshark_packets(path)
    fields = read_tshark_fields(output_path, "frame.interface_id", "frame.comment", "frame.packet_flags_direction")
    assert fields == [["0", "abc", "0x00000002"], ["1", "", ""], ["2", "", ""], ["3", "", ""]]
    with pytest.raises(ValueError, match=r"one link type, but the packets have \[1, 101, 147, 229\]"):
        cut_capture(path, tmp_path / "out.pcap")
    assert not (tmp_path / "out.pcap").exists()


def test_picoseconds_and_simple_packets_get_nanosecond_times(tmp_path):
    blocks = [
        pack_section_header(),
        pack_interface_block(1, resolution=12, offset_s=1000),
        pack_enhanced_packet(0, 5_000_001_000_999, STATE_FRAMES[0]),
        pack_pcapng_block(3, struct.pack("<I", len(STATE_FRAMES[1])) + STATE_FRAMES[1]),
    ]
    (tmp_path / "in.pcapng").write_bytes(b"".join(blocks))
    cut_capture(tmp_path / "in.pcapng", tmp_path / "out.pcap")
    assert read_dpkt_packets(tmp_path / "out.pcap") == [(1_005_000_001, frame) for frame in STATE_FRAMES[:2]]


@pytest.mark.parametrize("pdu_filter", [None, Filter.of(force=1)])
def test_a_truncated_gzipped_file_gives_its_whole_packets(tmp_path, caplog, pdu_filter):
    path = write_packets(tmp_path / "in.pcap", enumerate(STATE_FRAMES))
    expected = read_dpkt_packets(path)[:-1]
    path.write_bytes(gzip.compress(path.read_bytes()[:-10]))
    cut_capture(path, tmp_path / "out.pcap.gz", None, pdu_filter)
    (tmp_path / "out.pcap").write_bytes(gzip.decompress((tmp_path / "out.pcap.gz").read_bytes()))
    assert read_dpkt_packets(tmp_path / "out.pcap") == expected
    assert caplog.text.count("is cut short after packet 7") == 1


def test_a_filter_selects_the_same_packets_as_tshark(tmp_path):
    path = get_data_path("captures/exercises/vrforces-v5-engagement.pcap")
    cut_capture(path, tmp_path / "out.pcapng", TimeRange(20), Filter.of(pdu="fire,detonation"))
    fields = ("frame.time_epoch", "ip.src", "udp.srcport", "udp.payload")
    options = ("-d", "udp.port==1-65535,dis", "-Y", "dis.pdu_type in {2,3} && frame.time_relative >= 20")
    expected = read_tshark_fields(path, *fields, options=options)
    assert expected and read_tshark_fields(tmp_path / "out.pcapng", *fields) == expected


@pytest.mark.parametrize("name", ["kdis.log", "opendis-plaintext.dislog"])
def test_a_log_is_cut_as_synthesised_packets(tmp_path, name):
    path = get_data_path(f"cases/captures/{name}")
    cut_capture(path, tmp_path / "out.pcapng")
    assert list(read_datagrams(tmp_path / "out.pcapng")) == list(read_datagrams(path)) != []


def test_a_failure_leaves_the_existing_output(tmp_path):
    (tmp_path / "in.pcap").write_bytes(b"\1\2\3 not a capture")
    (tmp_path / "out.pcap").write_text("earlier")
    with pytest.raises(CaptureError):
        cut_capture(tmp_path / "in.pcap", tmp_path / "out.pcap", overwrite=True)
    assert (tmp_path / "out.pcap").read_text() == "earlier"


@pytest.mark.parametrize("bounds", [(-1, 5), (math.nan, 5), (0, math.nan), (5, 5), (math.inf, math.inf)])
def test_an_invalid_range_is_refused(bounds):
    with pytest.raises(ValueError, match=r"(start|end) must be"):
        TimeRange(*bounds)
