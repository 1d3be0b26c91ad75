"""gpucarve's default settings under the real Kueue. real_kueue.py says what GPUCARVE_KUEUE must hold."""

from functools import cache

import pytest
import yaml

from .harness import ROOT, Pod, container, pod_template, wait_for
from .real_kueue import FOLDER, Kueue

pytestmark = [
    pytest.mark.own_cluster,
    pytest.mark.skipif(not FOLDER, reason="GPUCARVE_KUEUE names no folder with Kueue"),
]

EXAMPLE = ROOT / "examples/kueue"
GPU, MEMORY = "nvidia.com/gpu", "nvidia.com/gpu_memory"
MI, GI = 2**20, 2**30
GATE = {"name": "kueue.x-k8s.io/admission"}

installed = cache(Kueue)


@pytest.fixture
def kueue(cluster, release):
    """With the configuration that it comes with."""
    installed(cluster).configure({})
    return installed(cluster)


@pytest.fixture
def kueue_in_memory(cluster, release):
    installed(cluster).configure(yaml.safe_load((EXAMPLE / "configuration.yaml").read_text())["resources"])
    return installed(cluster)


def create_job(ns, name, limits=None, **template):
    spec = {"template": pod_template(limits, restartPolicy="Never", **template)}
    ns.api.create("jobs", {"metadata": {"name": name}, "spec": spec})


def wait_pods(ns, count):
    return wait_for(f"{count} pods", lambda: len(pods := ns.pods()) == count and pods)


def test_jobs_and_plain_pods_run_within_one_quota_and_get_exact_shares(kueue, node, ns):
    node.boot("l40s:1")
    kueue.give_quota(ns.name, {MEMORY: "20Gi"})
    create_job(ns, "job", {MEMORY: "13Gi"})
    (of_job,) = wait_pods(ns, 1)
    first = ns.run({MEMORY: "7Gi"})
    assert of_job.wait_running().env()["GPUCARVE_MEMORY_MIB"] == str(13 * 1024)
    assert first.env()["GPUCARVE_MEMORY_MIB"] == str(7 * 1024)
    kueue.wait_usage(ns.name, {MEMORY: 20 * GI})

    second = ns.create({MEMORY: "5Gi"})
    kueue.wait_refusal(ns.name, f"insufficient unused quota for {MEMORY}")
    assert GATE in second.get()["spec"]["schedulingGates"]
    assert second.claims() == []

    first.delete()
    second.wait_running()
    kueue.wait_usage(ns.name, {MEMORY: 18 * GI})


def test_a_quota_from_the_device_plugin_counts_whole_cards_and_admits_no_other_request(kueue, boot_node, ns):
    boot_node("h100-80gb:8")
    kueue.give_quota(ns.name, {GPU: "3"})
    create_job(ns, "job", {GPU: 2})
    ns.create({GPU: 1})
    assert sorted(len(pod.wait_scheduled() and pod.offers()) for pod in wait_pods(ns, 2)) == [1, 2]
    kueue.wait_usage(ns.name, {GPU: 3})

    ns.create({MEMORY: "10Gi"})
    kueue.wait_refusal(ns.name, f"resource {MEMORY} unavailable")
    ns.api.delete("jobs")
    create_job(ns, "fraction", annotations={"gpucarve.io/fraction": "1/4"})
    kueue.wait_refusal(ns.name, "resource nvidia.com/gpumem-percentage unavailable")


def test_a_pod_group_has_one_role_and_takes_a_replacement(kueue, boot_node, ns):
    boot_node("h100-80gb:4")
    kueue.give_quota(ns.name, {MEMORY: "200Gi"})
    size = 20  # A Workload has at most 18 roles.
    member = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "gang"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(size)},
    }
    pods = [ns.create({MEMORY: "10Gi"}, **member) for _ in range(size)]
    assert all(pod.wait_scheduled() for pod in pods)
    (workload,) = kueue.workloads(ns.name)
    assert [each["count"] for each in workload["spec"]["podSets"]] == [size]

    ns.api.patch("pods", f"{pods[0].name}/status", {"status": {"phase": "Failed"}})
    ns.create({MEMORY: "10Gi"}, **member).wait_scheduled()
    kueue.wait_usage(ns.name, {MEMORY: 200 * GI})
    ns.kubectl("delete", "workloads", "--all", "--wait=false")


@pytest.mark.parametrize("kind", ["deployments", "statefulsets"])
def test_replicas_are_counted(kueue, boot_node, ns, kind):
    boot_node("h100-80gb:2")
    kueue.give_quota(ns.name, {MEMORY: "80Gi", GPU: "4"})
    labels = {"app": "model"}
    template = pod_template({GPU: 2, MEMORY: "10Gi"}, labels=labels)
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    if kind == "statefulsets":
        spec["podManagementPolicy"] = "Parallel"
    ns.api.create(kind, {"metadata": {"name": "model"}, "spec": spec})
    assert all(pod.wait_scheduled() for pod in wait_pods(ns, 2))
    kueue.wait_usage(ns.name, {MEMORY: 40 * GI, GPU: 4})


def test_plain_pods_need_no_planner(kueue, placement_off, boot_node, ns):
    boot_node("h100-80gb:2")
    kueue.give_quota(ns.name, {MEMORY: "80Gi"})
    ns.create({MEMORY: "10Gi"}).wait_scheduled()
    kueue.wait_usage(ns.name, {MEMORY: 10 * GI})


# The limits, the annotations, and the charge in MiB.
SPELLINGS = [
    ({MEMORY: "10Gi"}, {}, 10 * 1024),
    ({GPU: 1}, {}, 80 * 1024),
    ({GPU: 2, MEMORY: "20Gi"}, {}, 40 * 1024),
    ({GPU: 2, "nvidia.com/gpumem": 4000}, {}, 8000),
    ({"nvidia.com/gpumem-percentage": 50}, {}, 50 * 819),
    ({"nvidia.com/mig-1g.10gb": 3}, {}, 30 * 1024),
    ({}, {"gpucarve.io/fraction": "1/4"}, 25 * 819),
    ({}, {"gpucarve.io/group": "g", "gpucarve.io/group-memory": "20Gi"}, 20 * 1024),
]


def test_the_example_charges_a_job_and_a_pod_alike_in_memory(kueue_in_memory, boot_node, ns):
    kueue = kueue_in_memory
    boot_node("h100-80gb:8")
    kueue.give_quota(ns.name, {MEMORY: "10Ti", GPU: "100"})
    expected = {}
    for number, (limits, annotations, mib) in enumerate(SPELLINGS):
        create_job(ns, f"job-{number}", limits, annotations=annotations)
        ns.create(limits, name=f"pod-{number}", annotations=annotations)
        expected |= dict.fromkeys((f"job-{number}", f"pod-{number}"), mib * MI)
    ns.create(name="mixed", containers=[container({GPU: 1}), container({MEMORY: "10Gi"}, name="small")])
    sidecar = container({GPU: 0}, name="sidecar")
    create_job(ns, "sidecar", containers=[container({"nvidia.com/gpumem": 4000}), sidecar])
    expected |= {"mixed": 90 * GI, "sidecar": 4000 * MI}

    wait_for("all to be admitted", lambda: len(kueue.charges(ns.name, MEMORY)) == len(expected))
    assert kueue.charges(ns.name, MEMORY) == expected


def test_the_example_teams_borrow_from_each_other(kueue_in_memory, cluster, node):
    kueue = kueue_in_memory
    node.boot("h100-80gb:2")

    def apply(name):
        cluster.kubectl("apply", "-f", "-", stdin=(EXAMPLE / name).read_text())

    def running(team):
        return cluster.api.within(team).all("pods", fieldSelector="status.phase=Running")

    def suspended():
        return [job for job in cluster.api.within("research").all("jobs") if job["spec"]["suspend"]]

    apply("teams.yaml")
    for team in ("research", "serving"):
        kueue.wait_queue(team)
        wait_for("its account", lambda team=team: cluster.api.within(team).find("serviceaccounts", "default"))
    try:
        apply("research.yaml")
        wait_for("both Jobs to run", lambda: len(running("research")) == 3, timeout=180)
        kueue.wait_usage("research", {MEMORY: 80 * GI}, "borrowed")

        apply("serving.yaml")
        model = Pod(cluster, cluster.api.within("serving"), "model")
        wait_for("the model to run", lambda: running("serving"), timeout=180)
        assert "g.20gb" in model.exec("nvidia-smi", "-L").stdout
        assert len(suspended()) == 1
        kueue.wait_usage("serving", {MEMORY: 20 * GI})
        kueue.wait_usage("research", {}, "borrowed")

        model.delete()
        wait_for("both Jobs to run again", lambda: len(running("research")) == 3, timeout=180)

        # Now the other team borrows: two whole cards.
        cluster.api.within("research").delete("jobs")
        serving = cluster.api.within("serving")
        serving.create("pods", pod_template({GPU: 2}) | {"metadata": {"name": "large"}})
        wait_for("the large pod to run", lambda: running("serving"), timeout=180)
        kueue.wait_usage("serving", {MEMORY: 80 * GI}, "borrowed")
    finally:
        cluster.kubectl("delete", "namespace", "research", "serving")


def test_with_workarounds_off_kueue_counts_the_devices_of_a_plain_pod(cluster, controller, boot_node, ns):
    kueue = installed(cluster)
    kueue.configure(
        {"deviceClassMappings": [{"name": "example.com/pieces", "deviceClassNames": ["gpucarve"]}]}
    )
    controller.stop()
    controller.start("--workarounds=off")
    boot_node("h100-80gb:4")
    kueue.give_quota(ns.name, {"example.com/pieces": "3"})
    assert ns.create({GPU: 2}).wait_scheduled() == ns.create({MEMORY: "10Gi"}).wait_scheduled()
    kueue.wait_usage(ns.name, {"example.com/pieces": 3})
