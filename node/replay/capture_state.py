"""The state of a capture at a time: its entities, and the emissions, radios and other PDUs that have a heartbeat."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...components import EntityLeft, Transport
from ...protocol import (
    AggregateStatePdu,
    DecodeError,
    DesignatorPdu,
    ElectromagneticEmissionPdu,
    IffPdu,
    PduTypes,
    ReceiverPdu,
    SeesPdu,
    TransmitterPdu,
    UnderwaterAcousticPdu,
)
from ...protocol.arrays import Array, Rows
from ...protocol.bulk.datagrams import NO_DATAGRAMS, Datagrams
from ...protocol.bulk.keys import compute_entity_keys
from ...protocol.bulk.rewriter import extrapolate_states
from ...protocol.bulk.splitting import read_pdu_type_numbers
from ...protocol.bulk.states import EntityStates
from ...systems.common.ttl_cache import TtlCache
from ..node import Node
from .lifetimes import LifetimeTracker
from .timeouts import EntityTimeouts

# The PDU types that have a heartbeat, besides Entity State, and the fields that identify the subject of each.
_SUBJECT_FIELDS = {
    ElectromagneticEmissionPdu.pdu_type: ("emitting_id",),
    DesignatorPdu.pdu_type: ("designating_id",),
    TransmitterPdu.pdu_type: ("reference_id", "radio_number"),
    ReceiverPdu.pdu_type: ("reference_id", "radio_number"),
    IffPdu.pdu_type: ("emitting_id", "system_type", "system_designator"),
    UnderwaterAcousticPdu.pdu_type: ("emitting_id",),
    SeesPdu.pdu_type: ("entity_id",),
    AggregateStatePdu.pdu_type: ("aggregate_id",),
}
IFF_TIMEOUT_FACTOR = 2  # IFF has twice the heartbeat
_MIN_FRAME_PDUS = 1024  # smaller batches are joined, since each frame has a fixed cost
_MAX_SUBJECTS = 100_000
_MAX_PDUS_PER_SUBJECT = 32

PDU_PREFIX_DTYPE = np.dtype(
    {
        "names": ["exercise", "pdu_type", "timestamp", "entity_id"],
        "formats": ["u1", "u1", ">u4", (">u2", 3)],
        "offsets": [1, 2, 4, 12],
    }
)
"""The leading fields that Entity State, Entity State Update and every other heartbeat PDU share."""


class _QueueTransport(Transport):
    def __init__(self) -> None:
        super().__init__()
        self.queued = NO_DATAGRAMS

    def collect(self, now: float) -> Iterator[Datagrams]:
        due_count = int(self.queued.times.searchsorted(now, "right"))
        if due_count:
            due = self.queued.select(slice(due_count))
            self.queued = self.queued.select(slice(due_count, None))
            yield due.trim_buffer()


class CaptureState:
    """The entities of a capture at a time, as a receiving node has them. Call `close` afterwards.

    A query's time must not precede that of the previous query, or the end of any batch but the latest.
    """

    def __init__(self, timeouts: EntityTimeouts) -> None:
        self.timeout_count = 0
        settings = timeouts.settings
        self._lifetimes = LifetimeTracker(timeouts)
        self._pending_batches: list[Datagrams] = []
        self._transport = _QueueTransport()
        self._node = Node(transport=self._transport, timeout=settings.timeout, rest_timeout=settings.rest_timeout)
        timeouts.apply_to(self._node)

    @property
    def entity_count(self) -> int:
        """The number of entities at the time of the latest query."""
        return len(self._node.world.remote)

    def add_pdus(self, pdus: Datagrams) -> None:
        """Add the next batch of single PDUs, in order of time."""
        if pdus.size:
            self._pending_batches.append(pdus.trim_buffer())
        if sum(batch.size for batch in self._pending_batches) >= _MIN_FRAME_PDUS:
            self._queue_pending_reports()

    def get_last_reports(self, now: float) -> EntityStates:
        """Return the last state of each entity that is alive at `now`, in order of id, with its time of arrival."""
        rows = self._advance_and_sort_rows(now)
        remote = self._node.world.remote
        states = remote.get_last_states(rows)
        return EntityStates(states.records, states.parts, remote.get_received_times()[rows])

    def compute_states(self, now: float, *, min_silence_s: float = 0.0) -> EntityStates:
        """Return the last states that are at least `min_silence_s` old, dead-reckoned to `now`."""
        rows = self._advance_and_sort_rows(now)
        remote = self._node.world.remote
        rows = rows[remote.get_received_times(rows) <= now - min_silence_s]
        states = remote.get_last_states(rows)
        return extrapolate_states(states, now - states.times, np.full(len(rows), now, float))

    def close(self) -> None:
        """Close the internal node."""
        self._node.close()

    def _queue_pending_reports(self) -> None:
        pdus = Datagrams.join(self._pending_batches)
        self._pending_batches = []
        reports = pdus.select(self._lifetimes.accept_reports(pdus, []).pdu_indices)
        if reports.size:
            if self._transport.queued.size:
                self._run_frame(self._transport.queued.times.item(-1))
            self._transport.queued = reports

    def _run_frame(self, now: float) -> None:
        for event in self._node.step(now).events(EntityLeft):
            if event.reason == "timeout":
                self.timeout_count += 1

    def _advance_and_sort_rows(self, now: float) -> Rows:
        """Step the node to `now`, and return the rows of its remote entities in order of key."""
        if self._pending_batches:
            self._queue_pending_reports()
        self._run_frame(now)
        return self._node.world.remote.get_keys().argsort()


def find_heartbeat_pdus(pdus: Datagrams) -> Array:
    """Return a mask of the single `pdus` that belong in a `HeartbeatCache`."""
    return np.isin(read_pdu_type_numbers(pdus), list(_SUBJECT_FIELDS))


class _CachedPdu(NamedTuple):
    time: float
    expiry_time: float
    payload: bytes
    system_numbers: frozenset[int]


class _Subject(NamedTuple):
    key: tuple[object, ...]  # the PDU type, the exercise and the values of the type's `_SUBJECT_FIELDS`
    cached_pdus: list[_CachedPdu]


class HeartbeatCache:
    """The latest heartbeat PDUs of each subject. An emitter may describe its systems in several, which are all kept."""

    def __init__(self, pdu_types: PduTypes, timeouts: EntityTimeouts) -> None:
        self._pdu_types = pdu_types
        self._timeouts = timeouts
        # Each PDU has its own expiry time, so the cache only bounds the number of subjects.
        self._subjects: TtlCache[_Subject] = TtlCache(math.inf, _MAX_SUBJECTS)

    def __len__(self) -> int:
        return len(self._subjects)

    def add_pdus(self, pdus: Datagrams) -> None:
        """Add the next batch of single PDUs, in order of time."""
        pdus = pdus.select(find_heartbeat_pdus(pdus))
        timeouts_s = self._timeouts.get_timeouts(compute_entity_keys(pdus.read_records(PDU_PREFIX_DTYPE)))
        for time, timeout_s, payload in zip(pdus.times.tolist(), timeouts_s.tolist(), pdus.to_payloads(), strict=True):
            with suppress(DecodeError, AttributeError):  # a PDU that is kept as bytes has no fields
                self._store_pdu(time, timeout_s, payload)

    def get_pdus(self, now: float, *, min_silence_s: float = 0.0) -> Datagrams:
        """Return the PDUs that have not timed out at `now`, of the subjects that are silent for `min_silence_s`."""
        payloads: list[bytes] = []
        for key, cached_pdus in self._subjects.get_values():
            cached_pdus[:] = [cached for cached in cached_pdus if cached.expiry_time > now]
            if not cached_pdus:
                self._subjects.pop(key)
            elif cached_pdus[0].time <= now - min_silence_s:
                payloads += (cached.payload for cached in cached_pdus)
        return Datagrams.from_payloads(payloads, now)

    def _store_pdu(self, time: float, timeout_s: float, payload: bytes) -> None:
        pdu = self._pdu_types.decode_one(payload)
        key = (pdu.pdu_type, pdu.exercise, *(getattr(pdu, name) for name in _SUBJECT_FIELDS[pdu.pdu_type]))
        system_numbers = frozenset(system.number for system in getattr(pdu, "systems", ()))
        subject = self._subjects.pop(key)
        cached_pdus = [] if subject is None else subject.cached_pdus
        if not getattr(pdu, "state_update", 0):  # otherwise it lists only changes
            cached_pdus = [cached for cached in cached_pdus if not cached.system_numbers <= system_numbers]
        if isinstance(pdu, IffPdu):
            timeout_s *= IFF_TIMEOUT_FACTOR
        cached_pdus.append(_CachedPdu(time, time + timeout_s, payload, system_numbers))
        self._subjects.put(key, _Subject(key, cached_pdus[-_MAX_PDUS_PER_SUBJECT:]), time)
