"""MPS on each generation of the driver, and with its supervisor down."""

import json

import pytest

from .hardware import GPU, MEMORY, can_allocate, policy, run_worker, wait_event, wait_pod_event
from .harness import ROOT, container, wait_for

CARD_AND_SLICES = policy({"match": {"product": "H100"}, "mig": {"3g.40gb": 2}, "mps": {"replicas": 2}})
SLICE_SHARE = {"nvidia.com/mig-3g.40gb.shared": 1}
ON_L40S = {"gpucarve.io/product": "L40S"}


def reasons(pod):
    return {event["reason"] for event in pod.events()}


def assert_limited(pod):
    limit = int(pod.wait_running().env()["GPUCARVE_MEMORY_MIB"])
    assert can_allocate(pod, limit - 100) and not can_allocate(pod, limit + 1)


def test_on_driver_535_shares_run_and_a_second_pod_is_told_of_the_one_user(node, ns):
    node.boot("l40s:1", driver="535.261.03")
    ns.apply(ROOT / "examples/mps-share.yaml")
    (first,) = ns.pods()
    assert_limited(first)

    second = run_worker(ns, {MEMORY: "4Gi"})
    assert "one user at a time" in wait_pod_event(second, "MPSSingleUser")
    assert "MPSSingleUser" not in reasons(first)


def test_on_driver_615_no_variable_that_gpucarve_sets_lifts_a_limit(node, ns):
    """There, an entry for a device that the process cannot see lifts them all. No card here is card 0."""
    node.boot("t4:1,h100-80gb:1,l40s:2", policy=CARD_AND_SLICES, driver="615.20")
    group = ON_L40S | {"gpucarve.io/group": "team"}
    pods = [
        ns.create({MEMORY: "4Gi"}, annotations=ON_L40S),
        ns.create(SLICE_SHARE),
        ns.create({MEMORY: "4Gi"}, annotations=group),
        ns.create({GPU: 1}, annotations=group),
    ]
    for pod in pods[:3]:
        assert_limited(pod)
    for pod in pods:
        assert pod.wait_running().env()["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"].removeprefix("0=")[:-1].isdigit()


def test_with_the_supervisor_down_a_new_process_fails_and_the_admin_is_told(node, ns):
    node.boot("h100-80gb:1,l40s:1", policy=CARD_AND_SLICES)
    pods = [ns.create({MEMORY: "4Gi"}, annotations=ON_L40S), ns.create(SLICE_SHARE)]

    def outage():
        return f'gpucarve_mps_outage{{node="{node.name}"}} 1' in node.http_get("/metrics")[1]

    def error(pod):
        return json.loads(pod.exec("cuda-probe", "alloc", "30000", check=False).stdout).get("error", "")

    def wait_refused():
        wait_for("the outage to show", outage)
        for pod in pods:
            wait_for(f"{pod} to be refused", lambda pod=pod: "MPS_CONNECTION_FAILED" in error(pod))

    for pod in pods:
        assert_limited(pod)
    assert not outage()

    node.mps.kill()
    assert "gpucarve-mps" in wait_event(node, "MPSSupervisorDown")
    assert all("error 805" in wait_pod_event(pod, "MPSSupervisorDown") for pod in pods)
    wait_refused()
    node.daemon.restart()
    wait_refused()

    node.mps.start()
    wait_for("the outage to end", lambda: not outage())
    for pod in pods:
        wait_for(f"{pod} to have its limit again", lambda pod=pod: "OUT_OF_MEMORY" in error(pod))

    node.mps.stop()
    wait_refused()


@pytest.mark.parametrize(("gpus", "told"), [("l40s:1", True), ("h100-80gb:1", False)])
def test_a_pod_keeps_its_own_shared_memory_or_is_told(node, ns, gpus, told):
    node.boot(gpus)
    pod = ns.run(
        containers=[container({MEMORY: "4Gi"}, volumeMounts=[{"name": "dshm", "mountPath": "/dev/shm"}])],
        volumes=[{"name": "dshm", "emptyDir": {"medium": "Memory", "sizeLimit": "96Mi"}}],
    )
    size_mib = int(pod.exec("df", "-m", "/dev/shm").stdout.split()[-5])
    if told:
        message = wait_pod_event(pod, "SharedMemoryReplaced", '"dshm"')
        assert any(
            f"It holds {size}" in message
            for size in (f"{size_mib}Mi", f"{size_mib - 1}Mi", f"{size_mib // 1024}Gi")
        )
    else:
        assert size_mib == 96 and "SharedMemoryReplaced" not in reasons(pod)
