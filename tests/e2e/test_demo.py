"""`make demo`, as someone who has just found the project runs it."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from .harness import ROOT, run, wait_for


@pytest.fixture
def temporary():
    """The demo's TMPDIR. It is short, since sockets are made below it."""
    with tempfile.TemporaryDirectory(prefix="demo-") as folder:
        yield Path(folder)


def processes_of(temporary):
    """The cluster's programs inherit TMPDIR, and its pods end with them."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"TMPDIR={temporary}".encode() in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_text())
    return found


def assert_nothing_is_left(temporary):
    assert not list(temporary.iterdir())
    wait_for("the demo's processes to end", lambda: not processes_of(temporary), timeout=10)


def check_output(output):
    steps = dict(re.findall(r"^== (\w+ ?\w*).*\n((?:(?!== ).*\n)*)", output, re.MULTILINE))
    assert len(set(re.findall(r"MIG 3g\.40gb .*(MIG-[-0-9a-f]+)", steps["A pod"]))) == 8
    assert all(pod in steps["Smaller pods"] for pod in ("eight-slices", "inference", "notebook"))
    assert "270Gi of 640Gi free" in steps["Smaller pods"]
    assert all(text in steps["An L40S"] for text in ('"mps": true', '"allocated_mib": 4096', "limit refused"))
    assert all(file.name in output for file in (ROOT / "examples/make-room").iterdir())
    assert "Moving 1 pod to make room" in steps["A move"] and "Its replacement has room" in steps["A move"]
    assert re.search(r"^training +Preempted +Preempted by pod urgent", steps["A preemption"], re.MULTILINE)
    assert "640Gi of 640Gi free" in steps["Before"] and "685Gi of 685Gi free" in steps["After"]
    assert (steps["After"].count("UUID: GPU-"), steps["After"].count("UUID: MIG-")) == (9, 0)


def test_the_demo_runs_on_talos_with_driver_535(temporary):
    options = ("--layout", "talos", "--driver-version", "535.261.03", "--no-uvm")
    check_output(run("env", f"TMPDIR={temporary}", ROOT / "scripts/demo", *options, timeout=600).stdout)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_fresh_clone_builds_and_runs_the_demo(tmp_path, temporary):
    run("git", "clone", ROOT.as_uri(), tmp_path / "clone")
    afresh = ["env", "--unset=GPUCARVE_BUILD", "--unset=MAKEFLAGS", f"TMPDIR={temporary}"]
    output = run(*afresh, "make", "-C", tmp_path / "clone", "demo", timeout=900).stdout

    check_output(output)
    assert_nothing_is_left(temporary)


@pytest.mark.parametrize("moment", ["logs/kube-apiserver.log", "ready"])
def test_ctrl_c_leaves_nothing_behind(temporary, moment):
    """As a terminal does, it signals the whole process group: while the cluster starts, and afterwards."""
    command = ["env", "--default-signal=INT", f"TMPDIR={temporary}", ROOT / "scripts/demo"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as demo:
        wait_for(moment, lambda: any(temporary.glob(f"*/cluster/{moment}")), timeout=180)
        cgroups = next(temporary.glob("*/cluster/cgroups")).read_text().split()[1::2]
        assert processes_of(temporary)
        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(120) == 130

    assert_nothing_is_left(temporary)
    assert cgroups
    assert not any(map(os.path.exists, cgroups))
