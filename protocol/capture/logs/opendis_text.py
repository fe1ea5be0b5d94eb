"""The plain-text and base64 forms of open-dis's `.dislog`.

A line holds 8 bytes, which are the nanoseconds since the first datagram, and then the datagram. In plain text they are
signed decimals, in two bracketed lists or in one CSV row. In base64 they are two comma-separated parts, or one. The
header is optional and may name the wrong encoding, so each line's first character decides.
"""

import binascii
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from .records import LogFormat, LogRecord, Warn
from .text import LineParser, contains_dis_record, decode_byte_values, read_text_records, split_head_lines

_TIME_SIZE = 8
_MAX_ELAPSED_NS = 1 << 56  # 2.3 years; so a base64 line starts with "A"
_VALUES_BY_TOKEN = {str(value): value & 0xFF for value in range(-128, 256)}
_SEPARATORS_TO_SPACES = str.maketrans('[],;"', " " * 5)  # a spreadsheet saves the CSV form with semicolons or quotes
_HEADER = re.compile(r"#\s*Start\W+ENCODING_|!Begin!")
_HEADER_DATE = re.compile(r"\b\d{8}_\d{6}(?=[,;\t])")
_RECORD_COMMENT = "# DisPduType "  # precedes each record since 2022
_OLD_COMMENT_MARKERS = ("!Begin!", "!End!")


class _DislogParser(LineParser):
    def __init__(self) -> None:
        self.start_time_s = 0.0
        """The date in the last header, in seconds since 1970."""
        self.header_count = 0

    def parse_line(self, line: str) -> LogRecord | None:
        """Parse a header, a comment or a record. A record's time excludes `start_time_s`."""
        text = line.partition("#")[0].translate(_SEPARATORS_TO_SPACES).strip()
        self.is_record_incomplete = line.startswith(_RECORD_COMMENT)
        if not text or text.startswith(_OLD_COMMENT_MARKERS):
            if _HEADER.search(line):
                self.header_count += 1
                self.start_time_s = 0.0 if text else _parse_header_date(line)
            return None
        if text.startswith("A"):
            data = b"".join(binascii.a2b_base64(part, strict_mode=True) for part in text.split())
        else:
            data = decode_byte_values(text.split(), _VALUES_BY_TOKEN)
        elapsed_ns = int.from_bytes(data[:_TIME_SIZE])
        if len(data) <= _TIME_SIZE or elapsed_ns >= _MAX_ELAPSED_NS:
            raise ValueError(f"expected a time of {_TIME_SIZE} bytes, and then a datagram")
        return elapsed_ns / 1e9, data[_TIME_SIZE:]


def _parse_header_date(header: str) -> float:
    """Return the date in `header` in seconds since 1970. It is local time with no zone, and is read as UTC."""
    match = _HEADER_DATE.search(header)
    if match is None:
        raise ValueError("the header has no date of the form YYYYMMDD_HHMMSS")
    return max(datetime.strptime(match[0], "%Y%m%d_%H%M%S").replace(tzinfo=UTC).timestamp(), 0.0)


def _detect_log(head: bytes) -> bool:
    lines = split_head_lines(head)
    return bool(_HEADER.search(lines[0])) or contains_dis_record(lines, _DislogParser())


def _read_records(chunks: Iterator[bytes], warn: Warn) -> Iterator[LogRecord]:
    """Yield the records, dated by the header before them.

    Since 2022 open-dis gives a log's first record the time of day instead of 0. So that record is held back, and keeps
    its time only if the second record is not earlier.
    """
    parser = _DislogParser()
    header_count = None
    first_records: list[tuple[float, float, bytes]] = []
    try:
        for elapsed_s, payload in read_text_records(chunks, parser, warn):
            is_first = parser.header_count != header_count
            if first_records:
                start_time_s, first_elapsed_s, first_payload = first_records.pop()
                is_time_of_day = is_first or first_elapsed_s > elapsed_s
                yield start_time_s + (0.0 if is_time_of_day else first_elapsed_s), first_payload
            if is_first:
                header_count = parser.header_count
                first_records.append((parser.start_time_s, elapsed_s, payload))
            else:
                yield parser.start_time_s + elapsed_s, payload
    except Exception:
        yield from ((start_time_s, payload) for start_time_s, _, payload in first_records)
        raise
    yield from ((start_time_s, payload) for start_time_s, _, payload in first_records)


FORMAT = LogFormat("open-dis .dislog (plain text or base64)", _detect_log, _read_records)
