"""open-dis and KDIS logs through the capture reader. The writers here follow those projects' recorders."""

import base64
import gzip
import json
import os
import random
import struct
from datetime import UTC, datetime

import pytest

from disworld.components import Transport
from disworld.node.replay import Playback, Player
from disworld.node.replay.capture_index import CaptureIndex
from disworld.protocol import decode
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.capture import CaptureError, read_batches, read_datagrams, read_pdus, reader
from support.captures import pack_eastward_state, pack_entity_state, read_tshark_fields
from support.commands import run_disworld
from support.prerequisites import get_data_path, posix_only

HEADER = "# Start, ENCODING_PLAINTEXT, [PduRecorder] 20210314_090000, DIS capture file, a.dislog\n"
START_TIME = datetime(2021, 3, 14, 9, tzinfo=UTC).timestamp()
RECORDS = [(time, pack_eastward_state(1 + time % 2, time, marking=b"\x0b\xc8")) for time in range(6)]
PAYLOADS = [payload for _, payload in RECORDS]


def pack_time(time):
    return struct.pack(">q", round(time * 1e9))


def format_signed(data, separator=","):
    return separator.join(map(str, struct.unpack(f"{len(data)}b", data)))


def format_base64(data):
    return base64.b64encode(data).decode()


def format_kdis_record(time, payload):
    return f"{time}\n" + "".join(f"{'0' * (byte < 10)}{byte:x} " for byte in payload)


RECORD_FORMATTERS = {
    "brackets": lambda time, payload: f"[{format_signed(pack_time(time))}],[{format_signed(payload)}]",
    "spaces": lambda time, payload: f"[{format_signed(pack_time(time), ', ')}],[{format_signed(payload, ', ')}] # A, 1",
    "csv": lambda time, payload: f"# DisPduType 01 ENTITY_STATE, 1\n{format_signed(pack_time(time) + payload)}",
    "base64": lambda time, payload: format_base64(pack_time(time) + payload),
    "base64 parts": lambda time, payload: f"{format_base64(pack_time(time))},{format_base64(payload)}",
    "kdis": format_kdis_record,
}
all_text_forms = pytest.mark.parametrize("form", RECORD_FORMATTERS)


def format_log(form, records=RECORDS):
    return "".join(RECORD_FORMATTERS[form](*record) + "\n" for record in records)


def transcode_datagram(payload):
    """Return what open-dis writes in its binary form: the whole array of a UTF-8 decoder's buffer."""
    text = payload.decode(errors="replace")
    return (text + "\0" * (len(payload) - len(text.encode("utf-16-le")) // 2)).encode()


@pytest.fixture
def read_log(tmp_path):
    def read_content(content):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        warnings = []
        datagrams = Datagrams.join(list(read_batches(path, warn=warnings.append)))
        return list(zip(datagrams.times.tolist(), datagrams.to_payloads(), strict=True)), "\n".join(warnings)

    return read_content


def get_payloads(records):
    return [payload for _, payload in records]


@pytest.mark.parametrize(("name", "start_time"), [("opendis-plaintext.dislog", START_TIME), ("kdis.log", 0)])
def test_the_sample_logs_hold_three_states(name, start_time):
    pdus = read_pdus(get_data_path(f"cases/captures/{name}"))
    rows = [(time - start_time, str(pdu.entity_id), pdu.location_ecef_m[1]) for time, pdu in pdus]
    assert rows == [(0, "9:1:1", 0), (1, "9:1:1", 10), (2, "9:1:1", 20)]


@all_text_forms
def test_real_traffic_equals_what_tshark_reads(read_log, form, vrforces_records):
    assert read_log(format_log(form, vrforces_records)) == (vrforces_records, "")


@pytest.fixture(scope="module")
def vrforces_records():
    path = get_data_path("captures/exercises/vrforces-v5-engagement.pcap")
    rows = read_tshark_fields(path, "frame.time_relative", "udp.payload")
    return [(float(time), bytes.fromhex(payload)) for time, payload in rows]


@all_text_forms
@pytest.mark.parametrize(
    "encode_text",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: gzip.compress(text.replace("\n", "\n\n").encode()),
    ],
    ids=["windows", "utf-16", "gzip"],
)
def test_encodings_and_chunk_boundaries_change_nothing(read_log, monkeypatch, form, encode_text):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 1501)
    assert read_log(encode_text(format_log(form))) == (RECORDS, "")


def test_each_header_dates_its_records_and_a_first_time_of_day_is_zero(read_log):
    records = [(9 * 3600.5, PAYLOADS[0]), (0.25, PAYLOADS[1])]
    text = HEADER + format_log("csv", records) + HEADER.replace("090000", "090010") + format_log("base64", records)
    assert [time - START_TIME for time, _ in read_log(text)[0]] == [0, 0.25, 10, 10.25]


def test_colour_codes_are_ignored(read_log):
    header = HEADER.replace("Start", "\x1b[1mStart\x1b[m\x1b[K").replace(
        "20210314_090000", "\x1b[0;34m20210314_090000\x1b[0m"
    )
    records = [(START_TIME + time, payload) for time, payload in RECORDS]
    assert read_log(header + format_log("base64").replace("\n", "\x1b[0m\n")) == (records, "")


@pytest.mark.parametrize("date", ["14 March 2021", "20211314_090000"])
def test_an_unreadable_date_is_reported(read_log, date):
    records, warnings = read_log(HEADER.replace("20210314_090000", date) + format_log("csv"))
    assert records == RECORDS
    assert "skipped: 1, first line 1" in warnings


def test_the_markers_of_old_versions_are_comments(read_log):
    text = f"!Begin!Beginning of DIS capture file, a.\n{format_log('base64 parts')}!End!End of DIS capture file, a."
    assert read_log(text) == (RECORDS, "")


@all_text_forms
def test_a_truncated_log_gives_its_whole_records(read_log, form):
    text = format_log(form, RECORDS[:3])
    last_start = len(format_log(form, RECORDS[:2]))
    for size in random.Random(1).sample(range(last_start + 14, len(text) - 12), 8):
        records, warnings = read_log(text[:size])
        assert records == RECORDS[:2]
        assert "cut short after packet 2" in warnings
    assert read_log(text[:-1]) == (RECORDS[:3], "")


def test_a_last_byte_that_may_lack_digits_is_not_accepted(read_log):
    records, warnings = read_log(format_log("csv", [RECORDS[0], (1, PAYLOADS[1][:-1] + b"\x7b")])[:-2])
    assert records == RECORDS[:1]
    assert "cut short" in warnings


@all_text_forms
def test_an_invalid_line_is_skipped_and_reported(read_log, form):
    valid_text = format_log(form, RECORDS[:2])
    records, warnings = read_log(valid_text + "7,300 \x1b\n" + format_log(form, RECORDS[2:]))
    assert records == RECORDS
    assert f"skipped: 1, first line {len(valid_text.splitlines()) + 1}" in warnings
    assert warnings.isprintable()


@pytest.mark.parametrize(("text", "limit"), [("0," * 300_000, "500,000 characters"), ("\n" * 100_009, "100,000 lines")])
def test_a_limit_ends_the_reading(read_log, text, limit):
    with pytest.raises(CaptureError, match=limit):
        read_log(HEADER + text)
    records, warnings = read_log(format_log("csv") + text)
    assert records == RECORDS
    assert limit in warnings


@pytest.mark.parametrize("content", ["1,2,3\n" * 9, "07 01 01 01 " * 9 + "\n", b"\7" + bytes(99)])
def test_an_unknown_format_is_refused_with_the_known_ones(read_log, content):
    with pytest.raises(CaptureError, match=r"pcap, pcapng, .*binary.*plain text or base64.*KDIS"):
        read_log(content)


def test_a_binary_log_is_timed_by_each_senders_timestamps(read_log):
    payloads = [
        pack_entity_state(1, time + 3598 * application, application=(1, application))
        for time in range(1000)
        for application in (1, 2)
    ]
    records, warnings = read_log(gzip.compress(b"".join(payloads)))
    assert (get_payloads(records), warnings) == (payloads, "")
    assert [time for time, _ in records] == pytest.approx([index // 2 for index in range(2000)], abs=1e-5)


def test_a_binary_log_with_zero_lengths_is_split_by_layout(read_log, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 5001)
    path = get_data_path("captures/exercises/opendis7-zero-lengths.pcap")
    payloads = [datagram.payload for datagram in read_datagrams(path)] * 40
    assert get_payloads(read_log(b"".join(payloads))[0]) == payloads


def test_a_damaged_binary_log_gives_its_whole_pdus(read_log):
    pieces = [PAYLOADS[0], b"garbage" * 3, PAYLOADS[1], PAYLOADS[2][:50], PAYLOADS[3], PAYLOADS[4][:-1]]
    records, warnings = read_log(b"".join(pieces))
    assert get_payloads(records) == [PAYLOADS[0], PAYLOADS[1], PAYLOADS[3]]
    assert "skipped: 71" in warnings
    assert "cut short after packet 3" in warnings


def test_pdus_that_open_dis_corrupted_are_skipped(read_log):
    intact = pack_entity_state(location=(2, 0, 0), angles=(0, 0, 0), type=(1,) * 7)
    late = intact[:7] + b"\x80" + intact[8:]
    records, warnings = read_log(b"".join(map(transcode_datagram, [intact, *PAYLOADS, late, intact])))
    assert get_payloads(records) == [intact, intact[:7] + b"\xff" + intact[8:], intact]
    assert "skipped: 6; kept with a wrong timestamp: 1" in warnings


def test_dump_reads_a_small_binary_log_as_packets(tmp_path):
    path = tmp_path / "a.dislog"
    path.write_bytes(b"".join(PAYLOADS))
    lines = map(json.loads, run_disworld("dump", "--times", path).stdout.splitlines())
    assert [(line["packet"], round(line["time"])) for line in lines] == [(time + 1, time) for time in range(6)]


@posix_only
def test_replay_seeks_in_a_piped_log():
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(write_descriptor, "w") as pipe:
        pipe.write(format_log("kdis"))
    transport = Transport()
    payloads = []
    transport.add_tap(lambda datagrams, is_sent: payloads.extend(datagrams.to_payloads()))
    with os.fdopen(read_descriptor):
        Player(f"/dev/fd/{read_descriptor}", transport, Playback(start_s=3.5)).run()
    assert [round(next(decode(payload)).location_ecef_m[1]) for payload in payloads] == [35, 35, 40, 50]


def test_the_index_of_view_spans_a_log(tmp_path):
    path = tmp_path / "a.dislog"
    path.write_text(HEADER + format_log("base64"))
    index = CaptureIndex(path)
    assert index.duration_s == pytest.approx(5, abs=1e-3)
    index.close()
