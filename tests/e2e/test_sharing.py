"""MPS and time-slicing, card by card, beside whole cards and slices."""

import json
import os
import signal
from collections import Counter

import pytest

from .hardware import (
    GPU,
    MEMORY,
    can_allocate,
    cards,
    delete_all,
    device_of,
    layouts,
    machine,
    open_offers,
    policy,
    reachable,
    run_worker,
    wait_untouched,
)
from .harness import ApiError, container, wait_for

SHARED = "nvidia.com/gpu.shared"


def card_rule(index, **rule):
    return {"match": {"index": [index]}, **rule}


def single_units(node):
    """How many cards, slices or single shares are open under each resource name."""
    offers = [offer for offer in node.offers().values() if "closed" not in offer]
    return Counter(o["resourceName"] for o in offers if "resourceName" in o and o.get("shares", 1) == 1)


def test_one_node_runs_every_kind_of_piece_at_once(node, ns):
    rules = [
        card_rule(0, mig="off", mps="off", resourceName="nvidia.com/dedicated"),
        card_rule(2, mps={"sizes": ["2Gi", "6Gi", "12Gi"]}),
        card_rule(3, timeSlicing={"replicas": 4, "interval": "long"}),
        card_rule(4, mig={"3g.40gb": 2}, mps={"replicas": 2}),
    ]
    node.boot("h100-80gb:2,l40s:1,t4:1,h100-80gb:1", policy=policy(*rules))
    uuids = [card["uuid"] for card in cards(node)]

    def on(index, limits):
        return ns.create(limits, annotations={"gpucarve.io/uuid": uuids[index]})

    wanted = [
        (ns.create({"nvidia.com/dedicated": 1}), 0, "card", 81559 - 480),
        (on(1, {MEMORY: "10Gi"}), 1, "mig", 9984),
        (on(1, {MEMORY: "40Gi"}), 1, "mig", 40448),
        *((on(2, {MEMORY: f"{gib}Gi"}), 2, "mps", gib * 1024) for gib in (2, 6, 12)),
        *((ns.create({SHARED: 1}), 3, "time-slicing", 15360 - 448) for _ in range(2)),
        *((ns.create({"nvidia.com/mig-3g.40gb.shared": 1}), 4, "mps", 20096) for _ in range(2)),
    ]
    for pod, index, isolation, mib in wanted:
        env, device = pod.wait_running().env(), device_of(pod)
        assert (device["card"], env["GPUCARVE_DEVICES"]) == (uuids[index], device["uuid"])
        assert (env["GPUCARVE_ISOLATION"], int(env["GPUCARVE_MEMORY_MIB"])) == (isolation, mib)
        assert device["mps"] == (isolation == "mps")
        assert can_allocate(pod, mib - 200)
        assert not can_allocate(pod, mib + 1)
    assert [card["timeslice"] for card in cards(node)] == ["default"] * 3 + ["long", "default"]

    delete_all(*(pod for pod, *_ in wanted))
    assert layouts(node) == [[]] * 4 + [["3g.40gb"] * 2]
    assert {(c["compute_mode"], c["timeslice"], len(c["clients"])) for c in cards(node)} == {
        ("DEFAULT", "default", 0)
    }


def test_pods_of_different_users_share_a_card_until_it_is_claimed_whole(node, ns, new_namespace):
    node.boot("l40s:1")
    small = run_worker(ns, {MEMORY: "4Gi"}, 4000, securityContext={"runAsUser": 1000})
    large = run_worker(new_namespace(), {MEMORY: "12Gi"}, 12000, securityContext={"runAsUser": 2000})
    assert cards(node)[0]["compute_mode"] == "EXCLUSIVE_PROCESS"
    for pod, mib in ((small, 4096), (large, 12288)):
        assert int(pod.env()["GPUCARVE_MEMORY_MIB"]) == mib
        assert can_allocate(pod, mib - 100)
        assert not can_allocate(pod, mib + 1)

    whole = ns.create({GPU: 1})
    small.delete()
    whole.wait_unschedulable()
    assert large.phase == "Running"
    large.delete()

    assert not device_of(whole.wait_running())["mps"]
    assert can_allocate(whole, 45000)
    wait_untouched(node)


@pytest.mark.usefixtures("placement_off")
def test_a_card_full_of_the_smallest_shares_runs_them_all_at_their_limit(node, ns):
    node.boot("t4:1")
    limit = (15360 - 448 - 256) // 8
    holder = container({MEMORY: "256Mi"}, command=["cuda-probe", "hold", str(limit - 92)])
    pods = ns.run_many(8, containers=[holder], restartPolicy="Never")
    for pod in pods:
        wait_for(f"{pod} to fill its share", lambda pod=pod: "allocated_mib" in pod.log())
    ns.create({MEMORY: "256Mi"}).wait_unschedulable()


def test_each_spelling_of_a_size_gets_its_piece(node, ns):
    node.boot("l40s:3,h100-80gb:1")
    eighth = (46068 - 609 - 256) / 8
    mps, hardware = {"gpucarve.io/isolation": "mps"}, {"gpucarve.io/isolation": "hardware"}
    wanted = [
        (ns.create({"nvidia.com/gpumem": 4000}, annotations=mps), 4000, None),
        (ns.create({"nvidia.com/gpumem-percentage": 25}, annotations=mps), int(2 * eighth), None),
        (
            ns.create({"nvidia.com/gpumem": 4000, "nvidia.com/gpucores": 30}, annotations=mps),
            int(2.4 * eighth),
            "30",
        ),
        (ns.create({"nvidia.com/gpu-10gb": 1}, annotations=mps), 10240, None),
        (ns.create({GPU: 1}, annotations={"gpucarve.io/fraction": "1/2"} | mps), int(4 * eighth), None),
        (ns.create({MEMORY: "1Gi"}, annotations=hardware | {"gpucarve.io/product": "H100"}), 9984, None),
        (ns.create({"nvidia.com/mig-3g.40gb": 1}), 40448, None),
    ]
    for pod, mib, percent in wanted:
        env = pod.wait_running().env()
        assert (int(env["GPUCARVE_MEMORY_MIB"]), env.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")) == (
            mib,
            percent,
        )
    assert device_of(wanted[2][0])["multiprocessors"] < device_of(wanted[0][0])["multiprocessors"] / 3


def test_a_request_that_would_need_two_mps_daemons_is_kept_off_mps_or_refused(node, ns):
    node.boot("l4:2")
    pod = ns.run({GPU: 2, MEMORY: "2Gi"})
    assert [device["mps"] for device in reachable(pod)] == [False, False]
    with pytest.raises(ApiError, match="one MPS daemon"):
        ns.create({GPU: 2, MEMORY: "2Gi"}, annotations={"gpucarve.io/isolation": "mps"})


@pytest.mark.parametrize("choice", ["devices: [0]", "id: 0"])
def test_a_device_plugin_file_time_slices_one_card_of_four(new_fake_node, ns, choice):
    config = "version: v1\nsharing:\n  timeSlicing:\n    renameByDefault: true\n    resources:\n"
    node = new_fake_node()
    node.sim("create", "--gpus", "t4:4", "--minors", "2,3,0,1")
    node.write_policy(config + f"    - name: nvidia.com/gpu\n      {choice}\n      replicas: 10\n")
    node.start()
    assert single_units(node) == {SHARED: 10, GPU: 3}

    shared, whole = [ns.create({SHARED: 1}) for _ in range(10)], ns.create({GPU: 3})
    for pod in (*shared, whole):
        pod.wait_scheduled()
    assert {pod.offers()[0][:8] for pod in shared} == {"gpu-2-ts"}
    assert sorted(whole.offers()) == ["gpu-0", "gpu-1", "gpu-3"]
    for limits in ({SHARED: 1}, {GPU: 1}, {MEMORY: "1Gi"}):
        ns.create(limits).wait_unschedulable()


def test_all_cards_are_cut_and_only_the_slices_of_the_first_two_are_time_sliced(node, ns):
    layout = {"mig": {"1g.10gb": 7}}
    shared = {"match": {"index": [0, 1]}, "timeSlicing": {"replicas": 2}}
    node.boot("h100-80gb:4", policy=policy(shared | layout, layout))
    name = "nvidia.com/mig-1g.10gb"
    wait_for("the layout", lambda: single_units(node) == {f"{name}.shared": 28, name: 14})
    assert layouts(node) == [["1g.10gb"] * 7] * 4

    pods = [*ns.run_many(2, {f"{name}.shared": 1}), ns.run({name: 1})]
    first, second, dedicated = map(device_of, pods)
    uuids = [card["uuid"] for card in cards(node)]
    assert first["uuid"] != second["uuid"]  # Each takes the least busy slice.
    assert {first["card"], second["card"]} <= set(uuids[:2])
    assert dedicated["card"] in uuids[2:]


def test_two_mps_replicas_are_half_of_one_card_and_never_quarters_of_two(node, ns):
    resources = [{"name": GPU, "replicas": 4}]
    config = {"sharing": {"mps": {"failRequestsGreaterThanOne": False, "resources": resources}}}
    node.boot("l40s:2", policy=json.dumps(config))
    half = ns.run({GPU: 2})
    limit = (46068 - 609 - 256) // 2
    assert half.env()["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] == "50"
    assert can_allocate(half, limit - 100)
    assert not can_allocate(half, limit + 1)

    first, second = sorted((card["uuid"] for card in cards(node)), key=device_of(half)["uuid"].__ne__)
    ns.run({GPU: 1}, annotations={"gpucarve.io/uuid": first})
    ns.run({GPU: 3}, annotations={"gpucarve.io/uuid": second})
    ns.create({GPU: 2}).wait_unschedulable()
    assert {device_of(pod)["uuid"] for pod in ns.run_many(2, {GPU: 1})} == {first, second}


def test_an_80_gb_card_offers_four_sizes_and_never_grants_more_than_it_has(node, ns):
    node.boot("h100-80gb:1", policy=policy({"mps": {"sizes": ["10Gi", "20Gi", "40Gi"]}}))
    assert {offer.get("fitsUpToMiB") for offer in node.offers().values()} == {
        10240,
        20480,
        40960,
        81920,
        None,
    }

    pods = [ns.create({MEMORY: size}) for size in ("40Gi", "20Gi", "10Gi", "10Gi")]
    limits = [int(pod.wait_running().env()["GPUCARVE_MEMORY_MIB"]) for pod in pods]
    assert 0.95 * 81920 < sum(limits) <= 81559 - 480 - 256
    extra, whole = ns.create({MEMORY: "10Gi"}), ns.create({MEMORY: "80Gi"})
    extra.wait_unschedulable()
    whole.wait_unschedulable()

    extra.delete()
    delete_all(*pods)
    assert whole.wait_running().env()["GPUCARVE_ISOLATION"] == "card"


def control_daemons(node):
    return [daemon["pid"] for daemon in machine(node)["mps_daemons"]]


def test_mps_clients_outlive_the_node_daemon_and_a_dead_control_daemon_comes_back(node, ns):
    node.boot("l4:1")
    client = run_worker(ns, {MEMORY: "4Gi"})
    (daemon,) = control_daemons(node)
    node.daemon.kill()
    node.daemon.start()
    node.daemon.restart()
    second = ns.run({MEMORY: "4Gi"})
    assert device_of(second)["mps"]
    assert control_daemons(node) == [daemon]
    assert "mps-client" in [each["kind"] for each in cards(node)[0]["clients"]]
    client.delete()

    os.kill(daemon, signal.SIGKILL)
    wait_for("a new daemon", lambda: second.exec("cuda-probe", "alloc", "1", check=False).returncode == 0)
    assert device_of(second)["mps"]
    assert not can_allocate(second, 8192)

    node.daemon.kill()
    second.delete(wait=False)
    node.daemon.start()
    wait_untouched(node)
    assert control_daemons(node) == []


def test_a_pod_starts_only_once_its_mps_daemon_answers(node, ns):
    node.boot("l4:1")
    node.mps.stop()
    pod = ns.create({MEMORY: "4Gi"})
    node.daemon.wait_log("cannot start the MPS daemon")
    assert pod.phase == "Pending"
    node.mps.start()
    assert device_of(pod.wait_running())["mps"]
    assert "gpu-0" in open_offers(node)
