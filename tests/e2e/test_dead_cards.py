"""Pods get off a card that is lost or needs a reset."""

from .diagnosis import wait_why
from .evictions import (
    GPU,
    MEMORY,
    assert_prepares,
    card_of,
    deploy,
    end,
    ending_pods,
    leaving,
    live_pods,
    make_ready,
    placed,
    protect,
    wait_bound,
    wait_leaving,
)
from .extended_resources import mapped_pod
from .hardware import cards, wait_pod_event
from .harness import holds, wait_for

FAULT_SECONDS = 5


def boot_polling(new_fake_node, gpus):
    node = new_fake_node()
    node.boot(gpus, options=["--poll-interval=1"])
    return node


def test_a_lost_cards_pods_start_elsewhere_and_the_others_are_told(new_fake_node, ns):
    node = boot_polling(new_fake_node, "l4:2")
    quarter = {"gpucarve.io/fraction": "0.3"}
    (web,), (guarded,) = (deploy(ns, name, None, annotations=quarter) for name in ("web", "guarded"))
    protect(ns, "guarded", [guarded], allowed=0)
    bare = placed(ns, annotations=quarter)
    lost = card_of(web)
    node.sim("fault", "lost", lost)

    assert wait_pod_event(web, "GPULost").endswith("The pod is evicted, so that it starts elsewhere")
    assert wait_pod_event(bare, "GPULost").startswith(f"gpu-{lost} of {node.name} is unhealthy")
    wait_pod_event(bare, "GPULost", "no controller would replace it")
    wait_pod_event(guarded, "GPULost", "see its disruption budget")
    wait_leaving(ns, web)
    assert card_of(*wait_bound(ns, "web")) != lost


def test_a_fault_on_a_slice_evicts_only_its_pods_and_a_group_moves_as_a_whole(new_fake_node, ns):
    node = boot_polling(new_fake_node, "h100-80gb:1")
    group = {"gpucarve.io/group": "team", "gpucarve.io/group-memory": "20Gi"}
    members = deploy(ns, "team", {MEMORY: "4Gi"}, 2, annotations=group)
    (neighbour,) = deploy(ns, "neighbour", {MEMORY: "10Gi"})
    assert_prepares(node, ns, members[0], neighbour)
    (faulty,) = members[0].offers()
    (piece,) = (each for each in cards(node)[0]["slices"] if each["profile"].endswith("20gb"))
    node.sim("fault", "xid", "0", "95", "--gi", str(piece["gi"]), "--recovery", "reset")

    wait_leaving(ns, *members)
    with ending_pods(ns) as ended:
        replacements = wait_bound(ns, "team", 2)
    assert ended == {pod.name for pod in members} and replacements[0].offers() != [faulty]


def test_a_group_stays_until_all_of_it_can_leave(cluster, new_fake_node, ns):
    node = boot_polling(new_fake_node, "l4:2")
    group = {"gpucarve.io/group": "team"}
    members = deploy(ns, "team", {MEMORY: "4Gi"}, 2, annotations=group)
    protect(ns, "team", members, allowed=1)
    bare = placed(ns, {MEMORY: "4Gi"}, annotations=group)
    lost = card_of(bare)
    node.sim("fault", "lost", lost)

    wait_pod_event(members[0], "GPULost", "has a pod with no controller")
    assert not leaving(ns)
    end(ns, bare)
    wait_pod_event(members[0], "GPULost", "a disruption budget forbids that")
    assert not leaving(ns)

    for pod in members:
        make_ready(ns, pod, ready=False)
    ns.api.patch("poddisruptionbudgets", "team", {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}})
    wait_leaving(ns, *members)
    replacement = wait_for("a replacement", lambda: live_pods(ns, "team"))[0]["metadata"]["name"]
    wait_why(cluster, ns, replacement, "other", "its group is leaving its piece")
    end(ns, *members)
    assert card_of(wait_bound(ns, "team", 2)[0]) != lost


def test_a_group_gets_what_other_pods_leave_of_its_budget(new_fake_node, ns):
    node = boot_polling(new_fake_node, "l4:1")
    group = {"gpucarve.io/group": "team", "gpucarve.io/group-memory": "8Gi"}
    members = deploy(ns, "team", {MEMORY: "4Gi"}, 2, annotations=group)
    (single,) = deploy(ns, "single", {MEMORY: "4Gi"})
    for pod in (*members, single):
        make_ready(ns, pod)
    spec = {"minAvailable": 1, "selector": {}}
    ns.api.create("poddisruptionbudgets", {"metadata": {"name": "all"}, "spec": spec})
    wait_for(
        "it to count", lambda: ns.api.get("poddisruptionbudgets", "all")["status"]["disruptionsAllowed"] == 2
    )
    node.sim("fault", "lost", "0")

    wait_pod_event(members[0], "GPULost", "a disruption budget forbids that")
    wait_leaving(ns, single)


def test_no_budget_keeps_a_group_that_has_not_started(new_fake_node, ns):
    node = boot_polling(new_fake_node, "l4:1")
    members = deploy(ns, "team", {MEMORY: "4Gi"}, 2, annotations={"gpucarve.io/group": "team"})
    ns.api.create(
        "poddisruptionbudgets", {"metadata": {"name": "all"}, "spec": {"minAvailable": 1, "selector": {}}}
    )
    node.sim("fault", "lost", "0")
    wait_leaving(ns, *members)


def test_a_pod_that_kubernetes_maps_to_a_claim_is_evicted_too(controller, new_fake_node, ns):
    controller.stop()
    controller.start(f"--leave={GPU}")
    node = boot_polling(new_fake_node, "l4:2")
    deploy(ns, "web", {GPU: 1})
    pod = mapped_pod(ns, lambda: wait_bound(ns, "web")[0])
    assert "resourceClaims" not in pod.get()["spec"]
    node.sim("fault", "lost", card_of(pod))
    wait_leaving(ns, pod)


def test_a_daemon_that_is_down_and_a_fault_on_many_cards_evict_nobody(new_fake_node, ns):
    silent, broken = (boot_polling(new_fake_node, "l4:2") for _ in range(2))
    pods = deploy(ns, "web", {GPU: 1}, 4)
    silent.daemon.stop()
    for card in "01":
        broken.sim("fault", "lost", card)
    for pod in pods:
        if pod.wait_scheduled() == broken.name:
            wait_pod_event(pod, "GPULost", "more than a third of the cluster's cards have a fault")
    assert not leaving(ns)


def test_an_unknown_xid_evicts_only_once_the_driver_asks_for_a_reset(new_fake_node, ns):
    node = boot_polling(new_fake_node, "l4:1")
    (pod,) = deploy(ns, "web", {GPU: 1})
    node.sim("fault", "xid", "0", "250")
    wait_for("the card to close", lambda: "closed" in node.offers()["gpu-0"])
    holds("the pod stays", lambda: not leaving(ns), FAULT_SECONDS + 2)
    node.sim("fault", "xid", "0", "250", "--recovery", "reset")
    wait_leaving(ns, pod)


def test_the_chart_value_turns_it_off(controller, new_fake_node, ns):
    controller.stop()
    controller.start("--evict-on-fault=off")
    node = boot_polling(new_fake_node, "l4:1")
    deploy(ns, "web", {GPU: 1})
    node.sim("fault", "lost", "0")
    wait_for("the card to close", lambda: "closed" in node.offers()["gpu-0"])
    holds("the pod stays", lambda: not leaving(ns), FAULT_SECONDS + 2)
