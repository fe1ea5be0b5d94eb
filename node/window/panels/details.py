"""The details panel, which describes the selected entity with SISO names."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from pygame import Rect

from ....components.exercise import extract_damage_bits
from ....components.transforms import decode_type_code
from ....protocol import siso
from ....protocol.appearance import FROZEN
from ....protocol.bulk.keys import extract_exercise, unpack_entity_id
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.units import format_position
from ..layer import View
from ..maps.symbols import render_type_symbol
from ..view_state import ViewState
from .equipment import describe_equipment
from .scrolling import Scroller
from .type_names import format_type_name

WIDTH = 290
_ROW_HEIGHT = 17
_MIN_EQUIPMENT_LINES = 4  # the others may need scrolling
_SECTION_GAP = 8
_MIN_CLIMB_MPS = 0.05


def describe_entity(view: View, row: int, seen_as: int | None) -> dict[str, str]:
    """Return the panel's values for `row`, by label. The guise of another force than `seen_as` is shown as its type."""
    scene = view.scene
    type_code = view.type_code.item(row)
    key = scene.key.item(row)
    force = scene.force.item(row)
    pose = scene.get_pose(np.array([row]))
    ownership = "local" if row < scene.local_count else "remote"
    fields = {"Id": f"{unpack_entity_id(key)}, exercise {extract_exercise(key)}, {ownership}"}
    fields["Force"] = siso.label("ForceID", force) or str(force)
    fields |= _describe_type(type_code)
    alt_type_code = scene.alt_type_code.item(row)
    if alt_type_code not in (0, type_code) and seen_as in (None, force):
        fields["Guise"] = format_type_name(alt_type_code)
    fields["Position"] = format_position(pose.lat_deg.item(), pose.lon_deg.item())
    grid = "MGRS" if view.coordinates == "degrees" else view.coordinates
    fields[grid] = format_position(pose.lat_deg.item(), pose.lon_deg.item(), grid)
    alt_msl_m = (pose.alt_m - scene.sea_level(pose.lat_deg, pose.lon_deg)).item()
    fields["Altitude"] = f"{view.units.format_altitude(alt_msl_m)} MSL"
    if scene.detailed_mask[row]:
        heading, pitch, roll = pose.local_angles_deg[:, 0]
        speed = view.units.format_speed(pose.speed_mps.item(), decimals=1)
        climb_mps = pose.climb_mps.item()
        is_level = abs(climb_mps) < _MIN_CLIMB_MPS
        fields["Speed"] = speed if is_level else f"{speed}, vertical {view.units.format_vertical_speed(climb_mps)}"
        fields["Attitude"] = f"{round(heading) % 360:03}°, pitch {pitch:z.0f}°, roll {roll:z.0f}°"
    fields["State"] = _describe_appearance(type_code, scene.appearance.item(row))
    if scene.dead_reckoning and scene.dead_reckoning.key == key:
        fields["Last PDU"] = f"{scene.dead_reckoning.age_s:z.1f} s ago, algorithm {scene.dead_reckoning.algorithm}"
    return fields


@lru_cache(maxsize=64)
def _describe_type(type_code: int) -> dict[str, str]:
    entity_type = decode_type_code(type_code)
    fields = {"Type": str(entity_type), "Class": next(iter(siso.get_type_path(entity_type)[:-1]), "")}
    if entity_type.country:
        fields["Country"] = siso.label("Country", entity_type.country) or ""
    return {name: text for name, text in fields.items() if text}


@lru_cache(maxsize=64)
def _describe_appearance(type_code: int, appearance: int) -> str:
    bits = siso.describe_bits(siso.appearance_fields(decode_type_code(type_code)), appearance)
    words = [str(bits[name]) for name in ("damage", "health", "lifeformposture") if name in bits] or ["No damage"]
    if appearance & FROZEN:
        words.append("frozen")
    if "isflaming" in bits:
        words.append("flaming")
    elif "issmokeemanating" in bits:
        words.append("smoking")
    if "mobilitykilled" in bits:
        words.append("immobile")
    return ", ".join(words)


@lru_cache(maxsize=1)
def _get_scroller(view_state: ViewState, key: int) -> Scroller:
    """Return the scroll position of the equipment, which is reset when a window shows another entity `key`."""
    return Scroller()


def _draw_lines(canvas: Canvas, left: int, top: int, lines: Iterable[tuple[str, str]]) -> None:
    for index, (label, text) in enumerate(lines):
        y = top + _ROW_HEIGHT * index + _ROW_HEIGHT // 2
        canvas.draw_text(label, (left + 12, y), theme.TEXT_DIM, 11)
        canvas.draw_text(text, (left + 76, y), theme.TEXT, 11, max_width=WIDTH - 86)


def draw_details(view: View, allocate_rect: Callable[[int, int], Rect], row: int, view_state: ViewState) -> None:
    """Draw the details of `row`, in the rectangle that `allocate_rect` returns for a height and its minimum."""
    canvas = view.canvas
    scene = view.scene
    fields = describe_entity(view, row, view_state.visibility.seen_as)
    equipment_lines = [
        ("" if index else label, line)
        for label, lines in describe_equipment(view, row).items()
        for index, line in enumerate(lines)
    ]
    base_height = 96 + _ROW_HEIGHT * len(fields)
    if equipment_lines:
        base_height += _SECTION_GAP
    height = base_height + _ROW_HEIGHT * len(equipment_lines)
    rect = allocate_rect(height, min(height, base_height + _ROW_HEIGHT * _MIN_EQUIPMENT_LINES))
    canvas.draw_panel(rect)
    affiliation = theme.AFFILIATION_BY_FORCE.item(scene.force[row])
    damage = extract_damage_bits(scene.appearance.item(row))
    symbol = render_type_symbol(affiliation, view.type_code.item(row), damage, round(13 * canvas.scale))
    canvas.draw_sprite(symbol, (rect.left + 28, rect.top + 29))
    canvas.draw_text(scene.get_name(row), (rect.left + 54, rect.top + 20), theme.WHITE, 16, max_width=WIDTH - 90)
    canvas.draw_text(
        format_type_name(view.type_code.item(row)),
        (rect.left + 54, rect.top + 39),
        theme.TEXT_DIM,
        max_width=WIDTH - 66,
    )
    canvas.draw_button(
        "Close", Rect(rect.right - 28, rect.top + 8, 20, 20), lambda: view_state.select_entity(None), label="×"
    )
    _draw_lines(canvas, rect.left, rect.top + 55, fields.items())
    if equipment_lines:
        capacity = (rect.height - base_height) // _ROW_HEIGHT
        section = Rect(
            rect.left, rect.top + 55 + _ROW_HEIGHT * len(fields) + _SECTION_GAP, WIDTH, _ROW_HEIGHT * capacity
        )
        canvas.draw_box(Rect(section.left + 12, section.top - _SECTION_GAP // 2, WIDTH - 24, 1), theme.BORDER)
        scroller = _get_scroller(view_state, scene.key.item(row))
        visible_lines = equipment_lines[scroller.get_visible_slice(len(equipment_lines), capacity)]
        scroller.draw_bar(canvas, "equipment", section, len(equipment_lines), capacity)
        _draw_lines(canvas, section.left, section.top, visible_lines)
    actions = {
        "Follow": view_state.toggle_follow,
        "Stealth": view_state.attach_to_selected,
        "Hide": view_state.hide_selected,
    }
    for index, (name, action) in enumerate(actions.items()):
        button = Rect(rect.left + 12 + 90 * index, rect.bottom - 34, 86, 24)
        canvas.draw_button(name, button, action, is_active=name == "Follow" and view_state.is_following)
