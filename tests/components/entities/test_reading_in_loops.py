"""A handle never returns a stale value, or that of another entity."""

import random

import numpy as np
import pytest

from disworld.components import EntityInfo, EntityUpdated, State
from disworld.protocol import ArticulatedPart
from support.nodes import ORIGIN_ECEF_M, NodeHarness, build_entity_state


@pytest.mark.parametrize("seed", range(3))
def test_reads_agree_with_a_dict_among_sets_removals_and_searches(seed):
    rng = random.Random(seed)
    harness = NodeHarness()
    count = 600
    entities = harness.node.spawn_many(count, lat_deg=np.linspace(0, 0.01, count), heading_deg=10, appearance=1)
    expected = dict.fromkeys(entities, (10, 1))
    for _ in range(400):
        entity = rng.choice(list(expected))
        sample = rng.random()
        if sample < 0.4:
            heading = rng.uniform(1, 359)
            appearance = rng.randrange(100)
            expected[entity] = (heading, appearance)
            entity[State].set(heading_deg=heading)
            assert entity[State].lon_deg == pytest.approx(0) and entity[EntityInfo].force == 1
            entity[EntityInfo].set(appearance=appearance)
        elif sample < 0.45:
            entity.remove()
            del expected[entity]
        else:
            neighbours = harness.world.near(entity[State].location_ecef_m, 9) if sample < 0.6 else [entity]
            for neighbour in neighbours:
                assert (neighbour[State].heading_deg, neighbour[EntityInfo].appearance) == pytest.approx(
                    expected[neighbour]
                )


def test_updated_entities_return_their_current_locations():
    harness = NodeHarness()
    numbers = range(1, 700)
    harness.step(0, *(build_entity_state((1, 2, n), at=(0, n, 0), velocity=(0, 0, 10)) for n in numbers))
    updates = [build_entity_state((1, 2, n), at=(0, n, 10), velocity=(0, 0, 10), stamp_s=1) for n in numbers[::-50]]
    updated = [event.entity for event in harness.step(1, *updates).events(EntityUpdated)]
    assert [entity.id.number for entity in updated] == list(numbers[::-50])
    for now in (1, 2):
        harness.step(now)
        for entity in updated:
            assert entity[State].location_ecef_m - ORIGIN_ECEF_M == pytest.approx((0, entity.id.number, 10 * now))


def test_random_reads_of_a_large_table_return_the_right_rows():
    world = NodeHarness().world
    latitudes_deg = np.linspace(-80, 80, 9000)
    entities = world.spawn_many(9000, lat_deg=latitudes_deg)
    rows = random.Random(1).sample(range(9000), 200)
    assert [entities[row][State].lat_deg for row in rows] == pytest.approx(latitudes_deg[rows])


def test_a_handle_and_the_columns_read_the_same_value_after_a_set():
    rng = random.Random(1)
    world = NodeHarness().world
    names = ("lat_deg", "lon_deg", "alt_m", "heading_deg", "pitch_deg", "roll_deg", "speed_mps", "climb_mps")
    for _ in range(60):
        state = world.spawn(lat_deg=10, speed_mps=5)[State]
        name = rng.choice(names)
        setattr(state, name, rng.uniform(-80, 80) * (1 if name == "lat_deg" else 5))
        assert getattr(state, name) == pytest.approx(getattr(state.entity.columns(), name).item(), abs=1e-6)


def test_a_loop_over_a_table_can_remove_from_it():
    world = NodeHarness().world
    world.spawn_many(10)
    for entity in world.local.entities:
        entity.remove()
        assert len(world) < 10
    assert not len(world)


def test_reading_parts_returns_a_copy():
    world = NodeHarness().world
    entities = world.spawn_many(3, parts=[ArticulatedPart()])
    parts = entities[0][State].parts
    parts[0].value = 1
    world.local.set([2], parts=parts)
    assert [entity[State].parts[0].value for entity in entities] == [0, 0, 1]
