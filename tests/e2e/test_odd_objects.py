"""No object that the API server accepts stops a list or a watch, in a daemon or in a command."""

import random
import shutil

import pytest

from .harness import NODE, ApiError, container, wait_for
from .odd_objects import MANY_ARGS, NUL, ODD_STRINGS, create_odd_claim, create_odd_event, odd_pod
from .tool import gpucarve, gpucarve_json

SMALL = {"nvidia.com/gpu_memory": "10Gi"}
PARKED = {"schedulingGates": [{"name": "example.com/parked"}]}


def assert_controller_follows(ns, size):
    """Only its watch of pods can tell it that this pod needs a template."""
    pod = ns.create({"nvidia.com/gpu_memory": size}, schedulerName="another", **PARKED)
    name = pod.get()["spec"]["resourceClaims"][0]["resourceClaimTemplateName"]
    wait_for("its template", lambda: ns.api.find("resourceclaimtemplates", name))
    ns.api.delete("resourceclaimtemplates", name)
    wait_for("its template to come back", lambda: ns.api.find("resourceclaimtemplates", name))


def create_large_pod(ns, limits=None):
    """The label brings it to the controller's watch, and not to the webhook."""
    large = container(limits, args=MANY_ARGS)
    return ns.create(containers=[large], labels={"gpucarve.io/managed": "true"}, **PARKED)


def test_the_controller_follows_pods_past_one_with_a_nul_also_after_a_restart(controller, ns):
    pod = ns.create(SMALL, annotations={"note": NUL}, **PARKED)
    assert pod.get()["metadata"]["annotations"]["note"] == NUL
    assert_controller_follows(ns, "1Gi")
    controller.wait_log(f"{ns.name}/{pod.name} has a value that cannot be read")

    controller.restart()
    assert_controller_follows(ns, "2Gi")


def test_the_controller_follows_pods_past_large_ones_that_overfill_a_page(cluster, controller, ns):
    for _ in range(11):
        create_large_pod(ns)
    assert_controller_follows(ns, "1Gi")

    controller.restart()
    assert_controller_follows(ns, "2Gi")
    assert len(gpucarve_json(cluster, "status")["waiting"]) == 2
    with pytest.raises(ApiError, match="more than 200000 values"):
        create_large_pod(ns, SMALL)


def test_a_node_rebuilds_its_ledger_beside_an_odd_pod(node, ns):
    node.boot("h100-80gb:1")
    holder = ns.run(SMALL, annotations={"note": NUL})
    ns.create(annotations={"note": NUL}, nodeName=NODE)
    node.daemon.stop()
    shutil.rmtree(node.run_dir / "grants")
    node.daemon.start()

    assert ns.run(SMALL).env()["GPUCARVE_DEVICES"] != holder.env()["GPUCARVE_DEVICES"]
    assert len(list(node.run_dir.glob("grants/*.json"))) == 2


@pytest.mark.parametrize("seed", [1, 2])
def test_every_daemon_and_command_works_among_odd_objects(cluster, controller, new_fake_node, ns, seed):
    dice = random.Random(seed)
    node = new_fake_node()
    node.boot("h100-80gb:1")
    for number in range(12):
        ns.api.create("pods", odd_pod(ns, dice, dice.choice([{}, SMALL]), **PARKED))
        create_odd_claim(ns.api, f"claim-{number}", dice)
        create_odd_event(ns.api, f"event-{number}", dice)
        note = {"metadata": {"annotations": {"example.com/note": dice.choice(ODD_STRINGS)}}}
        cluster.api.patch("nodes", node.name, note)
        cluster.api.patch("resourceslices", node.resource_slices()[0]["metadata"]["name"], note)

    for size in ("1Gi", "2Gi"):  # once through their watches, and once through their lists
        assert_controller_follows(ns, size)
        node.write_policy("version: gpucarve.io/v1\ncards: [{timeSlicing: {replicas: 2}}]\n", size)
        node.set_labels({"nvidia.com/device-plugin.config": size})
        node.daemon.wait_log(f"policies/{size}")
        controller.restart()
        node.daemon.restart()

    assert node.name in gpucarve(cluster, "status").stdout
    assert "pod-1" in gpucarve(cluster, "why", "pod-1", "--namespace", ns.name, check=False).stdout
    assert "not JSON" not in gpucarve(cluster, "doctor", check=False).stdout
