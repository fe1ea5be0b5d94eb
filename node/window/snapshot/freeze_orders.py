"""The Start/Resume and Stop/Freeze PDUs of an exercise that are in force or scheduled, as an observer follows them."""

from typing import NamedTuple, Self

from ....protocol import EntityId
from ....protocol.pdus.management import AnyStopFreeze
from ....systems.common.ttl_cache import TtlCache
from ....systems.exercise.management.addressing import REPLY_CACHE_TTL_S, EntityScope, identify_request
from ....systems.exercise.management.start_stop import AnyStartStop, StartStopSchedule, get_effective_utc

MAX_ORDERS = 64


class FreezeOrder(NamedTuple):
    """A Start/Resume or a Stop/Freeze. Times are in seconds since 1970."""

    exercise: int
    sender: EntityId
    receiving_id: EntityId
    scope: EntityScope
    stop_reason: int | None  # None for a Start/Resume
    utc: float  # when it takes effect
    first_utc: float  # earlier than `utc` if this Stop repeats one that was still in force

    @classmethod
    def from_pdu(cls, pdu: AnyStartStop, utc: float) -> Self:
        """Return the order of `pdu`, which takes effect at `utc`."""
        scope = EntityScope.from_receiving_id(pdu.exercise, pdu.receiving_id)
        stop_reason = pdu.reason if isinstance(pdu, AnyStopFreeze) else None
        return cls(pdu.exercise, pdu.originating_id, pdu.receiving_id, scope, stop_reason, utc, utc)

    @property
    def is_stop(self) -> bool:
        """Whether this is a Stop/Freeze."""
        return self.stop_reason is not None


class FreezeOrderTracker:
    """Follows the orders to every recipient, by the rules of the Management system.

    `orders` has the Stops in force, and the later Starts that release a part of one, oldest first. For an entity, the
    last order whose scope includes it applies.
    """

    def __init__(self) -> None:
        self.orders: tuple[FreezeOrder, ...] = ()
        self._schedule = StartStopSchedule()
        self._content_hashes = TtlCache[int](REPLY_CACHE_TTL_S)

    def add_pdu(self, pdu: AnyStartStop, utc_s: float) -> None:
        """Apply or schedule `pdu`, which arrived at `utc_s`, unless it is a retry."""
        self.advance_to(utc_s)
        key, content_hash = identify_request(pdu)
        if self._content_hashes.get(key, utc_s) == content_hash:
            return
        self._content_hashes.put(key, content_hash, utc_s)
        if get_effective_utc(pdu) <= utc_s:
            self._apply_order(FreezeOrder.from_pdu(pdu, utc_s))
        else:
            self._schedule.defer_request(pdu, utc_s)

    def advance_to(self, utc_s: float) -> None:
        """Apply the scheduled orders that are due at `utc_s`."""
        for pdu in self._schedule.pop_due_requests(utc_s):
            self._apply_order(FreezeOrder.from_pdu(pdu, get_effective_utc(pdu)))

    def get_scheduled_orders(self, max_count: int) -> list[FreezeOrder]:
        """Return the next `max_count` orders that have not taken effect."""
        return [FreezeOrder.from_pdu(pdu, utc) for utc, pdu in self._schedule.pending[:max_count]]

    def discard_order(self, order: FreezeOrder) -> None:
        """Forget `order`, if it is in force."""
        self.orders = tuple(other for other in self.orders if other != order)

    def _apply_order(self, order: FreezeOrder) -> None:
        orders = []
        for earlier in self.orders:
            if order.is_stop and earlier.is_stop and earlier.scope == order.scope:
                order = order._replace(first_utc=earlier.first_utc)
            if not order.scope.contains(earlier.scope):
                orders.append(earlier)
        if order.is_stop or any(earlier.is_stop and earlier.scope.overlaps(order.scope) for earlier in orders):
            orders.append(order)
        if len(orders) > MAX_ORDERS:
            # The oldest of the narrowest goes, so that orders to single entities cannot displace the exercise's Stop.
            orders.remove(max(orders, key=lambda candidate: candidate.scope.mask.bit_count()))
        self.orders = tuple(orders)
