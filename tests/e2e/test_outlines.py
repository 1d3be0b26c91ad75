"""Commands read one ResourceSlice of each shape, and show the same as if they had read them all."""

import json
import re

from .harness import wait_for
from .tool import gpucarve_json

OUTLINE = "gpucarve.io/outline"
COPIES = 12


def test_status_shows_the_same_with_outlines_without_them_and_with_untrue_ones(cluster, new_fake_node):
    node = new_fake_node()
    node.boot("a30:1,l4:1")

    def whole_pool():
        found = node.resource_slices()
        return {len(found)} == {each["spec"]["pool"]["resourceSliceCount"] for each in found} and found

    originals = wait_for("the offers", whole_pool)
    assert all(OUTLINE in each["metadata"].get("annotations", {}) for each in originals)
    copies = [new_fake_node() for _ in range(COPIES)]
    for number, copy in enumerate(copies):
        for each in originals:
            metadata = {key: each["metadata"][key] for key in ("name", "annotations")}
            text = json.dumps({"metadata": metadata, "spec": each["spec"]}).replace(node.name, copy.name)
            cluster.api.create("resourceslices", json.loads(re.sub(r"GPU-\w{4}", f"GPU-{number:04}", text)))

    def bytes_listed():
        pattern = (
            r'^apiserver_response_sizes_sum\{.*resource="resourceslices".*verb="(?:LIST|GET)".*\} (\S+)$'
        )
        return sum(map(float, re.findall(pattern, cluster.api.request("GET", "/metrics"), re.MULTILINE)))

    def status():
        before = bytes_listed()
        return gpucarve_json(cluster, "status"), bytes_listed() - before

    wait_for("every node", lambda: len(status()[0]["nodes"]) == COPIES + 1)
    outlined, few_bytes = min((status() for _ in range(3)), key=lambda each: each[1])  # Others list them too.

    # An edit leaves the outline as it was.
    edited = next(each for each in copies[0].resource_slices() if "productName" in json.dumps(each))
    for device in edited["spec"]["devices"]:
        device["attributes"]["closed"] = {"string": "by hand"}
    name = edited["metadata"]["name"]
    cluster.api.replace("resourceslices", name, edited, fieldManager="editor")
    wait_for("the edit to show", lambda: json.dumps(status()[0]).count('"by hand"') == 1)
    cluster.api.delete("resourceslices", fieldSelector=f"spec.nodeName={copies[0].name}")

    for copy in copies[1:]:
        for each in copy.resource_slices():
            cluster.api.patch("resourceslices", each["metadata"]["name"], {"metadata": {"annotations": None}})
    outlined["nodes"] = [each for each in outlined["nodes"] if each["name"] != copies[0].name]
    wait_for(
        "the same from all that is listed",
        lambda: (now := status())[0] == outlined and now[1] > 3 * few_bytes,
    )
