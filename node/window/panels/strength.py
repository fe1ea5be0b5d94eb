"""The table of each force's strength, losses, kills and shots."""

from functools import partial

from pygame import Rect

from ...analysis.history import SideStatus
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.layout import split_off_strip
from ..drawing.surface_cache import SurfaceCache
from ..snapshot.analysis import AnalysisSnapshot
from .sidebar_style import COLOUR_BY_SIDE, PADDING

_HEADING_HEIGHT = 26
_ROW_HEIGHT = 19
_NAME_WIDTH = 64
_WIDTH_BY_HEADING = {"Strength": 58, "Losses": 50, "Kills": 44, "Shots": 52}
_PERMANENT_SIDES = ("friendly", "opposing")
_LOSS_COLOUR = theme.blend_colours(theme.BAR, theme.TEXT_FAINT, 0.8)


class StrengthTable:
    """Shows the counts of `disworld report` at the scene's time."""

    def __init__(self) -> None:
        self._cache = SurfaceCache()

    def draw(self, canvas: Canvas, area: Rect, analysis: AnalysisSnapshot) -> None:
        """Draw the table in a strip that is removed from the top of `area`."""
        forces = analysis.history.forces
        statuses = [
            status
            for status, final_status in zip(
                forces.get_statuses(analysis.time_s), forces.get_statuses(float("inf")), strict=True
            )
            if status.side in _PERMANENT_SIDES or any(status[1:] + final_status[1:])
        ]
        note = ""
        if analysis.progress < 1:
            note = f"Analysing the capture: {analysis.progress:.0%}"
        elif analysis.skipped_count:
            note = f"Incomplete: {analysis.skipped_count:,} PDUs were not analysed"
        line_count = len(statuses) + bool(analysis.skipped_count)
        rect = split_off_strip(area, "top", _HEADING_HEIGHT + _ROW_HEIGHT * line_count + 6)
        if analysis.progress < 1:
            statuses = []
        self._cache.draw(canvas, rect, (statuses, note), partial(_paint_table, canvas, rect, statuses, note))


def _paint_table(canvas: Canvas, rect: Rect, statuses: list[SideStatus], note: str) -> None:
    canvas.draw_box(rect, theme.BAR)
    free_rect = rect.inflate(-2 * PADDING, 0)
    heading = split_off_strip(free_rect, "top", _HEADING_HEIGHT).move(0, 2)
    canvas.draw_text("FORCES", heading.midleft, theme.TEXT_DIM, 10)
    numbers_left = heading.right - sum(_WIDTH_BY_HEADING.values())
    column_rights = []
    right = numbers_left
    for title, width in _WIDTH_BY_HEADING.items():
        right += width
        column_rights.append(right)
        canvas.draw_text(title, (right, heading.centery), theme.TEXT_DIM, 10, "midright")

    max_total = max([1, *(status.strength + status.losses for status in statuses)])
    for status in statuses:
        row = split_off_strip(free_rect, "top", _ROW_HEIGHT)
        colour = COLOUR_BY_SIDE[status.side]
        canvas.draw_text(status.side.capitalize(), row.midleft, colour, 11)
        bar = Rect(row.left + _NAME_WIDTH, row.centery - 3, numbers_left - row.left - _NAME_WIDTH, 7)
        for count, fill in ((status.strength + status.losses, _LOSS_COLOUR), (status.strength, colour)):
            canvas.draw_box(Rect(bar.topleft, (-(-bar.width * count // max_total), bar.height)), fill)
        for right, count in zip(column_rights, status[1:], strict=True):
            text_colour = theme.TEXT if count else theme.TEXT_FAINT
            canvas.draw_text(f"{count:,}", (right, row.centery), text_colour, 11, "midright")
    canvas.draw_text(note, (free_rect.left, free_rect.top + _ROW_HEIGHT // 2), theme.CAUTION, 11)
