"""NVLinks and memory affinity."""

from .machine import INVALID_ARGUMENT, NOT_SUPPORTED, words

GPU, SWITCH = 0, 2


def test_sxm_cards_are_behind_switches_until_mig_mode_takes_their_links_down(machine):
    machine.create("h100-80gb,h100-nvl,l4")
    nvml = machine.nvml().open()
    assert [nvml.get("DeviceGetNvLinkState", nvml.card(index), 0)[0] for index in (0, 1)] == [1, 0]
    assert nvml.get("DeviceGetNvLinkRemoteDeviceType", nvml.card(), 17)[0] == SWITCH
    assert nvml.status("DeviceGetNvLinkState", nvml.card(), 18, words()) == INVALID_ARGUMENT
    assert nvml.status("DeviceGetNvLinkState", nvml.card(2), 0, words()) == NOT_SUPPORTED

    nvml.switch(1)
    assert nvml.get("DeviceGetNvLinkState", nvml.card(), 0)[0] == 0
    assert nvml.status("DeviceGetNvLinkRemoteDeviceType", nvml.card(), 0, words()) == NOT_SUPPORTED


def test_a_bridge_joins_neighbours_and_numa_nodes_can_be_chosen(machine):
    machine.create("rtx-3090:3", "--nvlink", "pairs", "--numa", "3,33,0")
    nvml = machine.nvml().open()
    far_end = nvml.get("DeviceGetNvLinkRemotePciInfo_v2", nvml.card(0), 0)
    assert far_end[4:7] == nvml.get("DeviceGetPciInfo_v3", nvml.card(1))[4:7]
    assert nvml.get("DeviceGetNvLinkRemoteDeviceType", nvml.card(1), 0)[0] == GPU
    assert nvml.get("DeviceGetNvLinkState", nvml.card(2), 0)[0] == 0

    mask = words()
    assert nvml.status("DeviceGetMemoryAffinity", nvml.card(1), 1, mask, 0) == 0
    assert mask[:2] == [0, 2]
    assert [card["numa_node"] for card in machine.show()["cards"]] == [3, 33, 0]
