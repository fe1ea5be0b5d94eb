"""The head-up display (HUD): pitch ladder, flight path marker, bank scale, tapes and warnings."""

import math
from functools import lru_cache

import numpy as np
from pygame import Rect

from ....components import Pose
from ....components.transforms import DOMAINS, get_domain_indices
from ....protocol.arrays import Floats
from ....protocol.spatial import wgs84
from ....protocol.spatial.vectors import norm
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.units import Unit, Units, format_position
from ..layer import View
from ..snapshot.flight_controls import CockpitSnapshot
from ..view3d.free_camera import FreeCamera

_HUD_COLOUR = (140, 255, 170)
_OUTLINE_COLOUR = (18, 70, 48)
_TAPE_WIDTH = 62
_TAPE_HEIGHT = 260
_MAX_TAPE_OFFSET = 228
_MIN_TAPE_OFFSET = 135
_TAPE_SIDE_MARGIN = 412  # in a narrow window the tapes move inwards, to leave this much for the panels
_TITLE_HEIGHT = 22
_TICK_SPACING = 22
_COMPASS_SPAN_DEG = 76
_LADDER_HALF_SPAN_DEG = 14
_STALL_WARNING_DEG = 2.0
_BANK_TICKS_DEG = (-45, -30, -20, -10, 0, 10, 20, 30, 45)
_BORESIGHT_SYMBOL = np.array([[(-24, 0), (-12, 0), (-6, 8), (0, 0), (6, 8), (12, 0), (24, 0)]])
_FLIGHT_PATH_SYMBOL = np.array([((-7, 0), (-19, 0)), ((7, 0), (19, 0)), ((0, -7), (0, -14))])
# The line segments of the right half of a rung below, on and above the horizon. The last is only the label's position.
_RUNGS = {
    -1: np.array([*(((x, 0), (x + 11, 0)) for x in range(38, 100, 17)), ((100, 0), (100, 7)), ((116, 0),) * 2]),
    0: np.array([((38, 0), (205, 0)), ((0, 0),) * 2]),
    1: np.array([((38, 0), (100, 0)), ((100, 0), (100, -7)), ((116, 0),) * 2]),
}
# By the unit's symbol: the step between a tape's ticks, and its caption.
_TAPE_SCALES = {"m/s": (5, "m/s"), "kt": (10, "kt"), "m": (25, "m MSL"), "ft": (100, "ft MSL")}
# By the unit's symbol: the full scale, the reading's decimals, and the labels at 0, half and full scale.
_VERTICAL_SPEED_SCALES = {"m/s": (10, 1, ("0", "5", "10")), "ft/min": (2000, -1, ("0", "1k", "2k"))}
_ROTATION_SPEED_MPS = 30.0
_TAKEOFF_HINTS = (
    ("e", "Hold for full throttle. At {}, raise the nose with Up"),
    ("a", "Or let the autopilot take off"),
)
_AIRBORNE_DOMAINS = ("air", "space", "munition")  # other domains have only a compass
_CARDINAL_LABELS = {0: "N", 90: "E", 180: "S", 270: "W"}


def compute_instrument_rects(rect: Rect) -> tuple[Rect, Rect, Rect, Rect]:
    """Return the rectangles of the airspeed, altitude, vertical speed and heading instruments in the view `rect`."""
    offset = min(_MAX_TAPE_OFFSET, max(_MIN_TAPE_OFFSET, rect.width // 2 - _TAPE_SIDE_MARGIN))
    speed_rect = Rect(rect.centerx - offset - _TAPE_WIDTH, rect.centery - _TAPE_HEIGHT // 2, _TAPE_WIDTH, _TAPE_HEIGHT)
    altitude_rect = speed_rect.move(2 * offset + _TAPE_WIDTH, 0)
    climb_rect = Rect(altitude_rect.right + 4, altitude_rect.top + 30, 38, _TAPE_HEIGHT - 60)
    return speed_rect, altitude_rect, climb_rect, Rect(rect.centerx - 190, rect.top + 12, 380, 30)


def draw_hud(view: View, row: int, cockpit: CockpitSnapshot | None) -> None:
    """Draw the instruments of scene row `row`. `cockpit` is None unless that is the piloted aircraft."""
    canvas = view.canvas
    rect = view.camera.rect
    pose = view.scene.get_pose(row)
    autopilot = cockpit.autopilot if cockpit else None
    speed_rect, altitude_rect, climb_rect, compass_rect = compute_instrument_rects(rect)
    _draw_heading(canvas, compass_rect, pose.heading_deg.item(), autopilot.heading_deg if autopilot else None)
    if not cockpit and DOMAINS[get_domain_indices(view.type_code[row : row + 1]).item()] not in _AIRBORNE_DOMAINS:
        return
    if view.mode == "cockpit":
        _draw_pitch_ladder(view, pose)
        _draw_bank_scale(canvas, rect, pose.roll_deg.item())
    speed_mps = cockpit.flight_data.airspeed_mps if cockpit else pose.speed_mps.item()
    target_speed_mps = autopilot.speed_mps if autopilot else None
    units = view.units
    _draw_tape(canvas, speed_rect, "AIRSPEED" if cockpit else "SPEED", units.speed, speed_mps, 1, target_speed_mps)
    sea_level_m = view.scene.sea_level(pose.lat_deg, pose.lon_deg).item()
    target_alt_msl_m = None
    if autopilot:
        target_alt_msl_m = autopilot.altitude_m if autopilot.is_above_sea_level else autopilot.altitude_m - sea_level_m
    _draw_tape(canvas, altitude_rect, "ALTITUDE", units.length, pose.alt_m.item() - sea_level_m, -1, target_alt_msl_m)
    _draw_vertical_speed(canvas, climb_rect, pose.climb_mps.item(), units.vertical_speed)
    if cockpit:
        height_text = (
            "ON GROUND"
            if cockpit.flight_data.on_ground
            else f"{units.format_altitude(cockpit.flight_data.height_m)} AGL"
        )
        box_rect = Rect(altitude_rect.left, altitude_rect.bottom + 26, _TAPE_WIDTH + 42, 20)
        canvas.draw_box(box_rect, theme.OVERLAY, radius=5)
        canvas.draw_text(height_text, box_rect.center, theme.WHITE, 11, "center")
        _draw_warnings(canvas, rect, cockpit, units)


def draw_free_camera_hud(view: View, camera: FreeCamera) -> None:
    """Draw the heading, position and height of the free camera."""
    canvas = view.canvas
    rect = view.camera.rect
    _draw_heading(canvas, compute_instrument_rects(rect)[-1], camera.heading_deg, None)
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(camera.location_ecef_m).tolist()
    readings = (
        format_position(lat_deg, lon_deg),
        format_position(lat_deg, lon_deg, view.coordinates),
        f"{view.units.format_altitude(camera.height_m)} AGL",
    )
    box_rect = Rect(rect.centerx - 225, rect.bottom - 34, 450, 24)
    canvas.draw_box(box_rect, theme.OVERLAY, radius=5)
    for text, offset in zip(readings, (92, 255, 388), strict=True):
        canvas.draw_text(text, (box_rect.left + offset, box_rect.centery), theme.WHITE, 11, "center")


def _draw_outlined_lines(canvas: Canvas, lines: Floats, colour: theme.Colour = _HUD_COLOUR) -> None:
    """Draw `lines` with a dark outline, so that they are visible against clouds."""
    canvas.draw_lines(lines + 1.2, _OUTLINE_COLOUR)
    canvas.draw_lines(lines, colour, bold=True)


def _draw_pitch_ladder(view: View, pose: Pose) -> None:
    """Draw the pitch ladder aligned with the scenery, the boresight symbol and the flight path marker."""
    canvas = view.canvas
    camera = view.camera
    east, north, up = camera.level @ camera.axes.T
    heading = math.radians(pose.heading_deg.item())
    pitch_deg = pose.pitch_deg.item()
    ahead = north * math.cos(heading) + east * math.sin(heading)
    across = (east * math.cos(heading) - north * math.sin(heading)) / camera.focal_length

    axes = np.array([ahead, up, across]).T

    def is_ahead(angle_deg: float) -> bool:
        angle = math.radians(angle_deg)
        return bool(ahead.item(2) * math.cos(angle) + up.item(2) * math.sin(angle) > 0.5)

    angles = tuple(
        angle for angle in range(-85, 90, 5) if abs(angle - pitch_deg) < _LADDER_HALF_SPAN_DEG and is_ahead(angle)
    )
    if angles:
        segments = camera.to_screen(axes @ _build_rung_points(angles, camera.focal_length)).reshape(-1, 2, 2)
        _draw_outlined_lines(canvas, segments[len(angles) :])
        for angle, label_positions in zip(angles, segments[: len(angles)].tolist(), strict=True):
            if angle != 0:
                for position in label_positions:
                    canvas.draw_text(str(angle), position, _HUD_COLOUR, 12, "center", shadow=True)

    if is_ahead(pitch_deg):
        boresight = axes @ (math.cos(math.radians(pitch_deg)), math.sin(math.radians(pitch_deg)), 0)
        _draw_outlined_lines(canvas, _BORESIGHT_SYMBOL + camera.to_screen(boresight), theme.CAUTION)
    velocity = camera.axes @ pose.velocity_ecef_mps
    if velocity[2] > max(2, 0.5 * norm(velocity)):
        marker = camera.to_screen(velocity)
        canvas.ring(marker + 1, 7, _OUTLINE_COLOUR)
        canvas.ring(marker, 7, _HUD_COLOUR, bold=True)
        _draw_outlined_lines(canvas, _FLIGHT_PATH_SYMBOL + marker)


@lru_cache(maxsize=64)
def _build_rung_points(angles_deg: tuple[int, ...], focal_length: float) -> Floats:
    """Return (ahead, up, across) points in pairs: the two labels of each rung, then the ends of each segment."""
    labels = []
    strokes = []
    for angle_deg in angles_deg:
        x, y = _RUNGS[int(np.sign(angle_deg))].transpose(2, 0, 1)
        cos = math.cos(math.radians(angle_deg))
        sin = math.sin(math.radians(angle_deg))
        left, right = (
            np.array([cos - y * sin / focal_length, sin + y * cos / focal_length, side * x]) for side in (-1, 1)
        )
        labels += [left[:, -1, :1], right[:, -1, :1]]
        strokes += [half[:, :-1].reshape(3, -1) for half in (left, right)]
    return np.concatenate(labels + strokes, axis=1)


def _draw_bank_scale(canvas: Canvas, rect: Rect, roll_deg: float) -> None:
    radius = min(rect.height / 2 - 30, 270)
    roll_deg = max(-50.0, min(roll_deg, 50.0))

    def to_point(angle_deg: float, outward: float) -> tuple[float, float]:
        angle = math.radians(angle_deg)
        distance = radius + outward
        return rect.centerx + distance * math.sin(angle), rect.centery + distance * math.cos(angle)

    _draw_outlined_lines(
        canvas, np.array([(to_point(tick, 0), to_point(tick, 7 if tick % 30 else 13)) for tick in _BANK_TICKS_DEG])
    )
    canvas.draw_polygon(
        [to_point(roll_deg, -2), to_point(roll_deg - 1.4, -12), to_point(roll_deg + 1.4, -12)], _HUD_COLOUR
    )


def _draw_tape(
    canvas: Canvas, rect: Rect, title: str, unit: Unit, value_si: float, inward: int, setpoint_si: float | None
) -> None:
    """Draw a scrolling tape in `unit`. `inward` is 1 for ticks on the right, and -1 on the left."""
    step, caption = _TAPE_SCALES[unit.symbol]
    value = value_si / unit.size
    edge = rect.centerx + inward * (rect.width / 2 - 1)
    spacing = _TICK_SPACING / step
    scroll_offset = round(value * spacing * canvas.scale) / canvas.scale if abs(value) < 1e5 else None
    canvas.draw_cached(
        rect.inflate(0, 2 * _TITLE_HEIGHT), _draw_tape_ticks, title, caption, scroll_offset, step, inward
    )
    if setpoint_si is not None:
        y = max(rect.top + 6, min(rect.centery - (setpoint_si / unit.size - value) * spacing, rect.bottom - 6))
        canvas.draw_polygon(
            [(edge + 2 * inward, y), (edge + 10 * inward, y - 5), (edge + 10 * inward, y + 5)], theme.PREDICTED
        )
    _draw_readout(
        canvas,
        Rect(rect.left - 2, rect.centery - 15, rect.width + 4, 30),
        f"{value:z.0f}" if abs(value) < 1e5 else f"{value:.0e}",
    )


def _draw_tape_ticks(
    canvas: Canvas, box_rect: Rect, title: str, unit: str, scroll_offset: float | None, step: int, inward: int
) -> None:
    """Draw a tape's background and ticks. `scroll_offset` is its distance from 0 in points, or None for no ticks."""
    rect = _draw_titled_box(canvas, box_rect, title, unit)
    if scroll_offset is None:
        return
    edge = rect.centerx + inward * (rect.width / 2 - 1)
    centre_index = round(scroll_offset / _TICK_SPACING)
    with canvas.clip_to(rect):
        for index in range(centre_index - 7, centre_index + 8):
            y = rect.centery - index * _TICK_SPACING + scroll_offset
            if index >= 0 or inward < 0:
                length = 6 if index % 2 else 11
                left = edge - length if inward > 0 else edge
                canvas.draw_box(Rect(left, y, length, 1), theme.TEXT)
                if index % 2 == 0 and abs(y - rect.centery) < rect.height / 2 - 6:
                    canvas.draw_text(str(index * step), (rect.centerx - 5 * inward, y), theme.TEXT, 12, "center")


def _draw_titled_box(canvas: Canvas, box_rect: Rect, above: str, below: str) -> Rect:
    """Draw a box with the titles `above` and `below`, and return the rectangle between them."""
    rect = box_rect.inflate(0, -2 * _TITLE_HEIGHT)
    canvas.draw_box(box_rect, theme.OVERLAY, radius=5)
    canvas.draw_text(above, (rect.centerx, rect.top - 11), _HUD_COLOUR, 10, "center")
    canvas.draw_text(below, (rect.centerx, rect.bottom + 11), _HUD_COLOUR, 11, "center")
    return rect


def _draw_readout(canvas: Canvas, rect: Rect, text: str) -> None:
    canvas.draw_box(rect, theme.RECESSED, theme.TEXT, 4)
    canvas.draw_text(text, rect.center, theme.WHITE, 18, "center")


def _draw_vertical_speed(canvas: Canvas, rect: Rect, climb_mps: float, unit: Unit) -> None:
    full_scale, decimals, labels = _VERTICAL_SPEED_SCALES[unit.symbol]
    half_length = rect.height / 2 - 12
    value = climb_mps / unit.size
    reading = f"{round(value, decimals):+z.{max(decimals, 0)}f}" if abs(value) < 10 * full_scale else f"{value:+.2g}"
    canvas.draw_cached(rect.inflate(0, 2 * _TITLE_HEIGHT), _draw_vertical_speed_scale, reading, labels, half_length)
    bar_length = round(max(-1.05, min(value / full_scale, 1.05)) * half_length)
    bar = Rect(rect.left + 5, rect.centery - max(bar_length, 0) - 1, 6, abs(bar_length) + 2)
    canvas.draw_box(bar, theme.CAUTION if climb_mps < -6 else _HUD_COLOUR)


def _draw_vertical_speed_scale(
    canvas: Canvas, box_rect: Rect, reading: str, labels: tuple[str, ...], half_length: float
) -> None:
    rect = _draw_titled_box(canvas, box_rect, "V/S", reading)
    for tick in range(-2, 3):
        y = rect.centery - tick * half_length / 2
        canvas.draw_text(labels[abs(tick)], (rect.right - 6, y), theme.TEXT, 10, "midright")


def _draw_compass_ticks(canvas: Canvas, rect: Rect, heading_deg: float) -> None:
    canvas.draw_box(rect, theme.OVERLAY, radius=5)
    spacing = rect.width / _COMPASS_SPAN_DEG
    nearest = 5 * round(heading_deg / 5)
    for tick in range(nearest - 35, nearest + 40, 5):
        x = rect.centerx + (tick - heading_deg) * spacing
        length = 4 if tick % 10 else 8
        canvas.draw_box(Rect(x, rect.bottom - length, 1, length), theme.TEXT)
        if tick % 10 == 0 and 40 < abs(x - rect.centerx) < rect.width / 2 - 14:
            canvas.draw_text(
                _CARDINAL_LABELS.get(tick % 360, f"{tick % 360:03}"), (x, rect.top + 11), theme.TEXT, 11, "center"
            )


def _draw_heading(canvas: Canvas, rect: Rect, heading_deg: float, setpoint_deg: float | None) -> None:
    spacing = rect.width / _COMPASS_SPAN_DEG
    canvas.draw_cached(
        rect, _draw_compass_ticks, round(heading_deg * spacing * canvas.scale) / (spacing * canvas.scale)
    )
    if setpoint_deg is not None:
        x = rect.centerx + max(-37, min(math.remainder(setpoint_deg - heading_deg, 360), 37)) * spacing
        canvas.draw_polygon(
            [(x, rect.bottom + 2), (x - 5, rect.bottom + 10), (x + 5, rect.bottom + 10)], theme.PREDICTED
        )
    _draw_readout(canvas, Rect(rect.centerx - 31, rect.top, 62, 30), f"{round(heading_deg) % 360:03}°")


def _draw_warnings(canvas: Canvas, rect: Rect, cockpit: CockpitSnapshot, units: Units) -> None:
    is_near_stall = cockpit.controls.alpha_deg >= cockpit.stall_alpha_deg - _STALL_WARNING_DEG
    if cockpit.crash_reason:
        box_rect = Rect(rect.centerx - 180, rect.top + 70, 360, 104)
        canvas.draw_box(box_rect, (58, 12, 14, 228), theme.DANGER, 8)
        canvas.draw_text("CRASHED", (box_rect.centerx, box_rect.top + 28), theme.WHITE, 26, "center")
        canvas.draw_text(cockpit.crash_reason, (box_rect.centerx, box_rect.top + 57), theme.TEXT, 13, "center")
        key_cap_right = canvas.draw_key_cap("r", box_rect.centerx - 50, box_rect.top + 83)
        canvas.draw_text("starts again", (key_cap_right + 8, box_rect.top + 83))
    elif is_near_stall and not cockpit.flight_data.on_ground:
        box_rect = Rect(rect.centerx - 85, rect.top + 62, 170, 36)
        is_stalled = cockpit.flight_data.stalled
        canvas.draw_box(box_rect, theme.DANGER if is_stalled else theme.CAUTION, radius=6)
        canvas.draw_text("STALL" if is_stalled else "NEAR STALL", box_rect.center, theme.BAR, 20, "center")
    elif cockpit.flight_data.on_ground and cockpit.flight_data.airspeed_mps < 1 and not cockpit.autopilot:
        box_rect = Rect(rect.centerx - 200, rect.top + 62, 400, 62)
        canvas.draw_panel(box_rect)
        for line_index, (key, text) in enumerate(_TAKEOFF_HINTS):
            y = box_rect.top + 19 + 24 * line_index
            canvas.draw_text(
                text.format(units.format_speed(_ROTATION_SPEED_MPS)),
                (canvas.draw_key_cap(key, box_rect.left + 14, y) + 10, y),
            )
