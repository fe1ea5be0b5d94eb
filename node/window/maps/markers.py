"""The map's markers: each is one entity, or a group of close entities that share a symbol with a count."""

import math
from typing import NamedTuple

import numpy as np

from ....components.exercise import Damage, extract_damage_bits
from ....components.transforms import DOMAINS, get_domain_indices
from ....protocol.arrays import Array, Floats, Rows, take_rows
from ....protocol.symbols import find_type_code_symbol_indices, load_symbols
from ..drawing import theme
from ..drawing.canvas import MAX_COORDINATE
from ..layer import View
from .chart import Chart
from .clustering import UNASSIGNED, choose_spacing, compute_pair_distances, sum_by_label, update_clusters

_ENTITIES_PER_FRAME = 1500  # more entities than this are regrouped only every few frames
_MAX_INTERVAL_FRAMES = 20
_MAX_COUNT_CHANGE = 0.2  # a larger relative change in the number of entities on the map regroups them at once
_MARGIN_SPACINGS = 2  # entities this far outside the map are grouped too, so that a pan changes no visible count
_MAX_SEPARATION_PASSES = 8
_LARGE_SPACING_RATIO = 1.4
# Entities are grouped only within a layer, so that an aircraft or a missile does not vanish as it passes a ship.
# The layers are drawn in this order.
_LAYER_BY_DOMAIN = np.array(
    [{"other": 0, "air": 2, "space": 2, "munition": 3}.get(domain, 1) for domain in DOMAINS], np.uint8
)


class Markers(NamedTuple):
    """The markers of a frame, in drawing order. Each field has one item for each marker."""

    row: Rows
    """The scene row of the entity, or of the group's member with the lowest key."""
    position: Floats
    """The screen position, with shape (n, 2). It is offset from the true one where markers would overlap."""
    entity_count: Array
    destroyed_count: Array
    damage: Array
    """A group counts as destroyed if all of its members are, and as damaged if any is damaged or destroyed."""
    symbol_index: Array
    """The index in `load_symbols()`. A group has the symbol that most of its members have."""
    cluster: Array
    """The cluster's number. The subject has a marker of its own, but the number of the group that it is part of."""

    def select(self, indices: Array) -> "Markers":
        """Return the markers at `indices`, which may be a mask."""
        return Markers._make(field[indices] for field in self)


class MarkerLayout:
    """Groups the entities on `chart` by affiliation, into about `max_count` markers at least `min_spacing` apart."""

    def __init__(self, chart: Chart, min_spacing: float, max_count: int) -> None:
        self._chart = chart
        self._min_spacing = min_spacing
        self._max_count = max_count
        self._spacing = min_spacing
        # The row, key and cluster of each entity, at the last regrouping.
        self._rows: Rows = np.zeros(0, np.intp)
        self._keys: Array = np.zeros(0, np.int64)
        self._labels: Array = np.zeros(0, np.intp)
        self._markers: Markers | None = None
        self._marker_keys: Array = np.zeros(0, np.int64)
        self._centroids_ecef_m: Floats = np.zeros((3, 0))
        self._offsets: Floats = np.zeros((0, 2))
        self._frames_to_regroup = 0
        self._regroup_inputs: object = None

    @property
    def margin(self) -> int:
        """The distance outside the chart, in points, within which `update` needs the entities."""
        return math.ceil(_MARGIN_SPACINGS * self._spacing)

    @property
    def is_dense(self) -> bool:
        """Whether the groups are wider than their symbols, because the entities are too many."""
        return self._spacing > 1.01 * self._min_spacing

    def update(self, view: View, rows: Rows, screen_points: Floats) -> Markers:
        """Return the markers of the scene's ascending `rows`, which are at `screen_points` (n, 2).

        The subject of `view` is never part of a group's marker, and its own marker is the last.
        """
        scene = view.scene
        inputs = (view.subject, self._chart.metres_a_point, scene.seek_count)
        self._frames_to_regroup -= 1
        if (
            self._markers is None
            or self._frames_to_regroup <= 0
            or inputs != self._regroup_inputs
            or abs(len(rows) - len(self._rows)) > _MAX_COUNT_CHANGE * len(rows)
            or not _match_keys(scene.key, self._markers.row, self._marker_keys).all()
        ):
            self._regroup_entities(view, rows, screen_points.T)
            self._markers = self._build_markers(view)
            self._marker_keys = scene.key[self._markers.row]
            self._regroup_inputs = inputs
            self._frames_to_regroup = min(len(rows) // _ENTITIES_PER_FRAME, _MAX_INTERVAL_FRAMES)
            self._offsets = self._compute_offsets(view, self._markers)
        positions = self._project_markers(view, self._markers) + self._offsets
        return self._markers._replace(position=positions).select(self._chart.contains_points(positions, 16))

    def find_cluster(self, row: int) -> int:
        """Return the cluster of the scene's `row`, or a negative number of its own if it is not on the map."""
        index = self._rows.searchsorted(row)
        return int(self._labels[index]) if index < len(self._rows) and self._rows[index] == row else ~row

    def find_next_member(self, view: View, cluster: int, key: int) -> int:
        """Return the scene row of the member of `cluster` with the next key after `key`, which is a member's too."""
        rows = self._rows[(self._labels == cluster) & _match_keys(view.scene.key, self._rows, self._keys)]
        rows = rows[view.scene.key[rows].argsort()]
        return int(rows[view.scene.key[rows].searchsorted(key, "right") % len(rows)])

    def _project_markers(self, view: View, markers: Markers) -> Floats:
        """Return the true screen positions (n, 2) of `markers`. That of a group is its centroid."""
        is_group = markers.entity_count > 1
        locations_ecef_m = np.where(is_group, self._centroids_ecef_m, view.scene.location_ecef_m[:, markers.row])
        return self._chart.project(locations_ecef_m)[0].clip(-MAX_COORDINATE, MAX_COORDINATE)

    def _compute_offsets(self, view: View, markers: Markers) -> Floats:
        """Return the screen offsets (n, 2) that separate `markers`.

        The subject has none. Otherwise a group yields to an entity, and a layer to a lower one.
        """
        is_group = markers.entity_count > 1
        is_subject = self._marker_keys == view.subject
        mobility = np.where(is_group, len(DOMAINS), _get_layers(view, markers.row).astype(np.intp))
        mobility[is_subject] = -1
        points = self._project_markers(view, markers).T
        return (_separate_markers(points, is_group | is_subject, mobility, self._min_spacing) - points).T

    def _regroup_entities(self, view: View, rows: Rows, points: Floats) -> None:
        scene = view.scene
        affiliations = theme.AFFILIATION_BY_FORCE.take(scene.force.take(rows))
        classes = _get_layers(view, rows) * len(theme.FORCE_COLOURS) + affiliations
        # Not all of `margin` counts, or a larger spacing would admit more entities and so increase itself.
        near = np.flatnonzero(self._chart.contains_points(points.T, _MARGIN_SPACINGS * self._min_spacing))
        previous_margin = self.margin
        self._spacing = choose_spacing(
            take_rows(points, near), classes.take(near), self._spacing, self._min_spacing, self._max_count
        )
        if self.margin < previous_margin:  # a crowd beyond the new margin would form an unbounded number of clusters
            is_kept = self._chart.contains_points(points.T, self.margin)
            rows = rows[is_kept]
            points = points[:, is_kept]
            classes = classes[is_kept]
        keys = scene.key.take(rows)
        self._labels = update_clusters(points, classes, self._find_labels(scene.key, rows, keys), self._spacing)
        self._rows = rows
        self._keys = keys

    def _find_labels(self, scene_keys: Array, rows: Rows, keys: Array) -> Array:
        """Return the previous cluster of each of `rows`. An entity's row changes when others join or leave."""
        is_unmoved = _match_keys(scene_keys, self._rows, self._keys)
        labels_by_row = np.full(len(scene_keys), UNASSIGNED)
        labels_by_row[self._rows[is_unmoved]] = self._labels[is_unmoved]
        labels = labels_by_row.take(rows)
        if not is_unmoved.all():
            free = np.flatnonzero(labels == UNASSIGNED)
            _, old_indices, new_indices = np.intersect1d(self._keys[~is_unmoved], keys[free], return_indices=True)
            labels[free[new_indices]] = self._labels[~is_unmoved][old_indices]
        return labels

    def _build_markers(self, view: View) -> Markers:
        """Return the markers without their positions, and store their centroids."""
        scene = view.scene
        rows = self._rows
        indices = self._labels.copy()
        if view.subject is not None:
            indices[self._keys == view.subject] = indices.max(initial=0) + 1
        counts = np.bincount(indices)
        lowest_keys = np.full(len(counts), np.iinfo(np.int64).max)
        np.minimum.at(lowest_keys, indices, self._keys)
        first_members = np.flatnonzero(self._keys == lowest_keys.take(indices))
        first_keys = self._keys[first_members]  # which keep the order of drawing and labelling stable
        layers = _get_layers(view, rows[first_members])
        first_members = first_members[np.lexsort((first_keys, layers, first_keys == view.subject))]
        order = indices[first_members]
        counts = counts[order]

        def count_values(values: Array, value_count: int) -> Array:
            histogram = np.bincount(indices * value_count + values, minlength=len(lowest_keys) * value_count)
            return histogram.reshape(-1, value_count)[order]

        damage_counts = count_values(extract_damage_bits(scene.appearance.take(rows)), len(Damage))
        symbol_counts = count_values(find_type_code_symbol_indices(view.type_code.take(rows)), len(load_symbols()))
        damage = np.where(damage_counts[:, Damage.NONE] == counts, Damage.NONE, Damage.MODERATE)
        damage[damage_counts[:, Damage.DESTROYED] == counts] = Damage.DESTROYED
        self._centroids_ecef_m = sum_by_label(take_rows(scene.location_ecef_m, rows), indices)[:, order] / counts
        return Markers(
            rows[first_members],
            np.zeros((len(order), 2)),
            counts,
            damage_counts[:, Damage.DESTROYED],
            damage,
            symbol_counts.argmax(axis=1),
            self._labels[first_members],
        )


def _get_layers(view: View, rows: Rows) -> Array:
    return _LAYER_BY_DOMAIN.take(get_domain_indices(view.type_code.take(rows)))


def _match_keys(scene_keys: Array, rows: Rows, keys: Array) -> Array:
    """Return whether each of `rows`, from an earlier scene, still has its key in `keys`."""
    if not len(scene_keys):
        return np.zeros(len(rows), bool)
    is_match: Array = (rows < len(scene_keys)) & (scene_keys.take(rows, mode="clip") == keys)
    return is_match


def _separate_markers(points: Floats, is_large: Array, mobility: Array, min_spacing: float) -> Floats:
    """Move overlapping markers at `points` (2, n) apart.

    Of two, the one with the higher `mobility` moves, and with equal ones both do. Those in the mask `is_large`
    need room for a count or for brackets.
    """
    moved, others = np.nonzero(compute_pair_distances(points) < 1.5 * _LARGE_SPACING_RATIO * min_spacing)
    is_pair = (moved != others) & (mobility[moved] >= mobility[others])
    if not is_pair.any():
        return points
    moved = moved[is_pair]
    others = others[is_pair]
    push_fractions = np.where(mobility[moved] == mobility[others], 0.5, 1.0)
    min_distances = min_spacing * np.where(is_large[moved] | is_large[others], _LARGE_SPACING_RATIO, 1)
    # So that coincident markers separate, each pair in a steady direction of its own.
    bias = 0.5 * np.sign(others - moved) * np.exp(2.4j * (moved + others))
    positions = points[0] + 1j * points[1]
    for _ in range(_MAX_SEPARATION_PASSES):
        offsets = positions[moved] - positions[others] + bias
        distances = np.abs(offsets) + 1e-9
        overlaps = (min_distances - distances).clip(min=0)
        if overlaps.max() < 1:
            break
        # The full sum of several pushes in one direction would overshoot.
        overlap_counts = np.bincount(moved, overlaps > 0).clip(min=1).take(moved)
        np.add.at(positions, moved, push_fractions * offsets / distances * overlaps / np.sqrt(overlap_counts))
    return np.array([positions.real, positions.imag])
