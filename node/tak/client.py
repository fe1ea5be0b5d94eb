"""Opens a connection through `pytak`, and opens it again whenever it is lost."""

import asyncio
import errno
import ipaddress
import logging
import os
import ssl
import warnings
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from types import ModuleType

from ...components.extras import build_missing_extra_error
from ..transports.udp.addresses import resolve_host
from .connections import Connection, DatagramConnection, StreamConnection
from .url import CotUrl

log = logging.getLogger("disworld")

_CONNECT_TIMEOUT_S = 10.0
_MIN_RETRY_DELAY_S = 0.5
_MAX_RETRY_DELAY_S = 5.0
_STABLE_AFTER_S = 1.0  # a server refuses a client certificate only after the TLS 1.3 handshake
_FLUSH_TIMEOUT_S = 0.5
_MAX_MULTICAST_TTL = 127  # pytak packs it as a signed byte
_TTL_VARIABLE = "PYTAK_MULTICAST_TTL"
_INTERFACE_VARIABLE = "PYTAK_MULTICAST_LOCAL_ADDR"


class TakClient:
    """Keeps a connection to `url` open while `run` runs. A UDP socket sends if `is_sender`, and otherwise listens.

    Attributes:
        connection: the open connection, or None.
        has_tried: is set when the first attempt to connect has ended.
        fallback_interface: the interface address for a multicast group that has no route, or None.

    Raises:
        ImportError: if the `tak` extra is not installed.
        ValueError, OSError: if the certificates or the multicast settings in the environment are invalid.
    """

    def __init__(self, url: CotUrl, *, is_sender: bool) -> None:
        self._pytak = _import_pytak()
        from .credentials import TlsCredentials  # needs the extra

        self.url = url
        self.connection: Connection | None = None
        self.has_tried = asyncio.Event()
        self.fallback_interface: str | None = None
        self._is_sender = is_sender
        self._credentials = TlsCredentials() if url.scheme == "tls" else None
        # Without a direction, pytak would both send to a UDP address and bind it.
        direction = "+wo" if is_sender else "+ro"
        self._config = {"COT_URL": f"{url.scheme}{direction}://{url.host}:{url.port}"}
        if url.is_udp:
            self._config |= _read_multicast_config()
        self._is_closing = False
        self._logged_failure = ""
        self._retry_delay_s = _MIN_RETRY_DELAY_S

    async def run(self, read_connection: Callable[[Connection], Awaitable[None]]) -> None:
        """Call `read_connection` with each new connection, until it raises OSError. Return after `flush`.

        Raises OSError if the first attempt shows a wrong setting: an untrusted server, or an unusable UDP address.
        """
        while not self._is_closing:
            try:
                await self._use_connection(read_connection)
            except OSError as error:
                if self._is_closing:
                    return
                reason = _describe_error(error)
                if isinstance(error, PermissionError) and self.url.scheme == "udp" and self._is_sender:
                    reason += "; a broadcast address needs udp+broadcast://"
                elif error.errno in (errno.ENETUNREACH, errno.ENODEV) and self.url.is_multicast:
                    if self.fallback_interface and _INTERFACE_VARIABLE not in self._config:
                        self._config[_INTERFACE_VARIABLE] = resolve_host(self.fallback_interface, "interface")
                        continue
                    reason += f"; set {_INTERFACE_VARIABLE} to this host's address on the TAK network"
                if not self.has_tried.is_set() and (self.url.is_udp or isinstance(error, _UntrustedServerError)):
                    raise OSError(f"{self.url}: {reason}") from None
                if reason != self._logged_failure:
                    log.warning("%s: %s; reconnecting", self.url, reason)
                    self._logged_failure = reason
            self.has_tried.set()
            await asyncio.sleep(self._retry_delay_s)
            self._retry_delay_s = min(2 * self._retry_delay_s, _MAX_RETRY_DELAY_S)

    async def flush(self) -> None:
        """Wait briefly until the peer has what was sent, and do not connect again."""
        self._is_closing = True
        if self.connection:
            with suppress(OSError):
                await asyncio.wait_for(self.connection.flush(), _FLUSH_TIMEOUT_S)

    async def _use_connection(self, read_connection: Callable[[Connection], Awaitable[None]]) -> None:
        connection = await self._connect()
        self.connection = connection
        self.has_tried.set()
        loop = asyncio.get_running_loop()
        timer = loop.call_later(_STABLE_AFTER_S, self._report_stable_connection)
        try:
            await read_connection(connection)
        except OSError as error:
            if self._credentials and loop.time() < timer.when():
                raise OSError(f"{_describe_error(error)}, so the client certificate may have been refused") from None
            raise
        finally:
            timer.cancel()
            self.connection = None
            connection.close()

    def _report_stable_connection(self) -> None:
        if self._logged_failure:
            log.info("%s: connected", self.url)
        self._logged_failure = ""
        self._retry_delay_s = _MIN_RETRY_DELAY_S

    async def _connect(self) -> Connection:
        with ExitStack() as stack:
            tls_config = stack.enter_context(self._credentials.open_pytak_config()) if self._credentials else {}
            try:
                async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                    reader, writer = await self._pytak.protocol_factory(self._config | tls_config)
            except TimeoutError:
                raise TimeoutError(f"no answer within {_CONNECT_TIMEOUT_S:g} s") from None
            except SyntaxError as error:  # pytak's wrapper of a verification error
                if not isinstance(error.__cause__, ssl.SSLCertVerificationError):
                    raise
                raise _UntrustedServerError(error.__cause__) from None
        if self.url.is_udp:
            return DatagramConnection(writer if self._is_sender else reader, self.url.host)
        return StreamConnection(reader, writer)


class _UntrustedServerError(OSError):
    def __init__(self, cause: ssl.SSLCertVerificationError) -> None:
        from .credentials import CA_VARIABLE, HOSTNAME_VARIABLE  # needs the extra

        if "mismatch" in cause.verify_message:
            hint = f"set {HOSTNAME_VARIABLE} to the name in it"
        else:
            hint = f"check {CA_VARIABLE}"
        super().__init__(f"the server's certificate is not trusted ({cause.verify_message.rstrip('.')}); {hint}")


def _import_pytak() -> ModuleType:
    try:
        with warnings.catch_warnings(action="ignore"):  # it warns of the optional packages of other transports
            import cryptography  # noqa: F401
            import pytak
            import takproto  # noqa: F401
    except ImportError as error:
        raise build_missing_extra_error("TAK", "tak") from error
    module: ModuleType = pytak
    return module


def _read_multicast_config() -> dict[str, str]:
    config = {name: os.environ[name] for name in (_TTL_VARIABLE, _INTERFACE_VARIABLE) if os.environ.get(name)}
    ttl = config.get(_TTL_VARIABLE, "1")
    if not ttl.isdecimal() or int(ttl) > _MAX_MULTICAST_TTL:
        raise ValueError(f"{_TTL_VARIABLE} must be from 0 to {_MAX_MULTICAST_TTL}, not {ttl!r}")
    address = config.get(_INTERFACE_VARIABLE, "0.0.0.0")
    try:
        ipaddress.IPv4Address(address)
    except ValueError:
        raise ValueError(f"{_INTERFACE_VARIABLE} must be an IPv4 address, not {address!r}") from None
    return config


def _describe_error(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS error: {(error.reason or str(error)).lower().replace('_', ' ')}"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)  # asyncio's own text is "Connect call failed"
    return error.strerror or str(error) or "the connection was closed"
