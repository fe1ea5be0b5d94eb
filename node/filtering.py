"""Installs PDU filters between a node's transport and its world."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..components import Frame
from ..protocol.bulk.datagrams import NO_DATAGRAMS
from ..protocol.filters import Sieve
from ..systems import Phase, System
from .node import Node


class FilterEviction(System):
    """Removes entities whose position, force or type no longer matches the filter, since their updates stop."""

    phase = Phase.RECEIVE

    def __init__(self, sieve: Sieve) -> None:
        self._sieve = sieve

    def process(self, frame: Frame) -> None:
        """Remove the entities that stopped matching since the previous frame."""
        keys = self._sieve.pop_unmatched_keys()
        if len(keys):
            rows = frame.world.remote.find_rows(keys)
            frame.world.remote.evict_rows(np.sort(rows[rows >= 0]))


def apply_filter(node: Node, sieve: Sieve) -> None:
    """Make `node` receive only the PDUs that match `sieve`. A recording of the node still has every datagram."""
    if sieve.filter:
        node.transport.receive_filter = sieve
        node.add(FilterEviction(sieve), critical=True)


@contextmanager
def skip_decoding(node: Node, *, track_entities: bool = False) -> Iterator[None]:
    """Stop `node` from decoding what it receives, for a command that needs only the transport's taps.

    Decoding stays enabled if `track_entities` is true or a plug-in is loaded.
    """
    if not (track_entities or node.settings.plugin):
        node.transport.receive_filter = lambda datagrams: NO_DATAGRAMS
    try:
        yield
    finally:
        node.transport.receive(node.transport.now)  # pass the datagrams since the last frame to the taps
