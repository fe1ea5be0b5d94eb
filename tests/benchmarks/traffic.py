"""Entity State traffic for the benchmarks: entities that follow their own dead reckoning, give or take a correction."""

import socket

import numpy as np

from disworld.protocol import EntityStatePdu, encode
from disworld.protocol.bulk.states import ENTITY_STATE_DTYPE
from disworld.protocol.spatial import Motion, geodetic_to_ecef
from disworld.protocol.spatial.dead_reckoning import Kinematics
from disworld.protocol.timestamps import to_timestamp

FRAME_RATE_HZ = 60


class TrafficGenerator:
    """Each entity is updated every `period_s`, in an order that has nothing to do with the order of joining."""

    def __init__(self, count, *, algorithms=(4,), senders=None, period_s=1, seed=1):
        self.rng = np.random.default_rng(seed)
        self.update_batches = np.array_split(self.rng.permutation(count), round(period_s * FRAME_RATE_HZ))
        self.join_batches = np.array_split(np.arange(count), len(self.update_batches))
        records = np.frombuffer(encode(EntityStatePdu(marking="BENCH")) * count, ENTITY_STATE_DTYPE).copy()
        self.records = records
        numbers, applications = np.divmod(np.arange(count), senders or -(-count // 60_000))
        records["entity_id"] = np.array([np.full(count, 7), applications + 1, numbers + 1]).T
        records["algorithm"] = self.rng.choice(algorithms, count)
        records["location_ecef_m"] = geodetic_to_ecef(*self.rng.uniform((35, -90, 0), (45, -80, 9000), (count, 3)).T).T
        for name, size in (
            ("velocity_mps", 150),
            ("acceleration_mps2", 2),
            ("orientation_ecef_rad", 1.5),
            ("angular_velocity_radps", 0.1),
        ):
            records[name] = self.rng.uniform(-size, size, (count, 3))

    def advance_batch(self, frame):
        """Advance the rows that are sent in `frame` to its time, and return those rows."""
        batch_index = frame % len(self.update_batches)
        now = frame / FRAME_RATE_HZ
        rows = self.join_batches[batch_index] if frame < len(self.update_batches) else self.update_batches[batch_index]
        batch = self.records[rows]
        kinematics = Kinematics(
            *(batch[name].T.astype(float if name != "algorithm" else int) for name in Kinematics._fields)
        )
        elapsed_s = now - (batch["timestamp"] >> 1) * (3600 / 2**31)
        motion = Motion.from_kinematics(kinematics)
        moved = motion._replace(
            location=motion.predict_location(elapsed_s) + self.rng.normal(0, 0.3, (3, len(rows))),
            velocity=motion.predict_velocity(elapsed_s),
            attitude=motion.predict_attitude(elapsed_s + self.rng.normal(0, 0.1, len(rows))),
        ).to_kinematics(kinematics.algorithm)
        for name in ("location_ecef_m", "velocity_mps", "orientation_ecef_rad"):
            batch[name] = getattr(moved, name).T
        batch["timestamp"] = to_timestamp(now)
        self.records[rows] = batch
        return rows

    def build_datagrams(self, frame):
        return self.records[self.advance_batch(frame)].view("V144").tolist()


def send_datagrams(datagrams, port):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        for datagram in datagrams:
            sender.send(datagram)
