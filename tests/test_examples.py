"""The programs in docs/examples/ work with the libraries that they are written for."""

import json
import math
import re
import runpy
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation

from disworld.components import EntityInfo, State
from disworld.components.exercise import Emitters, Iff
from disworld.node import MemoryNetwork, Node
from disworld.node import node as node_module
from disworld.protocol import DetonationPdu, ElectromagneticEmissionPdu, EntityStatePdu, FirePdu
from disworld.systems.exercise import Emissions, EmissionTracker, take_part
from support.commands import run_disworld
from support.nodes import FROZEN, NodeHarness, build_entity_state, list_frame_times
from support.ports import allocate_port
from support.prerequisites import ROOT, require_module
from support.waiting import TIMEOUT_S, wait_until

EXAMPLE_DIRECTORY = ROOT / "docs" / "examples"
WGS84 = pyproj.Geod(ellps="WGS84")
MODEL_PROPERTIES = [
    *(f"position/{name}" for name in ("ecef-x-ft", "ecef-y-ft", "ecef-z-ft", "long-gc-deg", "lat-geod-deg")),
    *(f"attitude/{name}-rad" for name in ("psi", "theta", "phi")),
    "accelerations/Nz",
]


def load_example(name, *required_modules, run_name=None):
    for module in required_modules:
        require_module(module)
    return SimpleNamespace(**runpy.run_path(str(EXAMPLE_DIRECTORY / f"{name}.py"), run_name=run_name))


def create_node_pair(**receiver_settings):
    """Return a node that takes part in interactions, and one that receives from it."""
    network = MemoryNetwork()
    owner = Node(transport=network.transport())
    take_part(owner)
    receiver = Node(transport=network.transport(), **receiver_settings)
    receiver.add(EmissionTracker())
    return owner, receiver


def test_the_manual_links_every_example():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").rglob("*.md"))
    assert [path.name for path in EXAMPLE_DIRECTORY.glob("*.py") if f"examples/{path.name})" not in manual] == []


@pytest.mark.parametrize(
    ("rate", "settings"),
    [(60, {}), (50, {}), (60, {"convergence_time": 0})],  # 50 Hz does not divide the model's rate
)
def test_a_second_node_sees_the_f16_in_a_hard_turn_within_the_thresholds(rate, settings):
    owner, receiver = create_node_pair(**settings)
    f16 = owner.add(load_example("f16", "jsbsim").F16())
    model_samples = []
    remote_samples = []
    pdu_count = 0
    for now in list_frame_times(0, 15, rate):
        owner.step(now)
        pdu_count += len(receiver.step(now).received(EntityStatePdu))
        state = receiver.world[f16.plane.id][State]
        model_samples.append([f16.model[name] for name in MODEL_PROPERTIES])
        remote_samples.append((*state.location_ecef_m, *state.orientation_ecef_rad))
    location_ft, (lon_deg, lat_deg), angles_rad, load_g = np.split(np.transpose(model_samples), [3, 5, 8])
    location_m, orientation_rad = np.split(np.transpose(remote_samples), 2)
    ned_to_ecef = Rotation.from_euler("ZY", np.transpose([lon_deg, -90 - lat_deg]), degrees=True)
    model_attitudes = ned_to_ecef * Rotation.from_euler("ZYX", angles_rad.T)
    errors_rad = (model_attitudes.inv() * Rotation.from_euler("ZYX", orientation_rad.T)).magnitude()
    assert f16.model.get_sim_time() == pytest.approx(15)
    assert load_g[0, -4 * rate :].min() > 7
    assert np.linalg.norm(location_m - location_ft * 0.3048, axis=0).max() <= 1
    assert np.degrees(errors_rad.max()) <= 3
    assert pdu_count < 45


def test_a_second_node_sees_the_gear_afterburner_and_iff_of_the_f16():
    owner, receiver = create_node_pair()
    f16 = owner.add(load_example("f16", "jsbsim").F16())
    gear_positions = {}
    appearance_bits = {}
    for now in list_frame_times(0, 7, rate=20):
        owner.step(now)
        receiver.step(now)
        remote = receiver.world[f16.plane.id]
        (gear,) = remote[State].parts
        assert gear.parameter_type == 3072 + 1  # landing gear, position
        gear_positions[now] = gear.value
        appearance_bits[now] = {bit for bit in range(32) if remote[EntityInfo].appearance >> bit & 1}
    assert [gear_positions[now] for now in (0, 2.5, 7)] == pytest.approx([1, 0.5, 0], abs=0.1)
    assert appearance_bits[1] == {22, 25}  # power plant, gear
    assert appearance_bits[7] == {16, 22}  # afterburner, power plant
    assert remote[Iff].mode_3 == "4521"
    assert remote[Iff].altitude_ft == pytest.approx(10_000, abs=500)


@pytest.mark.parametrize("appearance", [FROZEN, 3 << 3])
def test_the_model_pauses_while_the_f16_is_frozen_or_destroyed(appearance):
    harness = NodeHarness()
    f16 = harness.node.add(load_example("f16", "jsbsim").F16())
    harness.step(0)
    harness.step(0.1)
    f16.plane[EntityInfo].appearance |= appearance
    harness.step(1)
    assert f16.model.get_sim_time() == pytest.approx(0.1)


def test_the_f16_script_hits_its_target_with_one_missile(monkeypatch):
    network = MemoryNetwork()
    receiver = Node(transport=network.transport())
    monkeypatch.setattr(node_module, "open_transport", lambda settings: network.transport())
    load_example("f16", "jsbsim", run_name="__main__")
    frame = receiver.step(60)
    (fire,) = frame.received(FirePdu)
    (detonation,) = frame.received(DetonationPdu)
    states = frame.received(EntityStatePdu)
    types = {state.entity_id: str(state.entity_type) for state in states}
    assert types[fire.firing_id] == "1.2.225.1.3.3.0"
    assert types[fire.munition_id] == "2.1.225.1.2.3.0"
    assert types[detonation.target_id] == "1.2.222.1.2.0.0"
    assert [state.appearance >> 3 & 3 for state in states if state.entity_id == detonation.target_id][-1] == 3


def spawn_from_radar(node, bearing_deg, distance_m, alt_msl_m, type="F-16C (USA)"):
    """Spawn an entity that moves towards the radar's default position."""
    lon_deg, lat_deg, heading_deg = WGS84.fwd(-84, 39.8, bearing_deg, distance_m)
    return node.spawn(
        type=type, lat_deg=lat_deg, lon_deg=lon_deg, alt_msl_m=alt_msl_m, heading_deg=heading_deg % 360, speed_mps=200
    )


def test_the_radar_tracks_the_aircraft_in_range_and_above_the_horizon(capsys):
    radar_node, other_node = create_node_pair()
    radar = radar_node.add(load_example("radar").Radar())
    far = spawn_from_radar(other_node, 90, 60_000, alt_msl_m=1000)
    near = spawn_from_radar(other_node, 200, 30_000, alt_msl_m=100)
    entering = spawn_from_radar(other_node, 300, 75_100, alt_msl_m=2000)
    spawn_from_radar(other_node, 90, 60_000, alt_msl_m=100)  # the horizon is at 7 km + 36 km
    spawn_from_radar(other_node, 0, 1000, alt_msl_m=0, type="M1A2 SEP")
    tracked_ids = {}
    for now in list_frame_times(0, 5, rate=10):
        if now == 3:
            near.remove()
        other_node.step(now)
        radar_node.step(now)
        if now in (1, 3, 5):
            (system,) = other_node.world[radar.site.id][Emitters].systems
            tracked_ids[now] = [track.entity_id for track in system.beams[0].targets]
    assert system.name == 5575
    assert tracked_ids == {1: [near.id, far.id], 3: [near.id, far.id, entering.id], 5: [far.id, entering.id]}
    assert f"0 s  {far.id}  60.0 km  bearing 090  closure 200 m/s" in capsys.readouterr().out


def test_the_radar_lists_only_the_ten_nearest_aircraft():
    harness = NodeHarness(plugin=str(EXAMPLE_DIRECTORY / "radar.py"))
    harness.node.add(Emissions())
    aircraft = [spawn_from_radar(harness.node, 0, 30_000 - 100 * index, alt_msl_m=1000) for index in range(200)]
    harness.step(0)
    (pdu,) = harness.get_sent_pdus(ElectromagneticEmissionPdu)
    assert [track.entity_id for track in pdu.systems[0].beams[0].targets] == [item.id for item in aircraft[:-11:-1]]


def test_the_radar_runs_from_the_command_line():
    plugin_path = str(EXAMPLE_DIRECTORY / "radar.py")
    result = run_disworld("run", "engagement", "--plugin", plugin_path, "--offline", "--duration", "3")
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"^2 s .* km  bearing 3", result.stdout, re.MULTILINE)) == 1  # the Skyhawk


@contextmanager
def serve_app(app):
    """Run `app` under uvicorn in a thread, and yield its port."""
    uvicorn = require_module("uvicorn")
    port = allocate_port()
    server = uvicorn.Server(uvicorn.Config(app, "127.0.0.1", port, log_config=None))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive())
        yield port
    finally:
        server.should_exit = True
        thread.join(TIMEOUT_S)
    assert not thread.is_alive()


def test_the_websocket_streams_a_moving_entity_and_refuses_other_origins(caplog):
    example = load_example("web_feed", "fastapi", "websockets")
    connect = require_module("websockets.sync.client").connect
    dis_port = allocate_port()
    address = f"127.0.0.1:{dis_port}"
    with serve_app(example.create_app(listen=address)) as port, socket.socket(type=socket.SOCK_DGRAM) as sender:
        url = f"ws://127.0.0.1:{port}/entities"
        with connect(url, proxy=None) as websocket:
            assert json.loads(websocket.recv(TIMEOUT_S)) == []
            sender.sendto(build_entity_state(velocity=(0, 100, 0)), ("127.0.0.1", dis_port))
            (first,) = wait_until(lambda: json.loads(websocket.recv(TIMEOUT_S)))
            wait_until(lambda: json.loads(websocket.recv(TIMEOUT_S))[0]["lon_deg"] > first["lon_deg"])
        assert (first["id"], first["marking"]) == ("1:2:3", "TEST")
        with pytest.raises(require_module("websockets").InvalidStatus, match="403"):
            connect(url, origin="http://127.0.0.2", proxy=None)
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


@pytest.fixture
def intercept_env():
    with load_example("intercept_env", "gymnasium").InterceptEnv() as env:
        yield env


def test_the_environment_passes_check_env(intercept_env):
    """Its warnings are errors here, such as that for a repeated step whose result is not identical."""
    require_module("gymnasium.utils.env_checker").check_env(intercept_env, skip_render_check=True)


@pytest.mark.parametrize("seed", range(3))
def test_pure_pursuit_captures_the_target(intercept_env, seed):
    observation, _ = intercept_env.reset(seed=seed)
    is_terminated = False
    while not is_terminated:
        fighter = intercept_env.fighter[State]
        target = intercept_env.target[State]
        bearing_deg, _, distance_m = WGS84.inv(fighter.lon_deg, fighter.lat_deg, target.lon_deg, target.lat_deg)
        assert observation[0] * 100_000 == pytest.approx(distance_m, rel=0.002)  # the geodesic is 5 km lower
        assert observation[1] * 180 == pytest.approx(math.remainder(bearing_deg - fighter.heading_deg, 360), abs=0.01)
        observation, reward, is_terminated, is_truncated, _ = intercept_env.step(1 + int(np.sign(observation[1])))
        assert not is_truncated
    assert reward == 1


def test_an_episode_in_a_constant_turn_is_truncated_and_reset_replaces_the_entities(intercept_env):
    intercept_env.reset(seed=1)
    results = [intercept_env.step(0) for _ in range(200)]
    assert all(observation in intercept_env.observation_space for observation, *_ in results)
    assert [is_truncated for *_, is_truncated, _ in results] == [False] * 199 + [True]
    intercept_env.reset()
    assert len(intercept_env.node.world) == 2
