"""Point sprites: small markers written directly to the pixels, tens of thousands in a few milliseconds."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pygame

from ....protocol.arrays import Array, Floats
from . import theme
from .canvas import Canvas


@cache
def _build_shape_offsets(radius: int) -> Array:
    """Return the pixel offsets of a cross, a ring, a diamond and a square, with shape (2, affiliations, pixels).

    A shape with fewer pixels than the largest repeats its offsets.
    """
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    x, y = offsets
    chebyshev_distance = np.maximum(abs(x), abs(y))
    manhattan_distance = abs(x) + abs(y)
    masks = (
        abs(x) == abs(y),
        abs(np.hypot(x, y) - radius) < 0.5,
        manhattan_distance <= radius,
        chebyshev_distance == radius,
    )
    pixel_count = max(mask.sum() for mask in masks)
    return np.array([[np.resize(axis[mask], pixel_count) for mask in masks] for axis in offsets])


def draw_point_sprites(
    canvas: Canvas,
    screen_points: Floats,
    affiliations: Array,
    radius: int,
    palette: Sequence[theme.Colour] = theme.FORCE_COLOURS,
) -> None:
    """Draw a marker at each of `screen_points`, of shape (n, 2), in the colour that `palette` has for its affiliation.

    A `radius` of 0 is one pixel, 1 is a 2×2 dot, and from 2 each affiliation has its own shape.
    """
    surface = canvas.surface
    if radius > 1:
        radius = round(radius * canvas.scale)
    area = surface.get_clip().inflate(-2 * radius - 2, -2 * radius - 2)
    x = screen_points[:, 0] * canvas.scale
    y = screen_points[:, 1] * canvas.scale
    inside = (x >= area.left) & (x < area.right) & (y >= area.top) & (y < area.bottom)
    if not inside.all():
        x = x[inside]
        y = y[inside]
        affiliations = affiliations[inside]
    pitch = surface.get_pitch() // 4
    pixels = np.asarray(surface.get_buffer()).view(np.uint32)
    pixel_indices = y.astype(np.intp) * pitch + x.astype(np.intp)
    colours = np.array([surface.map_rgb(pygame.Color(colour)) for colour in palette]).astype(np.uint32)
    point_colours = colours.take(affiliations)
    if radius > 1:
        x_offsets, y_offsets = _build_shape_offsets(radius)
        shape_offsets = (y_offsets * pitch + x_offsets).take(affiliations, axis=0)
        pixels[shape_offsets + pixel_indices[:, None]] = point_colours[:, None]
    else:
        for offset in (0, 1, pitch, pitch + 1) if radius else (0,):
            pixels[pixel_indices + offset] = point_colours
