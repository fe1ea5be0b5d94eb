"""Tracks as entities, from a file and from a live feed."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from disworld.components import EntityInfo, State
from disworld.systems.gateways.interpolation import Modeler
from disworld.systems.gateways.tracks import LiveTracks, RecordedTracks, TrackEntityMap, TrackReports
from disworld.systems.gateways.tracks.reports import ON_GROUND_ALT
from disworld.systems.terrain import terrain_of
from support.nodes import NodeHarness, list_frame_times

from .hills import compute_height_m, to_geodetic

GEOD = Geod(ellps="WGS84")


def make_row(time, lat, lon, alt=math.nan, id="a", type="", force="", marking=""):
    return time, lat, lon, alt, id, type, force, marking


def build_reports(rows):
    columns = list(zip(*rows, strict=True))
    return TrackReports.from_columns(**dict(zip(TrackReports._fields, columns, strict=False)))


class FakeFeed:
    def __init__(self):
        self.rows = []
        self.ended = False
        self.interval_s = 0

    def poll_reports(self, frame):
        rows = self.rows
        self.rows = []
        return build_reports(rows) if rows else None


def create_harness(source, rate=2, gap_s=120, **options):
    harness = NodeHarness(rate=rate, **options)
    entity_map = TrackEntityMap(Modeler(terrain_of(harness.node.settings)), "aircraft", "neutral")
    if isinstance(source, FakeFeed):
        harness.node.add(LiveTracks(source, entity_map, gap_s))
    else:
        harness.node.add(RecordedTracks(build_reports(source), entity_map, 120))
    harness.node.add(entity_map.modeler)
    return harness


def get_distance_m(entity, lon, lat):
    return GEOD.inv(entity[State].lon_deg, entity[State].lat_deg, lon, lat)[2]


@pytest.mark.parametrize("start", [(8, 50, 40), (179.99, -20, 100), (0, 89.99, 0)])
def test_shuffled_rows_of_a_steady_flight_play_without_lag(start):
    rows = [
        make_row(5000 + time_s, *GEOD.fwd(*start, 200 * time_s)[1::-1], 1000 + 5 * time_s)
        for time_s in (0, 7, 10, 30, 31, 31, 40)
    ]
    random.Random(1).shuffle(rows)
    harness = create_harness(rows)
    for now in list_frame_times(0, 39.5, rate=2):
        harness.step(now)
        (plane,) = harness.world
        assert get_distance_m(plane, *GEOD.fwd(*start, 200 * now)[:2]) < 0.05
        assert (plane[State].alt_msl_m, plane[State].speed_mps) == pytest.approx((1000 + 5 * now, 200), abs=0.05)


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 4), st.floats(-1e-3, 1e-3), st.floats(-1e-3, 1e-3)), min_size=1, max_size=5))
def test_a_track_is_at_each_of_its_rows_on_time(steps):
    path = {int(time_s): (lon, lat) for time_s, lat, lon in np.cumsum([(0, 45, 7), *steps], axis=0)}
    harness = create_harness([make_row(time_s, lat, lon) for time_s, (lon, lat) in path.items()])
    for now in list_frame_times(0, max(path), rate=2):
        harness.step(now)
        assert now not in path or get_distance_m(*harness.world, *path[now]) < 1e-3


def test_a_stop_is_not_overshot():
    harness = create_harness(
        [make_row(0, 0, 0), make_row(10, 0.01, 0), make_row(20, 0.01, 0), make_row(30, 0.01, 0.01)]
    )
    lats = [harness.step(now).world.columns().lat_deg[0] for now in list_frame_times(0, 32, rate=2)]
    assert max(lats) == pytest.approx(0.01, abs=1e-7) and lats[20:] == pytest.approx([0.01] * 45, abs=1e-7)


def test_a_long_gap_ends_a_track_and_a_shorter_does_not():
    harness = create_harness([make_row(time_s, time_s / 1e4, 0) for time_s in (0, 120, 241, 250)], rate=0.5)
    ids = {now: [entity.id.number for entity in harness.step(now).world] for now in range(0, 260, 2)}
    assert [ids[now] for now in (0, 100, 124, 126, 240, 242, 254, 256)] == [[1], [1], [1], [], [], [2], [2], []]


def test_text_fields_set_and_update_the_entity(caplog):
    rows = [
        make_row(0, 0, 0, id="3c6444"),
        make_row(1, 0, 0, id="3c6444", type="ship", force="RED", marking="Ærø\x1b[0m Øresund Star"),
    ]
    harness = create_harness([*rows, make_row(2, 0, 0, id="3c6444"), make_row(2, 1, 1, id="b", type="adsb_icao")])
    markings = [next(iter(harness.step(now).world))[EntityInfo].marking for now in (0, 1, 2)]
    assert markings == ["3c6444", "Aero[0m Ore", "Aero[0m Ore"]
    assert [(record["type"][:3], record["force"]) for record in harness.node.snapshot()] == [("1.3", 2), ("1.2", 3)]
    assert "'adsb_icao' is not a DIS type" in caplog.text


def test_heights_on_a_terrain(hills):
    position = to_geodetic(2000, 3000)
    ground = compute_height_m(2000, 3000) - 30
    cases = {
        "no altitude": ([make_row(0, *position)], ground),
        "car": ([make_row(0, *position, 900, type="vehicle")], ground),
        "landed": ([make_row(0, *position, ON_GROUND_ALT)], ground),
        "too low": ([make_row(0, *position, 5)], ground),
        "gap": ([make_row(0, *position, 900), make_row(1, *position), make_row(2, *position, 1100)], 970),
    }
    all_rows = []
    for id, (track_rows, _) in cases.items():
        all_rows += [(*values[:4], id, *values[5:]) for values in track_rows]
    harness = create_harness(all_rows, terrain=hills, terrain_offset=-30)
    harness.step(0)
    harness.step(1)
    heights = {record["marking"]: record["alt_m"] for record in harness.node.snapshot()}
    assert heights == pytest.approx({id: height for id, (_, height) in cases.items()}, abs=0.5)


def test_a_live_track_is_extrapolated_and_times_out_after_the_gap():
    feed = FakeFeed()
    start = (8, 50, 70)
    harness = create_harness(feed)
    for now in list_frame_times(0, 30, rate=2):
        if now % 5 == 0:
            times = (now - 1, now) if now else (now,)
            feed.rows += [make_row(777 + time_s, *GEOD.fwd(*start, 100 * time_s)[1::-1], 500) for time_s in times]
            feed.rows.append(feed.rows[0])
        harness.step(now)
        assert now < 9 or get_distance_m(*harness.world, *GEOD.fwd(*start, 100 * now)[:2]) < 0.1
    assert (len(harness.step(149).world), len(harness.step(151).world)) == (1, 0)
    assert harness.node.stats()["ignored"] == {"overtaken": 7}


def test_current_timestamps_are_treated_as_utc():
    feed = FakeFeed()
    harness = create_harness(feed)
    utc = harness.step(0).utc
    feed.rows = [make_row(utc - 20, 0, 0), make_row(utc - 10, 0.01, 0)]
    harness.step(0)
    assert harness.world.columns().lat_deg == pytest.approx([0.02], abs=1e-6)


def test_a_piped_recording_plays_at_its_recorded_rate_and_skips_gaps():
    feed = FakeFeed()
    feed.rows = [make_row(0, 0, 0), make_row(10, 0.01, 0), make_row(20, 0.02, 0), make_row(1e6, 5, 5, id="b")]
    feed.ended = True
    harness = create_harness(feed, rate=1)
    lats = [harness.step(now).world.columns().lat_deg.tolist() for now in range(145)]
    assert lats[5] + lats[15] + lats[-1] == pytest.approx([0.005, 0.015, 5], abs=1e-6)


@pytest.mark.parametrize("zone_s", [0, 7200])
@pytest.mark.parametrize(
    ("bad_frames", "error_s"), [([0], -3600), ([0], -130), ([0], 60), ([0], 3600), ([4], 20), ([4, 5], 20), ([4], 3600)]
)
def test_a_live_feed_recovers_from_a_bad_timestamp(caplog, zone_s, bad_frames, error_s):
    feed = FakeFeed()
    start = (8, 50, 70)
    harness = create_harness(feed, rate=1)
    utc = harness.step(0).utc + zone_s
    for now in range(30):
        time_error_s = error_s if now in bad_frames else 0
        feed.rows = [make_row(utc + now + time_error_s, *GEOD.fwd(*start, 10 * now)[1::-1])]
        harness.step(now)
        assert now < 11 or get_distance_m(*harness.world, *GEOD.fwd(*start, 10 * now)[:2]) < 0.5
    assert "ahead" in caplog.text or "clock has changed" in caplog.text
    (live,) = (system for system in harness.node.systems if isinstance(system, LiveTracks))
    feed.ended = True
    live.on_done = lambda: setattr(feed, "done", True)
    harness.step(31)
    assert feed.done


def test_a_stale_row_in_the_first_batch_does_not_hide_current_ones():
    feed = FakeFeed()
    harness = create_harness(feed)
    utc = harness.step(0).utc
    feed.rows = [make_row(utc - 3600, 0, 0, id="old"), make_row(utc, 1, 1, id="new")]
    assert [entity[EntityInfo].marking for entity in harness.step(0).world] == ["new"]


@pytest.mark.parametrize("rows_per_frame", [2, 40])
def test_a_recording_that_arrives_faster_than_real_time_keeps_its_rate(monkeypatch, rows_per_frame):
    monkeypatch.setattr("disworld.systems.gateways.tracks.live._MAX_QUEUED_REPORTS", 50)
    feed = FakeFeed()
    rows = (make_row(time_s, time_s / 1e4, 0) for time_s in range(9999))
    feed.poll_reports = lambda frame: build_reports([next(rows) for _ in range(rows_per_frame)])
    harness = create_harness(feed, rate=1)
    lats = [harness.step(now).world.columns().lat_deg[0] for now in range(60)]
    assert np.diff(lats[5:]) == pytest.approx([1e-4] * 54, abs=1e-6)


def test_a_utc_track_is_kept_when_more_join_from_another_time_zone():
    feed = FakeFeed()
    harness = create_harness(feed, rate=2)
    utc = harness.step(0).utc
    for now in np.arange(0, 6, 0.5).tolist():
        feed.rows = [
            make_row(utc + now, 1, 1, id="A"),
            *(make_row(utc + now - 3600, 2, 2, id=id) for id in "BC" if now >= 1),
        ]
        harness.step(now)
    assert [entity[EntityInfo].marking for entity in harness.world] == ["A"]


def test_the_segment_batch_size_does_not_change_the_motion(monkeypatch):
    rng = random.Random(1)
    rows = [
        make_row(rng.uniform(0, 10), 50 + rng.uniform(0, 1e-3), 8 + rng.uniform(0, 1e-3), id=rng.choice("abcde"))
        for _ in range(60)
    ]

    def record_locations(batch_size):
        monkeypatch.setattr("disworld.systems.gateways.tracks.recorded._MIN_BATCH_SIZE", batch_size)
        harness = create_harness(rows)
        locations = []
        for now in list_frame_times(0, 11, rate=2):
            harness.step(now)
            locations += [entity.get_location() for entity in harness.world]
        return np.array(locations)

    assert record_locations(7) == pytest.approx(record_locations(len(rows)), abs=1e-6)


def test_rows_with_no_time_give_their_velocity_despite_bursts():
    feed = FakeFeed()
    harness = create_harness(feed, rate=10)
    for now in list_frame_times(0, 12, rate=10):
        # A row is sent in every frame, and those of three frames arrive together.
        if round(10 * now) % 3 == 0:
            feed.rows += [make_row(math.nan, *GEOD.fwd(8, 50, 0, 10 * (now - age_s))[1::-1]) for age_s in (0.2, 0.1, 0)]
        harness.step(now)
        (entity,) = harness.world
        assert entity[State].speed_mps < 25
    assert get_distance_m(entity, *GEOD.fwd(8, 50, 0, 120)[:2]) < 0.5


def test_rows_with_no_time_do_not_disturb_the_clock_of_the_others():
    feed = FakeFeed()
    harness = create_harness(feed)
    for now in list_frame_times(0, 10, rate=2):
        feed.rows.append(make_row(math.nan, 50, 8, id="untimed"))
        if now >= 2:
            feed.rows.append(make_row(777 + now, 51, 8, id="timed"))
        assert len(harness.step(now).world) == (1 if now < 2 else 2)
    assert harness.rejected == {}


@pytest.mark.parametrize(
    ("name", "expected_marking"), [("Аврора", "Avrora"), ("Ærø Łódź", "Aero Lodz"), ("\u200b\x07", "a")]
)
def test_a_marking_is_transliterated_or_else_is_the_id(name, expected_marking):
    harness = create_harness([make_row(0, 50, 8, marking=name)])
    harness.step(0)
    assert [entity[EntityInfo].marking for entity in harness.node.world] == [expected_marking]


def play_live_latitudes(latitudes_deg):
    """Feed one row a second, and return the harness and the entity's latitude after each."""
    feed = FakeFeed()
    harness = create_harness(feed)
    played_deg = []
    for time_s, lat_deg in enumerate(latitudes_deg):
        feed.rows = [make_row(time_s, lat_deg, 8, 1000)]
        harness.step(time_s)
        (entity,) = harness.node.world
        played_deg.append(round(entity[State].lat_deg, 3))
    return harness, played_deg


def test_a_live_row_with_an_impossible_speed_is_rejected():
    harness, played_deg = play_live_latitudes([50, 50, 51, 50, 49, 51, 49, 50])
    assert played_deg == [50] * 8
    assert harness.rejected == {"impossible_speed": 4}


def test_a_live_track_restarts_if_its_first_row_was_the_wrong_one():
    assert play_live_latitudes([10, 50, 50, 50, 50])[1] == [10, 10, 10, 50, 50]


@pytest.mark.parametrize(("interval_s", "gap_s", "entity_count"), [(180, None, 1), (0, None, 0), (180, 120, 0)])
def test_the_default_gap_of_a_feed_follows_its_interval(interval_s, gap_s, entity_count):
    feed = FakeFeed()
    feed.interval_s = interval_s
    feed.rows = [make_row(0, 50, 8)]
    harness = create_harness(feed, gap_s=gap_s)
    harness.step(0)
    harness.step(540)
    assert len(harness.node.world) == entity_count


def test_a_type_from_a_category_outlasts_the_rows_that_lack_it():
    harness = NodeHarness(rate=1)
    entity_map = TrackEntityMap(Modeler(terrain_of(harness.node.settings)), None, "neutral")
    implied_types = ["ship", "1.3.0.81.0.0.0", "ship"]
    reports = TrackReports.from_columns(time_s=range(3), lat_deg=[50] * 3, lon_deg=8, implied_type=implied_types)
    harness.node.add(RecordedTracks(reports, entity_map, 120))
    for time_s in range(3):
        harness.step(time_s)
    assert [str(entity[EntityInfo].type) for entity in harness.node.world] == ["1.3.0.81.0.0.0"]


def test_the_only_report_of_a_recorded_track_moves_at_its_reported_velocity():
    harness = NodeHarness(rate=2)
    entity_map = TrackEntityMap(Modeler(terrain_of(harness.node.settings)), "aircraft", "neutral")
    reports = TrackReports.from_columns(
        time_s=0, lat_deg=[50], lon_deg=8, alt_m=900, id="a", speed_mps=100, course_deg=90
    )
    harness.node.add(RecordedTracks(reports, entity_map, 120))
    harness.node.add(entity_map.modeler)
    harness.node.run(duration_s=3)
    ((_, (state,)),) = harness.node.world.get_components(State)
    azimuth_deg, _, distance_m = GEOD.inv(8, 50, state.lon_deg, state.lat_deg)
    assert (azimuth_deg, distance_m) == pytest.approx((90, 300), abs=1)
