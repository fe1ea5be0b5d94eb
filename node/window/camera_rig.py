"""Positions the camera of each 3D view."""

import time

from pygame import Rect

from ...protocol.arrays import Array, Floats
from ...protocol.spatial import wgs84
from ...systems.terrain import Terrain
from .layer import LayerDispatcher, View
from .snapshot.scene import Scene
from .view3d.camera import Camera
from .view3d.ground import estimate_ground_alt_m
from .view3d.models import get_model
from .view3d.viewpoint import compute_eye_pose
from .view_state import ViewState

_MAP_DISTANCE_FRACTION = 0.8  # of the map's width, at which the free camera sees about what the map did
_MIN_MAP_WIDTH = 1000  # points, for a map that has not been drawn yet
_ENTITY_DISTANCE_RADII = 8


class CameraRig:
    """Each `position_` method returns the camera, and the altitude of the ground under it above the ellipsoid."""

    def __init__(self, view_state: ViewState, layers: LayerDispatcher, terrain: Terrain) -> None:
        self._view_state = view_state
        self._layers = layers
        self._terrain = terrain
        self._advance_time_s = time.monotonic()

    def position_attached_camera(
        self, scene: Scene, type_code: Array, row: int, area: Rect, height_m: float | None
    ) -> tuple[Camera, float]:
        """Position the cockpit or chase camera of scene row `row`, which is `height_m` above the ground if known."""
        view_state = self._view_state
        location_ecef_m = scene.location_ecef_m[:, row]
        if height_m is None:
            ground_alt_m = self._estimate_ground_alt_m(location_ecef_m, scene, type_code, row)
        else:
            ground_alt_m = wgs84.ecef_to_geodetic(location_ecef_m).item(2) - height_m
        mesh = get_model(type_code.item(row))
        if view_state.mode == "chase":
            return view_state.orbit.build_chase_camera(scene, row, mesh, ground_alt_m, area), ground_alt_m
        layer_eye_pose = self._layers.build_query(scene, "eye")(view_state.attached_key)
        eye_ecef_m, attitude = layer_eye_pose or compute_eye_pose(scene, row, mesh)
        return view_state.orbit.build_cockpit_camera(eye_ecef_m, attitude, area), ground_alt_m

    def position_free_camera(
        self, scene: Scene, type_code: Array, area: Rect, last_view: View | None
    ) -> tuple[Camera, float]:
        """Start the free camera if that is requested, and move it by the keys that are held."""
        view_state = self._view_state
        free_camera = view_state.free_camera
        if view_state.free_camera_start == "last view" and last_view and last_view.mode != "map":
            free_camera.copy_pose(last_view.camera)
        elif view_state.free_camera_start:
            self._look_at_selection(scene, type_code)
        view_state.free_camera_start = None
        now_s = time.monotonic()
        free_camera.advance(now_s - self._advance_time_s)
        self._advance_time_s = now_s
        ground_alt_m = self._estimate_ground_alt_m(free_camera.location_ecef_m, scene, type_code)
        free_camera.clamp_altitude(ground_alt_m)
        return free_camera.build_camera(area), ground_alt_m

    def _look_at_selection(self, scene: Scene, type_code: Array) -> None:
        """Put the free camera near the selected entity, or else over the map's centre."""
        view_state = self._view_state
        row = scene.find_row(view_state.selected_key)
        if row is None:
            chart = view_state.chart
            ground_alt_m = self._estimate_ground_alt_m(chart.centre_ecef_m, scene, type_code)
            target_ecef_m = chart.centre_ecef_m + chart.axes[2] * ground_alt_m
            distance_m = _MAP_DISTANCE_FRACTION * max(chart.rect.width, _MIN_MAP_WIDTH) * chart.metres_a_point
        else:
            target_ecef_m = scene.location_ecef_m[:, row]
            distance_m = _ENTITY_DISTANCE_RADII * max(get_model(type_code.item(row)).radius_m, 1.5)
        view_state.free_camera.look_from_south(target_ecef_m, distance_m)

    def _estimate_ground_alt_m(
        self, location_ecef_m: Floats, scene: Scene, type_code: Array, row: int | None = None
    ) -> float:
        return estimate_ground_alt_m(location_ecef_m, scene.location_ecef_m, type_code, self._terrain, row)
