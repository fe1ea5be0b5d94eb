"""The map view: draws the world from above, in the whole window or as an inset."""

from collections.abc import Sequence

import numpy as np
from pygame import Rect

from ....components.transforms import DOMAINS, get_domain_indices
from ....protocol.arrays import Array, Floats, Rows, take_rows
from ....protocol.spatial import rotations
from ....protocol.spatial.vectors import norm
from ....protocol.symbols import load_symbols
from ..basemap import BaseMap, BaseMapView
from ..drawing import theme
from ..drawing.labels import LabelLayout
from ..drawing.point_sprites import draw_point_sprites
from ..layer import LayerDispatcher, View
from ..view3d.airfield import Airfield
from . import effects, grid, marker_labels
from .chart import Chart
from .colours import fade_colour
from .markers import MarkerLayout, Markers
from .place_pointers import draw_place_pointers
from .symbols import render_table_symbol
from .trails import TrailHistory

_SYMBOL_RADIUS = 12
_INSET_SYMBOL_RADIUS = 8
_BRACKET_GAP = 6
_MAX_MARKERS = 200
_MAX_INSET_MARKERS = 32
_MAX_TRAIL_POINTS = 3000
_BODY_X_AXIS = np.array([1.0, 0, 0])
POINT_COLOURS = [fade_colour(colour, 0.55) for colour in theme.FORCE_COLOURS]
_TRAIL_COLOURS = [[fade_colour(colour, opacity) for opacity in (0.4, 0.7)] for colour in theme.FORCE_COLOURS]


class MapView:
    """Draws entities on `chart`. An inset has range rings instead of the graticule, and no beams or labels."""

    def __init__(
        self, chart: Chart, trails: TrailHistory, layers: LayerDispatcher, base_map: BaseMap, *, is_inset: bool = False
    ) -> None:
        self.chart = chart
        self._trails = trails
        self._layers = layers
        self._background = BaseMapView(base_map, is_inset=is_inset)
        self._is_inset = is_inset
        self._radius = _INSET_SYMBOL_RADIUS if is_inset else _SYMBOL_RADIUS
        self._max_markers = _MAX_INSET_MARKERS if is_inset else _MAX_MARKERS
        self._layout = MarkerLayout(chart, 2 * self._radius, self._max_markers)
        self.visible_keys: list[int] = []
        self.label_rects: list[Rect] = []
        self.markers: Markers | None = None
        self._view: View | None = None
        self._rows = np.zeros(0, np.intp)
        self._screen_points = np.zeros((0, 2))

    def draw(
        self,
        view: View,
        airfield: Airfield | None,
        *,
        show_trails: bool,
        show_labels: bool,
        reserved_rects: Sequence[Rect] = (),
    ) -> None:
        """Draw the map, and update `markers`, `visible_keys`, `label_rects` and the pick targets.

        Text avoids `reserved_rects`.
        """
        canvas = view.canvas
        scene = view.scene
        chart = self.chart
        grid_labels = LabelLayout(Rect(chart.rect.topleft, (chart.rect.w, chart.rect.h - 30)), list(reserved_rects))
        self._background.draw(canvas, chart, grid_labels)
        if self._is_inset:
            for radius in (0.22, 0.44):
                canvas.ring(chart.rect.center, radius * chart.rect.height, theme.TEXT_FAINT)
        else:
            draw_place_pointers(view, chart, grid_labels)
        if airfield:
            corners, near_side = chart.project(airfield.get_runway_corners_ecef_m())
            if near_side.all():
                canvas.draw_polygon(corners, theme.TEXT_FAINT)
        self._layers.call_all(scene, "draw_map", view, chart)

        screen_points, near_side = chart.project(scene.location_ecef_m)
        rows = (view.shown & near_side & chart.contains_points(screen_points, self._layout.margin)).nonzero()[0]
        self._view = view
        self._rows = rows
        self._screen_points = screen_points if len(rows) == len(scene) else take_rows(screen_points.T, rows).T
        markers = self._layout.update(view, rows, self._screen_points)
        self.markers = markers
        detailed_rows = self._select_detailed_rows(markers)
        self.visible_keys = scene.key[detailed_rows].tolist()
        if show_trails:
            self._draw_trails(view, detailed_rows)
        if len(rows):
            self._draw_point_sprites(view)
        if not self._is_inset:
            effects.draw_beams(view, chart, self._layout.find_cluster)
        self._draw_heading_lines(view, markers)
        self._draw_symbols(view, markers)
        count_rects = marker_labels.draw_counts(view, markers, self._radius)
        effects.draw_weapon_effects(view, chart)
        scale_bar = grid.draw_scale_bar(canvas, chart, 60 if self._is_inset else 200, view.units)
        if not self._is_inset:
            self._draw_labels(view, markers, [scale_bar, *grid_labels.occupied, *count_rects], show_labels=show_labels)

    def get_pick_targets(self) -> tuple[Rows, Floats]:
        """Return the scene rows that a click can select, and their screen positions (n, 2).

        The row of a group's symbol is its member after the subject, so that repeated clicks select each in turn.
        """
        view = self._view
        markers = self.markers
        if view is None or markers is None:
            return self._rows, self._screen_points
        marker_rows = markers.row.copy()
        if view.subject is not None:
            for cluster in markers.cluster[view.scene.key[markers.row] == view.subject].tolist():
                marker_rows[markers.cluster == cluster] = self._layout.find_next_member(view, cluster, view.subject)
        is_exposed = self._find_exposed_points(markers)
        rows = np.append(marker_rows, self._rows[is_exposed])
        return rows, np.vstack([markers.position, self._screen_points[is_exposed]])

    def _find_exposed_points(self, markers: Markers) -> Array:
        """Return a mask of the point sprites that are on the map and under no symbol."""
        area = self.chart.rect
        is_covered = np.zeros(area.size, bool)
        centres = (markers.position - area.topleft).astype(int)
        for left, top, right, bottom in np.hstack([centres - self._radius, centres + self._radius]).clip(0).tolist():
            is_covered[left:right, top:bottom] = True
        is_exposed = self.chart.contains_points(self._screen_points)
        x, y = (self._screen_points[is_exposed] - area.topleft).astype(int).T
        is_exposed[is_exposed] = ~is_covered[x, y]
        return is_exposed

    def _select_detailed_rows(self, markers: Markers) -> Rows:
        """Return the rows that get trails and beams: all on the map if they are few, or else those not in a group."""
        single_rows: Rows = markers.row[markers.entity_count == 1]
        if len(self._rows) > 2 * self._max_markers:
            return single_rows
        rows = self._rows[self.chart.contains_points(self._screen_points, self._radius)]
        return np.append(np.setdiff1d(rows, single_rows, assume_unique=True), single_rows)

    def _draw_point_sprites(self, view: View) -> None:
        """Mark the position of every entity, which shows the extent of each group."""
        area_per_entity = self.chart.rect.width * self.chart.rect.height / len(self._rows)
        if area_per_entity > 400:
            radius = 2
        elif area_per_entity > 30:
            radius = 1
        else:
            radius = 0
        affiliations = theme.AFFILIATION_BY_FORCE.take(view.scene.force.take(self._rows))
        draw_point_sprites(view.canvas, self._screen_points, affiliations, radius, POINT_COLOURS)

    def _draw_trails(self, view: View, rows: Rows) -> None:
        if not len(rows):
            return
        trails = self._trails.get_trails(view.scene, rows, stride=1 + 90 * len(rows) // _MAX_TRAIL_POINTS)
        screen_points, near_side = self.chart.project(trails.reshape(3, -1))
        lines = screen_points.reshape(len(rows), -1, 2)
        midpoint = trails.shape[2] // 2
        is_drawn = near_side.reshape(len(rows), -1).all(axis=1) & (np.ptp(lines, axis=1).max(axis=1) > 8)
        affiliations = theme.AFFILIATION_BY_FORCE[view.scene.force[rows]]
        for affiliation in set(affiliations[is_drawn].tolist()):
            selected_lines = lines[is_drawn & (affiliations == affiliation)]
            old_colour, new_colour = _TRAIL_COLOURS[affiliation]
            view.canvas.draw_lines(selected_lines[:, : midpoint + 1], old_colour)
            view.canvas.draw_lines(selected_lines[:, midpoint:], new_colour)

    def _draw_heading_lines(self, view: View, markers: Markers) -> None:
        """Draw a line along each marker's heading, whose length increases with its speed.

        A group has that of its first member, unless it is spread too widely to be a formation.
        """
        scene = view.scene
        has_heading = scene.detailed_mask[markers.row]
        if self._layout.is_dense:
            has_heading &= markers.entity_count == 1
        speeds_mps = norm(scene.velocity_ecef_mps[:, markers.row])
        has_heading &= (speeds_mps > 0) | (get_domain_indices(view.type_code[markers.row]) != DOMAINS.index("other"))
        rows = markers.row[has_heading]
        starts = markers.position[has_heading]
        headings = self.chart.axes[:2] @ rotations.rotate(scene.attitude[:, rows], _BODY_X_AXIS) * [[1], [-1]]
        lengths = self._radius * (1.7 + 0.3 * np.log1p(speeds_mps[has_heading]).clip(max=7))
        tips = starts + (headings * lengths / (norm(headings) + 1e-9)).T
        affiliations = theme.AFFILIATION_BY_FORCE[scene.force[rows]]
        for affiliation in set(affiliations.tolist()):
            is_selected = affiliations == affiliation
            view.canvas.draw_segments(starts[is_selected], tips[is_selected], theme.FORCE_COLOURS[affiliation])

    def _draw_symbols(self, view: View, markers: Markers) -> None:
        canvas = view.canvas
        symbols = load_symbols()
        radius_px = round(self._radius * canvas.scale)
        for position, affiliation, symbol_index, damage, entity_count in zip(
            markers.position.tolist(),
            theme.AFFILIATION_BY_FORCE[view.scene.force[markers.row]].tolist(),
            markers.symbol_index.tolist(),
            markers.damage.tolist(),
            markers.entity_count.tolist(),
            strict=True,
        ):
            image = render_table_symbol(affiliation, symbols[symbol_index], damage, radius_px, entity_count > 1)
            canvas.draw_sprite(image, position)

    def _draw_labels(self, view: View, markers: Markers, reserved_rects: list[Rect], *, show_labels: bool) -> None:
        """Draw the subject's brackets and label, and with `show_labels` the other labels."""
        radius = self._radius
        symbol_rects = [Rect(x - radius, y - radius, 2 * radius, 2 * radius) for x, y in markers.position.tolist()]
        occupied = reserved_rects + symbol_rects
        is_subject = view.scene.key[markers.row] == view.subject
        self.label_rects = []
        if is_subject.any():
            position = markers.position[-1]
            for corner in np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]):
                bracket = position + corner * (radius + _BRACKET_GAP - np.array([(6, 0), (0, 0), (0, 6)]))
                view.canvas.draw_line(bracket, theme.WHITE, bold=True)
            occupied.append(symbol_rects[-1].inflate(2 * _BRACKET_GAP, 2 * _BRACKET_GAP))
            layout = LabelLayout(self.chart.rect, occupied.copy())
            row = markers.row.item(-1)
            self.label_rects.append(marker_labels.draw_subject_label(view, row, position, radius + 11, layout))
        if show_labels:
            is_labelled = ~is_subject & (markers.entity_count == 1) if self._layout.is_dense else ~is_subject
            layout = LabelLayout(self.chart.rect, occupied + self.label_rects)
            self.label_rects += marker_labels.draw_labels(view, markers.select(is_labelled), radius + 7, layout)
