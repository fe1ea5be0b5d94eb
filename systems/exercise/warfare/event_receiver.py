"""Validation and duplicate filtering of received Fire and Detonation PDUs.

The PDUs are filtered as arrays, and decoded only if a system reads their events.
"""

from collections.abc import Iterator
from functools import cache
from itertools import repeat

import numpy as np
from msgspec.structs import replace

from ....components import Frame
from ....components.exercise.warfare import IMPACT_RESULTS, Detonated, Fired
from ....protocol import DetonationPdu, EntityId, FirePdu, wire_dtype
from ....protocol.arrays import Array, Rows
from ....protocol.bulk.datagrams import Datagrams, as_bytes
from ....protocol.bulk.states import MAX_MAGNITUDE
from ....protocol.spatial.vectors import norm
from ....protocol.wire import ZERO
from ...common.entity_queries import extract_entity_keys, to_vector
from ...common.ttl_cache import TtlCache

EVENT_DUPLICATE_WINDOW_S = 10.0
MAX_FLIGHT_S = 900.0
_DTYPES = {pdu_class.pdu_type: wire_dtype(pdu_class) for pdu_class in (FirePdu, DetonationPdu)}
# The event id alone is no identity: some senders never set it, and others share it among the bursts of one shot.
_IDENTITY_FIELDS = ["pdu_type", "exercise", "timestamp", "firing_id", "target_id", "event_id", "location_ecef_m"]


class WarfareEventReceiver:
    """Emits one `Fired` or `Detonated` event for each distinct, valid Fire or Detonation PDU that is received."""

    def __init__(self) -> None:
        self._emitted = TtlCache[bool](EVENT_DUPLICATE_WINDOW_S)  # by identity hash
        self._fires = TtlCache[bytes](MAX_FLIGHT_S)  # encoded Fire PDUs, by event key
        self._sent: dict[int, list[bytes]] = {}  # by PDU type

    def expect_echo(self, payload: bytes, pdu_type: int) -> None:
        """Record a PDU that this node has sent, so that its echo from the network is filtered as a duplicate."""
        self._sent.setdefault(pdu_type, []).append(payload)

    def emit_received_events(self, frame: Frame) -> None:
        """Emit the events for the Fire and Detonation PDUs in the inbox of `frame`."""
        while self._sent:
            pdu_type, payloads = self._sent.popitem()
            records = Datagrams.from_payloads(payloads).read_records(_DTYPES[pdu_type])
            self._emitted.put_many(zip(hash_event_identities(records), repeat(True)), frame.now)
        if frame.inbox.is_empty:
            return
        if frame.inbox.get_encoded_pdus(FirePdu.pdu_type).size:
            self._emit_fires(frame)
        if frame.inbox.get_encoded_pdus(DetonationPdu.pdu_type).size:
            self._emit_detonations(frame)

    def _emit_fires(self, frame: Frame) -> None:
        inbox = frame.inbox
        encoded_pdus = inbox.get_encoded_pdus(FirePdu.pdu_type)
        records = encoded_pdus.read_records(_DTYPES[FirePdu.pdu_type])
        new_rows = self._select_new_rows(frame, records, _find_invalid_rows(records))
        if not new_rows:
            return
        rows = np.array(new_rows)
        event_keys = extract_entity_keys(records, "event_id")[rows].tolist()
        self._fires.put_many(zip(event_keys, encoded_pdus.select(rows).to_payloads(), strict=True), frame.now)

        def build_events() -> Iterator[Fired]:
            pdus = inbox.get_pdus(FirePdu)
            return map(Fired, [pdus[row] for row in new_rows])

        frame.emit_many(Fired, build_events)

    def _emit_detonations(self, frame: Frame) -> None:
        inbox = frame.inbox
        records = inbox.get_encoded_pdus(DetonationPdu.pdu_type).read_records(_DTYPES[DetonationPdu.pdu_type])
        corrected_pdus = {}
        invalid_rows = []
        for row in _find_invalid_rows(records):
            pdu = _substitute_target_location(frame, inbox.get_pdus(DetonationPdu)[row])
            if pdu:
                corrected_pdus[row] = pdu
            else:
                invalid_rows.append(row)
        new_rows = self._select_new_rows(frame, records, invalid_rows)
        if not new_rows:
            return
        fires = self._fires.get_many(extract_entity_keys(records, "event_id").take(new_rows).tolist(), frame.now)

        def build_events() -> Iterator[Detonated]:
            pdus = inbox.get_pdus(DetonationPdu)
            return map(Detonated, [corrected_pdus.get(row) or pdus[row] for row in new_rows], fires)

        frame.emit_many(Detonated, build_events)

    def _select_new_rows(self, frame: Frame, records: Array, invalid_rows: list[int]) -> list[int]:
        """Return the rows of `records` that are neither invalid nor duplicates, and record them as emitted."""
        identities_by_row = dict(enumerate(hash_event_identities(records)))
        for row in invalid_rows:
            sender = EntityId(*records["firing_id"][row].tolist())
            message = f"entity {sender} sent a Fire or Detonation whose location or velocity is NaN or out of range"
            frame.stats.count_rejected("not_finite", message)
            del identities_by_row[row]
        emitted_flags = self._emitted.get_many(identities_by_row.values(), frame.now)
        new_rows_by_identity: dict[int, int] = {}
        for (row, identity), was_emitted in zip(identities_by_row.items(), emitted_flags, strict=True):
            if not was_emitted:
                new_rows_by_identity.setdefault(identity, row)
        frame.stats.count_ignored("duplicate", len(identities_by_row) - len(new_rows_by_identity))
        self._emitted.put_many(zip(new_rows_by_identity, repeat(True)), frame.now)
        return list(new_rows_by_identity.values())


def hash_event_identities(records: Array) -> list[int]:
    """Return a hash of the `_IDENTITY_FIELDS` of each record. The timestamp counts only if the event number is 0."""
    copies = as_bytes(records).copy().view(records.dtype)
    copies["timestamp"] *= copies["event_id"][:, 2] == 0
    identity_bytes = copies.view(np.uint8).reshape(len(copies), -1).take(_get_identity_offsets(copies.dtype), axis=1)
    return list(map(hash, identity_bytes.view(f"V{identity_bytes.shape[1]}").ravel().tolist()))


@cache
def _get_identity_offsets(record_dtype: np.dtype[np.void]) -> Rows:
    """Return the offset in a record of every byte of the `_IDENTITY_FIELDS`."""
    offsets = []
    for name, field in (record_dtype.fields or {}).items():
        if name in _IDENTITY_FIELDS:
            field_dtype, field_offset = field[:2]
            offsets.append(np.arange(field_dtype.itemsize) + field_offset)
    return np.concatenate(offsets)


def _find_invalid_rows(records: Array) -> list[int]:
    """Return the rows whose location and velocity hold a NaN or exceed `MAX_MAGNITUDE`."""
    with np.errstate(all="ignore"):
        vectors = np.concatenate([records["location_ecef_m"], records["velocity_ecef_mps"]], axis=1).T
        rows: list[int] = (~(norm(vectors) <= MAX_MAGNITUDE)).nonzero()[0].tolist()
    return rows


def _substitute_target_location(frame: Frame, pdu: DetonationPdu) -> DetonationPdu | None:
    """Return `pdu` at its target's location with zero velocity, or None unless it is an impact on a known entity."""
    target = frame.world.get(pdu.target_id, pdu.exercise)
    if target is None or pdu.result not in IMPACT_RESULTS:
        return None
    return replace(pdu, location_ecef_m=to_vector(target.get_location()), velocity_ecef_mps=ZERO)
