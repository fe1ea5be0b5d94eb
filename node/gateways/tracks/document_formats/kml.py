"""KML: `gx:Track` elements, or else placemarks that have a `Point` and a time.

Consecutive tracks with one name are joined. Points form a track for each folder, or for each name if names repeat.
Without an `altitudeMode`, an altitude other than 0 is above sea level.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from .....systems.gateways.tracks import TrackReports
from ..decoding import DecodeContext, DocumentFormat, make_track_id
from .points import PointBuffer, PointText
from .xml_elements import XML_LIMITS, XmlElement, get_root_name, iter_xml_elements

_GENERIC_FOLDER_NAMES = ("Points", "Route")  # GPSBabel's and Flightradar24's, where an ancestor has the track's name

_NamedPoints = list[tuple[str, PointText]]


@dataclass
class _Placemark:
    name: str = ""
    time: str = ""
    altitude_mode: str = ""  # of its `Point` or `MultiTrack`
    point_coordinates: str = ""


@dataclass
class _Track:
    altitude_mode: str = ""
    times: list[str] = field(default_factory=list)
    coordinates: list[tuple[int, str]] = field(default_factory=list)  # each with its line number


class _KmlReader:
    def __init__(self, context: DecodeContext) -> None:
        self.tracks: list[TrackReports] = []
        self.point_folders: list[tuple[str, _NamedPoints]] = []
        self._context = context
        self._points = PointBuffer(context)
        self._placemark = _Placemark()
        self._track = _Track()
        self._last_time = ""
        self._folder_names_by_depth: dict[int, str] = {}
        self._folder_points_by_depth: dict[int, _NamedPoints] = defaultdict(list)
        self._last_tracks_by_name: dict[str, TrackReports] = {}

    def add_element(self, element: XmlElement) -> None:
        match element.parent_name, element.name:
            case "Track", "when":
                self._track.times.append(element.text)
            case "Track", "coord":
                self._track.coordinates.append((element.line_number, element.text))
            case "Track", "altitudeMode":
                self._track.altitude_mode = element.text
            case _, "Track":
                self._end_track(element.line_number)
            case "Point" | "MultiTrack", "altitudeMode":
                self._placemark.altitude_mode = element.text
            case "Point", "coordinates":
                self._placemark.point_coordinates = element.text
            case ("TimeStamp", "when") | ("TimeSpan", "begin"):
                self._last_time = element.text
            case parent_name, "TimeStamp" | "TimeSpan":
                if parent_name == "Placemark":  # a `LookAt` or a folder can have a time too
                    self._placemark.time = self._last_time
                self._last_time = ""
            case "Placemark", "name":
                self._placemark.name = element.text
            case _, "Placemark":
                self._end_placemark(element)
            case "Document" | "Folder", "name" if element.text not in _GENERIC_FOLDER_NAMES:
                self._folder_names_by_depth[element.depth - 1] = element.text
            case _, "Document" | "Folder" | "kml":
                self._end_folder(element.depth)

    def join_folder_points(self) -> None:
        """Add a track for each folder of points, or for each name in a folder whose names repeat."""
        for folder_name, named_points in self.point_folders:
            has_repeated_names = len({name for name, _ in named_points}) <= len(named_points) / 2
            points_by_name = defaultdict(list)
            for name, point in named_points:
                points_by_name[name if name and has_repeated_names else folder_name].append(point)
            for name, points in points_by_name.items():
                for point in points:
                    self._points.add_point(point)
                self._add_track(name)

    def _end_track(self, line_number: int) -> None:
        track = self._track
        self._track = _Track()
        if len(track.times) != len(track.coordinates):
            problem = f"the Track has {len(track.times):,} when elements and {len(track.coordinates):,} coord elements"
            self._context.on_error(line_number, problem)
            return
        altitude_mode = track.altitude_mode or self._placemark.altitude_mode
        for time, (line_number, coordinates) in zip(track.times, track.coordinates, strict=True):
            self._points.add_point(_split_point(line_number, time, coordinates, altitude_mode))

    def _end_placemark(self, element: XmlElement) -> None:
        placemark = self._placemark
        self._placemark = _Placemark()
        self._add_track(placemark.name)
        if placemark.time and placemark.point_coordinates:
            coordinates = placemark.point_coordinates
            point = _split_point(element.line_number, placemark.time, coordinates, placemark.altitude_mode)
            self._folder_points_by_depth[element.depth - 1].append((placemark.name, point))

    def _end_folder(self, depth: int) -> None:
        names = self._folder_names_by_depth
        if depth in self._folder_points_by_depth:
            self.point_folders.append((names[max(names)] if names else "", self._folder_points_by_depth.pop(depth)))
        names.pop(depth, None)

    def _add_track(self, name: str) -> None:
        """Add the buffered points as a track, which continues the last one of that name if it starts after its end."""
        if not self._points:
            return
        reports = self._points.take_reports(make_track_id(self._context.default_id, len(self.tracks)), name)
        previous = self._last_tracks_by_name.get(name)
        if name and previous is not None and np.fmin.reduce(reports.time_s) >= previous.time_s[-1]:
            reports.id[:] = previous.id[0]
        self._last_tracks_by_name[name] = reports
        self.tracks.append(reports)


def _split_point(line_number: int, time: str, coordinates: str, altitude_mode: str) -> PointText:
    """Split `coordinates`, and interpret their altitude by `altitude_mode`, which is empty if it was omitted."""
    values = coordinates.replace(",", " ").split()
    if len(values) > 3:  # as with decimal commas; the whole text is then reported as invalid
        return PointText(line_number, time, coordinates, coordinates, "")
    lon, lat, alt = [*values, "", "", ""][:3]
    # The default mode is clampToGround, but a logger that omits the mode and writes an altitude has measured it.
    if altitude_mode.startswith("clamp") or (not altitude_mode and not alt.strip("0.")):
        return PointText(line_number, time, lat, lon, "0", is_above_ground=True)
    return PointText(line_number, time, lat, lon, alt, is_above_ground=altitude_mode.startswith("relative"))


def read_kml_documents(streams: Iterable[IO[bytes]], context: DecodeContext) -> Iterator[TrackReports]:
    """Yield the tracks of the KML documents in `streams`. Raise `ValueError` if there are none."""
    reader = _KmlReader(context)
    for stream in streams:
        for element in iter_xml_elements(stream):
            reader.add_element(element)
    if not reader.tracks:  # beside a Track, points are duplicates of it or events along it
        reader.join_folder_points()
    if not reader.tracks:
        raise ValueError(
            "it is KML, but its positions have no times; it needs a gx:Track, or Point placemarks with a TimeStamp"
        )
    yield from reader.tracks


KML = DocumentFormat(
    "KML",
    lambda head: get_root_name(head) in ("kml", "Document"),
    lambda stream, context: read_kml_documents([stream], context),
    XML_LIMITS,
)
