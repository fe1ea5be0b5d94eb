"""Checks motion, by comparing each entity state with the dead-reckoning prediction from the previous one."""

import numpy as np

from ...components import Settings
from ...protocol.appearance import DEACTIVATED, FROZEN
from ...protocol.arrays import Array, Floats
from ...protocol.bulk.record_cache import RecordCache
from ...protocol.spatial import Motion, rotations
from ...protocol.spatial.dead_reckoning import USES_ROTATION
from ...protocol.spatial.vectors import norm
from .finding_types import FindingType
from .senders import SenderRegistry
from .state_pairs import StatePairs

# A correct sender has slightly exceeded the threshold when it sends: by its change of velocity times a slow frame, and
# by its speed times the error in the time of its state.
_JUMP_THRESHOLD_FACTOR = 2.0
_SLOW_FRAME_S = 0.1
_TIMESTAMP_ERROR_S = 0.01
_ARRIVAL_ERROR_S = 0.05
_MISMATCH_FRACTION = 0.3
_MIN_SPEED_MPS = 0.5
_MIN_DISPLACEMENT_M = 0.02
_REDUNDANT_THRESHOLD_FRACTION = 0.1
_REDUNDANT_HEARTBEAT_FRACTION = 0.09
_MIN_CONSECUTIVE_MISMATCHES = 2
_MIN_CONSECUTIVE_REDUNDANT = 8
_MIN_TURN_RAD = 0.01
_MAX_REORDERING_S = 2
_MIN_REPORTED_ANGLE_DEG = 5


class _RunLengthCounter:
    """Counts for each entity how many consecutive pairs meet a condition, since a single pair proves little."""

    def __init__(self, min_length: int, max_entities: int) -> None:
        self._min_length = min_length
        self._run_lengths = RecordCache(np.dtype(np.int64), max_entities)

    def update_runs(self, keys: Array, mask: Array) -> Array:
        """Extend the runs where `mask` is true and reset the others. Return where a run has reached `min_length`."""
        if not mask.any() and not self._run_lengths.records.any():
            return mask
        order = keys.argsort(kind="stable")
        keys = keys[order]
        mask = mask[order]
        rows = np.arange(len(keys))
        is_first_of_key = np.diff(keys, prepend=-1) != 0
        previous_lengths, _ = self._run_lengths.swap_records(
            keys, np.zeros(len(keys), np.int64), np.zeros(len(keys), bool)
        )
        run_starts = np.maximum.accumulate(np.where(is_first_of_key | ~mask, rows, 0))
        lengths = rows - run_starts + np.where(mask[run_starts], 1 + previous_lengths, 0)
        self._run_lengths.update(keys, lengths)
        is_long_run = np.empty(len(keys), bool)
        is_long_run[order] = lengths >= self._min_length
        return is_long_run


class MotionChecks:
    """Reports position jumps, wrong velocities, redundant updates, and angular velocities in degrees."""

    def __init__(self, senders: SenderRegistry, settings: Settings) -> None:
        self._senders = senders
        self._settings = settings
        self._mismatch_runs = _RunLengthCounter(_MIN_CONSECUTIVE_MISMATCHES, settings.max_entities)
        self._redundant_runs = _RunLengthCounter(_MIN_CONSECUTIVE_REDUNDANT, settings.max_entities)

    def check_pairs(self, pairs: StatePairs) -> None:
        """Check the pairs that are active, in order, and at most a timeout apart."""
        is_active = (pairs.current.appearance | pairs.previous.appearance) & DEACTIVATED == 0
        is_out_of_order = (
            (pairs.timestamp_interval_s < 0)
            & (pairs.current.timestamp != pairs.previous.timestamp)
            & (pairs.arrival_interval_s < _MAX_REORDERING_S)
        )
        pairs = pairs.select(is_active & ~is_out_of_order & (pairs.arrival_interval_s <= self._settings.timeout))
        dr_model = Motion.from_kinematics(pairs.previous.get_dr_kinematics())
        location = pairs.current.kinematics.location_ecef_m
        # To avoid false findings, use the timestamps or the arrival times, whichever give the smaller error.
        timestamp_error_m = norm(dr_model.predict_location(pairs.best_interval_s) - location)
        arrival_error_m = norm(dr_model.predict_location(pairs.arrival_interval_s) - location)
        error_m = np.minimum(timestamp_error_m, arrival_error_m)
        interval_s = np.where(timestamp_error_m <= arrival_error_m, pairs.best_interval_s, pairs.arrival_interval_s)
        self._check_jumps(pairs, dr_model, error_m, interval_s)
        self._check_velocities(pairs, error_m)
        self._check_redundant_updates(pairs, dr_model, error_m, interval_s)
        self._check_angular_velocity_units(pairs)

    def _check_jumps(self, pairs: StatePairs, dr_model: Motion, error_m: Floats, interval_s: Floats) -> None:
        threshold_m = self._settings.position_threshold
        velocity = pairs.current.velocity_ecef_mps
        velocity_change_mps = norm(velocity - dr_model.predict_velocity(interval_s))
        time_error_s = np.where(pairs.has_consistent_timestamps, _TIMESTAMP_ERROR_S, _ARRIVAL_ERROR_S)
        tolerance_m = _JUMP_THRESHOLD_FACTOR * threshold_m + velocity_change_mps * _SLOW_FRAME_S
        tolerance_m += norm(velocity) * time_error_s
        self._senders.add_findings(
            FindingType.POSITION_JUMP,
            pairs.origins,
            error_m > tolerance_m,
            lambda row: (
                f"{pairs.describe_row(row)} was {error_m[row]:,.1f} m from where dead reckoning had it after "
                f"{interval_s[row]:.2f} s; the threshold is {threshold_m:g} m"
            ),
        )

    def _check_velocities(self, pairs: StatePairs, error_m: Floats) -> None:
        """Report entities whose displacement matches neither the previous velocity, the current one, nor their mean."""
        interval_s = pairs.best_interval_s
        distance_m = norm(pairs.displacement_m)
        previous_velocity = pairs.previous.velocity_ecef_mps
        current_velocity = pairs.current.velocity_ecef_mps
        mean_velocity = (previous_velocity + current_velocity) / 2
        residuals_m = [
            norm(pairs.displacement_m - velocity * duration_s)
            for velocity in (previous_velocity, current_velocity, mean_velocity)
            for duration_s in (interval_s, pairs.arrival_interval_s)
        ]
        scale_m = np.maximum(distance_m, norm(mean_velocity) * interval_s)
        is_moving = (scale_m > _MIN_SPEED_MPS * interval_s + _MIN_DISPLACEMENT_M) & (interval_s > 0)
        is_moving &= (pairs.current.appearance | pairs.previous.appearance) & FROZEN == 0
        # On a curve no single velocity fits, but an algorithm above 2 may still have predicted the location.
        is_predicted = (error_m < _MISMATCH_FRACTION * distance_m) & (pairs.previous.kinematics.algorithm > 2)
        is_mismatch = is_moving & ~is_predicted & (np.min(residuals_m, axis=0) > _MISMATCH_FRACTION * scale_m)

        def format_example(row: int) -> str:
            reported_mps = norm(current_velocity[:, row])
            actual_mps = distance_m[row] / interval_s[row]
            text = f"{pairs.describe_row(row)} says {reported_mps:,.1f} m/s, and moves at {actual_mps:,.1f} m/s"
            if reported_mps * actual_mps:
                dot_product = current_velocity[:, row] @ pairs.displacement_m[:, row]
                cosine = dot_product / (reported_mps * distance_m[row] + 1e-30)
                angle_deg = np.degrees(np.arccos(np.clip(cosine, -1, 1)))
                if angle_deg > _MIN_REPORTED_ANGLE_DEG:
                    text += f", in a direction {angle_deg:.0f} degrees from that"
            return text

        is_persistent = self._mismatch_runs.update_runs(pairs.current.key, is_mismatch)
        self._senders.add_findings(FindingType.VELOCITY_MISMATCH, pairs.origins, is_persistent, format_example)

    def _check_redundant_updates(
        self, pairs: StatePairs, dr_model: Motion, error_m: Floats, interval_s: Floats
    ) -> None:
        """Report entities that keep being sent long before a threshold or the heartbeat requires it."""
        settings = self._settings
        max_interval_s = _REDUNDANT_HEARTBEAT_FRACTION * settings.heartbeat
        is_redundant = (pairs.arrival_interval_s < max_interval_s) & (pairs.best_interval_s < max_interval_s)
        is_redundant &= error_m < _REDUNDANT_THRESHOLD_FRACTION * settings.position_threshold
        is_redundant &= pairs.current.appearance == pairs.previous.appearance
        is_redundant &= pairs.current.parts == pairs.previous.parts
        if is_redundant.any():
            attitude = rotations.from_euler(pairs.current.kinematics.orientation_ecef_rad)
            error_deg = np.degrees(norm(rotations.compute_turn(dr_model.predict_attitude(interval_s), attitude)))
            is_redundant &= error_deg < _REDUNDANT_THRESHOLD_FRACTION * settings.orientation_threshold
        self._senders.add_findings(
            FindingType.TOO_MANY_PDUS,
            pairs.origins,
            self._redundant_runs.update_runs(pairs.current.key, is_redundant),
            lambda row: (
                f"{pairs.describe_row(row)} was sent again after {interval_s[row]:.3f} s, "
                f"when dead reckoning still had it within {error_m[row]:.3f} m"
            ),
        )

    def _check_angular_velocity_units(self, pairs: StatePairs) -> None:
        """Report angular velocities in degrees a second, which predict a rotation 57 times the actual one."""
        kinematics = pairs.previous.get_dr_kinematics()
        turn_if_degrees_rad = np.radians(norm(kinematics.angular_velocity_radps)) * pairs.best_interval_s
        is_rotating = USES_ROTATION.take(kinematics.algorithm) & (turn_if_degrees_rad > _MIN_TURN_RAD)
        if not is_rotating.any():
            return
        pairs = pairs.select(is_rotating)
        previous_attitude = rotations.from_euler(pairs.previous.kinematics.orientation_ecef_rad)
        current_attitude = rotations.from_euler(pairs.current.kinematics.orientation_ecef_rad)

        def compute_error_rad(turn_rad: Floats) -> Floats:
            return norm(rotations.compute_turn(rotations.apply_turn(previous_attitude, turn_rad), current_attitude))

        turn = pairs.previous.kinematics.angular_velocity_radps * pairs.best_interval_s
        error_if_radians = compute_error_rad(turn)
        error_if_degrees = compute_error_rad(np.radians(turn))
        fits_degrees = error_if_degrees < 0.1 * np.radians(norm(turn))
        self._senders.add_findings(
            FindingType.DEGREES_AS_RADIANS,
            pairs.origins,
            fits_degrees & (error_if_radians > 10 * error_if_degrees + _MIN_TURN_RAD),
            lambda row: f"{pairs.describe_row(row)} turns as if its angular velocity were in degrees a second",
        )
