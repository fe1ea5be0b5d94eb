"""Splits a batch of datagrams, which may be bundled or malformed, into single PDUs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import VERSIONS, DecodeError, Pdu, walk, wire_dtype
from ..arrays import Array, Rows
from .datagrams import Datagrams, gather

HEADER_DTYPE = wire_dtype(Pdu)
_IS_SUPPORTED_VERSION = np.isin(np.arange(256), VERSIONS)
_MIN_VECTORIZED_COUNT = 24


PDU_TYPE_OFFSET = 2


def read_pdu_type_numbers(pdus: Datagrams) -> Array:
    """Return the PDU type field of each of `pdus`."""
    return gather(pdus.data, pdus.starts + PDU_TYPE_OFFSET, "u1")


class SplitResult(NamedTuple):
    """Datagrams split at their PDUs' length fields. The malformed remainder of a datagram is also a row of `pdus`."""

    pdus: Datagrams
    datagram_indices: Rows  # the datagram that each row of `pdus` is from
    errors: dict[int, DecodeError]  # by row of `pdus`

    @classmethod
    def from_datagrams(cls, datagrams: Datagrams) -> SplitResult:
        """Split `datagrams`, keeping their order and sharing their buffer."""
        is_single = is_single_pdu(datagrams)
        if is_single.all():
            return cls(datagrams, np.arange(datagrams.size), {})
        indices, offsets, lengths, remaining_rows = _split_regular(datagrams, is_single)
        spans: list[tuple[int, int, int]] = []
        errors = {}
        for row, payload in zip(remaining_rows.tolist(), datagrams.select(remaining_rows).to_payloads(), strict=True):
            offset = 0
            length = 0
            try:
                for offset, length in walk(payload):
                    spans.append((row, offset, length))
            except DecodeError as error:
                errors[len(indices) + len(spans)] = error.with_traceback(None)
                spans.append((row, offset + length, len(payload) - offset - length))
        span_columns = np.array(spans, np.intp).reshape(-1, 3).T
        indices, offsets, lengths = np.hstack([[indices, offsets, lengths], span_columns])
        order = indices.argsort(kind="stable")
        pdus = datagrams.select(indices[order])
        pdus = pdus._replace(starts=pdus.starts + offsets[order], lengths=lengths[order])
        error_rows = order.argsort()[list(errors)].tolist() if errors else []
        return cls(pdus, indices[order], dict(zip(error_rows, errors.values(), strict=True)))

    @property
    def valid_mask(self) -> Array:
        """A mask of the rows that are PDUs, as opposed to malformed remainders."""
        is_valid = np.ones(self.pdus.size, bool)
        is_valid[list(self.errors)] = False
        return is_valid

    def filter_datagrams(self, datagrams: Datagrams, keep_mask: Array) -> Datagrams:
        """Return the PDUs in `keep_mask`, given the `datagrams` that were split.

        A datagram whose PDUs are all kept stays intact. From any other, each kept PDU becomes its own datagram.
        """
        if keep_mask.all():
            return datagrams
        dropped_counts = np.bincount(self.datagram_indices[~keep_mask], minlength=datagrams.size)
        is_intact = (dropped_counts == 0)[self.datagram_indices]
        is_first = np.diff(self.datagram_indices, prepend=-1) > 0
        # An intact datagram is represented by its first PDU, extended to the datagram's length.
        is_selected = keep_mask & (~is_intact | is_first)
        result = self.pdus.select(is_selected)
        is_extended = is_intact[is_selected]
        result.lengths[is_extended] = datagrams.lengths[self.datagram_indices[is_selected][is_extended]]
        return result


def _split_regular(datagrams: Datagrams, is_single: Array) -> tuple[Rows, Rows, Rows, Rows]:
    """Split the datagrams that consist only of complete PDUs.

    Return the datagram index, offset and length of each PDU, and the indices of the datagrams that were not split.
    Each iteration reads one PDU from every unfinished datagram, while there are enough to be faster than `walk`.
    """
    is_regular = is_single.copy()
    single_rows = is_single.nonzero()[0]
    steps = [(single_rows, np.zeros_like(single_rows), datagrams.lengths[single_rows])]
    rows = (~is_single).nonzero()[0]
    offsets = np.zeros_like(rows)
    while len(rows) >= _MIN_VECTORIZED_COUNT:
        headers = gather(datagrams.data, datagrams.starts[rows] + offsets, HEADER_DTYPE)
        remaining_lengths = datagrams.lengths[rows] - offsets
        lengths = headers["length"].astype(np.intp)
        steps.append((rows, offsets, lengths))
        is_valid = has_supported_version(headers) & (lengths >= HEADER_DTYPE.itemsize)
        is_regular[rows[is_valid & (lengths == remaining_lengths)]] = True
        unfinished = (is_valid & (lengths < remaining_lengths)).nonzero()[0]
        rows = rows[unfinished]
        offsets = (offsets + lengths)[unfinished]
    indices, offsets, lengths = map(np.concatenate, zip(*steps, strict=True))
    keep_mask = is_regular[indices]
    return indices[keep_mask], offsets[keep_mask], lengths[keep_mask], (~is_regular).nonzero()[0]


def is_single_pdu(datagrams: Datagrams) -> Array:
    """Return a mask of the datagrams that are exactly one PDU with a correct length field."""
    headers = datagrams.read_records(HEADER_DTYPE)
    lengths = datagrams.lengths
    mask: Array = has_supported_version(headers) & (headers["length"] == lengths) & (lengths >= HEADER_DTYPE.itemsize)
    return mask


def has_supported_version(headers: Array) -> Array:
    """Return a mask of the `headers` whose version is in `VERSIONS`."""
    return _IS_SUPPORTED_VERSION.take(headers["version"])


def split_datagrams(datagrams: Datagrams, errors: list[DecodeError]) -> Datagrams:
    """Return each PDU as its own datagram. A malformed remainder is dropped, and its error appended to `errors`."""
    result = SplitResult.from_datagrams(datagrams)
    errors += result.errors.values()
    return result.pdus.select(result.valid_mask) if result.errors else result.pdus
