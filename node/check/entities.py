"""Tracks the last state of every entity, and passes each new state to the checks of entity behaviour."""

import numpy as np

from ...components import Settings
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array
from ...protocol.bulk.datagrams import Datagrams, select_records
from ...protocol.bulk.record_cache import RecordCache
from ...protocol.bulk.state_updates import MergedStateReader
from ...protocol.bulk.states import EntityStates
from .deactivation import DeactivationCheck
from .finding_types import FindingType
from .motion import MotionChecks
from .ownership import OwnershipCheck
from .sea_level import SeaLevelCheck
from .senders import PduOrigins, SenderRegistry
from .state_pairs import OBSERVATION_DTYPE, StatePairs, to_entity_states
from .timing import SIMULTANEOUS_WITHIN_S, TimingCheck
from .values import check_values


class EntityChecks:
    """Runs the checks of values, deactivation, sea level, ownership, timing and motion."""

    def __init__(self, senders: SenderRegistry, settings: Settings) -> None:
        self.last_states = RecordCache(OBSERVATION_DTYPE, settings.max_entities)
        self.ownership = OwnershipCheck(senders, settings)
        self._senders = senders
        self._state_reader = MergedStateReader(settings.max_entities)
        self._timing = TimingCheck(senders, settings)
        self._motion = MotionChecks(senders, settings)
        self._deactivation = DeactivationCheck(senders, settings)
        self._sea_level = SeaLevelCheck(senders, settings)

    def check_pdus(self, pdus: Datagrams, origins: PduOrigins, *, has_times: bool) -> None:
        """Check a batch of Entity State and Entity State Update PDUs.

        If `has_times` is false, as for a capture without times, the checks that depend on time are skipped.
        """
        states, rows = self._state_reader.read_states(pdus, [])
        origins = origins.select(rows)
        with np.errstate(all="ignore"):  # fields that a state's algorithm does not use may hold any value
            usable_mask = check_values(states, origins, self._senders)
            sources = select_records(pdus.get_metadata(), rows)["source"]
            observations = _build_observations(states, sources, origins)
            previous_observations, is_known = self.last_states.swap_records(states.key, observations, usable_mask)
            pairs = StatePairs(observations, previous_observations)
            was_active = is_known & (pairs.previous.appearance & DEACTIVATED == 0)
            self._deactivation.check_states(states, origins, was_active)
            self._sea_level.check_states(states, origins, usable_mask)
            is_comparable = was_active & usable_mask
            if is_comparable.any():
                self._check_pairs(pairs.select(is_comparable), has_times)

    def report_findings(self, end_s: float) -> Array:
        """Add the final findings, and return the keys of the entities that are still active at `end_s`."""
        self._deactivation.report_findings()
        self._sea_level.report_findings()
        observations = self.last_states.records
        states = to_entity_states(observations)
        self._timing.report_findings(states, PduOrigins(observations["sender"], observations["packet"]), end_s)
        is_active = (states.appearance & DEACTIVATED == 0) & ~self._timing.is_timed_out(states, end_s)
        active_keys: Array = self.last_states.keys[is_active]
        return active_keys

    def _check_pairs(self, pairs: StatePairs, has_times: bool) -> None:
        is_same_sender = self.ownership.check_pairs(pairs)
        if not has_times:
            return
        is_simultaneous = pairs.arrival_interval_s <= SIMULTANEOUS_WITHIN_S
        is_second_route = is_same_sender & pairs.has_source_changed
        is_repeated = pairs.is_identical & (is_simultaneous | is_second_route)
        self._senders.add_findings(FindingType.REPEATED, pairs.origins, is_repeated, pairs.describe_row)
        pairs = pairs.select(is_same_sender & ~is_repeated)
        self._timing.check_pairs(pairs)
        self._motion.check_pairs(pairs)


def _build_observations(states: EntityStates, sources: Array, origins: PduOrigins) -> Array:
    """Return an array of `OBSERVATION_DTYPE` with one row for each state."""
    observations = np.zeros(len(states), OBSERVATION_DTYPE)
    observations["record"] = states.records.view(OBSERVATION_DTYPE["record"])
    observations["time"] = states.times
    observations["source"] = sources
    observations["sender"] = origins.sender
    observations["packet"] = origins.packet
    rows_with_parts = states.parts.astype(bool).nonzero()[0]
    if len(rows_with_parts):
        observations["parts"][rows_with_parts] = list(map(hash, states.parts[rows_with_parts]))
    return observations
