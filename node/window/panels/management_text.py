"""The wording of the notices about freezes, scheduled orders and comments."""

import math
from collections.abc import Iterator, Sequence

from ....protocol import EntityId, siso
from ....protocol.bulk.keys import to_entity_key
from ....systems.exercise.management.addressing import ALL_IDS, addresses_everyone, addresses_whole_application
from ..drawing import theme
from ..drawing.units import format_clock_time, format_duration
from ..snapshot.freeze_orders import FreezeOrder
from ..snapshot.management import Comment
from ..snapshot.scene import Scene
from .freeze_status import MAX_NAMES, FreezeStatus, StopStatus
from .notices import Notice, Paragraph

_MAX_STOP_NOTICES = 2


def format_id(entity_id: EntityId) -> str:
    """Format an id as `disworld control` takes it: with * for a wildcard, and with no number for an application."""
    parts = tuple(entity_id)[:2] if addresses_whole_application(entity_id) else entity_id
    return ":".join("*" if part == ALL_IDS else str(part) for part in parts)


def format_names(names: Sequence[str], total_count: int) -> str:
    """Join `names`, which are the first of `total_count`."""
    omitted_count = total_count - len(names)
    return ", ".join(names) + (f" and {omitted_count:,} more" if omitted_count else "")


def iter_freeze_notices(scene: Scene, status: FreezeStatus) -> Iterator[Notice]:
    """Yield the notices about the Stops in force, the other frozen entities and the scheduled orders."""
    for index, stop in enumerate(status.stops[:_MAX_STOP_NOTICES]):
        yield _build_stop_notice(scene, stop, is_banner=index == 0)
    other_stops = status.stops[_MAX_STOP_NOTICES:]
    if other_stops:
        names = [_format_recipient(scene, stop.order) for stop in other_stops[:MAX_NAMES]]
        yield Notice("Also stopped", theme.CAUTION, (Paragraph(format_names(names, len(other_stops))),))
    if status.unexplained_count and not status.stops:
        yield _build_unexplained_notice(scene, status)
    for order in scene.management.scheduled_orders:
        title = f"{'Stop' if order.is_stop else 'Start'} in {format_duration(math.ceil(order.utc - scene.utc))}"
        paragraphs = (
            Paragraph(f"For {_format_recipient(scene, order)}, at {format_clock_time(order.utc)}"),
            Paragraph(_format_origin(scene, order), theme.TEXT_DIM),
        )
        yield Notice(title, theme.CAUTION if order.is_stop else theme.GOOD, paragraphs)
    if status.unexplained_count and status.stops:
        yield _build_unexplained_notice(scene, status)


def iter_comment_notices(scene: Scene) -> Iterator[Notice]:
    """Yield a notice for each comment, the latest first."""
    omitted_count = scene.management.omitted_comment_count
    for index, comment in enumerate(reversed(scene.management.comments)):
        yield _build_comment_notice(scene, comment, omitted_count if index == 0 else 0)


def _build_comment_notice(scene: Scene, comment: Comment, omitted_count: int) -> Notice:
    title = f"Comment from {_format_name(scene, comment.exercise, comment.sender)}"
    if comment.receiving_id is not None:
        title += f" to {_format_name(scene, comment.exercise, comment.receiving_id)}"
    paragraphs = [Paragraph(comment.text)]
    if omitted_count:
        paragraphs.append(Paragraph(f"{omitted_count:,} earlier not shown", theme.TEXT_DIM))
    return Notice(title, theme.ACCENT, tuple(paragraphs))


def _build_stop_notice(scene: Scene, stop: StopStatus, *, is_banner: bool) -> Notice:
    order = stop.order
    recipient = _format_recipient(scene, order)
    # Some simulations ignore a Stop, and others obey without setting the frozen bit, so only the bits say "frozen".
    if not stop.frozen_count:
        title = f"Stop sent to {recipient}"
    elif stop.frozen_count < stop.entity_count or stop.releases:
        title = f"{recipient} partly frozen"
    else:
        title = f"{recipient} frozen"
    since = f"Since {format_clock_time(order.first_utc)} ({format_duration(max(scene.utc - order.first_utc, 0))})"
    if order.utc >= order.first_utc + 1:
        since += f", repeated at {format_clock_time(order.utc)}"
    paragraphs = [Paragraph(_format_origin(scene, order)), Paragraph(since)]
    if stop.releases:
        names = [_format_recipient(scene, release) for release in stop.releases[:MAX_NAMES]]
        paragraphs.append(Paragraph(f"Resumed: {format_names(names, len(stop.releases))}", theme.GOOD))
    counts = f"Entities with the frozen bit: {stop.frozen_count:,} of {stop.entity_count:,}"
    paragraphs.append(Paragraph(counts if stop.entity_count else "It addresses no known entity", theme.TEXT_DIM))
    return Notice(title.upper(), theme.CAUTION, tuple(paragraphs), is_banner)


def _build_unexplained_notice(scene: Scene, status: FreezeStatus) -> Notice:
    count = status.unexplained_count
    if count == len(scene):
        title = "ALL ENTITIES FROZEN"
    elif status.stops:
        title = f"{count:,} MORE FROZEN"
    else:
        title = f"{count:,} OF {len(scene):,} ENTITIES FROZEN"
    paragraphs = (
        Paragraph(format_names(status.unexplained_names, count)),
        Paragraph("No Stop was seen: sender and time unknown", theme.TEXT_DIM),
    )
    return Notice(title, theme.CAUTION, paragraphs, is_banner=status.is_all_frozen and not status.stops)


def _format_origin(scene: Scene, order: FreezeOrder) -> str:
    origin = f"From {_format_name(scene, order.exercise, order.sender)}"
    if order.stop_reason is None:
        return origin
    return f"{origin}, reason: {siso.label('StopFreezeReason', order.stop_reason) or order.stop_reason}"


def _format_recipient(scene: Scene, order: FreezeOrder) -> str:
    receiving_id = order.receiving_id
    if addresses_everyone(receiving_id):
        return f"exercise {order.exercise}"
    if not addresses_whole_application(receiving_id):
        return _format_name(scene, order.exercise, receiving_id)
    if receiving_id.application == ALL_IDS:
        return f"site {receiving_id.site}"
    if order in scene.management.local_orders and receiving_id.site != ALL_IDS:
        return "this simulation"
    return f"simulation {format_id(receiving_id)}"


def _format_name(scene: Scene, exercise: int, entity_id: EntityId) -> str:
    """Return the id, after the marking if it is that of an entity. A marking alone could pose as any other text."""
    row = None if addresses_whole_application(entity_id) else scene.find_row(to_entity_key(exercise, entity_id))
    marking = "" if row is None else scene.get_marking(row).strip()
    return f"{marking} ({format_id(entity_id)})" if marking else format_id(entity_id)
