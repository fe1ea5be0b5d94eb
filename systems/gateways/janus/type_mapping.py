"""The equivalence table, which maps Janus's type, side and munition indices to DIS values and back."""

from collections import Counter
from collections.abc import Sequence
from importlib import resources
from os import PathLike
from typing import Annotated, NamedTuple, Self

from msgspec import Meta, Struct, field

from ....components import parse_force, validate_fields
from ....components.config_loader import load_toml_struct, normalize_key
from ....components.markings import MAX_MARKING_LENGTH
from ....protocol import EntityType
from .messages import NO_INDEX

JanusIndex = Annotated[int, Meta(ge=0, lt=2**31)]

_CATEGORY_INDEX = 3  # in an entity type, after kind, domain and country


class TypeMappingRow(Struct, kw_only=True):
    """A Janus index and its DIS entity type, which is normalized to seven dotted numbers."""

    index: JanusIndex
    type: str

    def __post_init__(self) -> None:
        self.type = str(EntityType.parse(self.type))


class ObjectRow(TypeMappingRow, kw_only=True):
    """An `[[object]]` entry: the DIS type, force and marking for a Janus type index."""

    force: int | str = "other"
    marking: str = "JANUS"  # a prefix, which is followed by the object's index

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_fields({"force": self.force, "marking": self.marking})

    def format_marking(self, index: int) -> str:
        """Return the marking of the object `index`, truncating the prefix to fit 11 characters."""
        suffix = f" {index}"
        return (self.marking[: MAX_MARKING_LENGTH - len(suffix)] + suffix).strip()


class MunitionRow(TypeMappingRow, kw_only=True):
    """A `[[munition]]` entry. A guided munition is published as an entity while it flies."""

    guided: bool | None = None


class TypeMapping(Struct, kw_only=True):
    """The contents of an equivalence file. A duplicate index or an unknown force raises `ValueError`."""

    sides: dict[str, JanusIndex] = field(default_factory=lambda: {"friendly": 1, "opposing": 2})
    object: list[ObjectRow] = []
    munition: list[MunitionRow] = []

    def __post_init__(self) -> None:
        self.sides = {str(parse_force(normalize_key(force))): side for force, side in self.sides.items()}
        for name, rows in (("object", self.object), ("munition", self.munition)):
            for index, count in Counter(row.index for row in rows).items():
                if count > 1:
                    raise ValueError(f"more than one {name} has the index {index}")

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None) -> Self:
        """Load the TOML file at `path`, or the bundled table if `path` is None."""
        if path is not None:
            return load_toml_struct(path, cls)
        with resources.as_file(resources.files("disworld.assets") / "janus" / "equivalence.toml") as bundled_path:
            return load_toml_struct(bundled_path, cls)

    def get_side(self, force: int) -> int:
        """Return the Janus side of the DIS force id `force`, or 0 if it is not listed."""
        return self.sides.get(str(force), 0)


class _MatchScore(NamedTuple):
    """How well a row matches an entity type. Scores compare in the order of their fields."""

    matches_category: bool
    equal_field_count: int  # before the first mismatch, not counting wildcards
    matches_all_fields: bool


def find_best_index(rows: Sequence[TypeMappingRow], entity_type: Sequence[int]) -> int:
    """Return the Janus index of the row that best matches `entity_type`. In a row's type, 0 is a wildcard.

    Return `NO_INDEX` unless a row matches down to the category: a tank may map to another tank of its country, but not
    to a truck.
    """
    best_row = max(rows, key=lambda row: _compute_match_score(row, entity_type), default=None)
    if best_row and _compute_match_score(best_row, entity_type).matches_category:
        return best_row.index
    return NO_INDEX


def _compute_match_score(row: TypeMappingRow, entity_type: Sequence[int]) -> _MatchScore:
    pattern = [int(number) for number in row.type.split(".")]
    equal_field_count = 0
    for index, (expected, actual) in enumerate(zip(pattern, entity_type, strict=True)):
        if expected == 0:
            continue
        if expected != actual:
            return _MatchScore(index > _CATEGORY_INDEX, equal_field_count, False)
        equal_field_count += 1
    return _MatchScore(True, equal_field_count, True)
