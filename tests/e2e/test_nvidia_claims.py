"""Claims that were written for NVIDIA's DRA driver, and odd hardware."""

from .claims import DRIVER, allow_admin_access, config, create_claim, pod_using, request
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
    wait_pod_event,
    wait_untouched,
)
from .harness import wait_for

CARD, SLICE = "gpu.nvidia.com", "mig.nvidia.com"


def test_devices_have_nvidias_names_attributes_and_capacities(new_fake_node):
    node = new_fake_node()
    node.sim("create", "--gpus", "a100-40gb:2", "--mig", "on", "--minors", "reversed")
    node.smi("mig", "-i", "0", "-cgi", "3g.20gb", "-C")
    node.start()
    card, offers = cards(node)[0], node.offers()
    common = {
        "index": 0,
        "productName": "NVIDIA A100-SXM4-40GB",
        "brand": "Nvidia",
        "architecture": "Ampere",
        "cudaComputeCapability": "8.0.0",
        "driverVersion": "580.65.6",
        "cudaDriverVersion": "13.0.0",
        "resource.kubernetes.io/pciBusID": card["bus_id"][4:].lower(),
        "resource.kubernetes.io/numaNode": card["numa_node"],
    }
    (made,) = card["slices"]
    static = {"type": "mig", "parentUUID": card["uuid"], "profile": "3g.20gb", "uuid": made["uuid"]}
    assert (common | {"type": "gpu", "uuid": card["uuid"]}).items() <= offers["gpu-1"].items()
    assert (common | static).items() <= offers[f"gpu-1-mig-3g20gb-9-{made['start']}"].items()
    assert "uuid" not in offers["gpu-0-mig-1g5gb-me-20-0"]

    devices = {d["name"]: d for each in node.resource_slices() for d in each["spec"].get("devices", [])}
    capacity = {name: amount["value"] for name, amount in devices["gpu-0-mig-1g5gb-19-0"]["capacity"].items()}
    engines = {"copyEngines": "1", "decoders": "0", "encoders": "0", "jpegEngines": "0", "ofaEngines": "0"}
    assert capacity == {"memory": "4864Mi", "multiprocessors": "14", **engines}


def test_a_claim_is_shared_by_containers_and_by_pods(node, ns):
    node.boot("l4:1,h100-80gb:2")
    conditions = (
        "a.productName.lowerAscii().matches('^.*h100.*$') && a.index == 2",
        "c.memory.compareTo(quantity('40Gi')) >= 0 && a.driverVersion.isGreaterThan(semver('550.0.0'))",
    )
    create_claim(ns, "one", request("gpu", CARD, *conditions))
    first, second = pod_using(ns, "one", a=None, b=None), pod_using(ns, "one")
    users = [(first.wait_running(), "a"), (first, "b"), (second.wait_running(), "main")]
    assert {device_of(*user)["uuid"] for user in users} == {cards(node)[2]["uuid"]}
    first.delete()
    assert can_allocate(second, 80000)


def test_match_attribute_puts_four_slices_on_one_card(node, ns):
    node.boot("a100-40gb:2", mig=True)
    profiles = {"a": "1g.5gb", "b": "1g.5gb", "c": "2g.10gb", "d": "3g.20gb"}
    requests = [request(name, SLICE, f"a.profile == '{profile}'") for name, profile in profiles.items()]
    create_claim(ns, "four", *requests, constraints=[{"matchAttribute": f"{DRIVER}/parentUUID"}])
    pod = pod_using(ns, "four", **{name: name for name in profiles}, all=None).wait_running()

    assert sorted(layouts(node)) == [[], sorted(profiles.values())]
    assert [device_of(pod, name)["memory_mib"] for name in profiles] == [4864, 4864, 9984, 20096]
    assert set(pod.env("all")["GPUCARVE_DEVICES"].split(",")) == {d["uuid"] for d in reachable(pod, "all")}
    assert len(reachable(pod, "all")) == 4


def test_gpu_config_and_mig_device_config_share_what_a_claim_holds(node, ns):
    node.boot("l4:2,h100-80gb:1")
    limits = {"defaultActiveThreadPercentage": 50, "defaultPinnedDeviceMemoryLimit": "5Gi"}
    mps = {"strategy": "MPS", "mpsConfig": limits}
    timed = {"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Long"}}
    create_claim(
        ns,
        "shared",
        request("timed", CARD, "a.index == 0"),
        request("mps", CARD, "a.index == 1"),
        request("slice", SLICE, "a.profile == '2g.20gb'"),
        config=[
            config("GpuConfig", timed, "timed"),
            config("GpuConfig", mps, "mps"),
            config("MigDeviceConfig", mps, "slice"),
        ],
    )
    pod = pod_using(ns, "shared", timed="timed", mps="mps", slice="slice").wait_running()

    assert cards(node)[0]["timeslice"] == "long"
    assert can_allocate(pod, 20000, "timed")
    for name in ("mps", "slice"):
        assert device_of(pod, name)["mps"]
        assert can_allocate(pod, 5000, name)
        assert not can_allocate(pod, 5121, name)
    assert device_of(pod, "slice")["multiprocessors"] == 16
    pod.delete()
    wait_untouched(node)

    create_claim(ns, "wrong", request("gpu", CARD), config=[config("GpuConfig", {"strategy": "Mps"})])
    wait_pod_event(pod_using(ns, "wrong"), "FailedPrepareDynamicResources", "neither TimeSlicing nor MPS")


def test_a_monitor_sees_every_slice_while_they_are_live(cluster, node, ns):
    node.boot("h100-80gb:2")
    worker = ns.run({MEMORY: "10Gi"})
    create_claim(ns, "plain", request("gpus", "gpucarve-monitor"))
    refused = pod_using(ns, "plain")
    wait_pod_event(refused, "FailedPrepareDynamicResources", "adminAccess")

    allow_admin_access(cluster, ns)
    create_claim(ns, "admin", request("gpus", "gpucarve-monitor", adminAccess=True))
    monitor = pod_using(ns, "admin").wait_running()
    later = ns.run({GPU: 1})
    listing = monitor.exec("nvidia-smi", "-L").stdout
    assert all(device_of(pod)["uuid"] in listing for pod in (worker, later))
    assert monitor.exec("nvidia-smi", "mig", "-i", "0", "-cgi", "19", check=False).returncode != 0
    delete_all(worker, later)
    wait_untouched(node)


def test_a_card_that_cannot_report_its_memory_is_given_whole_and_then_by_size(node, ns):
    node.boot("gb10:1")
    assert open_offers(node) == {"gpu-0"}
    sized = ns.create({MEMORY: "16Gi"})
    sized.wait_unschedulable()
    whole = ns.run({GPU: 1})
    assert device_of(whole)["uuid"] == cards(node)[0]["uuid"]
    assert "GPUCARVE_MEMORY_MIB" not in whole.env()
    whole.delete()

    node.write_policy(policy({"memory": "119Gi"}))
    assert can_allocate(sized.wait_running(), 16384)
    assert not can_allocate(sized, 40000)


def test_no_optional_call_that_is_unsupported_costs_a_card(new_fake_node):
    needed = {"nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID", "nvmlDeviceGetMinorNumber"}
    needed |= {"nvmlDeviceGetCount_v2", "nvmlDeviceGetName", "nvmlDeviceGetCudaComputeCapability"}
    node = new_fake_node()
    node.install_driver("h100-80gb:1")
    node.sim("fault", "log")
    node.start()
    calls = {line.split()[0] for line in node.sim("fault", "calls").stdout.splitlines()}
    optional = {call for call in calls if call.startswith(("nvmlDevice", "nvmlEvent", "nvmlSystemGetCuda"))}
    assert len(optional) > 12
    node.forget()
    for call in optional - needed:
        node.sim("fault", "error", call, "NOT_SUPPORTED")
    node.start()
    wait_for("the card", lambda: "gpu-0" in open_offers(node))
