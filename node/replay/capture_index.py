"""An index of a capture for seeking: it finds the state of the exercise at any time without replaying to it."""

from __future__ import annotations

import mmap
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from os import PathLike
from typing import IO, cast

import numpy as np

from ...components import Settings
from ...protocol import (
    CommentPdu,
    CommentRPdu,
    DetonationPdu,
    PduTypes,
    StartResumePdu,
    StartResumeRPdu,
    StopFreezePdu,
    StopFreezeRPdu,
)
from ...protocol.arrays import Array, Floats, Rows, expand_counts
from ...protocol.bulk.datagrams import NO_DATAGRAMS, Datagrams, gather
from ...protocol.bulk.splitting import read_pdu_type_numbers, split_datagrams
from ...protocol.bulk.states import DTYPES_BY_PDU_TYPE, STATE_PDU_TYPE, UPDATE_PDU_TYPE
from .capture_state import IFF_TIMEOUT_FACTOR, HeartbeatCache, find_heartbeat_pdus
from .lifetimes import LifetimeTracker
from .timed_capture import TimedCapture

START_STOP_TYPES = [pdu.pdu_type for pdu in (StartResumePdu, StartResumeRPdu, StopFreezePdu, StopFreezeRPdu)]
COMMENT_TYPES = [CommentPdu.pdu_type, CommentRPdu.pdu_type]

_Spans = tuple[Array, Array, Array]  # the offsets in the temporary file, lengths and times of some datagrams


class CaptureIndex:
    """A capture's datagrams, indexed by time and entity. Call `close` afterwards.

    The bytes are in a memory-mapped temporary file, and the index takes about 70 bytes of memory for each PDU. Times
    are in seconds from the first datagram.

    Args:
        path: The capture.
        sieve: Filters each batch of datagrams.
        progress: Called with the number of the file's bytes that have been read.
        pdu_types, settings, infer_timeouts: As for `TimedCapture`.

    Raises:
        ValueError: The capture has no DIS, or none that passes `sieve`.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        sieve: Callable[[Datagrams], Datagrams] | None = None,
        progress: Callable[[int], object] | None = None,
        *,
        pdu_types: PduTypes | None = None,
        settings: Settings | None = None,
        infer_timeouts: bool | None = None,
    ) -> None:
        self._pdu_types = pdu_types or PduTypes()
        capture = TimedCapture(path, self._pdu_types, settings or Settings(), infer_timeouts)
        datagram_spans = []
        report_spans = []
        heartbeat_spans = []
        management_spans = []
        management_types = []
        detonation_times = []
        with closing(capture), tempfile.TemporaryFile() as temp_file:
            for unfiltered in capture.read_and_infer_timeouts(progress):
                batch = sieve(unfiltered) if sieve else unfiltered
                pdus = split_datagrams(batch, [])
                types = read_pdu_type_numbers(pdus)
                offset = temp_file.tell()
                datagram_spans.append(_get_spans(batch, offset))
                report_spans.append(_get_spans(pdus.select(np.isin(types, list(DTYPES_BY_PDU_TYPE))), offset))
                heartbeat_spans.append(_get_spans(pdus.select(find_heartbeat_pdus(pdus)), offset))
                is_management = np.isin(types, START_STOP_TYPES + COMMENT_TYPES)
                management_spans.append(_get_spans(pdus.select(is_management), offset))
                management_types.append(types[is_management])
                detonation_times.append(pdus.times[types == DetonationPdu.pdu_type])
                temp_file.write(batch.data)
            if not sum(len(starts) for starts, _, _ in datagram_spans):
                if datagram_spans:
                    raise ValueError(f"{path} holds no DIS that passes the filters")
                raise ValueError(f"{path} holds no DIS")
            self.timeouts = capture.load_timeouts()
            temp_file.write(b"\0")  # an empty file cannot be mapped
            temp_file.flush()
            self._mapped_file = mmap.mmap(temp_file.fileno(), 0, access=mmap.ACCESS_READ)
            self._reports = self._index_reports(temp_file, report_spans)
        self._datagrams = self._join_spans(datagram_spans)
        self._heartbeats = self._join_spans(heartbeat_spans)
        self._management_pdus = self._join_spans(management_spans)
        self._management_types = np.concatenate(management_types)
        self.times_s = self._datagrams.times
        self.detonation_times_s = np.concatenate(detonation_times)
        self.utc_at_zero = capture.utc_at_zero
        self.duration_s = self.times_s.item(-1)

    def count_until(self, time_s: float) -> int:
        """Return the number of datagrams whose time is at most `time_s`."""
        return int(self.times_s.searchsorted(time_s, "right"))

    def get_datagrams(self, start: int, end: int) -> Datagrams:
        """Return a copy of the datagrams from the index `start` up to, but excluding, `end`."""
        return self._datagrams.select(slice(start, end)).trim_buffer() if end > start else NO_DATAGRAMS

    def get_state_pdus(self, time_s: float) -> Datagrams:
        """Return the PDUs that give a receiver the state at `time_s`: entity states, then other heartbeat PDUs."""
        window_s = [time_s - IFF_TIMEOUT_FACTOR * self.timeouts.max_moving_s, time_s]
        first, end = self._heartbeats.times.searchsorted(window_s, "right")
        cache = HeartbeatCache(self._pdu_types, self.timeouts)
        cache.add_pdus(_copy_to_own_buffer(self._heartbeats.select(slice(first, end))))
        return Datagrams.join([_copy_to_own_buffer(self._reports.select_alive(time_s)), cache.get_pdus(time_s)])

    def get_management_pdus(self, type_numbers: Sequence[int], end_s: float, max_count: int) -> Datagrams:
        """Return the last `max_count` PDUs of `type_numbers` up to `end_s`. Start, Stop and Comment are indexed."""
        pdus = self._management_pdus
        rows = np.isin(self._management_types[: pdus.times.searchsorted(end_s, "right")], type_numbers).nonzero()[0]
        return _copy_to_own_buffer(pdus.select(rows[-max_count:]))

    def close(self) -> None:
        """Unmap the temporary file, which deletes it."""
        self._mapped_file.close()

    def _index_reports(self, temp_file: IO[bytes], batches: list[_Spans]) -> _ReportIndex:
        """Index the reports that a receiver accepts. `batches` has their spans in `temp_file`, and is emptied."""
        lifetimes = LifetimeTracker(self.timeouts)
        spans = []
        columns = []
        while batches:
            starts, lengths, times = batches.pop(0)
            offset = int(starts.min()) if len(starts) else 0
            temp_file.seek(offset)  # reading through the mapping would make the whole file resident
            data = temp_file.read(int((starts + lengths).max(initial=0)) - offset)
            pdus = Datagrams(data, starts - offset, lengths, times)
            accepted = lifetimes.accept_reports(pdus, [])
            reports = pdus.select(accepted.pdu_indices)
            spans.append(_get_spans(reports, offset))
            is_state = read_pdu_type_numbers(reports) == STATE_PDU_TYPE
            columns.append((accepted.states.key, accepted.expiry_times, is_state))
        return _ReportIndex(self._join_spans(spans), *map(np.concatenate, zip(*columns, strict=True)))

    def _join_spans(self, spans: list[_Spans]) -> Datagrams:
        return Datagrams(cast(bytes, self._mapped_file), *map(np.concatenate, zip(*spans, strict=True)))


class _ReportIndex:
    """Finds each entity's Entity State and Entity State Update PDUs (its reports) at a time.

    The columns have a row for each of `reports`, which are in time order.
    """

    def __init__(self, reports: Datagrams, keys: Array, expiry_times: Floats, is_state: Array) -> None:
        self._reports = reports
        self._expiry_times = expiry_times
        order = keys.argsort(kind="stable")
        is_new_entity = np.diff(keys[order], prepend=-1) != 0
        self._ranks = (is_new_entity.cumsum() - 1) * reports.size + order  # by entity and then by time, in one number
        self._entity_starts = is_new_entity.nonzero()[0]
        self._state_positions = is_state[order].nonzero()[0]  # in `_ranks`
        has_parts = reports.lengths > DTYPES_BY_PDU_TYPE[UPDATE_PDU_TYPE].itemsize
        self._part_update_positions = (has_parts & ~is_state)[order].nonzero()[0]

    def select_alive(self, time_s: float) -> Datagrams:
        """Return each live entity's last Entity State, its later updates that have parts, and its last update."""
        first_ranks = np.arange(len(self._entity_starts)) * self._reports.size
        last_positions = self._ranks.searchsorted(first_ranks + self._reports.times.searchsorted(time_s, "right")) - 1
        last_positions = last_positions[last_positions >= self._entity_starts]
        last_positions = last_positions[self._expiry_times[self._get_rows(last_positions)] > time_s]
        last_states = self._state_positions[self._state_positions.searchsorted(last_positions, "right") - 1]
        first_updates = self._part_update_positions.searchsorted(last_states)
        entity_indices, update_indices = expand_counts(
            self._part_update_positions.searchsorted(last_positions) - first_updates
        )
        part_updates = self._part_update_positions[first_updates[entity_indices] + update_indices]
        rows = self._get_rows(np.concatenate([last_states, part_updates, last_positions]))
        return self._reports.select(np.unique(rows))

    def _get_rows(self, positions: Rows) -> Rows:
        rows: Rows = self._ranks[positions] % max(self._reports.size, 1)
        return rows


def _copy_to_own_buffer(pdus: Datagrams) -> Datagrams:
    """Copy `pdus` to a buffer that holds nothing else."""
    if not pdus.size or np.ptp(pdus.lengths):
        return Datagrams.from_payloads(pdus.to_payloads(), pdus.times)
    size = pdus.lengths.item(0)
    return pdus._replace(data=gather(pdus.data, pdus.starts, f"V{size}").tobytes(), starts=np.arange(pdus.size) * size)


def _get_spans(datagrams: Datagrams, offset: int) -> _Spans:
    return datagrams.starts + offset, datagrams.lengths, datagrams.times
