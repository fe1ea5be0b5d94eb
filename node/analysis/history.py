"""The results of a `HistoryBuilder`: the events and each side's counts over time, which any thread can read."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...protocol.arrays import Array, Floats
from .events import EventKind, LogEvent
from .model import SIDES


class SideCounter(NamedTuple):
    """A count for each of `SIDES`, as a step function. Row i of `counts` applies after the first i of `times_s`."""

    times_s: Floats = np.zeros(0)
    counts: Array = np.zeros((1, len(SIDES)), np.int64)

    def add_changes(self, times_s: ArrayLike, side_indices: ArrayLike, changes: ArrayLike = 1) -> Self:
        """Return a counter that starts with this one's last counts, and has a step at each of `times_s`."""
        times_s = np.asarray(times_s, float)
        order = times_s.argsort(kind="stable")
        steps = np.zeros((len(order), len(SIDES)), np.int64)
        steps[np.arange(len(order)), np.asarray(side_indices, np.intp)] = changes
        return self._replace(times_s=times_s[order], counts=np.vstack([self.counts[-1:], steps[order]]).cumsum(axis=0))

    def get_counts(self, time_s: float) -> list[int]:
        """Return the count of each side at `time_s`."""
        counts: list[int] = self.counts[self.times_s.searchsorted(time_s, "right")].tolist()
        return counts


class SideStatus(NamedTuple):
    """One side at a time. `strength` is as in `StrengthSample`, and the other counts are as in `SideTotal`."""

    side: str
    strength: int
    losses: int
    kills: int
    shots: int


class ForceHistory(NamedTuple):
    """The counters of the fields of `SideStatus`."""

    strength: SideCounter = SideCounter()
    losses: SideCounter = SideCounter()
    kills: SideCounter = SideCounter()
    shots: SideCounter = SideCounter()

    def get_statuses(self, time_s: float) -> list[SideStatus]:
        """Return the status of each of `SIDES` at `time_s`."""
        return list(map(SideStatus, SIDES, *(counter.get_counts(time_s) for counter in self)))


class EventList:
    """`events` in order of time, with their `times_s` as an array."""

    def __init__(self, events: Iterable[LogEvent] = ()) -> None:
        get_time = attrgetter("time_s")
        self.events: Sequence[LogEvent] = sorted(events, key=get_time)
        self.times_s: Floats = np.fromiter(map(get_time, self.events), float, len(self.events))

    def count_until(self, time_s: float) -> int:
        """Return the number of events whose time is at most `time_s`."""
        return int(self.times_s.searchsorted(time_s, "right"))

    def find_index(self, event: LogEvent) -> int:
        """Return the index of `event`, or if it is absent, that of the first event that is not earlier."""
        start = int(self.times_s.searchsorted(event.time_s))
        simultaneous = self.events[start : self.count_until(event.time_s)]
        return start + simultaneous.index(event) if event in simultaneous else start

    def select_kinds(self, kinds: frozenset[EventKind]) -> "EventList":
        """Return a list of the events of `kinds`."""
        return self if len(kinds) == len(EventKind) else EventList(e for e in self.events if e.kind in kinds)


class History(NamedTuple):
    """The counts and the events of an exercise. `kills` is the part of `log` that has that kind."""

    forces: ForceHistory = ForceHistory()
    log: EventList = EventList()
    kills: EventList = EventList()
