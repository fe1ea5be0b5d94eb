"""`disworld export`: a capture, as a table or as tracks."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ....components.settings import to_string_list
from ...export import Source, export, get_export_format
from ...output_files import check_distinct_paths
from ...plugin_types import load_pdu_types
from ...signals import signal_guard
from ..allocator import raise_malloc_thresholds
from ..command_wrapper import wrap_command
from ..console.progress import show_file_progress
from ..filters import FileFilterOptions
from ..messages import convert_usage_errors, log
from ..options import (
    ConfigOption,
    NodeOptions,
    OverwriteOption,
    PluginOption,
    RestTimeoutOption,
    TerrainOffsetOption,
    TimeoutOption,
    make_option,
)


@wrap_command()
def export_capture(
    file: Annotated[Path, Argument(metavar="FILE", help="A capture: pcap, pcapng, or an open-dis or KDIS log.")],
    out: Annotated[Path, Argument(metavar="OUT", help="The file to write; its extension chooses the format.")],
    filters: FileFilterOptions,
    every: Annotated[float | None, make_option("SECONDS", "Every entity at this interval, by dead reckoning.")] = None,
    timeout: TimeoutOption = None,
    rest_timeout: RestTimeoutOption = None,
    terrain_offset: TerrainOffsetOption = None,
    config: ConfigOption = None,
    overwrite: OverwriteOption = False,
    plugin: PluginOption = None,
) -> None:
    """Write a capture as .csv, .parquet, .geojson, .kml or .acmi.

    A table has a row for each Entity State, or for each PDU of the types that --pdu names.
    """
    options = NodeOptions(
        config=config, plugin=plugin, timeout=timeout, rest_timeout=rest_timeout, terrain_offset=terrain_offset
    )
    settings = options.load_settings()
    pdu_types = load_pdu_types(to_string_list(settings.plugin))
    pdu_filter = filters.build_sieve(pdu_types, settings.exercise).filter
    signal_guard.acquire()  # so that SIGTERM leaves no partial file
    raise_malloc_thresholds()
    with show_file_progress(file, "exporting") as progress:
        with convert_usage_errors():
            check_distinct_paths(file, out)
            count_label = get_export_format(out).count_label
            source = Source(
                file,
                pdu_filter,
                every_s=every,
                pdu_types=pdu_types,
                settings=settings,
                progress=progress,
                infer_timeouts=not options.has_explicit_timeout(),
            )
        exported_count = export(source, out, overwrite=overwrite)
    rejected_count = sum(source.stats.rejected.values())
    if rejected_count:
        log.warning("%s: bad PDUs left out: %d; `disworld check` says what is wrong with them", file, rejected_count)
    log.info("%s: %s: %s", out, count_label, f"{exported_count:,}")
