"""The list of all key bindings, and the hints in the bottom bar."""

from collections.abc import Callable

from pygame import Rect

from ..drawing import theme
from ..drawing.canvas import Canvas
from ..key_binding import KeyBinding

_MOUSE_HELP = "Drag to pan the map or look around.   The wheel zooms.   A click selects.   A right drag measures."
_LINE_HEIGHT = 23
_COLUMN_WIDTH = 300
_MIN_COLUMN_LINES = 16
_MAX_COLUMNS = 4
_RIGHT_ALIGNED_KEYS = (("h",), ("q",))  # the key help and quit, whose hints are always shown


def draw_hint_bar(canvas: Canvas, rect: Rect, bindings: list[KeyBinding]) -> None:
    """Draw the hints of as many of `bindings` as fit in `rect`."""
    canvas.draw_box(rect, theme.BAR)
    canvas.add_hit_region("bottom", rect)
    last_bindings = [binding for binding in bindings[-2:] if binding.keys in _RIGHT_ALIGNED_KEYS]
    right = rect.right - 77 * len(last_bindings) - 10
    left = 14.0
    for binding in bindings:
        width = 34 * len(binding.keys) + canvas.measure_text(binding.hint, 11)
        if binding not in last_bindings and left + width < right - 10:
            left = _draw_hint(canvas, binding, left, rect.centery)
    left = right
    for binding in last_bindings:
        left = _draw_hint(canvas, binding, left, rect.centery)


def draw_key_help(canvas: Canvas, groups: dict[str, list[KeyBinding]], on_close: Callable[[], object]) -> None:
    """Draw a modal list of all key bindings. A click anywhere calls `on_close`."""
    line_count = _MIN_COLUMN_LINES
    columns = _split_into_columns(groups, line_count)
    while len(columns) > _MAX_COLUMNS:
        line_count += 1
        columns = _split_into_columns(groups, line_count)
    panel_rect = Rect(0, 0, _COLUMN_WIDTH * len(columns) + 30, _LINE_HEIGHT * max(map(len, columns)) + 76)
    panel_rect.center = canvas.rect.center
    canvas.draw_box(canvas.rect, (0, 0, 0, 130))
    canvas.draw_panel(panel_rect)
    canvas.add_hit_region("close keys", canvas.rect, lambda _: on_close())
    for column_index, column in enumerate(columns):
        for line_index, entry in enumerate(column):
            left = panel_rect.left + 24 + _COLUMN_WIDTH * column_index
            y = panel_rect.top + 28 + _LINE_HEIGHT * line_index
            if isinstance(entry, str):
                canvas.draw_text(entry.upper(), (left, y + 3), theme.ACCENT, 11)
            else:
                x = max(_draw_key_caps(canvas, entry, left, y) + 6, left + 60)
                canvas.draw_text(entry.description, (x, y), max_width=left + _COLUMN_WIDTH - 8 - x)
    canvas.draw_text(_MOUSE_HELP, (panel_rect.centerx, panel_rect.bottom - 24), theme.TEXT_DIM, 12, "center")


def _split_into_columns(groups: dict[str, list[KeyBinding]], line_count: int) -> list[list[str | KeyBinding]]:
    """Return the titles and bindings in columns of about `line_count` lines, with each group in one column."""
    columns: list[list[str | KeyBinding]] = [[]]
    for title, group in groups.items():
        if columns[-1] and len(columns[-1]) + len(group) > line_count:
            columns.append([])
        columns[-1] += [title, *group]
    return columns


def _draw_key_caps(canvas: Canvas, binding: KeyBinding, left: float, y: float) -> float:
    for key in binding.keys:
        left = canvas.draw_key_cap(key, left, y) + 3
    return left


def _draw_hint(canvas: Canvas, binding: KeyBinding, left: float, y: float) -> float:
    left = _draw_key_caps(canvas, binding, left, y) + 4
    return left + canvas.draw_text(binding.hint, (left, y), theme.TEXT_DIM, 11) + 20
