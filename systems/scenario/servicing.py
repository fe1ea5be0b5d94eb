"""A crew's requests for resupply and repair: the choice of supplier, timeouts and retries."""

import math

import esper

from ...components import Entity, Frame
from ...components.exercise import CancelService, Repair, Resupply, Supplier, Supplies, damage_of
from ...components.exercise.logistics import OFFERS_REPAIR, OFFERS_SUPPLIES, ServiceOrder
from .target_index import TargetSnapshot, is_active

_DEFAULT_SUPPLIER_RANGE_M = 200.0
_LOW_STOCK_FRACTION = 0.5  # of its capacity
_RETRY_INTERVAL_S = 30.0
_OFFER_TIMEOUT_S = 20.0
_REPAIR_TIMEOUT_S = 600.0


class ServiceRequester:
    """Orders resupply and repair for one entity.

    DIS does not announce a supplier's stock, so each nearby supplier is tried once, and again after a retry interval.

    The nearest is tried first, and supplies before repair. The retry interval is 30 s. The crew waits 20 s for an
    offer, and for a repair until the repairer is out of reach. A remote repairer is assumed to reach 200 m, and has 600
    s.
    """

    def __init__(self, entity: Entity, side: int) -> None:
        self._entity = entity
        self._side = side
        self.order: ServiceOrder | None = None
        self._tried_suppliers: list[tuple[type[ServiceOrder], Entity]] = []
        self._retry_time = -math.inf

    def request_if_needed(self, frame: Frame, snapshot: TargetSnapshot) -> None:
        """Emit an order if the entity has low stock or damage, or cancel a repair whose supplier is unavailable."""
        if self.order:
            # A supplier sends nothing until the repair is complete, so its loss must be detected here.
            if isinstance(self.order, Repair) and not self._is_supplier_available(self._tried_suppliers[-1][1]):
                frame.emit(CancelService(self._entity))
            return
        if frame.now >= self._retry_time:
            self._tried_suppliers.clear()
        self.order = self._build_order(snapshot)
        if self.order:
            frame.emit(self.order)

    def cancel_order(self, frame: Frame) -> None:
        """Cancel the current order, if any. Its supplier did not fail, so it may be tried again immediately."""
        if self.order:
            frame.emit(CancelService(self._entity))
            self.order = None
            self._tried_suppliers.pop()

    def on_service_ended(self, frame: Frame, order: ServiceOrder) -> None:
        """Clear the current order if it is `order`, and start the retry interval."""
        if order is self.order:
            self.order = None
            self._retry_time = frame.now + _RETRY_INTERVAL_S

    def _build_order(self, snapshot: TargetSnapshot) -> ServiceOrder | None:
        """Return an order for the first needed service that an untried supplier offers: resupply, or else repair."""
        if self._has_low_stock():
            supplier = self._select_supplier(snapshot, Resupply, OFFERS_SUPPLIES)
            if supplier:
                return Resupply(self._entity, supplier, _OFFER_TIMEOUT_S)
        if damage_of(self._entity):
            supplier = self._select_supplier(snapshot, Repair, OFFERS_REPAIR)
            if supplier:
                timeout_s = _REPAIR_TIMEOUT_S + (_get_supplier_component(supplier).repair_s or 0)
                return Repair(self._entity, supplier, timeout_s)
        return None

    def _has_low_stock(self) -> bool:
        supplies = esper.try_component(self._entity.esper_id, Supplies)
        return supplies is not None and any(
            supplies.stock.get(supply_type, 0.0) < capacity * _LOW_STOCK_FRACTION
            for supply_type, capacity in supplies.capacity.items()
        )

    def _select_supplier(
        self, snapshot: TargetSnapshot, order_class: type[ServiceOrder], capability: int
    ) -> Entity | None:
        """Return the nearest available supplier that has not been tried for `order_class`, and mark it as tried."""
        suppliers = snapshot.get_suppliers(self._side, capability)
        for supplier in suppliers.find_nearest(self._entity.get_location(), _DEFAULT_SUPPLIER_RANGE_M):
            if (
                supplier is not self._entity
                and (order_class, supplier) not in self._tried_suppliers
                and self._is_supplier_available(supplier)
            ):
                self._tried_suppliers.append((order_class, supplier))
                return supplier
        return None

    def _is_supplier_available(self, supplier: Entity) -> bool:
        if not is_active(supplier):
            return False
        distance_m = math.dist(supplier.get_location(), self._entity.get_location())
        return distance_m <= _get_supplier_component(supplier).reach_m


def _get_supplier_component(supplier: Entity) -> Supplier:
    """Return the `Supplier` component of `supplier`, or a default one if it is remote and so has none."""
    return supplier.get(Supplier) or Supplier(_DEFAULT_SUPPLIER_RANGE_M)
