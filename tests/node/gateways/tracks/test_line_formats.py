"""BaseStation, AIS and NMEA lines, read as files."""

import math
import random
import re
import sys

import numpy as np
import pytest
from pyproj import Geod

from disworld.node.gateways.tracks.decoding import DecodeContext, FormatOptions
from disworld.node.gateways.tracks.line_formats import collector
from disworld.node.gateways.tracks.line_formats.decoder import ReceiverDecoder
from disworld.node.gateways.tracks.sources import TrackFile
from disworld.node.gateways.tracks.type_codes import get_entity_type
from disworld.protocol.siso import type_name
from disworld.protocol.spatial.geoid import EGM96
from disworld.systems.gateways.tracks.reports import ON_GROUND_ALT
from support.prerequisites import ROOT, get_data_path
from support.receivers import (
    KNOTS_PER_MPS,
    add_checksum,
    build_ais,
    build_ais_position,
    build_ais_static,
    build_basestation,
    build_gga,
    build_rmc,
    pack_ais_position,
)

GEOD = Geod(ellps="WGS84")
START_S = 1_615_712_400  # 2021-03-14T09:00:00Z
MMSI = 999_000_001


@pytest.fixture
def read_lines(tmp_path):
    def read(*lines, **options):
        path = tmp_path / "receiver.log"
        path.write_bytes("".join(f"{line}\r\n" for line in lines).encode("latin-1"))
        return TrackFile(str(path), FormatOptions(), **options).reports

    return read


def compute_speeds_mps(reports):
    return np.array(GEOD.line_lengths(reports.lon_deg, reports.lat_deg)) / np.diff(reports.time_s)


@pytest.mark.parametrize(
    ("name", "expected_start", "expected_mps"),
    [("basestation.sbs", (47, 8, 914.4), 100), ("track.nmea", (45, 7, 300), 5)],
)
def test_the_shared_cases(name, expected_start, expected_mps):
    reports = TrackFile(str(get_data_path(f"cases/tracks/{name}")), FormatOptions()).reports
    assert (reports.lat_deg[0], reports.lon_deg[0], reports.alt_m[0]) == pytest.approx(expected_start)
    assert compute_speeds_mps(reports) == pytest.approx([expected_mps] * 5, rel=0.01)
    assert len(set(reports.id)) == 1


def test_the_example_in_the_manual(read_lines):
    (text,) = re.findall(r"```basestation\n(.*?)```", (ROOT / "docs/reference/tracks.md").read_text("utf-8"), re.DOTALL)
    reports = read_lines(*text.splitlines())
    assert (*reports.marking, *reports.alt_m, *reports.squawk) == pytest.approx(("TEST1", 914.4, "7521"))


def test_basestation_messages_are_combined_for_each_aircraft(read_lines):
    reports = read_lines(
        "STA,,5,179,400AE7,10103,2021/03/14,09:00:00.000,2021/03/14,09:00:00.000,RM",
        build_basestation(3, "abc123", START_S, altitude=3000, lat=-47, lon=-8),
        build_basestation(1, "ABC123", START_S, callsign="TEST1   "),
        build_basestation(4, "ABC123", START_S, speed=360, course=90.5, climb=-1000),
        build_basestation(6, "ABC123", START_S, squawk="760"),
        build_basestation(2, "~00BEEF", START_S, speed=0, course=0, lat=10, lon=20, on_ground=-1),
        build_basestation(3, "ABC123", START_S + 1.5, altitude="3000H", lat=-47, lon=-7.997),
        build_basestation(3, "ABC123", START_S + 60, lat=-47, lon=-7.9),
    )
    assert reports.id.tolist() == ["ABC123", "~00BEEF", "ABC123", "ABC123"]
    assert reports.marking.tolist() == ["TEST1", "", "TEST1", "TEST1"]
    assert reports.squawk.tolist() == ["", "", "0760", "0760"]
    assert reports.time_s - START_S == pytest.approx([0, 0, 1.5, 60])
    expected_alts_m = [914.4, ON_GROUND_ALT, 914.4 - EGM96(-47, -7.997), math.nan]
    assert reports.alt_m == pytest.approx(expected_alts_m, nan_ok=True)
    assert reports.speed_mps == pytest.approx([math.nan, 0, 185.2, math.nan], nan_ok=True)
    assert (reports.course_deg[2], reports.climb_mps[2]) == pytest.approx((90.5, -5.08))


def test_the_nmea_sentences_of_one_fix_give_one_report_across_midnight(read_lines):
    midnight_s = START_S + 15 * 3600
    lines = []
    for elapsed_s in (-1, -0.5, 0, 0.5):
        lon_deg, lat_deg, _ = GEOD.fwd(-70.6, -33.4, 90, 5 * elapsed_s)
        lines.append(build_gga(midnight_s + elapsed_s, lat_deg, lon_deg, -12.5))
        lines.append(add_checksum("$GPGSV,1,1,00"))
        if elapsed_s > -1:
            lines.append(build_rmc(midnight_s + elapsed_s, lat_deg, lon_deg, 9.7, 90))
        lines.append(add_checksum("$GPVTG,91.0,T,,M,9.6,N,17.8,K,A"))
    lines += [build_gga(midnight_s + 1, 1, 1, quality=0), build_rmc(midnight_s + 1, 1, 1, status="V")]
    reports = read_lines(*lines, add_checksum("$PSRFTXTVersion 3.2"), '{"class":"SKY"}')
    assert compute_speeds_mps(reports) == pytest.approx([5] * 3, abs=0.01)
    assert (reports.lat_deg[2], reports.lon_deg[2]) == pytest.approx((-33.4, -70.6))
    assert reports.alt_m.tolist() == [-12.5] * 4
    assert reports.speed_mps * KNOTS_PER_MPS == pytest.approx([9.6, 9.7, 9.7, 9.7])


def test_gll_and_gns_need_no_checksum(read_lines):
    reports = read_lines(
        "$GPGLL,4500.00,N,00700.00,W,090000,A,A",
        "$GNGNS,090001,4500.00,N,00700.00,W,AN,08,1.0,12.5,47.0,,",
        "$GNGNS,090002,4500.00,N,00700.00,W,NN,08,1.0,12.5,47.0,,",
        "$GPGGA,090003,4500.00,N,00700.00,W,1,08,1.0,1",
    )
    assert (np.diff(reports.time_s).tolist(), reports.lon_deg.tolist()) == ([1, 2], [-7] * 3)
    assert reports.alt_m == pytest.approx([math.nan, 12.5, math.nan], nan_ok=True)


@pytest.mark.parametrize(
    "template",
    [
        "\\s:station,c:{unix}*00\\{sentence}",
        "\\c:{unix}000*00\\{sentence}",
        "{sentence},rSTATION,{unix}",
        "{unix}.000 {sentence}",
        "2021-03-14T09:0{minute}:00Z,{sentence}",
        "[2021-03-14 09:0{minute}:00] {sentence}",
        "$PGHP,1,2021,3,14,9,{minute},0,0,219,,,1,00*00\r\n{sentence}",
    ],
)
def test_ais_timestamps(read_lines, template):
    sentences = {minute: build_ais_position(MMSI, 54 + minute / 400, 7) for minute in (0, 3)}
    lines = [template.format(unix=START_S + 60 * key, minute=key, sentence=text) for key, text in sentences.items()]
    assert read_lines(*lines).time_s.tolist() == [START_S, START_S + 180]


def test_ais_message_types(read_lines):
    def build_header(message_type, mmsi):
        return (6, message_type), (2, 0), (30, mmsi)

    position = pack_ais_position(-54, -7)
    first_part, second_part = build_ais_static(1, "EXAMPLE", 70)
    other_parts = build_ais_static(6, "LOST", 80, sequence_id=2)
    sentences = [
        build_ais_position(1, -54, -7, 102.3, 360),
        build_ais_position(1, 91, 181),
        first_part,
        other_parts[1],
        *build_ais(*build_header(18, 2), (8, 0), (10, 55), (1, 0), *position, (12, 1234), (44, 0)),
        second_part,
        *build_ais(*build_header(24, 2), (2, 0), (120, "YACHT")),
        *build_ais(*build_header(24, 2), (2, 1), (8, 36), (120, 0)),
        *build_ais(*build_header(24, 2), (2, 3), (128, 0)),
        *build_ais(*build_header(9, 3), (12, 450), (10, 120), (1, 0), *position, (12, 900), (40, 0)),
        *build_ais(*build_header(27, 4), (6, 0), (18, -7 * 600), (17, -54 * 600), (6, 63), (9, 511), (2, 0)),
        *build_ais(*build_header(19, 5), (8, 0), (10, 0), (1, 0), *position, (31, 0), (120, "TUG"), (8, 52), (41, 0)),
        *build_ais(*build_header(4, 7), (41, 0), *position, (34, 0)),  # a base station
    ]
    reports = read_lines(*(f"{START_S} {sentence}" for sentence in sentences))
    assert reports.id.tolist() == list("12345")
    assert (set(reports.lat_deg), set(reports.lon_deg)) == ({-54}, {-7})
    assert reports.marking.tolist() == ["EXAMPLE", "YACHT", "", "", "TUG"]
    assert reports.implied_type.tolist() == ["1.3.0.81.0.0.0", "1.3.0.85.0.0.0", "aircraft", "ship", "1.3.0.83.3.0.0"]
    assert reports.speed_mps * KNOTS_PER_MPS == pytest.approx([math.nan, 5.5, 120, math.nan, 0], nan_ok=True)
    assert reports.course_deg == pytest.approx([math.nan, 123.4, 90, math.nan, 0], nan_ok=True)
    assert reports.alt_m == pytest.approx([math.nan, math.nan, 450, math.nan, math.nan], nan_ok=True)


def build_sailing_ship(mmsi, elapsed_s, clock_error_s=0):
    lon_deg, lat_deg, _ = GEOD.fwd(7 + mmsi / 100, 54, 0, 10 / KNOTS_PER_MPS * elapsed_s)
    return build_ais_position(mmsi, lat_deg, lon_deg, 10, 0, (elapsed_s + clock_error_s) % 60)


@pytest.mark.parametrize("interval_s", [2, 10, 30, 180])
def test_a_lone_ship_without_timestamps_has_its_true_duration(read_lines, interval_s):
    reports = read_lines(*(build_sailing_ship(1, 55 + interval_s * index) for index in range(40)))
    assert np.diff(reports.time_s).tolist() == [interval_s] * 39


def test_wrong_station_clocks_do_not_stretch_a_log_without_timestamps(read_lines):
    generator = random.Random(1)
    clock_errors_s = [generator.randrange(60) if mmsi % 5 == 0 else 0 for mmsi in range(50)]
    rows = [(mmsi, time_s) for time_s in range(200) for mmsi in range(time_s % 10, 50, 10)]
    generator.shuffle(clock_errors_s)
    reports = read_lines(*(build_sailing_ship(mmsi + 1, time_s, clock_errors_s[mmsi]) for mmsi, time_s in rows))
    errors_s = reports.time_s - [time_s for _, time_s in rows]
    is_exact = np.array([not clock_errors_s[mmsi] for mmsi, _ in rows])
    assert np.ptp(errors_s[is_exact]) == 0 and np.ptp(errors_s) < 70


def test_ais_takes_its_time_from_the_gps_in_the_same_log(read_lines):
    lines = []
    for elapsed_s in (58, 68, 248):
        lines += [build_sailing_ship(1, elapsed_s), build_rmc(START_S + elapsed_s, 54, 7)] * 2
    reports = read_lines(*lines)
    assert set(reports.time_s[reports.id == "1"] - START_S) == {58, 68, 248}


def test_a_table_with_a_column_of_sentences_is_a_table(read_lines):
    reports = read_lines("time,id,lat,lon,raw", f'0,A,10,20,"{build_gga(0, 45, 7)}"')
    assert (reports.id.tolist(), reports.lat_deg.tolist()) == (["A"], [10])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (build_gga(START_S, 45, 7).replace("4500", "4600"), "NMEA checksum"),
        (build_gga(START_S, 45, 7)[:-3], "NMEA checksum"),
        (add_checksum("$GPGLL,45.1234,N,7.1234,E,090001,A"), "longitude is '7.1234,E'"),
        (add_checksum("$GPGLL,4500.0,,00700.0,E,090001,A"), "latitude is '4500.0,'"),
        (add_checksum("$GPGLL,4500.0,N,00700.0,E,9:00,A"), "time is '9:00'"),
        (build_gga(START_S, 45, 7, "inf"), "altitude is 'inf'"),
        (build_ais_position(MMSI, 54, 7)[:-1] + "G", "AIS"),
        (build_ais((6, 1), (100, 1))[0], "truncated to 106 bits"),
        (build_basestation(3, time_s=START_S, lat=91, lon=8), "out of range"),
        (build_basestation(3, time_s=START_S, lat=47), "out of range"),
        (build_basestation(3, time_s=START_S, lat=47, lon=8).replace("/03/", "/13/"), "not YYYY/MM/DD"),
        (build_basestation(3, time_s=START_S, lat=47, lon=18.5)[:-9], "truncated"),
        (build_basestation(3, time_s=START_S, lat=47, lon=18.5)[:-9] + build_basestation(8), "truncated"),
        ("\xb5b\x01\x07\x5c\x00", "not a BaseStation, AIS or NMEA message"),
    ],
)
def test_a_bad_line_is_named_or_skipped(read_lines, line, message):
    lines = ("0.0,M,47.0,M,,*5A", build_gga(START_S, 45, 7), line)
    with pytest.raises(ValueError, match=f"line 3: .*{message}.*--skip-bad"):
        read_lines(*lines)
    assert read_lines(*lines, skip_bad=True).lat_deg.tolist() == [45]


def test_no_truncation_or_corruption_raises_or_moves_a_position():
    generator = random.Random(1)
    decoder = ReceiverDecoder(DecodeContext(FormatOptions(), lambda *_: None, is_live=True))
    checked_lines = [build_gga(START_S, 45.5, 17.5), build_rmc(START_S, 45.5, 17.5), build_ais_position(1, 45.5, 17.5)]
    lines = list(checked_lines)
    for line in [*checked_lines, build_basestation(3, time_s=START_S, lat=45.5, lon=17.5)]:
        lines += [line[:index] for index in range(len(line))] + [line[index:] for index in range(len(line))]
    for line in generator.choices(checked_lines, k=2000):
        index = generator.randrange(len(line))
        lines.append(line[:index] + chr(generator.randrange(300)) + line[index + 1 :])
    reports = decoder.decode_lines(lines, 1)
    assert (set(reports.lat_deg), set(reports.lon_deg)) == ({45.5}, {17.5})

    payloads = ("".join(generator.choices("0123459BCHKw`~", k=generator.randrange(80))) for _ in range(2000))
    reports = decoder.decode_lines([add_checksum(f"!AIVDM,1,1,,A,{payload},0") for payload in payloads], 1)
    assert np.abs(reports.lat_deg).max() <= 90


def test_the_least_recently_used_track_is_evicted(monkeypatch):
    monkeypatch.setattr(collector, "MAX_TRACKS", 2)
    decoder = ReceiverDecoder(DecodeContext(FormatOptions(), pytest.fail))
    lines = [build_basestation(1, address * 6, callsign=address) for address in "ABAC"]
    lines += [build_basestation(3, address * 6, lat=1, lon=1) for address in "ACB"]
    assert decoder.decode_lines(lines, 1).marking.tolist() == ["A", "C", ""]


@pytest.mark.parametrize(
    ("module", "line"), [("pynmea2", build_gga(0, 45, 7)), ("pyais.messages", build_ais_position(1, 45, 7))]
)
def test_a_missing_library_names_the_extra(read_lines, monkeypatch, module, line):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r'needs the "tracks" extra: .*pip install'):
        read_lines(line)


@pytest.mark.parametrize(
    ("table", "codes", "expected_name"),
    [
        ("adsb_category", ("A1", "a1", 2), "Small"),
        ("adsb_category", ("A5", "6.0"), "Heavy"),
        ("adsb_category", ("B1", 9), "Glider"),
        ("adsb_category", ("B6", 14), "Unmanned"),
        ("ais_ship_type", (30, "Fishing"), "Fishing"),
        ("ais_ship_type", (52, "tug"), "Tugboat"),
        ("ais_ship_type", (60, 69.0, "Passenger"), "Passenger"),
        ("ais_ship_type", (80, "89", "Tanker"), "Tanker"),
    ],
)
def test_a_code_has_the_siso_type_of_the_same_name(table, codes, expected_name):
    (entity_type,) = {get_entity_type(table, code) for code in codes}
    assert expected_name in type_name(entity_type)
    assert get_entity_type(table, 0) == get_entity_type(table, "Undefined") == ""
