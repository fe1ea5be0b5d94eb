"""The top and bottom toolbars."""

from functools import partial
from typing import NamedTuple

import numpy as np
from pygame import Rect

from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.surface_cache import SurfaceCache
from ..drawing.units import format_clock, format_si
from ..key_binding import KeyBinding
from ..layer import Mode, View
from ..view_state import ViewState
from .key_help import draw_hint_bar
from .sidebar import Sidebar

TOP_HEIGHT = 38
BOTTOM_HEIGHT = 30
_TOGGLE_LABELS = {"keys": "Keys", "network": "Network", "reckoning": "Dead reckoning", **Sidebar.TOGGLES}


class _TopBarContent(NamedTuple):
    mode: Mode
    first_person_name: str
    title: str
    status: str
    date: str
    time: str


class Toolbars:
    """Draws the two toolbars, each from a cache while its content is unchanged."""

    def __init__(self, view_state: ViewState) -> None:
        self._view_state = view_state
        self._top_cache = SurfaceCache()
        self._bottom_cache = SurfaceCache()

    def draw_top(self, view: View, rect: Rect, *, has_clock: bool) -> None:
        """Draw the mode buttons, the title, the status, the clock and the panel buttons."""
        view_state = self._view_state
        content = _TopBarContent(
            view.mode,
            view_state.first_person_name,
            _format_title(view, view_state),
            _format_status(view, view_state),
            *(format_clock(view.scene.utc) if has_clock else ("", "")),
        )
        paint = partial(_draw_top_bar, view.canvas, rect, view_state, content)
        self._top_cache.draw(view.canvas, rect, (content, set(view_state.toggles)), paint)

    def draw_bottom(self, canvas: Canvas, rect: Rect, groups: dict[str, list[KeyBinding]], notice: str) -> None:
        """Draw `notice`, or if it is empty the key hints of the bindings in `groups`."""
        if notice:
            draw_hint_bar(canvas, rect, [])
            canvas.draw_text(notice, (rect.left + 14, rect.centery), theme.ACCENT, max_width=rect.width - 28)
            return
        hinted_bindings = [binding for group in groups.values() for binding in group if binding.hint]
        cache_key = [(binding.keys, binding.hint) for binding in hinted_bindings]
        self._bottom_cache.draw(canvas, rect, cache_key, partial(draw_hint_bar, canvas, rect, hinted_bindings))


def _format_title(view: View, view_state: ViewState) -> str:
    row = view.scene.find_row(view.subject)
    if view.mode == "map" or row is None:
        return ""
    name = view.scene.get_name(row)
    return name if view.subject == view_state.piloted_key else f"Riding with {name}"


def _format_status(view: View, view_state: ViewState) -> str:
    scene = view.scene
    entity_count = len(scene)
    visible_count = int(np.count_nonzero(view.shown))
    count_text = f"{entity_count:,} {'entity' if entity_count == 1 else 'entities'}"
    if visible_count < entity_count:
        count_text = f"{visible_count:,} of {count_text}"
    rate_in, rate_out = scene.traffic.pdus_per_s.sum(axis=1).tolist()
    rate_text = f"{format_si(rate_in)} PDU/s in"
    if scene.local_count:
        rate_text += f", {format_si(rate_out)} out"
    parts = [count_text, rate_text]
    force = view_state.visibility.seen_as
    if force is not None:
        force_name = theme.FORCE_NAMES[force].lower() if force < 4 else f"force {force}"
        parts.insert(1, f"seen as {force_name}")
    return "  ·  ".join(parts)


def _draw_top_bar(canvas: Canvas, rect: Rect, view_state: ViewState, content: _TopBarContent) -> None:
    y = rect.centery
    canvas.draw_box(rect, theme.BAR)
    canvas.add_hit_region("top", rect)
    left = 14 + canvas.draw_text("dis", (14, y), theme.ACCENT, 17)
    left += canvas.draw_text("world", (left, y), theme.TEXT, 17) + 16
    mode_labels: dict[Mode, str] = {
        "cockpit": content.first_person_name,
        "chase": "Chase",
        "free": "Free",
        "map": "Map",
    }
    for mode, label in mode_labels.items():
        button_rect = Rect(left, y - 12, _measure_button(canvas, label), 24)
        canvas.draw_button(label, button_rect, partial(view_state.set_mode, mode), is_active=content.mode == mode)
        left += button_rect.width + 4

    right = rect.right - 10.0
    for toggle_name, label in _TOGGLE_LABELS.items():
        if toggle_name not in Sidebar.TOGGLES or content.mode == "map":
            width = _measure_button(canvas, label)
            is_active = toggle_name in view_state.toggles
            on_click = partial(view_state.toggle, toggle_name)
            canvas.draw_button(label, Rect(right - width, y - 12, width, 24), on_click, is_active=is_active)
            right -= width + 4
    right -= 10 + canvas.measure_text("00:00:00 UTC", 14)  # a fixed width, since the digits' widths differ
    canvas.draw_text(content.time, (right, y), theme.WHITE, 14)
    right -= 8 + canvas.draw_text(content.date, (right - 8, y), theme.TEXT_DIM, 12, "midright")

    left += 12
    if content.title:
        left += canvas.draw_text(content.title, (left, y), theme.TEXT, 13, max_width=170) + 16
    canvas.draw_text(content.status, (left, y), theme.TEXT_DIM, 12, max_width=right - left - 14)


def _measure_button(canvas: Canvas, label: str) -> int:
    return max(round(canvas.measure_text(label, 11)) + 22, 50)
