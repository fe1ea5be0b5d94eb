"""Key bindings: one table that drives both the key handling and the on-screen help."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from .key_binding import KeyBinding, bind_key_pair, bind_press
from .layers.soldier_controls import GaitKeyLayer, PushToTalkLayer, TriggerKeyLayer
from .layers.sound import BattlefieldSound

if TYPE_CHECKING:
    from ...components import Frame
    from ..replay.seekable_transport import SeekableTransport
    from .layer import Mode
    from .snapshot.flight_controls import FlightController
    from .view3d.free_camera import Axis, FreeCamera
    from .window import Window

SKIP_S = 10
_PAN_STEP = 120  # points
_ZOOM_FACTOR = 1.5
_GROUP_BY_BUILT_IN_LAYER: dict[type, str] = {
    GaitKeyLayer: "Soldier",
    TriggerKeyLayer: "Soldier",
    PushToTalkLayer: "Soldier",
    BattlefieldSound: "Window",
}


class Keymap:
    """A cache of the active key bindings, rebuilt only when the state that they depend on changes."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._cache_key: object = None
        self._groups: dict[str, list[KeyBinding]] = {}

    def get_bindings(self) -> dict[str, list[KeyBinding]]:
        """Return the active bindings by group title."""
        window = self._window
        view_state = window.view_state
        layers = [(layer, dict(layer.keys)) for layer, _ in (() if window.scene is None else window.scene.layers)]
        cache_key = (
            view_state.mode,
            view_state.first_person_name,
            view_state.is_map_shown,
            view_state.last_3d_mode,
            view_state.piloted_key,
            layers,
        )
        if self._cache_key != cache_key:
            self._cache_key = cache_key
            self._groups = build_bindings(window)
        return self._groups


def build_bindings(window: Window) -> dict[str, list[KeyBinding]]:
    """Return the key bindings by group title. If several bindings have the same key, the first takes precedence."""
    layer_groups = _build_layer_bindings(window)
    groups = {"Plug-ins": layer_groups["Plug-ins"]}
    if window.view_state.mode == "free":
        groups["Free camera"] = _build_free_camera_bindings(window.view_state.free_camera)
    groups["Soldier"] = layer_groups["Soldier"]
    if window.flight_controller:
        groups["Flying"] = _build_flight_bindings(window, window.flight_controller)
    if window.playback:
        groups["Playback"] = _build_playback_bindings(window.playback)
    groups |= {
        "Exercise": window.renderer.management_panel.build_bindings(),
        "Views": _build_view_bindings(window),
        "Map": _build_map_bindings(window),
        "Panels": _build_panel_bindings(window),
        "Window": layer_groups["Window"] + _build_window_bindings(window),
    }
    bound_keys: set[str] = set()
    for group in groups.values():
        for binding in group.copy():
            if bound_keys.issuperset(binding.keys):
                group.remove(binding)
            bound_keys.update(binding.keys)
    return {title: group for title, group in groups.items() if group}


def _build_layer_bindings(window: Window) -> dict[str, list[KeyBinding]]:
    """Return the layers' bindings by group title."""

    def bind_layer_keys(
        on_key: Callable[[Frame, str, bool], object], names: tuple[str, ...], description: str
    ) -> KeyBinding:
        def post_key_event(key_index: int, is_pressed: bool) -> None:
            window.post_request(lambda frame: on_key(frame, names[key_index], is_pressed))

        return KeyBinding(names, description, post_key_event, hint=description)

    groups: dict[str, list[KeyBinding]] = defaultdict(list)
    for layer, _ in () if window.scene is None else window.scene.layers:
        on_key = partial(window.layers.call_layer, layer, layer.on_key)
        groups[_GROUP_BY_BUILT_IN_LAYER.get(type(layer), "Plug-ins")] += [
            bind_layer_keys(on_key, tuple(names.split("/")), description) for names, description in layer.keys.items()
        ]
    return groups


def _build_free_camera_bindings(camera: FreeCamera) -> list[KeyBinding]:
    def bind_axis(keys: str, description: str, axis: Axis, hint: str = "") -> KeyBinding:
        def set_input(key_index: int, is_pressed: bool) -> None:
            camera.set_input(axis, -1 if key_index == 0 else 1, is_pressed)

        return KeyBinding(tuple(keys.split()), description, set_input, hint)

    def set_fast(_: int, is_pressed: bool) -> None:
        camera.is_fast = is_pressed

    return [
        bind_axis("s w", "Back, forward", "forward", "Back, forward"),
        bind_axis("a d", "Left, right", "right", "Sideways"),
        bind_axis("q e", "Down, up", "up", "Down, up"),
        KeyBinding(("left shift",), "Faster", set_fast, "Faster"),
    ]


def _build_flight_bindings(window: Window, controller: FlightController) -> list[KeyBinding]:
    def bind_control(keys: str, description: str, control: str) -> KeyBinding:
        def post_key_event(key_index: int, is_pressed: bool) -> None:
            direction = -1 if key_index == 0 else 1
            window.post_request(lambda frame: controller.on_control_key(frame, control, direction, is_pressed))

        return KeyBinding(tuple(keys.split()), description, post_key_event)

    def post_call(action: Callable[..., object], *arguments: object) -> None:
        window.post_request(lambda _: action(*arguments))

    return [
        bind_control("d e", "Throttle", "throttle"),
        bind_control("down up", "Angle of attack", "alpha_deg"),
        bind_control("left right", "Bank", "bank_deg"),
        bind_key_pair("k l", "Flaps", partial(post_call, controller.move_flaps)),
        bind_press("w", "Wings level", partial(post_call, controller.set_control, "bank_deg", 0.0), hint="Wings level"),
        bind_press("a", "Autopilot", partial(post_call, controller.toggle_autopilot)),
        KeyBinding(("space",), "Fire", lambda _, is_pressed: post_call(controller.set_trigger, is_pressed), "Fire"),
        bind_press("r", "Reset the flight", partial(window.post_request, controller.reset_flight), hint="Reset"),
    ]


def _build_playback_bindings(playback: SeekableTransport) -> list[KeyBinding]:
    return [
        bind_press("space", "Pause, or play", playback.toggle_pause, hint="Pause"),
        bind_key_pair(
            "left right",
            f"Seek back, forward by {SKIP_S} s",
            lambda direction: playback.skip(direction * SKIP_S),
            "Seek",
        ),
        bind_key_pair("down up", "Slower, faster", playback.change_speed, "Speed"),
        bind_press(
            "home end", "Seek to the start, the end", partial(playback.seek, 0), partial(playback.seek, float("inf"))
        ),
    ]


def _build_view_bindings(window: Window) -> list[KeyBinding]:
    view_state = window.view_state
    is_map_shown = view_state.is_map_shown
    other_3d_mode: Mode = "cockpit" if view_state.last_3d_mode == "chase" else "chase"
    other_3d_name = view_state.first_person_name if other_3d_mode == "cockpit" else "Chase"
    return [
        bind_press(
            "tab",
            "Map, or 3D",
            partial(view_state.set_mode, view_state.last_3d_mode if is_map_shown else "map"),
            hint="3D" if is_map_shown else "Map",
        ),
        bind_press(
            "v",
            f"{view_state.first_person_name}, or chase",
            partial(view_state.set_mode, other_3d_mode),
            hint="" if is_map_shown else other_3d_name,
        ),
        bind_press(
            "c", "Free camera", partial(view_state.set_mode, "free"), hint="Free camera" if is_map_shown else ""
        ),
        bind_press(
            "s", "Attach to the selected entity", view_state.attach_to_selected, hint="Stealth" if is_map_shown else ""
        ),
        bind_key_pair(
            "[ ]",
            "Previous, next entity",
            window.cycle_selection,
            "Next entity" if view_state.piloted_key is None else "",
        ),
        bind_key_pair("- =", "Zoom out, in", lambda direction: window.zoom(_ZOOM_FACTOR**direction)),
        bind_press("escape", "Back, or deselect", view_state.handle_escape),
    ]


def _build_map_bindings(window: Window) -> list[KeyBinding]:
    view_state = window.view_state
    is_map_shown = view_state.is_map_shown
    pan_actions = (
        partial(window.pan, _PAN_STEP * right, _PAN_STEP * down) for right, down in ((1, 0), (-1, 0), (0, 1), (0, -1))
    )
    return [
        bind_press("left right up down", "Pan", *pan_actions),
        bind_press("z", "Fit all", view_state.enable_auto_fit, hint="Fit all" if is_map_shown else ""),
        bind_press("f", "Follow", view_state.toggle_follow, hint="Follow" if is_map_shown else ""),
        bind_press("/", "Search by marking", view_state.begin_search, hint="Search" if is_map_shown else ""),
        bind_press("d", "Ruler", view_state.toggle_ruler, hint="Ruler" if is_map_shown else ""),
        bind_press("x u", "Hide the selected, show all", view_state.hide_selected, view_state.show_all),
        bind_press("g", "See as each force", view_state.cycle_seen_as),
        bind_press("b t", "Labels, trails", partial(view_state.toggle, "labels"), partial(view_state.toggle, "trails")),
    ]


def _build_panel_bindings(window: Window) -> list[KeyBinding]:
    toggle = window.view_state.toggle
    return [
        *window.renderer.sidebar.build_bindings(),
        bind_press("o", "Dead reckoning", partial(toggle, "reckoning")),
        bind_press("n", "Network", partial(toggle, "network")),
        bind_press("i", "Inset map", partial(toggle, "inset")),
    ]


def _build_window_bindings(window: Window) -> list[KeyBinding]:
    view_state = window.view_state
    return [
        bind_press("y", "Metric, or nautical units", view_state.cycle_units),
        bind_press("f9", "MGRS, or UTM", view_state.cycle_coordinates),
        bind_press("f11", "Full screen", window.toggle_full_screen),
        bind_press("f12", "Save a screenshot", window.request_screenshot),
        bind_press("h", "Key help", partial(view_state.toggle, "keys"), hint="All keys"),
        bind_press("q", "Quit", window.request_exit, hint="Quit"),
    ]
