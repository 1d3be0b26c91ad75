"""Each container's part of a card, and what Prometheus makes of it for OpenCost."""

import json
import re

import pytest

from .claims import create_claim, pod_using, request
from .harness import ALL_DRA_OFF, ROOT, container, run, wait_for
from .opencost import OPENCOST, OPENCOST_QUERIES

GPU = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpu_memory"


def wait_parts(node, expected):
    """`expected` has the cards of each (pod, container)."""
    __tracebackhide__ = True

    def parts():
        sums = {}
        pattern = r'^gpucarve_container_cards\{.*pod_name="(.*?)".*container_name="(.*?)"\} (\S+)$'
        for pod, name, cards in re.findall(pattern, node.http_get("/metrics")[1], re.MULTILINE):
            sums[pod, name] = sums.get((pod, name), 0) + float(cards)
        return sums

    try:
        wait_for("the parts", lambda: parts() == pytest.approx(expected, abs=1e-3))
    except AssertionError:
        assert parts() == pytest.approx(expected, abs=1e-3)


def test_each_piece_counts_once_for_the_containers_that_have_it(node, ns):
    node.boot("h100-80gb:1,l4:2")
    h100, l4 = ({"gpucarve.io/product": model} for model in ("H100", "L4"))
    create_claim(ns, "both", request("gpu", "mig.nvidia.com", "a.profile == '1g.10gb'"))
    pods = [
        ns.create(
            name="several",
            annotations=h100,
            initContainers=[container({MEMORY: "10Gi"}, name="borrows", command=["true"])],
            containers=[
                container(name="none"),
                container({MEMORY: "20Gi"}, name="large"),
                container({MEMORY: "10Gi"}, name="small"),
            ],
        ),
        ns.create(name="exact", annotations=l4 | {"gpucarve.io/fraction": "0.3"}, limits={GPU: 1}),
        *(
            ns.create({MEMORY: "2Gi"}, name=name, annotations=l4 | {"gpucarve.io/group": "team"})
            for name in ("member-a", "member-b")
        ),
        by_hand := pod_using(ns, "both", one=None, two="gpu"),
    ]
    for pod in pods:
        pod.wait_running()
    expected = {
        ("several", "large"): 1 / 4,
        ("several", "small"): 1 / 8,
        ("exact", "main"): 0.3,
        ("member-a", "main"): 1 / 2,
        ("member-b", "main"): 1 / 2,
        (by_hand.name, "one"): 1 / 16,
        (by_hand.name, "two"): 1 / 16,
    }
    wait_parts(node, expected)

    ns.pod("member-a").delete()
    del expected["member-a", "main"]
    wait_parts(node, expected | {("member-b", "main"): 1})


@pytest.mark.gates(**ALL_DRA_OFF)
def test_shares_of_the_device_plugin_count_for_their_containers(node, ns):
    shared = GPU + ".shared"
    policy = {"version": "gpucarve.io/v1", "cards": [{"timeSlicing": {"replicas": 4}}]}
    node.boot("t4:1", policy=json.dumps(policy), options=["--collect-interval=1"])
    containers = [
        container(name="none"),
        container({shared: 1}, name="one"),
        container({shared: 2}, name="two"),
    ]
    ns.run(name="pod", containers=containers)
    wait_parts(node, {("pod", "one"): 1 / 4, ("pod", "two"): 1 / 2})


def ours(pod, card=0, job="gpucarve"):
    """A scrape may add the labels of the daemon's own pod."""
    return (
        f'gpucarve_container_cards{{node="n",device="GPU-{card}",pod_namespace="team",pod_name="{pod}",'
        f'container_name="c",job="{job}",namespace="gpucarve",pod="gpucarve-node-x",container="node"}}'
    )


def theirs(pod, job="opencost"):
    labels = f'namespace="team",pod="{pod}",container="c",node="n",instance="n",job="{job}"'
    return f"container_gpu_allocation{{{labels}}}"


def evaluate(folder, series, expectations):
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": "1h",
                "exp_samples": [{"labels": k, "value": v} for k, v in samples.items()],
            }
            for query, samples in expectations.items()
        ],
    }
    (folder / "cases.yaml").write_text(json.dumps({"rule_files": [str(OPENCOST)], "tests": [case]}))
    run("promtool", "test", "rules", folder / "cases.yaml")


def test_opencost_counts_the_part_whatever_it_writes_itself(tmp_path):
    series = {
        ours("claim"): "0.25x60",
        theirs("claim"): "0x60",
        ours("unseen"): "0.25x60",
        ours("short"): "_x20 0.5x3 stale",
        theirs("short"): "_x22 0x3 stale",
        ours("plugin-share"): "0.25x60",
        theirs("plugin-share"): "1x60",
        ours("two-cards", 0): "1x60",
        ours("two-cards", 1): "1x60",
        theirs("two-cards"): "0x60",
        ours("scraped-twice"): "0.5x60",
        ours("scraped-twice", job="pods"): "0.5x60",
        theirs("scraped-twice"): "0x60",
        theirs("scraped-twice", job="pods"): "0x60",
        theirs("other-driver"): "4x60",
        theirs("no-gpu"): "0x60",
    }
    cards = {"claim": 0.25, "unseen": 0.25, "short": 0.5, "plugin-share": 0.25, "two-cards": 2}
    cards |= {"scraped-twice": 0.5, "other-driver": 4, "no-gpu": 0}
    samples = {f'{{container="c",namespace="team",node="n",pod="{pod}"}}': n for pod, n in cards.items()}
    run("promtool", "check", "rules", OPENCOST)
    evaluate(tmp_path, series, {f"round({query}, 0.03125 / 1024)": samples for query in OPENCOST_QUERIES})


def test_the_manuals_query_gives_card_hours(tmp_path):
    (query,) = re.findall(r"```promql\n(.*?)\n```", (ROOT / "docs/usage.md").read_text(), re.DOTALL)
    series = {ours("hour"): "_ 0.25x59", ours("half-an-hour"): "_x10 1x29 stale"}
    evaluate(tmp_path, series, {query: {'{pod_namespace="team"}': 0.75}})
