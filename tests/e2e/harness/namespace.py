"""A test's own namespace, and the pods in it."""

import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .api import Json
from .cluster import NODE, Cluster
from .commands import Result, Word
from .pod import Pod, all_gone
from .wait import wait_for

BUSYBOX_IMAGE = "localhost/busybox:test"
PROBE_IMAGE = "localhost/cuda-probe:test"
REDHAT_PROBE_IMAGE = "localhost/cuda-probe-redhat:test"

WORKLOADS = ("cronjobs", "jobs", "deployments", "replicasets", "statefulsets", "daemonsets")

Limits = Mapping[str, str | int]


def container(limits: Limits | None = None, *, name: str = "main", **fields: Any) -> Json:
    """It idles in the probe's image unless `fields` say otherwise."""
    return {"name": name, "image": PROBE_IMAGE, "resources": {"limits": dict(limits or {})}, **fields}


def pod_template(
    limits: Limits | None = None,
    *,
    annotations: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    **spec: Any,
) -> Json:
    """A pod that is quick to start and to end, also for Deployments and Jobs. `spec` overrides its fields."""
    return {
        "metadata": {"annotations": dict(annotations or {}), "labels": dict(labels or {})},
        "spec": {
            "containers": [container(limits)],
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            **spec,
        },
    }


class Namespace:
    _numbers = itertools.count(1)

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pod_numbers = itertools.count(1)
        self.name = f"test-{next(self._numbers)}"
        self.api = cluster.api.within(self.name)
        cluster.api.create("namespaces", {"metadata": {"name": self.name}})
        wait_for("the default service account", lambda: self.api.find("serviceaccounts", "default"))

    def manifest(self, limits: Limits | None = None, *, name: str = "", **template: Any) -> Json:
        """A whole pod. It takes what `pod_template` takes, as do `create` and `run`."""
        pod: Json = {"apiVersion": "v1", "kind": "Pod", **pod_template(limits, **template)}
        pod["metadata"]["name"] = name or f"pod-{next(self._pod_numbers)}"
        return pod

    def create(self, limits: Limits | None = None, **template: Any) -> Pod:
        return self.pod(self.api.create("pods", self.manifest(limits, **template))["metadata"]["name"])

    def run(self, limits: Limits | None = None, **template: Any) -> Pod:
        __tracebackhide__ = True
        return self.create(limits, **template).wait_running()

    def run_many(self, count: int, limits: Limits | None = None, **template: Any) -> list[Pod]:
        """They start side by side, which takes little longer than one."""
        __tracebackhide__ = True
        pods = [self.create(limits, **template) for _ in range(count)]
        return [pod.wait_running() for pod in pods]

    def pod(self, name: str) -> Pod:
        return Pod(self._cluster, self.api, name)

    def pods(self, **query: str) -> list[Pod]:
        return [self.pod(pod["metadata"]["name"]) for pod in self.api.all("pods", **query)]

    def kubectl(self, *arguments: Word, stdin: str = "", check: bool = True) -> Result:
        __tracebackhide__ = True
        return self._cluster.kubectl("--namespace", self.name, *arguments, stdin=stdin, check=check)

    def apply(self, manifest: Json | Path, *, check: bool = True) -> Result:
        """With the real kubectl, whose stderr has the warnings and refusals that a user sees."""
        __tracebackhide__ = True
        text = manifest.read_text() if isinstance(manifest, Path) else json.dumps(manifest)
        return self.kubectl("apply", "-f", "-", stdin=text, check=check)

    def describe(self) -> str:
        events = sorted(self.api.all("events"), key=lambda event: int(event["metadata"]["resourceVersion"]))
        return "\n".join(f"{e['involvedObject']['name']}: {e['reason']}: {e['message']}" for e in events)

    def empty(self) -> None:
        """Ends its pods, claims and quotas. Deleting the namespace would take five seconds more."""
        for resource in (*WORKLOADS, "resourcequotas"):
            self.api.delete(resource)
        wait_for(f"the pods of {self.name} to go", self._delete_pods)
        if self._cluster.has_dra:
            self.api.delete("resourceclaims")
            wait_for(f"the claims of {self.name} to go", lambda: not self.api.all("resourceclaims"))
            self.api.delete("resourceclaimtemplates")

    def _delete_pods(self) -> bool:
        """Those with no kubelet go first, so that none is scheduled into the room that the others leave."""
        self.api.delete("pods", fieldSelector=f"spec.nodeName!={NODE}", gracePeriodSeconds="0")
        self.api.delete("pods", gracePeriodSeconds="1")
        return all_gone(self.api)
