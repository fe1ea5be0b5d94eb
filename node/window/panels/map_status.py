"""What is written over the map: the position under the pointer, the map's buttons, and its status."""

import numpy as np
from pygame import Rect

from ....protocol.spatial import wgs84
from ..drawing import theme
from ..drawing.canvas import Point
from ..drawing.units import format_position
from ..layer import View
from ..view_state import ViewState

HEIGHT = 36
"""The points at the bottom of the map that the status takes."""
_BUTTON_HEIGHT = 22
_BUTTON_WIDTH = 56
_DEGREES_WIDTH = 164
_GRID_WIDTH = 148
_GAP = 4


def draw_map_status(view: View, view_state: ViewState, pointer: Point | None, source: str) -> None:
    """Draw the position under `pointer`, or else of the centre, the buttons, and why the map is empty or moving."""
    canvas = view.canvas
    rect = view_state.chart.rect
    button_rect = Rect(rect.right - 10, rect.bottom - 8 - _BUTTON_HEIGHT, _BUTTON_WIDTH, _BUTTON_HEIGHT)
    buttons = (
        ("Ruler", "Ruler", view_state.toggle_ruler, view_state.ruler.is_active),
        ("Units", f"{view.units.distance.symbol}, {view.units.length.symbol}", view_state.cycle_units, False),
        ("Grid", view.coordinates, view_state.cycle_coordinates, False),
    )
    right = button_rect.left
    for name, label, on_click, is_active in buttons:
        button_rect.right = right
        canvas.draw_button(name, button_rect.copy(), on_click, is_active=is_active, label=label)
        right = button_rect.left - _GAP
    width = _DEGREES_WIDTH + _GRID_WIDTH
    _draw_position(view, view_state, Rect(right - width, button_rect.top, width, _BUTTON_HEIGHT), pointer)

    status_position = (view_state.chart.uncovered_rect.centerx, rect.bottom - HEIGHT - 10)
    canvas.draw_text(_format_status(view, view_state), status_position, theme.ACCENT, 12, "center", shadow=True)
    if not len(view.scene):
        x, y = rect.center
        canvas.draw_text("No entities yet", (x, y - 12), theme.TEXT, 20, "center", shadow=True)
        canvas.draw_text(source, (x, y + 16), theme.TEXT, 12, "center", shadow=True, max_width=rect.width - 40)


def _draw_position(view: View, view_state: ViewState, rect: Rect, pointer: Point | None) -> None:
    chart = view_state.chart
    is_pointer_on_map = pointer is not None and chart.rect.collidepoint(pointer[0], pointer[1])
    position = pointer if is_pointer_on_map else chart.rect.center
    ground, on_globe = chart.to_ground_ecef(np.array([position], np.float64))
    if on_globe[0]:
        lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(ground[:, 0]).tolist()
        view.canvas.draw_box(rect, theme.BAR, theme.BORDER, 4)
        view.canvas.draw_text(format_position(lat_deg, lon_deg), (rect.left + 10, rect.centery), theme.TEXT, 11)
        grid_text = format_position(lat_deg, lon_deg, view.coordinates)
        view.canvas.draw_text(grid_text, (rect.right - 10, rect.centery), theme.TEXT, 11, "midright")


def _format_status(view: View, view_state: ViewState) -> str:
    if view_state.ruler.is_active:
        return f"Click the ruler's {'end' if view_state.ruler.is_measuring else 'start'}. Esc closes it."
    if view_state.mode != "map" and len(view.scene):
        return "The entity of the 3D view has left"
    followed_row = view.scene.find_row(view.subject) if view_state.is_following else None
    return "" if followed_row is None else f"Following {view.scene.get_name(followed_row)}"
