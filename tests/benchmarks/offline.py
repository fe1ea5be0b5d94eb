"""Times a frame of `fly --offline` and of `run engagement --offline`, in turns with the release."""

from functools import partial

from peers import CHECKOUT, RELEASE, WORKLOADS_SCRIPT, build_commands, compare_mean_times
from report import run_rows


def compare_command(report, command, duration_s, target):
    """Compare the mean frame in the first `duration_s` of the disworld command `command`, without its start-up."""
    options = ["--offline", "--duration", duration_s + 1, "--plugin", f"{WORKLOADS_SCRIPT}:TurnTimer"]
    arguments = ["-m", "disworld.node", *command.split(), *options]
    commands = build_commands({CHECKOUT: arguments, RELEASE: arguments})
    compare_mean_times(report, commands, turn_count=duration_s, targets={RELEASE: target})


ROWS = {
    "fly": partial(compare_command, command="fly", duration_s=20, target=10),
    "fly-turning": partial(
        compare_command, command="fly --at 39.83,-84.05,1500 --speed 50 --bank 20", duration_s=20, target=10
    ),
    "engagement": partial(compare_command, command="run engagement", duration_s=60, target=5),
}

if __name__ == "__main__":
    run_rows(ROWS)
