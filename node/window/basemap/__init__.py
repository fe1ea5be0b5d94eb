"""The map's background: Natural Earth, the user's `--basemap` file, and the shading of `--terrain`."""

from .base_map import BaseMap
from .view import BaseMapView

__all__ = ["BaseMap", "BaseMapView"]
