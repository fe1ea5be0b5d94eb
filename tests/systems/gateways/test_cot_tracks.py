"""CoT events as entities, on a stepped clock."""

import math

import pyproj
import pytest

from disworld.components import EntityInfo, State
from disworld.protocol import siso
from disworld.protocol.cot import Perspective
from disworld.systems import System
from disworld.systems.gateways import cot
from disworld.systems.gateways.cot import CotDeletion, CotPosition, CotTracks
from disworld.systems.terrain import terrain_of
from support.nodes import NodeHarness, list_frame_times

TO_ECEF = pyproj.Transformer.from_crs("EPSG:4979", "EPSG:4978")
GEOD = pyproj.Geod(ellps="WGS84")
USER = CotPosition("ANDROID-1", "a-f-G-U-C", "Hôtel Sierra 6", 0, 60, 48.1, 11.5, 600, math.nan, math.nan)


class CotHarness(NodeHarness, System):
    """A node whose clock is also the UTC time of its events."""

    def __init__(self):
        super().__init__()
        self._tracks = CotTracks(Perspective(1), terrain_of(self.node.settings))
        self._events = []
        self._now = 0
        self.node.add(self)

    def process(self, frame):
        self._tracks.update(frame, self._events, frame.now)
        self._events = []

    def apply_events(self, *events, duration_s=0):
        self._events = events
        for now in list_frame_times(self._now, self._now + duration_s, rate=10):
            self.step(now)
        self._now += duration_s + 0.1
        return list(self.world)


@pytest.fixture
def harness():
    return CotHarness()


def measure_error_m(entity, lat_deg, lon_deg, alt_m):
    return math.dist(entity[State].location_ecef_m, TO_ECEF.transform(lat_deg, lon_deg, alt_m))


def test_a_user_is_published_where_it_is(harness):
    harness.apply_events(USER)
    (pdu,) = harness.get_sent_pdus()
    assert (pdu.marking, str(pdu.entity_type), pdu.force) == ("Hotel Sierr", "3.1.0.0.0.0.0", 1)
    assert math.dist(pdu.location_ecef_m, TO_ECEF.transform(48.1, 11.5, 600)) < 0.01


@pytest.mark.parametrize(
    "cot_type", ["a-f-G-U-C", "a-f-G-E-V", "a-f-A", "a-f-S", "a-f-U", "a-f-P", "a-f-A-W", "a-f-G-I"]
)
def test_the_gateway_mark_claims_no_capability_in_either_bit_order(harness, cot_type):
    harness.apply_events(USER._replace(type=cot_type))
    (pdu,) = harness.get_sent_pdus()
    assert pdu.capabilities == 0x0004_A000
    reversed_bits = int(f"{pdu.capabilities:032b}"[::-1], 2)  # as dis-rs reads version 6
    for bits in (pdu.capabilities, reversed_bits):
        assert siso.describe_bits(siso.capability_fields(pdu.entity_type), bits) == {}


def test_a_new_event_moves_and_describes_the_same_entity(harness):
    (entity,) = harness.apply_events(USER)
    changed = USER._replace(type="a-h-G-E-V-A-T", callsign="T72", lat_deg=48.1005, alt_m=610)
    assert harness.apply_events(changed, duration_s=3.5) == [entity]
    info = entity[EntityInfo]
    assert (info.marking, str(info.type), info.force) == ("T72", "1.1.0.1.0.0.0", "opposing")
    assert measure_error_m(entity, 48.1005, 11.5, 610) < 0.1


def test_a_track_is_extrapolated_and_then_stops(harness):
    (entity,) = harness.apply_events(USER._replace(course_deg=60, speed_mps=10), duration_s=10)
    lon_deg, lat_deg, _ = GEOD.fwd(11.5, 48.1, 60, 100)
    assert measure_error_m(entity, lat_deg, lon_deg, 600) < 0.1
    harness.apply_events(duration_s=20)
    assert entity[State].speed_mps < 0.01


def test_gps_noise_is_no_motion_and_no_height_is_the_ground(harness):
    (entity,) = harness.apply_events(USER._replace(alt_m=math.nan, course_deg=60, speed_mps=0.3), duration_s=10)
    assert (entity[State].lat_deg, entity[State].lon_deg) == pytest.approx((48.1, 11.5), abs=1e-7)
    assert entity[State].alt_msl_m == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("event", [CotDeletion(USER.uid), USER._replace(stale_utc=0), USER._replace(stale_utc=1)])
def test_a_deleted_or_stale_track_leaves_and_can_return(harness, event):
    harness.apply_events(USER)
    assert harness.apply_events(event, duration_s=2) == []
    assert len(harness.apply_events(USER, CotDeletion(USER.uid), USER)) == 1
    assert harness.rejected == {}


def test_tracks_that_become_stale_together_are_removed_over_several_frames(harness):
    assert len(harness.apply_events(*(USER._replace(uid=str(index), stale_utc=0.05) for index in range(500)))) == 500
    assert 0 < len(harness.apply_events()) < 500
    assert len(harness.apply_events(USER._replace(uid="0"), CotDeletion("1"), duration_s=0.5)) == 1


def test_an_overtaken_event_is_ignored_but_a_clock_change_is_not(harness):
    (entity,) = harness.apply_events(USER._replace(utc=30), USER._replace(utc=29, callsign="OLD"))
    assert entity[EntityInfo].marking == "Hotel Sierr"
    harness.apply_events(USER._replace(callsign="NEW"))
    assert entity[EntityInfo].marking == "NEW"


def test_stale_and_surplus_tracks_are_rejected(harness, monkeypatch):
    monkeypatch.setattr(cot, "MAX_TRACKS", 2)
    events = [USER._replace(stale_utc=-5), *(USER._replace(uid=uid) for uid in "ABCA")]
    assert len(harness.apply_events(*events)) == 2
    assert harness.rejected == {"bad_time": 1, "entity_limit": 1}


def test_an_entity_that_the_node_removed_stays_removed(harness):
    harness.apply_events(USER)[0].remove()
    assert harness.apply_events(USER, duration_s=1) == []
