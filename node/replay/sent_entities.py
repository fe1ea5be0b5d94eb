"""The entities that a replay has sent, which it deactivates if it detects a live exercise."""

from contextlib import closing
from itertools import islice

import numpy as np

from ...components import Settings
from ...protocol.appearance import DEACTIVATED
from ...protocol.bulk.datagrams import Datagrams
from ...protocol.bulk.keys import compute_entity_keys
from ...protocol.bulk.splitting import read_pdu_type_numbers
from ...protocol.bulk.states import DTYPES_BY_PDU_TYPE, UPDATE_PDU_TYPE, EntityStates
from ...protocol.timestamps import to_timestamp
from .capture_state import PDU_PREFIX_DTYPE, CaptureState
from .timeouts import EntityTimeouts

_NO_TIMEOUT_S = 1e9


class SentEntities:
    """Keeps the last Entity State and Entity State Update of each entity, up to twice `settings.max_entities`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last_reports: dict[int, tuple[float, bytes]] = {}  # by entity key and PDU type

    def add_pdus(self, pdus: Datagrams) -> None:
        """Add single `pdus` that have been sent, whose times are the times of sending."""
        pdus = pdus.select(np.isin(read_pdu_type_numbers(pdus), list(DTYPES_BY_PDU_TYPE)))
        prefixes = pdus.read_records(PDU_PREFIX_DTYPE)
        keys = compute_entity_keys(prefixes) << 1 | (prefixes["pdu_type"] == UPDATE_PDU_TYPE)
        reports = zip(pdus.times.tolist(), pdus.to_payloads(), strict=True)
        self._last_reports.update(zip(keys.tolist(), reports, strict=True))
        if len(self._last_reports) > 2 * self._settings.max_entities:
            for key in list(islice(self._last_reports, len(self._last_reports) // 2)):
                del self._last_reports[key]

    def create_deactivations(self, now: float) -> EntityStates:
        """Return a deactivated state, dead-reckoned to `now`, for each entity that a receiver may still have."""
        reports = sorted(self._last_reports.values())
        pdus = Datagrams.from_payloads([payload for _, payload in reports], [min(time, now) for time, _ in reports])
        timeouts = EntityTimeouts(Settings(timeout=_NO_TIMEOUT_S, rest_timeout=_NO_TIMEOUT_S))
        with closing(CaptureState(timeouts)) as state:
            state.add_pdus(pdus)
            ages_s = now - state.get_last_reports(now).times
            states = state.compute_states(now)
        # Each timestamp continues the entity's own, which a verbatim replay has not rewritten.
        timestamps = np.fromiter(map(to_timestamp, (states.timestamp_s + ages_s).tolist()), np.uint32, len(states))
        records = states.records.copy()
        records["timestamp"] = timestamps | (states.timestamp & 1)
        records["appearance"] |= DEACTIVATED
        max_age_s = max(self._settings.timeout, self._settings.timeout_at_rest)
        return EntityStates(records, states.parts, states.times).select_by_mask(ages_s <= max_age_s)
