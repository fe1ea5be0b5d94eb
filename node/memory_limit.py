"""Estimates how many entities fit in the memory limit (rlimit or cgroup) of the process."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_BYTES_PER_ENTITY = 2500  # includes the peak while the table and its dicts are resized
_RESERVED_BYTES = 100 << 20
_MIN_ENTITIES = 1000


def estimate_max_entities() -> int | None:
    """Return the number of entities that fit in memory, or None if no limit is known. Only Linux reports limits.

    A flood of new entity ids must be rejected before the kernel kills the process.
    """
    free_bytes = []
    with suppress(OSError):
        limits = Path("/proc/self/limits").read_text()
        status = Path("/proc/self/status").read_text()
        for limit_name, usage_name in (("Max address space", "VmSize"), ("Max data size", "VmData")):
            match = re.search(rf"{limit_name}\s+(\d+)", limits)
            if match:
                free_bytes.append(int(match[1]) - _parse_used_bytes(status, usage_name))
        cgroup_limits = iter_cgroup_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
        free_bytes += [limit - _parse_used_bytes(status, "VmRSS") for limit in cgroup_limits]
    if not free_bytes:
        return None
    return max(_MIN_ENTITIES, (min(free_bytes) - _RESERVED_BYTES) // _BYTES_PER_ENTITY)


def iter_cgroup_limits(memberships: str, root: Path) -> Iterator[int]:
    """Yield the memory limit in bytes of the process's cgroup and of each ancestor, for cgroups v1 and v2.

    Args:
        memberships: the content of /proc/self/cgroup.
        root: the mount point of the cgroup file system.
    """
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", memberships, re.MULTILINE):
        for directory in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # no such controller, or "max"
                name = "memory.limit_in_bytes" if controller else "memory.max"
                yield int((root / controller / directory / name).read_text())


def _parse_used_bytes(status: str, name: str) -> int:
    match = re.search(rf"{name}:\s+(\d+) kB", status)
    return 1024 * int(match[1]) if match else 0
