"""Freezes and comments in the window, and the buttons of `view --control`. The peers' PDUs are packed by hand."""

import socket
import struct
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from disworld.node import MemoryNetwork, Node
from disworld.node.cli.application import app
from disworld.node.cli.messages import UsageError
from disworld.node.replay.capture_index import CaptureIndex
from disworld.node.replay.seekable_transport import SeekableTransport
from disworld.node.window.drawing import theme
from disworld.node.window.snapshot.exercise_control import ExerciseController
from disworld.protocol import decode
from disworld.protocol.bulk.datagrams import Datagrams, build_metadata
from disworld.systems.exercise import Management, Requests
from support.captures import write_capture
from support.display import open_window_harness
from support.nodes import FROZEN, build_entity_state, pack_header
from support.tshark import run_dissector

ALL = 0xFFFF
EVERYONE = (ALL, ALL, ALL)
TEN_O_CLOCK_UTC = 1_800_007_200
MANAGER = (1, 9, 0)


def pack_clock(utc_s):
    return struct.pack(">2I", int(utc_s // 3600), round(utc_s % 3600 / 3600 * 2**31) * 2)


def pack_addressed(pdu_type, receiver, body, sender=MANAGER, **header_fields):
    return pack_header(pdu_type, 24 + len(body), **header_fields) + struct.pack(">6H", *sender, *receiver) + body


def pack_stop(receiver=EVERYONE, *, utc_s=0, reason=1, request_id=1, pdu_type=14, **header_fields):
    body = pack_clock(utc_s) + struct.pack(">B3xI", reason, request_id)
    return pack_addressed(pdu_type, receiver, body, **header_fields)


def pack_start(receiver=EVERYONE, *, utc_s=0, request_id=2, pdu_type=13):
    reliability = bytes(4) if pdu_type == 53 else b""
    return pack_addressed(pdu_type, receiver, pack_clock(utc_s) * 2 + reliability + struct.pack(">I", request_id))


def pack_comment(text, receiver=(0, 0, 0), *, pdu_type=22, **fields):
    value = text.encode()
    body = struct.pack(">4I", 0, 1, 0, 8 * len(value)) + value + bytes(-len(value) % 8)
    return pack_addressed(pdu_type, receiver, body, **fields)


def pack_states(*frozen_ids, stamp_s=0.0):
    return [
        build_entity_state(id, at=(0, 50 * id[1], 50 * id[2]), appearance=FROZEN * (id in frozen_ids), stamp_s=stamp_s)
        for id in ENTITY_IDS
    ]


ENTITY_IDS = ((1, 2, 1), (1, 2, 2), (1, 3, 1))


def read_notices(harness):
    """Draw a frame, and return the text of each notice in it, by title."""
    from disworld.node.window.panels.notices import NoticeColumn

    harness.flush_frames()
    with patch.object(NoticeColumn, "draw_notice", autospec=True, side_effect=NoticeColumn.draw_notice) as spy:
        harness.draw()
    notices = [call.args[1] for call in spy.call_args_list]
    return {notice.title: [paragraph.text for paragraph in notice.paragraphs] for notice in notices}


def has_border(harness):
    surface = harness.window.canvas.surface
    return surface.get_at((surface.get_width() - 2, 45))[:3] == theme.CAUTION


@contextmanager
def open_observer(screen=None, *, has_control=False, **settings):
    """Yield a window's harness at 10:00:00 UTC, with `send`, `peer` and `network` for the other side."""
    network = MemoryNetwork()
    transport = network.transport()
    transport.utc_at_zero = TEN_O_CLOCK_UTC
    node = Node(transport=transport, timeout=1000, **settings)
    if has_control:
        node.add(Requests())
        node.add(ExerciseController(node))
    peer = network.transport()

    def send(*datagrams):
        for datagram in datagrams:
            network.send(datagram, node.frame.now, peer)
        harness.step()

    with open_window_harness(node, screen) as harness:
        harness.send = send
        harness.take_sent_pdus = lambda: [next(decode(data)) for data in peer.receive(float("inf")).to_payloads()]
        yield harness


@pytest.fixture
def observer():
    with open_observer() as harness:
        yield harness


def test_a_freeze_of_the_exercise_is_shown_in_every_view_until_a_start(observer):
    observer.send(*pack_states(), pack_stop(reason=3))
    assert read_notices(observer)["STOP SENT TO EXERCISE 1"][-1] == "Entities with the frozen bit: 0 of 3"
    observer.send(*pack_states(*ENTITY_IDS, stamp_s=0.1))
    observer.step(42)
    for mode in ("map", "cockpit", "chase", "free"):
        observer.view_state.set_mode(mode)
        assert read_notices(observer) == {
            "EXERCISE 1 FROZEN": [
                "From 1:9, reason: System Failure",
                "Since 10:00:00 UTC (0:42)",
                "Entities with the frozen bit: 3 of 3",
            ]
        }
        assert has_border(observer)
    observer.send(pack_start(), *pack_states(stamp_s=43))
    assert read_notices(observer) == {}
    assert not has_border(observer)


@pytest.mark.parametrize(
    ("receiver", "frozen_ids", "expected_title"),
    [
        ((1, 2, 0), ENTITY_IDS[:2], "SIMULATION 1:2 FROZEN"),
        ((1, 2, ALL), ENTITY_IDS[:1], "SIMULATION 1:2 PARTLY FROZEN"),
        ((1, 3, 1), ENTITY_IDS[2:], "TEST (1:3:1) FROZEN"),
        ((ALL, ALL, 2), ENTITY_IDS[1:2], "*:*:2 FROZEN"),
        ((7, ALL, ALL), (), "STOP SENT TO SITE 7"),
    ],
)
def test_a_stop_to_a_part_is_not_a_stop_of_the_exercise(observer, receiver, frozen_ids, expected_title):
    observer.send(pack_stop(receiver), *pack_states(*frozen_ids))
    assert list(read_notices(observer)) == [expected_title]
    assert not has_border(observer)


def test_a_stop_to_absent_entities_is_shown_for_a_minute(observer):
    observer.send(pack_stop((1, 2, 1)))
    assert read_notices(observer)["STOP SENT TO 1:2:1"][-1] == "It addresses no known entity"
    observer.step(61)
    assert read_notices(observer) == {}


def test_a_start_to_one_simulation_releases_only_that_one(observer):
    observer.send(pack_stop(), pack_start((1, 2, 0)), *pack_states((1, 3, 1)))
    assert read_notices(observer)["EXERCISE 1 PARTLY FROZEN"][2:] == [
        "Resumed: simulation 1:2",
        "Entities with the frozen bit: 1 of 1",
    ]


def test_scheduled_reliable_requests_count_down_and_a_retry_has_no_effect(observer):
    stop = pack_stop(utc_s=TEN_O_CLOCK_UTC + 20, pdu_type=54)
    too_late = pack_stop(utc_s=TEN_O_CLOCK_UTC + 25 * 3600, request_id=3)
    observer.send(pack_start(utc_s=TEN_O_CLOCK_UTC + 30, pdu_type=53), stop, stop, too_late)
    notices = read_notices(observer)
    assert list(notices) == ["Stop in 0:20", "Start in 0:30"]
    assert notices["Stop in 0:20"][0] == "For exercise 1, at 10:00:20 UTC"
    observer.step(25)
    notices = read_notices(observer)
    assert list(notices) == ["STOP SENT TO EXERCISE 1", "Start in 0:05"]
    assert notices["STOP SENT TO EXERCISE 1"][1] == "Since 10:00:20 UTC (0:05)"
    observer.step(10)
    observer.send(stop)
    assert read_notices(observer) == {}


def test_a_late_observer_reports_the_frozen_bits(observer):
    observer.send(*pack_states((1, 3, 1)))
    assert list(read_notices(observer)) == ["1 OF 3 ENTITIES FROZEN"]
    assert not has_border(observer)
    observer.send(*pack_states(*ENTITY_IDS, stamp_s=0.1))
    assert "No Stop was seen" in read_notices(observer)["ALL ENTITIES FROZEN"][1]
    assert has_border(observer)


def test_a_freeze_ends_if_its_entities_resume_without_a_start(observer):
    observer.send(pack_stop(), *pack_states(*ENTITY_IDS))
    observer.flush_frames()
    observer.send(*pack_states(stamp_s=0.1))
    assert read_notices(observer) == {}


def test_a_node_shows_its_own_freeze_and_not_that_of_another_exercise():
    with open_observer(id="1:5") as harness:
        harness.node.add(Management())
        harness.node.spawn(lat_deg=0, lon_deg=0)
        harness.send(*pack_states(), pack_stop(exercise=2))
        assert read_notices(harness) == {}
        harness.send(pack_stop((1, 5, 0)))
        assert read_notices(harness)["THIS SIMULATION FROZEN"][-1] == "Entities with the frozen bit: 1 of 1"
        assert has_border(harness)


def test_notices_leave_the_text_of_an_empty_map_uncovered():
    with open_observer(has_control=True) as harness:
        harness.send(pack_stop(), *(pack_comment("word " * 30, sender=(2, number, 0)) for number in range(3)))
        titles = read_notices(harness)
        assert len(titles) > 3
        assert not any(
            abs(y - harness.view_state.chart.rect.centery) < 25
            for title in titles
            for y in range(harness.get_region_rect(title).top, harness.get_region_rect(title).bottom)
        )


def test_a_flood_of_orders_does_not_displace_the_stop_of_the_exercise(observer):
    observer.send(pack_stop())
    for application in range(10, 14):
        observer.send(*(pack_stop((1, application, number)) for number in range(1, 200)))
    assert next(iter(read_notices(observer))) == "STOP SENT TO EXERCISE 1"
    assert len(observer.window.scene.management.orders) == 64


def test_a_seek_restores_the_freeze_and_the_comments_of_its_target(tmp_path):
    path = tmp_path / "freeze.pcap"
    events = {100: pack_stop(), 140: pack_comment("Lunch"), 200: pack_start()}
    datagrams = []
    for time_s in range(0, 301, 5):
        payloads = pack_states(*(ENTITY_IDS if 100 <= time_s < 200 else ()), stamp_s=time_s)
        datagrams += [(time_s, payload) for payload in (*payloads, events.get(time_s)) if payload]
    write_capture(path, datagrams)
    playback = SeekableTransport(CaptureIndex(path), path.name, start_s=145)
    playback.is_paused = True
    node = Node(transport=playback)
    playback.attach(node)
    with open_window_harness(node, playback=playback) as harness:
        notices = read_notices(harness)
        assert notices["EXERCISE 1 FROZEN"][1].endswith("(0:45)")
        assert notices["Comment from 1:9"] == ["Lunch"]
        for time_s, expected_titles in ((50, []), (190, ["EXERCISE 1 FROZEN"]), (250, [])):
            playback.seek(time_s)
            assert list(read_notices(harness)) == expected_titles


def test_comments_show_their_sender_once_and_expire(observer):
    comment = pack_comment("Check \x1b[2J\0fire", sender=(1, 2, 1))
    observer.send(*pack_states(), comment, comment, pack_comment("Hold 🛑", (1, 3, 0), pdu_type=62), pack_comment(" "))
    assert read_notices(observer) == {
        "Comment from 1:9 to 1:3": ["Hold 🛑"],
        "Comment from TEST (1:2:1)": ["Check \x1b[2J"],
    }
    observer.step(10)
    assert read_notices(observer) == {}


def test_a_flood_of_comments_is_bounded_and_leaves_the_instruments_uncovered(observer):
    from disworld.node.window.panels.hud import compute_instrument_rects

    observer.send(*pack_states(), pack_stop())
    observer.view_state.set_mode("cockpit")
    observer.send(*(pack_comment(f"{number} " + "W" * 1000, sender=(2, number, 0)) for number in range(500)))
    notices = read_notices(observer)
    assert [title for title in notices if "Comment" in title] == [f"Comment from 2:{n}" for n in (499, 498)]
    text, omitted = notices["Comment from 2:499"]
    assert len(text) == 200
    assert omitted == "497 earlier not shown"
    covered_rect = observer.window.renderer.management_panel.covered_rect
    assert not covered_rect.collidelistall(
        [*compute_instrument_rects(observer.window.view.camera.rect), observer.get_region_rect("inset")]
    )


def press_keys(screen, harness, *names):
    """Press the keys, and return once the window has handled them, which a final toggle of the trails shows."""
    had_trails = "trails" in harness.view_state.toggles
    screen.press_keys(*names, "t")
    harness.run_until(lambda: ("trails" in harness.view_state.toggles) != had_trails)


def click_button(screen, harness, name):
    screen.click(harness.get_region_rect(name).center)
    press_keys(screen, harness)


def test_a_stop_is_sent_only_after_its_confirmation(screen):
    with open_observer(screen, has_control=True) as harness:
        press_keys(screen, harness, "F8", "F6", "F6", "F8", "F6", "Escape", "F8", "F6", "Return", "space")
        harness.step(11)
        harness.flush_frames()
        press_keys(screen, harness, "F8")
        click_button(screen, harness, "Stop")
        click_button(screen, harness, "Stop")
        assert harness.take_sent_pdus() == []
        click_button(screen, harness, "Stop")
        click_button(screen, harness, "Confirm stop")
        assert "STOP SENT TO EXERCISE 1" in read_notices(harness)
        click_button(screen, harness, "Start")
        assert "STOP SENT TO EXERCISE 1" not in read_notices(harness)
        press_keys(screen, harness, "F6", "F8", "F8")
        sent_pdus = harness.take_sent_pdus()
        assert [(pdu.pdu_type, pdu.receiving_id) for pdu in sent_pdus] == [
            (number, EVERYONE) for number in (14, 13, 14)
        ]


def test_the_replies_name_who_is_able_who_refused_and_who_is_silent(screen):
    with open_observer(screen, has_control=True, id="1:9") as harness:
        harness.send(*pack_states(), build_entity_state((4, 4, 1)), build_entity_state((5, 5, 1), exercise=2))
        harness.flush_frames()
        press_keys(screen, harness, "F5")
        [start] = harness.take_sent_pdus()
        for sender, response in (((1, 2, 0), 1), ((1, 3, 1), 1), ((1, 3, 2), 2), ((1, 7, 0), 1)):
            harness.send(pack_addressed(15, MANAGER, struct.pack(">2HI", 3, response, start.request_id), sender))
        harness.step(2)
        notices = read_notices(harness)
        assert "also seen in exercise 2" in notices["Some simulations are unreachable"][0]
        assert list(notices.values())[-1] == ["Able to comply: 1:2, 1:7", "Unable: 1:3", "No reply: 4:4"]


def test_a_typed_comment_is_sent_and_shown(screen):
    with open_observer(screen, has_control=True, id="1:9") as harness:
        press_keys(screen, harness, "F7", "x", "Escape", "F7", "Return", "F7", "q", "space", "5", "Return")
        assert [(pdu.text, pdu.receiving_id) for pdu in harness.take_sent_pdus()] == [("q 5", EVERYONE)]
        assert read_notices(harness)["Comment from 1:9"] == ["q 5"]


@pytest.mark.parametrize("is_ignored", [True, False])
def test_control_warns_of_hosts_that_it_does_not_send_to(is_ignored):
    node = Node(listen="127.0.0.1:0")
    node.add(ExerciseController(node))
    with open_window_harness(node) as harness:
        assert list(read_notices(harness)) == ["CONTROL OF EXERCISE 1  ·  localhost only"]
        if is_ignored:
            node.frame.stats.count_rejected("other_host", "192.0.2.1 is ignored")
        else:
            metadata = build_metadata(("192.0.2.1", 3000), ("127.0.0.1", 3000), 3)
            batch = Datagrams.from_payloads(pack_states(), node.frame.now)._replace(metadata=metadata)
            with patch.object(node.transport, "receive", return_value=batch):
                harness.step()
        assert "--to" in read_notices(harness)["Some simulations are unreachable"][0]


def run_view_command(screen, use_window, *arguments):
    """Run `disworld view` in this process, with `use_window(harness)` as its main loop. Return what it sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.setblocking(False)

        def show(node, duration_s, **options):
            with open_window_harness(node, screen, **options) as harness:
                for datagram in (*pack_states(), pack_stop(), pack_comment("Hello")):
                    peer.sendto(datagram, ("127.0.0.1", node.transport.port))
                harness.run_until(lambda: len(node.world) == len(ENTITY_IDS))
                use_window(harness)

        addresses = ["--listen", "127.0.0.1:0", "--to", f"127.0.0.1:{peer.getsockname()[1]}"]
        with patch.multiple("disworld.node.cli.commands.view", show=show, require_display=None):
            assert CliRunner().invoke(app, ["view", *addresses, *arguments], catch_exceptions=False).exit_code == 0
        datagrams = []
        with suppress(BlockingIOError):
            while True:
                datagrams.append(peer.recv(2000))
        return datagrams


def test_tshark_decodes_what_view_control_sends(screen):
    def use_window(harness):
        press_keys(screen, harness, "F6", "F8")
        press_keys(screen, harness, "F5")
        press_keys(screen, harness, "F7", "o", "k", "Return")

    stop, start, comment = run_dissector(run_view_command(screen, use_window, "--control", "--id", "3:4"))
    for dissection, pdu_type in ((stop, "14"), (start, "13"), (comment, "22")):
        assert not dissection.is_malformed
        assert dissection.get_values("dis.pdu_type") == [pdu_type]
        assert dissection.get_values("dis.entity_id_application") == ["4", "65535"]
    assert stop.get_values("dis.reason") == ["1"]
    assert comment.get_values("dis.datum_length") == ["24"]


def test_without_control_no_key_sends_anything(screen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the screenshot key
    keys = [f"F{number}" for number in (6, 8, 5, 1, 2, 3, 4, 9, 10, 12, 7)]
    keys += [*"abcdefghijklmnoprstuvwxyz0123456789", "Return", "space", "Tab", "Home", "End", "Up", "Down", "Left"]
    keys += ["Right", "bracketleft", "bracketright", "minus", "equal", "slash", "Escape", "q"]

    def use_window(harness):
        screen.press_keys(*keys)
        harness.run_until(lambda: not harness.window.is_open)
        assert "STOP SENT TO EXERCISE 1" in read_notices(harness)  # although the filter selects only entities

    assert run_view_command(screen, use_window, "--force", "friendly") == []


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [("day1.pcap", "cannot be used with the capture day1.pcap"), ("--headless", "use disworld control")],
)
def test_control_needs_a_live_exercise_and_a_window(argument, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        CliRunner().invoke(app, ["view", "--control", argument], catch_exceptions=False)
