"""Reads the datagrams that wait on a socket, many at a time."""

import ctypes
import mmap
import select
import socket
import sys

import numpy as np

from ....protocol.arrays import Array
from ....protocol.bulk.datagrams import IPV4_MAPPED_PREFIX, UNSPECIFIED_ADDRESS, Address, Datagrams, build_metadata
from .mmsg import IOVEC_DTYPE, SOCKADDR_DTYPE, build_messages, get_row_pointers, to_sockaddr
from .options import set_optional_option

MAX_BATCH_DATAGRAMS = 512
_MAX_DATAGRAM_BYTES = 65_536
_SLOT_STRIDE_BYTES = _MAX_DATAGRAM_BYTES + 192  # the padding spreads the slots over the CPU cache sets
_HEAD_BYTES = 1472  # the largest payload of one Ethernet frame, and an odd number of cache lines

# Linux options that the `socket` module does not define.
_IP_PKTINFO = 8
_SO_TIMESTAMPNS = 35


def _make_cmsg_dtype(*fields: tuple[str, str]) -> np.dtype[np.void]:
    return np.dtype([("size", np.uintp), ("level", "i4"), ("type", "i4"), *fields], align=True)


_TIMESTAMP_CMSG = _make_cmsg_dtype(("seconds", "l"), ("nanoseconds", "l"))
_PACKET_INFO_CMSG = _make_cmsg_dtype(("interface", "i4"), ("local", ">u4"), ("destination", ">u4"))
# The control messages, in the order in which the kernel writes them.
_CONTROL_DTYPE = np.dtype([("timestamp", _TIMESTAMP_CMSG), ("info", _PACKET_INFO_CMSG)], align=True)


class SocketReader:
    """The portable reader of the non-blocking sockets `listeners`, which calls `recvfrom` once for each datagram."""

    def __init__(self, listeners: list[socket.socket]) -> None:
        self._listeners = listeners
        self._source_addresses: list[Address] = []
        self.is_metadata_enabled = False

    def enable_sources(self) -> None:
        """Start to record source addresses for `get_sources`."""

    def enable_metadata(self) -> None:
        """Start to fill in the metadata of the datagrams."""
        self.enable_sources()
        self.is_metadata_enabled = True

    def disable_metadata(self, *, keep_sources: bool) -> None:
        """Undo `enable_metadata`, and unless `keep_sources` also `enable_sources`."""
        self.is_metadata_enabled = False

    def find_readable(self) -> list[socket.socket]:
        """Return a new list of the listeners that may have a datagram waiting."""
        return self._listeners.copy()

    def read_batch(self, listener: socket.socket, now: float) -> Datagrams | None:
        """Read up to `MAX_BATCH_DATAGRAMS` from `listener`, with the time `now`. Return None if none is waiting."""
        datagrams = self._read_datagrams(listener, now)
        if self.is_metadata_enabled and datagrams is not None:
            return datagrams._replace(metadata=self._build_metadata(listener, self.get_sources()))
        return datagrams

    def get_sources(self) -> Array:
        """Return the `host` and `port` of each datagram of the last batch. Call `enable_sources` before reading it."""
        return np.array(list(map(to_sockaddr, self._source_addresses)), SOCKADDR_DTYPE)

    def _read_datagrams(self, listener: socket.socket, now: float) -> Datagrams | None:
        payloads = []
        self._source_addresses.clear()
        try:
            for _ in range(MAX_BATCH_DATAGRAMS):
                payload, address = listener.recvfrom(_MAX_DATAGRAM_BYTES)
                payloads.append(payload)
                self._source_addresses.append(address)
        except OSError:  # nothing more waits, or the network is down
            if not payloads:
                return None
        return Datagrams.from_payloads(payloads, now)

    def _build_metadata(self, listener: socket.socket, sources: Array) -> Array:
        metadata = build_metadata(UNSPECIFIED_ADDRESS, listener.getsockname(), len(sources))
        metadata["source"]["low"] |= sources["host"]
        metadata["source"]["port"] = sources["port"]
        return metadata


class LinuxSocketReader(SocketReader):
    """Reads a whole batch with one `recvmmsg` call, into buffers that numpy can gather from.

    The first `_HEAD_BYTES` of each datagram go to a dense array, and any others to a slot that fits the largest. Most
    datagrams never touch their slot, which saves a TLB miss for each.
    """

    def __init__(self, listeners: list[socket.socket]) -> None:
        super().__init__(listeners)
        self._poller = select.poll()
        for listener in listeners:
            self._poller.register(listener, select.POLLIN)
            # From the start, since a recording begins with what was queued while the node was compiling.
            set_optional_option(listener, socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._listeners_by_descriptor = {listener.fileno(): listener for listener in listeners}
        self._recvmmsg = ctypes.CDLL(None).recvmmsg  # with no `argtypes`, which would double the cost of a call

        self._heads = np.zeros(MAX_BATCH_DATAGRAMS, f"V{_HEAD_BYTES}")
        self._head_views: dict[int, Array] = {}  # by width: the first bytes of each head
        # Only the pages that datagrams are written to take memory.
        self._slots = mmap.mmap(-1, MAX_BATCH_DATAGRAMS * _SLOT_STRIDE_BYTES)
        self._iovecs = np.zeros((MAX_BATCH_DATAGRAMS, 2), IOVEC_DTYPE)
        self._iovecs["base"][:, 0] = get_row_pointers(self._heads)
        self._iovecs["base"][:, 1] = get_row_pointers(self._make_slot_view(_HEAD_BYTES)) + _HEAD_BYTES
        self._iovecs["length"] = (_HEAD_BYTES, _MAX_DATAGRAM_BYTES - _HEAD_BYTES)

        messages = build_messages(self._iovecs)
        self._messages_pointer = ctypes.c_void_p(messages.ctypes.data)
        self._lengths = messages["length"]
        self._headers = messages["header"]
        self._sources = np.zeros(MAX_BATCH_DATAGRAMS, SOCKADDR_DTYPE)
        self._control = np.zeros(MAX_BATCH_DATAGRAMS, _CONTROL_DTYPE)
        self._last_count = 0

    def enable_sources(self) -> None:
        """Request source addresses, which add a sixth to the kernel's work."""
        self._headers["name"] = get_row_pointers(self._sources)
        self._headers["namelen"] = SOCKADDR_DTYPE.itemsize

    def enable_metadata(self) -> None:
        """Request arrival timestamps, and the group or broadcast destination that a wildcard socket hides."""
        super().enable_metadata()
        self._headers["control"] = get_row_pointers(self._control)
        self._headers["controllen"] = _CONTROL_DTYPE.itemsize
        for listener in self._listeners:
            set_optional_option(listener, socket.IPPROTO_IP, _IP_PKTINFO, 1)

    def disable_metadata(self, *, keep_sources: bool) -> None:
        """Stop requesting control messages, and unless `keep_sources` also source addresses."""
        super().disable_metadata(keep_sources=keep_sources)
        self._headers["control"] = 0
        self._headers["controllen"] = 0
        if not keep_sources:
            self._headers["name"] = 0
        for listener in self._listeners:
            set_optional_option(listener, socket.IPPROTO_IP, _IP_PKTINFO, 0)

    def find_readable(self) -> list[socket.socket]:
        """Return the listeners that have a datagram waiting. One `poll` is cheaper than one empty read."""
        readable = []
        for descriptor, _ in self._poller.poll(0):
            readable.append(self._listeners_by_descriptor[descriptor])
        return readable

    def get_sources(self) -> Array:
        """Return the source addresses of the last batch, in a view that the next read overwrites."""
        return self._sources[: self._last_count]

    def _read_datagrams(self, listener: socket.socket, now: float) -> Datagrams | None:
        count = self._recvmmsg(listener.fileno(), self._messages_pointer, MAX_BATCH_DATAGRAMS, 0, None)
        if count <= 0:
            return None
        self._last_count = count
        lengths = self._lengths[:count].astype(np.intp)
        width = lengths.item(lengths.argmax()) or 1
        if width <= _HEAD_BYTES:
            padded_payloads = self._get_head_view(width)
        else:
            self._make_slot_view(_HEAD_BYTES)[:count] = self._heads[:count]
            if width * count > 4 * lengths.sum():
                # Copying every slot at the width of the longest datagram would copy mostly padding.
                spans = zip(range(0, count * _SLOT_STRIDE_BYTES, _SLOT_STRIDE_BYTES), lengths.tolist(), strict=True)
                return Datagrams.from_payloads([self._slots[start : start + length] for start, length in spans], now)
            padded_payloads = self._make_slot_view(width)
        times = np.empty(count)
        times.fill(now)  # a third of the cost of `np.full`
        return Datagrams(padded_payloads[:count].tobytes(), np.arange(0, count * width, width), lengths, times)

    def _get_head_view(self, width: int) -> Array:
        if width not in self._head_views:
            self._head_views[width] = np.ndarray(len(self._heads), f"V{width}", self._heads, strides=_HEAD_BYTES)
        return self._head_views[width]

    def _make_slot_view(self, width: int) -> Array:
        return np.ndarray(len(self._heads), f"V{width}", self._slots, strides=_SLOT_STRIDE_BYTES)

    def _build_metadata(self, listener: socket.socket, sources: Array) -> Array:
        metadata = super()._build_metadata(listener, sources)
        count = len(sources)
        control = self._control[:count]
        control_sizes = self._headers["controllen"][:count]

        # Either control message is absent if its option was refused, or was set after the datagram arrived.
        timestamp = control["timestamp"]
        has_timestamp = (control_sizes >= _TIMESTAMP_CMSG.itemsize) & (timestamp["type"] == _SO_TIMESTAMPNS)
        metadata["utc"] = np.where(has_timestamp, timestamp["seconds"] + timestamp["nanoseconds"] * 1e-9, 0.0)
        for offset in (_TIMESTAMP_CMSG.itemsize, 0):
            info = control.getfield(_PACKET_INFO_CMSG, offset)
            has_info = (control_sizes >= offset + _PACKET_INFO_CMSG.itemsize) & (info["type"] == _IP_PKTINFO)
            np.copyto(
                metadata["destination"]["low"],
                info["destination"].astype(np.uint64) | IPV4_MAPPED_PREFIX,
                where=has_info,
            )
            if has_info.all():
                break
        control_sizes[:] = _CONTROL_DTYPE.itemsize
        return metadata


def create_socket_reader(listeners: list[socket.socket]) -> SocketReader:
    """Return the fastest reader of `listeners` for this platform."""
    return LinuxSocketReader(listeners) if sys.platform == "linux" else SocketReader(listeners)
