"""The `BaseMap`: the sources of the map's background."""

from functools import cache
from pathlib import Path

from numpy.typing import ArrayLike

from ....components import Settings
from ....components.extras import build_missing_extra_error
from ....protocol.arrays import Array
from ....systems.terrain import Terrain
from ....systems.terrain.elevation_raster import ElevationRaster
from ..workers import WorkerGroup
from .earth_image import load_all_levels
from .hillshade import Hillshade
from .mbtiles import MBTilesFile
from .natural_earth import load_paths
from .tile_source import TileSource
from .water_index import WaterIndex

_SQLITE_SIGNATURE = b"SQLite format 3\0"
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class BaseMap:
    """The background's data, shared by the views of one window.

    Raises OSError or ValueError if `settings.basemap` cannot be read, and ImportError if it needs a missing extra.

    Attributes:
        user_map: The file `settings.basemap`, if any.
        hillshades: The shading of each raster of `terrain`, with the finest first.
        worker: The only thread that may read those two.
    """

    def __init__(self, settings: Settings, terrain: Terrain, workers: WorkerGroup) -> None:
        self.user_map = _open_user_map(Path(settings.basemap)) if settings.basemap else None
        self.hillshades = [Hillshade(source) for source in terrain.sources if isinstance(source, ElevationRaster)]
        self.worker = workers.create_worker("base map")
        self._index_worker = workers.create_worker("base map indices")  # so that the user's map does not wait for them
        self._has_started_indexing = False

    def start_indexing(self) -> None:
        """Build Natural Earth's indices in a thread, once, so that a later zoom or 3D frame does not wait for them."""
        if not self._has_started_indexing:
            self._has_started_indexing = True
            self._index_worker.submit(_load_water_index)
            self._index_worker.submit(load_all_levels)

    def is_sea(self, lat_deg: ArrayLike, lon_deg: ArrayLike) -> Array:
        """Return a mask of the positions that Natural Earth has in a sea or a lake, in the broadcast shape."""
        return _load_water_index().contains_points(lat_deg, lon_deg)


@cache
def _load_water_index() -> WaterIndex:
    return WaterIndex(load_paths("land"))


def _open_user_map(path: Path) -> TileSource:
    with path.open("rb") as file:
        signature = file.read(len(_SQLITE_SIGNATURE))
    try:
        if signature == _SQLITE_SIGNATURE:
            return MBTilesFile(path)
        if not signature.startswith(_TIFF_SIGNATURES):
            raise ValueError("it is neither MBTiles nor a GeoTIFF" if signature else "it is empty")
        try:
            from .geotiff import GeoTiffFile
        except ModuleNotFoundError as error:
            raise build_missing_extra_error(f"the base map {path}", "terrain") from error
        return GeoTiffFile(path)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as a base map: {error}") from None
