"""Export, replay and view agree with each other, and with a receiving node, on what exists at a time."""

import csv
import json
import random
import subprocess
from collections import Counter
from contextlib import closing
from unittest.mock import Mock

import pytest

from disworld.components import Settings, Transport
from disworld.components.exercise import Designator, Emitters, Iff
from disworld.node import CaptureTransport, Node
from disworld.node.export import Source, export
from disworld.node.export.track_events import TrackEnd, TrackEventStream, TrackPoint
from disworld.node.replay import Playback, Player
from disworld.node.replay.capture_index import CaptureIndex
from disworld.node.replay.seekable_transport import SeekableTransport
from disworld.node.replay.timed_capture import TimedCapture
from disworld.protocol import (
    DesignatorPdu,
    ElectromagneticEmissionPdu,
    EmitterBeam,
    EmitterSystem,
    EntityStateUpdatePdu,
    IffPdu,
    PduTypes,
    decode,
    encode,
)
from disworld.protocol.capture import read_entity_states, reader
from disworld.protocol.filters import Filter
from disworld.systems.exercise import EmissionTracker
from support.captures import (
    DEACTIVATED,
    EARTH_RADIUS_M,
    EPOCH,
    pack_eastward_state,
    pack_entity_state,
    pack_state_update,
    write_capture,
)
from support.commands import run_disworld
from support.prerequisites import posix_only


def replay_pdus(path, **playback):
    transport = Transport()
    sent = []
    transport.add_tap(lambda batch, _: sent.extend(zip(batch.times.tolist(), batch.to_payloads(), strict=True)))
    Player(path, transport, Playback(**playback)).run()
    return [(time, pdu) for time, payload in sent for pdu in decode(payload)]


def get_east_positions(node):
    return {entity["id"]: round(entity["location_ecef_m"][1]) for entity in node.snapshot()}


def get_replay_positions(path, time_s):
    pdus = replay_pdus(path, start_s=time_s, end_s=time_s + 1e-4)
    return {str(pdu.entity_id): round(pdu.location_ecef_m[1]) for _, pdu in pdus}


def seek_and_get_positions(path, times_s):
    playback = SeekableTransport(CaptureIndex(path), path.name)
    positions = {}
    with Node(transport=playback) as node:
        playback.attach(node)
        for time_s in times_s:
            playback.seek(time_s)
            playback.advance(0)
            positions[time_s] = get_east_positions(node)
    return positions


def get_sampled_positions(path, time_s):
    output_path = path.with_suffix(".csv")
    export(Source(path, every_s=time_s), output_path, overwrite=True)
    with output_path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if abs(float(row["time"]) - EPOCH - time_s) < 1e-3]
    return {row["id"]: round(float(row["location_ecef_m_y"])) for row in rows}


def get_track_ids(path, time_s):
    ids = set()
    for event in TrackEventStream(Source(path)):
        if isinstance(event, TrackPoint) and event.time <= EPOCH + time_s:
            ids.add(event.track.id)
        elif isinstance(event, TrackEnd) and event.time <= EPOCH + time_s:
            ids.remove(event.track.id)
    return ids


def count_tracks(path, **options):
    tracks = {event.track for event in TrackEventStream(Source(path, **options)) if isinstance(event, TrackPoint)}
    return Counter(track.id for track in tracks)


def assert_all_agree(path, expected_by_time):
    assert seek_and_get_positions(path, expected_by_time) == expected_by_time
    for time_s, expected in expected_by_time.items():
        assert get_replay_positions(path, time_s) == expected
        assert get_sampled_positions(path, time_s) == expected
        assert get_track_ids(path, time_s) == set(expected)


def create_disordered_traffic(rng):
    """Return states, updates and deactivations, some late, with at most one long silence for each entity."""
    datagrams = [(0.0, pack_eastward_state(9, 0))]
    datagrams += [(time_s + 0.001, pack_eastward_state(9, time_s)) for time_s in range(5, 71, 5)]
    for number in range(1, 7):
        time_s = rng.uniform(0, 3)
        silence_index = rng.randrange(25)
        is_alive = False
        for index in range(25):
            location = (EARTH_RADIUS_M, 1000 * index, 0)
            moving = {"location": location, "velocity": (0, 0, 1)}
            kind = rng.choices(["state", "update", "deactivation"], weights=[3, 2, is_alive])[0]
            if kind == "update":
                pdu = pack_state_update(number, time_s, location, (0, 0, 1))
            else:
                is_alive = kind == "state"
                pdu = pack_entity_state(number, time_s, appearance=0 if is_alive else DEACTIVATED, **moving)
            if rng.random() < 0.3:
                datagrams.append(
                    (time_s + 0.07, pack_entity_state(number, time_s - 0.01, location=(EARTH_RADIUS_M, -500, 0)))
                )
            datagrams.append((time_s, pdu))
            is_alive = is_alive and index != silence_index
            time_s += 20 if index == silence_index else rng.uniform(0.3, 3)
    return datagrams


@pytest.mark.parametrize("seed", range(4))
def test_every_reader_has_the_entities_that_a_receiving_node_has(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    datagrams = create_disordered_traffic(rng)
    path = write_capture(tmp_path / "capture", datagrams)
    times_s = [round(rng.uniform(5, 65), 3) for _ in range(4)]
    arrival_times = [time for time, _ in datagrams]
    expected_by_time = {}
    with Node(transport=CaptureTransport(path)) as node:
        for now in sorted([*times_s, *(time + offset for time in arrival_times for offset in (-1e-5, 1e-5))])[1:]:
            node.step(now)
            expected_by_time[now] = get_east_positions(node)
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 9000 if seed % 2 else 1 << 20)
    assert_all_agree(path, {time_s: expected_by_time[time_s] for time_s in times_s})


def test_a_late_state_after_a_deactivation_does_not_revive_the_entity(tmp_path):
    datagrams = [(time, pack_eastward_state(number, time)) for time in (0, 5) for number in (1, 2)]
    datagrams += [
        (6, pack_eastward_state(1, 6, appearance=DEACTIVATED)),
        (6.31, pack_eastward_state(1, 5.9)),
        (10, pack_eastward_state(2, 10)),
    ]
    path = write_capture(tmp_path / "capture", datagrams)
    assert export(path, tmp_path / "tracks.kml") == 2
    assert_all_agree(path, {8: {"1:2:2": 80}})
    for start_s in (0, 6.1):
        late_pdus = [pdu for time, pdu in replay_pdus(path, start_s=start_s) if time + start_s > 6.2]
        assert [pdu.entity_id.number for pdu in late_pdus] == [2]


def test_a_filtered_out_sender_does_not_make_other_states_out_of_order(tmp_path):
    datagrams = [(time, pack_eastward_state(1, time + 3), ("192.0.2.9", 4000)) for time in range(5)]
    datagrams += [(time + 0.03, pack_eastward_state(1, time)) for time in range(5)]
    path = write_capture(tmp_path / "capture", datagrams)
    assert len(replay_pdus(path, filter=Filter.of(sender="192.0.2.1"))) == 5


@pytest.fixture
def slow_capture(tmp_path):
    """Entity 1 has a 30 s heartbeat. Entity 2 has one of 5 s, and is absent from 100 to 145 s and after 200 s."""
    datagrams = [(time, pack_eastward_state(1, time)) for time in range(0, 601, 30)]
    datagrams += [(time, pack_eastward_state(2, time)) for time in range(0, 201, 5) if not 100 < time < 145]
    return write_capture(tmp_path / "slow", datagrams)


def test_each_entity_has_the_timeout_of_its_own_heartbeat(slow_capture):
    assert count_tracks(slow_capture) == {"1:2:1": 1, "1:2:2": 2}
    assert count_tracks(slow_capture, infer_timeouts=False) == {"1:2:1": 21, "1:2:2": 2}
    assert count_tracks(slow_capture, settings=Settings(timeout=50)) == {"1:2:1": 1, "1:2:2": 1}
    assert_all_agree(slow_capture, {118: {"1:2:1": 1180}, 56: {"1:2:1": 560, "1:2:2": 560}, 595: {"1:2:1": 5950}})


def test_view_keeps_a_slow_entity_while_playing(slow_capture):
    lines = run_disworld("view", slow_capture, "--headless", "--speed", 1000, "--rate", 200).stdout.splitlines()
    assert sum("joined" in line and "1:2:1" in line for line in lines) == 1
    view = ("view", slow_capture, "--headless", "--start", 595, "--duration", 0, "--snapshot", "-")
    assert [entity["id"] for entity in json.loads(run_disworld(*view).stdout)] == ["1:2:1"]
    assert json.loads(run_disworld(*view, "--timeout", 12).stdout) == []


def test_a_timeout_in_the_config_file_is_explicit(slow_capture, tmp_path):
    config = tmp_path / "agreed.toml"
    config.write_text("timeout = 12\n")
    command = ("replay", slow_capture, "--offline", "--start", 595, "--end", 596)
    assert "PDUs sent: 1" in run_disworld(*command).stderr
    assert "PDUs sent: 0" in run_disworld(*command, "--config", config).stderr


@posix_only
def test_heartbeats_are_inferred_from_a_pipe(slow_capture):
    with subprocess.Popen(["cat", slow_capture], stdout=subprocess.PIPE) as process:
        assert count_tracks(f"/dev/fd/{process.stdout.fileno()}") == {"1:2:1": 1, "1:2:2": 2}


def create_moving_states(*times, number=1):
    return [(time, pack_eastward_state(number, time)) for time in times]


def create_resting_states(*times):
    return [(time, pack_entity_state(1, time)) for time in times]


@pytest.mark.parametrize("chunk_bytes", [250, 1 << 20])
@pytest.mark.parametrize(
    ("datagrams", "expected_s"),
    [
        pytest.param(create_moving_states(0, 5.2, 10.4, 15.6), (12, 144), id="standard"),
        pytest.param(create_moving_states(0, 1, 2, 32, 62, 63), (72, 144), id="manoeuvres"),
        pytest.param(create_moving_states(0, 0, 30, 30, 60, 60), (72, 144), id="duplicates"),
        pytest.param(create_moving_states(0, 30, 90, 120, 150), (72, 144), id="one lost"),
        pytest.param(create_moving_states(0, 5, 65, 70, 75, 135, 140), (12, 144), id="two absences"),
        pytest.param(create_moving_states(0, 1000, 2000, 3000), (12, 144), id="too slow for a heartbeat"),
        pytest.param(
            create_moving_states(0, 1, 31, 32) + create_moving_states(0, 30, 60, number=2),
            (72, 144),
            id="as its application",
        ),
        pytest.param(create_resting_states(0, 60, 120) + create_moving_states(180, 185), (12, 144), id="at rest"),
        pytest.param(create_resting_states(0, 200, 400), (12, 480), id="slow at rest"),
        pytest.param(
            [(t, pack_eastward_state(1, t, appearance=DEACTIVATED)) for t in (0, 30, 60)], (12, 144), id="deactivated"
        ),
    ],
)
def test_the_inferred_timeouts_moving_and_at_rest(tmp_path, monkeypatch, chunk_bytes, datagrams, expected_s):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", chunk_bytes)
    path = write_capture(tmp_path / "capture", datagrams)
    keys = next(read_entity_states(path)).key[:1]
    with closing(TimedCapture(path, PduTypes(), Settings())) as capture:
        timeouts = capture.load_timeouts()
    assert [timeouts.get_timeouts(keys, may_rest).item() for may_rest in (False, True)] == pytest.approx(expected_s)


def test_a_seek_restores_the_heartbeat_pdus_that_a_replay_starts_with(tmp_path):
    def create_emission(number):
        systems = [EmitterSystem(number=number, beams=[EmitterBeam(number=1)])]
        return ElectromagneticEmissionPdu(exercise=1, emitting_id="1:2:1", systems=systems)

    pdus = [create_emission(1), create_emission(2), IffPdu(exercise=1, emitting_id="1:2:1", system_type=1)]
    pdus.append(DesignatorPdu(exercise=1, designating_id="1:2:1", code=1688, power_w=5))
    datagrams = create_moving_states(*range(0, 61, 5)) + [(time, encode(pdu)) for time in (1, 6, 11) for pdu in pdus]
    path = write_capture(tmp_path / "capture", datagrams)
    playback = SeekableTransport(CaptureIndex(path), path.name)
    with Node(transport=playback) as node:
        node.add(EmissionTracker())
        playback.attach(node)
        for time_s, expected_count in ((13, 4), (26, 1), (8, 4), (47, 0)):
            playback.seek(time_s)
            playback.advance(0)
            replayed = [pdu.pdu_type for _, pdu in replay_pdus(path, start_s=time_s, end_s=time_s + 0.5)]
            received = [pdu.pdu_type for payload in node.frame.inbox.pdus.to_payloads() for pdu in decode(payload)]
            assert received == replayed
            entity = node.world["1:2:1"]
            system_count = len(entity[Emitters].systems) if entity.get(Emitters) else 0
            assert (
                system_count + sum(entity.get(component_type) is not None for component_type in (Iff, Designator))
                == expected_count
            )


def test_a_seek_keeps_the_parts_of_earlier_updates(tmp_path):
    def create_update(time_s, parts):
        turret = next(decode(pack_entity_state(1, time_s, parts=parts)))
        fields = {name: getattr(turret, name) for name in ("exercise", "timestamp", "entity_id", "location_ecef_m")}
        return time_s, encode(EntityStateUpdatePdu(variable_parameters=turret.variable_parameters, **fields))

    datagrams = [(0, pack_entity_state(1, parts=[(4107, 0), (4429, 0)])), create_update(1, [(4107, 0.5)])]
    datagrams += [create_update(2, [(4429, 0.25)]), create_update(3, []), create_update(5, [(4107, 1)])]
    path = write_capture(tmp_path / "capture", datagrams)
    playback = SeekableTransport(CaptureIndex(path), path.name, start_s=4)
    with Node(transport=playback) as node:
        playback.attach(node)
        playback.advance(0)
        assert [part.value for part in node.world["1:2:1"].get_parts()] == [0.5, 0.25]
    ((_, replayed),) = replay_pdus(path, start_s=4, end_s=4.5)
    assert [part.value for part in replayed.variable_parameters] == [0.5, 0.25]


def test_capture_index_infers_timeouts_in_one_pass(tmp_path, monkeypatch):
    path = write_capture(
        tmp_path / "capture", [(time_s, pack_eastward_state(1, time_s)) for time_s in range(0, 301, 30)]
    )
    counting_reader = Mock(wraps=reader.read_batches)
    monkeypatch.setattr("disworld.node.replay.timed_capture.read_batches", counting_reader)
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 500)
    assert seek_and_get_positions(path, [25, 295]) == {25: {"1:2:1": 250}, 295: {"1:2:1": 2950}}
    assert counting_reader.call_count == 1
