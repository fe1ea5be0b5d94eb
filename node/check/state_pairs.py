"""Pairs each state of an entity with its previous state, for the checks of timing, motion and ownership."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.bulk.datagrams import ADDRESS_DTYPE, select_records
from ...protocol.bulk.keys import unpack_entity_id
from ...protocol.bulk.states import ENTITY_STATE_DTYPE, EntityStates, compare_records
from ...protocol.timestamps import wrap_to_half_hour
from .senders import PduOrigins

OBSERVATION_DTYPE = np.dtype(
    [
        ("record", f"V{ENTITY_STATE_DTYPE.itemsize}"),
        ("parts", "i8"),
        ("time", "f8"),
        ("source", ADDRESS_DTYPE),
        ("sender", "i8"),
        ("packet", "i8"),
    ]
)
"""An Entity State record, with a hash of its variable parameters, its arrival time and its origin."""

_MAX_TIME_RESOLUTION_S = 1.0  # some recorders keep whole seconds


def to_entity_states(observations: Array) -> EntityStates:
    """View an array of `OBSERVATION_DTYPE` as states, whose `parts` are hashes."""
    return EntityStates(observations["record"].view(ENTITY_STATE_DTYPE), observations["parts"], observations["time"])


def describe_entity(states: EntityStates, row: int) -> str:
    """Return "entity SITE:APPLICATION:NUMBER" for the state at `row`."""
    return f"entity {unpack_entity_id(states.key.item(row))}"


class StatePairs:
    """Two arrays of `OBSERVATION_DTYPE`, in which each row has consecutive states of one entity."""

    def __init__(self, observations: Array, previous_observations: Array) -> None:
        self.observations = observations
        self.previous_observations = previous_observations
        self.current = to_entity_states(observations)
        self.previous = to_entity_states(previous_observations)
        self.origins = PduOrigins(observations["sender"], observations["packet"])
        self.arrival_interval_s: Floats = self.current.times - self.previous.times

    def select(self, mask: Array) -> StatePairs:
        """Return the pairs for which `mask` is true."""
        if mask.all():
            return self
        return StatePairs(select_records(self.observations, mask), select_records(self.previous_observations, mask))

    def describe_row(self, row: int) -> str:
        """Return the name of the entity at `row`, for a finding's example."""
        return describe_entity(self.current, row)

    @cached_property
    def is_identical(self) -> Array:
        """A mask of the pairs whose records and variable parameters are equal."""
        has_same_parts: Array = self.current.parts == self.previous.parts
        return compare_records(self.current.records, self.previous.records) & has_same_parts

    @cached_property
    def has_host_changed(self) -> Array:
        """A mask of the pairs whose source hosts differ."""
        current = self.observations["source"]
        previous = self.previous_observations["source"]
        mask: Array = (current["high"] != previous["high"]) | (current["low"] != previous["low"])
        return mask

    @cached_property
    def has_source_changed(self) -> Array:
        """A mask of the pairs whose source hosts or ports differ."""
        has_port_changed: Array = self.observations["source"]["port"] != self.previous_observations["source"]["port"]
        return self.has_host_changed | has_port_changed

    @cached_property
    def timestamp_interval_s(self) -> Floats:
        """The interval between the timestamps. They wrap hourly, so this is the value nearest the arrival interval."""
        difference_s = self.current.timestamp_s - self.previous.timestamp_s - self.arrival_interval_s
        return self.arrival_interval_s + wrap_to_half_hour(difference_s)

    @cached_property
    def has_consistent_timestamps(self) -> Array:
        """A mask of the pairs whose timestamps advance, and agree with the arrival times."""
        difference_s = np.abs(self.timestamp_interval_s - self.arrival_interval_s)
        return (self.timestamp_interval_s > 0) & (difference_s <= _MAX_TIME_RESOLUTION_S)

    @cached_property
    def best_interval_s(self) -> Floats:
        """The timestamp interval where the timestamps are consistent, and otherwise the arrival interval."""
        return np.where(self.has_consistent_timestamps, self.timestamp_interval_s, self.arrival_interval_s)

    @cached_property
    def displacement_m(self) -> Floats:
        """The change in ECEF location, with shape (3, n)."""
        return self.current.kinematics.location_ecef_m - self.previous.kinematics.location_ecef_m
