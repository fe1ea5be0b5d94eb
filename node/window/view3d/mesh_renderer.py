"""Mesh rendering: collects faces, lights them, applies haze, and fills them from back to front."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ....protocol import ArticulatedPart, VariableParameter
from ....protocol.arrays import Floats
from ....protocol.constants import GUN_ELEVATION, TURRET_AZIMUTH
from ....protocol.spatial import rotations
from ....protocol.spatial.vectors import dot, norm
from ..drawing.canvas import Canvas
from .atmosphere import HAZE_COLOUR, compute_haze_fraction
from .camera import NEAR_PLANE_M, Camera
from .meshes import GUN, ROTOR, TURRET, Mesh, compute_normals
from .volumes import VolumeInstance

_MAX_FACES = 1100
_MIN_FACE_AREA = 0.25  # square points
_MIN_GROUND_FACE_WIDTH = 3.0  # points: the side of a square of the same area, seen from above
_ROTOR_RADPS = 11.0
_SHADOW_COLOUR = np.array([[34.0], [46], [38]])
_Batch = tuple[Floats, Floats, Floats]  # faces, colours and distances, in drawing order


def apply_articulation(mesh: Mesh, parts: Sequence[VariableParameter], now: float) -> Mesh:
    """Return `mesh` with its turret and gun at the angles in `parts`, and its rotor at its angle at time `now`."""
    values = {
        part.parameter_type: part.value
        for part in parts
        if isinstance(part, ArticulatedPart) and math.isfinite(part.value)
    }
    azimuth = values.get(TURRET_AZIMUTH, 0)
    faces = mesh.faces.copy()
    for moving_parts, yaw, pitch, pivot in (
        ((GUN,), 0, values.get(GUN_ELEVATION, 0), np.array(mesh.trunnion)[:, None, None]),
        ((GUN, TURRET), azimuth, 0, 0),
        ((ROTOR,), now * _ROTOR_RADPS, 0, 0),
    ):
        if not (yaw or pitch):
            continue
        indices = (mesh.parts[:, None] == moving_parts).nonzero()[0]
        if len(indices):
            rotation = rotations.to_matrices(rotations.from_euler(np.array([yaw, pitch, 0.0])))
            faces[..., indices] = np.einsum("ij,jkn->ikn", rotation, faces.take(indices, axis=2) - pivot) + pivot
    return replace(mesh, faces=faces)


def transform_instances(mesh: Mesh, transforms: Floats) -> Floats:
    """Return the camera-frame faces (3, 4, n) of one instance of `mesh` for each of `transforms` (3, k, 4)."""
    return (transforms[:, None] @ mesh.homogeneous_corners).reshape(3, 4, -1)


class MeshRenderer:
    """Draws one frame's faces with the painter's algorithm. `height_m` is the camera's height above the ground."""

    def __init__(self, camera: Camera, height_m: float) -> None:
        self._camera = camera
        self._height_m = height_m
        self._faces: list[Floats] = []
        self._colours: list[Floats] = []
        self._ground_batches: list[_Batch] = []

    def build_transforms(self, origins: Floats, body_to_ecef: Floats) -> Floats:
        """Return the (3, k, 4) transforms of k bodies, from camera-frame `origins` (3, k) and rotations (k, 3, 3)."""
        rotation_matrices = (self._camera.axes @ body_to_ecef).swapaxes(0, 1)
        return np.concatenate([rotation_matrices, origins[..., None]], axis=2, dtype=np.float32)

    def add_faces(self, faces: Floats, colours: Floats) -> None:
        """Queue camera-frame `faces` (3, 4, n) with `colours` (3, n), to be sorted by depth and lit."""
        self._faces.append(faces)
        self._colours.append(colours)

    def add_ground_faces(self, faces: Floats, colours: Floats) -> None:
        """Queue faces that lie on the ground. They are drawn first, unlit and in the order given."""
        distance_m = norm(faces[:, 0] + faces[:, 2]) / 2
        width_m = np.sqrt(norm(compute_normals(faces)) / 2)
        keep_mask = width_m * self._camera.focal_length > _MIN_GROUND_FACE_WIDTH * distance_m
        self._ground_batches.append((faces[..., keep_mask], colours[:, keep_mask], distance_m[keep_mask]))

    def cast_shadow(self, faces: Floats, ground_alt_m: float) -> None:
        """Queue the shadow of `faces`, cast straight down to show an aircraft's position over the runway."""
        camera = self._camera
        up = camera.axes @ camera.level[2]
        upward_area = up @ compute_normals(faces)
        upward_faces = faces[..., upward_area > 0.01 * upward_area.max(initial=0)]
        heights_m = np.tensordot(up, upward_faces, 1) + (camera.alt_m - ground_alt_m)
        self.add_ground_faces(
            upward_faces - up[:, None, None] * heights_m, _SHADOW_COLOUR.repeat(upward_faces.shape[2], axis=1)
        )

    def draw_faces(self, canvas: Canvas, volumes: Sequence[VolumeInstance] = ()) -> None:
        """Draw all queued faces, and each of `volumes`, which are farthest first, over the faces that are behind it."""
        batches = self._ground_batches
        faces, colours, distance_m = self._sort_and_shade()
        start = 0
        for volume in volumes:
            end = int(np.count_nonzero(distance_m > volume.distance_m))
            self._fill_batches(
                canvas, [*batches, (faces[..., start:end], colours[:, start:end], distance_m[start:end])]
            )
            volume.draw(canvas)
            batches = []
            start = end
        self._fill_batches(canvas, [*batches, (faces[..., start:], colours[:, start:], distance_m[start:])])

    def _fill_batches(self, canvas: Canvas, batches: list[_Batch]) -> None:
        faces, colours, distance_m = (np.concatenate(arrays, axis=-1) for arrays in zip(*batches, strict=True))
        if len(distance_m):
            haze_fraction = compute_haze_fraction(distance_m, self._height_m)
            hazed_colours = colours + (0.85 * HAZE_COLOUR[:, None] - colours) * haze_fraction
            group_starts = list(accumulate(len(distances) for *_, distances in batches[:-1]))
            self._camera.fill_faces(canvas, faces, hazed_colours, group_starts)

    def _sort_and_shade(self) -> _Batch:
        if not self._faces:
            return np.zeros((3, 4, 0), np.float32), np.zeros((3, 0)), np.zeros(0, np.float32)
        camera = self._camera
        faces = np.concatenate(self._faces, axis=2)
        normals = compute_normals(faces)
        centres = (faces[:, 0] + faces[:, 2]) / 2
        distance_m = norm(centres) + NEAR_PLANE_M
        area = -dot(normals, centres) * (camera.focal_length**2 / 2) / distance_m**3
        indices = (area > _MIN_FACE_AREA).nonzero()[0]
        if len(indices) > _MAX_FACES:
            indices = indices[area[indices].argpartition(-_MAX_FACES)[-_MAX_FACES:]]
        indices = indices[(-distance_m[indices]).argsort()]
        normals = normals.take(indices, axis=1)
        illumination = camera.sun_direction @ normals / norm(normals)
        colours = np.concatenate(self._colours, axis=1).take(indices, axis=1)
        colours = colours * (0.72 + 0.2 * illumination + 0.17 * np.maximum(illumination, 0))
        return faces.take(indices, axis=2), colours, distance_m[indices]
