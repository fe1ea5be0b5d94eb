"""Columns whose comparison with text matches or raises. numpy alone finds every integer unequal to any text."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ...protocol.arrays import Array
from ...protocol.enums import Damage, Domain, Force, Kind, SisoEnum
from ...protocol.wire.identifiers import Identifier


class NumberArray(np.ndarray[Any, Any]):
    """An integer array for which `==`, `!=`, `in`, `np.isin` and `np.array_equal` raise TypeError on text.

    `==` and `!=` compare each entity of an id or type column with an `EntityId` or `EntityType`, and give shape (n,).
    A selection from it has the same class, and the result of arithmetic is a plain array.
    """

    def _parse_name(self, name: str) -> int:
        raise TypeError(f"this column holds numbers, so it cannot be compared with {name!r}")

    def _convert_names(self, operand: Any) -> Any:
        """Return `operand`, which may be a collection, with each name replaced by its number."""
        if isinstance(operand, str):
            return self._parse_name(operand)
        if isinstance(operand, Identifier):
            raise TypeError(f"{operand!r} can be compared only with a whole column of its kind, by == or !=")
        if isinstance(operand, int):
            return int(operand)  # numpy would widen the whole array to compare it with an enum member
        if isinstance(operand, np.ndarray):
            return self._convert_names(operand.tolist()) if operand.dtype.kind in "OUT" else np.asarray(operand)
        if isinstance(operand, list | tuple | set | frozenset):
            return list(map(self._convert_names, operand))
        return operand

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Identifier) and self.shape[:-1] == (len(other.__struct_fields__),):
            return (np.asarray(self) == np.array(tuple(other))[:, None]).all(axis=0)
        return np.asarray(self) == self._convert_names(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.isin, np.array_equal, np.array_equiv):
            keywords = {
                name: self._convert_names(value) if name in ("element", "test_elements", "a1", "a2") else value
                for name, value in kwargs.items()
            }
            return function(*map(self._convert_names, args[:2]), *args[2:], **keywords)
        return super().__array_function__(function, types, args, kwargs)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if return_scalar else np.asarray(array)


class _EnumArray(NumberArray):
    """A uint8 array of the numbers of an enum, which also compares with their names. One item reads as a member."""

    enum: ClassVar[type[SisoEnum]]

    def _parse_name(self, name: str) -> int:
        return int(self.enum.parse(name))

    def _convert_names(self, operand: Any) -> Any:
        if isinstance(operand, SisoEnum):
            operand = self.enum.parse(operand)  # raises for a member of another enum
        return super()._convert_names(operand)

    def __getitem__(self, index: Any) -> Any:
        item: Any = super().__getitem__(index)
        return self.enum(int(item)) if isinstance(item, np.uint8) else item


class ForceArray(_EnumArray):
    """An array of `Force` numbers."""

    enum = Force


class KindArray(_EnumArray):
    """An array of `Kind` numbers."""

    enum = Kind


class DomainArray(_EnumArray):
    """An array of `Domain` numbers."""

    enum = Domain


class DamageArray(_EnumArray):
    """An array of `Damage` numbers."""

    enum = Damage


class MarkingList(list[str]):
    """A list of markings, whose comparison with one string gives a mask, as that of an array does."""

    def _match_marking(self, marking: str) -> Array:
        return np.array([item == marking for item in self], bool)

    def __eq__(self, other: object) -> Any:
        return self._match_marking(other) if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~self._match_marking(other) if isinstance(other, str) else super().__ne__(other)
