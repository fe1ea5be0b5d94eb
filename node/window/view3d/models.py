"""The built-in 3D models, and the mapping from entity type to model."""

import math
from functools import cache, lru_cache

import numpy as np

from ....components.transforms import decode_type_code
from ....protocol.constants import (
    AIR,
    CULTURAL_FEATURE,
    EXPENDABLE,
    LAND,
    LIFE_FORM,
    MUNITION,
    PLATFORM,
    SPACE,
    SUBSURFACE,
    SURFACE,
)
from .meshes import (
    FORCE_COLOUR_KEY,
    GUN,
    OLIVE,
    ROTOR,
    STEEL,
    TURRET,
    Mesh,
    MeshFactory,
    build_box,
    build_prism,
    build_quads,
    build_strut,
    build_tube,
    build_wing,
)
from .structures import build_ruin, build_structure
from .volumes import get_volume

_WHITE = (240, 242, 244)
_GREY = (164, 173, 182)
_DARK = (44, 47, 52)
_GLASS = (38, 62, 92)
_SAND = (158, 148, 110)
_SKIN = (208, 164, 132)


def _build_fin(stations: list[tuple[float, float, float]], y: float = 0) -> Mesh:
    """Build a vertical fin through `stations` of (z, leading x, trailing x)."""
    return build_wing([(y, *station) for station in stations], FORCE_COLOUR_KEY)


@cache
def build_light_aircraft() -> Mesh:
    """Build a light aircraft. Its wheels are at z = 0, because the flight model parks it at the ground's height."""
    nose = build_tube([(2.6, 0.05, -0.05, 0.05), (2.2, 0.4, -0.3, 0.3), (1.1, 0.6, -0.42, 0.55)], _WHITE)
    screen = build_tube([(1.1, 0.6, -0.42, 0.55), (0.5, 0.62, -0.85, 0.58)], _GLASS)
    cabin = build_tube([(0.5, 0.62, -0.85, 0.58), (-1.0, 0.58, -0.85, 0.52)], _WHITE)
    window = build_tube([(-1.0, 0.58, -0.85, 0.52), (-1.7, 0.46, -0.42, 0.42)], _GLASS)
    tail = build_tube([(-1.7, 0.46, -0.42, 0.42), (-3.3, 0.28, -0.34, 0.2), (-5.2, 0.07, -0.25, -0.08)], _WHITE)
    half = build_wing([(0, -0.92, 0.6, -1.0), (2.5, -0.98, 0.6, -1.0), (4.8, -1.06, 0.46, -0.72)], _WHITE)
    half += build_wing([(4.8, -1.06, 0.46, -0.72), (5.45, -1.08, 0.4, -0.62)], FORCE_COLOUR_KEY)
    half += build_wing([(0.1, -0.22, -4.05, -5.2), (1.75, -0.22, -4.45, -5.05)], _WHITE)
    half += build_strut((0.3, 0.55, 0.4), (0.2, 2.5, -0.93), 0.03, _GREY)
    half += build_strut((-0.3, 0.4, 0.5), (-0.3, 1.2, 1), 0.035, _GREY)
    wheel = build_prism([(0.15, 0.04, 1, 1.08), (-0.25, 0.11, 0.85, 1.25), (-0.9, 0.02, 1, 1.06)], _DARK)
    half += wheel.translate(y=1.25)
    fin = _build_fin([(-0.32, -3.6, -5.2), (-1.75, -4.95, -5.65)])
    return (nose + screen + cabin + window + tail + half.with_mirror_image() + fin).translate(z=-1.25)


@cache
def build_cowling(eye_height_m: float) -> Mesh:
    """Build the part of the light aircraft that its pilot sees, from `eye_height_m`."""
    nose = build_tube(
        [(0.9, 0.78, 0.42, 1.2), (1.7, 0.62, 0.5, 1.1), (2.2, 0.42, 0.62, 1), (2.3, 0.1, 0.75, 0.9)], _GLASS, 20
    )
    return nose.translate(z=-eye_height_m)


@cache
def build_jet() -> Mesh:
    """Build a jet fighter."""
    sections = [
        (8, 0.03, 0, 0.06),
        (5.5, 0.6, -0.45, 0.5),
        (2, 0.9, -0.7, 0.9),
        (-3, 1, -0.7, 0.8),
        (-6.5, 0.6, -0.5, 0.5),
    ]
    half = build_wing([(0.8, 0, 2.2, -3.4), (4.2, 0.1, -1.7, -3.3)], _GREY)
    half += build_wing([(4.2, 0.1, -1.7, -3.3), (4.9, 0.1, -2.3, -3.3)], FORCE_COLOUR_KEY)
    half += build_wing([(0.7, 0.1, -4.4, -6.9), (2.9, 0.3, -6.2, -7.1)], _GREY)
    canopy = build_tube([(5.4, 0.05, -0.5, -0.4), (4, 0.42, -1.15, -0.55), (1.8, 0.1, -0.8, -0.7)], _GLASS)
    nozzle = build_tube([(-6.5, 0.6, -0.5, 0.5), (-7.3, 0.45, -0.38, 0.38)], _DARK)
    fin = _build_fin([(-0.65, -3, -6.2), (-3.4, -5.9, -7)])
    return build_tube(sections, _GREY) + half.with_mirror_image() + canopy + nozzle + fin


@cache
def build_transport_aircraft() -> Mesh:
    """Build a twin-engine transport aircraft."""
    sections = [
        (19, 0.2, 0.3, 0.7),
        (15, 2, -1.8, 1.8),
        (4, 2.1, -1.9, 1.9),
        (-8, 2, -1.9, 1.8),
        (-19, 0.4, -1.6, -0.8),
    ]
    half = build_wing([(2, 0.6, 5, -3), (7, 0.2, 2, -3), (18, -0.7, -4, -5.8)], _GREY)
    half += build_wing([(0.6, -1.3, -14, -18.5), (7, -1.8, -18, -19.8)], _GREY)
    half += build_tube([(6, 1, 0.6, 2.4), (2, 0.7, 0.8, 2.1)], STEEL).translate(y=6)
    return build_tube(sections, _WHITE) + half.with_mirror_image() + _build_fin([(-1.7, -12, -18), (-9, -18, -20.3)])


@cache
def build_helicopter() -> Mesh:
    """Build a helicopter with a rotating rotor."""
    cabin = build_tube(
        [(2.6, 1.1, -2.3, -0.4), (-2, 1.2, -2.6, -0.4), (-3.6, 0.4, -2.1, -1.3), (-9, 0.15, -2, -1.7)], OLIVE
    )
    cabin += build_tube([(4.6, 0.3, -1.1, -0.7), (2.6, 1.1, -2.3, -0.4)], _GLASS)
    cabin += build_strut((0, 0, -2.6), (0, 0, -3.3), 0.2, _DARK)
    blades = build_wing([(-7, -3.3, 0.22, -0.22), (7, -3.3, 0.22, -0.22)], _DARK)
    blades += build_wing([(-0.22, -3.3, 7, -7), (0.22, -3.3, 7, -7)], _DARK)
    half = build_strut((2.4, 1.2, 0), (-2, 1.2, 0), 0.07, _DARK)
    half += build_wing([(0, -1.9, -7.2, -8), (1.7, -1.9, -7.4, -8)], FORCE_COLOUR_KEY)
    fin = _build_fin([(-1.9, -7.8, -9.1), (-3.8, -9.1, -9.8)])
    return cabin + half.with_mirror_image() + blades.as_part(ROTOR) + fin


def _build_tracked_vehicle(height: float, gun_m: float, turret_size: float) -> Mesh:
    deck = [(3.8, 1.2, -1.0, -0.8), (2.4, 1.2, -height, -0.4), (0, 1.2, -height, -0.4), (-3.6, 1.2, -height, -0.5)]
    track = build_prism(
        [(3.7, 0.3, -1.1, -0.7), (2.7, 0.3, -1.1, 0), (-2.8, 0.3, -1.1, 0), (-3.6, 0.3, -1.1, -0.6)], _DARK
    )
    guard = build_box((-3.6, 0), (1.2, 1.85), (-1.35, -1.1), _SAND)
    guard += build_box((0, 3.4), (1.2, 1.85), (-1.35, -1.1), _SAND)
    turret = build_prism([(1.8, 0.6, -0.6, -0.1), (0.7, 1.5, -0.85, 0), (-1.4, 1.5, -0.85, 0)], _SAND, taper=0.8)
    turret += build_prism([(-1.4, 1.5, -0.85, 0), (-2.2, 1.3, -0.8, -0.25)], FORCE_COLOUR_KEY, taper=0.8)
    x = 1.7 * turret_size
    z = -height - 0.4 * turret_size
    barrel = build_strut((x, 0, z), (x + gun_m, 0, z), 0.12 * turret_size, STEEL, 0.08 * turret_size)
    gun = barrel.as_part(GUN, (x, 0, z))
    hull = build_prism(deck, _SAND) + (track.translate(y=1.5) + guard).with_mirror_image()
    return hull + turret.translate(z=-height, scale=turret_size).as_part(TURRET) + gun


@cache
def build_tank() -> Mesh:
    """Build a tank with an articulated turret and gun."""
    return _build_tracked_vehicle(1.5, 4.2, 1)


@cache
def build_troop_carrier() -> Mesh:
    """Build an armoured personnel carrier with a small articulated turret."""
    return _build_tracked_vehicle(2.1, 2.2, 0.6)


@cache
def build_truck() -> Mesh:
    """Build a truck."""
    cab = build_prism([(3.6, 1, -1.5, -0.7), (2.4, 1.1, -1.7, -0.6)], OLIVE)
    cab += build_box((0.9, 2), (-1.1, 1.1), (-2.5, -0.6), OLIVE)
    cab += build_prism([(2.4, 1.1, -1.7, -1.6), (2, 1.1, -2.5, -1.6)], _GLASS)
    load = build_prism([(0.7, 1.2, -3, -0.9), (-2.6, 1.2, -3, -0.9)], _SAND, taper=0.8)
    load += build_prism([(-2.6, 1.2, -3, -0.9), (-3.5, 1.2, -3, -0.9)], FORCE_COLOUR_KEY, taper=0.8)
    wheel = build_prism(
        [(0.55, 0.2, -0.75, -0.3), (0.25, 0.2, -1, 0), (-0.25, 0.2, -1, 0), (-0.55, 0.2, -0.75, -0.3)], _DARK
    )
    return cab + load + (wheel.translate(2.4, 1.1) + wheel.translate(-2.1, 1.1)).with_mirror_image()


def _build_hull(length: float, beam: float, deck: float) -> Mesh:
    stations = ((0.5, 0.02, 1.35), (0.36, 0.3, 1.15), (0.18, 0.47, 1), (0, 0.5, 1), (-0.25, 0.5, 1), (-0.5, 0.4, 0.9))
    return build_prism([(x * length, w * beam / 1.2, -deck * rise, 0) for x, w, rise in stations], STEEL, taper=1.2)


@cache
def build_warship() -> Mesh:
    """Build a warship, 140 m long."""
    superstructure = build_prism([(26, 6, -15, -6), (12, 6.5, -17, -6), (4, 6, -12, -6)], _GREY, taper=0.75)
    superstructure += build_box((-38, -22), (-6, 6), (-11, -6), _GREY) + build_strut(
        (12, 0, -17), (10, 0, -32), 0.9, _GREY, 0.2
    )
    superstructure += build_prism([(-4, 3.5, -16, -6), (-14, 3.5, -15, -6)], FORCE_COLOUR_KEY, taper=0.6)
    gun = build_prism([(45, 1.2, -8.5, -7), (39, 2.2, -10, -7)], _GREY, taper=0.6)
    gun += build_strut((44, 0, -9), (52, 0, -10), 0.2, _DARK)
    return _build_hull(140, 18, 6) + superstructure + gun


@cache
def build_merchant_ship() -> Mesh:
    """Build an unarmed ship, 150 m long, with its cargo ahead of the deckhouse."""
    deckhouse = build_box((-62, -48), (-10, 10), (-24, -8), _WHITE)
    funnel = build_box((-69, -63), (-3, 3), (-27, -8), FORCE_COLOUR_KEY)
    return _build_hull(150, 24, 8) + deckhouse + funnel + build_box((-44, 30), (-9, 9), (-13, -8), (150, 84, 62))


@cache
def build_aircraft_carrier() -> Mesh:
    """Build an aircraft carrier."""
    deck = build_prism(
        [(150, 14, -19, -18), (70, 34, -19, -17), (-40, 34, -19, -17), (-150, 24, -19, -17)], (84, 90, 98)
    )
    return _build_hull(290, 42, 13) + deck + build_box((-45, -10), (24, 33), (-42, -19), FORCE_COLOUR_KEY)


@cache
def build_boat() -> Mesh:
    """Build a boat, 22 m long."""
    cabin = build_prism([(4, 1.5, -3.6, -1.6), (-2, 1.7, -4, -1.6)], _WHITE, taper=0.8)
    return _build_hull(22, 5.5, 1.6) + cabin + build_box((-5, -2), (-1.4, 1.4), (-2.9, -1.6), FORCE_COLOUR_KEY)


@cache
def build_submarine() -> Mesh:
    """Build a submarine."""
    sections = [(50, 1, -1, 1), (42, 5, -4.5, 4.5), (5, 5, -4.5, 4.5), (-28, 5, -4.5, 4.5), (-52, 0.5, -0.5, 0.5)]
    sail = build_prism([(24, 0.5, -11, -4.5), (20, 1.2, -11, -4.5), (13, 0.3, -11, -4.5)], FORCE_COLOUR_KEY)
    return build_tube(sections, _DARK) + sail + build_wing([(-7, 0, -43, -48), (7, 0, -43, -48)], _DARK)


@cache
def build_satellite() -> Mesh:
    """Build a satellite with two solar panels."""
    return (
        build_box((-1.5, 1.5), (-1, 1), (-1, 1), FORCE_COLOUR_KEY)
        + build_wing([(1.4, 0, 1, -1), (8, 0, 1, -1)], _GLASS).with_mirror_image()
    )


@cache
def build_missile() -> Mesh:
    """Build a missile."""
    fins = build_wing([(0.1, 0, -1.1, -1.8), (0.5, 0, -1.6, -1.8)], FORCE_COLOUR_KEY).with_mirror_image()
    fins += _build_fin([(-0.5, -1.6, -1.8), (0, -1, -1.8), (0.5, -1.6, -1.8)])
    return build_tube([(1.8, 0.01, -0.01, 0.01), (1.3, 0.13, -0.12, 0.12), (-1.8, 0.13, -0.12, 0.12)], _WHITE) + fins


@cache
def build_person() -> Mesh:
    """Build a rigid standing figure."""
    half = build_strut((0, 0.11, -0.9), (0, 0.13, 0), 0.08, OLIVE)
    half += build_strut((0, 0.27, -1.42), (0.1, 0.3, -0.85), 0.05, OLIVE)
    trunk = build_box((-0.12, 0.12), (-0.2, 0.2), (-1.48, -0.9), FORCE_COLOUR_KEY)
    return half.with_mirror_image() + trunk + build_box((-0.1, 0.1), (-0.09, 0.09), (-1.76, -1.52), _SKIN)


@cache
def build_canister() -> Mesh:
    """Build the body of a flare or another expendable."""
    return build_tube([(x, 0.06, -0.06, 0.06) for x in (0.2, -0.2)], FORCE_COLOUR_KEY)


@cache
def build_tree() -> Mesh:
    """Build a conifer, 12 m tall."""
    ring = [(3.2 * math.cos(angle), 3.2 * math.sin(angle), -1.2) for angle in np.arange(5) * math.tau / 5]
    crown = build_quads([(ring[i], ring[i - 1], (0, 0, -12), (0, 0, -12)) for i in range(5)], (58, 104, 60))
    return crown + build_wing([(0, 0, 0.3, -0.3), (0, -1.3, 0.3, -0.3)], _DARK)


@cache
def build_placeholder() -> Mesh:
    """Build a pyramid that points forward, for entity types without a model."""
    tip = (3, 0, -1)
    base = [(-1.5, -1.2, -2), (-1.5, -1.2, 0), (-1.5, 1.2, 0), (-1.5, 1.2, -2)]
    return build_quads([base, *((base[i], base[i - 1], tip, tip) for i in range(4))], FORCE_COLOUR_KEY)


# By platform domain: the default model, and the models of specific SISO categories.
_PLATFORM_MODELS: dict[int, tuple[MeshFactory, dict[MeshFactory, tuple[int, ...]]]] = {
    LAND: (build_truck, {build_tank: (0, 1, 4), build_troop_carrier: (2, 3, 8, 9, 28)}),
    AIR: (
        build_jet,
        {
            build_helicopter: (*range(20, 26), 90, 91, 92),
            build_transport_aircraft: (3, 4, 5, 8, 57, 86, 87, 88),
            build_light_aircraft: (40, 50, *range(80, 86)),
        },
    ),
    SURFACE: (
        build_warship,
        {
            build_aircraft_carrier: (1, 12, 54),
            build_boat: (7, 11, 14, 15, 19, 63, 65, 84, 85, 86),
            build_merchant_ship: (0, 61, *range(80, 84), 87),
        },
    ),
    SUBSURFACE: (build_submarine, {}),
    SPACE: (build_satellite, {}),
}
_MODELS_BY_KIND: dict[int, MeshFactory] = {
    MUNITION: build_missile,
    LIFE_FORM: build_person,
    EXPENDABLE: build_canister,
}


@lru_cache(maxsize=1024)
def get_model(type_code: int) -> Mesh:
    """Return the built-in mesh for `type_code`, chosen by kind, domain and category."""
    entity_type = decode_type_code(type_code)
    volume = get_volume(type_code)
    if volume:  # a face without area gives the chase camera and the label the volume's size
        corner = (math.sqrt(volume.radius_m**2 - volume.height_m**2), 0, -volume.height_m)
        return build_quads([[corner] * 4], _WHITE)
    if entity_type.kind != PLATFORM or entity_type.domain not in _PLATFORM_MODELS:
        return build_structure(entity_type) or _MODELS_BY_KIND.get(entity_type.kind, build_placeholder)()
    build_default, categories_by_factory = _PLATFORM_MODELS[entity_type.domain]
    for build_model, categories in categories_by_factory.items():
        if entity_type.category in categories:
            return build_model()
    return build_default()


@lru_cache(maxsize=256)
def get_destroyed_model(type_code: int) -> Mesh:
    """Return the mesh of a destroyed entity of `type_code`. Only a cultural feature's differs from `get_model`'s."""
    entity_type = decode_type_code(type_code)
    mesh = get_model(type_code)
    return build_ruin(entity_type, mesh) if entity_type.kind == CULTURAL_FEATURE else mesh
