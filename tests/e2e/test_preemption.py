"""A pod that fits nowhere takes the room of pods of lower priority."""

import pytest

from .claims import config, create_claim, request
from .evictions import (
    GPU,
    MEMORY,
    assert_evicts_nobody,
    assert_prepares,
    create_priority_classes,
    deploy,
    end,
    ending_pods,
    leaving,
    live_pods,
    placed,
    protect,
    wait_leaving,
    wait_open,
    with_cpu,
)
from .hardware import can_allocate, device_of, policy, wait_pod_event
from .harness import container, wait_for
from .tool import gpucarve_json

FRACTION, GROUP, ISOLATION = "gpucarve.io/fraction", "gpucarve.io/group", "gpucarve.io/isolation"


def test_an_urgent_pod_runs_in_an_exact_share_that_a_real_victim_has_left(cluster, node, ns):
    create_priority_classes(cluster)
    node.boot("l4:1")
    kept = ns.run(annotations={FRACTION: "0.3"}, priorityClassName="mid")
    victim = ns.run(annotations={FRACTION: "0.6"}, priorityClassName="low")
    urgent = ns.run(annotations={FRACTION: "0.65"}, priorityClassName="high")

    victim.wait_gone()
    assert urgent.offers()[0].startswith("gpu-0-mps-650000ppm-") and kept.phase == "Running"
    assert can_allocate(urgent, 13000) and not can_allocate(urgent, 16000)
    wait_open(node)


def test_preemption_changes_a_card_from_slices_to_mps_and_back(cluster, node, ns):
    create_priority_classes(cluster)
    node.boot("h100-80gb:1", policy=policy({"mig": "on-demand", "mps": "on"}))
    slices = ns.run_many(2, {MEMORY: "20Gi"}, annotations={ISOLATION: "hardware"}, priorityClassName="low")
    share = ns.run({MEMORY: "10Gi"}, annotations={ISOLATION: "mps"}, priorityClassName="mid")
    for victim in slices:
        victim.wait_gone()
    assert "-mps-" in share.offers()[0]
    assert can_allocate(share, 9000) and not can_allocate(share, 11000)

    urgent = ns.run({MEMORY: "20Gi"}, annotations={ISOLATION: "hardware"}, priorityClassName="high")
    share.wait_gone()
    assert device_of(urgent)["uuid"].startswith("MIG-")
    wait_open(node)


def test_it_follows_the_schedulers_conventions_and_the_replacement_gets_nothing(
    cluster, release, boot_node, ns
):
    node = boot_node("h100-80gb:2")
    placed(ns, {GPU: 1}, priorityClassName="mid")
    (victim,) = deploy(ns, "batch", {MEMORY: "10Gi"}, priorityClassName="low")
    before = release.controller_metrics()['evictions_total{reason="preemption"}']
    urgent = ns.create({GPU: 1}, priorityClassName="high")

    wait_leaving(ns, victim)
    assert victim.get()["metadata"]["deletionGracePeriodSeconds"] == 600
    assert victim.condition("DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert victim.condition("PodScheduled")["status"] == "True"
    assert wait_pod_event(victim, "Preempted") == f"Preempted by pod {urgent.name} on node {node.name}"
    told = wait_pod_event(urgent, "Preempting")
    assert told == f"Preempting 1 pod of lower priority on {node.name}"
    assert told in gpucarve_json(cluster, "why", urgent.name, "-n", ns.name)["message"]

    # It would fit beside the victim, on the card that is being emptied.
    replacement = ns.pod(wait_for("a replacement", lambda: live_pods(ns, "batch"))[0]["metadata"]["name"])
    replacement.wait_unschedulable()
    assert not urgent.offers()
    end(ns, victim)
    assert urgent.wait_scheduled() == node.name
    wait_open(node)
    assert "nodeName" not in replacement.get()["spec"]
    assert release.controller_metrics()['evictions_total{reason="preemption"}'] == before + 1
    assert_prepares(node, ns, urgent)


def test_victims_are_those_that_a_budget_allows_then_the_lowest_then_the_fewest(boot_node, ns):
    boot_node("h100-80gb:4")

    def fill(count, size, priority, **template):
        return [placed(ns, {MEMORY: size}, priorityClassName=priority, **template) for _ in range(count)]

    guarded = fill(1, "80Gi", "low", labels={"app": "guarded"})
    protect(ns, "guarded", guarded, allowed=0)
    middle, few, many = fill(1, "80Gi", "mid"), fill(2, "40Gi", "low"), fill(3, "20Gi", "low")
    for victims in (few, many, middle, guarded):
        urgent = ns.create({GPU: 1}, priorityClassName="high")
        wait_leaving(ns, *victims)
        end(ns, *victims)
        urgent.wait_scheduled()


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ({"timeSlicing": {"replicas": 3}}, "nvidia.com/gpu.shared"),
        ({"mps": {"replicas": 3}}, "nvidia.com/gpu.shared"),
        ({"mig": {"7g.80gb": 1}, "mps": {"replicas": 3}}, "nvidia.com/mig-7g.80gb.shared"),
        ({"mig": {"2g.20gb": 3}}, "nvidia.com/mig-2g.20gb"),
    ],
    ids=["time-sliced", "MPS", "MPS in a slice", "fixed slices"],
)
def test_a_policys_equal_pieces_are_preempted_one_by_one(boot_node, ns, rule, name):
    node = boot_node("h100-80gb:1", policy=policy(rule))
    first, victim, last = (placed(ns, {name: 1}, priorityClassName=each) for each in ("mid", "low", "mid"))
    urgent = ns.create({name: 1}, priorityClassName="high")
    wait_leaving(ns, victim)
    end(ns, victim)
    urgent.wait_scheduled()
    wait_open(node)
    assert not leaving(ns)
    assert_prepares(node, ns, first, last, urgent)


def test_a_burst_of_urgent_pods_preempts_side_by_side_on_one_card(boot_node, ns):
    node = boot_node("h100-80gb:1")
    victims = [placed(ns, {MEMORY: "20Gi"}, priorityClassName="low") for _ in range(4)]
    urgent = [ns.create({MEMORY: "20Gi"}, priorityClassName="high")]
    wait_for("the first victim", lambda: leaving(ns))
    urgent += [ns.create({MEMORY: "20Gi"}, priorityClassName="high") for _ in range(2)]
    wait_for("three victims", lambda: len(leaving(ns)) == 3)
    with ending_pods(ns) as ended:
        for pod in urgent:
            pod.wait_scheduled()
        wait_open(node)
    assert len(ended) == 3 and ended < {pod.name for pod in victims}
    for pod in urgent:
        assert_prepares(node, ns, pod)


def test_nobody_is_evicted_for_a_pod_that_may_not_preempt_or_would_not_run(cluster, release, boot_node, ns):
    boot_node("l4:2")
    placed(ns, {GPU: 1}, priorityClassName="high")
    placed(ns, {GPU: 1}, priorityClassName="mid", labels={"app": "victim"})
    beside = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "victim"}}}
    needs_victim = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}}
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}
    equal, never, *others, mounting = [
        ns.create({GPU: 1}, priorityClassName="mid"),
        ns.create({GPU: 1}, priorityClassName="high-never"),
        ns.create({GPU: 2}, priorityClassName="high"),
        ns.create({GPU: 1}, priorityClassName="high", nodeSelector={"no": "such"}),
        ns.create(containers=with_cpu("65", {GPU: 1}), priorityClassName="high"),
        ns.create({GPU: 1}, priorityClassName="high", affinity=needs_victim),
        ns.create({GPU: 1}, priorityClassName="high", volumes=[volume]),
    ]
    assert "its volumes rule out some nodes" in wait_pod_event(mounting, "NoRoomMade")
    assert_evicts_nobody(release, ns, equal, never, *others)

    answer = gpucarve_json(cluster, "why", never.name, "-n", ns.name)
    assert answer["verdict"] == "busy" and answer["waitsFor"][0]["keptBy"] in answer["message"]


def test_the_chart_value_turns_it_off(release, controller, boot_node, ns):
    controller.stop()
    controller.start("--preemption=off")
    boot_node("l4:1")
    placed(ns, {GPU: 1}, priorityClassName="low")
    assert_evicts_nobody(release, ns, ns.create({GPU: 1}, priorityClassName="high"))


def test_it_frees_cpu_too_and_keeps_that_from_the_victims_replacements(boot_node, ns):
    node, other = boot_node("l4:1"), boot_node("l4:1")
    here = {"kubernetes.io/hostname": node.name}
    placed(ns, {GPU: 1}, priorityClassName="high", nodeSelector={"kubernetes.io/hostname": other.name})
    placed(ns, containers=with_cpu("4"), priorityClassName="low", nodeSelector=here)
    trainer = placed(ns, containers=with_cpu("10", {GPU: 1}), priorityClassName="low")
    (cruncher,) = deploy(
        ns, "cpu", None, containers=with_cpu("40"), priorityClassName="low", nodeSelector=here
    )
    urgent = ns.create(containers=with_cpu("55", {GPU: 1}), priorityClassName="high")

    wait_leaving(ns, trainer, cruncher)
    end(ns, cruncher)
    ns.pod(
        wait_for("a replacement", lambda: live_pods(ns, "cpu"))[0]["metadata"]["name"]
    ).wait_unschedulable()
    end(ns, trainer)
    assert urgent.wait_scheduled() == node.name
    wait_open(node)
    assert not leaving(ns) and "nodeName" not in live_pods(ns, "cpu")[0]["spec"]


def test_a_group_leaves_as_a_whole_and_a_group_can_preempt(boot_node, ns):
    node = boot_node("l4:1")
    members = deploy(ns, "team", {MEMORY: "4Gi"}, 2, annotations={GROUP: "team"}, priorityClassName="low")
    urgent = [
        ns.create({MEMORY: "4Gi"}, annotations={GROUP: "rush"}, priorityClassName="high") for _ in range(2)
    ]

    wait_leaving(ns, *members)
    wait_for("the replacements", lambda: len(live_pods(ns, "team")) == 2)
    end(ns, *members)
    assert [pod.wait_scheduled() for pod in urgent] == [node.name] * 2
    assert_prepares(node, ns, urgent[0])
    wait_open(node)
    assert not leaving(ns) and not any("nodeName" in pod["spec"] for pod in live_pods(ns, "team"))


def test_a_pod_of_many_pieces_and_a_pod_that_the_planner_does_not_place_preempt_too(
    controller, boot_node, ns
):
    node = boot_node("h100-80gb:6")
    small = [placed(ns, {MEMORY: "40Gi"}, priorityClassName="low") for _ in range(3)]
    wide = ns.create({GPU: 5, MEMORY: "80Gi"}, priorityClassName="mid", terminationGracePeriodSeconds=600)
    wait_leaving(ns, small[2])
    end(ns, small[2])
    wide.wait_scheduled()
    assert len(set(wide.offers())) == 5

    controller.stop()
    controller.start("--placement=off")
    pair = [container({MEMORY: "20Gi"}, name=name) for name in ("a", "b")]
    urgent = ns.create(containers=pair, priorityClassName="high")
    with ending_pods(ns) as ended:
        urgent.wait_scheduled()
    assert len(ended) == 1 and ended < {pod.name for pod in small}
    assert_prepares(node, ns, urgent)
    assert_prepares(node, ns, wide)


def pod_with_claim(ns, claim, priority):
    main = container(resources={"claims": [{"name": "gpu"}]})
    references = [{"name": "gpu", "resourceClaimName": claim}]
    return ns.create(containers=[main], resourceClaims=references, priorityClassName=priority)


def test_hand_written_claims_preempt_for_what_they_select_and_are_preempted(release, boot_node, ns):
    node = boot_node("l4:1,h100-80gb:1")
    placed(ns, {GPU: 1}, annotations={"gpucarve.io/product": "L4"}, priorityClassName="low")
    create_claim(ns, "whole", request("gpu", "gpu.nvidia.com", "c.memory.compareTo(quantity('40Gi')) >= 0"))
    victim = pod_with_claim(ns, "whole", "mid")
    victim.wait_scheduled()

    create_claim(ns, "odd", request("gpu", "mig.nvidia.com", "a.profile.split('.')[0] == '1g'"))
    odd = pod_with_claim(ns, "odd", "high")
    assert "cannot evaluate its selector" in wait_pod_event(odd, "NoRoomMade")
    assert_evicts_nobody(release, ns, odd)
    end(ns, odd)

    large = "a.profile in ['3g.40gb'] && a.productName.lowerAscii().matches('h1.0')"
    requests = [
        request("small", "mig.nvidia.com", "a.profile == '1g.10gb'", count=2),
        request("large", "mig.nvidia.com", large),
    ]
    devices = {
        "constraints": [{"matchAttribute": "gpu.nvidia.com/parentUUID"}],
        "config": [config("MigDeviceConfig", {"strategy": "MPS"}, "large")],
    }
    create_claim(ns, "spaced", *requests, **devices)
    spaced = pod_with_claim(ns, "spaced", "high")
    assert "create it with kubectl" in wait_pod_event(spaced, "NoRoomMade")
    wait_open(node)
    assert not leaving(ns)
    end(ns, spaced)

    kind = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim"}
    ns.apply({**kind, "metadata": {"name": "pair"}, "spec": {"devices": {"requests": requests, **devices}}})
    urgent = pod_with_claim(ns, "pair", "high")
    with ending_pods(ns) as ended:
        urgent.wait_scheduled()
    assert ended == {victim.name}
    assert [offer.split("-")[3] for offer in urgent.offers()] == ["1g10gb", "1g10gb", "3g40gb"]
    (written,) = urgent.claims()[0]["status"]["allocation"]["devices"]["config"]
    assert (written["source"], written["requests"]) == ("FromClaim", ["large"])
    assert_prepares(node, ns, urgent)

    end(ns, urgent)
    wait_for(
        "the claim to be freed", lambda: "allocation" not in ns.api.get("resourceclaims", "pair")["status"]
    )
    wait_open(node)


def test_of_two_pods_with_one_host_port_only_one_preempts_on_a_node(release, boot_node, ns):
    boot_node("l4:2")
    for _ in range(2):
        placed(ns, {GPU: 1}, priorityClassName="low")
    server = container({GPU: 1}, ports=[{"containerPort": 80, "hostPort": 8000}])
    pods = [ns.create(containers=[server], priorityClassName="high") for _ in range(2)]
    with ending_pods(ns) as ended:
        wait_for("one to be bound", lambda: any("nodeName" in pod.get()["spec"] for pod in pods))
        wait_for("the plan to end", lambda: "evictions." not in str(release.cluster.api.all("nodes")))
    assert_evicts_nobody(release, ns, *(pod for pod in pods if "nodeName" not in pod.get()["spec"]))
    assert len(ended) == 1


def test_pods_that_are_ending_make_room_by_themselves_and_hold_up_no_preemption(boot_node, ns):
    for _ in range(3):
        boot_node("l4:6")
    *ending, victim = [
        ns.create({GPU: 1}, priorityClassName="low", terminationGracePeriodSeconds=600) for _ in range(18)
    ]
    for pod in (*ending, victim):
        pod.wait_scheduled()
    for pod in ending:
        pod.delete(wait=False)
    for _ in range(18):
        ns.create({GPU: 1}, priorityClassName="high")
    wait_leaving(ns, *ending, victim)
