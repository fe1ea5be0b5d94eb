"""`merge_captures` keeps each transmission once, on the first recorder's clock."""

import random
import struct
from collections import Counter
from itertools import pairwise

import pytest

from disworld.node.editing import TimeRange, alignment, cut_capture, duplicates, merge_captures
from disworld.protocol.capture import read_datagrams
from disworld.protocol.filters import Filter
from support.captures import (
    EPOCH,
    pack_eastward_state,
    pack_entity_state,
    pack_ethernet,
    pack_fragments,
    pack_frame,
    pack_ipv4,
    pack_udp,
    read_dpkt_packets,
    read_tshark_packets,
    write_capture,
    write_packets,
)
from support.prerequisites import get_data_path

REAL_CAPTURES = [
    "captures/exercises/disco-v6-ten-minutes.pcap",
    "captures/exercises/fragments-ethernet.pcapng",
    "captures/exercises/fragments-linux-any.pcap",
    "captures/exercises/opendis7-all-types.pcap",
    "captures/exercises/opendis7-zero-lengths.pcap",
    "captures/exercises/vrforces-v5-engagement.pcap",
    "captures/exercises/vrforces-v7-drive.pcap",
    "captures/exercises/vrforces-v7-turn.pcap",
    "captures/exercises/x3d-v6-local-coordinates.pcap",
    "cases/captures/disco-v6-always-deactivated.pcap",
    "cases/captures/mixr-v6-air-combat.pcap",
]
HEARTBEAT = pack_entity_state(99)


def build_traffic(duration_s, interval_s=0.25):
    """Return the (time, payload) of moving entities, and of one that repeats its heartbeat byte for byte."""
    times = [number * interval_s for number in range(int(duration_s / interval_s))]
    traffic = [(time, pack_eastward_state(number % 3, time)) for number, time in enumerate(times)]
    return sorted(traffic + [(time + 0.01, HEARTBEAT) for time in times[::8]])


def simulate_recorder(path, traffic, to_clock_time=float, *, loss=0.0, jitter_s=0.0):
    """Write what a recorder receives of `traffic`, and return that part of it."""
    generator = random.Random(path.name)
    received = [item for item in traffic if generator.random() >= loss]
    times = [to_clock_time(time + generator.uniform(0, jitter_s)) for time, _ in received]
    write_packets(path, [(time, pack_frame(payload)) for time, (_, payload) in zip(times, received, strict=True)])
    return received


def assert_traffic(path, expected, tolerance_s):
    """Assert that the capture is sorted, and has exactly the (time, payload) of `expected`."""
    packets = read_dpkt_packets(path)
    assert [time for time, _ in packets] == sorted(time for time, _ in packets)
    actual = sorted((frame[42:], time / 1e6 - EPOCH) for time, frame in packets)
    expected = sorted((payload, time) for time, payload in expected)
    assert [payload for payload, _ in actual] == [payload for payload, _ in expected]
    assert [time for _, time in actual] == pytest.approx([time for _, time in expected], abs=tolerance_s)


def cut_pieces(path, directory, time_ranges):
    paths = [directory / f"piece{number}.pcapng" for number in range(len(time_ranges))]
    for piece_path, bounds in zip(paths, time_ranges, strict=True):
        cut_capture(path, piece_path, TimeRange(*bounds))
    return paths


@pytest.mark.parametrize("overlap", [0, 0.1])
@pytest.mark.parametrize("name", REAL_CAPTURES)
def test_the_pieces_of_a_real_capture_merge_into_the_same_packets(tmp_path, name, overlap):
    path = get_data_path(name)
    expected = read_dpkt_packets(path)
    duration_s = max((expected[-1][0] - expected[0][0]) / 1e6, 1)
    generator = random.Random(name)
    bounds = [0, *sorted(generator.uniform(0, duration_s) for _ in range(4)), duration_s + 1]
    pieces = cut_pieces(path, tmp_path, [(start, end + overlap * duration_s) for start, end in pairwise(bounds)])
    merge_captures(pieces, tmp_path / "out.pcapng")
    assert read_dpkt_packets(tmp_path / "out.pcapng") == expected
    if not overlap and ("fragments" in name or "engagement" in name):  # tshark is slow to start
        assert read_tshark_packets(tmp_path / "out.pcapng") == read_tshark_packets(path)


@pytest.mark.parametrize("name", [name for name in REAL_CAPTURES if "fragments" not in name])
def test_a_real_capture_is_recognised_an_hour_later(tmp_path, name):
    traffic = [(datagram.time, datagram.payload) for datagram in read_datagrams(get_data_path(name))]
    traffic = [(time - traffic[0][0], payload) for time, payload in traffic]
    first = write_capture(tmp_path / "a.pcap", traffic)
    second = write_capture(tmp_path / "b.pcap", [(time + 3600.25, payload) for time, payload in traffic])
    _, merged = merge_captures([first, second], tmp_path / "out.pcap")
    assert merged.clock.offset_s == pytest.approx(3600.25, abs=1e-5)
    assert read_dpkt_packets(tmp_path / "out.pcap") == read_dpkt_packets(first)


def test_pieces_by_filter_merge_into_the_same_packets(tmp_path):
    path = get_data_path("captures/exercises/vrforces-v5-engagement.pcap")
    cut_capture(path, tmp_path / "states.pcap", None, Filter.of(pdu="1,2"))
    cut_capture(path, tmp_path / "others.pcap", None, Filter.of(pdu=range(2, 73)))
    merge_captures([tmp_path / "states.pcap", tmp_path / "others.pcap"], tmp_path / "out.pcap")
    assert sorted(read_dpkt_packets(tmp_path / "out.pcap")) == sorted(read_dpkt_packets(path))


def test_real_recordings_with_different_link_layers_are_the_same_traffic(tmp_path):
    paths = [get_data_path(name) for name in REAL_CAPTURES if "fragments" in name]
    merge_captures(paths, tmp_path / "out.pcapng")
    first, second = (Counter(datagram.payload for datagram in read_datagrams(path)) for path in paths)
    assert Counter(datagram.payload for datagram in read_datagrams(tmp_path / "out.pcapng")) == first | second


@pytest.mark.parametrize("piece_s", [5, 10])
@pytest.mark.parametrize("moving_count", [0, 30])
def test_repeated_heartbeats_in_pieces_are_not_taken_for_a_clock_offset(tmp_path, piece_s, moving_count):
    traffic = [(start + n / 10, pack_entity_state(n, n)) for start in range(0, 30, 5) for n in range(10, 15)]
    traffic += [(time, pack_eastward_state(1, time)) for time in range(moving_count)]
    path = write_capture(tmp_path / "in.pcap", traffic)
    pieces = cut_pieces(path, tmp_path, list(pairwise(range(0, 31, piece_s))))
    merge_captures(pieces[::-1], tmp_path / "out.pcap")
    assert read_dpkt_packets(tmp_path / "out.pcap") == read_dpkt_packets(path)


@pytest.mark.parametrize("time_ranges", [[(0, 1), (1, 3)], [(0, 1.02), (0.98, 3)]])
def test_a_repeat_across_a_cut_stays(tmp_path, time_ranges):
    traffic = [(time, pack_eastward_state(1, time)) for time in (0, 0.99, 1.01, 2)]
    path = write_capture(tmp_path / "in.pcap", traffic + [(time, HEARTBEAT) for time in (0.979, 0.999, 1, 1.021)])
    merge_captures(cut_pieces(path, tmp_path, time_ranges), tmp_path / "out.pcap")
    assert read_dpkt_packets(tmp_path / "out.pcap") == read_dpkt_packets(path)


@pytest.mark.parametrize(
    ("offset_s", "drift_ppm"),
    [(0.02, 0), (-2.5, 0), (300, 0), (-3 * 3600, 0), (86_400 * 400, 0), (1, 200), (-3600, -80)],
)
def test_an_offset_and_a_drift_are_found_and_corrected(tmp_path, offset_s, drift_ppm):
    traffic = build_traffic(1200, 2)
    paths = [tmp_path / "a.pcap", tmp_path / "b.pcap"]
    first = simulate_recorder(paths[0], traffic[:400], loss=0.1)
    second = simulate_recorder(
        paths[1], traffic, lambda time: offset_s + time * (1 + drift_ppm / 1e6), loss=0.1, jitter_s=0.002
    )
    _, merged = merge_captures(paths, tmp_path / "out.pcapng")
    assert_traffic(tmp_path / "out.pcapng", {*first, *second}, 0.003)
    assert merged.clock.offset_s == pytest.approx(offset_s, abs=0.002)
    assert merged.clock.drift_ppm == pytest.approx(drift_ppm, abs=1)
    assert merged.duplicate_count == len(set(first) & set(second))


def test_a_drift_that_changes_is_followed(tmp_path):
    traffic = build_traffic(3000, 2)
    simulate_recorder(tmp_path / "a.pcap", traffic[::2])
    simulate_recorder(tmp_path / "b.pcap", traffic, lambda time: time + 2e-4 * abs(time - 1500))
    merge_captures([tmp_path / "a.pcap", tmp_path / "b.pcap"], tmp_path / "out.pcap")
    assert_traffic(tmp_path / "out.pcap", traffic, 0.03)


@pytest.mark.parametrize("step_s", [3600, -20, 2])
def test_a_clock_step_is_found_and_corrected(tmp_path, step_s):
    traffic = build_traffic(100)
    simulate_recorder(tmp_path / "a.pcap", [item for item in traffic if not 45 < item[0] < 55])
    simulate_recorder(tmp_path / "b.pcap", traffic, lambda time: time + 7 + (step_s if time >= 50 else 0))
    _, merged = merge_captures([tmp_path / "a.pcap", tmp_path / "b.pcap"], tmp_path / "out.pcap")
    assert_traffic(tmp_path / "out.pcap", traffic, 1e-5)
    assert merged.clock.steps == ((1 + sum(time < 50 for time, _ in traffic), pytest.approx(step_s)),)


@pytest.mark.parametrize("step_s", [600, -20])
def test_a_step_of_the_reference_clock_leaves_no_duplicates(tmp_path, step_s):
    traffic = build_traffic(100)
    simulate_recorder(tmp_path / "a.pcap", traffic, lambda time: time + (step_s if time >= 50 else 0))
    simulate_recorder(tmp_path / "b.pcap", traffic, jitter_s=0.002)
    merge_captures([tmp_path / "a.pcap", tmp_path / "b.pcap"], tmp_path / "out.pcap")
    assert read_dpkt_packets(tmp_path / "out.pcap") == sorted(read_dpkt_packets(tmp_path / "a.pcap"))


def test_a_recorder_with_whole_seconds_is_matched(tmp_path):
    traffic = build_traffic(60, 0.05)
    simulate_recorder(tmp_path / "a.pcap", traffic)
    simulate_recorder(tmp_path / "b.pcap", traffic, lambda time: int(time + 100.3))
    _, merged = merge_captures([tmp_path / "a.pcap", tmp_path / "b.pcap"], tmp_path / "out.pcap")
    assert (merged.duplicate_count, merged.clock.steps) == (len(traffic), ())


@pytest.mark.parametrize("latency_s", [0.04, 0.3])
def test_recorders_at_either_end_of_a_slow_link_are_matched(tmp_path, latency_s):
    traffic = [(number / 10, pack_eastward_state(int(number % 7 == 0), number / 10)) for number in range(300)]
    paths = []
    for site, offset_s in enumerate([0, 500]):
        received = [(time + offset_s + latency_s * (payload[17] != site), payload) for time, payload in traffic]
        paths.append(write_capture(tmp_path / f"{site}.pcap", received))
    merge_captures(paths, tmp_path / "out.pcap")
    assert read_dpkt_packets(tmp_path / "out.pcap") == read_dpkt_packets(paths[0])


@pytest.mark.parametrize("seed", range(3))
def test_three_recorders_align_through_each_other_with_samples_and_partitions(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(alignment, "_MAX_SAMPLE_COUNT", 400)
    monkeypatch.setattr(duplicates, "_PARTITION_RECORD_COUNT", 200)
    generator = random.Random(seed)
    traffic = build_traffic(200)
    paths = [tmp_path / f"{name}{seed}.pcap" for name in "abc"]
    received = set(simulate_recorder(paths[0], traffic[:400], loss=0.2))
    for path, part in zip(paths[1:], (traffic[500:], traffic[200:700]), strict=True):
        offset_s = generator.uniform(-5000, 5000)
        received.update(simulate_recorder(path, part, offset_s.__add__, loss=0.2, jitter_s=0.004))
    results = merge_captures(paths, tmp_path / "out.pcapng")
    assert_traffic(tmp_path / "out.pcapng", received, 0.006)
    assert [result.reference_path for result in results] == [None, paths[0], paths[0]]


@pytest.mark.parametrize(
    ("first_times", "second_times", "expected_times"),
    [
        ([5, 5.0001], [5.001, 5.0011], [5, 5.0001]),
        ([5] * 4, [5.001] * 6, [5] * 4 + [5.001] * 2),
        ([5.01], [5, 5.01], [5, 5.01]),
        ([5], [6], [5, 6]),
        ([], [5, 5], [5, 5]),
    ],
)
def test_a_datagram_that_was_sent_again_stays(tmp_path, first_times, second_times, expected_times):
    shared = [(time, pack_eastward_state(1, time)) for time in range(12)]
    delayed = [(time + 0.0002, payload) for time, payload in shared]
    paths = [
        write_capture(tmp_path / "a.pcap", shared + [(time, HEARTBEAT) for time in first_times]),
        write_capture(tmp_path / "b.pcap", delayed + [(time, HEARTBEAT) for time in second_times]),
    ]
    merge_captures(paths, tmp_path / "out.pcap")
    assert_traffic(tmp_path / "out.pcap", shared + [(time, HEARTBEAT) for time in expected_times], 1e-6)


@pytest.mark.parametrize("interval_s", [0.001, 0.2])
def test_a_payload_that_overfills_a_partition_is_paired_in_windows(tmp_path, monkeypatch, interval_s):
    monkeypatch.setattr(duplicates, "_PARTITION_RECORD_COUNT", 100)
    monkeypatch.setattr(duplicates, "_MAX_WINDOW_RECORD_COUNT", 200)
    traffic = [(number * interval_s, HEARTBEAT) for number in range(500)]
    traffic = sorted(traffic + [(time / 4, pack_eastward_state(1, time)) for time in range(400)])
    paths = [tmp_path / f"{name}.pcap" for name in "abc"]
    for path in paths:
        simulate_recorder(path, traffic, jitter_s=0.0008)
    merge_captures(paths, tmp_path / "out.pcap")
    assert sorted(read_dpkt_packets(tmp_path / "out.pcap")) == sorted(read_dpkt_packets(paths[0]))


def test_too_many_copies_at_one_time_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "_PARTITION_RECORD_COUNT", 100)
    monkeypatch.setattr(duplicates, "_MAX_WINDOW_RECORD_COUNT", 200)
    path = write_capture(tmp_path / "in.pcap", [(0, HEARTBEAT)] * 150)
    with pytest.raises(ValueError, match="about 300 copies of one payload at one time"):
        merge_captures([path, path], tmp_path / "out.pcap")


def test_headers_and_fragmentation_do_not_hide_a_duplicate(tmp_path):
    payloads = [pack_eastward_state(1, time) for time in range(6)]
    tcp_packet = pack_ipv4(b"\1" * 20, protocol=6)
    arp_message = bytes(range(1, 29))
    ethernet = [(time, frame) for time, payload in enumerate(payloads[:4]) for frame in pack_fragments(payload, time)]
    ethernet += [(3.5, pack_ethernet(tcp_packet, [0x8100])), (3.6, bytes(12) + b"\x08\x06" + arp_message + bytes(18))]

    def pack_routed_packet(packet):
        return struct.pack(">14xH", 0x0800) + packet[:8] + b"\x3c" + packet[9:]  # Linux cooked, with a TTL of 60

    cooked = [(t, pack_routed_packet(pack_ipv4(pack_udp(payload), "10.0.0.9"))) for t, payload in enumerate(payloads)]
    cooked += [(3.5, pack_routed_packet(tcp_packet)), (3.6, struct.pack(">14xH", 0x0806) + arp_message)]
    paths = [
        write_packets(tmp_path / "a.pcap", ethernet),
        write_packets(tmp_path / "b.pcap", [(time + 60, packet) for time, packet in sorted(cooked)], link=113),
    ]
    results = merge_captures(paths, tmp_path / "ab.pcapng")
    assert results[1].duplicate_count == 6
    assert [datagram.payload for datagram in read_datagrams(tmp_path / "ab.pcapng")] == payloads
    assert merge_captures(paths[::-1], tmp_path / "ba.pcapng")[1].duplicate_count == len(ethernet)


def test_unrelated_captures_of_several_batches_are_interleaved_unchanged(tmp_path):
    paths = []
    for number in range(3):
        traffic = [(time + number / 4, pack_entity_state(number, time) + bytes(30_000)) for time in range(150)]
        paths.append(write_capture(tmp_path / f"{number}.pcap", traffic))
    paths.append(write_packets(tmp_path / "empty.pcap", []))
    results = merge_captures(paths, tmp_path / "out.pcap")
    assert read_dpkt_packets(tmp_path / "out.pcap") == sorted(
        item for path in paths for item in read_dpkt_packets(path)
    )
    assert [result.clock for result in results] == [None] * 4


def test_an_invalid_date_is_kept_in_its_position(tmp_path):
    frames = [pack_frame(pack_entity_state(number)) for number in range(5)]
    path = write_packets(tmp_path / "in.pcap", zip([0, 1, -EPOCH, 3, 4], frames, strict=True))
    merge_captures([path, path], tmp_path / "out.pcap")
    assert read_dpkt_packets(tmp_path / "out.pcap") == read_dpkt_packets(path)
