"""The event log and the counts by side, against the report, live and for a whole capture."""

import random
from contextlib import closing

import pytest

from disworld.components import Settings
from disworld.node.analysis import history_builder
from disworld.node.analysis.events import EventKind
from disworld.node.analysis.history_builder import HistoryBuilder
from disworld.node.replay.capture_index import CaptureIndex
from disworld.node.replay.timeouts import EntityTimeouts
from disworld.node.report import ReportAccumulator, read_report
from disworld.protocol import DataPdu, StopFreezePdu, encode
from disworld.protocol.bulk.datagrams import Datagrams
from support.captures import DEACTIVATED, pack_entity_state
from support.prerequisites import get_data_path
from support.warfare import pack_collision, pack_comment, pack_detonation, pack_fire, to_location

DESTROYED = 3 << 3
RECORDINGS = ("captures/exercises/vrforces-v5-engagement.pcap", "cases/captures/mixr-v6-air-combat.pcap")


def pack_state(time_s, number, appearance=0, east_m=0.0, **fields):
    defaults = {"location": to_location(east_m), "marking": b"E%d" % number, "force": 1 + number % 2}
    return time_s, pack_entity_state(number, time_s, appearance=appearance, **defaults | fields)


def to_datagrams(timed_payloads):
    times_s, payloads = zip(*sorted(timed_payloads, key=lambda item: item[0]), strict=True)
    return Datagrams.from_payloads(payloads, times_s)


def analyze_live(datagrams, end_s, interval_s=1.0, timeouts=None):
    """Return the accumulator and the history after updates at each `interval_s` until `end_s`."""
    accumulator = ReportAccumulator(timeouts or EntityTimeouts(Settings()))
    builder = HistoryBuilder(accumulator, is_live=True)
    start = 0
    for step in range(1, int(end_s / interval_s) + 2):
        now_s = min(step * interval_s, end_s)
        end = int(datagrams.times.searchsorted(now_s, "right"))
        accumulator.add_datagrams(datagrams.select(slice(start, end)))
        accumulator.now_s = now_s
        history = builder.update_history()
        start = end
    return accumulator, history


def analyze_capture(datagrams, timeouts=None):
    accumulator = ReportAccumulator(timeouts or EntityTimeouts(Settings()))
    accumulator.add_datagrams(datagrams)
    return accumulator, HistoryBuilder(accumulator, is_live=False).update_history()


def assert_equals_report(history, report):
    statuses = {status.side: status for status in history.forces.get_statuses(report.summary.duration_s)}
    for total in report.sides:
        strength = getattr(report.strength[-1], total.side)
        assert statuses.pop(total.side)[1:] == (strength, total.losses, total.kills, total.shots)
    assert not any(any(status[1:]) for status in statuses.values())
    assert [(event.time_s, event.text) for event in history.kills.events] == [
        (kill.time_s, f"{kill.victim_marking} destroyed" + (f" by {kill.killer_marking}" if kill.killer_side else ""))
        for kill in report.kills
    ]


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_counts_and_kills_of_a_recording_equal_those_of_the_report(name):
    path = get_data_path(name)
    report = read_report(path)
    assert len(report.kills) == 3
    with closing(CaptureIndex(path)) as capture:
        datagrams = capture.get_datagrams(0, len(capture.times_s))
    _, history = analyze_capture(datagrams, capture.timeouts)
    assert_equals_report(history, report)
    for sample in report.strength:
        statuses = history.forces.get_statuses(sample.time_s + 1e-6)
        assert [status.strength for status in statuses] == [getattr(sample, status.side) for status in statuses]
    assert_equals_report(analyze_live(datagrams, capture.duration_s, 2.0, capture.timeouts)[1], report)


@pytest.mark.parametrize("seed", range(2))
def test_a_live_history_equals_the_report_of_a_random_battle(seed):
    generator = random.Random(seed)
    payloads = [pack_state(70, 99), *(pack_state(0, number) for number in range(1, 16))]
    for event_number in range(1, 120):
        time_s = generator.uniform(0, 60)
        shooter, target = generator.sample(range(1, 16), 2)
        payloads += [
            pack_state(time_s, shooter, generator.choice([0, 0, 0, DEACTIVATED])),
            pack_state(time_s + 0.01, target, east_m=1000),
            (time_s + 0.1, pack_fire(time_s + 0.1, shooter, target, event=event_number)),
            (time_s + 1, pack_detonation(time_s + 1, shooter, target, event=event_number)),
            pack_state(time_s + generator.uniform(0.8, 2), target, generator.choice([0, DESTROYED]), east_m=1000),
        ]
    datagrams = to_datagrams(payloads)
    report = analyze_capture(datagrams)[0].build_report()
    assert len(report.kills) > 10
    assert_equals_report(analyze_live(datagrams, 70, generator.uniform(1, 3))[1], report)


def test_each_kind_of_event_has_its_time_text_and_location():
    stop = StopFreezePdu(originating_id="9:9:0", receiving_id="65535:65535:65535", reason=1, version=7, exercise=1)
    payloads = [
        pack_state(0, 1, east_m=10),
        pack_state(0.5, 2, east_m=1000),
        (1, pack_fire(1, 1, 2, east_m=20)),
        (2, pack_detonation(2, 1, 2)),
        pack_state(2.5, 2, DESTROYED, east_m=1001),
        (3, pack_comment(3, 1, "Well\nhit " + "x" * 5000)),
        (4, encode(stop)),
        (4.5, pack_collision(4.5, 1, 2)),
        pack_state(5, 1, DEACTIVATED, east_m=30),
        pack_state(200, 3),
    ]
    _, history = analyze_capture(to_datagrams(payloads))
    assert [(event.time_s, event.text[:30], event.location_ecef_m) for event in history.log.events[:-1]] == [
        (0, "E1 joins", to_location(10)),
        (0.5, "E2 joins", to_location(1000)),
        (1, "E1 fires at E2", to_location(20)),
        (2.5, "E2 destroyed by E1", to_location(1001)),
        (3, "Well\nhit " + "x" * 21, None),
        (4, "Stop/Freeze from 9:9:0", None),
        (4.5, "E1 collides with E2", None),
        (5, "E1 leaves", to_location(30)),
        (146.5, "E2 times out", to_location(1001)),
    ]
    assert max(len(event.text) for event in history.log.events) == 400


def test_mass_joins_and_a_machine_gun_take_few_rows():
    payloads = [pack_state(number / 2000, number) for number in range(1, 3001)]
    payloads += [(2 + index / 100, pack_fire(2 + index / 100, 1, 2, event=index + 1)) for index in range(300)]
    payloads.append(pack_state(3, 2, DESTROYED))
    _, history = analyze_live(to_datagrams(payloads), 6)
    assert [(event.text, event.count) for event in history.log.events[8:]] == [
        ("2,992 more entities join", 2992),
        ("E1 fires at E2", 300),
        ("E2 destroyed", 1),
    ]


def test_a_live_row_counts_the_data_pdus_of_later_updates():
    pdus = [DataPdu(originating_id="9:9:0", request_id=number, version=7, exercise=1) for number in range(30)]
    _, history = analyze_live(to_datagrams((pdu.request_id / 2, encode(pdu)) for pdu in pdus), 20)
    assert [(event.text, event.count) for event in history.log.events] == [("Data from 9:9:0", 30)]


def test_a_long_live_run_retains_a_bounded_number_of_records_and_its_totals(monkeypatch):
    monkeypatch.setattr(history_builder, "_MAX_RETAINED_RECORDS", 10)
    monkeypatch.setattr(history_builder, "_MAX_LIVE_EVENTS", 20)
    payloads = [pack_state(time_s, 1) for time_s in range(0, 600, 60)]
    for number in range(2, 400, 2):
        time_s = number * 1.5
        payloads += [
            pack_state(time_s, number, east_m=1000),
            (time_s + 1, pack_fire(time_s + 1, 1, number, event=number)),
            (time_s + 2, pack_detonation(time_s + 2, 1, number, event=number)),
            pack_state(time_s + 2.1, number, DESTROYED, east_m=1000),
            pack_state(time_s + 2.5, number, DESTROYED | DEACTIVATED, east_m=1000),
        ]
    accumulator, history = analyze_live(to_datagrams(payloads), 610, 11.0)
    friendly, opposing, *_ = history.forces.get_statuses(610)
    assert (friendly[1:], opposing[1:]) == ((0, 199, 0, 0), (1, 0, 199, 199))
    assert max(len(accumulator.lifetimes.records), len(accumulator.shots.shots)) < 20
    assert len(history.log.select_kinds(frozenset([EventKind.SHOT])).events) == 20
    assert history.kills.events[-1].text == "E398 destroyed by E1"
