"""Splits a stream of JSON into its objects, in linear time and bounded memory.

The objects may be one a line, indented over several lines, or the items of a list. `json.JSONDecoder.raw_decode` finds
where each ends. Malformed text is passed on, for the caller's decoder to report.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from io import BufferedIOBase, BytesIO
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from ..components.input_limits import MAX_LINE_BYTES, MAX_NESTING_DEPTH
from ..protocol.arrays import Array

T = TypeVar("T")

_CHUNK_BYTES = 1 << 18
_MAX_FAST_LINE_BYTES = 1 << 16  # too few to exceed the limit on brackets
_MAX_BRACKET_COUNT = 200_000  # the largest PDU has about 8,000 records
_NEWLINE = ord("\n")
_SEPARATORS = re.compile(rb"[\s,]*+")
_STRING = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?')  # the optional quote keeps an unclosed string from being rescanned
_DEPTH_STEPS = bytes.maketrans(b"{[}]", b"\x01\x01\xff\xff")  # +1 and -1, as int8
_NON_BRACKETS = bytes(code for code in range(256) if code not in b"{[}]")
_LOOKAHEAD_BYTES = 32  # a syntax error this near the end of the buffer may be only an incomplete token
_INVALID_TOKEN = re.compile(rb".{0,16}[\x80-\xbf]*")  # ends between UTF-8 characters, within `_LOOKAHEAD_BYTES`
_raw_decode = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode  # `int` would raise on over 4,300 digits
_validate_json = msgspec.json.Decoder(msgspec.Raw).decode


class JsonText(NamedTuple):
    """The text of one object. `item_number` counts from 1 in a list, and is None outside one."""

    text: bytes
    line_number: int
    item_number: int | None


def compute_bracket_depths(text: bytes) -> Array:
    """Return the nesting depth after each bracket of the JSON `text` that is outside its strings."""
    steps = _STRING.sub(b"", text).translate(_DEPTH_STEPS, _NON_BRACKETS)
    return np.frombuffer(steps, np.int8).cumsum(dtype=np.int32)


class JsonSplitter:
    """Iterates over the objects of `stream`. From a pipe, each is yielded as soon as it has arrived.

    Iteration raises a ValueError that names the line, if an object exceeds a limit or a list is not closed.
    """

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self._buffer = b""
        self._text = ""  # the buffer as Latin-1, so that both have the same indices
        self._start = 0  # the index in the buffer of the first byte that has not been consumed
        self._line_number = 1
        self._item_count: int | None = None

    def __iter__(self) -> Iterator[JsonText]:
        self._buffer = self._stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        self._text = self._buffer.decode("latin-1")
        while self._skip_separators():
            first_byte = self._buffer[self._start]
            if self._item_count is None and first_byte == ord("["):
                self._item_count = 0
                self._start += 1
            elif self._item_count is not None and first_byte == ord("]"):
                self._item_count = None
                self._start += 1
            else:
                yield self._take_object()
        if self._item_count is not None:
            raise ValueError(f"line {self._line_number}: the text is not JSON: its list is not closed")

    def convert_buffered_lines(self, convert: Callable[[bytes], T | None]) -> list[T]:
        """Consume the complete lines that follow the last object, up to the first for which `convert` returns None.

        `convert` must accept only a line that is one valid object. This never blocks, and is faster than iteration.
        """
        if self._item_count is not None or not self._buffer.startswith(b"\n", self._start):
            return []
        lines = BytesIO(self._buffer)
        lines.seek(self._start + 1)
        results = []
        for line in lines:
            result = convert(line) if line[-1] == _NEWLINE else None
            if result is None:
                break
            results.append(result)
            self._start += len(line)
        self._line_number += len(results)
        return results

    def _take_object(self) -> JsonText:
        line_number = self._line_number
        if self._item_count is None:
            size = self._measure_valid_line() or self._measure_object()
        else:
            self._item_count += 1
            size = self._measure_object()
        self._check_size(size)
        return JsonText(self._consume_bytes(size), line_number, self._item_count)

    def _skip_separators(self) -> bool:
        """Consume whitespace and commas. Return False at the end of the stream."""
        skipped_bytes = 0
        while True:
            size = self._match_pattern(_SEPARATORS, 0)
            self._consume_bytes(size)
            skipped_bytes += size
            self._check_size(skipped_bytes)
            if self._start < len(self._buffer):
                return True
            if not self._read_chunk():
                return False

    def _measure_valid_line(self) -> int | None:
        """Return the size of the rest of the line if that is valid JSON. This is the fast path for JSON Lines."""
        end = self._buffer.find(b"\n", self._start, self._start + _MAX_FAST_LINE_BYTES)
        if end < 0:
            return None
        try:
            _validate_json(memoryview(self._buffer)[self._start : end])
        except (msgspec.DecodeError, RecursionError):
            return None
        return end - self._start

    def _measure_object(self) -> int:
        """Return the size of the object that starts here, or of enough text to show that it is malformed."""
        if self._buffer[self._start] != ord("{"):
            return self._measure_line(0)
        size = self._decode_object_size()
        self._check_brackets(self._buffer[self._start : self._start + size])
        return size

    def _decode_object_size(self) -> int:
        """Read until the object that starts here is complete or is known to be malformed, and return its size."""
        while True:
            try:
                _, end = _raw_decode(self._text, self._start)
            except RecursionError:
                raise self._build_nesting_error() from None
            except json.JSONDecodeError as error:
                error_offset = error.pos - self._start
                if not (self._is_possibly_truncated(error) and self._read_chunk()):
                    return self._measure_malformed_object(error_offset)
            else:
                return end - self._start

    def _is_possibly_truncated(self, error: json.JSONDecodeError) -> bool:
        """Return whether more input could resolve `error`. No JSON token contains a newline."""
        if error.msg.startswith("Unterminated string"):  # whose `pos` is the opening quote
            return True
        return len(self._buffer) - error.pos < _LOOKAHEAD_BYTES and b"\n" not in self._buffer[error.pos :]

    def _measure_malformed_object(self, error_offset: int) -> int:
        """Return the size of enough text for the caller's decoder to report the error at `error_offset`."""
        if self._item_count is not None:  # the rest of the line may be the rest of the list
            return self._match_pattern(_INVALID_TOKEN, error_offset)
        if self._buffer.startswith(b"\n{", self._start + error_offset - 1):
            return error_offset  # the next object of JSON Lines, so this one was not closed
        return self._measure_line(error_offset)

    def _measure_line(self, offset: int) -> int:
        """Return the size up to the first newline after `offset`, or up to the end of the stream."""
        while True:
            end = self._buffer.find(b"\n", self._start + offset)
            if end >= 0:
                return end - self._start
            if not self._read_chunk():
                return len(self._buffer) - self._start

    def _match_pattern(self, pattern: re.Pattern[bytes], offset: int) -> int:
        """Return the offset at which `pattern` ends, when matched at `offset`. The pattern matches empty text too."""
        match = pattern.match(self._buffer, self._start + offset)
        assert match is not None
        return match.end() - self._start

    def _consume_bytes(self, size: int) -> bytes:
        text = self._buffer[self._start : self._start + size]
        self._start += size
        self._line_number += text.count(b"\n")
        return text

    def _read_chunk(self) -> bool:
        """Append a chunk to the unconsumed bytes. Return False at the end of the stream."""
        pending_bytes = len(self._buffer) - self._start
        self._check_size(pending_bytes)
        # An incomplete object is decoded again after each read, so doubling the buffer keeps the total time linear.
        chunk = self._stream.read1(max(_CHUNK_BYTES, min(pending_bytes, MAX_LINE_BYTES - pending_bytes)))
        self._buffer = self._buffer[self._start :] + chunk
        self._text = self._buffer.decode("latin-1")
        self._start = 0
        return bool(chunk)

    def _check_brackets(self, text: bytes) -> None:
        """Raise a ValueError if the object `text` exceeds the limit on nesting depth or on the number of brackets."""
        if text.count(b"{") + text.count(b"[") <= MAX_NESTING_DEPTH:
            return
        depths = compute_bracket_depths(text)
        if depths.max() > MAX_NESTING_DEPTH:
            raise self._build_nesting_error()
        if len(depths) > _MAX_BRACKET_COUNT:
            raise ValueError(
                f"line {self._line_number}: the object has more than the limit of {_MAX_BRACKET_COUNT:,} brackets"
            )

    def _build_nesting_error(self) -> ValueError:
        return ValueError(f"line {self._line_number}: the JSON is nested too deeply; the limit is {MAX_NESTING_DEPTH}")

    def _check_size(self, size: int) -> None:
        if size > MAX_LINE_BYTES:
            raise ValueError(
                f"line {self._line_number}: no JSON object ends within the limit of {MAX_LINE_BYTES:,} bytes"
            )
