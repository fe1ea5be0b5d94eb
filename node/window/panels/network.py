"""The network panel: rates by PDU type, bandwidth, losses, and the time that each system takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pygame import Rect

from ....protocol import siso
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.layout import PanelLayout
from ..drawing.units import format_si, round_up_step
from ..snapshot.traffic import HISTORY_LENGTH, SAMPLE_INTERVAL_S, TrafficSnapshot

_ROW_HEIGHT = 16
_PLOT_HEIGHT = 44
_FIXED_HEIGHT = 62 + _PLOT_HEIGHT
_MAX_TYPES = 6
_MAX_REASONS = 3
_MAX_SYSTEMS = 6
_TableRow = tuple[str, str, str, theme.Colour]


def build_table_rows(traffic: TrafficSnapshot, render_timings: Sequence[tuple[float, float]]) -> list[_TableRow]:
    """Return the table's rows, each with a name, two values and a colour. Headings have `theme.TEXT_DIM`."""
    stats: dict[str, Any] = traffic.stats or {"rejected": {}, "dropped": 0, "overruns": 0}
    rates = traffic.pdus_per_s
    total = traffic.pdus_per_s.sum(axis=0)

    def build_rate_row(name: str, values: Any, unit: str = "") -> _TableRow:
        return name, format_si(values[0], unit), format_si(values[1], unit), theme.TEXT

    def build_count_row(name: str, number: int) -> _TableRow:
        return name, "", f"{number:,}", theme.CAUTION if number else theme.TEXT

    busiest_types = [number for number in (-total).argsort(kind="stable").tolist()[:_MAX_TYPES] if total[number]]
    rows = [("PDUS A SECOND", "IN", "OUT", theme.TEXT_DIM), build_rate_row("All", rates.sum(axis=1))]
    for pdu_type in busiest_types:
        type_name = siso.label("DisPduType", pdu_type) or f"Type {pdu_type}"
        rows.append(build_rate_row(f"   {type_name}", rates[:, pdu_type]))
    rows.append(build_rate_row("Bandwidth", traffic.bits_per_s, "b/s"))

    rows.append(("FAULTS", "", "", theme.TEXT_DIM))
    rows.append(build_count_row("Dropped by the kernel", stats["dropped"]))
    rows.append(build_count_row("Rejected", sum(stats["rejected"].values())))
    reasons = sorted(stats["rejected"].items(), key=lambda reason: -reason[1])[:_MAX_REASONS]
    rows += [build_count_row(f"   {reason.replace('_', ' ')}", count) for reason, count in reasons]
    rows.append(build_count_row("Late frames", stats["overruns"]))

    rows.append(("FRAME TIME", "", "MS", theme.TEXT_DIM))
    rows.append(("Node", "", f"{sum(ms for _, ms in traffic.system_ms):.2f}", theme.TEXT))
    rows += [(f"   {name.strip('_')}", "", f"{ms:.2f}", theme.TEXT) for name, ms in traffic.system_ms[:_MAX_SYSTEMS]]
    if len(render_timings) > 1:
        fps = (len(render_timings) - 1) / max(render_timings[-1][0] - render_timings[0][0], 1e-3)
        mean_ms = 1e3 * sum(duration_s for _, duration_s in render_timings) / len(render_timings)
        rows.append(("Window", f"{fps:.0f} fps", f"{mean_ms:.1f}", theme.TEXT))
    return rows


def draw_network(
    canvas: Canvas,
    layout: PanelLayout,
    traffic: TrafficSnapshot,
    render_timings: Sequence[tuple[float, float]],
) -> None:
    """Draw the rate plot and the table, without its last indented rows if `layout` has no room for them."""
    rows = build_table_rows(traffic, render_timings)
    min_row_count = sum(not name.startswith(" ") for name, *_ in rows)
    rect = layout.allocate_rect(_FIXED_HEIGHT + _ROW_HEIGHT * len(rows), _FIXED_HEIGHT + _ROW_HEIGHT * min_row_count)
    while len(rows) > max(min_row_count, (rect.height - _FIXED_HEIGHT) // _ROW_HEIGHT):
        rows.pop(max(index for index, (name, *_) in enumerate(rows) if name.startswith(" ")))
    canvas.draw_panel(rect, "Network")
    plot = Rect(rect.left + 12, rect.top + 30, rect.width - 24, _PLOT_HEIGHT)
    canvas.draw_box(plot, theme.RECESSED)
    history = np.reshape(traffic.history, (-1, 2))
    max_rate = round_up_step(max(1, history.max(initial=0)))
    canvas.draw_text(
        f"{HISTORY_LENGTH * SAMPLE_INTERVAL_S:.0f} s, up to {format_si(max_rate)} PDU/s",
        (plot.right, rect.top + 17),
        theme.TEXT_FAINT,
        10,
        "midright",
    )
    x = plot.right - 1 - np.arange(len(history))[::-1] * (plot.width - 1) / HISTORY_LENGTH
    for rates, line_colour in zip(history.T[::-1], (theme.GOOD, theme.ACCENT), strict=True):
        canvas.draw_line(np.array([x, plot.bottom - 2 - rates / max_rate * (plot.height - 4)]).T, line_colour)
    y = plot.bottom - 4
    for name, first, second, colour in rows:
        y += _ROW_HEIGHT
        size = 11
        if colour == theme.TEXT_DIM:  # a heading
            y += 7
            size = 10
        canvas.draw_text(name, (plot.left, y), colour, size, max_width=plot.width - (124 if first else 60))
        canvas.draw_text(first, (plot.right - 68, y), theme.ACCENT if first == "IN" else colour, size, "midright")
        canvas.draw_text(second, (plot.right, y), theme.GOOD if second == "OUT" else colour, size, "midright")
