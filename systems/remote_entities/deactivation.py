"""Detects entities that keep sending with the deactivated bit set, as some senders do that take it to mean active."""

import logging
import math
from collections import OrderedDict
from dataclasses import dataclass

from ...components import Settings
from ...protocol.bulk.keys import unpack_entity_id

log = logging.getLogger("disworld")

DEACTIVATION_ADVICE = (
    "Clear appearance bit 23 while an entity exists: 1 means deactivated, and receivers remove or ignore the entity."
)

_MAX_BURST_REPEATS = 10  # a sender may repeat a deactivation this often, in case of packet loss
_MAX_SLOW_REPEATS = 3  # or this often, over more than the timeout
_MAX_TRACKED_ENTITIES = 100_000


@dataclass(slots=True)
class _Run:
    """Consecutive deactivated states of one entity."""

    first_time: float
    last_time: float
    state_count: int = 0
    is_persistent: bool = False


class DeactivationDetector:
    """Tells entities that keep sending as deactivated from those that repeat their last PDU a few times."""

    def __init__(self, settings: Settings) -> None:
        self._timeout_s = settings.timeout
        self._max_gap_s = settings.timeout_at_rest
        self._runs: OrderedDict[int, _Run] = OrderedDict()

    def __len__(self) -> int:
        return len(self._runs)

    def record_deactivated(self, key: int, time: float) -> bool:
        """Count a deactivated state that arrived at `time`, in seconds, for an entity that was not active.

        Return True once in each run of such states: when the run becomes too long to be a repeated deactivation.
        """
        run = self._runs.pop(key, None)
        if run is None or time - run.last_time > self._max_gap_s:
            run = _Run(time, time)
        self._runs[key] = run
        if len(self._runs) > _MAX_TRACKED_ENTITIES:
            self._runs.popitem(last=False)
        run.last_time = time
        run.state_count += 1
        if run.is_persistent:
            return False
        if time - run.first_time > self._timeout_s:
            run.is_persistent = run.state_count > _MAX_SLOW_REPEATS
        else:
            run.is_persistent = run.state_count > _MAX_BURST_REPEATS
        return run.is_persistent

    def record_active(self, key: int) -> None:
        """End the entity's run of deactivated states, if it has one."""
        self._runs.pop(key, None)


class DeactivationWarning:
    """Logs the number of detected entities: a heartbeat after the first, whenever it has doubled, and at the end."""

    def __init__(self) -> None:
        self._entity_count = 0
        self._logged_count = 0
        self._example_key = 0
        self._due_time = math.inf

    def add_entity(self, key: int, due_time: float) -> None:
        """Count an entity. A warning that it causes waits until `due_time`, so that it includes the sender's others."""
        if not self._entity_count:
            self._example_key = key
        self._entity_count += 1
        if self._entity_count >= 2 * self._logged_count:
            self._due_time = min(self._due_time, due_time)

    def log_if_due(self, now: float) -> None:
        """Log the warning if it is due at `now`. With `now` infinite, log any count that has not been logged."""
        if now >= self._due_time and self._entity_count > self._logged_count:
            log.warning("%s. %s", describe_entities(self._entity_count, self._example_key), DEACTIVATION_ADVICE)
            self._logged_count = self._entity_count
            self._due_time = math.inf


def describe_entities(entity_count: int, example_key: int) -> str:
    """Return the sentence that reports `entity_count` detected entities."""
    if entity_count == 1:
        return f"1 entity keeps sending as deactivated: {unpack_entity_id(example_key)}"
    return f"{entity_count:,} entities keep sending as deactivated, such as {unpack_entity_id(example_key)}"
