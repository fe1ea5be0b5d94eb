"""`World.select`, and the comparison of columns and attributes with names."""

import copy
import json
import pickle
import re
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

from disworld.components import Columns, Damage, Domain, EntityInfo, Force, Kind
from disworld.protocol import EntityType, siso
from disworld.protocol.filters import Filter
from tests.support.nodes import NodeHarness, build_entity_state


@pytest.fixture
def world():
    harness = NodeHarness()
    spawn = harness.node.spawn
    spawn(marking="VIPER", type="1.2.225.1.3.3.0", lat_deg=10, lon_deg=179.9)
    spawn(marking="MIG", type="1.2.222.1.2.0.0", force="opposing", lat_deg=10, lon_deg=-179.9)
    spawn(marking="TANK", type="1.1.222.1.2.0.0", force=Force.OPPOSING, damage="destroyed", lat_deg=11)
    spawn(marking="ANTIARMOR", type="2.2.222.1.1.0.0", force=2, lat_deg=12)
    spawn(marking="UNLISTED", type="77.99.0.0.0.0.0", force=200, lat_deg=13)
    harness.step(0, build_entity_state(appearance=1 << 3))  # a friendly aircraft at 0, 0, marked TEST
    return harness.node.world


def test_a_selection_iterates_over_its_entities(world):
    assert [entity[EntityInfo].marking for entity in world.select(domain="air")] == ["VIPER", "MIG", "TEST"]
    world.remove(world.select(force="opposing"))
    assert world.columns().marking == ["VIPER", "UNLISTED", "TEST"]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, "VIPER MIG TANK ANTIARMOR UNLISTED TEST"),
        ({"force": Force.OPPOSING, "domain": "air"}, "MIG"),
        ({"force": ["Friendly", 200]}, "VIPER UNLISTED TEST"),
        ({"force": "other"}, ""),
        ({"force": []}, ""),
        ({"kind": "munition"}, "ANTIARMOR"),
        ({"domain": {Domain.AIR, "land"}, "damage": ("slight", 3)}, "TANK TEST"),
        ({"damage": Damage.NONE, "local": False}, ""),
        ({"domain": "air", "local": True}, "VIPER MIG"),
        ({"local": False}, "TEST"),
        ({"type": "1.*.222"}, "MIG TANK"),
        ({"type": "F-16C (USA)"}, "VIPER"),
        ({"type": ["General Dynamics F-16 Falcon", EntityType(1, 1, 222, 1, 2)]}, "VIPER TANK"),
        ({"type": []}, ""),
        ({"area": []}, ""),
        ({"area": (10, 180, 11_100)}, "VIPER MIG"),
        ({"area": (10, 180, 10_800)}, ""),
        ({"area": np.array([9.0, 179, 11, -179]), "force": "friendly"}, "VIPER"),
        ({"area": ["11,0,5km", (0, 0, 1)]}, "TANK TEST"),
    ],
)
def test_select_returns_matching_entities(world, conditions, expected):
    selected = world.select(**conditions)
    assert selected.marking == expected.split()
    assert [entity[EntityInfo].marking for entity in selected.entities] == expected.split()
    assert selected.velocity_ned_mps.shape == (3, len(selected))


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"force": "hostile"}, "force must be .*friendly, opposing, neutral, not 'hostile'"),
        ({"force": Domain.AIR}, "force must be"),
        ({"force": "-1"}, "force must be"),
        ({"kind": 256}, "kind must be"),
        ({"domain": np.nan}, "domain must be"),
        ({"type": "no such aircraft"}, "no entity type"),
        ({"type": (1, 2)}, "type must be"),
        ({"area": (10, np.nan, 5)}, "area must be"),
        ({"area": (10, 5)}, "area must be"),
        ({"local": "no"}, "local must be"),
    ],
)
def test_invalid_condition_raises_in_empty_world(conditions, message):
    with pytest.raises(ValueError, match=message):
        NodeHarness().node.world.select(**conditions)


def test_select_agrees_with_loop_over_entities():
    generator = np.random.default_rng(16)
    harness = NodeHarness()
    world = harness.node.world
    types = [f"{kind}.{domain}.0.0.0.0.0" for kind, domain in generator.integers(0, 7, (400, 2))]
    world.spawn_many(400, type=types, force=generator.integers(0, 4, 400), damage=generator.integers(0, 4, 400))
    for _ in range(20):
        conditions = {name: generator.integers(0, 4, 3) for name in ("damage", "domain", "kind", "force")}
        expected = [
            entity
            for entity in world
            if all(getattr(entity[EntityInfo], name) in values for name, values in conditions.items())
        ]
        assert world.select(**conditions).entities == expected


def test_area_and_type_agree_with_command_line_filter():
    generator = np.random.default_rng(16)
    world = NodeHarness().node.world
    count = 3000
    world.spawn_many(
        count,
        lat_deg=generator.uniform(-90, 90, count),
        lon_deg=generator.uniform(-180, 180, count),
        alt_m=generator.choice([-90_000, 0, 10_000, 4e7], count),
        type=[".".join(map(str, numbers)) for numbers in generator.choice([1, 200], (count, 7))],
    )
    columns = world.columns()
    for _ in range(100):
        south_deg, north_deg = np.sort(generator.uniform(-15, 15, 2)) + generator.uniform(-75, 75)
        west_deg = generator.uniform(-180, 180)
        east_deg = (west_deg + 10 ** generator.uniform(0, 2.5) + 180) % 360 - 180
        for conditions in (
            {"area": f"{south_deg},{west_deg},{north_deg},{east_deg}"},
            {"area": f"{north_deg},{west_deg},{10 ** generator.uniform(5, 7.3)}"},
            {"type": ".".join(generator.choice(["1", "200", "*"], generator.integers(1, 8)))},
        ):
            expected = columns.key[Filter.of(**conditions).match_entities(columns)]
            assert world.select(**conditions).key.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("force", "opposing", [1, 2, 3]),
        ("kind", "Platform", [0, 1, 2, 5]),
        ("domain", "air", [0, 1, 5]),
        ("damage", "No Damage", [0, 1, 3, 4]),
    ],
)
def test_comparison_with_name_matches_or_raises(world, name, text, expected):
    column = getattr(world.columns(), name)
    comparisons = [
        lambda text: column == text,
        lambda text: ~(column != text),
        lambda text: column[np.arange(6)].copy() == [text] * 6,
        lambda text: np.array([text]) == column,
        lambda text: np.isin(column, [text, text]),
        lambda text: np.isin(column, test_elements={text}),
        lambda text: [item == text for item in column],
        lambda text: [text in column[index : index + 1] for index in range(6)],
        lambda text: [getattr(entity[EntityInfo], name) == text for entity in world],
        lambda text: [not (text != getattr(entity[EntityInfo], name)) for entity in world],  # noqa: SIM202
    ]
    for compare in comparisons:
        assert np.flatnonzero(compare(text)).tolist() == expected
        with pytest.raises(ValueError, match=f"{name} must be"):
            compare("misspelt")


def test_other_columns_are_not_silently_unequal_to_text(world):
    columns = world.columns()
    assert np.flatnonzero(columns.marking == "MIG").tolist() == [1]
    assert np.flatnonzero(columns.marking != "MIG").tolist() == [0, 2, 3, 4, 5]
    for column in (columns.id, columns.type, columns.alt_type[0]):
        with pytest.raises(TypeError, match="cannot be compared with 'F-16'"):
            np.any(column == "F-16")


def test_enum_values_remain_numbers(world):
    force = world.columns().force
    assert (force.dtype, force.tolist(), force.max(), type(force + 1)) == (
        np.uint8,
        [1, 2, 2, 2, 200, 1],
        200,
        np.ndarray,
    )
    assert np.bincount(force)[2] == (force == Force.OPPOSING).sum() == 3
    assert not force.flags.writeable
    values = [entity[EntityInfo].force for entity in world]
    assert json.dumps(values) == "[1, 2, 2, 2, 200, 1]"
    assert pickle.loads(pickle.dumps(values)) == copy.deepcopy(values) == force.tolist()
    assert {2: "red"}[Force.OPPOSING] == "red"


@pytest.mark.parametrize("enum", [Force, Kind, Domain, Damage])
def test_enums_agree_with_siso_table(enum):
    for number, label in siso.get_labels(enum.enumeration).items():
        assert enum.parse(label) == number
    for member in enum:
        assert member.name.split("_")[0][:2] == siso.label(enum.enumeration, member).upper()[:2]


def test_manual_gives_shape_and_type_of_every_column(world):
    manual = (Path(__file__).parents[3] / "docs/reference/columns.md").read_text()
    documented = {}
    for names, shape, dtype in re.findall(r"^\| (`.*) \| `(\(.*n,?\))` \| (\w+) \|$", manual, re.MULTILINE):
        documented |= dict.fromkeys(re.findall(r"`(\w+)`", names), (shape.replace("n", str(len(world))), dtype))
    columns = world.columns()
    values = {name: getattr(columns, name) for name, item in vars(Columns).items() if isinstance(item, cached_property)}
    actual = {name: (str(np.shape(value)), str(getattr(value, "dtype", "list"))) for name, value in values.items()}
    assert actual == documented


@pytest.mark.parametrize("centre", [(0, 0), (45, 179.99), (-60, 30), (89.99, 0), (-90, 0)])
@pytest.mark.parametrize("size_deg", [0.003, 0.3])
def test_area_agrees_with_command_line_filter_near_its_boundary(centre, size_deg):
    rng = np.random.default_rng(16)
    world = NodeHarness().node.world
    lat_deg, lon_deg = np.add(centre, rng.uniform(-2 * size_deg, 2 * size_deg, (2000, 2))).T
    heights_m = rng.choice([-60_000, -45_000, 0, 45_000, 60_000], 2000)
    world.spawn_many(2000, lat_deg=lat_deg.clip(-90, 90), lon_deg=lon_deg, alt_m=heights_m)
    columns = world.columns()
    south_deg, north_deg = np.clip([centre[0] - size_deg, centre[0] + size_deg], -90, 90)
    west_deg, east_deg = (np.array([-size_deg, size_deg]) + centre[1] + 180) % 360 - 180
    for numbers in (
        (*centre, size_deg * 111_000),
        (south_deg, west_deg, north_deg, east_deg),
        (south_deg, east_deg, north_deg, west_deg),
    ):
        expected = columns.key[Filter.of(area=",".join(map(str, numbers))).match_entities(columns)]
        assert 0 < len(expected) < 2000
        assert world.select(area=numbers).key.tolist() == expected.tolist()


def test_a_bool_is_not_a_damage_level(world):
    info = world.spawn(type="F-16C (USA)")[EntityInfo]
    for call in (info.set, info.set_appearance, world.select):
        with pytest.raises(ValueError, match="destroyed, not True"):
            call(damage=True)
    assert info.appearance == 0


def test_table_calls_take_a_mask_as_rows():
    harness = NodeHarness()
    harness.step(0, *[build_entity_state((1, 2, number), at=(0, number, 0)) for number in (1, 2, 3)])
    harness.node.spawn_many(3, lat_deg=[1, 2, 3], speed_mps=[1, 2, 3])
    mask = np.array([False, False, True])
    for table in (harness.world.local, harness.world.remote):
        for get_values in (table.get_locations, table.get_velocities, table.get_attitudes, table.get_keys):
            assert get_values(mask).tolist() == get_values()[..., 2:].tolist()
            with pytest.raises(IndexError):
                get_values(mask[1:])
        assert table.get_entities(mask) == [table.entities[2]]
        assert table.get_last_states(mask).key.tolist() == [table.entities[2].key]
    harness.world.remote.evict_rows(mask)
    assert [entity.id.number for entity in harness.world.remote.entities] == [1, 2]


def test_id_and_type_columns_compare_with_identifiers():
    world = NodeHarness().node.world
    entities = world.spawn_many(3, type=["F-16C (USA)", "MiG-29 Fulcrum", "F-16C (USA)"])
    columns = world.columns()
    assert (columns.id == entities[1].id).tolist() == [False, True, False]
    assert (columns.type != entities[0][EntityInfo].type).tolist() == [False, True, False]
    for column in (columns.type, columns.id[2], columns.force):
        with pytest.raises(TypeError, match="whole column of its kind"):
            _ = column == entities[0].id
    with pytest.raises(ValueError, match="kind must be"):
        _ = columns.kind == Domain.AIR
