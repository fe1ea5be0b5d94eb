"""The connection to one NATS server, with its own thread, automatic reconnection, and bounded queues."""

import asyncio
import logging
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import NoServersError
from nats.protocol.parser import PERMISSIONS_ERR

from .batches import count_datagrams
from .queues import MAX_MESSAGE_AGE_S, MessageQueue, QueuedMessage

log = logging.getLogger("disworld")

MAX_BATCH_BYTES = 128 << 10
_RETRY_INTERVAL_S = 0.25
_CONNECT_TIMEOUT_S = 3
_PING_INTERVAL_S = 2
_MAX_REPORTED_CAUSES = 10


class NatsConnection:
    """Subscribes to `subjects` on `server`, puts the received messages in `inbox`, and publishes `outbox`.

    The constructor connects, with `options` as keywords of `nats.Client.connect`. A connection that is lost later is
    retried. The server denies a subject asynchronously, so that error is raised by `raise_if_denied`.

    Raises:
        ConnectionError: if the first connection fails.
    """

    def __init__(self, server: str, subjects: list[str], options: dict[str, Any], inbox: MessageQueue) -> None:
        self.server = server
        self.outbox = MessageQueue()
        self.max_message_bytes = 0
        self._subjects = subjects
        self._options = options
        self._inbox = inbox
        self._is_closing = False
        self._logged_errors = set[str]()
        self._permission_error = ""
        self._has_raised_permission_error = False
        self._loop = asyncio.new_event_loop()
        self._wake_event = asyncio.Event()
        connected: Future[None] = Future()
        self._thread = threading.Thread(target=self._run_event_loop, args=[connected], name="nats", daemon=True)
        self._thread.start()
        try:
            connected.result()
        except Exception as error:
            self._thread.join()
            raise ConnectionError(f"cannot connect to {server}: {_describe_error(error)}") from None

    def send(self, subject: str, data: bytes, datagram_count: int) -> None:
        """Queue the message `data`, which holds `datagram_count` datagrams, for publication on `subject`."""
        self.outbox.put(QueuedMessage(data, datagram_count, subject, time.monotonic()))
        self._loop.call_soon_threadsafe(self._wake_event.set)

    def raise_if_denied(self) -> None:
        """Raise PermissionError if the server denied a subject. It is raised once, so that the node can close."""
        if self._permission_error and not self._has_raised_permission_error:
            self._has_raised_permission_error = True
            raise PermissionError(f"{self.server}: {self._permission_error}")

    def close(self) -> None:
        """Publish the queued messages and disconnect. Those that remain after a timeout are counted as dropped."""
        self._is_closing = True
        with suppress(RuntimeError):  # the thread has seen the flag already
            self._loop.call_soon_threadsafe(self._wake_event.set)
        self._thread.join(2 * _CONNECT_TIMEOUT_S)
        self.outbox.take_messages(0, since=float("inf"))

    def _run_event_loop(self, connected: Future[None]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._run_connection_loop(connected))

    async def _run_connection_loop(self, connected: Future[None]) -> None:
        reported_causes: set[str] = set()  # since the last successful connection
        while not self._is_closing:
            client = Client()
            is_connecting = True
            try:
                await asyncio.wait_for(self._connect(client), _CONNECT_TIMEOUT_S)
                is_connecting = False
                reported_causes.clear()
                if connected.done():
                    log.info("%s is back", self.server)
                    await asyncio.sleep(1.5 * _RETRY_INTERVAL_S)  # so that the subscribers can reconnect first
                else:
                    connected.set_result(None)
                await self._publish_outbox(client)
            except Exception as error:
                if not connected.done():
                    connected.set_exception(error)
                    return
                if is_connecting:
                    self._report_refusal(error, reported_causes)
            finally:
                with suppress(Exception):
                    await asyncio.wait_for(client.close(), 1)
            await asyncio.sleep(0 if self._is_closing else _RETRY_INTERVAL_S)

    def _report_refusal(self, error: Exception, reported_causes: set[str]) -> None:
        """Log why a reconnection failed, once for each cause. An unreachable server was already reported as lost."""
        if isinstance(error, OSError) and not isinstance(error, ssl.SSLError):
            return
        cause = _describe_error(error)
        if cause not in reported_causes and len(reported_causes) < _MAX_REPORTED_CAUSES:
            reported_causes.add(cause)
            log.warning("cannot reconnect to %s: %s; the node keeps trying", self.server, cause)

    async def _connect(self, client: Client) -> None:
        connect_errors: list[Exception] = []

        async def on_message(route_prefix: str, message: Msg) -> None:
            route = route_prefix + message.subject
            self._inbox.put(QueuedMessage(message.data, count_datagrams(message.data), route, time.monotonic()))

        async def on_closed() -> None:
            self._wake_event.set()

        async def on_error(error: Exception) -> None:
            if not client.is_connected:
                connect_errors.append(error)
            elif PERMISSIONS_ERR in str(error):
                self._permission_error = self._permission_error or _describe_error(error)
            elif len(self._logged_errors) < _MAX_REPORTED_CAUSES:
                cause = _describe_error(error)
                if cause not in self._logged_errors:
                    self._logged_errors.add(cause)
                    log.warning("%s: %s", self.server, cause)

        try:
            await client.connect(
                self.server,
                name="disworld",
                no_echo=True,
                allow_reconnect=False,  # nats-py would buffer messages while disconnected, however stale
                max_reconnect_attempts=1,  # these two also apply to the first connection; 0 means unlimited
                reconnect_time_wait=0,
                ping_interval=_PING_INTERVAL_S,
                pending_size=MAX_BATCH_BYTES,  # the rest waits in `outbox`, which drops stale messages
                flush_timeout=_PING_INTERVAL_S,
                error_cb=on_error,
                closed_cb=on_closed,
                **self._options,
            )
        except NoServersError:
            raise connect_errors[-1] from None
        for subject in self._subjects:
            await client.subscribe(subject, cb=partial(on_message, f"{self.server} {subject} "))
        await _flush_client(client)
        self.max_message_bytes = client.max_payload

    async def _publish_outbox(self, client: Client) -> None:
        try:
            while client.is_connected:
                self._wake_event.clear()
                messages = self.outbox.take_messages(1, since=time.monotonic() - MAX_MESSAGE_AGE_S)
                if messages:
                    (message,) = messages
                    if len(message.data) <= client.max_payload:
                        await client.publish(message.route, message.data)
                    else:
                        self.outbox.dropped_count += message.datagram_count
                elif self._is_closing:
                    return await _flush_client(client)
                else:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(1):
                            await self._wake_event.wait()
        finally:
            if not self._is_closing:
                log.warning("%s is lost; the node continues, and keeps trying to reconnect", self.server)
        return None


async def _flush_client(client: Client) -> None:
    """Wait until the server has processed all that was sent. The PING of a single `flush` overtakes buffered data."""
    for _ in range(2):
        await client.flush(_CONNECT_TIMEOUT_S)


def _describe_error(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there"
    return str(error).removeprefix("nats: ").strip("'") or type(error).__name__
