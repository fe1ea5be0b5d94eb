"""The user's view settings: mode, selection, camera attachment, filters, search and open panels."""

import math
import time
from typing import Literal

from ...components.transforms import Visibility
from ...protocol.arrays import Array, Floats
from .drawing.text_field import TextField
from .drawing.units import METRIC, NAUTICAL, CoordinateFormat, Units
from .layer import Mode
from .maps.chart import Chart
from .maps.ruler import Ruler
from .snapshot.scene import Scene
from .view3d.free_camera import FreeCamera
from .view3d.viewpoint import CameraOrbit

_MAX_SEARCH_LENGTH = 24
_REFIT_INTERVAL_S = 0.5
FreeCameraStart = Literal["last view", "selected entity"]


class ViewState:
    """The state that the user controls. It stores entity keys, so a selection survives an entity's absence."""

    def __init__(self, piloted_key: int | None, visibility: Visibility, units: Units) -> None:
        self.piloted_key = piloted_key
        self.attached_key = piloted_key  # the entity that the 3D camera is attached to
        self.selected_key: int | None = None
        self.mode: Mode = "map" if piloted_key is None else "cockpit"
        self.last_3d_mode: Mode = "chase" if piloted_key is None else "cockpit"  # the 3D view that was last used
        self.visibility = visibility
        self.chart = Chart()
        self.orbit = CameraOrbit()
        self.free_camera = FreeCamera()
        self.free_camera_start: FreeCameraStart | None = None  # where the next frame puts the free camera
        self.first_person_name = "Cockpit"
        self.ruler = Ruler()
        self.is_auto_fitting = piloted_key is None
        self.is_following = piloted_key is not None
        self.has_fitted = False
        self._last_fit_time = -math.inf
        self.is_attach_pending = False
        self.is_attached_missing = False
        self.toggles = {"labels", "trails", "inset"}
        if piloted_key is None:
            self.toggles.add("sidebar")
        self.units = units
        self.coordinates: CoordinateFormat = "MGRS"
        self.search_field = TextField(_MAX_SEARCH_LENGTH)
        self.focused_field: TextField | None = None  # the field that has the keyboard focus

    @property
    def subject_key(self) -> int | None:
        """The key of the entity that the view is about. On the map and in the free view, a selected one comes first."""
        return self.attached_key if self.is_attached or self.selected_key is None else self.selected_key

    @property
    def is_attached(self) -> bool:
        """Whether the mode is one whose camera moves with an entity."""
        return self.mode in ("cockpit", "chase")

    @property
    def is_map_shown(self) -> bool:
        """Whether the map is drawn. It also replaces a 3D view whose entity is missing."""
        return self.mode == "map" or self.is_attached_missing

    def update_attachment(self, scene: Scene, visible_mask: Array) -> None:
        """Attach a 3D view to the visible entity with the lowest key, if it needs one.

        It does if it has no entity, or if it was just requested for a missing entity and nothing is piloted.
        """
        is_missing = self.is_attached and scene.find_row(self.attached_key) is None
        may_attach = self.attached_key is None or (self.is_attach_pending and self.piloted_key is None)
        if is_missing and may_attach and visible_mask.any():
            self.selected_key = int(scene.key[visible_mask].min())
            self.attached_key = self.selected_key
            is_missing = False
        self.is_attach_pending = False
        self.is_attached_missing = is_missing

    def update_map_position(self, scene: Scene, visible_mask: Array) -> None:
        """Follow the subject or fit all visible entities, if either is enabled."""
        followed_row = scene.find_row(self.subject_key) if self.is_following else None
        if followed_row is not None:
            self.chart.follow_location(scene.location_ecef_m[:, followed_row])
            return
        is_fit_due = not self.has_fitted or time.monotonic() > self._last_fit_time + _REFIT_INTERVAL_S
        if self.is_auto_fitting and is_fit_due and visible_mask.any():
            locations = scene.location_ecef_m if visible_mask.all() else scene.location_ecef_m[:, visible_mask]
            self.chart.fit_locations(locations, only_if_needed=self.has_fitted)
            self.has_fitted = True
            self._last_fit_time = time.monotonic()

    def toggle(self, name: str) -> None:
        """Show or hide the panel or map feature `name`."""
        self.toggles ^= {name}

    def set_mode(self, mode: Mode) -> None:
        """Switch to `mode`.

        From the map or the free view, a camera attaches to the piloted entity if any, else to the selected one. The
        free camera starts from the last view, and the map that follows it shows what it looked at.
        """
        if mode == "free" and self.mode != "free":
            self.free_camera_start = "last view"
        elif mode == "map" and self.mode == "free" and not self.is_following:
            self.stop_map_tracking()
            self.chart.set_centre(self.free_camera.compute_look_point())
        elif mode != "map" and (self.is_map_shown or self.mode == "free"):
            self.attached_key = self.selected_key if self.piloted_key is None else self.piloted_key
        self.mode = mode
        self.orbit = CameraOrbit()
        self.focused_field = None
        if mode != "map":
            self.last_3d_mode = mode
            self.is_attach_pending = True
            self.is_attached_missing = False

    def attach_to_selected(self) -> None:
        """Switch to the stealth view: a chase view of the selected entity."""
        if self.selected_key is not None:
            self.set_mode("chase")
            self.attached_key = self.selected_key

    def select_entity(self, key: int | None) -> None:
        """Select entity `key`, or deselect if it is None.

        Deselecting stops following, unless it was the piloted one.
        """
        if key is None and self.selected_key is not None and self.selected_key != self.piloted_key:
            self.is_following = False
        self.selected_key = key

    def select_and_follow(self, key: int) -> None:
        """Select entity `key`, and keep the map centred on it."""
        self.selected_key = key
        self.is_following = True
        self.is_auto_fitting = False
        self.focused_field = None

    def show_location(self, location_ecef_m: Floats) -> None:
        """Show the map, centred on `location_ecef_m`."""
        self.set_mode("map")
        self.stop_map_tracking()
        self.chart.follow_location(location_ecef_m)

    def cycle_selection(self, scene: Scene, visible_mask: Array, direction: int) -> None:
        """Select the next (`direction` 1) or previous (-1) visible entity by id.

        A 3D view moves to it, and so does a map that is neither showing it nor moving by itself.
        """
        keys = scene.key[visible_mask] * direction
        if len(keys):
            later_keys = keys if self.subject_key is None else keys[keys > self.subject_key * direction]
            candidates = later_keys if len(later_keys) else keys
            self.selected_key = int(candidates.min()) * direction
            if self.is_attached:
                self.attached_key = self.selected_key
            elif self.mode == "free":
                self.free_camera_start = "selected entity"
            elif not (self.is_auto_fitting or self.is_following):
                self.chart.reveal_location(scene.location_ecef_m[:, scene.find_row(self.selected_key)])

    def handle_escape(self) -> None:
        """Close the first that applies of: key help, ruler, free or stealth view, selection and search."""
        if "keys" in self.toggles:
            self.toggle("keys")
        elif self.mode == "map" and (self.ruler.is_active or self.ruler.measurement):
            self.ruler.clear()
        elif self.mode == "free":
            self.set_mode("map" if self.piloted_key is None else "chase")
        elif self.mode != "map" and self.piloted_key not in (None, self.attached_key):
            self.attached_key = self.piloted_key
            self.selected_key = None
        elif self.mode != "map" and self.piloted_key is None:
            self.set_mode("map")
        elif self.selected_key is not None:
            self.select_entity(None)
        else:
            self.search_field.text = ""

    def enable_auto_fit(self) -> None:
        """Make the map fit all visible entities from now on."""
        self.is_auto_fitting = True
        self.is_following = False
        self.has_fitted = False

    def toggle_follow(self) -> None:
        """Start or stop keeping the map centred on the subject."""
        self.is_following = not self.is_following and self.subject_key is not None
        self.is_auto_fitting = False

    def stop_map_tracking(self) -> None:
        """Stop both following and automatic fitting."""
        self.is_auto_fitting = False
        self.is_following = False

    def begin_search(self) -> None:
        """Show the map and the sidebar, and give the keyboard focus to an empty search box."""
        self.set_mode("map")
        self.toggles.add("sidebar")
        self.search_field.text = ""
        self.focused_field = self.search_field

    def hide_selected(self) -> None:
        """Hide and deselect the selected entity."""
        if self.selected_key is not None:
            self.visibility.hidden_entities.add(self.selected_key)
            self.select_entity(None)

    def show_all(self) -> None:
        """Clear every filter but `seen_as`."""
        self.visibility = Visibility(self.visibility.seen_as)

    def toggle_ruler(self) -> None:
        """Show the map, and start or stop measuring with the ruler."""
        if self.mode != "map":
            self.set_mode("map")
        self.ruler.toggle()

    def cycle_units(self) -> None:
        """Switch between metric and nautical units."""
        self.units = NAUTICAL if self.units == METRIC else METRIC

    def cycle_coordinates(self) -> None:
        """Switch the grid that is shown beside latitude and longitude between MGRS and UTM."""
        self.coordinates = "UTM" if self.coordinates == "MGRS" else "MGRS"

    def set_seen_as(self, force: int | None) -> None:
        """Show the entity types as `force` perceives them, or the true types if it is None."""
        self.visibility.seen_as = force

    def cycle_seen_as(self) -> None:
        """Cycle `seen_as` through None, friendly, opposing and neutral."""
        self.set_seen_as({None: 1, 1: 2, 2: 3}.get(self.visibility.seen_as))
