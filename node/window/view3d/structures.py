"""The 3D models of cultural features, and of environmental entities that are solid or flat.

Models go by the categories of SISO-REF-010. It gives few dimensions, so the others are typical values.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np

from ....protocol import EntityType
from ....protocol.constants import CULTURAL_FEATURE, ENVIRONMENTAL, LAND, SUBSURFACE, SURFACE
from .meshes import (
    FORCE_COLOUR_KEY,
    OLIVE,
    STEEL,
    Mesh,
    MeshFactory,
    Rgb,
    build_box,
    build_loft,
    build_prism,
    build_quads,
    build_shed,
    build_strut,
)

BRIDGE_CATEGORIES = (1, 19)
"""The land categories of bridges and bridge spans."""
_CONCRETE = (176, 174, 166)
_PLASTER = (208, 198, 174)
_WHITE = (234, 236, 238)
_ASPHALT = (72, 75, 80)
_GLASS = (58, 84, 112)
_RED = (184, 62, 50)
_ORANGE = (214, 128, 44)
_EARTH = (128, 106, 76)
_TIMBER = (122, 90, 58)
_CHARRED = (58, 52, 46)
_ICE = (226, 238, 246)
_STOREY_M = 3.2
_LANE_M = 4.0
# The faces of a solid are sorted by their centres, so a deck is divided for the vehicles on it to be drawn over it.
_DECK_SECTION_M = 10.0
_SIZE_DOUBLING = 20  # of the subcategory of an environmental entity, from 20 (very small) to 100 (very large)
_MEDIUM_SIZE = 60


def compute_size_scale(entity_type: EntityType) -> float:
    """Return the size of an environmental entity relative to a medium one, by its subcategory."""
    size = entity_type.subcategory if 0 < entity_type.subcategory <= 100 else _MEDIUM_SIZE
    return float(2 ** ((size - _MEDIUM_SIZE) / _SIZE_DOUBLING))


def _join_meshes(meshes: Iterable[Mesh]) -> Mesh:
    return reduce(add, meshes)


def _build_column(profile: Sequence[tuple[float, float]], colour: Rgb, sides: int = 8) -> Mesh:
    """Build an upright solid of revolution through the (height, radius) pairs of `profile`."""
    angles = (np.arange(sides) + 0.5) * math.tau / sides
    return build_loft([[(r * math.cos(a), r * math.sin(a), -h) for a in angles] for h, r in profile], colour)


def _build_block(length_m: float, width_m: float, base_m: float, top_m: float, colour: Rgb) -> Mesh:
    return build_box((-length_m / 2, length_m / 2), (-width_m / 2, width_m / 2), (-top_m, -base_m), colour)


def _build_patch(radius_m: float, colour: Rgb) -> Mesh:
    """Build an irregular flat area."""
    angles = np.linspace(0, math.tau, 21)
    radii_m = radius_m * (0.85 + 0.1 * np.sin(3 * angles) + 0.05 * np.sin(7 * angles))
    rim = np.column_stack([radii_m * np.cos(angles), radii_m * np.sin(angles), np.zeros_like(angles)])
    return build_quads([((0, 0, 0), *rim[start : start + 3][::-1]) for start in range(0, 20, 2)], colour)


def _build_strip(length_m: float, width_m: float, colour: Rgb) -> Mesh:
    """Build a flat rectangle."""
    x = length_m / 2
    y = width_m / 2
    return build_quads([[(-x, -y, 0), (-x, y, 0), (x, y, 0), (x, -y, 0)]], colour)


def _build_paved_strip(length_m: float, width_m: float) -> Mesh:
    dashes = (_build_strip(length_m / 30, width_m / 20, _WHITE).translate(x * length_m / 13) for x in range(-6, 7))
    return _build_strip(length_m, width_m, _ASPHALT) + _join_meshes(dashes)


def _build_mound(radius_m: float, height_m: float, colour: Rgb) -> Mesh:
    return _build_column([(0, radius_m), (0.7 * height_m, 0.5 * radius_m), (height_m, 0.1 * radius_m)], colour, 6)


def _build_storeys(storey_count: int, length_m: float, width_m: float) -> Mesh:
    """Build a flat-roofed building, whose walls are bands of masonry and of windows."""
    heights_m = [0.0, *(_STOREY_M * storey + offset for storey in range(storey_count) for offset in (1.1, 2.5))]
    heights_m.append(_STOREY_M * storey_count + 0.4)
    x = length_m / 2
    y = width_m / 2
    corners = [(x, y), (x, -y), (-x, -y), (-x, y), (x, y)]
    walls = (
        build_quads(
            [[(*a, -low), (*b, -low), (*b, -high), (*a, -high)] for a, b in pairwise(corners)],
            _GLASS if index % 2 else _PLASTER,
        )
        for index, (low, high) in enumerate(pairwise(heights_m))
    )
    return _join_meshes(walls) + _build_strip(length_m, width_m, FORCE_COLOUR_KEY).translate(z=-heights_m[-1])


def _build_building(entity_type: EntityType) -> Mesh:
    subcategory = entity_type.subcategory
    if subcategory == 1 and entity_type.specific:  # aircraft shelters and bunkers
        return build_shed(30, 22, 5, _CONCRETE, FORCE_COLOUR_KEY)
    if subcategory <= 1:
        return build_shed(14, 10, _STOREY_M, _PLASTER, FORCE_COLOUR_KEY)
    storey_count = {12: 20, 40: 45}.get(subcategory, min(subcategory, 45))  # high-rise and skyscraper
    return _build_storeys(storey_count, 17 + 0.5 * storey_count, 11 + 0.5 * storey_count)


def _build_deck(length_m: float, width_m: float, height_m: float, colour: Rgb) -> Mesh:
    ends_m = np.linspace(-length_m / 2, length_m / 2, round(length_m / _DECK_SECTION_M) + 1)
    deck = build_prism([(x, width_m / 2, -height_m, 1 - height_m) for x in ends_m], colour)
    is_top = (deck.faces[2] == -height_m).all(axis=0)
    return replace(deck, colours=np.where(is_top, np.reshape(_ASPHALT, (3, 1)), deck.colours))


def _build_girder_bridge(length_m: float, width_m: float, colour: Rgb = _CONCRETE) -> Mesh:
    piers_x = np.linspace(-length_m / 2 + 1, length_m / 2 - 1, round(length_m / 25) + 1)
    piers = (_build_block(1.8, 0.7 * width_m, 0, 5, _CONCRETE).translate(x) for x in piers_x)
    return _build_deck(length_m, width_m, 6, colour) + _join_meshes(piers)


def _build_truss_bridge(length_m: float, width_m: float) -> Mesh:
    joints_x = np.linspace(-length_m / 2, length_m / 2, 2 * round(length_m / 14) + 1)
    joints = [(x, width_m / 2, -13 if index % 2 else -6) for index, x in enumerate(joints_x)]
    truss = _join_meshes(build_strut(a, b, 0.28, STEEL) for a, b in (*pairwise(joints), *pairwise(joints[1::2])))
    return _build_girder_bridge(length_m, width_m, STEEL) + truss.with_mirror_image()


def _build_suspension_bridge(length_m: float, width_m: float) -> Mesh:
    y = width_m / 2
    pylon_m = 8 + length_m / 6
    stations = ((-5, 0), (-3, 1), (-2, 0.48), (-1, 0.16), (0, 0.06), (1, 0.16), (2, 0.48), (3, 1), (5, 0))
    cable = [(x * length_m / 10, y, -6 - rise * (pylon_m - 6)) for x, rise in stations]
    side = _join_meshes(build_strut(a, b, 0.25, _RED) for a, b in pairwise(cable))
    side += _join_meshes(build_strut(point, (point[0], y, -6), 0.12, _RED) for point in cable[2:7])
    for top in (cable[1], cable[7]):
        side += build_strut(top, (top[0], y, 0), 0.8, _RED) + build_strut(top, (top[0], 0, top[2]), 0.6, _RED)
    return _build_deck(length_m, width_m, 6, _RED) + side.with_mirror_image()


def _build_military_bridge(length_m: float, width_m: float) -> Mesh:
    """Build a launched or floating bridge, which has no piers."""
    return _build_deck(length_m, width_m, 1, OLIVE)


def _build_bridge(entity_type: EntityType) -> Mesh:
    if entity_type.subcategory == 11:  # AVLB
        return _build_military_bridge(19, _LANE_M)
    if entity_type.subcategory == 12:  # ribbon bridge
        return _build_military_bridge(80, 2 * _LANE_M)
    if entity_type.subcategory == 13:  # bridge pier
        return _build_block(2, 8, 0, 6, _CONCRETE)
    # Specifics 1 to 6 are concrete, truss and suspension bridges, each with two lanes and with four.
    design, has_four_lanes = divmod(entity_type.specific - 1 if 1 <= entity_type.specific <= 6 else 0, 2)
    width_m = _LANE_M * (4 if has_four_lanes else 2)
    if design == 2:
        return _build_suspension_bridge(200, width_m)
    return _build_truss_bridge(80, width_m) if design == 1 else _build_girder_bridge(100, width_m)


def _build_bridge_span(entity_type: EntityType) -> Mesh:
    width_m = _LANE_M * (4 if entity_type.subcategory == 2 else 2)
    if entity_type.subcategory == 3 or entity_type.specific == 4:  # pontoon or floating
        return _build_military_bridge(30, width_m)
    if entity_type.specific == 7:
        return _build_suspension_bridge(60, width_m)
    return _build_truss_bridge(30, width_m) if entity_type.specific == 8 else _build_girder_bridge(30, width_m)


def _build_legs(height_m: float, base_m: float, top_m: float, radius_m: float, colour: Rgb) -> Mesh:
    """Build four legs, from a square of half side `base_m` to one of half side `top_m`."""
    pair = (build_strut((x * base_m, base_m, 0), (x * top_m, top_m, -height_m), radius_m, colour) for x in (-1, 1))
    return _join_meshes(pair).with_mirror_image()


def _build_banded_column(height_m: float, base_m: float, top_m: float, sides: int) -> Mesh:
    profile = np.linspace((0, base_m), (height_m, top_m), 6).tolist()
    return _join_meshes(
        _build_column(band, _WHITE if i % 2 else _RED, sides) for i, band in enumerate(pairwise(profile))
    )


def _build_mast() -> Mesh:
    return _build_banded_column(50, 1.8, 0.3, 4)


def _build_lighthouse() -> Mesh:
    lantern = _build_column([(24, 1.6), (26.5, 1.6)], _GLASS) + _build_column([(26.5, 2.2), (28, 0.1)], _RED)
    return _build_banded_column(24, 3.6, 2.2, 8) + lantern


def _build_water_tower() -> Mesh:
    return _build_legs(22, 5, 3, 0.3, STEEL) + _build_column([(21, 2), (23, 5.5), (28, 5.5), (30, 0.5)], _WHITE)


def _build_watchtower() -> Mesh:
    return _build_legs(10, 2.5, 1.5, 0.15, _TIMBER) + build_shed(4, 4, 2.2, _TIMBER, FORCE_COLOUR_KEY).translate(z=-10)


def _build_control_tower() -> Mesh:
    cab = _build_column([(24, 4), (28, 5.2)], _GLASS) + _build_column([(28, 5.6), (29, 4)], FORCE_COLOUR_KEY)
    return _build_column([(0, 3.2), (22, 2.6), (24, 4)], _CONCRETE) + cab


def _build_storage_tank(radius_m: float = 10, height_m: float = 10, colour: Rgb = _WHITE) -> Mesh:
    return _build_column([(0, radius_m), (height_m, radius_m), (1.1 * height_m, 0.1 * radius_m)], colour, 12)


def _build_power_station() -> Mesh:
    cooling_tower = _build_column([(0, 26), (30, 18), (55, 15), (72, 16.5)], _CONCRETE, 12)
    return _build_storeys(6, 60, 30) + cooling_tower.translate(y=55) + _build_banded_column(90, 4, 2.5, 6).translate(42)


def _build_wind_turbine() -> Mesh:
    hub = np.array([3.0, 0, -80])
    tips = (hub + 40 * np.array([0, math.sin(angle), -math.cos(angle)]) for angle in np.arange(3) * math.tau / 3)
    blades = _join_meshes(build_strut(hub, tip, 1.1, _WHITE, 0.2) for tip in tips)
    return _build_column([(0, 2.2), (78, 1.2)], _WHITE, 6) + _build_block(7, 3, 78, 82, _WHITE) + blades


def _build_oil_platform() -> Mesh:
    derrick = _build_column([(26, 5), (66, 1)], _ORANGE, 4).translate(12)
    quarters = _build_storeys(3, 16, 30).translate(-15, z=-26)
    return _build_legs(20, 22, 18, 2, _ORANGE) + _build_block(52, 46, 20, 26, STEEL) + derrick + quarters


def _build_buoy() -> Mesh:
    return _build_column([(0, 1.2), (0.8, 1.2), (0.9, 0.6), (3.5, 0.15)], _RED, 6)


def _build_container(length_m: float = 6.1) -> Mesh:
    return _build_block(length_m, 2.44, 0, 2.6, FORCE_COLOUR_KEY)


def _build_flag() -> Mesh:
    return _build_block(0.05, 0.05, 0, 2, _WHITE) + _build_block(0.7, 0.02, 1.5, 2, FORCE_COLOUR_KEY).translate(0.37)


def _build_crater() -> Mesh:
    return _build_patch(5, _EARTH) + _build_patch(3.2, _CHARRED)


def _build_barrier() -> Mesh:
    return build_prism([(x, 0.4, -0.9, 0) for x in (-2, 2)], _CONCRETE, taper=0.3)


def _build_fence() -> Mesh:
    posts = (_build_block(0.1, 0.1, 0, 1.6, STEEL).translate(x) for x in range(-9, 10, 3))
    return _join_meshes(posts) + _join_meshes(_build_block(18, 0.05, z, z + 0.05, STEEL) for z in (0.5, 1, 1.5))


def _build_revetment(radius_m: float, height_m: float) -> Mesh:
    """Build an earth wall that is open at the rear."""
    angles = np.radians(np.linspace(-130, 130, 8))
    section = [(radius_m + x * height_m, z * height_m) for x, z in ((0, 0), (0.6, -1), (1.2, -1), (2.4, 0))]
    return build_loft([[(r * math.cos(a), r * math.sin(a), z) for r, z in section] for a in angles], _EARTH)


def _build_missile_site() -> Mesh:
    rails = _join_meshes(build_strut((-2, y, -1.2), (2.5, y, -4.5), 0.22, _WHITE, 0.1) for y in (-0.7, 0.7))
    return _build_revetment(7, 1.6) + _build_block(4, 2.6, 0, 1.3, FORCE_COLOUR_KEY) + rails


def _build_crate() -> Mesh:
    return _build_block(0.8, 0.6, 0, 0.6, FORCE_COLOUR_KEY)


def _build_rubble(radius_m: float, height_m: float) -> Mesh:
    offsets = ((0, 0, 1), (0.55, 0.3, 0.6), (-0.5, 0.4, 0.7), (-0.3, -0.5, 0.55), (0.4, -0.45, 0.5))
    heap = _build_mound(0.7 * radius_m, height_m, _CONCRETE)
    return _join_meshes(heap.translate(x * radius_m, y * radius_m, scale=scale) for x, y, scale in offsets)


# By the leading numbers of (domain, category, subcategory). The longest match is used.
_CULTURAL_MODELS: dict[tuple[int, ...], MeshFactory] = {
    (): partial(build_shed, 14, 10, 5, _PLASTER, FORCE_COLOUR_KEY),
    (LAND, 3): lambda: _build_strip(30, 0.6, _EARTH).translate(y=1.4).with_mirror_image(),  # tracks
    (LAND, 4): _build_crater,
    (LAND, 5): _build_barrier,  # obstacles
    (LAND, 5, 1): partial(_build_strip, 30, 3, _CHARRED),  # ditches
    **{(LAND, 5, 1 + n): partial(_build_strip, 100 * n, 4, _CHARRED) for n in (1, 2, 3)},
    **dict.fromkeys([(LAND, 5, n) for n in (6, 13, 36)], _build_fence),
    **dict.fromkeys([(LAND, 5, n) for n in (10, 11, 12, 25, 51, 52)], _build_flag),  # minefields and signs
    **dict.fromkeys([(LAND, 5, n) for n in (19, 23, 29, 54)], partial(_build_storage_tank, 0.3, 0.85, STEEL)),  # drums
    **dict.fromkeys([(LAND, 5, n) for n in (20, 28, 48, 50)], partial(_build_rubble, 3, 1.2)),
    **dict.fromkeys([(LAND, 5, n) for n in (5, 35, *range(40, 48), 49)], partial(_build_mound, 2, 1.3, _EARTH)),
    **dict.fromkeys([(LAND, 5, n) for n in (21, 22, 24, *range(30, 35), 38, 39, 53)], _build_crate),
    (LAND, 6): _build_flag,
    **dict.fromkeys([(LAND, 6, 6), (LAND, 6, 7)], partial(_build_storage_tank, 0.06, 0.2, OLIVE)),  # smoke and flare
    (LAND, 7): partial(_build_revetment, 4, 1.4),  # prepared positions
    **dict.fromkeys([(LAND, 7, n) for n in (5, 6, 7, 8)], partial(_build_revetment, 1.2, 0.6)),
    (LAND, 8): partial(_build_mound, 12, 3, _EARTH),  # underground facility
    **dict.fromkeys([(LAND, 9), (LAND, 11), (LAND, 18)], _build_missile_site),
    (LAND, 10): partial(_build_paved_strip, 1500, 30),  # runway
    (LAND, 10, 1): partial(_build_paved_strip, 150, 5),
    **dict.fromkeys([(LAND, 12), (LAND, 29)], _build_power_station),
    (LAND, 13): partial(build_shed, 90, 20, 7, _TIMBER, FORCE_COLOUR_KEY),  # railyard
    (LAND, 14): partial(_build_storeys, 2, 18, 12),  # urban training facility
    (LAND, 15): _build_storage_tank,
    **dict.fromkeys([(LAND, 16), (SURFACE, 9)], _build_container),
    (LAND, 17): _build_mast,
    (LAND, 17, 2): _build_water_tower,
    (LAND, 17, 3): _build_watchtower,
    (LAND, 17, 4): _build_control_tower,
    **dict.fromkeys([(LAND, 17, 5), (SURFACE, 4, 4)], _build_lighthouse),
    (LAND, 20): partial(_build_paved_strip, 50, 2 * _LANE_M),  # road
    **dict.fromkeys([(LAND, n) for n in range(21, 29)], _build_crate),  # from searchlights to contraband
    (LAND, 29, 4): _build_wind_turbine,
    (LAND, 30): partial(build_shed, 6, 5, 1.6, OLIVE, OLIVE),  # tent
    (LAND, 31): partial(_build_rubble, 6, 1.5),  # aircraft wreckage
    **dict.fromkeys([(SURFACE,), (SUBSURFACE,)], _build_buoy),
    **dict.fromkeys([(SURFACE, 1), (SURFACE, 7)], _build_oil_platform),
    (SURFACE, 3): partial(_build_deck, 80, 8, 1.5, _TIMBER),  # pier
    (SURFACE, 9, 1): partial(_build_container, 3),
    (SURFACE, 9, 3): partial(_build_container, 12.2),
}
_PARAMETRIC_MODELS = {(LAND, 1): _build_bridge, (LAND, 2): _build_building, (LAND, 19): _build_bridge_span}
# By domain and category, at medium size.
_ENVIRONMENTAL_MODELS: dict[tuple[int, int], MeshFactory] = {
    (LAND, 2): partial(_build_patch, 4, _WHITE),  # powder spill
    (LAND, 3): partial(_build_patch, 4, _CHARRED),  # liquid spill
    (SURFACE, 2): partial(_build_patch, 150, (24, 28, 36)),  # oil slick
    **dict.fromkeys([(SURFACE, 3), (SURFACE, 7)], partial(_build_patch, 80, _ICE)),
    **dict.fromkeys([(SURFACE, 4), (SURFACE, 9)], partial(_build_rubble, 3, 0.4)),  # debris and trash
    (SURFACE, 6): partial(_build_mound, 150, 35, OLIVE),  # island
    (SURFACE, 8): partial(_build_block, 6, 0.5, 0, 0.3, _TIMBER),  # log
    (SUBSURFACE, 2): partial(_build_mound, 50, 35, _ICE),  # iceberg
    (SUBSURFACE, 7): partial(_build_patch, 60, (52, 72, 52)),  # kelp bed
}


def build_structure(entity_type: EntityType) -> Mesh | None:
    """Build the model of a cultural feature or an environmental entity, or return None if the type has none here."""
    numbers = (entity_type.domain, entity_type.category, entity_type.subcategory)
    if entity_type.kind == ENVIRONMENTAL and numbers[:2] in _ENVIRONMENTAL_MODELS:
        return _ENVIRONMENTAL_MODELS[numbers[:2]]().translate(scale=compute_size_scale(entity_type))
    if entity_type.kind != CULTURAL_FEATURE:
        return None
    if numbers[:2] in _PARAMETRIC_MODELS:
        return _PARAMETRIC_MODELS[numbers[:2]](entity_type)
    prefix = next(numbers[:length] for length in (3, 2, 1, 0) if numbers[:length] in _CULTURAL_MODELS)
    return _CULTURAL_MODELS[prefix]()


def build_ruin(entity_type: EntityType, intact: Mesh) -> Mesh:
    """Build the model of a destroyed cultural feature: a bridge loses its middle, and anything else becomes rubble."""
    if intact.is_flat:
        return intact
    half_length_m, half_width_m = np.abs(intact.faces[:2]).max(axis=(1, 2)).tolist()
    if entity_type.domain == LAND and entity_type.category in BRIDGE_CATEGORIES:
        remaining_spans = intact.select_faces(np.abs(intact.faces[0].mean(axis=0)) > half_length_m / 3)
        return remaining_spans + _build_rubble(half_width_m, 2)
    radius_m = (half_length_m + half_width_m) / 2
    return _build_rubble(radius_m, min(0.25 * intact.height_m + 0.2, 0.6 * radius_m))
