"""The shipped geoid, against PROJ and against NGA's published test values."""

from pathlib import Path

import numpy as np
import pytest
from pyproj import Transformer

from disworld.components import Settings
from disworld.protocol.spatial.geoid import SeaLevel, compute_geoid_height_m
from support.prerequisites import ROOT, skip_or_fail

PROJ_GRID = Path("/usr/share/proj/egm96_15.gtx")


def compute_proj_height_m(lat_deg, lon_deg):
    if not PROJ_GRID.exists():
        skip_or_fail("needs the EGM96 grid of Debian's proj-data")
    transformer = Transformer.from_pipeline(f"+proj=vgridshift +grids={PROJ_GRID} +multiplier=1")
    return transformer.transform(lon_deg, lat_deg, np.zeros_like(lat_deg), errcheck=True)[2]


def test_heights_agree_with_proj_everywhere():
    rng = np.random.default_rng(1)
    edge_lat, edge_lon = np.meshgrid([-90, -89.9, 0, 89.9, 90], [-180, -179.9, 0, 179.75, 179.9, 180])
    lat_deg = np.concatenate([rng.uniform(-90, 90, 200_000), edge_lat.ravel()])
    lon_deg = np.concatenate([rng.uniform(-180, 180, 200_000), edge_lon.ravel()])
    error_m = compute_geoid_height_m(lat_deg, lon_deg) - compute_proj_height_m(lat_deg, lon_deg)
    assert np.abs(error_m).max() < 0.006


@pytest.mark.parametrize(
    ("lat_deg", "lon_deg", "expected_m"),
    [(38.628155, 269.779155, -31.628), (-14.621217, 305.021114, -2.969), (46.874319, 102.448729, -43.575)],
)
def test_heights_agree_with_the_test_points_of_nga(lat_deg, lon_deg, expected_m):
    assert compute_geoid_height_m(lat_deg, lon_deg) == pytest.approx(expected_m, abs=0.1)


@pytest.mark.parametrize("sea_level", [SeaLevel(), SeaLevel(-33)])
def test_the_result_has_the_broadcast_shape(sea_level):
    assert isinstance(sea_level(48, 11), float)
    assert sea_level(np.zeros((2, 1)), [1, 2, 3]).shape == (2, 3)
    assert sea_level([], []).shape == (0,)


def test_nan_coordinates_give_nan():
    assert np.isnan(compute_geoid_height_m([np.nan, 0], [0, np.nan])).all()


def test_terrain_offset_replaces_the_geoid():
    assert Settings().sea_level(4.75, 78.75) == pytest.approx(-106.99, abs=0.01)
    assert Settings(terrain_offset=0).sea_level(4.75, 78.75) == 0
    assert Settings(terrain_offset=-33).sea_level(4.75, 78.75) == -33


def test_the_assets_are_within_their_size_limit():
    assert sum(path.stat().st_size for path in (ROOT / "assets/geoid").iterdir()) < 2_500_000
