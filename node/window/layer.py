"""The drawing plug-in interface: `Layer`, `View` and their dispatcher. Importing it does not import pygame."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

from ...components import Frame
from ...systems import Phase, System
from .drawing.units import METRIC, CoordinateFormat, Units

if TYPE_CHECKING:
    from ...protocol.arrays import Array, Floats
    from .drawing.canvas import Canvas
    from .drawing.layout import PanelLayout
    from .maps.chart import Chart
    from .snapshot.scene import Scene
    from .view3d.camera import Camera
    from .view3d.meshes import Mesh

log = logging.getLogger("disworld")
T = TypeVar("T")
R = TypeVar("R")
Mode = Literal["cockpit", "chase", "free", "map"]


@dataclass
class View:
    """The context of the frame being drawn. Entities are identified by key, as in `Entity.key` and `scene.key`."""

    canvas: Canvas
    scene: Scene
    mode: Mode
    type_code: Array
    """The apparent type code of each scene row, which may be that of its guise (alternative entity type)."""
    shown: Array
    """A mask of the scene rows that the user has not hidden."""
    subject: int | None
    """The key of the entity that the camera is attached to. On the map, the selected entity takes precedence."""
    camera: Camera
    """On the map, it looks down at the centre from a height about equal to the map's width."""
    units: Units = METRIC
    """The units that the user has chosen for distances, altitudes and speeds."""
    coordinates: CoordinateFormat = "MGRS"
    """The grid that the user has chosen to see beside latitude and longitude."""
    panels: PanelLayout | None = None
    """In `Layer.present`, `panels.allocate_rect(height)` gives a rectangle that no other panel covers."""

    @property
    def eyes(self) -> int | None:
        """The key of the entity seen from inside, or None. Its built-in model is not drawn, but a layer's is."""
        return self.subject if self.mode == "cockpit" else None


class Layer(System, Generic[T]):
    """A plug-in system that also draws in the window.

    `process`, `copy` and `on_key` run in the node's thread. The other methods run in the window's thread, and must not
    access the world: they receive the result of `copy` as `copied`.
    """

    phase = Phase.PRESENT
    keys: ClassVar[Mapping[str, str]] = {}
    """Descriptions by pygame key name, as in `{"w/s": "walk"}`. These keys override the window's own bindings."""

    def process(self, frame: Frame) -> None:
        """Process one node frame. Called in every frame, with or without a window."""

    def copy(self, frame: Frame) -> T | None:
        """Return the data that the drawing methods need, sharing no mutable state with the world.

        Called once per rendered frame, so not in every node frame. If it returns None, `eye` and `model` are not
        called.
        """
        return None

    def on_key(self, frame: Frame, name: str, down: bool) -> None:
        """Handle the press (`down` is true) or release of `name`, which is one of `keys`."""

    def eye(self, key: int, copied: T) -> tuple[Floats, Floats] | None:
        """Return the ECEF location and attitude quaternion of the eyes of entity `key`, or None for the default."""
        return None

    def model(self, view: View, key: int, copied: T) -> Mesh | None:
        """Return a mesh in body axes that replaces the built-in model of entity `key`, or None to keep that.

        Called for each entity that is near enough to be drawn as a model.
        """
        return None

    def draw_3d(self, view: View, camera: Camera, copied: T) -> None:
        """Draw in the 3D views, over the entities and under the instruments."""

    def draw_map(self, view: View, chart: Chart, copied: T) -> None:
        """Draw on the map or the inset map, over the grid and under the symbols."""

    def present(self, view: View, copied: T) -> None:
        """Play sound or draw custom instruments. Called last, once per rendered frame of any view."""


class LayerDispatcher:
    """Calls the methods of a node's layers, and disables a layer that raises an exception."""

    def __init__(self) -> None:
        self.failed_layers: list[Layer[Any]] = []

    def call_layer(self, layer: Layer[Any], method: Callable[..., R], *arguments: Any) -> R | None:
        """Return `method(*arguments)`, or None if `layer` is disabled. An exception is logged and disables it."""
        if layer not in self.failed_layers:
            try:
                return method(*arguments)
            except Exception:
                self.failed_layers.append(layer)
                log.exception("the plug-in %s failed, and its layer is switched off", type(layer).__name__)
        return None

    def call_all(self, scene: Scene, method_name: str, *arguments: Any) -> None:
        """Call `method_name` of each layer in `scene`, with `arguments` followed by that layer's copied data."""
        for layer, copied in scene.layers:
            self.call_layer(layer, getattr(layer, method_name), *arguments, copied)

    def build_query(self, scene: Scene, method_name: str) -> Callable[..., Any]:
        """Return a function that calls `method_name` of each layer in turn, and returns the first result but None.

        Layers that do not override the method, or whose own `copy` returned None, are skipped at no cost.
        """
        candidates = [
            (layer, getattr(layer, method_name), copied)
            for layer, copied in scene.layers
            if _is_overridden(layer, method_name) and (copied is not None or not _is_overridden(layer, "copy"))
        ]

        def query_layers(*arguments: Any) -> Any:
            for layer, method, copied in candidates:
                result = self.call_layer(layer, method, *arguments, copied)
                if result is not None:
                    return result
            return None

        return query_layers


def _is_overridden(layer: Layer[Any], method_name: str) -> bool:
    return getattr(type(layer), method_name) is not getattr(Layer, method_name)
