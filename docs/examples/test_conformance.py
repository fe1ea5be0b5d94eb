"""A conformance test for a simulator that runs on this machine, on port 3000. Run it with pytest."""

from itertools import pairwise

import pytest

from disworld.components import State
from disworld.protocol import AcknowledgePdu, EntityId, EntityStatePdu, StartResumePdu, StopFreezePdu


@pytest.fixture
def entity(dis_probe):
    """One of the simulator's entities."""
    return dis_probe.expect_entity(timeout_s=10)


def test_entity_is_on_the_earth(entity):
    assert -11_000 < entity[State].alt_msl_m < 100_000


def test_heartbeats_are_on_time_and_well_formed(dis_probe, entity):
    for _ in range(3):
        dis_probe.expect_pdu(EntityStatePdu, entity_id=entity.id)
    arrivals = [arrival for arrival in dis_probe.get_arrivals(EntityStatePdu) if arrival.pdu.entity_id == entity.id]
    assert max(later.time_s - earlier.time_s for earlier, later in pairwise(arrivals)) < 5.5
    dis_probe.expect_no_errors()


def test_stop_and_start_are_acknowledged_and_obeyed(dis_probe, entity):
    application_id = EntityId(entity.id.site, entity.id.application, 65535)
    dis_probe.send(StopFreezePdu(receiving_id=application_id, request_id=1))
    dis_probe.expect_pdu(AcknowledgePdu, request_id=1, timeout_s=2)
    dis_probe.expect_entity(entity.id, frozen=True)

    dis_probe.send(StartResumePdu(receiving_id=application_id, request_id=2))
    dis_probe.expect_pdu(AcknowledgePdu, request_id=2, timeout_s=2)
    dis_probe.expect_entity(entity.id, frozen=False)


def test_request_for_another_application_is_ignored(dis_probe, entity):
    other_id = EntityId(entity.id.site, entity.id.application % 65533 + 1, 65535)
    dis_probe.send(StopFreezePdu(receiving_id=other_id, request_id=3))
    dis_probe.expect_no_pdu(AcknowledgePdu, request_id=3, timeout_s=0.5)
