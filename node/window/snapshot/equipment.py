"""The emitters, IFF, radios and supplies of one entity, for its card."""

from copy import copy
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ....components import Entity, Frame
from ....components.exercise import Emitters, Iff, Supplies
from ....components.radio import Radio, Radios, RadioState
from ....protocol import EmitterSystem, EntityType, TransmitterPdu, wire_dtype
from ....protocol.bulk.keys import compute_entity_keys
from ....protocol.bulk.record_cache import RecordCache
from ....systems.radio.scanner import MAX_STATIONS, STATION_TIMEOUT_S, TRANSMIT_TIMEOUT_S

_TRANSMITTER_DTYPE = wire_dtype(TransmitterPdu)
_RADIO_DTYPE = np.dtype([("key", "i8"), ("time_s", "f8"), ("frequency_hz", "u8"), ("number", "u2"), ("state", "u1")])
_MAX_RADIOS_PER_ENTITY = 64
_MAX_SYSTEMS = 32
# An entity's key and a radio's number have 72 bits, so they are hashed to the 63 bits of a key of the cache.
_HASH_MULTIPLIER = 0x5851F42D4C957F2D
_NON_NEGATIVE_MASK = (1 << 63) - 1


class RadioSnapshot(NamedTuple):
    """A radio, with the `RadioState` of its transmitter."""

    number: int
    frequency_hz: float
    state: int


class StockSnapshot(NamedTuple):
    """The amount of one type of supply. `capacity` is None if there is no limit."""

    supply_type: EntityType
    amount: float
    capacity: float | None


class EquipmentSnapshot(NamedTuple):
    """Copies of the components of entity `key`. Only a local entity has a `stock`."""

    key: int
    emitters: list[EmitterSystem]
    iff: Iff | None
    radios: list[RadioSnapshot]
    stock: list[StockSnapshot]
    capabilities: int


class EquipmentTracker:
    """Keeps the last Transmitter PDU of each remote radio in arrays, outside the world."""

    def __init__(self) -> None:
        self._radios = RecordCache(_RADIO_DTYPE, 5 * MAX_STATIONS)

    def record_frame(self, frame: Frame) -> None:
        """Store the Transmitter PDUs of `frame`, without decoding them to objects."""
        pdus = frame.inbox.get_encoded_pdus(TransmitterPdu.pdu_type)
        if not pdus.size:
            return
        fields = pdus.read_records(_TRANSMITTER_DTYPE)
        radios = np.empty(pdus.size, _RADIO_DTYPE)
        radios["key"] = compute_entity_keys(fields, "reference_id")
        radios["time_s"] = frame.now
        radios["frequency_hz"] = fields["frequency_hz"]
        radios["number"] = fields["radio_number"]
        radios["state"] = fields["transmit_state"]
        self._radios.update((radios["key"] * _HASH_MULTIPLIER + radios["number"]) & _NON_NEGATIVE_MASK, radios)

    def take_snapshot(self, frame: Frame, key: int | None) -> EquipmentSnapshot | None:
        """Return the equipment of entity `key`, or None if it is not in the world."""
        entity = None if key is None else frame.world.find_entity(key)
        if not entity:
            return None
        emitters = entity.get(Emitters)
        supplies = entity.get(Supplies)
        table = frame.world.local if entity.local else frame.world.remote
        return EquipmentSnapshot(
            entity.key,
            _copy_systems(emitters.systems) if emitters else [],
            copy(entity.get(Iff)),
            _list_local_radios(entity) if entity.local else self._list_remote_radios(entity.key, frame.now),
            _list_stock(supplies) if supplies else [],
            table.get_capabilities(table.get_rows([entity])).item(),
        )

    def _list_remote_radios(self, key: int, now_s: float) -> list[RadioSnapshot]:
        records = self._radios.records
        records = records[records["key"] == key]
        records = np.sort(records[records["time_s"] > now_s - STATION_TIMEOUT_S], order="number")
        is_silent = (records["state"] == RadioState.ACTIVE) & (records["time_s"] < now_s - TRANSMIT_TIMEOUT_S)
        records["state"][is_silent] = RadioState.IDLE
        rows = records[["number", "frequency_hz", "state"]][:_MAX_RADIOS_PER_ENTITY].tolist()
        return list(map(RadioSnapshot._make, rows))


def _copy_systems(systems: list[EmitterSystem]) -> list[EmitterSystem]:
    return [replace(system, beams=list(map(copy, system.beams))) for system in systems[:_MAX_SYSTEMS]]


def _list_stock(supplies: Supplies) -> list[StockSnapshot]:
    return [StockSnapshot(kind, amount, supplies.capacity.get(kind)) for kind, amount in supplies.stock.items()]


def _list_local_radios(entity: Entity) -> list[RadioSnapshot]:
    radios = [*filter(None, [entity.get(Radio)]), *(entity.get(Radios) or ())]
    return [RadioSnapshot(number, radio.frequency_hz, radio.transmitter) for number, radio in enumerate(radios, 1)]
