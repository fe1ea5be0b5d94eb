"""The graphical window: the map and the 3D views. Importing this package does not import pygame."""

import os
import sys
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...components import Entity
from ...protocol import EntityType, siso
from ..node import Node
from .layer import Layer, Mode, View

if TYPE_CHECKING:
    from ...components.transforms import Visibility
    from ..replay.seekable_transport import SeekableTransport

__all__ = ["Layer", "View", "has_display", "require_display", "show"]


def has_display() -> bool:
    """Return whether a display is configured. Only on Linux does that depend on environment variables."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))


def require_display() -> None:
    """Check that there is a display, and load pygame, the window's modules and the SISO tables.

    Call it before creating the node, or datagrams accumulate unread while they load. Raises OSError if there is no
    display.
    """
    if not has_display():
        raise OSError("there is no display to open a window on; add --headless")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    warnings.filterwarnings("ignore", module="pygame.pkgdata")  # pygame's own use of pkg_resources is deprecated
    from . import running  # noqa: F401 (imports pygame, which a headless run must not load)

    siso.type_name(EntityType(kind=1))  # loads the SISO tables


def show(
    node: Node,
    duration_s: float | None = None,
    *,
    piloted: Entity | None = None,
    mode: Mode | None = None,
    panels: Iterable[str] = (),
    visibility: "Visibility | None" = None,
    playback: "SeekableTransport | None" = None,
) -> None:
    """Run `node` with a window, until the window is closed or `duration_s` has elapsed. Call it from the main thread.

    The window opens on the map, or in the cockpit view of `piloted`, which the keys fly if it has `Controls`. `mode`
    selects another initial view, and `panels` opens any of "reckoning" and "network". `visibility` is the initial
    entity filter, and `playback` is the node's transport if it plays a capture. Raises OSError if no window can be
    opened.
    """
    require_display()
    from .running import open_window, run_with_window  # imports pygame

    with open_window(node, piloted=piloted, visibility=visibility, playback=playback) as window:
        window.view_state.set_mode(mode or window.view_state.mode)
        window.view_state.toggles.update(panels)
        run_with_window(window, playback or node, duration_s)
