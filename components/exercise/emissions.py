"""Radar, IFF and laser components. They are published for a local entity, and received for a remote one.

A change is detected within 0.1 s, or up to 1 s in a node with thousands of entities. A destroyed entity's emissions are
switched off. An emission from an unknown entity is ignored.
"""

from typing import cast

from msgspec import Struct
from msgspec.structs import force_setattr

from ...protocol import ElectromagneticEmissionPdu, EmitterSystem, EntityId, decode
from ...protocol.wire import NO_ID
from ..entities.handles import Entity, Vector
from .warfare import to_entity_id

_IFF_CODE_DIGITS = {"mode_1": 2, "mode_2": 4, "mode_3": 4}


class EncodedEmission(Struct, frozen=True, gc=False):
    """An undecoded Emission PDU, which many entities can share, with the numbers of its emitter systems."""

    payload: bytes
    system_numbers: bytes
    are_all_systems_on: bool  # whether an entity that had no systems would have exactly these
    has_changes_only: bool

    def decode_pdu(self) -> ElectromagneticEmissionPdu:
        """Decode `payload` to a new PDU object."""
        return cast(ElectromagneticEmissionPdu, next(decode(self.payload)))


class Emitters:
    """An entity's emitter systems. Each has `beams`, whose `sweep` has angles in the entity's body axes.

    Peers identify systems and beams by number, so a duplicate number is replaced by a free one on sending.
    """

    __slots__ = ("stored_systems",)

    def __init__(self, systems: list[EmitterSystem] | EncodedEmission | None = None) -> None:
        self.stored_systems = [] if systems is None else systems  # an EncodedEmission is decoded at the first read

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Emitters) and self.systems == other.systems

    def __repr__(self) -> str:
        return f"Emitters(systems={self.systems!r})"

    @property
    def systems(self) -> list[EmitterSystem]:
        """The emitter systems. A remote entity's are decoded at the first read."""
        if isinstance(self.stored_systems, EncodedEmission):
            self.stored_systems = self.stored_systems.decode_pdu().systems
        return self.stored_systems

    @systems.setter
    def systems(self, systems: list[EmitterSystem]) -> None:
        self.stored_systems = systems


class Iff(Struct, kw_only=True):
    """A transponder. A code is its octal digits, such as "7700", and None is a mode that is off."""

    mode_1: str | None = None
    mode_2: str | None = None
    mode_3: str | None = None
    mode_c: bool = False  # whether it reports its altitude
    altitude_ft: int | None = None  # what Mode C reports; a local entity's is kept up to date
    on: bool = True
    system_type: int = 1  # Mark X/XII/ATCRBS transponder
    system_name: int = 2  # generic Mark XII

    def __post_init__(self) -> None:
        for name in _IFF_CODE_DIGITS:
            _check_iff_code(name, getattr(self, name))

    def __setattr__(self, name: str, value: object) -> None:
        if name in _IFF_CODE_DIGITS:
            _check_iff_code(name, value)
        force_setattr(self, name, value)


def _check_iff_code(name: str, code: object) -> None:
    if code is not None and (len(str(code)) != _IFF_CODE_DIGITS[name] or str(code).strip("01234567")):
        raise ValueError(f"{name} must be {_IFF_CODE_DIGITS[name]} digits from 0 to 7, not {code!r}")


class Designator(Struct, kw_only=True):
    """A laser spot. While a local entity's `target_id` is in the world, the spot is kept on it."""

    target_id: Entity | EntityId | str = NO_ID
    spot_ecef_m: Vector = (0.0, 0.0, 0.0)
    spot_on_target_m: Vector = (0.0, 0.0, 0.0)  # in the target's body axes
    code: int = 1688
    power_w: float = 1.0
    wavelength_um: float = 1.064

    def __post_init__(self) -> None:
        self.target_id = to_entity_id(self.target_id)
