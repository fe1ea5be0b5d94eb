"""Notices: small cards with a title and wrapped text, stacked in a column over the scene."""

from collections.abc import Iterable
from typing import NamedTuple

from pygame import Rect

from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.text_wrapping import wrap_text
from ..drawing.theme import Colour

_PADDING = 12  # points
_TEXT_SIZE = 12
_LINE_HEIGHT = 17
_BOTTOM_PADDING = 8
_GAP = 6
_TITLE_HEIGHT = 26
_BANNER_HEIGHT = 34
_MAX_LINES_PER_PARAGRAPH = 5


class Paragraph(NamedTuple):
    """Text that is wrapped to the width of a notice."""

    text: str
    colour: Colour = theme.TEXT


class Notice(NamedTuple):
    """A card. `colour` is that of its title, or of the title's background if it `is_banner`."""

    title: str
    colour: Colour
    paragraphs: tuple[Paragraph, ...]
    is_banner: bool = False


class NoticeColumn:
    """Places cards from the top of `rect` downwards. `bottom` is the y coordinate below the last card.

    A card that would cover `reserved_rect` is placed below it.
    """

    def __init__(self, canvas: Canvas, rect: Rect, reserved_rect: Rect | None = None) -> None:
        self.canvas = canvas
        self.bottom = rect.top
        self._rect = rect
        self._reserved_rect = reserved_rect

    def draw_notice(self, notice: Notice, footer_height: int = 0) -> Rect:
        """Draw `notice`, and return the empty footer at its end, which is `footer_height` points high."""
        wrapped = self._wrap_notice(notice)
        rect = self._find_next_rect(_compute_height(wrapped) + footer_height)
        self.bottom = rect.bottom + _GAP
        self.canvas.draw_cached(rect, _paint_notice, wrapped)
        self.canvas.add_hit_region(notice.title, rect)
        footer_top = rect.bottom - _BOTTOM_PADDING - footer_height
        return Rect(rect.left + _PADDING, footer_top, rect.width - 2 * _PADDING, footer_height)

    def draw_optional_notices(self, notices: Iterable[Notice]) -> None:
        """Draw those of `notices` that fit in the column."""
        for notice in notices:
            if self._find_next_rect(_compute_height(self._wrap_notice(notice))).bottom <= self._rect.bottom:
                self.draw_notice(notice)

    def _find_next_rect(self, height: int) -> Rect:
        rect = Rect(self._rect.left, self.bottom, self._rect.width, height)
        if self._reserved_rect and rect.colliderect(self._reserved_rect):
            rect.top = self._reserved_rect.bottom
        return rect

    def _wrap_notice(self, notice: Notice) -> Notice:
        """Return `notice` with a paragraph for each line."""
        width = self._rect.width - 2 * _PADDING
        lines = tuple(
            Paragraph(line, paragraph.colour)
            for paragraph in notice.paragraphs
            for line in wrap_text(paragraph.text, width, _TEXT_SIZE, self.canvas.scale, _MAX_LINES_PER_PARAGRAPH)
        )
        return notice._replace(paragraphs=lines)


def _get_header_height(notice: Notice) -> int:
    return _BANNER_HEIGHT + 7 if notice.is_banner else _TITLE_HEIGHT


def _compute_height(wrapped: Notice) -> int:
    return _get_header_height(wrapped) + _LINE_HEIGHT * len(wrapped.paragraphs) + _BOTTOM_PADDING


def _paint_notice(canvas: Canvas, rect: Rect, notice: Notice) -> None:
    left = rect.left + _PADDING
    text_width = rect.width - 2 * _PADDING
    canvas.draw_box(rect, theme.PANEL, notice.colour if notice.is_banner else theme.BORDER, 6)
    if notice.is_banner:
        y = rect.top + _BANNER_HEIGHT // 2
        canvas.draw_box(Rect(rect.topleft, (rect.width, _BANNER_HEIGHT)), notice.colour, radius=6)
        canvas.draw_box(Rect(rect.left, y, rect.width, _BANNER_HEIGHT // 2), notice.colour)
        for bar_left in (left, left + 8):  # the pause symbol
            canvas.draw_box(Rect(bar_left, y - 8, 5, 16), theme.BAR)
        canvas.draw_text(notice.title, (left + 22, y + 1), theme.BAR, 16, max_width=text_width - 22)
    else:
        canvas.draw_text(notice.title, (left, rect.top + 16), notice.colour, 12, max_width=text_width)
    y = rect.top + _get_header_height(notice) + _LINE_HEIGHT // 2
    for line in notice.paragraphs:
        canvas.draw_text(line.text, (left, y), line.colour, _TEXT_SIZE, max_width=text_width)
        y += _LINE_HEIGHT
