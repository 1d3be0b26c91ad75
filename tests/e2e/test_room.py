"""The room that offers publish: it spares the scheduler long searches, and turns away no pod that fits."""

import random

from .hardware import GPU, MEMORY, policy
from .harness import container, wait_for
from .kubelet import Kubelet


def pod_of(ns, *limits, **template):
    return ns.create(containers=[container(each, name=f"c{n}") for n, each in enumerate(limits)], **template)


def hold(node, ns, offers):
    kubelet = Kubelet(node, ns)
    for offer in offers:
        assert not kubelet.prepare(kubelet.allocate(offer))


def wait_leftovers(node, expected):
    """Each card's ResourceSlice is written by itself."""

    def leftovers():
        return {offer["leftoverGiB"] for offer in node.offers().values() if "leftoverGiB" in offer}

    wait_for(f"{expected} GiB to be left", lambda: leftovers() == {expected})


def test_requests_that_cannot_be_met_hold_up_no_other_pod(cluster, new_fake_node, ns):
    new_fake_node().boot("h100-80gb:8")
    impossible = [
        [{GPU: 9, MEMORY: "10Gi"}],
        [{GPU: 9}],
        [{MEMORY: "100Gi"}],
        [{"nvidia.com/mig-3g.40gb": 17}],
        [{GPU: 1}] * 9,
        [{"nvidia.com/mig-3g.40gb": 9}] * 2,
        [{MEMORY: "10Gi"}, {GPU: 8}],
        [{GPU: 5, MEMORY: "10Gi"}, {GPU: 4}],
    ]
    logged = len(cluster.log("kube-scheduler"))
    pods = [pod_of(ns, *limits) for limits in impossible]
    ns.create({MEMORY: "10Gi"}).wait_scheduled()
    for pod in pods:
        assert "cannot allocate all claims" in pod.wait_unschedulable()
    assert "timed out" not in cluster.log("kube-scheduler")[logged:]


def test_a_waiting_pod_of_many_pieces_is_refused_by_the_published_room_and_runs_on_a_larger_node(
    new_fake_node, ns
):
    new_fake_node().boot("h100-80gb:2")
    pod = pod_of(ns, {"nvidia.com/mig-3g.40gb": 3}, {"nvidia.com/mig-3g.40gb": 2})
    pod.wait_unschedulable()
    for claim in pod.claims():
        first = claim["spec"]["devices"]["requests"][0]["exactly"]["selectors"][0]["cel"]["expression"]
        assert "piecesWithRoom.orValue(5) >= 5" in first

    new_fake_node().boot("h100-80gb:3")
    pod.wait_scheduled()


def test_a_small_container_leaves_the_idle_cards_to_a_large_one(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:8")
    hold(node, ns, [f"gpu-{card}-mig-3g40gb-9-4" for card in range(4, 8)])
    wait_leftovers(node, "40,40,40,40")

    pod = pod_of(ns, {GPU: 4, MEMORY: "10Gi"}, {GPU: 4})
    pod.wait_scheduled()
    assert sorted(offer[:5] for offer in pod.offers()) == [f"gpu-{card}" for card in range(8)]


def test_a_small_size_leaves_the_placements_that_named_slices_need(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:8")
    hold(node, ns, ["gpu-7-mig-4g40gb-5-0", "gpu-7-mig-2g20gb-14-4"])
    wait_leftovers(node, "20")

    pod = pod_of(ns, {MEMORY: "10Gi"}, {"nvidia.com/mig-3g.40gb": 14})
    pod.wait_scheduled()
    assert "gpu-7-mig-1g10gb-19-6" in pod.offers()


def fits(pod):
    def verdict():
        condition = pod.condition("PodScheduled")
        refused = "cannot allocate all claims" in condition.get("message", "")
        return "no" if refused else condition.get("status") == "True" and "yes"

    return wait_for(f"a verdict on {pod}", verdict) == "yes"


def try_on_each(ns, nodes, limits):
    pods = [pod_of(ns, *limits, nodeSelector={"kubernetes.io/hostname": node.name}) for node in nodes]
    verdicts = tuple(map(fits, pods))
    claims = {claim["metadata"]["name"] for pod in pods for claim in pod.claims()}
    for pod in pods:
        ns.api.delete("pods", pod.name, gracePeriodSeconds="0")
    wait_for(
        "their claims to go",
        lambda: not claims & {c["metadata"]["name"] for c in ns.api.all("resourceclaims")},
    )
    return verdicts


def test_the_room_changes_no_verdict(new_fake_node, ns):
    """Two mixed nodes are equally full, and only one says how much room it has."""
    with_room, without_room = new_fake_node(), new_fake_node()
    rules = policy({"match": {"product": "T4"}, "timeSlicing": {"replicas": 2}})
    for node, workarounds in ((with_room, "on"), (without_room, "off")):
        node.boot("h100-80gb:3,l4:1,t4:1", policy=rules, options=[f"--workarounds={workarounds}"])
        hold(node, ns, ["gpu-2-mig-4g40gb-5-0", "gpu-2-mig-2g20gb-14-4"])
    wait_leftovers(with_room, "20,15")
    assert "leftoverGiB" not in without_room.offers()["gpu-0"]

    sized = [{GPU: count, MEMORY: size} for count in (1, 2) for size in ("10Gi", "20Gi", "40Gi")]
    others = [*sized, {GPU: 1}, {"nvidia.com/gpu.shared": 2}, {"nvidia.com/mig-3g.40gb": 2}]
    pods = [[{GPU: count}, other] for count in (2, 3) for other in others]
    draw = random.Random(1)
    pods += [[{GPU: draw.choice((1, 2))}, *draw.choices(others, k=2)] for _ in range(6)]

    verdicts = {str(limits): try_on_each(ns, (with_room, without_room), limits) for limits in pods}
    assert {*verdicts.values()} == {(True, True), (False, False)}, verdicts


def test_a_node_that_is_a_little_short_does_not_keep_a_pod_from_an_empty_one(new_fake_node, ns):
    """From Kubernetes 1.36, a search that times out on one node ends the attempt for all."""
    short, empty = new_fake_node(), new_fake_node()
    for node in (short, empty):
        node.boot("h100-80gb:4")
    hold(short, ns, ["gpu-0"])
    wait_for("21 to be left", lambda: short.offers()["gpu-3-mig-1g10gb-19-0"].get("piecesWithRoom") == 21)

    pod = ns.create({"nvidia.com/mig-1g.10gb": 24})
    pod.wait_scheduled()
    assert pod.get()["spec"]["nodeName"] == empty.name
