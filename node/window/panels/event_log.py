"""The event log: the full list with its filter, the strip of the latest events, and the notices of new kills."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from pygame import Rect

from ...analysis.events import EventKind, LogEvent
from ...analysis.history import EventList
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.layout import split_off_strip
from ..drawing.surface_cache import SurfaceCache
from ..drawing.text_wrapping import wrap_text
from ..drawing.units import format_time_of_day
from ..snapshot.analysis import AnalysisSnapshot
from .scrolling import Scroller, clamp_first_row
from .sidebar_style import COLOUR_BY_SIDE, PADDING, SELECTED_ROW, ignore_position

_LATEST_COUNT = 4
_LINE_HEIGHT = 19
_HEADING_HEIGHT = 24
LATEST_HEIGHT = _HEADING_HEIGHT + _LATEST_COUNT * _LINE_HEIGHT + 6
_FILTER_HEIGHT = 36
_ROW_HEIGHT = 33
_TEXT_LEFT = 72  # from a row's left edge
_WRAPPED_LINE_HEIGHT = 15
_MAX_WRAPPED_LINES = 8
_NOTICE_DURATION_S = 8.0
_MAX_NOTICES = 3
_NOTICE_HEIGHT = 26
_MAX_NOTICE_WIDTH = 260  # fits between the management notices and the entity card
_NOTICE_TOP = 24  # below the labels of the map's grid
_KINDS_BY_LABEL = {
    "Kills": (EventKind.KILL,),
    "Shots": (EventKind.SHOT,),
    "Joins": (EventKind.JOIN, EventKind.DEPARTURE),
    "Comments": (EventKind.COMMENT,),
    "Management": (EventKind.MANAGEMENT,),
}
_COLOUR_BY_KIND = {
    EventKind.KILL: theme.blend_colours(theme.DANGER, theme.WHITE, 0.25),
    EventKind.SHOT: theme.TEXT,
    EventKind.JOIN: theme.TEXT_DIM,
    EventKind.DEPARTURE: theme.TEXT_DIM,
    EventKind.COMMENT: theme.ACCENT,
    EventKind.MANAGEMENT: theme.CAUTION,
}


class EventLog:
    """Draws the events of an analysis. A click on one calls `on_open`."""

    def __init__(self, on_open: Callable[[LogEvent], object]) -> None:
        self._on_open = on_open
        self._kinds = frozenset(EventKind)
        self._source: EventList | None = None
        self._filtered = EventList()
        self._scroller = Scroller(self._stop_following)
        self._is_following = True
        self._selected: LogEvent | None = None
        self._list_cache = SurfaceCache()
        self._latest_cache = SurfaceCache()

    def open_event(self, event: LogEvent) -> None:
        """Select `event`, and call `on_open`."""
        self._selected = event
        self._on_open(event)

    def draw_list(self, canvas: Canvas, rect: Rect, analysis: AnalysisSnapshot) -> None:
        """Draw the filter and the list. It follows the current time, until the user scrolls away from that."""
        events = self._get_filtered_events(analysis)
        lines = self._wrap_selected_text(canvas, rect.width - 2 * PADDING)
        capacity = max(1, (rect.height - _FILTER_HEIGHT - _get_wrapped_height(lines)) // _ROW_HEIGHT)
        past_count = events.count_until(analysis.time_s)
        current_row = clamp_first_row(past_count - capacity * 2 // 3, len(events.events), capacity)
        if self._is_following:
            self._scroller.first_row = current_row
        visible_slice = self._scroller.get_visible_slice(len(events.events), capacity)
        self._is_following = self._scroller.first_row == current_row
        visible = events.events[visible_slice]
        cache_key = (_build_cache_key(visible, analysis), len(events.events), past_count, self._kinds, self._selected)
        paint = partial(self._paint_list, canvas, rect.copy(), analysis, visible, capacity, lines)
        self._list_cache.draw(canvas, rect, (cache_key, self._is_following), paint)

    def draw_latest(self, canvas: Canvas, rect: Rect, analysis: AnalysisSnapshot) -> None:
        """Draw the latest events. The last kill is always among them."""
        latest = _get_latest(self._get_filtered_events(analysis), analysis.time_s, _LATEST_COUNT)
        for kill in _get_latest(analysis.history.kills, analysis.time_s, 1):
            if kill not in latest:
                latest = sorted([kill, *latest[1 - _LATEST_COUNT :]], key=lambda event: event.time_s)
        paint = partial(self._paint_latest, canvas, rect.copy(), analysis, latest)
        self._latest_cache.draw(canvas, rect, _build_cache_key(latest, analysis), paint)

    def draw_notices(self, canvas: Canvas, area: Rect, analysis: AnalysisSnapshot) -> None:
        """Draw a notice of each kill of the last seconds, in a column at the top centre of `area`."""
        kills = analysis.history.kills
        recent_count = kills.count_until(analysis.time_s) - kills.count_until(analysis.time_s - _NOTICE_DURATION_S)
        latest = _get_latest(kills, analysis.time_s, min(recent_count, _MAX_NOTICES))
        for index, event in enumerate(reversed(latest)):
            text = event.text
            if index == _MAX_NOTICES - 1 and recent_count > _MAX_NOTICES:
                text = f"{recent_count - index:,} more kills"
            width = min(_MAX_NOTICE_WIDTH, math.ceil(canvas.measure_text(text)) + 40)
            rect = Rect(
                area.centerx - width // 2, area.top + _NOTICE_TOP + (_NOTICE_HEIGHT + 4) * index, width, _NOTICE_HEIGHT
            )
            canvas.draw_box(rect, theme.PANEL, theme.DANGER, 5)
            x = rect.left + 14
            y = rect.centery
            cross = [[(x - 4, y - 4), (x + 4, y + 4)], [(x - 4, y + 4), (x + 4, y - 4)]]
            canvas.draw_lines(cross, COLOUR_BY_SIDE[event.side], bold=True)
            canvas.draw_text(text, (rect.left + 27, y), theme.WHITE, max_width=rect.width - 34)
            self._add_click_region(canvas, rect, event, "notice")

    def _get_filtered_events(self, analysis: AnalysisSnapshot) -> EventList:
        """Return the events of the chosen kinds. If they have changed, keep the same event at the top of the list."""
        if analysis.history.log is not self._source:
            self._source = analysis.history.log
            top_events = self._filtered.events[self._scroller.get_visible_slice(len(self._filtered.events), 1)]
            self._filtered = self._source.select_kinds(self._kinds)
            for event in top_events:
                self._scroller.first_row = self._filtered.find_index(event)
        return self._filtered

    def _stop_following(self) -> None:
        self._is_following = False

    def _start_following(self) -> None:
        self._is_following = True

    def _toggle_kinds(self, kinds: Sequence[EventKind]) -> None:
        self._kinds ^= set(kinds)
        self._source = None

    def _wrap_selected_text(self, canvas: Canvas, width: int) -> list[str]:
        """Return the lines of the selected event's text, if that is too long for its row."""
        text = self._selected.text if self._selected else ""
        if canvas.measure_text(text, 11) <= width - _TEXT_LEFT:
            return []
        return list(wrap_text(text, width, 11, canvas.scale, _MAX_WRAPPED_LINES))

    def _paint_list(
        self,
        canvas: Canvas,
        rect: Rect,
        analysis: AnalysisSnapshot,
        visible: Sequence[LogEvent],
        capacity: int,
        lines: list[str],
    ) -> None:
        canvas.draw_box(rect, theme.BAR)
        self._draw_kind_buttons(canvas, split_off_strip(rect, "top", _FILTER_HEIGHT))
        text_box = split_off_strip(rect, "bottom", _get_wrapped_height(lines))
        canvas.draw_box(text_box, SELECTED_ROW)
        for index, line in enumerate(lines):
            position = (text_box.left + PADDING, text_box.top + 13 + _WRAPPED_LINE_HEIGHT * index)
            canvas.draw_text(line, position, size=11, max_width=text_box.width - 2 * PADDING)
        if not visible:
            canvas.draw_text("No events", (rect.centerx, rect.top + 30), theme.TEXT_DIM, 12, "center")
        self._scroller.draw_bar(canvas, "event log", rect, len(self._filtered.events), capacity)
        button = Rect(rect.right - 62, rect.bottom - 26, 48, 20)
        rect.width -= PADDING
        was_past = False
        for event in visible:
            row = split_off_strip(rect, "top", _ROW_HEIGHT)
            is_past = event.time_s <= analysis.time_s
            if event is self._selected:
                canvas.draw_box(row, SELECTED_ROW)
            if was_past and not is_past:
                canvas.draw_box(Rect(row.left + PADDING, row.top, row.width - PADDING, 1), theme.WHITE)
            was_past = is_past
            _draw_summary(canvas, Rect(row.left, row.top + 1, row.width, _LINE_HEIGHT), event, analysis)
            position = (row.left + _TEXT_LEFT, row.top + 24)
            colour = theme.TEXT_DIM if is_past else theme.TEXT_FAINT
            canvas.draw_text(event.detail, position, colour, 10, max_width=row.width - _TEXT_LEFT)
            self._add_click_region(canvas, row, event, "event")
        if not self._is_following:
            canvas.draw_button("Now", button, self._start_following, is_active=True)

    def _draw_kind_buttons(self, canvas: Canvas, rect: Rect) -> None:
        widths = [canvas.measure_text(label, 11) for label in _KINDS_BY_LABEL]
        margin = (rect.width - 2 * PADDING + 4 - sum(widths)) / len(widths)
        left: float = rect.left + PADDING
        for (label, kinds), width in zip(_KINDS_BY_LABEL.items(), widths, strict=True):
            button = Rect(left, rect.top + 7, width + margin - 4, 22)
            is_shown = kinds[0] in self._kinds
            canvas.draw_box(button, theme.BUTTON if is_shown else theme.BAR, theme.BORDER, 4)
            colour = _COLOUR_BY_KIND[kinds[0]] if is_shown else theme.TEXT_FAINT
            canvas.draw_text(label, button.center, colour, 11, "center")
            canvas.add_hit_region(label, button, ignore_position(self._toggle_kinds, kinds))
            left += width + margin

    def _paint_latest(self, canvas: Canvas, rect: Rect, analysis: AnalysisSnapshot, latest: list[LogEvent]) -> None:
        canvas.draw_box(rect, theme.BAR)
        canvas.draw_box(Rect(rect.topleft, (rect.width, 1)), theme.BORDER)
        heading = split_off_strip(rect, "top", _HEADING_HEIGHT).inflate(-2 * PADDING, 0).move(0, 2)
        canvas.draw_text("LATEST EVENTS", heading.midleft, theme.TEXT_DIM, 10)
        canvas.draw_text("UTC" if latest else "None yet", heading.midright, theme.TEXT_FAINT, 10, "midright")
        rect.width -= PADDING
        for event in latest:
            row = split_off_strip(rect, "top", _LINE_HEIGHT)
            _draw_summary(canvas, row, event, analysis)
            self._add_click_region(canvas, row, event, "event")

    def _add_click_region(self, canvas: Canvas, rect: Rect, event: LogEvent, prefix: str) -> None:
        canvas.add_hit_region(f"{prefix}: {event.text}", rect, lambda _: self.open_event(event))


def _get_latest(events: EventList, time_s: float, count: int) -> list[LogEvent]:
    end = events.count_until(time_s)
    return list(events.events[max(0, end - count) : end])


def _get_wrapped_height(lines: list[str]) -> int:
    return _WRAPPED_LINE_HEIGHT * len(lines) + 12 if lines else 0


def _build_cache_key(events: Sequence[LogEvent], analysis: AnalysisSnapshot) -> object:
    return [(event, event.count) for event in events], round(analysis.utc_at_zero)


def _draw_summary(canvas: Canvas, rect: Rect, event: LogEvent, analysis: AnalysisSnapshot) -> None:
    """Draw the time, the side and the text of `event` on one line, dimmed if it is in the future of the playback."""
    fade = 0.0 if event.time_s <= analysis.time_s else 0.45
    time_text = format_time_of_day(analysis.utc_at_zero + event.time_s)
    y = rect.centery
    canvas.draw_text(time_text, (rect.left + PADDING, y), theme.blend_colours(theme.TEXT_DIM, theme.BAR, fade), 10)
    if event.side:
        side_colour = theme.blend_colours(COLOUR_BY_SIDE[event.side], theme.BAR, fade)
        canvas.draw_box(Rect(rect.left + _TEXT_LEFT - 10, y - 5, 3, 11), side_colour)
    has_count = event.count > 1 and event.kind not in _KINDS_BY_LABEL["Joins"]  # their text has the count
    count_text = f"×{event.count:,}" if has_count else ""
    count_width = canvas.draw_text(count_text, rect.midright, theme.TEXT_DIM, 10, "midright")
    colour = theme.blend_colours(_COLOUR_BY_KIND[event.kind], theme.BAR, fade)
    max_width = rect.width - _TEXT_LEFT - count_width - 4
    canvas.draw_text(event.text, (rect.left + _TEXT_LEFT, y), colour, 11, max_width=max_width)
