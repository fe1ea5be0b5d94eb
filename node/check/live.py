"""Checks the traffic of a running node."""

import time

from ...components import Frame
from ...protocol import EntityType, siso
from ...protocol.bulk.datagrams import Datagrams
from ...systems import Phase, System
from ..node import Node
from ..recording import make_utc_tap
from .checker import ExerciseChecker
from .report import CheckReport

# Checking in batches is cheaper, but a large batch would delay the reading of the sockets.
_CHECK_INTERVAL_S = 0.25
_MAX_PENDING_DATAGRAMS = 2000


class LiveCheck(System):
    """Passes every datagram that `node` receives or sends to an `ExerciseChecker`."""

    phase = Phase.PRESENT

    def __init__(self, node: Node) -> None:
        self.checker = ExerciseChecker(node.settings, node.frame.pdu_types)
        self._node = node
        self._last_check_time = 0.0
        self._pending_batches: list[Datagrams] = []
        siso.get_type_path(EntityType())  # the tables take a while to load, and traffic should not wait for that
        node.transport.add_tap(make_utc_tap(node, lambda datagrams, sent: self._pending_batches.append(datagrams)))

    def process(self, frame: Frame) -> None:
        """Check the pending datagrams if the interval has passed, or if enough have accumulated."""
        if (
            frame.now >= self._last_check_time + _CHECK_INTERVAL_S
            or sum(batch.size for batch in self._pending_batches) >= _MAX_PENDING_DATAGRAMS
        ):
            self._last_check_time = frame.now
            self._check_pending()

    def finish_report(self) -> CheckReport:
        """Check the remaining datagrams, and return the report. Call it once."""
        self._check_pending()
        dropped = self._node.transport.collect_stats().dropped
        if dropped:
            self.checker.notes.append(f"{dropped:,} datagrams came too fast to be read, which may look like faults")
        return self.checker.finish_report(time.time() if self._node.transport.is_live else None)

    def _check_pending(self) -> None:
        batches = self._pending_batches
        self._pending_batches = []
        self.checker.add_datagrams(Datagrams.join(batches))
