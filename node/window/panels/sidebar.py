"""The sidebar beside the map: the forces' strength, and tabs for the entity list, the event log and the filters."""

from collections.abc import Mapping
from enum import StrEnum
from functools import partial
from typing import ClassVar

import numpy as np
from pygame import Rect

from ...analysis.events import LogEvent
from ...replay.seekable_transport import SeekableTransport
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.layout import split_off_strip
from ..key_binding import KeyBinding, bind_key_pair, bind_press
from ..layer import View
from ..snapshot.scene import Scene
from ..view_state import ViewState
from ..workers import WorkerGroup
from .entity_list import EntityList
from .entity_order import find_best_match
from .event_log import LATEST_HEIGHT, EventLog
from .filters import FilterPanel
from .sidebar_style import ignore_position
from .strength import StrengthTable

_TOGGLE_NAME = "sidebar"
_WIDTH = 350
_LARGE_WIDTH = 420
_MIN_LARGE_AREA_WIDTH = 1400
_TAB_HEIGHT = 28
_REVISIT_S = 5.0  # for this long after a kill is opened, the previous and the next are counted from it


class Tab(StrEnum):
    """The tabs of the sidebar, by their labels."""

    ENTITIES = "Entities"
    EVENTS = "Events"
    FILTERS = "Filters"


class Sidebar:
    """Lays out and draws the sidebar, and the notices of kills."""

    TOGGLES: ClassVar[Mapping[str, str]] = {_TOGGLE_NAME: "Sidebar"}
    """The labels of the panels' buttons in the top bar, by their names in `ViewState.toggles`."""

    def __init__(self, view_state: ViewState, playback: SeekableTransport | None, workers: WorkerGroup) -> None:
        self._view_state = view_state
        self._playback = playback
        self._tab = Tab.ENTITIES
        self._strength_table = StrengthTable()
        self._entity_list = EntityList(view_state, workers.create_worker("entity list"))
        self._event_log = EventLog(self._show_event)
        self._filter_panel = FilterPanel(view_state)
        self._rect = Rect(0, 0, 0, 0)
        self._scene: Scene | None = None
        self._visited_kill: LogEvent | None = None
        self._visit_time_s = 0.0
        view_state.search_field.on_submit = self._select_best_match

    def build_bindings(self) -> list[KeyBinding]:
        """Return the panels' key bindings."""
        return [
            bind_press("p", "Sidebar", partial(self._view_state.toggle, _TOGGLE_NAME)),
            bind_press("1 2 3", "Entities, events, filters", *(partial(self._open_tab, tab) for tab in Tab)),
            bind_key_pair("f2 f3", "Previous, next kill", self._visit_kill),
        ]

    def split_area(self, area: Rect) -> None:
        """Remove the sidebar's strip from `area`, in place, if it is open."""
        width = _LARGE_WIDTH if area.width >= _MIN_LARGE_AREA_WIDTH else _WIDTH
        self._rect = split_off_strip(area, "left", width if _TOGGLE_NAME in self._view_state.toggles else 0)

    def draw(self, view: View) -> None:
        """Draw the sidebar in the strip of the last `split_area`, and the notices over the map."""
        chart = self._view_state.chart
        self.draw_notices(view, chart.rect if chart.covered_width < chart.rect.width / 2 else chart.uncovered_rect)
        if not self._rect:
            return
        canvas = view.canvas
        analysis = view.scene.analysis
        rect = self._rect.copy()
        canvas.add_hit_region("sidebar", rect.copy())
        rect.width -= 1
        canvas.draw_box(Rect(rect.topright, (1, rect.height)), theme.BORDER)
        if self._view_state.focused_field is self._view_state.search_field:
            self._tab = Tab.ENTITIES
        self._strength_table.draw(canvas, rect, analysis)
        self._draw_tabs(canvas, split_off_strip(rect, "top", _TAB_HEIGHT))
        match self._tab:
            case Tab.ENTITIES:
                self._event_log.draw_latest(canvas, split_off_strip(rect, "bottom", LATEST_HEIGHT), analysis)
                self._entity_list.draw(view, rect)
            case Tab.EVENTS:
                self._event_log.draw_list(canvas, rect, analysis)
            case Tab.FILTERS:
                self._filter_panel.draw(view, rect)

    def draw_notices(self, view: View, area: Rect) -> None:
        """Draw the notices of the latest kills at the top centre of `area`. `draw` does so on the map."""
        self._scene = view.scene
        self._event_log.draw_notices(view.canvas, area, view.scene.analysis)

    def _draw_tabs(self, canvas: Canvas, rect: Rect) -> None:
        canvas.draw_cached(rect, _paint_tabs, self._tab)
        for tab, tab_rect in zip(Tab, _divide_tab_bar(rect), strict=True):
            canvas.add_hit_region(tab, tab_rect, ignore_position(self._open_tab, tab))

    def _open_tab(self, tab: Tab) -> None:
        self._view_state.set_mode("map")
        self._view_state.toggles.add(_TOGGLE_NAME)
        self._tab = tab

    def _select_best_match(self) -> None:
        view_state = self._view_state
        if self._scene is not None:
            key = find_best_match(self._scene.listed_columns, view_state.visibility, view_state.search_field.text)
            if key is not None:
                view_state.select_and_follow(key)

    def _show_event(self, event: LogEvent) -> None:
        """Centre the map on `event` and select its entity. In a capture, also seek to its time."""
        view_state = self._view_state
        if self._playback:
            self._playback.seek(event.time_s)
        if event.location_ecef_m:
            view_state.select_entity(event.key)
            view_state.show_location(np.array(event.location_ecef_m))
        elif event.key is not None:
            view_state.select_and_follow(event.key)

    def _visit_kill(self, direction: int) -> None:
        """Open the previous (`direction` -1) or the next (1) kill, from the one last opened or the current time."""
        if self._scene is None:
            return
        analysis = self._scene.analysis
        kills = analysis.history.kills
        visited = self._visited_kill
        if visited and 0 <= analysis.time_s - self._visit_time_s < _REVISIT_S:
            index = kills.find_index(visited) + direction
        else:
            index = kills.count_until(analysis.time_s) + min(direction, 0)
        if 0 <= index < len(kills.events):
            self._visited_kill = kills.events[index]
            self._visit_time_s = self._visited_kill.time_s if self._playback else analysis.time_s
            self._event_log.open_event(self._visited_kill)


def _divide_tab_bar(rect: Rect) -> list[Rect]:
    width = rect.width // len(Tab)
    return [Rect(rect.left + width * index, rect.top, width, rect.height) for index in range(len(Tab))]


def _paint_tabs(canvas: Canvas, rect: Rect, active_tab: Tab) -> None:
    canvas.draw_box(rect, theme.PANEL)
    for y in (rect.top, rect.bottom - 1):
        canvas.draw_box(Rect(rect.left, y, rect.width, 1), theme.BORDER)
    for tab, tab_rect in zip(Tab, _divide_tab_bar(rect), strict=True):
        canvas.draw_text(tab, tab_rect.center, theme.WHITE if tab is active_tab else theme.TEXT_DIM, 12, "center")
        if tab is active_tab:
            canvas.draw_box(Rect(tab_rect.left, tab_rect.bottom - 2, tab_rect.width, 2), theme.ACCENT)
