"""The real Kueue in a test cluster, from the folder that GPUCARVE_KUEUE names.

The folder has `manifests.yaml`, as a release of Kueue has it, and `manager`, the program in Kueue's image.
"""

import json
import os
from pathlib import Path

import yaml

from .harness import BUSYBOX_IMAGE, ApiError, Json, wait_for

FOLDER = os.environ.get("GPUCARVE_KUEUE")
NAMESPACE = "kueue-system"
API = "/apis/kueue.x-k8s.io/v1beta2"
CONFIG_FILE = "controller_manager_config.yaml"
UNITS = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "k": 10**3, "M": 10**6, "G": 10**9}


def amount(quantity: str) -> int:
    digits = quantity.rstrip("KMGTik")
    return int(digits) * UNITS.get(quantity[len(digits) :], 1)


def run_from_folder(deployment: Json) -> None:
    """The cluster has no registry. A slow machine must not get the program killed."""
    pod = deployment["spec"]["template"]["spec"]
    (manager,) = pod["containers"]
    manager |= {"image": BUSYBOX_IMAGE, "imagePullPolicy": "Never", "resources": {}}
    manager["volumeMounts"].append({"name": "program", "mountPath": "/manager", "readOnly": True})
    manager["readinessProbe"] |= {"initialDelaySeconds": 0, "periodSeconds": 1, "timeoutSeconds": 30}
    del manager["livenessProbe"]
    pod["securityContext"]["runAsUser"] = 65532
    pod["volumes"].append({"name": "program", "hostPath": {"path": str(Path(FOLDER, "manager").resolve())}})
    deployment["spec"]["strategy"] = {"type": "Recreate"}


class Kueue:
    def __init__(self, cluster) -> None:
        self._cluster = cluster
        self._resources: Json | None = None
        objects = yaml.load_all(Path(FOLDER, "manifests.yaml").read_text(), yaml.CSafeLoader)
        # The test cluster's API server cannot forward to another, which Kueue's visibility API is.
        self._objects = [each for each in objects if each["kind"] != "APIService"]
        self._deployment = self._take("Deployment")
        self._config_map = self._take("ConfigMap")
        run_from_folder(self._deployment)
        self._apply(self._objects)

    def _take(self, kind: str) -> Json:
        (found,) = [each for each in self._objects if each["kind"] == kind]
        self._objects.remove(found)
        return found

    def _apply(self, objects: list[Json]) -> None:
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self._cluster.kubectl("apply", "--server-side", "-f", "-", stdin=manifest)

    def configure(self, resources: Json) -> None:
        """Runs it with the release's configuration, and this section `resources`."""
        if resources == self._resources:
            return
        config = yaml.safe_load(self._config_map["data"][CONFIG_FILE])
        config["resources"] = resources
        config["leaderElection"]["leaderElect"] = False
        config["featureGates"] = {"VisibilityOnDemand": False}
        self._deployment["spec"]["template"]["metadata"]["annotations"]["resources"] = json.dumps(resources)
        self._apply([self._config_map | {"data": {CONFIG_FILE: yaml.safe_dump(config)}}, self._deployment])
        name = self._deployment["metadata"]["name"]

        def is_rolled_out() -> bool:
            stored = self._cluster.api.within(NAMESPACE).get("deployments", name)
            status = stored["status"]
            counts = [status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")]
            return status.get("observedGeneration") == stored["metadata"]["generation"] and counts == [1] * 3

        wait_for("Kueue to be ready", is_rolled_out, timeout=400, poll=0.5)
        wait_for("Kueue's webhook to answer", self._answers, poll=0.5)
        self._resources = resources

    def _answers(self) -> bool:
        try:
            self.create("resourceflavors?dryRun=All", "ResourceFlavor", "probe", {})
        except ApiError:
            return False
        return True

    def create(self, path: str, kind: str, name: str, spec: Json) -> None:
        body = {
            "apiVersion": API.removeprefix("/apis/"),
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec,
        }
        self._cluster.api.request("POST", f"{API}/{path}", body)

    def get(self, path: str) -> Json:
        return json.loads(self._cluster.api.request("GET", f"{API}/{path}"))

    def give_quota(self, namespace: str, quota: dict[str, str]) -> None:
        """A ClusterQueue of the namespace's name, which takes all its Jobs and pods."""
        resources = [{"name": name, "nominalQuota": most} for name, most in quota.items()]
        group = {"coveredResources": list(quota), "flavors": [{"name": namespace, "resources": resources}]}
        self.create("resourceflavors", "ResourceFlavor", namespace, {})
        self.create(
            "clusterqueues", "ClusterQueue", namespace, {"namespaceSelector": {}, "resourceGroups": [group]}
        )
        self.create(
            f"namespaces/{namespace}/localqueues", "LocalQueue", "default", {"clusterQueue": namespace}
        )
        self.wait_queue(namespace)

    def wait_queue(self, namespace: str) -> None:
        def is_active() -> bool:
            status = self.get(f"namespaces/{namespace}/localqueues/default").get("status", {})
            return any(each["status"] == "True" for each in status.get("conditions", []))

        wait_for(f"the queue of {namespace}", is_active)

    def usage(self, queue: str, part: str = "total") -> dict[str, int]:
        """What a ClusterQueue has admitted, or "borrowed", without the zeros."""
        flavors = self.get(f"clusterqueues/{queue}").get("status", {}).get("flavorsUsage", [])
        used = {each["name"]: amount(each[part]) for flavor in flavors for each in flavor["resources"]}
        return {name: total for name, total in used.items() if total}

    def wait_usage(self, queue: str, expected: dict[str, int], part: str = "total") -> None:
        __tracebackhide__ = True
        try:
            wait_for(f"the usage of {queue}", lambda: self.usage(queue, part) == expected)
        except AssertionError:
            assert self.usage(queue, part) == expected, self.refusals(queue)

    def workloads(self, namespace: str) -> list[Json]:
        return self.get(f"namespaces/{namespace}/workloads")["items"]

    def charges(self, namespace: str, resource: str) -> dict[str, int]:
        """Of the admitted Workloads, by the name of their Job or pod."""
        return {
            workload["metadata"]["ownerReferences"][0]["name"]: sum(
                amount(each["resourceUsage"].get(resource, "0")) for each in admission["podSetAssignments"]
            )
            for workload in self.workloads(namespace)
            if (admission := workload.get("status", {}).get("admission"))
        }

    def refusals(self, namespace: str) -> list[str]:
        """Why Workloads wait."""
        return [
            condition["message"]
            for workload in self.workloads(namespace)
            for condition in workload.get("status", {}).get("conditions", [])
            if (condition["type"], condition["status"]) == ("QuotaReserved", "False")
        ]

    def wait_refusal(self, namespace: str, words: str) -> None:
        __tracebackhide__ = True
        wait_for(f"Kueue to say {words!r}", lambda: any(words in each for each in self.refusals(namespace)))
