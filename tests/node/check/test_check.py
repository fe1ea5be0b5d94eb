"""`check` reports each injected error, and nothing for valid traffic."""

import json
import math
import random
import socket
import struct

import pytest

from disworld.components import Settings, State
from disworld.node import MemoryNetwork, Node
from disworld.node.check import as_text, check_capture, senders
from disworld.node.check.finding_types import FindingType
from disworld.node.recording import recording
from disworld.protocol import (
    AcknowledgePdu,
    AggregateStatePdu,
    CommentPdu,
    DetonationPdu,
    FirePdu,
    SignalPdu,
    StopFreezePdu,
    StopFreezeRPdu,
    TransferOwnershipPdu,
    VariableDatum,
    encode,
)
from disworld.protocol.capture import reader
from support.captures import (
    DEACTIVATED,
    EARTH_RADIUS_M,
    pack_eastward_state,
    pack_entity_state,
    pack_ethernet,
    pack_ipv4,
    pack_pcap,
    pack_state_update,
    pack_udp,
    write_capture,
)
from support.commands import run_disworld, start_command, terminate_command
from support.ports import allocate_port
from support.prerequisites import get_data_path
from support.waiting import wait_until

HEARTBEAT_TIMES = range(0, 30, 5)
OTHER_HOST = ("192.0.2.9", 4000)
OTHER_PORT = ("192.0.2.1", 4001)
FIRE_FIELDS = {"firing_id": "1:2:1", "event_id": "1:2:7"}
REQUEST_FIELDS = {"originating_id": "1:2:0", "receiving_id": "3:4:0", "request_id": 8}
RESPONSE_FIELDS = {"originating_id": "3:4:0", "receiving_id": "1:2:0", "request_id": 8}
COMMENT = encode(CommentPdu(originating_id="1:2:0"))
SIGNAL = encode(SignalPdu(data=bytes(160)))
AGGREGATE = encode(AggregateStatePdu(variable_datums=[VariableDatum(1, bytes(8))]))


def build_heartbeats(**fields):
    return [(time, pack_entity_state(1, time, **fields)) for time in HEARTBEAT_TIMES]


def build_moving_states(times=HEARTBEAT_TIMES, clock=lambda time: time, east_m=lambda time: 10 * time, **fields):
    return [
        (time, pack_eastward_state(1, clock(time), location=(EARTH_RADIUS_M, east_m(time), 0), **fields))
        for time in times
    ]


def set_source(source, datagrams):
    return [(*datagram, source) for datagram in datagrams]


def build_rotating_states(rate):
    return [
        (time, pack_entity_state(1, time, angles=(time / 10, 0, 0), rates=(0, 0, rate), algorithm=3))
        for time in HEARTBEAT_TIMES
    ]


# The datagrams, and each finding with its count and first packet.
ERROR_CASES = {
    "cut off": ([*build_heartbeats(), (1, pack_entity_state(2)[:100])], {"wrong_length": (1, 2)}),
    "length too small": ([(0, pack_entity_state(length=7))], {"wrong_length": (1, 1)}),
    "length too large": ([(0, pack_entity_state(length=160) + bytes(16))], {"wrong_length": (1, 1)}),
    "long comment": ([(0, COMMENT[:9] + b"\x40" + COMMENT[10:] + bytes(32))], {"wrong_length": (1, 1)}),
    "zero length": (build_heartbeats(length=0), {"zero_length": (6, 1)}),
    "data length in bytes": ([(0, SIGNAL[:28] + (160).to_bytes(2) + SIGNAL[30:])], {"data_length_in_bytes": (1, 1)}),
    "datum length": (
        [(0, AGGREGATE[:140] + (128).to_bytes(4) + AGGREGATE[144:])],
        {"datum_length_with_header": (1, 1)},
    ),
    "always deactivated": (build_heartbeats(appearance=DEACTIVATED), {"always_deactivated": (1, 4)}),
    "ship on the ellipsoid": (build_heartbeats(type=(1, 3, 225, 1, 1, 0, 0)), {"ships_on_ellipsoid": (6, 1)}),
    "count": ([(0, pack_entity_state(parts=[(0, 0)], length=144)[:144])], {"malformed": (1, 1)}),
    "junk": ([*build_heartbeats(), (6, b"\x09" * 40), (7, b"")], {"malformed": (2, 3)}),
    "whole buffer": ([(0, pack_entity_state() + bytes(880))], {"trailing_bytes": (1, 1)}),
    "two hosts": (
        build_moving_states() + set_source(OTHER_HOST, build_moving_states(range(1, 30, 5))),
        {"duplicate_id": (10, 3), "sender_changed": (1, 2)},
    ),
    "two programs": (
        build_moving_states() + set_source(OTHER_PORT, build_moving_states([6, 7])),
        {"duplicate_id": (1, 5)},
    ),
    "behind a relay": (
        build_heartbeats()
        + [
            (time + 1, pack_entity_state(1, time, marking=b"U", location=(0, EARTH_RADIUS_M, 0)))
            for time in HEARTBEAT_TIMES
        ],
        {"duplicate_id": (10, 3)},
    ),
    "echo": (
        build_moving_states() + set_source(OTHER_HOST, build_moving_states(HEARTBEAT_TIMES[1:])),
        {"repeated": (5, 3)},
    ),
    "late": (build_moving_states([0, 5, 13, 18]), {"missed_heartbeat": (1, 3)}),
    "old and resting": (
        [(time, pack_entity_state(1, time, version=6)) for time in (0, 60)],
        {"missed_heartbeat": (1, 2)},
    ),
    "gone": ([*build_heartbeats(), (1, pack_eastward_state(2, 1))], {"vanished": (1, 2)}),
    "no timestamps": (build_moving_states(clock=lambda time: 0), {"clock_stalled": (5, 2)}),
    "set back": (build_moving_states(clock=lambda time: time - 565 if time > 12 else time), {"clock_jumped": (1, 4)}),
    "set forward": (
        build_moving_states(range(9), clock=lambda time: time + 3 if time > 4 else time),
        {"clock_jumped": (1, 6)},
    ),
    "half speed": (build_moving_states(clock=lambda time: time / 2), {"clock_rate": (5, 2)}),
    "swapped": ([*build_moving_states(), (5.1, pack_eastward_state(1, 4.9))], {"out_of_order": (1, 3)}),
    "teleport": (
        build_moving_states(east_m=lambda time: 10 * time + 8 if time > 12 else 10 * time),
        {"position_jump": (1, 4)},
    ),
    "every frame": (build_moving_states([tick / 30 for tick in range(60)]), {"too_many_pdus": (52, 9)}),
    "km/h": (build_moving_states(speed=36), {"velocity_mismatch": (4, 3), "position_jump": (5, 2)}),
    "north for east": (
        build_moving_states(velocity=(0, 0, 10)),
        {"velocity_mismatch": (4, 3), "position_jump": (5, 2)},
    ),
    "geodetic": (build_heartbeats(location=(39.8, -84.1, 250)), {"degrees_as_metres": (6, 1)}),
    "little-endian, read as tiny": (
        build_heartbeats(location=struct.unpack(">3d", struct.pack("<3d", 6378157, 120, 0))),
        {"wrong_byte_order": (6, 1)},
    ),
    "little-endian, read as huge": (
        build_heartbeats(location=struct.unpack(">3d", struct.pack("<3d", 4153622.1, -4153622.7, -2476719.3))),
        {"wrong_byte_order": (6, 1)},
    ),
    "local": (build_heartbeats(location=(1200, 300, 5)), {"inside_earth": (6, 1)}),
    "heading": (build_heartbeats(angles=(90, 0, 0)), {"degrees_as_radians": (6, 1)}),
    "yaw rate": (build_rotating_states(math.degrees(0.1)), {"degrees_as_radians": (5, 2)}),
    "nan": ([*build_heartbeats(), (1, pack_entity_state(1, 1, velocity=(math.nan, 0, 0)))], {"not_a_number": (1, 2)}),
    "vendor": ([(0, COMMENT[:2] + b"\xc8" + COMMENT[3:])], {"unknown_pdu_type": (1, 1)}),
    "unlisted": (build_heartbeats(type=(1, 1, 225, 251, 0, 0, 0)), {"unknown_entity_type": (6, 1)}),
    "shot": (
        [(0, encode(FirePdu(**FIRE_FIELDS))), (1, encode(DetonationPdu(event_id="1:2:8")))],
        {"fire_without_detonation": (1, 1)},
    ),
    "request": (
        [
            (0, encode(StopFreezePdu(**REQUEST_FIELDS))),
            (1, encode(AcknowledgePdu(**RESPONSE_FIELDS | {"receiving_id": "9:9:0"}))),
        ],
        {"unanswered_request": (1, 1)},
    ),
}

TRANSFER = encode(TransferOwnershipPdu(entity_id="1:2:1", **REQUEST_FIELDS))
VALID_CASES = {
    "steady": build_moving_states(),
    "across the hour": build_moving_states(clock=lambda time: time + 3590),
    "each second": build_moving_states(range(30)),
    "turning": build_rotating_states(0.1),
    "resting in version 7": [(time, pack_entity_state(1, time)) for time in (0, 60, 120)],
    "frozen": build_heartbeats(velocity=(50, 0, 0), appearance=1 << 21),
    "updates": [
        *build_moving_states([0]),
        *(
            (time, pack_state_update(1, time, (EARTH_RADIUS_M, 10 * time, 0), (0, 10, 0)))
            for time in HEARTBEAT_TIMES[1:]
        ),
    ],
    "deactivation with only an id": [
        *build_moving_states([0]),
        (0.01, pack_entity_state(1, 0, location=(0, 0, 0), appearance=DEACTIVATED)),
        *build_moving_states([40]),
    ],
    "restart": build_moving_states([0, 5]) + set_source(OTHER_PORT, build_moving_states([10, 15])),
    "two exercises": build_moving_states() + set_source(OTHER_HOST, build_heartbeats(exercise=2)),
    "there and back": [
        *build_moving_states([0, 5, 20]),
        *((6, TRANSFER), (6.1, encode(AcknowledgePdu(**RESPONSE_FIELDS)))),
        *set_source(OTHER_HOST, build_moving_states([10, 15])),
    ],
    "whole seconds": [(int(time), pack_eastward_state(1, time, 200)) for time in (0.9, 5.95, 11.0, 11.8, 16.7)],
    "answered": [(0, encode(StopFreezePdu(**REQUEST_FIELDS))), (1, encode(AcknowledgePdu(**RESPONSE_FIELDS)))],
    "needs no answer": [(0, encode(StopFreezeRPdu(reliability=1, **REQUEST_FIELDS)))],
    "detonated": [(0, encode(FirePdu(**FIRE_FIELDS))), (1, encode(DetonationPdu(**FIRE_FIELDS)))],
    "still flying": [(0, encode(FirePdu(range_m=3000, velocity_ecef_mps=(300, 0, 0), **FIRE_FIELDS))), (5, COMMENT)],
    "missile in flight": [(0, encode(FirePdu(munition_id="1:2:1", **FIRE_FIELDS))), *build_moving_states()],
    "bundled": [(0, encode(StopFreezeRPdu(reliability=1)) + COMMENT + pack_entity_state())],
}


def count_findings(report):
    counts = {}
    for finding in (finding for sender in report.senders for finding in sender.findings):
        count, first = counts.get(finding.code, (0, math.inf))
        counts[finding.code] = count + finding.count, min(first, finding.first_packet)
    return counts


@pytest.fixture(params=[1 << 20, 500], ids=["one batch", "many batches"])
def check_datagrams(request, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", request.param)
    return lambda datagrams, **settings: check_capture(
        write_capture(tmp_path / "capture", datagrams), Settings(**settings)
    )


@pytest.mark.parametrize("name", ERROR_CASES)
def test_only_the_injected_error_is_reported(check_datagrams, name):
    datagrams, expected = ERROR_CASES[name]
    report = check_datagrams(datagrams)
    assert count_findings(report) == expected
    length_errors = {"wrong_length", "zero_length", "data_length_in_bytes", "datum_length_with_header"}
    assert bool(report.errors) == bool(expected.keys() & {"malformed", "duplicate_id", *length_errors})
    assert all(f"[{code}]" in as_text(report) for code in expected)


def test_every_finding_type_has_a_case():
    covered_codes = {code for _, expected in ERROR_CASES.values() for code in expected}
    assert covered_codes | {"snapped"} == {finding_type.name.lower() for finding_type in FindingType}


@pytest.mark.parametrize("name", VALID_CASES)
def test_good_traffic_has_no_findings(check_datagrams, name):
    assert count_findings(check_datagrams(VALID_CASES[name])) == {}


def test_a_short_snap_length_is_not_a_sender_error(tmp_path):
    path = tmp_path / "capture"
    path.write_bytes(pack_pcap([(0, pack_ethernet(pack_ipv4(pack_udp(pack_entity_state())))[:96])]))
    report = check_capture(path)
    assert count_findings(report) == {"snapped": (1, 1)} and not report.errors and "snap length" in report.notes[0]


def test_agreed_values_and_the_exercise_are_respected(check_datagrams):
    assert count_findings(check_datagrams(ERROR_CASES["late"][0], heartbeat=10)) == {}
    assert count_findings(check_datagrams(ERROR_CASES["teleport"][0], position_threshold=10)) == {}
    assert (
        count_findings(check_datagrams(build_heartbeats() + build_heartbeats(exercise=2, length=0), exercise=1)) == {}
    )


def test_the_summary_and_the_grouping_by_sender(check_datagrams):
    others = [(time / 2, pack_entity_state(2, time / 2, application=(3, 4), length=0), OTHER_HOST) for time in range(2)]
    report = check_datagrams([*build_heartbeats(), *others, (25, COMMENT + COMMENT), (3, b"junk")])
    summary = report.summary
    size = 8 * 144 + 64 + 4
    assert (summary.datagrams, summary.pdus, summary.entities, summary.senders, summary.bytes) == (10, 10, 2, 2, size)
    assert (summary.pdus_per_s, summary.bits_per_s, summary.peak_pdus_per_s) == (0.4, size * 8 / 25, 3)
    assert [(entry.pdu, entry.count) for entry in summary.pdu_types] == [("entity_state", 8), ("comment", 2)]
    grouped = [
        (sender.host, sender.application, sender.pdus, [finding.code for finding in sender.findings])
        for sender in report.senders
    ]
    assert grouped == [("192.0.2.1", "1:2", 8, ["malformed"]), ("192.0.2.9", "3:4", 2, ["zero_length"])]


def test_random_input_keeps_the_sender_table_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(senders, "MAX_SENDERS", 50)
    rng = random.Random(3)
    datagrams = []
    for time in range(3000):
        header = bytes([rng.choice([5, 6, 7]), 1, rng.choice([1, 1, 67, rng.randrange(80)]), 1])
        entity = bytes([0, rng.randrange(60), 0, 1, 0, 1, 1, 0])
        datagrams.append((time / 100, header + rng.randbytes(4) + b"\0\x90\0\0" + entity + rng.randbytes(124)))
    report = check_capture(write_capture(tmp_path / "capture", datagrams))
    assert report.summary.pdus == 3000 and len(report.senders) == 50
    assert "counted as one" in as_text(report)


def test_max_entities_bounds_the_tracked_entities(tmp_path):
    path = write_capture(
        tmp_path / "capture",
        [(0, pack_entity_state(number)) for number in range(1, 41)] + [(1, pack_entity_state(1, 1))],
    )
    assert check_capture(path).notes == []
    (note,) = check_capture(path, Settings(max_entities=20)).notes
    assert "--max-entities" in note


def test_our_own_entities_have_no_findings_through_a_jittery_network(tmp_path):
    network = MemoryNetwork(delay_s=0.02, jitter_s=0.08, seed=1)
    path = tmp_path / "capture"
    with Node(transport=network.transport()) as sender, Node(transport=network.transport()) as listener:
        jet = sender.spawn(type="1.2.225.1.3.3.0", lat_deg=40, lon_deg=-84, alt_m=5000, speed_mps=250)
        sender.spawn(type="1.1.225.1.1.3.0", lat_deg=40, lon_deg=-84)
        with recording(listener, path):
            for tick in range(600):
                jet[State].set(heading_deg=30 * math.sin(tick / 100), speed_mps=250)
                sender.step(tick / 20)
                listener.step(tick / 20)
    report = check_capture(path)
    assert report.summary.pdus > 15 and count_findings(report) == {}


@pytest.mark.parametrize(
    ("name", "errors", "warning"),
    [
        ("vrforces-v7-turn", {"wrong_length": (1, 155)}, "missed_heartbeat"),
        ("vrforces-v7-drive", {}, "too_many_pdus"),
        ("vrforces-v5-engagement", {}, "position_jump"),
        ("disco-v6-ten-minutes", {}, "velocity_mismatch"),
        ("x3d-v6-local-coordinates", {}, "inside_earth"),
        ("opendis7-zero-lengths", {"zero_length": (72, 1), "malformed": (1, 63)}, "inside_earth"),
    ],
)
def test_known_findings_of_third_party_captures(name, errors, warning):
    counts = count_findings(check_capture(get_data_path(f"captures/exercises/{name}.pcap")))
    assert {code: value for code, value in counts.items() if FindingType[code.upper()].severity == "error"} == errors
    assert warning in counts


def test_warnings_exit_0_and_errors_1(tmp_path):
    text = run_disworld("check", write_capture(tmp_path / "late", ERROR_CASES["late"][0])).stdout
    assert "missed heartbeat [missed_heartbeat]: once, in packet 3" in text and text.endswith("0 errors, 1 warning\n")
    report = json.loads(
        run_disworld("check", write_capture(tmp_path / "zero", build_heartbeats(length=0)), "--json", status=1).stdout
    )
    assert report["errors"] == 1 and report["senders"][0]["findings"][0]["count"] == 6


def test_a_capture_without_pdus_of_the_exercise_exits_1(tmp_path):
    result = run_disworld("check", write_capture(tmp_path / "in", build_heartbeats()), "--exercise", 9, status=1)
    assert result.stderr == "disworld: no DIS PDU of the exercise was found, so nothing was checked\n"


def test_a_live_check_reports_when_it_is_stopped(tmp_path):
    port = allocate_port()
    path = tmp_path / "capture"
    with (
        start_command("check", "--json", "--listen", f"127.0.0.1:{port}", "--record", path) as process,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer,
    ):
        for payload in (pack_entity_state(1), pack_entity_state(2, angles=(90, 0, 0))):
            peer.sendto(payload, ("127.0.0.1", port))
        wait_until(lambda: path.stat().st_size >= 500)
        (sender,) = json.loads(terminate_command(process)[0])["senders"]
    assert [(finding["code"], finding["first_packet"]) for finding in sender["findings"]] == [("degrees_as_radians", 2)]
