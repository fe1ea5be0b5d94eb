"""Entity ids, simulation addresses and entity types: immutable records of integers, with a text form."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from msgspec import Struct
from msgspec.structs import astuple

from .declarations import get_layout
from .field_types import U8, U16
from .type_names import resolve_type_numbers

_compare_structs = Struct.__eq__


class Identifier(Struct, frozen=True, order=True, gc=False):
    """The base class of a hashable, ordered record of integers, whose text form joins them with `separator`.

    It equals the text that `parse` converts to it, and a tuple of its numbers, but does not have their hashes.
    Comparing it with invalid text raises ValueError.
    """

    separator: ClassVar[str] = ":"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse the text form that `str` returns. Raise ValueError, which names the invalid part."""
        layout = get_layout(cls)
        parsed: Self = layout.normalize(text, layout.name)
        return parsed

    def __eq__(self, other: object) -> bool:
        result = _compare_structs(self, other)
        if result is not NotImplemented:
            return result
        if isinstance(other, str):
            return _compare_structs(self, self.parse(other))
        return astuple(self) == other if isinstance(other, tuple) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = Struct.__hash__

    def __iter__(self) -> Iterator[int]:
        return iter(astuple(self))

    def __str__(self) -> str:
        return self.separator.join(map(str, self))

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class SimulationAddress(Identifier, frozen=True):
    """The id of a simulation application, written as `site:application`."""

    site: U16 = 0
    application: U16 = 0


class EntityId(Identifier, frozen=True):
    """The id of an entity, event, aggregate, object or simulation. In each part, 0 means none and 65535 means all."""

    site: U16 = 0
    application: U16 = 0
    number: U16 = 0

    def __eq__(self, other: object) -> bool:
        if type(other) is EntityId:  # ids are common keys, and this is faster than the base class
            return self.number == other.number and self.application == other.application and self.site == other.site
        return super().__eq__(other)

    __hash__ = Struct.__hash__

    def __str__(self) -> str:
        return f"{self.site}:{self.application}:{self.number}"


class EntityType(Identifier, frozen=True):
    """The SISO type of an entity, munition, supply, radio, aggregate or environment.

    It equals a SISO name only if it is exactly that type, and not one of its variants.
    """

    separator = "."
    kind: U8 = 0
    domain: U8 = 0
    country: U16 = 0
    category: U8 = 0
    subcategory: U8 = 0
    specific: U8 = 0
    extra: U8 = 0

    @classmethod
    def from_name(cls, name: str) -> "EntityType":
        """Return the type with a full or partial SISO `name`. Raise ValueError if it is unknown or ambiguous."""
        return EntityType(*resolve_type_numbers(name))

    def __str__(self) -> str:
        return "%s.%s.%s.%s.%s.%s.%s" % astuple(self)  # noqa: UP031 (half the time of an f-string)


NO_ID = EntityId()
ALL_ENTITIES = EntityId(0xFFFF, 0xFFFF, 0xFFFF)
NO_TYPE = EntityType()
NO_ADDRESS = SimulationAddress()
# Sentinel defaults that mean "the sender". `fill_header_defaults` compares them by identity.
ORIGIN = EntityId()
ORIGIN_ADDRESS = SimulationAddress()
