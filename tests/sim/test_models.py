"""Every model, read through NVML, against the public figures in geometry.json."""

import json
from pathlib import Path

import pytest

from .machine import BUILD, INSUFFICIENT_RESOURCES, NOT_SUPPORTED, SUCCESS, run, words

GEOMETRY = json.loads(Path(__file__).with_name("geometry.json").read_text())
MODELS = GEOMETRY["models"]
# The positions of the words in nvmlGpuInstanceProfileInfo_t.
PROFILE_WORDS = {"profile_id": 0, "compute_slices": 2, "max_instances": 3, "sm_count": 4, "copy_engines": 5}
PROFILE_WORDS |= {"decoders": 6, "encoders": 7, "jpeg": 8, "ofa": 9, "memory_mib": 10}
ESTIMATES = {
    "pci_device_id": "PCI id",
    "total_memory_mib": "memory",
    "reserved_mib": "reserve",
    "copy_engines": "copy",
    "compute_capability": "compute capability",
}
ESTIMATES |= {"memory_mib": "memory", "sm_count": "SMs", "starts": "placements", "size": "placements"}
ESTIMATES |= dict.fromkeys(("decoders", "encoders", "jpeg", "ofa"), "media engines")

each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model["key"])


def profiles_of(model):
    return [dict(zip(GEOMETRY["profile_columns"], row, strict=True)) for row in model["profiles"]]


def assert_known_figures_match(found, published):
    known = {name: published[name] for name in found if published[name] is not None}
    assert found | known == found


def read_profile(nvml, card, enum):
    info = nvml.get("DeviceGetGpuInstanceProfileInfo", card, enum)
    named = nvml.get("DeviceGetGpuInstanceProfileInfoV", card, enum, into=words(0x02000098))
    places = words()
    count = nvml.get("DeviceGetGpuInstancePossiblePlacements_v2", card, info[0], places)[0]
    return {name: info[at] for name, at in PROFILE_WORDS.items()} | {
        "name": bytes(named)[56:].split(b"\0")[0].decode().removeprefix("MIG "),
        "starts": places[: 2 * count : 2],
        "size": places[1],
    }


@each_model
def test_a_model_has_its_published_figures_and_holds_as_many_slices_as_it_says(machine, model):
    machine.create(model["key"], "--mig", "on")
    nvml = machine.nvml().open()
    card, major, memory = nvml.card(), words(), words()
    minor = nvml.get("DeviceGetCudaComputeCapability", card, major)
    memory_status = nvml.status("DeviceGetMemoryInfo", card, memory)
    found = {
        "product_name": nvml.text("DeviceGetName", card),
        "pci_device_id": f"0x{nvml.get('DeviceGetPciInfo_v3', card)[7] >> 16:04X}",
        "total_memory_mib": (memory[1] << 32 | memory[0]) >> 20,
        "reserved_mib": memory[4] >> 20,  # The first version of the call counts it as used.
        "compute_capability": f"{major[0]}.{minor[0]}",
    }
    assert_known_figures_match(found, model)
    assert memory_status == (NOT_SUPPORTED if model["key"] == "gb10" else SUCCESS)
    assert nvml.status("DeviceGetMigMode", card, words(), words()) == (
        0 if model["profiles"] else NOT_SUPPORTED
    )

    profiles = {profile["nvml_enum_value"]: profile for profile in profiles_of(model)}
    listed = [
        n for n in range(32) if nvml.status("DeviceGetGpuInstanceProfileInfo", card, n, words()) == SUCCESS
    ]
    assert listed == sorted(profiles)
    for enum, published in profiles.items():
        profile = read_profile(nvml, card, enum)
        assert_known_figures_match(profile, published)
        creation = ("DeviceCreateGpuInstance", card, profile["profile_id"])
        instances = [nvml.handle(*creation) for _ in range(profile["max_instances"])]
        assert nvml.status(*creation, words()) == INSUFFICIENT_RESOURCES
        assert {nvml.status("GpuInstanceDestroy", instance) for instance in instances} == {SUCCESS}


def test_every_figure_without_a_source_is_marked_as_estimated():
    lines = {line.split()[0]: line for line in run(BUILD / "gpucarve-sim", "models").stdout.splitlines()[1:]}
    assert list(lines) == [model["key"] for model in MODELS]
    for model in MODELS:
        missing = {
            name for each in (model, *profiles_of(model)) for name, value in each.items() if value is None
        }
        if model.get("placements_evidence") == "inferred":
            missing.add("starts")
        assert [name for name in missing if ESTIMATES[name] not in lines[model["key"]]] == [], model["key"]
