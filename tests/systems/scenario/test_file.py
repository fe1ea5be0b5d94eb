import re

import pytest

from disworld.systems.scenario import Scenario
from support.prerequisites import ROOT

GROUP = '[[group]]\nname = "A"\ntype = "1.1.225.1.1.3.0"\nat = [10, 20]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no [[group]]"),
        (GROUP.replace("[[group]]", "[group]"), "write [[group]]"),
        (GROUP + "sped_mps = 3", "group 1, sped_mps is not a known key; did you mean speed_mps?"),
        (GROUP + 'formation = "vee"', "group 1, formation must be one of column, echelon, grid, line, scatter, wedge"),
        (GROUP + "count = 0", "group 1, count: expected int >= 1"),
        (GROUP + "speed_mps = nan", "group 1, speed_mps"),
        (GROUP + 'force = "blue"', "force must be a number from 0 to 255 or one of other, friendly, opposing"),
        (GROUP + 'marking = "TWELVE CHARS"', "marking"),
        (GROUP + "route = [[1, 2]]", "speed_mps is missing"),
        (GROUP + "speed_mps = 1\nroute = [1, 2]", "group 1, route 1"),
        (GROUP + "speed_mps = 1\nroute = [[10, 20]]", "a different destination"),
        (GROUP + "radius_m = 5", 'formation = "scatter"'),
        (GROUP + "iff = { mode_3 = 7800 }", "mode_3 must be 4 digits from 0 to 7"),
        (GROUP + 'weapon = [{ munition = "Harpoon" }]', "group 1, weapon 1: range_m is missing"),
        (GROUP + 'weapon = [{ munition = "Harpoon", range_m = 1, against = "sea" }]', "land, air, surface, subsurface"),
        (GROUP + 'emitter = [{ frequency_hz = 1, name = "no such" }]', "emitter 1: name must be a number up to 65535"),
        (GROUP + 'aircraft = "concorde"\nspeed_mps = 50\nheight_m = 9', "shipped are cessna-172"),
        (GROUP.replace("[10, 20]", "[120, 20]"), "the latitude in at must be from -90 to 90, not 120"),
        (GROUP.replace("[10, 20]", '"10,5; 20,5"'), "at must be [latitude, longitude]"),
        (GROUP.replace("1.1.225.1.1.3.0", "no such tank"), "group 1: type:"),
        (GROUP + GROUP, "two groups have the name 'a'"),
        (GROUP + "count = 1 000", "not valid TOML"),
    ],
)
def test_an_error_names_its_key_and_the_allowed_values(load_scenario, text, message):
    with pytest.raises(ValueError, match=rf"forces\.toml: .*{re.escape(message)}"):
        load_scenario(text)


def test_case_and_format_variants_are_normalized(load_scenario):
    text = '\ufeff[[Group]]\r\nName = "A"\r\nType = "1:1:225:1:1:3:0"\r\nat = "10, 20"\r\n'
    text += 'speed-mps = "4"\r\nForce = "Opposing"'
    (group,) = load_scenario(text).group
    (expected,) = load_scenario(GROUP + "speed_mps = 4\nforce = 2").group
    assert group.type == expected.type
    assert group.path == expected.path
    assert group.speed_mps == 4
    assert group.force == 2


def test_an_aircraft_file_is_found_beside_the_scenario(load_scenario, tmp_path):
    cessna = (ROOT / "assets/aircraft/cessna-172.toml").read_text()
    (tmp_path / "mine.toml").write_text(re.sub(r"mass_kg = \S+", "mass_kg = 999", cessna))
    assert (
        load_scenario(GROUP + 'aircraft = "mine.toml"\nspeed_mps = 50\nheight_m = 9')
        .group[0]
        .load_aircraft_properties()
        .mass_kg
        == 999
    )


@pytest.mark.parametrize("total", [5, 6, 1001, 100_000])
def test_a_scaled_scenario_has_exactly_the_requested_count(total):
    counts = [group.count for group in Scenario.load("crowd").scale_to_count(total).group]
    assert sum(counts) == total
    assert min(counts) > 0


def test_a_name_in_another_script_is_transliterated(load_scenario):
    assert load_scenario(GROUP.replace('"A"', '"Аврора"')).group[0].build_markings() == ["AVRORA"]


def test_markings_are_truncated_to_fit_their_numbers(load_scenario):
    markings = load_scenario(GROUP.replace('"A"', '"Überlong name"') + "count = 1000").group[0].build_markings()
    assert markings[0] == "UBERLO 1"
    assert markings[-1] == "UBERLO 1000"
