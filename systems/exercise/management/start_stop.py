"""When a Start/Resume or Stop/Freeze takes effect, for the nodes that obey it and those that only observe it."""

from typing import TypeAlias

import numpy as np

from ....protocol.pdus.management import AnyStartResume, AnyStopFreeze
from ....protocol.timestamps import HOUR_S, to_seconds_past_hour

MAX_DEFERRED_REQUESTS = 64
MAX_DEFERRAL_S = 24 * HOUR_S

AnyStartStop: TypeAlias = AnyStartResume | AnyStopFreeze


def get_effective_utc(pdu: AnyStartStop) -> float:
    """Return the time at which `pdu` takes effect, in seconds since 1970. A past time means at once."""
    clock = pdu.real_world_time
    return clock.hour * HOUR_S + float(to_seconds_past_hour(np.array(clock.time_past_hour)))


class StartStopSchedule:
    """The requests whose real-world time has not come. `pending` has each with that time, the earliest first."""

    def __init__(self) -> None:
        self.pending: list[tuple[float, AnyStartStop]] = []

    def defer_request(self, pdu: AnyStartStop, utc_s: float) -> bool:
        """Add `pdu`, and return True, unless the schedule is full or `pdu` is over `MAX_DEFERRAL_S` after `utc_s`."""
        effective_utc = get_effective_utc(pdu)
        if effective_utc - utc_s > MAX_DEFERRAL_S or len(self.pending) >= MAX_DEFERRED_REQUESTS:
            return False
        self.pending.append((effective_utc, pdu))
        self.pending.sort(key=lambda entry: entry[0])
        return True

    def pop_due_requests(self, utc_s: float) -> list[AnyStartStop]:
        """Remove and return the requests that are due at `utc_s`, the earliest first."""
        due_requests = []
        while self.pending and self.pending[0][0] <= utc_s:
            due_requests.append(self.pending.pop(0)[1])
        return due_requests
