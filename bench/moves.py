"""Jobs that come and go and may be moved, through the real scheduler and node daemons."""

import time
from collections import deque

from e2e.harness import Json, pod_template, wait_for

from .lib import slice_model
from .lib.pods import has_verdict
from .lib.report import Report
from .lib.site import Site, new_site

POLL_SECONDS = 0.01
# How long a refused pod is given for a plan to show, if the cluster has that much memory free in all.
PLAN_SECONDS = 3
# The trace's hours pass in minutes here, so it pauses where it would come near the controller's rate limit.
MOVES_PER_MINUTE = 20


class Jobs:
    """Each job is a ReplicaSet of one movable pod, which ends as soon as it is deleted."""

    def __init__(self, site: Site, nodes: int) -> None:
        self._site, self._api = site, site.ns.api
        self._free = nodes * slice_model.CARDS * slice_model.UNITS
        self._count = 0
        self._recent_moves: deque[float] = deque()
        self.moves = 0

    def _pods(self, job: str) -> list[Json]:
        return self._api.all("pods", labelSelector=f"job={job}", resourceVersion="0")

    def _is_moving(self) -> bool:
        nodes = self._site.api.all("nodes", resourceVersion="0")
        return any("gpucarve.io/reserved" in node["metadata"].get("annotations", {}) for node in nodes)

    def _wait_for_moves(self) -> None:
        deadline = time.monotonic() + PLAN_SECONDS
        while not self._is_moving():
            if time.monotonic() > deadline:
                return
            time.sleep(POLL_SECONDS)
        wait_for("the moves to end", lambda: not self._is_moving())
        path = self._site.api.path("resourceslices")
        wait_for("the cards to open", lambda: "reserved while" not in self._site.api.request("GET", path))

        total = int(self._site.release.controller_metrics()['evictions_total{reason="move"}'])
        self._recent_moves += [time.monotonic()] * (total - self.moves)
        self.moves = total
        while len(self._recent_moves) > MOVES_PER_MINUTE:
            time.sleep(max(self._recent_moves.popleft() + 60 - time.monotonic(), 0))

    def take(self, size: int) -> tuple[str, int] | None:
        self._count += 1
        job = f"job-{self._count}"
        template = pod_template(
            {"nvidia.com/gpu_memory": f"{size * 10}Gi"},
            labels={"job": job},
            annotations={"gpucarve.io/movable": "true"},
            terminationGracePeriodSeconds=0,
        )
        spec = {"selector": {"matchLabels": {"job": job}}, "template": template}
        self._api.create("replicasets", {"metadata": {"name": job}, "spec": spec})
        (pod,) = wait_for("a verdict", lambda: list(filter(has_verdict, self._pods(job))), poll=POLL_SECONDS)
        self._free -= size
        if "nodeName" not in pod["spec"] and self._free >= 0:
            self._wait_for_moves()
            pod = self._api.get("pods", pod["metadata"]["name"])
        if "nodeName" in pod["spec"]:
            return job, size
        self.give_back((job, size))
        return None

    def give_back(self, held: tuple[str, int]) -> None:
        job, size = held
        (pod,) = self._pods(job)
        claim = pod["spec"]["resourceClaims"][0]["resourceClaimName"]
        self._api.delete("replicasets", job)
        wait_for("its claim to go", lambda: not self._api.find("resourceclaims", claim), poll=POLL_SECONDS)
        self._free += size

    def assert_all_run(self) -> None:
        assert all("nodeName" in pod["spec"] for pod in self._api.all("pods")), "a moved pod has no place"


def measure(report: Report) -> None:
    for nodes in report.size((1, 10), (1,)):
        jobs = slice_model.trace(report.size(3000, 40), report.seed, nodes)
        with new_site() as site:
            site.boot_nodes([site.new_fake_node() for _ in range(nodes)], ["h100-80gb:8"] * nodes)
            host = Jobs(site, nodes)
            accepted = slice_model.percent_of_memory(jobs, slice_model.play(jobs, host))
            host.assert_all_run()

        bound = slice_model.percent_of_memory(jobs, slice_model.play(jobs, slice_model.Unfragmented(nodes)))
        label = f"{len(jobs):,} jobs on {nodes} node{'s' * (nodes > 1)}"
        report.figure(f"{label}: memory accepted", accepted, "%")
        report.figure(f"{label}: against no fragmentation", accepted / bound, "x", at_least=0.99)
        report.figure(f"{label}: moves in 100 jobs", 100 * host.moves / len(jobs), at_most=6)
