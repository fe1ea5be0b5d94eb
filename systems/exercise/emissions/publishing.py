"""The Emissions system: sends the `Emitters`, `Iff` and `Designator` of local entities on change and as heartbeats."""

import math
from abc import ABC, abstractmethod
from collections import deque
from copy import copy, deepcopy
from itertools import count
from typing import Any, ClassVar, Generic, TypeVar

import esper
import numpy as np
from msgspec.structs import astuple, replace

from ....components import Entity, Frame, State, World
from ....components.exercise.damage import is_destroyed
from ....components.exercise.emissions import Designator, Emitters, Iff
from ....components.exercise.warfare import to_entity_id
from ....protocol import BeamSweep, DesignatorPdu, ElectromagneticEmissionPdu, EncodeError, IffPdu, Pdu
from ....protocol.arrays import Floats
from ....protocol.constants import FOOT_M
from ....protocol.spatial import Algorithm, rotations
from ...common.entity_queries import allocate_event_id, find_entity, from_body_frame
from ...system import Phase, System
from . import transponder

C = TypeVar("C")

# Every component is polled at this interval. With many local entities the interval grows, up to one second.
_POLL_INTERVAL_S = 0.1
_ENTITIES_PER_SECOND = 20_000
_MIN_POLLS_PER_FRAME = 50
_LARGE_CYCLE_SIZE = 1000
_BEAM_THRESHOLD_RAD = math.radians(1)
_SPOT_THRESHOLD_M = 1.0
_FEET_PER_M = 1 / FOOT_M
# Bits of the change/options field of an IFF PDU.
_IFF_CHANGE_BIT = 0b0001
_IFF_HEARTBEAT_BIT = 0b1000  # since version 7


class EmissionPublisher(ABC, Generic[C]):
    """The rules for sending one type of component. In its methods, `sent` is the value that was last sent."""

    component_type: type[C]
    min_version: ClassVar[int] = 5
    heartbeat_multiplier: ClassVar[float] = 1  # its heartbeat interval, as a multiple of that of Entity State
    min_interval_s: ClassVar[float] = 0.0

    def update_derived_fields(self, frame: Frame, components: dict[Entity, C]) -> None:
        """Update in place the fields of `components` that the node computes."""

    def copy_component(self, current: C) -> C:
        """Return a copy of `current` that later changes to it do not affect."""
        return copy(current)

    def has_changed(self, current: C, sent: C) -> bool:
        """Return whether `current` differs enough from `sent` to be sent before the next heartbeat."""
        return current != sent

    @abstractmethod
    def build_off_state(self, sent: C) -> C:
        """Return the value to send when the component is removed or its entity is destroyed."""

    @abstractmethod
    def build_pdu(self, frame: Frame, entity: Entity, current: C, sent: C | None) -> Pdu:
        """Return the PDU for the component `current` of `entity`. `sent` is None for the first one."""


class EmitterPublisher(EmissionPublisher[Emitters]):
    """Sends `Emitters` as Electromagnetic Emission PDUs."""

    component_type = Emitters

    def update_derived_fields(self, frame: Frame, components: dict[Entity, Emitters]) -> None:
        """Make the numbers of each entity's systems, and of each system's beams, unique."""
        for emitters in components.values():
            systems = emitters.systems
            if len(systems) > 1:
                _renumber_duplicates(systems)
            for system in systems:
                if len(system.beams) > 1:
                    _renumber_duplicates(system.beams)

    def copy_component(self, current: Emitters) -> Emitters:
        """Return a deep copy, since systems and beams are mutable."""
        return deepcopy(current)

    def has_changed(self, current: Emitters, sent: Emitters) -> bool:
        """Compare beam angles against a threshold, and all other fields exactly."""
        if current.stored_systems == sent.stored_systems:
            return False
        other_fields, angles = _split_beam_angles(current)
        sent_other_fields, sent_angles = _split_beam_angles(sent)
        if other_fields != sent_other_fields:
            return True
        return bool((np.abs(rotations.wrap_angle(angles - sent_angles)) > _BEAM_THRESHOLD_RAD).any())

    def build_off_state(self, sent: Emitters) -> Emitters:
        """Return `Emitters` with no systems."""
        return Emitters()

    def build_pdu(self, frame: Frame, entity: Entity, current: Emitters, sent: Emitters | None) -> Pdu:
        """Return a PDU with the complete state. A system that was removed is listed once more, with no beams."""
        numbers = {system.number for system in current.systems}
        sent_systems = sent.systems if sent else []
        removed_systems = [replace(system, beams=[]) for system in sent_systems if system.number not in numbers]
        return ElectromagneticEmissionPdu(
            emitting_id=entity.id, event_id=allocate_event_id(frame), systems=current.systems + removed_systems
        )


def _renumber_duplicates(records: list[Any]) -> None:
    """Replace each of `records` that repeats an earlier `number` with a copy that has an unused one."""
    used_numbers = {record.number for record in records}
    if len(used_numbers) == len(records):
        return
    seen_numbers = set()
    free_numbers = (number for number in count(1) if number not in used_numbers)
    for index, record in enumerate(records):
        if record.number in seen_numbers:
            records[index] = replace(record, number=next(free_numbers))
        seen_numbers.add(record.number)


def _split_beam_angles(emitters: Emitters) -> tuple[object, Floats]:
    """Return the systems with their beam sweeps cleared, and the four sweep angles of each beam in radians."""
    systems = []
    for system in emitters.systems:
        beams = [replace(beam, sweep=BeamSweep()) for beam in system.beams]
        systems.append(replace(system, beams=beams))
    return systems, np.array([astuple(beam.sweep)[:4] for system in emitters.systems for beam in system.beams])


class IffPublisher(EmissionPublisher[Iff]):
    """Sends `Iff` as IFF PDUs."""

    component_type = Iff
    min_version = IffPdu.since
    heartbeat_multiplier = 2
    min_interval_s = 2.0

    def update_derived_fields(self, frame: Frame, components: dict[Entity, Iff]) -> None:
        """Set the Mode C altitude to the entity's height above sea level, to the nearest 100 feet."""
        for entity, iff in components.items():
            altitude_ft = None
            if iff.mode_c:
                alt_msl_m = esper.component_for_entity(entity.esper_id, State).alt_msl_m
                altitude_ft = 100 * round(alt_msl_m * _FEET_PER_M / 100)
            if altitude_ft != iff.altitude_ft:  # an assignment to an `Iff` is slow
                iff.altitude_ft = altitude_ft

    def build_off_state(self, sent: Iff) -> Iff:
        """Return `sent`, switched off."""
        return replace(sent, on=False)

    def build_pdu(self, frame: Frame, entity: Entity, current: Iff, sent: Iff | None) -> Pdu:
        """Return an IFF PDU that is flagged as a change or as a heartbeat."""
        pdu = transponder.to_pdu(current)
        if current != sent:
            options = _IFF_CHANGE_BIT
        elif frame.settings.dis_version >= 7:
            options = _IFF_HEARTBEAT_BIT
        else:
            options = 0
        return replace(pdu, emitting_id=entity.id, event_id=allocate_event_id(frame), change_options=options)


class DesignatorPublisher(EmissionPublisher[Designator]):
    """Sends `Designator` as Designator PDUs."""

    component_type = Designator

    def update_derived_fields(self, frame: Frame, components: dict[Entity, Designator]) -> None:
        """Move the spot of each designator whose target exists to that target's current location."""
        for designator in components.values():
            target = find_entity(frame, to_entity_id(designator.target_id))
            if target:
                designator.spot_ecef_m = from_body_frame(target, designator.spot_on_target_m)

    def has_changed(self, current: Designator, sent: Designator) -> bool:
        """Compare the spot's location against a threshold, and all other fields exactly."""
        has_moved = math.dist(current.spot_ecef_m, sent.spot_ecef_m) > _SPOT_THRESHOLD_M
        return has_moved or replace(current, spot_ecef_m=sent.spot_ecef_m) != sent

    def build_off_state(self, sent: Designator) -> Designator:
        """Return `sent` with zero power."""
        return replace(sent, power_w=0.0)

    def build_pdu(self, frame: Frame, entity: Entity, current: Designator, sent: Designator | None) -> Pdu:
        """Return a Designator PDU whose spot is not dead-reckoned."""
        return DesignatorPdu(
            designating_id=entity.id,
            designated_id=to_entity_id(current.target_id),
            code=current.code,
            power_w=current.power_w,
            wavelength_um=current.wavelength_um,
            spot_on_target_m=current.spot_on_target_m,
            spot_ecef_m=current.spot_ecef_m,
            algorithm=Algorithm.STATIC.value,
        )


class Emissions(System):
    """Publishes the `Emitters`, `Iff` and `Designator` components of local entities."""

    phase = Phase.PUBLISH  # after Entity State, so that a receiver knows the entity first

    def __init__(self) -> None:
        self._pollers: tuple[_RoundRobinPoller[Any], ...] = (
            _RoundRobinPoller(EmitterPublisher()),
            _RoundRobinPoller(IffPublisher()),
            _RoundRobinPoller(DesignatorPublisher()),
        )
        self._next_poll_at = -math.inf

    def process(self, frame: Frame) -> None:
        """Poll a batch of each type of component, and send those that have changed or are due a heartbeat."""
        if frame.now < self._next_poll_at - 1e-9:
            return
        for poller in self._pollers:
            cycle_size = poller.start_cycle(frame)
            if cycle_size > _LARGE_CYCLE_SIZE:
                break  # the other pollers start in later frames, which keeps this frame short
        for poller in self._pollers:
            poller.poll_next_batch(frame)
        self._next_poll_at = min([poller.next_poll_at for poller in self._pollers])


class _RoundRobinPoller(Generic[C]):
    """Polls the components of one publisher in cycles, a batch in each frame."""

    def __init__(self, publisher: EmissionPublisher[C]) -> None:
        self._publisher = publisher
        self._sent: dict[Entity, tuple[C, float]] = {}  # the value that was last sent, and when
        self._pending: deque[Entity] = deque()
        self._next_cycle_at = -math.inf
        self._cycle_size = 0

    @property
    def next_poll_at(self) -> float:
        """The time before which the poller has no work."""
        return -math.inf if self._pending else self._next_cycle_at

    def start_cycle(self, frame: Frame) -> int:
        """Start a cycle if one is due, and return its entity count, or else 0."""
        if self._pending or frame.now < self._next_cycle_at - 1e-9:
            return 0
        if frame.settings.dis_version < self._publisher.min_version:
            self._next_cycle_at = math.inf
            return 0
        entities = _find_local_entities_with(frame.world, self._publisher.component_type)
        if entities or self._sent:
            self._pending.extend(dict.fromkeys([*self._sent, *entities]))
        self._cycle_size = len(self._pending)
        self._next_cycle_at = frame.now + max(_POLL_INTERVAL_S, min(len(frame.world.local) / _ENTITIES_PER_SECOND, 1.0))
        return self._cycle_size

    def poll_next_batch(self, frame: Frame) -> None:
        """Poll enough entities that the current cycle ends within one second."""
        pending = self._pending
        if pending:
            batch_size = min(len(pending), max(_MIN_POLLS_PER_FRAME, math.ceil(self._cycle_size * frame.dt)))
            self._poll_entities(frame, [pending.popleft() for _ in range(batch_size)])

    def _poll_entities(self, frame: Frame, entities: list[Entity]) -> None:
        publisher = self._publisher
        last_allowed_send_time = frame.now - publisher.min_interval_s + 1e-9
        components = {}
        for entity in entities:
            current = None
            if entity.alive and not is_destroyed(entity):
                current = esper.try_component(entity.esper_id, publisher.component_type)
            last_send = self._sent.get(entity)
            if current is not None:
                if not last_send or last_send[1] <= last_allowed_send_time:
                    components[entity] = current
            elif last_send:
                sent, _ = self._sent.pop(entity)
                if entity.alive:
                    self._send_component(frame, entity, publisher.build_off_state(sent), sent)
        if components:
            publisher.update_derived_fields(frame, components)
            self._send_changes_and_heartbeats(frame, components)

    def _send_changes_and_heartbeats(self, frame: Frame, components: dict[Entity, C]) -> None:
        publisher = self._publisher
        stale_at = frame.now - publisher.heartbeat_multiplier * frame.settings.heartbeat + _POLL_INTERVAL_S / 2
        for entity, current in components.items():
            sent, sent_at = self._sent.get(entity, (None, -math.inf))
            if sent is None or sent_at < stale_at or publisher.has_changed(current, sent):
                self._send_component(frame, entity, current, sent)
                if sent is None or current != sent:
                    sent = publisher.copy_component(current)
                self._sent[entity] = (sent, frame.now)

    def _send_component(self, frame: Frame, entity: Entity, current: C, sent: C | None) -> None:
        """Send one PDU. An encoding error is counted, so that one entity's invalid value does not stop the others."""
        try:
            frame.send(self._publisher.build_pdu(frame, entity, current, sent))
        except EncodeError as error:
            message = f"the {type(current).__name__} of entity {entity.id} cannot be sent: {error}"
            frame.stats.count_rejected("bad_emission", message)


def _find_local_entities_with(world: World, component_type: type) -> list[Entity]:
    """Return the local entities that have a component of `component_type`."""
    if len(world.local) <= len(world.remote):  # an esper query would also visit the remote entities that have one
        return [
            entity
            for entity in world.local.entities
            if esper.try_component(entity.esper_id, component_type) is not None
        ]
    return [state.entity for _, (_, state) in esper.get_components(component_type, State) if state.entity.local]
