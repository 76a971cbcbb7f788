import os

import pytest

from causalbayes.common import cgroups
from causalbayes.common.resources import require_memory, thread_count
from causalbayes.errors import TooLargeError

MB = 10**6


def version_1(folder, limit, quota):
    return {
        f"memory/{folder}/memory.limit_in_bytes": limit or 2**63 - 4096,
        f"memory/{folder}/memory.usage_in_bytes": 90 * MB,
        f"memory/{folder}/memory.stat": f"active_file 0\ntotal_inactive_file {30 * MB}",
        f"cpu/{folder}/cpu.cfs_quota_us": quota or -1,
        f"cpu/{folder}/cpu.cfs_period_us": 100_000,
    }


def version_2(folder, limit, quota):
    return {
        f"{folder}/memory.max": limit or "max",
        f"{folder}/memory.current": 90 * MB,
        f"{folder}/memory.stat": f"anon {60 * MB}\nactive_file {10 * MB}\ninactive_file {20 * MB}",
        f"{folder}/cpu.max": f"{quota or 'max'} 100000",
    }


@pytest.fixture
def system(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def lay_out(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return lay_out


@pytest.mark.parametrize("limited", ["job/step", "job", "."])
@pytest.mark.parametrize(
    ("group", "membership"),
    [(version_1, "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/"), (version_2, "0::/job/step")],
)
def test_a_limit_at_any_level_binds(system, group, membership, limited):
    system({"membership": membership} | group("job/step", None, None))
    assert thread_count(None) == 64
    require_memory(50 * MB, "This", "")
    system(group(limited, 100 * MB, 250_000))
    assert (thread_count(None), thread_count(8), cgroups.free_bytes()) == (3, 8, 40 * MB)
    require_memory(39 * MB, "This", "")
    with pytest.raises(TooLargeError):
        require_memory(41 * MB, "This", "")


def test_a_system_without_groups_has_no_limit(system):
    assert (thread_count(None), cgroups.free_bytes()) == (64, float("inf"))
