"""The receiver's rules for entity lifetimes (timeout, deactivation, out-of-order PDUs), for batches of a capture.

A report is an Entity State or Entity State Update PDU. Export, replay and view all pass reports through
`LifetimeTracker`, so they agree on when an entity exists, however the capture is divided into batches or frames.
"""

from typing import Any, NamedTuple

import numpy as np

from ...protocol import DecodeError
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array, Floats, Rows
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.record_cache import RecordCache
from ...protocol.bulk.splitting import read_pdu_type_numbers
from ...protocol.bulk.state_updates import MergedStateReader
from ...protocol.bulk.states import UPDATE_PDU_TYPE, EntityStates
from ...systems.remote_entities.ordering import is_out_of_order
from .timeouts import EntityTimeouts

_REPORT_DTYPE = np.dtype(
    [("time", "f8"), ("timestamp_s", "f8"), ("expiry_time", "f8"), ("is_transferred", "?")], align=True
)


class _Report(NamedTuple):
    """The fields of `_REPORT_DTYPE`, as Python scalars or as columns."""

    time: Any
    timestamp_s: Any
    expiry_time: Any
    is_transferred: Any


_NO_REPORT = _Report(-np.inf, 0.0, -np.inf, is_transferred=False)


class AcceptedReports(NamedTuple):
    """The reports of a batch that a receiver applies."""

    states: EntityStates  # with each Entity State Update merged into a complete state
    pdu_indices: Rows
    expiry_times: Floats  # when each entity times out unless it sends again; -inf for a deactivation
    overtaken_indices: Rows  # the out-of-order PDUs, dropped because a newer report arrived before them


class LifetimeTracker:
    """Tracks each entity from an Entity State until its deactivation or timeout.

    A report is dropped if it is out of order, has non-finite numbers, or is an update of an entity that is not alive.
    """

    def __init__(self, timeouts: EntityTimeouts) -> None:
        self.non_finite_count = 0
        self._timeouts = timeouts
        capacity = max(timeouts.settings.max_entities, 1)
        self._state_reader = MergedStateReader(capacity)
        self._last_accepted = RecordCache(_REPORT_DTYPE, capacity)

    def accept_reports(self, pdus: Datagrams, errors: list[DecodeError]) -> AcceptedReports:
        """Return the accepted reports among the next single `pdus`, and append decode errors to `errors`."""
        states, pdu_indices = self._state_reader.read_states(pdus, errors)
        is_finite = states.is_finite()
        self.non_finite_count += int(np.count_nonzero(~is_finite))
        states = states.select_by_mask(is_finite)
        pdu_indices = pdu_indices[is_finite]

        expiry_times = states.times + self._timeouts.get_timeouts(states.key, states.is_stationary)
        expiry_times[states.appearance & DEACTIVATED != 0] = -np.inf
        reports = np.zeros(len(states), _REPORT_DTYPE)
        reports["time"] = states.times
        reports["timestamp_s"] = states.timestamp_s
        reports["expiry_time"] = expiry_times
        reports["is_transferred"] = states.is_transferred
        is_update = read_pdu_type_numbers(pdus)[pdu_indices] == UPDATE_PDU_TYPE
        is_overtaken, is_orphan = self._classify_reports(states.key, reports, is_update)
        is_accepted = ~(is_overtaken | is_orphan)
        return AcceptedReports(
            states.select_by_mask(is_accepted),
            pdu_indices[is_accepted],
            expiry_times[is_accepted],
            pdu_indices[is_overtaken],
        )

    def _classify_reports(self, keys: Array, reports: Array, is_update: Array) -> tuple[Array, Array]:
        """Return masks of the out-of-order reports, and of the updates of an entity that is not alive."""
        previous, is_known = self._last_accepted.swap_records(keys, reports)
        columns = _get_columns(reports)
        previous_columns = _get_columns(previous)
        is_overtaken = is_known & _is_overtaken(columns, previous_columns)
        is_orphan = is_update & (~is_known | _is_expired(columns, previous_columns))
        is_dropped = is_overtaken | is_orphan
        if not is_dropped.any():
            return is_overtaken, is_orphan

        # The next report must not be compared with a dropped one, so these entities are classified report by report.
        indices = np.isin(keys, keys[is_dropped]).nonzero()[0]
        last_accepted: dict[int, _Report] = {}
        rows = map(_Report._make, reports[indices].tolist())
        for index, key, report in zip(indices.tolist(), keys[indices].tolist(), rows, strict=True):
            if key not in last_accepted:
                last_accepted[key] = _Report._make(previous.item(index)) if is_known[index] else _NO_REPORT
            last = last_accepted[key]
            is_overtaken[index] = _is_overtaken(report, last)
            is_orphan[index] = is_update[index] and _is_expired(report, last)
            if not (is_overtaken[index] or is_orphan[index]):
                last_accepted[key] = report
        self._last_accepted.update(np.array(list(last_accepted)), np.array(list(last_accepted.values()), _REPORT_DTYPE))
        return is_overtaken, is_orphan


def _get_columns(reports: Array) -> _Report:
    return _Report._make(reports[name] for name in _Report._fields)


def _is_expired(report: _Report, last: _Report) -> Any:
    return report.time > last.expiry_time


def _is_overtaken(report: _Report, last: _Report) -> Any:
    """Return whether `report` is older than `last`, for scalars or columns. A new owner has a different clock."""
    has_same_clock = (report.is_transferred == last.is_transferred) | _is_expired(report, last)
    return has_same_clock & is_out_of_order(report.timestamp_s, last.timestamp_s, report.time - last.time)
