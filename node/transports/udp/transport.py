"""The UDP transport: the sockets that the Receiver and the Sender share."""

import errno
import logging
import selectors
import socket
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from ipaddress import IPv4Address

import numpy as np

from ....components import Settings, Stats, Transport
from ....components.transport import DatagramTap
from ....protocol.bulk.datagrams import Address, Datagrams
from .addresses import UdpRoutes, is_local_host
from .reading import MAX_BATCH_DATAGRAMS, create_socket_reader
from .sockets import get_kernel_drop_count, get_source_host, open_listen_socket, open_send_socket, plan_bindings
from .writing import MIN_BATCH_DATAGRAMS, LinuxBatchWriter

log = logging.getLogger("disworld")

_MAX_SEND_RETRIES = 20
_SEND_RETRY_DELAY_S = 0.001


class UdpTransport(Transport):
    """Receives on the addresses in `settings.listen`, unless `listening` is false, and sends to `settings.to`.

    Raises:
        ValueError: if an address is invalid.
        OSError: if a host cannot be resolved or a socket cannot be opened.
    """

    is_live = True

    def __init__(self, settings: Settings, *, listening: bool = True) -> None:
        super().__init__()
        routes = UdpRoutes.from_settings(settings)
        self._listeners: list[socket.socket] = []
        with ExitStack() as stack:
            self._selector = stack.enter_context(selectors.DefaultSelector())
            bindings = plan_bindings(routes) if listening else {}
            for address, groups in bindings.items():
                try:
                    self._listeners.append(stack.enter_context(open_listen_socket(address, groups, routes.interface)))
                    self._selector.register(self._listeners[-1], selectors.EVENT_READ)
                except OSError:
                    if address not in routes.optional_listen:
                        raise
            self._sender = stack.enter_context(open_send_socket(routes, settings.ttl))
            self._exit_stack = stack.pop_all()
        self.port: int | None = self._listeners[0].getsockname()[1] if self._listeners else None
        """The first port listened on, which the system chooses if the settings say 0."""
        self._routes = routes._replace(listen=self._fill_in_port(routes.listen), to=self._fill_in_port(routes.to))
        self._own_port = self._sender.getsockname()[1]
        self.send_addresses = (get_source_host(self._sender, self._routes), self._own_port), self._routes.to[0]
        self._reader = create_socket_reader(self._listeners)
        self._batch_writer = LinuxBatchWriter(self._sender) if sys.platform == "linux" else None
        self._is_sending = False
        self._is_localhost_only = False
        self._failing_addresses: set[Address] = set()
        self._pending_listeners: list[socket.socket] = []  # those that `collect` has not emptied
        self._polled_drop_count = 0
        self._has_read_since_poll = False

    def describe(self) -> str:
        """Return a description of the addresses in use."""
        routes = self._routes
        parts = []
        if self._listeners:
            required = [address for address in routes.listen if address not in routes.optional_listen]
            parts.append(f"listening on {_format_addresses(required or routes.listen)}")
        if self._is_sending:
            parts.append(f"sending to {_format_addresses(routes.to)}")
        description = ", ".join(parts) or "not listening"
        if self._is_localhost_only:
            description += " (localhost only)"
        return description

    def restrict_to_localhost(self) -> None:
        """Start to drop this node's echoes, and also datagrams from other hosts unless the settings name one."""
        if not self._is_sending:
            self._reader.enable_sources()
            self._is_sending = True
            self._is_localhost_only = not self._routes.has_remote_hosts

    def wait_for_data(self, timeout_s: float) -> bool:
        """Wait for a readable socket, or only sleep if there is none or this frame's backlog is full."""
        if self.has_capacity and self._listeners:
            return bool(self._selector.select(timeout_s))
        time.sleep(timeout_s)
        return False

    def add_tap(self, tap: DatagramTap) -> None:
        """Add `tap`, and enable the metadata that taps need."""
        super().add_tap(tap)
        self._reader.enable_metadata()  # at once, since the kernel timestamps datagrams on arrival

    def collect(self, now: float) -> Iterable[Datagrams]:
        """Yield batches from the sockets in turn, until all are empty or the frame's limit is reached."""
        if self._reader.is_metadata_enabled != self.needs_metadata:
            if self.needs_metadata:
                self._reader.enable_metadata()
            else:
                self._reader.disable_metadata(keep_sources=self._is_sending)
        self._pending_listeners = self._reader.find_readable()
        return self._read_batches(now) if self._pending_listeners else ()

    def transmit(self, datagrams: Sequence[bytes]) -> None:
        """Send `datagrams` to each destination. A full buffer is retried, and errors are counted, not raised."""
        for address in self._routes.to:
            previous_error_count = self.stats.send_errors
            sent_count = 0
            if self._batch_writer and len(datagrams) >= MIN_BATCH_DATAGRAMS:
                sent_count = self._batch_writer.send_until_error(datagrams, address)
            self._send_each(datagrams[sent_count:], address)
            if address in self._failing_addresses and previous_error_count == self.stats.send_errors:
                self._failing_addresses.remove(address)
                log.info("sending to %s:%d works again", *address)

    def collect_stats(self) -> Stats:
        """Return the stats, with the kernel's drop count if the sockets are still open."""
        if self._sender.fileno() >= 0:
            self.stats.dropped = self._count_drops() or 0
        return self.stats

    def poll_loss(self) -> bool:
        """Return whether a receive buffer may have overflowed since the previous call."""
        drop_count = self._count_drops()
        if drop_count is None:  # the buffer may have overflowed, unless it was empty
            is_loss_possible = self._has_read_since_poll
        else:
            is_loss_possible = drop_count != self._polled_drop_count
            self._polled_drop_count = drop_count
        self._has_read_since_poll = False
        return is_loss_possible

    def close(self) -> None:
        """Read the final drop count, and close the sockets."""
        self.collect_stats()
        self._exit_stack.close()

    def _is_at_limit(self) -> bool:
        return bool(self._pending_listeners)

    def _read_batches(self, now: float) -> Iterator[Datagrams]:
        pending_listeners = self._pending_listeners
        read_count = 0
        while pending_listeners and self.has_capacity and read_count < self.max_datagrams_per_frame:
            listener = pending_listeners.pop(0)
            batch = self._reader.read_batch(listener, now)
            if batch is not None:
                count = batch.size
                read_count += count
                self._has_read_since_poll = True
                if count == MAX_BATCH_DATAGRAMS:
                    pending_listeners.append(listener)
                yield self._filter_sources(batch) if self._is_sending else batch

    def _send_each(self, datagrams: Sequence[bytes], address: Address) -> None:
        retry_count = 0
        for datagram in datagrams:
            while True:
                try:
                    self._sender.sendto(datagram, address)
                except OSError as error:
                    if _is_buffer_full(error) and retry_count < _MAX_SEND_RETRIES:
                        retry_count += 1
                        time.sleep(_SEND_RETRY_DELAY_S)
                        continue
                    self._record_send_error(address, error)
                break

    def _count_drops(self) -> int | None:
        """Return the number of datagrams that the kernel has dropped, or None if it does not report that."""
        total = 0
        for listener in self._listeners:
            drop_count = get_kernel_drop_count(listener)
            if drop_count is None:
                return None
            total += drop_count
        return total

    def _fill_in_port(self, addresses: list[Address]) -> list[Address]:
        return [(host, port or self.port or 0) for host, port in addresses]

    def _filter_sources(self, batch: Datagrams) -> Datagrams:
        """Drop from the last batch the node's echoes and, if it is restricted to localhost, other hosts' datagrams."""
        sources = self._reader.get_sources()
        hosts = sources["host"]
        has_own_port = sources["port"] == self._own_port
        is_remote = hosts >> 24 != 127
        if np.count_nonzero(is_remote):
            for host in np.unique(hosts[is_remote & (has_own_port | self._is_localhost_only)]).tolist():
                is_remote[hosts == host] = not is_local_host(str(IPv4Address(host)))
        elif not np.count_nonzero(has_own_port):
            return batch
        drop_mask = has_own_port & ~is_remote
        self.stats.count_ignored("echo", int(np.count_nonzero(drop_mask)))
        if self._is_localhost_only and np.count_nonzero(is_remote):
            remote_host = IPv4Address(hosts.item(is_remote.argmax()))
            message = (
                f"{remote_host} is ignored: this node accepts only localhost until --to or --listen names another host"
            )
            self.stats.count_rejected("other_host", message, int(np.count_nonzero(is_remote)))
            drop_mask |= is_remote
        return batch.select(~drop_mask) if np.count_nonzero(drop_mask) else batch

    def _record_send_error(self, address: Address, error: OSError) -> None:
        self.stats.send_errors += 1
        if address not in self._failing_addresses:
            self._failing_addresses.add(address)
            log.warning("cannot send to %s:%d: %s; the node continues", *address, error.strerror)


def _format_addresses(addresses: list[Address]) -> str:
    return ", ".join(f"{host}:{port}" for host, port in addresses)


def _is_buffer_full(error: OSError) -> bool:
    """Return whether `error` means a full send buffer. macOS has none for UDP, and gives ENOBUFS for a full queue."""
    return isinstance(error, BlockingIOError) or error.errno == errno.ENOBUFS
