"""A network in memory, with seeded delay, jitter, loss and duplication, for running nodes together with no sockets."""

import heapq
import itertools
import random
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address

from ...components import Transport
from ...protocol.bulk.datagrams import Address, Datagrams, build_metadata, pack_address


class MemoryNetwork:
    """A simulated network on which each node receives what the others send.

    Create each node with `Node(transport=network.transport())`, and step them all on one clock.

    Args:
        delay_s: the minimum latency.
        jitter_s: the maximum of the uniformly distributed latency that is added to `delay_s`.
        loss: the probability that a copy of a datagram is lost.
        duplication: the probability that a receiver is sent two copies.
        seed: the seed of the random number generator.

    Raises:
        ValueError: if a time is negative, or a probability is not from 0 to 1.
    """

    def __init__(
        self, *, delay_s: float = 0, jitter_s: float = 0, loss: float = 0, duplication: float = 0, seed: int = 0
    ) -> None:
        if not (delay_s >= 0 and jitter_s >= 0 and 0 <= loss <= 1 and 0 <= duplication <= 1):
            raise ValueError("delay_s and jitter_s must be 0 or more, and loss and duplication from 0 to 1")
        self.delay_s = delay_s
        self.jitter_s = jitter_s
        self.loss = loss
        self.duplication = duplication
        self.members: list[MemoryTransport] = []
        self._random = random.Random(seed)
        self._sequence_numbers = itertools.count()
        self._host_numbers = itertools.count(1)

    def transport(self) -> "MemoryTransport":
        """Return a new transport on this network, with a host address of its own."""
        host = IPv4Address("127.1.0.0") + next(self._host_numbers)
        member = MemoryTransport(self, str(host))
        self.members.append(member)
        return member

    def send(self, datagram: bytes, now: float, sender: Transport | None = None) -> None:
        """Send `datagram` at time `now` to every member except `sender`, applying delay, loss and duplication."""
        draw_random = self._random.random
        source = (sender or Transport).send_addresses[0]
        for member in self.members:
            if member is sender:
                continue
            copy_count = 2 if draw_random() < self.duplication else 1
            for _ in range(copy_count):
                if draw_random() >= self.loss:
                    arrival_time = now + self.delay_s + self.jitter_s * draw_random()
                    heapq.heappush(member.in_flight, (arrival_time, next(self._sequence_numbers), datagram, source))


class MemoryTransport(Transport):
    """A member of a `MemoryNetwork`. `in_flight` is a heap of (arrival time, sequence number, payload, source)."""

    def __init__(self, network: MemoryNetwork, host: str) -> None:
        super().__init__()
        self._network = network
        self.send_addresses = ((host, self.send_addresses[0][1]), self.send_addresses[1])
        self.in_flight: list[tuple[float, int, bytes, Address]] = []

    def describe(self) -> str:
        """Return a description for the start-up message."""
        return "on a network in memory"

    def collect(self, now: float) -> Iterator[Datagrams]:
        """Yield the datagrams that arrive up to `now`, with their exact arrival times."""
        arrivals = []
        while self.in_flight and self.in_flight[0][0] <= now:
            arrivals.append(heapq.heappop(self.in_flight))
        if arrivals:
            times, _, payloads, sources = zip(*arrivals, strict=True)
            metadata = None
            if self.needs_metadata:
                metadata = build_metadata(*self.send_addresses, len(arrivals))
                metadata["source"] = list(map(pack_address, sources))
            yield Datagrams.from_payloads(payloads, times, metadata)

    def transmit(self, datagrams: Sequence[bytes]) -> None:
        """Send `datagrams` to the other members."""
        for datagram in datagrams:
            self._network.send(datagram, self.now, self)

    def close(self) -> None:
        """Leave the network."""
        if self in self._network.members:
            self._network.members.remove(self)
