"""A replay stays out of an exercise in which another application simulates."""

import socket
import sys
from contextlib import ExitStack, closing

import pytest

from disworld.components import Settings, Transport
from disworld.node.replay import LiveExerciseError, Playback, Player, open_monitor_transport, player
from disworld.node.transports import open_transport
from disworld.protocol import CommentPdu, DetonationPdu, TransmitterPdu, decode, encode
from disworld.protocol.bulk.datagrams import Datagrams
from support.captures import (
    DEACTIVATED,
    EARTH_RADIUS_M,
    pack_eastward_state,
    pack_entity_state,
    pack_state_update,
    write_capture,
)
from support.commands import run_disworld, start_command, wait_for_exit
from support.nats import start_nats_server
from support.ports import allocate_port

LOOPBACK_BROADCAST = "127.255.255.255"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs loopback broadcast")


class SimulatedNetwork(Transport):
    """A live transport on a simulated clock. It echoes what is sent, and delivers `arrivals` at their times."""

    is_live = True

    def __init__(self, arrivals):
        super().__init__()
        self.clock_s = 0.0
        self.arrivals = list(arrivals)
        self.sent = []

    def sleep(self, seconds):
        self.clock_s += max(seconds, 1e-9)

    def collect(self, now):
        yield Datagrams.from_payloads([payload for time, payload in self.arrivals if time <= self.clock_s])
        self.arrivals = [arrival for arrival in self.arrivals if arrival[0] > self.clock_s]

    def transmit(self, datagrams):
        self.sent += [(self.clock_s, pdu) for payload in datagrams for pdu in decode(payload)]
        self.arrivals += [(self.clock_s + 0.3, payload) for payload in datagrams]


@pytest.fixture
def create_player(tmp_path, monkeypatch):
    def create_player(recorded, arrivals, **playback):
        network = SimulatedNetwork(arrivals)
        monkeypatch.setattr(player.time, "sleep", network.sleep)
        monkeypatch.setattr(player.time, "perf_counter", lambda: network.clock_s)
        return Player(write_capture(tmp_path / "recorded", recorded), network, Playback(**playback)), network

    return create_player


def create_recording(**fields):
    return [(time, pack_eastward_state(number, time + 1, **fields)) for time in range(20) for number in (1, 2)]


@pytest.mark.parametrize(
    "live_pdu",
    [
        pack_entity_state(7),
        pack_state_update(7, 0, (EARTH_RADIUS_M, 0, 0)),
        pack_entity_state(1, 1),
        encode(CommentPdu()) + pack_entity_state(),
    ],
)
def test_nothing_is_sent_if_an_entity_is_received_in_the_first_second(create_player, live_pdu):
    replay, network = create_player(create_recording(), [(0.95, live_pdu)], verbatim=True)
    with pytest.raises(LiveExerciseError, match=r"exercise 1 \(entity 1:2:.*--into-live"):
        replay.run()
    assert network.sent == []


@pytest.mark.parametrize(
    ("live_pdu", "playback"),
    [
        (pack_entity_state(7), {"into_live": True}),
        (pack_entity_state(7), {"as_exercise": 2}),
        (pack_entity_state(7, exercise=3), {}),
        (encode(TransmitterPdu(exercise=1)), {"verbatim": True}),
        (b"junk", {"speed": 10}),
    ],
)
def test_echoes_other_exercises_and_radios_do_not_stop_a_replay(create_player, live_pdu, playback):
    replay, network = create_player(create_recording(), [(0.5, live_pdu), (2, live_pdu)], **playback)
    replay.run()
    assert len(network.sent) == 40


def test_as_exercise_selects_the_exercise_that_is_monitored(create_player):
    replay, _ = create_player(create_recording(), [(0.5, pack_entity_state(7, exercise=4))], as_exercise=4)
    with pytest.raises(LiveExerciseError, match="exercise 4"):
        replay.run()


@pytest.mark.parametrize("playback", [{}, {"verbatim": True}, {"as_exercise": 1, "loop": True}])
def test_withdrawing_deactivates_what_was_sent_and_sends_nothing_else(create_player, playback):
    recorded = [
        *create_recording(),
        (3, pack_eastward_state(3, 4)),
        (4, pack_eastward_state(3, 5, appearance=DEACTIVATED)),
    ]
    recorded += [(9, encode(DetonationPdu(exercise=1, target_id="5:5:1"))), (9, pack_eastward_state(4, 10))]
    replay, network = create_player(recorded, [(9.55, pack_entity_state(1, application=(5, 5)))], **playback)
    with pytest.raises(LiveExerciseError):
        replay.run()
    last_timestamp = next(pdu.timestamp for time, pdu in reversed(network.sent) if time < 9.55)
    deactivations = [pdu for time, pdu in network.sent if time >= 9.55]
    assert [(pdu.entity_id.number, pdu.appearance) for pdu in deactivations] == [(1, DEACTIVATED), (2, DEACTIVATED)]
    assert deactivations[0].location_ecef_m[1] == pytest.approx(95, abs=0.3)
    assert (deactivations[0].timestamp - last_timestamp) % 2**32 / 2**32 * 3600 == pytest.approx(0.5, abs=0.03)


def test_no_id_of_a_live_application_is_deactivated_even_if_it_is_detected_later(create_player):
    recorded = [entry for number in (1, 2, 3) for entry in create_recording(application=(1, number))]
    arrivals = [
        (2.5, pack_entity_state(2, 500, application=(1, 1))),
        (4.9, pack_entity_state(9, 500, application=(1, 2))),
    ]
    replay, network = create_player(recorded, arrivals)
    with pytest.raises(LiveExerciseError):
        replay.run()
    assert [str(pdu.entity_id) for time, pdu in network.sent if time > 2.52] == ["1:3:1", "1:3:2"]


def open_socket(stack, host, port, *, shared=True):
    udp_socket = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
        udp_socket.setsockopt(socket.SOL_SOCKET, option, shared)
    udp_socket.bind((host, port))
    udp_socket.settimeout(10)
    return udp_socket


@linux_only
def test_the_command_withdraws_with_status_1_and_keeps_the_old_recording(tmp_path):
    path = write_capture(tmp_path / "recorded", [(0, pack_entity_state(1)), (50, pack_entity_state(1))])
    old_recording = tmp_path / "old.pcapng"
    old_recording.write_bytes(b"old")
    port = allocate_port()
    options = ("--to", f"127.0.0.1:{port}", "--verbatim", "--record", old_recording, "--overwrite")
    with ExitStack() as stack, start_command("replay", path, *options) as process:
        open_socket(stack, "127.0.0.1", 0).sendto(pack_entity_state(1), (LOOPBACK_BROADCAST, port))
        _, messages = wait_for_exit(process, status=1)
    assert "the replay has withdrawn" in messages
    assert old_recording.read_bytes() == b"old"


@linux_only
def test_a_player_listens_even_if_its_transport_does_not(tmp_path, monkeypatch):
    port = allocate_port()
    path = write_capture(tmp_path / "recorded", create_recording())
    with ExitStack() as stack:
        peer = open_socket(stack, "127.0.0.1", 0)
        monkeypatch.setattr(
            player.time, "sleep", lambda _: peer.sendto(pack_entity_state(7), (LOOPBACK_BROADCAST, port))
        )
        transport = stack.enter_context(closing(open_transport(Settings(to=f"127.0.0.1:{port}"), listening=False)))
        with pytest.raises(LiveExerciseError):
            Player(path, transport).run()


@linux_only
def test_its_own_broadcasts_with_no_timestamps_are_echoes(tmp_path):
    path = write_capture(tmp_path / "recorded", [(index / 20, pack_entity_state(1)) for index in range(5)])
    assert (
        "PDUs sent: 5"
        in run_disworld("replay", path, "--verbatim", "--to", f"{LOOPBACK_BROADCAST}:{allocate_port()}").stderr
    )


@linux_only
@pytest.mark.parametrize("listen", [[], ["{port}"], ["127.0.0.1:{port}"]])
@pytest.mark.parametrize("other_destinations", [[], [LOOPBACK_BROADCAST + ":{port}"]])
def test_the_monitor_does_not_intercept_unicast_to_the_destination(listen, other_destinations):
    port = allocate_port()
    to = [text.format(port=port) for text in ("127.0.0.1:{port}", *other_destinations)]
    with ExitStack() as stack:
        destination = open_socket(stack, "127.0.0.1", port)
        settings = Settings(to=to, listen=[text.format(port=port) for text in listen])
        listener = stack.enter_context(closing(open_monitor_transport(settings)))
        for number in range(20):
            open_socket(stack, "127.0.0.1", 0).sendto(pack_entity_state(number), ("127.0.0.1", port))
            assert destination.recv(2000) == pack_entity_state(number)
        open_socket(stack, "127.0.0.1", 0).sendto(pack_entity_state(99), (LOOPBACK_BROADCAST, port))
        assert listener.wait_for_data(10)
        assert listener.receive(0).to_payloads() == [pack_entity_state(99)]


@linux_only
def test_a_port_that_cannot_be_shared_is_reported_and_the_replay_goes_ahead(tmp_path):
    port = allocate_port()
    path = write_capture(tmp_path / "recorded", [(0, pack_entity_state(1))])
    with ExitStack() as stack:
        destination = open_socket(stack, LOOPBACK_BROADCAST, port, shared=False)
        messages = run_disworld("replay", path, "--verbatim", "--to", f"{LOOPBACK_BROADCAST}:{port}").stderr
        assert destination.recv(2000) == pack_entity_state(1)
    assert "cannot tell whether the exercise is live" in messages


def test_nats_echoes_pass_and_a_live_node_is_detected(tmp_path):
    path = write_capture(tmp_path / "recorded", [(index / 20, pack_entity_state(1)) for index in range(5)])
    port = allocate_port()
    with start_nats_server(port):
        url = f"nats://127.0.0.1:{port}/dis"
        assert "PDUs sent: 5" in run_disworld("replay", path, "--to", url, "--verbatim").stderr
        with (
            closing(open_transport(Settings(to=url))) as peer,
            start_command("replay", path, "--to", url, "--loop") as process,
        ):
            peer.send([pack_entity_state(7)])
            assert "the replay has withdrawn" in wait_for_exit(process, status=1)[1]


def test_a_nats_user_who_may_only_publish_can_replay(tmp_path):
    path = write_capture(tmp_path / "recorded", [(0, pack_entity_state(1))])
    user = '{user: u, password: p, permissions: {subscribe: {deny: ">"}}}'
    config = tmp_path / "server.conf"
    config.write_text(f"no_auth_user: u\nauthorization {{users: [{user}]}}")
    port = allocate_port()
    with start_nats_server(port, "--config", config):
        messages = run_disworld("replay", path, "--to", f"nats://127.0.0.1:{port}/dis").stderr
    assert "cannot tell whether the exercise is live" in messages
    assert "PDUs sent: 1" in messages


@linux_only
def test_zero_timestamp_echoes_are_recognised_on_udp_and_nats_together(tmp_path):
    path = write_capture(tmp_path / "capture", [(0.1 * index, pack_entity_state(1, 0)) for index in range(3)])
    port = allocate_port()
    destinations = ["--to", f"nats://127.0.0.1:{port}/dis", "--to", f"{LOOPBACK_BROADCAST}:{allocate_port()}"]
    with start_nats_server(port):
        result = run_disworld("replay", path, "--verbatim", *destinations)
    assert "PDUs sent: 3" in result.stderr
