"""Opens the sockets for a node's routes."""

import socket
import struct
import sys
from contextlib import suppress

from ....protocol.bulk.datagrams import Address
from .addresses import (
    ALL_INTERFACES,
    LOCALHOST_BROADCAST,
    LOOPBACK,
    UdpRoutes,
    find_source_address,
    is_broadcast,
    is_multicast,
)
from .options import set_optional_option

_BUFFER_BYTES = 4 << 20
_LINUX = sys.platform == "linux"
_WINDOWS = sys.platform == "win32"

# Linux options that the `socket` module does not define.
_IP_MULTICAST_ALL = 49
_SO_MEMINFO = 55


def plan_bindings(routes: UdpRoutes) -> dict[Address, list[str]]:
    """Return the addresses to bind, each with the multicast groups that its socket joins.

    A wildcard socket receives everything on its port, so it replaces the other addresses with that port.
    """
    # Optional addresses are only for broadcast. On Windows they might take unicast that is meant for another program.
    unsafe = {address for address in routes.optional_listen if _WINDOWS and (LOOPBACK, address[1]) not in routes.listen}
    listen = [address for address in routes.listen if address not in unsafe]
    bound = [address if address in routes.optional_listen else _get_bind_address(*address) for address in listen]
    plan: dict[Address, list[str]] = {}
    for (host, port), address in zip(listen, bound, strict=True):
        wildcard = (ALL_INTERFACES, port)
        groups = plan.setdefault(wildcard if wildcard in bound else address, [])
        if is_multicast(host):
            groups.append(host)
    return plan


def _get_bind_address(host: str, port: int) -> Address:
    """Return the address to bind in order to receive on `host` and `port`.

    Windows can bind neither a group nor a broadcast address. There, an interface's address receives its broadcasts.
    """
    if _WINDOWS and is_multicast(host):
        return ALL_INTERFACES, port
    if _WINDOWS and is_broadcast(host):
        return find_source_address(host) or host, port
    return host, port


def open_listen_socket(address: Address, groups: list[str], interface: str | None) -> socket.socket:
    """Return a non-blocking socket that shares `address` with other programs, and joins `groups` on `interface`.

    Raises:
        OSError: if it cannot bind or join. The message names the address or the group.
    """
    listener = _open_socket(socket.SO_RCVBUF)
    operation = "listen on {}:{}".format(*address)
    try:
        # With SO_REUSEADDR and port 0, Linux could choose a port that another program is sharing.
        set_optional_option(listener, socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(address[1]))
        if hasattr(socket, "SO_REUSEPORT") and address[1]:  # without which macOS shares no port
            set_optional_option(listener, socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        if _LINUX:  # or it would receive every group that any program on this machine has joined
            set_optional_option(listener, socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
        listener.bind(address)
        set_optional_option(listener, socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        for group in groups:
            operation = f"join {group}" + (f" on {interface}" if interface else " (name an interface with --interface)")
            join_interface = LOOPBACK if group == LOCALHOST_BROADCAST else interface or ALL_INTERFACES
            membership = socket.inet_aton(group) + socket.inet_aton(join_interface)
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
    except OSError as error:
        listener.close()
        raise OSError(error.errno, f"cannot {operation}: {error.strerror}") from None
    return listener


def open_send_socket(routes: UdpRoutes, ttl: int) -> socket.socket:
    """Return a non-blocking socket with the multicast `ttl`, and its own port by which to recognise echoes."""
    sender = _open_socket(socket.SO_SNDBUF)
    try:
        set_optional_option(sender, socket.SOL_SOCKET, socket.SO_BROADCAST, 1)  # without it, `sendto` reports the error
        _limit_multicast(sender, routes, ttl)
        sender.bind((ALL_INTERFACES if routes.has_remote_hosts else LOOPBACK, 0))
    except OSError:
        sender.close()
        raise
    return sender


def _limit_multicast(sender: socket.socket, routes: UdpRoutes, ttl: int) -> None:
    """Set the TTL and interface if `routes.to` has a group. They decide who receives, so a refusal raises OSError."""
    groups = {host for host, _ in routes.to if is_multicast(host)}
    if not groups:
        return
    is_localhost_only = not routes.has_remote_hosts or groups == {LOCALHOST_BROADCAST}
    interface = LOOPBACK if is_localhost_only else routes.interface
    try:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, ttl)
        if interface:
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(interface))
    except OSError as error:
        message = f"cannot set the multicast TTL and interface for {min(groups)}: {error.strerror}"
        raise OSError(error.errno, message) from None


def get_source_host(sender: socket.socket, routes: UdpRoutes) -> str:
    """Return the source address that receivers see on datagrams from `sender`."""
    host: str = sender.getsockname()[0]
    with suppress(OSError), open_send_socket(routes, 1) as probe:
        probe.connect(routes.to[0])  # which only looks up the route, and sends nothing
        host = probe.getsockname()[0]
    return host


def get_kernel_drop_count(listener: socket.socket) -> int | None:
    """Return the number of datagrams that found the receive buffer full, or None if the system does not report it."""
    if _LINUX:
        with suppress(OSError, struct.error):
            return int(struct.unpack("9I", listener.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))[8])
    return None


def _open_socket(buffer_option: int) -> socket.socket:
    udp_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp_socket.setblocking(False)
    # Linux caps a size that is too large, while other systems refuse it.
    set_optional_option(udp_socket, socket.SOL_SOCKET, buffer_option, _BUFFER_BYTES)
    return udp_socket
