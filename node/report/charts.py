"""The charts of strength and of shots over time, as SVG."""

import math
from collections.abc import Mapping

import numpy as np

from ...protocol.arrays import Array, Floats
from ..analysis.model import SIDES, Report, ShotKind
from .tables import format_time

_WIDTH = 420
_HEIGHT = 290
_LEFT = 60
_RIGHT = _WIDTH - 64
_TOP = 12
_BOTTOM = _HEIGHT - 26
_MAX_INTERVALS = 5
_TIME_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_LABEL_HEIGHT = 13


def render_strength_chart(report: Report) -> str:
    """Return the chart of each side's active, undestroyed entities."""
    samples = report.strength
    end_s = report.summary.duration_s
    # Simulators deactivate everything when they exit. The chart ends before that, so its last values are the outcome.
    occupied_indices = [index for index, sample in enumerate(samples) if any(getattr(sample, side) for side in SIDES)]
    if occupied_indices and occupied_indices[-1] + 1 < len(samples) and any(total.survivors for total in report.sides):
        end_s = samples[occupied_indices[-1] + 1].time_s
        samples = samples[: occupied_indices[-1] + 1]
    times_s = np.array([sample.time_s for sample in samples])
    sides = [total.side for total in report.sides if total.entities]
    series = {side: np.array([getattr(sample, side) for sample in samples]) for side in sides if samples}
    return _render_step_chart("Strength", times_s, series, end_s)


def render_shot_chart(report: Report) -> str:
    """Return the chart of the munitions that each side has fired so far."""
    times_s = np.linspace(0, report.summary.duration_s, _RIGHT - _LEFT)
    munitions = [shot for shot in report.shots if shot.kind is ShotKind.MUNITION]
    series = {}
    for total in report.sides:
        if total.shots:
            shot_times_s = [shot.time_s for shot in munitions if shot.shooter_side == total.side]
            series[total.side] = np.searchsorted(shot_times_s, times_s, "right")
    return _render_step_chart("Shots", times_s, series, report.summary.duration_s)


def compute_round_step(minimum: float) -> int:
    """Return the smallest of 1, 2, 5, 10, 20 and so on that is at least `minimum`."""
    power: int = 10 ** math.floor(math.log10(max(minimum, 1)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= minimum)


def _compute_time_step_s(minimum_s: float) -> int:
    return next(
        (step_s for step_s in _TIME_STEPS_S if step_s >= minimum_s), 3600 * compute_round_step(minimum_s / 3600)
    )


def _render_step_chart(title: str, times_s: Floats, series: Mapping[str, Array], duration_s: float) -> str:
    if not series:
        return f'<p class="empty">No {title.lower()} to show</p>'
    duration_s = max(duration_s, 1.0)
    max_count = max(1, *(int(counts.max()) for counts in series.values()))
    count_step = compute_round_step(max_count / _MAX_INTERVALS)
    axis_count = count_step * math.ceil(max_count / count_step)
    x_scale = (_RIGHT - _LEFT) / duration_s
    y_scale = (_BOTTOM - _TOP) / axis_count
    parts = []
    for count in range(0, axis_count + 1, count_step):
        y = _BOTTOM - count * y_scale
        parts.append(f'<path class="rule" d="M{_LEFT} {y:.1f}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 7}" y="{y + 4:.1f}" text-anchor="end">{count:,}</text>')
    for time_s in range(0, int(duration_s) + 1, _compute_time_step_s(duration_s / _MAX_INTERVALS)):
        x = _LEFT + time_s * x_scale
        parts.append(f'<path class="rule" d="M{x:.1f} {_BOTTOM}v5"/>')
        parts.append(f'<text x="{x:.1f}" y="{_BOTTOM + 19}" text-anchor="middle">{format_time(time_s)[:-2]}</text>')

    label_y = -math.inf
    for side, counts in sorted(series.items(), key=lambda item: -item[1][-1]):
        is_step = np.diff(counts, prepend=0) != 0
        points = zip(_LEFT + times_s[is_step] * x_scale, _BOTTOM - counts[is_step] * y_scale, strict=True)
        first_count = counts[0] if times_s[0] == 0 else 0
        path = (
            f"M{_LEFT} {_BOTTOM - first_count * y_scale:.1f}"
            + "".join(f"H{x:.1f}V{y:.1f}" for x, y in points)
            + f"H{_RIGHT}"
        )
        label_y = max(_BOTTOM - counts[-1] * y_scale + 4, label_y + _LABEL_HEIGHT)
        parts.append(
            f'<g class="{side}"><title>{side}</title>'
            f'<path class="line" d="{path}"/><text x="{_RIGHT + 6}" y="{label_y:.1f}">{counts[-1]:,}</text></g>'
        )
    return f'<svg class="chart" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">{"".join(parts)}</svg>'
