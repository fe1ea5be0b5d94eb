"""Runs a coroutine beside the node, in a thread with its own event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any


class EventLoopThread:
    """Starts `coroutine` in a daemon thread called `name`. The methods are for the node's thread."""

    def __init__(self, coroutine: Coroutine[Any, Any, None], name: str) -> None:
        self._error: Exception | None = None
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(coroutine)
        self._thread = threading.Thread(target=self._run_loop, name=name, daemon=True)
        self._thread.start()

    def raise_error(self) -> None:
        """Raise the exception that ended the coroutine, if one did. It is raised once, so that the node can close."""
        error = self._error
        if error:
            self._error = None
            raise error

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Call `callback` in the event loop, unless that has closed."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)

    def stop(self, grace_period_s: float, timeout_s: float) -> None:
        """Wait up to `grace_period_s` for the coroutine to return. Then cancel it, and wait up to `timeout_s`."""
        self._thread.join(grace_period_s)
        self.call_soon(self._task.cancel)
        self._thread.join(timeout_s)

    def _run_loop(self) -> None:
        # The runner cancels the remaining tasks, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner, suppress(asyncio.CancelledError):
            try:
                runner.get_loop().run_until_complete(self._task)
            except Exception as error:
                self._error = error
