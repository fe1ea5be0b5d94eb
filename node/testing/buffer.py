"""The Probe's bounded buffer of received datagrams, which also feeds them to the checks."""

from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from itertools import takewhile

import numpy as np

from ...components import Settings
from ...protocol import DecodeError, Pdu, PduTypes
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.splitting import SplitResult, read_pdu_type_numbers
from ..check import CheckReport, ExerciseChecker
from .labels import convert_enumerated_fields

TYPE_NUMBER_COUNT = 256
_MAX_PENDING_BATCHES = 128
_MAX_PENDING_BYTES = 1 << 18
# Estimates of the memory that is used besides the payloads.
_CHUNK_OVERHEAD_BYTES = 2000
_PDU_OVERHEAD_BYTES = 180


class Chunk:
    """Consecutive datagrams, split into PDUs. `index` counts the chunks of a buffer from 0.

    Attributes:
        pdus: the PDUs, including malformed ones, with times in seconds since 1970.
        is_valid: for each PDU, whether it can be decoded.
        is_unread: for each PDU, whether it has been neither returned by an expectation nor cleared.
    """

    def __init__(self, index: int, datagrams: Datagrams, pdu_types: PduTypes) -> None:
        split_result = SplitResult.from_datagrams(datagrams)
        self.index = index
        self.datagrams = datagrams
        self.pdus = split_result.pdus
        self.type_numbers = read_pdu_type_numbers(self.pdus)
        self.type_numbers[self.pdus.lengths < 3] = 0  # too short to have the field
        self.is_unread = np.ones(self.pdus.size, bool)
        self.is_valid = split_result.valid_mask
        rows = self.is_valid.nonzero()[0]
        starts = self.pdus.starts[rows]
        errors = pdu_types.find_errors(datagrams.data, starts.tolist(), (starts + self.pdus.lengths[rows]).tolist())
        self.is_valid[rows[list(errors)]] = False
        self.size_bytes = _CHUNK_OVERHEAD_BYTES + len(datagrams.data) + _PDU_OVERHEAD_BYTES * self.pdus.size
        self._pdu_types = pdu_types

    def decode_row(self, row: int) -> Pdu | DecodeError:
        """Return the PDU in `row`, or its error if it is malformed."""
        start = self.pdus.starts.item(row)
        try:
            pdu = self._pdu_types.decode_one(self.pdus.data[start : start + self.pdus.lengths.item(row)])
        except DecodeError as error:
            return error
        convert_enumerated_fields(pdu)
        return pdu

    def iter_unread(self, type_mask: Array) -> Iterator[tuple[int, Pdu | DecodeError]]:
        """Yield the row and `decode_row` of each unread PDU whose type number is set in `type_mask`."""
        for row in (self.is_unread & type_mask[self.type_numbers]).nonzero()[0].tolist():
            yield row, self.decode_row(row)


class PduBuffer:
    """Keeps the latest datagrams in about `max_bytes` of memory. Older ones are checked, and then evicted.

    It is not thread-safe, but the chunks that it returns stay usable after their eviction.

    Attributes:
        evicted_unread_counts: by type number, the unread PDUs that were evicted since the last `mark_all_read`.
    """

    def __init__(self, max_bytes: int, settings: Settings, pdu_types: PduTypes) -> None:
        self.evicted_unread_counts = np.zeros(TYPE_NUMBER_COUNT, np.int64)
        self._max_bytes = max_bytes
        self._settings = settings
        self._pdu_types = pdu_types
        self._checker = ExerciseChecker(settings, pdu_types)
        self._pending_batches: list[Datagrams] = []
        self._pending_bytes = 0
        self._chunks: deque[Chunk] = deque()
        self._chunk_bytes = 0
        self._chunk_count = 0
        self._checked_chunk_count = 0

    def add_datagrams(self, datagrams: Datagrams) -> None:
        """Append `datagrams`, whose times are seconds since 1970."""
        self._pending_batches.append(datagrams)
        self._pending_bytes += len(datagrams.data) + _PDU_OVERHEAD_BYTES * datagrams.size
        if len(self._pending_batches) >= _MAX_PENDING_BATCHES or self._pending_bytes >= _MAX_PENDING_BYTES:
            self._flush_pending()

    def get_chunks(self, start_index: int = 0) -> list[Chunk]:
        """Return the buffered chunks whose index is `start_index` or more, oldest first."""
        self._flush_pending()
        return list(takewhile(lambda chunk: chunk.index >= start_index, reversed(self._chunks)))[::-1]

    def mark_all_read(self) -> None:
        """Exclude all PDUs so far from later expectations."""
        for chunk in self.get_chunks():
            chunk.is_unread[:] = False
        self.evicted_unread_counts[:] = 0

    def build_check_report(self, end_utc: float, notes: list[str]) -> CheckReport:
        """Return the report, with `notes`, on every datagram up to `end_utc`, including the evicted ones."""
        for chunk in self.get_chunks(self._checked_chunk_count):
            self._check_chunk(chunk)
        # A checker can be finished only once, and more traffic may follow.
        checker = deepcopy(self._checker, {id(shared): shared for shared in (self._settings, self._pdu_types)})
        checker.notes += notes
        return checker.finish_report(end_utc)

    def _flush_pending(self) -> None:
        if not self._pending_batches:
            return
        chunk = Chunk(self._chunk_count, Datagrams.join(self._pending_batches), self._pdu_types)
        self._pending_batches = []
        self._pending_bytes = 0
        self._chunks.append(chunk)
        self._chunk_count += 1
        self._chunk_bytes += chunk.size_bytes
        while self._chunk_bytes > self._max_bytes:
            self._evict_oldest()

    def _evict_oldest(self) -> None:
        chunk = self._chunks.popleft()
        self._chunk_bytes -= chunk.size_bytes
        self.evicted_unread_counts += np.bincount(chunk.type_numbers[chunk.is_unread], minlength=TYPE_NUMBER_COUNT)
        if chunk.index >= self._checked_chunk_count:
            self._check_chunk(chunk)

    def _check_chunk(self, chunk: Chunk) -> None:
        self._checker.add_datagrams(chunk.datagrams)
        self._checked_chunk_count = chunk.index + 1
