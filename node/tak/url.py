"""Parses a CoT URL. `pytak` gets only what passes, since it would choose a default for a missing host or port."""

import re
from typing import NamedTuple, Self

from ..transports.udp.addresses import is_multicast

_SCHEMES = {"udp": "udp", "udp+broadcast": "udp+broadcast", "tcp": "tcp", "tls": "tls", "ssl": "tls"}
_URL = re.compile(r"([a-z+]+)://(?:([\w.-]+)|\[([0-9a-f:.]+)\]):(\d{1,5})/?", re.ASCII | re.IGNORECASE)
_DIRECTION_MODIFIER = re.compile(r"\+(wo|ro)\b")  # as in pytak's URLs. Here the command decides the direction
_EXPECTED = "udp://HOST:PORT, udp+broadcast://HOST:PORT, tcp://HOST:PORT or tls://HOST:PORT"
_MAX_PORT = 65_535


class CotUrl(NamedTuple):
    """Where CoT events are sent to or received from."""

    scheme: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `text`. Raise ValueError if it is invalid, with a message that repeats no password or token."""
        if "@" in text or "?" in text:
            raise ValueError(f"a CoT URL must have no user, password or query; it must be {_EXPECTED}")
        match = _URL.fullmatch(text.strip())
        scheme = match and _SCHEMES.get(_DIRECTION_MODIFIER.sub("", match[1].lower()))
        if not match or not scheme or not 0 < int(match[4]) <= _MAX_PORT:
            raise ValueError(f"a CoT URL must be {_EXPECTED}, not {text!r}")
        url = cls(scheme, match[2] or match[3], int(match[4]))
        if url.is_udp and ":" in url.host:
            raise ValueError(f"CoT over UDP needs an IPv4 address, not {url.host}")
        try:
            url.host.encode("idna")
        except UnicodeError:
            raise ValueError(f"{url.host!r} is not a valid host name") from None
        return url

    @property
    def is_udp(self) -> bool:
        """Whether each event is a datagram, and not part of a stream."""
        return self.scheme.startswith("udp")

    @property
    def is_multicast(self) -> bool:
        """Whether the host is an IPv4 multicast group."""
        try:
            return is_multicast(self.host)
        except ValueError:  # a host name, or an IPv6 address
            return False

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"
