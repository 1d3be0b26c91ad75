"""The controller in a cluster that others use too: its replicas, its watches, and what others do to it."""

import re
from collections import Counter
from contextlib import closing

from .harness import ROOT, holds, run, wait_for
from .harness.release import rewrites_pods, scrape
from .replicas import LEASE, replicas_with, webhook_missing
from .tool import gpucarve_json

GPU = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpu_memory"
WEBHOOKS = "mutatingwebhookconfigurations"
AKS_TERMS = [
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
]


def test_the_metrics_count_its_work(cluster, release, ns):
    wait_for("a leader", lambda: release.controller_metrics()["leader"])
    before = Counter(release.controller_metrics())
    ns.create({MEMORY: "10Gi"}).wait_unschedulable()
    assert "denied" in ns.apply(ns.manifest({MEMORY: 1}), check=False).stderr

    def growth(name):
        return release.controller_metrics()[name] - before[name]

    assert growth('admissions_total{webhook="pods",result="allowed"}') >= 1
    assert growth('admissions_total{webhook="pods",result="refused"}') == 1
    assert growth('admission_duration_seconds_count{webhook="pods"}') >= 2
    assert growth('loop_duration_seconds_count{loop="placement"}') >= 1
    wait_for("the write", lambda: growth('writes_total{loop="placement",result="ok"}') >= 1)
    wait_for(
        "the pod",
        lambda: release.controller_metrics()['cache_objects{kind="pods"}'] == len(cluster.api.all("pods")),
    )

    with closing(cluster.connect(release.address("controller"), 9410)) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    run("promtool", "check", "metrics", stdin=page)
    documented = (ROOT / "docs/metrics.md").read_text()
    assert [name for name in re.findall(r"# TYPE gpucarve_(\w+)", page) if f"`{name}" not in documented] == []


def test_pods_get_their_claims_while_a_dead_leader_holds_the_lease(cluster, release, ns, tmp_path):
    with replicas_with(release, tmp_path, "placeholders=on") as replicas:
        leader = replicas.add("--lease=10m", "--metrics-listen=127.0.0.1:9446")
        leader.start()
        wait_for("it to lead", lambda: scrape(cluster, "127.0.0.1", 9446)["leader"])
        leader.kill()
        holder = release.api.get("leases", LEASE)["spec"]["holderIdentity"]

        alone, member = ns.create({MEMORY: "3Gi"}), ns.create(annotations={"gpucarve.io/group": "team"})
        assert "has not let it go yet" in gpucarve_json(cluster, "why", alone.name, "-n", ns.name)["message"]
        alone.wait_unschedulable()
        assert (
            "no leader has placed the pod" in alone.claims()[0]["metadata"]["annotations"]["gpucarve.io/plan"]
        )
        wait_for("the gate to be lifted", lambda: "schedulingGates" not in member.get()["spec"])
        assert member.claims()
        assert release.api.get("leases", LEASE)["spec"]["holderIdentity"] == holder


def test_it_settles_with_an_enforcer_that_adds_terms_to_its_selectors(cluster, controller):
    def enforce():
        """As AKS does, though it ignores the opt-out. Returns whether there was nothing to add."""
        config = cluster.api.get(WEBHOOKS, "gpucarve")
        missing = False
        for webhook in config["webhooks"]:
            terms = webhook["namespaceSelector"].setdefault("matchExpressions", [])
            added = [term for term in AKS_TERMS if term not in terms]
            missing |= bool(added)
            terms += added
        if missing:
            cluster.api.replace(WEBHOOKS, "gpucarve", config)
        return not missing

    def selectors():
        return [each["namespaceSelector"] for each in cluster.api.get(WEBHOOKS, "gpucarve")["webhooks"]]

    try:
        assert not enforce()
        config = cluster.api.get(WEBHOOKS, "gpucarve")
        assert config["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
        controller.restart()
        holds("neither writes again", lambda: cluster.api.get(WEBHOOKS, "gpucarve") == config, 1.5)

        # Any other edit is still undone, and the enforcer's terms outlast that.
        for webhook in config["webhooks"]:
            webhook["namespaceSelector"]["matchLabels"] = {"no": "namespace"}
            webhook["namespaceSelector"]["matchExpressions"].append({"key": "none", "operator": "Exists"})
        cluster.api.replace(WEBHOOKS, "gpucarve", config)
        wait_for("the edit to be undone", lambda: selectors() == [{"matchExpressions": AKS_TERMS}] * 5)
        assert enforce()
    finally:
        cluster.api.delete(WEBHOOKS, "gpucarve")
        wait_for("the webhook", lambda: cluster.api.find(WEBHOOKS, "gpucarve") and rewrites_pods(cluster))


def test_a_pod_that_the_webhook_missed_is_told_to_come_again(cluster, release, new_fake_node, ns):
    plugin_node = new_fake_node()
    cluster.api.patch("nodes", f"{plugin_node.name}/status", {"status": {"capacity": {"nvidia.com/t4": "1"}}})
    release.controller.stop()
    release.controller.start("--leave=nvidia.com/mig-1g.5gb")

    with webhook_missing(release):
        left_alone = [
            ns.create({"nvidia.com/mig-1g.5gb": 1}),
            ns.create({"nvidia.com/t4": 2}),
            ns.create({GPU: 1}),  # The DeviceClass gpu.nvidia.com serves this name.
            ns.create({MEMORY: "1Gi"}, nodeName=plugin_node.name),
            ns.create({"cpu": 9999}),
            ns.create({GPU: 0}, annotations={"gpucarve.io/fraction": "1/4"}, nodeName=plugin_node.name),
        ]
        annotated = {
            key: ns.create(limits, annotations={key: value}, nodeName=plugin_node.name)
            for key, value, limits in [
                ("gpucarve.io/fraction", "1/4", None),
                ("gpucarve.io/group", "team", None),
                ("gpucarve.io/isolation", "mps", {GPU: 1}),
            ]
        }
        missed = ns.create({GPU: 1, MEMORY: "10Gi"}, name="z-listed-last")

    def warnings(pod):
        return [event["message"] for event in pod.events() if event["reason"] == "NotRewritten"]

    (message,) = wait_for("the event", lambda: warnings(missed))
    assert MEMORY in message
    assert "create it again" in message
    for key, pod in annotated.items():
        assert key in wait_for(f"the event about {key}", lambda pod=pod: warnings(pod))[0]

    release.controller.restart()
    raised_again = 'writes_total{loop="missed_pods",result="conflict"}'
    wait_for("the next leader to find it", lambda: release.controller_metrics()[raised_again])
    assert len(warnings(missed)) == 1
    assert not any(warnings(pod) for pod in left_alone)
