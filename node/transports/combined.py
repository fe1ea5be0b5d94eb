"""Several live transports as one, for a node that is on UDP and NATS at once."""

import time
from collections.abc import Iterator, Sequence

from ...components import Stats, Transport
from ...protocol.bulk.datagrams import Datagrams

_POLL_INTERVAL_S = 0.002


def wait_for_any(transports: Sequence[Transport], timeout_s: float) -> bool:
    """Wait up to `timeout_s` for any of `transports` to have data, and return whether one has.

    They share no selector, so this blocks on the first and polls the others.
    """
    first, *others = transports
    deadline = time.monotonic() + timeout_s
    while not any(other.wait_for_data(0) for other in others):
        remaining_s = deadline - time.monotonic()
        if remaining_s <= 0:
            return first.wait_for_data(0)
        if first.wait_for_data(min(remaining_s, _POLL_INTERVAL_S)):
            break
    return True


class CombinedTransport(Transport):
    """Receives from all of `transports`, and sends on those in `senders`."""

    is_live = True

    def __init__(self, transports: Sequence[Transport], senders: Sequence[Transport]) -> None:
        super().__init__()
        self._transports = transports
        self._senders = senders
        self.send_addresses = transports[0].send_addresses
        for transport in transports:  # they share these counters, while `collect_stats` sums their losses
            transport.stats.rejected = self.stats.rejected
            transport.stats.ignored = self.stats.ignored

    def describe(self) -> str:
        """Return the descriptions of the transports that listen or send."""
        descriptions = [transport.describe() for transport in self._transports]
        return ", ".join(text for text in descriptions if text not in ("", "not listening"))

    def restrict_to_localhost(self) -> None:
        """Restrict each sending transport."""
        for transport in self._senders:
            transport.restrict_to_localhost()

    def wait_for_data(self, timeout_s: float) -> bool:
        """Wait for any transport, or only sleep if this frame's backlog is full."""
        if self.has_capacity:
            return wait_for_any(self._transports, timeout_s)
        time.sleep(timeout_s)
        return False

    def collect(self, now: float) -> Iterator[Datagrams]:
        """Yield what each transport has received."""
        for transport in self._transports:
            transport.max_datagrams_per_frame = self.max_datagrams_per_frame
            transport.receive_filter = pass_all_with_metadata if self.needs_metadata else None
            if self.has_capacity:
                yield transport.receive(now)

    def transmit(self, datagrams: Sequence[bytes]) -> None:
        """Send `datagrams` on each sending transport."""
        for transport in self._senders:
            transport.transmit(datagrams)

    def collect_stats(self) -> Stats:
        """Return the stats, with the drops and send errors of all transports summed."""
        all_stats = [transport.collect_stats() for transport in self._transports]
        self.stats.dropped = sum(stats.dropped for stats in all_stats)
        self.stats.send_errors = sum(stats.send_errors for stats in all_stats)
        return self.stats

    def get_source_ports(self) -> list[int]:
        """Return the source ports of the sending transports."""
        return [port for transport in self._senders for port in transport.get_source_ports()]

    def poll_loss(self) -> bool:
        """Return whether any transport may have lost datagrams."""
        losses = [transport.poll_loss() for transport in self._transports]  # no short circuit: each call resets state
        return any(losses)

    def _is_at_limit(self) -> bool:
        return super()._is_at_limit() or any(transport.has_unread for transport in self._transports)

    def close(self) -> None:
        """Close every transport."""
        for transport in self._transports:
            transport.close()
        self.collect_stats()


def pass_all_with_metadata(datagrams: Datagrams) -> Datagrams:
    """Return `datagrams` unchanged. As a `receive_filter`, this makes a transport fill in the metadata."""
    return datagrams
