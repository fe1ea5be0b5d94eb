"""Properties of the clustering of points on the screen."""

import numpy as np
import pytest

from disworld.node.window.maps.clustering import UNASSIGNED, choose_spacing, update_clusters

SPACING = 24


def settle_clusters(points, classes, spacing):
    labels = np.full(len(classes), UNASSIGNED)
    for _ in range(12):
        labels = update_clusters(points, classes, labels, spacing)
    return labels


def is_same_partition(labels, other_labels):
    return len(set(zip(labels, other_labels, strict=True))) == len(set(labels)) == len(set(other_labels))


@pytest.mark.parametrize("seed", range(12))
def test_clusters_are_pure_compact_apart_and_unchanged_by_a_pan(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([30, 300, 3000])
    points = rng.normal(0, rng.uniform(30, 200), (2, count))
    classes = rng.integers(0, 3, count)
    spacing = choose_spacing(points, classes, SPACING, SPACING, 200)
    labels = settle_clusters(points, classes, spacing)
    assert labels.max() < 200
    centroids = {label: points[:, labels == label].mean(axis=1) for label in set(labels)}
    for label, centroid in centroids.items():
        (cluster_class,) = set(classes[labels == label])
        assert np.hypot(*(points[:, labels == label] - centroid[:, None])).max() < 1.35 * spacing
        for other in set(labels[classes == cluster_class]) - {label}:
            assert np.hypot(*(centroids[other] - centroid)) >= spacing
    for _ in range(5):
        points += rng.uniform(-50, 50, (2, 1))
        assert choose_spacing(points, classes, spacing, SPACING, 200) == spacing
        assert is_same_partition(labels, update_clusters(points, classes, labels, spacing))


def test_a_pair_merges_and_splits_at_different_distances():
    labels = np.full(2, UNASSIGNED)
    cluster_counts = []
    for distance in (40, 25, 23, 25, 23, 32, 33, 32, 25):
        labels = update_clusters(np.array([[0.0, distance], [0, 0]]), np.zeros(2, int), labels, SPACING)
        cluster_counts.append(len(set(labels)))
    assert cluster_counts == [2, 2, 1, 1, 1, 1, 2, 2, 2]


def test_a_point_that_changes_its_class_leaves_its_cluster():
    points = np.zeros((2, 3))
    labels = settle_clusters(points, np.array([1, 1, 1]), SPACING)
    assert is_same_partition(update_clusters(points, np.array([1, 1, 2]), labels, SPACING), [0, 0, 1])


def test_the_spacing_returns_to_its_minimum_when_the_crowd_disperses():
    points = np.mgrid[:10, :10].reshape(2, -1) * 1.0
    classes = np.zeros(100, int)
    spacing = choose_spacing(points * 26, classes, SPACING, SPACING, 200)
    assert spacing > SPACING
    assert choose_spacing(points * 90, classes, spacing, SPACING, 250) == pytest.approx(SPACING)
