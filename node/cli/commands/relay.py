"""`disworld relay`: joins two networks both ways."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from ....components.settings import to_string_list
from ...plugin_types import load_pdu_types
from ...relay.relay import Relay
from ...relay.sides import derive_side_settings
from ...transports import open_transport
from ..command_wrapper import wrap_command
from ..filters import FilterOptions
from ..messages import UsageError, convert_usage_errors, log
from ..options import NetworkOptions, OverwriteOption, check_duration, make_option
from ..session import write_results_on_exit


@wrap_command()
def run_relay(
    options: NetworkOptions,
    filters: FilterOptions,
    back_to: Annotated[list[str] | None, make_option("HOST[:PORT]", "Where to send on the --listen side.")] = None,
    back_from: Annotated[list[str] | None, make_option("[HOST:]PORT", "Where to listen on the --to side.")] = None,
    as_exercise: Annotated[int | None, make_option("N", "The exercise's number on the --to side.")] = None,
    duration: Annotated[float | None, make_option("SECONDS", "How long to run. Default: until stopped.")] = None,
    stats: Annotated[Path | None, make_option("FILE", "Write the counts at the end, as JSON.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Join the network that --listen names to the one that --to names, both ways."""
    settings = options.load_settings()
    check_duration(duration)
    if settings.offline:
        raise UsageError("a relay needs its networks, so it cannot run --offline")
    if as_exercise is not None and as_exercise not in range(256):
        raise UsageError(f"--as-exercise must be from 0 to 255, not {as_exercise}")
    pdu_types = load_pdu_types(to_string_list(settings.plugin))
    pdu_filter = filters.build_sieve(pdu_types, settings.exercise).filter
    with ExitStack() as stack:
        with convert_usage_errors():
            near_transport, far_transport = (
                stack.enter_context(closing(open_transport(side_settings)))
                for side_settings in derive_side_settings(settings, back_to or [], back_from or [])
            )
        near_transport.restrict_to_localhost()
        far_transport.restrict_to_localhost()
        relay = Relay(
            near_transport,
            far_transport,
            pdu_filter,
            pdu_types,
            as_exercise=as_exercise,
            version=options.get_explicit_version(),
        )
        with write_results_on_exit(relay.get_stats, stats):
            log.info("%s", relay.describe())
            relay.run(duration)
