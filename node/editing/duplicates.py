"""Finds the packets of each capture that an earlier capture also has, in bounded memory.

Copies are paired one to one, so a datagram that was sent twice is kept twice. Equal fingerprints are in the same hash
partition, and only one partition is in memory at a time. One that a repeated payload makes too large is split by time.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import select_records
from .alignment import Alignment
from .packet_index import PacketIndex
from .storage import PacketSet, RecordFile

_PARTITION_RECORD_COUNT = 300_000
_MAX_WINDOW_RECORD_COUNT = 1_000_000
_SAMPLES_PER_WINDOW = 100
_RECORD_DTYPE = np.dtype([("fingerprint", "u8"), ("time", "f8"), ("packet", "i8"), ("rank", "i8")])


def find_duplicates(
    indexes: Sequence[PacketIndex], alignments: Sequence[Alignment], temporary_directory: Path
) -> list[PacketSet]:
    """Return the duplicate packets of each of `indexes`. The copy that is kept is the first in `alignments`.

    Raises:
        ValueError: one payload has too many copies with the same time to be paired in memory.
    """
    total_count = sum(index.records.record_count for index in indexes)
    partitions = [
        RecordFile(temporary_directory / f"partition-{number}", _RECORD_DTYPE)
        for number in range(math.ceil(total_count / _PARTITION_RECORD_COUNT))
    ]
    periods = [
        _partition_records(indexes[alignment.position], alignment, rank, partitions)
        for rank, alignment in enumerate(alignments)
    ]
    duplicates = [PacketSet() for _ in indexes]
    for number, partition in enumerate(partitions):
        finders = list(_iter_finders(alignments, periods, duplicates))
        if not finders:
            break
        for window, end_time in _split_by_time(partition, temporary_directory / f"windows-{number}"):
            _check_record_count(window.record_count)
            records = _sort_records(window.read_records(0, window.record_count))
            for finder in finders:
                records = finder.remove_duplicates(records, end_time)
    for index, packets in zip(indexes, duplicates, strict=True):
        index.capture.add_fragments(packets)
    return duplicates


class _DuplicateFinder:
    """Adds to `duplicates` the packets of the capture `rank` that pair with one of the ranks in `is_comparable`."""

    def __init__(self, rank: int, is_comparable: Array, tolerance_s: float, duplicates: PacketSet) -> None:
        self._rank = rank
        self._is_comparable = is_comparable
        self._tolerance_s = tolerance_s
        self._duplicates = duplicates
        self._unpaired = np.zeros(0, _RECORD_DTYPE)  # at the end of the previous window

    def remove_duplicates(self, records: Array, end_time: float) -> Array:
        """Return the sorted `records` of the next window, which ends at `end_time`, without this rank's duplicates."""
        candidates = select_records(records, self._is_comparable[records["rank"]])
        if len(self._unpaired):
            _check_record_count(len(self._unpaired))
            candidates = _sort_records(np.concatenate([self._unpaired, candidates]))
        is_own = candidates["rank"] == self._rank
        is_paired = _pair_copies(candidates["fingerprint"], candidates["time"], is_own, self._tolerance_s)
        self._duplicates.add_packets(candidates["packet"][is_paired & is_own])
        self._unpaired = select_records(candidates, ~is_paired & (candidates["time"] >= end_time - self._tolerance_s))
        is_duplicate = records["rank"] == self._rank
        is_duplicate[is_duplicate] = self._duplicates.match_packets(records["packet"][is_duplicate])
        return select_records(records, ~is_duplicate)


def _iter_finders(
    alignments: Sequence[Alignment], periods: Sequence[tuple[float, float]], duplicates: Sequence[PacketSet]
) -> Iterator[_DuplicateFinder]:
    """Yield a finder for each capture that may share packets with one before it in `alignments`."""
    starts, ends = np.transpose(periods)
    references = np.array([alignment.reference_position for alignment in alignments])
    for rank, (position, reference_position, clock) in enumerate(alignments):
        # Unrelated captures that do not overlap are consecutive pieces, even if one ends as the next begins.
        is_comparable = (references == reference_position) | ((starts <= ends[rank]) & (ends >= starts[rank]))
        is_comparable[rank + 1 :] = False
        if is_comparable[:rank].any():
            yield _DuplicateFinder(rank, is_comparable, clock.tolerance_s, duplicates[position])


def _split_by_time(partition: RecordFile, temporary_directory: Path) -> list[tuple[RecordFile, float]]:
    """Return consecutive windows of `partition` that have about the size of a usual one, each with its end time."""
    if partition.record_count < 2 * _PARTITION_RECORD_COUNT:
        return [(partition, math.inf)]
    stride = _PARTITION_RECORD_COUNT // _SAMPLES_PER_WINDOW
    sampled_times = np.sort(np.concatenate([chunk["time"][::stride].copy() for chunk in partition.iter_chunks()]))
    end_times = [*np.unique(sampled_times[_SAMPLES_PER_WINDOW::_SAMPLES_PER_WINDOW]).tolist(), math.inf]
    temporary_directory.mkdir()
    windows = [RecordFile(temporary_directory / str(number), _RECORD_DTYPE) for number in range(len(end_times))]
    for chunk in partition.iter_chunks():
        _distribute_records(chunk, np.searchsorted(end_times, chunk["time"]), windows)
    return list(zip(windows, end_times, strict=True))


def _check_record_count(record_count: int) -> None:
    if record_count > _MAX_WINDOW_RECORD_COUNT:
        raise ValueError(
            f"the captures have about {record_count:,} copies of one payload at one time, "
            f"and merge pairs at most {_MAX_WINDOW_RECORD_COUNT:,}; remove them with cut"
        )


def _sort_records(records: Array) -> Array:
    return select_records(records, np.lexsort((records["time"], records["fingerprint"])))


def _distribute_records(records: Array, file_indices: Array, files: Sequence[RecordFile]) -> None:
    for index, file in enumerate(files):
        file.append_records(select_records(records, file_indices == index))


def _partition_records(
    index: PacketIndex, alignment: Alignment, rank: int, partitions: Sequence[RecordFile]
) -> tuple[float, float]:
    """Append the records of `index` to `partitions`, with corrected times. Return the first and last of those."""
    start = math.inf
    end = -math.inf
    for chunk in index.records.iter_chunks():
        records = np.zeros(len(chunk), _RECORD_DTYPE)
        records["fingerprint"] = chunk["fingerprint"]
        records["time"] = chunk["time"] - alignment.clock.compute_offsets_s(chunk["packet"], chunk["time"])
        records["packet"] = chunk["packet"]
        records["rank"] = rank
        records = select_records(records, ~index.capture.leading_fragments.match_packets(chunk["packet"]))
        start = float(records["time"].min(initial=start))
        end = float(records["time"].max(initial=end))
        _distribute_records(records, records["fingerprint"] % len(partitions), partitions)
    return start, end


def _pair_copies(fingerprints: Array, times: Floats, is_own: Array, tolerance_s: float) -> Array:
    """Return a mask of the records that are paired with one on the other side of `is_own`, within `tolerance_s`.

    The records are sorted by fingerprint and time.
    """
    gaps_s = np.diff(times)
    is_near = (fingerprints[1:] == fingerprints[:-1]) & (gaps_s <= tolerance_s)
    # Mutual nearest neighbours are paired first, so that a repeat which only one capture has is the one left over.
    costs = np.pad(np.where(is_near & (is_own[1:] != is_own[:-1]), gaps_s, np.inf), 1, constant_values=np.inf)
    pair_rows = ((costs[1:-1] < costs[:-2]) & (costs[1:-1] <= costs[2:])).nonzero()[0]
    is_paired = np.zeros(len(times), bool)
    is_paired[pair_rows] = True
    is_paired[pair_rows + 1] = True

    # The rest are paired in order of time, in the runs of near records that still have some on both sides.
    run_numbers = np.cumsum(np.append(True, ~is_near))[: len(times)]
    mixed_runs = np.intersect1d(run_numbers[is_own & ~is_paired], run_numbers[~is_own & ~is_paired])
    waiting_rows: deque[int] = deque()
    for row in (~is_paired & np.isin(run_numbers, mixed_runs)).nonzero()[0].tolist():
        while waiting_rows and (
            run_numbers[waiting_rows[0]] != run_numbers[row] or times[row] - times[waiting_rows[0]] > tolerance_s
        ):
            waiting_rows.popleft()
        if waiting_rows and is_own[waiting_rows[0]] != is_own[row]:
            is_paired[[waiting_rows.popleft(), row]] = True
        else:
            waiting_rows.append(row)
    return is_paired
