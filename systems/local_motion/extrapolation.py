"""Coasting: extrapolates local entities to the frame's time, before any other system moves them."""

from ...components import Frame
from ...components.compiler import kernel
from ...components.compiler.records import prefetch_record
from ...components.entities.motion.advancing import advance_motion
from ...components.entities.motion.record import MOTION_HEAD_SIZE, PREFETCH_DISTANCE, Motions
from ...components.entities.sea_level import SeaLevelGrid
from ...components.entities.setters.description import Descriptions
from ..system import System

_MAX_RUN_M = 200.0  # the earth falls 3 mm below a straight line in this distance
_RUN_LENGTH_COUNT = 100  # runs differ by up to this many metres, so that a force does not bend its courses all at once


class Coasting(System):
    """Moves each local entity by its velocity, acceleration and angular velocity, unless it is frozen."""

    def process(self, frame: Frame) -> None:
        """Advance the local entities, including those whose deactivations have yet to be sent."""
        local = frame.world.local
        seconds = frame.now - local.now
        local.now = frame.now
        if local.size:
            _advance_motions(local.motions, local.descriptions, local.size, seconds, local.sea_level_grid)
        if local.departures.keys:
            motions, descriptions, _ = local.departures.get_arrays()
            _advance_motions(motions, descriptions, len(motions), seconds, local.sea_level_grid)


@kernel
def _advance_motions(
    motions: Motions, descriptions: Descriptions, row_count: int, seconds: float, sea_level: SeaLevelGrid
) -> None:
    for row in range(row_count):
        prefetch_record(motions, row + PREFETCH_DISTANCE, MOTION_HEAD_SIZE)
        if not descriptions[row].is_frozen:
            advance_motion(motions[row], seconds, _MAX_RUN_M - row % _RUN_LENGTH_COUNT, sea_level)
