"""The buttons and keys of `view --control`, and the replies to what they sent."""

import heapq
from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np
from pygame import Rect

from ....components import Frame
from ....protocol import EntityId
from ....protocol.bulk.keys import unpack_entity_id
from ....protocol.wire.identifiers import ALL_ENTITIES
from ....systems.exercise.management.addressing import EntityScope
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.text_field import TextField
from ..drawing.units import format_clock_time
from ..key_binding import KeyBinding, bind_press
from ..snapshot.exercise_control import ControlSnapshot, ExerciseController, RequestOutcome
from ..snapshot.management import MAX_COMMENT_LENGTH
from ..snapshot.scene import Scene
from ..view_state import ViewState
from .management_text import format_id, format_names
from .notices import Notice, NoticeColumn, Paragraph

CONFIRMATION_TIMEOUT_S = 10.0
_ROW_HEIGHT = 32  # points
_BUTTON_GAP = 6
_MAX_LISTED_APPLICATIONS = 6


class ControlPanel:
    """Sends Start, Stop and comments through `controller`. A Stop needs a confirmation, with another key or button."""

    def __init__(
        self,
        view_state: ViewState,
        controller: ExerciseController,
        post_request: Callable[[Callable[[Frame], object]], None],
    ) -> None:
        self._view_state = view_state
        self._controller = controller
        self._post_request = post_request
        self._comment_field = TextField(MAX_COMMENT_LENGTH, self._send_comment)
        self._scene: Scene | None = None
        self._confirmation_deadline: float | None = None  # on the node's clock

    def build_bindings(self) -> list[KeyBinding]:
        """Return the key bindings. While a Stop awaits its confirmation, Escape cancels it."""
        bindings = [
            bind_press("f5", "Send Start", self._send_start),
            bind_press("f6 f8", "Send Stop, confirm it", self._toggle_confirmation, self._confirm_stop),
            bind_press("f7", "Send a comment", self._focus_comment_field),
        ]
        if self._confirmation_deadline is not None:
            bindings.append(bind_press("escape", "Cancel the Stop", self._cancel_confirmation))
        return bindings

    def draw(self, column: NoticeColumn, scene: Scene, control: ControlSnapshot) -> None:
        """Draw the buttons, and under them the confirmation or the replies."""
        self._scene = scene
        if self._confirmation_deadline is not None and scene.now >= self._confirmation_deadline:
            self._cancel_confirmation()
        canvas = column.canvas
        is_confirming = self._confirmation_deadline is not None
        is_typing = self._view_state.focused_field is self._comment_field
        has_field = is_typing or bool(self._comment_field.text)
        title = f"CONTROL OF EXERCISE {control.exercise}"
        if control.sends_only_to_localhost:
            title += "  ·  localhost only"
        row_count = 2 if has_field else 1
        footer = column.draw_notice(Notice(title, theme.TEXT_DIM, ()), row_count * _ROW_HEIGHT)
        start_rect, stop_rect, comment_rect = _split_row(footer, 0, 3)
        canvas.draw_button("Start", start_rect, self._send_start, label="Start  F5")
        canvas.draw_button("Stop", stop_rect, self._toggle_confirmation, is_active=is_confirming, label="Stop…  F6")
        canvas.draw_button("Comment", comment_rect, self._focus_comment_field, is_active=is_typing, label="Comment  F7")
        if has_field:
            [field_rect] = _split_row(footer, 1, 1)
            self._comment_field.draw(canvas, field_rect, "", has_focus=is_typing)
            canvas.add_hit_region("comment field", field_rect, lambda _: self._focus_comment_field())
        if is_confirming:
            self._draw_confirmation(column, control)
        warnings = tuple(Paragraph(text) for text in _iter_warnings(control))
        if warnings:
            column.draw_notice(Notice("Some simulations are unreachable", theme.DANGER, warnings))
        if control.outcome and not is_confirming:
            column.draw_notice(_build_outcome_notice(control.outcome))

    def _draw_confirmation(self, column: NoticeColumn, control: ControlSnapshot) -> None:
        text = f"This freezes every simulation in exercise {control.exercise}."
        footer = column.draw_notice(Notice("Send Stop?", theme.DANGER, (Paragraph(text),)), _ROW_HEIGHT + 4)
        confirm_rect, cancel_rect = _split_row(footer.move(0, 4), 0, 2)
        _draw_danger_button(column.canvas, "Confirm stop", confirm_rect, self._confirm_stop, "Stop everyone  F8")
        column.canvas.draw_button("Cancel stop", cancel_rect, self._cancel_confirmation, label="Cancel  Esc")

    def _toggle_confirmation(self) -> None:
        if self._confirmation_deadline is None and self._scene is not None:
            self._confirmation_deadline = self._scene.now + CONFIRMATION_TIMEOUT_S
        else:
            self._cancel_confirmation()

    def _cancel_confirmation(self) -> None:
        self._confirmation_deadline = None

    def _confirm_stop(self) -> None:
        if self._confirmation_deadline is not None:
            self._send_start_stop(is_stop=True)

    def _send_start(self) -> None:
        self._send_start_stop(is_stop=False)

    def _send_start_stop(self, *, is_stop: bool) -> None:
        self._cancel_confirmation()
        applications = [] if self._scene is None else _list_applications(self._scene)
        self._post_request(partial(self._controller.send_start_stop, is_stop=is_stop, applications=applications))

    def _focus_comment_field(self) -> None:
        self._cancel_confirmation()
        self._view_state.focused_field = self._comment_field

    def _send_comment(self) -> None:
        text = self._comment_field.text.strip()
        self._comment_field.text = ""
        if text:
            self._post_request(partial(self._controller.send_comment, text=text))


def _split_row(footer: Rect, row_index: int, count: int) -> list[Rect]:
    width = (footer.width + _BUTTON_GAP) // count
    top = footer.top + 2 + row_index * _ROW_HEIGHT
    return [Rect(footer.left + index * width, top, width - _BUTTON_GAP, _ROW_HEIGHT - 6) for index in range(count)]


def _draw_danger_button(canvas: Canvas, name: str, rect: Rect, on_click: Callable[[], object], label: str) -> None:
    canvas.draw_box(rect, theme.DANGER, radius=4)
    canvas.draw_text(label, rect.center, theme.BAR, 11, "center")
    canvas.add_hit_region(name, rect, lambda _: on_click())


def _list_applications(scene: Scene) -> list[EntityId]:
    """Return the applications of the remote entities in the controlled exercise."""
    assert scene.management.control
    keys = scene.key[scene.local_count :]
    keys = keys[EntityScope.from_receiving_id(scene.management.control.exercise, ALL_ENTITIES).match_keys(keys)]
    return [unpack_entity_id(key) for key in np.unique(keys & ~0xFFFF).tolist()]


def _iter_warnings(control: ControlSnapshot) -> Iterator[str]:
    if control.has_unreached_hosts:
        yield "DIS comes from other hosts, but nothing is sent to them. Name their address with --to."
    if control.other_exercises:
        numbers = format_names([str(number) for number in control.other_exercises[:3]], len(control.other_exercises))
        yield f"Entities were also seen in exercise {numbers}. Choose one with --exercise."
    if control.send_error_count:
        yield f"Datagrams that could not be sent: {control.send_error_count:,}"


def _build_outcome_notice(outcome: RequestOutcome) -> Notice:
    paragraphs = []
    if outcome.able:
        paragraphs.append(Paragraph(f"Able to comply: {_format_applications(outcome.able)}", theme.GOOD))
    for response in sorted({response for _, response in outcome.refusals})[:3]:
        applications = [application for application, other in outcome.refusals if other == response]
        paragraphs.append(Paragraph(f"{response.capitalize()}: {_format_applications(applications)}", theme.DANGER))
    if outcome.unanswered and outcome.has_ended:
        paragraphs.append(Paragraph(f"No reply: {_format_applications(outcome.unanswered)}", theme.CAUTION))
    elif outcome.unanswered:
        paragraphs.append(Paragraph(f"Waiting for {_format_applications(outcome.unanswered)}", theme.TEXT_DIM))
    if not paragraphs:
        paragraphs.append(Paragraph("No replies" if outcome.has_ended else "Waiting for replies", theme.CAUTION))
    title = f"{'Stop' if outcome.is_stop else 'Start'} sent at {format_clock_time(outcome.utc)}"
    return Notice(title, theme.TEXT, tuple(paragraphs))


def _format_applications(applications: Collection[EntityId]) -> str:
    first_applications = heapq.nsmallest(_MAX_LISTED_APPLICATIONS, applications)
    return format_names([format_id(application) for application in first_applications], len(applications))
