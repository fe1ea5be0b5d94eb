"""Reads the TRACK.CSV of a FlySight 2 GPS logger. A FlySight 1 writes plain CSV.

The first cell of each line is its record type. `$COL` and `$UNIT` lines declare the columns of a data record type,
and `$GNSS` is the type that has positions.
"""

import re
from collections.abc import Iterator
from io import BufferedReader
from itertools import zip_longest

from ..batches import read_line_batches
from ..decoding import DecodeContext, DocumentFormat, Table

_HEAD_PATTERN = re.compile(rb'(?:\xef\xbb\xbf)?(?:sep=.\r?\n)?"?\$FLYS"?[,;\t]')
_RECORD_TYPE_PATTERN = re.compile(r'"?\$\w+"?([,;\t])')


def _split_record(line: str) -> list[str]:
    """Return the cells of `line`, or none if it is not a record.

    A spreadsheet may have changed the separator, quoted the cells, and padded every line to the same length.
    """
    match = _RECORD_TYPE_PATTERN.match(line)
    if not match:
        return []
    separator = match[1]
    cells = line.replace('"', "").rstrip(f"{separator} \r\n").split(separator)
    return list(map(str.strip, cells))


def _read_tables(stream: BufferedReader, context: DecodeContext) -> Iterator[Table]:
    names: list[str] = []
    units: list[str] = []
    line_number = 0
    for lines in read_line_batches(stream, errors="replace"):
        rows = []
        line_numbers = []
        for line in lines:
            line_number += 1
            match _split_record(line):
                case ["$COL", "GNSS", *cells] if not names:
                    names = cells
                case ["$UNIT", "GNSS", *cells]:
                    units = cells[: len(names)]
                case ["$GNSS", *cells] if len(cells) == len(names):
                    rows.append([context.default_id, *cells])
                    line_numbers.append(line_number)
                case ["$GNSS", *cells]:
                    context.on_error(line_number, f"it has {len(cells)} values, and $COL,GNSS declares {len(names)}")
        if rows:
            header_texts = [f"{name} ({unit})" if unit else name for name, unit in zip_longest(names, units)]
            # A table with an id and an altitude implies an aircraft. A vehicle would be clamped to the ground.
            yield Table(["id", *header_texts], list(zip(*rows, strict=True)).__getitem__, line_numbers)
    if not names:
        raise ValueError("it is a FlySight 2 log with no GNSS records; the positions are in the session's TRACK.CSV")


FLYSIGHT = DocumentFormat("FlySight 2", lambda head: _HEAD_PATTERN.match(head) is not None, _read_tables)
