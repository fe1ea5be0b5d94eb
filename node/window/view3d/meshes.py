"""Meshes of planar quadrilaterals, and the primitive solids from which models are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ....protocol.arrays import Array, Floats
from ....protocol.spatial.vectors import cross, dot, norm

Rgb = tuple[int, int, int]
HULL, TURRET, GUN, ROTOR = range(4)
_LOW_DETAIL_FACE_COUNT = 24
STEEL = (112, 121, 131)
OLIVE = (104, 114, 76)
FORCE_COLOUR_KEY = (255, 0, 255)
"""A placeholder colour, which is replaced by that of the entity's force."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """A model in metres, in body axes: x forward, y right, z down. A triangle repeats a corner. `+` joins meshes."""

    faces: Floats
    """Shape (3, 4, n). Seen from outside, the corners are in anticlockwise order."""
    colours: Floats
    """RGB, with shape (3, n)."""
    parts: Array
    """The part of each face. `TURRET` and `ROTOR` rotate about the z axis, and `GUN` also elevates about `trunnion`."""
    trunnion: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def __add__(self, other: Mesh) -> Mesh:
        pairs = ((self.faces, other.faces), (self.colours, other.colours), (self.parts, other.parts))
        faces, colours, parts = (np.concatenate(pair, axis=-1) for pair in pairs)
        return Mesh(faces, colours, parts, max(self.trunnion, other.trunnion, key=any))

    @cached_property
    def radius_m(self) -> float:
        """The radius of the bounding sphere about the origin."""
        return float(norm(self.faces).max(initial=0))

    @cached_property
    def height_m(self) -> float:
        """The height of the highest corner above the origin."""
        return float(-self.faces[2].min(initial=0))

    @cached_property
    def force_colour_mask(self) -> Array:
        """A mask of the faces that take the force's colour."""
        mask: Array = (self.colours.T == FORCE_COLOUR_KEY).all(axis=1)
        return mask

    @cached_property
    def homogeneous_corners(self) -> Floats:
        """The x, y, z and 1 of each corner, with shape (4, 4, n), so that one product rotates and translates them."""
        return np.concatenate([self.faces, np.ones_like(self.faces[:1])]).swapaxes(0, 1).astype(np.float32, "C")

    @cached_property
    def colour_weights(self) -> Floats:
        """The fixed colour of each face and its weight of the force's colour, with shape (3, 2, n)."""
        weights = np.empty((3, 2, len(self.parts)))
        weights[:, 0] = self.colours * ~self.force_colour_mask
        weights[:, 1] = self.force_colour_mask
        return weights

    @cached_property
    def has_moving_parts(self) -> bool:
        """Whether any face belongs to a turret, gun or rotor."""
        return bool(self.parts.any())

    @cached_property
    def low_detail(self) -> Mesh:
        """A mesh of only the largest faces, for drawing at a distance."""
        return self.select_faces((-norm(compute_normals(self.faces))).argsort(kind="stable")[:_LOW_DETAIL_FACE_COUNT])

    @cached_property
    def is_flat(self) -> bool:
        """Whether every face is at z = 0, as those of a runway or an oil slick are."""
        return not self.faces[2].any()

    def select_faces(self, selection: Array) -> Mesh:
        """Return a mesh of the faces in `selection`, which is a mask or an array of indices."""
        return Mesh(self.faces[..., selection], self.colours[:, selection], self.parts[selection])

    def with_mirror_image(self) -> Mesh:
        """Return this mesh joined with its reflection in the x-z plane."""
        return self + replace(self, faces=self.faces[:, ::-1] * np.reshape([1, -1, 1], (3, 1, 1)))

    def translate(self, x: float = 0, y: float = 0, z: float = 0, *, scale: float = 1) -> Mesh:
        """Return a copy that is scaled by `scale` about the origin, and then translated."""
        return replace(self, faces=self.faces * scale + np.reshape([x, y, z], (3, 1, 1)))

    def as_part(self, part: int, trunnion: tuple[float, float, float] = (0.0, 0.0, 0.0)) -> Mesh:
        """Return a copy whose faces all belong to `part`: `HULL`, `TURRET`, `GUN` or `ROTOR`."""
        return replace(self, parts=np.full_like(self.parts, part), trunnion=trunnion)


MeshFactory = Callable[[], Mesh]


def compute_normals(faces: Floats) -> Floats:
    """Return the outward normals (3, n) of `faces`. The length of each is twice the face's area."""
    return cross(faces[:, 2] - faces[:, 0], faces[:, 3] - faces[:, 1])


def build_quads(quadrilaterals: ArrayLike, colour: ArrayLike) -> Mesh:
    """Build a mesh from `quadrilaterals` (n, 4, 3), with one RGB `colour` for all or one for each."""
    faces = np.array(quadrilaterals, np.float64).T
    colours = np.broadcast_to(np.asarray(colour, np.float64), (faces.shape[2], 3)).T
    return Mesh(faces, colours, np.full(faces.shape[2], HULL))


def build_loft(rings: ArrayLike, colour: Rgb) -> Mesh:
    """Build a closed surface through `rings`, which all have the same even number of corners."""
    ring_corners = np.array(rings, np.float64)
    corner_count = ring_corners.shape[1]
    faces = []
    interior_points = []
    for a, b in pairwise(ring_corners):
        faces += [(a[i - 1], a[i], b[i], b[i - 1]) for i in range(corner_count)]
        interior_points += [(a + b).mean(axis=0) / 2] * corner_count
    for end, neighbour in ((ring_corners[0], ring_corners[1]), (ring_corners[-1], ring_corners[-2])):
        faces += [(end[i], end[i + 1], end[-2 - i], end[-1 - i]) for i in range(corner_count // 2 - 1)]
        interior_points += [neighbour.mean(axis=0)] * (corner_count // 2 - 1)
    corners = np.array(faces).T
    normals = compute_normals(corners)
    inverted = dot(normals, corners.mean(axis=1) - np.array(interior_points).T) < 0
    return build_quads(np.where(inverted, corners[:, ::-1], corners)[..., norm(normals) > 1e-9].T, colour)


def build_prism(sections: Sequence[tuple[float, float, float, float]], colour: Rgb, *, taper: float = 1) -> Mesh:
    """Build a solid along x, through `sections` of (x, half width, top, bottom). `taper` scales the top's width."""
    return build_loft(
        [
            [(x, -w * taper, top), (x, w * taper, top), (x, w, bottom), (x, -w, bottom)]
            for x, w, top, bottom in sections
        ],
        colour,
    )


def build_tube(sections: Sequence[tuple[float, float, float, float]], colour: Rgb, sides: int = 6) -> Mesh:
    """Build a solid like `build_prism`, but with a rounded cross-section of `sides` corners."""
    angles = np.arange(sides) * (2 * np.pi / sides)
    unit_ring = list(zip(np.cos(angles), np.sin(angles) / np.sin(angles).max(), strict=True))
    return build_loft(
        [[(x, w * c, (top + bottom + (bottom - top) * s) / 2) for c, s in unit_ring] for x, w, top, bottom in sections],
        colour,
    )


def build_box(x: tuple[float, float], y: tuple[float, float], z: tuple[float, float], colour: Rgb) -> Mesh:
    """Build an axis-aligned box from its (minimum, maximum) on each axis."""
    return build_prism([(end, (y[1] - y[0]) / 2, *z) for end in x], colour).translate(y=sum(y) / 2)


def build_shed(length: float, width: float, eaves: float, walls: Rgb, roof: Rgb) -> Mesh:
    """Build a building with a gabled roof. `eaves` is the walls' height, and `walls` and `roof` are colours."""
    half = [(width / 2, 0), (width / 2, -eaves), (0, -eaves - width / 6)]
    gable = [*half, *((-y, z) for y, z in reversed(half))]
    mesh = build_loft([[(x, y, z) for y, z in gable] for x in (-length / 2, length / 2)], walls)
    return replace(
        mesh, colours=np.where(compute_normals(mesh.faces)[2] < -1e-6, np.reshape(roof, (3, 1)), mesh.colours)
    )


def build_wing(stations: Sequence[tuple[float, float, float, float]], colour: Rgb) -> Mesh:
    """Build a two-sided surface through `stations` of (y, z, leading x, trailing x)."""
    chords = [((leading, y, z), (trailing, y, z)) for y, z, leading, trailing in stations]
    sides = [(*inner, *outer[::-1]) for inner, outer in pairwise(chords)]
    return build_quads([*sides, *(side[::-1] for side in sides)], colour)


def build_strut(
    start: ArrayLike, end: ArrayLike, radius_m: float, colour: Rgb, end_radius_m: float | None = None
) -> Mesh:
    """Build a square bar from `start` to `end`, which tapers to `end_radius_m` if that is given."""
    a = np.asarray(start, np.float64)
    b = np.asarray(end, np.float64)
    along = (b - a) / (norm(b - a) + 1e-12)
    side = cross(along, np.eye(3)[np.abs(along).argmin()])
    side /= norm(side) + 1e-12
    up = cross(along, side)
    ring = np.array([side + up, side - up, -side - up, up - side])
    return build_loft([a + ring * radius_m, b + ring * (radius_m if end_radius_m is None else end_radius_m)], colour)
