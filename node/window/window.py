"""The `Window`: takes each scene from the node's thread, renders it, and performs the user's actions."""

import time
from collections.abc import Callable
from contextlib import suppress
from warnings import catch_warnings

import numpy as np
import pygame
from pygame import Surface

from ...components import Controls, Entity, Frame, Properties
from ...components.transforms import Visibility
from ...systems.terrain import terrain_of
from ..node import Node
from ..replay.seekable_transport import SeekableTransport
from .basemap import BaseMap
from .drawing.canvas import Canvas, Point
from .drawing.units import UNITS_BY_NAME
from .events import InputHandler
from .keys import Keymap
from .layer import Mode, View
from .maps.ruler import RulerEnd
from .panels.management import ManagementPanel
from .panels.sidebar import Sidebar
from .renderer import WindowRenderer
from .screenshots import save_screenshot
from .snapshot.flight_controls import FlightController
from .snapshot.producer import SceneProducer
from .snapshot.scene import Scene
from .view_state import ViewState
from .workers import WorkerGroup

_PICK_RADIUS = 16
_DEGREES_PER_POINT = 0.3
_FREE_DEGREES_PER_POINT = 0.1
_XRGB_FORMAT = (4, 0xFF0000, 0xFF00, 0xFF, 0)  # the landscape's pixel format, which `smoothscale` does not convert


class Window:
    """A node's window. The display must be open, and only the thread that opened it may use this object."""

    def __init__(
        self,
        node: Node,
        workers: WorkerGroup,
        *,
        piloted: Entity | None = None,
        visibility: Visibility | None = None,
        playback: SeekableTransport | None = None,
        base_map: BaseMap | None = None,
    ) -> None:
        self.is_open = True
        self.workers = workers
        self.playback = playback
        is_flyable = piloted and Controls in piloted and Properties in piloted
        self.flight_controller = node.add(FlightController(piloted), critical=True) if piloted and is_flyable else None
        self._scene_producer = node.add(SceneProducer(node, self.flight_controller, playback, workers), critical=True)
        self.layers = self._scene_producer.layers
        self.view_state = ViewState(
            piloted.key if piloted else None, visibility or Visibility(), UNITS_BY_NAME[node.settings.units]
        )
        terrain = terrain_of(node.settings)
        self.renderer = WindowRenderer(
            self.view_state,
            self.layers,
            playback,
            node.transport.describe(),
            terrain,
            base_map or BaseMap(node.settings, terrain, workers),
            Sidebar(self.view_state, playback, workers),
            ManagementPanel(self.view_state, self._scene_producer.management_monitor, self.post_request),
        )
        self._input_handler = InputHandler(self)
        self._keymap = Keymap(self)
        self.canvas = Canvas(pygame.display.get_surface())
        self.scene: Scene | None = None
        self.view: View | None = None
        self._is_screenshot_due = False
        self._windowed_size: tuple[int, int] | None = None

    def run_frame(self, timeout_s: float) -> None:
        """Handle input events, and draw the next scene, or the previous one if none arrives within `timeout_s`."""
        self.scene = self._scene_producer.take_scene(timeout_s)
        if self.scene is None:
            pygame.event.pump()  # key events stay queued until the layers that may bind them are known
            return
        for event in pygame.event.get():
            self._input_handler.handle_event(event)
        start_time = time.monotonic()
        display = pygame.display.get_surface()
        if (display.get_bytesize(), *display.get_masks()) == _XRGB_FORMAT:
            surface = display
        else:
            surface = Surface(display.get_size(), 0, 32)
        self.canvas = Canvas(surface)
        self.renderer.pointer = self._input_handler.pointer
        self.view = self.renderer.draw(self.canvas, self.scene, self._keymap.get_bindings())
        self._configure_next_scene()
        if self._is_screenshot_due:
            self._is_screenshot_due = False
            save_screenshot(surface, self.renderer.show_notice)
        if surface is not display:
            display.blit(surface, (0, 0))
        pygame.display.flip()
        self.renderer.render_timings.append((start_time, time.monotonic() - start_time))

    def close(self) -> None:
        """Stop the production of scenes, and the worker threads."""
        self._scene_producer.is_attached = False
        self.workers.close()

    def post_request(self, request: Callable[[Frame], object]) -> None:
        """Queue `request` to be called with the next frame, in the node's thread."""
        self._scene_producer.requests.append(request)

    def request_exit(self) -> None:
        """Make the main loop exit."""
        self.is_open = False

    def request_screenshot(self) -> None:
        """Save the next frame as a PNG file in the working directory."""
        self._is_screenshot_due = True

    def toggle_full_screen(self) -> None:
        """Enter or leave full screen, at the desktop's resolution.

        pygame's own toggle would switch the monitor to the window's resolution, or fail on Wayland.
        """
        size = pygame.display.get_surface().get_size()
        with suppress(pygame.error), catch_warnings(action="ignore"):  # some drivers cannot, or need a new window
            if self._windowed_size:
                pygame.display.toggle_fullscreen()  # first, because a size that is set while leaving is lost
                pygame.display.set_mode(self._windowed_size, pygame.RESIZABLE)
            else:
                pygame.display.set_mode((0, 0), pygame.FULLSCREEN)
            self._windowed_size = None if self._windowed_size else size

    def cycle_selection(self, direction: int) -> None:
        """Select the next (`direction` 1) or previous (-1) visible entity."""
        if self.view:
            self.view_state.cycle_selection(self.view.scene, self.view.shown, direction)

    def zoom(self, factor: float, anchor: Point | None = None) -> None:
        """Zoom in by `factor`: the map about `anchor`, the chase or free camera, or the cockpit's inset map."""
        view_state = self.view_state
        if self._resolve_mode() == "cockpit":
            self.renderer.inset_view.chart.zoom(factor)
        elif view_state.mode == "chase":
            view_state.orbit.zoom(factor)
        elif view_state.mode == "free":
            view_state.free_camera.zoom(factor)
        elif anchor is None or view_state.is_following:
            view_state.chart.zoom(factor)
        else:
            view_state.chart.drag(anchor, anchor, factor)
        if view_state.mode == "map":
            view_state.is_auto_fitting = False

    def pan(self, right: float, down: float) -> None:
        """Drag the view by an offset in points."""
        x, y = self.view_state.chart.rect.center
        self.drag((x, y), (x + right, y + down))

    def drag(self, start: Point, end: Point) -> None:
        """Pan the map, or rotate the 3D camera, for a mouse drag from `start` to `end`."""
        if self._resolve_mode() == "map":
            self.view_state.stop_map_tracking()
            self.view_state.chart.drag(start, end)
        elif self.view_state.mode == "free":  # like the map, the scenery moves with the pointer
            self.view_state.free_camera.rotate(
                (start[0] - end[0]) * _FREE_DEGREES_PER_POINT, (start[1] - end[1]) * _FREE_DEGREES_PER_POINT
            )
        else:
            self.view_state.orbit.rotate(
                (end[0] - start[0]) * _DEGREES_PER_POINT, (end[1] - start[1]) * _DEGREES_PER_POINT
            )

    def handle_click(self, position: Point) -> None:
        """Set an end of the active ruler at `position`, or else select the entity there, or deselect."""
        ruler = self.view_state.ruler
        if not (ruler.is_active and self._resolve_mode() == "map"):
            self.pick_entity(position)
        elif ruler.is_measuring:
            self.move_ruler_end(position, is_final=True)
        else:
            self.start_ruler(position)

    def pick_entity(self, position: Point) -> None:
        """Select the entity drawn nearest to `position`, or deselect if none is within `_PICK_RADIUS` points."""
        if self.view:
            row = self._find_row_at(position)
            self.view_state.select_entity(None if row is None else self.view.scene.key.item(row))

    def start_ruler(self, position: Point) -> None:
        """Begin a measurement at `position`, if that is on the globe of the map."""
        start = self._find_ruler_end(position)
        if start:
            self.view_state.ruler.set_start(start)

    def move_ruler_end(self, position: Point, *, is_final: bool) -> None:
        """Move the end of a measurement that has begun to `position`, and with `is_final` complete it."""
        if self.view_state.ruler.is_measuring:
            self.view_state.ruler.set_end(self._find_ruler_end(position), is_final=is_final)

    def _find_ruler_end(self, position: Point) -> RulerEnd | None:
        if not self.view or self._resolve_mode() != "map":
            return None
        row = self._find_row_at(position)
        if row is not None:
            return RulerEnd(self.view.scene.location_ecef_m[:, row].copy(), self.view.scene.key.item(row))
        ground_ecef_m, on_globe = self.view_state.chart.to_ground_ecef(np.array([position], np.float64))
        return RulerEnd(ground_ecef_m[:, 0]) if on_globe[0] else None

    def _find_row_at(self, position: Point) -> int | None:
        """Return the scene row of the entity drawn nearest to `position`, if it is within `_PICK_RADIUS` points."""
        is_map = self.view is not None and self.view.mode == "map"
        rows, screen_points = (self.renderer.map_view if is_map else self.renderer.view_3d).get_pick_targets()
        distances = np.hypot(*(screen_points - position).T)
        return rows.item(distances.argmin()) if len(rows) and distances.min() < _PICK_RADIUS else None

    def _resolve_mode(self) -> Mode:
        """Return the mode. If the map is replacing the 3D view of a missing entity, switch to "map" first."""
        if (
            self.view
            and self.view.mode == "map"
            and self.view_state.is_attached
            and self.scene is not None
            and self.scene.find_row(self.view_state.attached_key) is None
        ):
            self.view_state.mode = "map"
        return self.view_state.mode

    def _configure_next_scene(self) -> None:
        view_state = self.view_state
        producer = self._scene_producer
        renderer = self.renderer
        tracked_keys = [
            key for key in (view_state.selected_key, view_state.attached_key, view_state.piloted_key) if key is not None
        ]
        producer.visible_keys = list(dict.fromkeys(renderer.visible_keys + tracked_keys))
        producer.articulated_keys = renderer.articulated_keys
        producer.subject_key = tracked_keys[0] if tracked_keys else None
