"""The way out: `gpucarve uninstall`, and then `helm uninstall`."""

import pytest

from .hardware import GPU, MEMORY, cards, delete_all, layouts, policy
from .harness import BUILD, CHART, NODE, wait_for
from .harness.release import rewrites_pods
from .tool import gpucarve, in_background

pytestmark = pytest.mark.own_cluster

OURS = ("mutatingwebhookconfigurations", "deviceclasses", "resourceslices")
RULES = policy(
    {"match": {"index": [0]}, "mig": {"3g.40gb": 2}},
    {"match": {"index": [3]}, "allowReset": True},
)


class Machine:
    """The real node, under the chart as it stands."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.driver_root = cluster.folder / "driver"

    def smi(self, *arguments):
        self.cluster.run(self.driver_root / "usr/bin/nvidia-smi", *arguments)

    def helm(self, verb, *options):
        self.cluster.run("helm", verb, "gpucarve", *options, "--namespace=gpucarve", "--wait")

    def install(self, *options):
        self.helm(
            "install",
            CHART,
            "--create-namespace",
            f"--set=driverRoot={self.driver_root},controller.replicas=1",
            *options,
        )
        wait_for("the webhook", lambda: rewrites_pods(self.cluster))

    def metadata(self):
        metadata = self.cluster.api.get("nodes", NODE)["metadata"]
        return metadata["labels"], metadata["annotations"]


def test_cards_and_nodes_are_given_back_as_they_were_found_and_a_new_install_works(cluster, ns, tmp_path):
    node = Machine(cluster)
    cluster.run(BUILD / "gpucarve-sim", "create", node.driver_root, "--gpus", "h100-80gb:3,a100-40gb:1,l4:1")
    node.smi("-i", "1,2", "-mig", "1")
    node.smi("mig", "-i", "2", "-cgi", "2g.20gb:0", "-C")
    theirs = {"nvidia.com/gpu.count": "99", "nvidia.com/mig.capable": "true", "nvidia.com/theirs": "yes"}
    cluster.api.patch("nodes", NODE, {"metadata": {"labels": theirs}})
    found_cards, found_metadata = cards(node), node.metadata()
    (tmp_path / "policy").write_text(RULES)
    cluster.load_image()
    node.install(f"--set-file=policy={tmp_path}/policy")

    def on(index, limits, **annotations):
        return ns.create(limits, annotations={"gpucarve.io/uuid": found_cards[index]["uuid"]} | annotations)

    pods = [on(1, {GPU: 1}), on(2, {MEMORY: "10Gi"}), on(3, {MEMORY: "5Gi"})]
    pods.append(on(4, {MEMORY: "1Gi"}, **{"gpucarve.io/group": "team"}))
    for pod in pods:
        pod.wait_running()
    assert [card["mig"] for card in cards(node)][:4] == [True, False, True, True]
    assert node.metadata()[0]["nvidia.com/gpu.count"] != "99"

    refusal = gpucarve(cluster, "uninstall", check=False)
    assert refusal.returncode == 1
    assert all(f"{ns.name}/{pod.name}" in refusal.stderr for pod in pods)
    assert "gpucarve.io/uninstall" not in node.metadata()[1]

    queue = [{"name": "example.com/queue"}]
    queued = ns.create(annotations={"gpucarve.io/placement": "pack"}, schedulingGates=queue)
    assert queued.get()["spec"]["schedulingGates"] != queue

    daemons = cluster.api.within("gpucarve")
    daemons.delete("pods", labelSelector="app.kubernetes.io/component=node")
    with in_background(cluster, tmp_path / "log", "uninstall", "--wait") as command:
        command.wait_log("Waiting for GPU pods to end")
        wait_for("the idle card to be given back", lambda: not cards(node)[0]["mig"])
        assert [pod.phase for pod in pods] == ["Running"] * 4
        assert layouts(node)[2:4] == [["1g.10gb", "2g.20gb"], ["1g.5gb"]]
        delete_all(*pods)
        wait_for("the command to end", lambda: not command.running, 180)
        assert command.wait_exit() == 0, command.log()
        assert "gpu-2 keeps MIG mode and 1 slice that others made" in command.log()

    assert cards(node) == found_cards
    assert node.metadata() == found_metadata
    assert queued.get()["spec"]["schedulingGates"] == queue
    node.helm("uninstall")
    for resource in OURS:
        assert not [each["metadata"]["name"] for each in cluster.api.all(resource)]
    for resource in ("resourceclaimtemplates", "resourceclaims"):
        assert not [each["metadata"]["name"] for each in ns.api.all(resource)]

    node.install()
    pod = on(0, {"nvidia.com/mig-1g.10gb": 1}).wait_running()
    assert pod.env()["GPUCARVE_ISOLATION"] == "mig"
    pod.delete()

    cluster.run(BUILD / "gpucarve-sim", "fault", node.driver_root, "error", "nvmlDeviceSetMigMode", "UNKNOWN")
    stopped = gpucarve(cluster, "uninstall", check=False)
    assert stopped.returncode == 1
    assert f"Not given back on {NODE}: gpu-0 still has MIG mode on: cannot switch" in stopped.stdout
    gpucarve(cluster, "uninstall", "--cancel")
    on(4, {GPU: 1}).wait_running()
