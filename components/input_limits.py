"""Reads users' text files within stated limits, so that a wrong file is refused before it exhausts time or memory."""

import gzip
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import BufferedIOBase, BufferedReader, RawIOBase
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_LINE_BYTES = 2_000_000
"""The size of one line, or of one JSON object."""
MAX_NESTING_DEPTH = 32
"""The depth of brackets in TOML and JSON."""

_MAX_COMPRESSION_RATIO = 500
_MAX_REPEATED_LINES_RATIO = 100  # applies below 1 compressed byte a line, which only identical lines reach
_UNCHECKED_EXPANSION_BYTES = 16_000_000
_CHUNK_BYTES = 1 << 18  # less than MAX_LINE_BYTES, so a line that is too long always spans chunks
_JSON_LIST_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\[\s*+\{")
_input_check: ContextVar[Callable[[Path], None] | None] = ContextVar("input_check", default=None)


class FileLimits(NamedTuple):
    """The limits of one kind of file, after decompression."""

    max_bytes: int
    max_lines: int
    max_line_bytes: int = MAX_LINE_BYTES

    @classmethod
    def without_line_limits(cls, max_bytes: int) -> "FileLimits":
        """Return the limits of a format in which line breaks have no meaning."""
        return cls(max_bytes, max_bytes, max_bytes)


@contextmanager
def use_input_check(check: Callable[[Path], None]) -> Iterator[None]:
    """Call `check` with each path that this module opens in the block. It refuses the file by raising."""
    token = _input_check.set(check)
    try:
        yield
    finally:
        _input_check.reset(token)


def _open_input(source: str | PathLike[str] | int) -> BufferedReader:
    if isinstance(source, int):
        return open(source, "rb", closefd=False)
    check = _input_check.get()
    if check:
        check(Path(source))
    return Path(source).open("rb")


def read_small_file(path: str | PathLike[str], max_bytes: int) -> bytes:
    """Return the content of `path`, which may be a pipe.

    Raises:
        ValueError: if it has more than `max_bytes`. The message names the file.
    """
    with _open_input(path) as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise ValueError(f"{path}: {_describe_size_limit(max_bytes)}")
    return content


@contextmanager
def open_limited(
    source: str | PathLike[str] | int, limits: FileLimits, *, is_gzip: bool = False
) -> Iterator[BufferedReader]:
    """Yield a binary stream of `source`, which is a path or an open file descriptor.

    A regular file is scanned first, which is many times as fast as parsing it. A pipe is checked as it is read.

    Raises:
        ValueError: if the content exceeds `limits` or the compression ratio, or if the block runs
            out of memory. The caller adds the file's name.
    """
    with _open_input(source) as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            if status.st_size > limits.max_bytes:
                raise ValueError(_describe_size_limit(limits.max_bytes))
            start = file.tell()
            with _LimitedReader(file, limits, is_gzip=is_gzip) as scanner:
                while scanner.read_chunk(_CHUNK_BYTES):
                    pass
            file.seek(start)
        reader: BufferedReader = BufferedReader(_LimitedReader(file, limits, is_gzip=is_gzip), _CHUNK_BYTES)
        try:
            with reader:
                yield reader
        except MemoryError:
            raise ValueError("the file does not fit in the memory that is available") from None


def is_json_list(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, starts a JSON list of objects."""
    return _JSON_LIST_START.match(head) is not None


def check_expansion(compressed_bytes: int, expanded_bytes: int, max_ratio: int = _MAX_COMPRESSION_RATIO) -> None:
    """Raise `ValueError` if the sizes are those of a decompression bomb."""
    if expanded_bytes > _UNCHECKED_EXPANSION_BYTES + max_ratio * compressed_bytes:
        raise ValueError(
            f"the file expands beyond the limit of {max_ratio} times its size; if that is expected, decompress it first"
        )


def _describe_size_limit(max_bytes: int) -> str:
    return f"the file is larger than the limit of {max_bytes // 1_000_000:,} MB"


class _CountingReader:
    """Counts the bytes that gzip reads, since a pipe has no position."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file = file
        self.seek = file.seek
        self.byte_count = 0

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        self.byte_count += len(chunk)
        return chunk


class _LimitedReader(RawIOBase):
    """Passes on the content of `file`, and raises ValueError at the first chunk that exceeds a limit."""

    def __init__(self, file: BufferedIOBase, limits: FileLimits, *, is_gzip: bool) -> None:
        self._source = _CountingReader(file)
        self._content = gzip.GzipFile(fileobj=self._source, mode="rb") if is_gzip else self._source
        self._limits = limits
        self._terminators = b"\n\r"
        self._byte_count = 0
        self._line_count = 0
        self._line_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        chunk = self.read_chunk(min(len(view), _CHUNK_BYTES))
        view[: len(chunk)] = chunk
        return len(chunk)

    def read_chunk(self, size: int) -> bytes:
        chunk = self._content.read(size)
        if self._byte_count == 0 and is_json_list(chunk):
            self._terminators = b"}"  # the whole list may be on one line, so the limits apply to its objects
        self._check_size(chunk)
        self._check_lines(chunk)
        self._check_compression_ratio()
        return chunk

    def _check_size(self, chunk: bytes) -> None:
        self._byte_count += len(chunk)
        if self._byte_count > self._limits.max_bytes:
            raise ValueError(_describe_size_limit(self._limits.max_bytes))

    def _check_compression_ratio(self) -> None:
        has_repeated_lines = self._line_count > self._source.byte_count
        max_ratio = _MAX_REPEATED_LINES_RATIO if has_repeated_lines else _MAX_COMPRESSION_RATIO
        check_expansion(self._source.byte_count, self._byte_count, max_ratio)

    def _check_lines(self, chunk: bytes) -> None:
        unit = "JSON object" if self._terminators == b"}" else "line"
        terminator = next((code for code in self._terminators if code in chunk), None)
        self._line_bytes += len(chunk) if terminator is None else chunk.find(terminator)
        max_line_bytes = self._limits.max_line_bytes
        if self._line_bytes > max_line_bytes:
            raise ValueError(f"{unit} {self._line_count + 1} is longer than the limit of {max_line_bytes:,} bytes")
        if terminator is not None:
            self._line_bytes = len(chunk) - 1 - chunk.rfind(terminator)
            self._line_count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == terminator))
        if self._line_count > self._limits.max_lines:
            raise ValueError(f"the file has more than the limit of {self._limits.max_lines:,} {unit}s")
