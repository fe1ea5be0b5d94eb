"""KML and ACMI conventions that differ from those of DIS."""

import re

import pytest

from disworld.protocol import DetonationPdu, EntityStatePdu, encode
from disworld.protocol.spatial import geodetic_to_ecef, local_to_dis_angles
from support.captures import write_capture
from support.commands import run_disworld

LOCATION_ECEF_M = tuple(geodetic_to_ecef(36, -122, 3000))


@pytest.fixture
def export_pdus(tmp_path):
    def export_pdus(suffix, *pdus):
        capture_path = write_capture(tmp_path / "in.pcap", list(enumerate(map(encode, pdus))))
        run_disworld("export", capture_path, tmp_path / f"out.{suffix}")
        return (tmp_path / f"out.{suffix}").read_text(encoding="utf-8-sig")

    return export_pdus


def build_state(entity_type, **fields):
    return EntityStatePdu(entity_id="1:1:1", entity_type=entity_type, location_ecef_m=LOCATION_ECEF_M, **fields)


def test_kml_tilt_is_positive_nose_down_and_roll_is_positive_to_the_left(export_pdus):
    angles_rad = tuple(local_to_dis_angles(36, -122, heading_deg=30, pitch_deg=10, roll_deg=20))
    text = export_pdus("kml", build_state("1.2.0.0.0.0.0", orientation_ecef_rad=angles_rad))
    assert "<gx:angles>30.00 -10.00 -20.00</gx:angles>" in text


@pytest.mark.parametrize(
    ("entity_type", "target_id", "result", "expected_mode"),
    [
        ("1.2.0.0.0.0.0", "1:1:1", 1, "absolute"),
        ("1.1.0.0.0.0.0", "1:1:1", 1, "clampToGround"),
        ("1.2.0.0.0.0.0", "1:1:1", 3, "clampToGround"),
        ("1.1.0.0.0.0.0", "0:0:0", 25, "absolute"),
    ],
)
def test_kml_detonation_in_the_air_is_not_clamped(export_pdus, entity_type, target_id, result, expected_mode):
    detonation = DetonationPdu(target_id=target_id, result=result, location_ecef_m=LOCATION_ECEF_M)
    text = export_pdus("kml", build_state(entity_type), detonation)
    assert f"<Point><altitudeMode>{expected_mode}</altitudeMode>" in text


@pytest.mark.parametrize(
    ("entity_type", "expected_tags"),
    [
        ("1.2.0.20.0.0.0", "Air+Rotorcraft"),
        ("1.2.0.26.0.0.0", "Air+Rotorcraft"),
        ("1.2.0.91.0.0.0", "Air+Rotorcraft"),
        ("2.1.0.1.0.0.0", "Weapon+Missile"),
        ("2.7.0.1.0.0.0", "Weapon+Torpedo"),
        ("2.9.0.2.0.0.0", "Weapon+Projectile"),
    ],
)
def test_acmi_tags_agree_with_the_symbol(export_pdus, entity_type, expected_tags):
    assert re.findall(",Type=([^,]+)", export_pdus("acmi", build_state(entity_type))) == [expected_tags]
