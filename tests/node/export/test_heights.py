"""Exports give heights above sea level. At 4.75 N 78.75 E, PROJ puts the geoid 106.99 m below the ellipsoid."""

import csv
import re

import pytest

from disworld.protocol import DetonationPdu, EntityStatePdu, encode
from disworld.protocol.spatial import geodetic_to_ecef
from support.captures import write_capture
from support.commands import run_disworld

OFFSETS = pytest.mark.parametrize(("options", "sea_level_m"), [((), -106.99), (("--terrain-offset", 0), 0)])


@pytest.fixture
def export_text(tmp_path):
    """Exports an aircraft at 1000 m, a ship at 5 m and a detonation at 200 m, all above the ellipsoid."""

    def get_location(alt_m):
        return tuple(geodetic_to_ecef(4.75, 78.75, alt_m))

    pdus = [
        EntityStatePdu(entity_id="1:1:1", entity_type="1.2.0.0.0.0.0", location_ecef_m=get_location(1000)),
        EntityStatePdu(entity_id="1:1:2", entity_type="1.3.0.0.0.0.0", location_ecef_m=get_location(5)),
        DetonationPdu(location_ecef_m=get_location(200)),
    ]
    capture_path = write_capture(tmp_path / "in.pcap", list(enumerate(map(encode, pdus))))

    def export_text(suffix, *options):
        output_path = tmp_path / f"out.{suffix}"
        run_disworld("export", capture_path, output_path, "--overwrite", *options)
        return output_path.read_text(encoding="utf-8-sig")

    return export_text


@OFFSETS
@pytest.mark.parametrize(
    ("suffix", "pattern"), [("kml", r"78\.750+[ ,]4\.750+[ ,]([-\d.]+)"), ("acmi", r"T=78\.750+\|4\.750+\|([-\d.]+)")]
)
def test_tracks_are_above_sea_level_and_ships_are_at_zero(export_text, suffix, pattern, options, sea_level_m):
    heights_m = [float(text) for text in re.findall(pattern, export_text(suffix, *options))]
    assert heights_m == pytest.approx([1000 - sea_level_m, 0, 200 - sea_level_m], abs=0.01)


@OFFSETS
@pytest.mark.parametrize(("pdu_type", "expected_alt_m"), [("entity_state", [1000, 5]), ("detonation", [200])])
def test_tables_have_both_heights(export_text, pdu_type, expected_alt_m, options, sea_level_m):
    rows = list(csv.DictReader(export_text("csv", "--pdu", pdu_type, *options).splitlines()))
    assert [float(row["alt_m"]) for row in rows] == pytest.approx(expected_alt_m)
    assert [float(row["alt_msl_m"]) + sea_level_m for row in rows] == pytest.approx(expected_alt_m, abs=0.01)


def test_kml_has_no_negative_zero_height(export_text):
    text = export_text("kml", "--terrain-offset", 1000.0001)
    assert re.search(r"78\.750+ 4\.750+ ([-\d.]+)", text)[1] == "0.000"
