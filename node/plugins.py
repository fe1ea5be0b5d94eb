"""Finds plug-ins in files, modules and entry points, and builds their systems with their settings."""

import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Iterable, Mapping
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec

from ..components.config_loader import convert_to_struct, normalize_key
from ..protocol import Pdu
from ..systems import System

ENTRY_POINT_GROUP = "disworld.systems"
T = TypeVar("T")


class PluginError(ImportError):
    """A plug-in cannot be found, or cannot be loaded."""


class LoadedPlugins(NamedTuple):
    """The system classes and PDU types that a list of plug-ins defines."""

    systems: list[type[System]]
    pdu_types: list[type[Pdu]]

    def build_systems(self, settings: Mapping[str, Mapping[str, Any]]) -> list[System]:
        """Instantiate each system, with its table of `settings` as keywords: `[plugins.air_defence]` for `AirDefence`.

        Raises:
            PluginError: if a table names no loaded system or is invalid, or if a constructor raises.
        """
        tables = {_normalize_name(name): table for name, table in settings.items()}
        class_names = [system_class.__name__ for system_class in self.systems]
        for name in settings:
            if _normalize_name(name) not in map(_normalize_name, class_names):
                loaded_names = ", ".join(class_names) or "none"
                raise PluginError(
                    f"plugins.{name} names no plug-in that is loaded; "
                    f"name the table after a system's class (loaded: {loaded_names})"
                )
        systems = []
        for system_class in self.systems:
            table = tables.get(_normalize_name(system_class.__name__), {})
            systems.append(_build_system(system_class, table))
        return systems


def find_plugins(specs: Iterable[str]) -> LoadedPlugins:
    """Import the plug-ins in `specs`, and return their system classes and PDU types without duplicates.

    A spec is `file.py` or `package.module`, each with an optional `:Class`, or the name of an entry point.

    Raises:
        PluginError: if a plug-in cannot be found or imported, or defines no system or PDU type.
    """
    systems: list[type[System]] = []
    pdu_types: list[type[Pdu]] = []
    for spec in specs:
        module, selected = _load_plugin(spec)
        pdu_classes = _find_subclasses(module, Pdu)
        if selected is None:
            system_classes = list(filter(_is_concrete_system, _find_subclasses(module, System)))
            if not system_classes and not pdu_classes:
                raise PluginError(
                    f"the plug-in {spec} defines no subclass of System with a process method, and no PDU type"
                )
        elif isinstance(selected, type) and issubclass(selected, System | Pdu):
            system_classes = [selected] if issubclass(selected, System) else []
        else:
            raise PluginError(f"the plug-in {spec} is not a subclass of disworld.systems.System")
        systems += system_classes
        pdu_types += [pdu_class for pdu_class in pdu_classes if "pdu_type" in vars(pdu_class)]
        pdu_types += [pdu_class for system in system_classes for pdu_class in system.pdu_types]
    return LoadedPlugins(list(dict.fromkeys(systems)), list(dict.fromkeys(pdu_types)))


def _is_concrete_system(system_class: type[System]) -> bool:
    """Return whether `system_class` is a system to run, and not only a base class of other systems."""
    overrides_hook = any(
        getattr(system_class, hook) is not getattr(System, hook) for hook in ("start", "process", "close")
    )
    return overrides_hook and not inspect.isabstract(system_class)


def _normalize_name(name: str) -> str:
    return normalize_key(name).replace("_", "")


def _find_subclasses(module: ModuleType, base: type[T]) -> list[type[T]]:
    """Return the public subclasses of `base` that `module` or its submodules define, or that its `__all__` lists."""
    return [
        value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base) and not name.startswith("_")
        if f"{value.__module__}.".startswith(f"{module.__name__}.") or name in getattr(module, "__all__", ())
    ]


def _load_plugin(spec: str) -> tuple[ModuleType, object]:
    """Import `spec`, and return its module and the attribute that it names, or None if it names none."""
    entry_points = {}
    if "/" not in spec:
        entry_points = {point.name: point for point in metadata.entry_points(group=ENTRY_POINT_GROUP)}
    target = entry_points[spec].value if spec in entry_points else spec
    match = re.fullmatch(r"(.+):(\w+)", target)
    location, attribute_name = match.groups() if match else (target, "")
    is_file = location.endswith(".py")
    if is_file and not Path(location).is_file():
        raise PluginError(f"the plug-in {spec} cannot be found: there is no file {location}")
    try:
        module = _import_file(Path(location).resolve()) if is_file else _import_module(location)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{location}.".startswith(f"{error.name}."):
            hint = f"; those installed are {', '.join(entry_points)}" if entry_points else ""
            raise PluginError(f"the plug-in {spec} is no .py file, module or installed plug-in{hint}") from None
        raise PluginError(f"the plug-in {spec} failed to load:\n{_format_plugin_traceback(error)}") from error
    if not attribute_name:
        return module, None
    if not hasattr(module, attribute_name):
        raise PluginError(f"the plug-in {spec} cannot be found: {location} has no {attribute_name}")
    return module, getattr(module, attribute_name)


def _import_module(name: str) -> ModuleType:
    _add_to_sys_path(Path.cwd())
    return import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import `path`, by its stem if that resolves to it, so that plug-ins that import each other share classes."""
    _add_to_sys_path(path.parent)
    importlib.invalidate_caches()
    stem_spec = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if stem_spec and stem_spec.origin and Path(stem_spec.origin).resolve() == path:
        return import_module(path.stem)
    name = re.sub(r"\W", "_", str(path.with_suffix("")))
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _add_to_sys_path(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))


def _format_plugin_traceback(error: Exception) -> str:
    """Format the traceback of `error` without the stack frames of the plug-in loader."""
    exception = traceback.TracebackException.from_exception(error)
    exception.stack[:] = [
        entry for entry in exception.stack if entry.filename != __file__ and "importlib" not in entry.filename
    ]
    return "".join(exception.format()).rstrip()


def _resolve_type_hint(system_class: type[System], parameter: inspect.Parameter) -> Any:
    """Return the type of one constructor parameter, or Any if it is absent or cannot be resolved.

    Each is resolved separately, since another annotation may use a name that is imported only for type checking.
    """
    if parameter.annotation is parameter.empty:
        return Any
    annotated = SimpleNamespace(__annotations__={"value": parameter.annotation})
    namespace = getattr(inspect.unwrap(system_class.__init__), "__globals__", {})
    try:
        return get_type_hints(annotated, namespace, include_extras=True)["value"]
    except NameError:
        return Any


def _build_system(system_class: type[System], table: Mapping[str, Any]) -> System:
    """Instantiate `system_class` with `table` as keywords, validated against the annotations of its `__init__`."""
    keys = set(map(normalize_key, table))
    given_types = {}
    fields: list[Any] = []
    for name, parameter in inspect.signature(system_class).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if normalize_key(name) in keys:
            given_types[name] = _resolve_type_hint(system_class, parameter)
        field_type = given_types.get(name, Any)
        is_required = parameter.default is parameter.empty
        fields.append((name, field_type) if is_required else (name, field_type, None))
    try:
        values = convert_to_struct(table, msgspec.defstruct(system_class.__name__, fields, kw_only=True))
    except ValueError as error:
        raise PluginError(f"the settings of the plug-in {system_class.__name__}: {error}") from None
    try:
        return system_class(**{name: getattr(values, name) for name in given_types})
    except Exception as error:
        details = _format_plugin_traceback(error)
        raise PluginError(f"the plug-in {system_class.__name__} failed to start:\n{details}") from error
