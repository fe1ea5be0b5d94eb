"""The dashboard under a piloted aircraft's view: the position of each control, and the keys that move it."""

from pygame import Rect

from ....components.aircraft import CONTROL_RANGES, FLAP_SETTINGS_DEG
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..snapshot.flight_controls import CockpitSnapshot

HEIGHT = 70
_RANGES = {**CONTROL_RANGES, "flaps_deg": (FLAP_SETTINGS_DEG[0], FLAP_SETTINGS_DEG[-1])}
_GAUGES = (
    ("throttle", "THROTTLE", "{:.0%}", ("d", "e")),
    ("alpha_deg", "ANGLE OF ATTACK", "{:z.1f}°", ("down", "up")),
    ("bank_deg", "BANK", "{:z.0f}°", ("left", "right")),
    ("flaps_deg", "FLAPS", "{}°", ("k", "l")),
)


def get_readings(cockpit: CockpitSnapshot) -> list[object]:
    """Return every value that the dashboard shows, as its cache key."""
    texts = [template.format(getattr(cockpit.controls, control)) for control, _, template, _ in _GAUGES]
    return [*texts, cockpit.autopilot is None, cockpit.stall_alpha_deg]


def draw_dashboard(canvas: Canvas, rect: Rect, cockpit: CockpitSnapshot) -> None:
    """Draw a gauge for each control, and the autopilot's status."""
    canvas.draw_box(rect, theme.BAR)
    width = min(270, (rect.width - 170) // len(_GAUGES))
    left = rect.centerx - (len(_GAUGES) * width + 150) // 2
    for index, (control, title, template, (decrease_key, increase_key)) in enumerate(_GAUGES):
        cell = Rect(left + index * width, rect.top + 8, width - 10, HEIGHT - 12)
        value = getattr(cockpit.controls, control)
        canvas.draw_box(cell, theme.PANEL, theme.BORDER, 6)
        canvas.draw_text(title, (cell.left + 12, cell.top + 17), theme.TEXT_DIM, 11)
        canvas.draw_text(template.format(value), (cell.right - 12, cell.top + 17), theme.WHITE, 17, "midright")
        canvas.draw_key_cap(decrease_key, cell.left + 12, cell.top + 41)
        canvas.draw_key_cap(increase_key, cell.right - 30, cell.top + 41)
        limit = cockpit.stall_alpha_deg if control == "alpha_deg" else None
        _draw_slider(canvas, Rect(cell.left + 40, cell.top + 38, cell.width - 80, 6), value, _RANGES[control], limit)

    cell = Rect(left + len(_GAUGES) * width, rect.top + 8, 150, HEIGHT - 12)
    is_engaged = cockpit.autopilot is not None
    canvas.draw_box(cell, theme.PANEL, theme.PREDICTED if is_engaged else theme.BORDER, 6)
    canvas.draw_text("AUTOPILOT", (cell.left + 12, cell.top + 17), theme.TEXT_DIM, 11)
    text_position = canvas.draw_key_cap("a", cell.left + 12, cell.top + 41) + 10, cell.top + 41
    canvas.draw_text(
        "ENGAGED" if is_engaged else "OFF", text_position, theme.PREDICTED if is_engaged else theme.TEXT_FAINT, 15
    )


def _draw_slider(
    canvas: Canvas, track: Rect, value: float, value_range: tuple[float, float], limit: float | None
) -> None:
    def to_x(value: float) -> int:
        minimum, maximum = value_range
        fraction = min(1, max(0, (value - minimum) / (maximum - minimum)))
        return track.left + round(track.width * fraction)

    canvas.draw_box(track, theme.BUTTON, radius=3)
    if limit is not None:
        canvas.draw_box(Rect(to_x(limit), track.top, track.right - to_x(limit), track.height), theme.DANGER)
    start, end = sorted((to_x(0), to_x(value)))
    canvas.draw_box(Rect(start, track.top, end - start, track.height), theme.ACCENT)
    canvas.draw_box(Rect(to_x(value) - 2, track.top - 5, 4, track.height + 10), theme.WHITE, radius=2)
