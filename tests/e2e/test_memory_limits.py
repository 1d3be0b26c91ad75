"""A share's memory limit for a whole container: by its cgroup on driver 615, and else by watching."""

import json
import time

import pytest

from .diagnosis import wait_why
from .hardware import MEMORY, can_allocate, device_of, policy, wait_pod_event
from .harness import BUILD, ROOT, container, run, wait_for

CONTEXT_MIB = 92  # in the simulator
FAST = ["--usage-interval=1"]
ON_L40S = {"gpucarve.io/product": "L40S"}
GROUP = {"gpucarve.io/group": "team", "gpucarve.io/group-memory": "16Gi"}


def holder(*mib, limits=None, **fields):
    """A container with a process for each amount. It runs on if one is refused."""
    script = "".join(f"cuda-probe hold {each} & " for each in mib) + "trap exit TERM; sleep 9999 & wait $!"
    return container(limits or {MEMORY: "4Gi"}, command=["sh", "-c", script], **fields)


def reports(pod, count):
    """What its processes said of their allocations."""
    pod.wait_running()
    wait_for(f"the processes of {pod}", lambda: pod.log().count("}\n") >= count)
    return sorted("held" if "allocated_mib" in line else "refused" for line in pod.log().splitlines())


def reasons(pod):
    return [event["reason"] for event in pod.events()]


def is_evicted(pod):
    return "GPUEvicted" in reasons(pod)


def boot_615(node, gpus, *sim_options, rules=()):
    node.sim("create", "--gpus", gpus, "--driver-version", "615.20", *sim_options)
    if not (node.driver_root / "sys/fs/cgroup").is_symlink():
        pytest.skip("this machine has no cgroup v2")
    node.write_policy(policy(*rules))
    node.start(*FAST)


def test_on_driver_615_the_limit_binds_the_whole_container(node, ns, cluster):
    rules = [
        {"match": {"product": "H100"}, "mig": {"3g.40gb": 2}, "mps": {"replicas": 2}},
        {"match": {"product": "T4"}, "timeSlicing": {"replicas": 2}},
    ]
    boot_615(node, "h100-80gb:1,t4:1,l40s:2", rules=rules)
    greedy = ns.create(containers=[holder(3000, 3000)], annotations=ON_L40S)
    neighbour = ns.create(containers=[holder(1000)], annotations=ON_L40S)
    members = [ns.create(containers=[holder(3000, 3000)], annotations=GROUP | ON_L40S) for _ in range(2)]
    of_slice = ns.create({"nvidia.com/mig-3g.40gb.shared": 1})
    time_sliced = ns.create({"nvidia.com/gpu.shared": 1})

    # Both processes start with the container, so the limit was there before it.
    for pod in (greedy, *members):
        assert reports(pod, 2) == ["held", "refused"]
    assert reports(neighbour, 1) == ["held"]
    size = int(neighbour.env()["GPUCARVE_MEMORY_MIB"])
    room = size - 1000 - 2 * CONTEXT_MIB
    assert can_allocate(neighbour, room) and not can_allocate(neighbour, room + 1)
    assert device_of(neighbour)["memory_mib"] == size
    assert [device_of(pod)["memory_mib"] for pod in members] == [4096, 4096]

    pods = (greedy, members[0], of_slice, time_sliced)
    kinds = [pod.wait_running().env()["GPUCARVE_MEMORY_LIMIT"] for pod in pods]
    assert kinds == ["container", "container", "process", "none"]
    for offer in node.offers().values():
        expected = offer.get("sharing") == "mps" and offer["type"] == "gpu"
        assert offer.get("memoryLimit") == ("container" if expected else None)

    status = (BUILD / "gpucarve", "status", f"--kubeconfig={cluster.kubeconfig}")
    assert "3 by container, 1 by process" in cluster.run(*status).stdout
    assert '"memoryLimit": "container"' in cluster.run(*status, "-o", "json").stdout

    # Only a hook of createRuntime stays outside the container's mounts.
    specs = [json.loads(path.read_text()) for path in node.cdi_dir.glob("*.json")]
    edits = [each["containerEdits"] for spec in specs for each in (spec, *spec["devices"])]
    assert {hook["hookName"] for each in edits for hook in each.get("hooks", [])} == {"createRuntime"}


def test_a_container_that_starts_while_its_limit_cannot_be_set_runs_and_gets_it_later(node, ns):
    boot_615(node, "l40s:1")
    node.sim("fault", "error", "nvmlDeviceSetMemoryLimits_v1", "NOT_FOUND")
    script = "until [ -e /tmp/end ]; do sleep 0.1; done"
    pod = ns.run(containers=[container({MEMORY: "4Gi"}, command=["sh", "-c", script])])
    size = int(pod.env()["GPUCARVE_MEMORY_MIB"])

    def wait_limited():
        wait_for("the limit", lambda: device_of(pod)["memory_mib"] == size)

    assert "nvmlDeviceSetMemoryLimits_v1" in wait_pod_event(pod, "GPUMemoryLimitNotSet")
    assert device_of(pod)["memory_mib"] > size and not can_allocate(pod, size)
    node.sim("fault", "clear")
    wait_limited()

    (node.state_dir / "hook").rename(node.state_dir / "hook.removed")
    wait_for("the hook to be back", (node.state_dir / "hook/gpucarve").exists)

    node.daemon.kill()
    pod.exec("touch", "/tmp/end", check=False)
    wait_for("a new container", lambda: (now := pod.status())["restartCount"] and "running" in now["state"])
    assert device_of(pod)["memory_mib"] > size and not can_allocate(pod, size)
    node.daemon.start(*FAST, "--collect-interval=1")
    wait_limited()

    pod.delete()
    wait_for("the requests to go", lambda: not any((node.run_dir / "limits").iterdir()))


def test_on_an_older_driver_only_the_pod_that_passes_its_size_is_warned(cluster, node, ns):
    """With the default settings."""
    node.boot("l40s:2")
    greedy = ns.create(containers=[holder(4000, 4000)])
    two_containers = ns.create(containers=[holder(4000), holder(4000, name="other")])
    modest = ns.create(containers=[holder(1000, 1000)])
    greedy_member = ns.create(containers=[holder(3000, 3000)], annotations=GROUP)
    member = ns.create(containers=[holder(4096 - CONTEXT_MIB)], annotations=GROUP)

    assert reports(greedy_member, 2) == reports(modest, 2) == reports(greedy, 2) == ["held", "held"]
    assert reports(member, 1) == reports(two_containers, 1) == ["held"]
    assert greedy.env()["GPUCARVE_MEMORY_LIMIT"] == "process"
    began = time.monotonic()
    message = wait_pod_event(greedy, "GPUMemoryExceeded")
    assert time.monotonic() - began < 30
    assert f"2 processes use {8000 + 2 * CONTEXT_MIB} MiB" in message
    wait_why(cluster, ns, greedy, "granted", "2 processes use")
    assert "its size is 4096 MiB" in wait_pod_event(greedy_member, "GPUMemoryExceeded")

    for pod in (two_containers, modest, member):
        assert "GPUMemoryExceeded" not in reasons(pod)
    assert not any(pod.get()["metadata"].get("deletionTimestamp") for pod in (greedy, greedy_member))


def test_with_overuse_evict_it_is_evicted_as_its_disruption_budget_allows(node, ns):
    node.boot("l40s:1", options=[*FAST, "--overuse=evict"])
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "kept"}}}
    ns.apply(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": spec}
    )
    greedy = ns.create(containers=[holder(4000, 4000)])
    kept = ns.create(containers=[holder(4000, 4000)], labels={"app": "kept"})
    neighbour = ns.create(containers=[holder(1000, 1000)])

    assert "disruption budget" in wait_pod_event(kept, "GPUEvictionRefused")
    wait_for("the eviction", lambda: is_evicted(greedy))
    assert "GPUMemoryExceeded" in reasons(greedy)
    assert not kept.get()["metadata"].get("deletionTimestamp")

    ns.kubectl("delete", "poddisruptionbudget", "b")
    kept.wait_gone()
    greedy.wait_gone()
    assert reports(neighbour, 2) == ["held", "held"] and "GPUMemoryExceeded" not in reasons(neighbour)


@pytest.mark.parametrize(("value", "expected"), [("evict", "evict"), ("null", "warn")])
def test_the_chart_passes_overuse_on_and_needs_no_value_for_it(value, expected):
    rendered = run("helm", "template", ROOT / "deploy/helm/gpucarve", "--set", f"overuse={value}").stdout
    assert f"- --overuse={expected}\n" in rendered
