"""The sidebar and the entity card, under real clicks and keys."""

from contextlib import contextmanager

import pytest

from disworld.components import EntityInfo
from disworld.components.exercise import Damage, Emitters, Iff, Supplies
from disworld.components.radio import Radio
from disworld.node import MemoryNetwork, Node
from disworld.node.replay.capture_index import CaptureIndex
from disworld.node.replay.seekable_transport import SeekableTransport
from disworld.node.report import read_report
from disworld.protocol import (
    CommentPdu,
    ElectromagneticEmissionPdu,
    EmitterBeam,
    EmitterSystem,
    EntityType,
    FirePdu,
    ResupplyReceivedPdu,
    Supply,
    TransmitterPdu,
    encode,
)
from disworld.protocol.spatial import geodetic_to_ecef
from disworld.systems.exercise import EmissionTracker
from support.captures import pack_entity_state, write_capture
from support.display import open_window_harness
from support.prerequisites import get_data_path
from support.warfare import SABOT as SABOT_NUMBERS

TANK = "1.1.225.1.1.0.0"
SABOT = EntityType(*SABOT_NUMBERS)
ENTITIES = {
    "TANK 10": {"type": TANK, "force": 1, "lat_deg": 40.00, "lon_deg": -84.04, "alt_m": 300, "speed_mps": 5},
    "TANK 2": {"type": "1.1.222.1.2.0.0", "force": 2, "lat_deg": 40.02, "lon_deg": -84.02, "alt_m": 200},
    "apache": {"type": "1.2.225.20.1.0.0", "force": 3, "lat_deg": 40, "lon_deg": -84, "alt_m": 250, "speed_mps": 50},
}


@pytest.fixture
def harness(screen):
    node = Node(offline=True)
    entities = {name: node.spawn(marking=name, **fields) for name, fields in ENTITIES.items()}
    with open_window_harness(node, screen) as harness:
        harness.entities = entities
        yield harness


@contextmanager
def open_capture(path, screen=None):
    playback = SeekableTransport(CaptureIndex(path), path.name)
    playback.is_paused = True
    node = Node(transport=playback)
    node.add(EmissionTracker())
    playback.attach(node)
    with open_window_harness(node, screen, playback=playback) as harness:
        harness.run_until(lambda: harness.window.scene.analysis.progress == 1)
        yield harness


def list_regions(harness, prefix):
    names = (region.name for region in harness.window.canvas.hit_regions)
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def list_markings(harness):
    return [harness.node.world.get(entity_id)[EntityInfo].marking for entity_id in list_regions(harness, "entity: ")]


def click_region(screen, harness, name):
    screen.click(harness.get_region_rect(name).center)


def read_frame_texts(harness, drawn_texts):
    """Return the texts of a frame in which the entity card, which is not cached, is up to date."""
    harness.flush_frames()
    drawn_texts.clear()
    harness.draw()
    return [text.strip() for text in drawn_texts]


def is_centred_on(harness, location_ecef_m):
    chart = harness.view_state.chart
    screen_points, _ = chart.project(location_ecef_m.reshape(3, 1))
    return any(screen_points[0] == pytest.approx(rect.center, abs=2) for rect in (chart.rect, chart.uncovered_rect))


def test_a_heading_sorts_the_list_and_a_row_selects_and_follows(screen, harness):
    assert list_markings(harness) == ["apache", "TANK 2", "TANK 10"]
    for heading, expected in (
        ("Marking", ["TANK 10", "TANK 2", "apache"]),
        ("Alt", ["TANK 2", "apache", "TANK 10"]),
        ("Speed", ["TANK 2", "TANK 10", "apache"]),
        ("Type", ["apache", "TANK 10", "TANK 2"]),
        ("Force", ["TANK 10", "TANK 2", "apache"]),
    ):
        click_region(screen, harness, f"sort by {heading}")
        harness.run_until(lambda expected=expected: list_markings(harness) == expected)
    tank = harness.entities["TANK 2"]
    click_region(screen, harness, f"entity: {tank.id}")
    harness.run_until(lambda: harness.view_state.selected_key == tank.key)
    assert harness.get_entity_pixel(tank.key) == pytest.approx(harness.view_state.chart.uncovered_rect.center, abs=1)
    screen.press_keys("x", "slash", "t", "a", "n")
    harness.run_until(lambda: list_markings(harness) == ["TANK 10"])


def test_a_large_list_is_sorted_by_speed_and_scrolls(screen):
    node = Node(offline=True)
    for number in range(2100):
        node.spawn(marking=f"E{number}", lat_deg=40, lon_deg=number / 1e4, speed_mps=2100 - number)
    with open_window_harness(node, screen) as harness:
        harness.run_until(lambda: list_markings(harness)[:2] == ["E0", "E1"])
        click_region(screen, harness, "sort by Speed")
        harness.run_until(lambda: list_markings(harness)[0] == "E2099")
        screen.click(harness.get_region_rect("entity list").center, button=5)
        harness.run_until(lambda: list_markings(harness)[0] == "E2097")
        bar = harness.get_region_rect("entity list scroll bar")
        screen.drag(bar.center, (bar.centerx, bar.bottom))
        harness.run_until(lambda: list_markings(harness)[-1] == "E0")


def test_own_events_are_logged_and_filtered_and_a_kill_is_noticed_with_the_sidebar_closed(screen, harness):
    shooter = harness.entities["TANK 10"]
    victim = harness.entities["TANK 2"]
    harness.node.send(FirePdu(firing_id=shooter.id, target_id=victim.id))
    harness.node.send(CommentPdu.of("Cease\x00\x1b[2J fire " + "x" * 1000))
    victim[EntityInfo].damage = Damage.DESTROYED
    screen.press_keys("p")
    harness.run_until(lambda: list_regions(harness, "notice: ") and not list_regions(harness, "sidebar"))
    assert list_regions(harness, "notice: ") == ["TANK 2 destroyed"]
    statuses = harness.window.scene.analysis.history.forces.get_statuses(harness.node.frame.now)
    assert [status[1:] for status in statuses[:3]] == [(1, 0, 0, 1), (0, 1, 0, 0), (1, 0, 0, 0)]

    screen.press_keys("2")
    harness.run_until(lambda: len(list_regions(harness, "event: ")) == 6)
    click_region(screen, harness, "Joins")
    harness.run_until(lambda: len(list_regions(harness, "event: ")) == 3)
    comment, shot, kill = list_regions(harness, "event: ")
    assert (comment[:5], shot, kill) == ("Cease", "TANK 10 fires at TANK 2", "TANK 2 destroyed")
    click_region(screen, harness, f"event: {comment}")
    click_region(screen, harness, f"event: {kill}")
    harness.run_until(lambda: harness.view_state.selected_key == victim.key)
    assert is_centred_on(harness, victim.get_location())


def test_the_last_kill_stays_among_the_latest_events(harness):
    harness.entities["TANK 2"][EntityInfo].damage = Damage.DESTROYED
    harness.flush_frames()
    for number in range(10):
        harness.node.send(CommentPdu.of(f"Comment {number}"))
    harness.run_until(lambda: "Comment 9" in list_regions(harness, "event: ") and list_regions(harness, "notice"))
    assert list_regions(harness, "event: ") == ["TANK 2 destroyed", "Comment 7", "Comment 8", "Comment 9"]


@pytest.mark.parametrize(
    "name", ["captures/exercises/vrforces-v5-engagement.pcap", "cases/captures/mixr-v6-air-combat.pcap"]
)
def test_a_capture_lists_its_kills_from_the_start_and_ends_with_the_counts_of_the_report(screen, drawn_texts, name):
    path = get_data_path(name)
    report = read_report(path)
    with open_capture(path, screen) as harness:
        playback = harness.window.playback
        screen.press_keys("2")
        harness.run_until(lambda: list_regions(harness, "Kills"))
        for label in ("Shots", "Joins", "Comments", "Management"):
            click_region(screen, harness, label)
        harness.run_until(lambda: len(list_regions(harness, "event: ")) == 3)
        rows = list_regions(harness, "event: ")
        kill = report.kills[1]
        click_region(screen, harness, f"event: {rows[1]}")
        harness.run_until(lambda: playback.position_s == kill.time_s)
        assert is_centred_on(harness, geodetic_to_ecef(kill.position.lat_deg, kill.position.lon_deg))
        for key, index in (("F3", 2), ("F2", 1), ("F2", 0)):
            screen.press_keys(key)
            harness.run_until(lambda index=index: playback.position_s == report.kills[index].time_s)
        drawn_texts.clear()
        playback.seek(report.summary.duration_s)
        harness.flush_frames()
        assert list_regions(harness, "event: ") == rows
        for total in report.sides:
            index = drawn_texts.index(total.side.capitalize(), drawn_texts.index("FORCES"))
            expected = (getattr(report.strength[-1], total.side), total.losses, total.kills, total.shots)
            assert drawn_texts[index + 1 : index + 5] == list(map(str, expected))


def build_radar(number=1):
    beam = EmitterBeam(number=1, frequency_hz=9.4e9, function=1)
    return EmitterSystem(name=1800, function=2, number=number, beams=[beam])


def test_the_card_of_a_local_entity_has_its_equipment_and_scrolls_within_the_window(screen, harness, drawn_texts):
    entity = harness.entities["apache"]
    entity.add(Emitters([build_radar(number) for number in range(1, 9)]))
    entity.add(Iff(mode_1="12", mode_3="7700", mode_c=True, altitude_ft=1000))
    entity.add(Radio(243.025e6))
    entity.add(Supplies({SABOT: 12}, {SABOT: 40}))
    click_region(screen, harness, f"entity: {entity.id}")
    screen.press_keys("y")
    harness.run_until(
        lambda: list_regions(harness, "equipment scroll bar") and harness.view_state.units.name != "metric"
    )
    assert "9.4 GHz, Search" in read_frame_texts(harness, drawn_texts)
    assert harness.view_state.chart.rect.contains(harness.get_region_rect("Hide"))
    bar = harness.get_region_rect("equipment scroll bar")
    screen.click((bar.centerx, bar.bottom - 1))
    harness.run_until(lambda: "12 of 40  M829 APFSDS-T" in drawn_texts)
    assert {"M1: 12   M3/A: 7700", "Mode C: 1,000 ft", "1: 243.025 MHz, off"} <= set(drawn_texts)


def test_the_card_of_a_remote_entity_is_right_after_seeks_in_either_direction(tmp_path, drawn_texts):
    header = {"version": 7, "exercise": 1}
    datagrams = []
    for time_s in range(0, 101, 5):
        radio = TransmitterPdu(reference_id="1:2:1", radio_number=3, frequency_hz=30_000_000 + time_s * 1000, **header)
        radio.transmit_state = 2 if time_s >= 50 else 1
        datagrams += [(time_s, pack_entity_state(1, time_s)), (time_s, encode(radio))]
        if time_s >= 50:
            emission = ElectromagneticEmissionPdu(emitting_id="1:2:1", systems=[build_radar()], **header)
            datagrams.append((time_s, encode(emission)))
    receipt = ResupplyReceivedPdu(receiving_id="1:2:1", supplies=[Supply(supply_type=SABOT, quantity=8)], **header)
    datagrams.append((20, encode(receipt)))
    later = {"3: 30.08 MHz, transmitting", "9.4 GHz, Search", "Received 1:01 ago:", "8  M829 APFSDS-T"}
    with open_capture(write_capture(tmp_path / "equipment.pcap", datagrams)) as harness:
        harness.view_state.select_entity(harness.window.scene.key.item())
        harness.window.playback.seek(81)
        assert later <= set(read_frame_texts(harness, drawn_texts))
        harness.window.playback.seek(11)
        texts = read_frame_texts(harness, drawn_texts)
        assert "3: 30.01 MHz, on" in texts
        assert later.isdisjoint(texts)
        assert harness.node.stats()["pdus_out"] == 0


def test_own_entities_with_a_slow_heartbeat_do_not_time_out_in_the_log():
    network = MemoryNetwork()
    node = Node(transport=network.transport(), timeout=2)
    node.spawn(marking="OWN", lat_deg=0, lon_deg=0)
    with open_window_harness(node) as harness, Node(transport=network.transport()) as other:
        other.transport.send([pack_entity_state(1, 0, marking=b"REMOTE", application=(2, 2))])
        harness.run_until(lambda: "REMOTE times out" in list_regions(harness, "event: "), step_s=0.5)
        assert sorted(list_regions(harness, "event: ")) == ["OWN joins", "REMOTE joins", "REMOTE times out"]
