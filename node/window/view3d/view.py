"""The perspective view: draws the scenery, models, effects and labels that a camera sees."""

from collections import defaultdict
from functools import partial
from itertools import compress, islice

import numpy as np
from pygame import Rect

from ....components.exercise import Damage, extract_damage_bits
from ....components.transforms import extract_kind
from ....protocol.arrays import Array, Floats, Rows, find_smallest_indices
from ....protocol.constants import CULTURAL_FEATURE, ENVIRONMENTAL
from ....protocol.spatial import rotations, simnet
from ....protocol.spatial.vectors import dot, norm
from ..basemap import BaseMap
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.labels import LabelLayout
from ..drawing.point_sprites import draw_point_sprites
from ..layer import LayerDispatcher, View
from ..maps.marker_labels import get_label_text
from ..workers import Worker
from . import effects
from .airfield import Airfield
from .camera import NEAR_PLANE_M, Camera
from .earth import is_behind_earth
from .ground import find_surface_anchors
from .landscape import Landscape
from .loading import LandscapeLoader, draw_loading_notice, draw_plain_landscape
from .mesh_renderer import MeshRenderer, apply_articulation, transform_instances
from .meshes import Mesh
from .models import build_cowling, build_light_aircraft, build_tree, get_destroyed_model, get_model
from .terrain_raycaster import TerrainRaycaster
from .viewpoint import compute_eye_height_m
from .volumes import VolumeInstance, get_volume

_DENSE_ENTITY_COUNT = 100  # with more visible entities than this, the scenery's detail is reduced to save time
_MAX_MODELS = 256
_MAX_ARTICULATED = 16
_MAX_SHADOWS = 5
_MAX_LABELS = 8
_MAX_VOLUMES = 24
_MAX_VOLUME_SCREENS = 3  # the total area of the volumes' bounding rectangles
_MIN_OCCLUSION_HEIGHT_M = 30_000.0
_MAX_MODEL_RADIUS_M = 160.0
_MAX_SHADOW_HEIGHT_M = 120.0
_AIRFIELD_RANGE_M = 40_000.0
_MIN_DOT_DISTANCE_M = 20.0
_MIN_MODEL_RADIUS = 1.0  # points
_MIN_DETAIL_RADIUS = 9.0  # points
_FORCE_COLOURS = np.array(theme.FORCE_COLOURS, np.float64).T
_BRIGHTNESS_BY_DAMAGE = np.array([1, 0.85, 0.62, 0.38])


class PerspectiveView:
    """Draws the cockpit, chase and free views. `raycaster` is None if the ground is flat."""

    def __init__(self, layers: LayerDispatcher, raycaster: TerrainRaycaster | None, base_map: BaseMap) -> None:
        self.visible_keys: list[int] = []
        self.articulated_keys: list[int] = []
        self._layers = layers
        self._landscape = Landscape(raycaster, base_map.is_sea)
        self._loader: LandscapeLoader | None = None
        self._raycaster = raycaster
        self._rows = np.zeros(0, np.intp)
        self._screen_points = np.zeros((0, 2))

    def enable_background_loading(self, worker: Worker) -> None:
        """Make `draw` leave loading the scenery to `worker`, and show a notice while it has none to draw."""
        self._loader = LandscapeLoader(self._landscape, worker)

    def draw(
        self,
        view: View,
        ground_alt_m: float,
        airfield: Airfield | None,
        *,
        show_labels: bool,
        reserved_rects: list[Rect],
    ) -> None:
        """Draw `view`, and update the visible keys and pick targets. Labels avoid the instruments' `reserved_rects`."""
        canvas = view.canvas
        camera = view.camera
        scene = view.scene
        height_m = camera.alt_m - ground_alt_m
        points = camera.to_camera_frame(scene.location_ecef_m)
        rows = _find_visible_rows(view, points, height_m)
        visible_points = points.take(rows, axis=1)
        nearest = rows[find_smallest_indices(dot(visible_points, visible_points), _MAX_MODELS)]
        self.visible_keys = scene.key[nearest].tolist()
        is_loaded = not self._loader or self._loader.poll(camera, height_m)
        if is_loaded:
            self._draw_scenery(view, height_m, airfield)
        else:
            draw_plain_landscape(canvas, camera, height_m)
        _draw_dots(view, rows, visible_points)
        mesh_renderer = MeshRenderer(camera, height_m)
        self._add_models(view, mesh_renderer, nearest[scene.detailed_mask[nearest]], points, ground_alt_m)
        mesh_renderer.draw_faces(canvas, _select_volumes(view, nearest, points, height_m))
        effects.draw_effects(view, nearest, partial(self._is_over_sea, camera))
        self._layers.call_all(scene, "draw_3d", view, camera)

        self._rows = nearest[camera.is_in_frustum(points[:, nearest]) & (scene.key[nearest] != view.subject)]
        self._screen_points = camera.to_screen(points[:, self._rows])
        if show_labels:
            self._draw_labels(view, norm(points[:, self._rows]), reserved_rects)
        if not is_loaded:
            draw_loading_notice(canvas, camera.rect)

    def get_pick_targets(self) -> tuple[Rows, Floats]:
        """Return the scene rows that a click can select, and their screen positions (n, 2)."""
        return self._rows, self._screen_points

    def _is_over_sea(self, camera: Camera, points_ecef_m: Floats) -> Array:
        """Return a mask of the `points_ecef_m` (3, n) under which the last frame's ground is water."""
        if (self._loader and self._loader.is_running) or not points_ecef_m.size:
            return np.zeros(points_ecef_m.shape[1], bool)
        return self._landscape.sample_sea(camera, points_ecef_m) > 0.5

    def _draw_scenery(self, view: View, height_m: float, airfield: Airfield | None) -> None:
        """Draw the landscape, airfield and trees, seen from `height_m` above the ground.

        They are not part of the exercise, so entities are drawn over them.
        """
        canvas = view.canvas
        camera = view.camera
        is_dense = len(self.visible_keys) > _DENSE_ENTITY_COUNT
        anchors = find_surface_anchors(view.scene.location_ecef_m, view.type_code, camera.location_ecef_m)
        if airfield:
            anchors = anchors.add_land(airfield.land_points_ecef_m)
        self._landscape.draw(canvas, camera, height_m, anchors, reduce_detail=is_dense)
        if self._raycaster:  # the trees and the airfield assume flat ground
            return
        mesh_renderer = MeshRenderer(camera, height_m)
        if airfield:
            origin = camera.to_camera_frame(airfield.origin_ecef_m[:, None])
            if norm(origin) < _AIRFIELD_RANGE_M and camera.is_in_frustum(origin, airfield.ground_mesh.radius_m):
                transforms = mesh_renderer.build_transforms(origin, airfield.axes[None])
                mesh_renderer.add_ground_faces(
                    transform_instances(airfield.ground_mesh, transforms), airfield.ground_mesh.colours
                )
                mesh_renderer.add_faces(
                    transform_instances(airfield.building_mesh, transforms), airfield.building_mesh.colours
                )
        if not is_dense:
            self._add_trees(mesh_renderer, camera, height_m, airfield)
        mesh_renderer.draw_faces(canvas)

    def _add_trees(
        self, mesh_renderer: MeshRenderer, camera: Camera, height_m: float, airfield: Airfield | None
    ) -> None:
        bases_ecef_m, scales = self._landscape.find_nearby_trees(camera, height_m)
        bases = camera.to_camera_frame(bases_ecef_m)
        visible_mask = camera.is_in_frustum(bases, build_tree().radius_m) & (norm(bases) > 2 * build_tree().radius_m)
        if airfield:
            visible_mask &= ~airfield.contains_points(bases_ecef_m)
        if visible_mask.any():
            upright = (simnet.AXIS_SWAP @ camera.level).T * scales[visible_mask, None, None]
            mesh_renderer.add_faces(
                transform_instances(build_tree(), mesh_renderer.build_transforms(bases[:, visible_mask], upright)),
                np.tile(build_tree().colours, visible_mask.sum()),
            )

    def _select_meshes(
        self, view: View, rows: Rows, points: Floats
    ) -> tuple[dict[Mesh, list[int]], list[tuple[Mesh, int]]]:
        """Return the indices into `rows` by mesh, and the (mesh, index) of each entity that is drawn in full detail."""
        scene = view.scene
        scales = view.camera.focal_length / (norm(points[:, rows]) + NEAR_PLANE_M)
        keys = scene.key[rows].tolist()
        is_destroyed = extract_damage_bits(scene.appearance[rows]) == Damage.DESTROYED.value
        models = list(map(get_model, view.type_code[rows].tolist()))
        for index in is_destroyed.nonzero()[0].tolist():
            models[index] = get_destroyed_model(view.type_code.item(rows[index]))
        default_poses: dict[Mesh, Mesh] = {}
        indices_by_mesh: dict[Mesh, list[int]] = defaultdict(list)
        detailed_meshes: list[tuple[Mesh, int]] = []
        self.articulated_keys = []
        query_layers = self._layers.build_query(scene, "model")
        eyes = view.eyes
        for index, (key, mesh, scale) in enumerate(zip(keys, models, scales.tolist(), strict=True)):
            size = mesh.radius_m * scale
            if size < _MIN_MODEL_RADIUS:
                continue
            replacement = query_layers(view, key)
            if replacement:
                mesh = replacement
            elif key == eyes:
                if mesh is build_light_aircraft():
                    indices_by_mesh[build_cowling(compute_eye_height_m(mesh))].append(index)
                continue
            if size > _MIN_DETAIL_RADIUS:
                if mesh.has_moving_parts and len(self.articulated_keys) < _MAX_ARTICULATED:
                    self.articulated_keys.append(key)
                    parts = scene.parts.get(key)
                    if parts:
                        mesh = apply_articulation(mesh, parts, scene.now)
                    else:
                        if mesh not in default_poses:
                            default_poses[mesh] = apply_articulation(mesh, (), scene.now)
                        mesh = default_poses[mesh]
                detailed_meshes.append((mesh, index))
            elif not replacement:
                mesh = mesh.low_detail
            indices_by_mesh[mesh].append(index)
        return indices_by_mesh, detailed_meshes

    def _add_models(
        self, view: View, mesh_renderer: MeshRenderer, rows: Rows, points: Floats, ground_alt_m: float
    ) -> None:
        scene = view.scene
        camera = view.camera
        indices_by_mesh, detailed_meshes = self._select_meshes(view, rows, points)
        transforms = mesh_renderer.build_transforms(points[:, rows], rotations.to_matrices(scene.attitude[:, rows]))
        up = camera.axes @ camera.level[2]
        shadow_casters = [
            (mesh, index)
            for mesh, index in detailed_meshes[:_MAX_SHADOWS]
            if -1 < up @ points[:, rows[index]] + camera.alt_m - ground_alt_m < _MAX_SHADOW_HEIGHT_M
            and not mesh.is_flat
        ]
        is_over_sea = self._is_over_sea(camera, scene.location_ecef_m[:, rows[[index for _, index in shadow_casters]]])
        for mesh, index in compress(shadow_casters, ~is_over_sea):
            mesh_renderer.cast_shadow(transform_instances(mesh, transforms[:, [index]]), ground_alt_m)
        force_colours = _FORCE_COLOURS[:, theme.AFFILIATION_BY_FORCE[scene.force[rows]]]
        tints = (
            np.stack([np.ones_like(force_colours), force_colours], axis=2)
            * _BRIGHTNESS_BY_DAMAGE[extract_damage_bits(scene.appearance[rows]), None]
        )
        for mesh, indices in indices_by_mesh.items():
            colours = tints.take(indices, axis=1) @ mesh.colour_weights
            add_faces = mesh_renderer.add_ground_faces if mesh.is_flat else mesh_renderer.add_faces
            add_faces(transform_instances(mesh, transforms.take(indices, axis=1)), colours.reshape(3, -1))

    def _draw_labels(self, view: View, distance_m: Floats, reserved_rects: list[Rect]) -> None:
        """Label up to `_MAX_LABELS` of the nearest entities with their name and range, without overlaps."""
        canvas = view.canvas
        scene = view.scene
        labels = LabelLayout(view.camera.rect, reserved_rects)
        nearest = zip(self._rows.tolist(), self._screen_points.tolist(), distance_m.tolist(), strict=True)
        for row, (x, y), range_m in islice(nearest, 2 * _MAX_LABELS):
            model_height = get_model(view.type_code.item(row)).height_m * view.camera.focal_length / (range_m + 1)
            top = y - 7 - min(90, model_height)
            name = get_label_text(view, row)
            width = canvas.measure_text(name, 11) + 56
            rect = labels.reserve_rect(x - width / 2, top - 23, width, 22)
            if rect:
                range_text = view.units.format_distance(round(range_m, -1))
                if extract_damage_bits(scene.appearance.item(row)) == Damage.DESTROYED:
                    colour = theme.TEXT_DIM
                else:
                    colour = theme.FORCE_COLOURS[theme.AFFILIATION_BY_FORCE[scene.force[row]]]
                canvas.draw_cached(Rect(rect.topleft, (rect.width, 17)), _draw_label, name, range_text, colour)
                canvas.draw_polygon([(x - 4, top - 5), (x + 4, top - 5), (x, top)], colour)
                if labels.label_count == _MAX_LABELS:
                    return


def _find_visible_rows(view: View, points: Floats, height_m: float) -> Rows:
    """Return the shown rows whose models may be in the frustum, less those that the earth hides."""
    camera = view.camera
    visible_mask = camera.is_in_frustum(points, _MAX_MODEL_RADIUS_M)
    kinds = extract_kind(view.type_code)
    feature_rows = ((kinds == ENVIRONMENTAL) | (kinds == CULTURAL_FEATURE)).nonzero()[0]
    if len(feature_rows):  # these can be far larger than a platform
        feature_rows = feature_rows[find_smallest_indices(norm(points[:, feature_rows]), _MAX_MODELS)]
        radii_m = np.array([get_model(code).radius_m for code in view.type_code[feature_rows].tolist()])
        visible_mask[feature_rows] = camera.is_in_frustum(points[:, feature_rows], radii_m)
    rows = (view.shown & visible_mask).nonzero()[0]
    # A low camera is tested as if raised, so that only entities far beyond its horizon are hidden.
    up = camera.axes @ camera.level[2]
    raise_m = max(0.0, _MIN_OCCLUSION_HEIGHT_M - height_m)
    return rows[~is_behind_earth(points[:, rows] - raise_m * up[:, None], up, height_m + raise_m)]


def _draw_dots(view: View, rows: Rows, points: Floats) -> None:
    """Draw a dot for each of `rows` at its camera-frame `points`, so that it shows even if its model is too small."""
    has_dot = (points[2] > _MIN_DOT_DISTANCE_M) & (extract_kind(view.type_code.take(rows)) != ENVIRONMENTAL)
    subject_row = view.scene.find_row(view.subject)
    if subject_row is not None:
        has_dot &= rows != subject_row
    affiliations = theme.AFFILIATION_BY_FORCE.take(view.scene.force.take(rows[has_dot]))
    draw_point_sprites(view.canvas, view.camera.to_screen(points.compress(has_dot, axis=1)), affiliations, 1)


def _select_volumes(view: View, rows: Rows, points: Floats, height_m: float) -> list[VolumeInstance]:
    """Return the volumes of the first of `rows` that the frame has time for, farthest first."""
    camera = view.camera
    remaining_area = _MAX_VOLUME_SCREENS * camera.rect.width * camera.rect.height
    instances = []
    for row in rows[extract_kind(view.type_code[rows]) == ENVIRONMENTAL][:_MAX_VOLUMES].tolist():
        volume = get_volume(view.type_code.item(row))
        if volume and remaining_area > 0:
            instance = VolumeInstance(camera, height_m, volume, points[:, row], view.scene.appearance.item(row))
            remaining_area -= instance.rect.width * instance.rect.height
            instances.append(instance)
    return sorted(instances, key=lambda instance: -instance.distance_m)


def _draw_label(canvas: Canvas, rect: Rect, name: str, range_text: str, colour: theme.Colour) -> None:
    canvas.draw_box(rect, theme.OVERLAY, radius=4)
    canvas.draw_text(name, (rect.left + 5, rect.top + 9), theme.blend_colours(colour, theme.WHITE, 0.4), 11)
    canvas.draw_text(range_text, (rect.right - 5, rect.top + 9), theme.TEXT, 10, "midright")
