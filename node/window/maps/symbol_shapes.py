"""The geometry of MIL-STD-2525C frames and icons.

The origin is the symbol's centre, x is right and y is down. A circular frame has a radius of `FRAME_RADIUS`.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....protocol.arrays import Floats

FRAME_RADIUS = 12


class FrameStyle(Enum):
    """The battle dimensions that have frames of their own."""

    SPACE = auto()
    AIR = auto()
    UNIT = auto()
    INSTALLATION = auto()
    EQUIPMENT = auto()  # and the sea surface
    SUBSURFACE = auto()


class Paint(Enum):
    """How a path is drawn."""

    LINE = auto()
    SOLID = auto()
    HOLLOW = auto()  # white with an outline, as the standard draws civilian platforms


class Path(NamedTuple):
    """A polyline or polygon of an icon, with `points` of shape (n, 2)."""

    paint: Paint
    points: Floats


def _build_arc(x: float, y: float, radius: float, start_deg: float = 0, end_deg: float = 360) -> Floats:
    """Return the points of an arc about (`x`, `y`). Angles are clockwise from the right."""
    angles = np.radians(np.linspace(start_deg, end_deg, 21))
    return np.array([x + radius * np.cos(angles), y + radius * np.sin(angles)]).T


def _build_box(left: float, top: float, right: float, bottom: float) -> Floats:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], float)


def _mirror_outline(*right_half: tuple[float, float]) -> Floats:
    """Return the closed outline that is symmetric about the y axis, given its `right_half` from top to bottom."""
    return np.array([*right_half, *((-x, y) for x, y in right_half[::-1]), right_half[0]], float)


def _build_paths(paint: Paint, *outlines: ArrayLike) -> list[Path]:
    return [Path(paint, np.array(outline, float)) for outline in outlines]


def _build_lines(*outlines: ArrayLike) -> list[Path]:
    return _build_paths(Paint.LINE, *outlines)


def _build_solids(*outlines: ArrayLike) -> list[Path]:
    return _build_paths(Paint.SOLID, *outlines)


def _build_hollows(*outlines: ArrayLike) -> list[Path]:
    return _build_paths(Paint.HOLLOW, *outlines)


# Each tuple of frames is in the order of the affiliations: unknown, friend, hostile and neutral.
_CLOSED_FRAMES = (
    np.vstack([_build_arc(x, y, 7, angle - 90, angle + 90) for x, y, angle in
               ((7, 0, 0), (0, 7, 90), (-7, 0, 180), (0, -7, 270))]),
    np.vstack([_build_arc(0, 0, FRAME_RADIUS, 0, 180), _build_arc(0, 0, FRAME_RADIUS, 180, 360)]),
    _mirror_outline((0, -15), (15, 0), (0, 15)),
    _build_box(-11, -11, 11, 11),
)  # fmt: skip
_UNIT_FRAMES = (_CLOSED_FRAMES[0], _build_box(-15, -10, 15, 10), *_CLOSED_FRAMES[2:])
_AIR_FRAMES = (
    np.vstack([_build_arc(-7, 2, 7.5, 90, 270), _build_arc(0, -6.5, 7.5, 180, 360), _build_arc(7, 2, 7.5, -90, 90)]),
    _build_arc(0, 0, 1, 180, 360) * (12, 25) + (0, 10),
    np.array([(-11, 10), (-11, -6), (0, -16), (11, -6), (11, 10)], float),
    np.array([(-11, 10), (-11, -13), (11, -13), (11, 10)], float),
)
FRAMES: dict[FrameStyle, tuple[Floats, ...]] = {
    FrameStyle.SPACE: _AIR_FRAMES,
    FrameStyle.AIR: _AIR_FRAMES,
    FrameStyle.UNIT: _UNIT_FRAMES,
    FrameStyle.INSTALLATION: _UNIT_FRAMES,
    FrameStyle.EQUIPMENT: _CLOSED_FRAMES,
    FrameStyle.SUBSURFACE: tuple(frame * (1, -1) for frame in _AIR_FRAMES),
}
"""The outline of each style's frame, by affiliation."""

_INFANTRY_CORNERS = ((7, 7), (15, 10), (7.5, 7.5), (11, 11))
_AIRCRAFT = _mirror_outline(
    (0, -8), (1.3, -6), (1.3, -2.6), (8, 2), (8, 4), (1.3, 1.6), (1.1, 5), (3.6, 7), (3.6, 8.2), (0, 7.4)
)
_MERCHANT_SHIP = _mirror_outline((3.6, -6), (3.6, -1), (8, -1), (5, 6))
_SMALL_HULL = _mirror_outline((8, 1.5), (5, 6))
_VEHICLE_SIDES = ([(-5.5, -6.5), (-5.5, 6.5)], [(5.5, -6.5), (5.5, 6.5)])

_ICONS: dict[str, list[Path]] = {
    "": [],
    # Ground
    "armour": _build_lines(*_VEHICLE_SIDES, _build_box(-5.5, -4, 5.5, 4)),
    "fighting vehicle": _build_lines(*_VEHICLE_SIDES, _mirror_outline((0, -6), (5.5, 0), (0, 6))),
    "armoured carrier": _build_lines(_mirror_outline((0, -6.5), (5.5, -3.5), (5.5, 5.5))),
    "artillery": _build_lines(
        [(0, -9), (0, 3)], [(-3.5, -5), (-3.5, 2)], [(3.5, -5), (3.5, 2)], _build_arc(0, 5.8, 2.4)
    ),
    "mortar": _build_lines([(0, -8), (0, 3)], [(-3.5, -4), (0, -8), (3.5, -4)], _build_arc(0, 5.8, 2.4)),
    "air defence": [
        *_build_lines([(-3.8, 7.5), *_build_arc(0, -4.5, 3.8, 180, 360), (3.8, 7.5)], [(0, -8), (0, 5)]),
        *_build_solids(_build_arc(0, 8.2, 4.4, 180, 360)),
    ],
    "truck": _build_lines([(-5.5, 5.5), (-5.5, -6), *_build_arc(0, -11.5, 7.8, 135, 45), (5.5, 5.5), (-5.5, 5.5)]),
    "vehicle": [
        *_build_lines([*_build_arc(-4, -1, 3.8, 90, 270), *_build_arc(4, -1, 3.8, -90, 90), (-4, 2.8)]),
        *_build_solids(_build_arc(-5, 5, 1.9), _build_arc(5, 5, 1.9)),
    ],
    "mine clearing": _build_lines(_mirror_outline((0, -1), (6.5, 4.5)), [(0, -7), (0, -1)]),
    "train": _build_lines([(-6, -6), (0, -6), (0, 0), (6, 0), (6, 6), (-6, 6), (-6, -6)]),
    "car": [
        *_build_hollows(_mirror_outline((3, -5), (4.2, -1), (7.5, -1), (7.5, 3.5))),
        *_build_solids(_build_arc(-4, 4, 2.2), _build_arc(4, 4, 2.2)),
    ],
    "sensor": _build_solids(_mirror_outline((0, -9), (2.6, -2.6), (9, 0), (2.6, 2.6), (0, 9))),
    "person": _build_solids(_build_arc(0, -5, 2.6), _mirror_outline((3.6, -1.6), (3.6, 3), (2, 3), (2, 8))),
    "supply": _build_lines(_build_box(-5.5, -4.5, 5.5, 4.5), [(-5.5, 1.5), (5.5, 1.5)]),
    "building": _build_solids(_mirror_outline((0, -7), (7, -1), (5, -1), (5, 6), (1.5, 6), (1.5, 1.5))),
    "bridge": _build_lines(
        [(-8, -5.5), (-5, -2.5), (5, -2.5), (8, -5.5)], [(-8, 5.5), (-5, 2.5), (5, 2.5), (8, 5.5)]
    ),
    "land mine": _build_lines(_mirror_outline((6.5, -4.5), (0, 7.5))) + _build_solids(_build_arc(0, -0.5, 2)),
    # Air and space
    "fixed wing": _build_solids(_AIRCRAFT),
    "rotary wing": _build_solids(_mirror_outline((0, -0.5), (8.5, -4.5), (8.5, 4.5), (0, 0.5))),
    "drone": _build_solids(_mirror_outline((0, 0.5), (8.5, -4), (8.5, -0.6), (0, 5))),
    "civil aircraft": _build_hollows(
        _mirror_outline((1.8, -7), (1.8, -3), (8, -3), (8, 0.6), (1.6, 0.6), (1.6, 5), (4, 5), (4, 8))
    ),
    "civil helicopter": [
        *_build_lines([(-6, -7), (6, 3)], [(6, -7), (-6, 3)], [(0, 0), (0, 8)], [(-2.5, 8), (2.5, 8)]),
        *_build_hollows(_build_arc(0, 0, 1) * (3, 5) + (0, -2)),
    ],
    "balloon": _build_hollows(_build_box(-2, 3, 2, 8), _build_arc(0, -1.5, 6)),
    "missile": _build_solids(_mirror_outline((0, -11), (2, -7), (2, 3), (5, 6), (5, 9), (0, 6.5))),
    "projectile": _build_solids(_mirror_outline((0, -7), (2.2, -4.5), (3, -1.5), (3, 6))),
    "decoy": _build_solids(
        *([(x, 0), (x + 5, -4), (x + 5, 4)] for x in (-8, -3, 2)), _build_box(-8, 5.2, 7, 7)
    ),
    "spacecraft": _build_solids(_mirror_outline((0, -7.5), (2, -4.5), (2.4, 0), (6.5, 6), (2, 6.5), (0, 8.5))),
    "satellite": _build_solids(
        _build_box(-8, -4, -4, 7), _build_box(-2, -2, 2, 5), _build_box(4, -4, 8, 7), _build_box(-5, 0.8, 5, 2.2)
    ),
    # Sea
    "aircraft carrier": _build_solids([(-4.5, -7), (0.5, -7), (0.5, 0), (7.5, 0), (0.5, 7.5), (-4.5, 2.5)]),
    "patrol craft": _build_solids(_mirror_outline((3, -6.5), (3, 0), (7, 0), (0, 7.5))),
    "mine warfare": [
        *_build_solids(_build_arc(0, -0.5, 4.4), _mirror_outline((7.5, 1), (0, 8))),
        *_build_lines([(0, -7.5), (0, 0)], [(-5, -5.5), (0, -0.5), (5, -5.5)]),
    ],
    "hovercraft": _build_solids(_mirror_outline((0, -3), (4, -3), (5.5, -6), (5.5, -1), (8, -1), (5, 6))),
    "auxiliary ship": _build_solids(_mirror_outline((4, -5), (4, -0.5), (8, -0.5), (8, 4.5))),
    "ship": _build_solids(_MERCHANT_SHIP),
    "merchant ship": _build_hollows(_MERCHANT_SHIP),
    "law enforcement": _build_hollows(_MERCHANT_SHIP) + _build_solids([(2.5, -1), (6, -1), (3, 6), (-0.5, 6)]),
    "sailing boat": _build_hollows(_SMALL_HULL, [(-1, 1.5), (-1, -8), (6, -1), (-1, -1)]),
    "fishing vessel": [
        *_build_hollows(_build_box(-5, -2.5, -1, 1.5), _SMALL_HULL),
        *_build_lines([(1, -8), (1, 1), (6.5, -5)]),
    ],
    "submarine": _build_solids(_mirror_outline((2, -6), (2, -3), (6, -3), (9, 0), (6, 3))),
    "torpedo": _build_solids(
        [(-9, 0), (-7, -2.2), (4, -2.2), (6, -0.8), (9, -3.6), (9, 3.6), (6, 0.8), (4, 2.2), (-7, 2.2)]
    ),
    "sea mine": [
        *_build_solids(_build_arc(0, 1.5, 5)),
        *_build_lines([(0, -6.5), (0, 0)], [(-6, -4.5), (0, 1.5), (6, -4.5)]),
    ],
}  # fmt: skip

UNFRAMED_ICONS = {
    "smoke": np.vstack(
        [_build_arc(-2, 1, 4, 120, 250), _build_arc(2.5, -6, 6.5, 160, 420), _build_arc(1, 2, 3.5, -20, 80), [(-3, 11)]]
    ),
    "cloud": np.vstack([_build_arc(-8, 2, 5, 90, 270), _build_arc(-1, -2, 7, 190, 340), _build_arc(8, 2, 5, -100, 90)]),
}
"""The outlines of the environment's icons, which have no affiliation."""


def get_frame_style(code: str) -> FrameStyle:
    """Return the style of frame for a `Symbol.code`."""
    if code.startswith(("GE", "S")):
        return FrameStyle.EQUIPMENT
    if code.startswith("GI"):
        return FrameStyle.INSTALLATION
    return {"P": FrameStyle.SPACE, "A": FrameStyle.AIR, "G": FrameStyle.UNIT, "U": FrameStyle.SUBSURFACE}[code[0]]


def get_icon_paths(icon: str, affiliation: int) -> list[Path]:
    """Return the paths of a `Symbol.icon`. That of infantry extends to the frame, so it depends on `affiliation`."""
    if icon == "infantry":
        x, y = _INFANTRY_CORNERS[affiliation]
        return _build_lines([(-x, -y), (x, y)], [(-x, y), (x, -y)])
    return _ICONS[icon]
