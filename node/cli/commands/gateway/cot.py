"""`disworld gateway cot`: publishes the positions of TAK users as entities."""

from typing import Annotated

from typer import Argument

from ....gateways.cot import CotGateway
from ...command_wrapper import wrap_command
from ...messages import UsageError, convert_usage_errors
from ...options import NodeOptions, make_option
from ...session import open_node, run_node


@wrap_command()
def run_cot_gateway(
    options: NodeOptions,
    url: Annotated[
        str,
        Argument(
            metavar="URL",
            help="A TAK server as tcp:// or tls://HOST:PORT, or udp://ADDRESS:PORT to listen on.",
            show_default=False,
        ),
    ],
    seen_as: Annotated[
        str, make_option("FORCE", "The force of TAK's friendly tracks. Default: friendly.")
    ] = "friendly",
) -> None:
    """Publish the positions of TAK users as entities. Other Cursor on Target tracks are published too."""
    if options.load_settings().offline:
        raise UsageError("gateway cot receives in real time, so it cannot be used with --offline")
    with convert_usage_errors():
        gateway = CotGateway(url, seen_as)
    with open_node(options, transmits=True) as node:
        node.add(gateway, critical=True)
        run_node(node, options)
