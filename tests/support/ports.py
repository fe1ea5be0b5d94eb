"""Allocates ports that no other process takes before the test binds them."""

import atexit
import socket
from contextlib import suppress

_FIRST_PORT = 20_000
_END_PORT = 32_768  # the start of the ephemeral range
_BLOCK_SIZE = 100


def _bind_socket(port, kind):
    probe = socket.socket(socket.AF_INET, kind)
    try:
        probe.bind(("127.0.0.1", port))
    except OSError:
        probe.close()
        raise
    return probe


def _iter_free_ports():
    """Yield free ports. A process claims a block by binding its first port, so parallel workers and runs differ."""
    for first in range(_FIRST_PORT, _END_PORT - _BLOCK_SIZE, _BLOCK_SIZE):
        with suppress(OSError):
            atexit.register(_bind_socket(first, socket.SOCK_DGRAM).close)
            for port in range(first + 1, first + _BLOCK_SIZE):
                with suppress(OSError):
                    for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
                        _bind_socket(port, kind).close()
                    yield port


_free_ports = _iter_free_ports()


def allocate_port():
    """Return a port that is free for UDP and TCP, and has not been returned before."""
    return next(_free_ports)
