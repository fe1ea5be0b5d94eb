import math

import pytest

from disworld.components import EntityInfo, State
from disworld.components.exercise import (
    Damage,
    Designator,
    Detonated,
    DetonationResult,
    Fired,
    ServiceEnded,
    Shoot,
    Supplies,
    damage_of,
    set_damage,
)
from disworld.protocol import EntityType
from disworld.systems.scenario import Scenario

SABOT = "2.2.225.2.13.1.0"


def build_shooter_toml(keys="", weapon=""):
    return f"""
        [[group]]
        name = "Blue"
        type = "1.1.225.1.1.3.0"
        at = [0, 0]
        {keys}
        [[group.weapon]]
        munition = "{SABOT}"
        range_m = 2000
        interval_s = 2
        {weapon}
    """


def build_group_toml(keys="force = 2", at="[0, 0.01]", name="Red"):
    return f'[[group]]\nname = "{name}"\ntype = "1.1.222.1.2.6.0"\nat = {at}\n{keys}\n'


@pytest.mark.parametrize(
    ("scenario", "shot_count"),
    [
        (build_shooter_toml() + build_group_toml(), 2),
        (build_shooter_toml("force = 4") + build_group_toml("force = 5"), 2),
        (build_shooter_toml(weapon="rounds = 1") + build_group_toml(), 1),
        (build_shooter_toml() + build_group_toml('force = "neutral"'), 0),
        (build_shooter_toml() + build_group_toml('force = "friendly"'), 0),
        (build_shooter_toml("force = 3") + build_group_toml(), 0),
        (build_shooter_toml() + build_group_toml(at="[0, 0.02]"), 0),
        (build_shooter_toml(weapon='against = "air"') + build_group_toml(), 0),
        (build_shooter_toml('engage = "hold"') + build_group_toml(), 0),
        (build_shooter_toml('engage = "return"') + build_group_toml(), 0),
    ],
)
def test_targets_and_shot_counts_follow_the_scenario(start_scenario, scenario, shot_count):
    harness = start_scenario(scenario)
    harness.run(12)
    assert len(harness.get_events(Fired)) == shot_count
    assert (damage_of(harness.members[1]) == Damage.DESTROYED) == (shot_count == 2)


def test_fire_is_returned_by_the_whole_group(start_scenario):
    harness = start_scenario(build_shooter_toml('engage = "return"\ncount = 2') + build_group_toml())
    first, second, enemy = harness.members
    harness.node.frame.emit(Shoot(enemy, SABOT, first, result=DetonationResult.NONE))
    harness.run(2)
    assert {event.order.shooter for event in harness.get_events(Fired)} == {first, second, enemy}


def test_the_turret_turns_at_its_rate_before_the_first_shot(start_scenario):
    harness = start_scenario(build_shooter_toml("turret = { slew_degps = 10 }\nlaser_code = 1111") + build_group_toml())
    tank, enemy = harness.members
    harness.run(8.5, dt=0.25)
    assert not harness.get_events(Fired)
    assert tank[Designator].target_id == enemy.id
    assert tank[Designator].code == 1111
    harness.run(2, dt=0.25)
    assert len(harness.get_events(Fired)) == 1
    assert {part.parameter_type: part.value for part in tank[State].parts}[4107] == pytest.approx(math.pi / 2, abs=0.01)
    harness.run(20)
    assert [part.value for part in tank[State].parts] == pytest.approx([0, 0, 0], abs=0.01)
    assert Designator not in tank


def test_a_crew_halts_to_fire_and_then_resumes(start_scenario):
    harness = start_scenario(build_shooter_toml("speed_mps = 10\nhalt_to_fire = true") + build_group_toml())
    assert harness.run(2.5).speed_mps[0] == 0
    assert harness.run(6).speed_mps[0] == pytest.approx(10)


def test_the_fraction_of_hits_equals_hit_chance(start_scenario):
    harness = start_scenario(
        build_shooter_toml("count = 10", "hit_chance = 0.3") + build_group_toml("force = 2\ndamageable = false")
    )
    harness.run(50, dt=1)
    results = [event.pdu.result for event in harness.get_events(Detonated)]
    assert len(results) > 200
    assert results.count(DetonationResult.ENTITY_IMPACT) / len(results) == pytest.approx(0.3, abs=0.08)


def test_a_crew_rearms_and_is_repaired_at_a_friendly_supplier(start_scenario):
    depot = f'supplier = {{ repair_s = 5 }}\nsupply = [{{ type = "{SABOT}", quantity = 50 }}]'
    harness = start_scenario(
        build_shooter_toml(weapon="rounds = 3") + build_group_toml() + build_group_toml(depot, "[0.001, 0]", "Truck")
    )
    tank, _, truck = harness.members
    set_damage(harness.node.world, tank, Damage.SLIGHT)
    harness.run(80, dt=1)
    assert [entity[Supplies].stock[EntityType.parse(SABOT)] for entity in (tank, truck)] == [3, 48]
    assert [event.outcome for event in harness.get_events(ServiceEnded)] == ["done", "done"]
    assert damage_of(tank) == Damage.NONE


def build_truck_toml(name, at, quantity, keys="supplier = true"):
    return build_group_toml(f'{keys}\nsupply = [{{ type = "{SABOT}", quantity = {quantity} }}]', at, name)


def start_depleted_scenario(start_scenario, scenario, *, rounds_spent=0, damage=Damage.NONE):
    harness = start_scenario(scenario)
    harness.members[0][Supplies].adjust_stock(EntityType.parse(SABOT), -rounds_spent)
    set_damage(harness.node.world, harness.members[0], damage)
    return harness, harness.members[0]


def test_a_crew_tries_the_next_supplier_when_the_nearest_is_empty(start_scenario):
    trucks = build_truck_toml("Dry", "[0.0005, 0]", 0) + build_truck_toml("Full", "[0.001, 0]", 50)
    harness, tank = start_depleted_scenario(
        start_scenario, build_shooter_toml(weapon="rounds = 10") + trucks, rounds_spent=9
    )
    harness.run(84, dt=1)
    assert tank[Supplies].stock == {EntityType.parse(SABOT): 10}


def test_an_empty_supplier_still_repairs(start_scenario):
    scenario = build_shooter_toml(weapon="rounds = 10") + build_truck_toml(
        "Dry", "[0.001, 0]", 0, "supplier = { repair_s = 5 }"
    )
    harness, tank = start_depleted_scenario(start_scenario, scenario, rounds_spent=9, damage=Damage.MODERATE)
    harness.run(32, dt=1)
    assert damage_of(tank) == Damage.NONE


@pytest.mark.parametrize(
    "keys", ["speed_mps = 10\nsupplier = { repair_s = 60 }", "supplier = { repair_s = 60, reach_m = 50 }"]
)
def test_a_crew_does_not_wait_for_a_repairer_that_is_out_of_reach(start_scenario, keys):
    scenario = build_shooter_toml("speed_mps = 10", "rounds = 10") + build_truck_toml(
        "Fitters", "[0.001, 0.001]", 0, keys
    )
    harness, _ = start_depleted_scenario(start_scenario, scenario, damage=Damage.MODERATE)
    assert harness.run(15).speed_mps[0] == pytest.approx(10)


def run_frozen(harness, seconds):
    harness.members[0][EntityInfo].set(appearance=1 << 21)
    harness.run(seconds, dt=1)
    harness.members[0][EntityInfo].set(appearance=0)


def test_a_frozen_crew_does_not_reload(start_scenario):
    harness = start_scenario(
        build_shooter_toml(weapon="hit_chance = 0").replace("interval_s = 2", "interval_s = 20") + build_group_toml()
    )
    harness.run(5)
    run_frozen(harness, 30)
    harness.run(13)
    assert len(harness.get_events(Fired)) == 1
    harness.run(6)
    assert len(harness.get_events(Fired)) == 2


def test_a_frozen_turret_has_no_rate(start_scenario):
    harness = start_scenario(build_shooter_toml("turret = { slew_degps = 5 }") + build_group_toml())
    harness.run(5)
    run_frozen(harness, 5)
    azimuth, rate, _ = (part.value for part in harness.members[0][State].parts)
    assert math.degrees(azimuth) == pytest.approx(21, abs=4)
    assert rate == 0


def test_a_frozen_crew_loads_nothing_until_it_is_started(start_scenario):
    harness, tank = start_depleted_scenario(
        start_scenario,
        build_shooter_toml(weapon="rounds = 10") + build_truck_toml("Full", "[0.001, 0]", 50),
        rounds_spent=9,
    )
    harness.run(5)
    run_frozen(harness, 60)
    assert tank[Supplies].stock == {EntityType.parse(SABOT): 1}
    harness.run(70, dt=1)
    assert tank[Supplies].stock == {EntityType.parse(SABOT): 10}


def test_a_guided_round_reaches_a_fleeing_target_at_its_weapons_range(start_scenario):
    hellfire = build_shooter_toml(weapon="rounds = 1").replace(SABOT, "2.2.225.1.3.0.0").replace("2000", "16000")
    harness = start_scenario(hellfire + build_group_toml("force = 2\nspeed_mps = 25", "[0.143, 0]"))
    harness.run(62, dt=1)
    assert [event.pdu.result for event in harness.get_events(Detonated)] == [DetonationResult.ENTITY_IMPACT]


@pytest.mark.parametrize(("name", "seconds"), [("engagement", 60), ("naval", 130)])
def test_the_shipped_battles_are_fought(start_scenario, name, seconds):
    harness = start_scenario(Scenario.load(name))
    harness.run(seconds, dt=1)
    assert Damage.DESTROYED in map(damage_of, harness.members)
    assert harness.node.stats()["rejected"] == {}
