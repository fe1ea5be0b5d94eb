"""Reads track files in tests, and measures the result with pyproj."""

import numpy as np
from pyproj import Geod

from disworld.node.gateways.tracks.decoding import FormatOptions
from disworld.node.gateways.tracks.sources import TrackFile


def read_track_text(directory, text, skip_bad=False, **options):
    path = directory / "log.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return TrackFile(str(path), FormatOptions(**options), skip_bad=skip_bad)


def measure_speeds_mps(reports):
    """Return the speed between each pair of consecutive reports of an id that have different times."""
    speeds_mps = []
    for track_id in set(reports.id):
        track = reports.select(reports.id == track_id)
        times_s, indices = np.unique(track.time_s, return_index=True)
        distances_m = Geod(ellps="WGS84").line_lengths(track.lon_deg[indices], track.lat_deg[indices])
        speeds_mps += list(distances_m / np.diff(times_s))
    return speeds_mps
