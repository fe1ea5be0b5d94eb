"""A replay's timing, where the capture's own times are coarse or have gaps."""

import math
import random
import struct

import numpy as np
import pytest

from disworld.components import Transport
from disworld.node.check import check_capture
from disworld.node.replay import Playback, Player
from disworld.node.replay.schedule import ScheduledBatch, shorten_gaps
from disworld.protocol import FirePdu, encode
from disworld.protocol.bulk.datagrams import NO_DATAGRAMS
from disworld.protocol.capture import read_datagrams, reader
from support.captures import pack_eastward_state, to_dis_timestamp, write_capture
from support.commands import run_disworld
from support.ports import allocate_port
from support.prerequisites import get_data_path


def replay_datagrams(path, **playback):
    transport = Transport()
    sent = []
    transport.add_tap(lambda batch, _: sent.extend(zip(batch.times.tolist(), batch.to_payloads(), strict=True)))
    Player(path, transport, Playback(**playback)).run()
    return sent


def get_timestamp_steps_s(payloads):
    timestamps = np.array([struct.unpack_from(">I", payload, 4)[0] >> 1 for payload in payloads])
    return ((np.diff(timestamps) + 2**30) % 2**31 - 2**30) * 3600 / 2**31


def count_findings(path):
    return {finding.code: finding.count for sender in check_capture(path).senders for finding in sender.findings}


def test_a_replay_of_a_whole_second_capture_adds_no_position_jumps(tmp_path):
    original = get_data_path("captures/exercises/vrforces-v5-engagement.pcap")
    sent = replay_datagrams(original)
    assert count_findings(write_capture(tmp_path / "replayed", sent))["position_jump"] == 4
    assert count_findings(original)["position_jump"] == 4
    recorded_states = [datagram.payload for datagram in read_datagrams(original) if datagram.payload[2] == 1]
    sent_states = [payload for _, payload in sent if payload[2] == 1]
    assert get_timestamp_steps_s(sent_states) == pytest.approx(get_timestamp_steps_s(recorded_states), abs=1e-4)


@pytest.mark.parametrize(("tick_s", "speed"), [(1, 1), (1, 4), (0.1, 1)])
def test_several_senders_keep_their_timing_and_order(tmp_path, tick_s, speed):
    rng = random.Random(1)
    true_times = sorted(rng.uniform(0, 30) for _ in range(400))
    clock_offsets_s = {1: 3590.0, 2: 77.7}
    datagrams = []
    for time in true_times:
        application = rng.choice([1, 2])
        timestamp_s = time + clock_offsets_s[application]
        payload = pack_eastward_state(1, timestamp_s, application=(1, application))
        if len(datagrams) > 10 and rng.random() < 0.05:
            payload = encode(
                FirePdu(exercise=1, firing_id=(1, application, 1), timestamp=to_dis_timestamp(timestamp_s))
            )
        datagrams.append((math.floor(time / tick_s) * tick_s, payload))
    sent = replay_datagrams(write_capture(tmp_path / "coarse", datagrams), speed=speed)
    assert [payload[12:18] for _, payload in sent] == [payload[12:18] for _, payload in datagrams]
    assert np.diff([time for time, _ in sent]) == pytest.approx(np.diff(true_times) / speed, abs=0.03)
    for application in clock_offsets_s:
        indices = [index for index, (_, payload) in enumerate(sent) if payload[15] == application]
        expected_steps_s = np.diff(np.take(true_times, indices)) / speed
        assert get_timestamp_steps_s(sent[index][1] for index in indices) == pytest.approx(expected_steps_s, abs=1e-4)


def test_timing_holds_across_batches_and_a_clock_that_is_set(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", 5000)
    true_times = [0.37 * index for index in range(200)]
    datagrams = [(math.floor(time), pack_eastward_state(1, time - 500 if time > 40 else time)) for time in true_times]
    sent = replay_datagrams(write_capture(tmp_path / "coarse", datagrams))
    assert [time for time, _ in sent][:108] == pytest.approx(true_times[:108], abs=1e-4)
    assert np.median(np.abs(np.diff([time for time, _ in sent][108:]) - 0.37)) < 1e-4
    assert all(0 <= sent_time - time <= 1.25 for (sent_time, _), (time, _) in zip(sent, datagrams, strict=True))


def test_only_long_gaps_are_shortened():
    batches = [ScheduledBatch(NO_DATAGRAMS, np.array(due_s)) for due_s in ([0.0, 250, 5250], [5252.0], [1e9, 1e9 + 3])]
    assert [batch.due_s.tolist() for batch in shorten_gaps(iter(batches), 2)] == [[0, 250, 251], [253], [254, 257]]


def test_a_live_replay_reports_a_gap_and_does_not_wait_for_it(tmp_path):
    path = write_capture(tmp_path / "two-days", [(time, pack_eastward_state(1, time)) for time in (0, 86_400)])
    messages = run_disworld("replay", path, "--to", f"127.0.0.1:{allocate_port()}", "--into-live").stderr
    assert "a gap of 86,400 s" in messages
    assert "PDUs sent: 2" in messages
