"""An HTTP server for Google Earth and GIS programs: the entities as KML and GeoJSON, and the node's counters."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from msgspec import json
from tornado.http1connection import HTTP1Connection
from tornado.httpserver import HTTPServer
from tornado.httputil import (
    HTTPConnection,
    HTTPHeaders,
    HTTPInputError,
    HTTPMessageDelegate,
    HTTPServerRequest,
    RequestStartLine,
    ResponseStartLine,
)
from tornado.iostream import IOStream, StreamClosedError

from ...components import Frame
from ..transports.udp.addresses import is_loopback
from .documents import encode_network_link, iter_geojson_parts, iter_kml_parts
from .feed import DEFAULT_INTERVAL_S
from .http_access import AccessPolicy
from .server import MAX_CONNECTIONS, ServerFeed
from .snapshot import Snapshot

_MAX_HEADER_BYTES = 16_384
_MAX_BODY_BYTES = 1024
_KML_TYPE = "application/vnd.google-earth.kml+xml"
_LINK_PATH = "/live.kml"
_KML_PATH = "/entities.kml"
_STATS_PATH = "/stats"
_DOCUMENTS: dict[str, tuple[str, Callable[[Snapshot], Iterator[bytes]]]] = {
    _KML_PATH: (_KML_TYPE, iter_kml_parts),
    "/entities.geojson": ("application/geo+json", iter_geojson_parts),
}
_PATH_LIST = f"the paths are {', '.join([_LINK_PATH, *_DOCUMENTS, _STATS_PATH])}"
_COMMON_HEADERS = {
    "Allow": "GET, HEAD",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Response(NamedTuple):
    content_type: str
    chunks: list[bytes]
    status: HTTPStatus = HTTPStatus.OK


class _RequestReader(HTTPMessageDelegate):
    """Passes one request to `callback`, without its body. Tornado's own delegate logs a traceback for some headers."""

    def __init__(self, callback: Callable[[HTTPServerRequest], None], connection: HTTPConnection) -> None:
        self._callback = callback
        self._connection = connection

    def headers_received(self, start_line: RequestStartLine | ResponseStartLine, headers: HTTPHeaders) -> None:
        assert isinstance(start_line, RequestStartLine)
        try:
            self._request = HTTPServerRequest(connection=self._connection, start_line=start_line, headers=headers)
        except ValueError:
            raise HTTPInputError("the request line or the Host header is invalid") from None

    def finish(self) -> None:
        self._callback(self._request)


class _BoundedServer(HTTPServer):
    """Closes its oldest connection when it has too many, so that idle ones cannot lock out a viewer."""

    def initialize(self, *arguments: Any, **options: Any) -> None:
        super().initialize(*arguments, **options)
        self._streams: list[IOStream] = []

    def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        self._streams = [other for other in self._streams if not other.closed()]
        if len(self._streams) >= MAX_CONNECTIONS:
            self._streams.pop(0).close()
        self._streams.append(stream)
        super().handle_stream(stream, address)

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> HTTPMessageDelegate:
        assert callable(self.request_callback)
        return _RequestReader(self.request_callback, request_conn)


class HttpFeed(ServerFeed):
    """Serves /live.kml, /entities.geojson and /stats on `address`, which is [HOST:]PORT.

    The entities are updated every `interval_s` seconds. Web pages can read them only from `allowed_origins`, each of
    which is SCHEME://HOST[:PORT] or "*".

    Headers are limited to 16 KiB and a request body to 1 KiB. Only HTTP/1.0 may omit the `Host` header, whose case and
    port are ignored. A 65th connection closes the oldest. After the first frame, `address` has the bound port.
    """

    protocol_name = "HTTP"

    def __init__(
        self, address: str | int = 8080, interval_s: float = DEFAULT_INTERVAL_S, allowed_origins: Sequence[str] = ()
    ) -> None:
        super().__init__(address, interval_s)
        self._policy = AccessPolicy(self.address[0], allowed_origins)
        self._has_snapshot = asyncio.Event()
        # A document is encoded at its first request for each snapshot, and all clients share it.
        self._chunks_by_path: dict[str, list[bytes]] = {}
        self._encoding_lock = asyncio.Lock()
        self._response_tasks: set[asyncio.Task[None]] = set()

    def start(self, frame: Frame) -> None:
        """Open the feed, and start its thread."""
        self._get_stats = frame.get_node_stats
        super().start(frame)

    async def serve(self) -> None:
        """Answer requests from the newest snapshot."""
        server = _BoundedServer(
            self._accept_request,
            max_header_size=_MAX_HEADER_BYTES,
            max_body_size=_MAX_BODY_BYTES,
            max_buffer_size=4 * _MAX_HEADER_BYTES,
            idle_connection_timeout=self.client_timeout_s,
            body_timeout=self.client_timeout_s,
        )
        server.add_socket(self._listener)
        try:
            async for snapshot in self.iter_snapshots():
                self._snapshot = snapshot
                self._chunks_by_path = {}
                self._has_snapshot.set()
        finally:
            server.stop()
            await server.close_all_connections()

    def _accept_request(self, request: HTTPServerRequest) -> None:
        task = asyncio.create_task(self._answer_request(request))
        self._response_tasks.add(task)
        task.add_done_callback(self._response_tasks.discard)

    async def _answer_request(self, request: HTTPServerRequest) -> None:
        connection = request.connection
        assert isinstance(connection, HTTP1Connection)
        await self.yield_to_node()
        response = self._check_request(request) or await self._build_response(request)
        headers = HTTPHeaders(_COMMON_HEADERS)
        headers["Content-Type"] = response.content_type
        headers["Content-Length"] = str(sum(map(len, response.chunks)))
        if response.status is HTTPStatus.OK and "Origin" in request.headers:
            headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
        start_line = ResponseStartLine("HTTP/1.1", response.status.value, response.status.phrase)
        chunks = [] if request.method == "HEAD" else response.chunks
        try:
            async with asyncio.timeout(self.client_timeout_s):
                await connection.write_headers(start_line, headers)
                for chunk in chunks:
                    await connection.write(chunk)
                    await self.yield_to_node()
            connection.finish()
        except (TimeoutError, StreamClosedError):
            connection.close()

    def _check_request(self, request: HTTPServerRequest) -> _Response | None:
        """Return the response that refuses `request`, or None if it is acceptable."""
        if is_loopback(self.address[0]) and not self._policy.is_loopback_host(request.host):
            return _build_text_response(HTTPStatus.FORBIDDEN, "the Host header must be localhost or 127.0.0.1")
        origin = request.headers.get("Origin")
        if origin is not None and not self._policy.is_allowed_origin(origin):
            return _build_text_response(HTTPStatus.FORBIDDEN, "the Origin header is not one that --allow-origin names")
        if request.method not in ("GET", "HEAD"):
            return _build_text_response(HTTPStatus.METHOD_NOT_ALLOWED, "the method must be GET or HEAD")
        return None

    async def _build_response(self, request: HTTPServerRequest) -> _Response:
        if request.path in _DOCUMENTS:
            return await self._build_document_response(request.path)
        if request.path == _LINK_PATH:
            # Viewers save this file before they open it, so a relative link would not work.
            host = request.headers.get("Host") or "{}:{}".format(*self.address)
            return _Response(_KML_TYPE, [encode_network_link(f"http://{host}{_KML_PATH}", self.interval_s)])
        if request.path == _STATS_PATH:
            return _Response("application/json", [json.encode(self._get_stats())])
        return _build_text_response(HTTPStatus.OK if request.path == "/" else HTTPStatus.NOT_FOUND, _PATH_LIST)

    async def _build_document_response(self, path: str) -> _Response:
        content_type, iter_parts = _DOCUMENTS[path]
        await self._has_snapshot.wait()
        async with self._encoding_lock:
            chunks_by_path = self._chunks_by_path  # a new snapshot may replace it during the encoding
            if path not in chunks_by_path:
                chunks_by_path[path] = await self.join_parts(iter_parts(self._snapshot))
            return _Response(content_type, chunks_by_path[path])


def _build_text_response(status: HTTPStatus, message: str) -> _Response:
    return _Response("text/plain; charset=utf-8", [f"{message}\n".encode()], status)
