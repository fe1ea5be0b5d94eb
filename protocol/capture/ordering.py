"""Sorts a stream of datagram batches by time, in bounded memory.

Each batch comes with a watermark: a time that no later batch precedes. Datagrams up to the watermark are emitted, and
the rest wait in sorted blocks, which overflow to a temporary file. A stream that is already sorted is not copied.
"""

import heapq
import io
import math
import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from ..bulk.datagrams import NO_DATAGRAMS, Datagrams

_BLOCK_BYTES = 32 << 10  # a merge holds one block of each batch that overlaps the others in time
_MERGE_STEP_BYTES = 1 << 20
_MAX_IN_MEMORY_BYTES = 3 << 20


class _Block(NamedTuple):
    """Sorted datagrams, ordered by the time and packet number of the first."""

    time: float
    packet: int
    datagrams: Datagrams | None  # None if they are at `file_offset` in the temporary file
    file_offset: int


class _TimeSorter:
    """An external merge sort by time and packet number. `close` deletes its temporary file."""

    def __init__(self) -> None:
        self._heap: list[_Block] = []
        self._in_memory_bytes = 0
        self._merged = NO_DATAGRAMS  # taken from the heap, and not yet emitted
        self._spill_file: IO[bytes] | None = None

    @property
    def is_empty(self) -> bool:
        return not (self._heap or self._merged.size)

    def add(self, batch: Datagrams) -> None:
        """Queue a sorted batch."""
        block_numbers = batch.lengths.cumsum() // _BLOCK_BYTES
        starts = np.diff(block_numbers, prepend=-1).nonzero()[0].tolist()
        for start, end in pairwise([*starts, batch.size]):
            datagrams = batch.select(slice(start, end)).trim_buffer()
            time = datagrams.times.item(0)
            packet = datagrams.get_metadata()["packet"].item(0)
            if self._in_memory_bytes < _MAX_IN_MEMORY_BYTES:
                self._in_memory_bytes += len(datagrams.data)
                heapq.heappush(self._heap, _Block(time, packet, datagrams, 0))
            else:
                heapq.heappush(self._heap, _Block(time, packet, None, self._write_block(datagrams)))

    def pop_until(self, watermark: float) -> Iterator[Datagrams]:
        """Remove and yield, in order, the queued datagrams whose time is at most `watermark`."""
        while True:
            merged = self._merge_blocks(watermark)
            is_due = merged.times <= watermark
            has_due_block = self._has_due_block(watermark)
            if has_due_block:
                block = self._heap[0]
                is_earlier_packet = merged.get_metadata()["packet"] < block.packet
                is_due = (merged.times < block.time) | ((merged.times == block.time) & is_earlier_packet)
            due_count = int(np.count_nonzero(is_due))
            self._merged = merged.select(slice(due_count, None)).trim_buffer()
            if due_count:
                yield merged.select(slice(due_count)).trim_buffer()
            if not has_due_block:
                return

    def close(self) -> None:
        if self._spill_file is not None:
            self._spill_file.close()

    def _has_due_block(self, watermark: float) -> bool:
        return bool(self._heap) and self._heap[0].time <= watermark

    def _merge_blocks(self, watermark: float) -> Datagrams:
        parts = [self._merged] if self._merged.size else []
        remaining_bytes = max(_MERGE_STEP_BYTES, len(self._merged.data))
        while remaining_bytes > 0 and self._has_due_block(watermark):
            block = heapq.heappop(self._heap)
            if block.datagrams is None:
                parts.append(self._read_block(block.file_offset))
            else:
                parts.append(block.datagrams)
                self._in_memory_bytes -= len(block.datagrams.data)
            remaining_bytes -= len(parts[-1].data)
        return _sort_batch(Datagrams.join(parts))

    def _write_block(self, datagrams: Datagrams) -> int:
        if self._spill_file is None:
            self._spill_file = TemporaryFile()  # noqa: SIM115 (closed by `close`)
        file_offset = self._spill_file.seek(0, io.SEEK_END)
        pickle.dump(datagrams, self._spill_file)
        return file_offset

    def _read_block(self, file_offset: int) -> Datagrams:
        assert self._spill_file is not None
        self._spill_file.seek(file_offset)
        datagrams: Datagrams = pickle.load(self._spill_file)
        return datagrams


def sort_batches(batches: Iterable[tuple[Datagrams, float]]) -> Iterator[Datagrams]:
    """Yield the datagrams of `batches`, which are pairs of a batch and its watermark, in order of time."""
    with closing(_TimeSorter()) as sorter:
        for unsorted_batch, watermark in batches:
            batch = _sort_batch(unsorted_batch)
            if batch.size and sorter.is_empty and batch.times[-1] <= watermark:
                yield batch
            else:
                sorter.add(batch)
                yield from sorter.pop_until(watermark)
        yield from sorter.pop_until(math.inf)


def add_lookahead_watermarks(batches: Iterable[Datagrams], lookahead_bytes: int) -> Iterator[tuple[Datagrams, float]]:
    """Pair each non-empty batch with the earliest time in the next `lookahead_bytes` of the stream."""
    window: deque[Datagrams] = deque()
    earliest_times: deque[float] = deque()

    def pop_oldest() -> tuple[Datagrams, float]:
        earliest_times.popleft()
        return window.popleft(), min(earliest_times, default=math.inf)

    for batch in batches:
        if batch.size:
            window.append(batch)
            earliest_times.append(float(batch.times.min()))
        while sum(len(queued.data) for queued in window) > lookahead_bytes:
            yield pop_oldest()
    while window:
        yield pop_oldest()


def _sort_batch(batch: Datagrams) -> Datagrams:
    """Return `batch` if it is sorted by time and packet number, or else a sorted copy with a buffer in that order."""
    times = batch.times
    packets = batch.get_metadata()["packet"]
    if ((times[1:] > times[:-1]) | ((times[1:] == times[:-1]) & (packets[1:] > packets[:-1]))).all():
        return batch
    ordered = batch.select(np.lexsort((packets, times)))
    return Datagrams.from_payloads(ordered.to_payloads(), ordered.times, ordered.metadata)
