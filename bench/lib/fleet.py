"""Many nodes with no daemon, each a copy of what a real node daemon has published."""

import json
import re

from e2e.harness import Json, wait_for
from e2e.harness.node import NO_RULES

from .site import Site


def published_by(site: Site, gpus: str, policy: str = NO_RULES) -> list[Json]:
    """The `spec` of each ResourceSlice of an idle node. The node is gone afterwards."""
    node = site.new_fake_node()
    node.boot(gpus, policy=policy)

    def whole_pool() -> list[Json] | None:
        specs = [each["spec"] for each in node.resource_slices()]
        return specs if all(spec["pool"]["resourceSliceCount"] == len(specs) for spec in specs) else None

    specs = wait_for("the offers", whole_pool)
    site.retire(node)
    return specs


def devices_of(specs: list[Json]) -> dict[str, Json]:
    return {device["name"]: device for spec in specs for device in spec.get("devices", [])}


def hold(site: Site, node: str, devices: list[str]) -> None:
    """Makes a claim that has these devices, with no help from the scheduler."""
    name = f"{node}-{devices[0]}"
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpucarve"}}]}}
    claim: Json = site.ns.api.create("resourceclaims", {"metadata": {"name": name}, "spec": spec})
    results = [
        {"request": "gpu", "driver": "gpu.nvidia.com", "pool": node, "device": each} for each in devices
    ]
    claim["status"] = {
        "allocation": {"devices": {"results": results}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": claim["metadata"]["uid"]}],
    }
    site.ns.api.replace("resourceclaims", f"{name}/status", claim)


class Fleet:
    def __init__(self, site: Site, specs: list[Json]) -> None:
        self._site = site
        self._api = site.api
        self._specs = json.dumps(specs)
        self.nodes: list[str] = []

    def add_node(self) -> str:
        """Its offers come first, so the scheduler never sees it without them."""
        number = len(self.nodes)
        name = f"copy-{number}"
        specs = json.loads(re.sub(r"GPU-[0-9a-f]{4}", f"GPU-{number:04x}", self._specs))
        for position, spec in enumerate(specs):
            spec["nodeName"] = spec["pool"]["name"] = name
            body = {"metadata": {"name": f"{name}-{position:03}"}, "spec": spec}
            self._api.request("POST", self._api.path("resourceslices"), body)

        status = {
            "capacity": {"cpu": "64", "memory": "512Gi", "pods": "250"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        self._api.create("nodes", {"metadata": metadata, "status": status})
        self._api.patch("nodes", name, {"spec": {"taints": None}})
        self.nodes.append(name)
        return name

    def grow_to(self, count: int) -> None:
        while len(self.nodes) < count:
            self.add_node()

    def node_bytes(self) -> int:
        """Of one node's ResourceSlices, as the scheduler receives them."""
        path = self._api.path("resourceslices", fieldSelector=f"spec.nodeName={self.nodes[0]}")
        return len(self._site.open(path, "application/vnd.kubernetes.protobuf").read())
