"""gpucarve top, on pods that really run on simulated cards."""

import pytest

from .harness import NODE, container, pod_template, wait_for
from .tool import as_tenant, gpucarve, gpucarve_json

CONTEXT_MIB = 92  # in the simulator
FIGURES = ("cards", "grantedMiB", "usedMiB", "utilizationPercent", "idle")

POLICY = """
version: gpucarve.io/v1
cards:
- {match: {index: [1]}, mps: {replicas: 4}, resourceName: nvidia.com/mps}
- {match: {index: [2]}, timeSlicing: {replicas: 4}}
"""


@pytest.fixture
def add_daemon_pod(cluster):
    """Makes the object of a node daemon's pod, for a node with no kubelet."""
    made = []

    def add(node, status, namespace="gpucarve", port=8080):
        labels = {"app.kubernetes.io/name": "gpucarve", "app.kubernetes.io/component": "node"}
        daemon = container(ports=[{"containerPort": port}])
        pod = pod_template(labels=labels, containers=[daemon], nodeName=node, serviceAccountName="default")
        name = pod["metadata"]["name"] = f"gpucarve-node-on-{node}"
        # A DaemonSet adopts and deletes a pod with its labels, unless that has an owner.
        owner = {"apiVersion": "v1", "kind": "Node", "name": NODE, "controller": True}
        pod["metadata"]["ownerReferences"] = [
            owner | {"uid": cluster.api.get("nodes", NODE)["metadata"]["uid"]}
        ]
        api = cluster.api.within(namespace)
        api.create("pods", pod)
        made.append((api, name))
        api.patch("pods", f"{name}/status", {"status": status})

    yield add
    for api, name in made:
        api.delete("pods", name, gracePeriodSeconds="0")


def running(cluster):
    """The status of a pod on the node's own network."""
    addresses = cluster.api.get("nodes", NODE)["status"]["addresses"]
    return {"phase": "Running", "podIP": next(a["address"] for a in addresses if a["type"] == "InternalIP")}


def holding(ns, name, limits, mib):
    return ns.create(name=name, containers=[container(limits, command=["cuda-probe", "hold", str(mib)])])


def wait_equal(read, expected):
    """A reading leaves out a card that is slow to answer."""
    __tracebackhide__ = True
    try:
        wait_for(str(expected), lambda: read() == expected)
    except AssertionError:
        assert read() == expected


def figures(top, level, key):
    return {row[key]: tuple(row[name] for name in FIGURES) for row in top[level]}


def test_it_shows_use_by_pod_namespace_and_node_and_what_is_unknown(
    cluster, release, node, ns, new_namespace, new_fake_node, add_daemon_pod
):
    other = new_namespace()
    node.boot("a100-40gb:1,t4:2", policy=POLICY, mig=True, options=["--metrics-listen=0.0.0.0:8080"])
    name = NODE
    if not release.in_pods:  # The daemon has no pod, and the kubelet would run one that named its node.
        add_daemon_pod(name := new_fake_node().name, running(cluster))
    pods = [
        holding(ns, "ampere", {"nvidia.com/mig-1g.5gb": 1}, 1000),
        holding(other, "mps-a", {"nvidia.com/mps.shared": 1}, 300),
        holding(other, "mps-b", {"nvidia.com/mps.shared": 1}, 400),
        holding(ns, "works", {"nvidia.com/gpu.shared": 1}, 2000),
    ]
    ns.run({"nvidia.com/gpu.shared": 1}, name="forgotten")
    for pod in pods:
        wait_for(f"{pod} to hold its memory", lambda pod=pod: "allocated_mib" in pod.wait_running().log())

    def wait_figures(level, key, expected):
        wait_equal(lambda: figures(gpucarve_json(cluster, "top", level), level, key), expected)

    # An A100 tells no work in MIG mode, and NVML cannot tell the work of one MPS client from another's.
    share = (15360 - 448 - 256) // 4
    by_pod = {
        "ampere": (0.125, 4864, 1000 + CONTEXT_MIB, None, None),
        "forgotten": (0.25, 3840, 0, 0, True),
        "mps-a": (0.25, share, 300 + CONTEXT_MIB, None, None),
        "mps-b": (0.25, share, 400 + CONTEXT_MIB, None, None),
        "works": (0.25, 3840, 2000 + CONTEXT_MIB, 100, False),
    }
    wait_figures("pods", "pod", by_pod)
    by_namespace = {
        ns.name: (0.625, 4864 + 2 * 3840, 3000 + 2 * CONTEXT_MIB, None, False),
        other.name: (0.5, 2 * share, 700 + 2 * CONTEXT_MIB, 100, False),
    }
    wait_figures("namespaces", "namespace", by_namespace)

    def node_figures():
        (row,) = gpucarve_json(cluster, "top", "nodes", "--node", name)["nodes"]
        has_the_drivers_memory = (row["usedMiB"] or 0) > 3700 + 4 * CONTEXT_MIB
        return row["pods"], row["idlePods"], row["idleMiB"], row["cards"], has_the_drivers_memory

    wait_equal(node_figures, (5, 1, 3840, 1.125, True))

    table = [
        ["NAMESPACE", "POD", "NODE", "CARDS", "GRANTED", "USED", "UTIL", "STATE"],
        [ns.name, "ampere", name, "0.125", "4.7Gi", "1Gi", "?", "?"],
        [ns.name, "forgotten", name, "0.25", "3.7Gi", "0Gi", "0%", "idle"],
        [ns.name, "works", name, "0.25", "3.7Gi", "2Gi", "100%", "busy"],
    ]
    wait_equal(
        lambda: [line.split() for line in gpucarve(cluster, "top", "-n", ns.name).stdout.splitlines()], table
    )

    node.sim("fault", "hang", "nvmlDeviceGetUtilizationRates", "--card", "2")
    unmeasured = (0.25, 3840, None, None, None)
    wait_figures("pods", "pod", by_pod | {"works": unmeasured, "forgotten": unmeasured})
    node.sim("fault", "clear")


def test_it_names_the_nodes_that_do_not_answer_and_refuses_clearly(
    cluster, new_fake_node, ns, add_daemon_pod, tmp_path
):
    up, down, pending = new_fake_node(), new_fake_node(), new_fake_node()
    port = int(up.metrics_address.split(":")[1])
    up.boot("t4:1", options=[f"--metrics-listen=0.0.0.0:{port}"])
    add_daemon_pod(up.name, running(cluster), port=port)
    add_daemon_pod(down.name, running(cluster), port=int(down.metrics_address.split(":")[1]))
    add_daemon_pod(pending.name, {"phase": "Pending"})
    add_daemon_pod("of-a-tenant", running(cluster), namespace=ns.name, port=port)

    top = gpucarve_json(cluster, "top", "nodes")
    rows = figures(top, "nodes", "node")
    reasons = {each["node"]: each["reason"] for each in top["unanswered"]}
    assert rows.keys() - {NODE} == {up.name, down.name, pending.name}
    assert rows[up.name][:2] == (0, 0)
    assert rows[down.name] == rows[pending.name] == (None,) * len(FIGURES)
    assert "does not answer" in reasons[down.name]
    assert reasons[pending.name] == "its daemon does not run"
    text = gpucarve(cluster, "top").stdout
    assert text.startswith("No pod holds a GPU on the nodes that answered.\n")
    assert f"  {pending.name}: its daemon does not run\n" in text
    assert gpucarve_json(cluster, "top", "ns")["namespaces"] == []

    def refusal(*arguments):
        result = gpucarve(cluster, "top", *arguments, check=False)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    assert 'pods, namespaces or nodes, not "cards"' in refusal("cards")
    assert "leave out --namespace" in refusal("nodes", "-n", ns.name)
    assert "no node daemon on nowhere" in refusal("--node", "nowhere")
    assert f"no node tells its use. {down.name}: " in refusal("--node", down.name)
    assert "to get pods/proxy" in refusal("--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
