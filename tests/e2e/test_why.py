"""gpucarve why, and the webhook's warning, compared with what the real scheduler does."""

import json

import pytest

from .harness import container, pod_template, wait_for
from .tool import as_tenant, gpucarve, gpucarve_json

GPU = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpu_memory"


@pytest.fixture
def why(cluster, ns):
    def explain(pod, *options):
        answer = gpucarve_json(cluster, "why", pod.name, "-n", ns.name, *options)
        return answer["verdict"], answer["message"].removeprefix(pod.name)

    return explain


def placed(ns, limits=None, **template):
    pod = ns.create(limits, **template)
    pod.wait_scheduled()
    return pod


def refused(ns, limits=None, **template):
    pod = ns.create(limits, **template)
    pod.wait_unschedulable()
    return pod


@pytest.mark.usefixtures("placement_off")
def test_it_says_what_a_pod_got_and_how_that_was_rounded(cluster, new_fake_node, ns, why, tmp_path):
    node = new_fake_node()
    node.boot("h100-80gb:3,l40s:1")
    of_node = f"of {node.name}"
    team = {"gpucarve.io/group": "team", "gpucarve.io/group-memory": "20Gi", "gpucarve.io/product": "H100"}
    small = placed(ns, {MEMORY: "5Gi"}, name="small")
    share = placed(ns, {MEMORY: "4Gi"}, annotations={"gpucarve.io/isolation": "mps"})
    two = placed(
        ns, containers=[container({GPU: 1}, name="a"), container({"nvidia.com/gpucores": 10}, name="b")]
    )
    pair = placed(ns, {GPU: 2, MEMORY: "40Gi"})
    first, second = (placed(ns, {MEMORY: "8Gi"}, annotations=team) for _ in range(2))

    assert gpucarve(cluster, "why", f"{ns.name}/small").stdout == (
        f"small got a slice of 10Gi (1g.10gb) on gpu-0 {of_node}. "
        "It asked for 5Gi, which was rounded up; 9984Mi is usable.\n"
    )
    assert why(share) == (
        "granted",
        f" got an MPS share of 5.5Gi on gpu-3 {of_node}. It asked for 4Gi, which was rounded up.",
    )
    assert why(pair)[1].startswith(" got 2 slices of 40Gi (4g.40gb) on gpu-0 and gpu-")
    assert why(pair)[1].endswith(". Of that size, 40448Mi is usable.")
    assert f", which it shares with {first.name}, and its own limit is 8Gi." in why(second)[1]
    assert why(two)[1].startswith('\'s container "a" got a whole card of 80Gi on gpu-')
    assert ' Its container "b" got a slice of 10Gi' in why(two)[1]
    assert "asked for 10% of a card's compute, which was rounded up" in why(two)[1]
    assert why(ns.create()) == ("no-request", " asks for no GPU.")

    tenant = ("--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
    assert why(small, *tenant) == ("granted", f" got {small.offers()[0]} {of_node}.")
    assert (
        "you may not see what the cards hold. The scheduler says: " in why(refused(ns, {GPU: 2}), *tenant)[1]
    )


def test_it_says_what_a_waiting_pod_waits_for_and_is_proved_right(cluster, new_fake_node, ns, why):
    assert why(refused(ns, {GPU: 1}, name="early"))[0] == "no-cards"
    ns.pod("early").delete()
    node = new_fake_node()
    node.boot("h100-80gb:2")
    of_node = f"of {node.name}"
    card_1 = {"gpucarve.io/uuid": node.offers()["gpu-1"]["uuid"]}
    placed(ns, {MEMORY: "10Gi"}, name="a")
    placed(ns, {MEMORY: "10Gi"}, name="b")
    placed(ns, {MEMORY: "10Gi"}, name="x", annotations=card_1)

    assert why(refused(ns, {GPU: 2}, name="both")) == (
        "busy",
        " asks for 2 whole cards; too little is free: "
        f"gpu-0 and gpu-1 {of_node} free up when pods a, b and x end. "
        "Pod a has no lower priority. Pod b has no lower priority. Pod x has no lower priority.",
    )
    ns.pod("both").delete()
    elsewhere = refused(ns, {MEMORY: "10Gi"}, nodeSelector={"pool": "other"})
    assert why(elsewhere)[0] == "nodes-ruled-out"
    verdict, message = why(refused(ns, {MEMORY: "10Gi", "cpu": "1000"}))
    assert verdict == "other"
    assert message.startswith(f" asks for 10Gi; that is free on {node.name}. The scheduler says: ")
    assert "Insufficient cpu" in message

    big = refused(ns, {MEMORY: "60Gi"})
    verdict, message = why(big)
    assert verdict == "fragmented" and message.startswith(
        f" asks for 60Gi; enough is free, but not in one piece: gpu-1 {of_node} frees up when pod x ends. "
    )
    (blocker,) = gpucarve_json(cluster, "why", f"pod/{big.name}", "-n", ns.name)["waitsFor"]
    assert (blocker["namespace"], blocker["pod"]) == (ns.name, "x")
    assert message.endswith(f" Pod x {blocker['keptBy']}.")
    ns.api.delete("pods", "x", gracePeriodSeconds="0")
    big.wait_scheduled()

    gpucarve(cluster, "drain", "gpu-0", "--node", node.name)
    wait_for("gpu-0 to close", lambda: "closed" in node.offers()["gpu-0"])
    card_0 = {"gpucarve.io/uuid": node.offers()["gpu-0"]["uuid"]}
    assert why(refused(ns, {MEMORY: "10Gi"}, annotations=card_0)) == (
        "closed",
        f" asks for 10Gi; gpu-0 {of_node} could serve it, but is closed (drained).",
    )

    quota = {"gpucarve.deviceclass.resource.k8s.io/devices": "0"}
    ns.api.create("resourcequotas", {"metadata": {"name": "gpus"}, "spec": {"hard": quota}})
    wait_for("the quota to count", lambda: ns.api.get("resourcequotas", "gpus")["status"].get("used"))
    over = ns.create({GPU: 1})
    wait_for("its event", lambda: any("quota" in event["message"] for event in over.events()))
    assert why(over)[0] == "no-claim"
    assert "its claim cannot be made: exceeded quota: gpus" in why(over)[1]


def test_kubectl_apply_warns_of_just_those_requests_that_the_scheduler_never_serves(new_fake_node, ns, why):
    def warning(manifest):
        return ns.kubectl("apply", "--dry-run=server", "-f", "-", stdin=json.dumps(manifest)).stderr

    def apply_with_warnings(manifest, *reasons):
        """The webhook's picture of the cluster lags, and may still have the last test's nodes."""

        def are_given():
            lines = warning(manifest).splitlines()
            return len(lines) == len(reasons) and all(map(str.__contains__, lines, reasons))

        wait_for(f"the warnings {reasons}", are_given)
        ns.apply(manifest)

    # A cluster may have no card yet.
    apply_with_warnings(ns.manifest({MEMORY: "100Gi"}, name="big"))
    new_fake_node().boot("h100-80gb:4")
    new_fake_node().boot("l40s:2", driver="550.54.15")
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": {"a": "b"}},
        "template": pod_template({MEMORY: "100Gi"}, labels={"a": "b"}),
    }
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "big"}, "spec": spec}
    apply_with_warnings(
        deployment,
        "Warning: the pod asks for 100Gi; the largest piece in this cluster is 80Gi. "
        "It will wait for a node that can serve it",
    )
    assert why(ns.pod("big")) == ("never-fits", " asks for 100Gi; the largest piece in this cluster is 80Gi.")

    def manifests(cases):
        items = [
            ns.manifest(limits, annotations={f"gpucarve.io/{k}": v for k, v in annotations.items()})
            for limits, annotations, *_ in cases
        ]
        return {"apiVersion": "v1", "kind": "List", "items": items}

    impossible = [
        ({GPU: 5}, {}, "5 whole cards; no node has more than 4"),
        ({GPU: 5, MEMORY: "10Gi"}, {}, "no node has more than 4 that could serve"),
        ({MEMORY: "46Gi"}, {"product": "L40S"}, "the largest piece of its choice is 45Gi"),
        ({MEMORY: "44Gi"}, {"isolation": "mps"}, "the largest MPS share in this cluster is 44945Mi"),
        (
            {MEMORY: "1Gi"},
            {"isolation": "mps", "product": "H100"},
            "no card of its choice gives that as an MPS share",
        ),
        ({GPU: 1}, {"product": "A100"}, 'no card\'s model matches "A100"; this cluster has only NVIDIA '),
        (
            {GPU: 1},
            {"product": "L40S", "driver-version": ">550"},
            'no such card has a driver ">550"; there is only 550.54.15',
        ),
        (
            {GPU: 1},
            {"uuid": "GPU-00000000-0000-0000-0000-000000000000"},
            "no card in this cluster has a UUID",
        ),
        ({"nvidia.com/mig-3g.20gb": 1}, {}, "offers nvidia.com/mig-3g.20gb, only nvidia.com/mig-1g.10gb"),
        ({"nvidia.com/mig-4g.40gb": 5}, {}, "no node has more than 4"),
        ({GPU + ".shared": 1}, {}, "offers nvidia.com/gpu.shared, only nvidia.com/gpu"),
    ]
    never = manifests(impossible)
    apply_with_warnings(never, *(reason for *_, reason in impossible))

    possible = manifests(
        [
            ({GPU: 2, MEMORY: "40Gi"}, {"product": "H100"}),
            ({MEMORY: "42Gi"}, {"isolation": "mps"}),
            ({MEMORY: "45Gi"}, {"driver-version": "<=550.54"}),
            ({"nvidia.com/mig-1g.10gb": 3}, {}),
            ({}, {"fraction": "1/4", "isolation": "hardware", "product": "H100"}),
        ]
    )
    assert warning(possible) == ""
    ns.apply(possible)
    for pod in possible["items"]:
        ns.pod(pod["metadata"]["name"]).wait_scheduled()
    for pod in never["items"]:
        ns.pod(pod["metadata"]["name"]).wait_unschedulable()
