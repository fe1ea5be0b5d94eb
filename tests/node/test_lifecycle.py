"""Failed spawns, use after `close`, and use from a second thread."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from disworld.components import EntityInfo, State
from disworld.components.exercise import Damage, apply_harm, set_damage
from disworld.node import Node
from disworld.protocol import CommentPdu, decode
from disworld.systems import System
from support.nodes import DEACTIVATED, EventRecorder, NodeHarness, build_entity_state

TIMEOUT_S = 60


class Callback(System):
    def __init__(self, callback):
        self.callback = callback

    def process(self, frame):
        self.callback(frame)


def call_in_thread(function, *arguments):
    with ThreadPoolExecutor(1, "second") as executor:
        return executor.submit(function, *arguments).result(TIMEOUT_S)


FAILING_SPAWNS = {
    "fractional count": (lambda node: node.spawn_many(2.5), "count must be an integer, not 2.5"),
    "float count": (lambda node: node.spawn_many(np.float64(2), marking="A"), "count must be an integer"),
    "text count": (lambda node: node.spawn_many("3"), "count must be an integer, not '3'"),
    "negative count": (lambda node: node.spawn_many(-1), "count must be 0 or more"),
    "last value out of range": (lambda node: node.spawn_many(3, lat_deg=[0, 1, 91]), "lat_deg"),
    "too few values": (lambda node: node.spawn_many(3, marking=["A", "B"]), "marking"),
    "unknown keyword": (lambda node: node.spawn(altitude=1), "altitude"),
    "bad id": (lambda node: node.spawn(id="1:2"), "1:2"),
    "too few ids": (lambda node: node.spawn_many(70_000), "run out of entity ids"),
}


@pytest.mark.parametrize(("spawn", "message"), FAILING_SPAWNS.values(), ids=FAILING_SPAWNS)
def test_failed_spawn_changes_nothing(spawn, message):
    harness = NodeHarness(id="1:65534")
    harness.step(0, build_entity_state(exercise=9))
    harness.recorder.events.clear()
    with pytest.raises((TypeError, ValueError, OverflowError), match=message):
        spawn(harness.node)
    harness.step(1)
    assert [entity.exercise for entity in harness.world] == [9]
    assert (harness.recorder.events, harness.get_sent_pdus()) == ([], [])
    assert [entity.id.number for entity in harness.node.spawn_many(np.int64(2))] == [1, 2]


@pytest.mark.parametrize(("name", "call_count"), [("local.set_motion_fields", 0), ("entity_table.State", 2)])
def test_interrupted_spawn_many_leaves_no_entity(monkeypatch, name, call_count):
    remaining_calls = iter(range(call_count))

    def raise_interrupt(*_):
        if next(remaining_calls, None) is None:
            raise KeyboardInterrupt

    harness = NodeHarness()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(f"disworld.components.entities.{name}", raise_interrupt)
        harness.node.spawn_many(3)
    harness.step(0)
    assert (len(harness.world), harness.get_sent_pdus()) == (0, [])


REQUIRING_OPEN_NODE = {
    "spawn": lambda node: node.spawn(),
    "spawn_many": lambda node: node.spawn_many(2),
    "send": lambda node: node.send(CommentPdu.of("hello")),
    "frame.send": lambda node: node.frame.send(CommentPdu.of("hello")),
    "add": lambda node: node.add(EventRecorder()),
    "step": lambda node: node.step(100),
    "run": lambda node: node.run(0),
}


@pytest.mark.parametrize("call", REQUIRING_OPEN_NODE.values(), ids=REQUIRING_OPEN_NODE)
def test_closed_node_raises_and_stays_readable(call):
    with Node(offline=True) as node:
        node.spawn()
    with pytest.raises(RuntimeError, match="the node is closed"):
        call(node)
    assert (node.snapshot(), node.stats()["entities"]) == ([], 0)


def test_no_system_runs_after_one_closes_the_node():
    harness = NodeHarness()
    harness.node.add(Callback(lambda _: harness.node.close()))
    harness.node.add(Callback(lambda frame: frame.send(CommentPdu.of("late"))), critical=True)
    harness.node.run(1)
    assert (harness.node.stats()["frames"], harness.take_datagrams()) == (1, [])


CHANGES = {
    **{name: lambda node, _, call=call: call(node) for name, call in REQUIRING_OPEN_NODE.items()},
    "close": lambda node, _: node.close(),
    "emit": lambda node, _: node.frame.emit("event"),
    "local.set": lambda node, _: node.world.local.set(alt_m=5),
    "remove": lambda _, entity: entity.remove(),
    "world.remove": lambda node, entity: node.world.remove([entity]),
    "entity.add": lambda _, entity: entity.add(1.5),
    "entity.discard": lambda _, entity: entity.discard(str),
    "set_damage": lambda node, entity: set_damage(node.world, entity, Damage.DESTROYED),
    "harm": lambda node, entity: apply_harm(node.world, entity, 1),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_second_thread_cannot_change_a_running_node(change):
    harness = NodeHarness()
    entity = harness.node.spawn("component")
    expected = harness.node.snapshot()
    for _ in harness.node.frames(0.02):
        with pytest.raises(RuntimeError, match="'second_0' cannot use a node that is running in another thread"):
            call_in_thread(change, harness.node, entity)
    assert (harness.node.snapshot(), entity.get(str), entity.get(float)) == (expected, "component", None)
    assert (len(harness.take_datagrams()), harness.node.stats()["frames"]) == (1, 3)


def test_second_thread_cannot_set_attributes_during_step():
    def set_from_second_thread(_):
        for handle, name in ((state, "alt_m"), (info, "appearance")):
            with pytest.raises(RuntimeError, match="only stop"):
                call_in_thread(setattr, handle, name, 5)

    node = Node(offline=True)
    entity = node.spawn(alt_m=1)
    state = entity[State]
    info = entity[EntityInfo]
    node.add(Callback(set_from_second_thread))
    node.step(0)
    assert (state.alt_m, info.appearance) == (pytest.approx(1), 0)


def test_second_thread_reads_a_set_at_once():
    node = Node(offline=True)
    entity = node.spawn()
    for _ in node.frames(0):
        entity[State].alt_m = 7
        assert call_in_thread(node.snapshot)[0]["alt_m"] == pytest.approx(7)
        assert call_in_thread(node.stats)["entities"] == 1
    assert entity[State].alt_m == pytest.approx(7)


def test_idle_node_can_be_handed_between_threads():
    harness = NodeHarness()
    harness.node.spawn()
    harness.step(0)
    call_in_thread(harness.node.spawn)
    call_in_thread(harness.node.run, 0.1)
    harness.node.spawn()
    for _ in harness.node.frames():
        break
    call_in_thread(harness.node.close)
    assert [pdu.appearance for pdu in harness.get_sent_pdus()] == [0] * 3 + [DEACTIVATED] * 3


def test_frame_iterator_can_be_handed_between_threads():
    harness = NodeHarness()
    frames = harness.node.frames()
    call_in_thread(next, frames)
    harness.node.spawn()
    next(frames)
    harness.node.spawn()
    call_in_thread(frames.close)
    harness.node.close()
    assert [pdu.appearance for pdu in harness.get_sent_pdus()] == [0] * 2 + [DEACTIVATED] * 2


def test_concurrent_changes_to_a_stepped_node_succeed_or_raise():
    def spawn_entities():
        spawned = {}
        while len(spawned) < 150:
            try:
                spawned[node.spawn(alt_m=len(spawned))] = len(spawned)
            except RuntimeError as error:
                if "only stop" not in str(error):
                    raise
        return spawned

    node = Node(offline=True)
    switch_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as executor:
            futures = [executor.submit(spawn_entities) for _ in range(2)]
            while not all(future.done() for future in futures):
                node.step(node.frame.now + 0.01)
                threading.Event().wait(1e-4)
    finally:
        sys.setswitchinterval(switch_interval_s)
    expected = futures[0].result() | futures[1].result()
    assert len({entity.id for entity in node.world}) == 300
    assert {entity: round(entity[State].alt_m) for entity in node.world} == expected


@pytest.mark.parametrize("explicit", [False, True])
def test_closing_waits_for_the_run_in_another_thread(explicit):
    harness = NodeHarness()
    started = threading.Event()
    harness.node.spawn()
    harness.node.add(Callback(lambda _: started.set()))
    with ThreadPoolExecutor(1) as executor, harness.node:
        future = executor.submit(harness.node.run)
        assert started.wait(TIMEOUT_S)
        if explicit:
            harness.node.stop()
            harness.node.close()
    assert future.result() is None
    assert harness.get_sent_pdus()[-1].appearance == DEACTIVATED


def test_program_exit_deactivates_entities_of_a_daemon_thread():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(TIMEOUT_S)
        source = f"""
import threading, time
from disworld.node import Node
node = Node(listen="127.0.0.1:0", to="127.0.0.1:{receiver.getsockname()[1]}", heartbeat=600)
node.spawn()
threading.Thread(target=node.run, daemon=True).start()
while node.frame.stats.frames < 2:
    time.sleep(0.01)
"""
        result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True)
        appearances = [next(decode(receiver.recv(999))).appearance for _ in range(2)]
    assert (appearances, result.stderr) == ([0, DEACTIVATED], "")
