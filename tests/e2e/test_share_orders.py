"""The node's side of exact shares. The tests write the orders that the planner would."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from .books import grants
from .claims import DRIVER, pod_using
from .hardware import can_allocate, cards, open_offers, policy, wait_untouched
from .harness import holds, wait_for
from .kubelet import Claim, Kubelet

CLASS = "ordered-shares"
ATTRIBUTES = f'device.attributes["{DRIVER}"]'
L4_MPS_MIB = 23034 - 470 - 256


@pytest.fixture(autouse=True)
def device_class(cluster):
    expression = f'device.driver == "{DRIVER}" && has({ATTRIBUTES}.order) && !has({ATTRIBUTES}.closed)'
    spec = {"selectors": [{"cel": {"expression": expression}}]}
    cluster.api.create("deviceclasses", {"metadata": {"name": CLASS}, "spec": spec})
    yield
    cluster.api.delete("deviceclasses", CLASS)


def node_label(node):
    value = 0xCBF29CE484222325
    for byte in node.name.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


def order(ns, node, name, plan=None):
    """A claim for the share of that name, which is also the claim's."""
    selector = {"cel": {"expression": f'{ATTRIBUTES}.order == "{name}"'}}
    metadata = {
        "name": name,
        "labels": {"gpucarve.io/share-order": node_label(node)},
        "annotations": {"gpucarve.io/plan": plan or json.dumps({"node": node.name, "devices": [name]})},
    }
    requests = [{"name": "gpu", "exactly": {"deviceClassName": CLASS, "selectors": [selector]}}]
    claim = ns.api.create(
        "resourceclaims", {"metadata": metadata, "spec": {"devices": {"requests": requests}}}
    )
    return Claim(ns.name, claim["metadata"]["uid"], name)


def ordered(node):
    return {name for name, offer in node.offers().items() if offer.get("order") == name}


def wait_ordered(node, *names):
    __tracebackhide__ = True
    wait_for(f"the exact shares to be {names}", lambda: ordered(node) == set(names))


def start_on_share(ns, node, name):
    order(ns, node, name)
    wait_for(name, lambda: name in ordered(node))
    return pod_using(ns, name)


def versions(node):
    return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in node.resource_slices()}


def generations(node):
    return {each["spec"]["pool"]["generation"] for each in node.resource_slices()}


def test_shares_that_add_up_to_a_card_run_on_it_within_their_limits(node, ns):
    node.boot("l4:2", options=["--collect-interval=1"])
    sizes = {"gpu-0-mps-400000ppm-a": 0.4, "gpu-0-mps-600000ppm-b": 0.6, "gpu-1-mps-50000ppm-c": 0.05}
    pods = [start_on_share(ns, node, name) for name in sizes]
    for pod in pods:
        pod.wait_running()
    sizes["gpu-1-mps-950000ppm-d"] = 0.95  # More than any eighth, under an MPS daemon that runs already.
    pods.append(start_on_share(ns, node, "gpu-1-mps-950000ppm-d").wait_running())
    extra = start_on_share(ns, node, "gpu-0-mps-20000ppm-e")

    for pod, (name, part) in zip(pods, sizes.items(), strict=True):
        mib = int(pod.env()["GPUCARVE_MEMORY_MIB"])
        assert mib == pytest.approx(L4_MPS_MIB * part, abs=2)
        assert pod.env()["GPUCARVE_DEVICES"] == cards(node)[int(name[4])]["uuid"]
        assert can_allocate(pod, mib - 600)
        assert not can_allocate(pod, mib + 1)
    assert "cannot allocate all claims" in extra.wait_unschedulable()

    ns.empty()
    wait_ordered(node)
    wait_untouched(node)


def test_an_order_rewrites_only_its_card_and_keeps_the_generation(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:1,l4:2")
    order(ns, node, "gpu-2-mps-300000ppm-a")
    wait_ordered(node, "gpu-2-mps-300000ppm-a")
    before, generation = versions(node), generations(node)

    ns.api.delete("resourceclaims", "gpu-2-mps-300000ppm-a")
    order(ns, node, "gpu-2-mps-500000ppm-b")
    wait_ordered(node, "gpu-2-mps-500000ppm-b")
    assert len(versions(node).items() - before.items()) == 1
    assert generations(node) == generation
    assert node.offers()["gpu-2-mps-500000ppm-b"]["fitsUpToPPM"] == 500000


def test_a_share_in_use_outlasts_a_restart_and_an_unused_one_does_not(new_fake_node, ns):
    node = new_fake_node()
    node.boot("l4:1")
    allocated, granted, unused = (f"gpu-0-mps-300000ppm-{each}" for each in "abc")
    start_on_share(ns, node, allocated).wait_scheduled()
    order(ns, node, granted)
    order(ns, node, unused)
    wait_ordered(node, allocated, granted, unused)
    kubelet = Kubelet(node, ns)
    assert kubelet.prepare(kubelet.allocate(granted)) == ""

    node.daemon.kill()
    ns.api.patch("resourceclaims", allocated, {"metadata": {"annotations": None}})
    ns.api.delete("resourceclaims", granted)
    ns.api.delete("resourceclaims", unused)
    node.daemon.start(wait=False)

    def settled():
        names = ordered(node)
        assert names >= {allocated, granted}
        return unused not in names

    wait_for("the unused share to go", settled, poll=0.002)


def test_a_lost_grant_is_rebuilt_even_if_its_claim_is_no_longer_an_order(node, ns):
    node.boot("l4:1")
    name = "gpu-0-mps-700000ppm-a"
    pod = start_on_share(ns, node, name).wait_running()
    ledger = grants(node)
    node.daemon.stop()
    ns.api.patch("resourceclaims", name, {"metadata": {"labels": None}})
    for file in [*node.run_dir.glob("grants/*.json"), *node.run_dir.glob("cards/*.json")]:
        file.unlink()
    node.daemon.start()

    wait_for("the grant", lambda: grants(node) == ledger)
    assert name in open_offers(node)
    assert can_allocate(pod, 1024)


def test_an_exact_share_closes_with_its_card_and_holds_back_a_new_policy(new_fake_node, ns):
    node = new_fake_node()
    node.boot("l4:1")
    name = "gpu-0-mps-400000ppm-a"
    claim = order(ns, node, name)
    wait_ordered(node, name)
    pod_using(ns, name).wait_scheduled()
    kubelet = Kubelet(node, ns)
    assert kubelet.prepare(claim) == ""

    node.write_policy(policy({"timeSlicing": {"replicas": 2}}))
    wait_for("the card to close", lambda: not open_offers(node))
    holds("the share stays", lambda: ordered(node) == {name}, 0.3)
    assert kubelet.unprepare(claim) == ""
    wait_for("the new policy", lambda: "gpu-0-ts-1of2-0" in open_offers(node))
    assert not ordered(node)


def test_junk_and_too_many_orders_do_not_keep_out_another_tenant(new_fake_node, ns, new_namespace):
    node = new_fake_node()
    node.boot("l4:1,h100-80gb:1")
    standing = set(node.offers())
    names = [
        "gpu-0",
        "gpu-0-mps-1ppm-a",
        "gpu-0-mps-1000000ppm-a",
        "gpu-0-mps-500000ppm-A",
        7,
        None,
        "x" * 999,
    ]
    names += ["gpu-1-mps-500000ppm-a", "gpu-9-mps-500000ppm-a"]
    plans = ["{", "[]", '{"devices": 1}', json.dumps({"node": node.name, "devices": names})]
    plans.append(json.dumps({"node": "another", "devices": ["gpu-0-mps-500000ppm-a"]}))
    for number, plan in enumerate(plans):
        order(ns, node, f"junk-{number}", plan)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: order(ns, node, f"gpu-0-mps-20000ppm-{number}"), range(45)))
    order(new_namespace(), node, "gpu-0-mps-400000ppm-other")

    wait_for("the other tenant's share", lambda: "gpu-0-mps-400000ppm-other" in ordered(node))
    added = set(node.offers()) - standing - {"gpu-0-mps-400000ppm-other"}
    assert [name.rpartition("-")[0] for name in added] == ["gpu-0-mps-20000ppm"] * 30
