"""gpucarve replay: the planner's choices on traces and on kubectl's output, and what wrong input is told."""

import json
import os
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUCARVE_BUILD") or ROOT / "build").resolve()
NODE_COLUMNS = "sn,cpu_milli,memory_mib,gpu,model"
POD_COLUMNS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec"
NODES = f"{NODE_COLUMNS}\na,64000,262144,2,T4\nb,64000,262144,2,V100\n"
PODS = f"{POD_COLUMNS}\np,1000,1024,1,400,\nq,1000,1024,1,600,\nr,1000,1024,2,1000,V100|A10\n"


@pytest.fixture
def run(tmp_path):
    def run_replay(nodes, pods, *options):
        for name, content in (("nodes", nodes), ("pods", pods)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        command = [BUILD / "gpucarve", "replay", "--nodes=nodes", "--pods=pods", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run_replay


@pytest.fixture
def replay(run):
    def result_of(*arguments):
        result = run(*arguments, "-o", "json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return result_of


def csv(columns, rows):
    return "\n".join([columns, *(",".join(map(str, row)) for row in rows)])


def places(result):
    return {pod["name"]: (pod["node"], pod["cards"]) for pod in result["pods"]}


def listed(*items):
    return json.dumps({"kind": "List", "items": items})


def node(name, product, count):
    labels = {"nvidia.com/gpu.product": product, "nvidia.com/gpu.count": str(count)}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": {"cpu": "8"}},
    }


def pod(name, limits, annotations=None, phase="Running"):
    spec = {"nodeName": "elsewhere", "containers": [{"name": "c", "resources": {"limits": limits}}]}
    metadata = {"name": name, "namespace": "n", "annotations": annotations or {}}
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": phase}}


def test_the_table_compares_the_planner_with_spreading_and_with_whole_cards(run, replay):
    assert places(replay(NODES, PODS)) == {"p": ("a", [0]), "q": ("a", [0]), "r": ("b", [0, 1])}
    rows = [line.split()[-4:] for line in run(NODES, PODS).stdout.splitlines()[2:]]
    assert rows == [["CARDS", "NODES", "PLACED", "WAITING"], list("3230"), list("2221"), list("2221")]
    assert places(replay(NODES, PODS, "--placement=spread"))["q"] == ("b", [0])


@pytest.mark.parametrize("milli", [100, 260, 340, 400, 500, 510])
def test_equal_pods_fill_one_card_and_one_node_after_another(replay, milli):
    nodes = csv(NODE_COLUMNS, [(f"n{n}", 64000, 262144, 8, "T4") for n in range(10)])
    per_card = 1000 // milli
    pods = csv(POD_COLUMNS, [(f"p{n}", 100, 100, 1, milli, "") for n in range(20 * per_card)])
    assert replay(nodes, pods)["planner"] == {"placed": 20 * per_card, "unplaced": 0, "cards": 20, "nodes": 3}


def test_pods_that_run_out_of_cpu_first_still_fill_one_node_after_another(replay):
    nodes = csv(NODE_COLUMNS, [(f"n{n}", 64000, 262144, 8, "T4") for n in range(10)])
    pods = csv(POD_COLUMNS, [(f"p{n}", 16000, 100, 1, 1000, "") for n in range(12)])
    assert replay(nodes, pods)["planner"]["nodes"] == 3


@pytest.mark.parametrize("seed", range(5))
def test_no_node_or_card_is_overfilled_and_a_pod_is_dropped_only_if_it_fits_nowhere(replay, seed):
    rng = random.Random(seed)
    nodes = [(f"n{n}", rng.choice([8000, 32000]), 65536, rng.choice([0, 1, 2, 8]), "T4") for n in range(12)]
    shapes = [(0, 0), (1, 1000), (2, 1000), *((1, rng.randint(30, 970)) for _ in range(6))]
    pods = [
        (f"p{n}", rng.randint(0, 3000), rng.randint(0, 8000), *rng.choice(shapes), "") for n in range(150)
    ]
    result = places(replay(csv(NODE_COLUMNS, nodes), csv(POD_COLUMNS, pods)))

    free = {
        name: {"cpu": cpu, "memory": memory, "cards": [1000] * cards} for name, cpu, memory, cards, _ in nodes
    }
    for name, cpu, memory, count, milli, _ in pods:
        able = [
            each
            for each, room in free.items()
            if cpu <= room["cpu"]
            and memory <= room["memory"]
            and sum(c >= milli for c in room["cards"]) >= count
        ]
        chosen, cards = result[name]
        assert chosen in able if able else chosen is None
        if chosen:
            assert len(set(cards)) == count and all(free[chosen]["cards"][card] >= milli for card in cards)
            free[chosen]["cpu"] -= cpu
            free[chosen]["memory"] -= memory
            for card in cards:
                free[chosen]["cards"][card] -= milli
    assert Counter(bool(chosen) for chosen, _ in result.values())[False] > 0


def test_a_pods_name_comes_back_as_it_was_written(replay):
    assert replay(NODES, PODS.replace("\np,", "\nSië 结,"))["pods"][0]["name"] == "Sië 结"


def test_a_later_pod_changes_no_earlier_choice(replay):
    lines = (ROOT / "bench/data/openb_pod_list_default.csv").read_text().splitlines()
    nodes = "\n".join((ROOT / "bench/data/openb_node_list_gpu_node.csv").read_text().splitlines()[::30])
    short, long = (replay(nodes, "\n".join(lines[:count]), "--planner-only")["pods"] for count in (101, 301))
    assert short == long[:100]


def test_a_cluster_under_the_device_plugin_is_read_from_its_labels_and_limits(run, replay):
    nodes = listed(node("h", "NVIDIA-H100-80GB-HBM3", 2), node("x", "Future-Card", 1), node("cpu", "", 0))
    pods = listed(
        *(
            pod(f"small-{n}", {"nvidia.com/gpumem": "10240"}, {"gpucarve.io/product": "H100"})
            for n in range(8)
        ),
        *(pod(f"member-{n}", {}, {"gpucarve.io/group": "team"}) for n in range(2)),
        pod("done", {"nvidia.com/gpu": "1"}, phase="Succeeded"),
        pod("wrong", {"nvidia.com/gpu_memory": "1"}),
    )
    result = places(replay(nodes, pods))
    assert Counter(str(result[f"small-{n}"]) for n in range(8)) == {"('h', [0])": 7, "('h', [1])": 1}
    assert result["member-0"] == result["member-1"] == ("x", [0])
    assert result["wrong"] == (None, []) and "done" not in result
    warnings = run(nodes, pods).stderr
    assert (
        'the model "Future-Card" of x is not known' in warnings and "would refuse the pod wrong" in warnings
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";") + "\n\n;;;;\n",
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("cpu_milli", "CPU_Milli"),
        lambda text: text.replace(",", " , ").rstrip(),
        lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_result(replay, save):
    assert replay(save(NODES), save(PODS)) == replay(NODES, PODS)


@pytest.mark.parametrize(
    ("nodes", "pods", "message"),
    [
        (PODS, NODES, 'nodes: row 2: there is no column "sn"'),
        (
            NODES,
            PODS.replace("400", "0.4"),
            'pods: row 2: gpu_milli is "0.4", and must be a whole number from 0 to 1000',
        ),
        (NODES, PODS + "s,1\n", "pods: row 5 does not have the 6 fields of the first"),
        (NODES, PODS + '"s,1\n', "pods: row 5 has a stray or unclosed quote"),
        (NODES + "a,1,1,1,T4", PODS, 'nodes has two nodes named "a"'),
        (NODES.encode("utf-16"), PODS, "nodes is not UTF-8 text"),
        ("apiVersion: v1\nitems: [", PODS, "not valid YAML"),
        ("", PODS, "nodes has no nodes"),
        (listed(node("cpu", "", 0)), PODS, "no node in nodes has a card"),
        (NODES, listed(), "pods has no pods"),
        (NODES, '{"items": [', "pods: "),
    ],
)
def test_wrong_input_is_named(run, nodes, pods, message):
    result = run(nodes, pods)
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr
