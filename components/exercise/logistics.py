"""Logistics: the supply and supplier components, and the orders and events of resupply and repair."""

import math
from collections.abc import Mapping
from typing import Literal, Self

from msgspec import Struct

from ...protocol import EntityId, EntityType
from ..entities.handles import Entity
from .warfare import to_entity_id, to_entity_type

OFFERS_SUPPLIES = 0b0011  # the capability bits for ammunition and fuel
OFFERS_REPAIR = 0b1000  # the capability bit for repair
MIN_LOADING_S = 2.0  # longer than the lifetime of a datagram
MAX_LOADING_S = 55.0  # shorter than the lifetime of an offer

ServiceOutcome = Literal["done", "cancelled", "unanswered", "busy"]


def _parse_amounts(amounts: Mapping[EntityType, float] | Mapping[str, float]) -> dict[EntityType, float]:
    for name, amount in amounts.items():
        if not 0 <= amount <= 1e30:
            raise ValueError(f"the amount of {name} must be 0 or more, not {amount}")
    return {to_entity_type(name): float(amount) for name, amount in amounts.items()}


class Supplies(Struct):
    """An entity's stock and capacity, by supply type. A type that `capacity` omits has no limit."""

    stock: dict[EntityType, float]
    capacity: dict[EntityType, float] = {}

    def __post_init__(self) -> None:
        self.stock = _parse_amounts(self.stock)
        self.capacity = _parse_amounts(self.capacity)

    @classmethod
    def create_full(cls, amounts: Mapping[EntityType, float] | Mapping[str, float]) -> Self:
        """Return supplies whose stock and capacity are both `amounts`."""
        return cls(_parse_amounts(amounts), _parse_amounts(amounts))

    def get_free_capacity(self, supply_type: EntityType) -> float:
        """Return how much more of `supply_type` fits, which is infinite if it has no capacity set."""
        return max(0.0, self.capacity.get(supply_type, math.inf) - self.stock.get(supply_type, 0.0))

    def adjust_stock(self, supply_type: EntityType, amount: float) -> None:
        """Add `amount`, which may be negative, to the stock of `supply_type`. The capacity is not checked."""
        self.stock[supply_type] = self.stock.get(supply_type, 0.0) + amount


class Supplier(Struct):
    """Offers the `Supplies` of its entity to requesters within `reach_m`, and repairs them if `repair_s` is set."""

    reach_m: float = 200.0
    repair_s: float | None = None


class ServiceOrder(Struct):
    """The base of the orders of a local `receiver`. `patience_s` is the timeout for requests that have no result."""

    receiver: Entity
    supplier: Entity | EntityId | str
    patience_s: float = 120.0

    def __post_init__(self) -> None:
        self.receiver.require_local()
        self.supplier = to_entity_id(self.supplier)


class Resupply(ServiceOrder, kw_only=True):
    """An order to ask for the amounts in `requested`, or by default the receiver's free capacity."""

    requested: Mapping[EntityType, float] | Mapping[str, float] | None = None
    loading_s: float = MAX_LOADING_S

    def __post_init__(self) -> None:
        super().__post_init__()
        if not MIN_LOADING_S <= self.loading_s <= MAX_LOADING_S:
            raise ValueError(f"loading_s must be from 2 to 55, not {self.loading_s}")
        if self.requested is None:
            supplies = self.receiver.get(Supplies) or Supplies({})
            self.requested = {supply_type: supplies.get_free_capacity(supply_type) for supply_type in supplies.capacity}
        self.requested = _parse_amounts(self.requested)
        if not 1 <= len(self.requested) <= 255:
            raise ValueError("a resupply needs 1 to 255 kinds of supply: give `requested`, or Supplies with a capacity")


class Repair(ServiceOrder):
    """An order to request a repair."""


class CancelService(Struct, frozen=True):
    """An order to cancel a receiver's resupply or repair."""

    receiver: Entity


class ServiceEnded(Struct, frozen=True):
    """Event: a resupply or repair ended with `outcome`. `taken` holds the amounts received."""

    order: ServiceOrder
    outcome: ServiceOutcome
    taken: dict[EntityType, float] = {}
