"""The planner's choices, through the real webhook and scheduler."""

import json
import re
from collections import Counter

import pytest

from .hardware import can_allocate, policy
from .harness import container, holds, wait_for
from .tool import gpucarve, gpucarve_json

GPU, MEMORY = "nvidia.com/gpu", "nvidia.com/gpu_memory"
HOSTNAME = "kubernetes.io/hostname"
FRACTION, PLACEMENT, TOPOLOGY = (f"gpucarve.io/{name}" for name in ("fraction", "placement", "topology"))


@pytest.fixture
def boot(new_fake_node):
    """Starts a node for each list of cards. The options go to the simulator."""

    def boot_nodes(*gpus, options=(), rule=None):
        nodes = [new_fake_node() for _ in gpus]
        for node, cards in zip(nodes, gpus, strict=True):
            node.sim("create", "--gpus", cards, *options)
            if rule:
                node.write_policy(policy(rule))
            node.start(wait=False)
        for node in nodes:
            node.daemon.wait_ready()
        return nodes

    return boot_nodes


def cards_of(pod):
    pod.wait_scheduled()
    return sorted(int(offer.split("-")[1]) for offer in pod.offers())


def place_of(pod):
    return pod.wait_scheduled(), *cards_of(pod)


def with_cpu(cpu, limits=None):
    return [container(resources={"limits": limits or {}, "requests": {"cpu": cpu}})]


def event(pod, reason):
    return wait_for(reason, lambda: [e for e in pod.events() if e["reason"] == reason])[0]


def test_a_burst_of_small_pods_fills_one_node_and_leaves_the_others_for_large_jobs(cluster, boot, ns):
    nodes = boot(*["h100-80gb:8"] * 3)
    small = [ns.create({MEMORY: "10Gi"}) for _ in range(20)]
    places = Counter(place_of(pod) for pod in small)
    assert sorted(places.values()) == [6, 7, 7] and len({node for node, _ in places}) == 1
    large = [ns.create({GPU: 8}) for _ in range(2)]
    assert {pod.wait_scheduled() for pod in small + large} == {node.name for node in nodes}

    node, card = place_of(small[-1])
    told = event(small[-1], "Planned")
    reason = f"gpu-{card} of {node}, which leaves the most usable room of the 3 nodes that could take the pod"
    assert (told["type"], told["message"]) == ("Normal", f"Chose {reason}")
    assert (
        f"The planner chose {reason}."
        in gpucarve_json(cluster, "why", small[-1].name, "-n", ns.name)["message"]
    )


def test_spread_is_a_choice_of_the_pod_or_of_the_controller(controller, boot, ns):
    boot("l4:2", "l4:2")
    spread = [ns.create(annotations={FRACTION: "1/4", PLACEMENT: "spread"}) for _ in range(4)]
    assert len({place_of(pod) for pod in spread}) == 4
    ns.empty()

    controller.stop()
    controller.start("--placement=spread")
    assert len({place_of(ns.create(annotations={FRACTION: "1/4"})) for _ in range(2)}) == 2
    packed = [ns.create(annotations={FRACTION: "1/4", PLACEMENT: "pack"}) for _ in range(3)]
    assert len({place_of(pod) for pod in packed}) == 1


def test_with_placement_off_or_another_scheduler_a_pod_shares_a_template_and_has_no_gate(controller, ns):
    def is_left_alone(**spec):
        spec = ns.api.create("pods", ns.manifest({GPU: 1}, **spec), dryRun="All")["spec"]
        return "schedulingGates" not in spec and "resourceClaimTemplateName" in spec["resourceClaims"][0]

    assert not is_left_alone() and is_left_alone(schedulerName="volcano")
    controller.stop()
    controller.start("--placement=off")
    assert is_left_alone() and not is_left_alone(annotations={PLACEMENT: "pack"})
    assert (
        'write "pack" or "spread"'
        in ns.apply(ns.manifest(annotations={PLACEMENT: "off"}), check=False).stderr
    )


def test_shares_that_add_up_to_a_card_run_on_it_with_their_limits(cluster, node, ns):
    node.boot("l40s:2")
    by_fraction = [ns.create(annotations={FRACTION: part}) for part in ("0.4", "0.6")]
    assert len({pod.wait_running().env()["GPUCARVE_DEVICES"] for pod in by_fraction}) == 1
    by_memory = [ns.create({MEMORY: size}) for size in ("40Gi", "3Gi", "1Gi")]
    assert len({pod.wait_running().env()["GPUCARVE_DEVICES"] for pod in by_memory}) == 1

    limits = [int(pod.env()["GPUCARVE_MEMORY_MIB"]) for pod in by_fraction + by_memory]
    assert limits[1] == pytest.approx(limits[0] * 1.5, abs=2)
    assert limits[2:] == [40 * 1024, 3 * 1024, 1024]
    assert can_allocate(by_memory[0], limits[2] - 200) and not can_allocate(by_memory[0], limits[2] + 1)

    by_fraction[0].delete()
    status = gpucarve_json(cluster, "status")["nodes"][0]["cards"]
    assert sorted(card["freeMiB"] for card in status) == [0, 18 * 1024]
    sample = f"gpucarve_card_memory_free_rated_bytes{{[^}}]*}} {18 << 30}"
    wait_for("the metric to agree", lambda: re.search(sample, node.http_get("/metrics")[1]))


def test_the_share_that_fills_a_card_may_be_rated_up_and_no_other(boot, ns):
    boot("l40s:2")
    sizes = ("27Gi", "18Gi", "30Gi", "15Gi")
    pods = [ns.create({MEMORY: size}) for size in sizes]
    assert [cards_of(pod) for pod in pods[:3]] == [[0], [0], [1]]
    pods[3].wait_unschedulable()  # It would get 94% of its size.


def test_a_waiting_pod_gets_an_exact_share_when_that_much_comes_free(cluster, boot, ns):
    boot("l4:1")
    _, large = (ns.create(annotations={FRACTION: part}) for part in ("0.4", "0.6"))
    large.wait_scheduled()
    waiting = ns.create(annotations={FRACTION: "0.55"})
    waiting.wait_unschedulable()
    assert "nominatedNodeName" not in waiting.get()["status"]
    assert {pod["pod"] for pod in gpucarve_json(cluster, "why", waiting.name, "-n", ns.name)["waitsFor"]} == {
        large.name
    }
    assert event(waiting, "NotPlanned")["message"].startswith("Found no node")

    ns.api.delete("pods", large.name, gracePeriodSeconds="0")
    waiting.wait_scheduled()
    assert waiting.offers()[0].startswith("gpu-0-mps-550000ppm-")


def test_several_cards_are_of_one_model_unless_no_node_has_that_many(boot, ns):
    boot("l40s:1,a100-40gb:4")
    first = ns.create({GPU: 4})
    assert cards_of(first) == [1, 2, 3, 4]
    assert "The cards are of one model" in event(first, "Planned")["message"]
    ns.empty()

    busy = ns.create({GPU: 1}, annotations={"gpucarve.io/product": "A100"})
    busy.wait_scheduled()
    ns.create({GPU: 4}).wait_unschedulable()
    ns.empty()
    assert cards_of(ns.create({GPU: 5})) == [0, 1, 2, 3, 4]


def test_nvlink_and_one_numa_node_are_preferred_and_can_be_demanded(cluster, boot, ns):
    (node,) = boot("rtx-3090:6", options=("--nvlink=pairs", "--numa=0,0,0,1,1,1"))

    def take(card):
        ns.create(
            {GPU: 1}, annotations={"gpucarve.io/uuid": node.offers()[f"gpu-{card}"]["uuid"]}
        ).wait_scheduled()

    take(0)
    assert cards_of(ns.create({GPU: 2})) == [4, 5]
    take(3)
    demanding = ns.create({GPU: 2}, annotations={TOPOLOGY: "nvlink"})
    demanding.wait_unschedulable()
    assert gpucarve_json(cluster, "why", demanding.name, "-n", ns.name)["verdict"] in ("busy", "fragmented")
    assert cards_of(ns.create({GPU: 2}, annotations={TOPOLOGY: "numa"})) == [1, 2]

    impossible = ns.apply(ns.manifest({GPU: 3}, annotations={TOPOLOGY: "nvlink"}))
    assert "no node has more than 2 that are whole cards joined by NVLink" in impossible.stderr


def test_the_pieces_of_one_pod_may_have_different_placements(boot, ns):
    (node,) = boot("h100-80gb:2")
    on = [{"gpucarve.io/uuid": node.offers()[f"gpu-{card}"]["uuid"]} for card in range(2)]
    ns.create({"nvidia.com/mig-4g.40gb": 1}, annotations=on[0]).wait_scheduled()
    ns.create({MEMORY: "40Gi"}, annotations=on[1]).wait_scheduled()
    pod = ns.create({GPU: 2, MEMORY: "40Gi"})
    pod.wait_scheduled()
    assert sorted(pod.offers()) == ["gpu-0-mig-3g40gb-9-4", "gpu-1-mig-4g40gb-5-0"]


def test_time_sliced_pods_take_the_least_busy_card(boot, ns):
    boot("t4:2", "t4:1", rule={"timeSlicing": {"replicas": 4}})
    pods = [ns.create({"nvidia.com/gpu.shared": 1}) for _ in range(6)]
    assert list(Counter(map(place_of, pods)).values()) == [2, 2, 2]


def test_selectors_taints_preferences_and_cpu_decide_before_packing(cluster, boot, ns):
    full, tainted, labelled = boot(*["l4:2"] * 3)
    taint = {"key": "reserved", "effect": "NoSchedule"}
    cluster.api.patch("nodes", tainted.name, {"spec": {"taints": [taint]}})
    labelled.set_labels({"tier": "gold"})
    share = {FRACTION: "1/8"}

    def planned_node(**spec):
        pod = ns.create(annotations=share, **spec)
        assert f" of {pod.wait_scheduled()}," in event(pod, "Planned")["message"]
        return pod.wait_scheduled()

    gold = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}]}
    prefers = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": gold}]}
    assert planned_node(nodeSelector={HOSTNAME: full.name}, containers=with_cpu("1")) == full.name
    assert planned_node() == full.name
    assert planned_node(containers=with_cpu("63500m")) == labelled.name
    assert planned_node(affinity={"nodeAffinity": prefers}) == labelled.name
    assert planned_node(containers=with_cpu("64"), tolerations=[taint]) == tainted.name


def test_topology_spread_and_pod_affinity_are_planned_for_a_whole_burst(boot, ns):
    boot(*["l4:1"] * 3)

    def burst(app, count, **spec):
        pods = [ns.create(annotations={FRACTION: "1/8"}, labels={"app": app}, **spec) for _ in range(count)]
        for pod in pods:
            assert f" of {pod.wait_scheduled()}," in event(pod, "Planned")["message"]
        return Counter(pod.wait_scheduled() for pod in pods)

    def term(app):
        return {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}

    soft = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", **term("soft")}
    assert sorted(burst("soft", 6, topologySpreadConstraints=[soft]).values()) == [2, 2, 2]
    # The node without cards is a domain too, and stays at 0.
    hard = {"maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule", **term("hard")}
    assert sorted(burst("hard", 5, topologySpreadConstraints=[hard]).values()) == [1, 2, 2]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    apart = burst("apart", 2, affinity={"podAntiAffinity": {required: [term("apart")]}})
    assert len(apart) == 2
    assert set(burst("near", 2, affinity={"podAffinity": {required: [term("apart")]}})) <= set(apart)


def test_a_rule_that_the_planner_does_not_see_is_the_schedulers_to_apply(cluster, boot, ns):
    boot("l4:1", "l4:1")
    with_port = [container(ports=[{"containerPort": 80, "hostPort": 8080}])]
    first = ns.create(annotations={FRACTION: "0.3"}, containers=with_port)
    first.wait_scheduled()
    second = ns.create(annotations={FRACTION: "0.3"}, containers=with_port)
    assert second.wait_scheduled() != first.wait_scheduled()
    assert second.offers()[0].startswith("gpu-0-mps-3of8")
    assert (
        "The scheduler then chose another node"
        in gpucarve_json(cluster, "why", second.name, "-n", ns.name)["message"]
    )


def test_after_a_refusal_the_planner_tries_another_node(boot, ns):
    """In eighths, the last pod would fit on neither card."""
    nodes = boot("l4:1", "l4:1")
    with_port = [container(ports=[{"containerPort": 80, "hostPort": 8080}])]
    ns.create(
        annotations={FRACTION: "0.4"}, containers=with_port, nodeSelector={HOSTNAME: nodes[0].name}
    ).wait_scheduled()
    ns.create(annotations={FRACTION: "0.39"}, nodeSelector={HOSTNAME: nodes[1].name}).wait_scheduled()
    pod = ns.create(annotations={FRACTION: "0.6"}, containers=with_port)
    assert pod.wait_scheduled() == nodes[1].name
    assert json.loads(pod.claims()[0]["metadata"]["annotations"]["gpucarve.io/plan"])["refused"] == [
        nodes[0].name
    ]


def test_pods_with_a_damaged_request_are_told_so_and_hold_up_no_other(boot, ns):
    boot("l4:1")
    patch = {
        "metadata": {"annotations": {"gpucarve.io/request": None}},
        "spec": {"schedulingGates": [{"name": "gpucarve.io/planner"}]},
    }
    damaged = [ns.create({GPU: 1}, schedulingGates=[{"name": "example.com/queue"}]) for _ in range(70)]
    for pod in damaged:
        ns.api.patch("pods", pod.name, patch)
    assert event(ns.create({GPU: 1}), "Planned")
    assert "Create the pod again" in event(damaged[-1], "ClaimNotCreated")["message"]


def test_a_preference_for_one_node_by_name_is_the_authors_and_stays(boot, ns):
    used, wanted = boot("l4:2", "l4:2")
    ns.create({GPU: 1}, nodeSelector={HOSTNAME: used.name}).wait_scheduled()
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [wanted.name]}]}
    affinity = {
        "nodeAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": by_name}]
        }
    }
    pod = ns.create({GPU: 1}, affinity=affinity)
    assert pod.wait_scheduled() == wanted.name and pod.get()["spec"]["affinity"] == affinity


def test_a_failed_plan_gives_up_its_nomination_so_that_autoscalers_see_the_pod(boot, ns):
    boot("l4:1")
    pod = ns.create({GPU: 1}, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}])
    pod.wait_unschedulable()
    wait_for("no nomination", lambda: "nominatedNodeName" not in pod.get()["status"])
    wait_for("the room to be given up", lambda: any("refused" in json.dumps(claim) for claim in pod.claims()))
    assert event(ns.create({GPU: 1}), "Planned")


def test_a_pod_of_many_pieces_waits_cheaply_and_runs_wherever_room_comes(boot, ns):
    boot("h100-80gb:8")
    holders = [ns.create({GPU: 1}) for _ in range(4)]
    by_card = sorted(holders, key=cards_of)
    pod = ns.create(containers=[container({MEMORY: "80Gi"}, name=f"c{n}") for n in range(5)])
    assert "timed out" not in pod.wait_unschedulable()
    assert all("a.index ==" in json.dumps(claim["spec"]) for claim in pod.claims())

    freed = cards_of(by_card[1])
    ns.api.delete("pods", by_card[1].name, gracePeriodSeconds="0")
    assert set(freed) < set(cards_of(pod))


def test_the_planner_waits_for_other_gates_and_a_pod_without_its_gate_still_gets_claims(cluster, boot, ns):
    boot("l4:2")
    pods = [ns.create({GPU: 1}, schedulingGates=[{"name": "example.com/queue"}]) for _ in range(2)]
    holds("there is no claim", lambda: not ns.api.all("resourceclaims"))
    assert (
        "waits for the scheduling gate example.com/queue"
        in gpucarve_json(cluster, "why", pods[0].name, "-n", ns.name)["message"]
    )

    ns.api.patch("pods", pods[0].name, {"spec": {"schedulingGates": [{"name": "gpucarve.io/planner"}]}})
    ns.api.patch("pods", pods[1].name, {"spec": {"schedulingGates": None}})
    assert sorted(cards_of(pod) for pod in pods) == [[0], [1]]


def test_the_highest_priority_is_planned_first(cluster, controller, boot, ns):
    boot("l4:1")
    cluster.api.create("priorityclasses", {"metadata": {"name": ns.name}, "value": 10})
    try:
        gates = [{"name": "example.com/queue"}]
        low = ns.create({GPU: 1}, schedulingGates=gates)
        high = ns.create({GPU: 1}, schedulingGates=gates, priorityClassName=ns.name)
        controller.stop()
        for pod in (low, high):
            ns.api.patch("pods", pod.name, {"spec": {"schedulingGates": [{"name": "gpucarve.io/planner"}]}})
        controller.start()
        assert event(high, "Planned") and event(low, "NotPlanned")
    finally:
        cluster.api.delete("priorityclasses", ns.name)


def test_groups_and_pods_under_kueues_settings_are_packed_by_node(controller, boot, ns):
    _, used, _ = boot(*["l4:4"] * 3)
    ns.create({GPU: 1}, nodeSelector={HOSTNAME: used.name}).wait_scheduled()
    members = [ns.create(annotations={"gpucarve.io/group": "team"}) for _ in range(3)]
    assert {pod.wait_scheduled() for pod in members} == {used.name}

    controller.stop()
    controller.start("--workarounds=off")
    pods = [ns.create({GPU: 1}) for _ in range(2)]
    assert {pod.wait_scheduled() for pod in pods} == {used.name}
    assert "resourceClaimTemplateName" in pods[0].get()["spec"]["resourceClaims"][0]


def test_doctor_names_stranded_cards_and_its_fix_keeps_pods_without_gpus_off_them(cluster, boot, ns):
    (node,) = boot("l4:4")
    ns.create(containers=with_cpu("8", {GPU: 1})).wait_scheduled()
    hog = ns.create(name="hog", containers=with_cpu("47"))
    assert hog.wait_scheduled() == node.name

    def finding():
        findings = gpucarve_json(cluster, "doctor", check=False)["findings"]
        return next(each for each in findings if each["check"] == "stranded-cards")

    found = finding()
    assert found["level"] == "warning" and "gpucarve.io/placement: pack" in found["mend"]
    assert f"leave {node.name} too little CPU or memory for 2 of its idle cards" in found["message"]
    assert f"{ns.name}/hog" in found["message"]

    ns.api.delete("pods", "hog", gracePeriodSeconds="0")
    cluster.api.create(
        "nodes", {"metadata": {"name": ns.name}, "status": {"capacity": {"cpu": "48", "pods": "9"}}}
    )
    try:
        cluster.api.patch("nodes", ns.name, {"spec": {"taints": None}})
        again = ns.create(containers=with_cpu("47"), annotations={PLACEMENT: "pack"})
        assert again.wait_scheduled() == ns.name
        assert finding()["level"] == "ok"
    finally:
        cluster.api.delete("nodes", ns.name)


def test_replay_reads_what_kubectl_prints_and_shows_the_saving(cluster, controller, boot, ns, tmp_path):
    boot(*["l4:2"] * 3)
    for pod in [ns.create(annotations={FRACTION: "0.3", PLACEMENT: "spread"}) for _ in range(3)]:
        pod.wait_scheduled()
    (tmp_path / "nodes.json").write_text(cluster.kubectl("get", "nodes,resourceslices", "-o", "json").stdout)
    pods = ns.kubectl("get", "pods", "-o", "json").stdout
    (tmp_path / "pods.json").write_text(pods.replace('"spread"', '"pack"'))

    files = (f"--nodes={tmp_path}/nodes.json", f"--pods={tmp_path}/pods.json")
    result = json.loads(gpucarve(cluster, "replay", *files, "-o", "json").stdout)
    assert result["planner"] == {"placed": 3, "unplaced": 0, "cards": 1, "nodes": 1}
    assert result["wholeCards"] == {"placed": 3, "unplaced": 0, "cards": 3, "nodes": 3}
