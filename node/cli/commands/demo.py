"""`disworld demo`: an aircraft on autopilot, and a second node that receives it."""

from ....systems.exercise import take_part
from ...transports.memory import MemoryNetwork
from ...window import has_display, require_display, show
from ..command_wrapper import wrap_command
from ..demo_flight import DemoFlightPlan, ReceiverErrorMonitor, create_receiver_node, spawn_demo_aircraft
from ..options import HeadlessOption, NodeOptions
from ..session import open_node

_HEADLESS_DURATION_S = 15.0


@wrap_command()
def run_demo(options: NodeOptions, headless: HeadlessOption = False) -> None:
    """Show an aircraft on autopilot and a receiver, talking over real sockets."""
    network = MemoryNetwork() if options.load_settings().offline else None
    is_headless = headless or network is not None or not has_display()
    if not is_headless:
        require_display()
    with (
        open_node(options, transmits=True, transport=network.transport() if network else None) as sender,
        create_receiver_node(sender, network) as receiver,
    ):
        aircraft = spawn_demo_aircraft(sender)
        sender.add(DemoFlightPlan(aircraft), critical=True)
        monitor = sender.add(ReceiverErrorMonitor(aircraft, receiver, print_lines=is_headless), critical=True)
        try:
            if is_headless:
                sender.run(_HEADLESS_DURATION_S if options.duration is None else options.duration)
            else:
                from ...window.layers.receiver_panel import ReceiverPanel  # imports pygame

                take_part(sender)
                sender.add(ReceiverPanel(aircraft, receiver))
                show(sender, options.duration, piloted=aircraft, mode="chase", panels=["reckoning"])
        finally:
            print(monitor.format_summary(sender.frame.stats))
        if not monitor.has_received:
            raise OSError(f"the receiver got no PDUs; it was {receiver.transport.describe()}")
