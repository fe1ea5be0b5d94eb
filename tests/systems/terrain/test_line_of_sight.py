"""Line of sight against closed forms, and against a brute force that uses only pyproj and scipy."""

import numpy as np
import pytest
from pyproj import Geod, Transformer
from scipy.ndimage import map_coordinates

from disworld.components import Settings, World
from disworld.node import Node
from disworld.systems.terrain import compute_line_of_sight
from tests.support.prerequisites import require_module
from tests.systems.gateways.hills import write_raster

TO_ECEF = Transformer.from_crs("EPSG:4979", "EPSG:4978")
GEOD = Geod(ellps="WGS84")
STEP_DEG = 1 / 3600


def to_ecef(lat_deg, lon_deg, alt_m=0.0):
    return np.array(TO_ECEF.transform(*np.broadcast_arrays(lat_deg, lon_deg, alt_m)))


def move_position(lat_deg, lon_deg, bearing_deg, distance_m):
    lon_deg, lat_deg, _ = GEOD.fwd(*np.broadcast_arrays(lon_deg, lat_deg, bearing_deg, distance_m))
    return lat_deg, lon_deg


def create_world(*paths):
    return World(Settings(terrain=list(paths), terrain_offset=0))


@pytest.fixture
def write_terrain(tmp_path):
    require_module("rasterio")

    def write_file(heights_m, west, north, step=STEP_DEG, crs="EPSG:4326"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.tif"
        return write_raster(path, heights_m.astype(np.float32), west, north, step, crs)

    return write_file


@pytest.mark.parametrize(
    ("lat_deg", "lon_deg", "bearing_deg", "radius_m"),
    [(0, 179.99, 90, 6_378_137), (0, 0, 0, 6_335_439), (89.99, 0, 0, 6_399_594), (-90, 0, 0, 6_399_594)],
)
@pytest.mark.parametrize(("eye_m", "target_m"), [(2, 2), (30, 1), (10_000, 100)])
def test_with_no_terrain_a_target_disappears_at_the_sum_of_the_horizon_distances(
    lat_deg, lon_deg, bearing_deg, radius_m, eye_m, target_m
):
    limit_m = radius_m * sum(np.arccos(radius_m / (radius_m + height_m)) for height_m in (eye_m, target_m))
    targets = to_ecef(*move_position(lat_deg, lon_deg, bearing_deg, limit_m * np.array([0, 0.999, 1.001, 40])))
    is_visible = compute_line_of_sight(
        create_world(), to_ecef(lat_deg, lon_deg), targets, eye_height_m=eye_m, target_height_m=target_m
    )
    assert is_visible.tolist() == [True, True, False, False]


@pytest.mark.parametrize("ground", ["none", "sea bed", "plain", "function"])
def test_the_horizon_is_the_same_on_every_level_surface_over_the_geoid(ground, write_terrain):
    height_m = {"sea bed": -500, "plain": 300}.get(ground)
    paths = [write_terrain(np.full((50, 50), height_m), 77.5, 5.5, 0.02)] if height_m else []
    world = World(Settings(terrain=paths))
    if ground == "function":
        world.ground = world.settings.sea_level
    alt_msl_m = 300 if ground == "plain" else 0
    observer = world.spawn(lat_deg=5, lon_deg=78, alt_msl_m=alt_msl_m)  # the geoid is over 100 m down
    lat_deg, lon_deg = move_position(5, 78, 90, np.array([0.98, 1.02]) * 2 * np.sqrt(2 * 6_378_137 * 20))
    targets = world.spawn_many(2, lat_deg=lat_deg, lon_deg=lon_deg, alt_msl_m=alt_msl_m)
    is_visible = compute_line_of_sight(world, observer, targets, eye_height_m=20, target_height_m=20)
    assert is_visible.tolist() == [True, False]


@pytest.mark.parametrize("wall_column", [15, 16, 47, 48, 100])
def test_a_wall_one_post_wide_hides_what_similar_triangles_predict(write_terrain, wall_column):
    heights_m = np.zeros((40, 200))
    heights_m[:, wall_column] = 50
    world = create_world(write_terrain(heights_m, -STEP_DEG / 2, 20 * STEP_DEG))
    radius_m = 6_378_137
    wall_m, target_m = np.radians(np.array([wall_column - 1, 149]) * STEP_DEG) * radius_m
    limit_m = 2 + (50 - wall_m**2 / (2 * radius_m) - 2) * target_m / wall_m + target_m**2 / (2 * radius_m)
    targets = to_ecef(0, [150 * STEP_DEG] * 2)
    is_visible = compute_line_of_sight(
        world, to_ecef(0, STEP_DEG), targets, target_height_m=limit_m + np.array([-0.2, 0.2])
    )
    assert is_visible.tolist() == [False, True]


def build_rough_heights_m(size):
    """Return a seeded fractal surface from 100 to 400 m."""
    frequencies = np.hypot(*np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size))) + 0.005
    heights = np.fft.ifft2(np.fft.fft2(np.random.default_rng(3).normal(size=(size, size))) / frequencies**2.2).real
    return 100 + 300 * (heights - heights.min()) / np.ptp(heights)


@pytest.mark.parametrize(
    ("crs", "west", "north", "step", "layout"),
    [
        ("EPSG:4326", 11, 48, STEP_DEG, "one file"),
        ("EPSG:4326", 11, 48, STEP_DEG, "void"),
        ("EPSG:4326", 11, 48, STEP_DEG, "finer file over a higher one"),
        ("EPSG:4326", 179.95, -17, STEP_DEG, "one file"),
        ("EPSG:4326", 20, 85, STEP_DEG, "one file"),
        ("EPSG:32610", 650_000, 3_970_000, 30, "one file"),
        ("EPSG:32610", 650_000, 3_970_000, 30, "two tiles"),
        ("EPSG:3031", -6000, 6000, 30, "one file"),
    ],
)
def test_visibility_matches_a_brute_force(write_terrain, crs, west, north, step, layout):
    size = 400
    heights_m = build_rough_heights_m(size)
    paths = [write_terrain(heights_m, west, north, step, crs)]
    if layout == "two tiles":
        paths = [
            write_terrain(heights_m[:, :201], west, north, step, crs),
            write_terrain(heights_m[:, 199:], west + 199 * step, north, step, crs),
        ]
    elif layout == "void":
        has_void = np.arange(size) // 10 == 20
        paths.insert(0, write_terrain(np.where(has_void, np.nan, heights_m), west, north, step, crs))
    elif layout != "one file":
        paths.insert(0, write_terrain(np.full((9, 9), 2000), west - 1, north + 1, 0.5))
    to_map = Transformer.from_crs("EPSG:4326", crs, always_xy=True)

    def compute_ground_m(lat_deg, lon_deg):
        x, y = to_map.transform(lon_deg % 360, lat_deg)
        return map_coordinates(heights_m, [(north - y) / step - 0.5, (x - west) / step - 0.5], order=1)

    rng = np.random.default_rng(4)
    columns, rows = rng.uniform(3, size - 3, (2, 300))
    lon_deg, lat_deg = to_map.transform(west + columns * step, north - rows * step, direction="INVERSE")
    ground_m = compute_ground_m(lat_deg, lon_deg)
    above_m = rng.uniform(2, 150, 300)
    starts, ends = np.split(to_ecef(lat_deg, lon_deg, ground_m + above_m), 2, axis=1)
    samples = starts[..., None] + (ends - starts)[..., None] * np.linspace(0, 1, 1500)
    sample_lat_deg, sample_lon_deg, sample_alt_m = TO_ECEF.transform(*samples, direction="INVERSE")
    clearance_m = (sample_alt_m - compute_ground_m(sample_lat_deg, sample_lon_deg)).min(axis=1)

    observers, targets = np.split(to_ecef(lat_deg, lon_deg, ground_m), 2, axis=1)
    is_visible = compute_line_of_sight(
        create_world(*paths), observers, targets, eye_height_m=above_m[:150], target_height_m=above_m[150:]
    )
    assert 20 < is_visible.sum() < 130
    assert np.abs(clearance_m[is_visible != (clearance_m > 0)]).max(initial=0) < 0.5


def test_a_line_over_the_edge_of_a_global_raster_does_not_cross_the_whole_map(write_terrain):
    heights_m = np.zeros((4, 36_000))
    heights_m[:, 18_000] = 5000
    world = create_world(write_terrain(heights_m, -180, 0.02, 0.01))
    assert compute_line_of_sight(world, to_ecef(0, 179.98), to_ecef(0, -179.98)).tolist() == [True]


def test_a_ridge_hides_targets_from_an_observer_outside_the_raster(write_terrain):
    world = create_world(write_terrain(np.full((100, 100), 500), 0, 50 * STEP_DEG))
    targets = to_ecef(0, [-0.01, 0.3, 0.3], [0, 100, 2000])
    assert compute_line_of_sight(world, to_ecef(0, -0.3, 100), targets).tolist() == [True, False, True]


def test_sea_level_hides_nothing_in_a_depression(write_terrain):
    world = create_world(write_terrain(np.full((10, 10), -400), 35, 32, 0.1))
    targets = to_ecef([31.55, 31.7], 35.5, -400)
    assert compute_line_of_sight(world, to_ecef(31.5, 35.5, -400), targets).tolist() == [True, False]


def test_a_location_under_the_ground_counts_as_on_it_except_a_submarine():
    world = create_world()
    observer = world.spawn(alt_m=-30)
    tank = world.spawn(lon_deg=0.01, alt_m=-5, type="1.1.225.1.1.3.0")
    submerged = world.spawn(lon_deg=0.01, alt_m=-5, type="1.4.225.1.1.0.0")
    world.spawn(lon_deg=0.01, alt_m=-1, type="1.4.225.1.1.0.0")
    assert compute_line_of_sight(world, observer, world.columns()).tolist() == [True, True, False, True]
    assert compute_line_of_sight(world, submerged, tank).tolist() == [False]
    assert compute_line_of_sight(world, submerged, tank, eye_height_m=8).tolist() == [True]


def test_distant_and_degenerate_locations_give_an_answer(write_terrain):
    world = create_world(write_terrain(np.full((10, 10), 10), -0.5, 0.5, 0.1))
    world.spawn_many(3, location_ecef_m=np.array([[9e8, -9e8, 1e12], [0, 0, 0], [0, 0, 0]]))
    assert compute_line_of_sight(world, to_ecef(0, 0), world.columns()).tolist() == [True, False, False]
    assert compute_line_of_sight(world, to_ecef(0, 0), (0, 0, 0)).tolist() == [False]
    assert compute_line_of_sight(world, to_ecef(0, 0), []).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"observer": (1, 2)}, ValueError),
        ({"observer": np.ones((3, 5))}, ValueError),
        ({"observer": "1:1:1"}, TypeError),
        ({"targets": np.ones((4, 3))}, ValueError),
        ({"targets": (1, np.nan, 1)}, ValueError),
        ({"eye_height_m": -1}, ValueError),
        ({"eye_height_m": [1, 2]}, ValueError),
        ({"target_height_m": [1, np.nan]}, ValueError),
        ({"target_height_m": [1, 2, 3]}, ValueError),
    ],
)
def test_an_invalid_argument_is_named(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        compute_line_of_sight(create_world(), **{"observer": to_ecef(0, 0), "targets": to_ecef(0, [1, 2])} | arguments)


def test_a_node_is_not_taken_for_its_world():
    with Node(offline=True) as node, pytest.raises(TypeError, match=r"node\.world"):
        compute_line_of_sight(node, to_ecef(0, 0), to_ecef(0, 1))


def test_many_observers_can_share_one_target():
    with Node(offline=True, terrain_offset=0) as node:
        target = node.spawn(lat_deg=36, lon_deg=-115)
        observers = node.spawn_many(3, lat_deg=37, lon_deg=-115)
        # The horizon is 111 km away from a height of about 970 m.
        is_visible = compute_line_of_sight(node.world, observers, target, eye_height_m=[700, 1000, 2])
        assert is_visible.tolist() == [False, True, False]
        assert compute_line_of_sight(node.world, [], target).shape == (0,)
