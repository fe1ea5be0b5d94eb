"""Opens a capture for the commands that play it in real time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from ...components.settings import to_string_list
from ...protocol.filters import Sieve
from ..plugin_types import load_pdu_types
from ..replay.capture_index import CaptureIndex
from ..replay.seekable_transport import SeekableTransport
from .console.progress import show_file_progress
from .filters import FilterOptions
from .messages import UsageError, convert_usage_errors
from .options import NodeOptions, make_option, parse_time_s

StartOption = Annotated[str | None, make_option("TIME", "Where in the capture to begin, in seconds or [H:]M:S.")]
SpeedOption = Annotated[float | None, make_option("FACTOR", "How fast to play the capture. Default: 1.")]


def open_playback(
    file: Path | None,
    options: NodeOptions,
    filters: FilterOptions,
    start: str | None,
    speed: float | None,
    before_reading: Callable[[], None] | None = None,
    exempt_type_numbers: Sequence[int] = (),
) -> tuple[SeekableTransport | None, Sieve]:
    """Return the transport that plays `file`, or None without one, and the sieve of `filters`, which it applies.

    `before_reading` is called once the arguments have been checked, since reading a large file takes long. PDUs
    of `exempt_type_numbers` pass the filters.

    Raises:
        UsageError: if `start`, `speed` or a filter is invalid, or if either of the first two is given without `file`.
    """
    if not file and (start is not None or speed is not None):
        raise UsageError("--start and --speed are for a capture; name a FILE")
    if speed is not None and not 0 < speed <= 10_000:
        raise UsageError(f"--speed must be above 0 and at most 10000, not {speed}")
    with convert_usage_errors():
        start_s = parse_time_s("--start", start or "0")
    settings = options.load_settings()
    pdu_types = load_pdu_types(to_string_list(settings.plugin))
    # A live node ignores other exercises by itself, but a capture's index also feeds the timeline.
    sieve = filters.build_sieve(pdu_types, settings.exercise if file else None)
    sieve.exempt_type_numbers = exempt_type_numbers
    if before_reading:
        before_reading()
    if not file:
        return None, sieve
    with show_file_progress(file, "reading") as progress:
        capture_index = CaptureIndex(
            file,
            sieve.filter_with_deactivations,
            progress,
            pdu_types=pdu_types,
            settings=settings,
            infer_timeouts=not options.has_explicit_timeout(),
        )
    return SeekableTransport(capture_index, str(file), start_s=start_s, speed=speed or 1.0), sieve
