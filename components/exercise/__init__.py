"""The components, orders and events of the standard's interactions."""

from ...protocol.appearance import extract_damage_bits
from ...protocol.enums import Damage
from .damage import Collided, Damageable, Damaged, Hit, apply_harm, damage_of, set_damage
from .damage_table import DamageTable
from .emissions import Designator, Emitters, Iff
from .ground import Ground
from .logistics import CancelService, Repair, Resupply, ServiceEnded, Supplier, Supplies
from .management import Answered, Commented, Obeyed, Pull, Push, Request, RequestEnded, TransferFailed, Transferred
from .warfare import Detonated, DetonationResult, Fired, Gun, Shoot

__all__ = [
    "Answered",
    "CancelService",
    "Collided",
    "Commented",
    "Damage",
    "DamageTable",
    "Damageable",
    "Damaged",
    "Designator",
    "Detonated",
    "DetonationResult",
    "Emitters",
    "Fired",
    "Ground",
    "Gun",
    "Hit",
    "Iff",
    "Obeyed",
    "Pull",
    "Push",
    "Repair",
    "Request",
    "RequestEnded",
    "Resupply",
    "ServiceEnded",
    "Shoot",
    "Supplier",
    "Supplies",
    "TransferFailed",
    "Transferred",
    "apply_harm",
    "damage_of",
    "extract_damage_bits",
    "set_damage",
]
