"""Finds which captures share datagrams, and relates each one's clock to that of the first in its group.

The evidence is a sample of fingerprints. Every capture samples the same ones, so shared datagrams stay shared.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import select_records
from .clock_offset import DEFAULT_TOLERANCE_S, ClockOffset, fit_clock_offset
from .packet_index import ENTITY_ID_BITS, INDEX_DTYPE, PacketIndex

_MAX_SAMPLE_COUNT = 400_000  # of all captures together
_MAX_STEP_SEARCH_COUNT = 1 << 20
_MAX_SPAN_DIFFERENCE_S = 0.1
_MIN_SHARED_COUNT = 2
_MIN_SHARED_FRACTION = 0.25
_MIN_DISTINCT_COUNT = 10  # of timestamps, or of PDU types
_MAX_BURST_S = 0.5  # a datagram that recurs for longer may be a heartbeat

# A sample is the first occurrence of a fingerprint. `span_s` is the time from that to its last.
_SAMPLE_DTYPE = np.dtype([*INDEX_DTYPE.descr, ("span_s", "f8")])


class Alignment(NamedTuple):
    """The clock of the capture at `position` among the inputs, against the clock of that at `reference_position`."""

    position: int
    reference_position: int
    clock: ClockOffset


def align_clocks(indexes: Sequence[PacketIndex]) -> list[Alignment]:
    """Return an alignment for each capture, with every reference before the captures that refer to it.

    A capture is compared with all that are already in a group, so it need share nothing with the reference itself.
    """
    stride = max(1, math.ceil(sum(index.records.record_count for index in indexes) / _MAX_SAMPLE_COUNT))
    pending = {position: _sample_datagrams(index, stride) for position, index in enumerate(indexes)}
    alignments = []
    while pending:
        reference_position = min(pending)
        group_samples = pending.pop(reference_position)
        alignments.append(Alignment(reference_position, reference_position, ClockOffset()))
        while member := _find_group_member(indexes, pending, group_samples):
            position, clock = member
            alignments.append(Alignment(position, reference_position, clock))
            samples = pending.pop(position)
            samples["time"] = _correct_times(samples, clock)
            is_new = ~np.isin(samples["fingerprint"], group_samples["fingerprint"])
            group_samples = _collapse_samples(np.concatenate([group_samples, samples[is_new]]))
    return alignments


def _sample_datagrams(index: PacketIndex, stride: int) -> Array:
    """Return the samples of one in `stride` of the DIS fingerprints, sorted by fingerprint."""
    parts = [np.zeros(0, _SAMPLE_DTYPE)]
    for records in index.records.iter_chunks():
        sampled = select_records(records, (records["stream"] != 0) & (records["fingerprint"] % stride == 0))
        samples = np.zeros(len(sampled), _SAMPLE_DTYPE)
        samples[list(INDEX_DTYPE.names or ())] = sampled
        parts.append(_collapse_samples(samples))
    return _collapse_samples(np.concatenate(parts))


def _collapse_samples(samples: Array) -> Array:
    """Return one sample for each fingerprint, sorted by fingerprint."""
    samples = select_records(samples, np.lexsort((samples["time"], samples["fingerprint"])))
    _, first_rows = np.unique(samples["fingerprint"], return_index=True)
    collapsed = select_records(samples, first_rows)
    collapsed["span_s"] = np.maximum.reduceat(samples["time"] + samples["span_s"], first_rows) - collapsed["time"]
    return collapsed


def _find_group_member(
    indexes: Sequence[PacketIndex], pending: dict[int, Array], group_samples: Array
) -> tuple[int, ClockOffset] | None:
    """Return the position and clock of the capture in `pending` that shares most with the group, if any can join."""
    shared_rows = {position: _find_shared_rows(samples, group_samples) for position, samples in pending.items()}
    for position in sorted(pending, key=lambda position: -len(shared_rows[position][0])):
        rows, group_rows = shared_rows[position]
        if not len(rows):
            break
        shared = select_records(pending[position], rows)
        locate_step = partial(_locate_step, indexes[position])
        clock, inliers = fit_clock_offset(
            shared["packet"], shared["time"], group_samples["time"][group_rows], locate_step
        )
        if _is_credible(clock, select_records(shared, inliers), pending[position], group_samples):
            return position, clock
    return None


def _find_shared_rows(samples: Array, group_samples: Array) -> tuple[Array, Array]:
    """Return the rows in both arrays of the datagrams that they share, in order of packet number in `samples`."""
    if not len(group_samples):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    fingerprints = group_samples["fingerprint"]
    group_rows = np.minimum(fingerprints.searchsorted(samples["fingerprint"]), len(fingerprints) - 1)
    is_shared = fingerprints[group_rows] == samples["fingerprint"]
    # If a repeated datagram's spans differ, its first occurrences may be different transmissions.
    is_shared &= np.abs(samples["span_s"] - group_samples["span_s"][group_rows]) <= _MAX_SPAN_DIFFERENCE_S
    rows = is_shared.nonzero()[0]
    rows = rows[samples["packet"][rows].argsort()]
    return rows, group_rows[rows]


def _locate_step(index: PacketIndex, packet_before: int, packet_after: int, step_s: float) -> int:
    """Return the packet, after `packet_before` and up to `packet_after`, whose interval is nearest to `step_s`."""
    count = min(packet_after - packet_before + 1, _MAX_STEP_SEARCH_COUNT)
    records = index.records.read_records(packet_after - count, count)
    return int(records["packet"][1 + np.abs(np.diff(records["time"]) - step_s).argmin()])


def _is_credible(clock: ClockOffset, shared: Array, samples: Array, group_samples: Array) -> bool:
    """Return whether the `shared` samples, which fit `clock`, are the same transmissions in both captures.

    Consecutive pieces of one recording also have equal datagrams at a constant offset, if a sender repeats its
    heartbeats byte for byte.
    """
    clocks_agree = abs(clock.offset_s) <= DEFAULT_TOLERANCE_S and not clock.steps
    has_overlap = _match_period(samples["time"], group_samples).any()
    has_overlap |= _match_period(group_samples["time"], samples).any()
    if clocks_agree and (has_overlap or len(shared) == len(samples) == len(group_samples)):
        return True
    if len(shared) < _MIN_SHARED_COUNT or not (has_overlap or _has_changing_content(shared)):
        return False
    corrected = samples.copy()
    corrected["time"] = _correct_times(samples, clock)
    expected_count = min(_count_comparable(corrected, group_samples), _count_comparable(group_samples, corrected))
    return len(shared) >= _MIN_SHARED_FRACTION * expected_count


def _has_changing_content(shared: Array) -> bool:
    """Return whether the `shared` samples are more than one round of heartbeats could be."""
    unrepeated = shared[shared["span_s"] < _MAX_BURST_S]
    has_changing_stream = len(np.unique(unrepeated["stream"])) < len(unrepeated)
    timestamp_count = len(np.unique(unrepeated["timestamp"]))
    pdu_type_count = len(np.unique(unrepeated["stream"] >> ENTITY_ID_BITS))
    return has_changing_stream or max(timestamp_count, pdu_type_count) >= _MIN_DISTINCT_COUNT


def _count_comparable(samples: Array, other_samples: Array) -> int:
    """Count the `samples` that are within the period and the streams of `other_samples`."""
    is_comparable = _match_period(samples["time"], other_samples) & np.isin(samples["stream"], other_samples["stream"])
    return int(is_comparable.sum())


def _match_period(times: Floats, samples: Array) -> Array:
    mask: Array = (times >= samples["time"].min()) & (times <= (samples["time"] + samples["span_s"]).max())
    return mask


def _correct_times(samples: Array, clock: ClockOffset) -> Floats:
    times: Floats = samples["time"] - clock.compute_offsets_s(samples["packet"], samples["time"])
    return times
