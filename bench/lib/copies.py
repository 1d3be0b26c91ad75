"""A cluster of many nodes, each a copy of one real node with its offers, pods and claims."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

import yaml
from e2e.harness import CHART, NODE, Json, wait_for
from e2e.kubelet import Claim, Kubelet

from .pods import Pods
from .site import Site

PODS_OF_A_NODE = 4
DAEMON_PORT = 8080
SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")


class Original:
    """What there is of a node with 8 H100s and a real daemon, on which the planner has placed pods."""

    def __init__(self, site: Site) -> None:
        node = site.new_fake_node()
        node.boot("h100-80gb:8")
        kubelet, pods = Kubelet(node, site.ns), Pods(site)
        placed = [pods.place({"nvidia.com/gpu_memory": "40Gi"}) for _ in range(PODS_OF_A_NODE)]
        claims = site.ns.api.all("resourceclaims")
        for metadata in (claim["metadata"] for claim in claims):
            assert kubelet.prepare(Claim(site.ns.name, metadata["uid"], metadata["name"])) == ""

        def whole_pool() -> list[Json] | None:
            found = node.resource_slices()
            return found if {len(found)} == {s["spec"]["pool"]["resourceSliceCount"] for s in found} else None

        times = []
        for _ in range(3):
            time.sleep(0.3)  # The daemon spaces its readings out.
            start = time.perf_counter()
            self.page = node.http_get("/usage")[1]
            times.append(time.perf_counter() - start)
        self.page_seconds = median(times)
        self.name = node.name
        self.objects = {
            "nodes": [node.get()],
            "resourceslices": wait_for("the offers", whole_pool),
            "resourceclaims": claims,
            "pods": site.ns.api.all("pods"),
        }
        pods.remove(placed)
        site.retire(node)


def daemon_pods(site: Site) -> list[Json]:
    """The pods that the chart runs on each node."""
    rendered = site.cluster.run("helm", "template", "gpucarve", CHART, "-n", "gpucarve").stdout
    return [
        {"metadata": {**template["metadata"], "name": each["metadata"]["name"]}, "spec": template["spec"]}
        for each in yaml.safe_load_all(rendered)
        if each and each["kind"] == "DaemonSet"
        for template in [each["spec"]["template"]]
    ]


class Copies:
    """The scheduler and the controllers must be stopped, and the webhook removed."""

    def __init__(self, site: Site, original: Original) -> None:
        self._site = site
        self._original = original
        self._daemons = daemon_pods(site)
        addresses = site.api.get("nodes", NODE)["status"]["addresses"]
        self.address = next(each["address"] for each in addresses if each["type"] == "InternalIP")

    def add(self, number: int) -> None:
        name = f"copy-{number}"
        text = re.sub(r"GPU-[0-9a-f]{4}", f"GPU-{number:04x}", json.dumps(self._original.objects))
        text = text.replace(self._original.name, name).replace('"pod-', f'"{name}-pod-')
        for resource, objects in json.loads(text).items():
            for each in objects:
                if resource == "resourceclaims":
                    each["metadata"]["name"] = f"{name}-{each['metadata']['name']}"
                self._create(resource, each)
        for daemon in self._daemons:
            pod = json.loads(json.dumps(daemon))
            pod["metadata"] |= {"name": f"{pod['metadata']['name']}-{number}", "namespace": "gpucarve"}
            pod["spec"]["nodeName"] = name
            self._create("pods", pod | {"status": {"phase": "Running", "podIP": self.address}})

    def _create(self, resource: str, body: Json) -> None:
        metadata = {key: value for key, value in body["metadata"].items() if key not in SET_BY_THE_SERVER}
        api = self._site.api.within(metadata["namespace"]) if "namespace" in metadata else self._site.api
        api.request("POST", api.path(resource), body | {"metadata": metadata})
        if resource in ("pods", "resourceclaims"):
            api.patch(resource, f"{metadata['name']}/status", {"status": body["status"]})

    @contextmanager
    def answering(self) -> Iterator[None]:
        """One server stands in for all the daemons. It gives the real daemon's page, as late as that did."""
        original = self._original

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                page = original.page.replace('"pod-', f'"{threading.get_native_id()}-pod-').encode()
                time.sleep(original.page_seconds)
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + page)

        server = ThreadingHTTPServer((self.address, DAEMON_PORT), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = self._site.cluster.new_socket()
        server.socket.bind(server.server_address)
        server.socket.listen(1024)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()
