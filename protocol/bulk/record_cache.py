"""A size-bounded map from integer keys to records, stored in arrays with no Python object for each entry."""

import numpy as np

from ..arrays import Array, Rows


class RecordCache:
    """Keeps the latest `dtype` record of each non-negative key, across batches.

    Above `max_size` keys, the least recently written are evicted, and counted in `evicted_count`.
    """

    def __init__(self, dtype: np.dtype[np.generic], max_size: int = 200_000) -> None:
        self.evicted_count = 0
        self._max_size = max_size
        self._next_sequence = 0
        # Records are appended, so that inserting a key shifts only the sorted index.
        self._records: Array = np.zeros(0, dtype)
        self._write_sequences: Array = np.zeros(0, np.int64)
        self._sorted_keys: Array = np.zeros(0, np.int64)
        self._record_indices: Rows = np.zeros(0, np.intp)

    def __len__(self) -> int:
        return len(self._record_indices)

    @property
    def records(self) -> Array:
        """A writable view of the stored records."""
        return self._records[: len(self)]

    @property
    def keys(self) -> Array:
        """The key of each of `records`."""
        keys = np.empty_like(self._sorted_keys)
        keys[self._record_indices] = self._sorted_keys
        return keys

    def find_keys(self, keys: Array) -> tuple[Rows, Array]:
        """Return the index of each key in `records`, and a mask of the keys found. Other indices are undefined."""
        if not len(self):
            return np.zeros(len(keys), np.intp), np.zeros(len(keys), bool)
        ranks = self._sorted_keys.searchsorted(keys)
        return self._record_indices.take(ranks, mode="clip"), self._sorted_keys.take(ranks, mode="clip") == keys

    def swap_records(self, keys: Array, records: Array, write_mask: Array | None = None) -> tuple[Array, Array]:
        """Store `records` as if row by row, and return the record that each row's key had just before that row.

        The second result is a mask of the rows whose key had a record. Where `write_mask` is false, a row only reads.
        """
        count = len(keys)
        order = keys.argsort(kind="stable")
        keys = keys[order]
        # From here, indices are into the sorted rows, and -1 means that no row has written yet.
        is_write = True if write_mask is None else write_mask[order]
        last_write = np.maximum.accumulate(np.where(is_write, np.arange(count), -1))
        previous_write = np.append(-1, last_write)[:-1]
        from_batch = (previous_write >= 0) & (keys[previous_write] == keys)
        indices, is_known = self.find_keys(keys)
        from_cache = is_known & ~from_batch

        previous_records = np.zeros(count, self.records.dtype)
        previous_records.put(order[from_batch], records.take(order[previous_write[from_batch]]))
        previous_records.put(order[from_cache], self.records.take(indices[from_cache]))
        has_previous = np.zeros(count, bool)
        has_previous[order] = from_batch | is_known

        is_last_of_key = np.diff(keys, append=-1) != 0
        is_stored = is_last_of_key & (last_write >= 0) & (keys[last_write] == keys)
        latest_rows = order[last_write[is_stored]]
        sequences = self._next_sequence + latest_rows
        self._store_records(
            keys[is_stored], indices[is_stored], is_known[is_stored], records.take(latest_rows), sequences
        )
        self._next_sequence += count
        return previous_records, has_previous

    def update(self, keys: Array, records: Array) -> None:
        """Store the last of `records` for each of `keys`, as `swap_records` does, without the cost of its result."""
        order = keys.argsort(kind="stable")
        latest_rows = order[np.diff(keys[order], append=-1) != 0]
        unique_keys = keys[latest_rows]
        indices, is_known = self.find_keys(unique_keys)
        self._store_records(
            unique_keys, indices, is_known, records.take(latest_rows), self._next_sequence + latest_rows
        )
        self._next_sequence += len(keys)

    def _store_records(self, keys: Array, indices: Rows, is_known: Array, records: Array, sequences: Array) -> None:
        new_keys = keys[~is_known]
        if len(new_keys):
            new_indices = len(self) + np.arange(len(new_keys))
            indices[~is_known] = new_indices
            if new_indices[-1] >= len(self._records):
                self._resize_storage(np.arange(len(self)), (len(self) + len(new_keys)) * 3 // 2)
            ranks = self._sorted_keys.searchsorted(new_keys)
            self._sorted_keys = np.insert(self._sorted_keys, ranks, new_keys)
            self._record_indices = np.insert(self._record_indices, ranks, new_indices)
        self._records.put(indices, records)
        self._write_sequences[indices] = sequences
        if len(self) > self._max_size:
            self._evict_oldest(len(self) - self._max_size * 7 // 8)

    def _evict_oldest(self, count: int) -> None:
        kept_ranks = np.sort(self._write_sequences[self._record_indices].argpartition(count - 1)[count:])
        self._resize_storage(self._record_indices[kept_ranks], len(self._records))
        self._sorted_keys = self._sorted_keys[kept_ranks]
        self._record_indices = np.arange(len(kept_ranks))
        self.evicted_count += count

    def _resize_storage(self, indices: Rows, capacity: int) -> None:
        """Copy the records at `indices` to the start of new arrays that have `capacity` rows."""
        records = np.zeros(capacity, self._records.dtype)
        sequences = np.zeros(capacity, np.int64)
        self._records.take(indices, out=records[: len(indices)], mode="clip")
        self._write_sequences.take(indices, out=sequences[: len(indices)], mode="clip")
        self._records = records
        self._write_sequences = sequences
