"""The cyclic scheduler: runs every system once a frame, phase by phase."""

import logging
from bisect import insort
from collections import Counter
from dataclasses import dataclass
from time import perf_counter

from ..components import Frame
from ..systems import Phase, System

log = logging.getLogger("disworld")


@dataclass(eq=False, slots=True)
class _SystemEntry:
    """A system, with its scheduling state and run times."""

    system: System
    phase: Phase
    critical: bool
    event_cursor: int  # the index in the event log of the first event that the system has not seen
    is_started: bool = False
    is_disabled: bool = False
    run_count: int = 0
    total_s: float = 0.0
    max_s: float = 0.0

    @property
    def name(self) -> str:
        return type(self.system).__name__


class Scheduler:
    """Runs the systems of a node in phase order, and within a phase in the order in which they were added.

    It calls `System.start` before a system's first `process`, and measures each system's run time. It keeps a cursor
    into the event log for each system, so that each sees every event once, whatever its phase. A non-critical system
    that raises an exception can be disabled while the others continue.

    The methods that call systems must be called inside `World.activate_esper`. Their `catch_errors` says whether an
    exception in a non-critical system is logged and disables it, or propagates.

    Args:
        frame: the `Frame` that is passed to every system.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._entries: list[_SystemEntry] = []
        # The enabled entries. These are replaced and not modified, since a system may add another while they are run.
        self._update_entries: list[_SystemEntry] = []
        self._output_entries: list[_SystemEntry] = []
        self._caller_event_cursor = 0  # as `event_cursor`, for the caller of `Node.step` or `Node.frames`
        self._min_event_cursor = 0  # the events before it have been discarded

    @property
    def systems(self) -> list[System]:
        """The systems, including disabled ones, in the order in which they run."""
        return [entry.system for entry in self._entries]

    def add_system(self, system: System, *, critical: bool = False) -> None:
        """Add `system` after the other systems of its phase, and register its PDU types.

        A `critical` system is never disabled: its exceptions always propagate.

        Raises:
            TypeError: if `system` is not an instance of `System`.
            ValueError: if it has already been added, or its phase is invalid.
        """
        if not isinstance(system, System):
            hint = f"; write {system.__name__}()" if isinstance(system, type) else ""
            raise TypeError(f"{system!r} is not an instance of disworld.systems.System{hint}")
        if any(entry.system is system for entry in self._entries):
            raise ValueError(f"this {type(system).__name__} has already been added")
        if system.phase not in list(Phase):
            phases = ", ".join(f"Phase.{phase.name}" for phase in Phase)
            raise ValueError(f"the phase of {type(system).__name__} must be one of {phases}, not {system.phase!r}")
        for pdu_type in system.pdu_types:
            self._frame.pdu_types.add(pdu_type)
        new_entry = _SystemEntry(system, Phase(system.phase), critical, event_cursor=0)
        entries = self._entries.copy()  # another thread may be in `get_system_stats`
        insort(entries, new_entry, key=lambda entry: entry.phase)
        self._entries = entries
        self._select_enabled_entries()

    def run_update_phases(self, *, catch_errors: bool) -> None:
        """Run the enabled systems of the phases from RECEIVE to PREDICT."""
        self._run_systems(self._update_entries, catch_errors)

    def run_output_phases(self, *, catch_errors: bool) -> None:
        """Run the enabled systems of the phases from PUBLISH to PRESENT."""
        self._run_systems(self._output_entries, catch_errors)

    def run_shutdown_phases(self) -> None:
        """Run the critical systems of PUBLISH and SEND, which send the deactivations."""
        entries = [entry for entry in self._output_entries if entry.critical and entry.phase <= Phase.SEND]
        self._run_systems(entries, catch_errors=False)

    def deliver_events_to_caller(self) -> None:
        """Expose the new events to the caller of `Node.step` or `Node.frames`, and drop those that all have read."""
        cursor = self._caller_event_cursor
        if cursor > self._min_event_cursor:
            system_cursors = [entry.event_cursor for entry in self._entries if not entry.is_disabled]
            self._min_event_cursor = min(cursor, *system_cursors)
            self._frame.discard_events(self._min_event_cursor)
        self._caller_event_cursor = self._frame.deliver_events(cursor)

    def close(self) -> None:
        """Call `close` on every started system, in reverse order. Errors of non-critical systems are logged."""
        for entry in reversed(self._entries):
            if entry.is_started:
                try:
                    entry.system.close(self._frame)
                except Exception:
                    if entry.critical:
                        raise
                    self._disable_failed_system(entry)

    def get_system_stats(self) -> dict[str, dict[str, float | bool]]:
        """Return the run times of each system by class name. Further instances are `Name#2`, `Name#3` and so on."""
        stats: dict[str, dict[str, float | bool]] = {}
        instance_counts: Counter[str] = Counter()
        for entry in self._entries:
            instance_counts[entry.name] += 1
            instance_number = instance_counts[entry.name]
            key = entry.name if instance_number == 1 else f"{entry.name}#{instance_number}"
            stats[key] = {
                "mean_ms": 1e3 * entry.total_s / max(entry.run_count, 1),
                "worst_ms": 1e3 * entry.max_s,
                "total_s": entry.total_s,
                "switched_off": entry.is_disabled,
            }
        return stats

    def _run_systems(self, entries: list[_SystemEntry], catch_errors: bool) -> None:
        frame = self._frame
        world = frame.world
        start_time = perf_counter()
        for entry in entries:
            if world.is_closed:  # by an earlier system of this frame
                return
            entry.event_cursor = frame.deliver_events(entry.event_cursor)
            try:
                if not entry.is_started:
                    entry.system.start(frame)
                    entry.is_started = True
                entry.system.process(frame)
            except Exception:
                if entry.critical or not catch_errors:
                    raise
                self._disable_failed_system(entry)
            end_time = perf_counter()
            duration_s = end_time - start_time
            start_time = end_time
            entry.run_count += 1
            entry.total_s += duration_s
            if duration_s > entry.max_s:
                entry.max_s = duration_s

    def _disable_failed_system(self, entry: _SystemEntry) -> None:
        """Disable `entry`, and log the exception that is being handled."""
        entry.is_disabled = True
        self._select_enabled_entries()
        log.exception("the system %s failed and was disabled", entry.name)

    def _select_enabled_entries(self) -> None:
        enabled = [entry for entry in self._entries if not entry.is_disabled]
        self._update_entries = [entry for entry in enabled if entry.phase < Phase.PUBLISH]
        self._output_entries = [entry for entry in enabled if entry.phase >= Phase.PUBLISH]
