"""DRA and the device plugin API both serve nvidia.com/gpu in one cluster, on different nodes."""

import pytest
import yaml

from .harness import CHART, wait_for
from .replicas import webhook_missing

pytestmark = pytest.mark.own_cluster

GPU = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpu_memory"


def select_namespaces(release, setting):
    """Gives the controller the rights and the option that the chart has for that value."""
    rendered = release.cluster.run("helm", "template", "gpucarve", CHART, "-n", "gpucarve", "--set", setting)
    objects = {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered.stdout) if each
    }
    release.cluster.apply([objects["ClusterRole", "gpucarve-controller"]], "gpucarve")
    (container,) = objects["Deployment", "gpucarve-controller"]["spec"]["template"]["spec"]["containers"]
    release.controller.stop()
    release.controller.start(*(each for each in container["args"] if each.startswith("--namespace-selector")))


def test_selected_namespaces_get_claims_and_the_others_stay_with_the_device_plugin(
    cluster, release, node, new_fake_node, new_namespace
):
    moved, stayed = new_namespace(), new_namespace()
    for name in (moved.name, "default"):  # The harness tries the webhook in "default".
        cluster.api.patch("namespaces", name, {"metadata": {"labels": {"gpucarve": "true"}}})
    select_namespaces(release, "webhook.namespaceSelector.matchLabels.gpucarve=true")
    node.boot("t4:1", options=["--api=device-plugin"])
    dra_node = new_fake_node()
    dra_node.boot("l4:2")

    with webhook_missing(release):
        never_meant, missed = stayed.create({MEMORY: "1Gi"}), moved.create({MEMORY: "1Gi"}, name="z")

    claimed = moved.create({GPU: 1})
    assert claimed.wait_scheduled() == dra_node.name
    assert len(claimed.offers()) == 1

    plain = stayed.run({GPU: 1})
    assert plain.get()["spec"]["containers"][0]["resources"]["limits"] == {GPU: "1"}
    assert "T4" in plain.exec("nvidia-smi", "-L").stdout
    assert not plain.claims()

    # The DRA node has a free card, which the DeviceClass must not hand to the team that has stayed.
    waiting = stayed.create({GPU: 1})
    assert f"Insufficient {GPU}" in waiting.wait_unschedulable()

    def reasons(pod):
        return {event["reason"] for event in pod.events()}

    wait_for("the event", lambda: "NotRewritten" in reasons(missed))
    assert "NotRewritten" not in reasons(never_meant) | reasons(waiting)
