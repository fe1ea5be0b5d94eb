"""An output never replaces a file that another input names."""

from importlib.resources import files

import pytest

from support.commands import run_disworld

ASSETS = files("disworld.assets")


@pytest.mark.parametrize("option", ["--stats", "--snapshot", "--record"])
def test_overwrite_does_not_replace_the_aircraft_file_of_a_scenario(tmp_path, option):
    content = (ASSETS / "aircraft" / "cessna-172.toml").read_bytes()
    aircraft = tmp_path / "trainer.toml"
    aircraft.write_bytes(content)
    scenario = tmp_path / "scenario.toml"
    scenario.write_bytes(
        (ASSETS / "scenarios" / "engagement.toml").read_bytes().replace(b"cessna-172", b"trainer.toml")
    )
    result = run_disworld("run", scenario, "--offline", "--duration", 0, option, aircraft, "--overwrite", status=2)
    assert f"{option} would replace {aircraft}" in result.stderr
    assert aircraft.read_bytes() == content
