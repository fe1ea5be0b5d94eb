"""The display of the exercise's management state, in every view."""

from collections.abc import Callable
from functools import partial

from pygame import Rect

from ....components import Frame
from ....protocol.appearance import FROZEN
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..key_binding import KeyBinding
from ..layer import View
from ..snapshot.freeze_orders import FreezeOrder
from ..snapshot.management import ManagementMonitor
from ..snapshot.scene import Scene
from ..view_state import ViewState
from .control import ControlPanel
from .freeze_status import FreezeStatus, compute_freeze_status
from .management_text import iter_comment_notices, iter_freeze_notices
from .notices import NoticeColumn

# The column is at the top left, where it ends before the HUD's speed tape, and above the inset map and the map's scale.
_COLUMN_WIDTH = 320  # points
_MARGIN = 10
_BOTTOM_MARGIN_3D = 190
_BOTTOM_MARGIN_MAP = 60
_EMPTY_TEXT_HEIGHT = 56  # of the text at the centre of an empty map
_BORDER_WIDTH = 4
# A large scene has its status computed only in some frames.
_ENTITY_TESTS_PER_FRAME = 20_000
_MAX_FRAMES_PER_STATUS = 30


class ManagementPanel:
    """Draws `scene.management`: a column of notices, and a border around a view that is frozen."""

    def __init__(
        self,
        view_state: ViewState,
        monitor: ManagementMonitor,
        post_request: Callable[[Callable[[Frame], object]], None],
    ) -> None:
        self.covered_rect = Rect(0, 0, 0, 0)
        """What the notices covered in the last frame. Its height is 0 if there were none."""
        self._monitor = monitor
        self._post_request = post_request
        self._control_panel = ControlPanel(view_state, monitor.controller, post_request) if monitor.controller else None
        self._status = FreezeStatus()
        self._status_key: object = None
        self._frames_until_status = 0
        self._obeyed_stops: set[tuple[int, FreezeOrder]] = set()  # with the seek count

    def build_bindings(self) -> list[KeyBinding]:
        """Return the panel's key bindings."""
        return self._control_panel.build_bindings() if self._control_panel else []

    def draw(self, view: View, area: Rect) -> None:
        """Draw over the scene in `area`."""
        scene = view.scene
        self._update_status(scene)
        if self._status.is_exercise_stopped or self._status.is_all_frozen or _is_subject_frozen(view):
            _draw_border(view.canvas, area)
        bottom_margin = _BOTTOM_MARGIN_MAP if view.mode == "map" else _BOTTOM_MARGIN_3D
        rect = Rect(area.left + _MARGIN, area.top + _MARGIN, _COLUMN_WIDTH, area.height - _MARGIN - bottom_margin)
        empty_text_rect = Rect(area.left, area.centery - _EMPTY_TEXT_HEIGHT // 2, area.width, _EMPTY_TEXT_HEIGHT)
        column = NoticeColumn(view.canvas, rect, None if len(scene) else empty_text_rect)
        if self._control_panel and scene.management.control:
            self._control_panel.draw(column, scene, scene.management.control)
        freeze_notices = list(iter_freeze_notices(scene, self._status))
        for notice in freeze_notices[:1]:
            column.draw_notice(notice)
        # The latest comment precedes the lesser freeze notices, which may fill the column for hours.
        comment_notices = list(iter_comment_notices(scene))
        column.draw_optional_notices([*comment_notices[:1], *freeze_notices[1:], *comment_notices[1:]])
        self.covered_rect = Rect(rect.topleft, (rect.width, column.bottom - rect.top))

    def _update_status(self, scene: Scene) -> None:
        orders = scene.management.orders
        status_key = (orders, scene.seek_count)
        self._frames_until_status -= 1
        if self._frames_until_status >= 0 and self._status_key == status_key:
            return
        self._status = compute_freeze_status(scene)
        self._status_key = status_key
        test_count = len(scene) * (len(orders) + 1)
        self._frames_until_status = min(test_count // _ENTITY_TESTS_PER_FRAME, _MAX_FRAMES_PER_STATUS)
        self._discard_obsolete_stops(scene.seek_count)

    def _discard_obsolete_stops(self, seek_count: int) -> None:
        """Discard each Stop whose entities were frozen and now all run: its Start was lost, or they were restarted."""
        obeyed_stops = set()
        for stop in self._status.stops:
            key = (seek_count, stop.order)
            was_obeyed = key in self._obeyed_stops
            if was_obeyed and stop.entity_count and not stop.frozen_count:
                self._post_request(partial(self._discard_order, stop.order))
            elif was_obeyed or stop.frozen_count:
                obeyed_stops.add(key)
        self._obeyed_stops = obeyed_stops

    def _discard_order(self, order: FreezeOrder, frame: Frame) -> None:
        self._monitor.discard_order(order)


def _is_subject_frozen(view: View) -> bool:
    """Return whether a 3D view is attached to a frozen entity."""
    row = None if view.mode == "map" else view.scene.find_row(view.subject)
    return row is not None and bool(view.scene.appearance[row] & FROZEN)


def _draw_border(canvas: Canvas, area: Rect) -> None:
    for left in (area.left, area.right - _BORDER_WIDTH):
        canvas.draw_box(Rect(left, area.top, _BORDER_WIDTH, area.height), theme.CAUTION)
    for top in (area.top, area.bottom - _BORDER_WIDTH):
        canvas.draw_box(Rect(area.left, top, area.width, _BORDER_WIDTH), theme.CAUTION)
