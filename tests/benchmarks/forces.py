"""Times scenarios and the interaction systems by size, on real sockets. `million` as an argument adds that size."""

import gc
import socket
import sys
import time
from contextlib import contextmanager

import msgspec
import numpy as np
from report import BenchmarkReport
from traffic import FRAME_RATE_HZ, TrafficGenerator, send_datagrams

from disworld import protocol as p
from disworld.components.exercise import Damageable, Detonated, Emitters, Fired, Hit, Shoot
from disworld.node import Node
from disworld.node.cli.gc_freeze import GcFreezer
from disworld.protocol.spatial import ned_to_ecef
from disworld.systems import Phase, System
from disworld.systems.exercise import take_part
from disworld.systems.scenario import Scenario, deploy

SABOT = "2.2.225.2.13.1.0"
MISSILE = "2.2.225.1.3.0.0"
SHELL = "2.9.225.2.14.0.0"
BULLET = "2.8.225.2.1.0.0"
WARM_S = 11
MEASURED_S = 5  # by the first, every member has been steered and the heartbeats are spread


class EventCounter(System):
    phase = Phase.PUBLISH

    def __init__(self, kind):
        self.kind = kind
        self.count = 0

    def process(self, frame):
        self.count += len(frame.events(self.kind))


@contextmanager
def create_node(rate, **settings):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        to = f"127.0.0.1:{sink.getsockname()[1]}"
        with Node(listen="127.0.0.1:0", to=to, rate=rate, id="1:1", **settings) as node:
            node.add(GcFreezer())  # as every command has
            yield node
    gc.unfreeze()


def measure_frames_ms(node, warm_s, measured_s, before=lambda frame: None):
    """The CPU time of each frame after the first seconds."""
    times = []
    rate = round(node.settings.rate)
    for frame in range((warm_s + measured_s) * rate):
        before(frame)
        start_time = time.process_time()
        node.step(frame / rate)
        times.append(1e3 * (time.process_time() - start_time))
    assert not node.stats()["rejected"] and not node.stats()["dropped"], node.stats()
    return np.array(times[warm_s * rate :])


def measure_crowd(count):
    with create_node(30 if count < 1e6 else 10) as node:
        deploy(node, Scenario.load("crowd").scale_to_count(count))
        take_part(node)
        times = measure_frames_ms(node, WARM_S, MEASURED_S)
        assert (node.world.local.columns().speed_mps > 1).mean() > 0.99
    return times


def measure_battle(count):
    """Two sides mingle, at one density whatever their size. Each is armed, and a tenth have missiles and emissions."""
    area = {"at": [48, 11], "formation": "scatter", "radius_m": 300 * count**0.5}
    tanks = {"type": "M1A2 SEP", "count": 9, "speed_mps": 8, "turret": True}
    tanks["weapon"] = [{"munition": SABOT, "range_m": 2000, "hit_chance": 0.2, "rounds": 40}]
    gunships = {"type": "1.2.225.20.1.4.0", "speed_mps": 40, "height_m": 200, "laser_code": 1688}
    gunships |= {"iff": {"mode_3": "1200", "mode_c": True}, "emitter": [{"frequency_hz": 35e9}]}
    gunships["weapon"] = [{"munition": MISSILE, "range_m": 5000, "interval_s": 20, "against": "land"}]
    groups = [
        {"name": f"{force} {number}", "force": force, **area, **group}
        for force in ("friendly", "opposing")
        for number, group in enumerate((tanks, gunships))
    ]
    with create_node(30) as node:
        deploy(node, msgspec.convert({"group": groups}, Scenario).scale_to_count(count))
        take_part(node)
        shots = node.add(EventCounter(Fired))
        times = measure_frames_ms(node, WARM_S, MEASURED_S)
        assert shots.count
    return times


def measure_platoons(count):
    """Groups of ten, each in a wedge on a winding route of its own."""
    tanks = {"type": "M1A2 SEP", "count": 10, "formation": "wedge", "speed_mps": 10, "at_end": "loop"}
    groups = []
    for number in range(count // 10):
        lat = 45 + number // 100 / 20
        lon = 5 + number % 100 / 20
        groups.append({"name": str(number), "route": [[lat, lon], [lat + 0.001, lon], [lat, lon + 0.01]], **tanks})
    with create_node(30) as node:
        deploy(node, msgspec.convert({"group": groups}, Scenario))
        take_part(node)
        return measure_frames_ms(node, WARM_S, MEASURED_S)


def build_shell_fields(number, location_ecef_m, **fields):
    descriptor = p.MunitionDescriptor(p.EntityType.parse(SHELL))
    event_id = p.EntityId(9, *divmod(number + 1, 60_000))
    return {
        "exercise": 1,
        "event_id": event_id,
        "location_ecef_m": tuple(location_ecef_m),
        "descriptor": descriptor,
        **fields,
    }


def build_interaction_pdus(traffic, count):
    """So many PDUs of the traffic's entities, which are not Entity State. None is a copy of another."""
    chosen = traffic.records[traffic.rng.integers(len(traffic.records), size=count)]
    pdus = []
    for number, (id, location) in enumerate(zip(chosen["entity_id"].tolist(), chosen["location_ecef_m"], strict=True)):
        id = p.EntityId(*map(int, id))
        beam = p.EmitterBeam(number=1, sweep=p.BeamSweep(number % 6, 1))
        match number % 8:
            case 0 | 1:
                pdu = p.FirePdu(**build_shell_fields(number, location.tolist(), firing_id=id))
            case 2 | 3:
                pdu = p.DetonationPdu(**build_shell_fields(number - 2, location.tolist(), firing_id=id, result=3))
            case 4 | 5:
                pdu = p.ElectromagneticEmissionPdu(emitting_id=id, systems=[p.EmitterSystem(number=1, beams=[beam])])
            case 6:
                pdu = p.IffPdu(emitting_id=id, system_type=1, system_status=1, parameters=(0, 0, 0x2280, 0, 0x2100, 0))
            case _ if number % 16 == 7:
                pdu = p.DesignatorPdu(designating_id=id, power_w=1, spot_ecef_m=tuple(location.tolist()))
            case _:
                pdu = p.DataPdu(originating_id=id, receiving_id=p.ALL_ENTITIES)
        pdus.append(p.encode(pdu))
    return pdus


def measure_receiving(count, *, mixed=True, systems=True):
    """One aircraft among entities that are each updated once a second. If mixed, a third of the PDUs are others."""
    traffic = TrafficGenerator(count)
    warm_s = 2
    measured_s = 2
    others = build_interaction_pdus(traffic, (warm_s + measured_s) * count // 2 * mixed)
    boundaries = np.linspace(0, len(others), (warm_s + measured_s) * FRAME_RATE_HZ + 1).astype(int)
    with create_node(FRAME_RATE_HZ) as node:
        node.spawn(type="Cessna 172 Skyhawk", lat_deg=40, lon_deg=-85, alt_m=900, speed_mps=50)
        if systems:
            take_part(node)

        def send(frame):
            send_datagrams(
                traffic.build_datagrams(frame) + others[boundaries[frame] : boundaries[frame + 1]], node.transport.port
            )

        times = measure_frames_ms(node, warm_s, measured_s, send)
        assert len(node.world.remote) == count and bool(node.get_components(Emitters)) == (mixed and systems)
    return times


@contextmanager
def create_parked_trucks(count, rate=30):
    """Parked lorries, 200 m apart, which nothing harms."""
    with create_node(rate) as node:
        north, east = np.array(np.divmod(np.arange(count), int(count**0.5))) * 200.0
        locations = ned_to_ecef(np.array([north, east, 0 * east]), 48, 11)
        trucks = node.spawn_many(count, type="M977 Cargo", location_ecef_m=locations)
        for truck in trucks:
            truck.add(Damageable(False))
        take_part(node)
        yield node, trucks, locations


def measure_barrage(count, per_frame=100):
    """3,000 shells a second, each of which bursts beside a lorry."""
    with create_parked_trucks(count) as (node, _, locations):
        rng = np.random.default_rng(1)
        hits = node.add(EventCounter(Hit))

        def send(frame):
            bursts = locations[:, rng.integers(count, size=per_frame)].T + rng.uniform(-20, 20, (per_frame, 3))
            fields = [
                build_shell_fields(frame * per_frame + n, location, result=3)
                for n, location in enumerate(bursts.tolist())
            ]
            send_datagrams([p.encode(p.DetonationPdu(**each)) for each in fields], node.transport.port)

        times = measure_frames_ms(node, 2, 2, send)
        assert hits.count == 4 * 30 * per_frame
    return times


def measure_volleys(count, order, per_frame=10):
    """300 rounds a second, each of which flies for about two."""
    with create_parked_trucks(count) as (node, trucks, locations):
        rng = np.random.default_rng(1)
        bursts = node.add(EventCounter(Detonated))

        def shoot(frame):
            for row in rng.integers(count, size=per_frame).tolist():
                node.frame.emit(order(trucks[row], locations[:, row]))

        times = measure_frames_ms(node, 2, 2, shoot)
        assert bursts.count > 30 * per_frame
    return times


def measure_bullets(count):
    direction = ned_to_ecef([1, 0.3, -0.05], 48, 11) - ned_to_ecef([0, 0, 0], 48, 11)
    return measure_volleys(count, lambda shooter, location: Shoot(shooter, BULLET, direction_ecef=direction))


def measure_missiles(count):
    return measure_volleys(
        count, lambda shooter, location: Shoot(shooter, MISSILE, target=get_neighbour(shooter), speed_mps=100)
    )


def get_neighbour(truck):
    return truck.table.entities[truck.row ^ 1]


CASES = {
    "`run crowd`, 30 Hz": measure_crowd,
    "platoons of ten on routes, 30 Hz": measure_platoons,
    "a battle of all against all, 30 Hz": measure_battle,
    "3,000 detonations a second, 30 Hz": measure_barrage,
    "300 bullets a second, 30 Hz": measure_bullets,
    "300 missiles a second, 30 Hz": measure_missiles,
    "receiving, 60 Hz: states, no interaction systems": lambda count: measure_receiving(
        count, mixed=False, systems=False
    ),
    "  states": lambda count: measure_receiving(count, mixed=False),
    "  a third others, no interaction systems": lambda count: measure_receiving(count, systems=False),
    "  a third others": measure_receiving,
}


def run_size_sweep(cases):
    """Prints a row for each case, and gives their mean frames at the largest size."""
    sizes = (10, 1000, 100_000)
    means = []
    print(f"{'mean and worst frame, in ms':<50}", *(f"{count:>14,}" for count in sizes))
    for name, case in cases.items():
        times = [case(count) for count in sizes]
        means.append(times[-1].mean())
        print(f"{name:<50}", *(f"{each.mean():8.2f}{each.max():6.0f}" for each in times), flush=True)
    return means


def main():
    report = BenchmarkReport()
    means = run_size_sweep(CASES)
    if "million" in sys.argv[1:]:
        report.print_value("`run crowd` with 1,000,000, 10 Hz: mean frame", measure_crowd(1_000_000).mean(), "ms")
    crowd_ms, platoons_ms, battle_ms, barrage_ms, bullets_ms, _, bare, idle, _, mixed = means
    for label, ms in {
        "platoons": platoons_ms,
        "a battle": battle_ms,
        "shells": barrage_ms,
        "bullets": bullets_ms,
    }.items():
        report.check_at_most(f"100,000: {label}, over the crowd", ms / crowd_ms, 3, "times")
    report.check_at_most("100,000: receiving states, with the systems over without", idle / bare, 1.25, "times")
    report.check_at_most("100,000: a third others with the systems, over states without", mixed / bare, 3, "times")
    report.exit_with_status()


if __name__ == "__main__":
    main()
