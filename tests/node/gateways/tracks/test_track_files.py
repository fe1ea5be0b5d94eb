"""Parsing of track files, in the formats that loggers export and that spreadsheets save."""

import gzip
import json
from functools import partial

import numpy as np
import pytest

from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.sources import TrackFile
from support.tracks import read_track_text

NOON = 1_710_504_000  # 15 March 2024


@pytest.fixture
def read_track_file(tmp_path):
    return partial(read_track_text, tmp_path)


EXPECTED_ROW = {"time": NOON, "id": "a", "lat": 50.5, "lon": -8.25, "alt": 1200.5}


@pytest.mark.parametrize(
    "text",
    [
        f"time,id,lat,lon,alt\n{NOON},a,50.5,-8.25,1200.5",
        f"\ufeffFlights\r\n\r\nTime; ID; Latitude; Longitude; Alt (m)\r\n;;;;\r\n{NOON};a;50,5;-8,25;1.200,5\r\n",
        f'time\tid\tlat\tlon\talt\n# a note\n{NOON}000\ta\t50.5° N\t8.25W\t"1,200.5"\ntime\tid\tlat\tlon\talt\n',
        f'note,time,id,lat_deg,lng,altKm\n"two\nlines",{NOON},a,50.5,−8.25,1.2005\n',
        json.dumps(EXPECTED_ROW) + "\n\n" + json.dumps(EXPECTED_ROW | {"lat": float("nan")}),
        json.dumps([EXPECTED_ROW], indent=2),
    ],
)
def test_every_format_gives_the_same_row(read_track_file, text):
    reports = read_track_file(text).reports
    assert [column.tolist() for column in reports[:5]] == [[NOON], [50.5], [-8.25], [pytest.approx(1200.5)], ["a"]]


@pytest.mark.parametrize(
    ("text", "row", "type"),
    [
        (
            "time,icao24,lat,lon,velocity,heading,vertrate,callsign,onground,baroaltitude,geoaltitude\n"
            f"{NOON},3c6444,50.5,8.25,230,90,0,DLH9LF  ,False,10000,10200\n{NOON},aaaaaa,,,,,,,False,,\n",
            (10200 - 48.49, "3c6444", "DLH9LF"),
            "aircraft",
        ),
        (
            "MMSI,BaseDateTime,LAT,LON,SOG,COG,Heading,VesselName,IMO,CallSign,VesselType\n"
            "367000001,2024-03-15T12:00:00,50.5,8.25,9,90,511,SEA STAR,,WDA1234,70\n"
            "367000002,2024-03-15T12:00:00,91,181,0,0,511,,,,70\n",
            (np.nan, "367000001", "SEA STAR"),
            "1.3.0.81.0.0.0",
        ),
        (
            json.dumps(
                {
                    "now": NOON,
                    "hex": "4ca7b4",
                    "type": "adsb_icao",
                    "flight": "RYR1 ",
                    "alt_baro": 10000,
                    "lat": 50.5,
                    "lon": 8.25,
                }
            ),
            (3048, "4ca7b4", "RYR1"),
            "aircraft",
        ),
        (
            "Date,Time,Latitude,Longitude,Elevation(ft)\n2024/03/15,12:00:00,50.5,8.25,100\n",
            (30.48, "log", ""),
            "vehicle",
        ),
    ],
    ids=["OpenSky", "MarineCadastre", "readsb", "GPS logger"],
)
def test_real_columns(read_track_file, text, row, type):
    file = read_track_file(text)
    reports = file.reports
    assert (reports.time_s.tolist(), reports.lat_deg[0], reports.implied_type[0]) == ([NOON], 50.5, type)
    assert (reports.alt_m[0], reports.id[0], reports.marking[0]) == pytest.approx(row, nan_ok=True)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_spreadsheet_saved_as_utf16_text_is_read(read_track_file, encoding):
    text = f"\ufefftime\tid\tlat\tlon\r\n{NOON}\tHéli\t50.5\t8.25\r\n"
    reports = read_track_file(text.encode(encoding)).reports
    assert (reports.id.tolist(), reports.lon_deg.tolist()) == (["Héli"], [8.25])


def test_empty_spreadsheet_rows_cause_no_warning(read_track_file, caplog):
    assert read_track_file("time,id,lat,lon\r\n0,a,1,2\r\n,,,\r\n,,,\r\n").reports.id.tolist() == ["a"]
    assert not caplog.messages


def build_time_csv(*times):
    return "time;id;lat;lon\n" + "".join(f"{time};a;1;2\n" for time in times)


@pytest.mark.parametrize(
    "time",
    [
        *(f"{NOON}{zeros}" for zeros in ("", ".0", "000", "000000", "000000000")),
        *("2024-03-15T13:00:00+01:00", "2024-03-15 12:00:00 UTC", "20240315T120000Z", "20240315120000"),
        *("15/03/2024 12:00", "3/15/24 12:00:00 PM", "15.03.2024 12:00:00,0", "Fri, 15 Mar 2024 07:00:00 -0500"),
        *("March 15, 2024 12:00 pm", "15-Mar-24 12:00"),
    ],
)
def test_time_formats(read_track_file, time):
    assert read_track_file(build_time_csv(time)).reports.time_s.tolist() == [pytest.approx(NOON, abs=1e-3)]


@pytest.mark.parametrize(
    ("times", "options", "interval_s"),
    [
        (("01/02/2024 10:00", "01/02/2024 10:01"), {}, 60),
        (("01/02/2024 23:59", "02/02/2024 00:00"), {"dates": "dmy"}, 60),
        (("02/12/2024 23:59", "02/13/2024 00:00"), {}, 60),
        (("23:59:30", "00:00:30"), {}, 60),
        (("45366.5", "45366.500694444"), {"time_unit": "days"}, 60),
    ],
)
def test_the_time_between_rows(read_track_file, times, options, interval_s):
    assert np.diff(read_track_file(build_time_csv(*times), **options).reports.time_s) == pytest.approx(
        [interval_s], abs=1e-3
    )


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (build_time_csv("01/02/2024 23:59", "02/02/2024 00:00"), "give --dates dmy or --dates mdy"),
        (build_time_csv("13/02/2024 10:00", "02/13/2024 10:00"), "some dates have the day first"),
        (build_time_csv("45366.5", "45366.5007"), "--time-unit days"),
        (build_time_csv(0, "noon"), "line 3: time is 'noon'"),
        ("time,id,lat,lon\n\n0,a,5030.12,8\n", "line 3: lat is '5030.12', not a number from -90 to 90"),
        ("time,id,lat,lon\n0,a,50,5,8,25\n", "line 2: it has 6 cells"),
        ('time,id,lat,lon\n0,a,1,2\n1,"a,1,2\n2,a,1,2\n', "line 3: its quotes do not pair up"),
        ("time,id,y,x\n0,a,1,2\n", "no lat column among time, id, y, x; name one with --column lat=NAME"),
        ("time,tag,lat,lon\n0,a,1,2\n0,b,3,4\n", "--column id=NAME"),
        ('{"time": 0, "lat": 1, "lon": 2}\n{"time": 1,\n', "line 2: it is not one JSON object"),
        ("time,id,lat,lon\n0,Héli,1,2\n".encode("cp1252"), "not UTF-8"),
        ("", "it is empty"),
        pytest.param('[{"time": ' + "[" * 100_000, "nested too deeply", id="nested"),
    ],
)
def test_invalid_or_ambiguous_input_raises_a_descriptive_error(read_track_file, text, expected_text):
    with pytest.raises(ValueError, match=r"log\.csv") as error:
        read_track_file(text)
    assert expected_text in str(error.value)


def test_options_override_columns_units_and_bad_row_handling(read_track_file, caplog):
    text = "t,tag,Y,X,altitude\n0,a,1,2,35000\n1,a,oops,2,35000\n"
    columns = {"id": "tag", "lat": "y", "lon": "x"}
    assert read_track_file(text, skip_bad=True, columns=columns, alt_unit="ft").reports.alt_m.tolist() == [10668]
    assert "line 3" in caplog.text and "feet" not in caplog.text
    assert read_track_file(text, skip_bad=True, columns=columns).reports.alt_m.tolist() == [35000]
    assert "--alt-unit ft" in caplog.text


def test_a_compressed_file(tmp_path):
    path = tmp_path / "states.csv.gz"
    path.write_bytes(gzip.compress(build_time_csv(*range(9000)).encode()))
    assert TrackFile(str(path), FormatOptions()).reports.time_s.tolist() == list(range(9000))


@pytest.mark.parametrize("tail", [b"", b"not deflate at all"])
def test_corrupt_compression_raises_a_descriptive_error(tmp_path, tail):
    path = tmp_path / "states.csv.gz"
    path.write_bytes(gzip.compress(build_time_csv(0).encode())[:10] + tail)
    with pytest.raises(ValueError, match=r"states\.csv\.gz has broken compression"):
        TrackFile(str(path), FormatOptions())


@pytest.mark.parametrize("later_name", ["x", '"SMALL', '"a, b"', 'GUN 5"'])
def test_an_unpaired_quote_invalidates_only_its_own_row(read_track_file, caplog, later_name):
    names = ["ok", '"BIG', *["x"] * 20, later_name, *["x"] * 9000]
    text = "time,id,lat,lon,name\n" + "".join(f"{time},a,50,8,{name}\n" for time, name in enumerate(names))
    skipped_times = {1, 22} if later_name == '"SMALL' else {1}
    assert set(range(len(names))) - set(read_track_file(text, skip_bad=True).reports.time_s) == skipped_times
    assert "line 3: its quotes do not pair up" in caplog.text and f"are bad: {len(skipped_times)}" in caplog.text


def build_date_time_csv(*rows):
    return "date,time,lat,lon\n" + "".join(f"{row},50,8\n" for row in rows)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (build_date_time_csv("2024-03-15,86395", "2024-03-16,5"), {}),
        (build_date_time_csv("2024-03-15,86395000", "2024-03-16,5000"), {"time_unit": "ms"}),
        (build_date_time_csv("2024-03-15,125955", "2024-03-15,130005"), {}),
        (build_date_time_csv("310324,235955.00", "010424,000005.00"), {}),
        (build_date_time_csv("2024-03-15,015955", "2024-03-15,020005"), {"time_unit": "hhmmss"}),
        (build_date_time_csv("2024-03-15,170", "2024-03-16,180"), {}),
        (build_date_time_csv(f"Friday,{NOON}", f"Friday,{NOON + 10}"), {}),
        (build_date_time_csv("2024-03-15T12:00:00Z,0", "2024-03-15T12:00:10Z,10"), {}),
        (build_date_time_csv("2024-03-15,0", ",10"), {}),
        (build_date_time_csv("Day 1,0", "Day 1,10"), {"columns": {"date": ""}}),
        (build_time_csv(235955, "000005"), {"time_unit": "hhmmss"}),
        (build_time_csv("03.01.2024 23:59:55", "03.02.2024 00:00:05"), {"dates": "mdy"}),
        (build_time_csv("01.03.2024 23:59:55", "02.03.2024 00:00:05"), {}),
    ],
)
def test_rows_ten_seconds_apart(read_track_file, text, options):
    assert np.diff(read_track_file(text, **options).reports.time_s) == pytest.approx([10])


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (build_date_time_csv("2024-03-15,15955", "2024-03-15,20005"), "--time-unit hhmmss"),
        (build_time_csv(125955, 130005), "--time-unit hhmmss"),
        (build_date_time_csv("2024-03-15,70", "soon,80"), "line 3: date is 'soon'"),
        (build_date_time_csv("45366,12:00:00"), "line 2: date is '45366'"),
    ],
)
def test_an_ambiguous_numeric_time_raises_a_descriptive_error(read_track_file, text, expected_text):
    with pytest.raises(ValueError, match=expected_text):
        read_track_file(text)


@pytest.mark.parametrize("name", ["Altitude (ft MSL)", "alt_ft_msl", "Feet above the sea", "ALTFT", "Z [ft, GPS]"])
def test_feet_anywhere_in_a_name(read_track_file, name):
    assert read_track_file(f"time;lat;lon;{name}\n0;50;8;1000\n", columns={"alt": name}).reports.alt_m == pytest.approx(
        [304.8]
    )


def test_a_row_with_no_geometric_altitude_takes_its_barometric_one(read_track_file):
    text = "time,icao24,lat,lon,baroaltitude,geoaltitude\n0,a,50,8,10000,\n0,b,50,8,900,950\n"
    assert read_track_file(text).reports.alt_m.tolist() == pytest.approx([10000, 950 - 48.5])  # the geoid at 50 N 8 E


@pytest.mark.parametrize(
    "text",
    [
        "time,lat,lon,alt\nms,deg,deg,ft\n0,-33.4,-70.6,1000\n500,-33.4,-70.6,1000\n",
        "# [ms];[°];[°];[ft MSL]\ntime;lat;lon;alt\n0;-33,4;-70,6;1000\n500;-33,4;-70,6;1000\n",
        "time,lat,lon,alt\n0 ms,33.4 S,W70.6,1000 ft\n500 ms,-33.4S,70.6°W,304.8m\n",
        "Time (milliseconds),lat,N/S,lon,E/W,alt_ft\n0,33.4,S,70.6,West,1000\n500,-33.4,s,-70.6,,1000\n",
        'time,lat_lon,alt_cm\n0,"-33.4, -70.6",30480\n0.5,-33.4 -70.6,30480\n',
        "time,lat,lon,alt\n0\0\0,-33.4,-70.6,304.8\0\n0.5,-33.4,-70.6,304.8\n\0\0\0",
    ],
)
def test_units_and_hemispheres_in_any_position(read_track_file, text):
    reports = read_track_file(text).reports
    assert pytest.approx(np.array([[0, -33.4, -70.6, 304.8], [0.5, -33.4, -70.6, 304.8]])) == np.array(reports[:4]).T


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("time,lat,lon,alt\ns,deg,deg,yd\n0,1,2,3\n", "the unit of alt is 'yd'"),
        ("time,lat,lon,alt\n0,1,2,3 yd\n", "line 2: alt is '3 yd'"),
        ("time,lat,N/S,lon\n0,1,X,3\n", "line 2: N/S is 'X', not N or S"),
        ("time,lat,N/S,lon\n0,1,,3\n", "line 2: N/S is ''"),
        ("time,lat_lon\n0,47.5\n", "line 2: lat_lon is '47.5', not a latitude and a longitude"),
        ("time,lat,lon,alt\n0,50,18.5,100\n1,50,1", "line 3: it is cut off after 3 of 4 cells"),
        ("time,lat,lon,alt\n0,50,18.5,100\n1,50,1\n", "line 3: it is cut off after 3 of 4 cells"),
        ("time;lat;lon;alt\n0;50,5;8,5;120.500 m\n", "could be decimal or could separate thousands"),
        ("time;lat_lon;alt\n0;50.5,8.5;3.000\n", "could be decimal or could separate thousands"),
        ("Zeit;Breite;Länge\n0;1;2\n", "--column time=NAME"),
        ("Notes\nfuel, oil, tyres\nchecked\n", "format is unknown"),
        ("time,lat,lon\n", "it has a header, but no rows"),
    ],
)
def test_a_cell_or_file_that_cannot_be_interpreted_is_named(read_track_file, text, expected_text):
    with pytest.raises(ValueError, match=expected_text):
        read_track_file(text)


@pytest.mark.parametrize(
    "text", ["time,lat,lon,alt\n0,50,8\n1,50,8\n", "time,lat,lon,note,other\n0,50,8,a,b\n1,50,8,a"]
)
def test_a_short_row_is_valid_if_no_used_cell_was_cut(read_track_file, text):
    assert read_track_file(text).reports.lon_deg.tolist() == [8, 8]


def test_a_speed_is_used_only_if_its_unit_is_known(read_track_file):
    text = "time,lat,lon,{}\n0,50,8,36\n"
    assert read_track_file(text.format("Speed (km/h)")).reports.speed_mps == pytest.approx([10])
    assert np.isnan(read_track_file(text.format("speed")).reports.speed_mps).all()
    assert read_track_file(text.format("v"), columns={"speed": "v"}).reports.speed_mps == [36]


@pytest.mark.parametrize(
    ("cell", "squawk"), [("7700", "7700"), ("421", "0421"), ("1200.0", "1200"), ("1.000", "1000"), ("7800", "")]
)
def test_a_squawk_as_spreadsheets_save_it(read_track_file, cell, squawk):
    assert read_track_file(f"time,lat,lon,squawk\n0,50,8,{cell}\n").reports.squawk.tolist() == [squawk]
