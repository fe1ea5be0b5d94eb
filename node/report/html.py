"""Writes a report as one HTML page that loads nothing, and whose size has a limit."""

import hashlib
import pkgutil
from base64 import b64encode
from string import Template
from typing import BinaryIO

from ... import assets
from ..analysis.model import Report, SideTotal
from .charts import render_shot_chart, render_strength_chart
from .markup import escape_text
from .plot import render_plot
from .tables import NUMERIC_HEADINGS, Cell, Highlight, Name, Table, build_tables, describe_summary

_MAX_TABLE_ROWS = 1000
_MAX_CELL_CHARS = 500
_MIN_SEARCHABLE_ROWS = 16
_MAX_UNSCROLLED_ROWS = 40


def write_html(report: Report, out: BinaryIO) -> None:
    """Write `report` to `out` as a page in UTF-8, with the plot, the charts and the first rows of each table."""
    tables = build_tables(report)
    script = _read_asset("page.js")
    page = Template(_read_asset("page.html")).substitute(
        style=_read_asset("page.css"),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        source=escape_text(report.summary.source),
        summary=describe_summary(report.summary),
        links="".join(f'<a href="#{table.title}">{table.title} <b>{len(table.items):,}</b></a>' for table in tables),
        warnings="".join(f'<p class="warning">{escape_text(warning)}</p>' for warning in report.warnings),
        sides="".join(map(_render_side, report.sides)),
        plot=render_plot(report),
        strength_chart=render_strength_chart(report),
        shot_chart=render_shot_chart(report),
        tables="\n".join(map(_render_table, tables)),
    )
    out.write(page.encode())


def _read_asset(name: str) -> str:
    data = pkgutil.get_data(assets.__name__, f"report/{name}")
    if data is None:
        raise FileNotFoundError(f"the loader of {assets.__name__} cannot read report/{name}")
    return data.decode().replace("\r\n", "\n")  # a browser does this before it checks the script's hash


def _render_side(total: SideTotal) -> str:
    counts = {"losses": total.losses, "shots": total.shots, "hits": total.hits, "kills": total.kills}
    figures = "".join(f"<div><dt>{label}</dt><dd>{count:,}</dd></div>" for label, count in counts.items())
    return (
        f'<article class="card {total.side}"><h2>{total.side}</h2>'
        f"<p><b>{total.survivors:,}</b> of {total.entities:,} survived</p>"
        f'<div class="bar"><i style="width:{total.survivors / max(total.entities, 1):.1%}"></i></div>'
        f"<dl>{figures}</dl></article>"
    )


def _render_table(table: Table) -> str:
    count = len(table.items)
    heading = f"<h2>{table.title} <small>{count:,}</small></h2>"
    if not count:
        return f'<section class="card" id="{table.title}"><header>{heading}</header></section>'
    if count > _MAX_TABLE_ROWS:
        heading += f"<p>The first {_MAX_TABLE_ROWS:,} are shown. A filter selects others, and --json has all.</p>"
    if count >= _MIN_SEARCHABLE_ROWS:
        heading += f'<input type="search" placeholder="Search" aria-label="Search {table.title}">'
    attributes = [' class="n"' if title in NUMERIC_HEADINGS else "" for title in table.headings]
    head = "".join(
        f"<th{attribute}><button>{title}</button>" for attribute, title in zip(attributes, table.headings, strict=True)
    )
    classes = "scroll long" if count > _MAX_UNSCROLLED_ROWS else "scroll"
    rows = []
    for item in table.items[:_MAX_TABLE_ROWS]:
        cells = zip(attributes, table.format_row(item), strict=True)
        rows.append("\n<tr>" + "".join(f"<td{attribute}>{_render_cell(cell)}" for attribute, cell in cells))
    return (
        f'<section class="card" id="{table.title}"><header>{heading}</header>'
        f'<div class="{classes}"><table><thead><tr>{head}<tbody>{"".join(rows)}</table></div></section>'
    )


def _render_cell(cell: Cell) -> str:
    if isinstance(cell, Highlight):
        return f"<mark>{escape_text(cell)}</mark>"
    if not isinstance(cell, Name):
        return escape_text(cell[:_MAX_CELL_CHARS]) + ("…" if len(cell) > _MAX_CELL_CHARS else "")
    dot = f'<i class="{cell.side}"></i>' if cell.side else ""
    detail = f" <small>{escape_text(cell.detail)}</small>" if cell.detail else ""
    return dot + escape_text(cell.text) + detail
