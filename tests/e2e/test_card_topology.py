"""What a node publishes of its cards' NVLinks and NUMA nodes."""

from .harness import wait_for
from .kubelet import Kubelet

NUMA_NODE = "resource.kubernetes.io/numaNode"


def start(node, gpus, *options):
    node.sim("create", "--gpus", gpus, *options)
    node.start()


def groups(node):
    return {name: offer["nvlinkGroup"] for name, offer in node.offers().items() if "nvlinkGroup" in offer}


def test_a_group_is_named_for_its_lowest_card_and_a_guest_gets_its_numa_nodes_from_nvml(new_fake_node):
    node = new_fake_node()
    start(node, "rtx-3090:5", "--nvlink=pairs", "--minors=reversed", "--vm=passthrough", "--numa=0,0,1,1,2")
    assert groups(node) == {"gpu-4": 3, "gpu-3": 3, "gpu-2": 1, "gpu-1": 1}
    assert [node.offers()[f"gpu-{number}"][NUMA_NODE] for number in range(5)] == [2, 1, 1, 0, 0]


def test_links_are_remembered_in_mig_mode_and_no_prepare_reads_them(new_fake_node, ns):
    node = new_fake_node()
    start(node, "h100-80gb:2,l4:1")
    assert groups(node) == {"gpu-0": 0, "gpu-1": 0}
    assert {"addressingMode", "leftoverGiB"} <= node.offers()["gpu-0"].keys()

    node.sim("fault", "log")
    kubelet = Kubelet(node, ns)
    assert kubelet.prepare(kubelet.allocate("gpu-0-mig-3g40gb-9-4")) == ""
    assert "NvLink" not in node.sim("fault", "calls").stdout
    node.daemon.restart()
    assert groups(node) == {"gpu-0": 0, "gpu-1": 0}


def test_links_are_found_once_mig_mode_ends_and_outlast_a_reboot_in_it(new_fake_node):
    node = new_fake_node()
    start(node, "a100-40gb:2", "--mig=on")
    assert not groups(node)
    node.daemon.stop()
    node.smi("-mig", "0")
    node.daemon.start()
    wait_for("the group", lambda: groups(node) == {"gpu-0": 0, "gpu-1": 0})

    node.daemon.stop()
    node.smi("-mig", "1")
    node.reboot()
    node.start()
    assert groups(node) == {"gpu-0": 0, "gpu-1": 0}
