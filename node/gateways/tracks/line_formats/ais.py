"""Decodes the AIS sentences of ships and rescue aircraft, with pyais."""

import logging
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .....components.extras import build_missing_extra_error
from .....protocol.constants import KNOT_MPS
from .....systems.common.ttl_cache import TtlCache
from .....systems.gateways.tracks import TrackReports
from ..type_codes import get_entity_type
from .ais_times import MINUTE_S, infer_times
from .collector import Position, ReportCollector, Track
from .stream_clock import StreamClock, find_nearest_time

if TYPE_CHECKING:
    from pyais.messages import AISSentence

log = logging.getLogger("disworld")

SENTENCE_TYPES = ("VDM", "VDO")

# The message types that are used, each with the bit count up to its last used field. pyais accepts a shorter message.
_MIN_BIT_COUNTS = {1: 143, 2: 143, 3: 143, 5: 240, 9: 134, 18: 139, 19: 271, 24: 160, 27: 94}
_STATIC_TYPES = (5, 19, 24)
_POSITION_TYPES = (1, 2, 3, 9, 18, 19, 27)
_AIRCRAFT_TYPE = 9
_TWO_PART_TYPE = 24

# The values for "not available".
_NO_LAT_DEG = 91
_NO_LON_DEG = 181
_NO_ALT_M = 4095
_NO_COURSE_DEG = 360
_NO_SPEED_KN = 102.3
_NO_SPEED_KN_BY_TYPE = {9: 1023, 27: 63}

_MAX_PENDING_MESSAGES = 1000
_FRAGMENT_TIMEOUT_SENTENCES = 100
_CLOCK_TIMEOUT_SENTENCES = 100  # about as many as one receiver decodes in a few seconds


class AisDecoder:
    """Passes each station's positions to `collector`, with its latest name and ship type.

    A sentence with no timestamp has no time if `is_live`. Otherwise it is within half a minute of `clock`.

    Raises:
        ImportError: if pyais is not installed.
    """

    def __init__(self, collector: ReportCollector, clock: StreamClock, *, is_live: bool) -> None:
        try:
            from pyais.exceptions import AISBaseException
            from pyais.messages import AISSentence
        except ImportError as error:
            raise build_missing_extra_error("reading AIS", "tracks") from error
        self._sentence_class = AISSentence
        self._error_class = AISBaseException
        self._collector = collector
        self._clock = clock
        self._is_live = is_live
        # The time of this cache is the sentence count.
        self._fragments: TtlCache[list[AISSentence]] = TtlCache(_FRAGMENT_TIMEOUT_SENTENCES, _MAX_PENDING_MESSAGES)
        self._sentence_count = 0
        self._last_clock_s = math.nan
        self._clock_expires_at = 0  # a sentence count
        self._untimed_seconds = bytearray()  # of each report for which the clock had no current time

    def decode_sentence(self, text: str, received_at: float) -> None:
        """Decode `text`, a sentence of `SENTENCE_TYPES`. `received_at` is its time in the log, or NaN.

        Raises:
            ValueError: if the sentence is invalid.
        """
        try:
            message = self._parse_message(text)
        except self._error_class:
            raise ValueError(f"{text!r:.100} is not a valid AIS sentence") from None
        time_s = received_at if math.isnan(received_at) else self._clock.advance_to(received_at)
        if message is None:
            return
        is_aircraft = message.msg_type == _AIRCRAFT_TYPE
        track = self._collector.get_track(str(message.mmsi), "aircraft" if is_aircraft else "ship")
        if message.msg_type in _STATIC_TYPES:
            implied_type = get_entity_type("ais_ship_type", int(getattr(message, "ship_type", 0)))
            marking = getattr(message, "shipname", "")
            self._collector.describe_track(track, marking=marking, implied_type=implied_type)
        elif is_aircraft:
            self._collector.describe_track(track, implied_type="aircraft")
        if message.msg_type in _POSITION_TYPES:
            self._add_position(track, message, time_s)

    def infer_missing_times(self, reports: TrackReports) -> None:
        """Set in place the times of a whole file's `reports`, where a sentence gave only a second of the minute."""
        seconds = np.array(self._untimed_seconds, np.float64)
        is_untimed = np.isnan(reports.time_s)
        if len(seconds) != is_untimed.sum() or not (seconds < MINUTE_S).any():
            return
        log.warning("AIS reports with no timestamp are timed by their second of the minute: %s", f"{len(seconds):,}")
        times_s = infer_times(reports.select(is_untimed), seconds)
        if not is_untimed.all():
            nearby_s = np.interp(is_untimed.nonzero()[0], (~is_untimed).nonzero()[0], reports.time_s[~is_untimed])
            times_s += MINUTE_S * np.round(np.median(nearby_s - times_s) / MINUTE_S)
        reports.time_s[is_untimed] = times_s

    def _parse_message(self, text: str) -> Any:
        """Return the pyais message that `text` completes, or None if it is incomplete or of an unused type."""
        fragment = self._sentence_class(text.encode())
        if not fragment.is_valid:
            raise ValueError("the AIS checksum is wrong or missing")
        self._sentence_count += 1
        sentence = fragment if fragment.frag_cnt == 1 else self._reassemble_fragments(fragment)
        if sentence is None or sentence.ais_id not in _MIN_BIT_COUNTS:
            return None
        if len(sentence.bv) < _MIN_BIT_COUNTS[sentence.ais_id]:
            raise ValueError(f"the AIS message of type {sentence.ais_id} is truncated to {len(sentence.bv)} bits")
        if sentence.ais_id == _TWO_PART_TYPE and sentence.bv.get(38, 2) > 1:  # a reserved part number
            return None
        return sentence.decode()

    def _reassemble_fragments(self, fragment: "AISSentence") -> "AISSentence | None":
        """Return the sentence that `fragment` completes, or None. A lost fragment is normal on a radio link."""
        key = (fragment.type, fragment.channel, fragment.seq_id, fragment.frag_cnt)
        fragments = self._fragments.get(key, self._sentence_count) or []
        self._fragments.pop(key)
        fragments = [fragment] if fragment.frag_num == 1 else [*fragments, fragment]
        if len(fragments) != fragment.frag_num:
            return None
        if fragment.frag_num == fragment.frag_cnt:
            return self._sentence_class.assemble_from_iterable(fragments)
        self._fragments.put(key, fragments, self._sentence_count)
        return None

    def _add_position(self, track: Track, message: Any, time_s: float) -> None:
        # Transponders with no fix also send other values beyond the valid range.
        if abs(message.lat) >= _NO_LAT_DEG or abs(message.lon) >= _NO_LON_DEG or not (message.lat or message.lon):
            self._collector.count_missing_position()
            return
        alt_m = getattr(message, "alt", _NO_ALT_M)
        has_speed = message.speed < _NO_SPEED_KN_BY_TYPE.get(message.msg_type, _NO_SPEED_KN)
        position = Position(
            time_s,
            message.lat,
            message.lon,
            alt_m if alt_m < _NO_ALT_M else math.nan,
            message.speed * KNOT_MPS if has_speed else math.nan,
            message.course if message.course < _NO_COURSE_DEG else math.nan,
        )
        if math.isnan(time_s) and not self._is_live:
            second = getattr(message, "second", int(MINUTE_S))
            if self._clock.time_s != self._last_clock_s:
                self._last_clock_s = self._clock.time_s
                self._clock_expires_at = self._sentence_count + _CLOCK_TIMEOUT_SENTENCES
            if math.isnan(self._clock.time_s) or self._sentence_count > self._clock_expires_at:
                self._untimed_seconds.append(second)
            elif second < MINUTE_S:
                position = position._replace(time_s=find_nearest_time(second, MINUTE_S, self._clock.time_s))
            else:
                position = position._replace(time_s=self._clock.time_s)
        self._collector.add_position(track, position)
