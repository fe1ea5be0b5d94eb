"""Everything that is defined above sea level uses the geoid by default. The expected heights are PROJ's."""

import json

import numpy as np
import pytest

from disworld.components import Autopilot, Controls, FlightData, Properties, Settings, State
from disworld.components.exercise import Iff, Shoot
from disworld.node import Node
from disworld.protocol import DetonationPdu, IffPdu
from disworld.protocol.spatial import ecef_to_geodetic
from disworld.systems.exercise import Warfare, take_part
from disworld.systems.scenario import Scenario, deploy
from disworld.systems.terrain import terrain_of
from support.commands import run_disworld
from support.nodes import NodeHarness
from support.prerequisites import require_module

SRI_LANKA = {"lat_deg": 4.75, "lon_deg": 78.75}
SRI_LANKA_GEOID_M = -106.99
HOME_GEOID_M = -33.85
POWER_PLANT_ON = 1 << 22


def get_snapshot(*arguments):
    return json.loads(run_disworld(*arguments, "--offline", "--snapshot", "-").stdout)


def write_level_raster(path, value, crs, **profile):
    rasterio = require_module("rasterio")
    transform = rasterio.Affine(0.1, 0, 78.25, 0, -0.1, 5.25)
    with rasterio.open(path, "w", "GTiff", 10, 10, 1, crs, transform, "float32", **profile) as file:
        file.write(np.full((10, 10), value, np.float32), 1)
    return str(path)


@pytest.mark.parametrize("geotiff_version", ["1.0", "1.1"])
@pytest.mark.parametrize(
    ("crs", "expected_m"),
    [
        ("EPSG:4326", 200 + SRI_LANKA_GEOID_M),
        ("EPSG:4326+5773", 200 + SRI_LANKA_GEOID_M),
        ("EPSG:4326+5715", -200 + SRI_LANKA_GEOID_M),
        ("EPSG:4326+8051", -60.96 + SRI_LANKA_GEOID_M),
    ],
    ids=["undeclared", "EGM96 height", "MSL depth", "MSL depth in feet"],
)
def test_a_raster_is_relative_to_sea_level(tmp_path, crs, expected_m, geotiff_version):
    path = write_level_raster(tmp_path / "level.tif", 200, crs, GEOTIFF_VERSION=geotiff_version)
    assert terrain_of(Settings(terrain=path))(**SRI_LANKA) == pytest.approx(expected_m, abs=0.01)


@pytest.mark.parametrize("terrain_offset", [None, 30])
def test_a_raster_of_ellipsoidal_heights_is_unchanged(tmp_path, terrain_offset):
    path = write_level_raster(tmp_path / "level.tif", 200, "EPSG:4979")
    assert terrain_of(Settings(terrain=path, terrain_offset=terrain_offset))(**SRI_LANKA) == pytest.approx(200)


@pytest.mark.parametrize(
    ("columns", "cells", "options", "expected_alt_m"),
    [
        ("id,alt", "a,1000", (), 1000 + SRI_LANKA_GEOID_M),
        ("id,alt", "a,1000", ("--terrain-offset", 0), 1000),
        ("hex,alt_baro", "a,1000", (), 304.8 + SRI_LANKA_GEOID_M),
        ("hex,alt_geom", "a,1000", (), 304.8),
        ("hex,alt_geom", "a,1000", ("--terrain-offset", -33), 304.8),
        ("id,Height HAE (m)", "a,1000", (), 1000),
        ("id,location_ecef_m_x,alt_m", "a,0,1000", (), 1000),
        ("id,alt_m,alt_msl_m", "a,1000,1106.99", (), 1000),
        ("id,alt_msl_m,alt_m", "a,1106.99,1000", (), 1000),
        ("id,alt_m", "a,1000", (), 1000 + SRI_LANKA_GEOID_M),
        ("mmsi", "1", (), SRI_LANKA_GEOID_M),
        ("id", "car", (), SRI_LANKA_GEOID_M),
    ],
)
def test_tracks_have_the_datum_of_their_column(tmp_path, columns, cells, options, expected_alt_m):
    path = tmp_path / "track.csv"
    path.write_text(f"time,lat,lon,{columns}\n0,4.75,78.75,{cells}\n")
    (entity,) = get_snapshot("gateway", "tracks", path, "--duration", 0.1, *options)
    assert entity["alt_m"] == pytest.approx(expected_alt_m, abs=0.01)
    assert entity["appearance"] == POWER_PLANT_ON


def test_only_a_track_that_is_a_platform_has_a_power_plant(tmp_path):
    path = tmp_path / "track.csv"
    path.write_text(
        "time,id,lat,lon,type\n0,a,1,1,person\n0,b,1,2,vehicle\n0,c,1,3,person\n1,b,1,2,person\n1,c,1,3,car\n"
    )
    entities = get_snapshot("gateway", "tracks", path, "--duration", 2, "--rate", 2)
    assert {entity["marking"]: entity["appearance"] for entity in entities} == {"a": 0, "b": 0, "c": POWER_PLANT_ON}


@pytest.mark.parametrize(("options", "expected_alt_m"), [((), HOME_GEOID_M), (("--terrain-offset", 12), 12)])
def test_fly_soldier_and_engagement_share_one_ground(options, expected_alt_m):
    (aircraft,) = get_snapshot("fly", "--duration", 0.1, *options)
    (soldier,) = get_snapshot("soldier", "--duration", 0.1, *options)
    tank = get_snapshot("run", "engagement", "--duration", 0.1, *options)[0]
    for entity in (aircraft, soldier, tank):
        assert entity["alt_m"] == pytest.approx(expected_alt_m, abs=0.1)
        assert entity["alt_msl_m"] == pytest.approx(0, abs=0.01)
    assert aircraft["appearance"] == POWER_PLANT_ON


@pytest.mark.parametrize("command", ["fly", "soldier"])
def test_a_height_in_at_is_above_the_ellipsoid(command):
    (entity,) = get_snapshot(command, "--at", "4.75,78.75,0", "--duration", 0.5)
    assert entity["alt_m"] == pytest.approx(0, abs=0.001)


@pytest.mark.parametrize(("ground_line", "expected_alt_m"), [("", SRI_LANKA_GEOID_M), ("ground_m = 0", 0)])
def test_a_scenario_is_at_sea_level_unless_it_gives_a_ground(tmp_path, ground_line, expected_alt_m):
    path = tmp_path / "ship.toml"
    path.write_text(f'{ground_line}\n[[group]]\nname = "Ship"\ntype = "1.3.0.0.0.0.0"\nat = [4.75, 78.75]')
    with Node(offline=True) as node:
        deploy(node, Scenario.load(path))
        assert node.step(0).world.columns().alt_m == pytest.approx([expected_alt_m], abs=0.01)


def test_a_ship_follows_the_slope_of_the_geoid(tmp_path):
    path = tmp_path / "ship.toml"
    path.write_text('[[group]]\nname = "Ship"\ntype = "1.3.0.0.0.0.0"\nat = [18.7, -66.5]\nspeed_mps = 20')
    with Node(offline=True, rate=0.2) as node:
        deploy(node, Scenario.load(path))
        (ship,) = node.world
        start_alt_m = ship[State].alt_m
        assert max(abs(ship[State].alt_msl_m) for _ in node.frames(2000)) < 0.05
        assert ship[State].alt_m < start_alt_m - 5  # towards the Puerto Rico Trench


def test_mode_c_is_above_sea_level():
    harness = NodeHarness()
    take_part(harness.node)
    harness.node.spawn(Iff(mode_c=True), type="1.2.0.0.0.0.0", alt_m=3048 + SRI_LANKA_GEOID_M, **SRI_LANKA)
    harness.step(0)
    harness.step(0.2)
    (pdu,) = harness.get_sent_pdus(IffPdu)
    assert pdu.parameters[4] >> 1 & 0x7FF == 100


@pytest.mark.parametrize("aircraft_count", [1, 20])
def test_an_aircraft_rolls_on_the_geoid(aircraft_count):
    with Node(offline=True, rate=1) as node:
        for _ in range(aircraft_count):
            controls = Controls(throttle=0.1, alpha_deg=-4)
            aircraft = node.spawn(Properties.load(), controls, lat_deg=18.7, lon_deg=-66.5, alt_msl_m=0, speed_mps=20)
        start_alt_m = aircraft[State].alt_m
        assert all(aircraft[FlightData].on_ground for _ in node.frames(60))
        assert aircraft[State].alt_msl_m == pytest.approx(0, abs=0.06)
        assert aircraft[State].alt_m < start_alt_m - 0.15


def test_an_autopilot_holds_the_altitude_that_was_set_last():
    with Node(offline=True, rate=2) as node:
        autopilot = Autopilot(alt_msl_m=500, speed_mps=45, heading_deg=0)
        aircraft = node.spawn(Properties.load(), Controls(), autopilot, alt_m=450, speed_mps=45, **SRI_LANKA)
        node.run(60)
        assert aircraft[State].alt_msl_m == pytest.approx(500, abs=0.5)
        autopilot.alt_m = 400
        node.run(40)
        assert aircraft[State].alt_m == pytest.approx(400, abs=0.5)
        assert autopilot.alt_msl_m is None


def test_autopilots_compare_by_their_set_points():
    assert Autopilot(100, 45, 0) == Autopilot(100, 45, 0) != Autopilot(alt_msl_m=100, speed_mps=45, heading_deg=0)


@pytest.mark.parametrize("altitudes", [{}, {"alt_m": 1, "alt_msl_m": 2}])
def test_an_autopilot_needs_exactly_one_altitude(altitudes):
    with pytest.raises(TypeError, match="exactly one of alt_m and alt_msl_m"):
        Autopilot(speed_mps=45, heading_deg=0, **altitudes)


@pytest.mark.parametrize(("terrain_offset", "expected_alt_m"), [(None, SRI_LANKA_GEOID_M), (20, 20)])
def test_warfare_alone_uses_the_ground_of_its_node(terrain_offset, expected_alt_m):
    harness = NodeHarness(terrain_offset=terrain_offset)
    harness.node.add(Warfare())
    gun = harness.node.spawn(alt_msl_m=100, **SRI_LANKA)
    downwards = -np.array(gun[State].location_ecef_m)
    harness.node.frame.emit(Shoot(gun, "M829 APFSDS-T", direction_ecef=downwards))
    for tick in range(4):
        harness.step(tick / 4)
    (detonation,) = harness.get_sent_pdus(DetonationPdu)
    assert ecef_to_geodetic(detonation.location_ecef_m)[2] == pytest.approx(expected_alt_m, abs=0.05)
