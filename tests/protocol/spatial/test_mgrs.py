"""UTM, UPS and MGRS references, against published examples, results of GeographicLib, and PROJ."""

import math

import numpy as np
import pytest
from pyproj import Proj

from disworld.protocol.spatial.mgrs import format_mgrs, format_utm


def test_the_examples_in_the_manual_of_geoconvert():
    assert format_utm(33.3, 44.4) == "38S 444140 3684706"
    assert format_mgrs(33.3, 44.4, digits=2) == "38S MB 44 84"
    assert format_mgrs(33 + 20 / 60, 44 + 24 / 60, digits=2) == "38S MB 44 88"


# The expected references are the output of GeoConvert 2.1.2.
@pytest.mark.parametrize(
    ("lat_deg", "lon_deg", "expected"),
    [
        (52.5163, 13.3777, "33U UU 89917 19701"),
        (-33.8568, 151.2153, "56H LH 34900 52288"),
        (21.3, -157.9, "04Q FJ 14096 55747"),
        (0, 0, "31N AA 66021 00000"),
        (-1e-09, 3, "31M EV 00000 99999"),
        (60, 2.999, "31V DG 99944 51411"),
        (60, 3, "32V JM 65640 66593"),
        (55.999, 4, "31U EC 62368 06419"),
        (64, 4, "31W EL 48910 97397"),
        (78, 8.999, "31X FG 39003 65494"),
        (78, 9, "33X UG 60973 65496"),
        (78, 21, "35X LG 60973 65496"),
        (78, 33, "37X CG 60973 65496"),
        (78, 42, "38X MM 30399 60152"),
        (71.999, 8, "32W ME 65509 89107"),
        (10, 179.99999, "60P ZS 28927 06908"),
        (10, 180, "01P AM 71071 06908"),
        (10, -180, "01P AM 71071 06908"),
        (10, 541, "01P BM 80766 06077"),
        (83.999, 10, "33X VP 41712 30513"),
        (84, 10, "Z BA 15776 43401"),
        (86, -100, "Y TH 62481 77146"),
        (85, 180, "Z AN 00000 55457"),
        (90, 0, "Z AH 00000 00000"),
        (-80, 10, "32C NS 19384 18247"),
        (-80.001, 10, "B BY 93242 95932"),
        (-81, -95, "A LM 02618 12740"),
        (-90, 0, "B AN 00000 00000"),
    ],
)
def test_zone_exceptions_poles_equator_and_date_line(lat_deg, lon_deg, expected):
    assert format_mgrs(lat_deg, lon_deg) == expected


def test_fewer_digits_truncate():
    references = [format_mgrs(33.5, 74.75, digits) for digits in (0, 1, 3, 4)]
    assert references == ["43S DT", "43S DT 7 0", "43S DT 767 067", "43S DT 7677 0674"]


def test_eastings_and_northings_are_those_of_proj_truncated():
    generator = np.random.default_rng(20)
    projections = {}
    for lat_deg, lon_deg in generator.uniform((-90, -180), (90, 180), (2000, 2)):
        grid_zone, easting, northing = format_utm(lat_deg, lon_deg).split()
        definition = f"+proj=utm +zone={int(grid_zone[:-1])}" if grid_zone[:-1] else "+proj=ups"
        definition += " +ellps=WGS84 +south" if lat_deg < 0 else " +ellps=WGS84"
        if definition not in projections:
            projections[definition] = Proj(definition)
        expected_m = projections[definition](lon_deg, lat_deg)
        assert [int(easting), int(northing)] == [math.floor(value) for value in expected_m], (lat_deg, lon_deg)


@pytest.mark.parametrize(("lat_deg", "lon_deg"), [(90.1, 0), (math.nan, 0), (0, math.inf)])
def test_an_invalid_position_is_an_error(lat_deg, lon_deg):
    with pytest.raises(ValueError, match="lat_deg must be from -90 to 90 and lon_deg must be finite"):
        format_utm(lat_deg, lon_deg)


@pytest.mark.parametrize("digits", [-1, 6])
def test_an_invalid_digit_count_is_an_error(digits):
    with pytest.raises(ValueError, match=f"digits must be from 0 to 5, not {digits}"):
        format_mgrs(0, 0, digits)
