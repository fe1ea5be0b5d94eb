"""A batch of datagrams being relayed. It is split into PDUs once, and every transformation works on those."""

import numpy as np

from ...protocol import PduTypes
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.rewriter import PduRewriter
from ...protocol.bulk.splitting import SplitResult
from ...protocol.bulk.version_conversion import convert_pdus
from ...protocol.filters import Sieve

_EXERCISE_END_OFFSET = 2  # the offset of the first byte after the header's exercise id


class RelayBatch:
    """Filters and rewrites the PDUs of `datagrams`. While `is_modified` is false, the originals can be forwarded."""

    def __init__(self, datagrams: Datagrams) -> None:
        split_result = SplitResult.from_datagrams(datagrams)
        self.is_modified = False
        self._datagrams = datagrams
        self._pieces = split_result.pdus
        self._datagram_indices = split_result.datagram_indices
        self._valid_mask = split_result.valid_mask
        self._keep_mask = np.ones(split_result.pdus.size, bool)

    def count_pdus(self) -> int:
        """Return the number of valid PDUs that have not been dropped."""
        return int(np.count_nonzero(self._keep_mask & self._valid_mask))

    def select_datagrams(self, mask: Array) -> None:
        """Keep only the datagrams for which `mask` is true."""
        self._keep_mask &= mask[self._datagram_indices]
        self.is_modified = True

    def apply_sieve(self, sieve: Sieve) -> None:
        """Keep only the PDUs that match `sieve`."""
        self._keep_mask[self._keep_mask.nonzero()] = sieve.match_pdus(self._pieces.select(self._keep_mask))
        self.is_modified |= not self._keep_mask.all()

    def set_exercise(self, exercise: int) -> Array:
        """Set the exercise id of the PDUs, and return the previous ids of the valid ones.

        A malformed PDU is renumbered only if it is the first of its datagram.
        """
        is_first = (np.diff(self._datagram_indices, prepend=-1) > 0) & (self._pieces.lengths >= _EXERCISE_END_OFFSET)
        rewrite_mask = self._keep_mask & (self._valid_mask | is_first)
        rewriter = PduRewriter(self._pieces.select(rewrite_mask))
        previous_exercises: Array = rewriter.headers["exercise"][self._valid_mask[rewrite_mask]]
        rewriter.set_header_field("exercise", exercise)
        self._pieces = self._pieces._replace(data=rewriter.data)
        self.is_modified = True
        return previous_exercises

    def convert_version(self, version: int, pdu_types: PduTypes) -> list[ValueError]:
        """Convert the PDUs to the DIS `version`, and return the error of each PDU that is dropped instead."""
        errors: list[ValueError] = []
        rows = (self._keep_mask & self._valid_mask).nonzero()[0]
        data, resized = convert_pdus(self._pieces.select(rows), version, pdu_types, errors)
        self._pieces = self._pieces._replace(data=data)
        self.is_modified = True
        self._keep_mask[rows[list(resized)]] = False
        replacements = {rows.item(row): pdu for row, pdu in resized.items() if pdu}
        if replacements:
            self._insert_after(np.array(list(replacements)), Datagrams.from_payloads(list(replacements.values())))
        return errors

    def to_datagrams(self) -> Datagrams:
        """Return the datagrams to send. One that lost or resized a PDU is split into a datagram for each PDU."""
        return SplitResult(self._pieces, self._datagram_indices, {}).filter_datagrams(
            self._datagrams._replace(data=self._pieces.data), self._keep_mask
        )

    def _insert_after(self, rows: Array, pdus: Datagrams) -> None:
        """Insert each of `pdus` after the piece at the corresponding index in `rows`."""
        source_rows = np.concatenate([np.arange(self._pieces.size), rows])
        order = source_rows.argsort(kind="stable")
        self._pieces = Datagrams.join([self._pieces, pdus]).select(order)
        self._datagram_indices = self._datagram_indices[source_rows[order]]
        self._valid_mask = self._valid_mask[source_rows[order]]
        self._keep_mask = np.concatenate([self._keep_mask, np.ones(len(rows), bool)])[order]
