"""A size-bounded cache whose entries expire."""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from itertools import repeat
from typing import Generic, TypeVar

V = TypeVar("V")


class TtlCache(Generic[V]):
    """Evicts an entry `ttl_s` seconds after it was last put, or sooner if there are `max_count` newer ones.

    `ttl_s` may be infinite, which leaves only the size bound. `on_evict` is called with each evicted value. The cache
    reads no clock: each `now` is the caller's time in seconds.
    """

    def __init__(self, ttl_s: float, max_count: int = 20_000, on_evict: Callable[[V], None] | None = None) -> None:
        self._ttl_s = ttl_s
        self._max_count = max_count
        self._on_evict = on_evict
        self._entries: OrderedDict[Hashable, tuple[float, V]] = OrderedDict()
        self._next_expiry_time = -math.inf  # no entry expires before this time

    def __len__(self) -> int:
        """Return the number of entries, including expired ones that have not been evicted yet."""
        return len(self._entries)

    def get_values(self) -> list[V]:
        """Return the values from oldest to newest, including expired ones that have not been evicted yet."""
        return [value for _, value in self._entries.values()]

    def pop(self, key: Hashable) -> V | None:
        """Remove `key` without calling `on_evict`, and return its value, or None if it is absent."""
        entry = self._entries.pop(key, None)
        return None if entry is None else entry[1]

    def get(self, key: Hashable, now: float) -> V | None:
        """Return the value of `key`, or None if it is absent or has expired."""
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] > now else None

    def get_many(self, keys: Iterable[Hashable], now: float) -> list[V | None]:
        """Return the value of each of `keys`, with None for those that are absent or have expired."""
        return [entry[1] if entry and entry[0] > now else None for entry in map(self._entries.get, keys)]

    def put(self, key: Hashable, value: V, now: float) -> None:
        """Store `value` under `key`, and restart the entry's time to live."""
        self.put_many([(key, value)], now)

    def put_many(self, items: Iterable[tuple[Hashable, V]], now: float) -> None:
        """Store each (key, value) pair of `items`, and then evict surplus and expired entries."""
        entries = self._entries
        expires_at = now + self._ttl_s
        for key, value in items:
            entries[key] = expires_at, value
            entries.move_to_end(key)
        if len(entries) > self._max_count:
            self._evict_oldest(len(entries) - self._max_count)
        self.evict_expired(now)

    def evict_expired(self, now: float) -> None:
        """Evict the entries whose time to live has ended by `now`."""
        if now < self._next_expiry_time:
            return
        self._next_expiry_time = now + self._ttl_s
        while self._entries:
            expires_at, _ = next(iter(self._entries.values()))
            if expires_at > now:
                self._next_expiry_time = expires_at
                return
            self._evict_oldest(1)

    def _evict_oldest(self, count: int) -> None:
        evicted = list(map(self._entries.popitem, repeat(False, count)))
        if self._on_evict:
            for _, (_, value) in evicted:
                self._on_evict(value)
