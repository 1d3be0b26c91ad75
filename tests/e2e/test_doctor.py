"""gpucarve doctor finds each common fault, and nothing in a sound cluster."""

import json
import time

import pytest

from .diagnosis import complaints, follow, wait_complaint, wait_sound, wait_why
from .evictions import GPU, deploy, ending_pods
from .harness import NODE, container, kubernetes_minor, wait_for
from .tool import as_tenant, gpucarve, gpucarve_json

CHECKS = "cluster daemons feature-gates webhook quotas visible-devices nvidia-plugin cards stranded-cards"
HOST_CHECKS = "cdi default-runtime driver reset"

CRI = 'plugins."io.containerd.grpc.v1.cri"'
NVIDIA_AS_DEFAULT = f"""
[{CRI}.containerd]
  default_runtime_name = "nvidia"
[{CRI}.containerd.runtimes.nvidia.options]
  BinaryName = "/usr/bin/nvidia-container-runtime"
"""


@pytest.fixture
def doctor(cluster):
    """Gives the level and the words of each check that is not ok."""

    def examine(*options):
        faults = {}
        for finding in gpucarve_json(cluster, "doctor", *options, check=False)["findings"]:
            if finding["level"] != "ok":
                assert finding["level"] == "skipped" or finding["mend"] or finding["check"] == "cluster"
                words = f"{finding['level']}: {finding['message']} => {finding['mend']}\n"
                faults[finding["check"]] = faults.get(finding["check"], "") + words
        return faults

    return examine


def write(root, path, text):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(text)


def test_a_healthy_node_passes_and_each_fault_of_the_cluster_is_found(
    cluster, controller, node, ns, doctor, tmp_path
):
    node.boot("h100-80gb:1")
    here = ("--node", NODE, "--driver-root", node.driver_root)
    result = gpucarve(cluster, "doctor", *here)
    assert [line.split()[:2] for line in result.stdout.splitlines()[:-2]] == [
        ["ok", check] for check in f"{CHECKS} evictions {HOST_CHECKS}".split()
    ]
    assert result.stdout.endswith("\n0 problems, 0 warnings.\n")

    for name, value in (("picky", "0,1"), ("modest", "void")):
        variables = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": value}]
        ns.create(
            name=name, containers=[container(env=variables)], schedulingGates=[{"name": "example.com/hold"}]
        )
    for name, place in (("beside", NODE), ("apart", "another-node")):
        plugin = container(image="localhost/nvidia/k8s-device-plugin:v0.17.0", imagePullPolicy="Never")
        ns.create(name=name, containers=[plugin], nodeName=place)
    controller.stop()
    ns.api.create(
        "resourcequotas", {"metadata": {"name": "old"}, "spec": {"hard": {"requests.nvidia.com/gpu": "2"}}}
    )

    faults = doctor(*here)

    assert faults.keys() == {"webhook", "quotas", "visible-devices", "nvidia-plugin"}
    assert "problem: new GPU pods are refused" in faults["webhook"]
    assert (
        f"not counted the GPUs of the ResourceQuota {ns.name}/old => see that the controller"
        in faults["quotas"]
    )
    assert f"is set in pod {ns.name}/picky. " in faults["visible-devices"]
    assert f"the same cards: pod {ns.name}/beside on {NODE} => uninstall it" in faults["nvidia-plugin"]
    assert gpucarve(cluster, "doctor", check=False).returncode == 1

    controller.start()
    wait_sound(cluster, "quotas")
    ns.api.patch("resourcequotas", "old", {"metadata": {"annotations": {"gpucarve.io/product": ","}}})
    assert f"{ns.name}/old (it counts every model" in doctor()["quotas"]
    ns.api.delete("resourcequotas", "old")

    unseen = doctor("--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
    assert {words.split(":")[0] for words in unseen.values()} == {"skipped"}


@pytest.mark.usefixtures("node")  # It clears the events that earlier tests left on the real node.
def test_it_finds_a_missing_driver_and_cards_that_need_a_reset(new_fake_node, doctor):
    bare, ampere = new_fake_node(), new_fake_node()
    bare.install_driver("l4:1")
    bare.sim("unload")
    bare.start(wait=False)
    ampere.sim("create", "--gpus", "a100-40gb:2,rtx-3090:1", "--vm", "passthrough")
    ampere.start()
    wait_for("its event", lambda: any(event["reason"] == "NoDriver" for event in bare.events()))

    faults = doctor("--driver-root", bare.driver_root, "--node", NODE)
    assert faults.keys() == {"cards", "driver", "reset"}
    assert f"problem: there is no working driver on {bare.name} " in faults["cards"]
    assert f"problem: the driver in {bare.driver_root} does not work" in faults["driver"]
    assert (
        f"warning: no slices are cut from gpu-0 of {ampere.name} and gpu-1 of {ampere.name}: "
        in faults["reset"]
    )
    assert "allowReset: true" in faults["reset"]

    bare.sim("load")
    wait_for("its card", lambda: "gpu-0" in bare.offers())
    ampere.smi("-i", "1", "-mig", "1", check=False)
    faults = doctor("--driver-root", ampere.driver_root, "--node", NODE)
    assert faults.keys() == {"reset"}
    assert (
        "problem: the card at index 1 needs a reset: a change of its MIG mode is pending" in faults["reset"]
    )


@pytest.mark.parametrize("recovery", [("--recovery", "reset"), ()], ids=["shown", "not-shown"])
def test_its_commands_for_a_fatal_xid_bring_the_card_back(cluster, controller, new_fake_node, ns, recovery):
    """The driver shows some faults, and then their end. Of the others it says nothing, even after a reset."""
    controller.stop()
    controller.start("--evict-on-fault=off")  # So that the pod stays until the drain.
    node = new_fake_node()
    node.boot("l4:2")
    (pod,) = deploy(ns, "web", {GPU: 1}, annotations={"gpucarve.io/uuid": node.offers()["gpu-1"]["uuid"]})
    node.sim("fault", "xid", "1", "62", *recovery)

    mend = wait_complaint(cluster, "cards", f"gpu-1 of {node.name} (a fatal Xid)")["mend"]
    assert mend in wait_why(cluster, ns, "rs/web", "card-fault", pod.name)["message"]
    with ending_pods(ns):
        follow(cluster, mend, node)
    wait_sound(cluster, "cards")
    assert wait_why(cluster, ns, "rs/web", "granted")["pod"] != pod.name


def test_it_finds_cards_that_wait_for_fabric_manager_and_a_layout_that_failed(cluster, new_fake_node):
    node = new_fake_node()
    node.install_driver("h100-80gb:2")
    node.sim("fault", "nvlink", "0", "not-started")
    node.start()
    node.set_labels({"nvidia.com/mig.config": "all-typo"})

    wait_complaint(cluster, "cards", f"until their NVLink fabric is ready on {node.name}")
    wait_complaint(cluster, "cards", f"could not be made on {node.name} (all-typo)")
    node.sim("fault", "nvlink", "0", "complete")
    node.set_labels({"nvidia.com/mig.config": None})
    wait_sound(cluster, "cards")


def test_it_finds_a_reservation_and_a_plan_that_nobody_took_away(cluster, controller, new_fake_node):
    node = new_fake_node()
    controller.stop()

    def reserve(seconds, **annotations):
        annotations["gpucarve.io/reserved"] = json.dumps({"devices": [], "until": int(time.time()) + seconds})
        taints = [{"key": "gpucarve.io/reserved", "effect": "NoSchedule"}]
        cluster.api.patch(
            "nodes", node.name, {"metadata": {"annotations": annotations}, "spec": {"taints": taints}}
        )
        return complaints(cluster, "evictions")

    assert reserve(600) == []
    taint, plan = reserve(-600, **{"evictions.gpucarve.io/old": "{}"})
    assert (taint["level"], plan["level"]) == ("problem", "warning")
    assert f"keeps pods off {node.name}" in taint["message"]
    assert plan["message"].endswith("gpucarve.io/reserved and evictions.gpucarve.io/old")
    follow(cluster, taint["mend"] + plan["mend"])
    assert complaints(cluster, "evictions") == []


def test_it_reads_the_runtime_s_configuration_even_with_no_cluster(doctor, tmp_path):
    def runtime_faults():
        faults = doctor("--host-root", tmp_path, "--kubeconfig", tmp_path / "none")
        assert "problem: it cannot be reached" in faults.pop("cluster")
        assert "does not work" in faults.pop("driver")
        return faults

    config = "etc/containerd/config.toml"
    assert "skipped: there is no /etc/containerd/config.toml" in runtime_faults()["cdi"]

    write(tmp_path, config, f'version = 2\nimports = ["conf.d/*.toml"]\n[{CRI}]\n  enable_cdi = false\n')
    write(tmp_path, "etc/containerd/conf.d/99-nvidia.toml", NVIDIA_AS_DEFAULT)
    faults = runtime_faults()
    assert f"problem: CDI is off in /{config}" in faults["cdi"]
    assert f"set enable_cdi = true under [{CRI}]" in faults["cdi"]
    assert "see every GPU without asking" in faults["default-runtime"]

    write(tmp_path, config, f"version = 2\n[{CRI}]\n  enable_cdi = true\n{NVIDIA_AS_DEFAULT}")
    write(
        tmp_path,
        "etc/nvidia-container-runtime/config.toml",
        "accept-nvidia-visible-devices-envvar-when-unprivileged = false\n",
    )
    assert runtime_faults() == {}

    inline = 'options = { BinaryName = "nvidia-container-runtime" }'
    write(tmp_path, config, f"version = 3\n[{CRI}.containerd.runtimes.runc]\n{inline}\n")
    assert f"skipped: cannot tell from /{config}: line 3 " in runtime_faults()["default-runtime"]


@pytest.mark.skipif(kubernetes_minor() >= 36, reason="DRAPrioritizedList cannot be turned off")
@pytest.mark.gates(DRAPartitionableDevices=False, DRAPrioritizedList=False, DRAConsumableCapacity=True)
def test_it_finds_wrong_feature_gates_before_gpucarve_is_installed(doctor):
    wait_for("the default service account", lambda: "skipped" not in doctor()["webhook"])
    faults = doctor()

    partitions, subrequests, *others = faults["feature-gates"].splitlines()
    assert partitions.startswith("problem: DRAPartitionableDevices is off")
    assert "--feature-gates=DRAPartitionableDevices=true" in partitions
    assert subrequests.startswith("problem: DRAPrioritizedList is off")
    assert [line.split(".")[0] for line in others] == (
        ["warning: DRAConsumableCapacity is on"] if kubernetes_minor() == 34 else []
    )
    assert "install the chart" in faults["webhook"]
    assert faults["cards"].startswith("warning: no node offers a card")
