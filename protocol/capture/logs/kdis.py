"""The logs of KDIS's `DIS_Logger_Record`: for each datagram, a line with its time and a line of hexadecimal bytes.

The application chooses what the time line holds. KDIS's own examples write seconds, and so it is read.
"""

import re
from collections.abc import Iterator
from itertools import product
from string import hexdigits

from .records import LogFormat, LogRecord, Warn
from .text import LineParser, contains_dis_record, decode_byte_values, read_text_records, split_head_lines

# KDIS writes the values 10 to 15 with one digit.
_VALUES_BY_TOKEN = {token: int(token, 16) for token in (*hexdigits, *map("".join, product(hexdigits, repeat=2)))}
_TIME = re.compile(r"\d+(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_MAX_TIME_S = 1e11  # a larger time is in another unit, such as milliseconds since 1970


class _KdisParser(LineParser):
    def __init__(self) -> None:
        self._time_s = 0.0

    def parse_line(self, line: str) -> LogRecord | None:
        """Parse a time or a datagram. A datagram with no valid time keeps that of the one before."""
        tokens = line.split()
        self.is_record_incomplete = False
        if len(tokens) > 1:
            return self._time_s, decode_byte_values(tokens, _VALUES_BY_TOKEN)
        if tokens:
            self._time_s = _parse_time(tokens[0])
            self.is_record_incomplete = True
        return None


def _parse_time(text: str) -> float:
    if not _TIME.fullmatch(text) or float(text) > _MAX_TIME_S:
        raise ValueError(f"{text!r} is not a time in seconds")
    return float(text)


def _detect_log(head: bytes) -> bool:
    lines = split_head_lines(head)
    # A hex dump with a datagram on every line has no time lines.
    has_time_line = any(len(line.split()) == 1 for line in lines)
    return has_time_line and contains_dis_record(lines, _KdisParser())


def _read_records(chunks: Iterator[bytes], warn: Warn) -> Iterator[LogRecord]:
    return read_text_records(chunks, _KdisParser(), warn)


FORMAT = LogFormat("KDIS log", _detect_log, _read_records)
