"""The flight models of rounds: aimed, straight, homing, ballistic and powered."""

import math

import numpy as np

from ....components import Entity, Frame
from ....components.exercise.warfare import IMPACT_RESULTS, DetonationResult
from ....protocol.arrays import Floats
from ....protocol.constants import GRAVITY_MPS2
from ....protocol.spatial.vectors import cross, dot, norm, normalize
from ...common.entity_queries import find_entity, gather_entity_columns
from .hit_volumes import HitVolumes
from .rounds import (
    STEP_S,
    Burst,
    Round,
    RoundTrajectory,
    compute_motion_fields,
    gather_attribute,
    set_attributes,
    spawn_munition_entities,
)

_MISS_MARGIN_M = 10.0  # a miss that the order specifies passes this far outside its blast radius
_GROUND_TOLERANCE_M = 5.0
# Up to this many local entities, homing rounds are steered at multiples of `STEP_S`, so that they share the fixed cost
# of one batch. A larger node spreads them over its frames.
_MAX_ALIGNED_ENTITIES = 5000


class AimedTrajectory(RoundTrajectory):
    """Flight to a point, or to the predicted location of a target, with no test for entities on the way."""

    def launch_rounds(self, frame: Frame, rounds: list[Round]) -> None:
        """Aim each round, and schedule its only update for its arrival. An order's `flight_s` sets the speed."""
        flight_s = np.array([round.order.flight_s for round in rounds], np.float64)  # NaN for None
        aim, wait_s = self._compute_intercept(frame, rounds, flight_s)
        displacement = aim - gather_attribute(rounds, "muzzle")
        range_m = norm(displacement)
        speed_mps = np.divide(range_m, flight_s, out=gather_attribute(rounds, "speed_mps"), where=flight_s > 0)
        speed_mps = speed_mps.clip(1e-3)
        velocity = normalize(displacement) * speed_mps
        set_attributes(rounds, aim=aim, wait_s=wait_s, range_m=range_m, speed_mps=speed_mps, velocity=velocity)

    def advance_rounds(self, frame: Frame, rounds: list[Round]) -> dict[Round, Burst]:
        """Burst every round at its aim point, with a result that depends on the ground and on its target."""
        heights_m = self.compute_height_m(frame, gather_attribute(rounds, "aim"))
        bursts = {}
        for round, is_on_ground in zip(rounds, (heights_m < _GROUND_TOLERANCE_M).tolist(), strict=True):
            result = DetonationResult.GROUND_IMPACT if is_on_ground else DetonationResult.DETONATION
            bursts[round] = Burst(round.aim, _get_result(round, result))
        targets = _find_targets(frame, rounds)
        if targets:
            self._apply_targets(frame, targets, bursts)
        return bursts

    def _apply_targets(self, frame: Frame, targets: dict[Round, Entity], bursts: dict[Round, Burst]) -> None:
        """Replace the entry in `bursts` of each round in `targets`, according to its distance from its target."""
        rounds = list(targets)
        volumes = HitVolumes.from_entities(self.table, frame.world, list(targets.values()))
        # The round arrived `-wait_s` before this frame, and its target has moved since.
        locations = gather_attribute(rounds, "aim") - volumes.velocity * gather_attribute(rounds, "wait_s")
        clearances_m = volumes.compute_clearance_m(locations).tolist()
        for round, location, center, clearance_m in zip(
            rounds, locations.T, volumes.center.T, clearances_m, strict=True
        ):
            result = bursts[round].result
            if clearance_m <= 0.01:
                result = DetonationResult.ENTITY_IMPACT
            elif clearance_m < round.munition_class.blast_m:
                result = DetonationResult.NEAR_ENTITY
            burst_location = center if round.order.result in IMPACT_RESULTS else location
            bursts[round] = Burst(burst_location, _get_result(round, result), targets[round])

    def _compute_intercept(
        self, frame: Frame, rounds: list[Round], flight_s: Floats | float = np.nan
    ) -> tuple[Floats, Floats]:
        """Return each round's aim point, and its flight time from its current location unless `flight_s` gives one.

        A round whose target has left keeps its aim point.
        """
        aim = gather_attribute(rounds, "aim")
        target_velocity = np.zeros((3, len(rounds)))
        targets = _find_targets(frame, [round for round in rounds if round.order.impact_ecef_m is None])
        if targets:
            volumes = HitVolumes.from_entities(self.table, frame.world, list(targets.values()))
            has_target = np.array([round in targets for round in rounds])
            aim[:, has_target] = _compute_aim_points(list(targets), volumes)
            target_velocity[:, has_target] = volumes.velocity
        offset = aim - gather_attribute(rounds, "location")
        intercept_s = _compute_intercept_time(offset, target_velocity, gather_attribute(rounds, "speed_mps"))
        wait_s = np.where(np.isnan(flight_s), intercept_s, flight_s)
        return aim + target_velocity * wait_s, wait_s


class StraightTrajectory(AimedTrajectory):
    """Straight flight to a point, which ends early if the round hits an entity."""

    def launch_rounds(self, frame: Frame, rounds: list[Round]) -> None:
        """Aim each round, and schedule its first update within `STEP_S`."""
        super().launch_rounds(frame, rounds)
        set_attributes(rounds, wait_s=np.minimum(gather_attribute(rounds, "wait_s"), STEP_S))

    def advance_rounds(self, frame: Frame, rounds: list[Round]) -> dict[Round, Burst]:
        """Move each round along its line, and burst those that hit an entity or reach their aim point."""
        age_s = gather_attribute(rounds, "age_s")
        is_instant = np.array([round.order.flight_s == 0 for round in rounds])
        flight_s = gather_attribute(rounds, "range_m") / gather_attribute(rounds, "speed_mps")
        remaining_s = np.maximum(flight_s - age_s, 0) * ~is_instant
        location = gather_attribute(rounds, "aim") - gather_attribute(rounds, "velocity") * remaining_s
        impacts = self.find_entity_impacts(frame, rounds, location - gather_attribute(rounds, "location"))
        set_attributes(rounds, location=location, last_step_age_s=age_s, wait_s=np.minimum(remaining_s, STEP_S))
        arrived_rounds = [round for round in rounds if round.wait_s <= 1e-9]
        if not arrived_rounds:
            return impacts
        return super().advance_rounds(frame, arrived_rounds) | impacts


class HomingTrajectory(AimedTrajectory):
    """Guided flight as a munition entity, on an intercept course until it arrives or exceeds its range."""

    def launch_rounds(self, frame: Frame, rounds: list[Round]) -> None:
        """Aim each round, and spawn its munition entity."""
        super().launch_rounds(frame, rounds)
        spawn_munition_entities(frame, rounds)
        _schedule_next_step(frame, rounds, gather_attribute(rounds, "wait_s"), 0.0)

    def advance_rounds(self, frame: Frame, rounds: list[Round]) -> dict[Round, Burst]:
        """Burst the rounds that are lost, have arrived or are out of range, and steer the others."""
        bursts = {round: Burst(round.location, DetonationResult.NONE) for round in rounds if round.is_lost}
        rounds = [round for round in rounds if round not in bursts]
        columns, _ = gather_entity_columns(frame.world, _get_munition_entities(rounds))
        set_attributes(rounds, location=columns.location_ecef_m)
        arriving_rounds = [round for round in rounds if round.is_arriving]
        if arriving_rounds:
            bursts |= super().advance_rounds(frame, arriving_rounds)
        for round in rounds:
            endurance_s = max(round.reach_m / round.speed_mps, 2 * (round.order.flight_s or 0))
            if round.age_s > endurance_s and not round.is_arriving:
                bursts[round] = Burst(round.location, _get_result(round, DetonationResult.NONE))
        flying_rounds = [round for round in rounds if round not in bursts]
        if flying_rounds:
            self._steer_rounds(frame, flying_rounds)
        return bursts

    def _steer_rounds(self, frame: Frame, rounds: list[Round]) -> None:
        aim, remaining_s = self._compute_intercept(frame, rounds)
        location = gather_attribute(rounds, "location")
        velocity = normalize(aim - location) * gather_attribute(rounds, "speed_mps")
        set_attributes(rounds, aim=aim, velocity=velocity)
        frame.world.local.set(_get_munition_entities(rounds), **compute_motion_fields(location, velocity))
        _schedule_next_step(frame, rounds, remaining_s, frame.dt)


class BallisticTrajectory(RoundTrajectory):
    """Unguided flight from an initial direction, under gravity, until the round hits an entity or the ground."""

    gravity_mps2 = GRAVITY_MPS2

    def launch_rounds(self, frame: Frame, rounds: list[Round]) -> None:
        """Add the muzzle velocity to the shooter's velocity, which each round starts with."""
        direction = normalize(gather_attribute(rounds, "order.direction_ecef"))
        velocity = direction * gather_attribute(rounds, "speed_mps") + gather_attribute(rounds, "velocity")
        set_attributes(rounds, velocity=velocity, wait_s=np.full(len(rounds), STEP_S))

    def advance_rounds(self, frame: Frame, rounds: list[Round]) -> dict[Round, Burst]:
        """Integrate one step, and burst the rounds that hit something, are out of range or are lost."""
        start = gather_attribute(rounds, "location")
        velocity = gather_attribute(rounds, "velocity")
        age_s = gather_attribute(rounds, "age_s")
        elapsed_s = age_s - gather_attribute(rounds, "last_step_age_s")
        velocity_change = normalize(start) * (-self.gravity_mps2 * elapsed_s)
        displacement = (velocity + velocity_change / 2) * elapsed_s
        heights_m = self.compute_height_m(frame, np.hstack([start, start + displacement]))
        start_height_m, end_height_m = heights_m.reshape(2, -1)
        hits_ground = (start_height_m > -_GROUND_TOLERANCE_M) & (end_height_m < np.minimum(0, start_height_m))
        airborne_fraction = np.divide(
            np.maximum(0, start_height_m), start_height_m - end_height_m, out=np.ones(len(rounds)), where=hits_ground
        )
        bursts = self.find_entity_impacts(frame, rounds, displacement)
        set_attributes(
            rounds,
            location=start + displacement * airborne_fraction,
            velocity=velocity + velocity_change,
            last_step_age_s=age_s,
            wait_s=np.full(len(rounds), STEP_S),
        )
        for round, has_landed in zip(rounds, hits_ground.tolist(), strict=True):
            if has_landed:
                bursts.setdefault(round, Burst(round.location, DetonationResult.GROUND_IMPACT))
            elif round.age_s * round.speed_mps > round.reach_m or round.is_lost:
                bursts.setdefault(round, Burst(round.location, DetonationResult.NONE))
        return {round: burst._replace(result=_get_result(round, burst.result)) for round, burst in bursts.items()}


class PoweredTrajectory(BallisticTrajectory):
    """Straight flight as a munition entity, without gravity, for a guided round that has no target."""

    gravity_mps2 = 0.0

    def launch_rounds(self, frame: Frame, rounds: list[Round]) -> None:
        """Set each round's velocity, and spawn its munition entity."""
        super().launch_rounds(frame, rounds)
        spawn_munition_entities(frame, rounds)


def _find_targets(frame: Frame, rounds: list[Round]) -> dict[Round, Entity]:
    targets = {}
    for round in rounds:
        target = find_entity(frame, round.target_id)
        if target:
            targets[round] = target
    return targets


def _get_munition_entities(rounds: list[Round]) -> list[Entity]:
    return [round.entity for round in rounds if round.entity]


def _get_result(round: Round, default: int) -> int:
    """Return the detonation result that the order of `round` specifies, or else `default`."""
    return default if round.order.result is None else round.order.result


def _compute_aim_points(rounds: list[Round], targets: HitVolumes) -> Floats:
    """Return the centre of each round's target, or a point beside the target if the round's order specifies a miss."""
    center = targets.center
    miss_distances_m = list(map(_get_miss_distance_m, rounds, targets.radius_m.tolist()))
    if not any(miss_distances_m):
        return center
    miss_direction = normalize(cross(center, center - gather_attribute(rounds, "muzzle")))
    aim_points: Floats = center + miss_direction * np.array(miss_distances_m)
    return aim_points


def _get_miss_distance_m(round: Round, target_radius_m: float) -> float:
    """Return the distance at which `round` must pass its target's centre, or 0 unless its order specifies a miss."""
    result = round.order.result
    if result is None or result in IMPACT_RESULTS:
        return 0.0
    if result == DetonationResult.NEAR_ENTITY:
        return target_radius_m + round.munition_class.blast_m / 2
    return target_radius_m + round.munition_class.blast_m + _MISS_MARGIN_M


def _schedule_next_step(frame: Frame, rounds: list[Round], remaining_s: Floats, frame_s: float) -> None:
    """Schedule the next course correction of each of `rounds`, or its arrival if that is near."""
    step_s = STEP_S
    if len(frame.world.local) <= _MAX_ALIGNED_ENTITIES:
        step_s = (math.floor(frame.now / STEP_S + 1e-6) + 1) * STEP_S - frame.now
    is_arriving = remaining_s <= 2 * max(STEP_S, frame_s)
    set_attributes(rounds, is_arriving=is_arriving, wait_s=np.where(is_arriving, remaining_s, step_s))


def _compute_intercept_time(offset: Floats, target_velocity: Floats, speed_mps: Floats) -> Floats:
    """Return the seconds in which rounds at `speed_mps` intercept targets at `offset` that keep their velocity.

    For a target that is too fast to intercept, return the time to its current location.
    """
    opening = dot(offset, target_velocity)
    distance = norm(offset)
    discriminant = opening**2 + (speed_mps**2 - dot(target_velocity, target_velocity)) * distance**2
    closing = np.sqrt(np.maximum(discriminant, 0)) - opening
    can_intercept = (discriminant >= 0) & (closing > 0)
    intercept_s: Floats = np.divide(distance**2, closing, out=distance / speed_mps, where=can_intercept)
    return intercept_s
