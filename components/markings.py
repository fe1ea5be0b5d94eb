"""Converts names in any script to entity markings."""

from anyascii import anyascii

MAX_MARKING_LENGTH = 11


def transliterate_marking(text: str) -> str:
    """Return `text` transliterated to printable ASCII, and truncated to `MAX_MARKING_LENGTH`."""
    if not (text.isascii() and text.isprintable()):
        text = "".join(filter(str.isprintable, anyascii(text)))
    return text.strip()[:MAX_MARKING_LENGTH].rstrip()
