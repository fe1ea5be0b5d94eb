"""The options of `disworld export`, as keywords for Python callers."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from ...components.settings import to_string_list
from ...protocol.filters import Filter, FilterArgument
from ...protocol.wire.names import format_suggestion
from ..config_file import has_config_key, load_config_values, merge_settings
from ..plugin_types import load_pdu_types
from .source import Source


class _FilterOptions(TypedDict, total=False):
    exercise: FilterArgument
    pdu: FilterArgument
    sender: FilterArgument
    entity: FilterArgument
    force: FilterArgument
    type: FilterArgument
    area: str | Iterable[str] | None


class _SettingsOptions(TypedDict, total=False):
    timeout: float | None
    rest_timeout: float | None
    terrain_offset: float | None
    plugin: str | list[str] | None


class TableOptions(_FilterOptions, _SettingsOptions, total=False):
    """The keywords of `read_table`. Each takes the values of the command's option of that name; None omits it."""

    every_s: float | None
    """The command's `--every`."""
    config: str | PathLike[str] | None


def build_source(path: str | PathLike[str], options: TableOptions) -> Source:
    """Return the capture `path` with `options`. Raise TypeError for an unknown name, and ValueError for a bad value."""
    for name in options:
        if name not in TableOptions.__annotations__:
            raise TypeError(f"there is no option {name!r}; {format_suggestion(name, TableOptions.__annotations__)}")
    config = options.get("config")
    config_path = None if config is None else Path(config)
    settings = merge_settings(load_config_values(config_path), _select_options(options, _SettingsOptions))
    pdu_types = load_pdu_types(to_string_list(settings.plugin))
    conditions: dict[str, Any] = {"exercise": settings.exercise} | _select_options(options, _FilterOptions)
    return Source(
        path,
        Filter.of(pdu_types, **conditions),
        every_s=options.get("every_s"),
        pdu_types=pdu_types,
        settings=settings,
        infer_timeouts=options.get("timeout") is None and not has_config_key(config_path, "timeout"),
    )


def _select_options(options: TableOptions, group: type) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in group.__annotations__ and value is not None}
