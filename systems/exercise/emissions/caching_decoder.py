"""A PDU decoder with a cache. Heartbeats repeat their content, so each distinct payload is decoded only once."""

from collections.abc import Callable
from typing import Generic, TypeVar

from ....components import Entity, Frame
from ....protocol import Pdu, wire_dtype
from ...common.entity_queries import extract_entity_keys

P = TypeVar("P", bound=Pdu)
V = TypeVar("V")

_MAX_CACHE_BYTES = 1 << 20  # the total size of cached payloads, above which the cache is cleared


class CachingPduDecoder(Generic[P, V]):
    """Converts the received PDUs of `pdu_class` to values, and finds the remote entity that `sender_field` names.

    `convert(pdu, payload)` may depend only on the fields from `first_field` on, which are the cache key. If it returns
    None, the PDU is skipped.
    """

    def __init__(
        self, pdu_class: type[P], sender_field: str, first_field: str, convert: Callable[[P, bytes], V | None]
    ) -> None:
        self._pdu_class = pdu_class
        self._sender_field = sender_field
        self._convert = convert
        self._dtype = wire_dtype(pdu_class)
        self._offset = dict(self._dtype.fields or {})[first_field][1]
        self._cache: dict[tuple[int, bytes], V] = {}
        self._cache_bytes = 0

    def decode_received(self, frame: Frame) -> list[tuple[Entity, V]]:
        """Return the sending entity and the converted value of each PDU that `frame` received, in order.

        The values are shared with the cache, and must not be modified.
        """
        pdus = frame.inbox.get_encoded_pdus(self._pdu_class.pdu_type)
        if not pdus.size:
            return []
        if self._cache_bytes > _MAX_CACHE_BYTES:
            self._cache = {}
            self._cache_bytes = 0
        world = frame.world
        cache = self._cache
        offset = self._offset
        keys = extract_entity_keys(pdus.read_records(self._dtype), self._sender_field)
        entities = world.remote.entities
        rows = world.remote.find_rows(keys)
        received = []
        for key, row, payload in zip(keys.tolist(), rows.tolist(), pdus.to_payloads(), strict=True):
            cache_key = (payload[0], payload[offset:])  # the protocol version and the content
            value = cache.get(cache_key)
            if value is None:
                pdu = frame.pdu_types.decode_one(payload)
                if not isinstance(pdu, self._pdu_class):
                    continue
                value = self._convert(pdu, payload)
                if value is None:
                    continue
                cache[cache_key] = value
                self._cache_bytes += len(payload)
            if row >= 0:
                received.append((entities[row], value))
            elif world.local.find_entity(key) is None:
                frame.stats.count_ignored("emission_of_unknown_entity", 1)
        return received
