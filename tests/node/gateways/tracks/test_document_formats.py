"""GPX, KML, JSON documents and Parquet as track files, their limits, and the messages for other formats."""

import bz2
import gzip
import io
import json
import random
import sys
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from disworld.node import Node
from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.line_feed import PipeFeed
from disworld.node.gateways.tracks.sources import TrackFile
from disworld.systems.gateways.tracks.reports import ON_GROUND_ALT
from disworld.systems.terrain import Terrain
from support.prerequisites import get_data_path
from support.waiting import wait_until

START_S = 1_615_712_400
TIMES = [f"2021-03-14T09:00:0{second}Z" for second in range(3)]
LATS = [45.0, 45.000045, 45.00009]  # 5 m apart
POINTS = list(zip(TIMES, LATS, strict=True))
ROWS = [{"time": time, "lat": lat, "lon": 7, "alt": 300} for time, lat in POINTS]
GEOID_HEIGHT_M = 50.0


def get_geoid_height(lat_deg, lon_deg):
    return np.full(np.shape(lat_deg), GEOID_HEIGHT_M)


def encode_content(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


@pytest.fixture
def read_reports(tmp_path):
    def read_content(content, name="log.dat", skip_bad=False, **options):
        path = tmp_path / name
        path.write_bytes(encode_content(content))
        return TrackFile(str(path), FormatOptions(sea_level=get_geoid_height, **options), skip_bad=skip_bad).reports

    return read_content


def build_trk(name="", lon=7):
    points = "".join(
        f'\n<trkpt lat="{lat}" lon="{lon}"><ele>300</ele><time>{time}</time><name>point</name></trkpt>'
        for time, lat in POINTS
    )
    return f"<trk><name>{name}</name><trkseg>{points}</trkseg></trk>"


def build_gpx(body, prolog='<?xml version="1.0"?>'):
    waypoint = f'<wpt lat="1" lon="1"><ele>9</ele><time>{TIMES[0]}</time></wpt>'
    return f'{prolog}<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{waypoint}{body}</gpx>'


def build_kml(body):
    namespaces = 'xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2"'
    return f"<kml {namespaces}><Document><name>Trip</name>{body}</Document></kml>"


def build_kml_track(name="A", mode="absolute", alt=300, points=POINTS):
    mode_element = f"<altitudeMode>{mode}</altitudeMode>" if mode else ""
    times = "".join(f"<when>{time}</when>" for time, _ in points)
    coordinates = "".join(f"<gx:coord>7 {lat} {alt}</gx:coord>" for _, lat in points)
    return f"<Placemark><name>{name}</name><gx:Track>{mode_element}{times}{coordinates}</gx:Track></Placemark>"


def build_kml_points(name=None):
    return "".join(
        f"<Placemark><name>{name or time}</name><TimeStamp><when>{time}</when></TimeStamp>"
        "<LookAt><gx:TimeStamp><when>1999-01-01T00:00:00Z</when></gx:TimeStamp></LookAt>"
        f"<Point><altitudeMode>absolute</altitudeMode><coordinates>7,{lat},300</coordinates></Point></Placemark>"
        for time, lat in POINTS
    )


def build_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def build_feature(geometry_type, coordinates, **properties):
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def build_collection(*features, **members):
    return {"type": "FeatureCollection", "features": features, **members}


def build_parquet(columns, geo_column=None, **options):
    table = pa.table(columns)
    if geo_column is not None:
        metadata = {"primary_column": "geometry", "columns": {"geometry": geo_column}}
        table = table.replace_schema_metadata({"geo": json.dumps(metadata)})
    content = io.BytesIO()
    pq.write_table(table, content, **options)
    return content.getvalue()


LINE = [[7, lat, 300 + GEOID_HEIGHT_M] for lat in LATS]
GPX_LINE = [[7, lat, 300] for lat in LATS]
POINT_FEATURES = [build_feature("Point", position, time=time) for time, position in zip(TIMES, LINE, strict=True)]
UTM_POSITIONS = [pyproj.Proj("EPSG:32632")(7, lat) for lat in LATS]
COLUMNS = {"time": TIMES, "lat": LATS, "lon": [7] * 3, "alt": [300.0] * 3}
DATETIMES = [datetime.fromtimestamp(START_S + second, timezone(timedelta(hours=2))) for second in range(3)]

EQUIVALENT_FILES = {
    "gpx": build_gpx(build_trk()),
    "gpx-utf16": build_gpx(build_trk(), '<?xml version="1.0" encoding="UTF-16"?>').encode("utf-16"),
    "gpx-latin1": build_gpx(build_trk("Ærø"), '<?xml version="1.0" encoding="ISO-8859-1"?>').encode("latin-1"),
    "gpx-comment": build_gpx(build_trk(), "\ufeff<!-- <kml> -->\n"),
    "gpx-leading-whitespace": "\n  " + build_gpx(build_trk()),
    "gpx-gzip": gzip.compress(build_gpx(build_trk()).encode()),
    "gpx-one-long-line": build_gpx("<desc>" + "x" * 2_600_000 + "</desc>" + build_trk()),
    "kml-track": build_kml(build_kml_track()),
    "kml-no-altitude-mode": build_kml(build_kml_track(mode="")),
    "kml-points": build_kml(build_kml_points()),
    "kml-track-and-points": build_kml(build_kml_points() + build_kml_track()),
    "kml-split-track": build_kml(build_kml_track(points=POINTS[:1]) + build_kml_track(points=POINTS[1:])),
    "kmz": build_zip({"icon.png": "", "doc.kml": build_kml(""), "files/a.KML": build_kml(build_kml_track())}),
    "geojson-points": build_collection(*POINT_FEATURES, build_feature("LineString", LINE)),
    "geojson-sequence": "".join(f"\x1e{json.dumps(feature)}\n" for feature in POINT_FEATURES),
    "geojson-feature-list": POINT_FEATURES,
    "geojson-moving-features": json.dumps(build_feature("LineString", LINE, datetimes=TIMES), indent=2),
    "geojson-time-axis": build_feature("LineString", [[*LINE[index], START_S + index] for index in range(3)]),
    "geojson-togeojson": build_collection(
        build_feature(
            "MultiLineString", [GPX_LINE[:1], GPX_LINE[1:]], coordTimes=[TIMES[:1], TIMES[1:]], time=TIMES[0]
        ),
        build_feature("Point", [1, 1], time=TIMES[0]),
    ),
    "geojson-swapped-axes": build_collection(*(build_feature("Point", [row["lat"], 7], **row) for row in ROWS)),
    "geojson-projected": build_collection(
        *(build_feature("Point", xy, time=time, ele=300) for time, xy in zip(TIMES, UTM_POSITIONS, strict=True)),
        crs={"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32632"}},
    ),
    "json-wrapped": {"timestamp": 5, "result": {"home": {"lat": 1, "lon": 1}, "tags": [{"a": 1}], "rows": ROWS}},
    "json-nested-lines": "\n".join(
        json.dumps({"t": time, "position": {"lat": lat, "lon": 7}, "altitude": {"feet": 300 / 0.3048}})
        for time, lat in POINTS
    ),
    "json-indented-sequence": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "json-columns": COLUMNS,
    "json-pandas": {name: dict(enumerate(values)) for name, values in COLUMNS.items()},
    "json-one-long-line": {"note": "x" * 2_600_000, "rows": ROWS},
    "parquet": build_parquet(COLUMNS | {"sensors": [[1], [], None], "label": [None] * 3}, row_group_size=2),
    "parquet-gzip": gzip.compress(build_parquet(COLUMNS)),
    "parquet-timestamps": build_parquet({"time_ms": DATETIMES, "lat": LATS, "lon": [7] * 3, "alt": [300] * 3}),
    "parquet-date-and-time": build_parquet(
        COLUMNS | {"date": [DATETIMES[0].date()] * 3, "time": [value.astimezone(UTC).time() for value in DATETIMES]}
    ),
    "geoparquet": build_parquet({"t": TIMES, "geometry": shapely.to_wkb(shapely.points(LINE))}, {"encoding": "WKB"}),
    "geoparquet-projected": build_parquet(
        {"t": TIMES, "alt": [300] * 3, "geometry": [{"x": x, "y": y} for x, y in UTM_POSITIONS]},
        {"encoding": "point", "crs": pyproj.CRS("EPSG:32632").to_json_dict()},
    ),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_every_format_gives_the_same_track(read_reports, name):
    reports = read_reports(EQUIVALENT_FILES[name])
    assert reports.time_s.tolist() == [START_S, START_S + 1, START_S + 2]
    assert reports.lat_deg == pytest.approx(LATS, abs=1e-8)
    assert reports.lon_deg == pytest.approx([7] * 3, abs=1e-8)
    assert reports.alt_m == pytest.approx([300] * 3)
    assert len(set(reports.id)) == 1


@pytest.mark.parametrize(
    ("content", "expected_markings"),
    [
        (build_gpx(build_trk("Ride") + build_trk("Ride", lon=8)), ["Ride", "Ride"]),
        (build_kml(build_kml_track("A") + build_kml_track("A")), ["A", "A"]),
        (build_kml(build_kml_points("A") + build_kml_points("B")), ["A", "B"]),
        (
            build_kml("".join(f"<Folder><name>{name}</name>{build_kml_points()}</Folder>" for name in ("A", "Route"))),
            ["A", "Trip"],
        ),
        (build_collection(*[build_feature("LineString", LINE, times=TIMES, name="A")] * 2), ["A", "A"]),
        ({"id": "fleet", "boats": [{"id": 1, "name": "A", "fixes": ROWS}, {"id": 2, "fixes": ROWS}]}, ["A", ""]),
        ({"first": ROWS, "second": ROWS}, ["", ""]),
    ],
    ids=range(7),
)
def test_simultaneous_tracks_have_distinct_ids(read_reports, content, expected_markings):
    reports = read_reports(content)
    assert list(dict(zip(reports.id, reports.marking, strict=True)).values()) == expected_markings


@pytest.mark.parametrize(
    ("mode", "alt", "expected_alt_m"),
    [
        ("clampToGround", 300, ON_GROUND_ALT),
        ("", "0.0", ON_GROUND_ALT),
        ("relativeToGround", 30, 980),
        ("absolute", 0, 0),
    ],
)
def test_kml_altitude_modes(read_reports, mode, alt, expected_alt_m):
    terrain = Terrain([lambda lat_deg, lon_deg: np.full(len(lat_deg), 1000.0)], get_geoid_height)
    reports = read_reports(build_kml(build_kml_track(mode=mode, alt=alt)), terrain=terrain)
    assert reports.alt_m.tolist() == [expected_alt_m] * 3


def test_the_gpx_case():
    reports = TrackFile(str(get_data_path("cases/tracks/track.gpx")), FormatOptions()).reports
    assert (reports.lat_deg[0], reports.lon_deg[0], reports.alt_m[0]) == (45, 7, 300)
    length_m = pyproj.Geod(ellps="WGS84").line_length(reports.lon_deg, reports.lat_deg)
    assert length_m / np.ptp(reports.time_s) == pytest.approx(5, abs=0.01)


def test_the_aircraft_json_case():
    reports = TrackFile(str(get_data_path("cases/tracks/aircraft.json")), FormatOptions()).reports
    assert [*reports.marking, *reports.implied_type] == ["TEST1", "aircraft"]
    assert [*reports.lat_deg, *reports.lon_deg, *reports.alt_m] == pytest.approx([47, 8, 914.4])


def test_a_truncated_gpx_file_plays_with_skip_bad(read_reports):
    text = build_gpx(build_trk())
    truncated = text[: text.rindex("<ele>")]
    with pytest.raises(ValueError, match=r"line 4: the XML is malformed or truncated.*--skip-bad"):
        read_reports(truncated)
    assert read_reports(truncated, skip_bad=True).lat_deg.tolist() == LATS[:2]


def test_readsb_snapshots_in_sequence(read_reports):
    aircraft = {"hex": "abc123", "alt_baro": 3000, "lon": 7, "seen_pos": 0.5}
    snapshots = [{"now": START_S - 1, "aircraft": []}]
    snapshots += [{"now": START_S + index, "aircraft": [aircraft | {"lat": LATS[index]}]} for index in range(3)]
    reports = read_reports("\n".join(map(json.dumps, snapshots)))
    assert (reports.time_s - START_S).tolist() == [-0.5, 0.5, 1.5]
    assert reports.alt_m == pytest.approx([914.4] * 3)


def test_a_readsb_trace_is_gzipped_whatever_its_name(read_reports):
    trace = [
        [0, 45, 7, "ground", 10, 0, 0, None, {"flight": "TEST1   "}],
        [10, 45.001, 7, 1000, 100, 0, 0, 0, None, "adsb_icao", None, None],
        [20, 45.002, 7, 2000, 100, 0, 8, 0, {"squawk": "7000"}],
    ]
    content = json.dumps({"icao": "abc123", "timestamp": START_S, "trace": trace})
    reports = read_reports(gzip.compress(content.encode()), "trace_full_abc123.json")
    assert (reports.time_s - START_S).tolist() == [0, 10, 20]
    assert reports.alt_m == pytest.approx([ON_GROUND_ALT, 304.8, 609.6 - GEOID_HEIGHT_M])
    assert set(reports.marking) == {"TEST1"}


def test_opensky_states_and_tracks(read_reports):
    state = ["abc123", "TEST1 ", "Italy", START_S, START_S + 4, 7, 45, 900, False, 100, 90, 0, None, 950, "7000", False]
    path = [[START_S, 45, 7, 900, 90, False]]
    for document in ({"time": START_S + 5, "states": [state]}, {"icao24": "abc123", "callsign": "TEST1", "path": path}):
        reports = read_reports(document)
        assert [column.tolist() for column in reports[:5]] == [[START_S], [45], [7], [900], ["abc123"]]
        assert reports.marking.tolist() == ["TEST1"]


def test_an_expired_opensky_position_does_not_delay_the_snapshot(read_reports):
    states = [[f"abc{age_s}", "", "", START_S - age_s, START_S, 7, 45, 900] for age_s in (1, 200, 9000)]
    assert read_reports({"time": START_S, "states": states}).id.tolist() == ["abc1", "abc200"]


def test_skip_bad_is_not_advised_if_no_record_has_a_time(read_reports):
    with pytest.raises(ValueError, match=r"among dtg, lat, lon; name one with --column time=NAME$"):
        read_reports([{"dtg": time, "lat": lat, "lon": 7} for time, lat in POINTS])


def test_column_options_apply_to_nested_json(read_reports):
    document = {"data": [{"time": time, "north": lat, "east": 7} for time, lat in POINTS]}
    with pytest.raises(ValueError, match="--column"):
        read_reports(document)
    assert read_reports(document, columns={"lat": "north", "lon": "east"}).lat_deg.tolist() == LATS


ENTITY_DECLARATIONS = '<!ENTITY e0 "x">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
INVALID_FILES = {
    "line 2: lat is '95.0', not a number": build_gpx(build_trk()).replace('"45.0"', '"95.0"'),
    "line 2: time is 'noon'": build_gpx(build_trk()).replace(f"300</ele><time>{TIMES[0]}", "300</ele><time>noon"),
    "GPX, but its positions have no times": build_gpx('<trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk>'),
    "routes and waypoints are not played": build_gpx(""),
    "3 when elements and 2 coord": build_kml(build_kml_track()).replace("<gx:coord>7 45.0 300</gx:coord>", ""),
    "KML, but its positions have no times": build_kml("<Placemark><LineString/></Placemark>"),
    "GeoJSON, but its positions have no times": build_feature("LineString", LINE),
    "3 positions and 2 times": build_feature("LineString", LINE, times=TIMES[:2]),
    r"Expected `array`, got `int` - at `\$.features`": {"type": "FeatureCollection", "features": 1},
    "reference system is unknown": build_collection(crs={"properties": {"name": "none"}}),
    "record 3: lat is 95": {"rows": [*ROWS[:2], ROWS[2] | {"lat": 95}]},
    "line 1: not valid JSON": "// a comment\n" + json.dumps({"rows": ROWS}, indent=1),
    "lat is '7,5 45,0 300'": build_kml(build_kml_track()).replace("7 45.0 ", "7,5 45,0 "),
    "line 2: not valid JSON": '{"rows": [\n{"lat": }]}',
    "row 3: lat is .*95": build_parquet(COLUMNS | {"lat": [45, 45, 95]}, row_group_size=2),
    "Parquet, but is truncated": build_parquet(COLUMNS)[:-9],
    "geometries other than points": build_parquet({"t": [0], "geometry": [shapely.LineString(LINE).wkb]}, {}),
    "ZIP archive that cannot be read": build_zip({"doc.kml": build_kml("")})[:-30],
    "declares XML entities": build_gpx(build_trk("&e10;"), f"<!DOCTYPE gpx [{ENTITY_DECLARATIONS}]>"),
    "entities, which are not allowed": build_gpx(build_trk("&e;"), '<!DOCTYPE gpx [<!ENTITY e SYSTEM "log.dat">]>'),
    "XML is nested too deeply": build_kml("<Folder>" * 40),
    "limit of 10 MB": build_gpx("<desc>" + "x" * 10_100_000 + "</desc>"),
    "JSON is nested too deeply": '{"a": ' * 100_000,
    "500 times its size": build_zip({"doc.kml": " " * 40_000_000}),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_an_invalid_file_is_refused_with_its_cause(read_reports, message):
    with pytest.raises(ValueError, match=rf"log\.dat: .*{message}"):
        read_reports(INVALID_FILES[message])


def test_two_dimensional_geoparquet_points_do_not_imply_an_aircraft(read_reports):
    geometry = shapely.to_wkb(shapely.points([7] * 3, LATS))
    reports = read_reports(build_parquet({"t": TIMES, "id": [1] * 3, "geometry": geometry}, {}))
    assert "aircraft" not in set(reports.implied_type)


@pytest.mark.parametrize("name", ["gpx", "geojson-points", "geojson-feature-list", "parquet"])
def test_a_document_is_refused_as_a_live_feed(tmp_path, name):
    path = tmp_path / "pipe"
    path.write_bytes(encode_content(EQUIVALENT_FILES[name]))
    feed = PipeFeed(str(path), FormatOptions())
    with Node(offline=True) as node, pytest.raises(ValueError, match="document, not a live feed; save it to a file"):
        wait_until(lambda: feed.poll_reports(node.frame))


def test_parquet_rows_are_limited_before_they_are_read(read_reports):
    with pytest.raises(ValueError, match="limit of 20,000,000 rows"):
        read_reports(build_parquet({"lat": pa.nulls(20_000_001)}))


UNSUPPORTED_FILES = {
    "a spreadsheet.*save it as CSV": build_zip({"xl/workbook.xml": ""}),
    "a ZIP archive.*extract.*day.csv": build_zip({"day.csv": "time,lat,lon"}),
    "compressed with bzip2.*decompress": bz2.compress(b"time,lat,lon"),
    "an HTML page.*the formats are CSV, JSON, GPX": "<!DOCTYPE html>\n<html></html>",
    "a Garmin TCX file.*convert it to GPX": '<?xml version="1.0"?><TrainingCenterDatabase><a></a>',
    "XML with the root element osm": "<osm></osm>",
    "an IGC flight log": "AXXX001\r\nHFDTE140321\r\n",
    "a JSON list with no objects": "[[1, 2, 3]]",
    "binary data": random.Random(1).randbytes(5000),
}


@pytest.mark.parametrize("message", UNSUPPORTED_FILES)
def test_an_unsupported_format_is_named_with_no_advice_on_options(read_reports, message):
    with pytest.raises(ValueError, match=f"it is {message}") as error:
        read_reports(UNSUPPORTED_FILES[message])
    assert " --" not in str(error.value)


@pytest.mark.parametrize("header", ["<time>,<lat>,<lon>,note", "[time],[lat],[lon],note"])
def test_a_table_that_resembles_another_format_is_still_a_table(read_reports, header):
    assert read_reports(f"{header}\n0,45,7,\0\0\0\0\n").lat_deg.tolist() == [45]


@pytest.mark.parametrize(("name", "package"), [("gpx", "lxml"), ("kmz", "lxml"), ("parquet", "pyarrow")])
def test_a_missing_extra_says_how_to_install_it(read_reports, monkeypatch, name, package):
    monkeypatch.delitem(sys.modules, "disworld.node.gateways.tracks.document_formats.parquet", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r'needs the "tracks" extra: .*pip install'):
        read_reports(EQUIVALENT_FILES[name])


@pytest.mark.parametrize("name", [name for name in EQUIVALENT_FILES if "long" not in name and "projected" not in name])
def test_a_corrupted_file_is_read_or_raises_value_error(read_reports, name):
    content = encode_content(EQUIVALENT_FILES[name])
    generator = random.Random(name)
    for _ in range(10):
        corrupted = bytearray(content)
        corrupted[generator.randrange(len(content))] = generator.choice(b'019-e"[{<,\0\xff')
        try:
            reports = read_reports(bytes(corrupted))
        except ValueError as error:
            assert "log.dat" in str(error)
        else:
            assert (np.abs(reports.lat_deg) <= 90).all()
