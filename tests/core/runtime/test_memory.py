import psutil
import pytest

from omnispool.runtime.memory import available_memory

V2, V1 = "sys/fs/cgroup", "sys/fs/cgroup/memory"


def group_v2(folder, limit, usage, cached=0):
    stat = f"anon 5\nactive_file {cached // 2}\ninactive_file {cached // 2}\n"
    files = {"memory.max": limit, "memory.current": usage, "memory.stat": stat}
    return {f"{folder}/{name}": text for name, text in files.items()}


def room_with(root, listing, files):
    for name, text in (files | {"proc/self/cgroup": listing}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{str(text).rstrip()}\n")
    return available_memory(root)


def test_a_containers_cached_files_count_as_free(tmp_path):
    assert room_with(tmp_path, "0::/", group_v2(V2, 8000, 7000, cached=6000)) == 7000


def test_the_limit_of_a_group_further_up_holds(tmp_path):
    files = group_v2(f"{V2}/slice", 4000, 3000) | group_v2(f"{V2}/slice/unit", "max", 100)
    assert room_with(tmp_path, "0::/slice/unit", files) == 1000


def test_a_container_of_version_1_sees_its_own_group_as_the_root(tmp_path):
    files = {
        f"{V1}/memory.limit_in_bytes": 8000,
        f"{V1}/memory.usage_in_bytes": 5000,
        f"{V1}/memory.stat": "inactive_file 1\ntotal_inactive_file 2000\ntotal_active_file 0",
    }
    assert room_with(tmp_path, "5:cpu,cpuacct:/x\n4:memory:/docker/abc\n0::/", files) == 5000


def test_with_no_limit_it_is_what_the_machine_has_free(tmp_path):
    room = room_with(tmp_path, "0::/", group_v2(V2, "max", 7000))
    assert room == pytest.approx(psutil.virtual_memory().available, rel=0.2)
