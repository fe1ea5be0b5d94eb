"""Source profiles: the bundled ones on files in the shape of each source, and the user's own."""

import json
import re
import time
from functools import partial

import numpy as np
import pytest

from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.line_feed import LineFeed
from disworld.node.gateways.tracks.profiles import load_bundled_profiles, load_profile
from disworld.node.gateways.tracks.sources import TrackFile
from disworld.systems.gateways.tracks.reports import ON_GROUND_ALT
from support.commands import run_disworld
from support.nodes import NodeHarness
from support.prerequisites import ROOT, get_data_path
from support.tracks import measure_speeds_mps, read_track_text

GEOID_M = 48.49  # at 50.5 N 8.25 E
MANUAL = (ROOT / "docs/reference/tracks.md").read_text(encoding="utf-8")


@pytest.fixture
def read_track_file(tmp_path):
    return partial(read_track_text, tmp_path)


@pytest.fixture
def write_profile(tmp_path):
    def write_text(text):
        path = tmp_path / "fleet.toml"
        path.write_text(text, encoding="utf-8")
        return str(path)

    return write_text


def read_case(name):
    return TrackFile(str(get_data_path(f"cases/tracks/{name}")), FormatOptions())


def to_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("name", "profile", "first_position", "duration_s", "speed_mps", "id_count"),
    [
        ("hemisphere-columns.csv", None, (-33.4, -70.6, 520), 25, 10, 1),
        ("feet-unlabelled.json", "traffic", (47, 8, 914.4), 5, 50, 1),
        ("feet-in-units-row.csv", "g1000", (39, -105, 2133.6), 5, 50, 1),
        ("milliseconds-heading.csv", "airdata", (45, 7, 335.28), 2, 10, 1),
        ("opensky-stale-position.csv", "opensky", (50, 8, 10_000 - 48.5), 80, 200, 1),
        ("no-fix-zeros.csv", None, (45, 7, 300), 6, 5, 1),
        ("row-number-as-id.csv", None, (50, 4, np.nan), 50, 10, 2),
        ("ais-three-minutes.csv", "marinecadastre", (54, 7, np.nan), 540, 0, 1),
        ("flightradar24.csv", "flightradar24", (47, 8, 914.4), 50, 100, 1),
        ("unit-in-cell.csv", None, (45, 7, 120.5), 5, 5, 1),
    ],
)
def test_field_cases(name, profile, first_position, duration_s, speed_mps, id_count):
    file = read_case(name)
    reports = file.reports
    assert re.findall(r"the profile (\S+),", file.describe_format()) == ([profile] if profile else [])
    assert [column[0] for column in reports[1:4]] == pytest.approx(first_position, abs=0.01, nan_ok=True)
    assert (np.ptp(reports.time_s), len(set(reports.id))) == pytest.approx((duration_s, id_count))
    assert np.array(measure_speeds_mps(reports)) == pytest.approx(speed_mps, rel=0.01)
    assert np.diff(np.unique(reports.time_s)).max() < file.gap_s


@pytest.mark.parametrize(
    ("name", "expected_tracks"),
    [
        ("ais-base-station.csv", {("999000001", "EXAMPLE", "ship"), ("111999003", "", "aircraft")}),
        ("flightradar24.csv", {("flightradar24", "TEST1", "aircraft")}),
        ("feet-in-units-row.csv", {("feet-in-units-row", "", "aircraft")}),
        ("row-number-as-id.csv", {("41", "", "vehicle"), ("42", "", "vehicle")}),
    ],
)
def test_ids_markings_and_types_of_field_cases(name, expected_tracks):
    reports = read_case(name).reports
    assert set(zip(reports.id, reports.marking, reports.implied_type, strict=True)) == expected_tracks


def test_live_rows_without_a_time_are_reported_as_untimed():
    lines = get_data_path("cases/tracks/live-feed-no-time.jsonl").read_text().splitlines(keepends=True)
    feed = LineFeed("feed", lines, FormatOptions())
    frame = NodeHarness().node.frame
    rows = []
    deadline = time.monotonic() + 30
    while not feed.ended and time.monotonic() < deadline:
        reports = feed.poll_reports(frame)
        if reports:
            rows += zip(reports.time_s, reports.lat_deg, reports.speed_mps, reports.course_deg, strict=True)
    expected_rows = [[np.nan, 54, 4.99, 0], [np.nan, 54.00045, 4.99, 0]]
    assert np.array(rows) == pytest.approx(np.array(expected_rows), abs=1e-3, nan_ok=True)
    assert feed.interval_s == 180


@pytest.mark.parametrize(
    ("columns", "cells", "options", "expected_alt_m"),
    [
        ("hex,altitude", "a,18000", {}, 5486.4),
        ("hex,altitude (m)", "a,18000", {}, 18000),
        ("hex,altitude", "a,18000", {"alt_unit": "m"}, 18000),
        ("hex,altitude", "a,18000", {"profile": load_profile("GENERIC")}, 18000),
        ("id,altitude", "a,18000", {"profile": load_profile("readsb")}, 5486.4),
        ("hex,alt_baro,alt_geom", "a,900,1000", {}, 304.8 - GEOID_M),
        ("hex,alt_baro,alt_geom", "a,1000,", {}, 304.8),
        ("hex,alt_baro,alt_geom", "a,1000,900", {"columns": {"alt": "alt_baro"}}, 304.8),
        ("hex,alt_baro,alt_geom", "a,ground,", {}, ON_GROUND_ALT),
        ("id,alt_geom", "a,1000", {}, 304.8 - GEOID_M),
    ],
)
def test_the_unit_and_datum_of_an_altitude(read_track_file, columns, cells, options, expected_alt_m):
    reports = read_track_file(f"time,lat,lon,{columns}\n0,50.5,8.25,{cells}\n", **options).reports
    assert reports.alt_m == pytest.approx([expected_alt_m], abs=0.01)


def test_readsb_objects(read_track_file):
    record = {"now": 100, "hex": "abc123", "type": "adsb_icao", "lat": 50, "lon": 8, "seen_pos": 2.5}
    details = {"gs": 360, "track": 45, "baro_rate": -600, "squawk": "0421", "category": "A7"}
    reports = read_track_file(to_json_lines(record | details)).reports
    assert [reports.time_s[0], *np.ravel(reports[-3:])] == pytest.approx([97.5, 185.2, 45, -3.048])
    assert (reports.type[0], reports.implied_type[0], reports.squawk[0]) == ("", "1.2.0.21.0.0.0", "0421")


def test_an_object_with_too_few_keys_has_the_profile_of_the_others(read_track_file):
    record = {"timestamp": 0, "icao24": "a", "latitude": 50, "longitude": 8, "altitude": 1000}
    reports = read_track_file(to_json_lines(record, record | {"timestamp": 1, "groundspeed": 0})).reports
    assert reports.alt_m == pytest.approx([304.8, 304.8])


def test_gpsd_reports_without_a_fix_and_error_statistics_are_not_positions(read_track_file):
    fix = {"class": "TPV", "device": "gps0", "mode": 3, "time": "2024-03-15T12:00:00Z", "lat": 50.5, "lon": 8.25}
    text = to_json_lines(
        {"class": "VERSION", "proto_major": 3},
        fix | {"mode": 1, "lat": 50.4},
        {"class": "GST", "device": "gps0", "time": fix["time"], "lat": 1.2, "lon": 0.9, "alt": 2.5},
        fix | {"altMSL": 251, "altHAE": 300},
    )
    reports = read_track_file(text).reports
    assert np.ravel(reports[1:4]) == pytest.approx([50.5, 8.25, 300 - GEOID_M], abs=0.01)


def test_ais_values_that_mean_not_available_and_aircraft(read_track_file):
    text = (
        "mmsi,base_date_time,longitude,latitude,sog,cog,vessel_type\n111366123,2024-03-15 12:00:00,8,50,102.3,360,0\n"
    )
    reports = read_track_file(text).reports
    assert np.isnan([reports.speed_mps, reports.course_deg]).all()
    assert reports.implied_type[0] == "aircraft"


@pytest.mark.parametrize(
    "text",
    [
        "Lcl Date,Lcl Time,UTCOfst,Latitude,Longitude\n2024-03-05,05:00:00,-07:00,50,8\n",
        "# Timestamp,Type of mobile,MMSI,Latitude,Longitude\n05/03/2024 12:00:00,Class B,1,50,8\n",
        "TAG,DATE,TIME,LATITUDE N/S,LONGITUDE E/W\nT,240305,120000,50.0N,008.0E\n",
        "network_time,hex,latitude,longitude,altitude,vspeed\n2024-03-05 12:00:00Z.000,0xa,50,8,0,0\n",
        "time,icao24,lat,lon,lastposupdate\n1709640009,a,50,8,1709640000\n",
        "time,icao24,lat,lon,lastposupdate\n1709640000,a,50,8,\n",
    ],
)
def test_the_time_of_a_position(read_track_file, text):
    assert read_track_file(text).reports.time_s.tolist() == [1_709_640_000]


def test_the_manual_lists_every_bundled_profile():
    table = MANUAL.partition("| Profile |")[2].partition("\n\n")[0]
    listed_names = re.findall(r"`([\w-]+)`", " ".join(re.findall(r"^\| ([^|]+)", table, re.MULTILINE)))
    assert sorted(listed_names) == sorted(load_bundled_profiles())


def test_the_profile_in_the_manual(tmp_path, write_profile):
    profile_path = write_profile(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1])
    path = tmp_path / "fleet.csv"
    rows = ["D-EABC;Flugzeug;50,5;8,25;1000", "TUG;Schlepper 2;50,6;8,25;0", "M1;Mast;50,7;8,25;-9999"]
    text = "Zeit;Kennung;Art;Breite;Länge;Höhe\n" + "".join(f"01/02/2024 10:00;{row}\n" for row in rows)
    path.write_text(text, encoding="utf-8")
    options = ("--profile", profile_path, "--offline", "--duration", 0.1, "--snapshot", "-")
    result = run_disworld("gateway", "tracks", path, *options)
    entities = {entity["marking"]: (entity["type"], entity["alt_msl_m"]) for entity in json.loads(result.stdout)}
    assert entities == {
        "D-EABC": ("1.2.0.0.0.0.0", pytest.approx(304.8 - GEOID_M, abs=0.01)),
        "TUG": ("1.1.0.0.0.0.0", pytest.approx(0, abs=0.01)),
    }
    assert f"split at gaps over 210 s, from the profile {profile_path}," in result.stderr


def test_a_profile_may_give_only_a_unit_and_missing_values(read_track_file, write_profile):
    profile = load_profile(write_profile('[columns]\nAlt = { unit = "FT", missing = [-9999] }'))
    reports = read_track_file("time,lat,lon,height\n0,50,8,1000\n1,50,8,-9999\n", profile=profile).reports
    assert reports.alt_m == pytest.approx([304.8, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ('[columns]\nheight = "h"', "columns.height is not a known key"),
        ('[columns]\nalt = { unit = "yd" }', "columns.alt.unit must be one of m, "),
        ('[columns]\nalt = { units = "ft" }', "did you mean unit"),
        ('[columns]\nalt = { datum = "agl" }', "datum must be one of"),
        ('[columns]\nlat = { unit = "rad" }', "columns.lat takes no unit"),
        ('[columns]\nalt = "Hoehe"', "no column is named 'Hoehe'"),
        ('[columns]\nalt = "alt"\nALT = "lat"', "alt is given twice"),
        ('[skip]\nkind = ["x"]', "no column is named 'kind'"),
        ('type = "airship of the line"', "type: "),
        ("interval = 3", "did you mean interval_s"),
    ],
)
def test_a_mistake_in_a_profile_is_named(read_track_file, write_profile, text, expected_text):
    with pytest.raises(ValueError, match=expected_text):
        read_track_file("time,lat,lon,alt\n0,50,8,1\n", profile=load_profile(write_profile(text)))


def test_an_unknown_profile_name_lists_the_bundled_ones():
    with pytest.raises(ValueError, match=r"no file opensy, .* opensky"):
        load_profile("opensy")


def test_a_position_that_has_long_expired_is_ignored(read_track_file):
    text = "time,icao24,lat,lon,time_position\n20000,a,50,8,19990\n20000,b,50,8,10000\n"
    assert read_track_file(text).reports.id.tolist() == ["a"]


def test_the_type_column_of_an_ais_table_may_hold_ship_types(read_track_file):
    reports = read_track_file("time,mmsi,lat,lon,type\n0,1,50,8,Cargo\n0,2,50,8,70\n0,3,50,8,aircraft\n").reports
    assert reports.type.tolist() == ["", "", "aircraft"]
    assert reports.implied_type.tolist() == ["1.3.0.81.0.0.0", "1.3.0.81.0.0.0", "ship"]


def test_negative_marinecadastre_courses_are_signed_12_bit_values(read_track_file):
    rows = [f"{mmsi},2017-12-01T00:00:01,31,-76,10,{cog}" for mmsi, cog in enumerate([131.0, -139.6, -49.6], 1)]
    reports = read_track_file("\n".join(["MMSI,BaseDateTime,LAT,LON,SOG,COG", *rows])).reports
    assert reports.course_deg == pytest.approx([131, 270, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    "fields",
    [{"msg_type": 27, "speed": 63.0, "course": 511.0}, {"msg_type": 9, "speed": 1023.0, "course": 360.0, "alt": 4095}],
)
def test_not_available_values_of_long_range_and_aircraft_ais_messages(read_track_file, fields):
    reports = read_track_file(to_json_lines({"mmsi": 1, "time": 1.7e9, "lat": 50, "lon": 8} | fields)).reports
    assert np.isnan([reports.speed_mps, reports.course_deg, reports.alt_m]).all()
