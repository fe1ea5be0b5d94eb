"""Prints a benchmark's figures beside their targets, and ends with status 1 if any is missed."""

import fnmatch
import sys


class BenchmarkReport:
    def __init__(self):
        self._has_missed_target = False

    def print_value(self, label, value, unit=""):
        print(f"{label:<68} {value:>10,.{3 if abs(value) < 0.2 else 2}f} {unit}", flush=True)

    def print_skipped(self, label, reason):
        print(f"{label:<68} {'skipped':>10} ({reason})", flush=True)

    def check_at_least(self, label, value, target, unit=""):
        self._record_result(label, value, unit, f"at least {target:,g}", value >= target)

    def check_at_most(self, label, value, target, unit=""):
        self._record_result(label, value, unit, f"at most {target:,g}", value <= target)

    def exit_with_status(self):
        sys.exit(self._has_missed_target)

    def _record_result(self, label, value, unit, target, is_met):
        self.print_value(label, value, f"{unit:<6} {target}: {'met' if is_met else 'MISSED'}")
        self._has_missed_target |= not is_met


def run_rows(rows):
    """Run the rows whose names match the command line's glob patterns, or all rows if it has none, and exit.

    `rows` maps each name to a function that takes a `BenchmarkReport`.
    """
    patterns = sys.argv[1:] or ["*"]
    for pattern in patterns:
        if not fnmatch.filter(rows, pattern):
            sys.exit(f"no row matches {pattern!r}; the rows are: {' '.join(rows)}")
    report = BenchmarkReport()
    for name, measure_row in rows.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            print(f"[{name}]", flush=True)
            measure_row(report)
    report.exit_with_status()
