"""Appearance bits that the node enforces: a manager's Stop, damage, smoke and flames, and a wreck's power plant.

A model typically writes the whole appearance field in every frame. Each write is merged with the enforced bits, so it
cannot undo them.
"""

from ...protocol.appearance import DAMAGE_MASK, POWER_PLANT_ON


def merge_appearance(appearance: int, enforced: int) -> int:
    """Return `appearance` with the flags of `enforced` set, and the greater of their damage levels.

    `POWER_PLANT_ON` in `enforced` clears that bit instead.
    """
    flags = (appearance | enforced) & ~DAMAGE_MASK & ~(enforced & POWER_PLANT_ON)
    return flags | max(appearance & DAMAGE_MASK, enforced & DAMAGE_MASK)
