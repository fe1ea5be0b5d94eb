"""The base class of logistics jobs: one party's state machine and timer for one resupply or repair."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from ....components import Entity, Frame
from ....protocol import EntityId, EntityType, Pdu, Supply

# Service types.
RESUPPLY = 1
REPAIR = 2

REQUEST_INTERVAL_S = 5.0
OFFER_TIMEOUT_S = 60.0
REPAIR_TIMER_S = 12.0
READY = "ready"

JobEvent: TypeAlias = type[Pdu] | Literal["start", "timer", "abort"]
SendCallback: TypeAlias = Callable[[Pdu], None]


class ServiceJob:
    """A table-driven state machine for the local `entity`, in a service with the entity `peer_id`.

    `transitions` maps (state, event) to (action, next state). An action that returns a state overrides the next state.
    A job starts and ends in the state `READY`.
    """

    transitions: ClassVar[Mapping[tuple[str, JobEvent], tuple[Callable[[Any, Any], str | None], str]]]

    def __init__(self, frame: Frame, send: SendCallback, entity: Entity, peer_id: EntityId) -> None:
        self.frame = frame
        self.send = send
        self.entity = entity
        self.peer_id = peer_id
        self.state = READY
        self.due_at = math.inf

    def handle_event(self, event: JobEvent, pdu: Pdu | None = None) -> None:
        """Run the transition for `event`, passing `pdu` to its action. An event with no transition is ignored."""
        transition = self.transitions.get((self.state, event))
        if transition:
            action, next_state = transition
            self.state = action(self, pdu) or next_state

    def set_timer(self, delay_s: float) -> None:
        """Schedule the "timer" event `delay_s` seconds from now, replacing any earlier schedule."""
        self.due_at = self.frame.now + delay_s

    def ignore_event(self, _: object) -> None:
        """Do nothing. This is the action of a transition that only changes the state."""


def to_quantities(supplies: list[Supply]) -> dict[EntityType, float]:
    """Return the quantity of each supply type in `supplies`, omitting those that are not positive and finite."""
    return {supply.supply_type: supply.quantity for supply in supplies if 0 < supply.quantity < math.inf}


def clamp_supplies(requested: Mapping[EntityType, float], get_limit: Callable[[EntityType], float]) -> list[Supply]:
    """Return the `requested` quantities, each limited to `get_limit(supply_type)`, omitting those that are zero.

    Quantities are rounded down to the float32 of the PDU, since rounding up would create supplies.
    """
    supplies = []
    for supply_type, amount in requested.items():
        quantity = _round_down_to_float32(min(amount, get_limit(supply_type)))
        if quantity > 0:
            supplies.append(Supply(supply_type, quantity))
    return supplies


def _round_down_to_float32(value: float) -> float:
    rounded = np.float32(value)
    if float(rounded) <= value:
        return float(rounded)
    return float(np.nextafter(rounded, np.float32(0)))
