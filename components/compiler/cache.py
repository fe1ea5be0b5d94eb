"""The cache of machine code: one file for each kernel, named after the digest of all that determines its contents.

A kernel is compiled again if its file is damaged, or after a change of its source, the CPU, or the version of Python,
numpy or numba. The newest 1,000 files are kept. Of several nodes that start at once, one compiles and the others wait
for up to 30 s. Any user can read a cache that root has written, without a home directory.
"""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_MAX_FILE_COUNT = 1000  # about 20 MB
_LOCK_TIMEOUT_S = 30.0  # its holder may have been suspended
_SUFFIX = ".kernel"
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def get_cache_directory() -> Path:
    """Return the directory of the cache, which may not exist.

    Raises:
        OSError: if the user has no home directory, and no environment variable names another.
    """
    if os.environ.get("DISWORLD_CACHE_DIR"):
        return Path(os.environ["DISWORLD_CACHE_DIR"]).absolute() / "kernels"
    if sys.platform == "win32":
        candidates = [os.environ.get("LOCALAPPDATA", ""), "~/AppData/Local"]
    elif sys.platform == "darwin":
        candidates = ["~/Library/Caches"]
    else:
        candidates = [os.environ.get("XDG_CACHE_HOME", ""), "~/.cache"]
    for candidate in candidates:
        directory = Path(os.path.expanduser(candidate))  # noqa: PTH111, since Path.expanduser raises without a home
        if directory.is_absolute():
            return directory / "disworld" / "kernels"
    raise OSError("there is no home directory")


def prepare_cache_directory() -> Path:
    """Create the directory of the cache if necessary, and return it.

    Raises:
        OSError: if this user cannot write to it, or another user can.
    """
    directory = get_cache_directory()
    directory.mkdir(0o755, parents=True, exist_ok=True)
    _require_trusted(directory, directory.stat())
    if not os.access(directory, os.W_OK):
        raise PermissionError(f"{directory} is not writable")
    return directory


@contextmanager
def lock_cache() -> Iterator[None]:
    """Hold a lock, so that of several first runs only one compiles. Go without it on a timeout or an error."""
    from filelock import FileLock  # at the top, this would slow every start

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            stack.enter_context(FileLock(prepare_cache_directory() / "lock", timeout=_LOCK_TIMEOUT_S))
        yield


def read_object_code(key: str) -> bytes | None:
    """Return the object code that is cached under `key`, or None if it is missing, damaged or not trusted."""
    try:
        directory = get_cache_directory()
        _require_trusted(directory, directory.stat())
        path = directory / (key + _SUFFIX)
        with path.open("rb") as file:
            _require_trusted(path, os.fstat(file.fileno()))  # the directory may have been replaced since its check
            checksum = file.read(_CHECKSUM_SIZE)
            object_code = file.read()
    except OSError:
        return None
    return object_code if checksum == _compute_checksum(key, object_code) else None


def write_object_code(key: str, object_code: bytes) -> None:
    """Cache `object_code` under `key` atomically, or raise OSError."""
    directory = prepare_cache_directory()
    descriptor, name = tempfile.mkstemp(_SUFFIX, dir=directory)  # with the suffix, so that a leftover is pruned
    temporary_path = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(_compute_checksum(key, object_code) + object_code)
        temporary_path.chmod(0o644)  # a container image is often built by one user and run by another
        temporary_path.replace(directory / (key + _SUFFIX))
    finally:
        temporary_path.unlink(missing_ok=True)


def prune_cache() -> None:
    """Delete the oldest files of a cache that has more than `_MAX_FILE_COUNT`."""
    with suppress(OSError):  # such as another process deleting them too
        paths = sorted(prepare_cache_directory().glob("*" + _SUFFIX), key=lambda path: path.stat().st_mtime)
        for path in paths[:-_MAX_FILE_COUNT]:
            path.unlink()


def _compute_checksum(key: str, object_code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + object_code).digest()


def _require_trusted(path: Path, status: os.stat_result) -> None:
    """Raise PermissionError if anyone but this user and root can write to `path`, since its contents are executed."""
    if sys.platform == "win32":  # it has access control lists instead, and the default directory is private
        return
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"{path} is writable by another user")
