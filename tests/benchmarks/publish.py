"""Times a node that publishes local entities to a loopback socket, in turns with the release and `opendis`."""

from functools import partial

from peers import (
    CHECKOUT,
    OPENDIS,
    RELEASE,
    WORKLOADS_SCRIPT,
    build_commands,
    build_workload_commands,
    compare_mean_times,
)
from report import run_rows
from traffic import FRAME_RATE_HZ

HEARTBEAT_S = 5


def compare_pose(report):
    commands = build_workload_commands("serve_pose_publisher")
    commands |= build_commands({OPENDIS: (WORKLOADS_SCRIPT, "serve_opendis_publisher")})
    compare_mean_times(report, commands, turn_count=6, targets={OPENDIS: 1})


def compare_steady_courses(report, count, targets):
    """Measure two whole heartbeat intervals, so that the mean includes every entity's heartbeat PDUs equally."""
    commands = build_workload_commands("serve_publisher", "steady", count, FRAME_RATE_HZ)
    samples_ms = compare_mean_times(report, commands, turn_count=2 * HEARTBEAT_S, targets=targets)
    report.check_at_most("  the worst frame", samples_ms[CHECKOUT].max(), round(1000 / FRAME_RATE_HZ, 1), "ms")


def compare_sets(report, set_mode, count, targets):
    commands = build_workload_commands("serve_publisher", set_mode, count, 10)
    compare_mean_times(report, commands, turn_count=6, targets=targets)


ROWS = {
    "pose": compare_pose,
    "steady-10": partial(compare_steady_courses, count=10, targets={}),
    "steady-1000": partial(compare_steady_courses, count=1000, targets={}),
    "steady-100000": partial(compare_steady_courses, count=100_000, targets={RELEASE: 1}),
    "each-10": partial(compare_sets, set_mode="each", count=10, targets={}),
    "each-1000": partial(compare_sets, set_mode="each", count=1000, targets={}),
    "arrays-1000": partial(compare_sets, set_mode="arrays", count=1000, targets={}),
    "arrays-100000": partial(compare_sets, set_mode="arrays", count=100_000, targets={RELEASE: 3.5}),
}

if __name__ == "__main__":
    run_rows(ROWS)
