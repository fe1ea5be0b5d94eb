"""NATS addresses: a server, and a subject on it."""

import re
from typing import NamedTuple, Self

_URL = re.compile(r"(nats|tls)://([\w.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?(?:/(.*))?", re.ASCII | re.IGNORECASE)
_SUBJECT = re.compile(r"(([^\s.*>]+|\*)\.)*([^\s.*>]+|\*|>)")
_CREDENTIALS = re.compile(r"[@?#=]")
_DEFAULT_PORT = 4222
_DEFAULT_SUBJECT = "dis"


def is_url(text: str) -> bool:
    """Return whether `text` is a URL, or may hold credentials, and so must not be parsed as a UDP address."""
    return "://" in text or bool(_CREDENTIALS.search(text))


class NatsSubject(NamedTuple):
    """The subject `name` on `server`, which is `nats://HOST:PORT` or `tls://HOST:PORT`."""

    server: str
    name: str

    @classmethod
    def parse(cls, option: str, text: str) -> Self:
        """Parse the URL `text`, which is a value of `option` ("listen" or "to").

        Raises:
            ValueError: if it is invalid, holds credentials, or has a wildcard in "to". Credentials are not quoted.
        """
        if _CREDENTIALS.search(text):
            raise ValueError(
                f"{option}: an address must hold no credentials or query; use --credentials, or the environment"
            )
        match = _URL.fullmatch(text)
        if not match or int(match[3] or 0) > 0xFFFF or not _SUBJECT.fullmatch(match[4] or _DEFAULT_SUBJECT):
            raise ValueError(f"{option} must be nats://HOST[:PORT]/SUBJECT, or the same with tls://, not {text!r}")
        subject = cls(f"{match[1].lower()}://{match[2]}:{match[3] or _DEFAULT_PORT}", match[4] or _DEFAULT_SUBJECT)
        if option == "to" and subject.has_wildcard:
            raise ValueError(f"to: {subject.name} has a wildcard, which is only for listening")
        return subject

    @property
    def has_wildcard(self) -> bool:
        """Whether the subject has `*` or `>`, and so can only be subscribed to."""
        return "*" in self.name or ">" in self.name

    def __str__(self) -> str:
        return f"{self.server}/{self.name}"
