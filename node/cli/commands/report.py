"""`disworld report`: the after-action report of a capture."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from ....components.settings import to_string_list
from ...output_files import check_output_path, check_overwrite, open_atomic_output
from ...plugin_types import load_pdu_types
from ...report import read_report, write_html, write_json, write_text
from ...signals import signal_guard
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
    TimeoutOption,
    make_flag,
    make_option,
)


@wrap_command()
def report_capture(
    file: Annotated[Path, Argument(metavar="FILE", help="A capture.")],
    filters: FileFilterOptions,
    json: Annotated[bool, make_flag("--json", "Print the report as JSON.")] = False,
    html: Annotated[Path | None, make_option("OUT", "Write one self-contained page, instead of the text.")] = None,
    timeout: TimeoutOption = None,
    rest_timeout: RestTimeoutOption = None,
    config: ConfigOption = None,
    overwrite: OverwriteOption = False,
    plugin: PluginOption = None,
) -> None:
    """Report the forces, shots, kills and events of a capture.

    The filters select what is listed. Names, results and killers come from all of the traffic.
    """
    options = NodeOptions(config=config, plugin=plugin, timeout=timeout, rest_timeout=rest_timeout)
    settings = options.load_settings()
    pdu_types = load_pdu_types(to_string_list(settings.plugin))
    pdu_filter = filters.build_sieve(pdu_types, settings.exercise).filter
    if html:
        with convert_usage_errors():
            check_output_path([file], html, output_label="--html")
        check_overwrite(html, overwrite=overwrite)
        signal_guard.acquire()  # so that SIGTERM leaves no partial file
    with show_file_progress(file, "reading") as progress:
        report = read_report(
            file,
            pdu_filter,
            settings=settings,
            pdu_types=pdu_types,
            progress=progress,
            infer_timeouts=not options.has_explicit_timeout(),
        )
    if html:
        with open_atomic_output(html, overwrite=overwrite) as out:
            write_html(report, out)
        log.info("%s: shots: %s, kills: %s", html, f"{len(report.shots):,}", f"{len(report.kills):,}")
    if json:
        write_json(report, sys.stdout)
    elif not html:
        write_text(report, sys.stdout)
