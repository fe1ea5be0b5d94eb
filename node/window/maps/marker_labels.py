"""The text beside the map's markers: names, munitions' types and groups' counts."""

import re
from functools import lru_cache

import numpy as np
from pygame import SRCALPHA, Rect, Surface

from ....components.transforms import decode_type_code, extract_kind
from ....protocol import siso
from ....protocol.arrays import Floats
from ....protocol.constants import MUNITION
from ....protocol.symbols import find_symbol
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.labels import LabelLayout
from ..layer import View
from .markers import Markers
from .symbols import INK

_MAX_LABELS = 100
_MAX_TYPE_NAME_LENGTH = 18
_DESIGNATION = re.compile(r"(?!Mod |Block )[A-Z][A-Za-z/-]* ?\d\S*")  # such as AIM-120C or Mk 48
_FONT_SIZE = 11
_LABEL_HEIGHT = 14
_COUNT_FONT_SIZE = 10
_COUNT_HEIGHT = 13
_LABEL_COLOURS = [theme.blend_colours(colour, theme.WHITE, 0.55) for colour in theme.FORCE_COLOURS]


@lru_cache(maxsize=1024)
def format_munition_name(type_code: int) -> str:
    """Return a short name of a munition's type, such as "AIM-120", or its symbol's name if SISO lists none."""
    entity_type = decode_type_code(type_code)
    path = siso.get_type_path(entity_type)
    if len(path) < 2:  # the first is the category, such as "Guided"
        return find_symbol(entity_type).name.capitalize()
    # A variant's name may mean nothing by itself, as with "Mod 5" or "Smoke".
    names = [re.sub(r"\(.*?\)|, .*| w/.*", "", name).strip() for name in path[1:]]
    name = next((name for name in reversed(names) if _DESIGNATION.match(name)), names[0])
    if len(name) <= _MAX_TYPE_NAME_LENGTH:
        return name
    designation = _DESIGNATION.match(name)
    return designation[0] if designation else name[: _MAX_TYPE_NAME_LENGTH - 1].rstrip() + "…"


def format_count(entity_count: int, destroyed_count: int) -> str:
    """Return a group's count: "12", or "9/12" if 3 are destroyed. Thousands are rounded, as in "1.2k"."""

    def abbreviate_count(count: int) -> str:
        if count < 1000:
            return str(count)
        return f"{count / 1000:.1f}k" if count < 9950 else f"{count / 1000:.0f}k"

    if 0 < destroyed_count < entity_count:
        return f"{abbreviate_count(entity_count - destroyed_count)}/{abbreviate_count(entity_count)}"
    return abbreviate_count(entity_count)


def get_label_text(view: View, row: int) -> str:
    """Return the label of the scene's `row`: the type of a munition, and otherwise the entity's name."""
    type_code = view.type_code.item(row)
    return format_munition_name(type_code) if extract_kind(type_code) == MUNITION else view.scene.get_name(row)


def draw_counts(view: View, markers: Markers, radius: int) -> list[Rect]:
    """Draw each group's count at its symbol's top right, above the line of its label, and return the rectangles."""
    canvas = view.canvas
    groups = markers.select(markers.entity_count > 1)
    rects = []
    for (x, y), affiliation, entity_count, destroyed_count in zip(
        groups.position.tolist(),
        theme.AFFILIATION_BY_FORCE[view.scene.force[groups.row]].tolist(),
        groups.entity_count.tolist(),
        groups.destroyed_count.tolist(),
        strict=True,
    ):
        text = format_count(entity_count, destroyed_count)
        width = max(_COUNT_HEIGHT, round(canvas.measure_text(text, _COUNT_FONT_SIZE)) + 6)
        rect = Rect(round(x + radius - width / 2), round(y - radius) - 8, width, _COUNT_HEIGHT)
        canvas.draw_sprite(_render_count(text, affiliation, rect.size, canvas.scale), rect.center)
        rects.append(rect)
    return rects


@lru_cache(maxsize=2048)
def _render_count(text: str, affiliation: int, size: tuple[int, int], scale: float) -> Surface:
    """Render a count's badge. A map has more of them than `Canvas.draw_cached` holds."""
    canvas = Canvas(Surface([round(side * scale) for side in size], SRCALPHA))
    canvas.scale = scale
    canvas.draw_box(Rect((0, 0), size), INK, theme.FORCE_COLOURS[affiliation], 4)
    canvas.draw_text(text, (size[0] / 2, size[1] / 2), theme.WHITE, _COUNT_FONT_SIZE, "center")
    return canvas.surface


def draw_subject_label(view: View, row: int, position: Floats, gap: int, layout: LabelLayout) -> Rect:
    """Label the subject on a plate, `gap` points from `position`. If no side is free, it covers what is there."""
    canvas = view.canvas
    text = get_label_text(view, row)
    size = (canvas.measure_text(text, _FONT_SIZE) + 10, _LABEL_HEIGHT + 4)
    x, y = position.tolist()
    rect = layout.force_beside(x, y, gap, *size)
    canvas.draw_box(rect, INK, theme.TEXT_DIM, 3)
    canvas.draw_text(text, rect.center, theme.WHITE, _FONT_SIZE, "center")
    return rect


def draw_labels(view: View, markers: Markers, gap: int, layout: LabelLayout) -> list[Rect]:
    """Label each of `markers` on its first free side, if any, and return the labels' rectangles.

    Single entities take precedence over groups, and upper markers over lower ones.
    """
    canvas = view.canvas
    markers = markers.select(np.argsort(markers.entity_count == 1, kind="stable")[::-1][:_MAX_LABELS])
    rects = []
    for row, (x, y), entity_count, affiliation in zip(
        markers.row.tolist(),
        markers.position.tolist(),
        markers.entity_count.tolist(),
        theme.AFFILIATION_BY_FORCE[view.scene.force[markers.row]].tolist(),
        strict=True,
    ):
        text = get_label_text(view, row)
        if entity_count > 1:
            text += f" +{entity_count - 1}"
        rect = layout.reserve_beside(x, y, gap, canvas.measure_text(text, _FONT_SIZE), _LABEL_HEIGHT)
        if rect:
            canvas.draw_text(text, rect.center, _LABEL_COLOURS[affiliation], _FONT_SIZE, "center", shadow=True)
            rects.append(rect)
    return rects
