"""Accumulates a report from batches of PDUs. It reads no file and no clock, so the PDUs may be live."""

from collections.abc import Iterator

import numpy as np

from ...protocol import DecodeError, DetonationPdu, FirePdu, Pdu, PduTypes, wire_dtype
from ...protocol.arrays import Array, Rows
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.splitting import HEADER_DTYPE, split_datagrams
from ...protocol.bulk.state_updates import DUPLICATE_WINDOW_S
from ...protocol.bulk.states import MAX_MAGNITUDE
from ...protocol.filters import Filter, Sieve, is_plausible_altitude
from ...protocol.spatial import ecef_to_geodetic
from ...systems.exercise.warfare.event_receiver import EVENT_DUPLICATE_WINDOW_S, hash_event_identities
from ..replay.lifetimes import LifetimeTracker
from ..replay.timeouts import EntityTimeouts
from .assembly import assemble_report
from .forces import compute_strength, count_forces
from .lifetimes import LifetimeLog
from .model import ForceCount, Report, StrengthSample, Summary
from .shots import ShotLog
from .timeline import MAX_TIMELINE_EVENTS, TIMELINE_PDU_TYPES, TimelineLog

_WARFARE_DTYPES = {pdu_class.pdu_type: wire_dtype(pdu_class) for pdu_class in (FirePdu, DetonationPdu)}


class ReportAccumulator:
    """Takes datagrams in order of time. Its results can be read between batches, and reading changes nothing.

    Args:
        timeouts: The entities' timeouts, such as `EntityTimeouts(settings)`.
        pdu_filter: Selects what is listed. The other PDUs still give names, results and killers.
        pdu_types: The known PDU types.
        keeps_tracks: Whether to sample the positions that the plot of a report needs.

    Attributes:
        lifetimes, shots, timeline: The records so far. They are internal to this package.
    """

    def __init__(
        self,
        timeouts: EntityTimeouts,
        pdu_filter: Filter | None = None,
        pdu_types: PduTypes | None = None,
        *,
        keeps_tracks: bool = True,
    ) -> None:
        self.now_s = 0.0
        """The time of the results: that of the last datagram. Advance it to apply timeouts while none arrive."""
        self._pdu_types = pdu_types or PduTypes()
        self._sieve = Sieve(pdu_filter or Filter(), self._pdu_types)
        self._tracker = LifetimeTracker(timeouts)
        self.lifetimes = LifetimeLog(keeps_tracks=keeps_tracks)
        self.shots = ShotLog()
        self.timeline = TimelineLog()
        self._recent_warfare = _RecentIdentities(EVENT_DUPLICATE_WINDOW_S)
        self._recent_events = _RecentIdentities(DUPLICATE_WINDOW_S)
        self._exercises: set[int] = set()
        self._pdu_count = 0
        self._malformed_count = 0

    def add_datagrams(self, datagrams: Datagrams) -> None:
        """Add the next batch, whose times are in seconds from the start. Malformed PDUs are counted and skipped."""
        errors: list[DecodeError] = []
        pdus = split_datagrams(datagrams, errors)
        self.now_s = float(datagrams.times.max(initial=self.now_s))
        if pdus.size:
            headers = pdus.read_records(HEADER_DTYPE)
            is_selected = self._sieve.match_pdus(pdus) if self._sieve.filter else np.ones(pdus.size, bool)
            self._pdu_count += int(np.count_nonzero(is_selected))
            self._exercises.update(np.unique(headers["exercise"][is_selected]).tolist())
            accepted = self._tracker.accept_reports(pdus, errors)
            self.lifetimes.add_states(accepted.states, accepted.expiry_times, is_selected[accepted.pdu_indices])
            self._add_warfare(pdus, headers["pdu_type"], is_selected, errors)
            self._add_events(pdus, np.isin(headers["pdu_type"], TIMELINE_PDU_TYPES).nonzero()[0], is_selected, errors)
        self._malformed_count += len(errors)

    def count_forces(self) -> list[ForceCount]:
        """Return the forces and losses by side and type, at far less cost than `build_report`."""
        return count_forces(self.lifetimes, self.now_s)

    def compute_strength(self) -> list[StrengthSample]:
        """Return each side's strength over time, at far less cost than `build_report`."""
        return compute_strength(self.lifetimes, self.now_s)

    def build_report(self, source: str = "", start_utc: float = 0.0) -> Report:
        """Return the report so far. `source` names the traffic, and `start_utc` is time 0 in seconds since 1970."""
        summary = Summary(source, start_utc, self.now_s, self._pdu_count, sorted(self._exercises))
        return assemble_report(summary, self._list_warnings(), self.lifetimes, self.shots, self.timeline)

    def _add_warfare(self, pdus: Datagrams, pdu_types: Array, is_selected: Array, errors: list[DecodeError]) -> None:
        identities = np.zeros(pdus.size, np.int64)
        is_on_earth = np.zeros(pdus.size, bool)
        for pdu_type, dtype in _WARFARE_DTYPES.items():
            rows = (pdu_types == pdu_type).nonzero()[0]
            if len(rows):
                records = pdus.select(rows).read_records(dtype)
                identities[rows] = hash_event_identities(records)
                with np.errstate(all="ignore"):
                    locations = records["location_ecef_m"].T
                    is_in_range = (np.abs(locations) < MAX_MAGNITUDE).all(axis=0)
                    is_on_earth[rows] = is_in_range & is_plausible_altitude(ecef_to_geodetic(locations)[2])
        rows = np.isin(pdu_types, list(_WARFARE_DTYPES)).nonzero()[0]
        for row, time_s, _, pdu in self._decode_pdus(pdus, rows, errors):
            if self._recent_warfare.is_duplicate(identities.item(row), time_s):
                continue
            if isinstance(pdu, FirePdu):
                self.shots.add_fire(time_s, pdu, is_on_earth=is_on_earth.item(row), is_selected=is_selected.item(row))
            elif isinstance(pdu, DetonationPdu):
                self.shots.add_detonation(
                    time_s, pdu, is_on_earth=is_on_earth.item(row), is_selected=is_selected.item(row)
                )

    def _add_events(self, pdus: Datagrams, rows: Rows, is_selected: Array, errors: list[DecodeError]) -> None:
        for row, time_s, payload, pdu in self._decode_pdus(pdus, rows, errors):
            if not self._recent_events.is_duplicate(hash(payload), time_s):
                self.timeline.add_pdu(time_s, pdu, is_selected=is_selected.item(row))

    def _decode_pdus(
        self, pdus: Datagrams, rows: Rows, errors: list[DecodeError]
    ) -> Iterator[tuple[int, float, bytes, Pdu]]:
        """Yield the row, time, bytes and decoded PDU of each of `rows` that is well formed."""
        selected = pdus.select(rows)
        for row, time_s, payload in zip(rows.tolist(), selected.times.tolist(), selected.to_payloads(), strict=True):
            try:
                yield row, time_s, payload, self._pdu_types.decode_one(payload)
            except DecodeError as error:
                errors.append(error.with_traceback(None))

    def _list_warnings(self) -> list[str]:
        advice = "`disworld check` says what is wrong with them"
        counts_by_message = {
            f"bad PDUs left out: {{:,}}; {advice}": self._malformed_count + self._tracker.non_finite_count,
            "entities left out, as all their states are deactivations: {:,}": self.lifetimes.count_never_active(),
            f"events left out of the timeline after {MAX_TIMELINE_EVENTS:,}: {{:,}}": self.timeline.omitted_count,
        }
        warnings = [message.format(count) for message, count in counts_by_message.items() if count]
        if len(self._exercises) > 1:
            warnings.append(f"the totals are of {len(self._exercises)} exercises; --exercise selects one")
        return warnings


class _RecentIdentities:
    """The identities of the PDUs in the last `window_s` seconds. A `TtlCache` is slower for single items."""

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._expiry_times_s: dict[int, float] = {}
        self._next_purge_s = 0.0

    def is_duplicate(self, identity: int, time_s: float) -> bool:
        """Return whether `identity` is recent at `time_s`, and add it if not."""
        if self._expiry_times_s.get(identity, time_s) > time_s:
            return True
        if time_s >= self._next_purge_s:
            self._expiry_times_s = {key: end_s for key, end_s in self._expiry_times_s.items() if end_s > time_s}
            self._next_purge_s = time_s + self._window_s
        self._expiry_times_s[identity] = time_s + self._window_s
        return False
