"""The tables of a report, as the text cells that the terminal and the HTML page share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...protocol.wire.identifiers import ALL_ENTITIES
from ..analysis.model import UNKNOWN, EntityLifetime, ForceCount, Kill, Report, Shot, SideTotal, Summary, TimelineEvent
from ..export.track_events import format_iso_time

_MISSING = "-"
_MIN_DATED_UTC_S = 86_400  # a log with only elapsed times starts on the first day of 1970


class Name(NamedTuple):
    """A cell that names an entity or a side. `detail` is secondary text, such as the id after a marking."""

    text: str
    detail: str = ""
    side: str | None = None

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


class Highlight(str):
    """A cell that a page emphasises."""


Cell = str | Name


class Table(NamedTuple):
    """A table with a row for each of `items`. Cells are not escaped, and are formatted only when they are needed."""

    title: str
    headings: tuple[str, ...]
    items: Sequence[Any]
    format_row: Callable[[Any], tuple[Cell, ...]]


NUMERIC_HEADINGS = frozenset(
    {"Time", "Start", "End", "Lifetime", "Distance (m)", "Range (m)", "Flight (s)", "PDUs"}
    | {"Entities", "Losses", "Destroyed", "Survivors", "Damaged", "Active at end", "Shots", "Hits", "Kills"}
)
"""The headings of the columns that are aligned on the right."""


def build_side_table(report: Report) -> Table:
    """Return the table of each side's totals."""
    headings = ("Side", "Entities", "Losses", "Survivors", "Shots", "Hits", "Kills")
    return Table("Sides", headings, report.sides, _format_side)


def build_tables(report: Report) -> list[Table]:
    """Return the tables of forces, kills, shots, events and entities."""
    force_headings = ("Side", "Type", "Entities", "Losses", "Destroyed", "Survivors", "Damaged", "Active at end")
    shot_headings = ("Time", "Shooter", "Target", "Munition", "Range (m)", "Flight (s)", "Result", "Kills")
    entity_headings = ("Entity", "Side", "Type", "Start", "End", "Lifetime", "Distance (m)", "Damage", "Status")
    # Munitions come last, so that a table that is cut short keeps the forces.
    entities = sorted(report.entities, key=lambda entity: not entity.is_counted)
    return [
        Table("Forces", force_headings, report.forces, _format_force),
        Table("Kills", ("Time", "Victim", "Type", "Killer", "Munition", "Evidence"), report.kills, _format_kill),
        Table("Shots", shot_headings, report.shots, _format_shot),
        Table("Timeline", ("Time", "Event", "From", "To", "PDUs", "Text"), report.timeline, _format_event),
        Table("Entities", entity_headings, entities, _format_entity),
    ]


def describe_summary(summary: Summary) -> str:
    """Return a line with the start, duration, PDU count and exercise of the traffic."""
    if not summary.pdus:
        return "no PDUs"
    start = f"{format_iso_time(summary.start_utc)[:19].replace('T', ' ')} UTC"
    if summary.start_utc < _MIN_DATED_UTC_S:
        start = "undated"
    exercises = f"exercise {summary.exercises[0]}"
    if len(summary.exercises) > 1:
        exercises = f"{len(summary.exercises)} exercises"
    return f"{start}, duration {format_time(summary.duration_s)}, {summary.pdus:,} PDUs, {exercises}"


def format_time(time_s: float) -> str:
    """Format seconds as M:SS.S, or from an hour as H:MM:SS.S."""
    minutes, tenths = divmod(round(10 * time_s), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{tenths / 10:04.1f}" if hours else f"{minutes}:{tenths / 10:04.1f}"


def format_name(entity_id: str | None, marking: str | None, side: str | None = None) -> Name:
    """Return an entity's marking and id, or its id alone, since a marking may be blank or shared."""
    if entity_id is None:
        return Name(_MISSING)
    if entity_id == str(ALL_ENTITIES):
        return Name("all")
    return Name(marking, entity_id, side) if marking else Name(entity_id, side=side)


def _format_number(value: float | None, decimals: int = 0) -> str:
    return _MISSING if value is None else f"{value:,.{decimals}f}"


def _format_side(total: SideTotal) -> tuple[Cell, ...]:
    counts = (total.entities, total.losses, total.survivors, total.shots, total.hits, total.kills)
    return total.side, *map(_format_number, counts)


def _format_force(force: ForceCount) -> tuple[Cell, ...]:
    counts = (force.entities, force.losses, force.destroyed, force.survivors, force.damaged, force.active)
    type_name = Name(force.type_name, force.type if force.type != force.type_name else "")
    return Name(force.side, side=force.side), type_name, *map(_format_number, counts)


def _format_kill(kill: Kill) -> tuple[Cell, ...]:
    evidence = str(kill.evidence)
    if kill.candidates:
        evidence += f": {', '.join(kill.candidates)}"
    if kill.killer_side == kill.victim_side and kill.munition_name:
        evidence += ", same side"
    return (
        format_time(kill.time_s),
        format_name(kill.victim, kill.victim_marking, kill.victim_side),
        kill.victim_type_name,
        format_name(kill.killer, kill.killer_marking, kill.killer_side),
        kill.munition_name or _MISSING,
        evidence,
    )


def _format_shot(shot: Shot) -> tuple[Cell, ...]:
    result = shot.result or "no detonation seen"
    if not shot.has_fire:
        result += ", no fire seen"
    return (
        format_time(shot.time_s),
        format_name(shot.shooter or UNKNOWN, shot.shooter_marking, shot.shooter_side),
        format_name(shot.target, shot.target_marking, shot.target_side),
        f"{shot.quantity} x {shot.munition_name}" if shot.quantity > 1 else shot.munition_name,
        _format_number(shot.range_m),
        _format_number(shot.flight_s, 1),
        Highlight(result) if shot.is_hit else result,
        str(shot.kills or ""),
    )


def _format_event(event: TimelineEvent) -> tuple[Cell, ...]:
    text = event.text
    if format_time(event.end_s) != format_time(event.time_s):
        text = f"until {format_time(event.end_s)}"
    return (
        format_time(event.time_s),
        event.event,
        format_name(event.sender, event.sender_marking),
        format_name(event.receiver, event.receiver_marking),
        _format_number(event.count),
        text,
    )


def _format_entity(entity: EntityLifetime) -> tuple[Cell, ...]:
    return (
        format_name(entity.id, entity.marking, entity.side),
        entity.side,
        entity.type_name,
        *map(format_time, (entity.start_s, entity.end_s, entity.lifetime_s)),
        _format_number(entity.distance_m),
        entity.damage,
        entity.status,
    )
