"""The commands that open a window, each in a process of its own, on an X display."""

import json
import math
import signal

import pytest

from disworld.components import EntityLeft, State
from disworld.node import Node
from support.commands import HEADLESS_ENV, run_disworld, start_command, wait_for_exit
from support.ports import allocate_port
from support.prerequisites import get_data_path
from support.waiting import TIMEOUT_S, wait_until


def build_network_options(port):
    return "--listen", f"127.0.0.1:{allocate_port()}", "--to", f"127.0.0.1:{port}"


def run_observer_until(observer, condition):
    return wait_until(condition, lambda: observer.run(0.02))


def wait_for_leave_reason(observer):
    for frame in observer.frames(TIMEOUT_S):
        for event in frame.events(EntityLeft):
            return event.reason
    return None


@pytest.fixture
def observer():
    with Node(listen=f"127.0.0.1:{allocate_port()}") as node:
        node.port = node.settings.listen.split(":")[1]
        yield node


def test_real_keys_turn_the_aircraft_that_another_process_sees(screen, observer):
    flight_options = "--at", "40,-84,900", "--speed", 55, "--heading", 90
    with start_command("fly", *flight_options, *build_network_options(observer.port), env=screen.env) as pilot:
        screen.focus_window()
        state = run_observer_until(observer, lambda: list(observer.world))[0][State]
        assert state.heading_deg == pytest.approx(90, abs=0.1)
        with screen.press_and_hold("Right"):
            run_observer_until(observer, lambda: state.roll_deg > 20)
        run_observer_until(observer, lambda: 97 < state.heading_deg < 270)
        screen.press_keys("q")
        assert wait_for_leave_reason(observer) == "deactivated"
        assert wait_for_exit(pilot) == ("", "")  # no greeting from pygame, and no warning


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_both_threads_and_deactivates_the_entity(screen, observer, signal_number):
    with start_command("fly", *build_network_options(observer.port), env=screen.env) as pilot:
        run_observer_until(observer, lambda: len(observer.world))
        pilot.send_signal(signal_number)
        assert wait_for_leave_reason(observer) == "deactivated"
        assert wait_for_exit(pilot) == ("", "")


def test_the_demo_ends_with_its_summary(screen):
    port = allocate_port()
    result = run_disworld("demo", "--to", f"127.255.255.255:{port}", "--duration", 1, env=screen.env)
    assert "PDUs saved by dead reckoning" in result.stdout
    assert "as the receiver has it" not in result.stdout


def test_view_plays_a_capture_from_the_middle_under_the_filters(screen, tmp_path):
    capture = get_data_path("captures/exercises/vrforces-v5-engagement.pcap")
    snapshot = tmp_path / "entities.json"
    options = "--start", "0:30", "--force", "opposing", "--duration", 0.3, "--snapshot", snapshot
    assert "759" not in run_disworld("view", capture, *options, env=screen.env, fork=False).stderr
    entities = json.loads(snapshot.read_text())
    assert entities
    assert {entity["force"] for entity in entities} == {2}
    assert all(math.isfinite(entity["lat_deg"]) for entity in entities)


@pytest.mark.parametrize("display", [{}, {"DISPLAY": ":7999"}], ids=["none", "dead"])
def test_with_no_display_the_message_names_headless(display):
    result = run_disworld("fly", *build_network_options(allocate_port()), status=1, env=HEADLESS_ENV | display)
    assert "--headless" in result.stderr
    assert "Traceback" not in result.stderr


def test_view_reports_invalid_arguments(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not a capture at all")
    assert "name a FILE" in run_disworld("view", "--speed", 2, status=2).stderr
    assert "notes.txt" in run_disworld("view", path, "--headless", status=1).stderr
