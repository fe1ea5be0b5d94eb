"""The MIL-STD-2525C symbol of an entity type, from `assets/symbols.toml`, which is loaded on first use."""

import pkgutil
from functools import cache

import msgspec
import numpy as np
from msgspec import Struct

from .. import assets
from .arrays import Array
from .constants import PLATFORM
from .wire.identifiers import EntityType

_MAX_INDEX = 15  # of a kind or a domain. SISO lists neither this value nor a higher one, so those share an index
_CATEGORY_COUNT = 256


class Symbol(Struct, frozen=True, forbid_unknown_fields=True):
    """A row of the table: a symbol, and the entity types that have it. None and an empty tuple match every value."""

    code: str
    """The battle dimension and the function id, such as `AMFF` for a fighter."""
    name: str
    icon: str = ""
    """The name of the drawing in the frame, such as `fixed wing`, if it has one."""
    letters: str = ""
    """The letters in the frame, such as `DD` for a destroyer."""
    kind: int | None = None
    domain: int | None = None
    categories: tuple[int, ...] = ()
    aliases: tuple[str, ...] = ()


class _SymbolFile(Struct):
    symbols: tuple[Symbol, ...]


@cache
def load_symbols() -> tuple[Symbol, ...]:
    """Return the rows of the table, in order of precedence. The last matches every type."""
    return msgspec.toml.decode(pkgutil.get_data(assets.__name__, "symbols.toml") or b"", type=_SymbolFile).symbols


def find_symbol_indices(types: Array) -> Array:
    """Return the index in `load_symbols()` of each entity type. `types` has shape (7, n), as `Columns.type` does."""
    kinds, domains, _, categories = np.asarray(types)[:4]
    return _look_up_indices(kinds, domains, categories)


def find_type_code_symbol_indices(type_codes: Array) -> Array:
    """Return the index in `load_symbols()` of each type code, which is the eight wire bytes of a type as an integer."""
    octets = type_codes.astype("<u8").view(np.uint8).reshape(-1, 8)
    return _look_up_indices(octets[:, 7], octets[:, 6], octets[:, 3])


def find_symbol(entity_type: EntityType) -> Symbol:
    """Return the symbol of one entity type."""
    return load_symbols()[int(find_symbol_indices(np.array(tuple(entity_type))))]


def find_entity_type(code: str) -> EntityType:
    """Return a generic entity type for the symbol `code`, by its longest prefix that the table has."""
    types_by_code = _build_types_by_code()
    prefixes = [prefix for prefix in types_by_code if code.startswith(prefix)]
    return types_by_code[max(prefixes, key=len)]


def _look_up_indices(kinds: Array, domains: Array, categories: Array) -> Array:
    indices: Array = _build_index_table()[np.minimum(kinds, _MAX_INDEX), np.minimum(domains, _MAX_INDEX), categories]
    return indices


@cache
def _build_index_table() -> Array:
    """Return the symbol index for each kind, domain and category."""
    table = np.empty((_MAX_INDEX + 1, _MAX_INDEX + 1, _CATEGORY_COUNT), np.uint8)
    for index, symbol in reversed(list(enumerate(load_symbols()))):
        kinds = slice(None) if symbol.kind is None else symbol.kind
        domains = slice(None) if symbol.domain is None else symbol.domain
        table[kinds, domains, list(symbol.categories) or slice(None)] = index
    return table


@cache
def _build_types_by_code() -> dict[str, EntityType]:
    types_by_code = {"": EntityType(PLATFORM)}
    for symbol in load_symbols():
        category = symbol.categories[0] if symbol.categories else 0
        for code in (symbol.code, *symbol.aliases):
            types_by_code.setdefault(code, EntityType(symbol.kind or PLATFORM, symbol.domain or 0, 0, category))
    return types_by_code
