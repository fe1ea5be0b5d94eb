"""Decides which HTTP requests are answered, so that a web page cannot read the exercise through a visitor's browser."""

import re
from collections.abc import Iterable

from ..transports.udp.addresses import is_loopback

_ANY_ORIGIN = "*"
_ORIGIN = re.compile(r"([a-z][a-z\d+.-]*://(?:[\w.-]+|\[[\da-f:]+\])(?::\d+)?)/?", re.ASCII)
_DEFAULT_PORT = re.compile(r"(http://.*):80|(https://.*):443")
_HOST_HEADER = re.compile(r"(?:([\w.-]+)|\[([\da-f:]+)\])(?::\d+)?", re.ASCII)


class AccessPolicy:
    """The `Host` and `Origin` headers that a server accepts. Raises ValueError if an allowed origin is invalid."""

    def __init__(self, host_name: str, allowed_origins: Iterable[str]) -> None:
        self._host_name = host_name.lower()
        self._origins = set(map(_normalize_origin, allowed_origins))

    def is_loopback_host(self, host_header: str) -> bool:
        """Return whether `host_header` names this server. Another name that resolves to it may be DNS rebinding."""
        match = _HOST_HEADER.fullmatch(host_header.lower())
        if not match:
            return False
        name = match[1] or match[2]
        return is_loopback(name) or name == self._host_name

    def is_allowed_origin(self, origin_header: str) -> bool:
        """Return whether pages of `origin_header` may read responses."""
        return _ANY_ORIGIN in self._origins or origin_header in self._origins


def _normalize_origin(text: str) -> str:
    """Return the origin `text` as a browser sends it."""
    if text == _ANY_ORIGIN:
        return text
    match = _ORIGIN.fullmatch(text.lower())
    if not match:
        raise ValueError(f"an allowed origin must be SCHEME://HOST[:PORT] or *, not {text!r}")
    default_port_match = _DEFAULT_PORT.fullmatch(match[1])
    if default_port_match:
        return default_port_match[1] or default_port_match[2]
    return match[1]
