"""The overwrite rule, which every output file follows.

- An existing file is replaced only with `overwrite`, or if the caller recognises it as an earlier output of its kind.
- A failure leaves the existing file as it was.
- A replaced file keeps its mode. A pipe or a device is written in place.

`open_atomic_output` is for an output that is useful only when complete, and `create_output_file` for one that must be
readable as it grows.
"""

import errno
import logging
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from io import BufferedWriter, FileIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

log = logging.getLogger("disworld")

FileKindPredicate = Callable[[Path], bool]
"""Returns whether an existing file is an earlier output of the same kind."""

_MAX_STEM_CHARS = 50  # at 4 bytes a character, a sibling's name stays under the usual limit of 255 bytes


def check_overwrite(
    path: str | PathLike[str], *, overwrite: bool, is_same_kind: FileKindPredicate | None = None
) -> None:
    """Raise an OSError if `path` is a regular file that the overwrite rule protects, or that is write-protected."""
    if not Path(path).is_file():
        return
    if not overwrite and is_same_kind is None:
        message = "the file exists; --overwrite replaces it (overwrite=True in Python)"
        raise FileExistsError(errno.EEXIST, message, str(path))
    if not overwrite and is_same_kind is not None and not is_same_kind(Path(path)):
        message = "the file exists, and is not an earlier result of this option; --overwrite replaces it"
        raise FileExistsError(errno.EEXIST, message, str(path))
    if not os.access(path, os.W_OK):  # a rename would ignore the file's own permissions
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def check_distinct_paths(
    used_path: Path, output_path: Path, *, used_label: str = "FILE", output_label: str = "OUT"
) -> None:
    """Raise a ValueError if `output_path` is the same file as `used_path`, which even --overwrite does not allow.

    The labels are the names of the two command-line arguments, for the error message.
    """
    if output_path.exists() and used_path.exists():
        is_same_file = output_path.samefile(used_path)
    else:
        is_same_file = output_path.resolve() == used_path.resolve()
    if is_same_file and not is_special_file(output_path):
        raise ValueError(f"{output_label} would replace {output_path}, which is being read or written as {used_label}")


def check_output_path(input_paths: Iterable[Path], output_path: Path, *, output_label: str = "OUT") -> None:
    """Raise a ValueError, which names `output_label`, if `output_path` is one of `input_paths`, or is "-"."""
    if str(output_path) == "-":
        raise ValueError(f"{output_label} must be the name of a file, not '-'; use /dev/stdout for a pipe")
    for input_path in input_paths:
        check_distinct_paths(input_path, output_path, output_label=output_label)


def is_special_file(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or a directory, which a new file cannot replace."""
    return path.exists() and not path.is_file()


@contextmanager
def open_atomic_output(
    path: str | PathLike[str], *, overwrite: bool, is_same_kind: FileKindPredicate | None = None
) -> Iterator[BinaryIO]:
    """Yield a temporary file that is renamed to `path` if the block raises nothing.

    Raises:
        OSError: as `check_overwrite` does, before and after the block; or if the file cannot be written.
    """
    check_overwrite(path, overwrite=overwrite, is_same_kind=is_same_kind)
    if is_special_file(Path(path)):
        with BufferedWriter(_OutputFile(Path(path), "w", path)) as device:
            yield device
        return
    target = Path(path).resolve()
    temporary = _make_sibling_path(target, "part")
    try:
        with BufferedWriter(_OutputFile(temporary, "x", path, permissions_from=target)) as file:
            yield file
        check_overwrite(path, overwrite=overwrite, is_same_kind=is_same_kind)
        with set_error_filename(path):
            temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def create_output_file(path: str | PathLike[str], *, overwrite: bool, header_bytes: int = 0) -> FileIO:
    """Return a new unbuffered file that is at `path` from the start, so that it survives a killed process.

    Within `restore_on_failure`, the file that it replaces is kept as a backup until that block ends.

    If the process is killed, that backup remains as `.NAME.EXT.*.old`. The file's directory must be writable.

    Args:
        path: the file to write, which errors name.
        overwrite: whether an existing file may be replaced.
        header_bytes: the size up to which the new file holds no data, and is deleted after a failure.

    Raises:
        OSError: as `check_overwrite` does, or if the file cannot be created.
    """
    check_overwrite(path, overwrite=overwrite)
    if is_special_file(Path(path)):
        return _OutputFile(Path(path), "w", path)
    target = Path(path).resolve()
    with restore_on_failure(), set_error_filename(path):
        backup = None
        if overwrite and target.exists():
            backup = target.rename(_make_sibling_path(target, "old"))
        try:
            file = _OutputFile(target, "x", path, permissions_from=backup)
        except BaseException:
            if backup:
                backup.replace(target)
            raise
        _created_files.get().append(_CreatedFile(file, target, backup, header_bytes))
    return file


@contextmanager
def restore_on_failure(successes: tuple[type[BaseException], ...] = ()) -> Iterator[None]:
    """Restore the files that `create_output_file` replaced in the block, if the block fails.

    A failure is an Exception that is not in `successes`, so Ctrl-C and SIGTERM are not failures. When blocks are
    nested, the outermost decides.
    """
    if _created_files.get(None) is not None:
        yield
        return
    created_files: list[_CreatedFile] = []
    token = _created_files.set(created_files)
    has_failed = False
    try:
        yield
    except Exception as error:
        has_failed = not isinstance(error, successes)
        raise
    finally:
        _created_files.reset(token)
        with ExitStack() as stack:  # which continues with the next file if one raises
            for created in created_files:
                stack.callback(created.roll_back if has_failed else created.delete_backup)


@contextmanager
def set_error_filename(path: str | PathLike[str]) -> Iterator[None]:
    """Make an OSError in the block name `path`, instead of a temporary file or no file."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


class _OutputFile(FileIO):
    """A file whose errors name `display_path`, with the mode and owner of `permissions_from` if that exists."""

    def __init__(
        self, path: Path, mode: str, display_path: str | PathLike[str], permissions_from: Path | None = None
    ) -> None:
        self._display_path = display_path
        with set_error_filename(display_path):
            if permissions_from is None or not permissions_from.exists():
                super().__init__(path, mode)
                return
            status = permissions_from.stat()
            super().__init__(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
        if hasattr(os, "chown"):
            for user, group in ((-1, status.st_gid), (status.st_uid, -1)):
                with suppress(OSError):  # only root may set the user
                    os.chown(path, user, group)
        with suppress(OSError):  # some file systems have no modes
            path.chmod(stat.S_IMODE(status.st_mode))

    def write(self, data: "ReadableBuffer") -> int:
        with set_error_filename(self._display_path):
            return super().write(data)


class _CreatedFile(NamedTuple):
    file: FileIO
    path: Path
    backup: Path | None
    header_bytes: int

    def delete_backup(self) -> None:
        if self.backup:
            self.backup.unlink(missing_ok=True)

    def roll_back(self) -> None:
        """Restore the backup. A new file that holds data is kept too, under another name if necessary."""
        self.file.close()  # Windows renames no open file
        has_data = self.path.exists() and self.path.stat().st_size > self.header_bytes
        if not has_data:
            self.path.unlink(missing_ok=True)
        elif self.backup:
            name = f"{self.path.stem[:_MAX_STEM_CHARS]}.partial-{os.urandom(4).hex()}{self.path.suffix}"
            partial = self.path.rename(self.path.with_name(name))
            log.warning("%s is left as it was, since the run failed; the new data is in %s", self.path, partial)
        if self.backup:
            self.backup.replace(self.path)


_created_files: ContextVar[list[_CreatedFile]] = ContextVar("created_files")


def _make_sibling_path(path: Path, extension: str) -> Path:
    """Return a unique hidden name in the directory of `path`, so that a rename to or from it is atomic."""
    return path.with_name(f".{path.name[:_MAX_STEM_CHARS]}.{os.urandom(4).hex()}.{extension}")
