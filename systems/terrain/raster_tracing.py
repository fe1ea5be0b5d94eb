"""Traces short line segments across the posts of one elevation raster."""

import math
from enum import IntEnum
from typing import Annotated, TypeAlias

import numpy as np

from ...components.compiler import ArraySpec, FloatArray, FloatMatrix, IndexArray, kernel
from ...protocol.arrays import Array, Floats, Rows
from .elevation_raster import BLOCK_POSTS, ElevationRaster

HEIGHT_TOLERANCE_M = 0.001
"""How far a line may be under a surface and still count as touching it."""

# All posts around a span of this length are in the block of its middle, or in a neighbouring block.
_MAX_SPAN_POSTS = 2 * BLOCK_POSTS - 4
_MIN_CHANGE_POSTS = 1e-6  # with less, rounding error could put a crossing outside the segment

_Axis: TypeAlias = tuple[float, float, int, int]  # a segment's start and its change, the stride, and the post count
_Profile: TypeAlias = tuple[float, float, float]  # a segment's start height, its change, and the sag


class Trace(IntEnum):
    """The result of tracing one segment."""

    CLEAR = 0
    BLOCKED = 1
    OUTSIDE = 2  # the raster covers none of it
    UNRESOLVED = 3  # the raster may cover only a part of it


def trace_segments(raster: ElevationRaster, points: Floats, starts: Rows, ends: Rows, sags_m: Floats) -> Array:
    """Return the `Trace` of each segment, which is tested wherever it crosses a row or a column of posts.

    Args:
        raster: The ground.
        points: Pixel x, pixel y and height above the raster's datum, in shape (3, m).
        starts, ends: The indices in `points` of each segment's ends.
        sags_m: How far the earth's curve lowers the middle of each segment.
    """
    traces = np.empty(len(starts), np.intp)
    # A segment that spans over 180° of a map in degrees really crosses the meridian at which the map wraps.
    max_span_x = math.inf if raster.center_lon_deg is None else 180 * abs(raster.to_pixel[0])
    _fill_traces(
        raster.heights_m.ravel(),
        raster.heights_m.shape,
        raster.block_maxima_m,
        max_span_x,
        points,
        starts,
        ends,
        sags_m,
        traces,
    )
    return traces


@kernel
def _fill_traces(
    posts: Annotated[Array, ArraySpec(np.float32)],
    shape: tuple[int, int],
    block_maxima_m: Annotated[Array, ArraySpec(np.float32, 2)],
    max_span_x: float,
    points: FloatMatrix,
    starts: IndexArray,
    ends: IndexArray,
    sags_m: FloatArray,
    traces: IndexArray,
) -> None:
    row_count, column_count = shape
    for index in range(len(traces)):
        # Posts are at the centres of pixels.
        x0 = points[0, starts[index]] - 0.5
        y0 = points[1, starts[index]] - 0.5
        x1 = points[0, ends[index]] - 0.5
        y1 = points[1, ends[index]] - 0.5
        if _is_outside(x0, x1, column_count) or _is_outside(y0, y1, row_count):
            traces[index] = Trace.OUTSIDE.value
        elif _is_inside(x0, x1, column_count) and _is_inside(y0, y1, row_count) and abs(x1 - x0) < max_span_x:
            start_m = points[2, starts[index]]
            profile = (start_m + HEIGHT_TOLERANCE_M, points[2, ends[index]] - start_m, sags_m[index])
            axes = ((x0, x1 - x0, 1, column_count), (y0, y1 - y0, column_count, row_count))
            traces[index] = _trace_segment(posts, block_maxima_m, axes, profile)
        else:
            traces[index] = Trace.UNRESOLVED.value


def _is_outside(start: float, end: float, post_count: int) -> bool:
    """Return whether both coordinates are off one side of the raster, or both are where a projection is undefined."""
    return not (start >= -0.5 or end >= -0.5) or not (start <= post_count - 0.5 or end <= post_count - 0.5)


def _is_inside(start: float, end: float, post_count: int) -> bool:
    return 0 <= start <= post_count - 1 and 0 <= end <= post_count - 1


def _compute_height_m(profile: _Profile, fraction: float) -> float:
    start_m, change_m, sag_m = profile
    return start_m + fraction * (change_m - 4 * sag_m * (1 - fraction))


def _trace_segment(posts: Array, block_maxima_m: Array, axes: tuple[_Axis, _Axis], profile: _Profile) -> int:
    """Return the `Trace` of a segment inside the raster. Spans that are above all nearby posts are skipped."""
    x, change_x, _, _ = axes[0]
    y, change_y, _, _ = axes[1]
    span_count = int(max(abs(change_x), abs(change_y)) / _MAX_SPAN_POSTS) + 1
    span_fraction = 1 / span_count
    span_sag_m = profile[2] * span_fraction * span_fraction
    for span in range(span_count):
        first = span * span_fraction
        last = first + span_fraction
        middle = (first + last) / 2
        lowest_m = min(_compute_height_m(profile, first), _compute_height_m(profile, last)) - span_sag_m
        if (
            lowest_m
            >= block_maxima_m[int((y + change_y * middle) / BLOCK_POSTS), int((x + change_x * middle) / BLOCK_POSTS)]
        ):
            continue
        for axis in range(2):
            trace = _trace_crossings(posts, axes[axis], axes[1 - axis], profile, first, last)
            if trace != Trace.CLEAR.value:
                return trace
    return Trace.CLEAR.value


def _trace_crossings(posts: Array, along: _Axis, across: _Axis, profile: _Profile, first: float, last: float) -> int:
    """Return the `Trace` of the points between the fractions `first` and `last` that are integers on `along`."""
    start, change, stride, post_count = along
    across_start, across_change, across_stride, across_count = across
    if abs(change) < _MIN_CHANGE_POSTS:
        return Trace.CLEAR.value
    fraction_per_post = 1 / change
    lower = min(start + change * first, start + change * last)
    upper = max(start + change * first, start + change * last)
    for line in range(math.ceil(lower), min(math.floor(upper) + 1, post_count)):
        fraction = (line - start) * fraction_per_post
        position = across_start + across_change * fraction
        cell = min(int(position), across_count - 2)
        post_index = line * stride + cell * across_stride
        # An unsigned index needs no test for a negative value.
        first_m = posts[np.uint64(post_index)]
        second_m = posts[np.uint64(post_index + across_stride)]
        ground_m = first_m + (second_m - first_m) * (position - cell)
        if not _compute_height_m(profile, fraction) >= ground_m:
            return Trace.UNRESOLVED.value if math.isnan(ground_m) else Trace.BLOCKED.value
    return Trace.CLEAR.value
