"""The window's main loop: opens the display, and runs the node in a second thread until either ends."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Protocol

import pygame

from ...components import Entity
from ...components.transforms import Visibility
from ...systems.terrain import terrain_of
from ..clock import sleep_until
from ..node import Node
from ..replay.seekable_transport import SeekableTransport
from ..signals import signal_guard
from .basemap import BaseMap
from .layers.soldier_renderer import SoldierLayer
from .layers.sound import BattlefieldSound
from .maps.symbols import render_window_icon
from .snapshot.producer import get_layers
from .window import Window
from .workers import WorkerGroup

_MIN_FRAME_S = 1 / 75
_SCENE_TIMEOUT_S = 1 / 40
# The node's thread releases the GIL in every large numpy call, and by default would wait 5 ms to reacquire it.
_SWITCH_INTERVAL_S = 1e-4


class Runnable(Protocol):
    """The object that the node's thread runs: a `Node`, or a `SeekableTransport` that drives one."""

    def run(self, duration_s: float | None = None) -> None:
        """Run until stopped, or for `duration_s`."""

    def stop(self) -> None:
        """Make `run` return. Called from another thread."""


@contextmanager
def open_display(size: tuple[int, int] = (1280, 720)) -> Iterator[None]:
    """Open pygame's display with `size` in pixels, and close it on exit. Raises OSError if that fails."""
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    os.environ.setdefault("SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS", "1")
    try:
        try:
            pygame.display.init()
            if pygame.display.get_driver() in {"offscreen", "dummy"} - {os.environ.get("SDL_VIDEODRIVER")}:
                raise pygame.error("the display does not answer")  # SDL has fallen back to an invisible driver
            if pygame.display.get_driver() == "x11":  # SDL would copy through OpenGL, which may be emulated there
                os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
            pygame.font.init()
            pygame.joystick.init()
            pygame.display.set_caption("disworld")
            pygame.display.set_icon(render_window_icon())
            pygame.display.set_mode(size, pygame.RESIZABLE)
        except pygame.error as error:
            raise OSError(f"no window can be opened ({error}); add --headless") from None
        yield
    finally:
        pygame.joystick.quit()
        pygame.display.quit()


@contextmanager
def open_window(
    node: Node, *, piloted: Entity | None, visibility: Visibility | None, playback: SeekableTransport | None
) -> Iterator[Window]:
    """Add the built-in layers that `node` lacks, open the display, and yield a `Window`, closed on exit."""
    for layer_class in (SoldierLayer, BattlefieldSound):
        if not any(isinstance(layer, layer_class) for layer in get_layers(node)):
            node.add(layer_class())
    workers = WorkerGroup()
    base_map = BaseMap(node.settings, terrain_of(node.settings), workers)  # reports a bad file before a window opens
    with open_display():
        window = Window(node, workers, piloted=piloted, visibility=visibility, playback=playback, base_map=base_map)
        with closing(window):
            yield window


def run_with_window(window: Window, node: Runnable, duration_s: float | None) -> None:
    """Run `node` in a new thread and `window` in this one, and re-raise any exception from the node's thread.

    The node's thread has always ended by the time this returns or raises, so the caller can close the node.
    """
    errors: list[BaseException] = []

    def run_node() -> None:
        try:
            node.run(duration_s)
        except BaseException as error:
            errors.append(error)

    window.renderer.view_3d.enable_background_loading(window.workers.create_worker("scenery"))
    thread = threading.Thread(target=run_node, name="node", daemon=True)
    previous_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        with signal_guard.defer_signals():
            thread.start()
        has_node_ended = False
        deadline_s = time.perf_counter()
        while window.is_open and not (has_node_ended or errors):
            has_node_ended = not thread.is_alive()  # one more frame is drawn, to show the node's final state
            # The rate is limited on average, so that the frames after a slow one can catch up with the node.
            deadline_s = max(deadline_s + _MIN_FRAME_S, time.perf_counter() - _MIN_FRAME_S)
            with signal_guard.defer_signals():  # otherwise Ctrl-C could leave a lock held that the node's thread needs
                window.run_frame(_SCENE_TIMEOUT_S)
            sleep_until(deadline_s)
    finally:
        with signal_guard.defer_signals():
            if thread.is_alive():
                node.stop()
                thread.join()
            sys.setswitchinterval(previous_interval_s)
    if errors:
        raise errors[0]
