"""The limits that Docker, Kubernetes or Slurm put on this process through Linux control groups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")
# By version: the limit, the usage, and the prefix of the statistics that include subgroups.
_MEMORY = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    2: ("memory.max", "memory.current", ""),
}
_QUOTA = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}


def free_bytes() -> float:
    """Return the memory that the tightest limit leaves; infinite if there is none."""
    free = math.inf
    for version, group in _groups("memory"):
        limit_file, usage_file, prefix = _MEMORY[version]
        with suppress(OSError, ValueError):  # A group without a limit has no file, or says "max".
            limit, usage = (int((group / name).read_text()) for name in (limit_file, usage_file))
            stat = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
            # Usage includes cached files, which the system drops before it kills a process.
            cached = sum(int(stat.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            free = min(free, max(limit - usage + cached, 0))
    return free


def cores() -> float:
    """Return the tightest CPU quota, in cores; infinite if there is none."""
    least = math.inf
    for version, group in _groups("cpu"):
        with suppress(OSError, ValueError):
            text = " ".join((group / name).read_text() for name in _QUOTA[version])
            quota, period = map(int, text.split())
            if quota > 0:
                least = min(least, quota / period)
    return least


def _groups(controller: str) -> Iterator[tuple[int, Path]]:
    """Yield the version and folder of our group and of its ancestors, whose limits bind too."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            path = PurePosixPath(name.lstrip("/"))
            for group in path, *path.parents:
                if not controllers:
                    yield 2, _MOUNT / group
                elif controller in controllers.split(","):
                    yield 1, _MOUNT / controller / group
