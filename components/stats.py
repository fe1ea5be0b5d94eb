"""A node's counters: traffic, frames, and rejected and ignored input."""

import logging
from collections.abc import Sequence

from msgspec import Struct

log = logging.getLogger("disworld")


class Stats(Struct):
    """The counters behind `Node.stats` and `--stats`. The page "File formats" of the manual describes each key."""

    datagrams_in: int = 0
    bytes_in: int = 0
    pdus_in: int = 0
    datagrams_out: int = 0
    bytes_out: int = 0
    pdus_out: int = 0
    send_errors: int = 0
    entities: int = 0
    dropped: int = 0
    frames: int = 0
    overruns: int = 0
    rejected: dict[str, int] = {}
    ignored: dict[str, int] = {}

    def count_rejected(self, reason: str, message: str, count: int = 1) -> None:
        """Count invalid or refused input under `reason`. `message` is logged only the first time for each reason."""
        if reason not in self.rejected:
            log.warning("%s (more like it are counted as %s)", message, reason)
        self.rejected[reason] = self.rejected.get(reason, 0) + count

    def count_ignored(self, reason: str, count: int) -> None:
        """Count valid input that needed no action, such as an echo or an out-of-order update, under `reason`."""
        if count:
            self.ignored[reason] = self.ignored.get(reason, 0) + int(count)

    def count_sent(self, datagrams: Sequence[bytes], pdu_count: int) -> None:
        """Add `datagrams`, which hold `pdu_count` PDUs in all, to the output counters."""
        self.datagrams_out += len(datagrams)
        self.bytes_out += sum(map(len, datagrams))
        self.pdus_out += pdu_count
