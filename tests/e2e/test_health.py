"""One bad card costs one card."""

import ctypes
import shutil
from concurrent.futures import ThreadPoolExecutor

from .books import specs, wait_books
from .claims import create_claim, pod_using, request
from .hardware import (
    GPU,
    MEMORY,
    cards,
    device_of,
    layouts,
    open_offers,
    policy,
    reachable,
    run_worker,
    wait_event,
    wait_pod_event,
    wait_untouched,
)
from .harness import holds, kubernetes_minor, wait_for
from .kubelet import Kubelet


def open_cards(node):
    return {name[:5] for name in open_offers(node)}


def health_of(pod):
    statuses = pod.status().get("allocatedResourcesStatus", [])
    return {resource["health"] for status in statuses for resource in status.get("resources", [])}


def wait_health(pod, health):
    if kubernetes_minor() != 35:  # There, scripts/cluster leaves the gate ResourceHealthStatus off.
        wait_for(f"the kubelet to show {pod} as {health}", lambda: health_of(pod) == {health})


def test_a_fatal_xid_takes_out_one_slice_until_the_card_checks_out(node, ns):
    node.boot("h100-80gb:1")
    # The kubelet of 1.34 shows health only where a pod's name for a claim is the claim's own.
    create_claim(ns, "gpu", request("gpu", "mig.nvidia.com", "a.profile == '3g.40gb'"))
    victim, neighbour = pod_using(ns, "gpu").wait_running(), run_worker(ns, {MEMORY: "10Gi"})
    wait_health(victim, "Healthy")
    (piece,) = [piece for piece in cards(node)[0]["slices"] if piece["uuid"] == device_of(victim)["uuid"]]
    node.sim("fault", "xid", "0", "95", "--gi", str(piece["gi"]), "--recovery", "reset")

    assert "Xid 95" in wait_pod_event(victim, "GPUFault")
    assert "a slice of gpu-0" in wait_event(node, "GPUFault")
    wait_health(victim, "Unhealthy")
    assert "GPUFault" not in [event["reason"] for event in neighbour.events()]

    victim.delete()
    wait_for("its slice to go", lambda: layouts(node) == [["1g.10gb"]])
    node.daemon.restart()
    waiting = ns.create({MEMORY: "40Gi"})
    waiting.wait_unschedulable()
    ns.run({MEMORY: "10Gi"})
    assert neighbour.phase == "Running"

    node.sim("fault", "clear")
    waiting.wait_running()


def test_a_fatal_xid_closes_its_card_in_every_mode_and_no_other(new_fake_node):
    rules = [{"match": {"index": [1]}, "timeSlicing": {"replicas": 2}}]
    rules.append({"match": {"index": [2]}, "mig": {"3g.40gb": 2}, "mps": {"replicas": 2}})
    node = new_fake_node()
    node.boot(
        "l4:2,h100-80gb:2,t4:1", policy=policy(*rules), options=["--fatal-xids=43", "--ignored-xids=74"]
    )
    everything = {f"gpu-{index}" for index in range(5)}
    wait_for("every card", lambda: open_cards(node) == everything)

    for xid in (13, 31, 45, 94, 74):
        node.sim("fault", "xid", "4", str(xid))
    for index, xid in enumerate((79, 48, 119, 43)):
        node.sim("fault", "xid", str(index), str(xid))
    wait_for("four cards to close", lambda: open_cards(node) == {"gpu-4"})
    node.daemon.kill()
    node.daemon.start()
    holds("they stay closed", lambda: open_cards(node) == {"gpu-4"})

    node.reboot()
    node.start()
    wait_for("a reboot to clear the faults", lambda: open_cards(node) == everything)


def test_a_fault_that_the_driver_does_not_show_ends_after_a_quiet_time(new_fake_node):
    node = new_fake_node()
    node.boot("l4:1", options=["--fault-hold=3", "--poll-interval=1"])
    node.sim("fault", "xid", "0", "62")
    wait_event(node, "GPUFault")
    node.daemon.wait_log("gpu-0 checks out after Xid 62")
    wait_for("its offers", lambda: "gpu-0" in open_offers(node))


def test_a_lost_card_costs_no_other_even_after_a_restart(node, ns):
    node.boot("h100-80gb:8")
    wait_for("its labels", lambda: "nvidia.com/gpu.count" in node.labels())
    labels = node.labels()
    node.sim("fault", "lost", "0")
    assert "gpu-0 is closed" in wait_event(node, "CardUnreadable")
    node.daemon.restart()
    wait_for("seven cards", lambda: open_cards(node) == {f"gpu-{index}" for index in range(1, 8)})
    ns.run({GPU: 7, MEMORY: "10Gi"})
    assert node.labels() == labels

    node.sim("fault", "clear")
    wait_for("the card to come back", lambda: "gpu-0" in open_offers(node))


def test_a_card_that_hangs_delays_no_prepare_on_another(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:2", options=["--poll-interval=1"])
    kubelet = Kubelet(node, ns)
    stuck, free = kubelet.allocate("gpu-0-mig-3g40gb-9-4"), kubelet.allocate("gpu-1-mig-3g40gb-9-4")
    node.sim("fault", "hang", "*", "--card", "0")

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(kubelet.prepare, stuck)
        for _ in range(20):
            assert kubelet.prepare(free) == kubelet.unprepare(free) == ""
        assert not waiting.done()
        assert "did not return within" in waiting.result()
    wait_for("the card to close", lambda: open_cards(node) == {"gpu-1"})
    assert kubelet.prepare(free) == ""

    node.sim("fault", "clear")
    wait_for("the card to come back", lambda: "gpu-0" in open_offers(node))
    wait_books(node, [free])


def test_with_no_driver_pods_can_end_and_the_cards_are_found_when_it_arrives(node, ns):
    node.boot("h100-80gb:1")
    pod = ns.run({MEMORY: "10Gi"})
    node.reboot()
    shutil.rmtree(node.driver_root)
    node.start()
    assert "libnvidia-ml.so.1" in wait_event(node, "NoDriver")
    assert not open_offers(node)
    pod.delete()

    waiting = ns.create({MEMORY: "10Gi"})
    node.install_driver("h100-80gb:1")
    assert device_of(waiting.wait_running())["memory_mib"] == 9984


def test_a_slice_that_is_in_use_is_destroyed_later_and_nothing_overlaps_it_meanwhile(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:1")
    kubelet = Kubelet(node, ns)
    old, new, beside = map(
        kubelet.allocate, ["gpu-0-mig-3g40gb-9-4", "gpu-0-mig-1g10gb-19-4", "gpu-0-mig-2g20gb-14-0"]
    )
    assert kubelet.prepare(old) == ""
    node.sim("fault", "error", "nvmlGpuInstanceDestroy", "IN_USE")
    assert kubelet.unprepare(old) == kubelet.prepare(beside) == ""

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(kubelet.prepare, new)
        wait_for("three more tries", lambda: node.daemon.log().count("cannot destroy 3g.40gb at 4 on") > 4)
        assert layouts(node) == [["2g.20gb", "3g.40gb"]]
        node.sim("fault", "clear")
        assert waiting.result() == ""
    wait_books(node, [new, beside])


def test_fifty_six_prepares_at_once_all_end_while_nvml_is_slow(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:8")
    kubelet = Kubelet(node, ns)
    claims = [
        kubelet.allocate(f"gpu-{card}-mig-1g10gb-19-{start}") for card in range(8) for start in range(7)
    ]
    node.sim("fault", "delay", "nvmlDeviceCreateGpuInstance*", "200")

    with ThreadPoolExecutor(112) as pool:
        answers = [pool.submit(kubelet.prepare, claim) for claim in claims * 2]
        assert node.http_get("/healthz")[0] == 200
        assert {answer.result() for answer in answers} == {""}
        wait_books(node, claims)
        assert set(pool.map(kubelet.unprepare, claims * 2)) == {""}
    wait_untouched(node)


def test_a_pod_gets_its_device_nodes_although_the_host_has_none_for_its_slice(node, ns):
    node.sim("create", "--gpus", "h100-80gb:1", "--quirk", "no-capability-nodes")
    node.start()
    pod = ns.run({MEMORY: "10Gi"})
    (spec,) = specs(node).values()
    nodes = pod.exec("find", "/dev", "-name", "nvidia*", "-type", "c").stdout.split()
    assert sum("nvidia-cap" in path for path in nodes) == 2
    assert {"/dev/nvidia0", "/dev/nvidiactl", "/dev/nvidia-uvm"} < set(nodes)
    assert all(f'"{path}"' in spec for path in nodes)
    assert device_of(pod)["memory_mib"] == 9984


def test_a_whole_card_outwaits_a_slice_that_is_slow_to_go_and_a_monitor_blocks_only_slices(new_fake_node, ns):
    node = new_fake_node()
    node.sim("create", "--gpus", "h100-80gb:2", "--quirk", "idle-handle-blocks")
    node.start()
    kubelet = Kubelet(node, ns)
    old, whole, late = map(kubelet.allocate, ["gpu-0-mig-3g40gb-9-4", "gpu-0", "gpu-1-mig-3g40gb-9-4"])
    assert kubelet.prepare(old) == ""
    node.sim("fault", "error", "nvmlGpuInstanceDestroy", "IN_USE", "--times", "4")
    assert kubelet.unprepare(old) == kubelet.prepare(whole) == ""
    assert not cards(node)[0]["mig"]

    monitor = ctypes.CDLL(str(next(node.driver_root.glob("usr/lib/[!i]*/libnvidia-ml.so.1"))))
    assert monitor.nvmlInit_v2() == 0
    assert "cannot enter MIG mode" in kubelet.prepare(late)
    wait_for("shares in place of slices", lambda: "gpu-1-mps-4of8-0" in open_offers(node))
    monitor.nvmlShutdown()
    wait_books(node, [whole])


def test_a_slice_that_cannot_be_destroyed_closes_its_place_and_holds_up_no_drain(cluster, new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:1")
    kubelet = Kubelet(node, ns)
    claim = kubelet.allocate("gpu-0-mig-3g40gb-9-4")
    node.sim("fault", "error", "nvmlGpuInstanceDestroy", "IN_USE")
    assert kubelet.prepare(claim) == kubelet.unprepare(claim) == ""
    wait_for("its place to close", lambda: "gpu-0-mig-1g10gb-19-4" not in open_offers(node))
    assert "gpu-0-mig-4g40gb-5-0" in open_offers(node)

    cluster.api.patch("nodes", node.name, {"metadata": {"annotations": {"gpucarve.io/drain": "all"}}})
    wait_for("the drain", lambda: "drained: all" in node.get()["metadata"]["annotations"].values())
    node.sim("fault", "log")
    node.daemon.restart()
    holds("NVML stays closed", lambda: not node.sim("fault", "calls").stdout)


def test_no_pod_starts_on_what_the_last_tenant_or_another_tool_has_left(new_fake_node, ns):
    node = new_fake_node()
    node.boot("l4:2", policy=policy({"match": {"index": [1]}, "timeSlicing": {"replicas": 2}}))
    kubelet = Kubelet(node, ns)
    share, whole, timed = map(kubelet.allocate, ["gpu-0-mps-2of8-0", "gpu-0", "gpu-1-ts-1of2-0"])
    assert kubelet.prepare(share) == ""
    node.mps.stop()
    with ThreadPoolExecutor(2) as pool:
        leaving, arriving = pool.submit(kubelet.unprepare, share), pool.submit(kubelet.prepare, whole)
        holds("the card is not handed over", lambda: not arriving.done(), 2)
        node.mps.start()
        assert leaving.result() == arriving.result() == ""

    node.smi("-i", "1", "-c", "EXCLUSIVE_PROCESS")
    assert kubelet.prepare(timed) == ""
    assert [card["compute_mode"] for card in cards(node)] == ["DEFAULT"] * 2


def test_an_interval_that_a_card_refuses_is_not_tried_for_ever(new_fake_node, ns):
    node = new_fake_node()
    node.boot("t4:1", policy=policy({"timeSlicing": {"replicas": 2, "interval": "long"}}))
    node.sim("fault", "error", "nvidia-smi", "NOT_SUPPORTED")
    kubelet = Kubelet(node, ns)
    assert "interval" in kubelet.prepare(kubelet.allocate("gpu-0-ts-1of2-0"))
    holds("nothing is undone that was not done", lambda: "interval to default" not in node.daemon.log())


def test_no_card_is_offered_until_the_module_that_cuda_needs_is_loaded(new_fake_node):
    node = new_fake_node()
    node.install_driver("l4:1")
    majors = node.driver_root / "proc/devices"
    complete = majors.read_text()
    majors.write_text(complete.replace("nvidia-uvm", "other"))
    node.start()
    assert "modprobe nvidia-uvm" in wait_event(node, "NoDriver")
    assert not open_offers(node)
    majors.write_text(complete)
    wait_for("the card", lambda: "gpu-0" in open_offers(node))


def test_xid_109_closes_a_card_only_if_the_driver_asks_for_a_reset(new_fake_node):
    node = new_fake_node()
    node.boot("l4:2")
    node.sim("fault", "xid", "0", "109")
    node.daemon.wait_log("gpu-0 raised Xid 109, which leaves it usable")
    node.sim("fault", "xid", "1", "109", "--recovery", "reset")
    wait_for("only gpu-1 to close", lambda: open_cards(node) == {"gpu-0"})


def test_a_card_is_closed_until_its_nvlink_fabric_is_ready(node, ns):
    node.install_driver("h100-80gb:3")
    for card, state in enumerate(("not-started", "in-progress", "failed")):
        node.sim("fault", "nvlink", str(card), state)
    node.start()
    wait_for("only gpu-2 to open", lambda: open_cards(node) == {"gpu-2"})
    assert node.offers()["gpu-0"]["closed"] == "its NVLink fabric is not ready"
    assert "--ignore-nvlink-state" in wait_event(node, "NVLinkNotReady")
    assert "gpu-2" in wait_event(node, "NVLinkFailed")

    pod = ns.create({GPU: 2})
    pod.wait_unschedulable()
    node.sim("fault", "nvlink", "0", "complete")
    assert len(reachable(pod.wait_running())) == 2

    node.daemon.stop()
    node.daemon.start("--ignore-nvlink-state")
    wait_for("every card to open", lambda: len(open_cards(node)) == 3)


def test_a_claim_from_before_a_reboot_waits_for_the_nvlink_fabric(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:1")
    kubelet = Kubelet(node, ns)
    claim = kubelet.allocate("gpu-0")
    node.sim("fault", "nvlink", "0", "in-progress")
    wait_event(node, "NVLinkNotReady")
    with ThreadPoolExecutor() as pool:
        prepared = pool.submit(kubelet.prepare, claim)
        holds("the prepare waits", lambda: not prepared.done(), seconds=1)
        node.sim("fault", "nvlink", "0", "complete")
        assert not prepared.result()
