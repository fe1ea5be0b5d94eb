"""Formats entities as rows of text, for both the live table and the line-oriented output."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import starmap

from ....components import Columns, Stats
from ....protocol import EntityType, siso
from ....protocol.constants import FORCES
from ...escaping import escape_unprintable

HEADINGS = ("ex", "id", "marking", "force", "lat", "lon", "alt m", "hdg", "m/s", "type")
_ALIGNMENTS = "><<<>>>>><"
_WIDTHS = (3, 15, 11, 8, 9, 10, 7, 3, 5, 1)
_OPTIONAL_COLUMNS = ("force", "ex", "hdg", "m/s")  # in order of omission; a row's colour also shows its force
_MIN_TYPE_WIDTH = 20


def _build_row_format(widths: Iterable[int]) -> str:
    """Return the `str.format` template of a row. A column of width 0 is omitted."""
    return " ".join(f"{{{index}:{_ALIGNMENTS[index]}{width}}}" for index, width in enumerate(widths) if width)


_ROW_FORMAT = _build_row_format(_WIDTHS)
HEADING_LINE = _ROW_FORMAT.format(*HEADINGS)


@lru_cache(maxsize=4096)
def _format_type_name(numbers: tuple[int, ...]) -> str:
    entity_type = EntityType(*numbers)
    name = siso.type_name(entity_type)
    return name if siso.get_type_path(entity_type) else f"{entity_type} {name}".strip()


def format_rows(columns: Columns) -> list[str]:
    """Return a fixed-width line for each entity, aligned with `HEADING_LINE`."""
    return list(starmap(_ROW_FORMAT.format, _iter_cells(columns)))


def format_rows_to_width(columns: Columns, width: int) -> list[str]:
    """Return the heading line and then a line for each entity, for a terminal of `width` characters.

    If the type name would not fit, columns are narrowed to their content, and then optional ones are omitted.
    """
    table = [HEADINGS, *_iter_cells(columns)]
    widths = dict(zip(HEADINGS, _WIDTHS, strict=True))
    if sum(_WIDTHS) + len(_WIDTHS) + _MIN_TYPE_WIDTH > width:
        widths = {column[0]: max(map(len, column)) for column in zip(*table, strict=True)} | {"type": 1}
        for name in _OPTIONAL_COLUMNS:
            if sum(column_width + 1 for column_width in widths.values() if column_width) - 2 + _MIN_TYPE_WIDTH > width:
                widths[name] = 0
    return list(starmap(_build_row_format(widths.values()).format, table))


def _iter_cells(columns: Columns) -> Iterator[tuple[str, ...]]:
    numbers = (columns.lat_deg, columns.lon_deg, columns.alt_m, columns.heading_deg.round() % 360, columns.speed_mps)
    templates = ("{:z.5f}", "{:z.5f}", "{:z.0f}", "{:.0f}", "{:.1f}")
    return zip(
        map(str, columns.exercise.tolist()),
        map("{}:{}:{}".format, *columns.id.tolist()),
        map(escape_unprintable, columns.marking),
        (FORCES[force] if force < len(FORCES) else str(force) for force in columns.force.tolist()),
        *(map(template.format, values.tolist()) for template, values in zip(templates, numbers, strict=True)),
        map(_format_type_name, zip(*columns.type.tolist(), strict=True)),
        strict=True,
    )


def format_totals(entity_count: int, stats: Stats) -> str:
    """Return the number of entities, and of received and rejected PDUs, as one line."""
    counts = {"entities": entity_count, "PDUs": stats.pdus_in, "rejected": sum(stats.rejected.values())}
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())
