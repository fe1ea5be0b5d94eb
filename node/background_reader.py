"""Reads a live transport in a thread, so that arrival times stay true while the node's own thread is busy."""

import threading
import time
from collections.abc import Callable

from ..components import Transport
from .clock import DRAIN_INTERVAL_S

_WAIT_TIMEOUT_S = 0.02  # a transport's wait cannot be interrupted, so `stop` blocks for up to this long


class BackgroundReader:
    """Moves datagrams to the backlog of `transport` as they arrive, from `start` until `stop`.

    The transport must belong to a node. If it is not live, no thread is started.

    Attributes:
        lock: held by the thread while it reads and calls the taps. Hold it to run the phases of a frame.
    """

    def __init__(self, transport: Transport) -> None:
        self.lock = threading.RLock()
        self._transport = transport
        self._is_stopping = False
        self._error: Exception | None = None
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Start the thread."""
        read_clock = self._transport.read_clock
        if read_clock:
            self._thread = threading.Thread(
                target=self._read_until_stopped, args=(read_clock,), name="disworld-reader", daemon=True
            )
            self._thread.start()

    def stop(self) -> None:
        """Stop the thread, and wait for it to end. The caller may hold `lock`."""
        self._is_stopping = True
        if self._thread and self._thread.is_alive():
            self._thread.join()

    def raise_if_failed(self) -> None:
        """Raise the exception of the transport or of a tap that ended the thread, if any."""
        if self._error:
            raise self._error

    def _read_until_stopped(self, read_clock: Callable[[], float]) -> None:
        try:
            while not self._is_stopping:
                # The timeout of the lock lets a system close the node in the middle of a frame.
                if self._transport.wait_for_data(_WAIT_TIMEOUT_S) and self.lock.acquire(timeout=_WAIT_TIMEOUT_S):
                    try:
                        self._transport.drain(read_clock())
                    finally:
                        self.lock.release()
                    time.sleep(DRAIN_INTERVAL_S)
        except Exception as error:
            self._error = error
