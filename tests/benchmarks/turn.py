"""Counts the Entity State PDUs, without heartbeats, of the turn from north to east in Scott's thesis.

The aircraft flies north, rolls at a constant rate, holds its bank, rolls level on east, and flies on. The turn is
coordinated, in the plane that is level at its start. Each frame gives the node the pose and velocity; a second node
receives, with no convergence.
"""

import math
from functools import partial

import numpy as np
from report import run_rows

from disworld.components import State
from disworld.node import MemoryNetwork, Node
from disworld.protocol.constants import GRAVITY_MPS2
from disworld.protocol.spatial import local_to_dis_angles, ned_to_ecef

FRAME_RATE_HZ = 60
SUBSTEP_COUNT = 50
BANK_DEG = 30
ROLL_RATE_DPS = 15
STRAIGHT_S = 5
ORIGIN = (39.83, -84.05)
ALT_M = 1000
THESIS_PDU_COUNT = 5


def iter_turn_fields(speed_mps):
    """The fields of `State.set` for each frame."""
    roll_s = BANK_DEG / ROLL_RATE_DPS
    bank = math.radians(BANK_DEG)
    rolling_turn_rad = GRAVITY_MPS2 / speed_mps * -math.log(math.cos(bank)) / math.radians(ROLL_RATE_DPS)
    hold_s = (math.pi / 2 - 2 * rolling_turn_rad) / (GRAVITY_MPS2 * math.tan(bank) / speed_mps)
    phase_ends_s = np.cumsum([STRAIGHT_S, roll_s, hold_s, roll_s, STRAIGHT_S])
    step_s = 1 / (FRAME_RATE_HZ * SUBSTEP_COUNT)
    time_s = np.arange(0, phase_ends_s[-1], step_s)
    roll = np.interp(time_s, phase_ends_s, [0, bank, bank, 0, 0])
    heading = np.cumsum(GRAVITY_MPS2 * np.tan(roll) / speed_mps) * step_s
    velocity_ned_mps = speed_mps * np.array([np.cos(heading), np.sin(heading), 0 * heading])
    location_ecef_m = ned_to_ecef(np.cumsum(velocity_ned_mps, axis=1) * step_s, *ORIGIN, ALT_M)
    velocity_ecef_mps = np.gradient(location_ecef_m, step_s, axis=1)
    for index in range(0, len(time_s), SUBSTEP_COUNT):
        yield {
            "location_ecef_m": location_ecef_m[:, index],
            "velocity_ecef_mps": velocity_ecef_mps[:, index],
            "orientation_ecef_rad": local_to_dis_angles(
                *ORIGIN, np.degrees(heading[index]), 0, np.degrees(roll[index])
            ),
        }


def count_turn_pdus(report, speed_mps, algorithm):
    network = MemoryNetwork()
    sender = Node(transport=network.transport(), id="1:1", heartbeat=1000)
    receiver = Node(transport=network.transport(), id="1:2", timeout=1000, convergence_time=0)
    with sender, receiver:
        frames = list(iter_turn_fields(speed_mps))
        aircraft = sender.spawn(type="1.2.225.1.3.0.0", algorithm=algorithm, **frames[0])
        max_error_m = 0
        for frame_index, fields in enumerate(frames):
            aircraft[State].set(**fields)
            sender.step(frame_index / FRAME_RATE_HZ)
            receiver.step(frame_index / FRAME_RATE_HZ)
            received_ecef_m = receiver.world.get(aircraft.id)[State].location_ecef_m
            max_error_m = max(max_error_m, math.dist(received_ecef_m, fields["location_ecef_m"]))
        report.print_value(
            f"PDUs in {len(frames):,} frames", sender.frame.stats.pdus_out, f"({THESIS_PDU_COUNT} in the thesis)"
        )
        report.check_at_most(
            "the receiver's largest position error", max_error_m, sender.settings.position_threshold, "m"
        )


if __name__ == "__main__":
    run_rows(
        {
            f"algorithm-{algorithm}-{speed_mps}mps": partial(count_turn_pdus, speed_mps=speed_mps, algorithm=algorithm)
            for speed_mps in (50, 200)
            for algorithm in (4, 8)
        }
    )
