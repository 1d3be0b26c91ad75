"""The main job: a pod asks for memory, and gets MIG slices that are cut for it."""

import json

import pytest

from .extended_resources import mapped_pod
from .hardware import (
    GPU,
    MEMORY,
    can_allocate,
    cards,
    delete_all,
    device_of,
    layouts,
    open_offers,
    policy,
    reachable,
    run_worker,
    slice_uuids,
    wait_event,
    wait_pod_event,
    wait_untouched,
)
from .harness import REDHAT_PROBE_IMAGE, container, holds, pod_template, wait_for

EIGHT_SLICES = {GPU: 8, MEMORY: "40Gi"}


def test_two_pods_get_a_slice_of_each_of_eight_cards_and_a_third_waits(node, ns):
    node.boot("h100-80gb:8")
    assert not slice_uuids(node)

    first, second = ns.run(EIGHT_SLICES), ns.run(EIGHT_SLICES)
    assert layouts(node) == [["3g.40gb", "4g.40gb"]] * 8
    held = []
    for pod in (first, second):
        devices = reachable(pod)
        held.append({device["uuid"] for device in devices})
        assert len({device["card"] for device in devices}) == 8
        assert set(pod.env()["GPUCARVE_DEVICES"].split(",")) == held[-1]
    assert held[0] | held[1] == slice_uuids(node)

    third = ns.create(EIGHT_SLICES)
    third.wait_unschedulable()
    first.delete()
    assert len({device["card"] for device in reachable(third.wait_running())}) == 8

    delete_all(second, third)
    wait_untouched(node)


def test_a_size_gets_the_smallest_piece_that_fits(node, ns):
    node.boot("h100-80gb:3")
    expected = {"5Gi": 9984, "10Gi": 9984, "40Gi": 40448, "41Gi": 81079, "80Gi": 81079}
    pods = {}
    for size in expected:
        pods[size] = ns.create({MEMORY: size})
        pods[size].wait_scheduled()

    for size, mib in expected.items():
        env = pods[size].wait_running().env()
        assert int(env["GPUCARVE_MEMORY_MIB"]) == mib
        assert device_of(pods[size])["memory_mib"] == (
            81559 if mib == 81079 else mib
        )  # with the driver's part
        assert env["GPUCARVE_ISOLATION"] == ("card" if mib == 81079 else "mig")
    assert layouts(node) == [["1g.10gb", "1g.10gb", "4g.40gb"], [], []]
    assert can_allocate(pods["5Gi"], 9500)
    assert not can_allocate(pods["5Gi"], 9985)
    assert "9984Mi usable" in wait_pod_event(pods["5Gi"], "GPUPrepared")


def test_seven_small_pods_fill_one_card(node, ns):
    node.boot("h100-80gb:8")
    ns.run_many(7, {MEMORY: "10Gi"})
    assert layouts(node) == [["1g.10gb"] * 7] + [[]] * 7


def test_a_slice_comes_and_goes_beside_a_neighbour_and_then_the_card_is_whole_again(node, ns):
    node.boot("h100-80gb:1")
    neighbour = run_worker(ns, {MEMORY: "10Gi"})
    uuid = device_of(neighbour)["uuid"]
    whole = ns.create({GPU: 1})

    visitor = ns.run({MEMORY: "40Gi"})
    assert slice_uuids(node) == {uuid, device_of(visitor)["uuid"]}
    visitor.delete()
    assert slice_uuids(node) == {uuid}
    assert (neighbour.phase, device_of(neighbour)["uuid"]) == ("Running", uuid)
    whole.wait_unschedulable()

    neighbour.delete()
    (card,) = cards(node)
    assert device_of(whole.wait_running())["uuid"] == card["uuid"]
    assert not cards(node)[0]["mig"]


def test_a_container_reaches_its_own_slices_and_no_others(node, ns):
    node.sim("create", "--gpus", "h100-80gb:2", "--minors", "reversed")
    node.start()
    pod = ns.run(
        initContainers=[
            container({MEMORY: "5Gi"}, name="init", command=["cuda-probe"]),
            container({MEMORY: "20Gi"}, name="sidecar", restartPolicy="Always"),
        ],
        containers=[
            container({MEMORY: "10Gi"}, name="debian"),
            container({MEMORY: "10Gi"}, name="redhat", image=REDHAT_PROBE_IMAGE),
            container(name="none"),
        ],
    )
    own = {name: device_of(pod, name)["uuid"] for name in ("sidecar", "debian", "redhat")}
    assert sorted(own.values()) == sorted(slice_uuids(node))
    assert json.loads(pod.log("init"))["devices"][0]["uuid"] in own.values()

    asking = ("env", f"CUDA_VISIBLE_DEVICES={own['redhat']}", "cuda-probe")
    assert json.loads(pod.exec(*asking, container="debian", check=False).stdout)["devices"] == []
    for name in ("debian", "redhat"):
        assert all(json.loads(pod.exec("cuda-probe", "libraries", container=name).stdout).values())
        assert "LD_LIBRARY_PATH" not in pod.env(name)

    for other, name in ((pod, "none"), (ns.run(), "")):
        assert "nvidia" not in other.exec("ls", "/dev", container=name).stdout
        assert reachable(other, name) == []


def test_deployments_and_jobs_get_slices(node, ns):
    node.boot("h100-80gb:1")
    template = pod_template({MEMORY: "10Gi"}, labels={"app": "a"})
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "a"}}, "template": template}
    ns.api.create("deployments", {"metadata": {"name": "a"}, "spec": spec})
    task = container({MEMORY: "40Gi"}, command=["cuda-probe", "alloc", "39000"])
    spec = {"backoffLimit": 0, "template": pod_template(containers=[task], restartPolicy="Never")}
    ns.api.create("jobs", {"metadata": {"name": "b"}, "spec": spec})

    wait_for("the job to succeed", lambda: ns.api.get("jobs", "b")["status"].get("succeeded"))
    wait_for("its slice to go", lambda: layouts(node) == [["1g.10gb", "1g.10gb"]])


def test_a100s_with_mig_off_are_given_whole(node, ns):
    node.boot("a100-80gb:8")
    assert [device["uuid"] for device in reachable(ns.run(EIGHT_SLICES))] == [c["uuid"] for c in cards(node)]
    assert not any(card["mig"] or card["mig_pending"] for card in cards(node))


def test_a100s_with_mig_on_give_slices_and_stand_in_for_whole_cards(node, ns):
    node.sim("create", "--gpus", "a100-80gb:8", "--mig", "on", "--vm", "passthrough")
    node.sim("fault", "log")
    node.start()
    pod = ns.run(EIGHT_SLICES)
    assert layouts(node) == [["3g.40gb"]] * 8
    pod.delete()

    pods = [ns.create({MEMORY: "80Gi"}), ns.create({GPU: 1})]
    assert [device_of(pod.wait_running())["memory_mib"] for pod in pods] == [80896, 80896]
    node.daemon.restart()
    delete_all(*pods)
    wait_untouched(node)
    assert "nvmlDeviceSetMigMode" not in node.sim("fault", "calls").stdout


def test_with_allow_reset_an_idle_a100_serves_slices_and_then_the_whole_card(node, ns):
    node.boot("a100-80gb:1", policy=policy({"allowReset": True}))
    wait_for("slices to be offered", lambda: "gpu-0-mig-1g10gb-19-0" in open_offers(node))
    pod = ns.run({MEMORY: "10Gi"})
    assert layouts(node) == [["1g.10gb"]]
    pod.delete()
    assert device_of(ns.run({GPU: 1}))["uuid"] == cards(node)[0]["uuid"]


@pytest.mark.parametrize("quirks", [(), ("--quirk", "reset-not-supported")])
def test_an_a100_whose_reset_is_refused_stays_usable_as_it_was(node, ns, quirks):
    node.sim("create", "--gpus", "a100-80gb:1", "--vm", "passthrough", *quirks)
    node.write_policy(policy({"allowReset": True}))
    node.start()
    assert "keeps its MIG mode" in wait_event(node, "ResetRefused")
    assert ns.run({MEMORY: "10Gi"}).env()["GPUCARVE_ISOLATION"] == "mps"
    assert not cards(node)[0]["mig_pending"]

    node.sim("fault", "log")
    node.daemon.restart()
    holds("no reset is tried again", lambda: "SetMigMode" not in node.sim("fault", "calls").stdout)


def test_a_driver_that_hides_profiles_while_mig_is_off_still_gives_slices(node, ns):
    node.boot("h100-80gb:1", driver="535.104.05")
    wait_for("slices to be offered", lambda: "gpu-0-mig-1g10gb-19-0" in open_offers(node))
    ns.run({GPU: 1}).delete()
    node.daemon.restart()
    assert device_of(ns.run({MEMORY: "10Gi"}))["memory_mib"] == 9984


def test_the_api_server_accepts_the_offers_of_every_model(new_fake_node):
    expected = {
        "a30:4": "gpu-3-mig-2g12gb-me-6-2",
        "rtx-pro-6000-blackwell:8": "gpu-7-mig-1g24gb-meall-65-9",
        "l4:8": "gpu-7-mps-7of8-0",
        "h100-80gb:16": "gpu-15-mig-7g80gb-0-0",
        "a100-40gb,h100-nvl,h200,b200,t4,l40s,rtx-2080,rtx-3090,titan-rtx,dgx-display,gb10": "gpu-10",
    }
    nodes = {gpus: new_fake_node() for gpus in expected}
    for gpus, each in nodes.items():
        each.boot(gpus, mig=True, wait=False)
    for gpus, each in nodes.items():
        each.daemon.wait_ready()
        assert expected[gpus] in open_offers(each)
        assert "cannot publish" not in each.daemon.log()


def test_a_restart_of_the_node_daemon_disturbs_no_pod(node, ns):
    node.boot("h100-80gb:2")
    pods = [run_worker(ns, {MEMORY: "20Gi"}), run_worker(ns, {GPU: 1})]
    before = cards(node)

    node.daemon.restart()
    node.daemon.kill()
    node.daemon.start()
    later = ns.run({MEMORY: "10Gi"})
    later.delete()

    assert cards(node) == before
    assert [pod.phase for pod in pods] == ["Running", "Running"]
    delete_all(*pods)
    wait_untouched(node)


def test_resource_slices_come_back_after_a_deletion_and_a_kubelet_restart(cluster, node, ns):
    node.boot("h100-80gb:2")
    offers = node.offers()
    cluster.api.delete("resourceslices", fieldSelector=f"spec.nodeName={node.name}")
    wait_for("the offers to come back", lambda: node.offers() == offers)

    first = run_worker(ns, {MEMORY: "10Gi"})
    cluster.restart("kubelet")
    wait_for("a second registration", lambda: node.daemon.log().count("registered with the kubelet") > 1)
    second = ns.run({MEMORY: "10Gi"})
    assert first.phase == "Running"
    delete_all(first, second)
    wait_untouched(node)


@pytest.mark.gates(DRAPartitionableDevices=False, DRAExtendedResource=False)
def test_without_shared_counters_nothing_is_booked_twice(node, ns):
    node.boot("h100-80gb:2,l4:1", policy=policy({"match": {"index": [1]}, "mig": {"3g.40gb": 2}}))
    assert "DRAPartitionableDevices" in wait_event(node, "NoSharedCounters")
    assert "no slices are cut on demand" in node.daemon.log()
    assert "turn the gate on" in node.daemon.log()
    wait_for("the fixed slices", lambda: len(open_offers(node)) == 4)

    pods = [ns.run({GPU: 1}), *ns.run_many(3, {MEMORY: "10Gi"})]
    assert len({device_of(pod)["uuid"] for pod in pods}) == 4
    ns.create({MEMORY: "1Gi"}).wait_unschedulable()


def test_kubernetes_own_mapping_serves_a_plain_limit_that_the_webhook_leaves(controller, node, ns):
    controller.stop()
    controller.start(f"--leave={GPU}")
    node.boot("h100-80gb:2")
    sliced = ns.run({MEMORY: "10Gi"})
    wait_for("the limit to be left", lambda: is_left(ns))

    plain = mapped_pod(ns, lambda: ns.create({GPU: 1})).wait_running()
    assert "extendedResourceClaimStatus" in plain.get()["status"]
    assert device_of(plain)["uuid"] == cards(node)[1]["uuid"] != device_of(sliced)["card"]


def is_left(ns):
    return "resourceClaims" not in ns.api.create("pods", ns.manifest({GPU: 1}), dryRun="All")["spec"]


def test_a_mig_mode_that_will_not_change_is_reported_worked_around_and_tried_again(node, ns):
    node.boot("h100-80gb:1", options=["--fault-hold=1"])
    node.sim("fault", "error", "nvmlDeviceSetMigMode", "IN_USE")
    first = ns.create({MEMORY: "10Gi"})
    assert "cannot enter MIG mode" in wait_pod_event(first, "OfferGone")
    assert "keeps its MIG mode" in wait_event(node, "ResetRefused")
    node.sim("fault", "clear")
    first.delete()

    wait_for("another try", lambda: cards(node)[0]["mig"] and "gpu-0-mig-1g10gb-19-0" in open_offers(node))
    node.sim("fault", "error", "nvmlDeviceSetMigMode", "IN_USE")
    whole = ns.run({GPU: 1})
    assert "stands in" in wait_pod_event(whole, "SliceForCard")
    assert layouts(node) == [["7g.80gb"]]
