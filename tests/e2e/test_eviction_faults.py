"""Making room with a leader that dies, a pod that goes, a victim that stays and a budget that refuses."""

import itertools
import os

import pytest

from .evictions import (
    GPU,
    MEMORY,
    MOVABLE,
    assert_evicts_nobody,
    assert_prepares,
    deploy,
    end,
    ending_pods,
    free,
    leaving,
    live_pods,
    placed,
    protect,
    reservations,
    scattered,
    wait_bound,
    wait_leaving,
    wait_open,
    with_cpu,
)
from .hardware import wait_pod_event
from .harness import wait_for

EVERY_CASE = os.environ.get("GPUCARVE_CRASHES") == "all"


def clear(ns):
    ns.api.delete("replicasets")
    wait_for("the pods to go", lambda: ns.api.delete("pods", gracePeriodSeconds="0") or not ns.pods())
    wait_for("the claims to go", lambda: not ns.api.all("resourceclaims"))


def preemption(ns):
    """Each scene gives the pods that must go, and a function that makes the waiting pod."""
    victims = [placed(ns, containers=with_cpu("20", {GPU: 1}), priorityClassName="low") for _ in range(2)]
    return victims, lambda: ns.create(containers=with_cpu("50", {GPU: 2}), priorityClassName="high")


def move(ns):
    return scattered(ns, "web", annotations=MOVABLE), lambda: ns.create({GPU: 1})


@pytest.mark.parametrize("scene", [preemption, move])
def test_a_leader_that_dies_at_any_write_evicts_nobody_in_vain(leader, boot_node, ns, scene):
    """It dies at its first write of the scene, then at its second, and so on until it lives to the end.
    `make test` tries every third."""
    node = boot_node("h100-80gb:2")
    every = itertools.product(range(1, 100), (False, True))
    for nth, delivered in every if EVERY_CASE else ((nth, nth % 2) for nth in range(1, 100, 3)):
        doomed, create = scene(ns)
        leader.die_at_nth_write(nth, delivered)
        waiting = create()

        def is_over(waiting=waiting):
            if leader.died:
                leader.replace()
            is_bound = all("nodeName" in pod["spec"] for pod in [waiting.get(), *live_pods(ns, "web")])
            return is_bound and not reservations(node)

        lives = leader.lives
        with ending_pods(ns) as ended:
            wait_for(f"the end, after a death at write {nth}", is_over)
        assert ended == {pod.name for pod in doomed}
        pieces = [offer for pod in ns.pods() for offer in pod.offers()]
        assert len(pieces) == len(set(pieces)) == (3 if scene is move else 2)
        assert scene is preemption or waiting.offers()[0] not in {
            offer[:5] for offer in pieces if "mig" in offer
        }
        if leader.spare():
            leader.replace()
        clear(ns)
        if leader.lives == lives:
            assert nth > 8
            break


def test_a_node_reopens_by_itself_when_no_leader_renews_its_reservation(controller, boot_node, ns):
    controller.stop()
    controller.start("--eviction-timeout=4s")
    node = boot_node("l4:2")
    victims, create = preemption(ns)
    urgent = create()
    wait_leaving(ns, *victims)
    assert node.get()["spec"]["taints"]
    controller.stop()

    wait_for("the cards to open", lambda: all("closed" not in offer for offer in node.offers().values()))
    wait_for("the taint to go", lambda: not node.get()["spec"].get("taints"))
    controller.start()
    end(ns, *victims)
    urgent.wait_scheduled()
    wait_open(node)


def test_a_waiting_pod_that_is_deleted_halfway_leaves_nothing_closed(leader, boot_node, ns):
    node = boot_node("l4:2")
    victims, create = preemption(ns)
    leader.proxy.rule = lambda call: 503 if call.method == "DELETE" and victims[1].name in call.path else None
    urgent = create()
    wait_leaving(ns, victims[0])
    end(ns, urgent)

    wait_open(node)
    leader.proxy.rule = lambda call: None
    free(ns, victims[0])
    assert_prepares(node, ns, placed(ns, {GPU: 1}), victims[1])
    assert not leaving(ns)


def test_a_victim_that_never_ends_costs_no_other_victim(release, controller, boot_node, ns):
    controller.stop()
    controller.start("--eviction-timeout=5s")
    node = boot_node("l4:2")
    stuck = placed(ns, {GPU: 1}, priorityClassName="low", terminationGracePeriodSeconds=1)
    placed(ns, {GPU: 1}, priorityClassName="mid")
    urgent = ns.create({GPU: 1}, priorityClassName="high")

    wait_pod_event(urgent, "NoRoomMade", "has not ended after its grace period")
    wait_open(node)
    second = ns.create({GPU: 1}, priorityClassName="high")
    assert_evicts_nobody(release, ns, second, but=[stuck])
    end(ns, second, stuck)
    urgent.wait_scheduled()


def test_a_budget_that_refuses_the_second_move_ends_the_plan_and_the_first_pod_has_its_place(
    leader, boot_node, ns
):
    node = boot_node("h100-80gb:2")
    pods = {name: deploy(ns, name, {MEMORY: "20Gi"}, annotations=MOVABLE)[0] for name in "ab"}
    filler = placed(ns, {MEMORY: "40Gi"})
    placed(ns, {MEMORY: "20Gi"}, name="anchor")
    free(ns, filler)
    evictions = []

    def tighten_before_the_second(call):
        if call.path.endswith("/eviction"):
            evictions.append(call.path.split("/")[-2])
            if len(evictions) == 2:
                protect(ns, evictions[1][0], [ns.pod(evictions[1])], allowed=0)

    leader.proxy.rule = tighten_before_the_second
    large = ns.create({GPU: 1})
    wait_pod_event(large, "NoRoomMade", "Kubernetes has refused to evict a pod")
    (replacement,) = wait_bound(ns, evictions[0][0])
    wait_open(node)
    assert leaving(ns) == {evictions[0]} and set(evictions) == {pod.name for pod in pods.values()}
    assert_prepares(node, ns, replacement, ns.pod("anchor"), *pods.values())
