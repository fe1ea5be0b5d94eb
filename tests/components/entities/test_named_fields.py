"""Appearance fields, damage and articulated parts by name."""

import math
import pickle
import random

import numpy as np
import pytest

from disworld.components import Damage, EntityInfo, State
from disworld.components.exercise import set_damage
from disworld.protocol import AttachedPart, EntityType, siso
from disworld.protocol.appearance_names import decode_appearance, update_appearance
from tests.support.nodes import NodeHarness, build_entity_state, pack_articulated_part
from tests.support.tshark import run_dissector

F16 = "1.2.225.1.3.3.0"
TANK = "1.1.225.1.1.3.0"
SOLDIER = "3.1.225.1.0.0.0"


@pytest.fixture
def harness():
    return NodeHarness()


def dissect_spawned_entity(harness):
    harness.step(0)
    (dissection,) = run_dissector(harness.take_datagrams())
    assert not dissection.is_malformed
    return dissection


@pytest.mark.parametrize(
    ("entity_type", "fields", "expected"),
    [
        (
            F16,
            {"afterburner_on": True, "damage": "moderate", "landing_lights_on": np.True_},
            {"": 1 << 16 | 1 << 12 | 2 << 3},  # tshark has no names for the bits of an aircraft
        ),
        (
            TANK,
            {"primary_hatch": "open", "camouflage_type": "Forest Camouflage", "firepower_killed": True},
            {".landform.hatch": 4, ".landform.camouflage_type": 2, ".landform.fire_power": 1, ".landform.mobility": 0},
        ),
        (
            SOLDIER,
            {"health": "slight injury", "life_form_posture": "prone"},
            {".lifeform.health": 1, ".lifeform.Lifeform_state": 5},
        ),
    ],
)
def test_tshark_decodes_named_appearance_fields(harness, entity_type, fields, expected):
    harness.node.spawn(type=entity_type)[EntityInfo].set_appearance(**fields)
    shown = dict(dissect_spawned_entity(harness).fields)
    assert {name: int(shown[f"dis.appearance{name}"], 0) for name in expected} == expected


def test_tshark_decodes_named_parts(harness):
    state = harness.node.spawn(type=TANK)[State]
    state.set_part("landing gear", position=0.5)
    state.set_part("primary turret 1", azimuth_rate=0.25)
    state.set_part("Primary Gun Number 1", attached_to="primary turret 1", elevation=0.125)
    dissection = dissect_spawned_entity(harness)
    names = ("artic_param_type", "part_attached_to_id", "parameter_value")
    records = zip(*(map(float, dissection.get_values(f"dis.vp.{name}")) for name in names), strict=True)
    assert list(records) == [(3073, 0, 0.5), (4107, 0, 0), (4108, 0, 0.25), (4429, 2, 0.125)]


def test_fields_of_every_type_round_trip_by_name_and_by_label():
    generator = random.Random(16)
    for entity_type in [EntityType(kind, domain) for kind in range(11) for domain in range(7)]:
        mask = sum(2**field.length - 1 << field.position for field in siso.appearance_fields(entity_type))
        appearance = generator.getrandbits(32)
        fields = decode_appearance(entity_type, appearance)
        assert all(len(word) < 13 for name in fields for word in name.split("_"))
        assert update_appearance(entity_type, 0, pickle.loads(pickle.dumps(fields))) == appearance & mask
        labels = {name: getattr(value, "name", value) for name, value in fields.items()}
        assert update_appearance(entity_type, 2**32 - 1, labels) == appearance | ~mask & 2**32 - 1


def test_remote_entity_is_read_by_name_and_cannot_be_set(harness):
    parts = [pack_articulated_part(4107, 1), pack_articulated_part(4108, 0.5), pack_articulated_part(4127, 9)]
    harness.step(0, build_entity_state(appearance=1 << 16 | 2 << 7 | 1 << 3, parts=parts))
    harness.step(2)
    entity = harness.node.world["1:2:3"]
    entity[EntityInfo].get_appearance().clear()  # each call returns a new dict
    fields = entity[EntityInfo].get_appearance()
    assert {name: value for name, value in fields.items() if value} == {
        "damage": "slight",
        "trailing_effects": "medium",
        "afterburner_on": True,
    }
    assert entity[EntityInfo].damage is Damage.SLIGHT
    assert entity[State].get_part("primary turret 1") == {"azimuth": 2, "azimuth_rate": 0.5}
    assert entity[State].get_part("landing gear") == {}
    with pytest.raises(PermissionError):
        entity[State].set_part("landing gear", position=1)
    with pytest.raises(PermissionError):
        entity[EntityInfo].set_appearance(afterburner_on=False)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"afterburner": True}, "did you mean afterburner_on.*landing_gear_extended"),
        ({"primary_hatch": 1}, "no appearance field primary_hatch.*weight_on_wheels"),
        ({"afterburner_on": 2}, "afterburner_on must be True or False"),
        ({"afterburner_on": "no"}, "afterburner_on must be True or False"),
        ({"afterburner_on": math.nan}, "afterburner_on must be True or False"),
        ({"trailing_effects": "huge"}, "trailing_effects must be .* none, small, medium, large, not 'huge'"),
        ({"damage": 4}, "damage must be a number from 0 to 3"),
    ],
)
def test_invalid_appearance_raises_and_changes_nothing(harness, fields, message):
    info = harness.node.spawn(type=F16, appearance=1)[EntityInfo]
    with pytest.raises(ValueError, match=message):
        info.set_appearance(is_flaming=True, **fields)
    assert info.appearance == 1


def test_damage_keyword_writes_only_its_bits(harness):
    world = harness.node.world
    info = world.spawn(type=TANK, appearance=1 << 22, damage="destroyed")[EntityInfo]
    assert info.appearance == 1 << 22 | 3 << 3
    info.damage = Damage.SLIGHT
    assert info.appearance == 1 << 22 | 1 << 3
    world.spawn(appearance=1)
    world.local.set(damage=["none", 2])
    harness.step(0)
    assert [(pdu.appearance, pdu.status) for pdu in harness.get_sent_pdus()] == [(1 << 22, 0), (1 | 2 << 3, 0)]
    set_damage(world, info.entity, "moderate")
    info.damage = "none"
    assert info.damage == "moderate"


def test_part_keeps_turning_while_another_is_set_before_each_step(harness):
    state = harness.node.spawn()[State]
    harness.step(0)
    state.set_part("helicopter main rotor", rotation=1, rotation_rate=0.5)
    for now in range(1, 6):
        state.set_part("landing gear", position=now / 8)
        harness.step(now)
    assert state.get_part("helicopter main rotor")["rotation"] == 1 + 4 * 0.5
    assert [part.value for part in harness.get_sent_pdus()[-1].variable_parameters] == [3, 0.5, 5 / 8]


def test_set_part_keeps_other_metrics_and_records(harness):
    store = AttachedPart(station=896)
    state = harness.node.spawn(parts=[store])[State]
    state.set_part("left flap", rotation=0.5, position=1)
    state.set_part(3072, position=np.float32(0.25))
    state.set_part("Left_Flap", position=0)
    assert state.get_part("left flap") == {"position": 0, "rotation": 0.5}
    assert state.get_part("landing gear") == {"position": 0.25}
    assert (state.parts[0], len(state.parts)) == (store, 4)


@pytest.mark.parametrize(
    ("part", "keywords", "message"),
    [
        ("landing geer", {"position": 1}, "did you mean landing gear.*tail hook"),
        ("turret", {"azimuth": 1}, "did you mean primary turret number 1"),
        (3073, {"position": 1}, "multiple of 32"),
        ("rudder", {"azimuth_rad": 1}, "in radians; did you mean azimuth\\b"),
        ("rudder", {"angle": 1}, "no metric angle.*rotation_rate"),
        ("rudder", {}, "at least one metric"),
        ("rudder", {"rotation": math.nan}, "rotation must be one finite number"),
        ("rudder", {"rotation": 1e39}, "rotation must be one finite number"),
        ("rudder", {"rotation": np.zeros(2)}, "rotation must be one finite number"),
        ("rudder", {"rotation": 1, "attached_to": "rudder"}, "attached_to must be"),
        ("tail hook", {"position": 1, "attached_to": "left flap"}, "attached_to must be"),
    ],
)
def test_invalid_part_raises_and_changes_nothing(harness, part, keywords, message):
    state = harness.node.spawn()[State]
    state.set_part("rudder", rotation=0.5)
    parts = state.parts
    with pytest.raises(ValueError, match=message):
        state.set_part(part, **keywords)
    assert state.parts == parts
