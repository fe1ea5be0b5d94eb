"""The time of an Entity State: its timestamp if the sender's clock is accurate, and otherwise its arrival time."""

import random

import numpy as np
import pytest

from disworld.components import DeadReckonData
from disworld.systems.remote_entities.clock_offsets import ClockOffsetEstimator
from support.nodes import NodeHarness, build_entity_state, list_frame_times

SPEED_MPS = 100


def build_moving_state(sent_s, stamp_s):
    return build_entity_state(at=(0, SPEED_MPS * sent_s, 0), velocity=(0, SPEED_MPS, 0), stamp_s=stamp_s)


def measure_position_errors(clock, delay, *, every_s=0.2, until_s=30):
    """Return the lag in metres of the displayed position behind the true one, in each frame of the second half."""
    harness = NodeHarness()
    for sent_s in np.arange(0, until_s, every_s):
        harness.network.send(build_moving_state(sent_s, clock(sent_s)), sent_s + delay())
    errors_m = []
    for now in list_frame_times(0, until_s, rate=20):
        harness.step(now)
        if now > until_s / 2:
            errors_m.append(SPEED_MPS * now - harness.get_offset_m()[1])
    return np.array(errors_m)


@pytest.mark.parametrize("every_s", [0.05, 1])
def test_a_good_clock_halves_the_error_of_a_jittery_network(every_s):
    def measure_mean_error(clock):
        rng = random.Random(3)
        return np.abs(
            measure_position_errors(clock, lambda: rng.uniform(0.02, 0.1), every_s=every_s, until_s=60)
        ).mean()

    assert measure_mean_error(lambda t: 3570 + t) < 0.6 * measure_mean_error(lambda t: 0)


@pytest.mark.parametrize(
    "clock",
    [
        lambda t: 0,
        lambda t: 100 + min(t, 10),
        lambda t: t / 2,
        lambda t: 0.95 * t,
        lambda t: 0.999 * t,
        lambda t: 1.05 * t,
        lambda t: (1780 + t) % 1800,
        lambda t: 1000 + t - 565 * (t > 20),
        lambda t: t + 90 * (t > 20),
        lambda t: 3580 + t,
    ],
    ids=["zero", "stalled", "half", "slow", "barely slow", "fast", "wraps early", "back", "ahead", "hour"],
)
@pytest.mark.parametrize("every_s", [0.2, 5])
def test_no_sender_clock_causes_a_position_error(clock, every_s):
    assert np.abs(measure_position_errors(clock, lambda: 0, every_s=every_s)).max() < 0.5


def test_a_good_clock_that_slows_down_loses_its_trust():
    assert np.abs(measure_position_errors(lambda t: t - 0.02 * max(0, t - 11), lambda: 0)).max() < 0.5


def test_a_slow_clock_is_not_trusted_under_jitter():
    rng = random.Random(4)
    assert np.abs(measure_position_errors(lambda t: 0.95 * t, lambda: rng.uniform(0.02, 0.1))).max() < 0.1 * SPEED_MPS


def test_a_delayed_state_of_a_trusted_sender_is_dated_by_its_timestamp():
    harness = NodeHarness()
    for now in range(6):
        harness.step(now, build_moving_state(now, 500 + now))
    harness.step(6.1, build_moving_state(6, 506))
    assert harness.world["1:2:3"][DeadReckonData].time == pytest.approx(6, abs=1e-5)


def test_senders_beyond_the_clock_limit_have_no_delay():
    estimator = ClockOffsetEstimator()
    senders = np.arange(5000)
    for now, delay_s in ((0, 0), (2, 0), (4, 0), (6, 0), (8.1, 0.1)):
        delays_s = estimator.estimate_delays(senders, np.full(5000, now - delay_s), np.full(5000, now), now)
    assert delays_s == pytest.approx([0.1] * 4096 + [0] * 904)


def test_an_update_across_the_hour_is_kept():
    harness = NodeHarness()
    harness.step(0, build_entity_state(stamp_s=3599.5))
    harness.step(1, build_entity_state(stamp_s=0.5, at=(0, 500, 0)))
    assert harness.get_offset_m()[1] == 500


@pytest.mark.parametrize("apart_s", [0, 0.05])
def test_of_two_swapped_updates_the_older_is_dropped(apart_s):
    harness = NodeHarness()
    newer = build_entity_state(stamp_s=11, at=(0, 1000, 0))
    older = build_entity_state(stamp_s=10.9, at=(0, 500, 0))
    harness.step(0, build_entity_state(stamp_s=10))
    harness.network.send(newer, 1)
    harness.network.send(older, 1 + apart_s)
    harness.step(1)
    harness.step(2)
    assert harness.get_offset_m()[1] == 1000
    assert harness.node.stats()["ignored"] == {"overtaken": 1}
