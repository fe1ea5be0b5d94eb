"""`Columns.compute_relative` against pyproj and closed forms."""

import numpy as np
import pytest
from pyproj import Transformer

from disworld.components import EntityGoneError, EntityInfo, State
from disworld.node import MemoryNetwork, Node
from disworld.protocol.bulk.states import FROZEN

TO_ECEF = Transformer.from_crs("EPSG:4979", "EPSG:4978")


@pytest.fixture
def network():
    return MemoryNetwork()


@pytest.fixture
def node(network):
    with Node(transport=network.transport(), id="1:1") as node:
        yield node


@pytest.mark.parametrize(
    ("lat_deg", "lon_deg"), [(36.2, -115), (0, 0), (90, 0), (-90, 0), (89.9999, 77), (-17, 180), (52, -179.9999)]
)
def test_geometry_matches_pyproj(node, lat_deg, lon_deg):
    rng = np.random.default_rng(1)
    to_enu = Transformer.from_pipeline(f"+proj=topocentric +ellps=WGS84 +lat_0={lat_deg} +lon_0={lon_deg} +h_0=3000")
    east, north, up = rng.normal(size=(3, 500)) * 10 ** rng.uniform(0, 6.3, 500)
    locations = np.array(to_enu.transform(east, north, up, direction="INVERSE"))
    node.spawn_many(500, location_ecef_m=locations)
    observer = node.spawn(lat_deg=lat_deg, lon_deg=lon_deg, alt_m=3000, heading_deg=70, pitch_deg=20)
    targets = node.world.local.columns(slice(500))
    for seen in map(targets.compute_relative, (observer, TO_ECEF.transform(lat_deg, lon_deg, 3000))):
        assert seen.range_m == pytest.approx(np.linalg.norm([east, north, up], axis=0), abs=1e-3)
        assert seen.bearing_deg == pytest.approx(np.degrees(np.arctan2(east, north)) % 360, abs=1e-4)
        assert seen.elevation_deg == pytest.approx(np.degrees(np.arctan2(up, np.hypot(east, north))), abs=1e-4)


@pytest.mark.parametrize("lat_deg", [90, -90])
def test_bearings_at_a_pole_are_relative_to_the_longitude_that_the_observer_reports(node, lat_deg):
    observer = node.spawn(lat_deg=lat_deg, lon_deg=40)
    node.spawn(lat_deg=lat_deg * 0.99, lon_deg=observer[State].lon_deg + 90)
    assert node.world.columns().compute_relative(observer).bearing_deg[1] == pytest.approx(90)


def test_closure_is_the_rate_at_which_the_range_decreases_for_local_and_remote_entities(node, network):
    rng = np.random.default_rng(2)
    with Node(transport=network.transport(), id="1:2") as peer:
        for owner in (node, peer):
            entities = owner.spawn_many(
                20, lat_deg=rng.uniform(40, 41, 20), lon_deg=5, velocity_ecef_mps=rng.uniform(-300, 300, (3, 20))
            )
            entities[1][EntityInfo].appearance = FROZEN
        peer.step(0)
        node.step(0)
        observers = [*node.world.local.entities[:2], *node.world.remote.entities[:2]]
        before = [node.world.columns().compute_relative(observer) for observer in observers]
        node.step(1e-3)
        for observer, seen in zip(observers, before, strict=True):
            range_m = node.world.columns().compute_relative(observer).range_m
            assert len(range_m) == 40
            assert seen.closure_mps == pytest.approx((seen.range_m - range_m) / 1e-3, abs=0.5)


def test_degenerate_directions_have_bearing_zero(node):
    observer = node.spawn(lat_deg=33, lon_deg=44, speed_mps=100)
    node.spawn(lat_deg=33, lon_deg=44, alt_m=500)
    node.spawn_many(50, lat_deg=np.linspace(33.1, 60, 50), lon_deg=44)
    seen = node.world.columns().compute_relative(observer)
    assert (seen.range_m[0], seen.elevation_deg[0], seen.closure_mps[0]) == (0, 0, 0)
    assert seen.elevation_deg[1] == pytest.approx(90)
    assert seen.bearing_deg == pytest.approx(np.zeros(52), abs=1e-6)


def test_a_geodetic_position_is_not_taken_for_ecef(node):
    with pytest.raises(ValueError, match=r"observer.*geodetic_to_ecef"):
        node.world.columns().compute_relative((36.2, -115, 3000))


def test_an_empty_selection_gives_empty_arrays(node):
    assert node.world.columns().compute_relative((7e6, 0, 0)).range_m.shape == (0,)


@pytest.mark.parametrize(
    ("observer", "error"),
    [((1, 2), ValueError), (np.ones((3, 2)), ValueError), ((7e6, np.nan, 0), ValueError), ("1:1:1", TypeError)],
)
def test_an_invalid_observer_raises(node, observer, error):
    with pytest.raises(error, match="observer"):
        node.world.columns().compute_relative(observer)


def test_outdated_columns_and_a_removed_observer_raise(node):
    observer = node.spawn()
    columns = node.world.columns()
    observer.remove()
    with pytest.raises(RuntimeError, match="earlier frame"):
        columns.compute_relative((7e6, 0, 0))
    with pytest.raises(EntityGoneError):
        node.world.columns().compute_relative(observer)
