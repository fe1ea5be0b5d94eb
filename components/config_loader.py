"""Converts keyword arguments and TOML files to Structs, with errors that name the key and its allowed values."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from io import BytesIO, TextIOWrapper
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from .input_limits import read_small_file
from .toml_limits import MAX_TOML_BYTES, check_toml_limits

T = TypeVar("T")

_get_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """Return the tables of a TOML file. Raises a ValueError that names `path` if it is invalid or exceeds a limit."""
    content = read_small_file(path, MAX_TOML_BYTES)
    try:
        text = TextIOWrapper(BytesIO(content), "utf-8-sig").read()
        check_toml_limits(text.encode())
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise ValueError(f"{path}: a TOML file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path}: not valid TOML: {error}{_describe_non_ascii_character(text, str(error))}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError:
        raise ValueError(f"{path}: the file does not fit in the memory that is available") from None


def _describe_non_ascii_character(text: str, error: str) -> str:
    """Name the character at the position in `error` if it is not ASCII, like a word processor's spaces and quotes."""
    position = re.search(r"line (\d+), column (\d+)", error)
    if position is None:
        return ""
    line, column = map(int, position.groups())
    character = text.split("\n")[line - 1][column - 1 : column]
    if character.isascii():
        return ""
    return f", where it has a {unicodedata.name(character, 'control character').lower()}"


def load_toml_struct(path: str | PathLike[str], schema: type[T]) -> T:
    """Read the TOML file at `path` as a `schema`. Raises a ValueError that names `path` and the invalid key."""
    values = read_toml(path)
    try:
        return convert_to_struct(values, schema)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def convert_to_struct(values: Mapping[str, Any], schema: type[T]) -> T:
    """Validate `values` and convert them to a `schema`. Raises a ValueError that names the invalid key.

    Keys and Literal choices are case-insensitive, keys may have - for _, and numbers may be strings.
    """
    try:
        normalized = _normalize_value(values, _get_type_info(schema), "")
        return msgspec.convert(normalized, schema, strict=False, dec_hook=_decode_path)
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$")
        message = re.sub(r"^Object missing required field `(.*)`", r"\1 is missing", message).replace("`", "")
        if path:
            message = f"{path.strip('.`')}: {message[0].lower()}{message[1:]}"
        raise ValueError(message) from None


def _decode_path(target_type: type, value: Any) -> Any:
    """Convert a string to a Path. Any other value is returned unchanged, for msgspec to reject."""
    return Path(value) if target_type is Path and isinstance(value, str) else value


def normalize_key(key: str) -> str:
    """Return `key` stripped and in lower case, with underscores for hyphens and spaces."""
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def _normalize_value(value: Any, type_info: inspect.Type, path: str) -> Any:
    match type_info, value:
        case inspect.Metadata(), _:
            return _normalize_value(value, type_info.type, path)
        case inspect.UnionType(), _:
            for member in type_info.types:
                value = _normalize_value(value, member, path)
        case inspect.ListType() | inspect.VarTupleType(), list() | tuple():
            return [_normalize_value(item, type_info.item_type, f"{path}[{index}]") for index, item in enumerate(value)]
        case inspect.StructType(), Mapping():
            return _normalize_table(value, type_info, f"{path}." if path else "")
        case inspect.LiteralType(), str() | int() | float():
            choices = {str(choice): choice for choice in type_info.values}
            if str(value).lower() not in choices:
                raise ValueError(f"{path} must be one of {', '.join(choices)}, not {value!r}")
            return choices[str(value).lower()]
        case _ if hasattr(value, "item"):  # a numpy scalar
            return value.item()
    return value


def _normalize_table(table: Mapping[str, Any], type_info: inspect.StructType, path: str) -> dict[str, Any]:
    fields = {normalize_key(field.encode_name): field for field in type_info.fields}
    normalized = {}
    for raw_key, value in table.items():
        key = normalize_key(raw_key)
        if key not in fields:
            close_matches = difflib.get_close_matches(key[:100], fields, 1)
            if close_matches:
                hint = f"did you mean {close_matches[0]}?"
            else:
                hint = f"the known ones are {', '.join(fields) or 'none'}"
            raise ValueError(f"{path}{raw_key:.100} is not a known key; {hint}")
        name = fields[key].encode_name
        if name in normalized:
            raise ValueError(f"{path}{key} is given twice")
        normalized[name] = _normalize_value(value, fields[key].type, path + key)
    return normalized
