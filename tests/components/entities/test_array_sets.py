"""Sets of one entity at a time and sets of arrays give the same result."""

import random

import numpy as np
import pytest

from disworld.components import EntityInfo, State
from disworld.node import Node
from disworld.protocol.spatial import geodetic_to_ecef
from support.nodes import FROZEN

INITIAL_FIELDS = [
    {},
    {"speed_mps": 30, "heading_deg": 40},
    {"speed_mps": -8, "pitch_deg": 100, "roll_deg": 5},
    {"velocity_ecef_mps": (0, 20, 5)},
    {"speed_mps": 30, "angular_velocity_radps": (0, 0, 0.1)},
    {"speed_mps": 3, "acceleration_ecef_mps2": (0, 1, 0)},
]
VALUES = {
    "lat_deg": lambda time_s: 10 + time_s * 1e-4,
    "lon_deg": lambda time_s: time_s * 1e-4,
    "alt_m": lambda time_s: 100 + 3 * time_s,
    "heading_deg": lambda time_s: 9 * time_s,
    "pitch_deg": lambda time_s: 30 * time_s,
    "roll_deg": lambda time_s: 1 + 2 * time_s,
    "speed_mps": lambda time_s: 4 * time_s - 5,
    "climb_mps": lambda time_s: time_s / 2,
    "location_ecef_m": lambda time_s: geodetic_to_ecef(10, time_s * 1e-4, 100),
    "orientation_ecef_rad": lambda time_s: (0.1 * time_s, -1, 0),
    "velocity_ecef_mps": lambda time_s: (0, 10, time_s),
    "acceleration_ecef_mps2": lambda time_s: (0, 0, 1),
    "angular_velocity_radps": lambda time_s: (0, 0, 0.1 * (time_s < 2)),
    "appearance": lambda time_s: FROZEN * (1 < time_s % 2 < 1.5),
    "type": lambda time_s: f"1.1.225.1.1.{int(time_s)}.0",
    "alt_type": lambda time_s: "1.1.225.1.1.2.0",
}
FIELD_GROUPS = [("lat_deg", "lon_deg"), ("heading_deg", "speed_mps"), ("alt_m", "roll_deg"), *zip(VALUES)]
READABLE_FIELDS = [name for name in VALUES if hasattr(State, name) and name != "orientation_ecef_rad"]


def ignore_full_turns(difference):
    """Return `difference` with whole turns as 0, since a roll of 180° may read as -180°."""
    return np.where(np.abs(np.abs(difference) - 360) < 1e-4, 0, difference)


def set_one_by_one(world, entities, fields):
    for entity in entities:
        entity[State if hasattr(State, next(iter(fields))) else EntityInfo].set(**fields)


def set_arrays(world, entities, fields):
    world.local.set(entities, **fields)


def run_random_program(seed, set_all):
    """Return the values that a random program of sets reads, and the final state of its entities."""
    rng = random.Random(seed)
    read_values = []
    entities = []
    with Node(offline=True, rate=5) as node:
        world = node.world

        def apply_schedule(schedule, frame_index):
            for names, interval_frames, subset in schedule:
                if frame_index % interval_frames == 0:
                    set_all(world, subset, {name: VALUES[name](frame_index / 5) for name in names})
                    if rng.random() < 0.1:
                        read_values.append(getattr(rng.choice(subset)[State], rng.choice(READABLE_FIELDS)))

        for first_frame_index in (0, 6, 12):
            for start in rng.sample(INITIAL_FIELDS, 3):
                fields = {"lat_deg": 10, "alt_m": 100, **start}
                if set_all is set_arrays:
                    entities += world.spawn_many(1, **fields)
                else:
                    entities.append(world.spawn(**fields))
            schedule = [
                (rng.choice(FIELD_GROUPS), rng.choice([1, 1, 3, 6]), rng.sample(entities, len(entities) * 2 // 3))
                for _ in range(rng.randint(2, 5))
            ]
            apply_schedule(schedule, first_frame_index)
            if rng.random() < 0.5:
                for frame_index, _ in enumerate(node.frames(1), first_frame_index + 1):
                    apply_schedule(schedule, frame_index)
            else:
                for frame_index in range(first_frame_index + 1, first_frame_index + 6):
                    node.step(node.frame.now + 0.2)
                    apply_schedule(schedule, frame_index)
        node.run(1)
        columns = world.local.columns()
        scaled_attitudes = 100 * columns.attitude * np.sign(columns.attitude.sum(axis=0))
        final_values = [getattr(columns, name) for name in (*READABLE_FIELDS, "appearance", "type", "alt_type")]
        return np.hstack([np.ravel(values) for values in (*read_values, *final_values, scaled_attitudes)])


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_gives_the_same_result_with_every_form_of_set(seed):
    expected = run_random_program(seed, set_one_by_one)
    assert np.abs(ignore_full_turns(run_random_program(seed, set_arrays) - expected)).max() < 1e-4
