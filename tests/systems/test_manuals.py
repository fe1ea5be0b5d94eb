"""The examples in the pages on interactions, scenarios and gateways run, and do what the pages say."""

import json
import re

from disworld.systems.gateways.janus import TypeMapping
from support.commands import run_disworld
from support.prerequisites import ROOT
from support.tracks import measure_speeds_mps, read_track_text


def read_code_blocks(page, language):
    text = (ROOT / "docs" / "reference" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_truck_is_shot_and_the_tank_is_resupplied(capsys):
    for source in read_code_blocks("interactions.md", "python"):
        exec(source, {})
    shot, resupplied = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"1:\d+:2 DESTROYED by 1:\d+:1", shot)
    assert resupplied == "done 36.0"


def test_the_ambush_succeeds_and_its_mistake_is_named_as_shown(tmp_path):
    (text,) = read_code_blocks("scenarios.md", "toml")
    path = tmp_path / "ambush.toml"
    path.write_text(text)
    assert "is destroyed by TANK" in run_disworld("run", path, "--offline", "--duration", 60, "--rate", 2).stdout
    path.write_text(text.replace("range_m", "rang_m"))
    stderr = run_disworld("run", path.name, "--offline", "--duration", 0, status=1, cwd=tmp_path).stderr
    assert f"`{stderr.removeprefix('disworld: ').strip()}`" in (ROOT / "docs/reference/scenarios.md").read_text(
        encoding="utf-8"
    )


def test_a_scenario_runs_from_python():
    (source,) = read_code_blocks("scenarios.md", "python")
    scope = {}
    exec(source, scope)
    assert scope["node"].frame.stats.pdus_out > 100


def test_the_track_file_plays(tmp_path):
    path = tmp_path / "flights.csv"
    path.write_text(*read_code_blocks("tracks.md", "csv"))
    snapshot_path = tmp_path / "snapshot.json"
    run_disworld("gateway", "tracks", path, "--offline", "--rate", 2, "--snapshot", snapshot_path)
    (flight,) = json.loads(snapshot_path.read_text())
    assert (flight["marking"], round(flight["lat_deg"], 4), round(flight["alt_msl_m"])) == ("DLH9LF", 50.0371, 1290)


def test_the_gpx_example_is_a_van(tmp_path):
    track_file = read_track_text(tmp_path, *read_code_blocks("tracks.md", "gpx"))
    assert set(track_file.reports.marking) == {"Van"}
    assert [round(speed_mps, 2) for speed_mps in measure_speeds_mps(track_file.reports)] == [5]


def test_the_type_mapping_loads(tmp_path):
    path = tmp_path / "table.toml"
    path.write_text(*read_code_blocks("janus.md", "toml"))
    table = TypeMapping.load(path)
    assert table.object[0].format_marking(57) == "T72 57" and table.munition[0].guided
