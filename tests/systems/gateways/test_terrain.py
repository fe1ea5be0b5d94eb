"""Terrain heights from raster files, checked against analytic values, and an aircraft on that terrain."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disworld.components import Controls, FlightData, Properties, Settings, State
from disworld.node import Node
from disworld.systems.terrain import terrain_of

from .hills import compute_height_m, to_geodetic, write_hills, write_raster

pytestmark = pytest.mark.usefixtures("hills")  # which needs rasterio


def load_terrain(*paths, offset=0):
    return terrain_of(Settings(terrain=list(map(str, paths)), terrain_offset=offset))


def write_flat_raster(path, height, west=10, step=0.1, dtype=np.float32, **profile):
    return write_raster(path, np.full((10, 10), height, dtype), west, 51, step, **profile)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(0, 10_000), st.floats(0, 10_000))
def test_a_projected_file_matches_the_analytic_heights(hills, east, north):
    assert load_terrain(hills)(*to_geodetic(east, north)) == pytest.approx(compute_height_m(east, north), abs=0.75)


def test_dted_posts_are_on_whole_degrees(tmp_path):
    rows, columns = np.mgrid[:121, :121]
    step = 1 / 120
    path = write_raster(
        tmp_path / "n36.dt0",
        (10 * columns + rows).astype(np.int16),
        -122 - step / 2,
        37 + step / 2,
        step,
        driver="DTED",
    )
    heights = load_terrain(path, offset=-33)([37, 36, 36.5], [-122, -121, -122 + 1.5 * step])
    assert heights == pytest.approx([-33, 1320 - 33, 75 - 33], abs=1e-3)


def test_an_srtm_tile_is_placed_by_its_name(tmp_path):
    path = tmp_path / "S34E018.hgt"
    np.broadcast_to(np.arange(1201, dtype=">i2"), (1201, 1201)).tofile(path)
    assert load_terrain(path)(-33.5, 18.25) == pytest.approx(300)


def test_the_finest_file_has_priority_and_uncovered_points_are_at_the_datum(tmp_path, caplog):
    ground = load_terrain(
        write_flat_raster(tmp_path / "coarse.tif", 100),
        write_flat_raster(tmp_path / "fine.tif", 120, step=0.01),
        offset=47,
    )
    for _ in range(2):
        assert ground([[50.95, 50.5, 0]], [[10.05, 10.5, 0]]).tolist() == [pytest.approx([167, 147, 47])]
    assert caplog.text.count("no terrain file covers") == 1


def test_a_void_is_taken_from_another_file_or_filled(tmp_path):
    heights = np.full((10, 10), 900, np.int16)
    heights[4:6, 4:6] = -32767
    raster_with_void = write_raster(tmp_path / "holed.tif", heights, 10, 51, 0.01, nodata=-32767)
    assert load_terrain(raster_with_void)(50.95, 10.05) == pytest.approx(900)
    assert load_terrain(raster_with_void, write_flat_raster(tmp_path / "coarse.tif", 880))(
        50.95, 10.05
    ) == pytest.approx(880)


def test_feet_and_the_date_line(tmp_path):
    ground = load_terrain(write_flat_raster(tmp_path / "feet.tif", 1000, west=179.5, units="ft"))
    assert ground([50.5, 50.5], [179.9, -179.9]) == pytest.approx([304.8, 304.8])


def test_the_terrain_is_cached(hills):
    assert load_terrain(hills) is load_terrain(hills) is not load_terrain(hills, offset=1)


def test_errors_name_the_invalid_file(tmp_path, monkeypatch):
    notes = tmp_path / "notes.tif"
    notes.write_text("no raster")
    with pytest.raises(ValueError, match=r"notes\.tif cannot be read as DTED or GeoTIFF"):
        load_terrain(notes)
    with pytest.raises(ValueError, match="is not georeferenced"):
        load_terrain(write_flat_raster(tmp_path / "lost.tif", 5, crs=None))
    with pytest.raises(FileNotFoundError, match=r"absent\.dt1"):
        Node(offline=True, terrain=str(tmp_path / "absent.dt1")).step(0)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    monkeypatch.delitem(sys.modules, "disworld.systems.terrain.rasters")
    with pytest.raises(ImportError, match=r'needs the "terrain" extra: .*pip install'):
        load_terrain(notes)


@pytest.mark.parametrize("slope", [0.02, -0.02])
def test_an_aircraft_takes_off_from_a_slope_and_lands_on_it(tmp_path, slope):
    ramp = write_hills(tmp_path / "ramp.tif", lambda east, north: 700 + slope * east + 0 * north, step_m=200)
    node = Node(offline=True, rate=4, terrain=ramp)
    ground = load_terrain(ramp, offset=None)
    controls = Controls(1)
    lat, lon = to_geodetic(0, 5000)
    plane = node.spawn(Properties.load(), controls, lat_deg=lat, lon_deg=lon, heading_deg=90)
    state = plane[State]

    def run_and_sample_heights(seconds):
        return [state.alt_m - ground(state.lat_deg, state.lon_deg) for _ in node.frames(seconds)]

    assert run_and_sample_heights(8) == pytest.approx([0] * 33, abs=0.01)
    assert state.climb_mps == pytest.approx(slope * state.speed_mps, rel=0.01) and state.speed_mps > 10
    assert (
        run_and_sample_heights(32)[-1] == pytest.approx(plane[FlightData].height_m, abs=0.05)
        and plane[FlightData].height_m > 15
    )
    controls.throttle = 0
    descent = run_and_sample_heights(70)
    assert (min(descent), descent[-1], state.speed_mps) == pytest.approx((0, 0, 0), abs=0.01)
    assert abs(state.alt_msl_m - 700) > 20 and 0 < plane[FlightData].touchdown_mps < 10


def test_each_of_several_aircraft_rolls_on_its_own_ground(hills):
    node = Node(offline=True, rate=4, terrain=str(hills))
    ground = load_terrain(hills, offset=None)
    states = []
    for index in range(1, 5):
        lat, lon = to_geodetic(2000 * index, 1500 * index)
        controls = Controls(0.1 * index, alpha_deg=-4)
        states.append(node.spawn(Properties.load(), controls, lat_deg=lat, lon_deg=lon, heading_deg=80 * index)[State])
    node.run(6)
    for state in states:
        assert state.speed_mps > 1
        assert state.alt_m == pytest.approx(ground(state.lat_deg, state.lon_deg), abs=0.05)
