"""Which entities are frozen, and by which Stop: the orders in force, compared with the entities' frozen bits."""

from typing import NamedTuple

import numpy as np

from ....protocol.appearance import FROZEN
from ....systems.exercise.management.addressing import addresses_everyone
from ..snapshot.freeze_orders import FreezeOrder
from ..snapshot.scene import Scene

MAX_NAMES = 3
EMPTY_STOP_DURATION_S = 60.0  # how long a Stop to a part of the exercise is listed if that part has no entities


class StopStatus(NamedTuple):
    """A Stop in force, with the counts of the entities that it applies to and of those among them that are frozen."""

    order: FreezeOrder
    entity_count: int
    frozen_count: int
    releases: tuple[FreezeOrder, ...]  # the later Starts to a part of its scope


class FreezeStatus(NamedTuple):
    """The frozen entities of a scene. An unexplained one has its frozen bit set, but is under no known Stop."""

    stops: tuple[StopStatus, ...] = ()  # the widest first, and then the latest
    unexplained_count: int = 0
    unexplained_names: tuple[str, ...] = ()  # the first `MAX_NAMES`
    is_all_frozen: bool = False  # every entity, or every local one

    @property
    def is_exercise_stopped(self) -> bool:
        """Whether a Stop to everyone is in force, with no part released."""
        return any(addresses_everyone(stop.order.receiving_id) and not stop.releases for stop in self.stops)


def _is_obsolete(stop: StopStatus, utc_s: float) -> bool:
    has_subject = stop.entity_count or addresses_everyone(stop.order.receiving_id)
    return not has_subject and utc_s > stop.order.utc + EMPTY_STOP_DURATION_S


def compute_freeze_status(scene: Scene) -> FreezeStatus:
    """Return the status of `scene`. This takes a pass over all entities for each order."""
    orders = scene.management.orders
    frozen_mask = scene.appearance & FROZEN != 0
    if not (orders or frozen_mask.any()):
        return FreezeStatus()
    unexplained_mask = frozen_mask.copy()
    released_mask = np.zeros(len(scene), bool)
    stops = []
    for index, order in reversed(list(enumerate(orders))):
        addressed_mask = order.scope.match_keys(scene.key)
        if order in scene.management.local_orders:
            addressed_mask[: scene.local_count] = True
        if order.is_stop:
            stopped_mask = addressed_mask & ~released_mask
            unexplained_mask &= ~stopped_mask
            releases = tuple(
                later for later in orders[index:] if not later.is_stop and later.scope.overlaps(order.scope)
            )
            frozen_count = int(np.count_nonzero(stopped_mask & frozen_mask))
            stops.append(StopStatus(order, int(np.count_nonzero(stopped_mask)), frozen_count, releases))
        else:
            released_mask |= addressed_mask
    stops = [stop for stop in stops if not _is_obsolete(stop, scene.utc)]
    unexplained_rows = unexplained_mask.nonzero()[0]
    own_frozen_mask = frozen_mask[: scene.local_count or None]
    return FreezeStatus(
        tuple(sorted(stops, key=lambda stop: stop.order.scope.mask.bit_count())),
        len(unexplained_rows),
        tuple(map(scene.get_name, unexplained_rows[:MAX_NAMES].tolist())),
        bool(len(scene) and own_frozen_mask.all()),
    )
