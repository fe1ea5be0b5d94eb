"""Makes the standard streams safe to use when they are closed, at the start or later by a pipe's reader.

By default, output that nobody reads is discarded, so that a command finishes its work and keeps its exit status.
"""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from io import BufferedWriter, FileIO, TextIOWrapper
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

log = logging.getLogger("disworld")

STDIN_FD = 0
STDOUT_FD = 1
STDERR_FD = 2


class OutputClosedError(BrokenPipeError):
    """The reader of standard output has exited, and the command has no other work. This is not a failure."""


class ClosedOutputPolicy(Enum):
    """What happens when the reader of standard output has exited."""

    DISCARD = auto()
    DISCARD_AND_LOG = auto()
    RAISE = auto()


_policy = ClosedOutputPolicy.DISCARD


def get_closed_output_policy() -> ClosedOutputPolicy:
    """Return the policy that is in effect."""
    return _policy


def require_standard_output() -> None:
    """Raise OSError if the process was started without a standard output."""
    if sys.__stdout__ is None:
        raise OSError("standard output is closed")


@contextmanager
def use_closed_output_policy(policy: ClosedOutputPolicy) -> Iterator[None]:
    """Apply `policy` to writes in the block.

    Raises:
        OSError: if `policy` is RAISE and the process was started without a standard output.
    """
    global _policy
    if policy is ClosedOutputPolicy.RAISE:
        require_standard_output()
    previous = _policy
    _policy = policy
    try:
        yield
    finally:
        _policy = previous


class _StandardWriter(BufferedWriter):
    """Standard output or standard error. The first failed write redirects its descriptor to the null device.

    Errors are handled above the buffer: if a signal handler raised in a raw `write` in Python, data would be repeated.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__(FileIO(descriptor, "w", closefd=False))

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except OSError as error:
            self._handle_error(error)
            return memoryview(data).nbytes

    def flush(self) -> None:
        try:
            super().flush()
        except OSError as error:
            self._handle_error(error)

    def _handle_error(self, error: OSError) -> None:
        with FileIO(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), self.fileno())
        if self.fileno() == STDOUT_FD:
            _handle_output_error(error)


def _handle_output_error(error: OSError) -> None:
    """Apply the policy to a closed pipe, and raise any other `error` under the stream's name."""
    is_closed_pipe = isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL)
    if not is_closed_pipe:
        error.filename = "standard output"
        raise error
    if _policy is ClosedOutputPolicy.RAISE:
        raise OutputClosedError from None
    if _policy is ClosedOutputPolicy.DISCARD_AND_LOG:
        log.info("standard output was closed; the command continues without it")


def open_standard_output() -> BufferedWriter:
    """Return a binary stream on the process's standard output, even while `sys.stdout` is redirected."""
    return _StandardWriter(STDOUT_FD)


def install_standard_streams() -> None:
    """Replace `sys.stdout` and `sys.stderr` by streams that follow the policy, and open any missing descriptor."""
    for descriptor in (STDIN_FD, STDOUT_FD, STDERR_FD):
        try:
            os.fstat(descriptor)
        except OSError:
            # This takes the lowest free descriptor. Otherwise a recording or a socket would, and receive stray text.
            os.open(os.devnull, os.O_RDWR)
    if sys.stdin is None:
        sys.stdin = os.fdopen(STDIN_FD, encoding="utf-8", closefd=False)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _wrap_stream(sys.stdout, STDOUT_FD)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _wrap_stream(sys.stderr, STDERR_FD)


def _wrap_stream(original: TextIO | None, descriptor: int) -> TextIO:
    """Return the replacement for `original`. It escapes characters that the encoding lacks, as a code page may."""
    if not isinstance(original, TextIOWrapper):
        return TextIOWrapper(_StandardWriter(descriptor), "utf-8", "backslashreplace")
    original.reconfigure(errors="backslashreplace")
    if original.isatty():  # a Windows console needs Python's own stream
        return original
    return TextIOWrapper(
        _StandardWriter(descriptor),
        original.encoding,
        original.errors,
        line_buffering=original.line_buffering or original.write_through,
    )
