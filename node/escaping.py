"""Escapes control characters in text from the network, so that a terminal does not interpret them."""

import json
import re

_NOT_PRINTABLE_ASCII = re.compile(rb"[\x7f-\xff]+")


def escape_unprintable(text: str) -> str:
    """Return `text` with each unprintable character replaced by its backslash escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def escape_json(encoded: bytes) -> bytes:
    """Return UTF-8 JSON with the same value in ASCII. Encoders leave DEL and the C1 controls raw."""
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _NOT_PRINTABLE_ASCII.sub(lambda match: json.dumps(match[0].decode())[1:-1].encode(), encoded)
