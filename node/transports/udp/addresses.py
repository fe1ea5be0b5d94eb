"""Parses and resolves the UDP addresses that a node listens on and sends to."""

import errno
import re
import socket
import sys
from functools import lru_cache
from ipaddress import IPv4Address, ip_address
from typing import NamedTuple, Self

from ....components import Settings
from ....components.settings import to_string_list
from ....protocol.bulk.datagrams import Address
from .options import set_optional_option

DEFAULT_PORT = 3000
ALL_INTERFACES = "0.0.0.0"
LOOPBACK = "127.0.0.1"
# The address that reaches every program on this machine, and no other machine. macOS has no loopback broadcast.
LOCALHOST_BROADCAST = "239.255.127.127" if sys.platform == "darwin" else "127.255.255.255"


class UdpRoutes(NamedTuple):
    """The resolved addresses of a UDP transport, and the interface address for multicast."""

    listen: list[Address]
    to: list[Address]
    interface: str | None
    has_remote_hosts: bool  # the settings name a host beyond this machine's loopback
    optional_listen: frozenset[Address]  # the addresses in `listen` that may fail to bind

    @staticmethod
    def parse_addresses(settings: Settings) -> tuple[list[tuple[str, int | None]], list[tuple[str, int | None]]]:
        """Return the unresolved (host, port) pairs of `settings.listen` and of `settings.to`.

        An omitted host is "", and an omitted port is None. Raises a ValueError that names an invalid address.
        """
        listen = [parse_address("listen", text, "[HOST:]PORT") for text in to_string_list(settings.listen)]
        to = [parse_address("to", text, "HOST[:PORT]") for text in to_string_list(settings.to)]
        if any(port == 0 for _, port in to):
            raise ValueError("to: nothing can be sent to port 0")
        return listen, to

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Resolve the addresses in `settings`. If `listen` or `to` is empty, it is derived from the other.

        Raises:
            ValueError: if an address is invalid.
            OSError: if a host cannot be resolved, or `settings.interface` is not an address of this machine.
        """
        parsed_listen, parsed_to = cls.parse_addresses(settings)
        ports = [port for _, port in parsed_listen + parsed_to if port is not None]
        default_port = ports[0] if ports else DEFAULT_PORT
        listen = _resolve_addresses(parsed_listen, ALL_INTERFACES, default_port)
        to = _resolve_addresses(parsed_to, LOCALHOST_BROADCAST, default_port)
        named_hosts = [resolve_host(host) for host, _ in parsed_listen + parsed_to if host]
        has_remote_hosts = any(
            host != LOCALHOST_BROADCAST and not IPv4Address(host).is_loopback for host in named_hosts
        )

        optional: list[Address] = []
        if not listen:
            listen, optional = _derive_listen_addresses(to or [(LOCALHOST_BROADCAST, default_port)])
        if not to:
            to = [(host if is_multicast(host) else LOCALHOST_BROADCAST, port) for host, port in listen]
        # A socket bound to loopback misses LOCALHOST_BROADCAST, and so does a wildcard socket if that is a group.
        excluded_hosts = (LOOPBACK, ALL_INTERFACES) if is_multicast(LOCALHOST_BROADCAST) else (LOOPBACK,)
        optional += [(LOCALHOST_BROADCAST, port) for host, port in listen if host in excluded_hosts and port]

        interface = settings.interface and resolve_host(settings.interface, "interface")
        if interface and not is_local_host(interface):
            raise OSError(errno.EADDRNOTAVAIL, f"no interface of this machine has the address {settings.interface}")
        return cls(
            _deduplicate_addresses(listen + optional),
            _deduplicate_addresses(to),
            interface,
            has_remote_hosts,
            frozenset(optional) - set(listen),
        )


def is_multicast(host: str) -> bool:
    """Return whether the IPv4 address `host` is a multicast group."""
    return IPv4Address(host).is_multicast


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=4096)
def is_local_host(host: str) -> bool:
    """Return whether the IPv4 address `host` belongs to this machine."""
    return IPv4Address(host).is_loopback or host in (ALL_INTERFACES, find_source_address(host))


def is_broadcast(host: str) -> bool:
    """Return whether the IPv4 address `host` is a broadcast address.

    Only Linux reliably refuses to connect a socket without SO_BROADCAST, so elsewhere a final .255 is used too.
    """
    if sys.platform != "linux" and host.endswith(".255"):
        return not (is_multicast(host) or find_source_address(host) in (None, host))
    return find_source_address(host, broadcast=False) is None and find_source_address(host) is not None


def find_source_address(host: str, *, broadcast: bool = True) -> str | None:
    """Return this machine's source address on the route to `host`, or None if there is no route.

    `broadcast` is the SO_BROADCAST option of the socket that looks up the route.
    """
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        set_optional_option(probe, socket.SOL_SOCKET, socket.SO_BROADCAST, broadcast)
        try:
            probe.connect((host, DEFAULT_PORT))  # which only looks up the route, and sends nothing
        except OSError:
            return None
        return str(probe.getsockname()[0])


def _resolve_addresses(parsed: list[tuple[str, int | None]], default_host: str, default_port: int) -> list[Address]:
    return [(resolve_host(host or default_host), default_port if port is None else port) for host, port in parsed]


def _derive_listen_addresses(destinations: list[Address]) -> tuple[list[Address], list[Address]]:
    """Return the required and the optional listen addresses of a node that sends to `destinations`."""
    required = []
    optional = []
    for host, port in destinations:
        if is_multicast(host) and host != LOCALHOST_BROADCAST:
            required.append((host, port))
        elif host != LOCALHOST_BROADCAST and is_local_host(host):
            # Unicast to a shared port reaches only one program, which must be the destination and not this node.
            optional.append((LOCALHOST_BROADCAST, port))
        else:
            required.append((ALL_INTERFACES, port))
    return required, optional


def _deduplicate_addresses(addresses: list[Address]) -> list[Address]:
    return list(dict.fromkeys(addresses))


def parse_address(option: str, text: str, syntax: str) -> tuple[str, int | None]:
    """Return the host or "", and the port or None. Raise a ValueError that names `option` and its `syntax`."""
    match = re.fullmatch(r":?(\d+)|([\w.-]+)(?::(\d+))?", text, re.ASCII)
    port = match and (match[1] or match[3])
    if not match or (port and int(port) > 0xFFFF):
        raise ValueError(f"{option} must be {syntax}, with an IPv4 host and a port up to 65535, not {text!r}")
    host = match[2] or ""
    if re.fullmatch(r"[\d.]+", host):  # the resolver would take 192.168.1 as 192.168.0.1
        try:
            IPv4Address(host)
        except ValueError:
            raise ValueError(f"{option}: {host} is not an IPv4 address") from None
    return host, int(port) if port else None


def resolve_host(host: str, role: str = "host") -> str:
    """Return the IPv4 address of `host`. Raise an OSError that calls it a `role` if it has none."""
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise OSError(errno.EHOSTUNREACH, f"cannot find the {role} {host}; give its IPv4 address") from None
