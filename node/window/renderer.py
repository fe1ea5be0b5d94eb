"""The window's renderer: lays out each frame, and draws the views and panels in order."""

import math
import time
from collections import deque
from functools import partial

import numpy as np
from pygame import Rect

from ...components.transforms import DOMAINS, get_domain_indices
from ...protocol.arrays import Array
from ...systems.terrain import Terrain
from ..replay.seekable_transport import SeekableTransport
from .basemap import BaseMap
from .camera_rig import CameraRig
from .drawing.canvas import Canvas, Point
from .drawing.layout import GAP, PanelLayout, split_off_strip
from .drawing.surface_cache import SurfaceCache
from .key_binding import KeyBinding
from .layer import LayerDispatcher, Mode, View
from .maps.chart import Chart
from .maps.trails import TrailHistory
from .maps.view import MapView
from .panels import bars, dashboard, dead_reckoning, details, hud, inset, key_help, map_status, network, timeline
from .panels.inset import InsetMap
from .panels.management import ManagementPanel
from .panels.sidebar import Sidebar
from .snapshot.scene import Scene
from .view3d.airfield import Airfield
from .view3d.camera import Camera
from .view3d.terrain_raycaster import TerrainRaycaster
from .view3d.view import PerspectiveView
from .view_state import ViewState

# In metres a point: of the map of a piloted entity. That of the inset is `_INSET_SCALE_FACTOR` times as large.
_MAP_SCALE_BY_DOMAIN = {"life form": 0.4, "land": 3.0}
_DEFAULT_MAP_SCALE = 20.0
_INSET_SCALE_FACTOR = 2
_INSET_SCALE_PER_HEIGHT = 0.06
_NOTICE_DURATION_S = 4.0
_3D_NOTICE_OFFSET = 50  # points, to clear the compass


class WindowRenderer:
    """Draws scenes according to `view_state`. `source` describes the transport, and is shown on an empty map."""

    def __init__(
        self,
        view_state: ViewState,
        layers: LayerDispatcher,
        playback: SeekableTransport | None,
        source: str,
        terrain: Terrain,
        base_map: BaseMap,
        sidebar: Sidebar,
        management_panel: ManagementPanel,
    ) -> None:
        self.view_state = view_state
        self.layers = layers
        self.playback = playback
        self.source_description = source
        self.base_map = base_map
        self.sidebar = sidebar
        self.management_panel = management_panel
        self._trails = TrailHistory()
        self._terrain = terrain
        self.map_view = MapView(view_state.chart, self._trails, layers, base_map)
        self.view_3d = PerspectiveView(layers, None if terrain.is_flat else TerrainRaycaster(terrain), base_map)
        self.inset_view = MapView(Chart(), self._trails, layers, base_map, is_inset=True)
        self.visible_keys: list[int] = []
        """The entities in the last frame, for which the next scene needs attitudes and velocities."""
        self.articulated_keys: list[int] = []
        """Those of them whose articulated parts are visible."""
        self.pointer: Point | None = None
        self.render_timings: deque[tuple[float, float]] = deque(maxlen=60)
        """The start time and the duration of each recent frame, in seconds."""
        self._airfield: Airfield | None = None
        self._camera_rig = CameraRig(view_state, layers, terrain)
        self._toolbars = bars.Toolbars(view_state)
        self._dashboard_cache = SurfaceCache()
        self._inset = InsetMap(self.inset_view, view_state)
        self._last_view: View | None = None
        self.panel_rects: list[Rect] = []
        """The panels in the last frame, which the next frame's labels and inset avoid."""
        self._scaled_type_code: int | None = None  # the entity type that the inset's scale was chosen for
        self._has_scaled_map = False
        self._notice = ("", -math.inf)

    def show_notice(self, text: str) -> None:
        """Show `text` in the bottom bar for a few seconds. Any thread may call it."""
        self._notice = (text, time.monotonic() + _NOTICE_DURATION_S)

    def draw(self, canvas: Canvas, scene: Scene, keys: dict[str, list[KeyBinding]]) -> View:
        """Draw one frame of `scene`, with the key bindings `keys` as help, and return its `View`."""
        view_state = self.view_state
        area = canvas.rect.copy()
        type_code = view_state.visibility.get_apparent_type_codes(scene.force, scene.type_code, scene.alt_type_code)
        visible_mask = view_state.visibility.compute_visible_mask(scene.key, scene.force, type_code)
        self._trails.record_positions(scene)
        if scene.cockpit and self._terrain.is_flat and not self._airfield:
            piloted_row = scene.find_row(view_state.piloted_key)
            if piloted_row is not None:
                self._airfield = Airfield(scene, piloted_row, scene.cockpit.flight_data.height_m)
        view_state.update_attachment(scene, visible_mask)
        self._adapt_to_subject(scene, type_code)

        top = split_off_strip(area, "top", bars.TOP_HEIGHT)
        bottom = split_off_strip(area, "bottom", bars.BOTTOM_HEIGHT)
        footer = split_off_strip(area, "bottom", self._get_footer_height(scene))
        attached_row = scene.find_row(view_state.attached_key) if view_state.is_attached else None
        if view_state.mode != "free" and attached_row is None:
            self.sidebar.split_area(area)
            view = self._draw_map(canvas, scene, type_code, visible_mask, area)
            self.sidebar.draw(view)
        else:
            view = self._draw_3d_view(canvas, scene, type_code, visible_mask, area, attached_row)
            self.sidebar.draw_notices(view, area.move(0, _3D_NOTICE_OFFSET))
        self.management_panel.draw(view, area)
        view.panels = self._draw_panels(view, area)
        if scene.cockpit:
            paint = partial(dashboard.draw_dashboard, canvas, footer, scene.cockpit)
            self._dashboard_cache.draw(canvas, footer, dashboard.get_readings(scene.cockpit), paint)
            canvas.add_hit_region("dashboard", footer)
        elif self.playback:
            timeline.draw_timeline(canvas, footer, self.playback, scene.analysis.history.kills)
        self._toolbars.draw_top(view, top, has_clock=not self.playback or self.playback.capture_index.utc_at_zero > 0)
        notice, notice_end_s = self._notice
        self._toolbars.draw_bottom(canvas, bottom, keys, notice if time.monotonic() < notice_end_s else "")
        with canvas.clip_to(area):
            self.layers.call_all(scene, "present", view)
        self.panel_rects = view.panels.allocated_rects
        view_state.chart.covered_width = view.panels.covered_width if view.mode == "map" else 0
        if "keys" in view_state.toggles:
            key_help.draw_key_help(canvas, keys, lambda: view_state.toggle("keys"))
        self._last_view = view
        return view

    def _adapt_to_subject(self, scene: Scene, type_code: Array) -> None:
        """Name the first-person view, and scale the maps, for the domain of the entity that a 3D view would show."""
        view_state = self.view_state
        row = scene.find_row(view_state.subject_key if view_state.piloted_key is None else view_state.attached_key)
        if row is None or type_code.item(row) == self._scaled_type_code:
            return
        self._scaled_type_code = type_code.item(row)
        domain = DOMAINS[get_domain_indices(type_code[row : row + 1]).item()]
        view_state.first_person_name = "Cockpit" if domain in ("air", "space") else "First person"
        scale = _MAP_SCALE_BY_DOMAIN.get(domain, _DEFAULT_MAP_SCALE)
        self.inset_view.chart.metres_a_point = _INSET_SCALE_FACTOR * scale
        if view_state.piloted_key is not None and not self._has_scaled_map:
            view_state.chart.metres_a_point = scale
            self._has_scaled_map = True

    def _get_footer_height(self, scene: Scene) -> int:
        if scene.cockpit:
            return dashboard.HEIGHT
        return timeline.HEIGHT if self.playback else 0

    def _draw_map(self, canvas: Canvas, scene: Scene, type_code: Array, visible_mask: Array, area: Rect) -> View:
        view_state = self.view_state
        chart = view_state.chart
        chart.rect = area
        view_state.update_map_position(scene, visible_mask)
        right, up, out = chart.axes
        overhead_camera = Camera(
            chart.centre_ecef_m + out * area.width * chart.metres_a_point, np.array([-out, right, -up]).T, area
        )
        view = self._build_view(canvas, scene, "map", type_code, visible_mask, view_state.subject_key, overhead_camera)
        with canvas.clip_to(area):
            self.map_view.draw(
                view,
                self._airfield,
                show_trails="trails" in view_state.toggles,
                show_labels="labels" in view_state.toggles,
                reserved_rects=[self.management_panel.covered_rect, *self.panel_rects],
            )
            if "reckoning" in view_state.toggles and scene.dead_reckoning:
                dead_reckoning.draw_overlay(view, chart, scene.dead_reckoning)
            view_state.ruler.draw(view, chart)
            map_status.draw_map_status(view, view_state, self.pointer, self.source_description)
        self.visible_keys = self.map_view.visible_keys
        self.articulated_keys = []
        return view

    def _draw_3d_view(
        self, canvas: Canvas, scene: Scene, type_code: Array, visible_mask: Array, area: Rect, row: int | None
    ) -> View:
        """Draw the view from or of scene row `row`, or the free view if that is None."""
        view_state = self.view_state
        cockpit = scene.cockpit if view_state.attached_key == view_state.piloted_key else None
        if row is None:
            camera, ground_alt_m = self._camera_rig.position_free_camera(scene, type_code, area, self._last_view)
            self.inset_view.chart.metres_a_point = max(1.0, _INSET_SCALE_PER_HEIGHT * view_state.free_camera.height_m)
            self._scaled_type_code = None
        else:
            height_m = cockpit.flight_data.height_m if cockpit else None
            camera, ground_alt_m = self._camera_rig.position_attached_camera(scene, type_code, row, area, height_m)
        subject = None if row is None else view_state.attached_key
        view = self._build_view(canvas, scene, view_state.mode, type_code, visible_mask, subject, camera)
        instrument_rects = hud.compute_instrument_rects(area)
        inset_rect = inset.compute_inset_rect(area, self.panel_rects)
        with canvas.clip_to(area):
            self.view_3d.draw(
                view,
                ground_alt_m,
                self._airfield,
                show_labels="labels" in view_state.toggles,
                reserved_rects=[
                    *(instrument_rects[-1:] if row is None else instrument_rects),
                    self.management_panel.covered_rect,
                    *self.panel_rects,
                ],
            )
            if "reckoning" in view_state.toggles and scene.dead_reckoning:
                dead_reckoning.draw_overlay(view, camera, scene.dead_reckoning)
            if row is None:
                hud.draw_free_camera_hud(view, view_state.free_camera)
            else:
                hud.draw_hud(view, row, cockpit)
        self.visible_keys = self.view_3d.visible_keys.copy()
        self.articulated_keys = self.view_3d.articulated_keys
        if "inset" in view_state.toggles:
            centre_ecef_m = camera.location_ecef_m if row is None else scene.location_ecef_m[:, row]
            is_paused = bool(self.playback and self.playback.is_paused)
            self._inset.draw(view, inset_rect, centre_ecef_m, self._airfield, is_paused=is_paused)
            self.visible_keys += self.inset_view.visible_keys
        return view

    def _build_view(
        self,
        canvas: Canvas,
        scene: Scene,
        mode: Mode,
        type_code: Array,
        visible_mask: Array,
        subject: int | None,
        camera: Camera,
    ) -> View:
        view_state = self.view_state
        return View(
            canvas, scene, mode, type_code, visible_mask, subject, camera, view_state.units, view_state.coordinates
        )

    def _draw_panels(self, view: View, area: Rect) -> PanelLayout:
        """Draw the open panels, and return their layout."""
        view_state = self.view_state
        scene = view.scene
        if view.mode == "map":
            layout = PanelLayout(Rect(area.topleft, (area.width, area.height - map_status.HEIGHT + GAP)), details.WIDTH)
        else:  # a second column at the right would cover the instruments
            notices_height = self.management_panel.covered_rect.height
            layout = PanelLayout(area, details.WIDTH, area.height - 2 * GAP, notices_height)
        row = scene.find_row(view_state.selected_key)
        if row is not None:
            details.draw_details(view, layout.allocate_rect, row, view_state)
        if "reckoning" in view_state.toggles:
            dead_reckoning.draw_panel(view, layout.allocate_rect(dead_reckoning.HEIGHT), scene.dead_reckoning)
        if "network" in view_state.toggles:
            network.draw_network(view.canvas, layout, scene.traffic, self.render_timings)
        return layout
