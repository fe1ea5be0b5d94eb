"""Transports, which carry a node's datagrams: UDP sockets, NATS, an in-memory network, or a capture file."""

from contextlib import ExitStack

from msgspec.structs import replace

from ...components import Settings, Transport
from ...components.extras import build_missing_extra_error
from ...components.settings import to_string_list
from .combined import CombinedTransport
from .nats.addresses import NatsSubject, is_url
from .udp.addresses import UdpRoutes
from .udp.transport import UdpTransport


def open_transport(settings: Settings, *, listening: bool = True) -> Transport:
    """Open the transport that `settings.listen` and `settings.to` name. If one is empty, it is derived from the other.

    If `listening` is false, the transport only sends.

    Raises:
        ValueError: if an address is invalid, even when `settings.offline` is true.
        OSError: if a socket or a NATS connection cannot be opened.
        ImportError: if an address is a NATS URL and the `nats` extra is not installed.
    """
    listen = to_string_list(settings.listen)
    to = to_string_list(settings.to)
    nats_listen = [NatsSubject.parse("listen", text) for text in listen if is_url(text)]
    nats_to = [NatsSubject.parse("to", text) for text in to if is_url(text)]
    udp_settings = replace(
        settings,
        listen=[text for text in listen if not is_url(text)],
        to=[text for text in to if not is_url(text)],
    )
    UdpRoutes.parse_addresses(udp_settings)
    if settings.offline:
        return Transport()
    if not (nats_listen or nats_to):
        return UdpTransport(udp_settings, listening=listening)

    if not listen:
        nats_listen = nats_to
    elif not to:
        nats_to = nats_listen
    publish_subjects = [subject for subject in nats_to if not subject.has_wildcard]
    nats_transport = _open_nats(nats_listen if listening else [], publish_subjects, settings)
    if not (udp_settings.listen or udp_settings.to):
        return nats_transport
    with ExitStack() as stack:
        stack.callback(nats_transport.close)
        udp_transport = UdpTransport(udp_settings, listening=listening and bool(udp_settings.listen or not listen))
        stack.pop_all()
    senders: list[Transport] = []
    if udp_settings.to or not to:
        senders.append(udp_transport)
    if nats_to:
        senders.append(nats_transport)
    return CombinedTransport([udp_transport, nats_transport], senders)


def _open_nats(listen: list[NatsSubject], to: list[NatsSubject], settings: Settings) -> Transport:
    try:
        from .nats.transport import NatsTransport
    except ModuleNotFoundError as error:
        raise build_missing_extra_error("NATS", "nats") from error
    return NatsTransport(listen, to, settings.credentials)
