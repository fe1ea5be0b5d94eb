import numpy as np
import pytest

from disworld.node import Node
from disworld.protocol.spatial import ned_to_ecef
from disworld.systems.common.spatial_index import SpatialIndex, iter_pairs_within_radius


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (48, 11), (-90, 0), (-35, -135)])
@pytest.mark.parametrize(("count", "spread_m"), [(0, 1), (5, 100), (3000, 300), (3000, 40_000)])
def test_the_radius_query_matches_a_brute_force_search(lat, lon, count, spread_m):
    rng = np.random.default_rng(count)
    points, locations = (
        ned_to_ecef(rng.normal(0, spread_m, (3, n)) * [[1], [1], [0.01]], lat, lon) for n in (200, count)
    )
    locations[:, 1:2] = 1e300
    radii_m = rng.choice([0, 3, 50, 700, 5000], 200).astype(float)
    with np.errstate(over="ignore"):
        expected = np.linalg.norm(points[:, :, None] - locations[:, None], axis=0) <= radii_m[:, None]
        found = np.hstack([np.empty((2, 0), int), *map(np.array, iter_pairs_within_radius(points, radii_m, locations))])
    assert np.array_equal(found[:, np.lexsort(found[::-1])], expected.nonzero())
    assert (np.diff(found[0]) >= 0).all()


@pytest.mark.parametrize("max_count", [None, 3])
@pytest.mark.parametrize("radius_m", [0, 150, 5000])
def test_the_nearest_entities_match_a_brute_force_search(radius_m, max_count):
    locations = ned_to_ecef(np.random.default_rng(1).normal(0, 300, (3, 200)), 48, 11)
    point = ned_to_ecef([10, 20, 0], 48, 11)
    distances_m = np.linalg.norm(locations - point[:, None], axis=0)
    with Node(offline=True) as node:
        entities = node.spawn_many(200, location_ecef_m=locations)
        index = SpatialIndex(node.world, np.array([entity.key for entity in entities]), locations)
        expected = [entities[row] for row in distances_m.argsort() if distances_m[row] <= radius_m]
        assert index.find_nearest(point, radius_m, max_count) == expected[:max_count]
