"""The division of a rectangle between panels."""

from typing import Literal

from pygame import Rect

GAP = 10  # points between panels


def split_off_strip(area: Rect, side: Literal["left", "top", "bottom"], size: int) -> Rect:
    """Remove a strip of `size` points from one `side` of `area`, in place, and return the strip."""
    strip = area.copy()
    if side == "left":
        strip.width = size
        area.left += size
        area.width -= size
    else:
        strip.height = size
        area.height -= size
        if side == "top":
            area.top += size
        else:
            strip.top = area.bottom
    return strip


class PanelLayout:
    """Stacks panels of one `width` in columns over `area`, so that none overlaps another.

    The first column is at the right edge. With `left_height`, the second is at the left edge and has that height,
    less `left_offset` at its top. Further columns are added from the right inwards.
    """

    def __init__(self, area: Rect, width: int, left_height: int = 0, left_offset: int = 0) -> None:
        self._area = area.inflate(-2 * GAP, -2 * GAP)
        self._right = area.right
        self._width = width
        self._next_column = Rect(self._area.right - width, self._area.top, width, self._area.height)
        self._free_rects = [self._take_next_column()]
        if left_height > left_offset:
            self._free_rects.append(
                Rect(self._area.left, self._area.top + left_offset, width, left_height - left_offset)
            )
        self.allocated_rects: list[Rect] = []
        self.covered_width = 0
        """The points from the right edge to the leftmost panel in a right-hand column."""

    def allocate_rect(self, height: int, min_height: int | None = None) -> Rect:
        """Return the rectangle of a panel, in the first column that has `height` free.

        If none has, a panel with `min_height` gets the largest free rectangle of at least that, before a column is
        added.
        """
        free_rect = next((rect for rect in self._free_rects if rect.height >= height), None)
        if free_rect is None:
            free_rect = max(self._free_rects, key=lambda rect: rect.height)
            if free_rect.height < min(height if min_height is None else min_height, self._area.height):
                free_rect = self._take_next_column()
                self._free_rects.append(free_rect)
            if min_height is not None:
                height = min(height, free_rect.height)
        rect = Rect(free_rect.topleft, (self._width, height))
        split_off_strip(free_rect, "top", height + GAP)
        self.allocated_rects.append(rect.copy())
        if rect.left != self._area.left:
            self.covered_width = max(self.covered_width, self._right - rect.left)
        return rect

    def _take_next_column(self) -> Rect:
        column = self._next_column
        self._next_column = column.move(-self._width - GAP, 0)
        return column
