"""Settings and aircraft files, as people write them."""

import pytest

from disworld.components import Properties, Settings
from disworld.components.config_loader import load_toml_struct
from support.prerequisites import ROOT

CESSNA = (ROOT / "assets/aircraft/cessna-172.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CESSNA.replace("\n", "\r\n"),
        CESSNA.replace("mass_kg", "Mass-KG"),
        CESSNA.replace("1114.0", '"1114"'),
    ],
)
def test_an_aircraft_file_in_another_spelling_is_the_same_aircraft(tmp_path, content):
    path = tmp_path / "plane.toml"
    path.write_bytes(content.encode())
    assert Properties.load(path) == Properties.load()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mass_kg", "mas_kg", "mas_kg is not a known key; did you mean mass_kg"),
        ("mass_kg = 1114.0", "", "mass_kg is missing"),
        ("1114.0", "-3", "mass_kg: expected float > 0"),
        ("1114.0", "nan", "mass_kg"),
        ("1114.0", "1114,0", "line 6"),
        (" 1114.0", "\xa01114.0", "no-break space"),
        ("N172", "MUCH TOO LONG", "marking"),
    ],
)
def test_an_invalid_aircraft_file_names_the_key(tmp_path, old, new, message):
    path = tmp_path / "plane.toml"
    path.write_text(CESSNA.replace(old, new), encoding="utf-8")
    with pytest.raises(ValueError, match=f"plane.toml: .*{message}"):
        Properties.load(path)


def test_a_config_file_takes_the_options_spellings(tmp_path):
    path = tmp_path / "node.toml"
    path.write_text('dis-version = "6"\nTimestamps = "Absolute"\nlisten = [3001]\n')
    settings = load_toml_struct(path, Settings)
    assert (settings.dis_version, settings.timestamps, settings.listen) == (6, "absolute", [3001])


@pytest.mark.parametrize(
    "invalid_values", [{"id": "1"}, {"id": "0:1"}, {"dis_version": 4}, {"rate": 0}, {"exercise": 256}, {"manager": "x"}]
)
def test_an_invalid_setting_is_named(invalid_values):
    with pytest.raises(ValueError, match=next(iter(invalid_values))):
        Settings.from_mapping(invalid_values)
