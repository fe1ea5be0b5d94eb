"""The decorator of command functions: it expands option groups for typer, and protects the command's files."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args

from typer import Exit
from typer.models import ArgumentInfo

from ..output_files import restore_on_failure
from .messages import convert_broken_pipes
from .options import NetworkOptions
from .results import NamedPath, check_path_conflicts, has_output_file
from .streams import ClosedOutputPolicy, use_closed_output_policy

_FILE_METAVARS = ("FILE", "[FILE]", "SCENARIO", "SPEC", "WAV")

CommandFunction = Callable[..., None]


def wrap_command(*, prints_only: bool = False) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator that gives a command the signature that typer needs.

    Each field of a dataclass parameter (an option group) becomes a parameter of its own. The wrapper also refuses an
    output path that is another of the command's files, and restores overwritten files if the command fails.

    If `prints_only`, the command ends when its standard output is closed, unless an option gives it other work.
    """
    return functools.partial(_build_wrapper, prints_only=prints_only)


def _build_wrapper(command: CommandFunction, *, prints_only: bool) -> CommandFunction:
    group_types: dict[str, Any] = {}
    parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            group_types[name] = parameter.annotation
        else:
            parameters.append(parameter)
    for group_type in group_types.values():
        parameters += inspect.signature(group_type).parameters.values()

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        files = []
        for parameter in parameters:
            files += _get_named_files(parameter, values[parameter.name])
        overwrite = bool(values.get("overwrite"))
        has_window = values.get("window") or values.get("headless") is False
        policy = ClosedOutputPolicy.DISCARD
        if prints_only and not has_window and not has_output_file(files):
            policy = ClosedOutputPolicy.RAISE
        groups = {name: _pop_option_group(group_type, values) for name, group_type in group_types.items()}
        files += _get_config_files(groups.values())
        with (
            convert_broken_pipes(),
            check_path_conflicts(files, prints_json=bool(values.get("json")), overwrite=overwrite),
            restore_on_failure(successes=(Exit,)),
            use_closed_output_policy(policy),
        ):
            command(**values, **groups)

    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    keyword_parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(run_command)["__signature__"] = inspect.Signature(keyword_parameters)
    return run_command


def _pop_option_group(group_type: Any, values: dict[str, Any]) -> Any:
    """Remove the fields of the dataclass `group_type` from `values`, and return an instance that holds them."""
    return group_type(**{field.name: values.pop(field.name) for field in fields(group_type)})


def _get_named_files(parameter: inspect.Parameter, value: Any) -> list[NamedPath]:
    """Return the files in the `value` of `parameter`, each with the parameter's name on the command line."""
    parameter_info = get_args(parameter.annotation)[1]
    if parameter_info.metavar not in _FILE_METAVARS:
        return []
    if isinstance(parameter_info, ArgumentInfo):
        name = str(parameter_info.metavar).strip("[]")
    elif isinstance(parameter_info.default, str):  # typer stores an option's explicit name in `default`
        name = parameter_info.default
    else:
        name = f"--{parameter.name}"
    return [(name, path) for path in _to_paths(value)]


def _get_config_files(groups: Iterable[object]) -> list[NamedPath]:
    """Return the files that the settings name, if one of `groups` has a `--config`."""
    paths = []
    for group in groups:
        if isinstance(group, NetworkOptions) and group.config:
            settings = group.load_settings()
            paths += _to_paths([settings.plugin, settings.terrain, settings.basemap, settings.credentials])
    return [("--config", path) for path in paths]


def _to_paths(value: Any) -> list[Path]:
    """Flatten `value` into paths, without the `:Class` suffix of a plug-in file."""
    if isinstance(value, list):
        return [path for item in value for path in _to_paths(item)]
    if not value:
        return []
    return [Path(re.sub(r"\.py:\w+$", ".py", str(value)))]
