"""Enums for force, kind, domain and damage, whose members compare equal to their numbers and to their names."""

from __future__ import annotations

import operator
import re
from collections import Counter
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, ClassVar, Self

from . import constants
from .wire.enumerations import get_labels, value_of
from .wire.names import normalize_name


class SisoEnum(IntEnum):
    """The base of an enum of SISO-REF-010 values. Comparing a member with text that names no value raises ValueError.

    A subclass has its SISO `enumeration` and the `max_value` of its field. An unlisted number up to that is
    valid in DIS, so it becomes a member whose name is its digits.

    A member hashes as its number, so text does not find it in a set or a dict. In a decoded PDU, `force` is a member
    and the other enumerated fields are plain numbers, as are the parts of an `EntityType`.
    """

    enumeration: ClassVar[str]
    max_value: ClassVar[int]

    def __init_subclass__(cls, enumeration: str = "", max_value: int = 255) -> None:
        cls.enumeration = enumeration
        cls.max_value = max_value

    @classmethod
    def parse(cls, value: object, parameter: str = "") -> Self:
        """Return the member for a number, a name or a SISO label, ignoring case and punctuation.

        Raises ValueError, which names `parameter` and lists the valid names.
        """
        try:
            return _find_member(cls, value)  # type: ignore[return-value]
        except (TypeError, ValueError):
            pass
        names = ", ".join(member.name.lower() for member in cls)
        subject = parameter or cls.__name__.lower()
        raise ValueError(f"{subject} must be a number from 0 to {cls.max_value} or one of {names}, not {value!r}")

    @classmethod
    def list_by_number(cls) -> tuple[Self, ...]:
        """Return the member for each number up to `max_value`. Indexing this is faster than calling the class."""
        return tuple(map(cls, range(cls.max_value + 1)))

    @classmethod
    def _missing_(cls, value: object) -> Any:
        if isinstance(value, str):
            return cls.parse(value)
        if not (isinstance(value, int) and 0 <= value <= cls.max_value):
            return None
        member = int.__new__(cls, value)
        member._name_ = str(value)
        member._value_ = value
        return cls._value2member_map_.setdefault(value, member)

    def __eq__(self, other: object) -> bool:
        return int.__eq__(self, self.parse(other) if isinstance(other, str) else other)

    def __ne__(self, other: object) -> bool:
        return int.__ne__(self, self.parse(other) if isinstance(other, str) else other)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (int(self),)  # Python 3.11 pickles by name, which fails for an unlisted number

    __hash__ = int.__hash__


@lru_cache(maxsize=1024, typed=True)
def _find_member(enum: type[SisoEnum], value: Any) -> SisoEnum:
    if isinstance(value, SisoEnum) and not isinstance(value, enum):
        raise TypeError(f"{value!r} is not a {enum.__name__}")
    if isinstance(value, bool) and enum.max_value > 1:
        raise TypeError(f"{value} is not a {enum.__name__}")
    if not isinstance(value, str):
        return enum(operator.index(value))
    if value.isdecimal():
        return enum(int(value))
    for member in enum:
        if normalize_name(member.name) == normalize_name(value):
            return member
    if not any(map(str.isalpha, value)):  # normalizing drops the sign of "-1"
        raise ValueError(f"{value!r} is neither a name nor an unsigned number")
    return enum(value_of(enum.enumeration, value))


class _GeneratedEnum(SisoEnum):
    """The base of the enums that `build_enum` returns."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return int, (int(self),)  # another process cannot import the class


@cache
def build_enum(name: str, enumeration: str, max_value: int) -> type[SisoEnum]:
    """Return the enum of the field `name`, whose numbers up to `max_value` have the labels of the SISO `enumeration`.

    A member is named after the part of its label before any parentheses, unless that is ambiguous.
    """
    labels = get_labels(enumeration)
    names = {number: re.sub(r"\W+", "_", label.partition(" (")[0]).strip("_") for number, label in labels.items()}
    name_counts = Counter(map(normalize_name, names.values()))
    members = {
        name.upper(): number for number, name in names.items() if name and name_counts[normalize_name(name)] == 1
    }
    enum: type[SisoEnum] = _GeneratedEnum(name.title().replace("_", ""), members)  # type: ignore[call-arg, assignment, arg-type]
    enum.enumeration = enumeration
    enum.max_value = max_value
    return enum


class Force(SisoEnum, enumeration="ForceID"):
    """The force id. Ids 4 to 30 are further forces, with labels such as "Opposing 2"."""

    OTHER = 0
    FRIENDLY = 1
    OPPOSING = 2
    NEUTRAL = 3


class Kind(SisoEnum, enumeration="EntityKind"):
    """The first number of an entity type."""

    OTHER = 0
    PLATFORM = constants.PLATFORM
    MUNITION = constants.MUNITION
    LIFE_FORM = constants.LIFE_FORM
    ENVIRONMENTAL = 4
    CULTURAL_FEATURE = 5
    SUPPLY = constants.SUPPLY
    RADIO = 7
    EXPENDABLE = 8
    SENSOR_EMITTER = 9


class Domain(SisoEnum, enumeration="PlatformDomain"):
    """Where an entity operates: the second number of its type, unless it is a munition or a supply."""

    OTHER = 0
    LAND = constants.LAND
    AIR = constants.AIR
    SURFACE = constants.SURFACE
    SUBSURFACE = constants.SUBSURFACE
    SPACE = 5


class Damage(SisoEnum, enumeration="AppearanceDamage", max_value=3):
    """The damage level in bits 3 and 4 of the appearance field."""

    NONE = 0
    SLIGHT = 1
    MODERATE = 2
    DESTROYED = 3


DAMAGE_NAMES = tuple(damage.name.lower() for damage in Damage)
"""The name of each `Damage` value in reports and exports."""


def to_operating_domain(kind: Any, domain: Any) -> Any:
    """Return the `Domain` number for the first two numbers of an entity type, or for arrays of them.

    It is 0 for a munition or a supply, whose second number is from another enumeration: 1 is anti-air, and not land.
    """
    return domain * ((kind != constants.MUNITION) & (kind != constants.SUPPLY))
