"""The change indicator of articulated parts, and their final values."""

import math
import random
import struct

import pytest

from disworld.components import State
from disworld.node import Node
from disworld.protocol import ArticulatedPart, AttachedPart
from support.nodes import NodeHarness, list_frame_times

GEAR_POSITION = 3073
TURRET_AZIMUTH = 4107
TURRET_AZIMUTH_RATE = 4108
GUN_ELEVATION = 4429


def make_parts(values, change_count=0):
    return [ArticulatedPart(change_count, 0, parameter_type, value) for parameter_type, value in values.items()]


def read_records(datagram):
    """Return the change indicator and value of each record by parameter type, without the package's decoder."""
    records = struct.iter_unpack(">xB2xIf4x", datagram[144:])
    return {parameter_type: (indicator, value) for indicator, parameter_type, value in records}


def run_model(get_values, duration_s, rate=60, **settings):
    """Set the parts to `get_values(now)` unless that is None, and return the time and records of each PDU."""
    harness = NodeHarness(rate=rate, **settings)
    state = harness.node.spawn(parts=make_parts(get_values(0)))[State]
    sent = []
    for now in list_frame_times(0, duration_s, rate):
        values = get_values(now)
        if values is not None:
            state.parts = make_parts(values)
        harness.step(now)
        sent += [(now, read_records(datagram)) for datagram in harness.take_datagrams()]
    return sent


@pytest.mark.parametrize("version", [5, 6, 7])
def test_indicator_counts_each_parts_changes_whatever_the_user_gives(version):
    rng = random.Random(version)
    harness = NodeHarness(dis_version=version, heartbeat=0.5)
    state = harness.node.spawn()[State]
    values = {GEAR_POSITION: 0.0, TURRET_AZIMUTH: 0.0, GUN_ELEVATION: 0.1}
    expected = dict.fromkeys(values, 0)
    for now in range(300):
        parts = make_parts(values, rng.randrange(256))
        rng.shuffle(parts)
        state.parts = parts
        harness.step(now)
        (datagram,) = harness.take_datagrams()
        assert {key: indicator for key, (indicator, _) in read_records(datagram).items()} == expected
        for parameter_type in [TURRET_AZIMUTH, GEAR_POSITION][: rng.randint(1, 2)]:
            values[parameter_type] += 0.001
            expected[parameter_type] = (expected[parameter_type] + 1) % 256


def test_indicator_distinguishes_attachments_and_leaves_other_records_alone():
    harness = NodeHarness()
    store = AttachedPart(detached=1, station=896)
    entity = harness.node.spawn()
    for now, azimuth in enumerate((0, 1, 2)):
        turrets = [ArticulatedPart(0, 1, TURRET_AZIMUTH, azimuth), ArticulatedPart(0, 2, TURRET_AZIMUTH, 1)]
        entity[State].parts = [store, *turrets]
        harness.step(now)
    entity.remove()
    harness.step(3)
    sent = [pdu.variable_parameters for pdu in harness.get_sent_pdus()]
    assert [(first.change_count, second.change_count) for _, first, second in sent] == [(0, 0), (1, 0), (2, 0), (2, 0)]
    assert [parts[0] for parts in sent] == [store] * 4


def test_extrapolated_value_counts_as_a_change_and_its_rate_does_not():
    sent = run_model(lambda now: None if now else {TURRET_AZIMUTH: 0, TURRET_AZIMUTH_RATE: 0.25}, 10, rate=1)
    assert [records[TURRET_AZIMUTH] for _, records in sent] == [(0, 0), (1, 1.25), (2, 2.5)]
    assert {records[TURRET_AZIMUTH_RATE] for _, records in sent} == {(0, 0.25)}


@pytest.mark.parametrize("rate", [10, 60])
@pytest.mark.parametrize("keeps_setting", [False, True])
def test_receiver_gets_the_final_gear_position(rate, keeps_setting):
    harness = NodeHarness(rate=rate)
    receiver = Node(transport=harness.network.transport())
    entity = harness.node.spawn()
    for now in list_frame_times(0, 3.4, rate):
        if now <= 3 or keeps_setting:
            entity[State].parts = make_parts({GEAR_POSITION: max(0, 0.97 * (1 - now / 3))})
        harness.step(now)
        receiver.step(now)
    assert receiver.world[entity.id][State].parts[0].value == 0


def test_final_value_is_sent_once_while_another_part_creeps_on():
    sent = run_model(lambda now: {GEAR_POSITION: min(now, 1) / 32, TURRET_AZIMUTH: now / 1000}, 4)
    assert [records[GEAR_POSITION] for _, records in sent] == [(0, 0), (1, 1 / 32)]
    assert 1 < sent[1][0] <= 1.4


def test_turret_that_stops_is_sent_before_its_prediction_reaches_the_threshold():
    sent = run_model(lambda now: {TURRET_AZIMUTH: min(now, 1) / 64, TURRET_AZIMUTH_RATE: (now < 1) / 64}, 4)
    assert [records for _, records in sent[1:]] == [{TURRET_AZIMUTH: (1, 1 / 64), TURRET_AZIMUTH_RATE: (1, 0)}]
    assert sent[1][0] <= 1.4


@pytest.mark.parametrize(
    "get_values",
    [
        lambda now: {GEAR_POSITION: 0.1},
        lambda now: {GEAR_POSITION: math.nan},
        lambda now: {GEAR_POSITION: now / 100},
        lambda now: {GEAR_POSITION: math.floor(now * 10) / 1000},
        lambda now: {TURRET_AZIMUTH: 0.1, TURRET_AZIMUTH_RATE: 0.001},
    ],
    ids=["constant", "NaN", "slow", "10 Hz steps", "constant with a rate"],
)
def test_parts_within_their_thresholds_that_have_not_just_stopped_are_not_sent(get_values):
    assert [now for now, _ in run_model(get_values, 4)] == [0]


def test_infinite_angle_is_sent_without_error():
    sent = run_model(lambda now: {TURRET_AZIMUTH: math.inf if now else 0}, 1)
    assert [records[TURRET_AZIMUTH] for _, records in sent] == [(0, 0), (1, math.inf)]
