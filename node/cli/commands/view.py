"""`disworld view`: the map of an exercise, live or from a capture."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ....components import parse_force
from ....components.transforms import Visibility
from ....protocol import AcknowledgePdu, AcknowledgeRPdu
from ....systems.exercise import EmissionTracker, Requests
from ...filtering import apply_filter
from ...replay.capture_index import COMMENT_TYPES, START_STOP_TYPES
from ...window import require_display, show
from ...window.snapshot.exercise_control import ExerciseController
from ..command_wrapper import wrap_command
from ..console.lines import EntityLinePrinter
from ..filters import FilterOptions
from ..messages import UsageError, convert_usage_errors
from ..options import HeadlessOption, NodeOptions, make_flag, make_option
from ..playback import SpeedOption, StartOption, open_playback
from ..session import open_node


@wrap_command(prints_only=True)
def view_exercise(
    options: NodeOptions,
    filters: FilterOptions,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="A capture to play. Default: the network.")] = None,
    start: StartOption = None,
    speed: SpeedOption = None,
    seen_as: Annotated[str | None, make_option("FORCE", "Show other forces' entities in their guise.")] = None,
    headless: HeadlessOption = False,
    control: Annotated[bool, make_flag("--control", "Add buttons that send Start, Stop and comments.")] = False,
) -> None:
    """Watch an exercise or a capture on a map, and ride with any entity."""
    if control and file:
        raise UsageError(f"--control sends to a live exercise, so it cannot be used with the capture {file}")
    if control and headless:
        raise UsageError("--control needs the window; instead of --headless, use disworld control")
    with convert_usage_errors():
        visibility = Visibility(seen_as=None if seen_as is None else parse_force(seen_as))
    # A freeze and the replies to --control concern the whole exercise, whichever entities the filters select.
    exempt_types = [] if headless or filters.pdu else START_STOP_TYPES + COMMENT_TYPES
    if control:
        exempt_types += [AcknowledgePdu.pdu_type, AcknowledgeRPdu.pdu_type]
    before_reading = None if headless else require_display
    playback, sieve = open_playback(file, options, filters, start, speed, before_reading, exempt_types)
    with open_node(options, transmits=control, transport=playback) as node:
        node.add(EmissionTracker())
        if control:
            node.add(Requests(), critical=True)
            node.add(ExerciseController(node), critical=True)
        if playback:
            playback.attach(node)
        else:
            apply_filter(node, sieve)
        if headless:
            node.add(EntityLinePrinter(lambda frame: playback.position_s if playback else frame.now), critical=True)
        if headless and playback:
            playback.run(options.duration, wait_at_end=False)
        elif headless:
            node.run(options.duration)
        else:
            show(node, options.duration, visibility=visibility, playback=playback)
