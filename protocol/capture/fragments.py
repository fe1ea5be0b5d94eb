"""Reassembles fragmented IP packets, whose fragments may arrive in any order."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

_REASSEMBLY_TIMEOUT_S = 30.0
_MAX_PENDING_DATAGRAMS = 256
_MAX_BUFFERED_BYTES = 128 << 10  # for each pending datagram: twice the maximum size
_MAX_PACKETS = 8192  # for each pending datagram: the maximum size in fragments of 8 bytes


@dataclass
class _PendingDatagram:
    start_time: float
    buffered_size: int = 0
    fragments: dict[int, tuple[bytes, bool]] = field(default_factory=dict)  # with the More Fragments flag, by offset
    packets: deque[int] = field(default_factory=lambda: deque(maxlen=_MAX_PACKETS))


class FragmentReassembler:
    """Buffers IP fragments until their datagram is complete, with a timeout and limits on memory."""

    def __init__(self) -> None:
        self._pending: dict[Hashable, _PendingDatagram] = {}
        self._discarded_count = 0

    @property
    def incomplete_count(self) -> int:
        """The number of datagrams that were discarded or still lack a fragment."""
        return self._discarded_count + len(self._pending)

    def add_fragment(
        self, key: Hashable, time: float, offset: int, has_more: bool, fragment: bytes, packet: int
    ) -> tuple[bytes, Sequence[int]]:
        """Add `fragment`, from the packet number `packet`, at the byte `offset` of the datagram `key`.

        Return the complete IP payload and the numbers of its packets. Both are empty while a fragment is missing.
        """
        pending = self._pending.pop(key, None) or _PendingDatagram(time)
        if time - pending.start_time > _REASSEMBLY_TIMEOUT_S or pending.buffered_size > _MAX_BUFFERED_BYTES:
            # The sender has reused the identification for another datagram.
            pending = _PendingDatagram(time)
            self._discarded_count += 1
        fragments = pending.fragments
        if offset not in fragments:
            pending.buffered_size += len(fragment)
        pending.packets.append(packet)
        fragments[offset] = (fragment, has_more)
        contiguous_fragments = []
        next_offset = 0
        while next_offset in fragments:
            data, is_continued = fragments[next_offset]
            if not data:
                break
            contiguous_fragments.append(data)
            if not is_continued:
                return b"".join(contiguous_fragments), pending.packets
            next_offset += len(data)
        self._pending[key] = pending
        if len(self._pending) > _MAX_PENDING_DATAGRAMS:
            del self._pending[next(iter(self._pending))]
            self._discarded_count += 1
        return b"", ()
