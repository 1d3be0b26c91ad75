"""A policy that changes under a running node, and mig-parted's label."""

import json

from .hardware import (
    GPU,
    MEMORY,
    cards,
    device_of,
    layouts,
    open_offers,
    policy,
    run_worker,
    slice_uuids,
    wait_event,
    wait_pod_event,
    wait_untouched,
)
from .harness import holds, pod_template, wait_for
from .tool import gpucarve

TIME_SLICED = policy({"timeSlicing": {"replicas": 2}})
POLICY_LABEL = "nvidia.com/device-plugin.config"
MIG_LABEL = "nvidia.com/mig.config"


def time_sliced(node):
    return {name[:5] for name in open_offers(node) if "-ts-" in name}


def test_a_change_reaches_free_cards_at_once_and_a_busy_one_although_pods_keep_arriving(node, ns):
    node.boot("h100-80gb:2")
    busy = run_worker(ns, {MEMORY: "10Gi"})
    node.write_policy(TIME_SLICED)
    wait_for("the free card to change", lambda: time_sliced(node) == {"gpu-1"})
    wait_for("the busy one to close", lambda: not any(name.startswith("gpu-0") for name in open_offers(node)))

    arrivals = [ns.create({MEMORY: "10Gi"}) for _ in range(3)]
    for pod in arrivals:
        pod.wait_unschedulable()
    assert busy.phase == "Running"
    busy.delete()

    wait_for("the busy card to change", lambda: time_sliced(node) == {"gpu-0", "gpu-1"})
    assert [pod.offers() for pod in arrivals] == [[]] * 3
    wait_for("the card to leave MIG mode", lambda: not cards(node)[0]["mig"])


def test_a_bad_file_leaves_the_last_good_policy_in_force_through_a_restart(new_fake_node):
    node = new_fake_node()
    node.boot("t4:1", policy=TIME_SLICED)
    offers = node.offers()
    node.write_policy("version: gpucarve.io/v1\ncards:\n- timeSlicing: {replica: 4}\n")
    message = wait_event(node, "PolicyInvalid")
    assert "policy.yaml:3" in message
    assert '"replicas"' in message

    node.daemon.restart()
    holds("the offers stay", lambda: node.offers() == offers)

    node.write_policy(policy({"match": {"product": "H100"}, "exclude": True}))
    assert "matches no card" in wait_event(node, "PolicyWarning")
    wait_for("the corrected policy", lambda: "gpu-0" in open_offers(node))


def test_a_label_picks_the_policy_of_each_node(new_fake_node):
    plain, picked = new_fake_node(), new_fake_node()
    for node in (plain, picked):
        node.write_policy(TIME_SLICED, "shared")
        node.boot("t4:1")
    picked.set_labels({POLICY_LABEL: "shared"})
    wait_for("the label's policy", lambda: time_sliced(picked))
    assert not time_sliced(plain)

    picked.set_labels({POLICY_LABEL: "missing"})
    assert "missing" in wait_event(picked, "PolicyInvalid")
    assert time_sliced(picked)
    picked.set_labels({POLICY_LABEL: None})
    wait_for("the default policy", lambda: open_offers(picked) == open_offers(plain))


def test_an_excluded_card_is_not_offered_counted_or_touched(new_fake_node):
    node = new_fake_node()
    node.install_driver("h100-80gb:2", mig=True)
    node.smi("mig", "-i", "1", "-cgi", "3g.40gb", "-C")
    before = cards(node)[1]
    node.write_policy(policy({"match": {"uuid": [before["uuid"]]}, "exclude": True}, {"mig": {"2g.20gb": 3}}))
    node.start()
    wait_for("the other card's layout", lambda: len(open_offers(node)) == 3)
    assert cards(node)[1] == before
    assert before["uuid"] not in json.dumps(node.resource_slices())


def test_a_card_that_was_cut_on_demand_is_not_stranded_by_a_policy_that_keeps_layouts(node, ns):
    node.boot("h100-80gb:1")
    pod = ns.run({MEMORY: "10Gi"})
    node.write_policy("version: v1\nflags: {migStrategy: mixed}\n")
    wait_for("the card to close", lambda: not open_offers(node))
    pod.delete()
    wait_for("the whole card", lambda: open_offers(node) == {"gpu-0"})
    wait_untouched(node)


def test_a_pod_whose_offer_has_gone_is_told_and_replaced(cluster, node, ns):
    node.boot("l4:2")
    cluster.stop("kubelet")
    template = pod_template({GPU: 1}, labels={"app": "a"})
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    ns.api.create("replicasets", {"metadata": {"name": "a"}, "spec": spec})
    (late,) = wait_for("its pod", ns.pods)
    late.wait_scheduled()
    (offer,) = late.offers()

    node.write_policy(policy({"match": {"index": [int(offer[-1])]}, "exclude": True}))
    wait_for("the offer to go", lambda: offer not in node.offers())
    cluster.start("kubelet")
    assert f"no longer offers {offer}" in wait_pod_event(late, "OfferGone")
    late.wait_gone()
    assert (
        f"no longer offers {offer}" in gpucarve(cluster, "why", late.name, "-n", ns.name, check=False).stderr
    )
    (replacement,) = wait_for("another pod", ns.pods)
    assert replacement.wait_running().offers() != [offer]


LAYOUTS = """version: v1
mig-configs:
  halves:
  - {devices: [0], mig-enabled: true, mig-devices: {3g.40gb: 2}}
  mixed:
  - {devices: [0], mig-enabled: true, mig-devices: {3g.40gb: 1, 1g.10gb: 3}}
"""


def boot_with_layouts(node, gpus):
    node.boot(gpus, options=[f"--mig-config={node.write_file('layouts.yaml', LAYOUTS)}"])


def wait_state(node, state):
    wait_for(f"the state {state}", lambda: node.labels().get(f"{MIG_LABEL}.state") == state)


def test_the_mig_config_label_changes_only_the_slices_that_differ(node, ns):
    boot_with_layouts(node, "h100-80gb:2")
    node.set_labels({MIG_LABEL: "halves"})
    wait_state(node, "success")
    assert layouts(node) == [["3g.40gb"] * 2, []]
    assert "gpu-1" in open_offers(node)

    on_first = {"annotations": {"gpucarve.io/uuid": cards(node)[0]["uuid"]}}
    pods = [run_worker(ns, {"nvidia.com/mig-3g.40gb": 1}, **on_first) for _ in range(2)]
    node.set_labels({MIG_LABEL: "mixed"})
    wait_state(node, "pending")
    (leaving,) = wait_for(
        "a slice to close", lambda: [pod for pod in pods if "closed" in node.offers()[pod.offers()[0]]]
    )
    (staying,) = set(pods) - {leaving}
    uuid = device_of(staying)["uuid"]
    leaving.delete()

    wait_state(node, "success")
    assert layouts(node)[0] == ["1g.10gb"] * 3 + ["3g.40gb"]
    assert uuid in slice_uuids(node)
    assert staying.phase == "Running"

    staying.delete()
    node.set_labels({MIG_LABEL: "all-disabled"})
    wait_for("MIG mode to go off", lambda: not cards(node)[0]["mig"])


def test_a_layout_that_cannot_be_made_is_rolled_back(new_fake_node):
    node = new_fake_node()
    boot_with_layouts(node, "h100-80gb:1")
    node.set_labels({MIG_LABEL: "halves"})
    wait_state(node, "success")
    wait_for("its offers", lambda: len(open_offers(node)) == 2)
    offers = open_offers(node)

    node.sim("fault", "error", "nvmlGpuInstanceCreateComputeInstance", "UNKNOWN", "--times", "12")
    node.set_labels({MIG_LABEL: "mixed"})
    assert "put back" in wait_event(node, "MigConfigFailed")
    wait_state(node, "failed")
    wait_for("the earlier layout", lambda: open_offers(node) == offers and layouts(node) == [["3g.40gb"] * 2])

    node.set_labels({MIG_LABEL: "halfs"})
    assert "halves" in wait_event(node, "MigConfigInvalid")
    node.sim("fault", "clear")
    node.set_labels({MIG_LABEL: "all-2g.20gb"})
    wait_state(node, "success")
    assert layouts(node) == [["2g.20gb"] * 3]


def test_a_label_that_cannot_be_met_costs_a_new_node_no_card(new_fake_node):
    node = new_fake_node()
    node.set_labels({MIG_LABEL: "custom"})
    node.boot("h100-80gb:1,l4:1")
    wait_state(node, "failed")
    assert {"gpu-0", "gpu-1"} < open_offers(node)
    node.set_labels({MIG_LABEL: None})
    wait_state(node, None)

    node.reboot()
    node.sim("fault", "error", "nvmlDeviceCreateGpuInstance*", "UNKNOWN")
    node.set_labels({MIG_LABEL: "all-3g.40gb"})
    node.start()
    wait_event(node, "MigConfigFailed")
    wait_for("the whole card", lambda: "gpu-0" in open_offers(node))


def test_a_policy_with_many_rules_for_other_nodes_raises_one_event(new_fake_node):
    node = new_fake_node()
    rules = (
        f"- match: {{uuid: [GPU-{n:08x}-0000-0000-0000-000000000000]}}\n  exclude: true\n"
        for n in range(1000)
    )
    node.boot("l4:1", policy="version: gpucarve.io/v1\ncards:\n" + "".join(rules))
    wait_event(node, "PolicyWarning")
    holds("it is the only one", lambda: [e["reason"] for e in node.events()].count("PolicyWarning") == 1)

    message = wait_event(node, "PolicyWarning")
    assert "and 997 more" in message
    assert len(message) < 1024
    assert node.daemon.log().count("matches no card") >= 1000
