"""GPX 1.0 and 1.1. Each `trk` is a track, and `ele` is in metres above sea level."""

from collections.abc import Iterator
from io import BufferedReader

import numpy as np

from .....systems.gateways.tracks import TrackReports
from ..decoding import DecodeContext, DocumentFormat, make_track_id
from .points import PointBuffer, PointText
from .xml_elements import XML_LIMITS, MalformedXmlError, XmlElement, get_root_name, iter_xml_elements


class _GpxReader:
    def __init__(self, context: DecodeContext) -> None:
        self.tracks: list[TrackReports] = []
        self._default_id = context.default_id
        self._points = PointBuffer(context)
        self._point_fields: dict[str, str] = {}
        self._track_name = ""

    def add_element(self, element: XmlElement) -> None:
        if element.parent_name == "trkpt" and element.name in ("time", "ele"):
            self._point_fields[element.name] = element.text
        elif element.name == "trkpt":
            time = self._point_fields.pop("time", "")
            alt = self._point_fields.pop("ele", "")
            lat = element.attributes.get("lat", "")
            lon = element.attributes.get("lon", "")
            self._points.add_point(PointText(element.line_number, time, lat, lon, alt))
        elif element.name == "name" and element.parent_name == "trk":
            self._track_name = element.text
        elif element.name == "trk":
            self.end_track()

    def end_track(self) -> None:
        if self._points:
            track_id = make_track_id(self._default_id, len(self.tracks))
            self.tracks.append(self._points.take_reports(track_id, self._track_name))
        self._track_name = ""


def _read_gpx(stream: BufferedReader, context: DecodeContext) -> Iterator[TrackReports]:
    reader = _GpxReader(context)
    try:
        for element in iter_xml_elements(stream):
            reader.add_element(element)
    except MalformedXmlError as error:
        reader.end_track()  # a logger that loses power leaves its track unclosed
        if all(np.isnan(track.time_s).all() for track in reader.tracks):
            raise
        context.on_error(error.line_number, f"{error.problem}; no later point can be read")
    if not reader.tracks:
        raise ValueError("it is GPX, but has no track points (trkpt); routes and waypoints are not played")
    yield from reader.tracks


GPX = DocumentFormat("GPX", lambda head: get_root_name(head) == "gpx", _read_gpx, XML_LIMITS)
