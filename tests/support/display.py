"""A private X display with real key and pointer events, and a harness that steps a node and its window."""

import os
import subprocess
from contextlib import closing, contextmanager
from unittest.mock import patch

from .commands import HEADLESS_ENV
from .prerequisites import require_program
from .waiting import wait_until


class XDisplay:
    """An X display. A program run with `env` opens its window there."""

    def __init__(self, name):
        self.name = name
        self.env = HEADLESS_ENV | {"DISPLAY": name}
        self._window_id = None

    def run_xdotool(self, *arguments, check=True):
        command = [require_program("xdotool"), *map(str, arguments)]
        return subprocess.run(command, env=self.env, check=check, capture_output=True, text=True).stdout

    def focus_window(self):
        """Wait for the window, and give it the keyboard focus, as a window manager would."""

        def try_focus():
            found = self.run_xdotool("search", "--onlyvisible", "--class", ".", check=False).split()
            return found and self.run_xdotool("windowfocus", found[0], "getwindowfocus", "-f", check=False).strip()

        self._window_id = wait_until(try_focus)

    def press_keys(self, *names):
        self.run_xdotool("key", "--delay", 16, *names)  # any closer, and SDL takes the same key twice for auto-repeat

    @contextmanager
    def press_and_hold(self, name):
        self.run_xdotool("keydown", name)
        try:
            yield
        finally:
            self.run_xdotool("keyup", name)

    def move_pointer(self, position, *extra_arguments):
        self.run_xdotool(
            "mousemove", "--window", self._window_id, round(position[0]), round(position[1]), *extra_arguments
        )

    def click(self, position, button=1):
        self.move_pointer(position, "click", "--delay", 0, button)

    def drag(self, start, end):
        self.move_pointer(start, "mousedown", 1)
        self.move_pointer(end, "mouseup", 1)

    def resize_window(self, width, height):
        self.run_xdotool("windowmove", self._window_id, 0, 0, "windowsize", self._window_id, width, height)


@contextmanager
def start_xvfb():
    command = [
        require_program("Xvfb"),
        "-displayfd",
        "1",
        "-screen",
        "0",
        "1920x1080x24",
        "-nolisten",
        "tcp",
        "-noreset",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield XDisplay(f":{int(server.stdout.readline())}")
        finally:
            server.terminate()


class WindowHarness:
    """Steps a node and its window in turn, in one thread."""

    def __init__(self, node, window):
        self.node = node
        self.window = window
        self.view_state = window.view_state
        self.draw()

    def step(self, seconds=1 / 60):
        if self.window.playback:
            self.window.playback.advance(seconds)
        else:
            self.node.step(self.node.frame.now + seconds)

    def draw(self, seconds=1 / 60):
        self.step(seconds)
        self.window.run_frame(0)

    def flush_frames(self):
        """Draw enough frames for the window's requests to the node to show in the last."""
        for _ in range(3):
            self.draw()

    def run(self, seconds, step_s=0.1):
        """Step for `seconds`, drawing once a second."""
        for number in range(round(seconds / step_s)):
            if number % round(1 / step_s):
                self.step(step_s)
            else:
                self.draw(step_s)
        self.flush_frames()

    def run_until(self, condition, step_s=1 / 60):
        wait_until(condition, lambda: self.draw(step_s))
        self.flush_frames()

    def get_region_rect(self, name):
        """Return the pixel rectangle of the hit region `name`, such as a button."""
        canvas = self.window.canvas
        return canvas.to_pixel_rect(next(region.rect for region in reversed(canvas.hit_regions) if region.name == name))

    def get_entity_pixel(self, key):
        """Return the pixel of an entity on the map."""
        scene = self.window.scene
        screen, _ = self.view_state.chart.project(scene.location_ecef_m[:, [scene.find_row(key)]])
        return screen[0] * self.window.canvas.scale

    def read_pixels(self):
        """Return the frame as an array of (x, y, colour)."""
        import pygame

        return pygame.surfarray.array3d(self.window.canvas.surface).astype(int)


@contextmanager
def open_window_harness(node, screen=None, size=(1280, 720), **options):
    """Yield a harness for the node's window, on `screen` or else on SDL's dummy driver."""
    display = screen.env if screen else HEADLESS_ENV | {"SDL_VIDEODRIVER": "dummy"}
    with patch.dict(os.environ, display | {"PYGAME_HIDE_SUPPORT_PROMPT": "1"}, clear=True), node:
        from disworld.node.window.running import open_display
        from disworld.node.window.window import Window
        from disworld.node.window.workers import WorkerGroup

        with open_display(size), closing(Window(node, WorkerGroup(), **options)) as window:
            harness = WindowHarness(node, window)
            if screen:
                screen.focus_window()
                harness.flush_frames()
            yield harness


def record_texts(harness):
    """Draw a frame with no cached pixels, and return the set of its texts."""
    from disworld.node.window.drawing.canvas import Canvas, _render_overlay
    from disworld.node.window.drawing.surface_cache import SurfaceCache

    _render_overlay.cache_clear()
    with (
        patch.object(Canvas, "draw_text", autospec=True, side_effect=Canvas.draw_text) as draw_text,
        patch.object(SurfaceCache, "draw", lambda _, canvas, rect, cache_key, paint: paint()),
    ):
        harness.draw()
    return {call.args[1] for call in draw_text.call_args_list}
