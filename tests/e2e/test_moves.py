"""Pods are moved to bring free room together: for a pod that waits, and by `gpucarve defrag`."""

import pytest

from .evictions import (
    GPU,
    MEMORY,
    MOVABLE,
    assert_evicts_nobody,
    assert_prepares,
    card_of,
    deploy,
    end,
    ending_pods,
    free,
    leaving,
    placed,
    protect,
    scattered,
    wait_bound,
    wait_leaving,
    wait_open,
)
from .hardware import wait_pod_event
from .harness import pod_template, wait_for
from .tool import gpucarve, gpucarve_json

FRACTION = "gpucarve.io/fraction"


def restart(controller, release, *options):
    controller.stop()
    controller.start(*options)
    wait_for("it to lead", lambda: release.controller_metrics()["leader"])


def kept_by(cluster, ns, pod):
    pod.wait_unschedulable()
    answer = gpucarve_json(cluster, "why", pod.name, "-n", ns.name)
    (blocker,) = answer["waitsFor"]
    assert (
        answer["verdict"] == "fragmented"
        and f"Pod {blocker['pod']} {blocker['keptBy']}." in answer["message"]
    )
    return blocker["keptBy"]


def test_a_move_comes_before_a_victim_and_the_replacement_has_its_room(release, boot_node, ns):
    node = boot_node("h100-80gb:2")
    (moved,) = scattered(ns, "web", annotations=MOVABLE)
    before = release.controller_metrics()['evictions_total{reason="move"}']
    large = ns.create({GPU: 1}, priorityClassName="high")

    wait_leaving(ns, moved)
    assert moved.condition("DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
    assert wait_pod_event(moved, "Moved").endswith(f"Its replacement has room on {node.name}")
    assert wait_pod_event(large, "MakingRoom") == f"Moving 1 pod to make room on {node.name}"
    (replacement,) = wait_bound(ns, "web")
    assert card_of(replacement) == card_of(ns.pod("anchor")) and not large.offers()
    end(ns, moved)
    large.wait_scheduled()
    assert_prepares(node, ns, large, replacement, ns.pod("anchor"))
    wait_open(node)
    assert release.controller_metrics()['evictions_total{reason="move"}'] == before + 1


def test_exact_shares_move_to_another_node_and_do_not_move_back(cluster, release, boot_node, ns):
    nodes = [boot_node("l4:1"), boot_node("l4:1")]
    (moved,) = deploy(ns, "web", None, annotations=MOVABLE | {FRACTION: "0.3"})
    filler, anchor = (placed(ns, annotations={FRACTION: "0.7"}) for _ in range(2))
    free(ns, filler)

    large = ns.create(annotations={FRACTION: "0.9"})
    with ending_pods(ns) as ended:
        large.wait_scheduled()
        (replacement,) = wait_bound(ns, "web")
    assert ended == {moved.name} and replacement.wait_scheduled() == anchor.wait_scheduled()
    (home,) = (node for node in nodes if node.name == anchor.wait_scheduled())
    wait_open(*nodes)
    assert_prepares(home, ns, anchor, replacement)

    free(ns, large)
    for _ in range(2):
        placed(ns, annotations={FRACTION: "0.25"})
    free(ns, anchor)
    again = ns.create(annotations={FRACTION: "0.9"})
    assert_evicts_nobody(release, ns, again)
    assert kept_by(cluster, ns, again).startswith("was moved less than 10 minutes ago")


def test_every_mark_and_budget_that_forbids_a_move_holds_and_why_names_it(cluster, release, boot_node, ns):
    boot_node("h100-80gb:2")
    (pod,) = scattered(ns, "web")
    large = ns.create({GPU: 1})

    def assert_stays(words, annotations):
        ns.api.patch("pods", pod.name, {"metadata": {"annotations": annotations}})
        assert_evicts_nobody(release, ns, large)
        assert words in kept_by(cluster, ns, large)

    assert_stays("is not marked gpucarve.io/movable", {})
    assert_stays('is marked gpucarve.io/movable: "false"', {"gpucarve.io/movable": "false"})
    cluster.api.patch("namespaces", ns.name, {"metadata": {"annotations": MOVABLE}})
    assert_stays('is marked gpucarve.io/movable: "false"', {})
    earlier = "gpucarve.io/movable"
    for mark, value in (
        ("karpenter.sh/do-not-disrupt", "true"),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        ("karpenter.sh/do-not-disrupt", "1h30m"),
        ("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
    ):
        assert_stays(f"has the annotation {mark}", {earlier: None, mark: value})
        earlier = mark
    protect(ns, "web", [pod], allowed=0)
    assert_evicts_nobody(release, ns, large)
    assert_stays("is protected by the disruption budget web", {earlier: None})

    ns.api.delete("poddisruptionbudgets", "web")
    wait_leaving(ns, pod)


def test_under_all_a_job_stays_until_it_is_marked_and_under_off_nothing_moves(
    cluster, release, controller, boot_node, ns
):
    restart(controller, release, "--defragment=all")
    boot_node("h100-80gb:2")
    template = pod_template(
        {MEMORY: "20Gi"}, labels={"app": "job"}, restartPolicy="Never", terminationGracePeriodSeconds=600
    )
    ns.api.create("jobs", {"metadata": {"name": "job"}, "spec": {"template": template}})
    (job,) = wait_bound(ns, "job")
    fillers = [placed(ns, {MEMORY: size}) for size in ("40Gi", "20Gi")]
    placed(ns, {MEMORY: "20Gi"}, name="z")
    free(ns, *fillers)
    large = ns.create({GPU: 1})
    assert_evicts_nobody(release, ns, large)
    assert kept_by(cluster, ns, large).startswith("belongs to a Job")

    restart(controller, release, "--defragment=off")
    ns.api.patch("pods", job.name, {"metadata": {"annotations": MOVABLE}})
    assert_evicts_nobody(release, ns, large)
    assert "defragment is off" in gpucarve(cluster, "defrag", check=False).stderr

    restart(controller, release, "--defragment=all")
    wait_leaving(ns, job)


def test_moves_are_rate_limited(release, controller, boot_node, ns):
    restart(controller, release, "--defragment=all", "--moves-per-minute=1")
    boot_node("h100-80gb:3")
    scattered(ns, "a", "b")
    first = ns.create({GPU: 1})
    with ending_pods(ns) as ended:
        first.wait_scheduled()
    wait_for("the plan to end", lambda: "evictions." not in str(release.cluster.api.all("nodes")))
    assert_evicts_nobody(release, ns, ns.create({GPU: 1}))
    assert len(ended) == 1


@pytest.mark.parametrize("unit", ["cards", "nodes"])
def test_defrag_shows_its_moves_and_then_makes_them(cluster, boot_node, ns, unit):
    nodes = [boot_node("h100-80gb:3")] if unit == "cards" else [boot_node("h100-80gb:1") for _ in range(3)]
    assert "mark those that can be" in gpucarve(cluster, "defrag").stdout
    pods = scattered(ns, "a", "b", annotations=MOVABLE)
    anchor = ns.pod("anchor")
    freed = 2 if unit == "nodes" else 0

    plan = gpucarve_json(cluster, "defrag", "--dry-run")
    assert (plan["cards"], plan["nodes"], plan["dryRun"]) == (2, freed, True)
    assert {move["pod"] for move in plan["moves"]} == {pod.name for pod in pods}
    text = gpucarve(cluster, "defrag", "--dry-run").stdout
    assert text.endswith(f"2 moves would free 2 whole cards and {freed} nodes.\n") and not leaving(ns)

    assert gpucarve(cluster, "defrag").stdout == text.replace("would free", "freed")
    wait_leaving(ns, *pods)
    for name in "ab":
        (replacement,) = wait_bound(ns, name)
        assert (replacement.wait_scheduled(), card_of(replacement)) == (
            anchor.wait_scheduled(),
            card_of(anchor),
        )
    wait_open(*nodes)
    assert not gpucarve_json(cluster, "defrag", "--dry-run")["moves"]
