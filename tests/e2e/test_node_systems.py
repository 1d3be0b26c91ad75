"""Driver roots as node systems lay them out, and what their containers get."""

import pytest

from .hardware import GPU, MEMORY, can_allocate, device_of, wait_event
from .harness import wait_for


@pytest.mark.parametrize(("layout", "isolation"), [("talos-1.13", "mps"), ("bottlerocket", "card")])
def test_a_pod_runs_although_nothing_has_loaded_nvidia_uvm(node, ns, layout, isolation):
    """This Bottlerocket has no MPS, so a size takes the card."""
    node.sim("create", "--gpus", "l40s:1", "--layout", layout, "--no-uvm")
    node.start()
    pod = ns.run({MEMORY: "4Gi"})
    assert pod.env()["GPUCARVE_ISOLATION"] == isolation and can_allocate(pod, 4000)
    assert device_of(pod)["uuid"] in pod.exec("nvidia-smi", "-L").stdout


def test_wsl_is_refused_by_name(node):
    node.sim("create", "--gpus", "rtx-3090:1", "--layout", "wsl")
    node.start(wait=False)
    assert "this is WSL" in wait_event(node, "NoDriver")


def test_a_container_gets_its_own_cards_graphics_nodes_and_gpudirect_on_request(node, ns):
    node.sim("create", "--gpus", "h100-80gb:1,l40s:1", "--gpudirect")
    node.start("--gpudirect=gdrcopy")
    card = ns.create({GPU: 1}, annotations={"gpucarve.io/product": "L40S"})
    piece = ns.run({"nvidia.com/mig-1g.10gb": 1})

    def nodes(pod):
        return set(pod.wait_running().exec("find", "/dev", "-type", "c").stdout.split())

    assert {path for path in nodes(card) if "dri" in path} == {"/dev/dri/card2", "/dev/dri/renderD129"}
    assert not any("dri/" in path or "infiniband" in path for path in nodes(piece))
    assert "/dev/gdrdrv" in nodes(card) & nodes(piece)
    assert "libGLX_nvidia" in card.exec("cat", "/etc/vulkan/icd.d/nvidia_icd.json").stdout

    node.write_policy("version: v1\nflags: {mofedEnabled: true}\n")
    wait_for(
        "the specs to follow",
        lambda: all("uverbs0" in spec.read_text() for spec in node.cdi_dir.glob("*.json")),
    )
