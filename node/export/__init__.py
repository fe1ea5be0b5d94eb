"""Exports a capture as a table, tracks or audio, in the format that the output file's extension names."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Unpack

from ..output_files import open_atomic_output
from . import acmi, csv, geojson, kml, wav
from .options import TableOptions, build_source
from .source import Source

if TYPE_CHECKING:
    import pyarrow  # type: ignore[import-untyped, import-not-found, unused-ignore]

__all__ = ["FORMATS", "ExportFormat", "Source", "TableOptions", "export", "get_export_format", "read_table"]


class ExportFormat(NamedTuple):
    """An output format: its writer, and the name of the items whose count the writer returns."""

    write: Callable[[Source, BinaryIO], int]
    count_label: str


def _write_parquet(source: Source, out: BinaryIO) -> int:
    from . import arrow  # it needs pyarrow, which is optional and slow to import

    return arrow.write_parquet(source, out)


FORMATS = {
    ".csv": ExportFormat(csv.write, "rows"),
    ".parquet": ExportFormat(_write_parquet, "rows"),
    ".kml": ExportFormat(kml.write, "tracks"),
    ".geojson": ExportFormat(geojson.write, "features"),
    ".acmi": ExportFormat(acmi.write, "entities"),
    ".wav": ExportFormat(wav.write, "transmissions"),
}


def get_export_format(path: str | PathLike[str]) -> ExportFormat:
    """Return the format that the extension of `path` names. Raise ValueError if it is not in `FORMATS`."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path}: the format is chosen by the extension, which must be one of {', '.join(FORMATS)}")
    return FORMATS[suffix]


def export(source: Source | str | PathLike[str], path: str | PathLike[str], *, overwrite: bool = False) -> int:
    """Export a capture in the format that the extension of `path` names. The file appears only when it is complete.

    Args:
        source: The path of a capture, or a `Source`, which adds a filter and options.
        path: The file to write: .csv, .parquet, .geojson, .kml, .acmi or .wav.
        overwrite: Whether an existing file may be replaced.

    Returns:
        The number of items that were written, in the unit of the format's `ExportFormat.count_label`.

    Raises:
        ValueError: The extension is unknown, or the input is not a capture.
        OSError: `path` exists and `overwrite` is false, or a file cannot be read or written.
        ImportError: The format is Parquet, and pyarrow is not installed.
    """
    export_format = get_export_format(path)
    with open_atomic_output(path, overwrite=overwrite) as out:
        return export_format.write(source if isinstance(source, Source) else Source(source), out)


def read_table(source: Source | str | PathLike[str], **options: Unpack[TableOptions]) -> "pyarrow.Table":
    """Return the table that `disworld export` writes, for pandas (`to_pandas`) or Polars (`polars.from_arrow`).

    Args:
        source: The path of a capture, or a `Source`, which has its own options.
        **options: The command's filters and options, such as `pdu="fire"`, `force="opposing"` and `every_s=1`.

    Raises:
        TypeError: An option is unknown, or is given with a `Source`.
        ValueError: An option's value is invalid, or the file is not a capture.
        ImportError: pyarrow is not installed, or a plug-in cannot be loaded.
    """
    from . import arrow  # it needs pyarrow, which is optional and slow to import

    if not isinstance(source, Source):
        source = build_source(source, options)
    elif options:
        raise TypeError(f"a Source has its own options, so {', '.join(options)} cannot be given with it")
    return arrow.read_arrow_table(source)
