"""The output of `disworld listen` on a terminal: a table that is redrawn in place."""

import numpy as np
from rich.console import Group
from rich.live import Live
from rich.text import Text

from ....components import Columns, Frame, RemoteEntities
from ....protocol.arrays import find_smallest_indices
from ....systems import Phase, System
from .rows import format_rows_to_width, format_totals

_REDRAW_INTERVAL_S = 0.25
_EMPTY_REDRAW_INTERVAL_S = 1.0
_RATE_SMOOTHING_S = 2.0
_FORCE_STYLES = {1: "bright_cyan", 2: "bright_red", 3: "bright_green"}


class LiveTable(System):
    """Shows as many remote entities as fit the terminal, in order of id, and the rate of received PDUs."""

    phase = Phase.PRESENT

    def __init__(self) -> None:
        self._live = Live(auto_refresh=False)
        self._last_draw_time = -np.inf
        self._last_pdu_count = 0
        self._pdus_per_s = 0.0

    def start(self, frame: Frame) -> None:
        """Start the live display."""
        self._live.start()

    def process(self, frame: Frame) -> None:
        """Update the PDU rate and redraw the table, if the redraw interval has passed."""
        elapsed_s = frame.now - self._last_draw_time
        interval_s = _REDRAW_INTERVAL_S if len(frame.world.remote) else _EMPTY_REDRAW_INTERVAL_S
        if elapsed_s < interval_s:
            return
        latest_pdus_per_s = (frame.stats.pdus_in - self._last_pdu_count) / elapsed_s
        self._pdus_per_s += (latest_pdus_per_s - self._pdus_per_s) * min(1, elapsed_s / _RATE_SMOOTHING_S)
        self._last_draw_time = frame.now
        self._last_pdu_count = frame.stats.pdus_in
        self._draw_table(frame)

    def close(self, frame: Frame) -> None:
        """Stop the live display, which restores the cursor."""
        self._live.stop()

    def _draw_table(self, frame: Frame) -> None:
        entity_count = len(frame.world.remote)
        max_row_count = max(1, self._live.console.height - 4)
        columns = _select_lowest_ids(frame.world.remote, max_row_count)
        styles = ["bold underline", *(_FORCE_STYLES.get(force, "") for force in columns.force.tolist())]
        lines = list(zip(format_rows_to_width(columns, self._live.console.width), styles, strict=True))
        if not entity_count:
            lines.append(("    no entities", "dim"))
        footer = f"{self._pdus_per_s:,.1f} PDUs a second; {format_totals(entity_count, frame.stats)}"
        if entity_count > max_row_count:
            footer += f", of which the first {max_row_count} are shown"
        lines.append((footer, "dim"))
        table = Group(*(Text(line, style, no_wrap=True, overflow="ellipsis") for line, style in lines))
        self._live.update(table, refresh=True)


def _select_lowest_ids(remote: RemoteEntities, max_count: int) -> Columns:
    """Return the columns of the `max_count` entities with the lowest keys, sorted by key."""
    return remote.columns(find_smallest_indices(remote.get_keys(), max_count))
