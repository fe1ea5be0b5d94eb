"""The entity list: a search box, and a table that a click on a heading sorts."""

from functools import partial

from pygame import Rect

from ....components.exercise import Damage, extract_damage_bits
from ....protocol import decode_marking
from ....protocol.bulk.keys import unpack_entity_id
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.layout import split_off_strip
from ..drawing.surface_cache import SurfaceCache
from ..layer import View
from ..maps.symbols import render_type_symbol
from ..view_state import ViewState
from ..workers import Worker
from .entity_order import Listing, ListingBuilder, ListQuery, SortColumn, compute_altitudes_msl_m
from .scrolling import Scroller
from .sidebar_style import PADDING, SELECTED_ROW, ignore_position
from .type_names import format_short_type_name

_SEARCH_HEIGHT = 34
_HEADING_HEIGHT = 22
_ROW_HEIGHT = 21
_MIN_WIDTH_WITH_ID = 400
_WIDTHS = {  # the type has what remains
    SortColumn.FORCE: 22,
    SortColumn.MARKING: 86,
    SortColumn.TYPE: 0,
    SortColumn.ID: 72,
    SortColumn.ALTITUDE: 50,
    SortColumn.SPEED: 53,
    SortColumn.DAMAGE: 34,
}
_RIGHT_ALIGNED = (SortColumn.ALTITUDE, SortColumn.SPEED, SortColumn.DAMAGE)


class EntityList:
    """Lists the entities that match the search and the filters. A click on a row selects and follows its entity."""

    def __init__(self, view_state: ViewState, worker: Worker) -> None:
        self._view_state = view_state
        self._builder = ListingBuilder(worker)
        self._scroller = Scroller()
        self._cache = SurfaceCache()
        self._sort_column = SortColumn.MARKING
        self._is_descending = False
        self._shown_query: ListQuery | None = None
        self._revealed_key: int | None = None

    def draw(self, view: View, rect: Rect) -> None:
        """Draw the search box and the table in `rect`."""
        view_state = self._view_state
        query = ListQuery(view_state.visibility, view_state.search_field.text, self._sort_column, self._is_descending)
        listing = self._builder.get_listing(view.scene.listed_columns, query)
        capacity = max(0, (rect.height - _SEARCH_HEIGHT - _HEADING_HEIGHT) // _ROW_HEIGHT)
        if listing:
            self._update_scroll_position(listing, capacity)
        has_focus = view_state.focused_field is view_state.search_field
        cache_key = (listing, query[1:], self._scroller.first_row, view_state.selected_key, has_focus, view.units)
        self._cache.draw(view.canvas, rect, cache_key, partial(self._paint, view, rect.copy(), listing, capacity))

    def _update_scroll_position(self, listing: Listing, capacity: int) -> None:
        """Scroll to the top for a new query, and to a newly selected entity."""
        scroller = self._scroller
        if listing.query != self._shown_query:
            self._shown_query = listing.query
            scroller.first_row = 0
        if self._view_state.selected_key != self._revealed_key:
            self._revealed_key = self._view_state.selected_key
            index = listing.find_index(self._revealed_key)
            if index is not None and not 0 <= index - scroller.first_row < capacity:
                scroller.first_row = index - capacity // 2
        scroller.get_visible_slice(len(listing.rows), capacity)

    def _sort_by(self, column: SortColumn) -> None:
        self._is_descending = column is self._sort_column and not self._is_descending
        self._sort_column = column

    def _paint(self, view: View, rect: Rect, listing: Listing | None, capacity: int) -> None:
        canvas = view.canvas
        canvas.draw_box(rect, theme.BAR)
        self._draw_search_box(canvas, split_off_strip(rect, "top", _SEARCH_HEIGHT), listing)
        cells = _lay_out_columns(split_off_strip(rect, "top", _HEADING_HEIGHT))
        self._draw_headings(canvas, cells)
        if not listing:
            return
        if not len(listing.rows):
            message = "No matches" if len(listing.columns.key) else "No entities"
            canvas.draw_text(message, (rect.centerx, rect.top + 30), theme.TEXT_DIM, 12, "center")
        self._scroller.draw_bar(canvas, "entity list", rect, len(listing.rows), capacity)
        rows = listing.rows[self._scroller.get_visible_slice(len(listing.rows), capacity)]
        for row, alt_msl_m in zip(rows.tolist(), compute_altitudes_msl_m(listing.columns, rows).tolist(), strict=True):
            self._draw_row(view, split_off_strip(rect, "top", _ROW_HEIGHT), cells, listing, row, alt_msl_m)

    def _draw_search_box(self, canvas: Canvas, rect: Rect, listing: Listing | None) -> None:
        view_state = self._view_state
        field = view_state.search_field
        box = Rect(rect.left + PADDING, rect.top + 5, 200, 26)
        has_focus = view_state.focused_field is field
        field.draw(canvas, box, "Search by marking or id", has_focus=has_focus)
        canvas.add_hit_region("search", box, lambda _: view_state.begin_search())
        if not (field.text or has_focus):
            canvas.draw_key_cap("/", box.right - 24, box.centery)
        if listing:
            right = rect.right - PADDING
            y = box.centery - 7 if listing.hidden_count else box.centery
            canvas.draw_text(f"{len(listing.rows):,} listed", (right, y), theme.TEXT_DIM, 11, "midright")
            if listing.hidden_count:
                canvas.draw_text(f"{listing.hidden_count:,} hidden", (right, y + 14), theme.CAUTION, 11, "midright")

    def _draw_headings(self, canvas: Canvas, cells: dict[SortColumn, Rect]) -> None:
        for column, cell in cells.items():
            is_sorted = column is self._sort_column
            colour = theme.ACCENT if is_sorted else theme.TEXT_DIM
            if column is SortColumn.FORCE:  # its cells hold only a symbol
                for index, force_colour in enumerate(theme.FORCE_COLOURS[1:3]):
                    canvas.draw_box(Rect(cell.left + 6 * index, cell.centery - 3, 5, 7), force_colour)
                arrow_x = cell.left + 17
            elif column in _RIGHT_ALIGNED:
                arrow_x = cell.right - round(canvas.draw_text(column, cell.midright, colour, 10, "midright")) - 6
            else:
                arrow_x = cell.left + round(canvas.draw_text(column, cell.midleft, colour, 10)) + 7
            if is_sorted:
                tip = 2 if self._is_descending else -2
                y = cell.centery
                canvas.draw_polygon([(arrow_x - 3, y - tip), (arrow_x + 3, y - tip), (arrow_x, y + tip)], colour)
            canvas.draw_box(Rect(cell.left, cell.bottom - 1, cell.width, 1), theme.BORDER)
            canvas.add_hit_region(f"sort by {column}", cell, ignore_position(self._sort_by, column))

    def _draw_row(
        self, view: View, rect: Rect, cells: dict[SortColumn, Rect], listing: Listing, row: int, alt_msl_m: float
    ) -> None:
        canvas = view.canvas
        columns = listing.columns
        key = columns.key.item(row)
        type_code = listing.type_code.item(row)
        damage = extract_damage_bits(columns.appearance.item(row))
        entity_id = str(unpack_entity_id(key))
        rect.width -= PADDING
        if key == self._view_state.selected_key:
            canvas.draw_box(rect, SELECTED_ROW)
        affiliation = theme.AFFILIATION_BY_FORCE.item(columns.force.item(row))
        symbol = render_type_symbol(affiliation, type_code, damage, round(7 * canvas.scale))
        canvas.draw_sprite(symbol, (cells[SortColumn.FORCE].left + 8, rect.centery))
        texts = {
            SortColumn.MARKING: decode_marking(columns.raw_marking.item(row)).strip() or entity_id,
            SortColumn.TYPE: format_short_type_name(type_code),
            SortColumn.ID: entity_id,
            SortColumn.ALTITUDE: view.units.format_altitude(alt_msl_m),
            SortColumn.SPEED: view.units.format_speed(columns.speed_mps.item(row)),
        }
        for column, cell in cells.items():
            if column in _RIGHT_ALIGNED and column in texts:
                position = (cell.right, rect.centery)
                canvas.draw_text(texts[column], position, theme.TEXT_DIM, 10, "midright", max_width=cell.width - 2)
            elif column in texts:
                is_prominent = column is SortColumn.MARKING and damage != Damage.DESTROYED
                colour = theme.TEXT if is_prominent else theme.TEXT_DIM
                canvas.draw_text(texts[column], (cell.left, rect.centery), colour, 11, max_width=cell.width - 3)
        _draw_damage(canvas, cells[SortColumn.DAMAGE].right, rect.centery, damage)
        canvas.add_hit_region(f"entity: {entity_id}", rect, lambda _: self._view_state.select_and_follow(key))


def _lay_out_columns(rect: Rect) -> dict[SortColumn, Rect]:
    """Return the heading's rectangle of each column that fits in `rect`."""
    widths = dict(_WIDTHS)
    if rect.width < _MIN_WIDTH_WITH_ID:
        del widths[SortColumn.ID]
    free_rect = rect.inflate(-2 * PADDING, 0)
    widths[SortColumn.TYPE] = free_rect.width - sum(widths.values())
    return {column: split_off_strip(free_rect, "left", width) for column, width in widths.items()}


def _draw_damage(canvas: Canvas, right: int, y: int, damage: int) -> None:
    """Draw one of three segments for each level of `damage`."""
    colour = theme.DANGER if damage == Damage.DESTROYED else theme.CAUTION
    for index in range(Damage.DESTROYED):
        canvas.draw_box(Rect(right - 22 + 7 * index, y - 2, 5, 5), colour if index < damage else theme.BUTTON)
