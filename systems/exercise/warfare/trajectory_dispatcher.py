"""Selection of each round's trajectory, and dispatch of rounds to their trajectories in batches."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ....components import Entity, EntityInfo, Frame
from ....components.exercise.damage_table import DamageTable, MunitionClass
from ....components.exercise.ground import Ground
from ....components.exercise.warfare import DetonationResult, Shoot, to_entity_id, to_entity_type
from ....protocol.arrays import Floats
from ....protocol.spatial import rotations
from ...common.entity_queries import find_entity, gather_entity_columns, to_vector
from .hit_volumes import HitVolumes
from .rounds import Burst, Round, RoundTrajectory
from .trajectories import AimedTrajectory, BallisticTrajectory, HomingTrajectory, PoweredTrajectory, StraightTrajectory

_BLAST_TOLERANCE_M = 2.0  # the offset is from the origin, which for a person is at the feet


class TrajectoryDispatcher:
    """Launches and advances rounds of all kinds, through one instance of each trajectory class."""

    def __init__(self, table: DamageTable, ground: Ground | None) -> None:
        self._table = table
        trajectory_classes: list[type[RoundTrajectory]] = [
            AimedTrajectory,
            StraightTrajectory,
            HomingTrajectory,
            BallisticTrajectory,
            PoweredTrajectory,
        ]
        self._trajectories = {
            trajectory_class: trajectory_class(table, ground) for trajectory_class in trajectory_classes
        }

    def launch_rounds(self, frame: Frame, orders: list[Shoot]) -> list[Round]:
        """Return a launched round for each of `orders`.

        An order is skipped if its shooter has left, or if its target has left and it has no aim point or direction.
        """
        orders = [order for order in orders if order.shooter.alive]
        shooters = HitVolumes.from_entities(self._table, frame.world, [order.shooter for order in orders])
        rounds = []
        for order, center, velocity in zip(orders, shooters.center.T, shooters.velocity.T, strict=True):
            munition_class = self._table.get_munition_class(to_entity_type(order.munition))
            trajectory_class = _choose_trajectory(frame, order, munition_class)
            if trajectory_class:
                rounds.append(Round(order, munition_class, self._trajectories[trajectory_class], center, velocity))
        for trajectory, batch in _group_by_trajectory(rounds):
            trajectory.launch_rounds(frame, batch)
        return rounds

    def advance_rounds(self, frame: Frame, rounds: list[Round]) -> list[tuple[Round, Burst]]:
        """Update `rounds`, and return those whose flight has ended with their bursts, in the order of `rounds`."""
        bursts: dict[Round, Burst] = {}
        for trajectory, batch in _group_by_trajectory(rounds):
            bursts |= trajectory.advance_rounds(frame, batch)
        self._set_target_offsets(frame, bursts)
        return [(round, bursts[round]) for round in rounds if round in bursts]

    def _set_target_offsets(self, frame: Frame, bursts: dict[Round, Burst]) -> None:
        """Set `on_target_m` in `bursts`. A proximate burst whose blast does not reach its target loses the target."""
        targets = {round: burst.target for round, burst in bursts.items() if burst.target}
        if not targets:
            return
        columns, order = gather_entity_columns(frame.world, list(targets.values()))
        ecef_offsets = np.array([bursts[round].location for round in targets]).T - columns.location_ecef_m[:, order]
        body_offsets = rotations.rotate_inverse(columns.attitude[:, order], ecef_offsets)
        for (round, target), offset_m in zip(targets.items(), body_offsets.T, strict=True):
            burst = bursts[round]
            if burst.result == DetonationResult.NEAR_ENTITY and not self._is_within_blast(round, target, offset_m):
                bursts[round] = Burst(burst.location, burst.result)
            else:
                bursts[round] = burst._replace(on_target_m=to_vector(offset_m))

    def _is_within_blast(self, round: Round, target: Entity, offset_m: Floats) -> bool:
        """Return whether a burst at `offset_m` from `target` reaches it. The caller may have decided the result."""
        radius_m = self._table.get_target_class(target[EntityInfo].type).radius_m
        return math.hypot(*offset_m) <= radius_m + round.munition_class.blast_m + _BLAST_TOLERANCE_M


def _choose_trajectory(frame: Frame, order: Shoot, munition_class: MunitionClass) -> type[RoundTrajectory] | None:
    """Return the trajectory class for `order`, or None if it has no aim point, no direction and no existing target."""
    is_guided = munition_class.guided if order.guided is None else order.guided
    has_target = order.target is not None and find_entity(frame, to_entity_id(order.target)) is not None
    aims_at_target = has_target and (is_guided or order.direction_ecef is None)
    if order.impact_ecef_m is None and not aims_at_target:
        if order.direction_ecef is None:
            return None
        return PoweredTrajectory if is_guided else BallisticTrajectory
    if is_guided and order.flight_s != 0:
        return HomingTrajectory
    # A round with a blast radius is assumed to be indirect fire, which passes over entities on the way.
    if order.target is None and order.result is None and not munition_class.blast_m:
        return StraightTrajectory
    return AimedTrajectory


def _group_by_trajectory(rounds: list[Round]) -> Iterable[tuple[RoundTrajectory, list[Round]]]:
    batches = defaultdict(list)
    for round in rounds:
        batches[round.trajectory].append(round)
    return batches.items()
