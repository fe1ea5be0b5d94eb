"""Explains why a file failed the check of its reports, and finds the option that corrects it."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ....systems.gateways.tracks.plausibility import CheckResult, Jump, Symptom, check_reports
from .decoding import FormatOptions
from .table_decoder import TableDecoder

_MAX_ID_CANDIDATES = 40
_FRACTION_PATTERN = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_ORBITAL_SPEED_RANGE_MPS = (6000, 8500)  # over the ground, in low orbit


def describe_jump(jump: Jump) -> str:
    """Return `jump` as text, such as "'a' moves 111,195 m in 1 s, and its limit is 1,000 m/s"."""
    return (
        f"{jump.track_id!r:.50} moves {jump.distance_m:,.0f} m in {jump.interval_s:,.3g} s,"
        f" and the limit for its type is {jump.max_speed_mps:,.0f} m/s"
    )


def describe_symptom(result: CheckResult, options: FormatOptions, table: TableDecoder | None) -> str:
    """Return the error message for `result.symptom`. `table` is the file's decoder, or None if it is not a table."""
    if result.symptom is Symptom.ROUNDED_TIMES:
        return (
            "most rows have the time of the row before, and another position: the times have been rounded, as when a"
            " spreadsheet saves 1.71E+12 or drops the seconds. Export the file again, or name another column with"
            " --column time=NAME; --skip-bad plays one row for each time"
        )
    if result.symptom is Symptom.SHORT_GAP:
        return (
            f"nearly every track has one row, since the rows of an id are more than {result.gap_s:,g} s apart;"
            " give a longer --gap, or --time-unit if the times are not in seconds"
        )

    id_column = table and _find_best_id_column(table, options)
    id_advice = f"give --column {shlex.quote(f'id={id_column}')}" if id_column else ""
    if result.symptom is Symptom.UNIQUE_IDS:
        assert table
        id_text = table.headers["id"].text
        return (
            f"nearly every track has one row, so the column {id_text} probably identifies rows and not objects;"
            f" {id_advice or 'name another with --column id=NAME, or none with --column id='}."
            f" If it is right, give --column {shlex.quote(f'id={id_text}')}"
        )
    if result.symptom is Symptom.INTERLEAVED_OBJECTS:
        return (
            f"it has several objects for each time, and no id column; {id_advice or 'name one with --column id=NAME'}"
        )

    assert result.first_jump
    problem = (
        f"{result.is_impossible.mean():.0%} of its rows imply an impossible speed ({describe_jump(result.first_jump)})"
    )
    if id_advice:
        return f"{problem}: one track probably has the rows of several objects; {id_advice}"
    min_speed_mps, max_speed_mps = _ORBITAL_SPEED_RANGE_MPS
    jump = result.first_jump
    if min_speed_mps * jump.interval_s < jump.distance_m < max_speed_mps * jump.interval_s:
        return f"{problem}. If it is in orbit, give --type satellite, and --alt-unit km if that is the unit"
    if table is None:
        return f"{problem}; if the type is wrong, give --type"
    return (
        f"{problem}. If it has several objects, give --column id=NAME; if the times are in another unit, --time-unit;"
        " if the type is wrong, --type"
    )


def _find_best_id_column(table: TableDecoder, options: FormatOptions) -> str | None:
    """Return the column that, as the id, lets the first rows pass the check with the fewest tracks, or None."""
    current = _check_sample(table, options)
    if current is None or current.symptom is None:
        return None
    candidates = list(_find_id_candidates(table, options))
    return min(candidates)[2] if candidates else None


def _find_id_candidates(table: TableDecoder, options: FormatOptions) -> Iterator[tuple[int, int, str]]:
    """Yield the count of impossible rows, the count of ids and the header of each column that passes as the id."""
    used_texts = {column.text for role, column in table.headers.items() if role != "marking"}
    unused_texts = [text for text in table.row_reader.header_texts if text and text not in used_texts]
    for text in unused_texts[:_MAX_ID_CANDIDATES]:
        candidate_options = replace(options, columns={**options.columns, "id": text})
        result = _check_sample(table, candidate_options)
        if not result or result.symptom or result.id_count > len(result.is_stray) / 2:
            continue
        # A measurement, such as a speed, can also split the rows into plausible tracks.
        if not any(map(_FRACTION_PATTERN.fullmatch, set(table.read_sample(candidate_options).id))):
            yield int(result.is_impossible.sum()), result.id_count, text


def _check_sample(table: TableDecoder, options: FormatOptions) -> CheckResult | None:
    """Return the check of the first rows of `table` when read with `options`, or None if they cannot be read."""
    with suppress(ValueError):
        return check_reports(table.read_sample(options), options.default_type, options.gap_s, table.interval_s)
    return None
