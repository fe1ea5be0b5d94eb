"""Only the entity store and the core systems use the store's internals. The manual lists the public interface."""

import ast
import re

import pytest

from disworld.components import EntityTable
from support.prerequisites import ROOT

STORE_AND_CORE_SYSTEMS = re.compile(
    r"components/(entities/|(world|frame|ownership)\.py)"
    r"|systems/(remote_entities/|local_motion/|publishing/|aircraft/|(receiver|dead_reckon|convergence|entity_state|flight_io)\.py)"
)
TABLE_CLASSES = {"EntityTable", "LocalEntities", "RemoteEntities"}
PUBLIC_TABLE_MEMBERS = {
    *("columns", "entities", "local", "now", "revision", "joined_count", "get_array"),
    *("get_rows", "find_rows", "get_entities", "find_entity", "get_keys"),
    *("get_locations", "get_velocities", "get_attitudes", "get_last_states", "predict_locations"),
    *("get_appearances", "get_capabilities", "get_encoded_markings", "get_type_codes", "get_articulated_mask"),
    *("set", "get_frozen_mask", "get_published_mask", "force_send", "enforce_appearance"),
    *("get_join_times", "get_received_times", "apply_timeouts", "evict_rows", "clear_smoothing_offsets"),
    "get_exercises",
}
INTERNAL_WORLD_MEMBERS = {"context", "events", "id_allocator"}
INTERNAL_ENTITY_MEMBERS = {"row", "table"}
# No other class has these, so they are violations whatever the receiver is.
UNIQUE_INTERNAL_MEMBERS = {"require_alive", "unread_event_range", "last_state_parts", "dr_epoch"}
WORLD_NAMES = {"world", "_world"}
ENTITY_NAMES = {"entity", "_entity", "member", "shooter", "target"}


def get_last_name(node):
    """Return `c` for the expression `a.b.c` or `c`, and None for any other."""
    return getattr(node, "attr", None) or getattr(node, "id", None)


def is_table(node, table_names):
    """Return whether `node` is `world.local`, `world.remote`, or a variable in `table_names`."""
    if isinstance(node, ast.Attribute):
        return node.attr in ("local", "remote") and get_last_name(node.value) in WORLD_NAMES
    return isinstance(node, ast.Name) and node.id in table_names


def find_table_names(nodes):
    """Return the variables that one function's `nodes` bind to entity tables, by annotation, assignment or loop."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.arg) and get_last_name(node.annotation) in TABLE_CLASSES:
            names.add(node.arg)
        elif isinstance(node, ast.Assign) and is_table(node.value, names):
            names.update(map(ast.unparse, node.targets))
    for node in nodes:
        is_loop_over_tuple = isinstance(node, ast.For | ast.comprehension) and isinstance(node.iter, ast.Tuple)
        if is_loop_over_tuple and all(is_table(item, names) for item in node.iter.elts):
            names.add(ast.unparse(node.target))
    return names


def is_internal_member(attribute, table_names):
    receiver_name = get_last_name(attribute.value)
    if is_table(attribute.value, table_names):
        return attribute.attr not in PUBLIC_TABLE_MEMBERS
    if receiver_name in WORLD_NAMES:
        return attribute.attr in INTERNAL_WORLD_MEMBERS
    if receiver_name in ENTITY_NAMES and attribute.attr in INTERNAL_ENTITY_MEMBERS:
        return True
    return attribute.attr in UNIQUE_INTERNAL_MEMBERS


def find_violations(source):
    """Return the line and text of each use of an internal in `source`. Types are guessed from variable names."""
    violations = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom | ast.Import):
            if re.search(r"components(\.| import )entities\b", ast.unparse(node)):
                violations.add((node.lineno, ast.unparse(node)))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes = list(ast.walk(node))
            table_names = find_table_names(nodes)
            for child in nodes:
                if isinstance(child, ast.Attribute) and is_internal_member(child, table_names):
                    violations.add((child.lineno, ast.unparse(child)))
    return sorted(violations)


def test_no_module_outside_the_core_uses_an_internal():
    violations = []
    for package in ("components", "systems", "node"):
        for path in sorted((ROOT / package).rglob("*.py")):
            relative_path = path.relative_to(ROOT).as_posix()
            if not STORE_AND_CORE_SYSTEMS.match(relative_path):
                source = path.read_text(encoding="utf-8")
                violations += [f"{relative_path}:{line}: {text}" for line, text in find_violations(source)]
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize(
    "source",
    [
        "from ..components.entities.table import Table",
        "def f(frame): frame.world.local.set_motions()",
        "def f(frame): remote = frame.world.remote; return remote.size",
        "def f(world): return [table.pose for table in (world.local, world.remote)]",
        "def f(local: LocalEntities): return local.motions",
        "def f(self): return self._world.events",
        "def f(event): return event.entity.row",
        "def f(other): return other.require_alive()",
    ],
)
def test_each_kind_of_violation_is_detected(source):
    assert len(find_violations(source)) == 1


def test_the_manual_lists_every_public_table_member():
    manual = (ROOT / "docs/reference/api/tables.md").read_text(encoding="utf-8")
    documented_names = set(re.findall(r"\w+", " ".join(re.findall(r"members: (.*)", manual))))
    documented_names |= set(re.findall(r"^ +(\w+): ", EntityTable.__doc__, re.MULTILINE))
    assert PUBLIC_TABLE_MEMBERS - documented_names == set()
