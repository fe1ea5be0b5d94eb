"""Plug-in layers, and the two threads that they run in."""

import os
import re
import subprocess
import sys
import threading
from typing import ClassVar
from unittest.mock import patch

import numpy as np
import pytest

from disworld.components import Controls, Properties, State
from disworld.node import Node
from disworld.node.window import Layer, show
from disworld.node.window.view3d.meshes import build_box
from disworld.systems import System
from support.captures import pack_eastward_state
from support.commands import HEADLESS_ENV, run_disworld
from support.display import open_window_harness
from support.ports import allocate_port
from support.prerequisites import ROOT
from support.waiting import wait_until

PINK = (255, 0, 128)


def find_pink_pixels(harness):
    red, green, blue = harness.read_pixels().transpose(2, 0, 1)
    return np.argwhere((red > 100) & (green < 10) & (blue > 40))


class Beacon(Layer):
    keys: ClassVar = {"e/j": "Signal"}

    def __init__(self, entity):
        self.entity = entity
        self.pressed = []
        self.eyes = None
        self.mesh = None
        self.raised_m = None

    def copy(self, frame):
        return np.array([self.entity[State].location_ecef_m]).T

    def on_key(self, frame, name, down):
        self.pressed.append((name, down))

    def draw_map(self, view, chart, copied):
        view.canvas.draw_disc(chart.project(copied)[0][0], 30 * (view.mode == "map"), PINK)

    def model(self, view, key, copied):
        return self.mesh

    def eye(self, key, copied):
        return self.raised_m and (copied[:, 0] + (self.raised_m, 0, 0), np.array([1.0, 0, 0, 0]))

    def present(self, view, copied):
        self.eyes = view.eyes


def test_a_layer_draws_replaces_a_model_binds_keys_and_sets_the_eye_pose(screen):
    node = Node(offline=True)
    plane = node.spawn(Properties.load(), Controls())
    beacon = node.add(Beacon(plane))
    with open_window_harness(node, screen, piloted=plane) as harness:
        assert beacon.eyes == plane.key
        screen.press_keys("e", "j")
        harness.run_until(lambda: len(beacon.pressed) == 4)
        assert beacon.pressed == [("e", True), ("e", False), ("j", True), ("j", False)]
        assert plane[Controls].throttle == 0
        beacon.raised_m = 25
        harness.flush_frames()
        assert harness.window.view.camera.alt_m == pytest.approx(25)

        harness.view_state.set_mode("chase")
        harness.flush_frames()
        assert (beacon.eyes, len(find_pink_pixels(harness))) == (None, 0)
        beacon.mesh = build_box((-1, 1), (-1, 1), (-2, 0), PINK)
        harness.flush_frames()
        assert len(find_pink_pixels(harness)) > 5000
        harness.view_state.set_mode("map")
        harness.flush_frames()
        disc = find_pink_pixels(harness)  # of which the entity's symbol and label cover a part
        assert (disc.min(axis=0) + disc.max(axis=0)) / 2 == pytest.approx(harness.get_entity_pixel(plane.key), abs=1.5)


@pytest.mark.parametrize("method", ["copy", "draw_3d", "model"])
def test_a_layer_that_raises_is_logged_once_and_disabled(method, caplog):
    node = Node(offline=True)
    plane = node.spawn()
    node.add(type("Faulty", (Layer,), {method: lambda *_: 1 / 0})())
    beacon = node.add(Beacon(plane))
    with open_window_harness(node, size=(640, 360), piloted=plane) as harness:
        harness.flush_frames()
    assert [record.getMessage() for record in caplog.records] == [
        "the plug-in Faulty failed, and its layer is switched off"
    ]
    assert beacon.eyes == plane.key


@pytest.fixture
def dummy_display():
    with patch.dict(os.environ, {"SDL_VIDEODRIVER": "dummy"}):
        yield


def test_a_blocked_window_delays_no_heartbeat_and_loses_no_packet(dummy_display):
    port = allocate_port()
    pdu_count = 300

    class BlockingLayer(Layer):
        def present(self, view, copied):
            if threading.current_thread() is threading.main_thread() and not stats.pdus_in:
                before = stats.pdus_out
                for number in range(1, pdu_count + 1):
                    peer.transport.send([pack_eastward_state(number, 0)])
                wait_until(lambda: stats.pdus_in == pdu_count and stats.pdus_out > before + 5)
                node.stop()

    with (
        Node(listen=f"127.0.0.1:{port}", to=f"127.0.0.1:{allocate_port()}", heartbeat=0.05, id="5:5") as node,
        Node(listen=f"127.0.0.1:{allocate_port()}", to=f"127.0.0.1:{port}") as peer,
    ):
        stats = node.frame.stats
        node.spawn()
        node.add(BlockingLayer())
        show(node, 60)
        assert len(node.world) == pdu_count + 1


def test_a_node_that_ends_before_the_windows_first_frame_is_still_drawn(dummy_display):
    start = threading.Thread.start
    modes = []

    class ModeRecorder(Layer):
        def present(self, view, copied):
            modes.append(view.mode)

    def start_and_await_node(thread):
        start(thread)
        if thread.name == "node":
            thread.join()

    with Node(offline=True) as node, patch("threading.Thread.start", start_and_await_node):
        node.add(ModeRecorder())
        show(node, 0)
    assert modes == ["map"]


def test_an_error_in_the_nodes_thread_reaches_the_caller(dummy_display):
    with Node(offline=True) as node, pytest.raises(ZeroDivisionError):
        node.add(type("Faulty", (System,), {"process": lambda *_: 1 / 0})(), critical=True)
        show(node)


def test_an_error_in_the_windows_thread_ends_the_nodes(dummy_display):
    threads = threading.enumerate()
    interval = sys.getswitchinterval()
    failing_toolbar = patch("disworld.node.window.panels.bars.Toolbars.draw_top", side_effect=ZeroDivisionError)
    with Node(offline=True) as node, failing_toolbar, pytest.raises(ZeroDivisionError):
        show(node)
    assert "node" not in {thread.name for thread in threading.enumerate()} and sys.getswitchinterval() == interval
    wait_until(lambda: set(threading.enumerate()) <= set(threads))


def test_require_display_imports_pygame_in_advance():
    code = "import sys, disworld.node.window as w; w.require_display(); sys.exit('pygame' not in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=HEADLESS_ENV | {"SDL_VIDEODRIVER": "dummy"}, check=True)


def test_a_layer_can_be_written_without_importing_pygame():
    code = "import sys, disworld.node.window as w; w.Layer(); w.has_display(); sys.exit('pygame' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=HEADLESS_ENV).returncode == 0


def test_the_manuals_layer_runs_as_a_plugin(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/window.md").read_text(), re.DOTALL)
    plugin = tmp_path / "rings.py"
    plugin.write_text(next(code for code in examples if "(Layer)" in code))
    with plugin.open("a") as file:
        file.write("\n    def present(self, view, copied):\n        print(view.mode, copied.shape)\n")
    network = "--listen", f"127.0.0.1:{allocate_port()}", "--to", f"127.0.0.1:{allocate_port()}"
    result = run_disworld(
        "fly", *network, "--plugin", plugin, "--duration", 0, env=HEADLESS_ENV | {"SDL_VIDEODRIVER": "dummy"}
    )
    assert "cockpit (3, 1)" in result.stdout
    assert "failed" not in result.stderr


def test_a_layer_that_is_added_later_starts_before_it_is_copied(caplog):
    class LateLayer(Layer):
        def start(self, frame):
            self.start_time = frame.now

        def copy(self, frame):
            return self.start_time

    node = Node(offline=True)
    with open_window_harness(node, size=(640, 360)) as harness:
        layer = node.add(LateLayer())
        harness.flush_frames()
        assert harness.window.scene.layers == [(layer, layer.start_time)]
    assert not caplog.records
