"""Reads a track file as batches of lines of bounded size."""

import codecs
from collections.abc import Iterator
from io import BufferedReader, StringIO, TextIOWrapper
from itertools import islice

_BATCH_CHARS = 250_000
_MAX_CONTINUATION_LINES = 4000
_MAX_CONTINUATION_CHARS = 4_000_000


def read_line_batches(stream: BufferedReader, errors: str = "strict") -> Iterator[list[str]]:
    """Yield lists of lines that hold whole rows. `stream` is UTF-8, or UTF-16 with a byte order mark."""
    is_utf16 = stream.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8-sig", errors=errors) as text:
        # Over a stream written in Python, reading a block is faster than reading each line.
        while block := text.read(_BATCH_CHARS):
            block += text.readline()
            lines = StringIO(block).readlines()
            if block.count('"') % 2:
                lines += _read_continuation_lines(text)
            yield lines


def _read_continuation_lines(text: TextIOWrapper) -> list[str]:
    """Return the rest of a quoted cell: the lines up to the next with an unpaired quote, or up to a limit."""
    lines = []
    char_count = 0
    for line in islice(iter(text.readline, ""), _MAX_CONTINUATION_LINES):
        lines.append(line)
        char_count += len(line)
        if char_count > _MAX_CONTINUATION_CHARS or line.count('"') % 2:
            break
    return lines
