"""The filter panel: the perceiving force, and visibility by force, domain and type."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from pygame import Rect, Surface

from ....components.transforms import DOMAINS, decode_type_code
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.layout import split_off_strip
from ..drawing.surface_cache import SurfaceCache
from ..layer import View
from ..maps.symbols import render_symbol, render_type_symbol
from ..view_state import ViewState
from .entity_counts import EntityCounter, EntityCounts
from .scrolling import Scroller
from .sidebar_style import PADDING
from .type_names import format_type_name

_ROW_HEIGHT = 21


class _ListLayout:
    """Lays out headings and rows down the panel."""

    def __init__(self, canvas: Canvas, rect: Rect) -> None:
        self._canvas = canvas
        self.free_rect = rect

    def allocate_rect(self, height: int) -> Rect:
        return split_off_strip(self.free_rect, "top", height)

    def draw_heading(self, text: str) -> None:
        rect = self.allocate_rect(28)
        self._canvas.draw_text(text, (rect.left, rect.top + 18), theme.TEXT_DIM, 10)

    def draw_row(self, text: str, note: str, on_click: Callable[[], object], is_checked: bool, icon: Surface) -> None:
        """Draw a clickable row with a checkbox."""
        canvas = self._canvas
        rect = self.allocate_rect(_ROW_HEIGHT)
        checkbox = Rect(rect.left, rect.centery - 6, 13, 13)
        canvas.draw_box(checkbox, theme.BUTTON if is_checked else theme.BAR, theme.TEXT_FAINT, 3)
        if is_checked:
            canvas.draw_line(np.add(checkbox.topleft, [(3, 6), (5, 9), (9, 3)]), theme.ACCENT, bold=True)
        canvas.draw_sprite(icon, (rect.left + 29, rect.centery))
        left = rect.left + 44
        note_width = canvas.draw_text(note, rect.midright, theme.TEXT_DIM, 11, "midright")
        max_width = rect.right - left - note_width - 8
        canvas.draw_text(
            text, (left, rect.centery), theme.TEXT if is_checked else theme.TEXT_FAINT, 12, max_width=max_width
        )
        canvas.add_hit_region(text, rect, lambda _: on_click())


def _toggle_hidden(hidden: set[Any], values: Iterable[Any]) -> None:
    members = set(values)
    if members & hidden:
        hidden.difference_update(members)
    else:
        hidden.update(members)


class FilterPanel:
    """Draws the filters, with the number of entities that each applies to."""

    def __init__(self, view_state: ViewState) -> None:
        self._view_state = view_state
        self._counter = EntityCounter()
        self._scroller = Scroller()
        self._cache = SurfaceCache()

    def draw(self, view: View, rect: Rect) -> None:
        """Draw the panel in `rect`."""
        counts = self._counter.get_counts(view)
        hidden_count = len(view.scene) - int(np.count_nonzero(view.shown))
        cache_key = (counts, hidden_count, repr(self._view_state.visibility), self._scroller.first_row)
        self._cache.draw(view.canvas, rect, cache_key, partial(self._paint, view.canvas, rect, counts, hidden_count))

    def _paint(self, canvas: Canvas, rect: Rect, counts: EntityCounts, hidden_count: int) -> None:
        view_state = self._view_state
        canvas.draw_box(rect, theme.BAR)
        layout = _ListLayout(canvas, rect.inflate(-2 * PADDING, 0))
        _draw_seen_as_buttons(canvas, layout, view_state)
        symbol_radius_px = round(7 * canvas.scale)
        x, y, width, height = layout.free_rect
        left_column = _ListLayout(canvas, Rect(x, y, width // 2 - PADDING, height))
        right_column = _ListLayout(canvas, left_column.free_rect.move(width - left_column.free_rect.width, 0))
        _draw_force_filters(left_column, view_state, counts, symbol_radius_px)
        _draw_domain_filters(right_column, view_state, counts, symbol_radius_px)
        layout.allocate_rect(max(left_column.free_rect.top, right_column.free_rect.top) - y)
        if hidden_count:
            button = split_off_strip(layout.free_rect, "bottom", 36).inflate(0, -12)
            canvas.draw_button("Show all", button, view_state.show_all, label=f"Show all ({hidden_count:,} hidden)")
        self._draw_type_filters(canvas, layout, counts, symbol_radius_px)

    def _draw_type_filters(self, canvas: Canvas, layout: _ListLayout, counts: EntityCounts, radius_px: int) -> None:
        hidden_types = self._view_state.visibility.hidden_types
        layout.draw_heading("TYPE")
        capacity = max(0, layout.free_rect.height // _ROW_HEIGHT)
        visible_slice = self._scroller.get_visible_slice(len(counts.by_type), capacity)
        self._scroller.draw_bar(
            canvas, "types", layout.free_rect.inflate(2 * PADDING, 0), len(counts.by_type), capacity
        )
        for type_code, count in counts.by_type[visible_slice]:
            entity_type = decode_type_code(type_code)
            toggle = partial(_toggle_hidden, hidden_types, [entity_type])
            symbol = render_type_symbol(1, type_code, 0, radius_px)
            layout.draw_row(format_type_name(type_code), f"{count:,}", toggle, entity_type not in hidden_types, symbol)


def _draw_seen_as_buttons(canvas: Canvas, layout: _ListLayout, view_state: ViewState) -> None:
    layout.draw_heading("SEEN AS")
    rect = layout.allocate_rect(22)
    for index, (title, force) in enumerate((("Truth", None), ("Blue", 1), ("Red", 2), ("Green", 3))):
        button = Rect(rect.left + 52 * index, rect.top, 48, 22)
        is_active = view_state.visibility.seen_as == force
        canvas.draw_button(title, button, partial(view_state.set_seen_as, force), is_active=is_active)


def _draw_force_filters(layout: _ListLayout, view_state: ViewState, counts: EntityCounts, radius_px: int) -> None:
    hidden_forces = view_state.visibility.hidden_forces
    layout.draw_heading("FORCE")
    for affiliation in (1, 2, 3, 0):
        forces = np.flatnonzero(affiliation == theme.AFFILIATION_BY_FORCE).tolist()
        toggle = partial(_toggle_hidden, hidden_forces, forces)
        is_shown = affiliation not in hidden_forces
        symbol = render_symbol(affiliation, 0, 0, radius_px)
        layout.draw_row(
            theme.FORCE_NAMES[affiliation], f"{counts.by_affiliation[affiliation]:,}", toggle, is_shown, symbol
        )


def _draw_domain_filters(layout: _ListLayout, view_state: ViewState, counts: EntityCounts, radius_px: int) -> None:
    hidden_domains = view_state.visibility.hidden_domains
    layout.draw_heading("DOMAIN")
    for domain in (*range(1, len(DOMAINS)), 0):
        is_shown = DOMAINS[domain] not in hidden_domains
        if not is_shown or counts.by_domain[domain]:
            toggle = partial(_toggle_hidden, hidden_domains, [DOMAINS[domain]])
            symbol = render_symbol(1, domain, 0, radius_px)
            layout.draw_row(DOMAINS[domain].capitalize(), f"{counts.by_domain[domain]:,}", toggle, is_shown, symbol)
