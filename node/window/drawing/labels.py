"""Label placement without overlaps."""

import math

from pygame import Rect


class LabelLayout:
    """Allocates rectangles inside `area` that overlap neither each other nor those in `occupied`."""

    def __init__(self, area: Rect, occupied: list[Rect] | None = None) -> None:
        self._area = area
        self.occupied = occupied or []
        self.label_count = 0

    def reserve_rect(self, left: float, top: float, width: float, height: float) -> Rect | None:
        """Reserve and return the rectangle, or return None if it leaves the area or overlaps an occupied one."""
        if abs(left) + abs(top) > 1e6:
            return None
        rect = Rect(left, top, width, height)
        if not self._area.contains(rect) or rect.inflate(4, 0).collidelist(self.occupied) >= 0:
            return None
        self.occupied.append(rect)
        self.label_count += 1
        return rect

    def reserve_beside(self, x: float, y: float, gap: float, width: float, height: float) -> Rect | None:
        """Reserve the first free rectangle `gap` to the right, left, below or above (`x`, `y`), or return None."""
        for left, top in _list_sides(x, y, gap, width, height):
            rect = self.reserve_rect(left, top, width, height)
            if rect:
                return rect
        return None

    def force_beside(self, x: float, y: float, gap: float, width: float, height: float) -> Rect:
        """Reserve the one of those rectangles, moved into the area, that overlaps the occupied ones least."""

        def measure_overlap(rect: Rect) -> int:
            return sum(math.prod(rect.clip(other).size) for other in self.occupied)

        rects = [Rect(corner, (width, height)).clamp(self._area) for corner in _list_sides(x, y, gap, width, height)]
        rect = min(rects, key=measure_overlap)
        self.occupied.append(rect)
        return rect


def _list_sides(x: float, y: float, gap: float, width: float, height: float) -> list[tuple[int, int]]:
    """Return the top left corner of a rectangle on each side of (`x`, `y`)."""
    middle = round(y - height / 2)
    centre = round(x - width / 2)
    return [
        (round(x + gap), middle),
        (round(x - gap - width), middle),
        (centre, round(y + gap - 2)),
        (centre, round(y - gap - height + 2)),
    ]
