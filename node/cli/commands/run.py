"""`disworld run`: semi-automated forces."""

from typing import Annotated

from msgspec.structs import replace
from typer import Argument

from ....components.exercise import DamageTable
from ....systems.exercise import take_part
from ....systems.scenario import Scenario, deploy
from ..command_wrapper import wrap_command
from ..console.event_log import EventPrinter
from ..messages import UsageError, convert_usage_errors, log
from ..options import DamageOption, HeadlessOption, NodeOptions, make_option
from ..session import open_node, run_node

OFFLINE_ID = "1:1"


@wrap_command()
def run_scenario(
    scenario: Annotated[str, Argument(metavar="SCENARIO", help="A TOML file, or engagement, naval or crowd.")],
    options: NodeOptions,
    only: Annotated[list[str] | None, make_option("NAME", "Run just this force or group; repeatable.")] = None,
    count: Annotated[int | None, make_option("N", "Scale the groups to this total number of entities.")] = None,
    seed: Annotated[int | None, make_option("N", "Default: the file's.")] = None,
    damage: DamageOption = None,
    headless: HeadlessOption = False,
) -> None:
    """Run the forces of a scenario, and print what happens to them."""
    definition = Scenario.load(scenario)
    damage_table = DamageTable.load(damage) if damage else None
    if seed is not None and seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {seed}")
    with convert_usage_errors():
        definition = replace(definition.select_groups(only or ()), seed=definition.seed if seed is None else seed)
        if count is not None:
            definition = definition.scale_to_count(count)
    if options.load_settings().offline and not options.has_config_key("id"):
        options.id = options.id or OFFLINE_ID  # a random id would make two runs differ
    with open_node(options, transmits=True) as node:
        deploy(node, definition)
        take_part(node, table=damage_table)
        node.add(EventPrinter(), critical=True)
        log.info("%s: %s entities, as %s", definition.name or scenario, f"{len(node.world):,}", node.settings.id)
        run_node(node, options)
