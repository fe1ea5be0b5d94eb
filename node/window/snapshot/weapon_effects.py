"""The kind and the size of the visible effect of a shot or a detonation.

Most senders leave the warhead 0, so the size comes from the calibre or the mass in the munition's SISO name, or else
from its domain and category. All sizes are notional.
"""

import math
import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ....components.exercise.warfare import DUD_RESULTS, IMPACT_RESULTS
from ....protocol import DetonationPdu, EntityType, FirePdu, siso
from ....protocol.constants import MUNITION
from ....protocol.pdus.warfare import ExpendableDescriptor, ExplosionDescriptor, MunitionDescriptor


class EffectKind(IntEnum):
    """What a detonation looks like."""

    FIREBALL = 0
    """An explosion on a target."""
    AIR_BURST = 1
    GROUND_BURST = 2
    WATER_BURST = 3
    SPARK = 4
    """The impact of an inert round on a target."""
    DUST = 5
    SPLASH = 6
    SMOKE = 7
    FLARE = 8


EXPLOSION_KINDS = (EffectKind.FIREBALL, EffectKind.AIR_BURST, EffectKind.GROUND_BURST, EffectKind.WATER_BURST)


class DetonationEffect(NamedTuple):
    """A detonation's appearance. `radius_m` is that of its fireball or its puff: 0.25 for a rifle round."""

    kind: EffectKind
    radius_m: float


class _Munition(NamedTuple):
    radius_m: float
    muzzle_radius_m: float
    is_inert: bool = False


MAX_SMALL_ARMS_MUZZLE_RADIUS_M = 0.3
_MAX_RADIUS_M = 400.0
_MIN_SHELL_CALIBRE_MM = 20
_RADIUS_PER_CALIBRE = 0.04  # metres per millimetre
_MUZZLE_RADIUS_PER_CALIBRE = 0.018
_RADIUS_PER_CUBE_ROOT_KG = 1.8
_INERT_SCALE = 0.35
_MIN_INERT_RADIUS_M = 0.25
_POUND_KG = 0.4536
_GUIDED, _BALLISTIC, _FIXED = 1, 2, 3
_ANTI_AIR, _ANTI_ARMOUR, _ANTI_SHIP, _ANTI_SUBMARINE, _ANTI_PERSONNEL, _STRATEGIC, _TACTICAL = 1, 2, 6, 7, 8, 10, 11
_UNKNOWN_MUNITION = _Munition(4, 1)
_GUIDED_RADII_M = {_ANTI_AIR: 5, _ANTI_ARMOUR: 3.5, _ANTI_SHIP: 14, _ANTI_SUBMARINE: 14, _STRATEGIC: 25, _TACTICAL: 16}
_DEFAULT_CALIBRES_MM = {_ANTI_AIR: 25, _ANTI_ARMOUR: 105, _ANTI_PERSONNEL: 7.62}
_CALIBRE = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)(?:\s*x\s*\d+)?[ -]?mm\b", re.IGNORECASE)
_MASS = re.compile(r"(?<![\d.,])(\d+(?:\.\d+)?)[ -]?(kg|lb)", re.IGNORECASE)
_KINETIC_NAME = re.compile(r"\b(AP(FS)?DS|KE)\b")
_EXPLOSIVE_NAME = re.compile(r"\bHE\b|frag|grenade|bomb|rocket|mortar|FAB-|RBK|cluster", re.IGNORECASE)

# Warheads (SISO-REF-010, UID 60).
_FUEL_AIR_WARHEAD = 20
_EXPLOSIVE_WARHEADS = range(1000, 2000)
_SMOKE_WARHEADS = (range(2000, 3000), range(8000, 10_000))  # the second are chemical and biological
_ILLUMINATION_WARHEAD = 3000
_BLANK_WARHEAD = 4001
_SOLID_WARHEADS = range(4000, 6000)  # practice and kinetic
_NUCLEAR_WARHEADS = range(7000, 8000)

# Detonation results (UID 62).
_OTHER_RESULT = 0
_ARMOUR_PIERCING_RESULT = 10
_TARGET_RESULTS = IMPACT_RESULTS | {18, 19, 20, 22}
_GROUND_RESULTS = frozenset({3, 4, 11, 12, 13, 21})
_WATER_RESULTS = frozenset({14, 15, 16, 24})
_SCALE_BY_RESULT = dict.fromkeys((7, 11, 14, 18), 0.6) | dict.fromkeys((9, 13, 16, 20), 1.6)  # small and large

FLARE_CATEGORIES = (2, 3, 7, 12, 13)
SMOKE_CATEGORIES = (8, 12)
"""With `FLARE_CATEGORIES`, the categories of expendables that are visible."""


def classify_detonation(pdu: DetonationPdu) -> DetonationEffect | None:
    """Return the effect of `pdu`, or None for a dud, a blank, or an inert round that struck nothing."""
    descriptor = pdu.descriptor
    if pdu.result in DUD_RESULTS:
        return None
    if isinstance(descriptor, ExpendableDescriptor):
        is_flare = descriptor.expendable_type.category in FLARE_CATEGORIES
        return DetonationEffect(EffectKind.FLARE if is_flare else EffectKind.SMOKE, 2.0)
    munition = _UNKNOWN_MUNITION
    if isinstance(descriptor, ExplosionDescriptor) and descriptor.force_kg_tnt > 0:
        munition = munition._replace(radius_m=_compute_blast_radius_m(descriptor.force_kg_tnt))
    elif isinstance(descriptor, MunitionDescriptor):
        munition = _apply_warhead(_describe_munition(descriptor.munition_type), descriptor.warhead)
        if descriptor.warhead == _BLANK_WARHEAD:
            return None
        if descriptor.warhead == _ILLUMINATION_WARHEAD:
            return DetonationEffect(EffectKind.FLARE, munition.radius_m)
        if any(descriptor.warhead in warheads for warheads in _SMOKE_WARHEADS):
            return DetonationEffect(EffectKind.SMOKE, munition.radius_m)
    if munition.is_inert or pdu.result == _ARMOUR_PIERCING_RESULT:
        return _classify_impact(pdu.result, max(_INERT_SCALE * munition.radius_m, _MIN_INERT_RADIUS_M))
    return _classify_explosion(pdu.result, munition.radius_m * _SCALE_BY_RESULT.get(pdu.result, 1))


def compute_muzzle_radius_m(pdu: FirePdu) -> float:
    """Return the radius of the flash of `pdu`: 0.1 for a rifle, and 0 for a bomb, a mine or an expendable."""
    if isinstance(pdu.descriptor, MunitionDescriptor):
        return _describe_munition(pdu.descriptor.munition_type).muzzle_radius_m
    return 0.0


def _classify_impact(result: int, radius_m: float) -> DetonationEffect | None:
    if result in _TARGET_RESULTS:
        return DetonationEffect(EffectKind.SPARK, radius_m)
    if result in _WATER_RESULTS:
        return DetonationEffect(EffectKind.SPLASH, radius_m)
    if result in _GROUND_RESULTS or result == _OTHER_RESULT:
        return DetonationEffect(EffectKind.DUST, radius_m)
    return None


def _classify_explosion(result: int, radius_m: float) -> DetonationEffect:
    if result in _TARGET_RESULTS:
        return DetonationEffect(EffectKind.FIREBALL, radius_m)
    if result in _WATER_RESULTS:
        return DetonationEffect(EffectKind.WATER_BURST, radius_m)
    return DetonationEffect(EffectKind.GROUND_BURST if result in _GROUND_RESULTS else EffectKind.AIR_BURST, radius_m)


def _apply_warhead(munition: _Munition, warhead: int) -> _Munition:
    if warhead in _NUCLEAR_WARHEADS:
        return munition._replace(radius_m=_MAX_RADIUS_M, is_inert=False)
    if warhead == _FUEL_AIR_WARHEAD:
        return munition._replace(radius_m=2.5 * munition.radius_m, is_inert=False)
    if warhead in _EXPLOSIVE_WARHEADS or warhead in _SOLID_WARHEADS:
        return munition._replace(is_inert=warhead in _SOLID_WARHEADS)
    return munition


@lru_cache(maxsize=1024)
def _describe_munition(munition_type: EntityType) -> _Munition:
    if munition_type.kind != MUNITION:
        return _UNKNOWN_MUNITION
    domain = munition_type.domain
    if munition_type.category == _GUIDED:
        return _Munition(_GUIDED_RADII_M.get(domain, 8), 1.2)
    if munition_type.category == _FIXED:
        return _Munition({_ANTI_SHIP: 14, _ANTI_SUBMARINE: 14, _ANTI_PERSONNEL: 1.5}.get(domain, 3), 0)
    if munition_type.category != _BALLISTIC:
        return _UNKNOWN_MUNITION
    name = " / ".join(siso.get_type_path(munition_type))
    calibre = _CALIBRE.search(name)
    mass = _MASS.search(name)
    if mass and not calibre:
        return _Munition(_compute_blast_radius_m(float(mass[1]) * (_POUND_KG if mass[2].lower() == "lb" else 1)), 0)
    if domain == _ANTI_PERSONNEL and not calibre and _EXPLOSIVE_NAME.search(name):
        return _UNKNOWN_MUNITION
    calibre_mm = float(calibre[1]) if calibre else _DEFAULT_CALIBRES_MM.get(domain, 155)
    is_inert = calibre_mm < _MIN_SHELL_CALIBRE_MM or bool(_KINETIC_NAME.search(name))
    return _Munition(_RADIUS_PER_CALIBRE * calibre_mm, _MUZZLE_RADIUS_PER_CALIBRE * calibre_mm, is_inert)


def _compute_blast_radius_m(mass_kg: float) -> float:
    return min(_RADIUS_PER_CUBE_ROOT_KG * math.cbrt(mass_kg), _MAX_RADIUS_M)
