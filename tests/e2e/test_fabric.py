"""Cards in a fabric. The site's program is examples/fabric/sim-fabric, behind a script with faults."""

import json
import re
import shutil

import pytest
import yaml

from .harness import BUILD, CHART, ROOT, holds, run, wait_for
from .replicas import replicas_with

LABEL = "gpucarve.io/fabric-card"
SIZE = "nvidia.com/gpu_memory"

# Each call is noted, and runs the hooks before-VERB and after-VERB where the test has written them.
PROGRAM = """#!/bin/bash
cd "$(dirname "$0")" && read -r input
uuid=$(grep -o 'GPU-[0-9a-f-]*' <<<"$input")
echo "$REPLICA $1 $uuid" >>calls
[ -e "before-$1" ] && . "./before-$1"
SIM_FABRIC=fabric.json {example} "$1" <<<"$input" || {{ echo "$1 $uuid" >>refusals; exit 1; }}
[ -e "after-$1" ] && . "./after-$1"
exit 0
"""
HANG = "touch hanging; sleep 600"


def orders(node, annotation="gpucarve.io/fabric"):
    return json.loads(node.get()["metadata"].get("annotations", {}).get(annotation, "{}"))


class Fabric:
    def __init__(self, cluster, replicas, folder):
        self.cluster, self.replicas, self.folder = cluster, replicas, folder
        self.since = cluster.api.get("resourceslices", "")["metadata"]["resourceVersion"]
        self.nodes, self.cards = [], []
        (folder / "program").write_text(PROGRAM.format(example=ROOT / "examples/fabric/sim-fabric"))
        (folder / "program").chmod(0o755)
        for name in ("calls", "refusals"):
            (folder / name).touch()

    def wire(self, nodes, *models):
        """Gives the cards' UUIDs."""
        cards = {f"GPU-fab00000-0000-0000-0000-{n:012}": model for n, model in enumerate(models)}
        roots = {node.name: str(node.driver_root) for node in nodes}
        config = {"simulator": str(BUILD / "gpucarve-sim"), "driverRoots": roots, "cards": cards}
        (self.folder / "fabric.json").write_text(json.dumps(config))
        self.nodes, self.cards = nodes, list(cards)
        return self.cards

    def replica(self, *options):
        usual = (f"--fabric-program={self.folder}/program", "--fabric-grace=1s", "--fabric-poll=2s")
        return self.replicas.add(*usual, *options)

    def start(self, *options):
        replica = self.replica(*options)
        replica.start()
        self.wait_free()
        return replica

    def hook(self, name, script):
        (self.folder / "draft").write_text(script)
        (self.folder / "draft").replace(self.folder / name)

    def published(self):
        """From Kubernetes 1.35, counters have ResourceSlices of their own. Those are left out."""
        resource_slices = self.cluster.api.all("resourceslices", labelSelector=LABEL)
        return [each for each in resource_slices if each["spec"].get("devices")]

    def audience(self):
        """The nodes for which each card's open offers are published."""
        audience = {}
        for each in self.published():
            (term,) = each["spec"]["nodeSelector"]["nodeSelectorTerms"]
            is_open = all("closed" not in device["attributes"] for device in each["spec"]["devices"])
            audience[each["metadata"]["labels"][LABEL]] = is_open and term["matchExpressions"][0]["values"]
        return audience

    def indexes(self):
        return [each["spec"]["devices"][0]["attributes"]["index"]["int"] for each in self.published()]

    def wait_free(self):
        everyone = dict.fromkeys(self.cards, sorted(node.name for node in self.nodes))
        wait_for("every card to be offered to every node", lambda: self.audience() == everyone)
        wait_for("no node to have an order", lambda: not any(any(orders(n).values()) for n in self.nodes))
        assert not self.attached()

    def attached(self):
        """Pairs of a card and a node, as the simulator has them."""
        shown = {node.name: node.sim("show", "-o", "json").stdout for node in self.nodes}
        return [(card, name) for card in self.cards for name, cards in shown.items() if card in cards]

    def calls(self, verb):
        """Pairs of a replica and a card."""
        lines = (line.split(" ") for line in (self.folder / "calls").read_text().splitlines())
        return [(replica, card) for replica, its_verb, card in lines if its_verb == verb]

    def refusals(self):
        """The simulator refuses to detach a card that any process has open, be it only through NVML."""
        return (self.folder / "refusals").read_text()

    def ever_published_by_nodes(self):
        """The fabric's cards in any version of any node's ResourceSlices since the test began."""
        path = self.cluster.api.path(
            "resourceslices", watch="1", resourceVersion=self.since, timeoutSeconds="1"
        )
        events = self.cluster.api.request("GET", path).splitlines()
        assert any(LABEL in event for event in events)
        return {card for card in self.cards for event in events if card in event and LABEL not in event}


@pytest.fixture
def fabric(release, cluster, node):
    """It ends before the nodes do."""
    folder = cluster.folder / "fabric"
    folder.mkdir()
    try:
        with replicas_with(release, folder, "fabric.program=/program") as replicas:
            yield Fabric(cluster, replicas, folder)
    finally:
        cluster.api.delete("resourceslices", labelSelector=LABEL)
        shutil.rmtree(folder)


def fake_nodes(new_fake_node, *gpus):
    nodes = [new_fake_node() for _ in gpus]
    for node, its_gpus in zip(nodes, gpus, strict=True):
        node.boot(its_gpus, options=["--poll-interval=1"], wait=False)
    return nodes


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node.name}}


def drop(ns, pod):
    """A fake node has no kubelet to end it."""
    ns.api.delete("pods", pod.name, gracePeriodSeconds="0")


def test_a_node_with_no_card_runs_pods_on_cards_of_the_fabric(fabric, node, ns):
    node.boot("none", options=["--poll-interval=1"])
    *h100s, l40s, t4 = fabric.wire([node], "h100-80gb", "h100-80gb", "l40s", "t4")
    fabric.start()
    wait_for("a card to be the next", lambda: 6 in fabric.indexes())

    first, second = (ns.create({SIZE: "20Gi"}, annotations={"gpucarve.io/product": "H100"}) for _ in range(2))
    share = ns.create({SIZE: "10Gi"}, annotations={"gpucarve.io/product": "L40S"})
    whole = ns.create({"nvidia.com/gpu": 1}, annotations={"gpucarve.io/product": "T4"})
    envs = [pod.wait_running().env() for pod in (first, second, share, whole)]
    assert [env["GPUCARVE_ISOLATION"] for env in envs] == ["mig", "mig", "mps", "card"]
    assert [env["GPUCARVE_DEVICES"] for env in envs[2:]] == [l40s, t4]
    for pod, env in zip((first, second, whole), (*envs[:2], envs[3]), strict=True):
        assert env["GPUCARVE_DEVICES"] in pod.exec("nvidia-smi", "-L").stdout
    (h100,) = {card for card, _ in fabric.attached()} & set(h100s)
    assert node.smi("-L").stdout.count("MIG-") == 2

    node.daemon.restart()
    fabric.hook("before-detach", f"{node.driver_root}/usr/bin/nvidia-smi -L | grep -A1 $uuid >seen-$uuid")
    for pod in (first, share, whole):
        pod.delete(wait=False)
    wait_for("the two idle cards to go", lambda: fabric.attached() == [(h100, node.name)])
    assert envs[1]["GPUCARVE_DEVICES"] in node.smi("-L").stdout

    second.delete()
    fabric.wait_free()
    assert re.fullmatch(rf"GPU \d: .*{h100}\)\n", (fabric.folder / f"seen-{h100}").read_text())  # No slice.
    assert (len(fabric.calls("attach")), len(fabric.calls("detach")), fabric.refusals()) == (3, 3, "")
    assert not fabric.ever_published_by_nodes()
    assert "nvidia.com/gpu.product" not in node.labels()


def test_of_two_claims_that_race_onto_two_nodes_one_is_sent_back(new_fake_node, fabric, ns):
    nodes = fake_nodes(new_fake_node, "none", "none")
    (card,) = fabric.wire(nodes, "h100-80gb")
    replica = fabric.start()

    replica.stop()
    pods = [ns.create({SIZE: "20Gi"}, **on(node)) for node in nodes]
    wait_for("both to hold a part of the card", lambda: all(pod.offers() for pod in pods))
    replica.start()

    winner = wait_for("one to bind", lambda: [n for n in (0, 1) if "nodeName" in pods[n].get()["spec"]])[0]
    loser = 1 - winner
    replica.wait_log(rf"is sent back: gpu-\d+ has gone to {nodes[winner].name}")
    wait_for("the other to lose its part", lambda: not pods[loser].offers())
    assert fabric.attached() == [(card, nodes[winner].name)]
    wait_for("it to be offered there alone", lambda: fabric.audience() == {card: [nodes[winner].name]})

    drop(ns, pods[winner])
    assert pods[loser].wait_scheduled() == nodes[loser].name
    assert (fabric.attached(), fabric.refusals()) == ([(card, nodes[loser].name)], "")


def test_a_pod_adds_cards_of_the_fabric_to_those_of_its_node(new_fake_node, fabric, ns):
    (node,) = fake_nodes(new_fake_node, "t4:2")
    (card,) = fabric.wire([node], "t4")
    fabric.start()
    assert ns.create({"nvidia.com/gpu": 3}).wait_scheduled() == node.name
    assert fabric.attached() == [(card, node.name)]


def test_a_card_that_fails_is_passed_over(new_fake_node, fabric, ns):
    """Of each model, the card that is tried first fails to attach, or is another than the fabric lists.
    A pod for two sound cards gets both meanwhile."""
    (node,) = fake_nodes(new_fake_node, "none")
    cards = fabric.wire([node], "l4", "l4", "h200", "h200", "t4", "t4")
    faults = {
        "L4": ("echo no such port >&2; exit 3", "exited with status 3: no such port"),
        "H200": (
            f"exec {BUILD}/gpucarve-sim attach {node.driver_root} a30 --uuid $uuid",
            "it is an NVIDIA A30",
        ),
    }
    cases = (
        f"{cards[2 * n]}|{cards[2 * n + 1]}) if mkdir tried-{n} 2>&-; then echo $uuid >>bad; {script}; fi;;\n"
        for n, (script, _) in enumerate(faults.values())
    )
    fabric.hook("before-attach", f"case $uuid in\n{''.join(cases)}esac\n")
    fabric.start()

    pods = [ns.create({"nvidia.com/gpu": 1}, annotations={"gpucarve.io/product": model}) for model in faults]
    ns.create({"nvidia.com/gpu": 2}, annotations={"gpucarve.io/product": "T4"}).wait_scheduled()
    for pod, (_, message) in zip(pods, faults.values(), strict=True):
        pod.wait_scheduled()
        wait_for("its event", lambda p=pod, m=message: any(m in event["message"] for event in p.events()))

    bad = set((fabric.folder / "bad").read_text().split())
    wait_for("the bad cards to go", lambda: {card for card, _ in fabric.attached()} == set(cards) - bad)
    wait_for("them to be closed", lambda: {c for c, nodes in fabric.audience().items() if not nodes} == bad)


def test_an_attach_that_hangs_or_brings_no_card_meets_its_deadline(new_fake_node, fabric, ns):
    """The cards are tried again after a while, so it is no matter if a slow machine misses a deadline."""
    hangs, _ = fabric.wire(fake_nodes(new_fake_node, "none"), "t4", "l4")
    fabric.hook("before-attach", f"[ $uuid = {hangs} ] && flock in-call sleep 600; exit 0")
    replica = fabric.start("--fabric-deadline=2s", "--fabric-retry=3s")

    for model in ("T4", "L4"):
        ns.create({"nvidia.com/gpu": 1}, annotations={"gpucarve.io/product": model})
    replica.wait_log('is sent back: .* "attach" did not end in time')
    replica.wait_log("is sent back: .* has not found it in time")

    ns.empty()
    fabric.wait_free()
    run("flock", "--timeout=30", fabric.folder / "in-call", "true")  # What the call started has ended too.


def test_killing_the_controller_at_each_step_leaks_no_attachment(new_fake_node, fabric, ns):
    (node,) = fake_nodes(new_fake_node, "none")
    (card,) = fabric.wire([node], "h100-80gb")
    replica = fabric.start()

    def kill_at(step, meanwhile=lambda: None):
        wait_for(f"the step {step}", (fabric.folder / "hanging").exists)
        replica.kill()
        for name in (step, "hanging"):
            (fabric.folder / name).unlink()
        meanwhile()
        replica.start()

    def kill_when(condition):
        wait_for("the next step", condition)
        replica.kill()
        replica.start()

    def order():
        return orders(node)[card].get("want")

    for step in ("before-attach", "after-attach", "before-detach", "after-detach"):
        fabric.hook(step, HANG)
    node.daemon.stop()
    pod = ns.create({SIZE: "20Gi"})
    kill_when(lambda: order() == "serve")
    assert not fabric.calls("attach")  # The node has yet to show that it knows the card.
    node.daemon.start("--poll-interval=1", wait=False)
    kill_at("before-attach")
    kill_at("after-attach")
    kill_when(lambda: pod.claims()[0]["status"].get("devices"))
    pod.wait_scheduled()
    assert fabric.attached() == [(card, node.name)]
    drop(ns, pod)
    kill_when(lambda: order() == "release")
    kill_at("before-detach")
    kill_at("after-detach")
    fabric.wait_free()

    # The pod goes while no controller runs, and the fabric completes the attach long after its call has died.
    fabric.hook("before-attach", HANG)
    pod = ns.create({SIZE: "20Gi"})
    kill_at("before-attach", lambda: drop(ns, pod))
    fabric.wait_free()
    node.sim("attach", "h100-80gb", "--uuid", card)
    wait_for("the stray card to be detached", lambda: not fabric.attached())
    fabric.wait_free()
    assert (fabric.refusals(), fabric.ever_published_by_nodes()) == ("", set())


def test_a_node_never_takes_an_attached_card_for_its_own(new_fake_node, fabric, cluster, ns):
    (node,) = fake_nodes(new_fake_node, "l4:1")
    (card,) = fabric.wire([node], "h100-80gb")
    replica = fabric.start()
    small, large = ns.create({SIZE: "10Gi"}), ns.create({SIZE: "40Gi"})
    for pod in (small, large):
        pod.wait_scheduled()
    assert small.offers()[0].startswith("gpu-0-")  # The node's own cards come first.

    replica.stop()
    node.reboot()
    cluster.api.delete("resourceslices", fieldSelector=f"spec.nodeName={node.name}")
    forgotten = dict.fromkeys(["gpucarve.io/fabric", "gpucarve.io/fabric-state"])
    cluster.api.patch("nodes", node.name, {"metadata": {"annotations": forgotten}})
    node.start()
    wait_for("the node's own card", lambda: "gpu-0" in node.offers())
    wait_for(
        "the card", lambda: orders(node, "gpucarve.io/fabric-state").get(card, {}).get("state") == "ready"
    )
    assert node.labels()["nvidia.com/gpu.product"] == "NVIDIA-L4"

    # The fabric has lost the attachment, and a pod still counts on it.
    node.daemon.stop()
    node.sim("detach", card)
    node.daemon.start(wait=False)
    replica.start()
    wait_for("the card to be back", fabric.attached)
    assert not fabric.ever_published_by_nodes()


def test_a_card_that_was_attached_before_the_fabric_was_set_up_is_withdrawn_and_freed(new_fake_node, fabric):
    (node,) = fake_nodes(new_fake_node, "none")
    (card,) = fabric.wire([node], "t4")
    node.sim("attach", "t4", "--uuid", card)
    wait_for("the node to offer it", node.offers)

    fabric.hook("before-detach", "touch hanging; until [ -e go ]; do sleep 0.1; done")
    fabric.replica().start()
    wait_for("the detach to begin", (fabric.folder / "hanging").exists)

    node.daemon.stop()
    node.daemon.start(wait=False)
    node.daemon.wait_log("NVML stays closed")
    holds("the new daemon starts no NVML worker", lambda: not node.daemon.descendants)
    (fabric.folder / "go").touch()
    fabric.wait_free()
    node.daemon.wait_ready()
    assert (node.offers(), fabric.refusals()) == ({}, "")


def test_only_the_leader_calls_and_a_bad_list_changes_nothing(new_fake_node, fabric):
    fabric.wire(fake_nodes(new_fake_node, "none"), "t4")
    first, second = fabric.start("--lease=6s"), fabric.replica("--lease=6s")
    second.start()
    second.wait_log("listens")

    published = fabric.audience()
    fabric.hook("before-list", """echo '{"cards": [{"uuid": "7"}]}'; exit 0""")
    first.wait_log('last list stands: the new one is wrong: card 0: "uuid" must be')
    holds("the cards stay", lambda: fabric.audience() == published)
    assert {replica for replica, _ in fabric.calls("list")} == {first.name}

    first.kill()
    second.wait_log("last list stands")
    first.start()
    second.stop()
    wait_for("the first to lead again", lambda: first.log().count("is the leader") >= 2)


def test_the_chart_mounts_the_files_that_it_names(release, cluster):
    values = "fabric.program=/site/program,placeholders=text,controller.image=site"
    rendered = cluster.run("helm", "template", "gpucarve", CHART, "-n", "gpucarve", "--set", values).stdout
    objects = {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered) if each
    }
    deployment = objects["Deployment", "gpucarve-controller"]
    deployment["metadata"]["name"] = "trial"
    spec = release.api.create("deployments", deployment, dryRun="All")["spec"]["template"]["spec"]

    (container,) = spec["containers"]
    maps = {volume["name"]: objects["ConfigMap", volume["configMap"]["name"]] for volume in spec["volumes"]}
    files = {f"{m['mountPath']}/{key}" for m in container["volumeMounts"] for key in maps[m["name"]]["data"]}
    options = dict(argument.split("=", 1) for argument in container["args"][1:])
    assert {
        options["--fabric-policy"],
        options["--placeholders"],
        "/etc/gpucarve/default/policy.yaml",
    } <= files
    assert (container["image"], options["--fabric-program"]) == ("site", "/site/program")
    assert spec["shareProcessNamespace"]


@pytest.mark.gates(DRADeviceBindingConditions=False)
def test_without_binding_conditions_no_card_is_offered(fabric):
    fabric.wire([], "t4")
    replica = fabric.replica()
    replica.start()
    replica.wait_log("turn on the feature gates DRADeviceBindingConditions")
    holds("nothing is published", lambda: not fabric.audience())
