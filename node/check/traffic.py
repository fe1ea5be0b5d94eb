"""Traffic statistics: counts by PDU type, mean rates and peak rates."""

import numpy as np

from ...protocol import PduTypes
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.field_reader import BatchFieldReader
from ...protocol.wire.records import to_snake_name
from .report import PduTypeCount, TrafficSummary


class TrafficCounter:
    """Counts datagrams, bytes and PDUs, and tracks the peak rates over whole seconds."""

    def __init__(self) -> None:
        self.datagram_count = 0
        self._byte_count = 0
        self._counts_by_type = np.zeros(256, np.int64)
        self._counts_by_exercise = np.zeros(256, np.int64)
        self._current_second = 0
        self._current_totals: Array = np.zeros(2)  # PDUs and bits
        self._peak_totals: Array = np.zeros(2)

    def count_batch(self, datagrams: Datagrams, field_reader: BatchFieldReader, valid_mask: Array) -> None:
        """Count `datagrams`, whose PDUs `field_reader` reads. Only those in `valid_mask` count as PDUs."""
        self.datagram_count += datagrams.size
        self._byte_count += int(datagrams.lengths.sum())
        self._counts_by_type += np.bincount(field_reader.pdu_type[valid_mask], minlength=256)
        self._counts_by_exercise += np.bincount(field_reader.exercise[valid_mask], minlength=256)
        seconds, second_indices = np.unique(field_reader.pdus.times // 1, return_inverse=True)
        pdu_counts = np.bincount(second_indices, valid_mask)
        bit_counts = np.bincount(second_indices, field_reader.pdus.lengths * 8)
        totals = np.array([pdu_counts, bit_counts])
        if seconds[0] == self._current_second:  # the previous batch ended in this second
            totals[:, 0] += self._current_totals
        self._current_second = seconds[-1]
        self._current_totals = totals[:, -1]
        self._peak_totals = np.maximum(self._peak_totals, totals.max(axis=1))

    def build_summary(
        self, duration_s: float, sender_count: int, entity_count: int, pdu_types: PduTypes
    ) -> TrafficSummary:
        """Return the totals, with mean rates over `duration_s`."""
        pdu_count = int(self._counts_by_type.sum())
        type_counts = [
            PduTypeCount(pdu_type, to_snake_name(pdu_types[pdu_type]), count, compute_rate(count, duration_s))
            for pdu_type, count in enumerate(self._counts_by_type.tolist())
            if count
        ]
        return TrafficSummary(
            duration_s=round(duration_s, 6),
            datagrams=self.datagram_count,
            pdus=pdu_count,
            bytes=self._byte_count,
            senders=sender_count,
            entities=entity_count,
            exercises=self._counts_by_exercise.nonzero()[0].tolist(),
            pdus_per_s=compute_rate(pdu_count, duration_s),
            bits_per_s=compute_rate(self._byte_count * 8, duration_s),
            peak_pdus_per_s=int(self._peak_totals[0]),
            peak_bits_per_s=int(self._peak_totals[1]),
            pdu_types=sorted(type_counts, key=lambda type_count: -type_count.count),
        )


def compute_rate(count: int, duration_s: float) -> float | None:
    """Return `count` per second to 4 decimal places, or None if `duration_s` is not positive."""
    return round(count / duration_s, 4) if duration_s > 0 else None
