"""Writes many datagrams to a socket with one system call, on Linux."""

import ctypes
import socket
from collections.abc import Sequence

import numpy as np

from ....protocol.bulk.datagrams import Address
from .mmsg import IOVEC_DTYPE, SOCKADDR_DTYPE, build_messages, to_sockaddr

MIN_BATCH_DATAGRAMS = 20  # for fewer, preparing a batch takes longer than the `sendto` calls that it saves
_MAX_BATCH_DATAGRAMS = 512


class LinuxBatchWriter:
    """Sends datagrams from the socket `sender` with `sendmmsg`."""

    def __init__(self, sender: socket.socket) -> None:
        self._sender = sender
        self._sendmmsg = ctypes.CDLL(None).sendmmsg
        self._destination = np.zeros(1, SOCKADDR_DTYPE)
        iovecs = np.zeros((_MAX_BATCH_DATAGRAMS, 1), IOVEC_DTYPE)
        self._pointers = iovecs["base"][:, 0]
        self._lengths = iovecs["length"][:, 0]
        self._messages = build_messages(iovecs)
        self._messages["header"]["name"] = self._destination.ctypes.data
        self._messages["header"]["namelen"] = SOCKADDR_DTYPE.itemsize
        self._messages_pointer = ctypes.c_void_p(self._messages.ctypes.data)

    def send_until_error(self, datagrams: Sequence[bytes], address: Address) -> int:
        """Send `datagrams` to `address` in order, stopping at the first that fails, and return how many were sent."""
        self._destination[0] = to_sockaddr(address)
        for start in range(0, len(datagrams), _MAX_BATCH_DATAGRAMS):
            batch = datagrams[start : start + _MAX_BATCH_DATAGRAMS]
            sent_count = self._send_batch(batch)
            if sent_count < len(batch):
                return start + sent_count
        return len(datagrams)

    def _send_batch(self, batch: Sequence[bytes]) -> int:
        count = len(batch)
        data = np.frombuffer(b"".join(batch), np.uint8)
        lengths = np.fromiter(map(len, batch), np.uintp, count)
        self._lengths[:count] = lengths
        self._pointers[:count] = data.ctypes.data + lengths.cumsum() - lengths
        result: int = self._sendmmsg(self._sender.fileno(), self._messages_pointer, count, 0)
        return max(result, 0)  # the result is -1 if the first datagram fails
