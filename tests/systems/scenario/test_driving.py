import math

import numpy as np
import pytest
from msgspec.structs import replace

from disworld.components import EntityInfo, FlightData, State
from disworld.components.exercise import Collided, Damage, set_damage
from disworld.protocol.spatial import ecef_to_ned, geodetic_to_ecef
from disworld.systems.scenario import Scenario
from disworld.systems.scenario.driving import set_halted
from support.prerequisites import require_module

TANKS = '[[group]]\nname = "Tanks"\ntype = "1.1.225.1.1.3.0"\nspeed_mps = 10\n'
JETS = '[[group]]\nname = "Jets"\ntype = "1.2.225.1.3.3.0"\nspeed_mps = 200\n'
CORNER = "route = [[0, 0], [0.004, 0], [0.004, 0.006]]\n"


def compute_distances_m(columns, lat, lon):
    return np.hypot(*ecef_to_ned(columns.location_ecef_m, lat, lon)[:2])


def test_a_route_takes_its_length_over_its_speed_and_few_pdus(start_scenario):
    geod = require_module("pyproj").Geod(ellps="WGS84")
    duration_s = geod.line_length([0, 0, 0.006], [0, 0.004, 0.004]) / 10
    harness = start_scenario(TANKS + CORNER)
    assert harness.run(duration_s - 3, dt=0.25).speed_mps == pytest.approx([10], abs=0.6)
    end = harness.run(6, dt=0.25)
    assert end.speed_mps == [0]
    assert compute_distances_m(end, 0.004, 0.006) < 3
    assert len(harness.sent_datagrams) < 0.35 * duration_s


@pytest.mark.parametrize(
    ("formation", "ahead", "right"),
    [
        ("column", [0, -1, -2, -3], [0, 0, 0, 0]),
        ("line", [0, 0, 0, 0], [0, 1, -1, 2]),
        ("wedge", [0, -1, -1, -2], [0, 1, -1, 2]),
        ("echelon", [0, -1, -2, -3], [0, 1, 2, 3]),
        ("grid", [0, 0, -1, -1], [-0.5, 0.5, -0.5, 0.5]),
    ],
)
def test_a_formation_is_the_same_after_a_corner(start_scenario, formation, ahead, right):
    harness = start_scenario(TANKS + CORNER + f'count = 4\nformation = "{formation}"\nspacing_m = 40')
    north, east, _ = ecef_to_ned(harness.run(0).location_ecef_m, 0, 0)
    assert np.array([north, east]) == pytest.approx(40 * np.array([ahead, right]), abs=0.01)
    north, east, _ = ecef_to_ned(harness.run(130, dt=1).location_ecef_m, 0.004, 0.006)
    assert np.array([east, -north]) == pytest.approx(40 * np.array([ahead, right]), abs=12)
    assert not harness.get_events(Collided)


@pytest.mark.parametrize(
    "route",
    [[[10, 179.95], [10, -179.95], [10.1, 180]], [[89.95, 0], [89.95, 180], [89.9, 90]]],
    ids=["date line", "pole"],
)
def test_aircraft_loop_anywhere_and_bank_into_their_turns(start_scenario, route):
    harness = start_scenario(JETS + f"route = {route}\nheight_m = 3000")
    distances = []
    rolls = []
    heights = []
    for _ in range(300):
        columns = harness.run(1, dt=1)
        distances.append([compute_distances_m(columns, *point)[0] for point in route])
        rolls.append(columns.roll_deg)
        heights.append(columns.alt_msl_m)
    assert np.min(distances[30:], axis=0).max() < 300
    assert np.abs(rolls).max() == pytest.approx(math.degrees(math.atan(200 * math.radians(6) / 9.81)), abs=0.5)
    assert np.array(heights) == pytest.approx(3000, abs=5)


def test_waypoints_closer_than_the_turning_circle_are_not_circled_for_ever(start_scenario):
    harness = start_scenario(
        JETS + 'route = [[0, 0], [0.02, 0], [0.02, 0.002], [0.021, 0.001], [0.1, 0]]\nat_end = "stop"'
    )
    assert harness.run(150, dt=1).speed_mps == [0]


def test_a_palmer_aircraft_flies_its_route_and_its_heights(start_scenario):
    route = "route = [[0, 0, 300], [0.02, 0], [0.03, 0.03, 400]]"
    harness = start_scenario('[[group]]\nname = "C"\naircraft = "cessna-172"\nspeed_mps = 48\n' + route)
    samples = []
    for _ in range(135):
        columns = harness.run(1, dt=1)
        samples.append((compute_distances_m(columns, 0.03, 0.03)[0], columns.alt_m[0]))
    assert min(samples) == pytest.approx((0, 400), abs=50)
    assert harness.members[0][EntityInfo].marking == "C"


def test_land_units_follow_the_ground_that_they_are_given(start_scenario):
    def compute_hill_height_m(lat_deg, lon_deg):
        return 200 + 20 * np.sin(lat_deg * 2000)

    harness = start_scenario(TANKS + "route = [[0, 0], [0.01, 0]]", ground=compute_hill_height_m)
    errors = []
    for _ in range(115):
        columns = harness.run(1, dt=1)
        errors.append(columns.alt_m - compute_hill_height_m(columns.lat_deg, columns.lon_deg))
    assert np.abs(errors).max() < 0.5


@pytest.mark.parametrize("speed", [0, 10])
def test_a_vehicle_leans_with_the_slope_and_a_ship_floats_over_it(start_scenario, speed):
    def compute_slope_height_m(lat_deg, lon_deg):
        return -500 + 0.1 * np.radians(lon_deg) * 6378137

    group = '[[group]]\nname = "{}"\ntype = "{}"\nat = [{}, 0]\nheading_deg = {}\nspeed_mps = ' + f"{speed}\n"
    groups = [("North", "1.1.0.1.0.0.0", 0, 0), ("East", "1.1.0.1.0.0.0", 0.01, 90), ("Ship", "1.3.0.4.0.0.0", 0.02, 0)]
    columns = start_scenario("".join(group.format(*values) for values in groups), ground=compute_slope_height_m).run(12)
    slope_deg = math.degrees(math.atan(0.1))
    assert np.array([columns.pitch_deg, columns.roll_deg]) == pytest.approx(
        np.array([[0, 1, 0], [-1, 0, 0]]) * slope_deg, abs=0.05
    )
    assert columns.alt_m == pytest.approx([-500, -500 + 1.2 * speed, 17.16], abs=0.1)


def test_a_group_with_no_route_keeps_its_course(start_scenario):
    end = start_scenario(TANKS + "at = [0, 0]\nheading_deg = 90").run(60, dt=2)
    assert ecef_to_ned(end.location_ecef_m, 0, 0)[:2, 0] == pytest.approx([0, 600], abs=0.1)


def test_a_random_walk_stays_in_its_area(start_scenario):
    harness = start_scenario(
        TANKS + 'at = [50, 8]\ncount = 50\nformation = "scatter"\nradius_m = 3000\ndamageable = false'
    )
    start = harness.run(0).location_ecef_m
    assert max(compute_distances_m(harness.run(10, dt=2), 50, 8).max() for _ in range(50)) < 3100
    assert np.median(np.linalg.norm(harness.run(0).location_ecef_m - start, axis=0)) > 1000


def test_neither_a_freeze_nor_destruction_loses_the_route(start_scenario):
    harness = start_scenario(TANKS + CORNER)
    (tank,) = harness.members
    harness.run(20)
    tank[EntityInfo].set(appearance=1 << 21)
    frozen_location = harness.run(1).location_ecef_m
    assert harness.run(60, dt=2).location_ecef_m == pytest.approx(frozen_location, abs=1e-3)
    tank[EntityInfo].set(appearance=0)
    harness.run(10)
    set_damage(harness.node.world, tank, Damage.DESTROYED)
    assert harness.run(60, dt=2).speed_mps == [0]
    set_damage(harness.node.world, tank, Damage.NONE)
    harness.run(100, dt=1)
    assert math.dist(tank[State].location_ecef_m, geodetic_to_ecef(0.004, 0.006, 17.16)) < 12


def test_the_other_members_continue_when_one_is_removed(start_scenario):
    harness = start_scenario(TANKS + CORNER + "count = 3")
    harness.run(10)
    harness.members[0].remove()
    assert sorted(compute_distances_m(harness.run(120, dt=1), 0.004, 0.006)) == pytest.approx([50, 100], abs=12)


def test_one_seed_sends_the_same_bytes_and_another_does_not(start_scenario):
    crowd = Scenario.load("crowd").scale_to_count(300)
    sent = []
    for seed in (1, 1, 2):
        harness = start_scenario(replace(crowd, seed=seed))
        harness.run(15)
        sent.append(harness.sent_datagrams)
    assert sent[0] == sent[1] != sent[2]


def test_a_group_starts_the_same_whichever_others_run_with_it(start_scenario):
    crowd = Scenario.load("crowd").scale_to_count(100)
    all_groups = start_scenario(crowd).run(0)
    red_group = start_scenario(crowd.select_groups(["red"])).run(0)
    assert (
        all_groups.location_ecef_m[:, [name.startswith("RED") for name in all_groups.marking]]
        == red_group.location_ecef_m
    ).all()


@pytest.mark.parametrize(
    ("entity_type", "scale"), [("1.1.225.1.1.3.0", 1), ("1.3.225.4.1.0.0", 10)], ids=["land", "sea"]
)
def test_a_column_steers_round_its_wrecked_leader(start_scenario, entity_type, scale):
    route = f"route = [[0, 0], [{0.005 * scale}, 0]]\ncount = 3\nspacing_m = {50 * scale}"
    harness = start_scenario(TANKS.replace("1.1.225.1.1.3.0", entity_type) + route)
    harness.run(10)
    set_damage(harness.node.world, harness.members[0], Damage.DESTROYED)
    end = harness.run(60 * scale, dt=0.5 * scale**0.5)
    assert not harness.get_events(Collided)
    assert compute_distances_m(end, 0.005 * scale, 0)[1:] == pytest.approx([50 * scale, 100 * scale], abs=20)


def test_a_leader_that_was_halted_steers_round_those_that_have_arrived(start_scenario):
    harness = start_scenario(TANKS + "route = [[0, 0], [0.003, 0]]\ncount = 3")
    set_halted(harness.node.frame, harness.members[0], True)
    harness.run(40)
    set_halted(harness.node.frame, harness.members[0], False)
    assert compute_distances_m(harness.run(45), 0.003, 0) == pytest.approx([0, 50, 100], abs=12)
    assert not harness.get_events(Collided)


@pytest.mark.parametrize("ground_m", [1500, -400])
def test_a_palmer_aircraft_has_the_scenarios_ground(start_scenario, ground_m):
    plane = '[[group]]\nname = "C"\naircraft = "cessna-172"\nspeed_mps = 48\nat = [0, 0, 50]'
    harness = start_scenario(f"ground_m = {ground_m}\n{plane}")
    assert harness.members[0][FlightData].height_m == pytest.approx(50)
    set_damage(harness.node.world, harness.members[0], Damage.DESTROYED)
    assert harness.run(15, dt=1).alt_m == pytest.approx([ground_m], abs=0.1)
