"""What the tests of preemption and moves have in common. Their nodes have no kubelet."""

import threading
from contextlib import contextmanager, suppress

from .harness import ApiError, container, pod_template, wait_for
from .kubelet import Claim, Kubelet

GPU, MEMORY = "nvidia.com/gpu", "nvidia.com/gpu_memory"
MOVABLE = {"gpucarve.io/movable": "true"}
PRIORITIES = {"low": 10, "mid": 20, "high": 30}


def create_priority_classes(cluster):
    for name, value in PRIORITIES.items():
        for suffix, policy in (("", "PreemptLowerPriority"), ("-never", "Never")):
            if not cluster.api.find("priorityclasses", name + suffix):
                body = {"metadata": {"name": name + suffix}, "value": value, "preemptionPolicy": policy}
                cluster.api.create("priorityclasses", body)


def with_cpu(cpu, limits=None):
    return [container(resources={"limits": limits or {}, "requests": {"cpu": cpu}})]


def placed(ns, limits=None, **template):
    """It ends only when the test ends it, and is not overdue for ten minutes."""
    pod = ns.create(limits, **{"terminationGracePeriodSeconds": 600, **template})
    pod.wait_scheduled()
    return pod


def deploy(ns, name, limits, replicas=1, **template):
    """Gives the pods of a new ReplicaSet, once they are bound."""
    template = pod_template(
        limits, labels={"app": name}, **{"terminationGracePeriodSeconds": 600, **template}
    )
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    ns.api.create("replicasets", {"metadata": {"name": name}, "spec": spec})
    return wait_bound(ns, name, replicas)


def live_pods(ns, name):
    pods = ns.api.all("pods", labelSelector=f"app={name}")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]


def wait_bound(ns, name, count=1):
    def bound():
        names = [pod["metadata"]["name"] for pod in live_pods(ns, name) if "nodeName" in pod["spec"]]
        return len(names) == count and list(map(ns.pod, names))

    return wait_for(f"{count} pods of {name} to be bound", bound)


def leaving(*namespaces):
    pods = (pod["metadata"] for ns in namespaces for pod in ns.api.all("pods"))
    return {pod["name"] for pod in pods if "deletionTimestamp" in pod}


def wait_leaving(ns, *pods):
    __tracebackhide__ = True
    wait_for(f"{pods} to be evicted", lambda: len(leaving(ns)) >= len(pods))
    assert leaving(ns) == {pod.name for pod in pods}


def end(ns, *pods):
    for pod in pods:
        ns.api.delete("pods", pod.name, gracePeriodSeconds="0")


@contextmanager
def ending_pods(ns):
    """Ends each pod that is being deleted, as a kubelet would. Gives the set of their names."""
    ended, stop = set(), threading.Event()

    def run():
        while not stop.wait(0.1):
            for name in leaving(ns):
                ended.add(name)
                with suppress(ApiError):
                    ns.api.delete("pods", name, gracePeriodSeconds="0")

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield ended
    finally:
        stop.set()
        thread.join()


def make_ready(ns, pod, ready=True):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    ns.api.patch("pods", f"{pod.name}/status", {"status": status})


def protect(ns, name, pods, allowed):
    """Gives the pods with the label app=`name` a disruption budget, which counts only ready pods."""
    for pod in pods:
        make_ready(ns, pod)
    spec = {"minAvailable": len(pods) - allowed, "selector": {"matchLabels": {"app": name}}}
    ns.api.create("poddisruptionbudgets", {"metadata": {"name": name}, "spec": spec})

    def is_counted():
        status = ns.api.get("poddisruptionbudgets", name)["status"]
        return (status["currentHealthy"], status["disruptionsAllowed"]) == (len(pods), allowed)

    wait_for("the budget to count its pods", is_counted)


def reservations(node):
    """The planner's annotations and taint, and the offers that are closed for them."""
    now = node.get()
    keys = [
        *now["metadata"].get("annotations", {}),
        *(taint["key"] for taint in now["spec"].get("taints", [])),
    ]
    found = [key for key in keys if key.startswith(("gpucarve.io/reserved", "evictions.gpucarve.io/"))]
    return found + [name for name, offer in node.offers().items() if "reserved" in offer.get("closed", "")]


def wait_open(*nodes):
    for node in nodes:
        wait_for(f"{node.name} to have no reservation", lambda node=node: not reservations(node))


def assert_evicts_nobody(release, ns, *waiting, but=()):
    """The loop pauses between runs, so of two more the second has seen those pods."""
    __tracebackhide__ = True
    for pod in waiting:
        pod.wait_unschedulable()

    def runs():
        return release.controller_metrics()['loop_duration_seconds_count{loop="make_room"}']

    for turn in range(3):
        before = runs()
        ns.api.patch("pods", waiting[0].name, {"metadata": {"labels": {"turn": str(turn)}}})
        wait_for("a run of the loop", lambda before=before: runs() > before)
    plans = [
        key for node in release.cluster.api.all("nodes") for key in node["metadata"].get("annotations", {})
    ]
    assert not [key for key in plans if key.startswith("evictions.")] and leaving(ns) == {
        pod.name for pod in but
    }


def assert_prepares(node, ns, *pods):
    """A node daemon refuses a piece that overlaps another, or that it does not offer."""
    for claim in (claim["metadata"] for pod in pods for claim in pod.claims()):
        assert Kubelet(node, ns).prepare(Claim(ns.name, claim["uid"], claim["name"])) == ""


def scattered(ns, *names, **template):
    """On a node with one H100 more than there are names, leaves a ReplicaSet's pod of 20Gi on each but the
    last, and a bare pod there. Gives the ReplicaSets' pods."""
    fillers, pods = [], []
    for name in names:
        pods += deploy(ns, name, {MEMORY: "20Gi"}, **template)
        fillers += [placed(ns, {MEMORY: size}) for size in ("40Gi", "20Gi")]
    placed(ns, {MEMORY: "20Gi"}, name="anchor")
    free(ns, *fillers)
    return pods


def free(ns, *pods):
    claims = [claim["metadata"]["name"] for pod in pods for claim in pod.claims()]
    end(ns, *pods)
    wait_for("their claims to go", lambda: not any(ns.api.find("resourceclaims", name) for name in claims))


def card_of(pod):
    return pod.offers()[0].split("-")[1]
