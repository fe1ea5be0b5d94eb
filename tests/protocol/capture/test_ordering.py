"""Every reader gets a capture's packets in order of time, however Wireshark's tools have combined them."""

import gzip
import random
import subprocess

import pytest

from disworld.node.check import check_capture
from disworld.protocol.capture import ordering, read_batches, read_datagrams, reader
from support.captures import (
    EPOCH,
    pack_eastward_state,
    pack_entity_state,
    pack_ethernet,
    pack_ipv4,
    pack_pcap,
    pack_udp,
    write_capture,
)
from support.prerequisites import get_data_path, posix_only, require_program


def write_in_file_order(path, datagrams):
    """Write pairs of time since 1970 and payload, unsorted."""
    path.write_bytes(pack_pcap((time, pack_ethernet(pack_ipv4(pack_udp(payload)))) for time, payload in datagrams))
    return path


def read_with_warnings(path):
    warnings = []
    batches = list(read_batches(path, warn=warnings.append))
    return [(datagram.time, datagram.payload) for batch in batches for datagram in batch.iter_datagrams()], warnings


def read_through_pipe(path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as process:
        return read_with_warnings(f"/dev/fd/{process.stdout.fileno()}")


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 3000)
    monkeypatch.setattr(reader, "_PIPE_LOOKAHEAD_BYTES", 12_000)
    monkeypatch.setattr(ordering, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(ordering, "_MERGE_STEP_BYTES", 1500)
    monkeypatch.setattr(ordering, "_MAX_IN_MEMORY_BYTES", 4000)


@pytest.mark.parametrize("file_format", ["pcap", "pcapng"])
def test_appended_files_read_as_reordercap_sorts_them(tmp_path, small_buffers, file_format):
    original = get_data_path("cases/captures/mixr-v6-air-combat.pcap")
    subprocess.run([require_program("editcap"), "-t", "-7.25", original, tmp_path / "shifted"], check=True)
    merge_command = [
        require_program("mergecap"),
        "-a",
        "-F",
        file_format,
        "-w",
        tmp_path / "appended",
        original,
        tmp_path / "shifted",
    ]
    subprocess.run(merge_command, check=True)
    subprocess.run(
        [require_program("reordercap"), tmp_path / "appended", tmp_path / "sorted"], check=True, capture_output=True
    )
    datagrams, warnings = read_with_warnings(tmp_path / "appended")
    assert (datagrams, []) == read_with_warnings(tmp_path / "sorted")
    assert len(datagrams) == 2 * 277
    assert len(warnings) == 1
    assert "have been sorted by time" in warnings[0]


@pytest.mark.parametrize("seed", range(12))
def test_any_disorder_gives_a_stable_sort(tmp_path, small_buffers, seed):
    rng = random.Random(seed)
    spread_s = rng.choice([1, 5, 100])
    datagrams = [(EPOCH + index // 8 + rng.randrange(spread_s), pack_entity_state(index)) for index in range(300)]
    path = write_in_file_order(tmp_path / "capture", datagrams)
    if seed % 2:
        path.write_bytes(gzip.compress(path.read_bytes()))
    assert read_with_warnings(path)[0] == sorted(datagrams, key=lambda datagram: datagram[0])


def create_interleaved_streams():
    """Return two senders' states for 60 s, the second's written 1.5 s late."""
    return [
        (EPOCH + time_s, pack_eastward_state(1, time_s, application=(1, application)))
        for tick in range(124)
        for application, time_s in ((1, tick / 2), (2, tick / 2 - 1.5))
        if 0 <= time_s <= 60
    ]


def test_interleaved_streams_keep_their_duration_and_cause_no_findings(tmp_path):
    report = check_capture(write_in_file_order(tmp_path / "capture", create_interleaved_streams()))
    assert report.summary.duration_s == 60
    assert [sender.findings for sender in report.senders] == [[], []]
    assert "by up to 1.5 s" in report.notes[0]


@posix_only
def test_a_pipe_is_sorted_within_its_lookahead_and_reports_the_rest(tmp_path, small_buffers):
    streams = create_interleaved_streams()
    datagrams, _ = read_through_pipe(write_in_file_order(tmp_path / "near", streams))
    assert datagrams == sorted(streams, key=lambda datagram: datagram[0])

    datagrams, warnings = read_through_pipe(write_in_file_order(tmp_path / "far", streams * 2))
    assert sorted(datagrams) == sorted(streams * 2)
    assert "save the capture to a file" in warnings[-1]


@pytest.mark.parametrize("wrong_time", [0, 12.5, 2**32 - 1])
@pytest.mark.parametrize("index", [0, 14, 15, 39])
def test_one_wrong_date_takes_the_time_of_its_neighbour(tmp_path, small_buffers, index, wrong_time):
    datagrams = [(EPOCH + number, pack_entity_state(number)) for number in range(40)]
    expected = list(datagrams)
    expected[index] = (EPOCH + abs(index - 1), pack_entity_state(index))
    datagrams[index] = (wrong_time, pack_entity_state(index))
    actual, (warning,) = read_with_warnings(write_in_file_order(tmp_path / "capture", datagrams))
    assert actual == expected
    assert f"over ten years from the rest: 1, first packet {index + 1}" in warning


def test_a_recording_from_an_unset_clock_keeps_its_timing(tmp_path):
    times = [*range(10), *(EPOCH + second for second in range(30))]
    datagrams, (warning,) = read_with_warnings(
        write_in_file_order(tmp_path / "capture", [(time, pack_entity_state()) for time in times])
    )
    assert [time for time, _ in datagrams] == times
    assert "ends with packet 11" in warning


def test_real_gaps_are_kept_and_reported(tmp_path, caplog):
    times = [0, 60, 7260, 7300, 8000, 9000, 10_000, 11_000]
    path = write_capture(tmp_path / "capture", [(time, pack_entity_state()) for time in times])
    assert [datagram.time - EPOCH for datagram in read_datagrams(path)] == times
    assert "a gap of 7,200 s (2:00:00) with no DIS ends with packet 3, at 7260 s" in caplog.messages[0]
    assert "further gaps of over 120 s: 2" in caplog.messages[3]


@pytest.mark.parametrize("file_format", ["pcap", "pcapng"])
def test_a_payload_that_looks_like_records_is_not_read_as_records(tmp_path, file_format):
    def convert(name, payloads):
        path = write_capture(tmp_path / name, list(enumerate(payloads)))
        subprocess.run([require_program("editcap"), "-F", file_format, path, path.with_suffix(".out")], check=True)
        return path.with_suffix(".out")

    inner = convert("inner", [pack_entity_state(number) for number in range(8)]).read_bytes()
    payloads = [
        *[pack_entity_state()] * 6,
        *(bytes(padding) + inner for padding in range(4)),
        *[pack_entity_state(2)] * 6,
    ]
    assert [datagram.payload for datagram in read_datagrams(convert("outer", payloads))] == payloads
