"""Per-packet data that is kept between passes over a capture: one bit in memory, or a record in a temporary file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...protocol.arrays import Array, Rows

_CHUNK_RECORD_COUNT = 1 << 17


class PacketSet:
    """A set of packet numbers, as a bitmap."""

    def __init__(self) -> None:
        self._bitmap = np.zeros(1, np.uint8)

    def add_packets(self, numbers: Rows) -> None:
        """Add the packet `numbers`."""
        self._reserve_bits(numbers)
        np.bitwise_or.at(self._bitmap, numbers >> 3, (1 << (numbers & 7)).astype(np.uint8))

    def match_packets(self, numbers: Rows) -> Array:
        """Return a mask of the packet `numbers` that are in the set."""
        self._reserve_bits(numbers)
        mask: Array = self._bitmap[numbers >> 3] >> (numbers & 7) & 1 == 1
        return mask

    def _reserve_bits(self, numbers: Rows) -> None:
        last_index = int(numbers.max(initial=0)) >> 3
        if last_index >= len(self._bitmap):
            self._bitmap = np.pad(self._bitmap, (0, 2 * last_index - len(self._bitmap)))


class RecordFile:
    """An array of `dtype` in the new file `path`. It holds no descriptor, so there may be thousands."""

    def __init__(self, path: Path, dtype: np.dtype[np.void]) -> None:
        self.record_count = 0
        self._path = path
        self._dtype = dtype
        path.touch()

    def append_records(self, records: Array) -> None:
        """Write `records` at the end."""
        if len(records):
            with self._path.open("ab") as file:
                file.write(records.tobytes())
            self.record_count += len(records)

    def read_records(self, start: int, count: int) -> Array:
        """Return up to `count` records from the index `start`."""
        return np.fromfile(self._path, self._dtype, count, offset=start * self._dtype.itemsize)

    def iter_chunks(self) -> Iterator[Array]:
        """Yield all the records, a few megabytes at a time."""
        for start in range(0, self.record_count, _CHUNK_RECORD_COUNT):
            yield self.read_records(start, _CHUNK_RECORD_COUNT)
