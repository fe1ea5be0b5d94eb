"""A pixel cache for a region of the window, which is redrawn only when its content changes."""

from collections.abc import Callable

from pygame import Rect

from ....protocol.arrays import Array
from .canvas import Canvas, HitRegion


class SurfaceCache:
    """Caches the pixels and hit regions of one region, which must be opaque over its whole rectangle."""

    def __init__(self) -> None:
        self._pixels: Array | None = None
        self._hit_regions: list[HitRegion] = []
        self._cache_key: object = None

    def draw(self, canvas: Canvas, rect: Rect, cache_key: object, paint: Callable[[], object]) -> None:
        """Copy the cached pixels to `rect` if it and `cache_key` are unchanged.

        Otherwise call `paint` and cache them.
        """
        area = canvas.to_pixel_rect(rect).clip(canvas.surface.get_rect())
        if self._pixels is not None and self._cache_key == (area, cache_key):
            canvas.write_pixels(self._pixels, area)
            canvas.hit_regions += self._hit_regions
        else:
            first_region_index = len(canvas.hit_regions)
            paint()
            self._pixels = canvas.read_pixels(area) if area else None
            self._cache_key = (area, cache_key)
            self._hit_regions = canvas.hit_regions[first_region_index:]
