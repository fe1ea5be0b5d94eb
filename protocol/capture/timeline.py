"""Converts a capture's UTC times to monotonic seconds since its first datagram."""

import numpy as np

from ..arrays import Floats

_CLOCK_RESET_THRESHOLD_S = 1.0  # a smaller step back is packets of several interfaces, written out of order


class Timeline:
    """The elapsed time of a stream of batches. `start_utc` is the first time, in seconds since 1970.

    Input times decrease only in live traffic, when the clock is set, and in a pipe that is too disordered to sort.
    """

    def __init__(self) -> None:
        self.start_utc: float | None = None
        self._last_utc = 0.0
        self._shift_s = 0.0
        self._last_elapsed_s = 0.0

    def compute_elapsed_s(self, utc: Floats) -> Floats:
        """Return the elapsed seconds of the next non-empty batch. They continue unbroken if the clock was set back."""
        if self.start_utc is None:
            self.start_utc = utc.item(0)
            self._last_utc = self.start_utc
        steps_s = np.diff(utc, prepend=self._last_utc)
        shifts_s = self._shift_s - np.where(steps_s < -_CLOCK_RESET_THRESHOLD_S, steps_s, 0.0).cumsum()
        elapsed_s: Floats = np.maximum.accumulate(np.maximum(utc - self.start_utc + shifts_s, self._last_elapsed_s))
        self._last_utc = utc[-1]
        self._shift_s = shifts_s[-1]
        self._last_elapsed_s = elapsed_s[-1]
        return elapsed_s
