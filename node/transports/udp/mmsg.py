"""The C structures of Linux's `recvmmsg` and `sendmmsg`, as numpy arrays."""

import socket

import numpy as np

from ....protocol.arrays import Array
from ....protocol.bulk.datagrams import Address

SOCKADDR_DTYPE = np.dtype([("family", "u2"), ("port", ">u2"), ("host", ">u4"), ("zero", "V8")])
IOVEC_DTYPE = np.dtype([("base", np.uintp), ("length", np.uintp)])
_MSGHDR_DTYPE = np.dtype(
    {
        "names": ["name", "namelen", "iov", "iovlen", "control", "controllen", "flags"],
        "formats": [np.uintp, np.uint32, np.uintp, np.uintp, np.uintp, np.uintp, np.int32],
    },
    align=True,
)
_MMSGHDR_DTYPE = np.dtype([("header", _MSGHDR_DTYPE), ("length", np.uint32)], align=True)


def build_messages(iovecs: Array) -> Array:
    """Return a `struct mmsghdr` for each row of the 2-D array `iovecs`, which the caller must keep alive."""
    message_count, iovecs_per_message = iovecs.shape
    messages = np.zeros(message_count, _MMSGHDR_DTYPE)
    messages["header"]["iov"] = get_row_pointers(iovecs)
    messages["header"]["iovlen"] = iovecs_per_message
    return messages


def get_row_pointers(array: Array) -> Array:
    """Return the memory address of each item along the first axis of `array`."""
    return array.ctypes.data + np.arange(len(array), dtype=np.uintp) * array.strides[0]


def to_sockaddr(address: Address) -> tuple[int, int, int, bytes]:
    """Convert a numeric IPv4 host and a port to the fields of `SOCKADDR_DTYPE`."""
    host, port = address
    return socket.AF_INET, port, int.from_bytes(socket.inet_aton(host)), b""
