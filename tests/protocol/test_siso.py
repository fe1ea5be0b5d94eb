"""SISO-REF-010 look-ups: entity type names, enumeration labels and bit fields."""

import re
from importlib.resources import files
from pathlib import Path

import pytest

from disworld import protocol as dis
from disworld.protocol import EntityType, siso

CESSNA = EntityType(1, 2, 225, 85, 11, 1)
TANK = EntityType(1, 1, 225, 1, 1)
SOLDIER = EntityType(3, 1, 225, 1)


def test_the_tables_ship_with_their_notice():
    assert (files("disworld.assets") / "siso/NOTICE").read_text().startswith("Reprinted with permission from SISO Inc.")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("1.2.225.85.11.1.0", "Cessna 172 Skyhawk"),
        ("1.2.225.85.11.1.99", "Cessna 172 Skyhawk"),
        ("1.2.225.85.11.0.0", "Single Piston Engine"),
        ("1.2.225.85.11.250.0", "Single Piston Engine"),
        ("1.2.999.250.0.0.0", "Platform, Air"),
        ("0.0.0.0.0.0.0", ""),
        ("200.1.0.0.0.0.0", ""),
    ],
)
def test_a_type_has_its_most_specific_name(text, name):
    assert siso.type_name(EntityType.parse(text)) == siso.type_name(text) == name


def test_a_type_has_its_parents_names():
    assert siso.get_type_path(CESSNA)[1:] == ["Single Piston Engine", "Cessna 172 Skyhawk"]


@pytest.mark.parametrize("text", ["F-16", "f16", "f-16 falcon"])
def test_types_are_found_whatever_the_case_and_punctuation(text):
    assert EntityType(1, 2, 225, 1, 3) in [found.type for found in siso.find_types(text)]


@pytest.mark.parametrize("text", ["Black Hawk", "UH-60 Black Hawk", "UH-60A Black Hawk (USA)"])
def test_separate_words_find_a_name_that_siso_writes_as_one_word(text):
    assert "UH-60A Blackhawk" in [found.name for found in siso.find_types(text)]


def test_a_search_matches_whole_numbers_from_the_start_of_a_word():
    assert all(re.search(r"(?<![A-Za-z])F\W*1(?!\d)", found.name, re.IGNORECASE) for found in siso.find_types("F-1"))
    assert siso.find_types("Cessna 172")[0].name == "Cessna 172"
    assert siso.find_types("") == siso.find_types("(*") == siso.find_types("no such craft") == []


def test_a_name_that_several_countries_use_needs_one():
    with pytest.raises(ValueError, match=r"could mean \d+ entity types: 1.2.29.2.2.0.0 is .*Brazil"):
        EntityType.parse("A-4 Skyhawk")
    assert EntityType.parse("A-4 Skyhawk (USA)") == EntityType(1, 2, 225, 2, 1)
    with pytest.raises(ValueError, match="could mean"):
        EntityType.parse("F-16")
    assert EntityType.parse("F-16 (Pakistan)") == EntityType(1, 2, 165, 1, 1)
    assert EntityType.parse("F-16 (USA)") == EntityType(1, 2, 225, 1, 3)


def test_punctuation_distinguishes_similar_names_and_a_munition_does_not_hide_a_platform():
    assert (EntityType.parse("T-80").domain, EntityType.parse("T80").domain) == (1, 3)  # a tank, and a patrol boat
    with pytest.raises(ValueError, match="is M1A1 Abrams"):
        EntityType.parse("M1A1")


def test_a_country_is_advised_only_where_it_resolves_the_name():
    for name in ("M1A2", "M1A2 (USA)"):
        with pytest.raises(ValueError, match=r"1.1.225.1.1.3.0 is M1A2, .* platform; .* munition. Give the numbers$"):
            EntityType.parse(name)
    with pytest.raises(ValueError, match="add the country"):
        EntityType.parse("A-4 Skyhawk")


def test_labels_and_values_convert_in_both_directions():
    assert siso.label("ForceID", 2) == siso.label(6, 2) == "Opposing"
    assert siso.label("ForceID", 250) is None
    assert (siso.value_of("DetonationResult", "entity_impact"), siso.value_of("Country", "usa")) == (1, 225)
    assert siso.field_label(dis.DetonationPdu(result=1), "result") == "Entity Impact"
    assert siso.field_label(dis.DetonationPdu(), "timestamp") is None
    with pytest.raises(ValueError, match="did you mean ForceID"):
        siso.get_labels("ForceId")
    with pytest.raises(ValueError, match="'blue' is not the label of one value of ForceID"):
        siso.value_of("ForceID", "blue")


def test_every_enumeration_that_a_declaration_names_exists():
    sources = "".join(path.read_text() for path in Path(dis.__file__).with_name("pdus").glob("*.py"))
    names = set(re.findall(r'Labels\("(\w+)"\)', sources))
    assert len(names) > 80
    assert all(siso.get_labels(name) for name in names)


def test_the_same_bits_mean_different_things_by_kind_and_domain():
    bits = 1 << 16 | 3 << 3
    tank, plane, soldier = (
        siso.describe_bits(siso.appearance_fields(entity_type), bits) for entity_type in (TANK, CESSNA, SOLDIER)
    )
    assert (tank["damage"], plane["damage"], plane["afterburneron"]) == ("Destroyed", "Destroyed", True)
    assert "afterburneron" not in tank
    assert list(soldier.values()) == ["Fatal Injury", "Upright, Standing Still"]


def test_every_kind_has_the_frozen_and_deactivated_bits():
    for kind in range(11):
        for domain in range(7):
            assert {21, 23} <= {field.position for field in siso.appearance_fields(EntityType(kind, domain))}


def test_bits_are_set_by_name():
    fields = siso.appearance_fields(CESSNA)
    assert siso.set_bits(fields, 1 << 3 | 1, damage="moderate damage", afterburner_on=True) == 1 << 16 | 2 << 3 | 1
    assert siso.set_bits(siso.capability_fields(TANK), fuel_supply=True, repair=True) == 0b1010
    with pytest.raises(ValueError, match="damage must be from 0 to 3, not 4"):
        siso.set_bits(fields, damage=4)
    with pytest.raises(ValueError, match="no bit field damge; did you mean damage"):
        siso.set_bits(fields, damge=1)
