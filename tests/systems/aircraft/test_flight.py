"""The Palmer model, against the book's own results, and its flight on the round earth."""

import csv
import math

import numpy as np
import pytest
from msgspec.structs import astuple, replace
from pyproj import Geod, Transformer
from scipy.spatial.transform import Rotation

from disworld.components import Autopilot, Controls, EntityInfo, FlightData, Properties, State
from disworld.node import Node
from disworld.systems import System
from disworld.systems.aircraft.palmer import ControlInputs, integrate_step, make_airframe_array
from support.nodes import FROZEN, NodeHarness, list_frame_times
from support.prerequisites import get_data_path

CESSNA = Properties.load()
CRUISE_FIELDS = {"alt_m": 1000, "speed_mps": 48}
EXPECTED_TURN_END_M = (-648.045, -912.619, 1174.821)


def spawn_offline_aircraft(controls, *components, rate=20, **fields):
    node = Node(offline=True, rate=rate)
    return node, node.spawn(CESSNA, controls, *components, **fields)


@pytest.mark.parametrize(
    ("scenario", "bank", "flaps"), [("takeoff", 0, 0), ("takeoff_flaps20", 0, 20), ("banked_turn", 20, 0)]
)
def test_the_model_matches_the_books_results_at_its_time_step(scenario, bank, flaps):
    with get_data_path("reference/palmer-reference.csv").open() as file:
        rows = [
            [float(row[name]) for name in ("x", "y", "z", "vx", "vy", "vz")]
            for row in csv.DictReader(file)
            if row["scenario"] == scenario
        ]
    (airframe,) = make_airframe_array(CESSNA)
    controls = ControlInputs(1, 4, bank, flaps)
    position = rows[0][:3]
    velocity = rows[0][3:]
    assert len(rows) == 121
    for expected in rows[1:]:
        position, velocity = integrate_step(airframe, controls, 0.0, (1.0, 0.0), position, velocity, 0.5)
        assert [*position, *velocity] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("lat", "lon", "heading"), [(0, 0, 90), (-45, 179.995, 200), (89.999, 30, 0), (-90, 0, 10)])
def test_the_banked_turn_is_the_same_anywhere(lat, lon, heading):
    node, plane = spawn_offline_aircraft(
        Controls(1, 4, 20), rate=4, lat_deg=lat, lon_deg=lon, heading_deg=heading, **CRUISE_FIELDS
    )
    node.run(60)
    transformer = Transformer.from_pipeline(f"+proj=topocentric +ellps=WGS84 +lat_0={lat} +lon_0={lon}")
    east, north, _ = transformer.transform(*plane[State].location_ecef_m)
    sin = math.sin(math.radians(heading))
    cos = math.cos(math.radians(heading))
    assert (east * sin + north * cos, north * sin - east * cos, plane[State].alt_m) == pytest.approx(
        EXPECTED_TURN_END_M, abs=0.1
    )


def test_the_frame_rate_does_not_change_the_flight():
    final_locations = []
    for rate in (1, 7, 33):
        node, plane = spawn_offline_aircraft(Controls(1), rate=rate)
        node.run(30)
        final_locations.append(plane[State].location_ecef_m)
    assert np.ptp(final_locations, axis=0).max() < 1e-6


def test_the_turn_takes_few_pdus_and_a_receiver_stays_within_the_thresholds():
    harness = NodeHarness()
    receiver = Node(transport=harness.network.transport())
    plane = harness.node.spawn(CESSNA, Controls(1, 4, 20), **CRUISE_FIELDS)
    pairs = []
    for now in list_frame_times(0, 60):
        harness.step(now)
        receiver.step(now)
        pairs.append(
            [
                (*state.location_ecef_m, *state.orientation_ecef_rad)
                for state in (plane[State], receiver.world[plane.id][State])
            ]
        )
    truth, received = np.swapaxes(pairs, 0, 1)
    turn = Rotation.from_euler("ZYX", truth[:, 3:]).inv() * Rotation.from_euler("ZYX", received[:, 3:])
    assert np.linalg.norm(truth[:, :3] - received[:, :3], axis=1).max() < 1.05
    assert np.degrees(turn.magnitude()).max() < 3.1
    harness.node.close()
    assert len(harness.get_sent_pdus()) <= 25


def test_the_nose_is_the_angle_of_attack_above_the_path():
    node, plane = spawn_offline_aircraft(Controls(1, 6), heading_deg=250, **CRUISE_FIELDS)
    node.run(3)
    state = plane[State]
    climb_deg = math.degrees(math.atan2(state.climb_mps, state.speed_mps))
    assert (state.heading_deg, state.pitch_deg, state.roll_deg) == pytest.approx((250, climb_deg + 6, 0), abs=0.01)


def test_an_aircraft_takes_off_from_a_high_field_lands_stops_and_accelerates_again():
    controls = Controls(1)
    node, plane = spawn_offline_aircraft(controls, rate=5, lat_deg=47, alt_m=400, heading_deg=130)
    node.run(50)
    assert plane[FlightData].height_m > 50
    controls.throttle = 0
    min_alt_m = min(plane[State].alt_m for _ in node.frames(100))
    assert (min_alt_m, plane[State].alt_m, plane[State].speed_mps) == pytest.approx((400, 400, 0), abs=0.01)
    assert 0 < plane[FlightData].touchdown_mps < 10
    controls.throttle = 1
    node.run(5)
    assert plane[State].speed_mps > 10
    assert plane[State].heading_deg == pytest.approx(130, abs=0.1)


def test_an_aircraft_can_be_moved_and_frozen():
    node, plane = spawn_offline_aircraft(Controls(0.7), **CRUISE_FIELDS)
    node.run(1)
    plane[State].set(lat_deg=10, alt_m=500)
    node.run(1)
    assert (plane[State].lat_deg, plane[State].alt_m) == pytest.approx((10, 500), rel=0.01)
    plane[EntityInfo].appearance = FROZEN
    before = plane[State].location_ecef_m
    node.run(5)
    assert plane[State].location_ecef_m == before
    plane[EntityInfo].appearance = 0
    node.run(1)
    assert math.dist(plane[State].location_ecef_m, before) == pytest.approx(48, abs=3)


@pytest.mark.parametrize(("rate", "start"), [(10, {}), (1, {"alt_m": 500, "speed_mps": 40})])
def test_the_autopilot_reaches_its_setpoints(rate, start):
    node, plane = spawn_offline_aircraft(
        Controls(), Autopilot(alt_m=200, speed_mps=45, heading_deg=250), rate=rate, **start
    )
    node.run(200)
    state = plane[State]
    assert (state.alt_m, state.speed_mps, state.heading_deg) == pytest.approx((200, 45, 250), abs=1)


def test_other_aircraft_do_not_change_a_flight():
    """They join between steps, and take off, turn, stall, land and brake, with and without an autopilot."""

    def spawn_test_aircraft(node):
        yield node.spawn(CESSNA, Controls(1, 4, 20), **CRUISE_FIELDS)
        yield node.spawn(replace(CESSNA, mass_kg=900), Controls(1, flaps_deg=20), lat_deg=47, alt_m=400)
        yield node.spawn(CESSNA, Controls(0), alt_m=3, speed_mps=25, heading_deg=130)
        yield node.spawn(CESSNA, Controls(0, 18), lon_deg=100, **CRUISE_FIELDS)
        yield node.spawn(
            CESSNA, Controls(0, 4, 0), Autopilot(alt_m=900, speed_mps=45, heading_deg=250), **CRUISE_FIELDS
        )

    def fly_test_aircraft(other_count):
        node = Node(offline=True, rate=7)
        planes = []
        for _ in range(other_count):
            node.spawn(CESSNA, Controls(), Autopilot(alt_m=500, speed_mps=40, heading_deg=10), **CRUISE_FIELDS)
        for plane in spawn_test_aircraft(node):
            planes.append(plane)
            node.run(0.3)
        node.run(18)
        return [
            (
                *plane[State].location_ecef_m,
                *plane[State].orientation_ecef_rad,
                *astuple(plane[FlightData]),
                *astuple(plane[Controls]),
            )
            for plane in planes
        ]

    for among_many, alone in zip(fly_test_aircraft(40), fly_test_aircraft(0), strict=True):
        assert among_many == pytest.approx(alone, abs=1e-6)


@pytest.mark.parametrize("other_count", [0, 40])
def test_an_impossible_aircraft_is_named(other_count):
    node = Node(offline=True)
    for _ in range(other_count):
        node.spawn(CESSNA, Controls())
    node.spawn(replace(CESSNA, name="Feather", mass_kg=1e-6), Controls(1), **CRUISE_FIELDS)
    with pytest.raises(ValueError, match="Feather cannot be flown"):
        node.run(1)


def test_an_extreme_initial_speed_does_not_crash_the_node():
    node, plane = spawn_offline_aircraft(Controls(1, 15, 60), alt_m=-12_000, speed_mps=5000)
    node.run(5)
    assert plane[FlightData].airspeed_mps < 1000


@pytest.mark.parametrize("extra_fields", [{}, {"lat_deg": 50}, {"speed_mps": 45}])
def test_an_aircraft_flies_the_heading_that_it_is_given(extra_fields):
    node, plane = spawn_offline_aircraft(Controls(0.7, 4), lat_deg=40, **CRUISE_FIELDS)
    node.run(1)
    plane[State].set(heading_deg=90, **extra_fields)
    node.run(0.05)
    start = plane[State].lat_deg, plane[State].lon_deg
    node.run(2)
    assert Geod(ellps="WGS84").inv(*start[::-1], plane[State].lon_deg, plane[State].lat_deg)[0] == pytest.approx(
        90, abs=0.01
    )


@pytest.mark.parametrize("throttle", [0, 0.5])
def test_an_aircraft_that_is_turned_on_a_high_runway_stays_on_it(throttle):
    node, plane = spawn_offline_aircraft(Controls(throttle), alt_m=300)
    node.run(3)
    plane[State].heading_deg = 120
    node.run(3)
    assert (plane[State].alt_m, plane[State].heading_deg) == pytest.approx((300, 120), abs=0.01)


def test_an_aircraft_that_loses_its_controls_stops_accelerating():
    node, plane = spawn_offline_aircraft(Controls(1, 4, 30), **CRUISE_FIELDS)
    node.run(2)
    velocity = plane[State].velocity_ecef_mps
    plane.discard(Controls)
    node.run(10)
    assert plane[State].velocity_ecef_mps == pytest.approx(velocity, abs=0.5)
    assert FlightData not in plane


def test_setting_parts_does_not_restart_a_flight():
    node, plane = spawn_offline_aircraft(Controls(1, 4, 20), **CRUISE_FIELDS)
    reference = node.spawn(CESSNA, Controls(1, 4, 20), **CRUISE_FIELDS)
    for _ in node.frames(2):
        plane[State].parts = []
    assert plane[State].location_ecef_m == reference[State].location_ecef_m


def test_a_plugin_that_runs_after_the_flight_model_can_move_an_aircraft():
    class Teleporter(System):
        def process(self, frame):
            if frame.stats.frames == 5:
                plane[State].alt_m = 2000

    node, plane = spawn_offline_aircraft(Controls(0.7), **CRUISE_FIELDS)
    node.add(Teleporter())
    node.run(1)
    assert plane[FlightData].height_m == pytest.approx(plane[State].alt_msl_m, abs=0.01)
    assert plane[State].alt_m == pytest.approx(2000, abs=2)


@pytest.mark.parametrize("flown_s", [0, 1])
def test_every_set_of_a_frozen_aircraft_applies_when_it_is_unfrozen(flown_s):
    node, plane = spawn_offline_aircraft(Controls(0.7), **CRUISE_FIELDS)
    if flown_s:
        node.run(flown_s)
    plane[EntityInfo].appearance = FROZEN
    for fields in ({}, {"alt_m": 500}, {"heading_deg": 0}):
        plane[State].set(**fields)
        node.run(0.2)
    plane[EntityInfo].appearance = 0
    node.run(1)
    assert plane[State].alt_m == pytest.approx(500, abs=2)
    assert plane[State].lat_deg > 0 and plane[State].lon_deg == pytest.approx(0, abs=1e-6)


def test_a_flight_follows_its_aircraft_to_another_row():
    node, removed = spawn_offline_aircraft(Controls(1), alt_m=300)
    plane = node.spawn(CESSNA, Controls(1, 4, 20), **CRUISE_FIELDS)
    reference_node, reference = spawn_offline_aircraft(Controls(1, 4, 20), **CRUISE_FIELDS)
    node.run(1)
    removed.remove()
    node.run(1)
    reference_node.run(2)
    assert plane[State].location_ecef_m == pytest.approx(reference[State].location_ecef_m, abs=1e-6)


def test_replaced_components_take_effect():
    node, plane = spawn_offline_aircraft(Controls(0), alt_m=300)
    node.run(1)
    plane.add(replace(CESSNA, mass_kg=2 * CESSNA.mass_kg), Controls(1))
    node.run(1)
    assert plane[State].speed_mps == pytest.approx(2.5 / 2, abs=0.05)


def test_an_aircraft_that_starts_rolling_at_sea_level_has_no_touchdown():
    node = Node(offline=True)
    planes = [node.spawn(CESSNA, Controls(0.1), lat_deg=lat, alt_msl_m=0, speed_mps=10) for lat in range(0, 80, 5)]
    node.run(0.1)
    assert {(plane[FlightData].on_ground, plane[FlightData].touchdown_mps) for plane in planes} == {(True, None)}
