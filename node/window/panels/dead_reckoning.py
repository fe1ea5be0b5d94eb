"""The dead-reckoning overlay: an entity's poses and PDUs in the view, and a panel that magnifies their error."""

import numpy as np
from pygame import Rect

from ....protocol import siso
from ....protocol.arrays import Floats
from ....protocol.spatial import rotations
from ..drawing import theme
from ..drawing.canvas import Canvas, Point
from ..drawing.units import round_up_step
from ..layer import View
from ..maps.chart import Chart
from ..snapshot.dead_reckoning import PLOT_DURATION_S, DeadReckoningSnapshot
from ..view3d.camera import Camera
from ..view3d.models import get_model

HEIGHT = 236
_MAGNIFIER_RADIUS = 46
_MAGNIFIER_HISTORY_S = 6.0


def _draw_pdu_marker(canvas: Canvas, position: Point, size: float = 3.5) -> None:
    canvas.draw_polygon(np.array([(0, -1), (1, 0), (0, 1), (-1, 0)]) * size + position, theme.CAUTION)


def draw_overlay(view: View, projection: Chart | Camera, snapshot: DeadReckoningSnapshot) -> None:
    """Draw the entity's PDU locations and predicted pose: a ring on the map, or a wireframe in 3D."""
    canvas = view.canvas
    row = view.scene.find_row(snapshot.key)
    screen_points, visible_mask = projection.project(snapshot.pdu_markers[1:])
    for position in screen_points[visible_mask]:
        _draw_pdu_marker(canvas, position)
    poses = np.array([snapshot.reported_ecef_m, snapshot.predicted_ecef_m]).T
    if isinstance(projection, Chart):
        (reported, predicted), visible_mask = projection.project(poses)
        if visible_mask.all():
            canvas.draw_line([reported, predicted], theme.PREDICTED)
            canvas.ring(predicted, 14, theme.PREDICTED, bold=True)
    elif snapshot.key != view.eyes and row is not None:
        projection.lines(canvas, poses[:, :1], poses[:, 1:], theme.PREDICTED)
        faces = get_model(view.type_code.item(row)).low_detail.faces
        corners = rotations.rotate(snapshot.predicted_attitude, faces) + poses[:, 1:, None]
        projection.lines(canvas, corners.reshape(3, -1), np.roll(corners, 1, axis=1).reshape(3, -1), theme.PREDICTED)


def draw_panel(view: View, rect: Rect, snapshot: DeadReckoningSnapshot | None) -> None:
    """Draw the dead-reckoning panel: the magnifier, the legend, the current errors and their plot."""
    canvas = view.canvas
    canvas.draw_panel(rect, "Dead reckoning")
    row = view.scene.find_row(snapshot.key) if snapshot else None
    if not snapshot or row is None:
        canvas.draw_text("Select an entity", rect.center, theme.TEXT_DIM, 13, "center")
        return
    canvas.draw_text(
        view.scene.get_name(row), (rect.right - 12, rect.top + 17), theme.TEXT, 11, "midright", max_width=130
    )
    _draw_magnifier(view, (rect.left + 14 + _MAGNIFIER_RADIUS, rect.top + 36 + _MAGNIFIER_RADIUS), snapshot, row)

    left = rect.left + 124
    y = rect.top + 42
    _, error_m, error_deg, *_ = snapshot.error_history[:, -1]
    canvas.draw_disc((left + 4, y), 3, theme.WHITE)
    canvas.ring((left + 4, y + 17), 4, theme.PREDICTED, bold=True)
    _draw_pdu_marker(canvas, (left + 4, y + 34))
    if snapshot.is_local:
        legend = ("True pose", "Receivers' prediction", f"PDU, {snapshot.age_s:z.1f} s ago")
    else:
        legend = ("Converged pose", "Prediction", f"PDU, {snapshot.age_s:z.1f} s ago")
    for index, text in enumerate(legend):
        canvas.draw_text(text, (left + 16, y + 17 * index), theme.TEXT, 11)
    canvas.draw_text(f"{error_m:.2f} m", (left, y + 58), theme.ACCENT, 15, max_width=86)
    canvas.draw_text(f"{error_deg:.2f}°", (left + 90, y + 58), theme.GOOD, 15)
    algorithm_name = (siso.label("DeadReckoningAlgorithm", snapshot.algorithm) or "Unknown").split(" - ")[0]
    canvas.draw_text(
        f"Algorithm {snapshot.algorithm}, {algorithm_name}", (left, y + 79), theme.TEXT_DIM, 10, max_width=156
    )
    _draw_error_plot(canvas, Rect(rect.left + 12, rect.top + 142, rect.width - 24, 70), snapshot, view.scene.now)


def _draw_magnifier(view: View, centre: tuple[int, int], snapshot: DeadReckoningSnapshot, row: int) -> None:
    """Draw the recent position errors from above, centred on the prediction, with the threshold as a ring."""
    canvas = view.canvas
    recent_errors = snapshot.error_history[:, snapshot.error_history[0] > view.scene.now - _MAGNIFIER_HISTORY_S]
    offsets = np.append(recent_errors[3:], (snapshot.displayed_ecef_m - snapshot.predicted_ecef_m)[:, None], axis=1)
    north, east, _ = rotations.rotate_inverse(view.scene.get_pose(row).ned_frame, offsets)
    range_m = max(1.3 * snapshot.threshold_m, round_up_step(np.hypot(north, east).max() / 1.3 + 1e-3) * 1.3)
    path = np.array([east, -north]).T * ((_MAGNIFIER_RADIUS - 3) / range_m) + centre
    canvas.draw_disc(centre, _MAGNIFIER_RADIUS, theme.RECESSED)
    canvas.ring(centre, _MAGNIFIER_RADIUS, theme.BORDER)
    canvas.ring(
        centre,
        (_MAGNIFIER_RADIUS - 3) * snapshot.threshold_m / range_m,
        theme.blend_colours(theme.DANGER, theme.RECESSED, 0.3),
    )
    canvas.draw_line(path, theme.TEXT_FAINT)
    canvas.ring(centre, 4, theme.PREDICTED, bold=True)
    canvas.draw_disc(path[-1], 3, theme.WHITE)


def _draw_error_plot(canvas: Canvas, rect: Rect, snapshot: DeadReckoningSnapshot, now: float) -> None:
    """Plot the position and orientation errors as fractions of their thresholds, so that they share one limit line."""
    time, error_m, error_deg = snapshot.error_history[:3, snapshot.error_history[0] >= now - PLOT_DURATION_S]
    fractions = error_m / max(snapshot.threshold_m, 1e-3), error_deg / max(snapshot.threshold_deg, 1e-3)
    max_fraction = min(max(1.35, 1.1 * np.max(fractions, initial=0)), 6)

    def to_plot_points(time: Floats, fraction: Floats) -> Floats:
        x = rect.right - 1 - (now - time) / PLOT_DURATION_S * (rect.width - 1)
        y = fraction.clip(max=max_fraction) / max_fraction * (rect.height - 3)
        return np.array([x, rect.bottom - 2 - y]).T

    canvas.draw_box(rect, theme.RECESSED)
    dashes = to_plot_points(np.linspace(now - PLOT_DURATION_S, now, 60), np.ones(60))
    canvas.draw_segments(dashes[::2], dashes[1::2], theme.DANGER)
    threshold_text = f"threshold {snapshot.threshold_m:g} m, {snapshot.threshold_deg:g}°"
    canvas.draw_text(threshold_text, (rect.left + 4, dashes[0, 1] - 8), theme.DANGER, 10)
    for fraction, colour in zip(fractions[::-1], (theme.GOOD, theme.ACCENT), strict=True):
        canvas.draw_line(to_plot_points(time, fraction), colour)
    pdu_times = snapshot.pdu_markers[0, snapshot.pdu_markers[0] >= now - PLOT_DURATION_S]
    for x, _ in to_plot_points(pdu_times, pdu_times * 0):
        _draw_pdu_marker(canvas, (x, rect.bottom + 1), 2.5)
    canvas.draw_text(f"{PLOT_DURATION_S:.0f} s ago", (rect.left, rect.bottom + 13), theme.TEXT_FAINT, 10)
    count_text = "1 PDU" if len(pdu_times) == 1 else f"{len(pdu_times)} PDUs"
    canvas.draw_text(count_text, (rect.centerx, rect.bottom + 13), theme.CAUTION, 10, "center")
    canvas.draw_text("now", (rect.right, rect.bottom + 13), theme.TEXT_FAINT, 10, "midright")
