"""Polling for conditions, so that no test depends on a fixed sleep."""

import time

TIMEOUT_S = 120


def wait_until(condition, between_polls=lambda: time.sleep(0.01)):
    """Poll `condition` until it is true, and return its value."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {TIMEOUT_S} s"
        between_polls()
    return value


def run_until(condition, *nodes):
    """Run `nodes` in real time until `condition` is true."""

    def run_frame():
        time.sleep(0.01)
        for node in nodes:
            node.run(0)

    return wait_until(condition, run_frame)


def read_until_line(pipe, *texts):
    """Read `pipe` up to the next line that contains all of `texts`, and return that line."""
    skipped_lines = []
    for line in pipe:
        if all(text in line for text in texts):
            return line
        skipped_lines.append(line)
    raise AssertionError(f"the command ended with no line that has {texts}:\n{''.join(skipped_lines)}")
