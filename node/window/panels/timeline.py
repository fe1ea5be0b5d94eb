"""The playback controls: play and pause, the speed, and a seek bar with a histogram of the traffic."""

from functools import lru_cache, partial

import numpy as np
from pygame import Rect

from ...analysis.history import EventList
from ...replay.capture_index import CaptureIndex
from ...replay.seekable_transport import SeekableTransport
from ..drawing import theme
from ..drawing.canvas import Canvas
from ..drawing.units import format_duration

HEIGHT = 52
_BAR_WIDTH = 4
_KILL_MARK_SPACING = 8


def _compute_histogram(capture_index: CaptureIndex, bin_count: int) -> list[tuple[float, bool]]:
    """Return for each time bin its relative bar height, from 0 to 1, and whether it contains a detonation."""
    edges = np.linspace(0, capture_index.duration_s, bin_count + 1)[1:]
    traffic_counts, detonation_counts = (
        np.diff(times.searchsorted(edges, "right"), prepend=0)
        for times in (capture_index.times_s, capture_index.detonation_times_s)
    )
    bar_heights = np.sqrt(traffic_counts / traffic_counts.max())
    return list(zip(bar_heights.tolist(), (detonation_counts > 0).tolist(), strict=True))


@lru_cache(maxsize=2)
def _find_kill_offsets(kills: EventList, duration_s: float, width: int) -> list[int]:
    """Return the distance of each mark from the start of a seek bar of `width`. Marks that would coincide are one."""
    offsets = (kills.times_s / max(duration_s, 1e-9) * width).round().astype(int)
    _, indices = np.unique(offsets // _KILL_MARK_SPACING, return_index=True)
    return list(offsets[indices].tolist())


def draw_timeline(canvas: Canvas, rect: Rect, playback: SeekableTransport, kills: EventList) -> None:
    """Draw the controls and the seek bar of `playback`, with a mark at each of `kills`."""
    y = rect.centery + 2
    canvas.draw_box(rect, theme.BAR)
    canvas.draw_box(Rect(rect.topleft, (rect.width, 1)), theme.BORDER)
    canvas.add_hit_region("playback", rect)
    _draw_transport_buttons(canvas, playback, y)
    times_text = f"{format_duration(playback.position_s)} / {format_duration(playback.capture_index.duration_s)}"
    canvas.draw_text(times_text, (rect.right - 14, y), theme.TEXT, 14, "midright")
    _draw_seek_bar(canvas, playback, rect.width - 330, y, kills)


def _draw_transport_buttons(canvas: Canvas, playback: SeekableTransport, y: int) -> None:
    button = Rect(14, y - 15, 38, 30)
    canvas.draw_button("Play", button, playback.toggle_pause, is_active=True, label="")
    if playback.is_paused:
        canvas.draw_polygon(np.array([(-4, -7), (7, 0), (-4, 7)]) + button.center, theme.BAR)
    else:
        for left in (-6, 2):
            canvas.draw_box(Rect(button.centerx + left, y - 7, 4, 14), theme.BAR)
    canvas.draw_button("Slower", Rect(62, y - 11, 22, 22), partial(playback.change_speed, -1), label="−")
    canvas.draw_text(f"{playback.speed:g}×", (106, y), theme.TEXT, 13, "center")
    canvas.draw_button("Faster", Rect(128, y - 11, 22, 22), partial(playback.change_speed, 1), label="+")


def _draw_seek_bar(canvas: Canvas, playback: SeekableTransport, max_width: int, y: int, kills: EventList) -> None:
    capture_index = playback.capture_index
    bin_count = max_width // _BAR_WIDTH
    track = Rect(166, y - 16, bin_count * _BAR_WIDTH, 32)
    progress = playback.position_s / capture_index.duration_s if capture_index.duration_s else 1
    playhead_x = track.left + round(track.width * progress)
    canvas.draw_cached(track, _paint_histogram, capture_index, theme.TEXT_FAINT)
    with canvas.clip_to(Rect(track.topleft, (playhead_x - track.left, track.height))):
        canvas.draw_cached(track, _paint_histogram, capture_index, theme.ACCENT)
    for offset in _find_kill_offsets(kills, capture_index.duration_s, track.width):
        x = track.left + offset
        canvas.draw_polygon([(x - 4, track.top - 7), (x + 4, track.top - 7), (x, track.top - 1)], theme.DANGER)
    canvas.draw_box(Rect(playhead_x - 1, track.top - 3, 3, track.height + 6), theme.WHITE)
    canvas.add_hit_region(
        "timeline",
        track,
        lambda position: playback.seek((position[0] - track.left) / track.width * capture_index.duration_s),
        is_draggable=True,
    )


def _paint_histogram(canvas: Canvas, track: Rect, capture_index: CaptureIndex, colour: theme.Colour) -> None:
    canvas.draw_box(track, theme.RECESSED)
    for index, (fraction, has_detonation) in enumerate(_compute_histogram(capture_index, track.width // _BAR_WIDTH)):
        left = track.left + index * _BAR_WIDTH
        height = 1 + round(fraction * (track.height - 9))
        canvas.draw_box(Rect(left, track.bottom - height, _BAR_WIDTH - 1, height), colour)
        if has_detonation:
            canvas.draw_box(Rect(left, track.top + 1, _BAR_WIDTH - 1, 4), theme.CAUTION)
