"""`disworld send`: JSON Lines to the network."""

from contextlib import closing
from typing import Annotated

from typer import Argument

from ...transports import open_transport
from ..command_wrapper import wrap_command
from ..json_sender import send_json
from ..messages import UsageError, convert_usage_errors, log, suppress_interrupts
from ..options import NetworkOptions, make_option

_MIN_PACE = 1e-6


@wrap_command()
def send_pdus(
    file: Annotated[str, Argument(metavar="FILE", help="JSON Lines, as dump prints them; - is standard input.")],
    options: NetworkOptions,
    pace: Annotated[float, make_option("N", "The maximum number of PDUs a second. Default: 10000.")] = 10_000,
) -> None:
    """Send PDUs that are written as JSON."""
    if not pace >= _MIN_PACE:
        raise UsageError(f"--pace must be at least {_MIN_PACE:f} PDUs a second, not {pace}")
    settings = options.load_settings()
    with convert_usage_errors():
        transport = open_transport(settings, listening=False)
    with closing(transport), suppress_interrupts():
        transport.restrict_to_localhost()
        log.info("%s", transport.describe())
        send_json(file, transport, settings, version=options.get_explicit_version(), pace=pace)
    if transport.stats.send_errors:
        raise OSError(f"{transport.stats.send_errors:,} datagrams could not be sent")
    log.info("PDUs sent: %d", transport.stats.pdus_out)
