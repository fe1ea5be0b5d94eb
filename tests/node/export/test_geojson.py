"""GeoJSON exports, opened by GDAL and compared with tshark, pyproj and the rules of RFC 7946."""

import json
import math
from itertools import pairwise

import numpy as np
import pytest
from pyproj import Geod, Transformer

from disworld.node.export import export
from disworld.node.export.map_lines import build_map_lines
from disworld.protocol import DetonationPdu, ExplosionDescriptor, RawDescriptor, encode
from support.captures import DEACTIVATED, pack_entity_state, read_tshark_fields, write_capture
from support.prerequisites import get_data_path, require_module

to_ecef = Transformer.from_crs(4979, 4978, always_xy=True).transform
to_geodetic = Transformer.from_crs(4978, 4979, always_xy=True).transform
WGS84 = Geod(ellps="WGS84")


@pytest.fixture
def export_features(tmp_path):
    def export_features(datagrams):
        output_path = tmp_path / "out.geojson"
        feature_count = export(write_capture(tmp_path / "in.pcap", datagrams), output_path)
        assert require_module("pyogrio").read_info(output_path)["features"] == feature_count
        return json.loads(output_path.read_text("ascii"), parse_constant=pytest.fail)["features"]

    return export_features


def pack_track(*positions, **fields):
    return [(time, pack_entity_state(1, time, location=to_ecef(*at), **fields)) for time, at in enumerate(positions)]


@pytest.mark.parametrize(
    "name", ["captures/exercises/vrforces-v5-engagement.pcap", "cases/captures/mixr-v6-air-combat.pcap"]
)
def test_gdal_reads_the_tracks_and_detonations_that_tshark_finds(tmp_path, name):
    capture_path = get_data_path(name)
    output_path = tmp_path / "out.geojson"
    export(capture_path, output_path)
    metadata, _, _, field_values = require_module("pyogrio.raw").read(output_path)
    columns = dict(zip(metadata["fields"], field_values, strict=True))
    _, (west, south, east, north) = require_module("pyogrio").read_bounds(output_path)
    assert metadata["crs"] in ("EPSG:4326", "EPSG:4979")
    assert columns["start_time"].dtype.kind == "M"

    id_fields = [f"dis.entity_id_{part}" for part in ("site", "application", "entity")]
    location_fields = [f"dis.entity_location.{axis}" for axis in "xyz"]
    rows = read_tshark_fields(capture_path, *id_fields, *location_fields, options=["-Y", "dis.pdu_type == 1"])
    locations_by_id = {}
    for row in rows:
        if any(map(float, row[3:])):  # MIXR sends some states at the earth's centre
            locations_by_id.setdefault(":".join(row[:3]), []).append(row[3:])
    track_indices = (columns["feature"] == "track").nonzero()[0]
    assert list(columns["id"][track_indices]) == list(locations_by_id)
    for index, locations in zip(track_indices, locations_by_id.values(), strict=True):
        lon_deg, lat_deg, _ = to_geodetic(*np.array(locations, float).T)
        expected = (lon_deg.min(), lat_deg.min(), lon_deg.max(), lat_deg.max())
        assert (west[index], south[index], east[index], north[index]) == pytest.approx(expected, abs=1e-7)
    detonations = read_tshark_fields(capture_path, "frame.number", options=["-Y", "dis.pdu_type == 3"])
    assert np.count_nonzero(columns["feature"] == "detonation") == len(detonations) > 0


def test_positions_are_longitude_latitude_and_ellipsoidal_height(export_features):
    ship = (1, 3, 225, 1, 0, 0, 0)
    detonation = DetonationPdu(location_ecef_m=to_ecef(80, 5, 250), target_id="1:2:1", result=1)
    track, point = export_features([*pack_track((80, 5, -97), (80.1, 5.1, -96), type=ship), (2, encode(detonation))])
    assert track["geometry"] == {"type": "LineString", "coordinates": [[80, 5, -97], [80.1, 5.1, -96]]}
    assert point["geometry"] == {"type": "Point", "coordinates": [80, 5, 250]}
    assert (point["properties"]["target_id"], point["properties"]["result_name"]) == ("1:2:1", "Entity Impact")


def test_each_lifetime_is_a_feature_and_a_stationary_one_is_a_point(export_features):
    appearances = {0: 0, 1: 3 << 3, 2: 3 << 3 | DEACTIVATED, 30: 0}
    datagrams = [
        (time, pack_entity_state(1, time, appearance=appearance, marking=b'"\x1b\xe9'))
        for time, appearance in appearances.items()
    ]
    first, second = export_features(datagrams)
    assert first["geometry"] == second["geometry"] == {"type": "Point", "coordinates": [0, 0, 0]}
    times = [first["properties"][name] for name in ("start_time", "destroyed_time", "end_time")]
    assert times == [f"2023-11-14T22:13:{second}.000Z" for second in (20, 21, 22)]
    assert (second["properties"]["destroyed_time"], second["properties"]["marking"]) == (None, '"\\x1bé')


def test_a_detonation_that_is_not_on_earth_has_no_geometry(export_features):
    pdus = [
        DetonationPdu(descriptor=RawDescriptor()),
        DetonationPdu(location_ecef_m=(math.nan, 0, 0), descriptor=ExplosionDescriptor(exploding_type="1.1.0.0.0.0.0")),
        DetonationPdu(location_ecef_m=(1e307, 0, 0)),
    ]
    features = export_features([(0, encode(pdu)) for pdu in pdus])
    assert [feature["geometry"] for feature in features] == [None] * 3
    assert features[1]["properties"]["type_name"] == "Platform, Land"


def test_an_empty_capture_gives_an_empty_collection(export_features):
    assert export_features([]) == []


def test_a_track_is_split_at_each_crossing_of_the_antimeridian(export_features):
    (track,) = export_features(pack_track((179, 10, 0), (-177, 14, 400), (177, 16, 0)))
    assert track["geometry"] == {
        "type": "MultiLineString",
        "coordinates": [
            [[179, 10, 0], [180, 11, 100]],
            [[-180, 11, 100], [-177, 14, 400], [-180, 15, 200]],
            [[180, 15, 200], [177, 16, 0]],
        ],
    }


def build_path_lines(path):
    (lines,) = build_map_lines(path, np.arange(len(path)) == 0)
    return lines


def test_consecutive_paths_have_the_same_lines_as_separate_ones():
    generator = np.random.default_rng(21)
    positions = np.array([(179, 0, 0), (-179, 1, 0), (180, 0, 5), (10, 89, 0), (-100, 88, 0)], float)
    paths = [generator.choice(positions, length) for length in generator.integers(1, 5, 60)]
    is_path_start = np.concatenate([np.arange(len(path)) == 0 for path in paths])
    for path, lines in zip(paths, build_map_lines(np.concatenate(paths), is_path_start), strict=True):
        assert [line.tolist() for line in lines] == [line.tolist() for line in build_path_lines(path)]


@pytest.mark.parametrize(
    ("longitudes", "expected"),
    [([179, 180, -179], [[179, 180], [-180, -179]]), ([180, -179], [[-180, -179]]), ([180, -180, 180], [])],
)
def test_a_position_on_the_antimeridian_leaves_no_degenerate_line(longitudes, expected):
    lines = build_path_lines(np.array([(lon_deg, 0, 0) for lon_deg in longitudes], float))
    assert [line[:, 0].tolist() for line in lines] == expected


@pytest.mark.parametrize("pole_lat_deg", [90, -90])
def test_lines_near_a_pole_have_the_length_of_the_geodesic(pole_lat_deg):
    generator = np.random.default_rng(17)
    longitude_pairs = [(0, 180), (90, -90), *generator.uniform(-180, 180, (20, 2))]
    for longitudes in longitude_pairs:
        latitudes = pole_lat_deg * generator.uniform(0.99, 0.999, 2)
        drawn_length_m = 0
        for line in build_path_lines(np.column_stack([longitudes, latitudes, [0, 0]])):
            assert (abs(line[:, :2]) <= (180, 90)).all()
            for start, end in pairwise(line):
                drawn_length_m += WGS84.line_length(*np.linspace(start, end, 20).T[:2])
        assert drawn_length_m == pytest.approx(WGS84.line_length(longitudes, latitudes), rel=0.005)


def test_a_track_may_have_a_position_at_a_pole(export_features):
    (track,) = export_features(pack_track((30, 89.9, 0), (0, 90, 0), (-150, 89.9, 0)))
    path = np.array(track["geometry"]["coordinates"])
    assert [0, 90, 0] in path.tolist()
    assert WGS84.line_length(*path.T[:2]) == pytest.approx(WGS84.line_length([30, -150], [89.9, 89.9]), rel=1e-6)
