"""`gpucarve node --api device-plugin` under the real kubelet, with simulated cards."""

import json
import re

import pytest

from .hardware import wait_untouched
from .harness import ALL_DRA_OFF, BUILD, NODE, container, holds, run, wait_for

no_dra = pytest.mark.gates(**ALL_DRA_OFF)

GPU = "nvidia.com/gpu"
SHARED = "nvidia.com/gpu.shared"
OUT_OF_MEMORY = 3
QUICK = ["--poll-interval=1", "--collect-interval=1"]


def rules(*cards):
    return json.dumps({"version": "gpucarve.io/v1", "cards": cards})


def allocatable(node):
    amounts = node.get()["status"]["allocatable"]
    return {name: int(n) for name, n in amounts.items() if name.startswith("nvidia.com/") and n != "0"}


def wait_allocatable(node, expected):
    __tracebackhide__ = True
    try:
        wait_for(f"the node to have {expected}", lambda: allocatable(node) == expected)
    except AssertionError:
        assert allocatable(node) == expected


def planned(node, gpus):
    options = ["--gpus", gpus, "--policy", node.folder / "policy.yaml", "--api", "device-plugin"]
    return json.loads(run(BUILD / "gpucarve", "plan", *options, "-o", "json").stdout)["resources"]


def cards(node):
    return json.loads(node.sim("show", "-o", "json").stdout)["cards"]


def devices(pod, name=""):
    return pod.env(name)["GPUCARVE_DEVICES"].split(",")


def probed(pod):
    """What CUDA sees."""
    return [device["uuid"] for device in json.loads(pod.exec("cuda-probe").stdout)["devices"]]


def can_allocate(pod, mib, name=""):
    result = pod.exec("cuda-probe", "alloc", str(mib), container=name, check=False)
    assert result.returncode in (0, OUT_OF_MEMORY), result.stdout + result.stderr
    return result.returncode == 0


def compute_modes(node):
    return node.smi("--query-gpu=compute_mode", "--format=csv,noheader").stdout


def grants(cluster):
    return list(cluster.path("/run/gpucarve/grants").glob("*.json"))


def refusal(pod):
    assert pod.wait_finished() == "Failed"
    return pod.get()["status"]["message"]


def restart_container(pod):
    """The kubelet uses the answer that it has stored, and does not call Allocate."""
    before = pod.status()["restartCount"]
    pod.exec("touch", "/tmp/end")
    wait_for(f"{pod} to restart", lambda: (s := pod.status())["restartCount"] > before and s["ready"])


def ends_when_told(limits, name="main"):
    script = "trap exit TERM; until rm /tmp/end 2>/dev/null; do sleep 0.2; done"
    return container(limits, name=name, command=["sh", "-c", script])


@no_dra
def test_every_offer_set_that_does_not_overlap_is_served(cluster, node, ns):
    gpus = "h100-80gb:2,t4:3,rtx-3090:1,l4:1"
    node.boot(
        gpus,
        options=QUICK,
        policy=rules(
            {"match": {"index": [0]}, "mig": {"3g.40gb": 1, "1g.10gb": 3}},
            {"match": {"index": [1]}, "mig": {"2g.20gb": 2}, "timeSlicing": {"replicas": 2}},
            {"match": {"index": [2]}, "timeSlicing": {"replicas": 3, "failRequestsGreaterThanOne": True}},
            {"match": {"index": [3]}, "mps": {"replicas": 4}, "resourceName": "nvidia.com/t4"},
            {"match": {"product": "*3090*"}, "resourceName": "nvidia.com/rtx-3090"},
            {"match": {"product": "L4"}, "mps": {"sizes": ["4Gi", "12Gi"]}},
        ),
    )
    expected = {
        "nvidia.com/mig-3g.40gb": 1,
        "nvidia.com/mig-1g.10gb": 3,
        "nvidia.com/mig-2g.20gb.shared": 4,
        SHARED: 3,
        "nvidia.com/t4.shared": 4,
        GPU: 1,
        "nvidia.com/rtx-3090": 1,
        "nvidia.com/gpu-12gb": 1,
        "nvidia.com/gpu-4gb": 2,
    }
    assert planned(node, gpus) == expected
    wait_allocatable(node, expected)

    uuids = [card["uuid"] for card in cards(node)]
    slices = node.smi("-L").stdout.splitlines()

    def slices_of(profile):
        return {line.split("UUID: ")[1].rstrip(")") for line in slices if f"MIG {profile} " in line}

    # The name and the amount; then the isolation, the devices that will do, and how many of them.
    cases = [
        (GPU, 1, "card", {uuids[4]}, 1),
        ("nvidia.com/rtx-3090", 1, "card", {uuids[5]}, 1),
        ("nvidia.com/mig-1g.10gb", 2, "mig", slices_of("1g.10gb"), 2),
        ("nvidia.com/mig-2g.20gb.shared", 2, "time-slicing", slices_of("2g.20gb"), 1),
        (SHARED, 1, "time-slicing", {uuids[2]}, 1),
        ("nvidia.com/t4.shared", 2, "mps", {uuids[3]}, 1),
        ("nvidia.com/gpu-12gb", 1, "mps", {uuids[6]}, 1),
    ]
    pods = [ns.create({name: amount}) for name, amount, *_ in cases]
    too_many = [ns.create({name: 2}) for name in (SHARED, "nvidia.com/gpu-4gb")]

    for pod, (_, _, isolation, fitting, count) in zip(pods, cases, strict=True):
        env = pod.wait_running().env()
        given = env["GPUCARVE_DEVICES"].split(",")
        assert (env["GPUCARVE_ISOLATION"], len(set(given))) == (isolation, count)
        assert set(given) <= fitting
        assert sorted(probed(pod)) == sorted(given)

    # Two quarters of a T4 add up, and so do no more than that.
    for pod, fits, too_much in ((pods[5], 7000, 8000), (pods[6], 11000, 12500)):
        assert can_allocate(pod, fits)
        assert not can_allocate(pod, too_much)

    assert "failRequestsGreaterThanOne" in refusal(too_many[0])
    assert "ask for one of a larger size" in refusal(too_many[1])
    told = wait_for("the event", lambda: [e for e in pods[0].events() if e["reason"] == "GPUPrepared"])
    assert told[0]["message"].startswith("Got gpu-4 (card")
    granted = rf'^gpucarve_pod_memory_granted_bytes{{.*pod_name="{pods[5].name}".*}} {7328 << 20}$'
    wait_for("the metrics", lambda: re.search(granted, node.http_get("/metrics")[1], re.MULTILINE))

    ns.empty()
    wait_for("every grant to be collected", lambda: not grants(cluster))
    wait_for("MPS to end", lambda: "Exclusive" not in compute_modes(node))


@no_dra
def test_nvidias_files_serve_slices_and_shares_under_their_own_names(node, ns):
    node.install_driver("a100-40gb:1", mig=True)
    node.smi("mig", "-cgi", "3g.20gb,3g.20gb", "-C")
    node.write_policy("version: v1\nflags: {migStrategy: single}\n")
    node.start(*QUICK)
    wait_allocatable(node, {GPU: 2})
    pod = ns.run({GPU: 1})
    (device,) = devices(pod)
    assert device.startswith("MIG-")
    assert probed(pod) == [device]

    # The slice in use keeps its name until its pod has gone, and no new pod gets the other one meanwhile.
    node.write_policy("version: v1\nflags: {migStrategy: mixed}\n")
    wait_allocatable(node, {})
    assert probed(pod) == [device]
    pod.delete()
    wait_allocatable(node, {"nvidia.com/mig-3g.20gb": 2})
    assert device in devices(ns.run({"nvidia.com/mig-3g.20gb": 2}))


@no_dra
def test_pods_get_cards_that_are_close_together_and_healthy(cluster, node, ns):
    node.boot("t4:8", options=QUICK)
    wait_allocatable(node, {GPU: 8})
    index_of = {card["uuid"]: card["index"] for card in cards(node)}
    numa_of = {card["uuid"]: card["numa_node"] for card in cards(node)}

    # In the simulator two cards share a PCIe root, and four a NUMA node.
    node.sim("fault", "xid", "0", "79", "--recovery", "reboot")
    wait_allocatable(node, {GPU: 7})
    assert node.get()["status"]["capacity"][GPU] == "8"
    pods = [ns.create({GPU: count}) for count in (2, 1, 4)]
    given = [sorted(index_of[uuid] for uuid in devices(pod.wait_running())) for pod in pods]
    assert given == [[2, 3], [1], [4, 5, 6, 7]]

    # The kubelet's record of its allocations has the NUMA node that it was told for each device.
    record = json.loads(
        cluster.path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint").read_text()
    )
    entries = [entry["DeviceIDs"] for entry in record["Data"]["PodDeviceEntries"]]
    told = {uuid: int(numa) for entry in entries for numa, uuids in entry.items() for uuid in uuids}
    assert told == {uuid: numa for uuid, numa in numa_of.items() if index_of[uuid] != 0}

    ns.empty()
    node.sim("reboot")
    wait_allocatable(node, {GPU: 8})


@no_dra
def test_mps_goes_with_its_pod_after_the_ledger_and_the_specs_are_removed(cluster, node, ns):
    node.boot("t4:1", options=QUICK, policy=rules({"mps": {"replicas": 2}}))
    wait_allocatable(node, {SHARED: 2})
    pod = ns.run({SHARED: 1})
    for ledger in ("grants/*.json", "*/*.json"):
        node.daemon.stop()
        for file in (*node.cdi_dir.iterdir(), *node.run_dir.glob(ledger)):
            file.unlink()
        node.daemon.start(*QUICK)
        wait_for("the grant", lambda: grants(cluster))
    assert "stop the MPS daemon" not in node.daemon.log()

    pod.delete()
    wait_untouched(node)


@no_dra
def test_pods_outlive_restarts_and_the_loss_of_the_ledger(cluster, node, ns):
    node.boot("t4:2", options=QUICK, policy=rules({"match": {"index": [1]}, "mps": {"replicas": 2}}))
    wait_allocatable(node, {GPU: 1, SHARED: 2})
    whole, share = (ns.create(containers=[ends_when_told({name: 1})]) for name in (GPU, SHARED))
    before = {pod: (pod.wait_running().status()["containerID"], devices(pod)) for pod in (whole, share)}

    def undisturbed():
        return {pod: (pod.status()["containerID"], probed(pod)) for pod in before} == before

    node.daemon.kill()
    grants(cluster)[0].write_text("damaged")
    node.daemon.start(*QUICK)
    node.daemon.wait_log("rebuilt the grant of pod")
    assert undisturbed()

    node.daemon.clear_log()
    cluster.restart("kubelet")
    for name in (GPU, SHARED):
        node.daemon.wait_log(f"registered {name} with")
    wait_allocatable(node, {GPU: 1, SHARED: 2})
    ns.run({SHARED: 1}).delete()
    assert undisturbed()
    assert whole.phase == share.phase == "Running"

    # As after a reboot: all under /run is gone, and the kubelet starts the containers from its record.
    node.daemon.stop()
    node.mps.stop()
    node.sim("reboot")
    for file in (*cluster.path("/run/cdi").iterdir(), *cluster.path("/run/gpucarve").glob("*/*.json")):
        file.unlink()
    node.start(*QUICK)
    for pod in before:
        restart_container(pod)
        assert probed(pod) == before[pod][1]
    assert can_allocate(share, 7000)
    assert not can_allocate(share, 8000)


@no_dra
def test_a_held_slice_that_is_made_again_under_a_new_uuid_goes_to_no_second_pod(node, ns):
    name = "nvidia.com/mig-7g.80gb"
    node.sim("create", "--gpus", "h100-80gb:1", "--quirk", "fresh-mig-uuids")
    node.write_policy(rules({"mig": {"7g.80gb": 1}}))
    node.start(*QUICK)
    wait_allocatable(node, {name: 1})
    pod = ns.run({name: 1})
    old = devices(pod)

    def slices():
        return [piece["uuid"] for piece in cards(node)[0]["slices"] if piece["uuid"]]

    node.smi("mig", "-i", "0", "-dci")
    node.smi("mig", "-i", "0", "-dgi", check=False)
    wait_for("a new slice", lambda: slices() not in ([], old))
    wait_for(
        "it to be closed", lambda: node.get()["status"]["capacity"][name] == "1" and not allocatable(node)
    )
    holds("it stays closed", lambda: not allocatable(node))

    pod.delete()
    wait_allocatable(node, {name: 1})
    assert devices(ns.run({name: 1})) == slices() != old


@no_dra
def test_an_init_container_keeps_its_share_until_it_ends(cluster, node, ns):
    node.boot("t4:1", options=QUICK, policy=rules({"mps": {"replicas": 4}}))
    wait_allocatable(node, {SHARED: 4})
    pod = ns.create({SHARED: 1}, initContainers=[ends_when_told({SHARED: 3}, "init")])
    wait_for("the init container", lambda: "initContainerStatuses" in pod.get()["status"])
    wait_for("it to run", lambda: "running" in pod.status("init")["state"])

    # The kubelet does not list it. A pod that comes and goes shows that the collector has had its rounds.
    both = set(grants(cluster))
    assert len(both) == 2
    ns.run({SHARED: 1}).delete()
    wait_for("its grant to go, and no other", lambda: set(grants(cluster)) == both)
    assert can_allocate(pod, 10800, "init")

    pod.exec("touch", "/tmp/end", container="init")
    assert not can_allocate(pod.wait_running(), 4000)
    wait_for("the init container's grant to go", lambda: len(grants(cluster)) == 1)
    assert can_allocate(pod, 3500)


@no_dra
def test_a_policy_that_the_api_cannot_keep_is_refused_and_the_last_one_stays(node):
    node.boot("t4:2", options=QUICK)
    wait_allocatable(node, {GPU: 2})

    node.write_policy(rules({"mps": {"replicas": 2}}))

    def events():
        return [event["message"] for event in node.events() if event["reason"] == "PolicyInvalid"]

    assert "must come from one card or slice" in wait_for("the refusal", events)[-1]
    holds("the cards stay whole", lambda: allocatable(node) == {GPU: 2})

    node.write_policy(rules({"mps": {"replicas": 2, "failRequestsGreaterThanOne": True}}))
    wait_allocatable(node, {SHARED: 4})


def test_a_name_that_the_webhook_leaves_goes_to_a_device_plugin_node(controller, node, new_fake_node, ns):
    name = "nvidia.com/rtx-3090"
    controller.stop()
    controller.start(f"--leave={name}")
    dra_node = new_fake_node()
    dra_node.boot("t4:1", wait=False)
    node.boot("rtx-3090:1", options=["--api=device-plugin"], policy=rules({"resourceName": name}))
    dra_node.daemon.wait_ready()
    wait_allocatable(node, {name: 1})

    left, rewritten = ns.create({name: 1}), ns.create({GPU: 1})

    assert left.wait_scheduled() == NODE
    assert probed(left.wait_running()) == [cards(node)[0]["uuid"]]
    assert not left.claims()
    assert rewritten.wait_scheduled() == dra_node.name
    assert rewritten.offers() == ["gpu-0"]
    assert not node.resource_slices()
