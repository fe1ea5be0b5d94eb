"""The rules of the report, on PDUs that are packed from the standard's layouts."""

import math
import random

import msgspec
import numpy as np
import pytest

from disworld.components import Settings
from disworld.node.analysis import timeline, tracks
from disworld.node.replay.timeouts import EntityTimeouts
from disworld.node.report import ReportAccumulator
from disworld.protocol import DataPdu, StartResumePdu, StopFreezePdu, encode
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.filters import Filter
from support.captures import DEACTIVATED, pack_eastward_state, pack_entity_state, pack_state_update
from support.warfare import SABOT, SHELL, pack_collision, pack_comment, pack_detonation, pack_fire, to_location

DAMAGED = 2 << 3
DESTROYED = 3 << 3
VICTIM = 9


def at(time, pack, *arguments, **fields):
    """Return a timed datagram, from a packer whose first parameter is the time."""
    return time, pack(time, *arguments, **fields)


def pack_state(time, number, appearance=0, **fields):
    defaults = {"location": to_location(0), "marking": b"E%d" % number}
    if number == VICTIM:
        defaults |= {"location": to_location(1000), "force": 2}
    return pack_entity_state(number, time, appearance=appearance, **defaults | fields)


def accumulate(datagrams, batch_size=10_000, pdu_filter=None):
    accumulator = ReportAccumulator(EntityTimeouts(Settings()), pdu_filter)
    datagrams = sorted(datagrams, key=lambda datagram: datagram[0])
    for start in range(0, len(datagrams), batch_size):
        times, payloads = zip(*datagrams[start : start + batch_size], strict=True)
        accumulator.add_datagrams(Datagrams.from_payloads(payloads, times))
    return accumulator


def build_report(*datagrams, **options):
    return accumulate(datagrams, **options).build_report()


def build_kill_report(*causes, **options):
    """Return the report in which `VICTIM`, 1,000 m east of entities 1 and 2, is destroyed at 10 s."""
    states = [at(0, pack_state, number) for number in (1, 2, VICTIM)]
    return build_report(*states, *causes, at(10, pack_state, VICTIM, DESTROYED), **options)


def test_a_shot_has_its_shooter_target_munition_range_flight_time_and_result():
    report = build_kill_report(at(8.5, pack_fire, 1, VICTIM), at(10, pack_detonation, 1, VICTIM))
    (shot,) = report.shots
    assert (shot.shooter, shot.shooter_marking, shot.target, shot.target_side) == ("1:2:1", "E1", "1:2:9", "opposing")
    assert (shot.munition_name, shot.range_m, shot.flight_s) == ("M829 APFSDS-T", 1000, 1.5)
    assert (shot.result, shot.is_hit, shot.kills) == ("Entity Impact", True, 1)
    assert shot.detonation_position.lon_deg == pytest.approx(math.degrees(math.atan(1000 / 6_378_137)), abs=1e-7)
    assert [(kill.killer, kill.shot_index) for kill in report.kills] == [("1:2:1", 0)]
    assert [msgspec.structs.astuple(total) for total in report.sides] == [
        ("friendly", 2, 0, 2, 1, 1, 1),
        ("opposing", 1, 1, 0, 0, 0, 0),
    ]


SHOT_CASES = {
    "two shooters use one event id": (
        [at(0, pack_fire, 1, 9), at(1, pack_fire, 2, 9), at(2, pack_detonation, 2, 9), at(5, pack_detonation, 1, 9)],
        [("1:2:1", 5, 1), ("1:2:2", 1, 1)],
    ),
    "no event ids": (
        [at(time, pack_fire, 1, 9, event=0) for time in (0, 1)]
        + [at(time, pack_detonation, 1, 9, event=0) for time in (3, 4.5)],
        [("1:2:1", 3, 1), ("1:2:1", 3.5, 1)],
    ),
    "no event ids, and another munition type": (
        [at(0, pack_fire, 1, 9, event=0), at(1, pack_detonation, 1, 9, event=0, type=SHELL)],
        [("1:2:1", None, 0), ("1:2:1", None, 1)],
    ),
    "munition ids, and new event ids for the detonations": (
        [at(time, pack_fire, 1, 9, event=time, munition=50 + time) for time in (1, 2)]
        + [at(4, pack_detonation, 1, 9, event=3, munition=52), at(6, pack_detonation, 1, 9, event=4, munition=51)],
        [("1:2:1", 5, 1), ("1:2:1", 2, 1)],
    ),
    "a detonation with no firing id": ([at(0, pack_fire, 1, 9), at(2, pack_detonation, 0, 9)], [("1:2:1", 2, 1)]),
    "a burst": (
        [at(0, pack_fire, 1, 9), at(1, pack_detonation, 1, 0, result=3, east_m=990), at(2, pack_detonation, 1, 9)],
        [("1:2:1", 2, 2)],
    ),
    "duplicates": (
        [at(0, pack_fire, 1, 9), (0.5, pack_fire(0, 1, 9)), at(1, pack_detonation, 1, 9), at(1, pack_detonation, 1, 9)],
        [("1:2:1", 1, 1)],
    ),
    "an event id that is used again": (
        [at(time, pack_fire, 1, 9) for time in (0, 20)] + [at(time, pack_detonation, 1, 9) for time in (1, 22)],
        [("1:2:1", 1, 1), ("1:2:1", 2, 1)],
    ),
    "a detonation that overtakes its fire": (
        [at(0, pack_detonation, 1, 9), at(0.01, pack_fire, 1, 9)],
        [("1:2:1", 0, 1)],
    ),
    "a mine": ([at(0, pack_detonation, 0, 9)], [(None, None, 1)]),
    "a detonation after the longest flight": (
        [at(0, pack_fire, 1, 9), at(1000, pack_detonation, 1, 9)],
        [("1:2:1", None, 0), ("1:2:1", None, 1)],
    ),
}


@pytest.mark.parametrize("case", SHOT_CASES)
def test_detonations_are_joined_to_their_fires(case):
    datagrams, expected = SHOT_CASES[case]
    assert [(shot.shooter, shot.flight_s, shot.detonations) for shot in build_report(*datagrams).shots] == expected


def test_non_finite_numbers_give_no_range_or_position():
    fire = at(0, pack_fire, 1, 9, east_m=math.nan, range_m=math.inf)
    (shot,) = build_report(fire, at(1, pack_detonation, 1, 9, east_m=1e300)).shots
    assert (shot.range_m, shot.fire_position, shot.detonation_position, shot.flight_s) == (None, None, None, 1)


NO_KILLER = ("unknown", "none")
KILL_CASES = {
    "no detonation": ([], NO_KILLER),
    "a fire alone": ([at(9, pack_fire, 1, VICTIM)], NO_KILLER),
    "a hit": ([at(9.9, pack_detonation, 1, VICTIM)], ("1:2:1", "hit")),
    "a hit that the next heartbeat reports": ([at(5.1, pack_detonation, 1, VICTIM)], ("1:2:1", "hit")),
    "a hit that is recorded just after": ([at(10.05, pack_detonation, 1, VICTIM)], ("1:2:1", "hit")),
    "a hit long before": ([at(2, pack_detonation, 1, VICTIM)], NO_KILLER),
    "a hit that was survived": ([at(6, pack_detonation, 1, VICTIM), at(9, pack_state, VICTIM)], NO_KILLER),
    "a hit on the wreck": ([at(11, pack_detonation, 1, VICTIM)], NO_KILLER),
    "a hit with no shooter": ([at(10, pack_detonation, 0, VICTIM)], ("unknown", "hit")),
    "a hit on a neighbour": ([at(10, pack_detonation, 1, 8, east_m=1005)], NO_KILLER),
    "a dud": ([at(10, pack_detonation, 1, VICTIM, result=6)], NO_KILLER),
    "smoke": ([at(10, pack_detonation, 1, 0, result=3, type=SHELL, warhead=2000)], NO_KILLER),
    "a distant miss that names it": ([at(10, pack_detonation, 1, VICTIM, result=3, east_m=800)], NO_KILLER),
    "its own explosion": ([at(10, pack_detonation, VICTIM, 0, result=5, status=2 << 4)], NO_KILLER),
    "a shell within its blast": (
        [at(10, pack_detonation, 1, 0, result=3, type=SHELL, east_m=1030)],
        ("1:2:1", "nearby detonation"),
    ),
    "a round with no blast, as near": ([at(10, pack_detonation, 1, 0, result=3, type=SABOT, east_m=1030)], NO_KILLER),
    "two hits at once": (
        [at(9.8, pack_detonation, 1, VICTIM), at(9.9, pack_detonation, 2, VICTIM)],
        ("unknown", "ambiguous"),
    ),
    "two hits in turn": ([at(7, pack_detonation, 1, VICTIM), at(9.9, pack_detonation, 2, VICTIM)], ("1:2:2", "hit")),
    "two hits with damage between": (
        [
            at(9.7, pack_detonation, 1, VICTIM),
            at(9.8, pack_state, VICTIM, DAMAGED),
            at(9.9, pack_detonation, 2, VICTIM),
        ],
        ("1:2:2", "hit"),
    ),
    "a hit, and another's shell later": (
        [at(8.5, pack_detonation, 1, VICTIM), at(10, pack_detonation, 2, 0, result=3, type=SHELL)],
        ("unknown", "ambiguous"),
    ),
    "a collision": ([at(10, pack_collision, 2, VICTIM)], ("1:2:2", "collision")),
    "a collision with the ground": ([at(10, pack_collision, VICTIM, 0)], ("unknown", "collision")),
}


@pytest.mark.parametrize("case", KILL_CASES)
def test_a_killer_is_named_only_on_evidence(case):
    causes, expected = KILL_CASES[case]
    (kill,) = build_kill_report(*causes).kills
    assert (kill.killer, kill.evidence) == expected
    assert kill.candidates == (["1:2:1", "1:2:2"] if kill.evidence == "ambiguous" else [])


LOSS_CASES = {
    "a wreck's heartbeats": ([(0, 0), (1, DESTROYED), (6, DESTROYED), (7, DESTROYED | DEACTIVATED)], 1, 1),
    "first seen as a wreck": ([(0, DESTROYED), (5, DESTROYED)], 0, 1),
    "a wreck that times out and returns": ([(0, 0), (1, DESTROYED), (500, DESTROYED)], 1, 1),
    "destroyed during a silence": ([(0, 0), (500, DESTROYED)], 1, 1),
    "destroyed in its deactivation": ([(0, 0), (1, DESTROYED | DEACTIVATED), (2, DESTROYED | DEACTIVATED)], 1, 1),
    "a blank deactivation of a wreck": ([(0, 0), (1, DESTROYED), (2, DEACTIVATED)], 1, 1),
    "deactivated intact": ([(0, 0), (1, DEACTIVATED)], 0, 0),
    "repaired and destroyed again": ([(0, 0), (1, DESTROYED), (5, 0), (9, DESTROYED), (12, 0)], 2, 0),
    "late copies of two states": ([(0, 0), (1, DESTROYED), (1.1, 0), (1.2, DESTROYED)], 1, 1),
}


@pytest.mark.parametrize("case", LOSS_CASES)
def test_a_loss_is_a_change_to_destroyed(case):
    appearances, loss_count, destroyed_count = LOSS_CASES[case]
    report = build_report(*(at(time, pack_state, VICTIM, appearance) for time, appearance in appearances))
    (force,) = report.forces
    assert (force.entities, force.losses, force.destroyed) == (1, loss_count, destroyed_count)
    assert len(report.kills) == loss_count


def test_a_spent_munition_is_no_loss_and_its_first_location_at_the_origin_is_no_distance():
    report = build_report(
        at(0, pack_state, 5, type=SABOT, location=(0, 0, 0)),
        at(1, pack_state, 5, type=SABOT),
        at(2, pack_state, 5, DESTROYED, type=SABOT, location=to_location(300, 400)),
        at(2, pack_state, 5, DEACTIVATED, type=(0,) * 7, location=(0, 0, 0), marking=b""),
    )
    assert (report.forces, report.kills, report.strength) == ([], [], [])
    (entity,) = report.entities
    assert (entity.marking, entity.distance_m, entity.lifetime_s, entity.status) == ("E5", 500, 2, "deactivated")


def test_lifetimes_follow_the_receivers_rules():
    report = build_report(
        (0, pack_eastward_state(1, 0)),
        (2, pack_state_update(1, 2, to_location(20), (0, 10, 0))),
        (2.1, pack_eastward_state(1, 1)),  # out of order
        (20, pack_state_update(1, 20, to_location(200))),  # after the timeout
        (30, pack_eastward_state(1, 30)),
        (31, pack_eastward_state(1, 31)),
        (31, pack_eastward_state(2, 31, appearance=DEACTIVATED)),
    )
    lifetimes = [(entity.start_s, entity.end_s, entity.distance_m, entity.status) for entity in report.entities]
    assert lifetimes == [(0, 14, 20, "timed out"), (30, 31, 10, "active")]
    assert [(sample.time_s, sample.friendly) for sample in report.strength] == [(0, 1), (14, 0), (30, 1), (31, 1)]
    assert [force.entities for force in report.forces] == [1]
    assert report.warnings == ["entities left out, as all their states are deactivations: 1"]


def test_live_results_apply_timeouts_as_the_time_advances():
    accumulator = accumulate([(0, pack_eastward_state(1, 0))])
    assert accumulator.count_forces()[0].active == 1
    accumulator.now_s = 20
    assert (accumulator.count_forces()[0].active, accumulator.compute_strength()[-1].friendly) == (0, 0)


def test_an_id_that_is_used_again_has_the_name_of_its_time():
    report = build_report(
        at(0, pack_state, 1, marking=b"OLD"),
        at(1, pack_fire, 1, 0, event=1),
        at(2, pack_state, 1, DEACTIVATED),
        at(30, pack_state, 1, marking=b"NEW"),
        at(31, pack_fire, 1, 0, event=2),
    )
    assert [shot.shooter_marking for shot in report.shots] == ["OLD", "NEW"]


def test_a_filter_changes_no_name_result_or_killer():
    miss = [at(1, pack_fire, 1, VICTIM, event=5), at(2, pack_detonation, 1, 0, event=5, result=3, east_m=500)]
    hits = [at(10, pack_detonation, shooter, VICTIM) for shooter in (1, 2)]
    report = build_kill_report(*miss, *hits, at(3, pack_fire, 1, 2, event=6), pdu_filter=Filter.of(force="opposing"))
    assert [entity.id for entity in report.entities] == ["1:2:9"]
    assert [(shot.shooter_marking, shot.is_hit) for shot in report.shots] == [("E1", False), ("E1", True), ("E2", True)]
    assert report.shots[0].result == "Ground Impact"
    report = build_kill_report(*hits, pdu_filter=Filter.of(entity="1:2:1"))
    assert (report.kills, [shot.kills for shot in report.shots]) == ([], [0])


def test_the_timeline_merges_data_and_both_reports_of_a_collision():
    addresses = {"originating_id": "1:2:0", "receiving_id": "1:3:0"}
    report = build_report(
        (0, encode(StartResumePdu(**addresses))),
        at(1, pack_comment, 1, "go"),
        (1.1, pack_comment(1, 1, "go")),
        at(2, pack_comment, 1, "go"),
        *((time, encode(DataPdu(request_id=time, **addresses))) for time in range(3, 30)),
        at(4, pack_collision, 1, 2),
        at(4.1, pack_collision, 2, 1),
        (40, encode(StopFreezePdu(reason=1, **addresses))),
    )
    assert [(event.time_s, event.event, event.count, event.text) for event in report.timeline] == [
        (0, "Start/Resume", 1, ""),
        (1, "Comment", 1, "go"),
        (2, "Comment", 1, "go"),
        (3, "Data", 27, ""),
        (4, "Collision", 2, ""),
        (40, "Stop/Freeze", 1, "Recess"),
    ]


def test_the_timeline_and_the_tracks_are_bounded(monkeypatch):
    monkeypatch.setattr(timeline, "MAX_TIMELINE_EVENTS", 5)
    monkeypatch.setattr(tracks, "_MAX_POINTS", 20)
    states = [(time, pack_eastward_state(1, time)) for time in range(200)]
    report = build_report(*states, *(at(time, pack_comment, 1, "x") for time in range(8)), batch_size=7)
    assert len(report.timeline) == 5 and report.warnings[0].endswith(": 3")
    east_m = np.tan(np.radians(report.tracks.lon_deg)) * 6_378_137
    assert east_m.round().tolist() == [*range(0, 2000, 160), 1990]


@pytest.mark.parametrize("seed", range(4))
def test_the_report_does_not_depend_on_batches_and_its_totals_agree(seed):
    rng = random.Random(seed)
    datagrams = []
    time = 0.0
    for _ in range(150):
        time += rng.choice([0, 0.1, 0.5, 3])
        number = rng.randrange(1, 5)
        appearance = rng.choice([0, 0, 0, DAMAGED, DESTROYED, DEACTIVATED, DESTROYED | DEACTIVATED])
        location = rng.choice([(0, 0, 0), to_location(1000), to_location(rng.uniform(0, 99))])
        datagrams.append(at(time, pack_state, number, appearance, location=location, velocity=(0, 1, 0), force=number))
        pack = rng.choice([pack_fire, pack_detonation])
        payload = pack(time, rng.randrange(5), rng.randrange(5), event=rng.randrange(4))
        datagrams.append((time, payload[: rng.choice([50, 200, 200, 200])]))
    whole, *others = [build_report(*datagrams, batch_size=batch_size) for batch_size in (1000, 13, 2)]
    for other in others:
        assert msgspec.structs.astuple(other)[:-1] == msgspec.structs.astuple(whole)[:-1]
        np.testing.assert_array_equal(other.tracks, whole.tracks)
    assert sum(force.losses for force in whole.forces) == len(whole.kills) > 0
    assert sum(force.active for force in whole.forces) == sum(msgspec.structs.astuple(whole.strength[-1])[1:])
    assert min(min(msgspec.structs.astuple(sample)) for sample in whole.strength) >= 0
