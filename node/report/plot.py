"""The plan view of tracks, shots and kills, as SVG of a bounded size."""

from collections.abc import Iterator, Sequence, Sized
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from ...protocol.arrays import Array, Floats
from ...protocol.spatial import geodetic_to_ecef
from ...protocol.spatial.vectors import norm
from ..analysis.model import SIDES, EntityLifetime, Kill, Position, Report, Shot
from .charts import compute_round_step
from .markup import escape_text
from .tables import format_name, format_time

T = TypeVar("T")

_WIDTH = 840
_HEIGHT = 600
_MARGIN = 56
_MIN_EXTENT_M = 100.0
_MAX_TRACKS = 600
_MAX_TRACK_POINTS = 30_000
_MAX_SHOTS = 500
_MAX_KILLS = 500
_MAX_LABELS = 300
_MAX_DETAILED_COUNT = 150  # with more tracks or kills, symbols are drawn smaller
_DOT_CELL_SIZE = 4
_LABEL_ZOOMS = (1, 2, 4, 16)  # page.css shows the labels of each from that zoom
_LABEL_HEIGHT = 12
_LABEL_GAP = 13
_CHAR_WIDTH = 7
_SYMBOL_RADIUS = 4
_KILL_RADIUS = 9


class _Projection:
    """An equirectangular projection that fits the given points in the plot, even across the date line."""

    def __init__(self, lat_deg: Floats, lon_deg: Floats) -> None:
        # The plot starts after the widest range of longitude that has no point.
        sorted_lon_deg = np.unique(lon_deg)
        gaps_deg = np.diff(sorted_lon_deg, append=sorted_lon_deg[0] + 360)
        width_deg = 360 - gaps_deg.max()
        self.lon_deg = float((sorted_lon_deg[gaps_deg.argmax()] - width_deg / 2 + 180) % 360 - 180)
        self.lat_deg = float(lat_deg.min() + lat_deg.max()) / 2
        # The lengths of a degree at the centre, measured along steps that stay clear of the poles.
        lat = min(abs(self.lat_deg), 89.99)
        corners = geodetic_to_ecef([lat, lat, lat - 0.001], [0, 0.001, 0])
        east_m, north_m = (1000 * norm(corners[:, 1:] - corners[:, :1])).tolist()
        self.metres_per_unit: float = max(
            width_deg * east_m / (_WIDTH - 2 * _MARGIN),
            max(np.ptp(lat_deg) * north_m, _MIN_EXTENT_M) / (_HEIGHT - 2 * _MARGIN),
        )
        self._x_scale = east_m / self.metres_per_unit
        self._y_scale = north_m / self.metres_per_unit

    def project(self, lat_deg: Any, lon_deg: Any) -> tuple[Any, Any]:
        """Return the plot's x and y, for numbers or arrays."""
        east_deg = (lon_deg - self.lon_deg + 180) % 360 - 180
        return _WIDTH / 2 + east_deg * self._x_scale, _HEIGHT / 2 - (lat_deg - self.lat_deg) * self._y_scale

    def format_position(self, position: Position) -> str:
        """Return the SVG coordinates of `position`."""
        return _format_point(*self.project(position.lat_deg, position.lon_deg))


def render_plot(report: Report) -> str:
    """Return the plot and its caption. Past the limits it draws a sample, and the other entities as dots."""
    shots = [shot for shot in report.shots if shot.fire_position or shot.detonation_position]
    kills = [kill for kill in report.kills if kill.position]
    drawn_shots = _sample_items(shots, _MAX_SHOTS)
    drawn_kills = _sample_items(kills, _MAX_KILLS)
    positions = [end for shot in drawn_shots for end in (shot.fire_position, shot.detonation_position) if end]
    lat_deg = np.append(report.tracks.lat_deg, [position.lat_deg for position in positions])
    lon_deg = np.append(report.tracks.lon_deg, [position.lon_deg for position in positions])
    if not len(lat_deg):
        return '<p class="empty">No positions on earth</p>'
    projection = _Projection(lat_deg, lon_deg)
    points = np.transpose(projection.project(report.tracks.lat_deg, report.tracks.lon_deg))
    entity_indices, starts, counts = np.unique(report.tracks.entity_indices, return_index=True, return_counts=True)
    entities = [report.entities[index] for index in entity_indices.tolist()]
    force_indices = [index for index, entity in enumerate(entities) if entity.is_counted]
    munition_indices = [index for index, entity in enumerate(entities) if not entity.is_counted]
    drawn_indices = _sample_items(force_indices, _MAX_TRACKS)
    drawn_indices += _sample_items(munition_indices, _MAX_TRACKS - len(drawn_indices))
    tracks = [(entities[index], points[starts[index] : starts[index] + counts[index]]) for index in drawn_indices]

    layers: list[str] = []
    if len(force_indices) > _MAX_TRACKS:
        sides = np.array([SIDES.index(entities[index].side) for index in force_indices])
        layers += _iter_dots(points[(starts + counts - 1)[force_indices]], sides)
    layers += (_render_shot(shot, projection) for shot in drawn_shots)
    layers += (_render_track(entity, track, _MAX_TRACK_POINTS // len(tracks)) for entity, track in reversed(tracks))
    layers += (_render_kill(kill, projection) for kill in drawn_kills)
    is_crowded = max(len(force_indices), len(kills)) > _MAX_DETAILED_COUNT
    labelled_tracks = [track for track in tracks if track[0].is_counted][:_MAX_LABELS]
    kill_points = [
        projection.project(kill.position.lat_deg, kill.position.lon_deg) for kill in drawn_kills if kill.position
    ]
    layers += _iter_labels(labelled_tracks, np.reshape(kill_points, (-1, 2)), is_crowded=is_crowded)

    focus = ""
    if positions:
        x, y = projection.project(lat_deg[-len(positions) :], lon_deg[-len(positions) :])
        focus = f' data-shots="{_format_point(x.min(), y.min())} {_format_point(x.max(), y.max())}"'
    totals: dict[str, tuple[Sized, Sized]] = {
        "tracks": (tracks, entities),
        "shots": (drawn_shots, shots),
        "kills": (drawn_kills, kills),
    }
    samples = [
        f"{len(part):,} of {len(whole):,} {name}" for name, (part, whole) in totals.items() if len(part) < len(whole)
    ]
    note = f" Drawn: {', '.join(samples)}." if samples else ""
    return (
        f'<svg id="plot" class="{"crowded" if is_crowded else ""}" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="Tracks, shots and kills" data-metres="{projection.metres_per_unit:.6g}"{focus}>'
        f'<g id="view">{"".join(layers)}</g>{_render_scale(projection.metres_per_unit)}</svg>'
        f"<p>North is up, and the centre is {projection.lat_deg:.4f}, {projection.lon_deg:.4f}.{note} "
        "Drag to pan, and double-click to zoom.</p>"
    )


def _sample_items(items: Sequence[T], max_count: int) -> list[T]:
    """Return up to `max_count` of `items`, in order. The seeded choice avoids any period in the items."""
    if len(items) <= max_count:
        return list(items)
    return [items[index] for index in np.sort(np.random.default_rng(0).choice(len(items), max_count, replace=False))]


def _format_point(x: float, y: float) -> str:
    return f"{x:.2f} {y:.2f}"


def _render_symbol(point: str, content: str) -> str:
    """Return `content` at `point`, in a group that keeps its size when the plot is zoomed."""
    return f'<g transform="translate({point})">{content}</g>'


def _iter_dots(points: Floats, side_indices: Array) -> Iterator[str]:
    """Yield a path for each side, with a dot in each cell of a grid in which that side has the most `points`."""
    cells, cell_indices = np.unique((points // _DOT_CELL_SIZE).astype(int), axis=0, return_inverse=True)
    counts = np.random.default_rng(0).random((len(cells), len(SIDES)))  # breaks ties without favouring a side
    np.add.at(counts, (cell_indices.ravel(), side_indices), 1)
    for index, side in enumerate(SIDES):
        centres = cells[counts.argmax(axis=1) == index] * _DOT_CELL_SIZE + _DOT_CELL_SIZE // 2
        steps = np.diff(centres, axis=0, prepend=0).tolist()
        yield f'<path class="dots {side}" d="{"".join(f"m{x} {y}h0" for x, y in steps)}"/>'


def _render_track(entity: EntityLifetime, points: Floats, max_point_count: int) -> str:
    indices = np.linspace(0, len(points) - 1, min(len(points), max_point_count, _WIDTH)).round().astype(int)
    coordinates = [_format_point(x, y) for x, y in points[indices].tolist()]
    path = " ".join(point for point, _ in groupby(coordinates))
    name = format_name(entity.id, entity.marking)
    title = escape_text(f"{name}, {entity.type_name}, {format_time(entity.start_s)} to {format_time(entity.end_s)}")
    if not entity.is_counted:
        return f'<path class="munition {entity.side}" d="M{path}"><title>{title}</title></path>'
    symbol = _render_symbol(coordinates[-1], '<circle class="symbol last" r="4.5"/>')
    return f'<g class="{entity.side}"><title>{title}</title><path class="track" d="M{path}"/>{symbol}</g>'


def _render_shot(shot: Shot, projection: _Projection) -> str:
    points = [projection.format_position(end) for end in (shot.fire_position, shot.detonation_position) if end]
    content = f'<path class="shot" d="M{" ".join(points)}h0"/>'
    if shot.is_hit and shot.detonation_position:
        content += _render_symbol(points[-1], '<use class="symbol" href="#hit"/>')
    elif shot.detonation_position:
        content += _render_symbol(points[-1], '<use class="symbol" href="#burst"/>')
    shooter = format_name(shot.shooter, shot.shooter_marking)
    title = escape_text(f"{format_time(shot.time_s)} {shooter}, {shot.munition_name}: {shot.result or 'no detonation'}")
    return f'<g class="{shot.shooter_side or "other"}"><title>{title}</title>{content}</g>'


def _render_kill(kill: Kill, projection: _Projection) -> str:
    assert kill.position is not None
    victim = format_name(kill.victim, kill.victim_marking)
    killer = format_name(kill.killer, kill.killer_marking)
    title = escape_text(f"{format_time(kill.time_s)} {victim} destroyed; killer: {killer}")
    symbol = _render_symbol(projection.format_position(kill.position), '<use class="symbol" href="#kill"/>')
    return f'<g class="{kill.victim_side}"><title>{title}</title>{symbol}</g>'


def _iter_labels(
    tracks: Sequence[tuple[EntityLifetime, Floats]], kill_points: Floats, *, is_crowded: bool
) -> Iterator[str]:
    """Yield a label beside the end of each track, shown from the lowest zoom at which it covers no label or symbol."""
    ends = np.array([points[-1] for _, points in tracks]).reshape(-1, 2)
    symbol_points = np.concatenate([ends, kill_points])
    radii = np.repeat([_SYMBOL_RADIUS, _KILL_RADIUS], [len(ends), len(kill_points)])
    spans = np.column_stack([-radii, radii])  # along x, of each symbol and its label
    clearances = np.maximum(_LABEL_HEIGHT, radii + _LABEL_HEIGHT / 2)  # along y
    unlabelled = dict(enumerate(entity for entity, _ in tracks))
    for zoom in _LABEL_ZOOMS[2:] if is_crowded else _LABEL_ZOOMS:
        for index, entity in list(unlabelled.items()):
            text = entity.marking or entity.id
            width = _CHAR_WIDTH * len(text)
            x_offsets, y_offsets = zoom * (symbol_points - ends[index]).T
            lefts, rights = (spans + x_offsets[:, None])[np.abs(y_offsets) < clearances].T
            for anchor, x, left in (("start", _LABEL_GAP, _LABEL_GAP), ("end", -_LABEL_GAP, -_LABEL_GAP - width)):
                is_inside = 0 <= ends[index, 0] + left / zoom <= _WIDTH - width / zoom
                if is_inside and not ((lefts < left + width) & (rights > left)).any():
                    spans[index] = min(left, -_SYMBOL_RADIUS), max(left + width, _SYMBOL_RADIUS)
                    attributes = f'class="symbol label zoom{zoom} {entity.side}" x="{x}" y="4" text-anchor="{anchor}"'
                    yield _render_symbol(_format_point(*ends[index]), f"<text {attributes}>{escape_text(text)}</text>")
                    del unlabelled[index]
                    break


def _render_scale(metres_per_unit: float) -> str:
    length_m = compute_round_step(_WIDTH / 12 * metres_per_unit)
    label = f"{length_m // 1000:,} km" if length_m >= 1000 else f"{length_m} m"
    return (
        f'<g id="scale" transform="translate(18 {_HEIGHT - 16})">'
        f'<path d="M0-5V0H{length_m / metres_per_unit:.1f}V-5"/><text x="5" y="-7">{label}</text></g>'
    )
