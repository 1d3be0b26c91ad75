"""gpucarve.io/evict-when-idle."""

from .hardware import GPU, MEMORY, policy, wait_pod_event
from .harness import container, wait_for

KEY = "gpucarve.io/evict-when-idle"
FAST = ["--usage-interval=1"]
TIME_SLICED = {"nvidia.com/gpu.shared": 1}


def start(ns, limits, product, time="", *, program="idle"):
    """`program` is "busy", "idle" for one that holds memory and runs nothing, or "none"."""
    commands = {"busy": ["cuda-probe", "hold", "100"], "idle": ["cuda-probe", "hold", "100", "--idle"]}
    fields = {"command": commands[program]} if program != "none" else {}
    annotations = {"gpucarve.io/product": product} | ({KEY: time} if time else {})
    return ns.create(containers=[container(limits, **fields)], annotations=annotations)


def annotate(pod_api, pod, time):
    pod_api.patch("pods", pod.name, {"metadata": {"annotations": {KEY: time}}})


def reasons(pod):
    events = sorted(pod.events(), key=lambda event: int(event["metadata"]["resourceVersion"]))
    return [e["reason"] for e in events if e["reason"].startswith(("GPUIdle", "GPUEvict"))]


def stays(pod):
    return not pod.get()["metadata"].get("deletionTimestamp")


def test_only_pods_that_are_seen_to_be_idle_are_warned_and_then_evicted(node, ns):
    rules = policy(
        {"match": {"product": "T4"}, "timeSlicing": {"replicas": 4}},
        {"match": {"product": "A100"}, "mig": {"3g.20gb": 2}},
    )
    node.boot("h100-80gb:1,l40s:1,t4:1,l4:1,a100-40gb:1", policy=rules, mig=True, options=FAST)
    small = {MEMORY: "4Gi"}
    busy = [
        start(ns, small, "H100", program="busy"),
        start(ns, small, "L40S", program="busy"),
        start(ns, TIME_SLICED, "T4", program="busy"),
    ]
    unknown = [start(ns, small, "L40S"), start(ns, {"nvidia.com/mig-3g.20gb": 1}, "A100")]
    idle = [
        start(ns, {GPU: 1}, "L4"),
        start(ns, small, "H100"),
        start(ns, small, "L40S", program="none"),
        start(ns, TIME_SLICED, "T4"),
    ]
    not_asked = start(ns, small, "H100")
    for pod in (*busy, *unknown, *idle, not_asked):
        pod.wait_running()
    # Only now, since a program that is slow to start is idle until it has.
    for pod in (*busy, *unknown):
        wait_for(f"{pod} to hold its memory", lambda pod=pod: "allocated_mib" in pod.log())
    for pod in (*busy, *unknown, *idle):
        annotate(ns.api, pod, "2s")

    for pod in idle:
        assert "no GPU work for 2s" in wait_pod_event(pod, "GPUEvicted")
        assert reasons(pod).index("GPUIdle") < reasons(pod).index("GPUEvicted")
    wait_pod_event(unknown[0], "GPUIdleUnknown", "whose work")
    wait_pod_event(unknown[1], "GPUIdleUnknown", "Hopper")
    for pod in idle:
        pod.wait_gone()
    assert all(map(stays, (*busy, *unknown, not_asked)))
    assert not any("GPUIdle" in reasons(pod) for pod in (*busy, *unknown, not_asked))


def test_the_shorter_time_wins_and_a_card_that_cannot_be_measured_keeps_its_pods(
    node, ns, new_namespace, cluster
):
    lenient, wrong = new_namespace(), new_namespace()
    for each, time in ((ns, "2s"), (lenient, "1d"), (wrong, "2 hours")):
        cluster.api.patch("namespaces", each.name, {"metadata": {"annotations": {KEY: time}}})
    node.boot("l40s:1", options=FAST)
    node.sim("fault", "error", "nvmlDeviceGetProcessUtilization", "UNKNOWN")
    small = {MEMORY: "4Gi"}
    by_namespace, by_pod = start(ns, small, "L40S", "1d"), start(lenient, small, "L40S", "2s")
    patient, ignored = start(lenient, small, "L40S"), start(wrong, small, "L40S")
    without_gpu = ns.create()

    assert '"2 hours"' in wait_pod_event(ignored, "GPUIdleTimeInvalid")
    for pod in (by_namespace, by_pod):
        wait_pod_event(pod, "GPUIdleUnknown")
    assert stays(by_namespace) and stays(by_pod)

    node.sim("fault", "clear")
    assert "its namespace has" in wait_pod_event(by_namespace, "GPUIdle")
    assert "as it has" in wait_pod_event(by_pod, "GPUIdle")
    by_namespace.wait_gone()
    by_pod.wait_gone()
    assert all(map(stays, (patient, ignored, without_gpu)))
