"""The Node: a world, its systems and a transport, run frame by frame."""

import atexit
import logging
import math
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from ..components import Frame, Settings, Transport, World
from ..components.settings import to_string_list
from ..protocol import Pdu, PduTypes
from ..systems import (
    Coasting,
    Convergence,
    DeadReckon,
    EntityState,
    FlightIO,
    Inference,
    Pilot,
    Receiver,
    Sender,
    System,
)
from ..systems.entity_state import MAX_BURST_DATAGRAMS
from .background_reader import BackgroundReader
from .clock import ClockEvent, FrameClock
from .kernels import load_node_kernels
from .memory_limit import estimate_max_entities
from .plugins import find_plugins
from .scheduler import Scheduler
from .signals import signal_guard
from .transports import open_transport

if TYPE_CHECKING:
    from .async_frames import AsyncFrameIterator, RunSteps

S = TypeVar("S", bound=System)

log = logging.getLogger("disworld")

_INITIAL_SOURCE_COUNT = 1000  # datagrams whose addresses are recorded in case `get_arrivals` is called
_STOP_TIMEOUT_S = 5.0
_STOP_POLL_INTERVAL_S = 0.002
_DEACTIVATION_BURST_INTERVAL_S = 1 / 60
_ASYNC_RUN_MESSAGE = "the node is already running in run_async or iter_frames_async"


def _merge_settings(base: Settings | None, options: dict[str, Any]) -> Settings:
    """Return `base` overridden by `options`."""
    base_options = msgspec.structs.asdict(base) if base else {}
    return Settings.from_mapping(base_options | options)


def _fit_to_memory_limit(settings: Settings) -> Settings:
    """Return `settings` with a default `max_entities` reduced to fit in the memory that is still free."""
    entity_limit = estimate_max_entities()
    is_default_limit = settings.max_entities == Settings().max_entities
    if is_default_limit and entity_limit is not None and entity_limit < settings.max_entities:
        return msgspec.structs.replace(settings, max_entities=entity_limit)
    return settings


def _resume_recording_sources(transport: Transport) -> None:
    """Make `transport` record source addresses from now on, with a warning if it had stopped."""
    if not transport.needs_metadata:
        log.warning(
            "get_arrivals was first called after %d datagrams, so this frame's source addresses are 0.0.0.0:0; "
            "call it in every frame, or call node.record_sources() before the run",
            _INITIAL_SOURCE_COUNT,
        )
    transport.record_sources()


def _to_duration_s(duration_s: float | None) -> float:
    """Return `duration_s`, or infinity for None. Raise ValueError if it is negative or NaN."""
    if duration_s is None:
        return math.inf
    if not duration_s >= 0:
        raise ValueError(f"duration_s must be 0 or more, not {duration_s}")
    return duration_s


class Node:
    """A DIS node: a `World` of entities, the systems that update it, and a transport.

    Call `run` to run it, iterate over `frames` to act in each frame, or call `step` to supply the time yourself. Under
    asyncio, use `run_async` and `iter_frames_async`. Use the node as a context manager, or call `close`, so that other
    applications are told that its entities have left. While one thread runs the node, other threads may call only
    `stop` and `stats`.

    The first node after an installation takes some seconds to create, since it compiles the kernels.

    Args:
        settings: the base settings, which default to `Settings()`.
        transport: used instead of the sockets that the settings name. The node closes it.
        options: fields of `Settings`, which override `settings`.

    Attributes:
        settings: the effective settings. A default `max_entities` is reduced to fit the process's memory limit.
        transport: sends and receives the datagrams.
        world: the local and remote entities.
        frame: the `Frame` that every system is given. The same object is updated in each frame.
        spawn: a shortcut to `World.spawn`.
        spawn_many: a shortcut to `World.spawn_many`.
        get_components: a shortcut to `World.get_components`.
        snapshot: a shortcut to `World.snapshot`.

    Raises:
        ValueError: if a setting is unknown or invalid.
        PluginError: if a plug-in cannot be loaded.
        OSError: if the transport cannot be opened.
    """

    def __init__(
        self, settings: Settings | None = None, /, *, transport: Transport | None = None, **options: Any
    ) -> None:
        self.settings = _merge_settings(settings, options)
        plugins = find_plugins(to_string_list(self.settings.plugin))
        pdu_types = PduTypes(*plugins.pdu_types)
        plugin_systems = plugins.build_systems(self.settings.plugins)
        self.transport = transport or open_transport(self.settings)
        try:
            load_node_kernels()  # with the sockets open, so that they queue what arrives during a compilation
        except BaseException:
            self.transport.close()
            raise
        self.settings = _fit_to_memory_limit(self.settings)
        self.world = World(self.settings)
        self.frame = Frame(self.world, self.transport.stats, pdu_types)
        node_proxy = weakref.proxy(self)  # a reference cycle would delay freeing the node
        self.frame.get_node_stats = lambda: node_proxy.stats()
        self.transport.record_sources(_INITIAL_SOURCE_COUNT)
        self.frame.record_sources = partial(_resume_recording_sources, self.transport)
        self.spawn = self.world.spawn
        self.spawn_many = self.world.spawn_many
        self.get_components = self.world.get_components
        self.snapshot = self.world.snapshot
        self._clock = FrameClock(self.transport, self.world)
        self._scheduler = Scheduler(self.frame)
        self._pending_pdus: list[Pdu] = []
        self._reader: BackgroundReader | None = None  # during an asynchronous run
        self._is_in_frame = False
        self._is_stopping = False
        self._is_closed = False
        for system in (
            Receiver(self.transport),
            Coasting(),
            Pilot(),
            FlightIO(),
            Convergence(),
            DeadReckon(),
            Inference(),
            EntityState(paced=self.transport.is_live),
            Sender(self.transport, before_send=self._clock.exclude_startup_delay),
        ):
            self.add(system, critical=True)
        for plugin in plugin_systems:
            self.add(plugin)
        if self.transport.is_live:
            signal_guard.acquire()
            atexit.register(self._stop_and_close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_and_close()

    @property
    def systems(self) -> list[System]:
        """The systems, in the order in which they run."""
        return self._scheduler.systems

    def add(self, system: S, *, critical: bool = False) -> S:
        """Add `system` after the other systems of its phase, and return it.

        Under `run` and `frames`, an exception in a `critical` system propagates and ends the run. An exception in any
        other system is logged, and disables that system.

        Raises:
            TypeError: if `system` is not an instance of `System`.
            ValueError: if it has already been added, or its phase is invalid.
            RuntimeError: if the node is closed, or is running in another thread.
        """
        with self.world.lock_for_change():
            self.world.require_open()
            self._scheduler.add_system(system, critical=critical)
        return system

    def send(self, pdu: Pdu) -> None:
        """Queue a copy of `pdu`, which the next frame sends as `frame.send` does.

        Raises:
            EncodeError: if `pdu` cannot be encoded.
            RuntimeError: if the node is closed, or is running in another thread.
        """
        self.frame.encode_pdu(pdu)  # so that an encoding error is raised to the caller
        with self.world.lock_for_change():
            self.world.require_open()
            self._pending_pdus.append(deepcopy(pdu))  # the caller may change it, and send it again

    def step(self, now: float, *, catch_errors: bool = False) -> Frame:
        """Run one frame at time `now`, in seconds, and return it.

        Datagrams that are waiting on the sockets are treated as arriving at `now`. An exception in a plug-in propagates
        to the caller, unless `catch_errors` is true, which logs it and disables the plug-in as `run` does.

        Spawns and sets since the previous frame are valid at `now`.

        Raises:
            ValueError: if `now` is not finite, or is earlier than the previous frame.
            RuntimeError: if the node is closed, is in the middle of a frame, or is running in another thread.
        """
        previous_time = self._clock.last_frame_time
        if not math.isfinite(now) or (previous_time is not None and now < previous_time):
            raise ValueError(f"now must be finite and must not decrease, but {now} follows {previous_time}")
        if self._reader:
            raise RuntimeError(_ASYNC_RUN_MESSAGE)
        with signal_guard.defer_signals(), self.world.claim_thread(), self.world.activate_esper():
            self._clock.set_time(now)
            self._begin_frame(float(now), catch_errors=catch_errors)
            self._finish_frame(catch_errors=catch_errors)
            self._scheduler.deliver_events_to_caller()
        return self.frame

    def frames(self, duration_s: float | None = None) -> Iterator[Frame]:
        """Run the node as `run` does, and yield each frame between its PREDICT and PUBLISH phases.

        At that point every entity is up to date, and the caller's changes are published in the same frame. Leaving the
        loop finishes the current frame.

        Raises:
            ValueError: if `duration_s` is negative or NaN.
            RuntimeError: if the node is closed, is in the middle of a frame, or is running in another thread.
        """
        with closing(self._iter_run_steps(_to_duration_s(duration_s))) as steps:
            for step in steps:
                if isinstance(step, Frame):
                    yield step
                else:
                    self._clock.wait_until(step)

    def run(self, duration_s: float | None = None) -> None:
        """Run for `duration_s` seconds, or until `stop` is called or the transport's input ends.

        On a network the node runs in real time. Offline, or on a capture, it runs as fast as it can. An exception in a
        plug-in is logged, and disables that plug-in.

        Raises:
            ValueError: if `duration_s` is negative or NaN.
            RuntimeError: if the node is closed, is in the middle of a frame, or is running in another thread.
        """
        for _ in self.frames(duration_s):
            pass

    def iter_frames_async(self, duration_s: float | None = None) -> "AsyncFrameIterator":
        """Return the frames of `frames` for `async for`. The event loop runs other tasks between them.

        Those tasks may use the node, but not run it. A thread reads the transport meanwhile, and calls its taps.
        Cancelling the iterating task removes and deactivates the local entities, and leaves the node open.

        Cancellation includes `asyncio.timeout`, and Ctrl-C or SIGTERM under `asyncio.run`. It blocks the loop for up to
        20 ms, and 17 ms more for every 2,000 entities. Other tasks also run between the frames of an offline node. Any
        event loop works, since `add_reader` is not used.

        Raises:
            ValueError: if `duration_s` is negative or NaN.
            RuntimeError: from the iterator, if the node is closed or is already running.
        """
        from .async_frames import AsyncFrameIterator  # importing asyncio would slow the start of every command

        steps = self._iter_steps_with_reader(_to_duration_s(duration_s))
        return AsyncFrameIterator(steps, self._clock, self._deactivate_after_cancel)

    async def run_async(self, duration_s: float | None = None) -> None:
        """Run as `run` does, without blocking the event loop between frames. See `iter_frames_async`."""
        async for _ in self.iter_frames_async(duration_s):
            pass

    def record_sources(self) -> None:
        """Record the source address of each datagram that is read from now on, as a first `Frame.get_arrivals` does."""
        self.transport.record_sources()

    def stop(self) -> None:
        """End a run after the current frame. Any thread may call this.

        If the node is not running, its next run ends after one frame.
        """
        self._is_stopping = True

    def stats(self) -> dict[str, Any]:
        """Return the counters of `Stats` as a dict, with the run times of each system under "systems"."""
        stats = self.transport.collect_stats()
        stats.entities = self.world.entity_count
        return {**msgspec.to_builtins(stats), "systems": self._scheduler.get_system_stats()}

    def close(self) -> None:
        """Close the systems, send a deactivation for every local entity, and close the transport.

        Afterwards `spawn`, `send`, `add` and running raise RuntimeError. A second call does nothing. After `stop`, this
        waits up to 5 s for another thread's run to end, as the end of a `with` block or of the program does.

        Raises:
            RuntimeError: if another thread is running the node, and `stop` has not been called.
        """
        if self._is_closed:
            return
        if self._is_stopping:
            self._wait_for_other_thread()
        with self.world.claim_thread():
            self._shut_down()

    def _iter_run_steps(self, duration_s: float, reader: BackgroundReader | None = None) -> "RunSteps":
        """Run the node. Yield each frame after its PREDICT phase, and before it the deadline that the caller awaits."""
        if self._reader is not reader:
            raise RuntimeError(_ASYNC_RUN_MESSAGE)
        self.world.require_open()
        transport_lock: AbstractContextManager[object] = reader.lock if reader else nullcontext()
        with self.world.claim_thread():
            try:
                for event, time_s in self._clock.iter_events(duration_s):
                    if self._is_closed:  # by another task, during the wait
                        return
                    if event is ClockEvent.WAIT:
                        yield time_s
                        continue
                    try:
                        with signal_guard.defer_signals(), transport_lock, self.world.activate_esper():
                            self._begin_frame(time_s, catch_errors=True)
                            self._scheduler.deliver_events_to_caller()
                        yield self.frame
                    finally:
                        if self._is_in_frame:
                            # Another thread may have resumed or closed this generator.
                            self.world.take_over_thread_claim()
                            with signal_guard.defer_signals(), transport_lock, self.world.activate_esper():
                                self._finish_frame(catch_errors=True)
                    if self._is_stopping or self._is_closed:
                        return
            finally:
                self._is_stopping = False

    def _iter_steps_with_reader(self, duration_s: float) -> "RunSteps":
        """Yield the steps of `_iter_run_steps`, while a thread reads the transport."""
        if self._reader:
            raise RuntimeError(_ASYNC_RUN_MESSAGE)
        if self._is_in_frame:
            raise RuntimeError("the node is in the middle of a frame")
        reader = BackgroundReader(self.transport)
        with self.world.claim_thread(), closing(self._iter_run_steps(duration_s, reader)) as steps:
            self._reader = reader
            try:
                first_deadline = next(steps)  # this starts the clock, which the reader needs
                reader.start()
                yield first_deadline
                for step in steps:
                    reader.raise_if_failed()
                    yield step
            finally:
                reader.stop()
                self._reader = None

    def _deactivate_after_cancel(self) -> None:
        if not self._is_closed:
            with signal_guard.defer_signals(), self.world.claim_thread():
                self._deactivate_local_entities()

    def _stop_and_close(self) -> None:
        """Close the node even if another thread is running it, at the end of `with` or of the program."""
        self._wait_for_other_thread()
        self.close()

    def _wait_for_other_thread(self) -> None:
        """Stop any run in another thread. After `_STOP_TIMEOUT_S`, revoke that thread's claim on the world."""
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        while self.world.is_running_in_other_thread() and time.monotonic() < deadline:
            self.stop()
            time.sleep(_STOP_POLL_INTERVAL_S)
        if self.world.is_running_in_other_thread():
            self.world.revoke_thread_claim()

    def _shut_down(self) -> None:
        self._is_closed = True
        self._is_in_frame = False
        try:
            with signal_guard.defer_signals():
                if self._reader:
                    self._reader.stop()
                with self.world.activate_esper():
                    self._scheduler.close()
                self._deactivate_local_entities()
        finally:
            self.world.is_closed = True
            try:
                self.transport.close()
            finally:
                if self.transport.is_live:
                    signal_guard.release()
                    atexit.unregister(self._stop_and_close)

    def _begin_frame(self, now: float, *, catch_errors: bool) -> None:
        """Advance the frame to `now`, and run the phases from RECEIVE to PREDICT."""
        if self._is_closed:
            raise RuntimeError("the node is closed")
        if self._is_in_frame:
            raise RuntimeError("the node is in the middle of a frame")
        frame = self.frame
        previous_time = self._clock.last_frame_time
        frame.now = now
        frame.dt = 0.0 if previous_time is None else now - previous_time
        frame.utc = self._clock.to_utc(now)
        frame.timestamp_origin_s = self._clock.timestamp_at_zero_s
        self._clock.last_frame_time = now
        self._is_in_frame = True
        frame.stats.frames += 1
        try:
            self._scheduler.run_update_phases(catch_errors=catch_errors)
        except BaseException:
            self._is_in_frame = False
            raise

    def _finish_frame(self, *, catch_errors: bool) -> None:
        """Run the phases from PUBLISH to PRESENT."""
        try:
            if self._pending_pdus:
                self._queue_pending_pdus()
            self.world.sync_esper_deletions()
            self._scheduler.run_output_phases(catch_errors=catch_errors)
        finally:
            self._is_in_frame = False

    def _queue_pending_pdus(self) -> None:
        pdus = self._pending_pdus
        self._pending_pdus = []
        for pdu in pdus:
            self.frame.send(pdu)

    def _deactivate_local_entities(self) -> None:
        """Remove all local entities and send their deactivations, in bursts if the transport is live."""
        self._queue_pending_pdus()
        local = self.world.local
        published_mask = local.get_published_mask()
        if not published_mask.all():
            self.world.remove(local.columns((~published_mask).nonzero()[0]).entities)
        while True:
            self.world.remove(local.entities[-MAX_BURST_DATAGRAMS:] if self.transport.is_live else local.entities)
            with self.world.activate_esper():
                self._scheduler.run_shutdown_phases()
            if not len(local):
                return
            time.sleep(_DEACTIVATION_BURST_INTERVAL_S)
