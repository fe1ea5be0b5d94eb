"""Groups, counts and labels on the map, with real clicks."""

import itertools

import numpy as np
import pytest
from pyproj import Geod

from disworld.components import EntityInfo, State
from disworld.components.exercise import Damage
from disworld.node import Node
from disworld.protocol.spatial import geodetic_to_ecef
from support.display import open_window_harness, record_texts
from support.nodes import create_node_with_tanks

TANK = "1.1.225.1.1.0.0"
JET = "1.2.225.1.3.3.0"
AMRAAM = "2.1.225.1.2.0.0"
POSITION = {"lat_deg": 40, "lon_deg": -84}


def spawn_platoon(node, count=3):
    return [
        node.spawn(type=TANK, force=1, marking=f"TANK {number}", lat_deg=40 + number * 1e-4, lon_deg=-84)
        for number in range(count)
    ]


def set_scale(harness, metres_a_point):
    harness.view_state.stop_map_tracking()
    harness.view_state.chart.set_centre(geodetic_to_ecef(**POSITION))
    harness.view_state.chart.metres_a_point = metres_a_point
    harness.flush_frames()


def get_map_view(harness):
    return harness.window.renderer.map_view


def get_counts(harness):
    """Return the number of entities in each marker, by the key of its first member."""
    markers = get_map_view(harness).markers
    return dict(zip(harness.window.scene.key[markers.row].tolist(), markers.entity_count.tolist(), strict=True))


def test_clicks_on_a_group_select_its_members_in_turn_and_a_drag_pans(screen):
    node = Node(offline=True)
    keys = [tank.key for tank in spawn_platoon(node)]
    with open_window_harness(node, screen) as harness:
        set_scale(harness, 50)
        assert get_counts(harness) == {keys[0]: 3}
        pixel = harness.get_entity_pixel(keys[1])
        for key in [*keys, keys[0]]:
            screen.click(pixel)
            harness.run_until(lambda key=key: harness.view_state.selected_key == key)
            assert get_counts(harness) == {min(set(keys) - {key}): 2, key: 1}
        end = np.add(pixel, (-80, 60))
        screen.drag(pixel, end)
        harness.run_until(lambda: np.allclose(harness.get_entity_pixel(keys[1]), end, atol=1))
        assert harness.view_state.selected_key == keys[0]


def test_only_close_entities_of_one_affiliation_and_layer_form_a_group(drawn_texts):
    node = Node(offline=True)
    tanks = spawn_platoon(node)
    others = [
        node.spawn(type=TANK, force=2, **POSITION),
        node.spawn(type=JET, force=1, alt_m=900, **POSITION),
        node.spawn(type=AMRAAM, force=1, marking="W1007", alt_m=900, lat_deg=40.03, lon_deg=-84),
    ]
    with open_window_harness(node) as harness:
        set_scale(harness, 50)
        assert get_counts(harness) == {tanks[0].key: 3} | {other.key: 1 for other in others}
        assert {"3", "TANK 0 +2", "AIM-120"} <= set(drawn_texts)
        group, *singles = get_map_view(harness).markers.position
        assert min(np.hypot(*(group - singles).T)) > 20
        set_scale(harness, 0.2)
        assert set(get_counts(harness).values()) == {1}


def test_coincident_symbols_separate_and_the_selected_one_stays_at_its_position():
    node = Node(offline=True)
    entities = [node.spawn(type=name, force=force, **POSITION) for name in (TANK, JET, AMRAAM) for force in (1, 2)]
    with open_window_harness(node) as harness:
        harness.view_state.select_entity(entities[-1].key)
        set_scale(harness, 50)
        positions = get_map_view(harness).markers.position
        assert len(positions) == 6
        assert min(np.hypot(*(one - other)) for one, other in itertools.combinations(positions, 2)) > 20
        assert positions[-1] == pytest.approx(harness.get_entity_pixel(entities[-1].key))


def test_a_map_without_towns_points_to_the_nearest_ones():
    with open_window_harness(Node(offline=True)) as harness:
        set_scale(harness, 5)
        (text,) = (text for text in record_texts(harness) if text.startswith("Dayton "))
        _, _, expected_m = Geod(ellps="WGS84").inv(-84, 40, -84.1916, 39.7589)
        assert float(text.split()[1]) * 1000 == pytest.approx(expected_m, abs=2000)
        set_scale(harness, 140)
        assert [text for text in record_texts(harness) if text.startswith("Dayton")] == ["Dayton"]


def test_labels_avoid_the_entity_card():
    node = create_node_with_tanks(60)
    with open_window_harness(node) as harness:
        harness.view_state.select_entity(node.world.local.entities[0].key)
        set_scale(harness, 12)
        (card_rect,) = harness.window.renderer.panel_rects
        map_view = get_map_view(harness)
        assert any(card_rect.collidepoint(position) for position in map_view.markers.position.tolist())
        assert map_view.label_rects and card_rect.collidelist(map_view.label_rects) == -1


def test_the_next_entity_key_pans_the_map_only_to_an_entity_outside_it(screen):
    node = Node(offline=True)
    near = node.spawn(type=TANK, **POSITION)
    antipodal = node.spawn(type=TANK, lat_deg=-40, lon_deg=96)
    with open_window_harness(node, screen) as harness:
        set_scale(harness, 5)
        for entity, expected_lat_deg in ((near, 40), (antipodal, -40)):
            screen.press_keys("bracketright")
            harness.run_until(lambda entity=entity: harness.view_state.selected_key == entity.key)
            assert harness.view_state.chart.lat_deg == pytest.approx(expected_lat_deg, abs=0.01)
            assert entity.key in get_counts(harness)


def test_a_group_shows_its_losses(drawn_texts):
    node = Node(offline=True)
    tanks = spawn_platoon(node)
    with open_window_harness(node) as harness:
        set_scale(harness, 50)
        for tank, expected in zip(tanks, (Damage.MODERATE, Damage.MODERATE, Damage.DESTROYED), strict=True):
            tank[EntityInfo].set_appearance(damage=3)
            harness.flush_frames()
            assert get_map_view(harness).markers.damage.tolist() == [expected]
        assert {"2/3", "1/3"} <= set(drawn_texts)


def test_groups_survive_a_pan_and_a_change_of_rows():
    node = create_node_with_tanks(300)
    outlier = node.world.local.entities[0]
    outlier[State].set(lat_deg=0)
    with open_window_harness(node) as harness:
        set_scale(harness, 25)
        harness.flush_frames()
        expected = get_counts(harness)
        assert sum(expected.values()) == 299 and len(expected) < 150
        outlier.remove()
        for _ in range(10):
            harness.window.pan(3.3, -1.7)
            harness.draw()
            assert get_counts(harness) == expected
        labels = get_map_view(harness).label_rects
        assert len(labels) > 10
        assert not any(one.colliderect(other) for one, other in itertools.combinations(labels, 2))


def test_a_crowd_is_counted_and_its_selected_entity_keeps_its_symbol_and_label(drawn_texts):
    from disworld.node.window.maps.view import POINT_COLOURS

    node = create_node_with_tanks(5000)
    with open_window_harness(node) as harness:
        assert sum(get_counts(harness).values()) == 5000
        scene = harness.window.scene
        assert scene.detailed_mask.sum() < 50
        rows, points = get_map_view(harness).get_pick_targets()
        x, y = points[len(get_counts(harness)) :].astype(int).T
        assert (harness.read_pixels()[x, y] == POINT_COLOURS[1]).all(axis=1).mean() > 0.6

        harness.view_state.toggles.discard("labels")
        harness.window.pick_entity(points[-1])
        drawn_texts.clear()
        harness.flush_frames()
        assert get_counts(harness)[scene.key.item(rows[-1])] == 1
        assert len(get_map_view(harness).label_rects) == 1
        assert scene.get_name(rows[-1]) in drawn_texts
        harness.view_state.attach_to_selected()
        harness.window.cycle_selection(1)  # selects an entity that is not yet in the scene's `detailed_mask`
        harness.flush_frames()
        assert 100 < harness.window.scene.detailed_mask.sum() < 400


def test_a_crowd_just_outside_the_map_is_not_clustered_finely(monkeypatch):
    from disworld.node.window.maps import clustering

    def record_size(points, compute=clustering.compute_pair_distances):
        sizes.append(points.shape[1])
        return compute(points)

    sizes = []
    monkeypatch.setattr(clustering, "compute_pair_distances", record_size)
    node = Node(offline=True)
    rng = np.random.default_rng(1)
    positions = {"lat_deg": rng.uniform(39.9, 40.1, 20_000), "lon_deg": rng.uniform(-84.1, -84, 20_000)}
    node.spawn_many(20_000, type=TANK, force=rng.integers(0, 4, 20_000), **positions)
    with open_window_harness(node) as harness:
        set_scale(harness, 30)
        harness.window.pan(-harness.view_state.chart.rect.width / 2 - 60, 0)
        harness.flush_frames()
        assert not get_counts(harness)
        assert max(sizes) < 1500
