"""The corrections that a live feed shares with files, and its measured gap."""

import math

import pytest

from disworld.components import EntityInfo, State
from disworld.protocol.constants import AIR, LAND
from disworld.systems.gateways.interpolation import Modeler
from disworld.systems.gateways.tracks import LiveTracks, TrackEntityMap, TrackReports
from disworld.systems.terrain import terrain_of
from support.nodes import NodeHarness

DEG_PER_M = 1 / 111_229  # of latitude, at 50 N


class LivePlayer:
    """A feed of one track along a meridian, and the node that plays it."""

    ended = False
    interval_s = 0

    def __init__(self):
        self.harness = NodeHarness(rate=1)
        self._reports = None
        entity_map = TrackEntityMap(Modeler(terrain_of(self.harness.node.settings)), None, "neutral")
        self.harness.node.add(LiveTracks(self, entity_map, None))
        self.harness.node.add(entity_map.modeler)

    def poll_reports(self, frame):
        reports = self._reports
        self._reports = None
        return reports

    def play_report(self, now, north_m, **columns):
        columns.setdefault("time_s", 777 + now)
        self._reports = TrackReports.from_columns(lat_deg=[50 + north_m * DEG_PER_M], lon_deg=8, id="a", **columns)
        (entity,) = self.harness.step(now).world
        return entity

    def get_ignored_counts(self):
        return self.harness.node.stats()["ignored"]


@pytest.fixture
def player():
    return LivePlayer()


@pytest.mark.parametrize("spike_times_s", [[5], [5, 6], [4, 8]])
def test_altitude_spikes_are_ignored(player, spike_times_s):
    for now in range(12):
        entity = player.play_report(now, 50 * now, alt_m=12_000 if now in spike_times_s else 3000)
        assert entity[State].alt_msl_m == pytest.approx(3000, abs=1)
    assert player.get_ignored_counts() == {"altitude_spike": len(spike_times_s)}


@pytest.mark.parametrize(("first_alt_m", "climb_mps"), [(12_000, 0), (3000, 1500)])
def test_a_wrong_first_altitude_and_a_rocket_converge(player, first_alt_m, climb_mps):
    player.play_report(0, 0, alt_m=first_alt_m)
    for now in range(1, 12):
        entity = player.play_report(now, 50 * now, alt_m=3000 + climb_mps * now)
    assert entity[State].alt_msl_m == pytest.approx(3000 + climb_mps * 11, abs=5)
    assert player.get_ignored_counts()["altitude_spike"] <= 2


@pytest.mark.parametrize(
    ("speed_mps", "alt_m", "climb_mps", "expected_domain"),
    [(200, 3000, 0, AIR), (5, 3000, -55, AIR), (80, 300, 0, LAND), (200, math.nan, 0, LAND)],
)
def test_an_untyped_flight_becomes_an_aircraft(player, speed_mps, alt_m, climb_mps, expected_domain):
    for now in range(5):
        entity = player.play_report(now, speed_mps * now, alt_m=alt_m + climb_mps * now, implied_type="vehicle")
    assert entity[EntityInfo].type.domain == expected_domain


def test_a_row_that_follows_another_too_soon_is_ignored(player):
    for now in range(8):
        player.play_report(now, 200 * now)
    player.play_report(7.05, 1580)
    (entity,) = player.harness.step(8).world
    assert entity[State].speed_mps == pytest.approx(200, rel=0.01)
    assert player.get_ignored_counts() == {"overtaken": 1}


def test_a_fix_that_a_faster_logger_repeats_gives_a_constant_speed(player):
    speeds_mps = [player.play_report(index / 4, 30 * (index // 4))[State].speed_mps for index in range(48)]
    assert speeds_mps[-8:] == pytest.approx([30] * 8, rel=0.02)


@pytest.mark.parametrize("columns", [{}, {"time_s": math.nan}])
def test_the_default_gap_follows_the_measured_interval(player, columns):
    entity_ids = []
    for now in range(0, 1500, 50):
        if now % 300:
            player.harness.step(now)
        else:
            entity_ids.append(player.play_report(now, now, **columns).id)
    assert entity_ids[2:] == [entity_ids[2]] * 3
    assert len(player.harness.step(1200 + 1040).world) == 1
    assert len(player.harness.step(1200 + 1060).world) == 0
