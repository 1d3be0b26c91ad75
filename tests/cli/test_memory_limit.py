"""What `plan` says of memory limits, and the hook's answers to bad input."""

import json
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("GPUCARVE_BUILD") or Path(__file__).resolve().parents[2] / "build")


def run(program, *words, stdin=""):
    return subprocess.run([BUILD / program, *words], input=stdin, capture_output=True, text=True, timeout=60)


def limits(*options):
    cards = json.loads(run("gpucarve", "plan", *options, "-o", "json").stdout)["cards"]
    return {offer["isolation"]: offer["memoryLimit"] for card in cards for offer in card["offers"]}


@pytest.mark.parametrize(
    ("driver", "kind", "words"),
    [("580.65.06", "process", "for each process"), ("615.20", "container", "for the whole container")],
)
def test_plan_tells_the_kind_of_limit(driver, kind, words):
    options = ("--gpus", "l4:1,h100-80gb:1", "--driver-version", driver)
    assert limits(*options) == {"card": "hardware", "mig": "hardware", "mps": kind}
    assert f"memory limit of an MPS share: {words}\n" in run("gpucarve", "plan", *options).stdout


@pytest.mark.parametrize(("accounting", "kind"), [("flat", "container"), ("off", "process")])
def test_plan_asks_the_driver_and_does_not_go_by_its_version(tmp_path, accounting, kind):
    root = tmp_path / "driver"
    options = ("--gpus", "l4", "--driver-version", "615.20", "--memory-accounting", accounting)
    assert run("gpucarve-sim", "create", root, *options).returncode == 0
    mount = root / "sys/fs/cgroup"
    mount.unlink(missing_ok=True)
    mount.mkdir(parents=True)
    (mount / "cgroup.controllers").touch()
    assert limits("--driver-root", root)["mps"] == kind


@pytest.mark.parametrize(
    ("words", "stdin", "error"),
    [
        ("uid,GPU-1", "", "takes a claim's UID"),
        ("uid,GPU-1,0", "", "takes a claim's UID"),
        ("uid,GPU-1,100", "{}", "not the state of a container"),
    ],
)
def test_the_hook_refuses_bad_input(tmp_path, words, stdin, error):
    result = run("gpucarve", "mps", f"--run-dir={tmp_path}", f"--limit-container={words}", stdin=stdin)
    assert result.returncode == 1 and error in result.stderr


@pytest.mark.parametrize(("own", "expected"), [("50", 50), ("500", 100), ("0", 100), ("much", 100)])
def test_a_container_can_lower_its_limit_and_never_raise_it_nor_limit_the_runtime(tmp_path, own, expected):
    (tmp_path / "config.json").write_text(json.dumps({"process": {"env": [f"GPUCARVE_MEMORY_MIB={own}"]}}))
    state = json.dumps({"pid": os.getpid(), "bundle": str(tmp_path)})
    result = run("gpucarve", "mps", f"--run-dir={tmp_path}", "--limit-container=uid,GPU-1,100", stdin=state)
    assert result.returncode == 0 and "starts without its memory limit" in result.stderr
    (file,) = (tmp_path / "limits").iterdir()
    request = json.loads(file.read_text())
    assert request["mib"] == expected and "cgroup" not in request
