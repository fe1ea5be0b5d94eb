"""The data behind the dead-reckoning overlay, the network panel and the effects."""

import math

import numpy as np
import pytest

from disworld.components import State
from disworld.components.exercise import Emitters
from disworld.node import MemoryNetwork, Node
from disworld.protocol import CommentPdu, DetonationPdu, EmitterBeam, EmitterSystem, FirePdu
from disworld.protocol.pdus.common import BeamSweep
from disworld.systems.exercise import Emissions, EmissionTracker
from support.captures import pack_eastward_state
from support.display import open_window_harness, record_texts

SMALL_SIZE = (640, 360)


def test_a_local_entitys_error_matches_the_closed_form_and_a_pdu_resets_it():
    node = Node(offline=True)
    tank = node.spawn(type="1.1.225.1.0.0.0", algorithm=2, velocity_ecef_mps=(0, 5, 0))
    tank[State].set(acceleration_ecef_mps2=(0, 0, 0.5))
    with open_window_harness(node, size=SMALL_SIZE, piloted=tank) as harness:
        harness.view_state.toggle("reckoning")
        harness.run(7, step_s=0.05)
        snapshot = harness.window.scene.dead_reckoning
        pdu_times = snapshot.pdu_markers[0]
        times, errors_m = snapshot.error_history[:2]
        assert np.diff(pdu_times) == pytest.approx([2] * 3, abs=0.06)  # 1 m is half of 0.5 m/s² times (2 s)²
        assert errors_m == pytest.approx(
            0.25 * (times - pdu_times[pdu_times.searchsorted(times, "right") - 1]) ** 2, abs=0.01
        )
        assert 0.9 < errors_m.max() <= 1


def test_a_remote_entity_has_reported_predicted_and_converged_poses():
    network = MemoryNetwork()
    sender = network.transport()
    node = Node(transport=network.transport())
    sender.send([pack_eastward_state(1, 0)])
    with open_window_harness(node, size=SMALL_SIZE) as harness:
        harness.window.cycle_selection(1)
        harness.run(1)
        sender.now = node.frame.now
        sender.send([pack_eastward_state(1, node.frame.now + 0.5)])  # 5 m further on than was predicted
        harness.draw(0)
        harness.draw(0.25)
        snapshot = harness.window.scene.dead_reckoning
        assert (snapshot.is_local, snapshot.pdu_markers.shape[1]) == (False, 2)
        assert math.dist(snapshot.reported_ecef_m, snapshot.predicted_ecef_m) == pytest.approx(2.5, abs=0.01)
        assert math.dist(snapshot.displayed_ecef_m, snapshot.predicted_ecef_m) == pytest.approx(2.5, abs=0.01)


def test_the_network_panel_counts_each_direction_by_type():
    from disworld.node.window.panels.network import build_table_rows

    network = MemoryNetwork()
    peer = network.transport()
    node = Node(transport=network.transport())
    with open_window_harness(node, size=SMALL_SIZE) as harness:
        for _ in range(60):
            peer.send(
                [pack_eastward_state(number, node.frame.now) for number in (1, 2, 3)]
                + [pack_eastward_state(4, 0)[:100]]
            )
            node.send(CommentPdu())
            harness.step(0.125)
        harness.flush_frames()
        table = {
            name.strip(): (first, second)
            for name, first, second, _ in build_table_rows(harness.window.scene.traffic, ())
        }
        assert (table["Entity State"], table["Comment"]) == (("24.0", "0"), ("0", "8.0"))
        assert table["Bandwidth"] == (f"{8 * 8 * (3 * 144 + 100) / 1000:.1f} kb/s", "2.0 kb/s")
        assert 56 <= int(table["Rejected"][1]) <= 60  # as of the last sample
        assert float(table["Node"][1]) >= float(table["Receiver"][1]) > 0


def test_shots_detonations_and_beams_of_another_node_are_drawn_and_fade():
    network = MemoryNetwork()
    with (
        Node(transport=network.transport()) as other,
        open_window_harness(Node(transport=network.transport())) as harness,
    ):
        other.add(Emissions())
        harness.node.add(EmissionTracker())
        shooter, target = (other.spawn(type="1.1.225.1.0.0.0", lon_deg=lon) for lon in (0, 0.02))
        other.step(0)
        harness.flush_frames()
        baseline = harness.read_pixels()
        x, y = harness.get_entity_pixel(shooter.key).astype(int)
        target_x, _ = harness.get_entity_pixel(target.key).astype(int)

        def has_changed(x, y):
            return (harness.read_pixels() != baseline)[x - 2 : x + 3, y - 2 : y + 3].any()

        sweep = BeamSweep(azimuth_centre_rad=math.pi, azimuth_sweep_rad=0.5)
        shooter.add(Emitters([EmitterSystem(number=1, beams=[EmitterBeam(number=1, sweep=sweep)])]))
        other.send(FirePdu(target_id=target.id, location_ecef_m=shooter[State].location_ecef_m))
        other.send(DetonationPdu(location_ecef_m=target[State].location_ecef_m, result=1))
        other.step(0.1)
        harness.run(0.7)
        assert has_changed((x + target_x) // 2, y)
        assert has_changed(target_x, y + 12)
        assert has_changed(x, y + 50)  # the beam points astern, which is south
        assert not has_changed(x, y - 50)
        harness.run(3)
        assert not has_changed((x + target_x) // 2, y)
        assert not has_changed(target_x, y + 12)


def test_the_receiver_panel_shows_the_second_nodes_copy_of_the_entity():
    from disworld.node.window.layers.receiver_panel import ReceiverPanel

    network = MemoryNetwork()
    sender = Node(transport=network.transport(), id="1:1", position_threshold=100)
    aircraft = sender.spawn(type="1.2.225.1.3.0.0", lat_deg=40, lon_deg=-84, alt_msl_m=900, heading_deg=70, roll_deg=20)
    with Node(transport=network.transport(), id="1:2") as receiver:
        sender.add(ReceiverPanel(aircraft, receiver))
        with open_window_harness(sender, piloted=aircraft) as harness:
            assert "Nothing received" in record_texts(harness)
            receiver.step(sender.frame.now)
            aircraft[State].set(alt_msl_m=903, velocity_ned_mps=(0, 0, 0))  # under the threshold, so it is not sent
            assert {"070°, 20°", "900 m MSL", "3.00 m", "1 in 1 frames"} <= record_texts(harness)
            assert not harness.window.layers.failed_layers
