"""The batch format of a NATS message: magic bytes, sender tag, datagram count, lengths, and payloads."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from ....protocol.arrays import Rows
from ....protocol.bulk.datagrams import MAX_DATAGRAM_SIZE, Datagrams

_MAGIC = b"DIS1"
_HEADER = struct.Struct(">4s5sxH")
_MAX_DATAGRAM_COUNT = 0xFFFF
TAG_BYTES = 5


def pack_datagrams(datagrams: Sequence[bytes], tag: bytes, max_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Yield (message, datagram count) pairs. A message exceeds `max_bytes` only if a single datagram needs more."""
    lengths = np.fromiter(map(len, datagrams), np.intp, len(datagrams))
    end_offsets = (lengths + 2).cumsum()  # each datagram has a 2-byte length
    start = 0
    while start < len(datagrams):
        start_offset = end_offsets[start - 1] if start else 0
        fitting_stop = int(end_offsets.searchsorted(start_offset + max_bytes - _HEADER.size, "right"))
        stop = min(max(start + 1, fitting_stop), start + _MAX_DATAGRAM_COUNT)
        header = _HEADER.pack(_MAGIC, tag, stop - start) + lengths[start:stop].astype(">u2").tobytes()
        yield b"".join([header, *datagrams[start:stop]]), stop - start
        start = stop


def count_datagrams(message: bytes) -> int:
    """Return the datagram count in the header of `message`, or 1 if it is not a batch."""
    return int.from_bytes(message[_HEADER.size - 2 : _HEADER.size]) if message.startswith(_MAGIC) else 1


def get_sender_tag(message: bytes) -> bytes:
    """Return the sender tag of `message`, or zeros if it is not a batch."""
    is_batch = message.startswith(_MAGIC) and len(message) >= _HEADER.size
    return message[len(_MAGIC) : len(_MAGIC) + TAG_BYTES] if is_batch else bytes(TAG_BYTES)


def unpack_messages(messages: Sequence[bytes], now: float) -> tuple[Datagrams, Rows]:
    """Return the datagrams of `messages`, with the time `now`, and the datagram count of each message.

    A message that is not a valid batch is one datagram, as other programs may publish.
    """
    tables, bodies = zip(*map(_split_message, messages), strict=True)
    lengths = np.frombuffer(b"".join(tables), ">u2").astype(np.intp)
    counts = np.fromiter(map(len, tables), np.intp, len(tables)) // 2
    return Datagrams(b"".join(bodies), lengths.cumsum() - lengths, lengths, np.full(len(lengths), now)), counts


def _split_message(message: bytes) -> tuple[bytes, bytes]:
    """Return the table of big-endian 16-bit lengths, and the concatenated payloads."""
    if message.startswith(_MAGIC):
        payload_offset = _HEADER.size + 2 * count_datagrams(message)
        if payload_offset <= len(message):
            table = message[_HEADER.size : payload_offset]
            payload_bytes = 256 * sum(table[::2]) + sum(table[1::2])
            if payload_offset + payload_bytes == len(message):
                return table, message[payload_offset:]
    datagram = message[:MAX_DATAGRAM_SIZE]
    return len(datagram).to_bytes(2), datagram
