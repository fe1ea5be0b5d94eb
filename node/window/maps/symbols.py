"""Renders MIL-STD-2525C symbols: a frame for the affiliation and battle dimension, around a function icon."""

import itertools
from functools import lru_cache

import numpy as np
import pygame
from pygame import Rect, Surface

from ....components.exercise import Damage
from ....components.transforms import DOMAINS, decode_type_code
from ....protocol.arrays import Floats
from ....protocol.symbols import Symbol, find_symbol
from ..drawing import theme
from .symbol_shapes import FRAME_RADIUS, FRAMES, UNFRAMED_ICONS, FrameStyle, Paint, get_frame_style, get_icon_paths

INK = (8, 12, 18)
_SUPERSAMPLING = 4
_HALF_SIZE = 19  # of the image. This and the following lengths are in the units of `symbol_shapes`
_LINE_WIDTH = 1.6
_STACK_OFFSET = np.array([-3, -3])
_MIN_MODIFIER_RADIUS_PX = 11  # in a smaller symbol, a letter above the icon is illegible
_MUNITION_SCALE = 0.75
_ENVIRONMENT_COLOUR = (176, 186, 198)
_SYMBOLS_BY_DOMAIN = {
    "other": Symbol("GE", "equipment"),
    "land": Symbol("GEV", "ground vehicle", "vehicle"),
    "air": Symbol("AMF", "aircraft", "fixed wing"),
    "surface": Symbol("S", "ship", "ship"),
    "subsurface": Symbol("US", "submarine", "submarine"),
    "space": Symbol("PS", "satellite", "satellite"),
    "life form": Symbol("GUCI", "infantry", "infantry"),
    "munition": Symbol("AWM", "missile", "missile"),
}


class _SymbolImage:
    """A supersampled image, which is drawn on in the units of `symbol_shapes`."""

    def __init__(self, radius_px: float) -> None:
        self._size_px = 2 * round(_HALF_SIZE * radius_px / FRAME_RADIUS)
        self._scale = _SUPERSAMPLING * radius_px / FRAME_RADIUS
        self._surface = Surface([self._size_px * _SUPERSAMPLING] * 2, pygame.SRCALPHA)
        self._surface.fill(theme.with_alpha(INK, 0))

    def fill_polygon(self, points: Floats, colour: theme.Colour) -> None:
        pygame.draw.polygon(self._surface, colour, self._to_pixels(points).tolist())

    def draw_line(self, points: Floats, colour: theme.Colour, width: float = _LINE_WIDTH) -> None:
        """Draw a polyline with round joins. The width of pygame's own lines depends on their direction."""
        half_width_px = width * self._scale / 2
        vertices = self._to_pixels(points) @ (1, 1j)
        for start, end in itertools.pairwise(vertices.tolist()):
            normal = 1j * half_width_px * (end - start) / (abs(end - start) or 1)
            corners = (start + normal, end + normal, end - normal, start - normal)
            pygame.draw.polygon(self._surface, colour, [(corner.real, corner.imag) for corner in corners])
            pygame.draw.circle(self._surface, colour, (end.real, end.imag), half_width_px)

    def draw_frame(self, outline: Floats, colour: theme.Colour) -> None:
        self.draw_line(np.vstack([outline, outline[:1]]), INK, 3)
        self.fill_polygon(outline, colour)

    def fill_above(self, outline: Floats, bottom: float, colour: theme.Colour) -> None:
        """Fill the part of the polygon `outline` whose y is less than `bottom`."""
        self._surface.set_clip(Rect(0, 0, self._surface.get_width(), self._to_pixels(np.array(bottom)).item()))
        self.fill_polygon(outline, colour)
        self._surface.set_clip(None)

    def draw_letters(self, letters: str, centre_y: float, height: float) -> None:
        pygame.font.init()
        glyphs = pygame.font.Font(None, round(2 * height * self._scale)).render(letters, True, INK)
        bounds = glyphs.get_bounding_rect()
        self._surface.blit(glyphs, self._to_pixels(np.array([0, centre_y])) - np.array(bounds.center))

    def downsample(self) -> Surface:
        return pygame.transform.smoothscale(self._surface, (self._size_px, self._size_px))

    def _to_pixels(self, points: Floats) -> Floats:
        return points * self._scale + self._surface.get_width() / 2


@lru_cache(maxsize=2048)
def render_table_symbol(
    affiliation: int, symbol: Symbol, damage: int, radius_px: int, is_group: bool = False
) -> Surface:
    """Render a row of the symbol table, centred in a square image.

    `affiliation` indexes `theme.FORCE_COLOURS`, and `damage` is a `Damage` value: a damaged entity has a slash, and a
    destroyed one is dimmed and has a cross. `radius_px` is that of a circular frame. A group has two stacked frames.
    """
    is_munition = symbol.code.startswith(("AW", "UW"))
    image = _SymbolImage(max(2, radius_px * (_MUNITION_SCALE if is_munition else 1)))
    if symbol.icon in UNFRAMED_ICONS:
        image.draw_frame(UNFRAMED_ICONS[symbol.icon], _ENVIRONMENT_COLOUR)
        return image.downsample()

    colour = theme.FORCE_COLOURS[affiliation]
    slash = np.array([(-13.0, 13.0), (13.0, -13.0)])
    slashes = [] if damage == Damage.NONE else [slash]
    if damage == Damage.DESTROYED:
        colour = theme.blend_colours(colour, theme.TEXT_FAINT, 0.55)
        slashes.append(slash * (-1, 1))
    style = get_frame_style(symbol.code)
    outline = FRAMES[style][affiliation]
    if is_group:
        image.draw_frame(outline + _STACK_OFFSET, theme.blend_colours(colour, INK, 0.35))
    _draw_frame(image, style, outline, colour)
    _draw_icon(image, symbol, affiliation, has_modifier=radius_px >= _MIN_MODIFIER_RADIUS_PX)
    for line_colour, width in ((INK, 3.4), (theme.WHITE, 1.6)):
        for line in slashes:
            image.draw_line(line, line_colour, width)
    return image.downsample()


def _draw_frame(image: _SymbolImage, style: FrameStyle, outline: Floats, colour: theme.Colour) -> None:
    top = outline[:, 1].min()
    if style == FrameStyle.INSTALLATION:
        image.draw_frame(np.array([(-4, top + 3), (-4, top - 3), (4, top - 3), (4, top + 3)]), colour)
    image.draw_frame(outline, colour)
    if style == FrameStyle.SPACE:
        image.fill_above(outline, -8.5, INK)
    # The standard draws frames light on a dark map. This line shows which side of a frame is open.
    image.draw_line(outline, theme.blend_colours(colour, theme.WHITE, 0.6), 1.1)


def _draw_icon(image: _SymbolImage, symbol: Symbol, affiliation: int, *, has_modifier: bool) -> None:
    paths = get_icon_paths(symbol.icon, affiliation)
    if symbol.letters and not paths:
        image.draw_letters(symbol.letters, 0, 9)
    elif symbol.letters and has_modifier:
        image.draw_letters(symbol.letters, -7.6, 6.4)
        paths = [path._replace(points=path.points * (1, 0.78) + (0, 2.8)) for path in paths]
    for paint, points in paths:
        if paint == Paint.LINE:
            image.draw_line(points, INK)
        elif paint == Paint.SOLID:
            image.fill_polygon(points, INK)
        else:
            image.fill_polygon(points, theme.WHITE)
            image.draw_line(points, INK, 1.1)


@lru_cache(maxsize=1024)
def render_type_symbol(affiliation: int, type_code: int, damage: int, radius_px: int) -> Surface:
    """Render the symbol of the entity type `type_code`. The other parameters are those of `render_table_symbol`."""
    return render_table_symbol(affiliation, find_symbol(decode_type_code(type_code)), damage, radius_px)


def render_symbol(affiliation: int, domain: int, damage: int, radius_px: int) -> Surface:
    """Render the generic symbol of `domain`, which indexes `DOMAINS`."""
    return render_table_symbol(affiliation, _SYMBOLS_BY_DOMAIN[DOMAINS[domain]], damage, radius_px)


def render_window_icon() -> Surface:
    """Render the window's icon: the symbol of a friendly aircraft."""
    return render_symbol(1, DOMAINS.index("air"), 0, 22)
