"""The damage table: the size of each class of target, and the flight and harm of each class of munition."""

import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache, partial
from importlib import resources
from os import PathLike
from typing import Annotated, Self

import numpy as np
from msgspec import Meta, Struct

from ...protocol import EntityType
from ...protocol.arrays import Array, Floats, Rows
from ..config_loader import load_toml_struct
from ..settings import NonNegative, Positive

_DistanceM = Annotated[float, Meta(ge=0, le=10_000)]
_MAX_INDIVIDUAL_LOOKUPS = 100  # for more types, matching the whole array against every pattern is faster


@lru_cache(maxsize=1024)
def _parse_type_pattern(pattern: str) -> list[tuple[int, int]]:
    """Return the field index and the value of each number in a pattern such as `1.1.*.2`."""
    if not re.fullmatch(r"(\d+|\*)(\.(\d+|\*)){0,6}", pattern, re.ASCII):
        raise ValueError(f"types must be up to seven numbers or *, with dots between, not {pattern!r}")
    return [(field_index, int(number)) for field_index, number in enumerate(pattern.split(".")) if number != "*"]


class _TypeClass(Struct, frozen=True, kw_only=True):
    name: str
    types: list[str]

    def __post_init__(self) -> None:
        for pattern in self.types:
            _parse_type_pattern(pattern)


class TargetClass(_TypeClass, frozen=True, kw_only=True):
    """A `[[target]]` table: the size and mass of the entity types that match `types`."""

    radius_m: _DistanceM
    mass_kg: Positive
    height_m: _DistanceM = 0.0  # of a body with its origin at its base; 0 is a sphere around the origin


class MunitionClass(_TypeClass, frozen=True, kw_only=True):
    """A `[[munition]]` table: the flight of the munition types that match `types`, and their harm by target class."""

    speed_mps: Positive
    range_m: Positive
    harm: dict[str, Positive]
    blast_m: _DistanceM = 0.0
    guided: bool = False

    def get_harm(self, target: TargetClass) -> float:
        """Return the fraction of a `target` that one direct hit destroys."""
        return self.harm.get(target.name, self.harm["other"])


class DamageTable(Struct, frozen=True, kw_only=True, dict=True):
    """The schema of a damage file. An entity type belongs to the first class with a pattern that matches it.

    A body is a sphere around its origin. A person is a column that stands on its origin, and follows the posture. Duds,
    smoke, illumination and practice rounds have no blast.
    """

    harmless_collision_mps: NonNegative
    fatal_collision_mps: Positive
    target: list[TargetClass]
    munition: list[MunitionClass]

    def __post_init__(self) -> None:
        if self.fatal_collision_mps <= self.harmless_collision_mps:
            raise ValueError("fatal_collision_mps must be more than harmless_collision_mps")
        for key, type_classes in (("target", self.target), ("munition", self.munition)):
            if not type_classes or "*" not in type_classes[-1].types:
                raise ValueError(f'the last {key} must have types = ["*"], so that every type has a row')
        names = dict.fromkeys([*(target.name for target in self.target), "other"])
        for munition in self.munition:
            if "other" not in munition.harm or not munition.harm.keys() <= names.keys():
                raise ValueError(f"the harm of {munition.name!r} needs the key other, and may have {', '.join(names)}")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the TOML file at `path`. Raises ValueError if it is invalid."""
        return load_toml_struct(path, cls)

    @staticmethod
    @cache
    def load_default() -> "DamageTable":
        """Return the bundled table, which is read only once."""
        with resources.as_file(resources.files("disworld.assets") / "damage.toml") as path:
            return DamageTable.load(path)

    @cached_property
    def max_radius_m(self) -> float:
        """The greatest extent of any target class's body from its origin."""
        return max(max(target.radius_m, target.height_m) for target in self.target)

    def get_target_class(self, entity_type: EntityType) -> TargetClass:
        """Return the first target class that matches `entity_type`."""
        return self.target[self._target_index_lookup(entity_type)]

    def get_munition_class(self, entity_type: EntityType) -> MunitionClass:
        """Return the first munition class that matches `entity_type`."""
        return self.munition[self._munition_index_lookup(entity_type)]

    def find_target_indices(self, types: Array) -> Rows:
        """Return the index in `target` of each of `types`, which has shape (7, n)."""
        count = types.shape[1]
        if count <= _MAX_INDIVIDUAL_LOOKUPS:
            return np.fromiter(map(self._target_index_lookup, zip(*types.tolist(), strict=True)), np.intp, count)
        indices = np.zeros(count, np.intp)
        for index, target in reversed(list(enumerate(self.target))):
            for pattern in target.types:
                matches = np.ones(count, bool)
                for field_index, number in _parse_type_pattern(pattern):
                    matches &= types[field_index] == number
                np.putmask(indices, matches, index)
        return indices

    def get_radii_m(self, types: Array) -> Floats:
        """Return the radius of the target class of each of `types`, which has shape (7, n)."""
        return np.array([target.radius_m for target in self.target], np.float64)[self.find_target_indices(types)]

    @cached_property
    def _target_index_lookup(self) -> Callable[[EntityType | tuple[int, ...]], int]:
        return lru_cache(4096)(partial(_find_first_match, self.target))

    @cached_property
    def _munition_index_lookup(self) -> Callable[[EntityType], int]:
        return lru_cache(4096)(partial(_find_first_match, self.munition))


def _find_first_match(type_classes: Sequence[_TypeClass], entity_type: EntityType | tuple[int, ...]) -> int:
    numbers = tuple(entity_type)
    return next(
        index
        for index, type_class in enumerate(type_classes)
        for pattern in type_class.types
        if all(numbers[field_index] == number for field_index, number in _parse_type_pattern(pattern))
    )
