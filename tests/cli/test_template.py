"""gpucarve template: its forms, and what wrong input is told. tests/e2e compares it with running nodes."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUCARVE_BUILD") or ROOT / "build").resolve()
TAG = "k8s.io/cluster-autoscaler/node-template/"


def gpucarve(*arguments):
    return subprocess.run([BUILD / "gpucarve", *arguments], capture_output=True, text=True, timeout=60)


def template(form, *options):
    result = gpucarve("template", "--for", form, *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def error(*options):
    result = gpucarve("template", "--for", "resourceslices", *options)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def test_an_overlay_counts_each_resource_and_never_applies_to_every_node():
    overlay = template("karpenter", "--gpus", "h100-80gb:8", "--name", "big")
    assert (overlay["apiVersion"], overlay["kind"]) == ("karpenter.sh/v1alpha1", "NodeOverlay")
    assert overlay["spec"]["capacity"]["nvidia.com/gpu"] == "8"
    assert overlay["spec"]["capacity"]["nvidia.com/mig-1g.10gb"] == "56"
    assert overlay["spec"]["requirements"] == [
        {"key": "karpenter.sh/nodepool", "operator": "In", "values": ["big"]}
    ]

    overlay = template("karpenter", "--gpus", "l4", "--instance-type", "g6.xlarge,g6.2xlarge")
    assert overlay["spec"]["requirements"] == [
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["g6.xlarge", "g6.2xlarge"]}
    ]


def test_tags_hold_the_resources_and_the_labels():
    policy = ROOT / "examples/policies/device-plugin.yaml"
    options = ("--policy", policy, "--driver-version", "570.86.15", "--cuda-version", "12.8")
    tags = template("cluster-autoscaler", "--gpus", "t4:4", "--api", "device-plugin", *options)
    assert tags[TAG + "resources/nvidia.com/gpu"] == "3"
    assert tags[TAG + "resources/nvidia.com/gpu.shared"] == "10"
    assert tags[TAG + "label/nvidia.com/cuda.driver.major"] == "570"
    assert tags[TAG + "label/nvidia.com/cuda.runtime-version.full"] == "12.8"


@pytest.mark.parametrize(("release", "split"), [("1.34", False), ("1.35", True), ("1.36", True)])
def test_resource_slices_suit_the_release(release, split):
    items = template("resourceslices", "--gpus", "h100-80gb:8", "--kubernetes", release)["items"]
    assert {item["spec"]["pool"]["resourceSliceCount"] for item in items} == {len(items)}
    assert any("devices" not in item["spec"] for item in items) == split
    assert "cardsWithRoom" in json.dumps(items)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "give either --gpus"),
        (("--gpus", "z900:8"), '"z900" is not a known model'),
        (("--gpus", "t4", "--name", "No Name"), '--name cannot be "No Name"'),
        (("--gpus", "t4", "--kubernetes", "1.33"), "write 1.34 or a later release"),
        (("--gpus", "t4", "--driver-version", "new"), '"new" is not a version'),
        (("--gpus", "t4", "--api", "device-plugin"), "has no ResourceSlices"),
    ],
)
def test_wrong_options_are_named(options, message):
    assert message in error(*options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cards"', '"cars"', "it lists no cards"),
        ('"product"', '"produce"', 'card 0: it has no "product"'),
        ('"size": 8', '"size": 80', "the placements of profile 7g.80gb are not on the card"),
        ('"id": 20', '"id": 19', "an id of its own"),
        ('"plan"', '"plot"', 'card 0 has no "plan"'),
        ("{", "[", "plan.json"),
    ],
)
def test_a_damaged_plan_is_refused(tmp_path, old, new, message):
    plan = gpucarve("plan", "--gpus", "h100-80gb", "-o", "json").stdout
    (tmp_path / "plan.json").write_text(plan.replace(old, new))
    assert message in error("--plan", tmp_path / "plan.json")
