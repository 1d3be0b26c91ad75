"""Pods, put through the webhook and the scheduler with no polling."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from e2e.harness import Json

from .meter import cpu_seconds
from .site import Site

REFUSED = ("Unschedulable", "SchedulerError")


class Watch:
    """The namespace's objects of one resource, as far as their events have been read."""

    def __init__(self, site: Site, resource: str) -> None:
        self._events = site.open(site.ns.api.path(resource, watch="true", resourceVersion="0"))
        self.objects: dict[str, Json] = {}

    def until(self, name: str, condition: Callable[[Json], object]) -> Json:
        """Waits for the object to exist, and to meet the condition."""
        while name not in self.objects or not condition(self.objects[name]):
            self._read()
        return self.objects[name]

    def until_gone(self, name: str) -> None:
        while name in self.objects:
            self._read()

    def _read(self) -> None:
        event = json.loads(self._events.readline())
        assert event["type"] != "ERROR", event
        name = event["object"]["metadata"]["name"]
        self.objects[name] = event["object"]
        if event["type"] == "DELETED":
            del self.objects[name]


@dataclass
class Verdict:
    """`node` is empty if the pod waits. `cpu` is the scheduler's, in seconds."""

    pod: str
    node: str
    cpu: float
    seconds: float  # from its creation
    claims: list[str] = field(default_factory=list)
    offers: list[str] = field(default_factory=list)


def has_verdict(pod: Json) -> bool:
    """Until its gate is gone and its claims are there, the scheduler has not looked at a pod."""
    refusals = [c["message"] for c in pod["status"].get("conditions", []) if c.get("reason") in REFUSED]
    return "nodeName" in pod["spec"] or any("resourceclaim" not in text.lower() for text in refusals)


class Pods:
    def __init__(self, site: Site) -> None:
        self._ns = site.ns
        self._scheduler = site.pid_of("kube-scheduler")
        self._pods = Watch(site, "pods")
        self._claims = Watch(site, "resourceclaims")

    def place(self, limits: Mapping[str, str | int] | None = None, **template: Any) -> Verdict:
        """Takes what the harness's `pod_template` takes."""
        before = cpu_seconds(self._scheduler)
        start = time.perf_counter()
        pod = self._pods.until(self._ns.create(limits, **template).name, has_verdict)
        seconds = time.perf_counter() - start
        cpu = cpu_seconds(self._scheduler) - before

        verdict = Verdict(pod["metadata"]["name"], pod["spec"].get("nodeName", ""), cpu, seconds)
        sources = [*pod["spec"].get("resourceClaims", []), *pod["status"].get("resourceClaimStatuses", [])]
        for name in (source["resourceClaimName"] for source in sources if "resourceClaimName" in source):
            claim = self._claims.until(name, lambda each: not verdict.node or "allocation" in each["status"])
            verdict.claims.append(name)
            if verdict.node:
                verdict.offers += [r["device"] for r in claim["status"]["allocation"]["devices"]["results"]]
        return verdict

    def wait_bound(self, names: Iterable[str]) -> None:
        for name in names:
            self._pods.until(name, lambda pod: "nodeName" in pod["spec"])

    def wait_refused(self, names: Iterable[str]) -> None:
        for name in names:
            assert "nodeName" not in self._pods.until(name, has_verdict)["spec"], f"{name} has room"

    def wait_evicted(self, verdict: Verdict) -> None:
        self._pods.until(verdict.pod, lambda pod: "deletionTimestamp" in pod["metadata"])

    def wait_freed(self, verdict: Verdict) -> None:
        for claim in verdict.claims:
            self._claims.until(claim, lambda each: "allocation" not in each["status"])

    def remove(self, verdicts: Iterable[Verdict]) -> None:
        """Returns once their offers are free."""
        claims = []
        for verdict in verdicts:
            self._ns.api.delete("pods", verdict.pod, gracePeriodSeconds="0")
            claims += verdict.claims
        for claim in claims:
            self._claims.until_gone(claim)

    def try_out(self, limits: Mapping[str, str | int] | None = None, **template: Any) -> Verdict:
        """Places a pod, and removes it again."""
        verdict = self.place(limits, **template)
        self.remove([verdict])
        return verdict
