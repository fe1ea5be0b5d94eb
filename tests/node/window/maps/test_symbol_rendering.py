"""The map's MIL-STD-2525 symbols, and the text beside them."""

import itertools

import pytest
from pygame import surfarray

from disworld.components.exercise import Damage
from disworld.components.transforms import encode_type_code
from disworld.node.window.drawing.theme import FORCE_COLOURS
from disworld.node.window.maps.marker_labels import format_count, format_munition_name
from disworld.node.window.maps.symbols import render_symbol, render_table_symbol, render_type_symbol
from disworld.protocol import EntityType, siso
from disworld.protocol.symbols import Symbol, find_symbol, load_symbols
from disworld.systems.scenario import Scenario

UNKNOWN, FRIEND, HOSTILE, NEUTRAL = range(4)
REAL_TYPES = {
    "1.2.225.1.3.3.0": ("F-16C", "fixed wing", "F"),
    "1.2.225.20.1.4.0": ("AH-64D", "rotary wing", "A"),
    "1.2.39.50.2.0.0": ("MQ-9", "drone", ""),
    "2.1.225.1.2.0.0": ("AIM-120", "missile", ""),
    "1.1.225.1.1.3.0": ("M1A2", "armour", ""),
    "1.1.222.2.2.0.0": ("BMP-2", "fighting vehicle", ""),
    "1.1.225.4.3.1.0": ("M109", "artillery", ""),
    "1.1.101.28.4.2.0": ("SA-6", "air defence", ""),
    "1.1.225.7.19.1.0": ("M977", "truck", ""),
    "1.3.225.4.1.0.0": ("Arleigh Burke", "", "DD"),
    "1.3.225.8.2.0.0": ("Avenger", "mine warfare", ""),
    "1.3.0.86.3.1.0": ("Trawler", "fishing vessel", ""),
    "1.4.3.5.1.0.0": ("Kilo", "submarine", ""),
}


def read_bytes(image):
    return surfarray.array3d(image).tobytes()


def measure_frame(affiliation, code):
    """Return the widths of an empty frame near its top, at its middle and near its bottom, over its height."""
    mask = surfarray.array_alpha(render_table_symbol(affiliation, Symbol(code, ""), 0, 48)) > 128
    widths = mask.sum(axis=0)[mask.any(axis=0)]
    return [widths[round(fraction * len(widths))] / len(widths) for fraction in (0.1, 0.5, 0.9)]


@pytest.mark.parametrize(
    ("affiliation", "code", "expected"),
    [
        (FRIEND, "GE", (0.6, 1, 0.6)),  # a circle
        (FRIEND, "S", (0.6, 1, 0.6)),
        (FRIEND, "GU", (1.5, 1.5, 1.5)),  # a rectangle
        (HOSTILE, "GU", (0.2, 1, 0.2)),  # a diamond
        (NEUTRAL, "S", (1, 1, 1)),  # a square
        (FRIEND, "A", (0.45, 0.85, 0.95)),  # a dome
        (FRIEND, "U", (0.95, 0.85, 0.45)),
        (HOSTILE, "A", (0.25, 0.85, 0.85)),  # a gable
        (HOSTILE, "U", (0.85, 0.85, 0.25)),
    ],
)
def test_a_frame_has_the_standard_proportions(affiliation, code, expected):
    assert measure_frame(affiliation, code) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("affiliation", range(4))
def test_a_frame_is_filled_with_its_affiliations_colour(affiliation):
    image = render_symbol(affiliation, 0, 0, 12)
    assert image.get_at(image.get_rect().center)[:3] == pytest.approx(FORCE_COLOURS[affiliation], abs=3)


def test_each_icon_of_the_table_looks_different_at_the_maps_size():
    symbols = {(symbol.icon, symbol.letters): symbol for symbol in load_symbols()}.values()
    assert len({read_bytes(render_table_symbol(HOSTILE, symbol, 0, 12)) for symbol in symbols}) == len(symbols)


@pytest.mark.parametrize(
    ("domains", "damages"), [(range(8), [Damage.NONE]), ([1], [Damage.NONE, Damage.SLIGHT, Damage.DESTROYED])]
)
def test_every_affiliation_domain_and_damage_has_a_symbol_of_its_own(domains, damages):
    arguments = list(itertools.product(range(4), domains, damages))
    assert len({read_bytes(render_symbol(*argument, 10)) for argument in arguments}) == len(arguments)


@pytest.mark.parametrize(("entity_type", "expected"), REAL_TYPES.items())
def test_a_real_type_has_its_icon(entity_type, expected):
    name, icon, letters = expected
    assert name in siso.type_name(entity_type)
    symbol = find_symbol(EntityType.parse(entity_type))
    assert (symbol.icon, symbol.letters) == (icon, letters)
    image = render_type_symbol(FRIEND, encode_type_code(entity_type), 0, 12)
    assert read_bytes(image) == read_bytes(render_table_symbol(FRIEND, symbol, 0, 12))


def test_the_naval_scenarios_trawlers_are_fishing_vessels():
    (trawlers,) = (group for group in Scenario.load("naval").group if group.name == "Trawler")
    assert siso.get_type_path(trawlers.type)[0] == "Fishing Vessel"


@pytest.mark.parametrize(
    ("entity_type", "expected"),
    [
        ("2.1.225.1.2.0.0", "AIM-120"),
        ("2.2.225.1.3.0.0", "AGM-114 Hellfire"),
        ("2.1.225.1.27.1.0", "Standard Missile"),
        ("2.1.225.1.2.3.0", "AIM-120C"),
        ("2.2.225.2.13.1.0", "M829 APFSDS-T"),
        ("2.6.225.1.1.0.0", "Harpoon"),
        ("2.1.225.1.0.0.0", "Missile"),
        ("2.200.9.2.0.0.0", "Projectile"),
    ],
)
def test_a_munition_has_a_short_name(entity_type, expected):
    assert format_munition_name(encode_type_code(entity_type)) == expected


@pytest.mark.parametrize(
    ("entity_count", "destroyed_count", "expected"),
    [(2, 0, "2"), (12, 3, "9/12"), (4, 4, "4"), (999, 0, "999"), (1240, 0, "1.2k"), (9960, 0, "10k")],
)
def test_a_count_shows_the_survivors(entity_count, destroyed_count, expected):
    assert format_count(entity_count, destroyed_count) == expected
