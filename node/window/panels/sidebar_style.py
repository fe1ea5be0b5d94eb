"""The measures, colours and click handling that the parts of the sidebar share."""

from collections.abc import Callable
from typing import TypeVar

from ....protocol.constants import FORCES
from ..drawing import theme
from ..drawing.canvas import Point

T = TypeVar("T")

PADDING = 10
SELECTED_ROW = theme.blend_colours(theme.BAR, theme.ACCENT, 0.2)
COLOUR_BY_SIDE: dict[str | None, theme.Colour] = {None: theme.TEXT_DIM}
COLOUR_BY_SIDE.update(zip(FORCES, theme.FORCE_COLOURS, strict=True))


def ignore_position(action: Callable[[T], object], argument: T) -> Callable[[Point], object]:
    """Return a click handler that calls `action(argument)`."""
    return lambda _: action(argument)
