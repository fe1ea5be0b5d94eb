"""Error messages on standard error, and exit statuses: 0 on success, 1 on failure, 2 on a usage error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from typer import Exit

from ..escaping import escape_unprintable
from ..signals import Terminated, signal_guard
from .streams import OutputClosedError

log = logging.getLogger("disworld")


class UsageError(Exception):
    """The command line has an invalid value or combination of options. The exit status is 2."""


class _StandardErrorHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, since a live table replaces it to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        lines = self.format(record).split("\n")
        print("disworld:", "\n".join(map(escape_unprintable, lines)), file=sys.stderr, flush=True)


@contextmanager
def convert_usage_errors() -> Iterator[None]:
    """Raise a ValueError in the block as a UsageError. Use it around code that validates command-line values."""
    try:
        yield
    except ValueError as error:
        raise UsageError(error) from None


@contextmanager
def convert_broken_pipes() -> Iterator[None]:
    """Exit successfully on OutputClosedError, and raise any other BrokenPipeError as a plain OSError."""
    try:
        yield
    except OutputClosedError:
        raise Exit from None
    except BrokenPipeError as error:  # of a named pipe or a socket; typer would exit without a message
        raise OSError(_describe_os_error(error)) from None


@contextmanager
def suppress_interrupts() -> Iterator[None]:
    """Let Ctrl-C and SIGTERM end the block without an error."""
    signal_guard.acquire()
    with suppress(KeyboardInterrupt, Terminated):
        yield


@contextmanager
def report_errors() -> Iterator[None]:
    """Send the log to standard error, and turn an expected exception in the block into a message and an exit status."""
    log.addHandler(_StandardErrorHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        log.error("%s", _describe_os_error(error))
        sys.exit(1)
    except MemoryError:
        log.error("out of memory; allow more, or lower --max-entities")
        sys.exit(1)
    except UsageError as error:
        log.error("%s", error)
        sys.exit(2)
    except (ValueError, ImportError) as error:
        log.error("%s", error)
        sys.exit(1)


def _describe_os_error(error: OSError) -> str:
    """Return the message for `error`, after the name of its file if it has one."""
    reason = error.strerror or str(error)
    return f"{error.filename}: {reason}" if error.filename else reason
