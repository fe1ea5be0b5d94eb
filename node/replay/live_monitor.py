"""Detects other applications that simulate in the exercise into which a replay sends."""

import logging
import sys
import time
from contextlib import AbstractContextManager, closing, nullcontext

import numpy as np
from msgspec.structs import replace

from ...components import Settings, Transport
from ...components.settings import to_string_list
from ...protocol import AggregateStatePdu
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.keys import ID_MASK, compute_entity_keys, extract_exercise, unpack_entity_id
from ...protocol.bulk.splitting import read_pdu_type_numbers, split_datagrams
from ...protocol.bulk.states import DTYPES_BY_PDU_TYPE
from ..transports import open_transport
from ..transports.combined import pass_all_with_metadata
from ..transports.nats.addresses import is_url
from ..transports.udp.addresses import LOCALHOST_BROADCAST, UdpRoutes, is_broadcast, is_local_host, is_multicast
from ..transports.udp.transport import UdpTransport
from .capture_state import PDU_PREFIX_DTYPE

log = logging.getLogger("disworld")

POLL_INTERVAL_S = 0.01
_ECHO_WINDOW_S = 5.0
# Viewers, simulation managers and radios send none of these.
_SIMULATION_TYPES = (*DTYPES_BY_PDU_TYPE, AggregateStatePdu.pdu_type)
_MAX_APPLICATIONS = 65_536


class LiveExerciseError(OSError):
    """A replay has stopped, because another application simulates in the same exercise."""


class LiveMonitor:
    """Listens on `listener` for entities that are not echoes of what the replay sends on `sender`.

    An echo is recognised by its entity id and timestamp, so it may also come back through NATS or a relay.
    """

    def __init__(self, listener: Transport, sender: Transport) -> None:
        self.live_applications: set[int] = set()
        """The entity keys that other applications have sent, shifted right by 16 bits."""
        self.start_time = time.perf_counter()
        """When listening began, on the clock of `time.perf_counter`."""
        self._listener: Transport | None = listener
        self._sender = sender
        self._last_poll_time = -np.inf
        self._example_keys: dict[int, int] = {}  # a live entity of each exercise
        self._exercises: set[int] = set()  # in which the replay sends
        self._fingerprints: set[tuple[int, int]] = set()
        self._older_fingerprints: set[tuple[int, int]] = set()
        self._last_rotation_time = self.start_time
        listener.receive_filter = listener.receive_filter or pass_all_with_metadata

    def add_exercises(self, exercises: Array) -> None:
        """Add the exercise numbers of PDUs that are about to be sent."""
        self._exercises.update(np.unique(exercises).tolist())

    def expect_echoes(self, pdus: Datagrams) -> None:
        """Record the fingerprints of single `pdus` that are about to be sent, so that their echoes are ignored."""
        now = time.perf_counter()
        if now - self._last_rotation_time > _ECHO_WINDOW_S:
            self._older_fingerprints = self._fingerprints
            self._fingerprints = set()
            self._last_rotation_time = now
        self._fingerprints.update(_compute_fingerprints(_select_simulation_pdus(pdus).read_records(PDU_PREFIX_DTYPE)))

    def raise_if_live(self) -> None:
        """Raise `LiveExerciseError` if another application is detected in an exercise in which the replay sends."""
        self.poll()
        for exercise in self._exercises.intersection(self._example_keys):
            entity_id = unpack_entity_id(self._example_keys[exercise])
            raise LiveExerciseError(
                f"the replay has withdrawn, because another application simulates in exercise {exercise} (entity "
                f"{entity_id}), and recorded PDUs could damage its entities; give --as-exercise with an unused number, "
                "or --into-live to send anyway"
            )

    def poll(self) -> None:
        """Read the received datagrams, at most once in `POLL_INTERVAL_S`."""
        now = time.perf_counter()
        if self._listener is None or now - self._last_poll_time < POLL_INTERVAL_S:
            return
        self._last_poll_time = now
        try:
            datagrams = self._listener.receive(self._listener.now)
        except PermissionError as error:  # a NATS server denies a subscription only afterwards
            if self._listener is self._sender:
                raise
            _warn_of_no_listener(error)
            self._listener = None
            return
        if datagrams.size:
            self._record_live_entities(_select_simulation_pdus(split_datagrams(datagrams, [])))

    def _record_live_entities(self, pdus: Datagrams) -> None:
        prefixes = pdus.read_records(PDU_PREFIX_DTYPE)
        # A verbatim replay may have timestamps of 0, which the recorded application would send too.
        has_own_port = np.isin(pdus.get_metadata()["source"]["port"], self._sender.get_source_ports())
        may_be_echo = (prefixes["timestamp"] != 0) | has_own_port
        columns = (compute_entity_keys(prefixes).tolist(), _compute_fingerprints(prefixes), may_be_echo.tolist())
        for key, fingerprint, is_candidate in zip(*columns, strict=True):
            if is_candidate and (fingerprint in self._fingerprints or fingerprint in self._older_fingerprints):
                continue
            self._example_keys.setdefault(extract_exercise(key), key)
            if len(self.live_applications) < _MAX_APPLICATIONS:
                self.live_applications.add(key >> 16)


def open_monitor_transport(settings: Settings) -> Transport:
    """Open a transport that receives the exercise into which `settings` send. On failure, warn and go offline.

    It binds no address at which it could intercept the replay's own unicast datagrams from their recipient.
    """
    urls = [text for text in to_string_list(settings.listen) if is_url(text)]
    udp_listen = [text for text in to_string_list(settings.listen) if not is_url(text)]
    udp_to = [text for text in to_string_list(settings.to) if not is_url(text)]
    routes = UdpRoutes.from_settings(replace(settings, listen=list(udp_listen), to=list(udp_to)))
    unicast_ports = {port for host, port in routes.to if not _is_shared(host) and is_local_host(host)}
    addresses = [(host, port) for host, port in routes.listen if port not in unicast_ports or _is_shared(host)]
    try:
        if len(addresses) < len(routes.listen):
            addresses += [(LOCALHOST_BROADCAST, port) for port in unicast_ports]
            addresses += [(host, port) for host, port in routes.to if _is_shared(host)]
            if sys.platform == "win32":  # where a socket that listens for broadcast also receives unicast
                addresses = [(host, port) for host, port in addresses if port not in unicast_ports]
            if not (addresses or urls):
                raise OSError("listening would take the datagrams from the program that they are sent to")
            settings = replace(settings, listen=[*urls, *(f"{host}:{port}" for host, port in addresses)])
        listener = open_transport(settings)
    except OSError as error:
        _warn_of_no_listener(error)
        return Transport()
    if isinstance(listener, UdpTransport) and listener.port is None:
        listener.close()
        _warn_of_no_listener(OSError(f"cannot listen on port {routes.listen[0][1]}"))
        return Transport()
    listener.restrict_to_localhost()
    return listener


def open_default_listener(sender: Transport, settings: Settings) -> AbstractContextManager[Transport]:
    """Return `sender` itself, unless it is a UDP transport that does not listen. Then open one for its destination."""
    if isinstance(sender, UdpTransport) and sender.port is None:
        host, port = sender.send_addresses[1]
        return closing(open_monitor_transport(Settings(to=f"{host}:{port}", interface=settings.interface)))
    return nullcontext(sender)


def _is_shared(host: str) -> bool:
    """Return whether every listener gets what is sent to `host`."""
    return host == LOCALHOST_BROADCAST or is_multicast(host) or is_broadcast(host)


def _warn_of_no_listener(error: OSError) -> None:
    log.warning("%s, so the replay cannot tell whether the exercise is live", error.strerror or error)


def _select_simulation_pdus(pdus: Datagrams) -> Datagrams:
    has_simulation_type = np.isin(read_pdu_type_numbers(pdus), _SIMULATION_TYPES)
    return pdus.select(has_simulation_type & (pdus.lengths >= PDU_PREFIX_DTYPE.itemsize))


def _compute_fingerprints(prefixes: Array) -> list[tuple[int, int]]:
    """Return each PDU's entity id and timestamp, without the exercise, which a relay may change."""
    return list(zip((compute_entity_keys(prefixes) & ID_MASK).tolist(), prefixes["timestamp"].tolist(), strict=True))
