"""`run_async` and `iter_frames_async`."""

import asyncio
import signal
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from disworld.components import State, Transport
from disworld.node import MemoryNetwork, Node, async_frames
from disworld.protocol import CommentPdu, decode, encode
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.systems import System
from support.waiting import TIMEOUT_S, wait_until

DEACTIVATED = 1 << 23


@pytest.fixture
def peer():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer_socket:
        peer_socket.bind(("127.0.0.1", 0))
        peer_socket.settimeout(TIMEOUT_S)
        yield peer_socket


@pytest.fixture
def node(peer):
    with Node(listen="127.0.0.1:0", to=f"127.0.0.1:{peer.getsockname()[1]}", heartbeat=600) as live_node:
        yield live_node
    assert "disworld-reader" not in [thread.name for thread in threading.enumerate()]


def receive_appearance(peer):
    return next(decode(peer.recv(999))).appearance


async def wait_for_frames(node, frame_count):
    while node.frame.stats.frames < frame_count:
        await asyncio.sleep(0.001)


def test_offline_frames_equal_those_of_the_synchronous_run():
    async def list_times(node):
        return [frame.now async for frame in node.iter_frames_async(1)]

    with Node(offline=True, rate=4) as node:
        assert asyncio.run(list_times(node)) == [0, 0.25, 0.5, 0.75, 1]


def test_offline_nodes_on_one_loop_alternate_frames():
    async def run_both():
        await asyncio.gather(owner.run_async(20), observer.run_async(20))

    network = MemoryNetwork()
    with Node(transport=network.transport(), rate=5) as owner, Node(transport=network.transport(), rate=5) as observer:
        truck = owner.spawn(speed_mps=10)
        asyncio.run(run_both())
        assert observer.world[truck.id][State].location_ecef_m == pytest.approx(truck[State].location_ecef_m, abs=1)


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_live_frames_are_never_early_and_need_no_add_reader(node, monkeypatch, platform):
    async def list_times():
        monkeypatch.setattr(asyncio.get_running_loop(), "add_reader", None)
        return [(frame.now, node.transport.read_clock()) async for frame in node.iter_frames_async(0.1)]

    monkeypatch.setattr(async_frames, "sys", SimpleNamespace(platform=platform))
    times = asyncio.run(list_times())
    assert times[-1][0] == 0.1
    assert all(frame_time <= clock_time for frame_time, clock_time in times)


def test_arrival_time_is_true_while_the_loop_is_blocked(node, peer):
    read_times = []
    node.record_sources()
    node.transport.add_tap(lambda datagrams, is_sent: read_times.append(node.transport.read_clock()))

    async def receive_arrival():
        sent_time = None
        async for frame in node.iter_frames_async():
            for arrival in frame.get_arrivals(CommentPdu):
                return sent_time, arrival, frame.now
            if sent_time is None:
                time.sleep(0.03)
                sent_time = node.transport.read_clock()
                peer.sendto(encode(CommentPdu()), ("127.0.0.1", node.transport.port))
                wait_until(lambda: read_times)
                time.sleep(0.03)
        return None

    sent_time, arrival, frame_time = asyncio.run(receive_arrival())
    assert sent_time <= arrival.time_s <= min(read_times[0], frame_time)
    assert arrival.source == peer.getsockname()


def test_datagrams_read_after_a_deadline_wait_for_the_next_frame():
    transport = Transport()
    transport.collect = lambda now: [Datagrams.from_payloads([b"x"], now)]
    for now in (1, 2, 3):
        transport.drain(now)
    assert [transport.receive(now).times.tolist() for now in (0.5, 2.5, 4)] == [[], [1, 2], [3, 4]]


@pytest.mark.parametrize("cancel_point", ["between frames", "loop body"])
@pytest.mark.parametrize("cancel_method", ["cancel", "timeout"])
def test_cancellation_deactivates_the_local_entities(node, peer, cancel_point, cancel_method):
    async def run_node(timeout):
        async with timeout:
            async for frame in node.iter_frames_async():
                if cancel_point == "loop body" and frame.stats.frames == 2:
                    await asyncio.Event().wait()

    async def cancel_run():
        timeout = asyncio.timeout(None)
        task = asyncio.create_task(run_node(timeout))
        await wait_for_frames(node, 2)
        if cancel_method == "cancel":
            task.cancel()
        else:
            timeout.reschedule(0)
        with pytest.raises((asyncio.CancelledError, TimeoutError)):
            await task
        assert not truck.alive

    truck = node.spawn()
    asyncio.run(cancel_run())
    assert [receive_appearance(peer), receive_appearance(peer)] == [0, DEACTIVATED]
    node.run(0)


def test_break_finishes_the_frame_at_once_and_keeps_the_entities(node, peer):
    async def break_and_resume():
        async for _ in node.iter_frames_async():
            truck = node.spawn()
            break
        assert receive_appearance(peer) == 0
        await node.run_async(0)
        return truck

    assert asyncio.run(break_and_resume()).alive


@pytest.mark.parametrize("end_method", ["stop", "close"])
def test_another_task_can_use_and_end_the_node_but_not_run_it(node, peer, end_method):
    async def use_node():
        task = asyncio.create_task(node.run_async())
        await wait_for_frames(node, 1)
        node.spawn(marking="TASK")
        for run_node in (node.run, lambda: node.step(1e6)):
            with pytest.raises(RuntimeError, match="already running"):
                run_node()
        with pytest.raises(RuntimeError, match="already running"):
            await node.run_async()
        await wait_for_frames(node, node.frame.stats.frames + 1)
        getattr(node, end_method)()
        await task

    asyncio.run(use_node())
    assert next(decode(peer.recv(999))).marking == "TASK"


def test_a_system_can_close_the_node_while_datagrams_arrive(node, peer):
    class Closer(System):
        def process(self, frame):
            peer.sendto(b"x", ("127.0.0.1", node.transport.port))
            time.sleep(0.01)
            node.close()

    node.add(Closer(), critical=True)
    asyncio.run(node.run_async())
    with pytest.raises(RuntimeError, match="closed"):
        asyncio.run(node.run_async())


def test_an_error_in_the_reader_thread_ends_the_run(node, peer):
    def fail_tap(datagrams, is_sent):
        raise OSError("disk full")

    async def run_node():
        async for _ in node.iter_frames_async():
            peer.sendto(b"x", ("127.0.0.1", node.transport.port))

    node.transport.add_tap(fail_tap)
    with pytest.raises(OSError, match="disk full"):
        asyncio.run(run_node())


@pytest.mark.parametrize("duration_s", [-1, float("nan")])
def test_an_invalid_duration_raises_at_the_call(node, duration_s):
    with pytest.raises(ValueError, match="duration_s"):
        node.iter_frames_async(duration_s)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize(("signal_number", "exit_status"), [(signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 143)])
def test_a_signal_deactivates_the_entities_and_ends_the_program(peer, signal_number, exit_status):
    source = f"""
import asyncio
from disworld.node import Node
async def main():
    node = Node(to="127.0.0.1:{peer.getsockname()[1]}", listen="127.0.0.1:0", heartbeat=600)
    node.spawn()
    await node.run_async()
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", source], stderr=subprocess.DEVNULL) as process:
        assert receive_appearance(peer) == 0
        process.send_signal(signal_number)
        assert receive_appearance(peer) == DEACTIVATED
    assert process.returncode == exit_status
