import numpy as np
import pytest
from pyproj import Transformer
from scipy.spatial.transform import Rotation

from disworld.protocol.spatial import (
    dis_to_local_angles,
    ecef_to_geodetic,
    ecef_to_ned,
    geodetic_to_ecef,
    local_to_dis_angles,
    ned_to_ecef,
)


def generate_positions(count=2000):
    rng = np.random.default_rng(1)
    heights = rng.choice([1e3, 1e5, 4e7], count) * rng.random(count) - 11_000
    return rng.uniform(-90, 90, count), rng.uniform(-180, 180, count), heights


def test_a_known_point():
    assert geodetic_to_ecef(-23, -45, 0) == pytest.approx([4153622.030, -4153622.030, -2476719.330], abs=1e-3)


def test_agrees_with_pyproj_both_ways():
    lat, lon, alt = generate_positions()
    expected_ecef = np.array(Transformer.from_crs("EPSG:4979", "EPSG:4978").transform(lat, lon, alt))
    np.testing.assert_allclose(geodetic_to_ecef(lat, lon, alt), expected_ecef, atol=1e-6, rtol=0)
    actual = ecef_to_geodetic(expected_ecef)
    np.testing.assert_allclose(actual[:2], [lat, lon], atol=1e-11, rtol=0)
    np.testing.assert_allclose(actual[2], alt, atol=1e-6, rtol=0)


def test_local_frame_agrees_with_pyproj():
    topocentric = Transformer.from_pipeline("+proj=topocentric +ellps=WGS84 +lat_0=36 +lon_0=-122 +h_0=50")
    points = geodetic_to_ecef(*generate_positions(3))
    east, north, up = topocentric.transform(*points)
    np.testing.assert_allclose(ecef_to_ned(points, 36, -122, 50), [north, east, -up], atol=1e-6, rtol=0)
    np.testing.assert_allclose(ned_to_ecef([north, east, -up], 36, -122, 50), points, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("position", "local", "expected"),
    [
        ((0, 0), (90, 0, 0), (90, 0, -90)),
        ((36, -122), (30, 10, -20), (4.2329, -52.3778, -158.4987)),
        ((0, 0), (0, 0, 0), (0, -90, 0)),
    ],
)
def test_known_angles(position, local, expected):
    assert np.degrees(local_to_dis_angles(*position, *local)) == pytest.approx(expected, abs=1e-4)
    assert dis_to_local_angles(*position, np.radians(expected)) == pytest.approx(local, abs=1e-3)


def test_angles_point_the_nose_along_the_heading():
    lat, lon, _ = generate_positions(500)
    rng = np.random.default_rng(2)
    local = np.array([rng.uniform(0, 360, 500), rng.uniform(-89, 89, 500), rng.uniform(-180, 180, 500)])
    angles = local_to_dis_angles(lat, lon, *local)
    body_in_ned = Rotation.from_euler("ZYX", local.T, degrees=True)
    north = geodetic_to_ecef(lat + 1e-6, lon) - geodetic_to_ecef(lat - 1e-6, lon)
    down = geodetic_to_ecef(lat, lon, -1) - geodetic_to_ecef(lat, lon)
    north /= np.linalg.norm(north, axis=0)
    ned = np.stack([north.T, np.cross(down.T, north.T), down.T], axis=-1)
    np.testing.assert_allclose(
        Rotation.from_euler("ZYX", angles.T).as_matrix(), ned @ body_in_ned.as_matrix(), atol=1e-6
    )
    np.testing.assert_allclose(dis_to_local_angles(lat, lon, angles), local, atol=1e-8)


@pytest.mark.parametrize("heading", [0, 180])
@pytest.mark.parametrize("lon", [0, 90, -180])
def test_angles_survive_gimbal_lock_and_float32(lon, heading):
    on_wire = local_to_dis_angles(0, lon, heading, 0, 25).astype(np.float32)
    assert dis_to_local_angles(0, lon, on_wire) == pytest.approx([heading, 0, 25], abs=1e-4)


@pytest.mark.parametrize(
    "location", [(0, 0, 6356752.3142), (0, 0, -6356752.3142), (-6378137, 0, 0), (0, 0, 0), (39.8, -84.1, 900)]
)
def test_singular_locations_give_finite_results(location):
    lat, lon, alt = ecef_to_geodetic(location)
    assert abs(lat) <= 90 and abs(lon) <= 180 and np.isfinite(alt)
    assert np.isfinite(dis_to_local_angles(lat, lon, (0, 0, 0))).all()


def test_the_poles_are_exact():
    assert ecef_to_geodetic((0, 0, -6356852.314245)) == pytest.approx([-90, 0, 100], abs=1e-6)
