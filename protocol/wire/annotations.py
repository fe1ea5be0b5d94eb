"""Annotations that qualify a field, inside `Annotated[...]`: labels, versions, optional fields, lists and unions."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct


class Labels(Struct, frozen=True):
    """Names the SISO enumeration that labels the values of an integer field.

    `members`, if given, has the enum member that each possible number is decoded as.
    """

    enumeration: str
    members: tuple[int, ...] = ()


class Versions(Struct, frozen=True):
    """Restricts a field to the DIS versions from `since` to `until`, inclusive.

    In other versions the field is absent, or with `padded` its bytes are padding. Encoding a value other than the
    default in such a version is an error, unless the field is `discardable`.
    """

    since: int = 0
    until: int = 255
    padded: bool = False
    discardable: bool = False


class Before(Struct, frozen=True):
    """Gives the numeric type, such as `U16`, that a field has in the DIS versions before `version`."""

    version: int
    number: Any


class When:
    """Makes a field optional: it is present if all `bits` of the record's `Flags` are set and bit `unless` is clear.

    An absent field is None.
    """

    def __init__(self, *bits: int, unless: int | None = None) -> None:
        self.value = sum(1 << bit for bit in bits)
        self.mask = self.value
        if unless is not None:
            self.mask |= 1 << unless


class Items(Struct, frozen=True):
    """Computes a field's number of items or bytes by calling `rule`, whose parameters name earlier fields."""

    rule: Callable[..., int]


class UntilEnd:
    """Marks a list with no count, which is decoded until only zero bytes remain."""


class Share:
    """Marks the bytes of a list item of unknown size: they are the remaining bytes divided by the remaining items."""


class Subclass:
    """As a `ClassVar` of a base class, marks where a subclass's fields are inserted. By default they are appended."""


class Selected:
    """Selects the member of a union by `bits` bits of the earlier `field`, starting at bit `shift`.

    `cases` maps each member class to its value. Encoding sets those bits to match the member.
    """

    def __init__(self, field: str, cases: dict[type, int], *, shift: int = 0, bits: int = 32) -> None:
        self.field = field
        self.mask = ((1 << bits) - 1) << shift
        self.cases = {member: value << shift for member, value in cases.items()}


class Chosen(Struct, frozen=True):
    """Selects the member of a union by calling `rule`, whose parameters name earlier fields, for the member's class."""

    rule: Callable[..., type]
