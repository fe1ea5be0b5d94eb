"""A course crosses a pole whichever fields are set in each frame, unless a set heading leads elsewhere."""

import numpy as np
import pytest
from pyproj import Geod

from disworld.components import State
from disworld.node import Node
from support.nodes import list_frame_times

EARTH = Geod(ellps="WGS84")
SPEED_MPS = 200
RATE = 2.5


def run_course(lat_deg, heading_deg, get_fields, between_frames, seconds=12):
    """Return the final latitude, longitude and heading of a course from longitude 20."""
    with Node(offline=True, rate=RATE) as node:
        state = node.spawn(lat_deg=lat_deg, lon_deg=20, heading_deg=heading_deg, speed_mps=SPEED_MPS)[State]
        if between_frames:
            frame_times = list_frame_times(0, seconds, RATE)
        else:
            frame_times = (frame.now for frame in node.frames(seconds))
        for now in frame_times:
            state.set(**get_fields(state, now))
            if between_frames:
                node.step(now)
        [entry] = node.snapshot()
        return entry["lat_deg"], entry["lon_deg"], entry["heading_deg"]


def assert_on_the_geodesic(end, lat_deg, heading_deg, tolerance_m, tolerance_deg):
    lon, lat, back_deg = EARTH.fwd(20, lat_deg, heading_deg, 12 * SPEED_MPS)
    assert EARTH.inv(lon, lat, end[1], end[0])[2] < tolerance_m
    assert end[2] == pytest.approx(back_deg + 180, abs=tolerance_deg)


DRIVERS = {
    "height": lambda state, now: {"alt_m": now},
    "speed": lambda state, now: {"speed_mps": SPEED_MPS},
    "roll and pitch": lambda state, now: {"roll_deg": 10 * np.sin(now), "pitch_deg": 5 * np.cos(now)},
    "height and roll": lambda state, now: {"alt_m": 0} | ({} if round(now * RATE) % 3 else {"roll_deg": now}),
    "the heading that it has": lambda state, now: {"heading_deg": state.heading_deg},
}


@pytest.mark.parametrize("between_frames", [False, True])
@pytest.mark.parametrize(("lat_deg", "heading_deg"), [(89.99, 0), (-89.99, 170)])
@pytest.mark.parametrize("get_fields", DRIVERS.values(), ids=DRIVERS)
def test_a_course_that_is_set_in_every_frame_goes_straight_on(get_fields, lat_deg, heading_deg, between_frames):
    end = run_course(lat_deg, heading_deg, get_fields, between_frames)
    assert_on_the_geodesic(end, lat_deg, heading_deg, tolerance_m=0.1, tolerance_deg=0.01)


@pytest.mark.parametrize("heading_deg", [0, 20])
def test_the_headings_of_a_geodesic_lead_along_it(heading_deg):
    def get_fields(state, now):
        return {"heading_deg": EARTH.fwd(20, 89.99, heading_deg, now * SPEED_MPS)[2] + 180}

    assert_on_the_geodesic(run_course(89.99, heading_deg, get_fields, False), 89.99, heading_deg, 0.1, 0.01)


@pytest.mark.parametrize("between_frames", [False, True])
@pytest.mark.parametrize(("heading_deg", "seconds"), [(0, 12), (45, 4), (45, 12)])
def test_one_heading_in_every_frame_is_a_rhumb_line_which_ends_at_the_pole(heading_deg, seconds, between_frames):
    lat_deg, lon_deg, _ = run_course(
        89.99, heading_deg, lambda *_: {"heading_deg": heading_deg}, between_frames, seconds
    )
    remaining_m = EARTH.inv(0, 89.99, 0, 90)[2] - seconds * SPEED_MPS * np.cos(np.radians(heading_deg))
    assert EARTH.inv(lon_deg, lat_deg, 0, 90)[2] == pytest.approx(max(0, remaining_m), abs=1.5 * SPEED_MPS / RATE)
