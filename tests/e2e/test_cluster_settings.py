"""The webhook beside what real clusters have: LimitRanges, tainted nodes, and repeated applies."""

import json

import pytest

from .harness import NODE, ApiError, container, pod_template, wait_for

GPU = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpu_memory"
T4 = "nvidia.com/t4"
SMALL = {MEMORY: "10Gi"}


def asked(pod):
    """The limits that each container has a claim for."""
    record = json.loads(pod["metadata"].get("annotations", {}).get("gpucarve.io/request", "{}"))
    return {
        entry["name"]: {name: amount for name, amount in entry["limits"].items() if amount != "0"}
        for entry in record.get("containers", [])
    }


def dry_run(ns, limits=None, **template):
    return ns.api.create("pods", ns.manifest(limits, **template), dryRun="All")


def refusal(ns, limits=None, **template):
    try:
        dry_run(ns, limits, **template)
    except ApiError as error:
        return error.message
    return ""


def limit_range(ns, kind="Container", **bounds):
    """Returns once the API server and the webhook both know it, which a bound on another GPU name shows."""
    items = {"Container": {"max": {T4: 1}, "default": {T4: 0}}, "Pod": {}}
    for bound, amounts in bounds.items():
        items[kind][bound] = items[kind].get(bound, {}) | amounts
    limits = [{"type": each, **item} for each, item in items.items() if item]
    ns.api.create("limitranges", {"metadata": {"name": "team"}, "spec": {"limits": limits}})
    wait_for("the LimitRange", lambda: 'LimitRange "team"' in refusal(ns, {T4: 2}))


def test_with_a_default_of_no_gpus_a_pod_gets_what_it_asks_for(node, ns):
    node.boot("h100-80gb:2")
    limit_range(ns, default={GPU: 0})

    whole, sliced, plain = ns.run({GPU: 1}), ns.run(SMALL), ns.run()

    assert whole.env()["GPUCARVE_ISOLATION"] == "card"
    assert sliced.env()["GPUCARVE_ISOLATION"] == "mig"
    assert not plain.claims()


def test_a_default_of_one_gpu_goes_only_to_containers_that_name_none(controller, ns):
    limit_range(ns, default={GPU: 1})
    containers = [
        container({GPU: 4}, name="four"),
        container(name="silent"),
        container({GPU: 0}, name="none"),
    ]

    pod = dry_run(ns, containers=containers)

    assert asked(pod) == {"four": {GPU: "4"}, "silent": {GPU: "1"}}
    assert [each["resources"]["limits"][GPU] for each in pod["spec"]["containers"]] == ["0", "0", "0"]


def test_a_maximum_counts_the_gpus_that_became_claims(controller, new_namespace):
    per_container, per_pod = new_namespace(), new_namespace()
    limit_range(per_container, max={GPU: 2, MEMORY: "20Gi"}, default={GPU: 0, MEMORY: 0})
    limit_range(per_pod, "Pod", max={GPU: 3})
    two_by_two = [container({GPU: 2}, name=name) for name in "ab"]

    assert asked(dry_run(per_container, containers=two_by_two)) == {"a": {GPU: "2"}, "b": {GPU: "2"}}
    assert asked(dry_run(per_container, SMALL)) == {"main": SMALL}
    assert "per Container is 2, but limit is 3" in refusal(per_container, {GPU: 3})
    assert f"maximum {MEMORY} usage" in refusal(per_container, {MEMORY: "21Gi"})
    assert asked(dry_run(per_pod, {GPU: 3})) == {"main": {GPU: "3"}}
    assert "per Pod is 3, but limit is 4" in refusal(per_pod, containers=two_by_two)


@pytest.mark.parametrize(
    ("bounds", "of_silent_pod"),
    [
        ({"max": {GPU: 4}}, {"main": {GPU: "4"}}),
        ({"max": {GPU: 4, MEMORY: "20Gi"}, "default": {GPU: 0, MEMORY: "5Gi"}}, {}),
    ],
    ids=["a maximum alone", "a default size"],
)
def test_a_default_does_not_change_the_piece_that_the_author_asked_for(controller, ns, bounds, of_silent_pod):
    limit_range(ns, **bounds)

    assert asked(dry_run(ns)) == of_silent_pod
    for name in ("gpu-10gb", "mig-1g.10gb", "gpu.shared", "gpumem-percentage"):
        limits = {f"nvidia.com/{name}": "1"}
        assert asked(dry_run(ns, limits)) == {"main": limits}
    assert asked(dry_run(ns, SMALL)) == {"main": SMALL}
    for annotations in ({"gpucarve.io/fraction": "1/4"}, {"gpucarve.io/group": "team"}):
        containers = [container(name="main"), container(name="helper")]
        assert asked(dry_run(ns, containers=containers, annotations=annotations)) == {"main": {}}


def test_a_minimum_holds_for_whole_cards_and_a_size_is_told_why_not(node, ns):
    node.boot("l4:2")
    limit_range(ns, min={GPU: 2})

    assert "minimum nvidia.com/gpu usage per Container is 2" in refusal(ns, {GPU: 1})
    assert len(ns.run({GPU: 2}).env()["GPUCARVE_DEVICES"].split(",")) == 2
    assert 'LimitRange "team" sets a minimum' in refusal(ns, {GPU: 2} | SMALL)


def test_only_gpu_pods_tolerate_the_taint_of_gpu_nodes(cluster, node, ns):
    node.boot("h100-80gb:1")
    cluster.api.patch(
        "nodes", NODE, {"spec": {"taints": [{"key": GPU, "value": "present", "effect": "NoSchedule"}]}}
    )

    ns.run(SMALL)
    ns.run(annotations={"gpucarve.io/fraction": "1/7"})
    assert "untolerated taint" in ns.create().wait_unschedulable()


def deployment(limits):
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": pod_template(limits, labels={"app": "a"})}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "applied"}, "spec": spec}


TOLERATION = {"key": "team", "operator": "Exists"}
MANIFESTS = {
    "size": lambda ns: ns.manifest(SMALL | {"cpu": "100m"}, name="applied"),
    "count": lambda ns: ns.manifest({GPU: 1}, name="applied", tolerations=[TOLERATION]),
    "node": lambda ns: ns.manifest({GPU: 1}, name="applied", nodeName="absent"),
    "group": lambda ns: ns.manifest(SMALL, name="applied", annotations={"gpucarve.io/group": "team"}),
    "deployment": lambda ns: deployment(SMALL),
}


@pytest.mark.parametrize("kind", MANIFESTS)
@pytest.mark.parametrize("defaults", [False, True], ids=["plain", "limit range"])
def test_a_manifest_that_is_applied_again_shows_no_difference(controller, ns, kind, defaults):
    if defaults:
        limit_range(ns, default={GPU: 0})
    manifest = MANIFESTS[kind](ns)
    resource = manifest["kind"].lower() + "s"

    def compared(each):
        return each["spec"], each["metadata"].get("labels"), each["metadata"].get("generation")

    def apply(*options):
        command = ("apply", "--server-side", "--field-manager=gitops", "-o", "json", "-f", "-", *options)
        return compared(json.loads(ns.kubectl(*command, stdin=json.dumps(manifest)).stdout))

    apply()
    wait_for("no scheduling gate", lambda: "schedulingGates" not in ns.api.get(resource, "applied")["spec"])
    stored = ns.api.get(resource, "applied")
    assert [apply("--dry-run=server"), apply(), apply("--force-conflicts")] == [compared(stored)] * 3
    pod = wait_for("the pod", ns.pods)[0].get()
    assert asked(pod)
