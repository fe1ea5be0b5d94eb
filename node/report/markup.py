"""Escapes text for the HTML page and the SVG inside it."""

from html import escape

from ..escaping import escape_unprintable


def escape_text(text: str) -> str:
    """Return `text` so that it stays text in an element or a quoted attribute, with control characters spelled out."""
    return escape(escape_unprintable(text))
