"""Signal handling: defers SIGINT and SIGTERM to the end of a frame, so that nodes can send their deactivations."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any

# A closed terminal sends SIGHUP. Windows never sends SIGTERM, and has SIGBREAK (Ctrl-Break) instead.
_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_DEFAULT_HANDLERS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler} | dict.fromkeys(
    _TERMINATION_SIGNALS, signal.SIG_DFL
)


class Terminated(SystemExit):
    """Raised on SIGTERM, SIGHUP or SIGBREAK, to unwind the program as KeyboardInterrupt does."""


class _Deferral(threading.local):
    """A reentrant context manager that holds a signal's exception until its outermost block ends.

    Signal handlers run in the main thread, so they see only that thread's state, and other threads defer nothing.
    """

    depth = 0
    is_starting_up = False
    pending_exception: BaseException | None = None

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, exception_type: object, exception: object, traceback: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.raise_pending()

    def raise_pending(self) -> None:
        """End the start-up deferral, and raise the pending exception if there is one."""
        self.is_starting_up = False
        pending = self.pending_exception
        if pending:
            self.pending_exception = None
            raise pending


class _SignalGuard:
    """Turns signals into exceptions, which can be deferred. Each live node holds one reference to it."""

    def __init__(self) -> None:
        self._reference_count = 0
        self._deferral = _Deferral()
        self._replaced_handlers: dict[int, Any] = {}

    def acquire(self) -> None:
        """Install a handler for each signal that still has its default handler, until the last `release`."""
        self._reference_count += 1
        for signal_number, default in _DEFAULT_HANDLERS.items():
            if _is_main_thread() and signal.getsignal(signal_number) in (default, _handle_startup_interrupt):
                self._replaced_handlers[signal_number] = signal.signal(signal_number, self._handle_signal)

    def release(self) -> None:
        """Undo one `acquire`. The last call restores the handlers that were replaced."""
        self._reference_count -= 1
        if self._reference_count or not _is_main_thread():
            return
        for signal_number, handler in self._replaced_handlers.items():
            if signal.getsignal(signal_number) == self._handle_signal:
                signal.signal(signal_number, handler)

    def defer_signals(self) -> AbstractContextManager[None]:
        """Defer one signal until the block ends. A second is raised at once, so that a stuck plug-in can be stopped."""
        return self._deferral

    @contextmanager
    def defer_until_first_frame(self) -> Iterator[None]:
        """Defer one signal until a `defer_signals` block or this block ends, so that set-up completes."""
        deferral = self._deferral
        deferral.is_starting_up = True
        try:
            yield
        except BaseException:
            deferral.is_starting_up = False
            deferral.pending_exception = None  # a pending signal must not hide the error
            raise
        deferral.raise_pending()

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        exception = KeyboardInterrupt() if signal_number == signal.SIGINT else Terminated(128 + signal_number)
        deferral = self._deferral
        if (deferral.depth or deferral.is_starting_up) and not deferral.pending_exception:
            deferral.pending_exception = exception
        else:
            deferral.pending_exception = None
            raise exception


def install_interrupt_handler() -> None:
    """Make Ctrl-C end a command without a traceback while it imports modules, unless SIGINT is ignored."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle_startup_interrupt)


def _handle_startup_interrupt(signal_number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, or exit at once during an import, which may print it or turn it into another error.

    `signal_guard` replaces this handler before there is anything to clean up.
    """
    while frame is not None:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            os._exit(128 + signal_number)
        frame = frame.f_back
    raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


signal_guard = _SignalGuard()
