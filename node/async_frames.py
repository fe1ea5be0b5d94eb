"""Runs a node's frames on an asyncio event loop."""

import asyncio
import sys
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from ..components import Frame
from .clock import COARSE_TICK_S, FrameClock

RunSteps = Generator[Frame | float, None, None]
"""A run of a node: it yields each frame, and before that the deadline to wait for."""

_MIN_LOOP_TIMER_PERIOD_S = 0.004  # an event loop's timers fire up to 2 ms late


class AsyncFrameIterator:
    """The asynchronous iterator that `Node.iter_frames_async` returns.

    It is not an asynchronous generator, since the event loop finalizes those later, in another task: the node would
    still be in the middle of a frame after `break`. It uses only timers and futures, which every event loop has.

    Args:
        steps: the run, which has not started.
        clock: the node's clock.
        on_cancel: called after the run has ended, if the iterating task was cancelled.
    """

    def __init__(self, steps: RunSteps, clock: FrameClock, on_cancel: Callable[[], None]) -> None:
        self._steps = steps
        self._clock = clock
        self._on_cancel = on_cancel
        self._task: asyncio.Task[Any] | None = None  # the iterating task, while the run is in progress
        self._initial_cancel_count = 0
        self._is_waiting = False
        self._sleep_executor: ThreadPoolExecutor | None = None
        if sys.platform == "win32" or clock.period_s < _MIN_LOOP_TIMER_PERIOD_S:
            # The default executor may be busy with the application's jobs.
            self._sleep_executor = ThreadPoolExecutor(1, "disworld-timer")

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        if self._is_waiting:
            raise RuntimeError("another task is already waiting for the next frame of this iterator")
        self._is_waiting = True
        try:
            for step in self._steps:
                if isinstance(step, Frame):
                    return step
                self._track_current_task()
                await self._sleep_until(step)
        except BaseException:
            self._close()
            raise
        finally:
            self._is_waiting = False
        self._task = None
        self._close()
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """Finish the current frame and end the run, as dropping the last reference to the iterator does."""
        self._close()

    def __del__(self) -> None:
        self._close()

    def _track_current_task(self) -> None:
        task = asyncio.current_task()
        if task and task is not self._task:
            self._task = task
            self._initial_cancel_count = task.cancelling()

    def _close(self) -> None:
        # A cancellation in the body of `async for` is not raised in the iterator, so this asks the task.
        is_cancelled = self._task is not None and self._task.cancelling() > self._initial_cancel_count
        self._task = None
        if self._sleep_executor:
            self._sleep_executor.shutdown(wait=False)
        try:
            self._steps.close()
        finally:
            if is_cancelled:
                self._on_cancel()

    async def _sleep_until(self, deadline: float) -> None:
        """Wait until `deadline` on the node's clock. Other tasks get a turn even if it has passed."""
        remaining_s = deadline - self._clock.read_time()
        if remaining_s <= 0:
            await asyncio.sleep(0)
        while remaining_s > 0:
            if not self._sleep_executor:
                await asyncio.sleep(remaining_s)
            elif remaining_s > 3 * COARSE_TICK_S:
                await asyncio.sleep(remaining_s - 2 * COARSE_TICK_S)
            else:
                loop = asyncio.get_running_loop()
                await loop.run_in_executor(self._sleep_executor, self._clock.sleep_until, deadline)
            remaining_s = deadline - self._clock.read_time()
