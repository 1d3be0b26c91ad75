"""`gpucarve uninstall` with daemons that run on hosts, and beside objects that are not gpucarve's."""

import pytest

from .hardware import GPU, cards, policy
from .harness import pod_template, wait_for
from .replicas import webhook_missing
from .tool import gpucarve

pytestmark = pytest.mark.own_cluster

LAYOUT = {"mig": {"3g.20gb": 2}}


@pytest.fixture(autouse=True)
def _no_idle_node_pod(release):
    """The harness's pod on the real node runs no daemon here, and the command would wait for its answer."""
    selector = {"labelSelector": "app.kubernetes.io/component=node"}
    release.api.delete("daemonsets", **selector)
    release.api.delete("pods", gracePeriodSeconds="0", **selector)
    wait_for("the node's pod to go", lambda: not release.api.all("pods", **selector))


def uninstall(cluster, *options):
    return gpucarve(cluster, "uninstall", *options, check=False)


def annotations(cluster, node):
    return cluster.api.get("nodes", node.name)["metadata"].get("annotations", {})


def test_each_run_reads_the_policy_and_looks_for_daemons_anew(cluster, new_fake_node):
    node = new_fake_node()
    node.boot("a100-40gb:1", policy=policy(LAYOUT | {"allowReset": True}))
    wait_for("MIG mode", lambda: cards(node)[0]["mig"])

    node.write_policy(policy(LAYOUT))
    assert 'does not have "allowReset: true"' in uninstall(cluster).stdout
    assert cards(node)[0]["mig"]

    node.write_policy(policy(LAYOUT | {"allowReset": True}))
    for _ in range(2):
        assert f"runs outside a pod on {node.name}" in uninstall(cluster).stderr
        assert not cards(node)[0]["mig"]


def test_only_gpu_pods_of_a_node_daemon_stop_it_and_only_the_chart_is_deleted(
    cluster, release, new_fake_node, ns
):
    node = new_fake_node()
    node.boot("l4:1")
    wait_for("the labels", lambda: "gpucarve.io/labels" in annotations(cluster, node))
    labels = {"app.kubernetes.io/name": "gpucarve", "app.kubernetes.io/component": "node"}
    bound = {"nodeName": node.name, "terminationGracePeriodSeconds": 0}
    with webhook_missing(release):
        user = ns.create({GPU: 1}, **bound)
    ns.create({"nvidia.com/hostdev": 1}, name="gpucarve-node-copy", labels=labels, **bound)
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod_template(None, labels=labels)}
    others = [(ns.api, "gpucarve-node"), (release.api, "dashboard")]
    for api, name in others:
        api.create("deployments", {"metadata": {"name": name, "labels": labels}, "spec": spec})

    assert f"in use by {ns.name}/{user.name}\n" in uninstall(cluster, "--force").stderr
    assert "gpucarve.io/uninstall" not in annotations(cluster, node)

    # From here on, the GPU pod stands for one of NVIDIA's device plugin.
    node.daemon.stop()
    release.controller.stop()
    result = uninstall(cluster, "--force", "--timeout=1s")
    assert result.returncode == 0, result.stderr
    assert all(api.find("deployments", name) for api, name in others)
    assert not release.api.find("deployments", "gpucarve-controller")
    assert ("Deleted the Deployment gpucarve/gpucarve-controller." in result.stdout) == release.in_pods
