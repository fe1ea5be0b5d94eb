"""`report` against `tshark -T fields`, on 1,000,000 PDUs.

Usage: python tests/benchmarks/after_action.py [states] [crowd] [battle]
"""

import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from captures import WIRE_FIELDS, measure_command, write_exercise
from report import run_rows

from support.captures import pack_entity_state, write_capture
from support.commands import DISWORLD_COMMAND
from support.warfare import pack_detonation, pack_fire, to_location

PDU_COUNT = 1_000_000


def write_battle(path, entity_count=10_000):
    """Two lines of tanks. A tenth of the PDUs are 50,000 shots, which destroy about 4,000 of them."""
    rng = random.Random(1)
    destroyed = set()
    datagrams = []
    event = 0
    while len(datagrams) < PDU_COUNT:
        for number in range(1, entity_count + 1):
            time = len(datagrams) / entity_count
            east_m = 20.0 * number
            if rng.random() < 1 / 18:
                event = event % 65_535 + 1
                shooter = number - 1 or 2
                is_hit = rng.random() < 0.1
                outcome = {"east_m": east_m + 100 * (not is_hit), "result": 1 if is_hit else 3}
                datagrams.append((time, pack_fire(time, shooter, number, event=event, east_m=20.0 * shooter)))
                datagrams.append((time, pack_detonation(time, shooter, number * is_hit, event=event, **outcome)))
                if is_hit:
                    destroyed.add(number)
            fields = {"force": 1 + number % 2, "appearance": (3 << 3) * (number in destroyed)}
            datagrams.append((time, pack_entity_state(number, time, location=to_location(east_m), **fields)))
    write_capture(path, datagrams[:PDU_COUNT])


def compare_with_tshark(write_file, report):
    with tempfile.TemporaryDirectory() as directory:
        capture = Path(directory, "capture")
        page = Path(directory, "report.html")
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory counts what its parent had
            pool.submit(write_file, capture).result()
        fields = (word for field in WIRE_FIELDS for word in ("-e", field))
        tshark_s, _ = measure_command("tshark", "-n", "-r", capture, "-T", "fields", *fields)
        report.print_value("tshark -T fields", tshark_s, "s of CPU")
        for name, options in {"text": (), "--json": ("--json",), "--html": ("--html", page)}.items():
            seconds, megabytes = measure_command(*DISWORLD_COMMAND, "report", capture, *options)
            report.print_value(f"report {name}", seconds, "s of CPU")
            report.check_at_least(f"report {name}, against tshark -T fields", tshark_s / seconds, 5, "times")
            report.check_at_most(f"report {name}, memory", megabytes, 300, "MB")
        report.check_at_most("the page's size", page.stat().st_size / 1e6, 2, "MB")


if __name__ == "__main__":
    writers = {
        "states": partial(write_exercise, pdus=PDU_COUNT),
        "crowd": partial(write_exercise, pdus=PDU_COUNT, entities=100_000),
        "battle": write_battle,
    }
    run_rows({name: partial(compare_with_tshark, write_file) for name, write_file in writers.items()})
