"""Settings from a TOML config file and from the options that override it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from ..components import Settings
from ..components.config_loader import load_toml_struct, normalize_key, read_toml
from ..components.settings import to_string_list


def has_config_key(path: Path | None, key: str) -> bool:
    """Return whether there is a config file `path`, and it sets `key`."""
    return path is not None and key in map(normalize_key, read_toml(path))


def load_config_values(path: Path | None) -> dict[str, Any]:
    """Read the config file `path`, if there is one, and resolve the file names in it against its directory."""
    if path is None:
        return {}
    values = asdict(load_toml_struct(path, Settings))
    directory = path.parent
    values["plugin"] = [str(directory / spec) if ".py" in spec else spec for spec in to_string_list(values["plugin"])]
    values["terrain"] = [str(directory / name) for name in to_string_list(values["terrain"])]
    for name in ("basemap", "credentials"):
        if values[name]:
            values[name] = str(directory / values[name])
    return values


def merge_settings(config_values: Mapping[str, Any], option_values: Mapping[str, Any]) -> Settings:
    """Return the settings of `config_values`, overridden by the `option_values` that are set.

    The plug-ins of both are combined. Raise ValueError for an invalid value.
    """
    overrides = {name: value for name, value in option_values.items() if value not in (None, [])}
    overrides["plugin"] = [*config_values.get("plugin", []), *to_string_list(overrides.get("plugin", []))]
    return Settings.from_mapping({**config_values, **overrides})
