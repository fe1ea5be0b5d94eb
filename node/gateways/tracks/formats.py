"""The registry of track formats. Input that matches none of them is read as CSV or JSON Lines."""

import re
from collections.abc import Sequence

from .decoding import DocumentFormat, LineFormat
from .document_formats import FLYSIGHT, GPX, JSON_DOCUMENT, JSON_LIST, KML, KMZ, PARQUET
from .document_formats.unsupported import identify_unsupported_format
from .line_formats import AIS, BASESTATION, NMEA

_JSON_SNAPSHOT_PATTERN = re.compile(rb'\s*+\{[^{\[]*"(?:aircraft|ac|states|trace|features)"\s*:\s*\[')

DOCUMENT_FORMATS: list[DocumentFormat] = [JSON_LIST, JSON_DOCUMENT, GPX, KML, KMZ, PARQUET, FLYSIGHT]

LINE_FORMATS: list[LineFormat] = [AIS, BASESTATION, NMEA]


def detect_document_format(head: bytes) -> DocumentFormat | None:
    """Return the first format that matches `head`, the first bytes of a file, or None if it is to be read by line.

    Raises:
        ValueError: if the file is in a format that is not supported.
    """
    for candidate in DOCUMENT_FORMATS:
        if candidate.matches_head(head):
            return candidate
    unsupported = identify_unsupported_format(head)
    # A receiver's log can have binary messages between its sentences.
    if unsupported and not detect_line_format(head.decode(errors="replace").splitlines()):
        description, advice = unsupported
        raise ValueError(f"it is {description}, which is not a supported format; {advice or describe_formats()}")
    return None


def check_not_document(head: bytes) -> None:
    """Raise `ValueError` if `head`, the first bytes of a live feed, starts a document and not a sequence of lines."""
    # A feed's first line may not have arrived in full, so a JSON object is a document only if its keys show that.
    is_json_snapshot = _JSON_SNAPSHOT_PATTERN.match(head) is not None
    for candidate in DOCUMENT_FORMATS:
        if is_json_snapshot if candidate is JSON_DOCUMENT else candidate.matches_head(head):
            raise ValueError(f"it is a {candidate.name} document, not a live feed; save it to a file, and play that")


def describe_formats() -> str:
    """Return the names of the supported formats, as a clause for an error message."""
    names = [candidate.name for candidate in DOCUMENT_FORMATS] + [candidate.name for candidate in LINE_FORMATS]
    return f"the formats are CSV, {', '.join(dict.fromkeys(names))}"


def detect_line_format(lines: Sequence[str]) -> LineFormat | None:
    """Return the first format that any of `lines` matches, or None."""
    return next((candidate for candidate in LINE_FORMATS if any(map(candidate.matches_line, lines))), None)
