"""ResourceQuotas on GPUs, which gpucarve counts and enforces."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from .claims import create_claim, pod_using, request
from .evictions import (
    GPU,
    MEMORY,
    MOVABLE,
    assert_evicts_nobody,
    deploy,
    end,
    ending_pods,
    free,
    placed,
    wait_bound,
    wait_leaving,
)
from .hardware import policy, wait_pod_event
from .harness import ApiError, wait_for
from .tool import gpucarve, gpucarve_json

MEMORY_CAP, APPROVAL, PRODUCT = f"requests.{MEMORY}", "gpucarve.io/budget-approval", "gpucarve.io/product"


def report(ns, name="gpus"):
    annotations = ns.api.get("resourcequotas", name)["metadata"].get("annotations", {})
    return json.loads(annotations.get("gpucarve.io/budget-use", "{}"))


def budget(ns, hard, name="gpus", annotations=None, **spec):
    """Returns once Kubernetes admits pods under the quota, and gates those that have claims."""
    metadata = {"name": name, "annotations": annotations or {}}
    ns.api.create("resourcequotas", {"metadata": metadata, "spec": {"hard": hard, **spec}})
    wait_for("the quota's status", lambda: ns.api.get("resourcequotas", name)["status"].get("hard"))
    wait_for("its report", lambda: report(ns, name))
    pod = ns.manifest(name="probe", resourceClaims=[{"name": "gpu", "resourceClaimName": "none"}])

    def is_gated():
        try:
            return ns.api.create("pods", pod, dryRun="All")["spec"].get("schedulingGates")
        except ApiError as error:
            assert "status unknown" in error.message

    wait_for("the webhook", is_gated)


def wait_use(ns, used, waiting, key=MEMORY_CAP, name="gpus"):
    __tracebackhide__ = True

    def is_reported():
        now = report(ns, name)
        return (now["used"][key], now["waiting"]) == (used, waiting)

    wait_for(f"{used} in use and {waiting} waiting", is_reported)


def bound(ns):
    return {pod["metadata"]["name"] for pod in ns.api.all("pods") if "nodeName" in pod["spec"]}


def assert_waits(pod):
    wait_pod_event(pod, "OverBudget")
    assert (
        "nodeName" not in pod.get()["spec"] and pod.condition("PodScheduled")["reason"] == "SchedulingGated"
    )


def test_a_burst_fills_the_budget_exactly_and_the_rest_start_by_priority(
    cluster, release, boot_node, ns, new_namespace
):
    boot_node("h100-80gb:4")
    budget(ns, {MEMORY_CAP: "60Gi"})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: ns.create({MEMORY: "10Gi"}, name=f"burst-{n}"), range(12)))
    wait_use(ns, 60 * 1024, 6)
    wait_for("six to be bound", lambda: len(bound(ns)) == 6)
    placed(new_namespace(), {GPU: 1})

    urgent = ns.create({MEMORY: "10Gi"}, priorityClassName="high")
    assert_waits(urgent)
    wait_use(ns, 60 * 1024, 7)
    answer = gpucarve_json(cluster, "why", urgent.name, "-n", ns.name)
    use = f"{ns.name}/gpus: 60Gi of 60Gi {MEMORY_CAP}; 7 pods wait"
    assert (
        answer["verdict"] == "over-budget" and "Needs 10Gi" in answer["message"] and use in answer["message"]
    )
    assert use in gpucarve(cluster, "status").stdout
    (shown,) = gpucarve_json(cluster, "status")["budgets"]
    assert (shown["namespace"], shown["used"], shown["limit"]) == (ns.name, 61440, 61440)
    labels = f'{{namespace="{ns.name}",resourcequota="gpus",resource="{MEMORY_CAP}"}}'
    wait_for("the metric", lambda: release.controller_metrics().get(f"budget_used{labels}") == 60 << 30)
    assert release.controller_metrics()[f"budget_limit{labels}"] == 60 << 30

    first = bound(ns)
    end(ns, ns.pod(first.pop()))
    urgent.wait_scheduled()
    ns.api.patch("resourcequotas", "gpus", {"spec": {"hard": {MEMORY_CAP: "10Gi"}}})
    wait_use(ns, 60 * 1024, 6)
    assert bound(ns) == first | {urgent.name}
    ns.api.delete("resourcequotas", "gpus")
    wait_for("all to be bound", lambda: len(bound(ns)) == 12)


def test_exact_and_time_sliced_shares_count_as_their_size(new_fake_node, ns):
    node = new_fake_node()
    node.boot("l40s:1,h100-80gb:1", policy=policy({"match": {"index": [1]}, "timeSlicing": {"replicas": 8}}))
    budget(ns, {"limits.nvidia.com/gpumem": str(22 * 1024)})
    pods = [ns.create({MEMORY: "4Gi"}) for _ in range(3)] + [ns.create({"nvidia.com/gpu.shared": 1})]
    for pod in pods:
        pod.wait_scheduled()
    assert_waits(ns.create({MEMORY: "1Gi"}))
    wait_use(ns, 22 * 1024, 1, "limits.nvidia.com/gpumem")


def test_a_device_plugins_quota_counts_again_also_what_ran_before_it_and_within_its_scope(boot_node, ns):
    boot_node("h100-80gb:8")
    old = placed(ns, {GPU: 2}, priorityClassName="low")
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["low"]}
    hard = {f"requests.{GPU}": "3", "requests.nvidia.com/mig-1g.10gb": "0"}
    budget(ns, hard, scopeSelector={"matchExpressions": [scope]})

    large, sliced = (
        ns.create(limits, priorityClassName="low") for limits in ({GPU: 2}, {"nvidia.com/mig-1g.10gb": 1})
    )
    placed(ns, {GPU: 1, MEMORY: "10Gi"}, priorityClassName="low")
    placed(ns, {MEMORY: "10Gi"}, priorityClassName="low")
    placed(ns, {GPU: 2}, priorityClassName="mid")
    assert_waits(large)
    assert_waits(sliced)
    wait_use(ns, 3, 2, f"requests.{GPU}")
    free(ns, old)
    large.wait_scheduled()


def test_a_budget_for_one_model_sends_pods_to_the_others(boot_node, ns):
    boot_node("h100-80gb:3,l4:1")
    budget(ns, {MEMORY_CAP: "80Gi"}, annotations={PRODUCT: "*H100*"})
    placed(ns, {GPU: 1}, annotations={PRODUCT: "H100"})
    assert placed(ns, {GPU: 1}).offers() == ["gpu-3"]
    assert_waits(ns.create({GPU: 1}, annotations={PRODUCT: "H100"}))
    wait_use(ns, 80 * 1024, 1)


def test_hand_written_claims_of_any_class_count_and_a_tenant_cannot_get_past(cluster, boot_node, ns):
    boot_node("h100-80gb:4")
    ours = "device.driver == 'gpu.nvidia.com' && has(device.attributes['gpu.nvidia.com'].sharing)"
    selector = {"cel": {"expression": ours}}
    cluster.api.create("deviceclasses", {"metadata": {"name": ns.name}, "spec": {"selectors": [selector]}})
    budget(ns, {MEMORY_CAP: "160Gi"})

    def by_hand(name, device_class):
        create_claim(ns, name, request("gpu", device_class, "a.type == 'gpu'"))
        return pod_using(ns, name)

    first, second, third = by_hand("a", "gpu.nvidia.com"), by_hand("b", ns.name), by_hand("c", ns.name)
    rewritten = ns.create({GPU: 1})
    wait_use(ns, 160 * 1024, 2)
    assert_waits(third)
    assert_waits(rewritten)

    forged = {"metadata": {"annotations": {APPROVAL: '{"most": {"memory": 999999}}'}}}
    with pytest.raises(ApiError, match="only gpucarve's controller"):
        ns.api.patch("resourceclaims", "c", forged)
    create_claim(
        ns,
        rewritten.get()["spec"]["resourceClaims"][0]["resourceClaimName"],
        request("gpu", "gpu.nvidia.com"),
    )
    for pod in (third, rewritten):
        ns.api.patch("pods", pod.name, {"metadata": {"labels": None}, "spec": {"schedulingGates": None}})
    wait_pod_event(third, "FailedScheduling", f"{MEMORY_CAP} in the ResourceQuota gpus")
    wait_use(ns, 160 * 1024, 2)
    wait_for("two to be bound", lambda: bound(ns) == {first.name, second.name})

    end(ns, first)
    third.wait_scheduled()
    wait_use(ns, 160 * 1024, 1)
    cluster.api.delete("deviceclasses", ns.name)


def test_a_budget_holds_while_leaders_die(leader, boot_node, ns):
    boot_node("h100-80gb:2")
    budget(ns, {MEMORY_CAP: "50Gi"})
    for nth in (1, 3, 5):
        leader.die_at_nth_write(nth, delivered=True)
        for _ in range(3):
            ns.create({MEMORY: "10Gi"})
        wait_for("its death, or the end of its work", lambda: leader.died or report(ns)["waiting"] == 4)
        if leader.spare():
            leader.replace()
    wait_use(ns, 50 * 1024, 4)
    wait_for("five to be bound", lambda: len(bound(ns)) == 5)


def test_a_pod_preempts_only_within_its_budget_also_with_placement_off(
    release, controller, boot_node, ns, new_namespace
):
    boot_node("l4:2")
    other = new_namespace()
    victims = [placed(other, {GPU: 1}, priorityClassName="low") for _ in range(2)]
    controller.stop()
    controller.start("--placement=off")
    budget(ns, {f"requests.{GPU}": "1"})
    first = ns.create({GPU: 1}, priorityClassName="high")
    with ending_pods(other) as ended:
        first.wait_scheduled()
    assert len(ended) == 1 and ended < {pod.name for pod in victims}

    assert_waits(ns.create({GPU: 1}, priorityClassName="high"))
    wait_for("the plan to end", lambda: "evictions." not in str(release.cluster.api.all("nodes")))
    assert_evicts_nobody(release, other, other.create({GPU: 1}))


def test_a_free_card_that_the_budget_forbids_does_not_hold_up_a_preemption(boot_node, ns, new_namespace):
    boot_node("h100-80gb:1,l4:1")
    other = new_namespace()
    victim = placed(other, {GPU: 1}, annotations={PRODUCT: "L4"}, priorityClassName="low")
    budget(ns, {MEMORY_CAP: "0"}, annotations={PRODUCT: "H100"})
    urgent = ns.create({GPU: 1}, priorityClassName="high")
    with ending_pods(other) as ended:
        urgent.wait_scheduled()
    assert ended == {victim.name} and urgent.offers() == ["gpu-1"]

    waiting = ns.create({GPU: 1})
    waiting.wait_unschedulable()
    ns.api.delete("resourcequotas", "gpus")
    waiting.wait_scheduled()


def test_a_pod_counts_as_the_cards_that_it_can_reach_and_unknown_cards_are_asked_for_one_by_one(
    boot_node, ns
):
    budget(ns, {MEMORY_CAP: "60Gi"})
    first = ns.create({GPU: 1})
    first.wait_unschedulable()
    assert_waits(second := ns.create({GPU: 1}))
    end(ns, second, first)

    large, _ = boot_node("h100-80gb:1"), boot_node("l4:1")
    pinned = ns.create({GPU: 1}, nodeSelector={"kubernetes.io/hostname": large.name})
    wait_pod_event(pinned, "OverBudget", "Needs 80Gi")


def test_several_moves_go_through_in_a_namespace_that_is_at_its_cap(boot_node, ns, new_namespace):
    boot_node("h100-80gb:2")
    other = new_namespace()
    moved = deploy(ns, "web", {MEMORY: "20Gi"}, 2, annotations=MOVABLE)
    filler = placed(other, {MEMORY: "40Gi"})
    placed(other, {MEMORY: "20Gi"})
    free(other, filler)
    budget(ns, {MEMORY_CAP: "40Gi"})

    large = other.create({GPU: 1})
    wait_leaving(ns, *moved)
    wait_use(ns, 40 * 1024, 2)
    end(ns, *moved)
    large.wait_scheduled()
    wait_bound(ns, "web", 2)
