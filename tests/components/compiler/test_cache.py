"""The files of the kernel cache."""

import os
import sys
from pathlib import Path

import filelock
import pytest

from disworld.components.compiler import cache
from support.prerequisites import posix_only

OBJECT_CODE = bytes(range(256))


@pytest.fixture
def cached_path(tmp_path, monkeypatch):
    monkeypatch.setenv("DISWORLD_CACHE_DIR", str(tmp_path))
    cache.write_object_code("key", OBJECT_CODE)
    assert cache.read_object_code("key") == OBJECT_CODE
    (path,) = cache.get_cache_directory().iterdir()
    return path


@posix_only
@pytest.mark.parametrize(
    ("platform", "variables", "expected"),
    [
        ("linux", {}, "/home/ann/.cache/disworld"),
        ("linux", {"XDG_CACHE_HOME": "/xdg"}, "/xdg/disworld"),
        ("linux", {"XDG_CACHE_HOME": "relative"}, "/home/ann/.cache/disworld"),
        ("linux", {"XDG_CACHE_HOME": "/xdg", "DISWORLD_CACHE_DIR": "/opt/cache"}, "/opt/cache"),
        ("darwin", {}, "/home/ann/Library/Caches/disworld"),
        ("win32", {"LOCALAPPDATA": "/local"}, "/local/disworld"),
    ],
)
def test_the_directory_follows_the_conventions_of_the_platform(monkeypatch, platform, variables, expected):
    with monkeypatch.context() as patches:
        patches.setattr(os, "environ", {"HOME": "/home/ann"} | variables)
        patches.setattr(sys, "platform", platform)
        directory = cache.get_cache_directory()
    assert directory == Path(expected, "kernels")


@posix_only
def test_a_user_without_a_home_directory_has_no_cache(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "getuid", lambda: 2_000_000_123)
    assert cache.read_object_code("key") is None
    with pytest.raises(OSError, match="no home directory"):
        cache.prepare_cache_directory()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[::-1], lambda data: data[:-1] + b"\xfe"],
    ids=["empty", "truncated", "garbage", "bit flip"],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(cached_path, damage):
    cached_path.write_bytes(damage(cached_path.read_bytes()))
    assert cache.read_object_code("key") is None
    cache.write_object_code("key", OBJECT_CODE)
    assert cache.read_object_code("key") == OBJECT_CODE


def test_a_renamed_file_is_a_miss(cached_path):
    cached_path.rename(cached_path.with_stem("other"))
    assert cache.read_object_code("other") is None


@posix_only
@pytest.mark.parametrize("mode", [0o775, 0o757])
def test_a_file_or_directory_that_others_can_write_is_not_used(cached_path, mode):
    cached_path.chmod(mode)
    assert cache.read_object_code("key") is None
    cached_path.chmod(0o644)
    cached_path.parent.chmod(mode)
    assert cache.read_object_code("key") is None
    with pytest.raises(PermissionError, match="writable by another user"):
        cache.write_object_code("key", OBJECT_CODE)


@posix_only
def test_of_other_users_only_root_is_trusted(cached_path, monkeypatch):
    is_root = os.geteuid() == 0
    monkeypatch.setattr(os, "geteuid", lambda: 2_000_000_123)
    if is_root:
        assert cache.read_object_code("key") == OBJECT_CODE
        assert cached_path.stat().st_mode & 0o777 == 0o644
        os.chown(cached_path, 12_345, -1)
    assert cache.read_object_code("key") is None


def test_the_lock_excludes_others_until_their_timeout(cached_path, monkeypatch):
    monkeypatch.setattr(cache, "_LOCK_TIMEOUT_S", 0)
    other_lock = filelock.FileLock(cached_path.with_name("lock"), timeout=0)
    with cache.lock_cache(), pytest.raises(filelock.Timeout):
        other_lock.acquire()
    with other_lock, cache.lock_cache():
        pass


def test_pruning_deletes_the_oldest_kernels_and_no_other_file(cached_path, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_FILE_COUNT", 2)
    cached_path.with_name("notes.txt").touch()
    for path in cached_path.parent.iterdir():
        os.utime(path, (0, 0))
    cache.write_object_code("second", OBJECT_CODE)
    cache.write_object_code("third", OBJECT_CODE)
    cache.prune_cache()
    assert {path.stem for path in cached_path.parent.iterdir()} == {"notes", "second", "third"}
