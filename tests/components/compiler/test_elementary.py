"""The polynomial sine, cosine and arc tangent of kernels, against the C library's."""

import itertools
import math

import numpy as np
import pytest

from disworld.components.compiler.elementary import arctan2, sin_cos


def test_sin_cos_is_accurate_for_a_few_turns():
    octant_angles = np.arange(-32, 33) * (math.pi / 4)
    for angle in [*np.random.default_rng(1).uniform(-4 * math.pi, 4 * math.pi, 5000), *octant_angles]:
        assert math.dist(sin_cos(angle), (math.sin(angle), math.cos(angle))) < 4e-15


@pytest.mark.parametrize("angle", [0.0, 1e-300, -1e-20, 1e-8])
def test_the_sine_of_a_small_angle_keeps_its_relative_precision(angle):
    assert sin_cos(angle) == pytest.approx((math.sin(angle), 1.0), rel=1e-15, abs=0)


@pytest.mark.parametrize("angle", [1e6, -1e15, 1e17, 3.4e38, -1.7e308])
def test_sin_cos_of_a_huge_angle_is_on_the_unit_circle(angle):
    assert math.hypot(*sin_cos(angle)) == pytest.approx(1.0)


def test_arctan2_is_accurate_in_every_octant_and_at_every_scale():
    generator = np.random.default_rng(2)
    for y, x in generator.normal(size=(5000, 2)) * 10 ** generator.uniform(-30, 30, (5000, 1)):
        assert arctan2(y, x) == pytest.approx(math.atan2(y, x), rel=2e-15, abs=0)


def test_arctan2_is_exact_on_the_axes_and_diagonals():
    for y, x in itertools.product((-1.0, -0.0, 0.0, 1.0), (-1.0, 0.0, 1.0)):
        assert arctan2(y, x) == math.atan2(y, x)


def test_nan_propagates():
    assert np.isnan([*sin_cos(math.nan), arctan2(math.nan, 1.0), arctan2(1.0, math.nan)]).all()
