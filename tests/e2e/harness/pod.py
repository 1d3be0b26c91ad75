"""A pod that a test has made."""

from .api import Api, Json
from .cluster import Cluster
from .commands import Result, run
from .wait import wait_for

ENDED = ("Succeeded", "Failed")


def all_gone(api: Api, **query: str) -> bool:
    """Whether no pod matches. The kubelet reports that a deleted pod has ended once it has stopped the
    containers and unprepared the claims, and then takes a second to remove it. That second is saved here."""
    pods = api.all("pods", **query)
    for pod in pods:
        if pod["metadata"].get("deletionGracePeriodSeconds") and pod["status"]["phase"] in ENDED:
            api.delete("pods", pod["metadata"]["name"], gracePeriodSeconds="0")
    return not pods


class Pod:
    """Where a method takes a container's name, the default is the pod's first."""

    def __init__(self, cluster: Cluster, api: Api, name: str) -> None:
        self._cluster = cluster
        self._api = api
        self.name = name

    def __repr__(self) -> str:
        return f"pod {self.name}"

    def get(self) -> Json:
        return self._api.get("pods", self.name)

    @property
    def phase(self) -> str:
        return str(self.get()["status"]["phase"])

    def condition(self, kind: str) -> Json:
        """Empty if the pod has no such condition yet."""
        return next((c for c in self.get()["status"].get("conditions", []) if c["type"] == kind), {})

    def wait_running(self) -> "Pod":
        __tracebackhide__ = True
        wait_for(f"{self} to run", lambda: self.phase != "Pending")
        assert self.phase == "Running", self.get()["status"]
        return self

    def wait_finished(self) -> str:
        """Gives Succeeded or Failed."""
        __tracebackhide__ = True
        wait_for(f"{self} to finish", lambda: self.phase in ENDED)
        return self.phase

    def wait_scheduled(self) -> str:
        """Gives the node's name. On a fake node a pod gets no further."""
        __tracebackhide__ = True
        wait_for(f"{self} to be scheduled", lambda: "nodeName" in self.get()["spec"])
        return str(self.get()["spec"]["nodeName"])

    def wait_unschedulable(self) -> str:
        """Gives the scheduler's reason, once it has looked at the pod with all its claims in place."""
        __tracebackhide__ = True

        def verdict() -> str | None:
            condition = self.condition("PodScheduled")
            assert condition.get("status") != "True", f"{self} was scheduled"
            message: str = condition.get("message", "")
            is_held = condition.get("reason") == "SchedulingGated" or "resourceclaim" in message.lower()
            return None if is_held else message

        return wait_for(f"the scheduler to refuse {self}", verdict)

    def delete(self, *, wait: bool = True) -> None:
        """When the pod is gone, the kubelet has unprepared its claims."""
        self._api.delete("pods", self.name)
        if wait:
            self.wait_gone()

    def wait_gone(self) -> None:
        __tracebackhide__ = True
        wait_for(f"{self} to go", lambda: all_gone(self._api, fieldSelector=f"metadata.name={self.name}"))

    def claims(self) -> list[Json]:
        pod = self.get()
        extended = pod["status"].get("extendedResourceClaimStatus", {})
        sources = [*pod["spec"].get("resourceClaims", []), *pod["status"].get("resourceClaimStatuses", [])]
        names = [source.get("resourceClaimName") for source in (*sources, extended)]
        return [claim for name in names if name and (claim := self._api.find("resourceclaims", name))]

    def offers(self) -> list[str]:
        """The names of the DRA devices that the scheduler gave it, such as gpu-0."""
        allocations = (claim["status"].get("allocation") for claim in self.claims())
        return [result["device"] for each in allocations if each for result in each["devices"]["results"]]

    def events(self) -> list[Json]:
        return self._api.all("events", fieldSelector=f"involvedObject.name={self.name}")

    def status(self, container: str = "") -> Json:
        pod = self.get()
        name = container or pod["spec"]["containers"][0]["name"]
        statuses = pod["status"].get("containerStatuses", []) + pod["status"].get("initContainerStatuses", [])
        return next(status for status in statuses if status["name"] == name)

    def exec(self, *command: str, container: str = "", check: bool = True) -> Result:
        __tracebackhide__ = True
        return run(*self._cluster.in_container(self.status(container)["containerID"], *command), check=check)

    def env(self, container: str = "") -> dict[str, str]:
        lines = self.exec("env", container=container).stdout.splitlines()
        return dict(line.split("=", 1) for line in lines)

    def log(self, container: str = "") -> str:
        path = self._api.path("pods", f"{self.name}/log", container=self.status(container)["name"])
        return self._api.request("GET", path)
