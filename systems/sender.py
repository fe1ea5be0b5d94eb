"""Sender: passes the frame's outbox to the transport, bundling PDUs if the settings ask for it."""

from collections.abc import Callable, Iterable

from ..components import Frame, Transport
from .system import Phase, System

MAX_BUNDLE_BYTES = 1400  # the standard's default for the smallest MTU


class Sender(System):
    """The system that transmits the PDUs that earlier systems have queued in `frame.outbox`.

    It calls `before_send` just before each transmission.
    """

    phase = Phase.SEND

    def __init__(self, transport: Transport, before_send: Callable[[], None] | None = None) -> None:
        self._transport = transport
        self._before_send = before_send

    def process(self, frame: Frame) -> None:
        """Send and clear the outbox, and update the output counters."""
        if not frame.outbox:
            return
        datagrams = bundle_pdus(frame.outbox) if frame.settings.bundle else frame.outbox.copy()
        frame.stats.count_sent(datagrams, len(frame.outbox))
        frame.outbox.clear()
        self._transport.restrict_to_localhost()
        if self._before_send:
            self._before_send()
        self._transport.send(datagrams)


def bundle_pdus(pdus: Iterable[bytes]) -> list[bytes]:
    """Concatenate consecutive `pdus` into datagrams of at most `MAX_BUNDLE_BYTES`; a larger PDU is sent alone.

    Peers disagree on the padding between PDUs, so a PDU whose length is not a multiple of 8 ends its datagram.
    """
    datagrams: list[bytes] = []
    for pdu in pdus:
        if datagrams and len(datagrams[-1]) % 8 == 0 and len(datagrams[-1]) + len(pdu) <= MAX_BUNDLE_BYTES:
            datagrams[-1] += pdu
        else:
            datagrams.append(pdu)
    return datagrams
