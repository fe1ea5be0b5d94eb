"""The window's colours."""

import numpy as np

from ....protocol.constants import get_side_index

Colour = tuple[int, int, int] | tuple[int, int, int, int]

TEXT = (230, 237, 244)
TEXT_DIM = (146, 162, 178)
TEXT_FAINT = (86, 102, 119)
BLACK = (0, 0, 0)
WHITE = (255, 255, 255)
BAR = (13, 18, 25)
PANEL = (17, 24, 33)
RECESSED = (10, 14, 20)
BORDER = (45, 58, 73)
BUTTON = (35, 46, 60)
OVERLAY = (8, 16, 26, 150)
ACCENT = (86, 200, 255)
GOOD = (104, 232, 148)
CAUTION = (255, 196, 72)
DANGER = (255, 84, 76)
PREDICTED = (240, 132, 255)
SPACE = (6, 9, 14)
MAP = (15, 25, 36)

FORCE_COLOURS = ((244, 226, 106), (92, 186, 255), (255, 106, 100), (120, 226, 138))
FORCE_NAMES = ("Other", "Friendly", "Opposing", "Neutral")
AFFILIATION_BY_FORCE = np.array([get_side_index(force) for force in range(256)], np.uint8)
"""For each force id, its index in `FORCE_COLOURS` and `FORCE_NAMES`."""


def blend_colours(start: Colour, end: Colour, fraction: float) -> tuple[int, int, int]:
    """Interpolate linearly from `start` (`fraction` 0) to `end` (1), ignoring alpha."""
    red, green, blue = (round(a + (b - a) * fraction) for a, b in zip(start[:3], end[:3], strict=True))
    return red, green, blue


def with_alpha(colour: Colour, alpha: int) -> Colour:
    """Return `colour` with the opacity `alpha`, from 0 to 255."""
    return colour[0], colour[1], colour[2], alpha
