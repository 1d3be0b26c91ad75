"""A burst of pods rewrites a node's ResourceSlices a few times, and not once for each pod."""

import json
import ssl

from .harness import wait_for
from .kubelet import Kubelet


def count_writes(cluster, node, since):
    """Replays the changes to the node's ResourceSlices."""
    tls = ssl.create_default_context(cafile=cluster.folder / "pki/ca.crt")
    connection = cluster.connect("127.0.0.1", 6443, tls)
    query = {"watch": "true", "resourceVersion": str(since), "timeoutSeconds": "1"}
    path = cluster.api.path("resourceslices", fieldSelector=f"spec.nodeName={node.name}", **query)
    connection.request("GET", path, headers={"Authorization": f"Bearer {cluster.api.token}"})
    kinds = [json.loads(line)["type"] for line in connection.getresponse()]
    assert set(kinds) == {"MODIFIED"}
    return len(kinds)


def test_a_burst_is_published_in_a_few_writes_and_ends_exact(cluster, new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:4")
    idle = node.resource_slices()
    kubelet = Kubelet(node, ns)
    names = [f"gpu-{card}-mig-1g10gb-19-{start}" for card in range(2) for start in range(7)]
    for name in names:
        assert kubelet.prepare(kubelet.allocate(name)) == ""
        node.http_get("/metrics")  # Scrapes are spaced 250 ms apart, and so are the pods.

    def is_exact():
        offers = node.offers()
        room = {offer["piecesWithRoom"] for name, offer in offers.items() if "1g10gb-19" in name}
        return room == {14} and all("uuid" in offers[name] for name in names)

    wait_for("the room and the UUIDs", is_exact)
    since = max(int(each["metadata"]["resourceVersion"]) for each in idle)
    assert count_writes(cluster, node, since) <= 3 * len(idle)
