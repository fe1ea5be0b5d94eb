"""The bits of the appearance field that the node itself reads or writes. `siso` has every field by name."""

from typing import Any

from .constants import PLATFORM
from .wire import EntityType

# These mean the same for every kind of entity.
FROZEN = 1 << 21
DEACTIVATED = 1 << 23
DAMAGE_SHIFT = 3
DAMAGE_MASK = 3 << DAMAGE_SHIFT

# These are a platform's. A life form has other fields in the same bits.
IMMOBILE = 1 << 1
SMOKING = 1 << 5
FLAMING = 1 << 15
POWER_PLANT_ON = 1 << 22


def extract_damage_bits(appearance: Any) -> Any:
    """Return the damage level, from 0 to 3, of an appearance field or of an array of them."""
    return (appearance & DAMAGE_MASK) >> DAMAGE_SHIFT


def replace_damage_bits(appearance: int, damage: int) -> int:
    """Return `appearance` with the damage level `damage`."""
    return appearance & ~DAMAGE_MASK | damage << DAMAGE_SHIFT


def get_running_appearance(entity_type: EntityType) -> int:
    """Return the appearance of an intact, running entity: the power-plant bit for a platform, and otherwise 0."""
    return POWER_PLANT_ON if entity_type.kind == PLATFORM else 0
