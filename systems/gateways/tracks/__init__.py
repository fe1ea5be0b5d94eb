"""The track gateway, which creates entities from position reports such as ADS-B, AIS and GPS logs."""

from .live import LiveTracks
from .recorded import RecordedTracks
from .reports import TrackReports
from .track_entities import TrackEntityMap

__all__ = ["LiveTracks", "RecordedTracks", "TrackEntityMap", "TrackReports"]
