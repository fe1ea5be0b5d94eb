"""Replay, tested by the state that a receiver derives from it."""

import math
import random
import struct

import numpy as np
import pytest

from disworld.components import Transport
from disworld.components.exercise import Emitters
from disworld.node import CaptureTransport, Node
from disworld.node.replay import Playback, Player
from disworld.protocol import (
    CommentPdu,
    ElectromagneticEmissionPdu,
    EmitterBeam,
    EmitterSystem,
    FirePdu,
    PduTypes,
    RemoveEntityRPdu,
    SetDataPdu,
    StopFreezePdu,
    TransmitterPdu,
    decode,
    encode,
)
from disworld.protocol.capture import read_datagrams
from disworld.protocol.filters import Filter
from disworld.systems.exercise import EmissionTracker
from support.captures import (
    DEACTIVATED,
    EARTH_RADIUS_M,
    pack_eastward_state,
    pack_entity_state,
    pack_state_update,
    write_capture,
)
from support.commands import run_disworld, start_command, terminate_command
from support.ports import allocate_port
from support.prerequisites import get_data_path, posix_only

SPEED_MPS = 100.0
RATE_RADPS = 0.1


@pytest.fixture
def replay_datagrams(tmp_path):
    """A function that replays datagrams on a simulated clock, and returns the time and bytes of each one sent."""

    def replay_datagrams(datagrams, duration_s=math.inf, **playback):
        transport = Transport()
        sent = []
        transport.add_tap(lambda batch, _: sent.extend(zip(batch.times.tolist(), batch.to_payloads(), strict=True)))
        Player(write_capture(tmp_path / "recorded", datagrams), transport, Playback(**playback)).run(duration_s)
        return sent

    return replay_datagrams


def decode_sent(sent):
    return [(time, pdu) for time, payload in sent for pdu in decode(payload)]


def get_circle_location(time):
    angle_rad = RATE_RADPS * time
    radius_m = SPEED_MPS / RATE_RADPS
    return np.array([EARTH_RADIUS_M + radius_m * math.sin(angle_rad), radius_m * (1 - math.cos(angle_rad)), 0])


def get_parabola_location(time):
    return np.array([EARTH_RADIUS_M, 10 * time + time**2, 0])


def generate_manoeuvres():
    """One entity that circles under algorithm 7, and one that accelerates under 5."""
    for time in range(0, 31, 5):
        turning = {"angles": (RATE_RADPS * time, 0, 0), "rates": (0, 0, RATE_RADPS), "algorithm": 7}
        yield (
            time,
            pack_entity_state(1, time, location=get_circle_location(time), velocity=(SPEED_MPS, 0, 0), **turning),
        )
        accelerating = {"velocity": (0, 10 + 2 * time, 0), "acceleration": (0, 2, 0), "algorithm": 5}
        yield time, pack_entity_state(2, time, location=get_parabola_location(time), **accelerating)


@pytest.mark.parametrize(("speed", "start_s"), [(1, 0), (4, 0), (0.1, 0), (1, 12), (2.5, 7), (0.25, 13)])
def test_a_receiver_follows_the_true_paths_at_any_speed_and_from_any_start(replay_datagrams, tmp_path, speed, start_s):
    sent = replay_datagrams(generate_manoeuvres(), speed=speed, start_s=start_s)
    with Node(transport=CaptureTransport(write_capture(tmp_path / "received", sent))) as node:
        for time in np.arange(start_s + 0.01, 30, 0.7):
            node.step((time - start_s) / speed)
            circling, accelerating = node.snapshot()
            assert circling["location_ecef_m"] == pytest.approx(get_circle_location(time), abs=0.02, rel=0)
            assert accelerating["location_ecef_m"] == pytest.approx(get_parabola_location(time), abs=0.02, rel=0)
            assert circling["orientation_ecef_rad"][0] == pytest.approx(RATE_RADPS * time, abs=1e-4)
    assert np.diff([time for time, _ in sent]).max() <= 5.001


def get_timestamp_steps_s(sent):
    timestamps = np.array([struct.unpack_from(">I", payload, 4)[0] >> 1 for _, payload in sent])
    return ((np.diff(timestamps) + 2**30) % 2**31 - 2**30) * 3600 / 2**31


def test_stalled_timestamps_are_replaced_with_advancing_ones(replay_datagrams):
    sent = replay_datagrams([(time, pack_entity_state(1, 0)) for time in range(0, 20, 2)], speed=2, absolute=True)
    assert get_timestamp_steps_s(sent) == pytest.approx([1] * 9, abs=1e-5)
    assert all(payload[7] & 1 for _, payload in sent)


def test_recorded_network_jitter_does_not_affect_the_timestamps(replay_datagrams):
    rng = random.Random(2)
    datagrams = []
    for tick in range(100):
        delay_s = rng.uniform(0, 0.1)
        if tick % 4 == 0:
            delay_s = 0
        datagrams.append((tick / 5 + delay_s, pack_eastward_state(1, tick / 5)))
    assert get_timestamp_steps_s(replay_datagrams(datagrams, speed=2))[30:] == pytest.approx([0.1] * 69, abs=1e-4)


def test_a_delayed_state_is_not_older_than_a_synthesized_one(replay_datagrams, tmp_path):
    periodic_states = [(tick / 2, pack_eastward_state(1, tick / 2)) for tick in range(43)]
    deactivation = (20.05, pack_entity_state(2, 19.9, appearance=DEACTIVATED))
    sent = replay_datagrams([*periodic_states, (16, pack_entity_state(2, 16)), deactivation], speed=0.25)
    with Node(transport=CaptureTransport(write_capture(tmp_path / "received", sent))) as node:
        node.step(sent[-1][0])
        assert [entity["id"] for entity in node.snapshot()] == ["1:2:1"]


def test_a_slow_replay_skips_keepalives_in_a_gap_with_no_entities(replay_datagrams):
    sent = decode_sent(
        replay_datagrams(
            [(0, pack_entity_state(1)), (1e8, pack_entity_state(2)), (1e8 + 3, pack_entity_state(3))], speed=0.5
        )
    )
    assert [(time, pdu.entity_id.number) for time, pdu in sent if time > 1000] == [(2e8, 2), (2e8 + 4, 2), (2e8 + 6, 3)]


def test_only_velocities_rates_timestamps_and_exercise_change(replay_datagrams):
    def build_pdus(speed, exercise):
        moving = {"velocity": (speed, 0, 0), "acceleration": (0, speed**2, 0), "rates": (0, 0, speed)}
        turret = pack_entity_state(parts=[(4107, 0.5), (4108, 0.25 * speed)], exercise=exercise, **moving)
        fire = encode(FirePdu(velocity_ecef_mps=(300 * speed, 0, 0), range_m=900, exercise=exercise))
        update = pack_state_update(1, 0, (EARTH_RADIUS_M, 0, 0), (0, 5 * speed, 0))
        return [turret, fire[:11] + b"\xaa" + fire[12:], update[:1] + bytes([exercise]) + update[2:]]

    ((_, bundle),) = replay_datagrams([(0, b"".join(build_pdus(1, 1)))], speed=3, as_exercise=9)
    for expected in build_pdus(3, 9):
        assert bundle[:4] + bundle[8 : len(expected)] == expected[:4] + expected[8:]
        bundle = bundle[len(expected) :]


def test_requests_and_malformed_pdus_are_sent_only_in_a_verbatim_replay(replay_datagrams):
    requests = [encode(pdu_class()) for pdu_class in (StopFreezePdu, RemoveEntityRPdu, SetDataPdu)]
    payloads = [*requests, requests[0] + pack_entity_state(exercise=5), b"junk", encode(CommentPdu.of("stays"))]
    datagrams = list(enumerate(payloads))
    assert [(time, pdu.pdu_type, pdu.exercise) for time, pdu in decode_sent(replay_datagrams(datagrams))] == [
        (3, 1, 5),
        (5, 22, 1),
    ]
    assert replay_datagrams(datagrams, verbatim=True) == datagrams
    assert replay_datagrams([(0, pack_entity_state())], verbatim=True, speed=2, as_exercise=4) == [
        (0, pack_entity_state(exercise=4))
    ]


def test_every_type_with_a_request_id_is_a_response_or_is_omitted(replay_datagrams):
    pdu_classes = [pdu_class for pdu_class in PduTypes() if "request_id" in pdu_class.__struct_fields__]
    sent_types = {
        pdu.pdu_type
        for _, pdu in decode_sent(replay_datagrams([(0, encode(pdu_class())) for pdu_class in pdu_classes]))
    }
    assert sent_types == {15, 17, 20, 39, 40, 55, 57, 60, 63}


def test_initial_states_include_only_live_entities_and_end_s_is_respected(replay_datagrams):
    datagrams = [
        (0, pack_eastward_state(1, 0)),
        (15, pack_eastward_state(2, 15)),
        (16, pack_eastward_state(2, 16, appearance=DEACTIVATED)),
        (17, pack_eastward_state(3, 17, parts=[(4107, 0), (4108, 0.25)])),
        (1, pack_entity_state(4, 1)),
        (18, pack_eastward_state(5, 18, force=2)),
        (22, pack_eastward_state(3, 22)),
        (26, pack_eastward_state(3, 26)),
    ]
    options = {"start_s": 20, "end_s": 25, "filter": Filter.of(force=1)}
    sent = decode_sent(replay_datagrams(datagrams, **options))
    assert [(time, pdu.entity_id.number, pdu.location_ecef_m[1]) for time, pdu in sent] == [
        (0, 3, 200),
        (0, 4, 0),
        (2, 3, 220),
    ]
    assert sent[0][1].variable_parameters[0].value == 0.75
    assert replay_datagrams(datagrams, verbatim=True, **options)[0] == (0, datagrams[3][1])
    with pytest.raises(ValueError, match=r"ends after 26\.0 s"):
        replay_datagrams(datagrams, start_s=30)


@pytest.mark.parametrize("verbatim", [False, True])
def test_a_start_exactly_on_reports_sends_each_once(replay_datagrams, verbatim):
    datagrams = [(time, pack_eastward_state(number, time)) for time in (0, 5) for number in range(1, 601)]
    datagrams += [
        (4, pack_eastward_state(601, 4)),
        (4, pack_eastward_state(602, 4)),
        (5, pack_state_update(602, 5, (EARTH_RADIUS_M, 50, 0))),
    ]
    sent = [
        (pdu.entity_id.number, pdu.pdu_type)
        for _, pdu in decode_sent(replay_datagrams(datagrams, start_s=5, verbatim=verbatim))
    ]
    assert sent == [(601, 1), (602, 1), *((number, 1) for number in range(1, 601)), (602, 67)]


def encode_emission(number, *, on=True):
    systems = [EmitterSystem(number=number, beams=[EmitterBeam(number=1)] if on else [])]
    return encode(ElectromagneticEmissionPdu(exercise=1, emitting_id="1:2:1", systems=systems))


@pytest.mark.parametrize(("speed", "start_s"), [(1, 0), (0.1, 0), (0.1, 7), (1, 7)])
def test_a_receiver_has_the_emitters_that_were_on_at_any_speed_and_from_any_start(
    replay_datagrams, tmp_path, speed, start_s
):
    datagrams = [(time, pack_eastward_state(1, time)) for time in range(0, 41, 5)]
    datagrams += [(time, encode_emission(number)) for time in (1, 6, 11) for number in (1, 2)] + [
        (13, encode_emission(1, on=False))
    ]
    sent = replay_datagrams(datagrams, speed=speed, start_s=start_s)
    with Node(transport=CaptureTransport(write_capture(tmp_path / "received", sent))) as node:
        node.add(EmissionTracker())
        observed = {}
        for time in np.arange(start_s + 0.25, 40, 0.5).tolist():
            node.step((time - start_s) / speed)
            observed[time] = sorted(
                system.number for _, (emitters,) in node.get_components(Emitters) for system in emitters.systems
            )
    assert all(numbers == [1, 2] for time, numbers in observed.items() if 1 < time < 13)
    assert all(numbers == [2] for time, numbers in observed.items() if 13 < time < 23)
    assert not any(numbers for time, numbers in observed.items() if time > 24.5)


def test_a_slow_replay_repeats_the_last_transmitter_pdu_of_each_radio(replay_datagrams):
    radios = [(0, 1, 2), (0, 2, 1), (0.1, 1, 1)]
    datagrams = [(time, encode(TransmitterPdu(radio_number=radio, transmit_state=on))) for time, radio, on in radios]
    sent = decode_sent(replay_datagrams([*datagrams, (1, encode(CommentPdu.of("end")))], speed=0.1))
    repeats = [(time, pdu.radio_number, pdu.transmit_state) for time, pdu in sent[3:-1]]
    assert repeats == [(4, 2, 1), (4, 1, 1), (8, 2, 1), (8, 1, 1)]


def test_a_loop_deactivates_its_entities_and_continues_its_timestamps(replay_datagrams):
    sent = replay_datagrams([(time, pack_eastward_state(1, time)) for time in (0, 2)], duration_s=4.3, loop=True)
    observed = [(round(time, 3), bool(pdu.appearance & DEACTIVATED)) for time, pdu in decode_sent(sent)]
    assert observed == [(0, False), (2, False), (2, True), (2.1, False), (4.1, False), (4.1, True), (4.2, False)]
    assert get_timestamp_steps_s(sent) == pytest.approx(np.diff([time for time, _ in sent]), abs=1e-5)
    assert replay_datagrams([(0, pack_entity_state())], loop=True, filter=Filter.of(force=2)) == []


@pytest.mark.parametrize(
    "options", [{"speed": 0}, {"speed": math.nan}, {"start_s": 5, "end_s": 5}, {"as_exercise": 256}]
)
def test_invalid_playback_options_are_rejected(options):
    with pytest.raises(ValueError, match="must be"):
        Playback(**options)


def test_recording_a_verbatim_replay_gives_the_same_datagrams(tmp_path):
    source = get_data_path("captures/exercises/vrforces-v7-turn.pcap")
    path = tmp_path / "recording"
    address = f"127.0.0.1:{allocate_port()}"
    with start_command("record", path, "--listen", address) as recorder:
        result = run_disworld("replay", source, "--verbatim", "--speed", 200, "--to", address)
        terminate_command(recorder)
    assert [datagram.payload for datagram in read_datagrams(path)] == [
        datagram.payload for datagram in read_datagrams(source)
    ]
    assert "PDUs sent: 278" in result.stderr


def test_the_command_accepts_clock_times_and_reports_omitted_pdus(tmp_path):
    datagrams = [
        (0, pack_entity_state()),
        (70, encode(StopFreezePdu())),
        (80, pack_entity_state(2, 80)),
        (95, pack_entity_state(3, 95)),
    ]
    source = write_capture(tmp_path / "in", datagrams)
    path = tmp_path / "out"
    result = run_disworld("replay", source, "--offline", "--record", path, "--start", "1:00", "--end", 90)
    first, second = read_datagrams(path)
    assert second.time - first.time == pytest.approx(20) and "requests left out: 1" in result.stderr


@pytest.mark.parametrize("command", ["replay --offline --stats", "view --headless --record", "export"])
def test_no_command_writes_over_the_capture_that_it_reads(tmp_path, command):
    source = write_capture(tmp_path / "in", [(0, pack_entity_state())])
    original_bytes = source.read_bytes()
    alias = tmp_path / "alias.csv"
    alias.symlink_to(source)
    name, *options = command.split()
    assert "is being read" in run_disworld(name, source, *options, alias, "--overwrite", status=2).stderr
    assert source.read_bytes() == original_bytes


@posix_only
def test_a_pipe_cannot_be_looped():
    result = run_disworld("replay", "/dev/stdin", "--loop", "--offline", "--duration", 1, input="", status=2)
    assert "can be read only once" in result.stderr


def test_the_configured_timeout_determines_the_initial_entities(tmp_path):
    radio = encode(TransmitterPdu())
    path = write_capture(
        tmp_path / "slow", [(time, pdu) for time in (0, 30) for pdu in (pack_eastward_state(1, time), radio)]
    )
    config = tmp_path / "agreed.toml"
    config.write_text("heartbeat = 30\ntimeout = 75\n")
    command = ("replay", path, "--offline", "--start", 20, "--end", 25)
    assert "PDUs sent: 2" in run_disworld(*command, "--config", config).stderr
    assert "give --timeout" in run_disworld(*command).stderr


@pytest.mark.parametrize("playback", [{"start_s": 7}, {"start_s": 7, "verbatim": True}, {"speed": 0.25}])
@pytest.mark.parametrize("conditions", [{"area": "0,0,500"}, {"force": "friendly"}])
def test_nothing_is_synthesized_for_an_entity_that_no_longer_matches(replay_datagrams, conditions, playback):
    leaving = [(time, pack_eastward_state(1, time, 100, force=2 if time > 5 else 1)) for time in range(0, 12, 2)]
    radar = (1, encode(ElectromagneticEmissionPdu(emitting_id=(1, 2, 1))))
    recorded = sorted([*leaving, radar, (0, pack_entity_state(2)), (12, pack_entity_state(2, 12))])
    sent = decode_sent(replay_datagrams(recorded, filter=Filter.of(**conditions), **playback))
    late = [pdu for time, pdu in sent if playback.get("start_s", 0) + time * playback.get("speed", 1) > 6.01]
    assert {str(getattr(pdu, "entity_id", pdu)) for pdu in late} == {"1:2:2"}


def test_a_second_exercise_is_rejected(tmp_path):
    path = write_capture(tmp_path / "one", [(0, pack_entity_state())])
    assert (
        "one --exercise" in run_disworld("replay", path, "--offline", "--exercise", 1, "--exercise", 2, status=2).stderr
    )
