"""Frame deadlines on a simulated clock, with a transport whose timeouts follow the 15.6 ms tick of Windows."""

import math
from types import SimpleNamespace

import pytest

from disworld.components import Transport
from disworld.node import Node
from disworld.node import clock as clock_module
from disworld.protocol.bulk.datagrams import Datagrams
from disworld.systems import Phase, System
from support.nodes import build_entity_state

WINDOWS_TICK_S = 1 / 64


class SimulatedTime:
    """Replaces the `time` module in `disworld.node.clock`."""

    def __init__(self):
        self.now = 0.0
        self.sleep_count = 0

    def perf_counter(self):
        return self.now

    def time(self):
        return self.now

    def sleep(self, duration_s):
        self.sleep_count += 1
        self.now += duration_s + 1e-6


class TickingTransport(Transport):
    """Delivers `arrivals`, which are pairs of time and datagram. A wait that times out ends on a tick."""

    is_live = True

    def __init__(self, clock, tick_s, arrivals=()):
        super().__init__()
        self.clock = clock
        self.tick_s = tick_s
        self.arrivals = list(arrivals)

    def wait_for_data(self, timeout_s):
        end = self.clock.now
        if timeout_s:
            end = (math.floor((self.clock.now + timeout_s) / self.tick_s) + 1) * self.tick_s
        has_arrival = bool(self.arrivals) and self.arrivals[0][0] <= end
        self.clock.now = max(self.clock.now, self.arrivals[0][0]) if has_arrival else end
        return has_arrival

    def collect(self, now):
        while self.arrivals and self.arrivals[0][0] <= self.clock.now:
            yield Datagrams.from_payloads([self.arrivals.pop(0)[1]], now)


@pytest.fixture
def clock(monkeypatch):
    simulated_time = SimulatedTime()
    monkeypatch.setattr(clock_module, "time", simulated_time)
    monkeypatch.setattr(clock_module, "sys", SimpleNamespace(platform="linux"))
    return simulated_time


@pytest.mark.parametrize("rate", [10, 60, 200])
@pytest.mark.parametrize(("platform", "max_late_count"), [("win32", 0), ("linux", 6)])
def test_frames_are_on_time_despite_a_coarse_tick(clock, platform, max_late_count, rate):
    clock_module.sys.platform = platform
    with Node(transport=TickingTransport(clock, WINDOWS_TICK_S), rate=rate) as node:
        delays_s = [clock.now - frame.now for frame in node.frames(2)]
    assert len(delays_s) >= 2 * rate + 1 - max_late_count
    assert sum(delay_s > 0.002 for delay_s in delays_s) <= max_late_count


def test_arrival_times_stay_precise_with_a_coarse_tick(clock):
    clock_module.sys.platform = "win32"
    transport = TickingTransport(clock, WINDOWS_TICK_S, [(0.03, build_entity_state()), (0.095, build_entity_state())])
    with Node(transport=transport, rate=10) as node:
        times = [time for frame in node.frames(0.1) for time in frame.inbox.pdus.times]
    assert times == pytest.approx([0.03, 0.095], abs=0.0011)


def test_precise_timeouts_cause_no_polling(clock):
    with Node(transport=TickingTransport(clock, 0.001)) as node:
        node.run(1)
    assert clock.sleep_count == 0


@pytest.mark.parametrize("paused_method", ["wait_for_data", "collect"])
@pytest.mark.parametrize("pause_start", [0.99, 1.005])
def test_pause_at_any_point_times_out_only_the_silent_entity(clock, paused_method, pause_start):
    arrivals = [(0, build_entity_state((1, 2, 1), version=6)), (1.006, b"wakes the node between frames")]
    arrivals += [(time, build_entity_state((1, 2, 2), version=6, stamp_s=time)) for time in range(0, 40, 5)]
    transport = TickingTransport(clock, 1e-4, sorted(arrivals))
    original_method = getattr(transport, paused_method)

    def pause_once(argument):
        if pause_start <= clock.now < 14:
            clock.now += 14
        return original_method(argument)

    setattr(transport, paused_method, pause_once)
    with Node(transport=transport, rate=20) as node:
        assert all("1:2:2" in frame.world for frame in node.frames(29))
        assert "1:2:1" not in node.world


class SlowStart(System):
    """Takes `duration_s` on `clock` to start."""

    def __init__(self, clock, phase, duration_s):
        self.clock = clock
        self.phase = phase
        self.duration_s = duration_s

    def start(self, frame):
        self.clock.now += self.duration_s


def measure_send_lags_s(clock, phase, timestamps):
    """Return the send time minus the timestamp of each PDU of a node that has a slow system in `phase`."""
    lags_s = []

    def record_lag(datagrams):
        lags_s.extend(clock.now - (int.from_bytes(datagram[4:8]) >> 1) * 3600 / 2**31 for datagram in datagrams)

    transport = TickingTransport(clock, 0.001)
    transport.transmit = record_lag
    with Node(transport=transport, heartbeat=0.5, timestamps=timestamps) as node:
        node.spawn()
        node.add(SlowStart(clock, phase, 0.1))
        node.run(1)
    return lags_s


@pytest.mark.parametrize("phase", [Phase.SIMULATE, Phase.PUBLISH, Phase.PRESENT])
def test_slow_first_frame_does_not_bias_the_first_relative_timestamp(clock, phase):
    first_lag_s, *later_lags_s = measure_send_lags_s(clock, phase, "relative")
    assert later_lags_s == pytest.approx([first_lag_s] * 3, abs=0.002)


def test_slow_first_frame_does_not_shift_absolute_timestamps(clock):
    assert measure_send_lags_s(clock, Phase.SIMULATE, "absolute") == pytest.approx([0.1, 0, 0, 0], abs=0.002)
