"""Finds the position records in a JSON object of no known source, and flattens them.

Lists may be at any depth, and a record with no id, marking or time takes its parent's. A nested key is named with a
dot, except that the members of `position`, `location` and `coords` keep their own names.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .roles import RoleFinder

# The members of these objects keep their own keys. Those of any other get a prefix, as in "altitude.feet".
_POSITION_OBJECT_KEYS = frozenset({"position", "pos", "location", "coords", "coordinates", "geo", "gps", "fix"})
_INHERITED_ROLES = ("time", "id", "marking")
_SAMPLE_RECORD_COUNT = 1000


class _RecordList(NamedTuple):
    path: str  # such as "vehicles.0.points"
    records: list[dict[str, Any]]
    ancestors: list[dict[str, Any]]  # the nearest first
    has_positions: bool


def flatten_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` with the members of its nested objects moved to the top level."""
    if dict not in map(type, record.values()):
        return record
    flat_record: dict[str, Any] = {}
    for key, value in record.items():
        if not isinstance(value, dict):
            flat_record[key] = value
            continue
        prefix = "" if key.lower() in _POSITION_OBJECT_KEYS else f"{key[:100]}."
        for nested_key, nested_value in flatten_record(value).items():
            flat_record.setdefault(prefix + nested_key, nested_value)
    return flat_record


def iter_nested_records(document: dict[str, Any], role_finder: RoleFinder) -> Iterator[dict[str, Any]]:
    """Yield `document` if it has a position, or else the items of its lists of objects that have positions.

    If nothing has one, the longest list is yielded, so that the error message shows its keys.
    """
    if _has_position(document, role_finder):
        yield flatten_record(document)
        return
    record_lists = list(_find_record_lists(document, "", [], role_finder))
    position_lists = [record_list for record_list in record_lists if record_list.has_positions]
    if not record_lists:
        yield flatten_record(document)
    elif not position_lists:
        yield from map(flatten_record, max(record_lists, key=lambda record_list: len(record_list.records)).records)
    for record_list in position_lists:
        yield from _iter_list_records(record_list, role_finder, needs_id=len(position_lists) > 1)


def _has_position(record: dict[str, Any], role_finder: RoleFinder) -> bool:
    if _get_columns(record, role_finder):
        return False
    return "lat" in role_finder.find_keys(flatten_record(record))


def _get_columns(node: dict[str, Any], role_finder: RoleFinder) -> dict[str, list[Any]]:
    """Return the columns of `node` if it is a table stored by column, as pandas writes by default."""
    latitudes = node.get(role_finder.find_keys(node).get("lat", ""))
    if not isinstance(latitudes, list | dict):
        return {}
    return {
        key: [column.get(index) for index in latitudes] if isinstance(column, dict) else column
        for key, column in node.items()
        if type(column) is type(latitudes) and len(column) == len(latitudes)
    }


def _find_record_lists(
    node: dict[str, Any], path: str, ancestors: list[dict[str, Any]], role_finder: RoleFinder
) -> Iterator[_RecordList]:
    """Yield each list of objects under `node`, without descending into those that have positions."""
    ancestors = [node, *ancestors]
    columns = _get_columns(node, role_finder)
    if columns:
        records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        yield _RecordList(path, records, ancestors, has_positions=True)
        return
    for key, value in node.items():
        child_path = f"{path}.{key[:100]}".lstrip(".")
        if isinstance(value, dict):
            yield from _find_record_lists(value, child_path, ancestors, role_finder)
        elif isinstance(value, list):
            records = [item for item in value if isinstance(item, dict)]
            has_positions = any(_has_position(record, role_finder) for record in records[:_SAMPLE_RECORD_COUNT])
            if records:
                yield _RecordList(child_path, records, ancestors, has_positions)
            if not has_positions:
                for index, record in enumerate(records):
                    yield from _find_record_lists(record, f"{child_path}.{index}", ancestors, role_finder)


def _iter_list_records(
    record_list: _RecordList, role_finder: RoleFinder, *, needs_id: bool
) -> Iterator[dict[str, Any]]:
    """Yield flat records. One with no time, id or marking takes that of the nearest ancestor that has one."""
    inherited_fields = {"id": ("id", record_list.path)} if needs_id else {}
    for ancestor in reversed(record_list.ancestors):
        for role, key in role_finder.find_keys(ancestor).items():
            if role in _INHERITED_ROLES and not isinstance(ancestor[key], list | dict):
                inherited_fields[role] = (key, ancestor[key])
    for record in map(flatten_record, record_list.records):
        roles = role_finder.find_keys(record)
        yield dict(field for role, field in inherited_fields.items() if role not in roles) | record
