"""Draining cards for a reset or a driver upgrade, and resuming them."""

import json

import pytest

from .claims import allow_admin_access, create_claim, pod_using, request
from .harness import ALL_DRA_OFF, NODE, kubernetes_minor, pod_template, wait_for
from .tool import gpucarve, gpucarve_json, in_background

GPU = {"nvidia.com/gpu": 1}
SLICE = {"nvidia.com/gpu_memory": "10Gi"}
DRAIN = "gpucarve.io/drain"
STATE = "gpucarve.io/drain-state"


def annotation(node, key):
    return node.get()["metadata"].get("annotations", {}).get(key)


def driver_is_open(node):
    return bool(json.loads(node.sim("show", "-o", "json").stdout)["clients"])


def on_card(node, card):
    return {"annotations": {"gpucarve.io/uuid": node.offers()[card]["uuid"]}}


def start_deployment(ns, limits):
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": pod_template(limits, labels={"app": "a"})}
    ns.api.create("deployments", {"metadata": {"name": "a"}, "spec": spec})
    (pod,) = wait_for("its pod", lambda: ns.pods(labelSelector="app=a"))
    return pod


def test_one_card_is_emptied_within_a_budget_and_reset_while_the_rest_works_on(cluster, node, ns, tmp_path):
    node.boot("h100-80gb:2")
    served = start_deployment(ns, SLICE)
    bare = ns.create(SLICE, name="bare", **on_card(node, "gpu-0"))
    neighbour = ns.create(SLICE, **on_card(node, "gpu-1"))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "a"}}}
    ns.api.create("poddisruptionbudgets", {"metadata": {"name": "a"}, "spec": budget})
    for pod in (served, bare, neighbour):
        pod.wait_running()
    wait_for(
        "the budget to count", lambda: ns.api.get("poddisruptionbudgets", "a")["status"]["currentHealthy"]
    )

    with in_background(cluster, tmp_path / "log", "drain", "0", "--node", NODE, "--evict") as drain:
        drain.wait_log(f"Waiting for pods {ns.name}/{served.name} and {ns.name}/bare to end")
        cpu_pod, kept_off = ns.create(), ns.create(SLICE, **on_card(node, "gpu-0"))
        drain.wait_log(f"Cannot evict pod {ns.name}/{served.name} yet: its disruption budget")
        drain.wait_log(f"Not evicting pod {ns.name}/bare, since no controller")
        cpu_pod.wait_running()
        kept_off.wait_unschedulable()
        assert "deletionTimestamp" not in served.get()["metadata"]
        assert [card["health"] for card in gpucarve_json(cluster, "status")["nodes"][0]["cards"]] == [
            "draining",
            "healthy",
        ]
        assert driver_is_open(node)
        assert node.smi("-i", "0", "--gpu-reset", check=False).returncode != 0

        ns.api.delete("poddisruptionbudgets", "a")
        drain.wait_log(f"Evicted pod {ns.name}/{served.name}")
        drain.wait_log(f"Waiting for pod {ns.name}/bare to end")
        served.wait_gone()
        (replacement,) = wait_for("another pod", lambda: ns.pods(labelSelector="app=a"))
        assert replacement.wait_running().offers()[0].startswith("gpu-1-")
        bare.delete(wait=False)
        assert drain.wait_exit() == 0

    assert annotation(node, DRAIN) == "gpu-0"
    assert not driver_is_open(node)
    node.smi("-i", "0", "--gpu-reset")
    neighbour.exec("cuda-probe", "alloc", "100")

    assert gpucarve(cluster, "resume", env={"NODE_NAME": NODE}).stdout == f"Resumed {NODE}.\n"
    assert annotation(node, STATE) is None
    kept_off.wait_running().exec("cuda-probe", "alloc", "100")


def test_a_drained_node_takes_a_new_driver_and_stays_drained_through_a_restart(cluster, node, ns):
    node.boot("l40s:2", driver="570.133.20")
    pod = ns.run(GPU)
    assert node.sim("unload", check=False).returncode != 0

    late = gpucarve(cluster, "drain", "--timeout=1s", env={"NODE_NAME": NODE}, check=False)
    assert late.returncode == 1
    assert "gave up after 1s" in late.stderr
    assert pod.phase == "Running"
    gpucarve(cluster, "drain", "--node", NODE, "--evict", "--force")
    pod.wait_gone()

    waiting = ns.create(GPU)
    node.daemon.stop()
    node.daemon.start(wait=False)
    node.daemon.wait_log("(?s)draining all.*draining all")
    wait_for("it to let go again", lambda: not driver_is_open(node))
    waiting.wait_unschedulable()
    node.sim("unload")
    node.sim("upgrade", "580.65.06")
    node.sim("load", check=False)

    gpucarve(cluster, "resume", "--node", NODE)
    waiting.wait_running().exec("cuda-probe", "alloc", "100")
    wait_for("the new driver's offers", lambda: node.offers()["gpu-0"]["driverVersion"] == "580.65.6")


def test_a_drain_names_the_monitors_that_it_does_not_wait_for(cluster, node, ns):
    node.boot("l4:1")
    allow_admin_access(cluster, ns)
    create_claim(ns, "admin", request("gpus", "gpucarve-monitor", adminAccess=True))
    monitor = pod_using(ns, "admin").wait_running()

    said = gpucarve(cluster, "drain", "--node", NODE).stdout
    assert "Drained" in said and f"Pod {ns.name}/{monitor.name} can still monitor" in said
    gpucarve(cluster, "resume", "--node", NODE)


def test_the_annotation_alone_drains_and_the_commands_keep_what_others_asked_for(
    cluster, new_fake_node, tmp_path
):
    node = new_fake_node()
    node.boot("l4:3")

    def closed():
        return sorted(name for name, offer in node.offers().items() if "closed" in offer and len(name) == 5)

    def command(*arguments):
        return gpucarve(cluster, *arguments, "--node", node.name, check=False)

    uuid = node.offers()["gpu-2"]["uuid"]
    cluster.kubectl("annotate", "node", node.name, f"{DRAIN}={uuid}")
    state = r"{.metadata.annotations.gpucarve\.io/drain-state}"
    cluster.kubectl("wait", "node", node.name, f"--for=jsonpath={state}=drained: {uuid}", "--timeout=60s")
    assert closed() == ["gpu-2"]
    assert not driver_is_open(node)

    assert "its cards are gpu-0, gpu-1 and gpu-2" in command("drain", "gpu-7").stderr
    assert "a node goes after --node" in command("drain", "worker-1").stderr
    assert 'no node "nowhere"' in gpucarve(cluster, "drain", "--node=nowhere", check=False).stderr
    assert annotation(node, DRAIN) == uuid

    assert command("drain", "gpu-0").returncode == 0
    assert closed() == ["gpu-0", "gpu-2"]
    assert command("drain").returncode == 0
    assert command("resume", "1").stdout == f"Resumed {node.name}; still drained: gpu-0,gpu-2.\n"
    assert closed() == ["gpu-0", "gpu-2"]

    cluster.kubectl("annotate", "node", node.name, f"{DRAIN}-")
    wait_for("the cards to open", lambda: not closed() and not annotation(node, STATE))
    assert command("resume").stdout == f"There was nothing to resume on {node.name}.\n"

    node.daemon.stop()
    with in_background(cluster, tmp_path / "log", "drain", "--node", node.name) as drain:
        drain.wait_log("Waiting for the node daemon to answer")
        cluster.kubectl("annotate", "node", node.name, f"{DRAIN}-")
        assert drain.wait_exit() == 1
        assert "someone else has ended the drain" in drain.log()


@pytest.mark.gates(**ALL_DRA_OFF)
def test_a_node_that_serves_the_device_plugin_api_is_drained_too(cluster, node, ns):
    node.boot("l40s:1")
    pod = ns.run(GPU)
    if kubernetes_minor() < 35:  # Later versions always serve ResourceSlices.
        assert "see kubectl describe nodes" in gpucarve(cluster, "status", check=False).stderr
    assert "0 problems, 0 warnings" in gpucarve(cluster, "doctor").stdout

    slip = gpucarve(cluster, "drain", "gpu-9", "--node", NODE, check=False)
    assert slip.returncode == 1 and 'has no card "gpu-9", so the drain is withdrawn' in slip.stderr
    assert "gpucarve.io/drain" not in node.get()["metadata"]["annotations"]

    gpucarve(cluster, "drain", "--node", NODE, "--evict", "--force")
    pod.wait_gone()
    node.smi("-i", "0", "--gpu-reset")
    wait_for("the card to be withdrawn", lambda: node.get()["status"]["allocatable"]["nvidia.com/gpu"] == "0")

    gpucarve(cluster, "resume", "--node", NODE)
    ns.run(GPU)
