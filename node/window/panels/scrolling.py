"""The scroll position of a list, with its wheel region and its scroll bar."""

from collections.abc import Callable
from functools import partial

from pygame import Rect

from ..drawing import theme
from ..drawing.canvas import Canvas, Point

_ROWS_PER_NOTCH = 2
_BAR_WIDTH = 10  # of the hit region
_MIN_THUMB_HEIGHT = 24


def clamp_first_row(first_row: int, row_count: int, capacity: int) -> int:
    """Return the valid scroll position nearest to `first_row`, for `row_count` rows of which `capacity` are shown."""
    return max(0, min(first_row, row_count - capacity))


class Scroller:
    """The index of the first row that a list shows. `on_move` is called when the user scrolls."""

    def __init__(self, on_move: Callable[[], object] | None = None) -> None:
        self.first_row = 0
        self._on_move = on_move

    def get_visible_slice(self, row_count: int, capacity: int) -> slice:
        """Clamp the position for `row_count` rows of which `capacity` fit, and return the rows to show."""
        self.first_row = clamp_first_row(self.first_row, row_count, capacity)
        return slice(self.first_row, self.first_row + capacity)

    def draw_bar(self, canvas: Canvas, name: str, rect: Rect, row_count: int, capacity: int) -> None:
        """Make the wheel scroll over `rect`, and draw a draggable bar at its right edge. Call it before the rows."""
        canvas.add_hit_region(name, rect, on_scroll=self._scroll_by_notches)
        if row_count <= capacity:
            return
        track = Rect(rect.right - _BAR_WIDTH, rect.top, _BAR_WIDTH, rect.height)
        thumb_height = max(_MIN_THUMB_HEIGHT, track.height * capacity // row_count)
        thumb_top = track.top + (track.height - thumb_height) * self.first_row // (row_count - capacity)
        canvas.draw_box(Rect(track.left + 3, thumb_top, 4, thumb_height), theme.TEXT_FAINT, radius=2)
        drag = partial(self._drag_thumb, track.inflate(0, -thumb_height), row_count - capacity)
        canvas.add_hit_region(f"{name} scroll bar", track, drag, is_draggable=True)

    def _scroll_by_notches(self, notches: int) -> None:
        self._move_to(self.first_row - _ROWS_PER_NOTCH * notches)

    def _drag_thumb(self, travel: Rect, max_first_row: int, position: Point) -> None:
        self._move_to(round((position[1] - travel.top) / max(1, travel.height) * max_first_row))

    def _move_to(self, first_row: int) -> None:
        self.first_row = first_row
        if self._on_move:
            self._on_move()
