"""Finds senders that take the ellipsoid for sea level, by the heights of their ships."""

from functools import partial

import numpy as np

from ...components import Settings
from ...protocol.appearance import DEACTIVATED
from ...protocol.arrays import Array
from ...protocol.bulk.states import EntityStates
from ...protocol.constants import PLATFORM, SURFACE
from ...protocol.spatial import ecef_to_geodetic
from .finding_types import FindingType
from .senders import MAX_SENDERS, PduOrigins, SenderRegistry
from .state_pairs import describe_entity

_ELLIPSOID_TOLERANCE_M = 3.0  # for waves, and for a reference point above or below the waterline
_MIN_SEPARATION_M = 5.0  # a ship nearer than this to sea level may be floating on it


class SeaLevelCheck:
    """Reports `FindingType.SHIPS_ON_ELLIPSOID` for a sender if it applies to most states of the sender's ships."""

    def __init__(self, senders: SenderRegistry, settings: Settings) -> None:
        self._senders = senders
        self._settings = settings
        self._state_counts = np.zeros(MAX_SENDERS, np.int64)
        self._on_ellipsoid_counts = np.zeros(MAX_SENDERS, np.int64)
        self._first_examples: dict[int, tuple[int, str]] = {}  # the packet number and text, by sender

    def check_states(self, states: EntityStates, origins: PduOrigins, finite_mask: Array) -> None:
        """Count the states of surface platforms in a batch. Rows outside `finite_mask` are ignored."""
        is_ship = (states.type[0] == PLATFORM) & (states.type[1] == SURFACE)
        rows = (is_ship & finite_mask & (states.appearance & DEACTIVATED == 0)).nonzero()[0]
        if not len(rows):
            return
        lat_deg, lon_deg, alt_m = ecef_to_geodetic(states.kinematics.location_ecef_m[:, rows])
        is_near_ellipsoid = np.abs(alt_m) <= _ELLIPSOID_TOLERANCE_M
        self._state_counts += np.bincount(origins.sender[rows[~is_near_ellipsoid]], minlength=MAX_SENDERS)
        if not is_near_ellipsoid.any():
            return

        rows = rows[is_near_ellipsoid]
        alt_m = alt_m[is_near_ellipsoid]
        alt_msl_m = alt_m - self._settings.sea_level(lat_deg[is_near_ellipsoid], lon_deg[is_near_ellipsoid])
        # Where sea level is close to the ellipsoid, a state is no evidence for either.
        indices = (np.abs(alt_msl_m) > _MIN_SEPARATION_M + np.abs(alt_m)).nonzero()[0]
        senders = origins.sender[rows[indices]]
        counts = np.bincount(senders, minlength=MAX_SENDERS)
        self._state_counts += counts
        self._on_ellipsoid_counts += counts
        for index in indices[np.unique(senders, return_index=True)[1]].tolist():
            row = rows.item(index)
            example = (
                f"{describe_entity(states, row)} is {alt_m[index]:z.1f} m above the ellipsoid, "
                f"where sea level is at {alt_m[index] - alt_msl_m[index]:+.1f} m"
            )
            self._first_examples.setdefault(origins.sender.item(row), (origins.packet.item(row), example))

    def report_findings(self) -> None:
        """Add the findings to the senders. Call it once, after the last batch."""
        for sender, (packet, example) in self._first_examples.items():
            on_ellipsoid_count = self._on_ellipsoid_counts.item(sender)
            if 2 * on_ellipsoid_count > self._state_counts.item(sender):
                self._senders.add_finding(
                    FindingType.SHIPS_ON_ELLIPSOID, sender, packet, partial(str, example), on_ellipsoid_count
                )
