"""gpucarve migrate on files."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUCARVE_BUILD") or ROOT / "build").resolve()
GPU = "nvidia.com/gpu"
H100 = "NVIDIA H100 80GB HBM3"


@pytest.fixture
def run(tmp_path):
    def run_migrate(content, *options, stdin=None):
        (tmp_path / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
        command = [BUILD / "gpucarve", "migrate", *(options or ["in"])]
        return subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True, timeout=300)

    return run_migrate


@pytest.fixture
def migrate(run):
    def report_of(objects, *options):
        content = yaml.safe_dump_all(objects) if isinstance(objects, list) else objects
        result = run(content, "-f", "in", "-o", "json", *options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return report_of


def thing(kind, name, **fields):
    return {
        "kind": kind,
        "metadata": {"name": name, "namespace": "n", **fields.pop("metadata", {})},
        **fields,
    }


def node(name="a", labels=None, annotations=None, allocatable=None, **fields):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {
        "kind": "Node",
        "metadata": metadata,
        "status": {"allocatable": {"cpu": 8, **(allocatable or {})}},
        **fields,
    }


def plugin_node(product=H100, count=2, **labels):
    labels = {f"{GPU}.{key}": value for key, value in {"product": product, "count": count, **labels}.items()}
    return node(labels=labels, allocatable={GPU: count})


def template(limits=None, annotations=None, image="app", env=(), **spec):
    main = {"name": "c", "image": image, "env": list(env), "resources": {"limits": limits or {}}}
    return {"metadata": {"annotations": annotations or {}}, "spec": {"containers": [main], **spec}}


def deployment(name, limits=None, replicas=1, **fields):
    return thing("Deployment", name, spec={"replicas": replicas, "template": template(limits, **fields)})


def verdicts(entries):
    return {entry["name"]: entry["verdict"] for entry in entries}


def messages(entries, name):
    return " ".join(d["message"] for entry in entries if entry["name"] == name for d in entry["differences"])


CLUSTER = [
    plugin_node(),
    deployment("whole", {GPU: 1}),
    deployment("web"),
    deployment("quarters", annotations={"gpu-fraction": "0.25"}, replicas=3, schedulerName="kai-scheduler"),
    deployment("typo", annotations={"gpu-memory": "2000Mi"}, replicas=0),
    deployment("other-model", {GPU: 1}, annotations={"nvidia.com/use-gputype": "V100"}, replicas=0),
    deployment("by-variable", env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]),
    thing("ResourceQuota", "cards", spec={"hard": {f"requests.{GPU}": 4}}),
    thing("ResourceQuota", "memory", spec={"hard": {"limits.nvidia.com/gpumem": 4000}}),
    thing("ResourceQuota", "vgpu", spec={"hard": {"requests.volcano.sh/vgpu-number": 4}}),
    thing("ResourceQuota", "cpu", spec={"hard": {"requests.cpu": 4}}),
    thing("Queue", "team", apiVersion="scheduling.run.ai/v2"),
]


def test_it_names_what_would_differ_and_what_replay_says(migrate):
    report = migrate(CLUSTER)
    workloads = report["workloads"]
    assert verdicts(workloads) == {
        "whole": "same",
        "quarters": "differs",
        "typo": "refused",
        "other-model": "waits",
        "by-variable": "no-gpu",
    }
    assert "a MIG slice of 20Gi" in messages(workloads, "quarters")
    assert 'no card\'s model matches "V100"' in messages(workloads, "other-model")
    assert verdicts(report["quotas"]) == {
        "cards": "differs",
        "memory": "differs",
        "vgpu": "unenforced",
        "team": "unenforced",
    }
    assert "created and waits" in messages(report["quotas"], "cards")
    assert (report["replay"]["planner"]["placed"], report["replay"]["wholeCards"]["placed"]) == (4, 2)
    assert report["values"]["webhook"]["replaceSchedulers"] == ["kai-scheduler"]


def test_the_text_has_every_name_the_values_and_every_command(run, migrate):
    report, text = migrate(CLUSTER), run(yaml.safe_dump_all(CLUSTER)).stdout
    assert "Workloads: 4 would behave differently, and 1 as now" in text and "Deployment n/typo" in text
    assert yaml.safe_load(text.partition("Chart values\n")[2].partition("\nSteps")[0]) == report["values"]
    commands = [command for step in report["steps"] + report["wayBack"] for command in step["commands"]]
    assert "gpucarve uninstall" in commands and all(f"  {command}\n" in text for command in commands)


@pytest.mark.parametrize(
    ("objects", "tools", "cards"),
    [
        ([plugin_node()], ["nvidia-device-plugin"], 2),
        (
            [
                node(
                    annotations={
                        "hami.io/node-nvidia-register": "GPU-0,10,15360,100,NVIDIA-Tesla T4,0,true:" * 3
                    },
                    allocatable={GPU: 30},
                )
            ],
            ["hami"],
            3,
        ),
        (
            [
                node(
                    annotations={
                        "volcano.sh/node-vgpu-register": "GPU-0,10,15360,NVIDIA-Tesla T4,true,hami-core:"
                    }
                )
            ],
            ["volcano"],
            1,
        ),
        (
            [plugin_node(), deployment("o", image="nvcr.io/nvidia/gpu-operator:v25.3.0")],
            ["gpu-operator", "nvidia-device-plugin"],
            2,
        ),
        ([deployment("d", image="nvcr.io/nvidia/k8s-dra-driver-gpu:v25.8.0")], ["nvidia-dra-driver"], None),
        ([node()], [], None),
    ],
)
def test_it_tells_the_tool_and_counts_real_cards(migrate, objects, tools, cards):
    report = migrate([*objects, deployment("one", {GPU: 1})])
    assert [tool["name"] for tool in report["tools"]] == tools
    assert (report["replay"] or {}).get("cards") == cards
    assert ("noReplay" in report) == (cards is None)


def test_the_values_follow_the_cluster(migrate):
    tainted = {**plugin_node(), "spec": {"taints": [{"key": "sku", "effect": "NoSchedule"}]}}
    tasks = [{"template": template({"volcano.sh/vgpu-memory": 4})}]
    objects = [
        tainted,
        deployment("driver", image="nvcr.io/nvidia/driver:580.65.06"),
        thing("ConfigMap", "volcano-vgpu-device-config", data={"c": "nvidia:\n  gpuMemoryFactor: 1024\n"}),
        thing("Job", "gang", apiVersion="batch.volcano.sh/v1alpha1", spec={"tasks": tasks}),
    ]
    report = migrate(objects)
    values = report["values"]
    assert values["driverRoot"] == "/run/nvidia/driver" and values["node"]["tolerations"][1]["key"] == "sku"
    assert values["webhook"]["volcano"] == {"memoryFactor": 1024}
    assert values["webhook"]["replaceSchedulers"] == ["volcano"]
    assert report["workloads"][0]["asks"] == "4Gi"
    assert migrate(objects, "--volcano-memory-factor=2048")["workloads"][0]["asks"] == "8Gi"


def test_shared_cards_need_the_device_plugins_file(migrate, tmp_path):
    objects = [plugin_node("Tesla-T4-SHARED", replicas=4), deployment("two", {GPU: 2})]
    assert "becomes a whole card" in messages(migrate(objects)["workloads"], "two")

    name = "it's $mine.yaml"
    (tmp_path / name).write_text(
        f"version: v1\nsharing: {{timeSlicing: {{resources: [{{name: {GPU}, replicas: 4}}]}}}}"
    )
    report = migrate(objects, "--policy", name)
    assert "is one card, not 2" in messages(report["workloads"], "two")
    assert shlex.split(report["steps"][0]["commands"][0])[-1] == f"policy={name}"


def test_only_a_node_name_that_the_author_wrote_is_a_difference(migrate):
    spec = template({GPU: 1}, nodeName="a")["spec"]
    pods = [thing("Pod", "stored", metadata={"uid": "1"}, spec=spec), thing("Pod", "written", spec=spec)]
    workloads = migrate([plugin_node(), *pods])["workloads"]
    assert verdicts(workloads) == {"stored": "same", "written": "differs"}
    assert "nodeName" in messages(workloads, "written")


def test_pods_count_once_under_their_owner(migrate):
    def pod(name, owner_kind, owner, phase="Running"):
        metadata = {
            "labels": {"pod-template-hash": "5d9"},
            "ownerReferences": [{"kind": owner_kind, "name": owner, "controller": True}],
        }
        return thing("Pod", name, metadata=metadata, spec=template({GPU: 1})["spec"], status={"phase": phase})

    pods = [
        pod("a", "ReplicaSet", "app-5d9"),
        pod("b", "PyTorchJob", "train"),
        pod("c", "PyTorchJob", "train"),
    ]
    report = migrate(
        [plugin_node(count=8), *pods, pod("d", "Job", "done", "Succeeded"), deployment("app", {GPU: 1}, 5)]
    )
    assert [(each["kind"], each["name"]) for each in report["workloads"]] == [
        ("PyTorchJob", "train"),
        ("Deployment", "app"),
    ]
    assert report["replay"]["planner"]["placed"] == 3


def test_every_way_to_save_the_objects_gives_the_same_report(run, migrate, tmp_path):
    clean = migrate(CLUSTER)
    documents = yaml.safe_dump_all(CLUSTER)
    listed = {"apiVersion": "v1", "kind": "List", "items": CLUSTER}
    for content in (
        "\ufeff" + documents.replace("\n", "\r\n"),
        "# A comment\n---\n" + documents.replace("---\n", "--- # next\n# Source: x\n---\n") + "...\n---",
        yaml.safe_dump(listed),
        "\ufeff" + json.dumps(listed, indent=2).replace("\n", "\r\n"),
        "\n---\n".join(map(json.dumps, CLUSTER)),
    ):
        assert migrate(content) == clean
    assert json.loads(run("", "-f", "-", "-o", "json", stdin=documents).stdout) == clean

    (tmp_path / "tree/deep").mkdir(parents=True)
    (tmp_path / "tree/README.md").write_text("[not yaml")
    (tmp_path / "tree/a.json").write_text(json.dumps(CLUSTER[0]))
    (tmp_path / "tree/deep/b.yml").write_text(yaml.safe_dump_all(CLUSTER[1:]))
    assert json.loads(run("", "tree", "-o", "json").stdout) == clean


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", (), "in has no Kubernetes objects"),
        ("replicas: 2\n", (), "in has no Kubernetes objects"),
        ("NAME  READY\nweb   1/1\n", (), "in:1: that is not a Kubernetes object"),
        ("kind: Pod\n---\nkind: Pod\nspec:\n\tx: 1\n", (), "in:5: not valid YAML"),
        ("kind: Pod\nspec:\n  {{- include x }}\n", (), "helm template"),
        ('{"kind": "Pod", ', (), "in: "),
        ("kind: Pod".encode("utf-16"), (), "save it again as UTF-8"),
        ("", ("absent.yaml",), "absent.yaml"),
        ("kind: Pod", ("in", "--context=x"), "either files or a cluster"),
        ("kind: Pod", ("in", "--volcano-memory-factor=0"), "a number from 1"),
        ("kind: Pod", ("in", "--volcano-names=vgpu-memory=a.io/x'y"), "--volcano-names cannot be"),
        ("cards: [{exclud: true}]", ("in", "--policy=in"), "in:1: "),
    ],
)
def test_bad_input_is_named(run, content, options, message):
    result = run(content, *options)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_no_name_reaches_the_terminal_as_an_escape_code(run):
    text = run(json.dumps(deployment("a\x1b[2Jb", {"nvidia.com/gpumem": "3000"}))).stdout
    assert "Deployment n/a?[2Jb" in text and "\x1b" not in text
