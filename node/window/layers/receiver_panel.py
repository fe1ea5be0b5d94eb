"""A panel that shows an entity as a second node receives it."""

from typing import NamedTuple

import numpy as np
from pygame import Rect

from ....components import Entity, Frame, State
from ....protocol.arrays import Floats
from ....protocol.spatial import rotations, wgs84
from ....protocol.spatial.vectors import norm
from ...node import Node
from ..drawing import theme
from ..drawing.surface_cache import SurfaceCache
from ..layer import Layer, View
from ..view3d.camera import Camera
from ..view3d.loading import draw_plain_landscape
from ..view3d.mesh_renderer import MeshRenderer, transform_instances
from ..view3d.models import get_model

_IMAGE_HEIGHT = 124
_ROW_HEIGHT = 17
_HEIGHT = 40 + _IMAGE_HEIGHT + 4 * _ROW_HEIGHT + 8
_REDRAW_HZ = 30
_CAMERA_DISTANCE_RADII = 1.55
_CAMERA_DOWN_DEG = 12


class ReceivedPose(NamedTuple):
    """The receiver's copy of the entity, its distance from the true location, and the receiver's counts."""

    location_ecef_m: Floats
    attitude: Floats
    local_angles_deg: tuple[float, float, float]
    alt_msl_m: float
    error_m: float
    pdu_count: int
    frame_count: int


class ReceiverPanel(Layer[ReceivedPose]):
    """Draws the copy of the local `entity` in the world of `receiver`, which must be stepped in this node's thread."""

    def __init__(self, entity: Entity, receiver: Node) -> None:
        self._entity = entity
        self._key = entity.key
        self._receiver = receiver
        self._cache = SurfaceCache()

    def copy(self, frame: Frame) -> ReceivedPose | None:
        """Return the received pose, or None if either node lacks the entity."""
        remote_entity = self._receiver.world.find_entity(self._key)
        if not (remote_entity and self._entity.alive):
            return None
        state = remote_entity[State]
        location_ecef_m = np.array(state.location_ecef_m)
        stats = self._receiver.frame.stats
        return ReceivedPose(
            location_ecef_m,
            rotations.from_euler(np.array(state.orientation_ecef_rad)),
            (state.heading_deg, state.pitch_deg, state.roll_deg),
            state.alt_msl_m,
            float(norm(location_ecef_m - self._entity[State].location_ecef_m)),
            stats.pdus_in,
            stats.frames,
        )

    def present(self, view: View, copied: ReceivedPose | None) -> None:
        """Draw the panel."""
        row = view.scene.find_row(self._key)
        if view.panels is None or row is None:
            return
        rect = view.panels.allocate_rect(_HEIGHT)
        view.canvas.draw_panel(rect, "The receiver, a second node")
        content_rect = Rect(rect.left + 12, rect.top + 32, rect.width - 24, rect.height - 38)
        if copied is None:
            view.canvas.draw_text("Nothing received", content_rect.center, theme.TEXT_DIM, 13, "center")
            return

        def paint() -> None:
            _draw_model(view, Rect(content_rect.topleft, (content_rect.width, _IMAGE_HEIGHT)), copied, row)
            _draw_readings(view, content_rect, copied)

        self._cache.draw(view.canvas, content_rect, (int(view.scene.now * _REDRAW_HZ), view.units), paint)


def _draw_model(view: View, rect: Rect, pose: ReceivedPose, row: int) -> None:
    """Draw the model of scene row `row` at `pose`, from behind."""
    mesh = get_model(view.type_code.item(row))
    lat_deg, lon_deg, _ = wgs84.ecef_to_geodetic(pose.location_ecef_m)
    ned_frame = wgs84.compute_ned_frame(lat_deg, lon_deg)
    axes = rotations.to_matrices(wgs84.compute_attitude(ned_frame, pose.local_angles_deg[0], -_CAMERA_DOWN_DEG, 0))
    camera = Camera(pose.location_ecef_m - axes[:, 0] * _CAMERA_DISTANCE_RADII * mesh.radius_m, axes, rect)
    mesh_renderer = MeshRenderer(camera, pose.alt_msl_m)
    transforms = mesh_renderer.build_transforms(
        camera.to_camera_frame(pose.location_ecef_m[:, None]), rotations.to_matrices(pose.attitude)[None]
    )
    force_colour = np.reshape(theme.FORCE_COLOURS[theme.AFFILIATION_BY_FORCE[view.scene.force[row]]], (3, 1))
    colours = np.where(mesh.force_colour_mask, force_colour, mesh.colours)
    mesh_renderer.add_faces(transform_instances(mesh, transforms), colours)
    with view.canvas.clip_to(rect):
        draw_plain_landscape(view.canvas, camera, pose.alt_msl_m)
        mesh_renderer.draw_faces(view.canvas)


def _draw_readings(view: View, rect: Rect, pose: ReceivedPose) -> None:
    heading_deg, _, roll_deg = pose.local_angles_deg
    readings = {
        "Heading, bank": f"{round(heading_deg) % 360:03}°, {roll_deg:z.0f}°",
        "Altitude": f"{view.units.format_altitude(pose.alt_msl_m)} MSL",
        "Position error": view.units.format_distance(pose.error_m, decimals=3),
        "PDUs received": f"{pose.pdu_count:,} in {pose.frame_count:,} frames",
    }
    for index, (name, text) in enumerate(readings.items()):
        y = rect.top + _IMAGE_HEIGHT + 15 + _ROW_HEIGHT * index
        view.canvas.draw_text(name, (rect.left, y), theme.TEXT_DIM, 11)
        view.canvas.draw_text(text, (rect.right, y), theme.TEXT, 11, "midright")
