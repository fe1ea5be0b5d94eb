import numpy as np
import pytest

from disworld.protocol.spatial import rotations, wgs84
from disworld.systems.exercise.warfare.rounds import compute_motion_fields


def test_a_munition_points_along_its_velocity_with_zero_roll():
    limits = np.array([[-89, 89], [-180, 180], [0, 15_000], [1, 359], [-80, 80]])
    values = np.random.default_rng(1).uniform(limits[:, :1], limits[:, 1:], (5, 200))
    lat_deg, lon_deg, alt_m, heading_deg, pitch_deg = values
    attitude = wgs84.compute_attitude(wgs84.compute_ned_frame(lat_deg, lon_deg), heading_deg, pitch_deg, 0)
    velocity = rotations.rotate(attitude, np.array([300.0, 0, 0]))
    fields = compute_motion_fields(wgs84.geodetic_to_ecef(lat_deg, lon_deg, alt_m), velocity)
    angles_deg = wgs84.dis_to_local_angles(lat_deg, lon_deg, fields["orientation_ecef_rad"])
    assert angles_deg == pytest.approx(np.array([heading_deg, pitch_deg, np.zeros(200)]), abs=0.005)
