"""The `Canvas`: antialiased lines, text and panels in scalable points, and hit testing for clicks."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pygame
from numpy.typing import ArrayLike
from pygame import Rect, Surface

from ....protocol.arrays import Array, Floats
from ...escaping import escape_unprintable
from . import theme
from .theme import Colour

Point = Sequence[float] | Floats
MAX_COORDINATE = 1e6  # off-screen coordinates are clamped to this, so that they fit pygame's integers
_UNIT_CIRCLE = np.array([(math.cos(angle), math.sin(angle)) for angle in np.linspace(0, math.tau, 48, endpoint=False)])
_BOLD_OFFSETS = np.reshape([(-0.45, -0.3), (0.45, -0.3), (0, 0.5)], (3, 1, 1, 2))
_TEXT_SUPERSAMPLING = 4  # at small sizes the font's letters snap to pixels, and are spaced unevenly


def iter_polylines(points: Array) -> Iterator[Sequence[tuple[float, float]]]:
    """Iterate over the polylines in `points`, of shape (..., n, 2). Nested lists would load the garbage collector."""
    coordinates = iter(points.ravel().data)
    return zip(*[zip(coordinates, coordinates, strict=True)] * points.shape[-2], strict=True)


class HitRegion(NamedTuple):
    """A clickable rectangle. If `is_draggable`, `on_click` is also called for each move with the button down."""

    name: str
    rect: Rect
    on_click: Callable[[Point], object] | None
    is_draggable: bool = False
    on_scroll: Callable[[int], object] | None = None
    """Receives the wheel's notches, which are positive for up."""


@lru_cache(maxsize=64)
def _load_font(size_px: int) -> pygame.font.Font:
    pygame.register_quit(_load_font.cache_clear)
    return pygame.font.Font(None, round(size_px / 0.6875))  # pygame shrinks its own font by this much


@lru_cache(maxsize=4096)
def _measure_text_px(text: str, size_px: int) -> int:
    width = _load_font(size_px * _TEXT_SUPERSAMPLING).size(escape_unprintable(text[:200]))[0]
    return math.ceil(width / _TEXT_SUPERSAMPLING)


@lru_cache(maxsize=2048)
def _render_text(text: str, size_px: int, colour: Colour, shadow: bool) -> Surface:
    font = _load_font(size_px * _TEXT_SUPERSAMPLING)
    text = escape_unprintable(text[:200])
    width = font.size(text)[0]
    height = font.get_height()
    if not width:
        return Surface((0, 0))
    size = (math.ceil(width / _TEXT_SUPERSAMPLING), math.ceil(height / _TEXT_SUPERSAMPLING) + 1)
    supersampled = Surface((size[0] * _TEXT_SUPERSAMPLING, size[1] * _TEXT_SUPERSAMPLING), pygame.SRCALPHA)
    supersampled.fill(theme.with_alpha(colour, 0))
    supersampled.blit(font.render(text, True, colour), (0, 0), special_flags=pygame.BLEND_RGBA_MAX)
    glyphs = pygame.transform.smoothscale(supersampled, size)
    if not shadow:
        return glyphs
    shadowed = Surface((glyphs.get_width() + 2, glyphs.get_height() + 2), pygame.SRCALPHA)
    shadow_glyphs = glyphs.copy()
    shadow_glyphs.fill((0, 0, 0, 110), special_flags=pygame.BLEND_RGBA_MULT)
    for offset in ((0, 1), (2, 1), (1, 0), (1, 2), (2, 2)):
        shadowed.blit(shadow_glyphs, offset)
    shadowed.blit(glyphs, (1, 1))
    return shadowed


@lru_cache(maxsize=128)
def _render_rounded_rect(size: tuple[int, int], fill: Colour, radius: int) -> Surface:
    surface = Surface(size, pygame.SRCALPHA)
    pygame.draw.rect(surface, fill, surface.get_rect(), border_radius=radius)
    return surface


@lru_cache(maxsize=128)
def _render_glow(radius: int, colour: Colour) -> Surface:
    glow = Surface((2 * radius, 2 * radius), pygame.SRCALPHA)
    squared_offsets = np.linspace(-1, 1, 2 * radius) ** 2
    glow.fill(colour)
    intensity = (1.1 * (1 - squared_offsets[:, None] - squared_offsets)).clip(0, 1)
    pygame.surfarray.pixels_alpha(glow)[:] = 255 * intensity**2
    return glow


@lru_cache(maxsize=128)
def _render_overlay(size: tuple[int, int], scale: float, paint: Callable[..., object], *arguments: Hashable) -> Surface:
    rect = Rect((0, 0), size)
    canvas = Canvas(Surface([round(side * scale) for side in size], pygame.SRCALPHA))
    canvas.scale = scale
    canvas.rect = rect
    paint(canvas, rect, *arguments)
    return canvas.surface


class Canvas:
    """Draws on the pygame `surface` in points. A point is `scale` pixels, which is one pixel at 1280×720."""

    def __init__(self, surface: Surface) -> None:
        width, height = surface.get_size()
        size_ratio = max(min(width / 1280, height / 720), 0.01)
        self.surface = surface
        self.scale = size_ratio**0.75 if size_ratio > 1 else min(1.0, 1.12 * size_ratio)
        self.rect = Rect(0, 0, max(round(width / self.scale), 1140), max(round(height / self.scale), 640))
        self.hit_regions: list[HitRegion] = []

    def to_pixel_rect(self, rect: Rect) -> Rect:
        """Convert `rect` from points to pixels."""
        if self.scale == 1:
            return rect.copy()
        left = round(rect.left * self.scale)
        top = round(rect.top * self.scale)
        return Rect(left, top, round(rect.right * self.scale) - left, round(rect.bottom * self.scale) - top)

    def map_colours(self, colours: Array) -> Array:
        """Convert RGB `colours`, of shape (3, n), to the surface's pixel values, which pygame accepts faster."""
        pixels: Array = 2.0 ** np.array(self.surface.get_shifts()[:3]) @ colours.clip(0, 255).astype(np.uint8)
        return pixels.astype(np.int64) | self.surface.map_rgb((0, 0, 0)) & 0xFFFFFFFF

    @contextmanager
    def clip_to(self, rect: Rect) -> Iterator[None]:
        """Restrict drawing to `rect` for the duration of the `with` block."""
        outer_clip = self.surface.get_clip()
        self.surface.set_clip(self.to_pixel_rect(rect).clip(outer_clip))
        try:
            yield
        finally:
            self.surface.set_clip(outer_clip)

    def draw_text(
        self,
        text: str,
        position: Point,
        colour: Colour = theme.TEXT,
        size: float = 12,
        anchor: str = "midleft",
        *,
        shadow: bool = False,
        max_width: float | None = None,
    ) -> float:
        """Draw `text`, truncated with an ellipsis to `max_width`, and return its width in points.

        `anchor` names the `Rect` attribute that is placed at `position`. Unprintable characters are escaped.
        """
        if max_width is not None and self.measure_text(text, size) > max_width:
            text = text[: int(len(text) * max_width / self.measure_text(text, size)) + 2]
            while text and self.measure_text(text + "…", size) > max_width:
                text = text[:-1]
            text = text.rstrip() + "…"
        image = _render_text(text, self._get_font_size_px(size), colour, shadow)
        self.draw_sprite(image, position, anchor)
        return image.get_width() / self.scale

    def measure_text(self, text: str, size: float = 12) -> float:
        """Return the width of `text` in points."""
        return _measure_text_px(text, self._get_font_size_px(size)) / self.scale

    def draw_sprite(self, image: Surface, position: Point, anchor: str = "center") -> None:
        """Draw `image` unscaled, with its `Rect` attribute `anchor` at `position`."""
        x, y = position
        if abs(x) < MAX_COORDINATE and abs(y) < MAX_COORDINATE:
            self.surface.blit(image, image.get_rect(**{anchor: (round(x * self.scale), round(y * self.scale))}))

    def read_pixels(self, area: Rect) -> Array:
        """Return a copy, in shape (height, width), of the pixels `area`, which must be inside the surface."""
        return pygame.surfarray.pixels2d(self.surface).T[area.top : area.bottom, area.left : area.right].copy()

    def write_pixels(self, pixels: Array, area: Rect) -> None:
        """Copy opaque `pixels` (height, width) to the pixels `area`, in a third of the time of a large `blit`."""
        target = area.clip(self.surface.get_clip())
        source = target.move(-area.left, -area.top)
        if target:
            rows = pygame.surfarray.pixels2d(self.surface).T[target.top : target.bottom]
            rows[:, target.left : target.right] = pixels[source.top : source.bottom, source.left : source.right]

    def draw_cached(self, rect: Rect, paint: Callable[..., object], *arguments: Hashable) -> None:
        """Draw the cached result of `paint(canvas, rect, *arguments)`.

        Use it for boxes and text: lines are too dark.
        """
        self.draw_sprite(_render_overlay(rect.size, self.scale, paint, *arguments), rect.topleft, "topleft")

    def draw_box(self, rect: Rect, fill: Colour = theme.PANEL, border: Colour | None = None, radius: float = 0) -> None:
        """Fill `rect`, translucently if `fill` has an alpha value. `radius` is the corner radius in points."""
        area = self.to_pixel_rect(rect)
        if area.width > 0 and area.height > 0:
            radius_px = round(radius * self.scale)
            if len(fill) == 3:
                pygame.draw.rect(self.surface, fill, area, border_radius=radius_px)
            else:
                self.surface.blit(_render_rounded_rect(area.size, fill, radius_px), area)
            if border:
                pygame.draw.rect(self.surface, border, area, 1, border_radius=radius_px)

    def draw_panel(self, rect: Rect, title: str = "") -> None:
        """Draw a panel's background and title. The panel blocks clicks on what is under it."""
        self.draw_box(rect, theme.PANEL, theme.BORDER, 6)
        self.add_hit_region(title, rect)
        self.draw_text(title.upper(), (rect.left + 12, rect.top + 17), theme.TEXT_DIM, 11)

    def draw_line(self, points: ArrayLike, colour: Colour, *, closed: bool = False, bold: bool = False) -> None:
        """Draw an antialiased polyline through `points`, of shape (n, 2)."""
        self.draw_lines(np.asarray(points)[None], colour, closed=closed, bold=bold)

    def draw_lines(self, points: ArrayLike, colour: Colour, *, closed: bool = False, bold: bool = False) -> None:
        """Draw several antialiased polylines. `points` has shape (lines, n, 2)."""
        paths = self._to_pixel_coordinates(points)
        surface = self.surface
        draw = pygame.draw.aalines
        if paths.shape[1] > 1:
            for path in iter_polylines(paths + _BOLD_OFFSETS if bold else paths):
                draw(surface, colour, closed, path)

    def draw_segments(self, starts: ArrayLike, ends: ArrayLike, colour: Colour) -> None:
        """Draw a line from each of `starts` to the corresponding one of `ends`, both of shape (n, 2)."""
        self.draw_lines(np.stack([starts, ends], axis=1), colour)

    def draw_polygon(self, points: ArrayLike, colour: Colour) -> None:
        """Fill an antialiased polygon with vertices `points`, of shape (n, 2)."""
        scale = self.scale
        corners = np.asarray(points).tolist()
        path = [(round(max(-2e4, min(x * scale, 2e4))), round(max(-2e4, min(y * scale, 2e4)))) for x, y in corners]
        pygame.draw.polygon(self.surface, colour, path)
        pygame.draw.aalines(self.surface, colour, True, path)

    def draw_translucent_polygon(self, points: ArrayLike, colour: Colour) -> None:
        """Fill a small polygon with an RGBA `colour`."""
        path = self._to_pixel_coordinates(points)
        corner = path.min(axis=0).round()
        overlay = Surface((path.max(axis=0) - corner + 2).astype(int).tolist(), pygame.SRCALPHA)
        pygame.draw.polygon(overlay, colour, (path - corner).tolist())
        self.surface.blit(overlay, corner.tolist())

    def ring(self, centre: Point, radius: float, colour: Colour, *, bold: bool = False) -> None:
        """Draw the outline of a circle."""
        self.draw_line(_UNIT_CIRCLE[:: 1 if radius > 12 else 3] * radius + centre, colour, closed=True, bold=bold)

    def draw_disc(self, centre: Point, radius: float, colour: Colour) -> None:
        """Draw a filled circle."""
        self.draw_polygon(_UNIT_CIRCLE[:: 1 if radius > 12 else 4] * radius + centre, colour)

    def draw_glow(self, centre: Point, radius: float, colour: Colour, opacity: float = 1.0) -> None:
        """Draw a circle that fades towards its edge, for flashes and smoke."""
        radius_px = round(1.1 ** round(math.log(max(2.0, min(radius * self.scale, 160)), 1.1)))
        image = _render_glow(radius_px, colour)
        image.set_alpha(round(255 * max(0.0, min(opacity, 1.0))))
        self.draw_sprite(image, centre)

    def draw_key_cap(self, name: str, left: float, centre_y: float) -> float:
        """Draw the key cap of pygame's key `name`, and return the x coordinate of its right edge."""
        arrow = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}.get(name)
        label = "" if arrow else {"escape": "Esc", "return": "Enter"}.get(name, name.title())
        cap = Rect(left, centre_y - 9, max(18, self.measure_text(label, 10) + 10), 18)
        self.draw_box(cap, theme.BUTTON, theme.TEXT_FAINT, 3)
        self.draw_text(label, cap.center, theme.TEXT, 10, "center")
        if arrow:
            x, y = arrow
            self.draw_polygon(np.array([(x, y), (-x - y, x - y), (y - x, -x - y)]) * 3 + cap.center - 0.5, theme.TEXT)
        return cap.right

    def draw_button(
        self,
        name: str,
        rect: Rect,
        on_click: Callable[[], object],
        *,
        is_active: bool = False,
        label: str | None = None,
    ) -> None:
        """Draw a button that shows `label`, or by default `name`, and register its hit region."""
        self.draw_box(rect, theme.ACCENT if is_active else theme.BUTTON, radius=4)
        self.draw_text(
            name if label is None else label, rect.center, theme.BAR if is_active else theme.TEXT, 11, "center"
        )
        self.add_hit_region(name, rect, lambda _: on_click())

    def add_hit_region(
        self,
        name: str,
        rect: Rect,
        on_click: Callable[[Point], object] | None = None,
        *,
        is_draggable: bool = False,
        on_scroll: Callable[[int], object] | None = None,
    ) -> None:
        """Register `rect` as clickable. Without `on_click`, it only blocks clicks on what is under it."""
        self.hit_regions.append(HitRegion(name, rect, on_click, is_draggable, on_scroll))

    def find_hit_region(self, point: Point) -> HitRegion | None:
        """Return the topmost hit region that contains `point`, or None."""
        for region in reversed(self.hit_regions):
            if region.rect.collidepoint(point[0], point[1]):
                return region
        return None

    def _get_font_size_px(self, size: float) -> int:
        return max(4, round(size * self.scale))

    def _to_pixel_coordinates(self, points: ArrayLike) -> Floats:
        return np.minimum(
            np.maximum(np.multiply(points, self.scale, dtype=np.float64), -MAX_COORDINATE), MAX_COORDINATE
        )
