"""Decodes the position and velocity sentences of an NMEA 0183 satellite receiver, with pynmea2."""

import math
import re
from itertools import chain, repeat

from .....components.extras import build_missing_extra_error
from .....protocol.timestamps import DAY_S
from ..time_parser import parse_date
from .collector import Position, ReportCollector
from .fields import parse_decimal, parse_velocity
from .stream_clock import StreamClock, find_nearest_time

SENTENCE_TYPES = ("GGA", "GNS", "RMC", "GLL", "VTG")

_TIME_PATTERN = re.compile(r"([01]\d|2[0-3])([0-5]\d)([0-6]\d(?:\.\d*)?)")
_ANGLE_PATTERN = re.compile(r"(\d{0,3})([0-5]\d(?:\.\d*)?)")
_TIME_ZONE_STEP_S = 900.0


class NmeaDecoder:
    """Passes the fixes of the track `track_id` to `collector`. The sentences with the same time make one report.

    Raises:
        ImportError: if pynmea2 is not installed.
    """

    def __init__(self, collector: ReportCollector, clock: StreamClock, track_id: str) -> None:
        try:
            import pynmea2
        except ImportError as error:
            raise build_missing_extra_error("reading NMEA", "tracks") from error
        self._pynmea2 = pynmea2
        self._collector = collector
        self._clock = clock
        self._track_id = track_id
        self._requires_checksum = False
        self._time_of_day_s = math.nan  # of the track's last position

    def decode_sentence(self, sentence: str, received_at: float) -> None:
        """Decode a `sentence` of `SENTENCE_TYPES`. `received_at` is its time in the log, or NaN.

        Raises:
            ValueError: if the sentence is invalid.
        """
        sentence_type = sentence[3:6]
        fields = self._parse_fields(sentence)
        if sentence_type == "VTG":
            self._decode_velocity(fields)
        elif _has_fix(sentence_type, fields):
            self._decode_position(fields, received_at)
        else:
            self._collector.count_missing_position()

    def _parse_fields(self, sentence: str) -> dict[str, str]:
        """Return the text of each field by its name in pynmea2, whose own conversions hide invalid values."""
        try:
            message = self._pynmea2.parse(sentence, check=self._requires_checksum)
        except self._pynmea2.ParseError:
            raise ValueError("the NMEA checksum is wrong or missing") from None
        texts = message.data
        if "*" in sentence:
            self._requires_checksum = True
        else:  # old receivers send no checksum, and then the last field may be truncated
            texts = texts[:-1]
        return dict(zip(message.name_to_idx, chain(texts, repeat("")), strict=False))

    def _decode_velocity(self, fields: dict[str, str]) -> None:
        track = self._collector.get_track(self._track_id, "vehicle")
        # Before NMEA 2.0 the sentence had no symbols, and so another layout.
        is_valid = fields["spd_over_grnd_kts_sym"] == "N" and fields["faa_mode"] != "N"
        if is_valid and track.position and math.isnan(track.position.speed_mps):
            speed_mps, course_deg = parse_velocity(fields["spd_over_grnd_kts"], fields["true_track"])
            self._collector.replace_position(track, track.position._replace(speed_mps=speed_mps, course_deg=course_deg))

    def _decode_position(self, fields: dict[str, str], received_at: float) -> None:
        time_of_day_s = _parse_time_of_day(fields["timestamp"])
        if math.isnan(time_of_day_s) and not math.isnan(self._time_of_day_s):
            return  # an old GLL has no time, and repeats a fix that another sentence has given with one
        track = self._collector.get_track(self._track_id, "vehicle")
        if track.position and time_of_day_s == self._time_of_day_s:
            _, lat_deg, lon_deg, alt_m, speed_mps, course_deg, *_ = track.position
            store_position = self._collector.replace_position
        else:
            lat_deg = _parse_angle("latitude", fields["lat"], fields["lat_dir"], ("N", "S"))
            lon_deg = _parse_angle("longitude", fields["lon"], fields["lon_dir"], ("E", "W"))
            alt_m, speed_mps, course_deg = (math.nan, math.nan, math.nan)
            store_position = self._collector.add_position
        if lat_deg == 0 and lon_deg == 0:  # the time of a receiver with no fix must not set the clock
            self._collector.count_missing_position()
            return

        if fields.get("altitude"):
            alt_m = parse_decimal("altitude", fields["altitude"])
        if fields.get("spd_over_grnd"):
            speed_mps, course_deg = parse_velocity(fields["spd_over_grnd"], fields["true_course"])
        time_s = self._resolve_time(time_of_day_s, fields.get("datestamp", ""), received_at)
        store_position(track, Position(time_s, lat_deg, lon_deg, alt_m, speed_mps, course_deg))
        self._time_of_day_s = time_of_day_s

    def _resolve_time(self, time_of_day_s: float, date: str, received_at: float) -> float:
        """Return the time of a fix on the stream's clock, or NaN if it has none."""
        if not math.isnan(received_at):
            # The log's other lines have only the logger's clock, which may be in any time zone.
            if not math.isnan(time_of_day_s):
                received_at = find_nearest_time(time_of_day_s, _TIME_ZONE_STEP_S, received_at)
            return self._clock.advance_to(received_at)
        if math.isnan(time_of_day_s):
            return math.nan
        midnight_s = parse_date(date, "dmy")[0] if date else math.nan
        if math.isnan(midnight_s):
            return self._clock.advance_to(time_of_day_s, DAY_S)
        return self._clock.advance_to(midnight_s + time_of_day_s)


def _has_fix(sentence_type: str, fields: dict[str, str]) -> bool:
    """Return whether a position sentence is valid. Without a fix, receivers repeat an old position or send none."""
    if not (fields["lat"] or fields["lon"]):
        return False
    if sentence_type == "GGA":
        return bool(fields["gps_qual"].strip("0"))
    if sentence_type == "GNS":
        return bool(fields["mode_indicator"].strip("N"))
    return fields["status"] != "V"


def _parse_angle(name: str, text: str, hemisphere: str, hemispheres: tuple[str, str]) -> float:
    """Return degrees from `text`, which is DDDMM.MMMM. `hemispheres` are the positive and the negative letter."""
    match = _ANGLE_PATTERN.fullmatch(text)
    if not match or hemisphere not in hemispheres:
        expected = f"degrees and minutes with {' or '.join(hemispheres)}"
        raise ValueError(f"the {name} is {f'{text},{hemisphere}'!r:.50}, not {expected}")
    angle_deg = int(match[1] or 0) + float(match[2]) / 60
    return angle_deg if hemisphere == hemispheres[0] else -angle_deg


def _parse_time_of_day(text: str) -> float:
    if not text:
        return math.nan
    match = _TIME_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(f"the time is {text!r:.50}, not HHMMSS")
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])
