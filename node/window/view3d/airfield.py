"""The airfield at which a flight starts. It is only scenery: the aircraft can land anywhere."""

from functools import reduce
from operator import add

import numpy as np

from ....protocol.arrays import Array, Floats
from ....protocol.spatial import rotations, wgs84
from ..snapshot.scene import Scene
from .meshes import Mesh, Rgb, build_box, build_prism, build_quads, build_shed

RUNWAY_LENGTH_M = 1500.0
RUNWAY_HALF_WIDTH_M = 15.0
START_OFFSET_M = 60.0
_AIRBORNE_START_OFFSET_M = 1400.0
_GRASS = (96, 130, 68)
_ASPHALT = (66, 69, 74)
_CONCRETE = (128, 130, 128)
_MARKING_COLOUR = (226, 228, 226)
# A seven-segment digit: each segment's (start, end) along and across the runway, and the segments of each digit.
_DIGIT_SEGMENTS = (
    *(((8, 9), (0, 3)), ((4, 9), (2.3, 3)), ((0, 5), (2.3, 3)), ((0, 1), (0, 3))),
    *(((0, 5), (0, 0.7)), ((4, 9), (0, 0.7)), ((4, 5), (0, 3))),
)
_SEGMENTS_BY_DIGIT = ("012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356")

_GroundRect = tuple[tuple[float, float], tuple[float, float], Rgb]


class Airfield:
    """A runway with markings and buildings, aligned with the aircraft in `row`, which is `height_m` above the ground.

    Its `axes` are the body axes of an aircraft lined up on the runway.
    """

    def __init__(self, scene: Scene, row: int, height_m: float) -> None:
        pose = scene.get_pose(np.array([row]))
        lat_deg, lon_deg, alt_m = pose.geodetic[:, 0]
        heading_deg = pose.heading_deg.item()
        self.axes = rotations.to_matrices(wgs84.compute_attitude(pose.ned_frame[:, 0], heading_deg, 0, 0))
        self.origin_ecef_m = wgs84.geodetic_to_ecef(lat_deg, lon_deg, alt_m - height_m)
        if height_m > 1:
            self.origin_ecef_m += self.axes[:, 0] * _AIRBORNE_START_OFFSET_M
        patches = _build_paving() + _build_markings(heading_deg)
        corners = [[(x0, y0, 0), (x0, y1, 0), (x1, y1, 0), (x1, y0, 0)] for (x0, x1), (y0, y1), _ in patches]
        self.ground_mesh = build_quads(corners, [colour for *_, colour in patches])
        self.building_mesh = _build_buildings()
        along_m = np.linspace(-START_OFFSET_M, RUNWAY_LENGTH_M, 7)
        self.land_points_ecef_m = self.origin_ecef_m[:, None] + np.outer(self.axes[:, 0], along_m)
        """Points along the runway, with shape (3, n), around which the ground is land whatever the base map says."""

    def contains_points(self, points_ecef_m: Floats) -> Array:
        """Return a mask of the `points_ecef_m` (3, n) that are on the airfield or under its approaches."""
        along, across, _ = self.axes.T @ (points_ecef_m - self.origin_ecef_m[:, None])
        return np.asarray((np.abs(along - RUNWAY_LENGTH_M / 2) < RUNWAY_LENGTH_M) & (np.abs(across - 50) < 150))

    def get_runway_corners_ecef_m(self) -> Floats:
        """Return the runway's corners, with shape (3, 4)."""
        along = (-START_OFFSET_M, RUNWAY_LENGTH_M - START_OFFSET_M)
        across = (-RUNWAY_HALF_WIDTH_M, RUNWAY_HALF_WIDTH_M)
        corners = np.array([np.repeat(along, 2), (*across, *across[::-1]), np.zeros(4)])
        return np.asarray(self.axes @ corners + self.origin_ecef_m[:, None])


def _build_paving() -> list[_GroundRect]:
    start = -START_OFFSET_M
    end = RUNWAY_LENGTH_M - START_OFFSET_M
    grass: list[_GroundRect] = [
        ((x, x + 60), (-90, 190), (101, 135, 71) if index % 2 else _GRASS)
        for index, x in enumerate(range(int(start) - 120, int(end) + 120, 60))
    ]
    taxiways: list[_GroundRect] = [((x - 7, x + 7), (0, 70), _CONCRETE) for x in (start + 7, 420, 900, end - 7)]
    apron: list[_GroundRect] = [((start, end), (62, 76), _CONCRETE), ((170, 470), (76, 130), _CONCRETE)]
    runway: list[_GroundRect] = [
        ((x, x + 50), (-RUNWAY_HALF_WIDTH_M, RUNWAY_HALF_WIDTH_M), (70, 73, 78) if index % 2 else _ASPHALT)
        for index, x in enumerate(range(int(start), int(end), 50))
    ]
    return grass + taxiways + apron + runway


def _build_end_markings(heading_deg: float) -> list[tuple[tuple[float, float], tuple[float, float]]]:
    """Return the threshold bars, aiming points and number of one runway end, in metres along and across from it."""
    rects: list[tuple[tuple[float, float], tuple[float, float]]] = []
    rects += [((6, 36), (y - 0.8, y + 0.8)) for y in (-12, -9, -6, -3, 3, 6, 9, 12)]
    rects += [((x, x + length), (y - 1.6, y + 1.6)) for x, length in ((190, 22), (300, 45)) for y in (-8, 8)]
    runway_number = f"{(round(heading_deg / 10) - 1) % 36 + 1:02}"
    for left, digit in zip((-4, 1), runway_number, strict=True):
        for segment_index in _SEGMENTS_BY_DIGIT[int(digit)]:
            (x0, x1), (y0, y1) = _DIGIT_SEGMENTS[int(segment_index)]
            rects.append(((76 + 2 * x0, 76 + 2 * x1), (left + y0, left + y1)))
    return rects


def _build_markings(heading_deg: float) -> list[_GroundRect]:
    rects = _build_end_markings(heading_deg)
    for (x0, x1), (y0, y1) in _build_end_markings(heading_deg + 180):
        rects.append(((RUNWAY_LENGTH_M - x1, RUNWAY_LENGTH_M - x0), (-y1, -y0)))
    rects += [((x, x + 28), (-0.35, 0.35)) for x in range(110, int(RUNWAY_LENGTH_M) - 120, 50)]  # the centre line
    rects += [((x, x + 100), (y - 0.25, y + 0.25)) for x in range(0, int(RUNWAY_LENGTH_M), 100) for y in (-14.2, 14.2)]
    return [((x0 - START_OFFSET_M, x1 - START_OFFSET_M), across, _MARKING_COLOUR) for (x0, x1), across in rects]


def _build_buildings() -> Mesh:
    hangar = build_shed(40, 28, 7, (206, 208, 204), (150, 74, 62))
    tower = build_box((-3, 3), (-3, 3), (-18, 0), (222, 218, 206))
    tower += build_box((-5, 5), (-5, 5), (-22.6, -22), (200, 200, 200))
    tower += build_prism([(4.2, 3.6, -22, -18), (-4.2, 3.6, -22, -18)], (44, 78, 104), taper=1.25)
    return reduce(add, (hangar.translate(x, 148) for x in (215, 275, 335)), tower.translate(430, 142))
