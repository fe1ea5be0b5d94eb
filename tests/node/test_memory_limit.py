"""The memory limits of cgroups, laid out as in the kernel's documentation."""

from disworld.node.memory_limit import iter_cgroup_limits


def test_limit_of_an_ancestor_cgroup_applies_in_both_versions(tmp_path):
    for name, text in {
        "work.slice/memory.max": "300\n",
        "work.slice/node.service/memory.max": "max\n",
        "other.slice/memory.max": "100\n",
        "memory/batch/memory.limit_in_bytes": "500\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(iter_cgroup_limits("0::/work.slice/node.service\n", tmp_path)) == [300]
    assert list(iter_cgroup_limits("5:cpu:/other.slice\n4:memory:/batch/job\n", tmp_path)) == [500]
