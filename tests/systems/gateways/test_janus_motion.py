"""The positions, motion and PDU rates of the entities that represent Janus's objects."""

import cmath
import math

import numpy as np
import pytest
from pyproj import Geod, Proj

from disworld.components import EntityInfo, State
from disworld.components.exercise import Damage, damage_of

from .hills import compute_height_m, write_hills
from .janus_harness import (
    AIRBORNE,
    ALIVE,
    DEAD,
    INACTIVE,
    MOUNTED,
    STOPPED,
    get_map_position,
    pack_message,
    pack_tank,
    pack_update,
)
from .thesis_scenarios import run_scenario

GEOD = Geod(ellps="WGS84")


@pytest.mark.parametrize(
    ("zone", "epsg", "corner"),
    [("10N", 32610, (730_000, 6_600_000)), ("56s", 32756, (250_000, 6_200_000)), ("60N", 32660, (828_000, 900_000))],
)
def test_positions_and_headings_account_for_grid_convergence(make_harness, zone, epsg, corner):
    (entity,) = make_harness(zone=zone, terrain_offset=0).start_scenario(
        pack_tank(east=3, north=4, heading=1.0, kmh=72), corner=corner
    )
    utm = Proj(f"EPSG:{epsg}")
    position_m = complex(*corner) + 3000 + 4000j
    start, ahead = (
        utm(point.real, point.imag, inverse=True) for point in (position_m, position_m + cmath.rect(1, 1.0))
    )
    state = entity[State]
    assert (state.lon_deg, state.lat_deg) == pytest.approx(start, abs=1e-8)
    assert state.heading_deg == pytest.approx(GEOD.inv(*start, *ahead)[0], abs=1e-3)
    assert abs(state.heading_deg - (90 - math.degrees(1.0))) > 0.4 and state.speed_mps == pytest.approx(20)


def test_a_tank_takes_the_attitude_of_the_slope(make_harness, tmp_path, hills):
    ramp = write_hills(tmp_path / "ramp.tif", lambda east, north: 0.2 * east + 0 * north, size_m=2400)
    harness = make_harness(terrain=ramp, terrain_offset=-32)
    climbing, crossing, slanting = (
        entity[State]
        for entity in harness.start_scenario(
            pack_tank(1, kmh=36), pack_tank(2, heading=math.pi / 2), pack_tank(3, heading=2.5)
        )
    )
    slope_deg = math.degrees(math.atan(0.2))
    assert (climbing.alt_m, climbing.pitch_deg, climbing.roll_deg) == pytest.approx((168, slope_deg, 0), abs=0.01)
    assert climbing.climb_mps == pytest.approx(2, abs=0.01)
    assert (crossing.pitch_deg, crossing.roll_deg) == pytest.approx((0, -slope_deg), abs=0.01)
    tilt = math.cos(math.radians(slanting.pitch_deg)) * math.cos(math.radians(slanting.roll_deg))
    assert math.degrees(math.acos(tilt)) == pytest.approx(slope_deg, abs=0.01)


def test_aircraft_are_above_the_terrain_and_boats_on_the_water(make_harness, hills):
    harness = make_harness(terrain=hills)
    plane, boat = harness.start_scenario(
        pack_message(1021, 4, 1, 2, 3, 0, 0, 150, 0.2, 0.1, 0, AIRBORNE, 1),
        pack_message(1022, 93, 2, -50, 0, 0, 0, 4, 0),
    )
    assert plane[State].alt_msl_m == pytest.approx(compute_height_m(2000, 3000) + 150, abs=0.5)
    assert (plane[State].roll_deg, plane[State].pitch_deg) == pytest.approx(np.degrees([0.2, 0.1]))
    assert boat[State].alt_msl_m == pytest.approx(0, abs=1e-6)
    assert harness.world.columns().appearance.tolist() == [1 << 22] * 2  # the power plant is on


def test_an_aircraft_banks_into_its_turn(harness):
    def build_state_fields(seconds):
        position_km = 5 + 5j + cmath.rect(1, seconds / 10)
        return position_km.real, position_km.imag, seconds / 10 + math.pi / 2, 360, 500, 0, 0, 0, AIRBORNE, 0

    (plane,) = harness.start_scenario(pack_message(1021, 4, 1, *build_state_fields(0)))
    harness.write_messages(
        *(pack_message(1031, 1, seconds / 60, *build_state_fields(seconds)) for seconds in (4, 8, 12))
    )
    harness.run(10)
    assert get_map_position(plane) == pytest.approx(5000 + 5000j + cmath.rect(1000, 1), abs=0.5)
    assert plane[State].roll_deg == pytest.approx(-math.degrees(math.atan(10 / 9.81)), abs=1.5)


def test_a_corner_is_rounded_and_each_update_is_met_on_time(make_harness):
    harness = make_harness(rate=30)
    (entity,) = harness.start_scenario(pack_tank(kmh=36))
    route = {
        4: (1.04, 1, 0, 36),
        8: (1.06, 1.02, math.pi / 2, 36),
        12: (1.06, 1.06, math.pi / 2, 36),
        16: (1.06, 1.062, 3, 0),
    }
    harness.write_messages(*(pack_update(1, at_s, *fields) for at_s, fields in route.items()))
    samples = {now: (get_map_position(entity), entity[State].heading_deg) for now in harness.iter_frames(18)}
    for at_s, (east, north, *_) in route.items():
        assert samples[at_s][0] == pytest.approx(1000 * complex(east, north), abs=0.05)
    positions, headings = map(np.array, zip(*samples.values(), strict=True))
    assert np.abs(np.diff(positions)).max() < 12 / 30 and positions.imag.max() < 1062.05
    assert np.abs(np.diff(np.unwrap(headings, period=360))).max() < 2
    assert headings[-1] == pytest.approx(90 - math.degrees(3) + 360 + 0.97, abs=0.1) and entity[State].speed_mps == 0


def test_late_updates_converge_smoothly(harness):
    (entity,) = harness.start_scenario(pack_tank(kmh=36))
    harness.run(5)
    harness.write_messages(pack_update(1, 4, 1.04, 1.01, 0, 36), pack_update(1, 3, 1.5, 1.5))
    positions = [get_map_position(entity) for _ in harness.iter_frames(10)]
    assert np.abs(np.diff(positions)).max() < 1.4 and positions[-1] == pytest.approx(1100 + 1010j, abs=0.1)


def test_a_status_applies_from_its_own_time(harness):
    rider, victim = harness.start_scenario(pack_tank(1, type=5), pack_tank(2, kmh=36), pack_tank(3, status=MOUNTED))
    harness.write_messages(pack_update(1, 2, 1, 1, status=MOUNTED), pack_update(2, 2, 1.015, 1, 0, 36, DEAD))
    harness.write_messages(pack_update(1, 4, 2, 2, 0, 20, STOPPED), pack_update(2, 4, 1.1, 1, 0, 36, ALIVE))
    harness.run(1.9)
    assert rider.alive and damage_of(victim) == Damage.NONE and len(harness.world) == 2
    harness.run(2.1)
    assert not rider.alive and damage_of(victim) == Damage.DESTROYED
    harness.run(6)
    positions = {entity[EntityInfo].marking: get_map_position(entity) for entity in harness.world}
    assert positions == pytest.approx({"BLUE 1": 2000 + 2000j, "M1A1 2": 1015 + 1000j}, abs=0.05)


def test_an_entity_at_rest_sends_only_its_heartbeat(hills):
    assert run_scenario("A", seconds=30, rate=5, moving=False, terrain=[hills]).pdus_per_entity_s == pytest.approx(0.2)


@pytest.mark.parametrize("threshold", [1, 3])
def test_motion_over_hills_has_a_low_pdu_rate_and_ground_error(hills, threshold):
    result = run_scenario("A", seconds=60, rate=10, threshold=threshold, terrain=[hills])
    assert result.pdus_per_entity_s <= 0.6 and 0 < result.max_clearance_m <= threshold


def test_the_small_combat_scenario_produces_shots(hills):
    result = run_scenario("C", seconds=50, rate=4, terrain=[hills])
    assert result.entity_count == 36 and result.shot_count > 5 and result.max_clearance_m <= 3


@pytest.mark.parametrize("late_s", [0, 2])
def test_destroyed_objects_stay_destroyed_and_stationary(harness, late_s):
    harness.start_scenario(pack_tank(1), pack_tank(2), pack_tank(3))
    harness.run(late_s)
    harness.write_messages(*(pack_update(index, 0.5, 1, 1, status=DEAD) for index in (1, 2, 3)))
    harness.write_messages(pack_update(1, 1, 1, 1, status=INACTIVE), pack_update(1, 1.5, 1, 1, 0, 36, ALIVE))
    harness.run(2.5)
    harness.write_messages(pack_message(1060, 2, 1.5, 2, 36, 0, 0), pack_update(3, 2, 5, 5, 0, 36, ALIVE))
    harness.run(4)
    assert [(damage_of(entity), entity[State].speed_mps) for entity in harness.world] == [(Damage.DESTROYED, 0)] * 3
    assert [get_map_position(entity) for entity in harness.world] == pytest.approx([1000 + 1000j] * 3, abs=0.05)
