"""The hand-off between the node's thread and the window's: scenes go out, and requests come in."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from ....components import Frame
from ....systems import Phase, System
from ...node import Node
from ...replay.seekable_transport import SeekableTransport
from ..layer import Layer, LayerDispatcher
from ..workers import WorkerGroup
from .analysis import CaptureAnalyzer, LiveAnalyzer
from .column_cache import ColumnCache
from .dead_reckoning import DeadReckoningHistory
from .effects import EffectsHistory
from .entity_columns import EntityColumnSampler
from .equipment import EquipmentTracker
from .flight_controls import FlightController
from .management import ManagementMonitor
from .scene import Scene, gather_descriptions
from .traffic import TrafficMeter


def get_layers(node: Node) -> list[Layer[Any]]:
    """Return the systems of `node` that are layers."""
    return [system for system in node.systems if isinstance(system, Layer)]


class SceneProducer(System):
    """Builds a new `Scene` once the window has taken the previous one. The node never blocks on the window."""

    phase = Phase.PRESENT

    def __init__(
        self,
        node: Node,
        flight_controller: FlightController | None,
        playback: SeekableTransport | None,
        workers: WorkerGroup,
    ) -> None:
        self.layers = LayerDispatcher()
        self.requests: deque[Callable[[Frame], object]] = deque()
        self.visible_keys: list[int] = []
        self.articulated_keys: list[int] = []
        self.subject_key: int | None = None
        self.is_attached = True
        self._node = node
        self._flight_controller = flight_controller
        self._playback = playback
        self._seek_count = 0
        self._traffic_meter = node.add(TrafficMeter(node), critical=True)
        self.management_monitor = node.add(ManagementMonitor(node, playback), critical=True)
        worker = workers.create_worker("analysis")
        self._analyzer = node.add(CaptureAnalyzer(worker, playback) if playback else LiveAnalyzer(worker))
        self._equipment = EquipmentTracker()
        self._column_sampler = EntityColumnSampler()
        self._effects = EffectsHistory()
        self._dead_reckoning = DeadReckoningHistory()
        self._started_layers = get_layers(node)
        self._descriptions = ColumnCache(gather_descriptions)
        self._scene: Scene | None = None
        self._scene_ready = threading.Event()

    def process(self, frame: Frame) -> None:
        """Run the queued requests, record the histories, and build a scene if the previous one has been taken."""
        while self.requests:
            self.requests.popleft()(frame)
        if not self.is_attached:
            return
        if self._playback and self._playback.seek_count != self._seek_count:
            self._seek_count = self._playback.seek_count
            self._effects = EffectsHistory()
            self._dead_reckoning = DeadReckoningHistory()
            self._equipment = EquipmentTracker()
            self._column_sampler = EntityColumnSampler()
            self._traffic_meter.reset_rates()
        self._equipment.record_frame(frame)
        self._effects.record_frame(frame)
        self._dead_reckoning.record_frame(frame, self.subject_key)
        if not self._scene_ready.is_set():
            self._scene = self._build_scene(frame)
            self._scene_ready.set()

    def take_scene(self, timeout_s: float) -> Scene | None:
        """Return a new scene, or the previous one if none arrives within `timeout_s`. For the window's thread."""
        is_new = self._scene_ready.wait(timeout_s)
        scene = self._scene
        if is_new:
            self._scene_ready.clear()
        return scene

    def _build_scene(self, frame: Frame) -> Scene:
        scene = Scene(frame, self._descriptions.get_columns(frame), self.visible_keys, self.articulated_keys)
        scene.seek_count = self._seek_count
        scene.traffic = self._traffic_meter.latest
        scene.management = self.management_monitor.take_snapshot(frame)
        scene.effects = self._effects.take_snapshot(frame, self.visible_keys)
        scene.dead_reckoning = self._dead_reckoning.take_snapshot(frame)
        scene.analysis = self._analyzer.take_snapshot(frame)
        scene.equipment = self._equipment.take_snapshot(frame, self.subject_key)
        scene.listed_columns = self._column_sampler.sample_scene(frame, scene)
        scene.cockpit = self._flight_controller.take_snapshot() if self._flight_controller else None
        copies = [(layer, self.layers.call_layer(layer, layer.copy, frame)) for layer in self._started_layers]
        self._started_layers = get_layers(self._node)  # a layer added in this frame may not have been started yet
        scene.layers = [(layer, copied) for layer, copied in copies if layer not in self.layers.failed_layers]
        return scene
