"""Memory limits by cgroup, as NVIDIA documents them for driver 615."""

import ctypes
import tempfile
from pathlib import Path

import pytest

from .machine import CONTEXT_MIB, INVALID_ARGUMENT, NOT_FOUND, NOT_SUPPORTED, SUCCESS, Place

FUNCTION_NOT_FOUND = 13
NO_LIMIT = 2**64 - 1


class Limits(ctypes.Structure):
    _fields_ = (("path", ctypes.c_char_p), *((name, ctypes.c_uint64) for name in ("soft", "hard", "used")))


def set_limits(nvml, path, soft_mib, hard_mib):
    hard = NO_LIMIT if hard_mib is None else hard_mib << 20
    limits = Limits(bytes(path), soft_mib << 20, hard)
    return nvml.status("DeviceSetMemoryLimits_v1", nvml.card(), ctypes.byref(limits))


def boot(machine, *options, gpus="l4", driver="615.20"):
    machine.create(gpus, "--driver-version", driver, *options)
    return machine.nvml().open()


def plain_cgroup(folder, *files):
    folder.mkdir()
    for name in ("cgroup.controllers", *files):
        (folder / name).touch()
    return folder


@pytest.fixture
def cgroup(machine):
    """A real one below this process's own, with a child."""
    mounts = [
        m
        for m in map(Path, ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"))
        if (m / "cgroup.controllers").exists()
    ]
    if not mounts:
        pytest.skip("this machine has no cgroup v2")
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    parent = Path(tempfile.mkdtemp(prefix="gpucarve-test.", dir=mounts[0] / own))
    (parent / "child").mkdir()
    yield parent
    for process in machine.processes:
        process.kill()
        process.wait()
    (parent / "child").rmdir()
    parent.rmdir()


def inside(machine, cgroup):
    enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
    return Place([*enter, *machine.command], machine.environment, machine.processes)


def test_a_limit_binds_the_processes_of_a_cgroup_together_and_no_others(machine, cgroup):
    nvml, place = boot(machine), inside(machine, cgroup)
    whole = machine.probe()["devices"][0]["memory_mib"]
    place.hold(1000)
    assert set_limits(nvml, cgroup, 4000, 4000) == SUCCESS

    assert place.room() == 4000 - 1000 - CONTEXT_MIB
    assert place.error("alloc", 3000) == "CUDA_ERROR_OUT_OF_MEMORY"
    assert machine.error("alloc", 5000) == "none"
    assert place.probe()["devices"][0]["memory_mib"] == 4000
    limits = Limits(bytes(cgroup))
    assert nvml.status("DeviceGetMemoryLimits_v1", nvml.card(), ctypes.byref(limits)) == SUCCESS
    assert [each >> 20 for each in (limits.soft, limits.hard, limits.used)] == [
        4000,
        4000,
        1000 + CONTEXT_MIB,
    ]

    child = inside(machine, cgroup / "child")
    assert child.room() == 4000 - 1000 - CONTEXT_MIB
    assert child.probe()["devices"][0]["memory_mib"] == whole

    assert set_limits(nvml, cgroup, 0, None) == SUCCESS
    assert place.error("alloc", 5000) == "none"


@pytest.mark.parametrize(
    ("options", "setup", "status"),
    [
        ([], {}, SUCCESS),
        ([], {"driver": "580.65.06"}, FUNCTION_NOT_FOUND),
        (["--mig", "on"], {"gpus": "h100-80gb"}, NOT_SUPPORTED),
        (["--memory-accounting", "off"], {}, NOT_SUPPORTED),
        (["--memory-accounting", "dmem"], {}, NOT_FOUND),
    ],
)
def test_where_a_limit_can_be_set(machine, options, setup, status):
    nvml = boot(machine, *options, **setup)
    assert set_limits(nvml, plain_cgroup(machine.folder / "cgroup"), 100, 100) == status


def test_what_is_no_cgroup_of_version_2_is_refused(machine):
    nvml = boot(machine)
    assert set_limits(nvml, machine.folder / "missing", 100, 100) == NOT_FOUND
    assert set_limits(nvml, machine.folder, 100, 100) == NOT_SUPPORTED
    assert set_limits(nvml, Path("relative"), 100, 100) == INVALID_ARGUMENT
    assert set_limits(nvml, plain_cgroup(machine.folder / "cgroup"), 200, 100) == INVALID_ARGUMENT


def test_under_dmem_a_soft_limit_stays_reserved_unless_it_is_zeroed_first(machine):
    nvml = boot(machine, "--memory-accounting", "dmem")
    tidy, untidy = (plain_cgroup(machine.folder / name, "dmem.max") for name in ("tidy", "untidy"))
    assert set_limits(nvml, tidy, 100, 100) == set_limits(nvml, untidy, 200, 200) == SUCCESS
    assert machine.card()["cgroup_reserved_mib"] == 300

    assert set_limits(nvml, tidy, 0, 100) == SUCCESS
    untidy.rename(machine.folder / "gone")
    assert set_limits(nvml, untidy, 0, None) == NOT_FOUND
    assert machine.card()["cgroup_reserved_mib"] == 200
