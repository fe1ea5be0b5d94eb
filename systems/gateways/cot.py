"""Creates, moves and removes entities according to Cursor on Target events."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...components import Frame
from ...protocol.cot import GATEWAY_CAPABILITIES, Perspective
from ..terrain import Terrain
from .interpolation import Fixes, Modeler
from .tracks import TrackEntityMap, TrackReports

MAX_TRACKS = 50_000
_COAST_S = 25.0  # a moving TAK user reports at least every 20 s by default
_MIN_SPEED_MPS = 0.5  # a lower speed is GPS noise
_MAX_REORDERING_S = 10.0  # an event that is older than its predecessor by more follows a change of the sender's clock
_EXPIRY_CHECKS_PER_S = 12_000  # tracks that become stale together are removed over several frames


class CotPosition(NamedTuple):
    """An event that reports a physical object. Times are in seconds since 1970, and an unknown number is NaN."""

    uid: str
    type: str
    callsign: str
    utc: float
    stale_utc: float
    lat_deg: float
    lon_deg: float
    alt_m: float  # above the ellipsoid
    course_deg: float
    speed_mps: float


class CotDeletion(NamedTuple):
    """An event that removes the object `uid`."""

    uid: str


class CotTracks:
    """Keeps a local entity for each uid, until it is deleted or its last event is stale."""

    def __init__(self, perspective: Perspective, terrain: Terrain) -> None:
        self._perspective = perspective
        self._modeler = Modeler(terrain, _COAST_S)
        self._entity_map = TrackEntityMap(self._modeler, None, "other")
        self._last_positions: dict[str, CotPosition] = {}
        self._unchecked_uids: list[str] = []  # the remainder of the current pass of `_pop_stale_uids`
        self._get_type_and_force = lru_cache(maxsize=4096)(self._format_type_and_force)

    def update(self, frame: Frame, events: Iterable[CotPosition | CotDeletion], utc: float) -> None:
        """Apply `events`, which arrived in this order, and advance the entities. Call it in every frame.

        `utc` is the real time in seconds since 1970, which `frame.utc` is not while a capture plays.
        """
        positions: dict[str, CotPosition] = {}
        removed_uids = []
        for event in events:
            if isinstance(event, CotPosition) and self._is_overtaken(event):
                frame.stats.count_ignored("overtaken", 1)
            elif isinstance(event, CotDeletion) or event.stale_utc <= utc:
                if self._last_positions.pop(event.uid, None):
                    positions.pop(event.uid, None)
                    removed_uids.append(event.uid)
                elif isinstance(event, CotPosition):
                    age_s = utc - event.stale_utc
                    message = f"the CoT event {event.uid!r} has been stale for {age_s:,.0f} s; compare the clocks"
                    frame.stats.count_rejected("bad_time", message)
            elif event.uid in self._last_positions or len(self._last_positions) < MAX_TRACKS:
                self._last_positions[event.uid] = event
                positions[event.uid] = event
            else:
                frame.stats.count_rejected("entity_limit", f"there are more than {MAX_TRACKS:,} CoT tracks")
        removed_uids += self._pop_stale_uids(utc, math.ceil(_EXPIRY_CHECKS_PER_S / frame.settings.rate))
        if removed_uids:
            self._entity_map.remove_entities(frame, removed_uids)
        if positions:
            self._steer_entities(frame, list(positions.values()))
        self._modeler.process(frame)

    def _is_overtaken(self, position: CotPosition) -> bool:
        previous = self._last_positions.get(position.uid)
        return previous is not None and 0 < previous.utc - position.utc <= _MAX_REORDERING_S

    def _pop_stale_uids(self, utc: float, check_count: int) -> list[str]:
        """Check the next `check_count` tracks, and remove and return the uids of those that are stale at `utc`."""
        positions = self._last_positions
        if not self._unchecked_uids:
            self._unchecked_uids = list(positions)
        checked_uids = self._unchecked_uids[-check_count:]
        del self._unchecked_uids[-check_count:]
        uids = [uid for uid in checked_uids if uid in positions and positions[uid].stale_utc <= utc]
        for uid in uids:
            del positions[uid]
        return uids

    def _format_type_and_force(self, cot_type: str) -> tuple[str, str]:
        entity_type, force = self._perspective.parse_cot_type(cot_type)
        return str(entity_type), str(force)

    def _steer_entities(self, frame: Frame, positions: list[CotPosition]) -> None:
        uids, cot_types, callsigns, _, _, *numbers = zip(*positions, strict=True)
        lat_deg, lon_deg, alt_m, course_deg, speed_mps = np.array(numbers)
        types, forces = zip(*map(self._get_type_and_force, cot_types), strict=True)
        reports = TrackReports.from_columns(lat_deg=lat_deg, id=uids, type=types, force=forces, marking=callsigns)
        # A position counts from its arrival, as on a TAK map, so that a sender's clock error does not displace it.
        fixes = Fixes.from_geodetic(
            frame.now,
            lat_deg,
            lon_deg,
            np.nan_to_num(alt_m - self._modeler.terrain.sea_level(lat_deg, lon_deg)),
            speed_mps=np.where((speed_mps >= _MIN_SPEED_MPS) & ~np.isnan(course_deg), speed_mps, 0.0),
            heading_deg=np.nan_to_num(course_deg),
        )
        fixes.angles_deg[0] = course_deg  # an unknown heading follows from the motion
        is_new = np.array([uid not in self._entity_map.entities for uid in uids])
        rows = self._entity_map.sync_entities(frame, uids, reports, ~np.isnan(alt_m), lambda: fixes)
        if is_new.any():
            frame.world.local.set(rows[is_new], capabilities=GATEWAY_CAPABILITIES)
        is_steered = ~is_new & (rows >= 0)
        if is_steered.any():
            self._modeler.steer_to_fixes(frame, rows[is_steered], fixes.select(is_steered))
