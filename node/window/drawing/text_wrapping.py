"""The division of text into lines of a maximum width."""

from bisect import bisect_right
from functools import lru_cache

from pygame import Surface

from ...escaping import escape_unprintable
from .canvas import Canvas


@lru_cache(maxsize=128)
def wrap_text(text: str, width: float, size: int, scale: float, max_line_count: int) -> tuple[str, ...]:
    """Break `text` at spaces, or within a word that is wider than `width`. The last line has all that remains.

    `size` is that of the font, and `scale` that of the canvas.
    """
    canvas = Canvas(Surface((1, 1)))
    canvas.scale = scale
    remainder = escape_unprintable(" ".join(text.split()))
    lines: list[str] = []
    while len(lines) < max_line_count - 1 and canvas.measure_text(remainder, size) > width:
        length = bisect_right(
            range(1, len(remainder)), width, key=lambda end: canvas.measure_text(remainder[:end], size)
        )
        space_index = remainder.rfind(" ", 0, length + 1)
        end_index = space_index if space_index > 0 else length
        lines.append(remainder[:end_index])
        remainder = remainder[end_index:].lstrip()
    return (*lines, remainder)
