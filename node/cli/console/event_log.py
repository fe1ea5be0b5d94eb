"""The output of `disworld run`: a line for each event that involves the node's entities."""

from ....components import Entity, EntityInfo, Frame
from ....components.exercise import Collided, Commented, Damage, Damaged, Fired, Obeyed, ServiceEnded, Transferred
from ....protocol import EntityId, MunitionDescriptor, siso
from ....systems import Phase, System
from ...escaping import escape_unprintable

_MAX_LINES_PER_S = 20
_DAMAGE_LABELS = {
    Damage.NONE: "is repaired",
    Damage.SLIGHT: "is slightly damaged",
    Damage.MODERATE: "is badly damaged",
    Damage.DESTROYED: "is destroyed",
}
_EVENT_TYPES = (Obeyed, Commented, Transferred, Fired, Collided, Damaged, ServiceEnded)


class EventPrinter(System):
    """Prints up to `_MAX_LINES_PER_S` events in each second, and then the number that it omitted."""

    phase = Phase.PRESENT

    def __init__(self) -> None:
        self._current_second = 0
        self._line_count = 0

    def process(self, frame: Frame) -> None:
        """Print the frame's events, except shots by remote entities."""
        if int(frame.now) != self._current_second:
            self._print_omitted_count()
            self._current_second = int(frame.now)
            self._line_count = 0
        for event_type in _EVENT_TYPES:
            for event in frame.events(event_type):
                if isinstance(event, Fired) and not event.order:
                    continue
                self._line_count += 1
                if self._line_count <= _MAX_LINES_PER_S:
                    print(f"{frame.now:7.1f}  {escape_unprintable(_format_event(frame, event))}", flush=True)

    def close(self, frame: Frame) -> None:
        """Print the number of events that were omitted in the last second."""
        self._print_omitted_count()

    def _print_omitted_count(self) -> None:
        if self._line_count > _MAX_LINES_PER_S:
            print(f"{'':7}  and {self._line_count - _MAX_LINES_PER_S:,} more in that second", flush=True)


def _format_event(frame: Frame, event: object) -> str:
    def get_name(subject: Entity | EntityId) -> str:
        entity_id = subject.id if isinstance(subject, Entity) else subject
        entity = frame.world.get(entity_id)
        marking = entity[EntityInfo].marking.strip() if entity else ""
        return marking or str(entity_id)

    match event:
        case Fired(pdu) if isinstance(pdu.descriptor, MunitionDescriptor):
            munition = siso.type_name(pdu.descriptor.munition_type) or "a round"
            target = f" at {get_name(pdu.target_id)}" if any(pdu.target_id) else ""
            return f"{get_name(pdu.firing_id)} fires {munition}{target}"
        case Damaged(entity, damage, _, attacker_id):
            attacker = f" by {get_name(attacker_id)}" if any(attacker_id) else ""
            return f"{get_name(entity)} {_DAMAGE_LABELS[damage]}{attacker}"
        case Collided(entity, other_id, _, closing_mps):
            return f"{get_name(entity)} collides with {get_name(other_id)} at {closing_mps:.0f} m/s"
        case ServiceEnded(order, outcome):
            return f"{get_name(order.receiver)}'s {type(order).__name__.lower()} is {outcome}"
        case Obeyed(pdu):
            return f"{siso.label('DisPduType', pdu.pdu_type)} from {pdu.originating_id} is obeyed"
        case Commented(sender, text):
            return f"{get_name(sender)} says: {text}"
        case Transferred(entity, peer):
            return f"{get_name(entity)} is {'taken over from' if entity.local else 'handed to'} {peer}"
    return str(event)
