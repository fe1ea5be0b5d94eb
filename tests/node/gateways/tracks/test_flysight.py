"""FlySight 2 logs as track files."""

import re

import pytest

from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.sources import TrackFile

TRACK_LOG = """$FLYS,1
$VAR,FIRMWARE_VER,v2024.05.25
$COL,GNSS,time,lat,lon,hMSL,velN,velE,velD,hAcc,vAcc,sAcc,numSV
$UNIT,GNSS,,deg,deg,m,m/s,m/s,m/s,m,m,m/s,
$DATA
$GNSS,2021-03-14T09:00:00.000Z,45.0000000,7.0000000,4000.000,30.00,0.00,50.00,1.5,2.5,0.25,12
$GNSS,2021-03-14T09:00:00.200Z,45.0000540,7.0000000,3990.000,30.00,0.00,50.00,1.5,2.5,0.25,12
"""
SPREADSHEET_COPY = "\ufeff" + "".join(line + "," * (12 - line.count(",")) + "\r\n" for line in TRACK_LOG.splitlines())
SAVED_FORMS = {
    "original": TRACK_LOG,
    "spreadsheet": SPREADSHEET_COPY,
    "decimal commas": re.sub(r"(?<=\d)\.(?=\d+;)", ",", SPREADSHEET_COPY.replace(",", ";")),
    "separator line": "sep=;\r\n" + TRACK_LOG.replace(",", ";"),
    "tabs": TRACK_LOG.replace(",", "\t"),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', TRACK_LOG),
    "spaces": TRACK_LOG.replace(",", ", "),
}


@pytest.fixture
def read_reports(tmp_path):
    def read_text(text, skip_bad=False):
        path = tmp_path / "TRACK.CSV"
        path.write_bytes(text.encode())
        return TrackFile(str(path), FormatOptions(), skip_bad=skip_bad).reports

    return read_text


@pytest.mark.parametrize("text", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_a_track_log_gives_its_positions(read_reports, text):
    reports = read_reports(text)
    assert reports.time_s - 1_615_712_400 == pytest.approx([0, 0.2], abs=1e-6)
    assert reports.lat_deg.tolist() == [45, 45.000054]
    assert reports.lon_deg.tolist() == [7, 7]
    assert reports.alt_m.tolist() == [4000, 3990]
    assert reports.implied_type.tolist() == ["aircraft"] * 2


@pytest.mark.parametrize("header", ["hMSL (ft)", "hMSL_ft", "hMSL[ft]"])
def test_a_plain_table_may_have_a_unit_after_hmsl(read_reports, header):
    assert read_reports(f"time,lat,lon,{header}\n0,45,7,1000\n").alt_m == pytest.approx([304.8])


def test_a_truncated_line_is_a_bad_row(read_reports):
    text = TRACK_LOG + "$GNSS,2021-03-14T09:00:00.400Z,45.0001080,7.0"
    with pytest.raises(ValueError, match=r"line 8: it has 3 values, and \$COL,GNSS declares 11"):
        read_reports(text)
    assert len(read_reports(text, skip_bad=True).id) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("$FLYS,1\n$COL,BARO,time,pressure\n$DATA\n$BARO,1.5,101325\n", "positions are in the session's TRACK.CSV"),
        (TRACK_LOG.partition("$GNSS")[0], "it is FlySight 2, but has no positions"),
    ],
)
def test_a_log_without_positions_is_refused_with_the_cause(read_reports, text, message):
    with pytest.raises(ValueError, match=message):
        read_reports(text)
