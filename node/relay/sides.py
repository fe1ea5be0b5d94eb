"""Derives the settings of a relay's two sides from its options."""

from itertools import product

from msgspec.structs import replace

from ...components import Settings
from ...components.settings import to_string_list
from ...protocol.bulk.datagrams import Address
from ..transports.nats.addresses import is_url
from ..transports.udp.addresses import ALL_INTERFACES, UdpRoutes, is_broadcast, is_multicast


def derive_side_settings(settings: Settings, back_to: list[str], back_from: list[str]) -> tuple[Settings, Settings]:
    """Return the settings of the near side (`settings.listen`) and of the far side (`settings.to`).

    Each side both receives and sends. `back_to` overrides where the near side sends, and `back_from` where the far
    side listens.

    Raises:
        ValueError: if a side is not named, or if both would receive the same datagrams.
    """
    if not (settings.listen and settings.to):
        raise ValueError("a relay joins two networks: name one with --listen, and the other with --to")
    near = replace(settings, to=list(back_to))
    far = replace(settings, listen=list(back_from))
    # A subnet's broadcast address serves both directions, as a group does, and separates two subnets on one port.
    near_routes = _resolve_udp_routes(near)
    if near_routes and not back_to:
        near = replace(near, to=_select_broadcast_addresses(near_routes.listen))
    far_routes = _resolve_udp_routes(far)
    if far_routes and not back_from:
        far = replace(far, listen=_select_broadcast_addresses(far_routes.to))

    near_routes = _resolve_udp_routes(near)
    far_routes = _resolve_udp_routes(far)
    if near_routes and far_routes:
        _check_no_overlap(near_routes.listen, far_routes.listen)
    if near_routes and (far_routes is None or far_routes.has_remote_hosts):
        # Another machine has been named, so a bare port means every interface.
        addresses = [text.lstrip(":") for text in to_string_list(near.listen)]
        near = replace(near, listen=[f"{ALL_INTERFACES}:{text}" if text.isdecimal() else text for text in addresses])
    return near, far


def _check_no_overlap(near_addresses: list[Address], far_addresses: list[Address]) -> None:
    """Raise a ValueError if a listen address of each side would receive the same datagrams."""
    for (near_host, near_port), (far_host, far_port) in product(near_addresses, far_addresses):
        has_group = is_multicast(near_host) or is_multicast(far_host)
        wildcard_overlaps = ALL_INTERFACES in (near_host, far_host) and not has_group
        if near_port and near_port == far_port and (near_host == far_host or wildcard_overlaps):
            raise ValueError(f"both sides would receive on port {near_port}; give each its own port, group or subnet")


def _resolve_udp_routes(settings: Settings) -> UdpRoutes | None:
    """Return the UDP routes of a side, or None if it has a NATS URL."""
    addresses = to_string_list(settings.listen) + to_string_list(settings.to)
    if any(map(is_url, addresses)):
        return None
    return UdpRoutes.from_settings(settings)


def _select_broadcast_addresses(addresses: list[Address]) -> list[str | int]:
    return [f"{host}:{port}" for host, port in addresses if is_broadcast(host)]
