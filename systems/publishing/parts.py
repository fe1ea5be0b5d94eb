"""Decides when the articulated and attached parts of a local entity must be sent."""

import math

from ...components import Column, Frame
from ...protocol.articulation import has_diverged, has_unsent_final_value

_REST_TIME_S = 0.15  # a part that keeps its value this long has stopped; a 10 Hz model's parts have not
_SAMPLE = Column(dtype=object, fill=())
_SAMPLE_TIME = Column(fill=-math.inf)


def are_parts_due(frame: Frame, row: int) -> bool:
    """Return whether the parts of `row` must be sent: one is beyond its threshold, or has stopped within it."""
    local = frame.world.local
    settings = frame.settings
    parts = local.compute_parts(row)
    predicted = local.predict_parts(row)
    if has_diverged(parts, predicted, settings.position_threshold, math.radians(settings.orientation_threshold)):
        return True
    sample_times = local.get_storage(_SAMPLE_TIME)
    if frame.now - sample_times.item(row) < _REST_TIME_S:
        return False
    samples = local.get_storage(_SAMPLE)
    earlier = samples[row]
    samples[row] = parts
    sample_times[row] = frame.now
    return has_unsent_final_value(parts, earlier, predicted)
