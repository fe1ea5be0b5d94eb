"""The table from SISO entity types to MIL-STD-2525 symbols, and CoT types."""

import re

import numpy as np
import pytest

from disworld.components.transforms import encode_type_code
from disworld.protocol import EntityType, siso
from disworld.protocol.cot import GATEWAY_CAPABILITIES, Perspective
from disworld.protocol.symbols import (
    find_entity_type,
    find_symbol,
    find_symbol_indices,
    find_type_code_symbol_indices,
    load_symbols,
)
from disworld.protocol.wire.enumerations import read_table

FIGHTER = EntityType.parse("F-16C (USA)")


@pytest.mark.parametrize(
    ("entity_type", "code", "icon"),
    [
        ("F-16C (USA)", "AMFF", "fixed wing"),
        ("Cessna 172 Skyhawk", "ACF", "civil aircraft"),
        ("1.2.225.20.1.1.0", "AMHA", "rotary wing"),
        ("1.2.225.50.4.0.0", "AMFQ", "drone"),
        ("1.1.222.1.2.1.0", "GEVAT", "armour"),
        ("1.1.225.2.1.0.0", "GEVAI", "fighting vehicle"),
        ("1.1.225.4.3.0.0", "GEWH", "artillery"),
        ("1.1.222.28.1.0.0", "GEWMA", "air defence"),
        ("1.1.225.7.1.0.0", "GEVU", "truck"),
        ("3.1.225.1.0.0.0", "GUCI", "infantry"),
        ("3.1.0.130.0.0.0", "G", "person"),
        ("1.3.225.1.1.0.0", "SCLCV", "aircraft carrier"),
        ("1.3.225.4.1.0.0", "SCLDD", ""),
        ("1.3.0.82.0.0.0", "SXMO", "merchant ship"),
        ("1.4.225.1.1.0.0", "USNB", "submarine"),
        ("2.1.225.1.2.0.0", "AWM", "missile"),
        ("2.4.225.1.0.0.0", "AWM", "missile"),  # the domain is anti-radar, not subsurface
        ("2.7.225.1.1.0.0", "UWT", "torpedo"),
        ("1.2.0.0.0.0.0", "A", "fixed wing"),
        ("255.255.65535.255.0.0.0", "G", ""),
        ("4.2.0.1.0.0.0", "A", "smoke"),
        ("4.2.0.3.0.0.0", "A", "cloud"),
        ("5.1.0.1.12.0.0", "GI", "bridge"),
        ("5.1.0.2.0.0.0", "GI", "building"),
    ],
)
def test_a_type_has_its_symbol(entity_type, code, icon):
    symbol = find_symbol(EntityType.parse(entity_type))
    assert (symbol.code, symbol.icon) == (code, icon)


def test_the_array_lookup_gives_the_first_matching_row():
    types = np.random.default_rng(1).integers(0, [[18], [18], [300], [110], [9], [9], [9]], (7, 3000)).astype(np.uint16)
    for (kind, domain, _, category, *_), index in zip(types.T.tolist(), find_symbol_indices(types), strict=True):
        assert index == next(
            row_index
            for row_index, row in enumerate(load_symbols())
            if row.kind in (None, kind) and row.domain in (None, domain)
            if not row.categories or category in row.categories
        )


def test_type_codes_have_the_symbols_of_their_types():
    types = np.random.default_rng(2).integers(0, [[18], [18], [300], [110], [9], [9], [9]], (7, 300))
    codes = np.array([encode_type_code(EntityType(*numbers)) for numbers in types.T.tolist()], np.uint64)
    assert find_type_code_symbol_indices(codes).tolist() == find_symbol_indices(types).tolist()


def test_every_row_is_reachable_and_every_platform_stays_in_its_dimension():
    kinds, domains, categories = np.indices((10, 13, 256)).reshape(3, -1)
    indices = find_symbol_indices(np.array([kinds, domains, kinds, categories]))
    assert set(indices.tolist()) == set(range(len(load_symbols())))
    assert all(re.fullmatch("[PAGSU][A-Z]{0,6}", symbol.code) for symbol in load_symbols())
    for domain, dimension in enumerate("GASUP", 1):
        assert {load_symbols()[index].code[0] for index in indices[(kinds == 1) & (domains == domain)]} == {dimension}


def test_the_categories_of_platforms_are_those_of_siso():
    for symbol in load_symbols():
        if symbol.kind == 1:
            assert set(symbol.categories) <= set(siso.get_labels(8 + symbol.domain)), symbol


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("GUC", "3.1.0.0.0.0.0"),
        ("GEVATH", "1.1.0.1.0.0.0"),
        ("G", "1.1.0.0.0.0.0"),
        ("AMH", "1.2.0.21.0.0.0"),
        ("AMF", "1.2.0.0.0.0.0"),
        ("A", "1.2.0.0.0.0.0"),
        ("GI", "1.1.0.30.0.0.0"),
        ("S", "1.3.0.0.0.0.0"),
        ("X", "1.0.0.0.0.0.0"),
    ],
)
def test_a_code_gives_a_generic_type(code, expected):
    assert str(find_entity_type(code)) == expected


@pytest.mark.parametrize(("seen_as", "expected"), [(1, "ufhnfhu"), (5, "uhfnhfu"), (3, "unnfnnu")])
def test_the_affiliation_depends_on_the_observer(seen_as, expected):
    cot_types = [Perspective(seen_as).format_cot_type(FIGHTER, force) for force in (0, 1, 2, 3, 4, 5, 200)]
    assert cot_types == [f"a-{affiliation}-A-M-F-F" for affiliation in expected]


@pytest.mark.parametrize(("seen_as", "expected"), [(1, [1, 1, 2, 2, 3, 0]), (5, [5, 5, 1, 1, 3, 0])])
def test_an_affiliation_gives_a_force(seen_as, expected):
    assert [Perspective(seen_as).parse_cot_type(f"a-{affiliation}-G")[1] for affiliation in "fahsnu"] == expected


def test_an_observer_needs_a_side():
    with pytest.raises(ValueError, match="seen-as must be a friendly, opposing or neutral force, not force 0"):
        Perspective(0)


def test_siso_assigns_no_bit_of_the_gateway_mark():
    for _, record, _, position, length, *_ in read_table("bitfields"):
        if record.endswith("Capabilities"):
            assert GATEWAY_CAPABILITIES % (1 << int(position) + int(length)) == 0
