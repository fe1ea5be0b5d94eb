"""The interface between a node and whatever carries its datagrams."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence

from ..protocol.bulk.datagrams import NO_DATAGRAMS, Address, Datagrams, build_metadata
from .stats import Stats

DatagramTap = Callable[[Datagrams, bool], None]
"""A callback that takes datagrams, timed on the node's clock, and whether the node sent them."""

MAX_DATAGRAMS_PER_FRAME = 100_000
_BUDGET_BYTES_PER_DATAGRAM = 600
PAUSE_THRESHOLD_S = 0.1  # a longer delay is a pause of the process, not scheduling jitter


class Transport:
    """The base class of transports. It carries nothing itself, and so serves an offline node.

    A subclass overrides `collect` and `transmit`. Times are in seconds on the node's clock.
    """

    is_live = False
    """Whether the transport runs in real time."""
    is_finished = False
    """Whether nothing more will ever arrive."""
    max_datagrams_per_frame = MAX_DATAGRAMS_PER_FRAME
    """The receive limit of one frame. The carrier queues or drops the excess, so that the frame can proceed."""
    idle_until = -math.inf
    """A time before which nothing will arrive, if the transport can know one."""
    utc_at_zero: float | None = None
    """The UTC time at which the node's clock is 0, if the transport has its own time of day."""
    send_addresses: tuple[Address, Address] = (("127.0.0.1", 3000), ("127.255.255.255", 3000))
    """The source and destination that a tap sees on sent datagrams."""

    def __init__(self) -> None:
        self.stats = Stats()  # shared with the node that uses the transport
        self.taps: list[DatagramTap] = []
        """Each is called once with every received or sent datagram, before filtering and decoding."""
        self.receive_filter: Callable[[Datagrams], Datagrams] | None = None
        """Selects which of the received datagrams `receive` returns."""
        self.now = 0.0
        """The latest `now` that was passed to `drain` or `receive`."""
        self.has_unread = False
        """Whether the last `receive` reached `max_datagrams_per_frame`, and so may have left datagrams unread."""
        self.read_clock: Callable[[], float] | None = None
        """Returns the present time on the node's clock, if that runs in real time."""
        self.late_read_interval = (0.0, 0.0)
        """For the last read that a pause interrupted: the time that its datagrams were given, and when it ended."""
        self._remaining_source_count = 0.0
        self._last_received_count = 0
        self._backlog: list[Datagrams] = []
        self._backlog_read_times: list[float] = []
        self._backlog_count = 0
        self._backlog_bytes = 0

    def describe(self) -> str:
        """Return a short description of the endpoints, for messages."""
        return "offline"

    def restrict_to_localhost(self) -> None:
        """Ignore other hosts unless the settings name them. Called once the node simulates or sends."""

    def wait_for_data(self, timeout_s: float) -> bool:
        """Block until a datagram arrives or `timeout_s` passes, and return whether one did. Only if `is_live`."""
        return False

    def collect(self, now: float) -> Iterable[Datagrams]:
        """Yield the pending datagrams while `has_capacity` is true. They need metadata only if `needs_metadata`."""
        return ()

    def transmit(self, datagrams: Sequence[bytes]) -> None:
        """Write `datagrams` to the network. Callers use `send`, which also calls the taps."""

    def collect_stats(self) -> Stats:
        """Update the counters that only the transport knows, and return `stats`."""
        return self.stats

    def get_source_ports(self) -> list[int]:
        """Return the source ports that receivers see on what this transport sends."""
        return [self.send_addresses[0][1]]

    def poll_loss(self) -> bool:
        """Return whether datagrams may have been lost because the node read too late. Called after each pause."""
        return False

    def close(self) -> None:
        """Release the sockets or files."""

    @property
    def has_capacity(self) -> bool:
        """Whether the backlog is below one frame's limits on datagrams and bytes."""
        return (
            self._backlog_count < self.max_datagrams_per_frame
            and self._backlog_bytes < self.max_datagrams_per_frame * _BUDGET_BYTES_PER_DATAGRAM
        )

    @property
    def needs_metadata(self) -> bool:
        """Whether a tap, a filter or a caller of `record_sources` needs the addresses of received datagrams."""
        return bool(self._remaining_source_count > 0 or self.taps or self.receive_filter)

    def record_sources(self, min_count: float = math.inf) -> None:
        """Fill in the metadata of the datagrams that are read from now on: of all, or of at least `min_count`."""
        self._remaining_source_count = max(self._remaining_source_count, min_count)

    def add_tap(self, tap: DatagramTap) -> None:
        """Call `tap` with every datagram that is received or sent from now on."""
        self.taps.append(tap)

    def drain(self, now: float) -> None:
        """Move the pending datagrams to the backlog of `receive`, with the arrival time `now`."""
        self.now = now
        for received in self.collect(now):
            if received.size:
                if self.read_clock and self.read_clock() - now > PAUSE_THRESHOLD_S:
                    self.late_read_interval = (now, self.read_clock())
                self._backlog.append(received)
                self._backlog_read_times.append(now)
                self._backlog_count += received.size
                self._backlog_bytes += len(received.data)
                for tap in self.taps:
                    tap(received, False)

    def receive(self, now: float) -> Datagrams:
        """Return the filtered datagrams since the last call. Those still pending get the arrival time `now`.

        Datagrams that were drained at a time after `now` stay in the backlog, for a later call.
        """
        # One call late, so that the caller can extend `record_sources` without a gap.
        self._remaining_source_count -= self._last_received_count
        self._last_received_count = 0
        if not self._backlog or self._backlog_read_times[-1] <= now:
            self.drain(now)
        self.has_unread = self._is_at_limit()
        if not self._backlog:
            return NO_DATAGRAMS
        received = Datagrams.join(self._pop_backlog(bisect_right(self._backlog_read_times, now)))
        self._last_received_count = received.size
        if self.receive_filter:
            return self.receive_filter(received)
        return received

    def send(self, datagrams: Sequence[bytes]) -> None:
        """Transmit `datagrams`, and pass them to the taps."""
        self.transmit(datagrams)
        if self.taps and datagrams:
            sent = Datagrams.from_payloads(datagrams, self.now, build_metadata(*self.send_addresses, len(datagrams)))
            for tap in self.taps:
                tap(sent, True)

    def trim_backlog(self) -> None:
        """While the backlog is full, discard its older half, so that `drain` continues to feed the taps."""
        while not self.has_capacity:
            self._pop_backlog((len(self._backlog) + 1) // 2)

    def _pop_backlog(self, batch_count: int) -> list[Datagrams]:
        """Remove and return the oldest `batch_count` batches."""
        batches = self._backlog[:batch_count]
        del self._backlog[:batch_count]
        del self._backlog_read_times[:batch_count]
        self._backlog_count = 0
        self._backlog_bytes = 0
        for batch in self._backlog:
            self._backlog_count += batch.size
            self._backlog_bytes += len(batch.data)
        return batches

    def _is_at_limit(self) -> bool:
        """Return whether the last `collect` stopped at a limit, and not because nothing more was waiting."""
        return not self.has_capacity
