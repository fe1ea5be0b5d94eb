"""Every name and option that the released manual shows still exists. `released_names.toml` lists them."""

import inspect
import tomllib
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

from disworld.components import EntityInfo, Properties, Settings, State, scenario
from disworld.node import Node
from disworld.node.check.finding_types import FindingType
from disworld.node.cli import app

RELEASED = tomllib.loads(Path(__file__).with_name("released_names.toml").read_text(encoding="utf-8"))


def resolve_path(root, dotted_path):
    return reduce(getattr, filter(None, dotted_path.split(".")), root)


def find_missing(expected_names, actual_names):
    return sorted(set(expected_names.split()) - set(actual_names))


@pytest.fixture
def node():
    with Node(offline=True) as node:
        node.spawn()
        node.step(0)
        yield node


def test_commands_keep_their_options():
    root = typer.main.get_command(app)
    for command_path, expected in RELEASED["commands"].items():
        command = root
        for name in command_path.split():
            command = command.get_command(None, name)
        for group_name, group_options in RELEASED["option_groups"].items():
            expected = expected.replace(f"@{group_name}", group_options)
        options = [option for parameter in command.params for option in parameter.opts + parameter.secondary_opts]
        assert find_missing(expected, options) == [], command_path


@pytest.mark.parametrize("module_name", RELEASED["modules"])
def test_modules_keep_their_names(module_name):
    module = import_module(module_name)
    for name, expected in RELEASED["modules"][module_name].items():
        value = resolve_path(module, name.removesuffix("()"))
        members = inspect.signature(value).parameters if name.endswith("()") else dir(value)
        assert find_missing(expected, members) == [], name


def test_the_node_keeps_its_attributes(node):
    for path, expected in RELEASED["node"].items():
        assert find_missing(expected, dir(resolve_path(node, path))) == [], path


def test_columns_keep_the_attribute_names(node):
    components = RELEASED["modules"]["disworld.components"]
    names = {*components["State"].split(), *components["EntityInfo"].split()} - {"set", "parts", "frozen"}
    assert find_missing(" ".join(names), dir(node.world.columns())) == []


def test_attributes_are_keywords_of_spawn(node):
    (original,) = node.world
    for component in (State, EntityInfo):
        names = set(RELEASED["modules"]["disworld.components"][component.__name__].split())
        for name in names - {"set", "id", "exercise", "local", "frozen"}:
            assert node.spawn(**{name: getattr(original[component], name)}).alive, name


def test_settings_and_results_keep_their_keys(node):
    actual_keys = {
        "settings": Settings.__struct_fields__,
        "snapshot": node.snapshot()[0],
        "stats": node.stats(),
        "system_stats": node.stats()["systems"]["Receiver"],
        "findings": [fault.name.lower() for fault in FindingType],
        "aircraft": Properties.__struct_fields__,
    }
    for kind, expected in RELEASED["keys"].items():
        assert find_missing(expected, actual_keys[kind]) == [], kind


def test_scenarios_keep_their_keys():
    for struct_name, expected in RELEASED["scenario"].items():
        assert find_missing(expected, getattr(scenario, struct_name).__struct_fields__) == [], struct_name
