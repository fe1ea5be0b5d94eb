"""The EmissionTracker system: keeps received emissions as components of remote entities, until they time out."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import esper
from msgspec.structs import astuple, replace

from ....components import Column, Entity, Frame, World
from ....components.exercise.emissions import Designator, Emitters, EncodedEmission, Iff
from ....protocol import DesignatorPdu, ElectromagneticEmissionPdu, EmitterBeam, EmitterSystem, IffPdu
from ....protocol.pdus.iff import INTERROGATOR_TYPES
from ...common.entity_queries import is_finite_vector
from ...common.ttl_cache import TtlCache
from ...system import System
from . import transponder
from .caching_decoder import CachingPduDecoder

MAX_TRACKED_SYSTEMS = 100_000
MAX_BEAMS = 32
_CHANGES_ONLY = 1  # a state update indicator
_DEACTIVATED = 1  # a bit of the beam status
_ALL_EMITTERS = 0xFF


class EmissionTracker(System):
    """Maintains the `Emitters`, `Iff` and `Designator` components of remote entities.

    It sends nothing, so a receive-only node can use it.
    """

    def start(self, frame: Frame) -> None:
        """Create the decoders, and the expiry tracking with the node's `timeout` setting."""
        # Each emitter system has its own timeout. Keys and values are ints, which the garbage collector does not visit.
        self._systems = TtlCache[int](frame.settings.timeout, MAX_TRACKED_SYSTEMS, partial(_expire_system, frame.world))
        self._emission_decoder = CachingPduDecoder(
            ElectromagneticEmissionPdu, "emitting_id", "state_update", _to_emission
        )
        self._iff_decoder = CachingPduDecoder(IffPdu, "emitting_id", "system_type", _to_iff)
        self._designator_decoder = CachingPduDecoder(DesignatorPdu, "designating_id", "designated_id", _to_designator)
        self._iffs = _ExpiringComponents(Iff, 2 * frame.settings.timeout)  # its heartbeat interval is doubled
        self._designators = _ExpiringComponents(Designator, frame.settings.timeout)

    def process(self, frame: Frame) -> None:
        """Apply the received Electromagnetic Emission, IFF and Designator PDUs, and remove what has timed out."""
        if not frame.inbox.is_empty:
            self._apply_received_pdus(frame)
        self._systems.evict_expired(frame.now)
        self._iffs.remove_expired(frame)
        self._designators.remove_expired(frame)

    def _apply_received_pdus(self, frame: Frame) -> None:
        system_keys = []
        for entity, emission in self._emission_decoder.decode_received(frame):
            _apply_emission(entity, emission)
            for number in emission.system_numbers:
                system_keys.append(entity.key << 8 | number)
        self._systems.put_many(zip(system_keys, system_keys, strict=True), frame.now)
        self._iffs.store_components(frame, self._iff_decoder.decode_received(frame))
        self._designators.store_components(frame, self._designator_decoder.decode_received(frame))


def _to_emission(pdu: ElectromagneticEmissionPdu, payload: bytes) -> EncodedEmission:
    system_numbers = bytes([system.number for system in pdu.systems])
    are_all_systems_on = bool(pdu.systems) and _merge_systems((), pdu) == pdu.systems
    return EncodedEmission(payload, system_numbers, are_all_systems_on, pdu.state_update == _CHANGES_ONLY)


def _apply_emission(entity: Entity, emission: EncodedEmission) -> None:
    emitters = esper.try_component(entity.esper_id, Emitters)
    if emitters is None:
        systems = emission if emission.are_all_systems_on else _merge_systems((), emission.decode_pdu())
        if systems:
            esper.add_component(entity.esper_id, Emitters(systems))
    elif isinstance(emitters.stored_systems, EncodedEmission) and _can_replace(emission, emitters.stored_systems):
        emitters.stored_systems = emission
    else:
        _store_systems(entity, emitters, _merge_systems(emitters.systems, emission.decode_pdu()))


def _can_replace(new: EncodedEmission, old: EncodedEmission) -> bool:
    """Return whether `new` supersedes all of `old`, so that neither needs to be decoded and merged."""
    return new is old or (
        new.are_all_systems_on and not new.has_changes_only and new.system_numbers == old.system_numbers
    )


def _merge_systems(systems: Iterable[EmitterSystem], pdu: ElectromagneticEmissionPdu) -> list[EmitterSystem]:
    """Return `systems` updated by `pdu`. A system with no active beam is removed."""
    systems_by_number = {system.number: system for system in systems}
    for system in pdu.systems:
        previous_system = (
            systems_by_number.get(system.number) if pdu.state_update == _CHANGES_ONLY and system.beams else None
        )
        beams = _merge_active_beams(system, previous_system)
        if beams:
            systems_by_number[system.number] = system if beams == system.beams else replace(system, beams=beams)
        elif system.number == _ALL_EMITTERS:
            systems_by_number.clear()
        else:
            systems_by_number.pop(system.number, None)
    return list(systems_by_number.values())


def _merge_active_beams(system: EmitterSystem, previous_system: EmitterSystem | None) -> list[EmitterBeam]:
    """Return the active, valid beams of `system`, merged over those of the `previous_system` that it amends."""
    previous_beams = previous_system.beams if previous_system else []
    beams_by_number = {beam.number: beam for beam in previous_beams + system.beams}
    active_beams = [
        beam
        for beam in beams_by_number.values()
        if not beam.beam_status & _DEACTIVATED and is_finite_vector(astuple(beam.sweep) + system.location_on_entity_m)
    ]
    return active_beams[:MAX_BEAMS]


def _store_systems(entity: Entity, emitters: Emitters, systems: list[EmitterSystem]) -> None:
    if not systems:
        entity.discard(Emitters)
    elif systems != emitters.systems:
        emitters.systems = systems


def _expire_system(world: World, system_key: int) -> None:
    """Remove the emitter system whose `system_key` is its entity's key, followed by 8 bits of system number."""
    entity = world.remote.find_entity(system_key >> 8)
    emitters = entity.get(Emitters) if entity else None
    if entity and emitters:
        system_number = system_key & 0xFF
        _store_systems(entity, emitters, [system for system in emitters.systems if system.number != system_number])


def _to_iff(pdu: IffPdu, payload: bytes) -> Iff | None:
    return None if pdu.system_type in INTERROGATOR_TYPES else transponder.from_pdu(pdu)


def _to_designator(pdu: DesignatorPdu, payload: bytes) -> Designator:
    is_lasing = pdu.power_w > 0 and is_finite_vector(pdu.spot_ecef_m + pdu.spot_on_target_m)
    return Designator(
        target_id=pdu.designated_id,
        spot_ecef_m=pdu.spot_ecef_m,
        spot_on_target_m=pdu.spot_on_target_m,
        code=pdu.code,
        power_w=pdu.power_w if is_lasing else 0.0,
        wavelength_um=pdu.wavelength_um,
    )


class _ExpiringComponents:
    """Stores one type of component on remote entities, and removes each `timeout_s` after its last PDU."""

    def __init__(self, component_type: type, timeout_s: float) -> None:
        self._component_type = component_type
        self._timeout_s = timeout_s
        self._expires_at = Column(fill=math.inf)
        self._next_expiry_at = math.inf  # no component expires before this time

    def store_components(self, frame: Frame, received: Sequence[tuple[Entity, Iff | Designator]]) -> None:
        """Store the `received` components, and restart their timeouts. Zero power removes a designator."""
        if not received:
            return
        remote = frame.world.remote
        component_type = self._component_type
        for entity, component in received:
            if type(component) is Designator and not component.power_w:
                entity.discard(component_type)
            elif esper.try_component(entity.esper_id, component_type) != component:
                esper.add_component(entity.esper_id, replace(component))
        rows = remote.get_rows([entity for entity, _ in received])
        remote[self._expires_at][rows] = frame.now + self._timeout_s
        self._next_expiry_at = min(self._next_expiry_at, frame.now + self._timeout_s)

    def remove_expired(self, frame: Frame) -> None:
        """Remove the components that have timed out."""
        if frame.now >= self._next_expiry_at:
            remote = frame.world.remote
            expires_at = remote[self._expires_at]
            for row in (expires_at <= frame.now).nonzero()[0].tolist():
                remote.entities[row].discard(self._component_type)
                expires_at[row] = math.inf
            self._next_expiry_at = expires_at.min(initial=math.inf)
