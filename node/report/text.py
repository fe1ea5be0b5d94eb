"""Writes a report as plain text."""

from itertools import chain, islice
from typing import TextIO

from ..analysis.model import Report
from ..escaping import escape_unprintable
from .tables import NUMERIC_HEADINGS, Table, build_side_table, build_tables, describe_summary

_MEASURED_ROW_COUNT = 2000  # the rows that set the column widths; later ones are written as they are formatted


def write_text(report: Report, out: TextIO) -> None:
    """Write `report` to `out` as aligned tables, with control characters escaped."""
    out.write(escape_unprintable(f"{report.summary.source}: {describe_summary(report.summary)}") + "\n")
    for warning in report.warnings:
        out.write(f"Warning: {escape_unprintable(warning)}\n")
    for table in (build_side_table(report), *build_tables(report)):
        out.write(f"\n{table.title}: {len(table.items):,}\n")
        if table.items:
            _write_table(table, out)


def _write_table(table: Table, out: TextIO) -> None:
    rows = ([escape_unprintable(str(cell)) for cell in table.format_row(item)] for item in table.items)
    first_rows = [list(table.headings), *islice(rows, _MEASURED_ROW_COUNT)]
    widths = [max(map(len, column)) for column in zip(*first_rows, strict=True)]
    alignments = [">" if heading in NUMERIC_HEADINGS else "<" for heading in table.headings]
    template = "".join(f"  {{:{alignment}{width}}}" for alignment, width in zip(alignments, widths, strict=True))
    for row in chain(first_rows, rows):
        out.write(template.format(*row).rstrip() + "\n")
