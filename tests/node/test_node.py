"""The scheduler, the clock and the shutdown of a node."""

import json
import numbers
import signal
import socket
import subprocess
import sys
import time

import esper
import pytest

from disworld.components import EntityInfo, EntityJoined, State, Transport
from disworld.node import Node
from disworld.protocol import CommentPdu, decode
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.systems import Phase, System
from support.commands import run_disworld, start_command
from support.nodes import DEACTIVATED, EventRecorder, NodeHarness, build_entity_state
from support.prerequisites import posix_only


class CallLogger(System):
    def __init__(self, lines, name, phase=Phase.SIMULATE):
        self.lines = lines
        self.name = name
        self.phase = phase

    def start(self, frame):
        self.lines.append(f"start {self.name}")

    def process(self, frame):
        self.lines.append(self.name)

    def close(self, frame):
        self.lines.append(f"close {self.name}")
        frame.send(CommentPdu.of(f"bye from {self.name}"))


class FailingSystem(System):
    def process(self, frame):
        raise KeyError("oops")


def test_systems_run_by_phase_and_close_in_reverse():
    harness = NodeHarness()
    lines = []
    for name, phase in (("c", Phase.PRESENT), ("a", Phase.SIMULATE), ("b", Phase.SIMULATE)):
        harness.node.add(CallLogger(lines, name, phase))
    harness.step(0)
    harness.step(1)
    harness.node.close()
    assert ",".join(lines) == "start a,a,start b,b,start c,c,a,b,c,close c,close b,close a"
    assert len(harness.get_sent_pdus(CommentPdu)) == 3


def test_esper_queries_work_inside_a_system():
    class MarkingCollector(System):
        def process(self, frame):
            self.markings = [info.marking for _, (_, info) in esper.get_components(State, EntityInfo)]

    node = Node(offline=True)
    node.spawn(marking="ONE")
    collector = node.add(MarkingCollector())
    node.step(0)
    assert collector.markings == ["ONE"]


def test_every_system_sees_each_event_once_in_any_phase():
    class Spawner(System):
        def process(self, frame):
            if frame.now < 3:
                frame.world.spawn()

    node = Node(offline=True, rate=1)
    early = EventRecorder()
    late = EventRecorder()
    early.phase = Phase.RECEIVE
    for system in (early, Spawner(), late):
        node.add(system)
    caller_events = [event for frame in node.frames(5) for event in frame.events(EntityJoined)]
    assert len(caller_events) == 3
    assert early.events == late.events == caller_events


def test_events_are_found_by_base_class_and_union_after_reads_that_found_none():
    node = Node(offline=True)
    queries = (bool, int, numbers.Number, int | str, object, float)
    assert [node.step(0).events(query) for query in queries] == [[]] * len(queries)
    with pytest.raises(TypeError):
        node.frame.events("not a class")
    for now in (1, 2):
        node.frame.emit(True)
        node.frame.emit("text")
        frame = node.step(now)
        assert [frame.events(query) for query in queries] == [[True]] * 3 + [[True, "text"]] * 2 + [[]]
    assert node.step(3).events(object) == []


def test_a_plugin_that_raises_is_logged_once_and_disabled(caplog):
    node = Node(offline=True)
    node.add(FailingSystem())
    node.run(1)
    stats = node.stats()
    assert (stats["frames"], stats["systems"]["FailingSystem"]["switched_off"]) == (61, True)
    assert caplog.text.count("FailingSystem failed") == 1
    assert "KeyError: 'oops'" in caplog.text


def test_errors_reach_the_caller_of_step_and_end_a_run_if_critical():
    stepped = Node(offline=True)
    run = Node(offline=True)
    stepped.add(FailingSystem())
    run.add(FailingSystem(), critical=True)
    with pytest.raises(KeyError):
        stepped.step(0)
    with pytest.raises(KeyError):
        run.run(1)


def test_runs_are_consecutive_and_end_exactly_at_their_duration():
    node = Node(offline=True, rate=4)
    assert [frame.now for frame in node.frames(0.6)] == [0, 0.25, 0.5, 0.6]
    assert [(frame.now, frame.dt) for frame in node.frames(0.25)] == [(0.85, 0.25)]
    with pytest.raises(ValueError, match="must not decrease"):
        node.step(0.5)


def test_leaving_a_loop_over_frames_finishes_the_frame():
    harness = NodeHarness()
    harness.node.spawn()
    harness.node.send(CommentPdu.of("hello"))
    for _ in harness.node.frames():
        break
    assert len(harness.take_datagrams()) == 2
    harness.step(1)


def test_a_live_run_takes_real_time_and_counts_overruns():
    with Node(listen="127.0.0.1:0", rate=50) as node:
        start_time = time.monotonic()
        times = []
        for frame in node.frames(0.3):
            times.append(frame.now)
            if len(times) == 1:
                time.sleep(0.1)
        assert time.monotonic() - start_time >= 0.3
        assert times[1] >= 0.1 - 1e-9
        assert all(abs(now * 50 - round(now * 50)) < 1e-6 for now in times)
        assert node.stats()["overruns"] >= 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("program", ["with node: node.run()", "node.step(0); time.sleep(60)"])
@posix_only
def test_a_terminated_program_sends_deactivations(signal_number, program):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(60)
        preamble = "import time\nfrom disworld.node import Node\n"
        preamble += f"node = Node(to='127.0.0.1:{receiver.getsockname()[1]}', heartbeat=600)"
        source = f"{preamble}\nnode.spawn()\n{program}"
        with subprocess.Popen([sys.executable, "-c", source], stderr=subprocess.DEVNULL) as process:
            first = next(decode(receiver.recv(999)))
            process.send_signal(signal_number)
            last = next(decode(receiver.recv(999)))
    assert (first.appearance, last.appearance, last.entity_id) == (0, DEACTIVATED, first.entity_id)


def test_a_signal_loses_nothing_that_is_being_read_between_frames():
    class InterruptedTransport(Transport):
        is_live = True

        def wait_for_data(self, timeout_s):
            return True

        def collect(self, now):
            if self.stats.frames == 1 and now > 0:
                signal.raise_signal(signal.SIGTERM)
                yield Datagrams.from_payloads([build_entity_state()], now)

    tapped = []
    with Node(transport=InterruptedTransport(), rate=0.001) as node, pytest.raises(SystemExit):
        node.transport.add_tap(lambda datagrams, sent: tapped.extend(datagrams.to_payloads()))
        node.run()
    assert tapped == [build_entity_state()]


def test_a_step_of_the_wall_clock_moves_only_the_time_of_day(monkeypatch):
    with Node(listen="127.0.0.1:0") as node:
        node.run(0)
        before = node.frame.utc
        true_time = time.time
        monkeypatch.setattr(time, "time", lambda: true_time() - 7200)
        node.run(0.05)
        assert 0.05 <= node.frame.now < 600
        assert node.frame.utc == pytest.approx(before - 7200 + node.frame.now, abs=1)


@posix_only
def test_a_paused_process_ends_at_the_same_location(tmp_path):
    options = ("--listen", "127.0.0.1:0", "--speed", 48, "--duration", 1.5, "--snapshot")
    with start_command("fly", "--headless", *options, tmp_path / "paused") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        run_disworld("fly", "--offline", *options, tmp_path / "steady")
        time.sleep(0.5)
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0
    paused, steady = (json.loads((tmp_path / name).read_text())[0]["location_ecef_m"] for name in ("paused", "steady"))
    assert paused == pytest.approx(steady, abs=1e-3)


@posix_only
def test_a_full_disk_is_named():
    result = run_disworld("fly", "--offline", "--duration", 0, "--snapshot", "/dev/full", status=1)
    assert "/dev/full: No space left on device" in result.stderr


def test_the_frame_that_step_gives_has_each_event_once():
    node = Node(offline=True)
    plane = node.spawn()
    assert node.step(0).events(EntityJoined) == [EntityJoined(plane)]
    assert node.step(1).events(object) == []


def test_a_pdu_is_sent_as_it_was_when_given():
    harness = NodeHarness()
    pdu = CommentPdu.of("hello")
    for pdu.exercise in (3, 4):
        harness.node.send(pdu)
    harness.step(0)
    assert [sent.exercise for sent in harness.get_sent_pdus(CommentPdu)] == [3, 4]


@pytest.mark.parametrize("immediate", [False, True])
def test_entities_that_a_system_deletes_through_esper_leave(immediate):
    class EntityDeleter(System):
        def start(self, frame):
            esper.create_entity("not a DIS entity")

        def process(self, frame):
            self.non_dis_count = len(esper.get_component(str))
            if frame.now == 1:
                for number, _ in [*esper.get_component(State), *esper.get_component(str)]:
                    esper.delete_entity(number, immediate)

    harness = NodeHarness()
    deleter = harness.node.add(EntityDeleter())
    harness.node.spawn()
    harness.step(0, build_entity_state())
    harness.step(1)
    harness.step(2)
    assert (len(harness.world), deleter.non_dis_count) == (0, 0)
    assert [pdu.appearance for pdu in harness.get_sent_pdus()] == [0, DEACTIVATED]


def test_paths_socket_addresses_and_tuples_of_numbers_are_understood(tmp_path):
    node = Node(offline=True, to=("127.0.0.2", 4000), listen=(3000, 3001), credentials=tmp_path)
    assert (node.settings.to, node.settings.listen) == ("127.0.0.2:4000", [3000, 3001])
    assert node.settings.credentials == str(tmp_path)
    node.spawn(id=(1, 2, 3), type=(1, 2, 225, 1, 3, 0, 0))
    assert str(node.world[1, 2, 3][EntityInfo].type) == "1.2.225.1.3.0.0"


def test_a_wrong_phase_names_its_system():
    with pytest.raises(ValueError, match=r"the phase of CallLogger must be one of Phase\.RECEIVE, .* not 'late'"):
        Node(offline=True).add(CallLogger([], "a", "late"))


def test_closing_just_after_one_entity_has_replaced_another_deactivates_those_that_were_sent():
    harness = NodeHarness()
    old = harness.node.spawn()
    other = harness.node.spawn()
    harness.step(0)
    harness.take_datagrams()
    old.remove()
    harness.node.spawn()
    harness.node.close()
    assert {(pdu.entity_id, pdu.appearance) for pdu in harness.get_sent_pdus()} == {
        (entity.id, DEACTIVATED) for entity in (old, other)
    }


def test_states_of_a_node_restarted_with_the_same_id_are_not_dropped_as_stale():
    with Node(listen="127.0.0.1:0") as listener:
        recorder = listener.add(EventRecorder())
        for now, duration_s in enumerate((0.1, 0)):
            with Node(listen="127.0.0.1:0", to=f"127.0.0.1:{listener.transport.port}", id="1:2") as node:
                node.spawn()
                node.run(duration_s)
            listener.step(now)
    assert len(recorder.get_events(EntityJoined)) == 2
