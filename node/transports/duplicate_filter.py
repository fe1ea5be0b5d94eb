"""Duplicate filtering: distinguishes a copy that arrived by another route from a sender's own repeat."""

import math
from collections.abc import Hashable, Iterable

_ROTATION_INTERVAL_S = 1.0  # a payload's hash is kept for one to two intervals
_MAX_ENTRIES = 1_000_000
_GENERATED_SOURCE_ID = "generated locally"  # equal to no caller's source id


class DuplicateFilter:
    """Accepts a repeated payload only from the source that first delivered it. Payloads are not modified or tagged.

    This also prevents forwarding loops between relays. Each relay first receives a payload earlier than any relay that
    it feeds, so the accepted routes cannot form a cycle.
    """

    def __init__(self) -> None:
        self._recent: dict[int, Hashable] = {}
        self._older: dict[int, Hashable] = {}
        self._rotation_time = -math.inf

    def find_originals(self, payloads: Iterable[bytes], source_ids: Iterable[Hashable], now: float) -> list[bool]:
        """Return for each payload whether it is not a duplicate. `source_ids` identifies the route of each."""
        elapsed_s = now - self._rotation_time
        if elapsed_s >= _ROTATION_INTERVAL_S or len(self._recent) > _MAX_ENTRIES:
            self._older = self._recent if elapsed_s < 2 * _ROTATION_INTERVAL_S else {}
            self._recent = {}
            self._rotation_time = now
        recent = self._recent
        older = self._older
        original_flags = []
        for digest, source_id in zip(map(hash, payloads), source_ids, strict=True):
            first_source_id = recent.get(digest)
            if first_source_id is None:
                first_source_id = older.get(digest, source_id)
            is_original = first_source_id == source_id
            if is_original:
                recent[digest] = source_id
            original_flags.append(is_original)
        return original_flags

    def mark_generated(self, payloads: Iterable[bytes]) -> None:
        """Record `payloads` as generated locally, so that they are duplicates by whichever route they return."""
        for digest in map(hash, payloads):
            self._recent.setdefault(digest, _GENERATED_SOURCE_ID)
