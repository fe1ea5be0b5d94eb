"""Feeds a node from a capture file, on the capture's own clock and as fast as the node can go."""

from collections.abc import Callable, Iterator
from os import PathLike

from ...components import Transport
from ...protocol.bulk.datagrams import NO_DATAGRAMS, Datagrams
from ...protocol.capture import Timeline, read_batches


class CaptureTransport(Transport):
    """Reads the capture at `path`, and discards what the node sends.

    The node's clock is 0 at the first datagram, and `Node.run` ends after the last. `progress` is passed to
    `read_batches`.
    """

    def __init__(self, path: str | PathLike[str], *, progress: Callable[[int], object] | None = None) -> None:
        super().__init__()
        self._path = path
        self._batches = read_batches(path, progress=progress)
        self._timeline = Timeline()
        self._pending = self._read_next_batch()
        self.utc_at_zero = self._timeline.start_utc or 0.0
        self.idle_until = 0.0

    def describe(self) -> str:
        """Return a description that names the capture file."""
        return f"reading {self._path}"

    def collect(self, now: float) -> Iterator[Datagrams]:
        """Yield the datagrams that were captured up to `now`."""
        while self._pending.size and self.idle_until <= now and self.has_capacity:
            due_count = int(self._pending.times.searchsorted(now, "right"))
            due_datagrams = self._pending.select(slice(due_count))
            remaining = self._pending.select(slice(due_count, None))
            self._pending = remaining if remaining.size else self._read_next_batch()
            if self._pending.size:
                self.idle_until = self._pending.times.item(0)
            yield due_datagrams.trim_buffer()
        self.is_finished = not self._pending.size

    def close(self) -> None:
        """Close the capture file."""
        self._batches.close()

    def _read_next_batch(self) -> Datagrams:
        batch = next(self._batches, NO_DATAGRAMS)
        return batch._replace(times=self._timeline.compute_elapsed_s(batch.times)) if batch.size else batch
