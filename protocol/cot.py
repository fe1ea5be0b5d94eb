"""The Cursor on Target (CoT) conventions that the feed and the gateway share: types, affiliations and loop markers."""

from .constants import FORCES, get_side_index
from .symbols import find_entity_type, find_symbol
from .wire.identifiers import EntityType

ATOM_TYPE_PREFIX = "a-"
"""Starts the type of an event that reports a physical object."""
DELETE_TYPE = "t-x-d-d"
"""The type of TAK's event that removes the object to which it links."""

UID_PREFIX = "disworld-"
"""Starts the uid of every event that is made from a DIS entity. The gateway ignores those events."""
GATEWAY_CAPABILITIES = 0x0004_A000
"""The capabilities field of every entity that is made from a CoT event. The feed omits those entities.

The mark has to be in the PDU, since the feed may be another node. SISO assigns bits 0 to 9, and some decoders count
from the other end of the field, so these bits are unassigned in either order. `UID_PREFIX` alone prevents a loop.
"""

# For each observer's side, the affiliation of each side in the order of FORCES.
_AFFILIATIONS = {"friendly": "ufhn", "opposing": "uhfn", "neutral": "unnf"}
# Assumed friends are friends, and suspects are hostile. So are jokers and fakers, who play the enemy in an exercise.
_BASIC_AFFILIATIONS = {"a": "f", "s": "h", "j": "h", "k": "h"}


class Perspective:
    """Converts between DIS forces and types and CoT types, for an observer of the force id `seen_as`.

    Raises ValueError if `seen_as` is on no side.
    """

    def __init__(self, seen_as: int) -> None:
        side = FORCES[get_side_index(seen_as)]
        if side not in _AFFILIATIONS:
            raise ValueError(f"seen-as must be a friendly, opposing or neutral force, not force {seen_as}")
        self._affiliations = _AFFILIATIONS[side]
        self._forces = {
            "f": seen_as,
            "h": FORCES.index("friendly" if side == "opposing" else "opposing"),
            "n": FORCES.index("neutral"),
        }

    def format_cot_type(self, entity_type: EntityType, force: int) -> str:
        """Return the CoT type of an entity, such as `a-h-A-M-F-F` for a hostile fighter."""
        return ATOM_TYPE_PREFIX + "-".join(self._affiliations[get_side_index(force)] + find_symbol(entity_type).code)

    def parse_cot_type(self, cot_type: str) -> tuple[EntityType, int]:
        """Return the entity type and the force id for `cot_type`, which starts with `ATOM_TYPE_PREFIX`."""
        affiliation, *code_fields = cot_type.removeprefix(ATOM_TYPE_PREFIX).split("-")
        force = self._forces.get(_BASIC_AFFILIATIONS.get(affiliation, affiliation), FORCES.index("other"))
        return find_entity_type("".join(code_fields)), force
