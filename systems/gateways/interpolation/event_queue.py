"""A priority queue ordered by time, whose entries are stored as numpy columns."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ....protocol.arrays import Array, Floats, Rows


class EventQueue:
    """A priority queue of timed entries, which are added and popped in batches.

    Each entry has a due time and a value in each column. A column is an array whose last axis indexes the entries.

    Attributes:
        next_due_at: The earliest due time, or infinity if the queue is empty.
    """

    def __init__(self) -> None:
        # Each run is sorted, and has its due times as its first column. Only runs of similar length are merged, so
        # there are few runs, and a long queue is not copied in every frame.
        self._runs: list[list[Array]] = []
        self._entry_count = 0
        self.next_due_at = math.inf

    def __len__(self) -> int:
        return self._entry_count

    def add_entries(self, due_at: Floats, *columns: Array) -> None:
        """Add an entry for each time in `due_at`, with its values from `columns`."""
        runs_to_merge = [[due_at, *columns]]
        entry_count = len(due_at)
        runs = self._runs
        while runs and len(runs[-1][0]) <= 2 * entry_count:
            run = runs.pop()
            runs_to_merge.insert(0, run)
            entry_count += len(run[0])
        if entry_count:
            self._set_runs([*runs, _merge_runs(runs_to_merge)])

    def pop_due(self, now: float) -> Iterator[list[Array]]:
        """Remove the entries that are due at `now`, and yield their columns once. Yield nothing if none is due.

        The entries are ordered by due time, and then by insertion.
        """
        if now < self.next_due_at:
            return
        due_runs = []
        remaining_runs = []
        for run in self._runs:
            due_count = int(run[0].searchsorted(now, "right"))
            if due_count == len(run[0]):
                due_runs.append(run)
            elif due_count:
                due_runs.append([column[..., :due_count] for column in run])
                remaining_runs.append([column[..., due_count:] for column in run])
            else:
                remaining_runs.append(run)
        self._set_runs(remaining_runs)
        columns = due_runs[0] if len(due_runs) == 1 else _merge_runs(due_runs)
        yield columns[1:]

    def filter_entries(self, predicate: Callable[[list[Array]], Array]) -> None:
        """Keep only the entries that are true in the mask which `predicate` returns for their columns."""
        filtered_runs = []
        for run in self._runs:
            mask = predicate(run[1:])
            if mask.any():
                filtered_runs.append([column[..., mask] for column in run])
        self._set_runs(filtered_runs)

    def _set_runs(self, runs: list[list[Array]]) -> None:
        self._runs = runs
        self._entry_count = 0
        self.next_due_at = math.inf
        for run in runs:
            self._entry_count += len(run[0])
            self.next_due_at = min(self.next_due_at, run[0].item(0))


def _merge_runs(runs: list[list[Array]]) -> list[Array]:
    """Return new columns that hold the entries of all `runs`, sorted by the first column."""
    columns = runs[0] if len(runs) == 1 else [np.concatenate(parts, axis=-1) for parts in zip(*runs, strict=True)]
    order = columns[0].argsort(kind="stable")
    return [column.take(order, -1) for column in columns]


def find_last_indices(keys: Array) -> Rows:
    """Return the index of the last occurrence of each distinct key, in ascending order of the keys."""
    order = keys.argsort(kind="stable")
    sorted_keys = keys[order]
    is_last = np.ones(len(keys), bool)
    is_last[:-1] = sorted_keys[1:] != sorted_keys[:-1]
    return order[is_last]
