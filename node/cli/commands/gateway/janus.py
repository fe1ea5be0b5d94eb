"""`disworld gateway janus` and `janus-client`: the two ends of the Janus link."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from .....components.exercise import DamageTable
from .....systems.gateways.janus import JanusGateway, TypeMapping, UtmGrid
from .....systems.terrain import terrain_of
from ....gateways.janus.example_client import ExampleJanusClient
from ....gateways.janus.example_simulation import ExampleSimulation
from ...command_wrapper import wrap_command
from ...messages import UsageError, convert_usage_errors
from ...options import NodeOptions, make_flag, make_option
from ...session import open_node, run_node

ScenarioOption = Annotated[str, make_option("A|B|C|D", "The forces of the example simulation. Default: C.")]
IntervalOption = Annotated[float, make_option("SECONDS", "The heartbeat of the Janus link. Default: 4.")]


@wrap_command()
def serve_janus(
    options: NodeOptions,
    port: Annotated[int, make_option("N", "The TCP port for Janus. Default: 3001.")] = 3001,
    host: Annotated[
        str, make_option("ADDRESS", "The address to bind; 0.0.0.0 is all interfaces. Default: 127.0.0.1.")
    ] = "127.0.0.1",
    utm_zone: Annotated[
        str, make_option("ZONE", "Of Janus's map, with N or S for the hemisphere. Default: 10N.")
    ] = "10N",
    equivalence: Annotated[Path | None, make_option("FILE", "The table of types, sides and munitions.")] = None,
    damage: Annotated[
        Path | None, make_option("FILE", "The table of what DIS munitions do to Janus's objects.")
    ] = None,
    interval: IntervalOption = 4.0,
    stay: Annotated[bool, make_flag("--stay", "When Janus is done, wait for another run.")] = False,
    demo: Annotated[bool, make_flag("--demo", "Run the example simulation too.")] = False,
    scenario: ScenarioOption = "C",
) -> None:
    """Serve the Janus link protocol over TCP."""
    settings = options.load_settings()
    _check_link_options(port, interval)
    if settings.offline and not demo:
        raise UsageError("a client runs in real time, so --offline needs --demo")
    with convert_usage_errors():
        grid = UtmGrid(utm_zone)
        simulation = ExampleSimulation(scenario)
    gateway = JanusGateway(
        grid,
        terrain_of(settings),
        host=host,
        port=0 if settings.offline else port,
        heartbeat_s=interval,
        type_mapping=TypeMapping.load(equivalence),
        damage_table=DamageTable.load(damage) if damage else None,
    )
    address = gateway.open_listener().address
    with open_node(options, transmits=True) as node:
        if not stay:
            gateway.on_done = node.stop
        for system in gateway.systems:
            node.add(system, critical=True)
        if demo:
            node.add(ExampleJanusClient(simulation, address, interval), critical=True)
        run_node(node, options)


@wrap_command()
def run_janus_client(
    port: Annotated[int, make_option("N", "The gateway's TCP port. Default: 3001.")] = 3001,
    host: Annotated[str, make_option("ADDRESS", "The gateway's host. Default: 127.0.0.1.")] = "127.0.0.1",
    interval: IntervalOption = 4.0,
    scenario: ScenarioOption = "C",
    duration: Annotated[float, make_option("SECONDS", "How long to run. Default: until stopped.")] = math.inf,
) -> None:
    """Run the example simulation against a gateway."""
    _check_link_options(port, interval)
    with convert_usage_errors():
        simulation = ExampleSimulation(scenario)
    with suppress(KeyboardInterrupt):
        ExampleJanusClient(simulation, (host, port), interval).run(duration)
    print(simulation.format_outcome())


def _check_link_options(port: int, interval: float) -> None:
    if not 0 <= port <= 0xFFFF:
        raise UsageError(f"--port must be from 0 to 65535, not {port}")
    if not 0.05 <= interval <= 3600:
        raise UsageError(f"--interval must be from 0.05 to 3600 seconds, not {interval}")
