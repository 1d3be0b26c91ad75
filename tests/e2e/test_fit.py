"""core/fit against the real scheduler, and `gpucarve status` against the metrics.

GPUCARVE_SEED picks the random nodes and pods. GPUCARVE_ROUNDS is how many sets of nodes are filled.
"""

import json
import os
import random
from collections import Counter

import pytest

from .hardware import GPU, MEMORY, policy
from .harness import ApiError, container, wait_for
from .kubelet import Claim, Kubelet
from .test_metrics import Page
from .tool import gpucarve_json

SEED = os.environ.get("GPUCARVE_SEED", "1")
ROUNDS = int(os.environ.get("GPUCARVE_ROUNDS", "1"))
NODES_PER_ROUND = 4
PODS_PER_NODE = 8

SHARING_RULES = [
    {},
    {"resourceName": "nvidia.com/special"},
    {"timeSlicing": {"replicas": 3}},
    {"mps": {"replicas": 4}},
    {"mps": {"sizes": ["4Gi", "10Gi"]}},
]
RULES_BY_MODEL = {
    "h100-80gb": [
        *[{}] * 5,
        *SHARING_RULES,
        {"mig": {"3g.40gb": 1, "2g.20gb": 1, "1g.10gb": 1}},
        {"mig": {"3g.40gb": 2}, "mps": {"replicas": 2}},
        {"mig": {"2g.20gb": 3}, "timeSlicing": {"replicas": 2}},
    ],
    "h200": [{}],
    "l40s": SHARING_RULES,
    "t4": SHARING_RULES,
}
# The device plugin's format, in which shares have the name nvidia.com/gpu.
UNRENAMED_SHARES = json.dumps(
    {"version": "v1", "sharing": {"timeSlicing": {"resources": [{"name": GPU, "replicas": 3}]}}}
)


def boot_random_node(draw, node):
    models = draw.choices(list(RULES_BY_MODEL), weights=(5, 1, 2, 1), k=draw.randint(2, 3))
    rules = [{"match": {"index": [n]}, **draw.choice(RULES_BY_MODEL[m])} for n, m in enumerate(models)]
    text = UNRENAMED_SHARES if draw.random() < 0.2 else policy(*rules)
    node.boot(",".join(f"{model}:1" for model in models), policy=text)
    return f"{models} under {text}"


def open_offers(node):
    """The node's offers, once it has cut its fixed layouts."""

    def if_all_open():
        offers = [offer for offer in node.offers().values() if "sharing" in offer]
        return not any("closed" in offer for offer in offers) and offers

    return wait_for(f"{node.name} to open its offers", if_all_open)


def random_limits(draw, names):
    count = draw.choice((1, 1, 2))
    gib = draw.choice((2, 5, 10, 10, 20, 20, 40, 60))
    return draw.choice(
        [
            {GPU: count},
            {draw.choice(names): count},
            {draw.choice(names): draw.randint(1, 3)},
            dict.fromkeys(draw.choices(names, k=2), 1),
            {MEMORY: f"{gib}Gi"},
            {GPU: count, MEMORY: f"{gib}Gi"},
            {draw.choice(names): 1, MEMORY: f"{gib}Gi"},
            {f"{GPU}-{gib}gb": count},
            {"nvidia.com/gpumem": gib * 1000, "nvidia.com/gpucores": draw.choice((10, 25, 40))},
            {"nvidia.com/gpumem-percentage": draw.choice((10, 25, 50))},
        ]
    )


def random_annotations(draw, offers):
    offer = draw.choice(offers)
    choices = {
        "isolation": draw.choice(("hardware", "mps")),
        "product": draw.choice(("H100", "*L40*, T4")),
        "driver-version": draw.choice((">460", "<500")),
        "uuid": offer.get("parentUUID") or offer["uuid"],
        "fraction": draw.choice(("1/8", "0.5")),
        "group": f"g{draw.getrandbits(32)}",
    }
    return {f"gpucarve.io/{key}": value for key, value in choices.items() if draw.random() < 0.08}


def create_random_pod(draw, ns, node, offers, gates=("example.com/test",)):
    """Pods that the webhook refuses are drawn again."""
    names = sorted({offer["resourceName"] for offer in offers if "resourceName" in offer})
    while True:
        limits = [random_limits(draw, names) for _ in range(draw.choice((1, 1, 2, 2, 3)))]
        annotations = random_annotations(draw, offers)
        try:
            pod = ns.create(
                containers=[container(each, name=f"c{n}") for n, each in enumerate(limits)],
                annotations=annotations,
                nodeSelector={"kubernetes.io/hostname": node.name},
                schedulingGates=[{"name": gate} for gate in gates],
            )
        except ApiError as error:
            if "denied the request" not in str(error):
                raise
        else:
            return pod, f"{limits} with {annotations}"


def why(cluster, ns, pod):
    """The answer once the pod has its claims."""

    def answer():
        found = gpucarve_json(cluster, "why", pod.name, "-n", ns.name)
        return found["verdict"] != "no-claim" and found

    return wait_for(f"the claims of {pod}", answer)


def says_it_fits(answer):
    return "that is free on" in answer["message"]


def is_scheduled(pod, expected):
    """A refusal is final only if it is expected: the scheduler may not have seen the node's offers yet."""

    def verdict():
        condition = pod.condition("PodScheduled")
        refused = any(words in condition.get("message", "") for words in ("cannot allocate", "timed out"))
        return "yes" if condition.get("status") == "True" else refused and not expected and "no"

    return wait_for(f"the scheduler to {'place' if expected else 'refuse'} {pod}", verdict) == "yes"


def prepare(node, ns, pod):
    """The node then publishes less room."""
    for claim in pod.claims():
        names = claim["metadata"]
        assert not Kubelet(node, ns).prepare(Claim(ns.name, names["uid"], names["name"]))


def fill(cluster, ns, draw, nodes, tally):
    """Each step tries one pod on each node. Those that fit stay, so later pods meet partly held cards."""
    for node in nodes:
        print(node.name, "has", boot_random_node(draw, node))
    offers = [open_offers(node) for node in nodes]
    for _ in range(PODS_PER_NODE):
        pods = [create_random_pod(draw, ns, node, its) for node, its in zip(nodes, offers, strict=True)]
        answers = [why(cluster, ns, pod) for pod, _ in pods]
        for pod, _ in pods:
            ns.api.patch("pods", pod.name, {"spec": {"schedulingGates": None}})
        for node, (pod, request), answer in zip(nodes, pods, answers, strict=True):
            print(f"on {node.name}, {request}: {answer['message']}")
            fits = says_it_fits(answer)
            assert is_scheduled(pod, fits) == fits, f"seed {SEED}: it got {pod.offers()}"
            tally["fits" if fits else answer["verdict"]] += 1
            if fits:
                prepare(node, ns, pod)
            else:
                ns.api.delete("pods", pod.name, gracePeriodSeconds="0")


@pytest.mark.parametrize("number", range(ROUNDS))
@pytest.mark.parametrize("workarounds", ["auto", "off"])
def test_why_and_the_scheduler_agree_on_random_nodes_and_pods(
    cluster, controller, new_fake_node, ns, workarounds, number
):
    controller.stop()
    controller.start(f"--workarounds={workarounds}", "--placement=off")
    nodes = [new_fake_node() for _ in range(NODES_PER_ROUND)]
    tally: Counter[str] = Counter()

    fill(cluster, ns, random.Random(f"{SEED} {workarounds} {number}"), nodes, tally)
    print("verdicts:", dict(tally))
    assert 0 < tally["fits"] < tally.total()


@pytest.mark.parametrize("number", range(ROUNDS))
def test_the_scheduler_gives_what_the_planner_chose_and_refuses_what_it_could_not_place(
    new_fake_node, ns, number
):
    draw, outcomes = random.Random(f"{SEED} planner {number}"), Counter()
    nodes = [new_fake_node() for _ in range(NODES_PER_ROUND)]
    for node in nodes:
        print(node.name, "has", boot_random_node(draw, node))
    offers = [open_offers(node) for node in nodes]
    for _ in range(PODS_PER_NODE):
        for node, its_offers in zip(nodes, offers, strict=True):
            pod, request = create_random_pod(draw, ns, node, its_offers, gates=())
            reason = wait_for(
                "its event", lambda p=pod: [e["reason"] for e in p.events() if "Planned" in e["reason"]]
            )[0]
            print(f"on {node.name}, {request}: {reason}")
            outcomes[reason] += 1
            assert is_scheduled(pod, reason == "Planned") == (reason == "Planned"), (
                f"seed {SEED}: it got {pod.offers()}"
            )
            if reason == "NotPlanned":
                ns.api.delete("pods", pod.name, gracePeriodSeconds="0")
                continue
            for claim in pod.claims():
                results = claim["status"]["allocation"]["devices"]["results"]
                assert "group" in claim["metadata"]["name"] or all(
                    r["request"].endswith("/planned-0") for r in results
                )
            prepare(node, ns, pod)
    assert outcomes["Planned"] and outcomes["NotPlanned"]


def test_without_subrequests_a_count_never_means_shares(cluster, controller, new_fake_node, ns):
    new_fake_node().boot("t4:1", policy=UNRENAMED_SHARES)
    controller.stop()
    controller.start("--workarounds=off")
    flat = ns.create({GPU: 2})
    flat.wait_unschedulable()

    # The pod's own claim decides, whatever the controller would write for a new pod.
    controller.stop()
    controller.start()
    assert why(cluster, ns, flat)["verdict"] == "never-fits"
    ns.create({GPU: 2}).wait_scheduled()


@pytest.mark.usefixtures("placement_off")
def test_a_pod_fits_although_its_first_choice_leaves_no_room_for_the_rest(cluster, new_fake_node, ns):
    """The first whole card is the only one that can be cut into slices."""
    new_fake_node().boot("h100-80gb:1,l40s:1")
    containers = [container({GPU: 1}, name="card"), container({"nvidia.com/mig-1g.10gb": 1}, name="slice")]
    pod = ns.create(containers=containers, schedulingGates=[{"name": "example.com/test"}])

    assert says_it_fits(why(cluster, ns, pod))
    ns.api.patch("pods", pod.name, {"spec": {"schedulingGates": None}})
    pod.wait_scheduled()

    ns.empty()
    planned = ns.create(containers=containers, annotations={"gpucarve.io/placement": "pack"})
    planned.wait_scheduled()
    assert "gpu-1" in planned.claims()[0]["metadata"]["annotations"]["gpucarve.io/plan"]


def test_status_and_the_metrics_give_the_same_free_memory(cluster, new_fake_node, ns):
    node = new_fake_node()
    rules = policy(
        {"match": {"index": [2]}, "timeSlicing": {"replicas": 4}},
        {"match": {"index": [3]}, "mps": {"replicas": 3}},
    )
    node.boot("h100-80gb:1,l40s:1,t4:2", policy=rules)
    kubelet = Kubelet(node, ns)
    for offer in ("gpu-0-mig-4g40gb-5-0", "gpu-1-mps-3of8-0", "gpu-2-ts-1of4-0", "gpu-3-mps-1of3-0"):
        assert not kubelet.prepare(kubelet.allocate(offer))

    cards = gpucarve_json(cluster, "status", node.name)["nodes"][0]["cards"]
    page = Page(node)
    for card in cards:
        assert card["freeUsableMiB"] == page.mib("card_memory_free", card=card["name"]) > 0
        assert card["freeMiB"] == page.mib("card_memory_free_rated", card=card["name"])
        assert card["largestUsableMiB"] == page.mib("card_memory_largest_free", card=card["name"])
    assert (cards[0]["freeMiB"], cards[0]["freeUsableMiB"]) == (40 * 1024, 40448)
    assert (cards[2]["freeMiB"], cards[2]["freeTimeSlicedShares"]) == (0, 3)
    assert cards[2]["freeUsableMiB"] == 15360 * 3 / 4
