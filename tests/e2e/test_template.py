"""gpucarve template against what running nodes publish. tests/cli/test_template.py has the rest."""

import json
import re
from contextlib import suppress

import pytest

from .harness import BUILD, ROOT, kubernetes_minor, run, wait_for

TAG = "k8s.io/cluster-autoscaler/node-template/label/"

# What cannot be known of a node beforehand. The template makes up the UUIDs, and leaves out the rest.
MADE_UP = {"uuid", "parentUUID"}
LEFT_OUT = {"addressingMode", *(f"resource.kubernetes.io/{x}" for x in ("pciBusID", "pcieRoot", "numaNode"))}
LABELS_LEFT_OUT = {"nvidia.com/gpu.machine"}


def template(form, *options):
    return json.loads(run(BUILD / "gpucarve", "template", "--for", form, *options).stdout)


def comparable(resource_slices):
    for each in resource_slices:
        del each["spec"]["pool"]["generation"]
        for device in each["spec"].get("devices", []):
            attributes = device["attributes"].items()
            device["attributes"] = {k: k in MADE_UP or v for k, v in attributes if k not in LEFT_OUT}
    return {each["metadata"]["name"]: each["spec"] for each in resource_slices}


def as_lines(value):
    return json.dumps(value, indent=1, sort_keys=True).splitlines()


def assert_template_matches(node, *options):
    tags = template("cluster-autoscaler", *options)
    predicted = (
        comparable(
            template("resourceslices", "--name", node.name, f"--kubernetes=1.{kubernetes_minor()}", *options)[
                "items"
            ]
        ),
        {key.removeprefix(TAG): value for key, value in tags.items() if key.startswith(TAG)},
    )
    unknown = set() if "--plan" in options else LABELS_LEFT_OUT

    def published():
        labels = {k: v for k, v in node.labels().items() if k.startswith("nvidia.com/") and k not in unknown}
        return comparable(node.resource_slices()), labels

    assert all(predicted)
    with suppress(AssertionError):  # The comparison below says what differs.
        wait_for("the node to settle", lambda: published() == predicted, timeout=30)
    assert as_lines(published()) == as_lines(predicted)


def test_every_model_publishes_its_template(new_fake_node):
    rows = run(BUILD / "gpucarve-sim", "models").stdout.splitlines()[1:]
    models = [row.split()[0] for row in rows]
    with_mig = [row.split()[0] for row in rows if " yes " in row]
    cases = [(models[:11], "off"), (models[11:], "off"), (with_mig, "on")]
    nodes = [new_fake_node() for _ in cases]
    for node, (gpus, mig) in zip(nodes, cases, strict=True):
        node.boot(",".join(gpus), mig=mig == "on", wait=False)

    for node, (gpus, mig) in zip(nodes, cases, strict=True):
        assert_template_matches(node, "--gpus", ",".join(gpus), "--mig", mig)


def test_every_example_policy_publishes_its_template(new_fake_node):
    cases = []
    for policy in sorted((ROOT / "examples/policies").glob("*.yaml")):
        gpus = re.search(r"--gpus (\S+)", policy.read_text())[1]
        cases.append((new_fake_node(), gpus, policy))
        cases[-1][0].boot(gpus, policy=policy.read_text(), wait=False)

    assert len(cases) >= 6
    for node, gpus, policy in cases:
        assert_template_matches(node, "--gpus", gpus, "--policy", policy)


def test_the_plan_of_a_live_node_stands_in_for_a_model(new_fake_node, tmp_path):
    policy = ROOT / "examples/policies/card-by-card.yaml"
    node = new_fake_node()
    node.boot("h100-80gb:6", policy=policy.read_text(), driver="570.86.15")
    wait_for("the fixed layouts", lambda: node.smi("-L").stdout.count("MIG 1g") == 14)

    plan = run(
        BUILD / "gpucarve", "plan", "--driver-root", node.driver_root, "--policy", policy, "-o", "json"
    )
    (tmp_path / "plan.json").write_text(plan.stdout.replace("NVIDIA H100", "NVIDIA Z900"))
    assert "NVIDIA Z900" in json.dumps(template("resourceslices", "--plan", tmp_path / "plan.json"))

    (tmp_path / "plan.json").write_text(plan.stdout)
    assert_template_matches(node, "--plan", tmp_path / "plan.json")
    assert_template_matches(node, "--plan", tmp_path / "plan.json", "--policy", policy)


@pytest.mark.gates(DRAPartitionableDevices=False)
def test_a_node_without_counters_publishes_its_template(new_fake_node):
    node = new_fake_node()
    node.boot("h100-80gb:2,l4:1")
    assert_template_matches(node, "--gpus", "h100-80gb:2,l4:1", "--no-counters")
