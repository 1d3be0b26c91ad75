"""What the webhook does for Kueue, without Kueue: the test gates pods and writes Workloads as it would."""

import json

import pytest

from .harness import ApiError, pod_template, wait_for

GPU, MEMORY = "nvidia.com/gpu", "nvidia.com/gpu_memory"
GROUP, VERSION = "kueue.x-k8s.io", "v1beta2"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
GATED = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}


class Workloads:
    def __init__(self, ns):
        self.api = ns.api
        self.path = f"/apis/{GROUP}/{VERSION}/namespaces/{ns.name}/workloads"

    def write(self, method, path, workload):
        return json.loads(self.api.request(method, self.path + path, workload))

    def create(self, template, query=""):
        spec = {"podSets": [{"name": "main", "count": 1, "template": template}]}
        header = {"apiVersion": f"{GROUP}/{VERSION}", "kind": "Workload", "metadata": {"generateName": "w-"}}
        return self.write("POST", query, header | {"spec": spec})

    def replace(self, workload):
        return self.write("PUT", "/" + workload["metadata"]["name"], workload)

    def are_served(self):
        try:
            return self.create({}, "?dryRun=All")
        except ApiError:
            return None


def spec_of(workload):
    return workload["spec"]["podSets"][0]["template"]["spec"]


@pytest.fixture
def workloads(cluster, controller, ns):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": "Workload", "plural": "workloads"},
        "versions": [{"name": VERSION, "served": True, "storage": True, "schema": schema}],
    }
    name = f"workloads.{GROUP}"
    cluster.api.request("POST", DEFINITIONS, {"metadata": {"name": name}, "spec": spec})
    wait_for("Workloads to be served", Workloads(ns).are_served)
    yield Workloads(ns)
    cluster.kubectl("delete", "customresourcedefinition", name)


def test_a_plain_pod_is_charged_what_it_asked_for_and_is_planned_once_admitted(workloads, boot_node, ns):
    node = boot_node("h100-80gb:2")
    pod = ns.create({GPU: 2, MEMORY: "20Gi"}, **GATED)
    stored = pod.get()["spec"]
    charged = spec_of(workloads.create({"spec": stored}))
    assert charged.pop("overhead") == {GPU: "2", MEMORY: "40Gi", "gpucarve.io/whole-cards": "0"}
    assert charged == {key: value for key, value in stored.items() if key != "resourceClaims"}

    ns.api.patch("pods", pod.name, {"spec": {"schedulingGates": [{"name": "gpucarve.io/planner"}]}})
    assert pod.wait_scheduled() == node.name
    assert "gpucarve.io/plan" in pod.claims()[0]["metadata"]["annotations"]


def test_a_job_is_charged_anew_when_it_changes_but_not_once_it_has_quota(workloads):
    workload = workloads.create(pod_template(annotations={"gpucarve.io/fraction": "1/4"}))
    assert spec_of(workload)["overhead"]["nvidia.com/gpumem-percentage"] == "25"

    workload["spec"]["podSets"][0]["template"] = pod_template({GPU: "3", MEMORY: "10Gi"})
    workload["status"] = {"admission": {"clusterQueue": "team"}}
    workload = workloads.replace(workload)
    assert spec_of(workload)["overhead"][MEMORY] == "20Gi"

    del spec_of(workload)["overhead"]
    assert "overhead" not in spec_of(workloads.replace(workload))


def test_only_workloads_with_gpus_wait_for_the_controller(workloads, controller):
    controller.stop()
    assert spec_of(workloads.create(pod_template({"cpu": "1"}))) == pod_template({"cpu": "1"})["spec"]
    with pytest.raises(ApiError, match=r"kueue\.gpucarve\.io"):
        workloads.create(pod_template({MEMORY: "10Gi"}))


def test_with_workarounds_off_a_plain_pod_keeps_its_template_for_kueue_to_read(workloads, controller, ns):
    controller.stop()
    controller.start("--workarounds=off")
    stored = ns.create({MEMORY: "10Gi"}, **GATED).get()["spec"]
    assert "resourceClaimTemplateName" in stored["resourceClaims"][0]
    assert spec_of(workloads.create({"spec": stored})) == stored
