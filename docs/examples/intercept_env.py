"""A Gymnasium environment: steer a fighter to within 500 m of a target."""

import gymnasium
import numpy as np

from disworld.components import State
from disworld.node import Node

STEP_S = 1.0
MAX_STEP_COUNT = 200
TURN_PER_STEP_DEG = 10
CAPTURE_RANGE_M = 500


class InterceptEnv(gymnasium.Env):
    """Actions: left, straight, right. Observation: range / 100 km, bearing off the nose / 180°, closure in km/s."""

    def __init__(self) -> None:
        self.action_space = gymnasium.spaces.Discrete(3)
        self.observation_space = gymnasium.spaces.Box(-1, 1, (3,), np.float32)
        self.node = Node(offline=True)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.node.world.remove(self.node.world.local.entities)
        lat_deg, lon_deg, heading_deg = self.np_random.uniform((36.05, -115.1, 0), (36.1, -114.9, 360))
        self.fighter = self.node.spawn(type="F-16C (USA)", lat_deg=36, lon_deg=-115, alt_m=5000, speed_mps=250)
        self.target = self.node.spawn(
            type="MiG-29 Fulcrum",
            force="opposing",
            lat_deg=lat_deg,
            lon_deg=lon_deg,
            alt_m=5000,
            heading_deg=heading_deg,
            speed_mps=150,
        )
        self.step_count = 0
        self.node.step(self.node.frame.now)  # a spawn takes effect at the time of the next frame
        return self.compute_observation(), {}

    def step(self, action):
        self.fighter[State].heading_deg += TURN_PER_STEP_DEG * (int(action) - 1)
        self.node.step(self.node.frame.now + STEP_S)
        self.step_count += 1
        observation = self.compute_observation()
        is_captured = self.range_m < CAPTURE_RANGE_M
        reward = 1.0 if is_captured else -1 / MAX_STEP_COUNT
        return observation, reward, is_captured, self.step_count >= MAX_STEP_COUNT, {}

    def compute_observation(self):
        relative = self.target.columns().compute_relative(self.fighter)
        self.range_m = relative.range_m.item()
        off_nose_deg = (relative.bearing_deg.item() - self.fighter[State].heading_deg + 180) % 360 - 180
        return np.array([self.range_m / 100_000, off_nose_deg / 180, relative.closure_mps.item() / 1000], np.float32)

    def close(self) -> None:
        self.node.close()
