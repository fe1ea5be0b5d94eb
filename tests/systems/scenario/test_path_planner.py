import msgspec
import numpy as np
import pytest

from disworld.components.exercise import Collided
from disworld.systems.scenario import Scenario
from support.prerequisites import require_module

TANK = "1.1.225.1.1.3.0"
JET = "1.2.225.1.3.3.0"
SHIP = "1.3.225.4.1.0.0"
FORMATIONS = ("column", "line", "wedge", "echelon", "grid", "scatter")


@pytest.fixture
def geod():
    return require_module("pyproj").Geod(ellps="WGS84")


def build_scenario(*groups):
    return msgspec.convert({"group": [{"name": str(index), **group} for index, group in enumerate(groups)]}, Scenario)


def build_route(geod, lat, lon, legs):
    """Return waypoints from a start position and `legs`, each a turn in degrees and a length in metres."""
    route = [[lat, lon]]
    back_deg = 180
    for turn_deg, length_m in legs:
        lon, lat, back_deg = geod.fwd(lon, lat, back_deg + 180 + turn_deg, length_m)
        route.append([lat, lon])
    return route


@pytest.mark.parametrize(
    ("entity_type", "speed_mps", "spacing_m", "dt"),
    [(TANK, 12, 50, 0.5), (JET, 200, 800, 0.5), (SHIP, 13, 500, 4)],
    ids=["land", "air", "sea"],
)
def test_groups_on_random_routes_arrive_without_colliding(start_scenario, geod, entity_type, speed_mps, spacing_m, dt):
    rng = np.random.default_rng(1)
    groups = []
    for number, formation in enumerate(FORMATIONS * 4):
        turns = [0, 180 if number % 4 == 0 else rng.uniform(-180, 180), rng.uniform(-180, 180)]
        legs = zip(turns, rng.uniform(0.5, 8, 3) * spacing_m, strict=True)
        group = {"type": entity_type, "speed_mps": speed_mps, "spacing_m": spacing_m, "formation": formation}
        group |= {"route": build_route(geod, 40, 5 * number, legs), "count": 10 if formation == "column" else 4}
        groups.append(group | {"at_end": "stop", "radius_m": 2 * spacing_m if formation == "scatter" else None})
    harness = start_scenario(build_scenario(*groups))
    end = harness.run(20 * dt, dt)
    while end.speed_mps.any():
        assert harness.now < 100 * spacing_m / speed_mps
        end = harness.run(20 * dt, dt)
    assert not harness.get_events(Collided)
    leaders = np.cumsum([0] + [group["count"] for group in groups])
    for group, leader in zip(groups, leaders, strict=False):
        if group["formation"] not in ("grid", "scatter"):  # whose leaders are off the centre line
            assert geod.inv(end.lon_deg[leader], end.lat_deg[leader], *group["route"][-1][::-1])[2] < spacing_m / 4


def test_patrols_double_back_lap_after_lap(start_scenario, geod):
    patrol = {"type": TANK, "speed_mps": 12, "at_end": "loop"}
    shapes = {"line": 4, "wedge": 4, "grid": 4, "echelon": 4, "column": 16}
    groups = [
        {"route": [[0, lon], [0.002, lon]], "formation": formation, "count": count, **patrol}
        for lon, (formation, count) in enumerate(shapes.items())
    ]
    harness = start_scenario(build_scenario(*groups))
    harness.run(400, dt=1)
    positions = [harness.run(1, dt=1).geodetic[:2, 0] for _ in range(190)]
    assert not harness.get_events(Collided)
    for point in groups[0]["route"]:
        assert min(geod.inv(lon, lat, *point[::-1])[2] for lat, lon in positions) < 10


def test_close_wings_keep_their_lanes_through_a_turn(start_scenario):
    jets = {"type": JET, "speed_mps": 200, "count": 4, "formation": "line", "spacing_m": 50, "height_m": 3000}
    harness = start_scenario(build_scenario(jets | {"route": [[48, 11], [48.04, 11]]}))
    for _ in range(400):
        locations = harness.run(0.25, dt=0.25).location_ecef_m
        assert np.linalg.norm(locations[:, :, None] - locations[:, None], axis=0)[np.triu_indices(4, 1)].min() > 35


def test_a_convoy_stops_round_the_corner_before_a_short_last_leg(start_scenario, geod):
    route = build_route(geod, 48, 11, [(0, 400), (90, 200)])
    harness = start_scenario(build_scenario({"type": TANK, "count": 10, "speed_mps": 12, "route": route}))
    end = harness.run(60)
    assert not harness.get_events(Collided) and not end.speed_mps.any()
    assert geod.line_lengths(end.lon_deg, end.lat_deg) == pytest.approx([50] * 9, abs=9)
    assert end.lon_deg[-1] == pytest.approx(11)


@pytest.mark.parametrize("legs", [[(0, 1000), (180, 900)], [(0, 1000), (90, 450), (90, 550)]], ids=["back", "U"])
def test_a_ship_comes_round_for_waypoints_inside_its_turning_circle(start_scenario, geod, legs):
    route = build_route(geod, 36, -40, legs)
    harness = start_scenario(build_scenario({"type": SHIP, "speed_mps": 13, "route": route}))
    positions = [harness.run(3, dt=3).geodetic[:2, 0] for _ in range(200)]
    for point in route:
        assert min(geod.inv(lon, lat, *point[::-1])[2] for lat, lon in positions) < 45
    assert geod.inv(*positions[-1][::-1], *route[-1][::-1])[2] < 45


def test_a_close_string_of_waypoints_is_followed_round_a_corner_without_a_loop(start_scenario, geod):
    route = build_route(geod, 48, 11, [(90 if number == 20 else 0, 10) for number in range(50)])
    end = start_scenario(build_scenario({"type": TANK, "speed_mps": 12, "route": route})).run(48)
    assert geod.inv(end.lon_deg[0], end.lat_deg[0], *route[-1][::-1])[2] < 8
