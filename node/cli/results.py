"""The files of `--snapshot` and `--stats`. Each replaces an earlier one atomically, after a successful run."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..escaping import escape_json
from ..output_files import (
    FileKindPredicate,
    check_distinct_paths,
    check_overwrite,
    is_special_file,
    open_atomic_output,
    set_error_filename,
)
from .messages import UsageError, convert_usage_errors, log
from .streams import STDOUT_FD, open_standard_output, require_standard_output

_RESULT_OPTIONS = ("--snapshot", "--stats")
_OUTPUT_OPTIONS = (*_RESULT_OPTIONS, "--record", "--wav")

_overwrite = ContextVar("overwrite", default=False)  # whether the running command was given --overwrite


NamedPath = tuple[str, Path]
"""The name of an option or argument, and a file that it specifies."""


class ResultFile(NamedTuple):
    """A JSON result. `get_chunks` produces its content, and `is_same_kind` recognises a file that it may replace."""

    path: Path
    get_chunks: Callable[[], Iterable[bytes]]
    is_same_kind: FileKindPredicate

    def check_writable(self) -> None:
        """Raise OSError if `path` cannot be written, so that this is found before the run and not after it."""
        with set_error_filename(self.path):
            if _is_regular_path(self.path):
                check_overwrite(self.path, overwrite=_overwrite.get(), is_same_kind=self.is_same_kind)
                tempfile.TemporaryFile(dir=self.path.resolve().parent).close()
            elif self.path.is_dir():
                self.path.open("ab").close()

    def write(self, *, failed: bool) -> None:
        """Write the result. If the run `failed`, keep an existing regular file instead."""
        if failed and _is_regular_path(self.path) and self.path.exists():
            log.warning("%s is left as it was, since the run failed", self.path)
            return
        with self._open_file() as file:
            file.writelines(map(escape_json, self.get_chunks()))
            file.write(b"\n")

    def _open_file(self) -> AbstractContextManager[BinaryIO]:
        if _is_standard_output(self.path):
            sys.stdout.flush()
            return open_standard_output()
        return open_atomic_output(self.path, overwrite=_overwrite.get(), is_same_kind=self.is_same_kind)


def has_output_file(files: Sequence[NamedPath]) -> bool:
    """Return whether any of `files`, each with its option's name, is an output other than standard output."""
    return any(name in _OUTPUT_OPTIONS and not _is_standard_output(path) for name, path in files)


@contextmanager
def check_path_conflicts(files: Sequence[NamedPath], *, prints_json: bool, overwrite: bool) -> Iterator[None]:
    """Run a command in the block, and raise UsageError if an output among `files` is the same file as another.

    If an output is standard output, the block's other text goes to standard error, except that results may follow the
    lines of a command that `prints_json`. With `overwrite`, a result may replace a file of another kind.
    """
    outputs = [(name, path) for name, path in files if name in _OUTPUT_OPTIONS]
    for name, path in outputs:
        if str(path) == "-" and name not in _RESULT_OPTIONS:
            raise UsageError(f"{name} needs the name of a file; only --snapshot and --stats take -")
    output_files = [(name, path) for name, path in outputs if not _is_standard_output(path)]
    _reject_shared_paths(output_files, [(name, path) for name, path in files if str(path) != "-"])
    if any(str(path) == "-" and name not in _OUTPUT_OPTIONS for name, path in files):
        _reject_shared_paths(output_files, [("standard input", Path("/dev/stdin"))])
    printed_options = [name for name, path in outputs if _is_standard_output(path)]
    with ExitStack() as stack:
        stack.callback(_overwrite.reset, _overwrite.set(overwrite))
        if output_files:
            from ...components.input_limits import use_input_check  # `cut` and `merge` need no components

            # This covers the files that another input names, such as a scenario's aircraft.
            stack.enter_context(use_input_check(lambda path: _reject_shared_paths(output_files, [("an input", path)])))
        if printed_options:
            require_standard_output()
        if any(name not in _RESULT_OPTIONS or not prints_json for name in printed_options):
            stack.enter_context(redirect_stdout(sys.stderr))
        yield


def _reject_shared_paths(outputs: Sequence[NamedPath], others: Sequence[NamedPath]) -> None:
    """Raise UsageError if one of `outputs` is the same file as one of `others` that has another option's name."""
    for name, path in outputs:
        for other_name, other in others:
            if other_name != name:
                with convert_usage_errors():
                    check_distinct_paths(other, path, used_label=other_name, output_label=name)


def _is_standard_output(path: Path) -> bool:
    if str(path) == os.devnull:  # which standard output may be redirected to as well
        return False
    with suppress(OSError):
        return str(path) == "-" or os.path.samestat(path.stat(), os.fstat(STDOUT_FD))
    return False


def _is_regular_path(path: Path) -> bool:
    """Return whether `path` is a regular file or is absent. On a terminal or a pipe, a result replaces nothing."""
    return not (is_special_file(path) or _is_standard_output(path))
