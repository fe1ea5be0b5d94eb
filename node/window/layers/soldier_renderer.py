"""The layer that draws the nearest life forms as articulated figures, and provides their first-person viewpoint."""

from typing import NamedTuple

import numpy as np

from ....components import Frame
from ....protocol.arrays import Floats
from ....protocol.body_motion import FROM_DIS_AXES
from ....protocol.spatial import rotations
from ....protocol.spatial.vectors import norm
from ....systems.soldier.motion_receiver import Bodies, Skeletons, find_life_form_rows
from ....systems.soldier.skeleton import POINT_INDEX
from ..layer import Layer, View
from ..snapshot.column_cache import ColumnCache
from ..view3d.meshes import Mesh
from .soldier_mesh import build_posed_mesh

_MAX_SOLDIERS = 48


class SoldierSnapshot(NamedTuple):
    """The poses of the nearest life forms, and the index in `bodies` of each entity key."""

    bodies: Bodies
    index_by_key: dict[int, int]


class SoldierLayer(Layer[SoldierSnapshot]):
    """Replaces the model and the eye pose of the nearest life forms with those of their skeletons."""

    def __init__(self) -> None:
        self._skeletons = Skeletons()
        self._life_form_rows = ColumnCache(lambda world: list(map(find_life_form_rows, (world.local, world.remote))))
        self._camera_ecef_m: Floats = np.zeros(3)
        self._subject_key: int | None = None

    def start(self, frame: Frame) -> None:
        """Start tracking skeletons."""
        self._skeletons.start(frame)

    def process(self, frame: Frame) -> None:
        """Update the skeletons from the PDUs of `frame`."""
        self._skeletons.process(frame)

    def copy(self, frame: Frame) -> SoldierSnapshot | None:
        """Return the poses of up to `_MAX_SOLDIERS` local and as many remote life forms, or None if there are none."""
        nearest_rows = []
        tables = (frame.world.local, frame.world.remote)
        for table, rows in zip(tables, self._life_form_rows.get_columns(frame), strict=True):
            if len(rows):
                distance_m = norm(table.get_locations(rows) - self._camera_ecef_m[:, None])
                distance_m *= table.get_keys(rows) != self._subject_key  # the subject always counts as nearest
                rows = rows[distance_m.argsort()[:_MAX_SOLDIERS]]
            nearest_rows.append(rows)
        if not any(map(len, nearest_rows)):
            return None
        bodies = self._skeletons.rebuild_rows(*nearest_rows)
        return SoldierSnapshot(bodies, {key: index for index, key in enumerate(bodies.key.tolist())})

    def present(self, view: View, copied: SoldierSnapshot | None) -> None:
        """Record the camera's location and the subject, for the next `copy`."""
        self._camera_ecef_m = view.camera.location_ecef_m
        self._subject_key = view.subject

    def eye(self, key: int, copied: SoldierSnapshot | None) -> tuple[Floats, Floats] | None:
        """Return the location and attitude of the eyes of life form `key`, or None if it is not in `copied`."""
        if not copied or key not in copied.index_by_key:
            return None
        index = copied.index_by_key[key]
        bodies = copied.bodies
        head = rotations.compose(bodies.to_ecef[:, index], bodies.skeleton.attitudes[:, POINT_INDEX["head"], index])
        return bodies.point_ecef_m("eyes")[:, index], rotations.compose(head, FROM_DIS_AXES)

    def model(self, view: View, key: int, copied: SoldierSnapshot | None) -> Mesh | None:
        """Return the posed mesh of life form `key`, without its head in the first-person view."""
        if not copied or key not in copied.index_by_key:
            return None
        row = view.scene.find_row(key)
        if row is None:
            return None
        index = copied.index_by_key[key]
        bodies = copied.bodies
        from_ecef = rotations.invert(view.scene.attitude[:, row])
        to_body = rotations.compose(from_ecef, bodies.to_ecef[:, index])
        waist_m = rotations.rotate(from_ecef, bodies.waist_ecef_m[:, index] - view.scene.location_ecef_m[:, row])
        attitudes, points_m = (field[..., index] for field in bodies.skeleton)
        hidden_bones = []
        if key == view.eyes:
            hidden_bones.append("head")
        if not bodies.armed[index]:
            hidden_bones.append("weapon")
        body_points_m = rotations.rotate(to_body, points_m) + waist_m[:, None]
        return build_posed_mesh(rotations.compose(to_body, attitudes), body_points_m, tuple(hidden_bones))
