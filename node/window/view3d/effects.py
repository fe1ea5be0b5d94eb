"""Muzzle flashes, tracers, detonations, smoke, flames and flares in the 3D views."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....components.exercise import Damage, extract_damage_bits
from ....components.transforms import decode_type_code, extract_category, extract_kind
from ....protocol.appearance import FLAMING, SMOKING
from ....protocol.arrays import Array, Floats, Rows
from ....protocol.constants import CULTURAL_FEATURE, EXPENDABLE, LAND, PLATFORM
from ....protocol.spatial.vectors import norm
from ..drawing import theme
from ..layer import View
from ..snapshot.effects import DETONATION_DURATION_S, SHOT_DURATION_S, select_drawn_rows
from ..snapshot.weapon_effects import FLARE_CATEGORIES, SMOKE_CATEGORIES, EffectKind
from .models import get_model

FLAME = (255, 128, 36)
FLASH = (255, 238, 176)
_EMBER = (255, 196, 72)
_SMOKE = (48, 48, 52)
_MAX_PLUMES = 8
_MAX_SIGNALS = 24
_SMOKE_PARTICLE_COUNT = 20
_SMOKE_LIFETIME_S = 6.0
_FLAME_PARTICLE_COUNT = 10
_FLAME_LIFETIME_S = 0.8
_GOLDEN_ANGLE = 2.4
_MIN_DEPTH_M = 0.4  # so that the first-person view shows a rifle's flash
_MUZZLE_FLASH_S = 0.12
_MAX_EXTENT = 5  # of a detonation's particles, in multiples of its radius
_DUST = (150, 130, 98)
_SPRAY = (238, 244, 250)
_PALE_SMOKE = (214, 214, 212)
_SIGNAL_COLOURS = {2: (232, 60, 48), 3: (72, 208, 96)}  # by the specific of a smoke or flare marker; otherwise white
_MARKER_CATEGORY = 6
_SMOKE_MARKER = 6
_FLARE_MARKER = 7


class _Particle(NamedTuple):
    location_ecef_m: Floats
    radius_m: float
    colour: theme.Colour
    opacity: float


class _Puff(NamedTuple):
    """One particle of a detonation. Lengths are in multiples of the detonation's radius."""

    colour: theme.Colour
    lifetime: float
    """A fraction of `DETONATION_DURATION_S`."""
    start_radius: float
    end_radius: float
    rise: float = 0.0


_FIRE = (_Puff(FLAME, 0.33, 0.9, 1.9, 0.2), _Puff(FLASH, 0.16, 0.9, 0.9))
_PUFFS_BY_KIND = {
    EffectKind.FIREBALL: (_Puff(_SMOKE, 1, 1, 2.4, 1.6), *_FIRE),
    EffectKind.AIR_BURST: (_Puff(_SMOKE, 1, 0.9, 2), *_FIRE),
    EffectKind.GROUND_BURST: (_Puff(_DUST, 1, 1, 2.2, 0.8), _Puff(_SMOKE, 0.9, 0.6, 1.5, 2.4), *_FIRE),
    EffectKind.WATER_BURST: tuple(
        _Puff(_SPRAY, 1 - 0.08 * rise, 0.7, 1.6 - 0.2 * rise, rise) for rise in (0.4, 1.4, 2.4, 3.4)
    ),
    EffectKind.SPARK: (_Puff(_PALE_SMOKE, 0.25, 0.5, 1.4, 0.5), _Puff(FLASH, 0.07, 1, 0.6)),
    EffectKind.DUST: (_Puff(_DUST, 0.4, 0.7, 1.8, 0.8), _Puff(_DUST, 0.3, 0.5, 1.1, 2)),
    EffectKind.SPLASH: (_Puff(_SPRAY, 0.3, 0.6, 1.2, 0.5), _Puff(_SPRAY, 0.25, 0.4, 0.8, 2.5)),
    EffectKind.SMOKE: (_Puff(_PALE_SMOKE, 1, 1, 3.5, 0.8), _Puff(_PALE_SMOKE, 1, 0.6, 2.5, 2)),
    EffectKind.FLARE: (_Puff(_EMBER, 1, 1.5, 1.5), _Puff(theme.WHITE, 1, 0.6, 0.6)),
}
# Many senders, and this node, report an impact on the sea as one on the ground.
_KIND_AT_SEA = {EffectKind.GROUND_BURST: EffectKind.WATER_BURST, EffectKind.DUST: EffectKind.SPLASH}


def draw_effects(view: View, rows: Rows, is_over_sea: Callable[[Floats], Array]) -> None:
    """Draw the shots and detonations, and the smoke, flames and flares of the entities in `rows`.

    `is_over_sea` returns a mask of the ECEF points (3, n) that are over water.
    """
    scene = view.scene
    rows = rows[scene.key[rows] != view.eyes]
    kinds = extract_kind(view.type_code[rows])
    appearance = scene.appearance[rows]
    is_burning = (appearance & (SMOKING | FLAMING) != 0) & ((kinds == PLATFORM) | (kinds == CULTURAL_FEATURE))
    is_wreck = (extract_damage_bits(appearance) == Damage.DESTROYED.value) & (kinds == PLATFORM)
    particles: list[_Particle] = []
    for row in rows[is_burning | is_wreck][:_MAX_PLUMES][::-1].tolist():
        size_m = min(0.2 * get_model(view.type_code.item(row)).radius_m, 9)
        particles += _iter_plume_particles(view, row, size_m, _SMOKE, has_flames=bool(scene.appearance[row] & FLAMING))
    is_marker = (kinds == CULTURAL_FEATURE) & (extract_category(view.type_code[rows]) == _MARKER_CATEGORY)
    for row in rows[is_marker | (kinds == EXPENDABLE)][:_MAX_SIGNALS][::-1].tolist():
        particles += _iter_signal_particles(view, row)
    particles += _draw_tracers(view)
    particles += _iter_detonation_particles(view, is_over_sea)
    _draw_particles(view, particles)


def _draw_tracers(view: View) -> list[_Particle]:
    """Draw the tracers' lines, and return the particles of their heads and of the muzzle flashes."""
    shots = view.scene.effects.shots
    camera = view.camera
    if not len(shots):
        return []
    progress = 3 * (view.scene.now - shots["time"]) / SHOT_DURATION_S
    starts = shots["start_ecef_m"].T
    path = shots["end_ecef_m"].T - starts
    tails = starts + path * progress
    heads = starts + path * np.minimum(1, progress + 0.12)
    rows = select_drawn_rows(
        shots, (progress < 1) & camera.is_in_frustum(camera.to_camera_frame(heads), norm(heads - tails))
    )
    camera.lines(view.canvas, tails[:, rows], heads[:, rows], FLASH)
    radii_m = shots["muzzle_radius_m"]
    particles = [_Particle(heads[:, row], min(0.4 * radii_m[row], 0.5), FLASH, 1) for row in rows.tolist()]
    flash_ages = (view.scene.now - shots["time"]) / _MUZZLE_FLASH_S
    is_flashing = (flash_ages < 1) & (radii_m > 0) & camera.is_in_frustum(camera.to_camera_frame(starts), radii_m)
    for row in select_drawn_rows(shots, is_flashing).tolist():
        particles.append(_Particle(starts[:, row], radii_m[row], FLAME, 1 - flash_ages[row]))
        particles.append(_Particle(starts[:, row], radii_m[row] / 2, FLASH, 1 - flash_ages[row]))
    return particles


def _iter_detonation_particles(view: View, is_over_sea: Callable[[Floats], Array]) -> Iterator[_Particle]:
    detonations = view.scene.effects.detonations
    camera = view.camera
    if not len(detonations):
        return
    points = camera.to_camera_frame(detonations["location_ecef_m"].T)
    drawn = detonations[
        select_drawn_rows(detonations, camera.is_in_frustum(points, _MAX_EXTENT * detonations["radius_m"]))
    ]
    fields = drawn[["time", "location_ecef_m", "kind", "radius_m"]].tolist()
    for (time, location_ecef_m, kind, radius_m), has_sea in zip(
        fields, is_over_sea(drawn["location_ecef_m"].T), strict=True
    ):
        for puff in _PUFFS_BY_KIND[_KIND_AT_SEA.get(kind, kind) if has_sea else kind]:
            age = (view.scene.now - time) / DETONATION_DURATION_S / puff.lifetime
            if 0 <= age < 1:
                growth = math.sqrt(age)
                yield _Particle(
                    location_ecef_m + camera.level[2] * (radius_m * puff.rise * growth),
                    radius_m * (puff.start_radius + (puff.end_radius - puff.start_radius) * growth),
                    puff.colour,
                    1 - age**2,
                )


def _iter_signal_particles(view: View, row: int) -> Iterator[_Particle]:
    """Yield the smoke and the light of the expendable or the marker in `row`, if its type has either."""
    entity_type = decode_type_code(view.type_code.item(row))
    colour = None
    if entity_type.kind == EXPENDABLE:
        has_smoke = entity_type.category in SMOKE_CATEGORIES
        has_flare = entity_type.category in FLARE_CATEGORIES
    else:
        has_smoke = (entity_type.domain, entity_type.subcategory) == (LAND, _SMOKE_MARKER)
        has_flare = (entity_type.domain, entity_type.subcategory) == (LAND, _FLARE_MARKER)
        colour = _SIGNAL_COLOURS.get(entity_type.specific)
    if has_smoke:
        yield from _iter_plume_particles(view, row, 0.6, colour or _PALE_SMOKE, has_flames=False)
    if has_flare:
        location_ecef_m = view.scene.location_ecef_m[:, row]
        flicker = 1 + 0.12 * math.sin(40 * view.scene.now + row)
        yield _Particle(location_ecef_m, 3 * flicker, colour or _EMBER, 0.9)
        yield _Particle(location_ecef_m, flicker, theme.WHITE, 1)


def _iter_plume_particles(
    view: View, row: int, size_m: float, colour: theme.Colour, *, has_flames: bool
) -> Iterator[_Particle]:
    scene = view.scene
    east, north, up = view.camera.level
    source = scene.location_ecef_m[:, row] + (1 + 0.6 * size_m) * up

    def iter_ages(count: int, lifetime_s: float) -> Iterator[tuple[float, Floats]]:
        """Yield each particle's age as a fraction of `lifetime_s`, oldest first, and its horizontal offset."""
        newest_index, phase = divmod(scene.now / lifetime_s * count, 1)
        for age_index in reversed(range(count)):
            angle = _GOLDEN_ANGLE * (newest_index - age_index + row)
            yield (age_index + phase) / count, (east * math.cos(angle) + north * math.sin(angle)) * size_m

    drift = (3.5 * up + 1.2 * east) * size_m - scene.velocity_ecef_mps[:, row]
    is_near = norm(source - view.camera.location_ecef_m) < 300 * size_m
    smoke_count = _SMOKE_PARTICLE_COUNT if is_near else _SMOKE_PARTICLE_COUNT // 4
    for age, scatter_m in iter_ages(smoke_count, _SMOKE_LIFETIME_S):
        location_ecef_m = source + drift * (age**1.4 * _SMOKE_LIFETIME_S) + scatter_m * (0.3 + 2.5 * age)
        yield _Particle(location_ecef_m, size_m * (1.2 + 5 * age), colour, min(10 * age, 0.85 * (1 - age)))
    if not has_flames:
        return
    for age, scatter_m in iter_ages(_FLAME_PARTICLE_COUNT if is_near else 2, _FLAME_LIFETIME_S):
        location_ecef_m = source + up * (2.2 * size_m * age) + scatter_m * 0.6 * (1 - age)
        yield _Particle(
            location_ecef_m,
            size_m * (1 - 0.6 * age),
            FLAME if age > 0.3 else _EMBER,
            min(6 * age + 0.3, 1.3 * (1 - age)),
        )


def _draw_particles(view: View, particles: list[_Particle]) -> None:
    particles = [particle for particle in particles if particle.opacity > 0]
    if particles:
        camera = view.camera
        radii_m = np.array([particle.radius_m for particle in particles])
        points = camera.to_camera_frame(np.array([particle.location_ecef_m for particle in particles]).T)
        screen_points = camera.to_screen(points).tolist()
        radii = (radii_m * camera.focal_length / points[2].clip(_MIN_DEPTH_M)).tolist()
        for row in np.flatnonzero((points[2] > _MIN_DEPTH_M) & camera.is_in_frustum(points, radii_m)).tolist():
            view.canvas.draw_glow(screen_points[row], max(3, radii[row]), particles[row].colour, particles[row].opacity)
