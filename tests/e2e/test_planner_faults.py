"""The planner with a leader that dies, and with hand-written claims that race it.

GPUCARVE_SOAK_PODS is the length of the race, and GPUCARVE_SEED picks it.
"""

import itertools
import json
import os
import random

from .claims import create_claim, pod_using, request
from .harness import wait_for
from .kubelet import Claim, Kubelet

PODS = int(os.environ.get("GPUCARVE_SOAK_PODS", "60"))
SEED = os.environ.get("GPUCARVE_SEED", "1")
FRACTION = "gpucarve.io/fraction"

# The leader's writes for a pod: the method, the resource, and whether it is to the status.
CREATE_CLAIM = ("POST", "resourceclaims", False)
DELETE_CLAIM = ("DELETE", "resourceclaims", False)
NOMINATE = ("PATCH", "pods", True)
RAISE_EVENT = ("POST", "events", False)
LIFT_GATE = ("PATCH", "pods", False)


def exact_shares(nodes):
    return [name for node in nodes for name, offer in node.offers().items() if "order" in offer]


def assert_nothing_is_left(ns, nodes):
    ns.api.delete("pods", gracePeriodSeconds="0")
    wait_for("the claims to go with their pods", lambda: not ns.api.all("resourceclaims"))
    wait_for("the exact shares to be withdrawn", lambda: not exact_shares(nodes))


def test_a_leader_that_dies_at_any_write_strands_no_pod_and_leaks_nothing(leader, new_fake_node, ns):
    node = new_fake_node()
    node.boot("l4:1")
    ns.create(annotations={FRACTION: "0.4"}).wait_scheduled()

    def assert_runs_beside_the_first(pod):
        """In eighths, 60% would not fit there."""
        leader.replace()
        pod.wait_scheduled()
        assert pod.offers()[0].startswith("gpu-0-mps-600000ppm-")

    def remove(pod):
        claim = pod.claims()[0]["metadata"]["name"]
        ns.api.delete("pods", pod.name, gracePeriodSeconds="0")
        wait_for("its claim to go", lambda: not ns.api.find("resourceclaims", claim))

    for write, delivered in itertools.product(
        (CREATE_CLAIM, NOMINATE, RAISE_EVENT, LIFT_GATE), (False, True)
    ):
        leader.die_at(write, ns.name, delivered)
        pod = ns.create(annotations={FRACTION: "0.6"})
        assert_runs_beside_the_first(pod)
        remove(pod)

    # A pod that has waited gets a new claim in place of its first.
    holder = ns.create(annotations={FRACTION: "0.6"})
    for write in (RAISE_EVENT, DELETE_CLAIM, NOMINATE, CREATE_CLAIM):
        holder.wait_scheduled()
        pod = ns.create(annotations={FRACTION: "0.6"})
        pod.wait_unschedulable()
        leader.die_at(write, ns.name, delivered=True)
        remove(holder)
        assert_runs_beside_the_first(holder := pod)
    assert_nothing_is_left(ns, [node])


def test_a_pod_whose_gate_stays_gets_its_event_once(leader, new_fake_node, ns):
    """In a long queue, events that were sent again would take the place of the writes that end it."""
    new_fake_node().boot("l4:1")
    leader.proxy.rule = lambda call: 503 if call.method == "PATCH" and call.topic[1] != "status" else None
    pod = ns.create(annotations={FRACTION: "0.5"})

    wait_for("five tries at the gate", lambda: len(leader.proxy.seen(method="PATCH", status=503)) >= 5)
    assert len(leader.proxy.seen(method="POST", topic=("controller", "events"))) == 1
    leader.proxy.rule = lambda call: None
    pod.wait_scheduled()


def test_hand_written_claims_that_race_the_planner_get_no_piece_twice_and_strand_no_pod(new_fake_node, ns):
    rng = random.Random(SEED)
    nodes = {node.name: node for node in (new_fake_node(), new_fake_node())}
    for node in nodes.values():
        node.boot("l4:2,h100-80gb:1")
    kubelets = {name: Kubelet(node, ns) for name, node in nodes.items()}
    by_hand = ["a.sharing == 'mps'", "a.type == 'mig'", "a.type == 'gpu' && a.sharing == 'none'"]
    live, prepared, refused = {}, {}, []
    # That scheduler has a race which allocates a device twice. The node must refuse the second claim.
    has_race = json.loads(ns.api.request("GET", "/version"))["gitVersion"] == "v1.34.3"
    refusals_max = 1 + PODS // 500 if has_race else 0

    def create(number):
        if rng.random() < 0.3:
            create_claim(ns, f"hand-{number}", request("gpu", "gpucarve", rng.choice(by_hand)))
            return pod_using(ns, f"hand-{number}")
        if rng.random() < 0.2:
            return ns.create({"nvidia.com/gpu": rng.choice([1, 2])})
        return ns.create(annotations={FRACTION: f"{rng.randint(5, 70)}/100"})

    def prepare_those_bound():
        """A node daemon refuses a piece that overlaps another, or that it does not offer."""
        for name in live.keys() - prepared.keys():
            if node := live[name].get()["spec"].get("nodeName"):
                metadata = live[name].claims()[0]["metadata"]
                claim = Claim(ns.name, metadata["uid"], metadata["name"])
                if error := kubelets[node].prepare(claim):
                    refused.append(error)
                    assert "another claim still holds" in error, f"seed {SEED}"
                    assert len(refused) <= refusals_max, f"seed {SEED}"
                    delete(name, claim)
                else:
                    prepared[name] = (node, claim)
        return prepared

    def delete(name, claim):
        ns.api.delete("pods", live.pop(name).name, gracePeriodSeconds="0")
        if claim.name.startswith("hand-"):
            ns.api.delete("resourceclaims", claim.name)

    def end_one():
        name = rng.choice(sorted(wait_for("some pod to be bound", prepare_those_bound)))
        node, claim = prepared.pop(name)
        assert kubelets[node].unprepare(claim) == ""
        delete(name, claim)

    for number in range(PODS):
        pod = create(number)
        live[pod.name] = pod
        if len(live) == 14:
            for _ in range(rng.randint(1, 8)):
                end_one()
    while live:
        end_one()
    assert_nothing_is_left(ns, nodes.values())
    print(f"{PODS} pods, of which the nodes refused {len(refused)}: {refused}")
