"""Extrapolation of Entity State PDUs to a later time."""

import numpy as np

from disworld.protocol import ArticulatedPart, EntityStatePdu, decode, encode
from disworld.protocol.bulk.rewriter import extrapolate_states
from disworld.protocol.bulk.states import entity_states


def test_only_the_parts_that_have_rates_move():
    def build_parts(*values):
        return [ArticulatedPart(parameter_type=4107 + index, value=value) for index, value in enumerate(values)]

    sent = [build_parts(1), [], build_parts(1, 0.25), build_parts(1, 0), build_parts(2, -0.5)]
    states = entity_states([encode(EntityStatePdu(variable_parameters=parts)) for parts in sent])
    extrapolated = extrapolate_states(states, np.full(5, 2.0), np.zeros(5)).to_payloads()
    expected = [build_parts(1), [], build_parts(1.5, 0.25), build_parts(1, 0), build_parts(1, -0.5)]
    assert [pdu.variable_parameters for pdu in decode(b"".join(extrapolated))] == expected
