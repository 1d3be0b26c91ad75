"""Evictions among other pods: queues that want the same room, and rules that tie pods to each other."""

from concurrent.futures import ThreadPoolExecutor

from .claims import create_claim, request
from .diagnosis import wait_why
from .evictions import (
    GPU,
    MEMORY,
    MOVABLE,
    assert_evicts_nobody,
    card_of,
    deploy,
    end,
    ending_pods,
    free,
    leaving,
    live_pods,
    make_ready,
    placed,
    scattered,
    wait_bound,
    wait_leaving,
    wait_open,
    with_cpu,
)
from .hardware import wait_pod_event
from .harness import holds, pod_template, wait_for
from .tool import gpucarve, gpucarve_json

FRACTION, HOSTNAME = "gpucarve.io/fraction", "kubernetes.io/hostname"
OF_WEB = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}
TOLERATES_ALL = [{"operator": "Exists", "effect": "NoSchedule"}]


def create_stateful_set(ns, name, limits, replicas, **template):
    """Gives its pods, once they are bound and ready."""
    template = pod_template(limits, labels={"app": name}, terminationGracePeriodSeconds=600, **template)
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    ns.api.create("statefulsets", {"metadata": {"name": name}, "spec": spec})
    for count in range(replicas):
        wait_bound(ns, name, count + 1)
        make_ready(ns, ns.pod(f"{name}-{count}"))
    return [ns.pod(f"{name}-{i}") for i in range(replicas)]


def test_a_pod_preempts_on_a_node_that_the_scheduler_once_refused_it(cluster, boot_node, ns):
    boot_node("l4:1")
    volume = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    wanted = {**volume, "resources": {"requests": {"storage": "1Gi"}}}
    ns.api.create("persistentvolumeclaims", {"metadata": {"name": "data"}, "spec": wanted})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    urgent = ns.create({GPU: 1}, priorityClassName="high", volumes=volumes)
    wait_for("its plan to fail", lambda: "refused" in str(ns.api.all("resourceclaims")))
    low = placed(ns, {GPU: 1}, priorityClassName="low")

    offered = {**volume, "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    offered["claimRef"] = {"namespace": ns.name, "name": "data"}
    cluster.api.create("persistentvolumes", {"metadata": {"name": ns.name}, "spec": offered})
    wait_leaving(ns, low)
    end(ns, low)
    urgent.wait_scheduled()


def test_a_pod_that_waits_for_cpu_does_not_get_what_the_victim_leaves(boot_node, ns):
    node = boot_node("l4:1")
    victim = placed(ns, containers=with_cpu("30", {GPU: 1}), priorityClassName="low")
    urgent = ns.create(containers=with_cpu("30", {GPU: 1}), priorityClassName="high")
    wait_leaving(ns, victim)
    assert not node.get()["spec"].get("taints")

    queued = ns.create(
        containers=with_cpu("40"), priorityClassName="high", nodeSelector={HOSTNAME: node.name}
    )
    wait_for("the taint", lambda: node.get()["spec"].get("taints"))
    end(ns, victim)
    urgent.wait_scheduled()
    wait_open(node)
    assert "nodeName" not in queued.get()["spec"] and not leaving(ns)


def test_a_pod_that_waits_for_cpu_is_not_kept_out_if_there_is_enough_for_both(boot_node, ns):
    node = boot_node("l4:1")
    here = {HOSTNAME: node.name}
    victim = placed(ns, {GPU: 1}, priorityClassName="low")
    cruncher = placed(ns, containers=with_cpu("40"), priorityClassName="low", nodeSelector=here)
    ns.create(containers=with_cpu("100m", {GPU: 1}), priorityClassName="mid")
    wait_leaving(ns, victim)
    other = ns.create(containers=with_cpu("40"), priorityClassName="mid", nodeSelector=here)

    wait_leaving(ns, victim, cruncher)
    holds("the node has no taint", lambda: not node.get()["spec"].get("taints"), 1)
    end(ns, cruncher)
    other.wait_scheduled()


def test_what_a_victim_leaves_over_is_kept_for_the_next_urgent_pod(boot_node, ns):
    node = boot_node("l4:1")
    placed(ns, annotations={FRACTION: "0.3"}, priorityClassName="high")
    victim = placed(ns, annotations={FRACTION: "0.7"}, priorityClassName="low")
    queued = ns.create(annotations={FRACTION: "0.25"}, priorityClassName="low")
    queued.wait_unschedulable()
    urgent = [ns.create(annotations={FRACTION: "0.34"}, priorityClassName="high") for _ in range(2)]

    wait_leaving(ns, victim)
    for pod in urgent:
        pod.wait_unschedulable()
    end(ns, victim)
    for pod in urgent:
        pod.wait_scheduled()
    wait_open(node)
    assert "nodeName" not in queued.get()["spec"] and not leaving(ns)


def test_what_is_left_over_goes_to_the_most_urgent_pod_even_if_it_comes_last(boot_node, ns):
    boot_node("h100-80gb:2")
    half = {MEMORY: "40Gi"}
    victim = placed(ns, {GPU: 1}, priorityClassName="low")
    for priority in ("high", "mid"):
        placed(ns, half, priorityClassName=priority)
    first = ns.create(half, priorityClassName="high")
    wait_leaving(ns, victim)
    queued = ns.create(half, priorityClassName="mid")
    queued.wait_unschedulable()
    holds("it gets no room yet", lambda: "nominatedNodeName" not in queued.get()["status"], 1)
    last = ns.create(half, priorityClassName="high")
    last.wait_unschedulable()

    end(ns, victim)
    assert first.wait_scheduled() and last.wait_scheduled() and not leaving(ns)


def test_a_group_that_tolerates_every_taint_does_not_get_its_piece_back(boot_node, ns):
    node = boot_node("l4:1")
    group = {"gpucarve.io/group": "team"}
    members = deploy(
        ns, "team", {MEMORY: "4Gi"}, 2, annotations=group, priorityClassName="low", tolerations=TOLERATES_ALL
    )
    urgent = ns.create({GPU: 1}, priorityClassName="high")

    wait_leaving(ns, *members)
    wait_for("the replacements", lambda: len(live_pods(ns, "team")) == 2)
    holds("they wait", lambda: not any("nodeName" in pod["spec"] for pod in live_pods(ns, "team")), 2)
    end(ns, *members)
    urgent.wait_scheduled()
    wait_open(node)
    free(ns, urgent)
    wait_bound(ns, "team", 2)


def test_a_pod_whose_replacement_would_rejoin_its_claim_is_no_victim(release, boot_node, ns):
    boot_node("l4:1")
    create_claim(ns, "shared", request("gpu", "gpu.nvidia.com"))
    claims = [{"name": "gpu", "resourceClaimName": "shared"}]
    deploy(ns, "web", None, resourceClaims=claims, priorityClassName="low", tolerations=TOLERATES_ALL)

    assert_evicts_nobody(release, ns, ns.create({GPU: 1}, priorityClassName="high"))


def test_no_move_breaks_a_topology_spread(cluster, release, boot_node, ns):
    for node in (boot_node("h100-80gb:1"), boot_node("h100-80gb:1")):
        cluster.api.patch("nodes", node.name, {"metadata": {"labels": {"pool": "gpu"}}})
    spread = [{**OF_WEB, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    rules = {"topologySpreadConstraints": spread, "nodeSelector": {"pool": "gpu"}}
    deploy(ns, "web", {MEMORY: "20Gi"}, 2, annotations=MOVABLE, **rules)

    assert gpucarve_json(cluster, "defrag", "--dry-run")["moves"] == []
    assert_evicts_nobody(release, ns, ns.create({GPU: 1}))


def test_a_pod_with_an_anti_affinity_to_its_own_kind_moves_within_its_node(boot_node, ns):
    node = boot_node("h100-80gb:2")
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [OF_WEB]}}
    (moved,) = scattered(ns, "web", annotations=MOVABLE, affinity=apart)
    large = ns.create({GPU: 1})

    wait_leaving(ns, moved)
    replacement = ns.pod(wait_for("a replacement", lambda: live_pods(ns, "web"))[0]["metadata"]["name"])
    wait_pod_event(replacement, "FailedScheduling", "deallocation")
    holds("its allocation is not written again", lambda: not replacement.offers(), 2)
    end(ns, moved)
    large.wait_scheduled()
    replacement.wait_scheduled()
    assert card_of(replacement) == card_of(ns.pod("anchor"))
    wait_open(node)


def test_a_stateful_set_is_moved_one_pod_at_a_time_and_only_while_ready(cluster, release, boot_node, ns):
    boot_node("h100-80gb:2")
    first, second = create_stateful_set(ns, "db", {MEMORY: "20Gi"}, 2, annotations=MOVABLE)
    filler = placed(ns, {MEMORY: "40Gi"})
    for name in ("anchor", "second", "third"):
        placed(ns, {MEMORY: "10Gi"}, name=name)
    free(ns, filler)
    assert card_of(first) == card_of(second) != card_of(ns.pod("anchor"))
    large = ns.create({GPU: 1})
    assert_evicts_nobody(release, ns, large)

    make_ready(ns, first, ready=False)
    wait_why(
        cluster, ns, large, "fragmented", "db-1 belongs to a StatefulSet that has another pod which is not"
    )
    ns.api.patch("statefulsets", "db", {"spec": {"replicas": 1}})
    make_ready(ns, first)
    with ending_pods(ns) as ended:
        large.wait_scheduled()
    assert ended == {"db-0", "db-1"} and card_of(*wait_bound(ns, "db")) == card_of(ns.pod("anchor"))


def scatter_with_no_quota_for_a_replacement(ns):
    (pod,) = scattered(ns, "web", annotations=MOVABLE, priorityClassName="low")
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["low"]}]}
    spec = {"hard": {"pods": "0"}, "scopeSelector": scope}
    ns.api.create("resourcequotas", {"metadata": {"name": "pods"}, "spec": spec})
    wait_for("the quota to count", lambda: ns.api.get("resourcequotas", "pods")["status"].get("used"))
    return pod


def test_defrag_fails_if_a_replacement_does_not_take_its_room(cluster, controller, boot_node, ns):
    controller.stop()
    controller.start("--eviction-timeout=6s")
    node = boot_node("h100-80gb:2")
    scatter_with_no_quota_for_a_replacement(ns)

    with ending_pods(ns):
        result = gpucarve(cluster, "defrag", check=False)
    assert result.returncode == 1 and f"replacement has not taken its room on {node.name}" in result.stderr


def test_defrag_fails_if_the_card_is_taken_again(cluster, boot_node, ns):
    boot_node("h100-80gb:2")
    moved = scatter_with_no_quota_for_a_replacement(ns)

    with ThreadPoolExecutor() as pool:
        command = pool.submit(gpucarve, cluster, "defrag", check=False)
        wait_leaving(ns, moved)
        assert card_of(placed(ns, {MEMORY: "20Gi"})) == card_of(moved)
        ns.api.delete("resourcequotas", "pods")
    assert "has taken what the moves off" in command.result().stderr
