"""Exports, compared with tshark's values and read by third-party libraries."""

import csv
import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from disworld.components.snapshot import SNAPSHOT_FIELDS
from disworld.node.export import Source, export
from disworld.protocol import CommentPdu, DetonationPdu, ExpendableDescriptor, FirePdu, encode
from disworld.protocol.capture import CaptureError, reader
from disworld.protocol.filters import Filter
from support.captures import (
    DEACTIVATED,
    EARTH_RADIUS_M,
    EPOCH,
    FIGHTER,
    pack_eastward_state,
    pack_entity_state,
    pack_state_update,
    read_tshark_fields,
    write_capture,
)
from support.commands import run_disworld
from support.prerequisites import get_data_path, require_module

KML = "{http://www.opengis.net/kml/2.2}"
GX = "{http://www.google.com/kml/ext/2.2}"
HOSTILE_MARKINGS = [b"=1+1", b"<b>&", b"\x1b[2J", b'a,"b"', b"]\n[", b" @x", b"a\\", b"\xe9|;"]


@pytest.fixture
def export_capture(tmp_path):
    def export_capture(datagrams, suffix, every_s=None, **conditions):
        path = write_capture(tmp_path / "in.pcap", datagrams) if isinstance(datagrams, list) else datagrams
        output_path = tmp_path / f"out.{suffix}"
        export(Source(path, Filter.of(**conditions), every_s=every_s), output_path, overwrite=True)
        return output_path

    return export_capture


@pytest.fixture
def engagement_path():
    return get_data_path("captures/exercises/vrforces-v5-engagement.pcap")


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def get_numeric_columns(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows])


def get_axis_names(name):
    return [f"{name}_{axis}" for axis in "xyz"]


def iter_acmi_lines(path):
    """Yield the time, object id and properties of each line after the header."""
    lines = path.read_text("utf-8-sig").splitlines()
    time = None
    assert lines[:2] == ["FileType=text/acmi/tacview", "FileVersion=2.2"]
    for line in lines[2:]:
        assert not line.endswith("\\") and line.isprintable()
        if line.startswith("#"):
            assert float(line[1:]) >= (time or 0)
            time = float(line[1:])
        elif time is not None:
            name, *properties = re.split(r"(?<!\\),", line)
            yield time, name, dict(item.split("=", 1) for item in properties)


def test_csv_agrees_with_tshark_and_pyproj(export_capture, engagement_path):
    rows = read_csv_rows(export_capture(engagement_path, "csv"))
    vectors = [f"dis.entity_{name}.{axis}" for name in ("location", "linear_velocity") for axis in "xyz"]
    angles = [f"dis.entity_orientation.{name}" for name in ("psi", "theta", "phi")]
    other_fields = ("frame.time_epoch", "dis.force_id", "dis.appearance", "dis.entity_id_entity", "dis.entity_marking")
    tshark_rows = read_tshark_fields(
        engagement_path, *vectors, *angles, *other_fields, options=["-Y", "dis.pdu_type == 1"]
    )
    values = np.array([row[:11] for row in tshark_rows], float)
    assert get_numeric_columns(rows, *get_axis_names("location_ecef_m")) == pytest.approx(values[:, :3], rel=1e-14)
    actual = get_numeric_columns(
        rows, *get_axis_names("velocity_ecef_mps"), *get_axis_names("orientation_ecef_rad"), "time", "force"
    )
    assert actual == pytest.approx(values[:, 3:], rel=1e-5)
    assert [(row["id"], row["marking"]) for row in rows] == [(f"1:3001:{row[12]}", row[13]) for row in tshark_rows]
    assert all(
        int(row["appearance"]) == int(tshark_row[11], 16)
        for row, tshark_row in zip(rows, tshark_rows, strict=True)
        if tshark_row[11]
    )
    geodetic = require_module("pyproj").Transformer.from_crs(4978, 4979).transform(*values[:, :3].T)
    assert pytest.approx(np.array(geodetic), abs=1e-5) == get_numeric_columns(rows, "lat_deg", "lon_deg", "alt_m").T
    assert {re.sub("_[xyz]$", "", name) for name in list(rows[0])[:24]} == {"time", *SNAPSHOT_FIELDS} - {"local"}


def test_heading_and_velocity_are_in_their_named_frames_and_nan_is_kept(export_capture):
    east = pack_entity_state(angles=(math.pi / 2, 0, -math.pi / 2), velocity=(10, 0, 0), algorithm=6)
    good, bad = read_csv_rows(
        export_capture([(0, east), (1, pack_entity_state(location=(math.nan, 0, math.inf)))], "csv")
    )
    values = get_numeric_columns([good], "heading_deg", "pitch_deg", "roll_deg", *get_axis_names("velocity_ecef_mps"))
    assert values[0] == pytest.approx([90, 0, 0, 0, 10, 0], abs=1e-4)
    assert [bad[name] for name in get_axis_names("location_ecef_m")] == ["nan", "0.0", "inf"]


@pytest.mark.parametrize("conditions", [{}, {"pdu": "fire,detonation"}])
def test_duckdb_reads_the_same_from_parquet_as_is_in_the_csv(export_capture, engagement_path, conditions):
    require_module("pyarrow")
    rows = read_csv_rows(export_capture(engagement_path, "csv", **conditions))
    with require_module("duckdb").connect() as database:
        table = database.read_parquet(str(export_capture(engagement_path, "parquet", **conditions)))
        assert table.columns == list(rows[0])
        for parquet_row, csv_row in zip(table.fetchall(), rows, strict=True):
            cells = zip(parquet_row, csv_row.values(), strict=True)
            assert all(text == "" if value is None else type(value)(text) == value for value, text in cells)


def test_other_pdu_types_have_a_column_for_each_field(export_capture):
    flare = FirePdu(descriptor=ExpendableDescriptor(expendable_type="8.2.0.2.0.0.0"), range_m=math.nan)
    shot = FirePdu(firing_id="1:2:3", location_ecef_m=(0, EARTH_RADIUS_M, 0), range_m=50)
    datagrams = list(enumerate([encode(shot), pack_entity_state(), encode(flare), encode(CommentPdu.of("a,b"))]))
    first, second, comment = read_csv_rows(export_capture(datagrams, "csv", pdu="fire,comment"))
    assert (first["firing_id"], first["lon_deg"], first["range_m"], first["descriptor_expendable_type"]) == (
        "1:2:3",
        "90.0",
        "50.0",
        "",
    )
    assert (second["descriptor_expendable_type"], second["range_m"], float(second["time"])) == (
        "8.2.0.2.0.0.0",
        "nan",
        EPOCH + 2,
    )
    assert comment["variable_datums"].startswith("[{")
    assert "target_id" in export_capture(datagrams, "csv", pdu="detonation").read_text()


@pytest.mark.parametrize("chunk_bytes", [300, 1 << 20])
def test_resampling_dead_reckons_live_entities_on_one_time_grid(export_capture, monkeypatch, chunk_bytes):
    monkeypatch.setattr(reader, "_CHUNK_BYTES", chunk_bytes)
    datagrams = [(time, pack_eastward_state(1, time)) for time in (0, 5)]
    datagrams += [(1.2, pack_eastward_state(2, 1.2)), (4.2, pack_eastward_state(2, 4.2, appearance=DEACTIVATED))]
    datagrams += [
        (1e6, pack_eastward_state(3, 0)),
        (1e6 + 2, pack_eastward_state(3, 2)),
        (1e6 + 2, pack_eastward_state(4, 2)),
    ]
    rows = read_csv_rows(export_capture(datagrams, "csv", every_s=2))
    actual = [(float(row["time"]) - EPOCH, int(row["id"][-1]), float(row["location_ecef_m_y"])) for row in rows]
    expected = [(time, 1, 10 * time) for time in range(0, 17, 2)] + [(2, 2, 20), (4, 2, 40)]
    expected += [(1e6, 3, 0), (1e6 + 2, 3, 20), (1e6 + 2, 4, 20)]
    assert np.array(actual) == pytest.approx(np.array(sorted(expected)), abs=1e-3, rel=0)


def test_samples_are_filtered_by_their_extrapolated_location(export_capture):
    datagrams = [(time, pack_eastward_state(1, time, speed=100)) for time in (0, 5)]
    rows = read_csv_rows(export_capture(datagrams, "csv", every_s=1, area="-1,0.001,1,0.003"))
    assert get_numeric_columns(rows, "time")[:, 0].tolist() == [EPOCH + 2, EPOCH + 3]


def test_hostile_markings_stay_text(export_capture):
    datagrams = [(0, pack_entity_state(number, marking=marking)) for number, marking in enumerate(HOSTILE_MARKINGS)]
    cells = [row["marking"] for row in read_csv_rows(export_capture(datagrams, "csv"))]
    assert cells == ["'=1+1", "<b>&", "\\x1b[2J", 'a,"b"', "]\\n[", "' @x", "a\\", "é|;"]
    placemarks = ElementTree.parse(export_capture(datagrams, "kml")).iter(f"{KML}Placemark")
    names = [placemark.findtext(f"{KML}name") for placemark in placemarks]
    assert names == ["=1+1", "<b>&", "\\x1b[2J", 'a,"b"', "]\\n[", "@x", "a\\", "é|;"]
    objects = [properties for _, _, properties in iter_acmi_lines(export_capture(datagrams, "acmi"))]
    assert [properties["Registration"] for properties in objects] == [
        f"1:2:{number}" for number in range(len(HOSTILE_MARKINGS))
    ]
    assert objects[3]["Pilot"] == 'a\\,"b"'


def test_fastkml_finds_a_track_for_each_entity_where_the_table_has_it(export_capture, engagement_path):
    fastkml = require_module("fastkml")
    rows = read_csv_rows(export_capture(engagement_path, "csv"))
    document = fastkml.KML.parse(export_capture(engagement_path, "kml"), validate=False)
    placemarks = list(fastkml.utils.find_all(document, of_type=fastkml.Placemark))
    tracks = {
        placemark.extended_data.elements[0].value: placemark.kml_geometry
        for placemark in placemarks
        if placemark.extended_data
    }
    assert len(tracks) == 22
    for name, track in tracks.items():
        expected = get_numeric_columns([row for row in rows if row["id"] == name], "lon_deg", "lat_deg", "alt_msl_m")
        assert np.array([item.coord.coords[0] for item in track.track_items]) == pytest.approx(expected, abs=1e-3)


def test_an_entity_that_returns_has_a_new_track_and_updates_count(export_capture):
    datagrams = [
        (0, pack_eastward_state(1, 0)),
        (1, pack_state_update(1, 1, (EARTH_RADIUS_M, 10, 0), (0, 10, 0))),
        (60, pack_eastward_state(1, 60)),
    ]
    datagrams += [
        (61, pack_entity_state(1, 61, location=(0, 0, 0), appearance=DEACTIVATED)),
        (62, pack_entity_state(2, location=(5, 5, 5))),
    ]
    tracks = ElementTree.parse(export_capture(datagrams, "kml")).iter(f"{GX}Track")
    track_times = [[when.text for when in track.iter(f"{KML}when")] for track in tracks]
    assert track_times == [["2023-11-14T22:13:20.000Z", "2023-11-14T22:13:21.000Z"], ["2023-11-14T22:14:20.000Z"]]
    lines = [(time, name) for time, name, _ in iter_acmi_lines(export_capture(datagrams, "acmi"))]
    assert lines == [(0, "1"), (1, "1"), (13, "-1"), (60, "2"), (61, "-2")]


@pytest.mark.parametrize("every_s", [None, 1])
def test_acmi_has_the_shot_the_explosion_and_the_kill(export_capture, every_s):
    ids = {"firing_id": "1:2:1", "target_id": "1:2:2", "event_id": "1:2:9"}
    target_location = (EARTH_RADIUS_M, 1113.195, 0)
    datagrams = [
        (0, pack_entity_state(1, type=FIGHTER, location=(EARTH_RADIUS_M + 500, 0, 0))),
        (0, pack_entity_state(2, force=2, location=target_location)),
        (1.5, encode(FirePdu(location_ecef_m=(EARTH_RADIUS_M + 500, 0, 0), **ids))),
        (2.5, encode(DetonationPdu(location_ecef_m=target_location, result=1, **ids))),
        *((time, pack_entity_state(2, time, force=2, location=target_location, appearance=3 << 3)) for time in (3, 5)),
    ]
    lines = list(iter_acmi_lines(export_capture(datagrams, "acmi", every_s)))
    created = {fields["Type"]: (time, name, fields) for time, name, fields in lines if "Type" in fields}
    assert created["Air+FixedWing"][2]["T"] == "0.00000000|0.00000000|482.84|0.00|0.00|0.00"  # the geoid is at 17.16 m
    assert created["Ground+Vehicle"][2]["Color"] == "Red"
    fire_time, projectile_id, projectile = created["Weapon+Projectile"]
    detonation_time, explosion_id, explosion = created["Misc+Explosion"]
    assert (fire_time, projectile["Parent"], detonation_time, explosion["T"][:10]) == (1.5, "1", 2.5, "0.01000000")
    assert [(time, name) for time, name, _ in lines if name[0] == "-"] == [
        (2.5, f"-{projectile_id}"),
        (3.5, f"-{explosion_id}"),
    ]
    events = [(time, fields["Event"]) for time, _, fields in lines if "Event" in fields]
    assert [(time, event) for time, event in events if "Destroyed" in event] == [(3, "Destroyed|2|")]


@pytest.mark.parametrize("suffix", ["csv", "kml", "acmi"])
def test_a_failed_export_keeps_the_old_file_and_an_empty_export_succeeds(export_capture, tmp_path, suffix):
    output_path = export_capture([], suffix)
    content = output_path.read_bytes()
    junk = tmp_path / "in.pcap"
    junk.write_bytes(b"junk")
    with pytest.raises(CaptureError):
        export_capture(junk, suffix)
    assert content and output_path.read_bytes() == content and len(list(tmp_path.iterdir())) == 2


def test_the_command_reports_its_row_count_and_errors(tmp_path, engagement_path):
    output_path = tmp_path / "out.CSV"
    fire_count = len(read_tshark_fields(engagement_path, "frame.number", options=["-Y", "dis.pdu_type == 2"]))
    assert (
        f"rows: {fire_count}"
        in run_disworld("export", engagement_path, output_path, "--pdu", "fire", fork=False).stderr
    )
    assert "--overwrite" in run_disworld("export", engagement_path, output_path, status=1).stderr
    assert ".parquet" in run_disworld("export", engagement_path, tmp_path / "out.xls", status=2).stderr


@pytest.mark.parametrize(
    ("name", "options", "count"), [("a.csv", ["--every", 1], "rows: 61"), ("a.kml", [], "tracks: 1")]
)
def test_a_slow_heartbeat_is_inferred_unless_a_timeout_is_given(tmp_path, name, options, count):
    path = write_capture(tmp_path / "slow", [(time, pack_eastward_state(1, time)) for time in (0, 30, 60)])
    command = ("export", path, tmp_path / name, "--overwrite", *options)
    assert run_disworld(*command).stderr == f"disworld: {tmp_path / name}: {count}\n"
    assert "a timeout of 12 s ended: 2" in run_disworld(*command, "--timeout", 12).stderr
