"""The byte of an attached part that is a change counter before version 7, and the detached indicator from then on."""

import struct

import pytest

from disworld.components import State
from disworld.components.ownership import convert_to_local
from disworld.protocol import AttachedPart, PduTypes, decode, encode
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.protocol.bulk.version_conversion import convert_pdus
from tests.support.nodes import NodeHarness, build_entity_state

MISSILE = "2.1.225.1.2.0.0"


def build_armed_state(version, indicator):
    part = struct.pack(">BBHI2BH4B", 1, indicator, 0, 896, 2, 1, 225, 1, 2, 0, 0)
    return build_entity_state(version=version, parts=[part])


@pytest.mark.parametrize(("version", "detached", "change_count"), [(5, 0, 1), (6, 0, 1), (7, 1, 0)])
def test_meaning_of_indicator_depends_on_version(version, detached, change_count):
    datagram = build_armed_state(version, 1)
    harness = NodeHarness()
    harness.step(0, datagram)
    (part,) = harness.node.world["1:2:3"][State].parts
    assert (part.detached, part.change_count, part.station) == (detached, change_count, 896)
    assert str(part.part_type) == MISSILE
    assert encode(*decode(datagram)) == datagram


def test_conversion_to_version_7_drops_change_counter():
    datagram = build_armed_state(6, 3)
    assert encode(*decode(datagram), 7) == build_armed_state(7, 0)
    converted, _ = convert_pdus(Datagrams.from_payloads([datagram]), 7, PduTypes(), [])
    assert converted == build_armed_state(7, 0)


@pytest.mark.parametrize(("remote_version", "local_version", "part_type"), [(6, 7, MISSILE), (7, 6, "0.0.0.0.0.0.0")])
def test_transferred_entity_has_parts_of_local_version(remote_version, local_version, part_type):
    harness = NodeHarness(dis_version=local_version)
    harness.step(0, build_armed_state(remote_version, 1))
    convert_to_local(harness.node.world, harness.node.world["1:2:3"])
    harness.step(1)
    (part,) = harness.get_sent_pdus()[-1].variable_parameters
    assert (part.detached, part.change_count, str(part.part_type)) == (0, 0, part_type)


def test_version_6_node_refuses_detached_part():
    with pytest.raises(ValueError, match=r"detached.*version 6 has no such field"):
        NodeHarness(dis_version=6).node.spawn(parts=[AttachedPart(detached=1)])
