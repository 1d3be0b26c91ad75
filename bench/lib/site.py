"""A throwaway cluster with gpucarve's controller, for one benchmark."""

import os
import re
import ssl
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPResponse
from pathlib import Path

from e2e.harness import Cluster, FakeNode, Namespace, Release, wait_for
from e2e.harness.cluster import NODE
from e2e.harness.daemon import descendants


class Site:
    """The daemons are plain processes. The kubelet is stopped, since no pod has to run."""

    def __init__(self, folder: Path, undo: ExitStack) -> None:
        os.environ["GPUCARVE_DAEMONS"] = "process"
        self._undo = undo
        self.cluster = Cluster(folder, {})
        undo.callback(self.cluster.close)
        self.cluster.stop("kubelet")
        self.api = self.cluster.api
        self.api.patch("nodes", NODE, {"spec": {"unschedulable": True}})
        self.release = Release(self.cluster)
        assert self.release.controller
        self.controller = self.release.controller
        undo.callback(self.controller.close)
        self.controller.start()
        self.ns = Namespace(self.cluster)

    def new_fake_node(self, cpu: str = "64", memory: str = "512Gi") -> FakeNode:
        """A node with a real node daemon, once it is booted."""
        node = FakeNode(self.release, cpu, memory)
        self._undo.callback(node.close)
        return node

    def boot_nodes(self, nodes: list[FakeNode], gpus: list[str]) -> None:
        """They start side by side."""
        for node, cards in zip(nodes, gpus, strict=True):
            node.boot(cards, wait=False)
        for node in nodes:
            node.daemon.wait_ready()

    def restart_controller(self, *options: str) -> None:
        self.controller.stop()
        self.controller.start(*options)
        wait_for("it to lead", lambda: self.release.controller_metrics()["leader"])

    def retire(self, node: FakeNode) -> None:
        node.forget()
        self.api.delete("nodes", node.name)

    def pid_of(self, program: str) -> int:
        """Of kube-scheduler, or another part of Kubernetes."""
        init = int((self.cluster.folder / "pid").read_text())
        return next(p for p in descendants(init) if Path(f"/proc/{p}/comm").read_text()[:-1] == program[:15])

    def open(self, path: str, accept: str = "application/json") -> HTTPResponse:
        """A GET on a connection of its own, for an answer that is a stream or is not text."""
        tls = ssl.create_default_context(cafile=self.cluster.folder / "pki/ca.crt")
        connection = self.cluster.connect("127.0.0.1", 6443, tls)
        connection.request(
            "GET", path, headers={"Authorization": f"Bearer {self.api.token}", "Accept": accept}
        )
        return connection.getresponse()

    def requests(self) -> Counter[tuple[str, str]]:
        """How many the API server has answered, by verb and resource, as in ("PUT", "pods/status")."""
        counts: Counter[tuple[str, str]] = Counter()
        for line in self.api.request("GET", "/metrics").splitlines():
            if line.startswith("apiserver_request_total{"):
                labels = dict(re.findall(r'(\w+)="([^"]*)"', line))
                resource = "/".join(filter(None, (labels["resource"], labels["subresource"])))
                counts[labels["verb"], resource] += int(float(line.split()[-1]))
        return counts


@contextmanager
def new_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="gpucarve-") as folder, ExitStack() as undo:
        yield Site(Path(folder, "cluster"), undo)
