"""A platform's power plant stops when it is destroyed."""

import pytest

from disworld.components import EntityInfo
from disworld.components.exercise import Damage, set_damage
from disworld.node import Node

POWER_PLANT_ON = 1 << 22


@pytest.mark.parametrize("initial_bit", [0, POWER_PLANT_ON])
def test_a_repair_restores_the_power_plant(initial_bit):
    with Node(offline=True) as node:
        tank = node.spawn(type="1.1.225.1.1.3.0", appearance=initial_bit)
        bits = []
        for damage in (Damage.MODERATE, Damage.DESTROYED, Damage.NONE):
            set_damage(node.world, tank, damage)
            bits.append(tank[EntityInfo].appearance & POWER_PLANT_ON)
    assert bits == [initial_bit, 0, initial_bit]


@pytest.mark.parametrize("writes_columns", [False, True])
def test_writing_appearance_does_not_restart_the_power_plant_of_a_wreck(writes_columns):
    headlights = 1 << 12
    with Node(offline=True) as node:
        tank = node.spawn(type="1.1.225.1.1.3.0", appearance=POWER_PLANT_ON)
        appearances = []
        for time_s, damage in enumerate((Damage.MODERATE, Damage.DESTROYED, Damage.NONE)):
            set_damage(node.world, tank, damage)
            if writes_columns:
                node.world.local.set(appearance=headlights | POWER_PLANT_ON)
            else:
                tank[EntityInfo].appearance = headlights | POWER_PLANT_ON
            queued_appearance = tank[EntityInfo].appearance
            node.step(time_s)
            assert tank[EntityInfo].appearance == queued_appearance
            appearances.append(queued_appearance & (headlights | POWER_PLANT_ON))
    assert appearances == [headlights | POWER_PLANT_ON, headlights, headlights | POWER_PLANT_ON]
