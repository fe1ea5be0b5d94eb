"""Polygon filling and antialiased lines for thousands of edges at once, which pygame would draw one at a time.

Edges are arrays of shape (4, n), with the rows x0, y0, x1 and y1. The centre of the first pixel is (0, 0). Pixels are
uint32 in the format 0xAARRGGBB.
"""

import numpy as np

from ....protocol.arrays import Array, Floats, Rows, expand_counts
from ..drawing.pixels import pack_argb

_EVEN_BYTES = np.uint32(0x00FF00FF)


def blend_pixels(start: Array, end: Array, weights: Array) -> Array:
    """Interpolate pixels linearly from `start` to `end`, with uint32 `weights` from 0 to 256."""
    start_weights = 256 - weights
    # Two channels fit in one multiplication, with a byte between them for the product.
    blue_red = (start & _EVEN_BYTES) * start_weights + (end & _EVEN_BYTES) * weights
    green_alpha = (start >> 8 & _EVEN_BYTES) * start_weights + (end >> 8 & _EVEN_BYTES) * weights
    pixels: Array = blue_red >> 8 & _EVEN_BYTES | green_alpha & ~_EVEN_BYTES
    return pixels


def fill_polygons(layers: list[Floats], size: tuple[int, int], palette: Array) -> Array:
    """Return an image of `size`, in shape (height, width), of the polygons of up to four `layers` of edges.

    A pixel's value is `palette[i]`, where bit k of i is set if its centre is inside `layers[k]` by the even-odd rule.
    """
    width, height = size
    transitions = [np.array([0, width * height << 4])]
    for layer_index, (x0, y0, x1, y1) in enumerate(layers):
        rows, x = _find_crossings(y0, x0, y1, x1, height)
        pixel_indices = rows * width + np.ceil(x).clip(0, width).astype(np.intp)
        transitions.append(pixel_indices << 4 | 1 << layer_index)
    ordered = np.sort(np.concatenate(transitions))
    run_values = palette.take(np.bitwise_xor.accumulate(ordered[:-1] & 15))
    image: Array = run_values.repeat(np.diff(ordered >> 4)).reshape(height, width)
    return image


def draw_edges(image: Array, edges: Floats, colour: tuple[int, ...], opacity: float = 1.0) -> None:
    """Draw `edges` on the contiguous `image` as antialiased lines, one pixel wide."""
    if not edges.size:
        return
    height, width = image.shape
    pixels = image.ravel()
    pixel_value = pack_argb(colour)
    is_steep = np.abs(edges[3] - edges[1]) > np.abs(edges[2] - edges[0])
    for (major0, minor0, major1, minor1), major_size, minor_size, major_stride, minor_stride in (
        (edges.compress(~is_steep, axis=1), width, height, 1, width),
        (edges.compress(is_steep, axis=1)[[1, 0, 3, 2]], height, width, width, 1),
    ):
        major, minor = _find_crossings(major0, minor0, major1, minor1, major_size)
        is_inside = (minor >= 0) & (minor < minor_size - 1)
        fixed_point = (minor[is_inside] * 256).astype(np.intp)
        indices = major[is_inside] * major_stride + (fixed_point >> 8) * minor_stride
        fractions = (fixed_point & 255).astype(np.uint32)
        indices = np.concatenate([indices, indices + minor_stride])
        weights = np.concatenate([256 - fractions, fractions]) * round(256 * opacity) >> 8
        pixels[indices] = blend_pixels(pixels.take(indices), pixel_value, weights)


def _find_crossings(u0: Floats, v0: Floats, u1: Floats, v1: Floats, u_count: int) -> tuple[Rows, Floats]:
    """Return u and v wherever an edge crosses an integer u in `range(u_count)`. An edge excludes its greater u."""
    first = np.ceil(np.minimum(u0, u1)).clip(0, u_count).astype(np.intp)
    counts = np.ceil(np.maximum(u0, u1)).clip(0, u_count).astype(np.intp) - first
    edge_indices, steps = expand_counts(counts)
    with np.errstate(divide="ignore", invalid="ignore"):  # an edge of constant u has no crossings
        slopes = (v1 - v0) / (u1 - u0)
    u = first.take(edge_indices) + steps
    return u, v0.take(edge_indices) + (u - u0.take(edge_indices)) * slopes.take(edge_indices)
