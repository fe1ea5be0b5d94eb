"""Finds the message and the logger's timestamp in each line, and passes them to the decoder of their format."""

import math
import re
import time

from .....protocol.timestamps import DAY_S
from .....systems.gateways.tracks import TrackReports
from ..decoding import DecodeContext, LineFormat
from ..time_parser import parse_time_text
from . import ais, nmea
from .basestation import STATUS_PATTERN, TRANSMISSION_PATTERN, BaseStationDecoder
from .collector import ReportCollector
from .stream_clock import StreamClock

_SENTENCE_PATTERN = re.compile(
    r"""[$!] (?: (?!P) [-A-Z0-9]{2} (?P<type>[A-Z]{3}) ,  # a talker and a standard type
               | [A-Z][A-Za-z0-9_]{2,24} [ ,] )            # or a vendor's own name
        [^*$!]* (?: \*[0-9A-Fa-f]{2} )?""",
    re.VERBOSE,
)
_UNIX_TIME = r"(\d{10})(?:\.?(\d{1,9}))?"  # in seconds, or in a decimal fraction of them
_TAG_BLOCK_TIME_PATTERN = re.compile(rf"[\\,]c:{_UNIX_TIME}[,*]")
_FIELD_TIME_PATTERN = re.compile(rf"(?:^|[\s,;]){_UNIX_TIME}(?:$|[\s,;:])")
_GATEHOUSE_TIME_PATTERN = re.compile(r"\$PGHP,1,(\d{4}),(\d\d?),(\d\d?),(\d\d?),(\d\d?),(\d\d?),(\d{1,3}),")
_IGNORED_PREFIXES = ("#", '{"class":')  # a comment, and the JSON that gpsd writes between its raw sentences
_TIME_DELIMITERS = ' \t,;:[]"'
_MAX_TIMESTAMP_CHARS = 200
_AIS_INTERVAL_S = 180.0  # of a ship at anchor


class ReceiverDecoder:
    """A `LineDecoder` for any mixture of BaseStation, AIS and NMEA lines."""

    def __init__(self, context: DecodeContext) -> None:
        self.interval_s = 0.0
        self._context = context
        self._collector = ReportCollector(context)
        self._clock = StreamClock(time.time() if context.is_live else DAY_S / 2)
        self._basestation_decoder = BaseStationDecoder(self._collector)
        # These import optional libraries, so each is created by the first sentence that needs it.
        self._ais_decoder: ais.AisDecoder | None = None
        self._nmea_decoder: nmea.NmeaDecoder | None = None
        self._wrapper_time_s = math.nan  # from a Gatehouse sentence, for the sentence after it

    def decode_lines(self, lines: list[str], first_line_number: int) -> TrackReports | None:
        """Return the reports in `lines`, or None. Raise `ImportError` if the library for a format is missing."""
        for line_number, line in enumerate(lines, first_line_number):
            try:
                self._decode_line(line.strip())
            except ValueError as error:
                if line_number > 1 or self._context.is_live:  # a log usually starts in the middle of a line
                    self._context.on_error(line_number, str(error))
        return self._collector.take_reports()

    def finish_file(self, reports: TrackReports) -> None:
        """Complete in place the `reports` of a whole file."""
        self._collector.backfill_descriptions(reports)
        if self._ais_decoder:
            self._ais_decoder.infer_missing_times(reports)

    def _decode_line(self, line: str) -> None:
        if not line or line.startswith(_IGNORED_PREFIXES):
            return
        sentence = _SENTENCE_PATTERN.fullmatch(line)
        if sentence:  # the usual case, which needs no search for a timestamp
            self._decode_sentence(line, sentence["type"], math.nan)
            return
        transmission = TRANSMISSION_PATTERN.match(line)
        if transmission:
            self._basestation_decoder.decode_message(transmission[1], line[transmission.end() :])
            return
        sentences = list(_SENTENCE_PATTERN.finditer(line))
        if sentences:
            received_at = _parse_timestamp(line[: sentences[0].start()], line[sentences[-1].end() :])
            for sentence in sentences:
                self._decode_sentence(sentence[0], sentence["type"], received_at)
        elif not STATUS_PATTERN.match(line):
            raise ValueError(describe_unknown_line(line))

    def _decode_sentence(self, sentence: str, sentence_type: str | None, received_at: float) -> None:
        """Decode `sentence`, or ignore it if its type, which is None for a proprietary one, is not used."""
        if math.isnan(received_at):
            received_at = self._wrapper_time_s
        self._wrapper_time_s = math.nan
        if sentence_type in ais.SENTENCE_TYPES:
            if self._ais_decoder is None:
                self.interval_s = _AIS_INTERVAL_S
                self._ais_decoder = ais.AisDecoder(self._collector, self._clock, is_live=self._context.is_live)
            self._ais_decoder.decode_sentence(sentence, received_at)
        elif sentence_type in nmea.SENTENCE_TYPES:
            if self._nmea_decoder is None:
                self._nmea_decoder = nmea.NmeaDecoder(self._collector, self._clock, self._context.default_id)
            self._nmea_decoder.decode_sentence(sentence, received_at)
        elif sentence_type is None:
            self._wrapper_time_s = _parse_gatehouse_time(sentence)


def describe_unknown_line(line: str) -> str:
    """Return the error message for a `line` that has no message of any line format."""
    return f"{line!r:.50} is not a BaseStation, AIS or NMEA message"


def _parse_timestamp(prefix: str, suffix: str) -> float:
    """Return the time that a logger wrote in the `prefix` or `suffix` of a sentence, or NaN if there is none."""
    prefix = prefix[:_MAX_TIMESTAMP_CHARS]
    suffix = suffix[:_MAX_TIMESTAMP_CHARS]
    match = (
        _TAG_BLOCK_TIME_PATTERN.search(prefix)
        or _FIELD_TIME_PATTERN.search(prefix)
        or _FIELD_TIME_PATTERN.search(suffix)
    )
    if match:
        return float(f"{match[1]}.{match[2] or 0}")
    for text in (prefix, suffix):
        time_s, _ = parse_time_text(text.strip(_TIME_DELIMITERS))
        if time_s > DAY_S:  # a time of day alone does not qualify
            return time_s
    return math.nan


def _parse_gatehouse_time(sentence: str) -> float:
    """Return the time in a Gatehouse wrapper, or NaN if `sentence` is not one."""
    match = _GATEHOUSE_TIME_PATTERN.match(sentence)
    if not match:
        return math.nan
    time_s, _ = parse_time_text("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}".format(*map(int, match.groups())))
    return time_s


def _is_basestation_line(line: str) -> bool:
    return bool(TRANSMISSION_PATTERN.match(line) or STATUS_PATTERN.match(line))


def _find_sentence(line: str) -> re.Match[str] | None:
    """Return the sentence in `line`, or None. Only a standard sentence at the start is trusted without a checksum."""
    match = None if line.lstrip().startswith(("{", "#")) else _SENTENCE_PATTERN.search(line)
    if match and ("*" in match[0] or (match["type"] and match.start() == 0)):
        return match
    return None


def _is_ais_line(line: str) -> bool:
    match = _find_sentence(line)
    return bool(match and (match["type"] in ais.SENTENCE_TYPES or _GATEHOUSE_TIME_PATTERN.match(match[0])))


def _is_nmea_line(line: str) -> bool:
    return _find_sentence(line) is not None


BASESTATION = LineFormat("BaseStation", _is_basestation_line, ReceiverDecoder)
AIS = LineFormat("AIS", _is_ais_line, ReceiverDecoder)
NMEA = LineFormat("NMEA 0183", _is_nmea_line, ReceiverDecoder)
