"""Every view and panel draws any received data, at any location and window size. Warnings are errors here."""

import math

import numpy as np
import pytest

from disworld.components import Controls, Properties
from disworld.node import MemoryNetwork, Node
from disworld.protocol import (
    ArticulatedPart,
    DetonationPdu,
    ElectromagneticEmissionPdu,
    EmitterBeam,
    EmitterSystem,
    EntityId,
    EntityStatePdu,
    EntityType,
    FirePdu,
    encode,
)
from disworld.protocol.bulk.states import ENTITY_STATE_DTYPE
from disworld.protocol.pdus.common import BeamSweep
from disworld.protocol.spatial import geodetic_to_ecef
from disworld.systems.exercise import EmissionTracker
from support.display import open_window_harness

LOCATIONS = {
    "north pole": geodetic_to_ecef(90, 0, 100),
    "south pole": geodetic_to_ecef(-90, 0, 0),
    "date line": geodetic_to_ecef(0, 180, 100),
    "centre": (0, 0, 0),
    "degrees as metres": (39.8, -84, 250),
    "far out": (1e14, -1e14, 1e14),
}
MARKINGS = [bytes(12), b"\1A\0B\x1b[2J\n\t\xff\x80", b"\2" + bytes(range(11)), b"\1" + b" " * 11, b"\1" + b"W" * 11]
TYPES = ["1.1.225.1.0.0.0", "1.2.0.20.0.0.0", "1.3.0.1.0.0.0", "3.1.0.0.0.0.0", "255.255.65535.255.255.255.255"]


def build_malformed_traffic(origin_ecef_m, application=1):
    pdus = []
    for number, (marking, entity_type) in enumerate(zip(MARKINGS, TYPES, strict=True)):
        entity_id = EntityId(9, application, number + 1)
        location = tuple(np.add(origin_ecef_m, 20.0 * number).tolist())
        state = EntityStatePdu(
            entity_id=entity_id,
            entity_type=EntityType.parse(entity_type),
            force=(0, 1, 2, 30, 255)[number],
            appearance=(0xFF5FFFFF, 8, 16, 24, 0)[number],
            algorithm=2,
            location_ecef_m=location,
            velocity_mps=(0, 0, (0, 1, 0, 0, 1e12)[number]),
            variable_parameters=[ArticulatedPart(parameter_type=4107, value=math.nan)],
        )
        datagram = encode(state)
        record = np.frombuffer(bytearray(datagram), ENTITY_STATE_DTYPE, 1)
        record["marking"] = marking
        beam = EmitterBeam(sweep=BeamSweep(azimuth_sweep_rad=(math.inf, 1e30, 0, -1, 3)[number]))
        other_pdus = (
            FirePdu(firing_id=entity_id, location_ecef_m=location, velocity_ecef_mps=(1e14, 0, math.inf * number)),
            FirePdu(firing_id=entity_id, location_ecef_m=location, velocity_ecef_mps=(1e14, 0, 0)),
            FirePdu(location_ecef_m=(math.inf, 0, 0), velocity_ecef_mps=(-math.inf, 0, 0)),
            DetonationPdu(location_ecef_m=(math.nan, 0, 0) if number else location),
            ElectromagneticEmissionPdu(emitting_id=entity_id, systems=[EmitterSystem(beams=[beam])]),
        )
        pdus += [record.tobytes() + datagram[144:], *map(encode, other_pdus), b"\7\1\1\1junk"]
    return pdus


def create_receiver(pdus):
    network = MemoryNetwork()
    node = Node(transport=network.transport())
    node.add(EmissionTracker())
    network.transport().send(pdus)
    return node


@pytest.mark.parametrize("location_name", LOCATIONS)
def test_each_view_draws_malformed_entities(location_name):
    node = create_receiver(build_malformed_traffic(LOCATIONS[location_name]))
    with open_window_harness(node, size=(640, 360)) as harness:
        harness.view_state.toggles |= {"reckoning", "network"}
        assert len(harness.window.scene) == len(MARKINGS)
        for key in harness.window.scene.key.tolist():
            harness.view_state.select_and_follow(key)
            for mode in ("map", "chase", "cockpit"):
                harness.view_state.set_mode(mode)
                harness.draw()
                harness.draw()
                assert (harness.window.view.mode, harness.window.view.subject) == (mode, key)
            harness.view_state.set_mode("map")


def test_the_map_draws_every_location_at_every_scale():
    pdus = [
        pdu
        for number, origin_ecef_m in enumerate(LOCATIONS.values(), 1)
        for pdu in build_malformed_traffic(origin_ecef_m, number)
    ]
    with open_window_harness(create_receiver(pdus), size=(640, 360)) as harness:
        chart = harness.view_state.chart
        assert chart.metres_a_point > 10_000  # the whole globe
        for origin_ecef_m in LOCATIONS.values():
            chart.set_centre(np.array(origin_ecef_m, float))
            for chart.metres_a_point in (0.01, 3, 900, 30_000):
                harness.window.drag((300, 200), (420, 260))
                harness.window.zoom(1.5, (1100, 60))
                harness.draw()
                assert np.allclose(chart.axes @ chart.axes.T, np.eye(3))


@pytest.mark.parametrize("size", [(1, 1), (200, 900), (1900, 90), (1920, 1080)])
def test_any_size_of_window(size):
    node = Node(offline=True)
    plane = node.spawn(Properties.load(), Controls(), type=Properties.load().type)
    with open_window_harness(node, size=size, piloted=plane) as harness:
        harness.view_state.toggles |= {"reckoning", "network", "sidebar", "keys"}
        harness.view_state.select_entity(plane.key)
        for mode in ("cockpit", "chase", "map"):
            harness.view_state.set_mode(mode)
            harness.flush_frames()
            canvas = harness.window.canvas
            assert harness.window.view.mode == mode
            assert canvas.scale < 0.4 or all(canvas.rect.contains(region.rect) for region in canvas.hit_regions)


def test_an_empty_world_and_an_entity_that_leaves_under_the_camera():
    node = Node(offline=True)
    with open_window_harness(node, size=(640, 360)) as harness:
        harness.view_state.set_mode("chase")
        harness.draw()
        assert harness.window.view.mode == "map"
        tank = node.spawn(type="1.1.225.1.0.0.0")
        harness.flush_frames()
        assert (harness.window.view.mode, harness.window.view.subject) == ("chase", tank.key)
        tank.remove()
        harness.flush_frames()
        assert harness.window.view.mode == "map"
        harness.window.zoom(2)
        assert harness.view_state.mode == "map"
