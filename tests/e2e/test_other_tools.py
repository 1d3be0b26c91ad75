"""Manifests that were written for HAMi, KAI and Volcano, on the real API server and scheduler."""

import json

import pytest
import yaml

from .harness import CHART, ApiError, container, pod_template, run, wait_for
from .tool import as_tenant, gpucarve, gpucarve_json

GPU = "nvidia.com/gpu"
HALF = {"gpu-fraction": "0.5"}
VGPU = {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 3000, "volcano.sh/vgpu-cores": 20}
USE, NOUSE = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
PEER_OPTIONS = ("--leave", "--replace-schedulers", "--volcano")


def chart_options(*values):
    rendered = run("helm", "template", CHART, "--show-only=templates/controller.yaml", *values).stdout
    (deployment,) = (each for each in yaml.safe_load_all(rendered) if each["kind"] == "Deployment")
    (controller,) = deployment["spec"]["template"]["spec"]["containers"]
    return [each for each in controller["args"] if each.startswith(PEER_OPTIONS)]


def restart(controller, *options):
    controller.stop()
    controller.start(*options)


def dry_run(ns, limits=None, **template):
    """Gives the pod's spec as it would be stored, and the warnings."""
    manifest = json.dumps(ns.manifest(limits, **template))
    result = ns.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=manifest)
    return json.loads(result.stdout)["spec"], result.stderr


def card_of(pod):
    pod.wait_scheduled()
    return int(pod.offers()[0].split("-")[1])


def test_each_tools_pod_runs_with_its_piece_and_can_be_applied_again(node, ns):
    node.boot("h100-80gb:1,l4:1")
    two = [container(name="other"), container()]
    manifests = [
        ns.manifest(annotations={**HALF, "gpu-fraction-container-name": "main", USE: "h1"}, containers=two),
        ns.manifest(annotations={"gpu-memory": "2000", "mps": "true"}),
        ns.manifest(VGPU, annotations={USE: "L4"}),
        ns.manifest(
            {GPU: 1, "nvidia.com/gpumem": 3000, "nvidia.com/priority": 1},
            annotations={
                "nvidia.com/vgpu-mode": "mig",
                NOUSE: "l4",
                "hami.io/node-scheduler-policy": "spread",
            },
        ),
    ]
    everything = {"apiVersion": "v1", "kind": "List", "items": manifests}
    assert "nvidia.com/priority is ignored" in ns.apply(everything).stderr

    pods = [ns.pod(each["metadata"]["name"]).wait_running() for each in manifests]
    fraction, memory, volcano, hami = (pod.env("main") for pod in pods)
    assert (fraction["GPUCARVE_ISOLATION"], fraction["GPU_PORTION"]) == ("mig", "0.5")
    assert "40gb" in pods[0].offers()[0] and "GPUCARVE_DEVICES" not in pods[0].env("other")
    assert memory["GPUCARVE_ISOLATION"] == "mps" and int(memory["GPUCARVE_MEMORY_MIB"]) >= 2000
    assert volcano["GPUCARVE_ISOLATION"] == "mps" and int(volcano["GPUCARVE_MEMORY_MIB"]) >= 3000
    assert volcano["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] == "20"
    assert hami["GPUCARVE_ISOLATION"] == "mig"

    stored = [pod.get()["spec"] for pod in pods]
    ns.apply(everything)
    assert [pod.get()["spec"] for pod in pods] == stored
    manifests[2]["spec"]["containers"][0]["resources"]["limits"]["volcano.sh/vgpu-memory"] = 4000
    assert "Forbidden" in ns.apply(manifests[2], check=False).stderr


@pytest.mark.usefixtures("placement_off")
def test_the_scheduler_itself_matches_models_and_uuids_by_their_rules(new_fake_node, ns):
    node = new_fake_node()
    node.boot("t4:1,l4:1,a100-40gb:1,h100-80gb:1")
    uuids = [node.offers()[f"gpu-{index}"]["uuid"] for index in range(4)]

    wait_for(
        "the webhook to see the cards", lambda: "Tesla T4" in dry_run(ns, {GPU: 1}, annotations={USE: "?"})[1]
    )
    for text in ('") || true || ("', "\\", "(?i).*", "T.", "\x01\né'"):
        assert "no card's model matches" in dry_run(ns, {GPU: 1}, annotations={USE: text})[1]
    mig, small = {"nvidia.com/vgpu-mode": "mig"}, {"nvidia.com/gpumem": 3000}
    assert "may get a whole Tesla T4" in dry_run(ns, small, annotations=mig)[1]
    assert dry_run(ns, small, annotations={**mig, USE: "H100"})[1] == ""
    quoted = ns.create({GPU: 1}, annotations={USE: '") || true || (",\\,.*,T.,\x01é'})
    assert "cannot allocate" in quoted.wait_unschedulable()

    assert card_of(ns.create({GPU: 1}, annotations={USE: "l4, a10", NOUSE: "L4"})) == 2
    excluded = {"nvidia.com/use-gpuuuid": ",".join(uuids[:2]), "nvidia.com/nouse-gpuuuid": uuids[0]}
    assert card_of(ns.create({GPU: 1}, annotations=excluded)) == 1
    whole = ns.create({"volcano.sh/vgpu-number": 1}, annotations={USE: "NVIDIA-Tesla", NOUSE: "T4"})
    assert card_of(whole) == 0 and whole.offers() == ["gpu-0"]
    alone = ns.create({"nvidia.com/gpumem": 3000}, annotations={"hami.io/gpu-scheduler-policy": "mutex"})
    assert card_of(alone) == 3 and alone.offers() == ["gpu-3"]


def test_hamis_policies_reach_the_planner_and_numa_bind_the_claim(new_fake_node, ns):
    nodes = [new_fake_node(), new_fake_node()]
    for node in nodes:
        node.sim("create", "--gpus", "l4:3", "--numa=0,1,1")
        node.start(wait=False)
    for node in nodes:
        node.daemon.wait_ready()
    bound = {"nvidia.com/numa-bind": "true"}
    wait_for("the warning", lambda: "on one known NUMA node" in dry_run(ns, {GPU: 3}, annotations=bound)[1])

    def nodes_used(policy):
        annotations = {"hami.io/node-scheduler-policy": policy}
        used = {
            ns.create({"nvidia.com/gpumem": 3000}, annotations=annotations).wait_scheduled() for _ in range(2)
        }
        ns.empty()
        return len(used)

    assert (nodes_used("spread"), nodes_used("binpack")) == (2, 1)


def test_a_count_of_time_sliced_shares_is_said_to_be_one_card(new_fake_node, ns):
    policy = f"version: v1\nsharing: {{timeSlicing: {{resources: [{{name: {GPU}, replicas: 4}}]}}}}"
    new_fake_node().boot("t4:2", policy=policy)
    warning = f'"{GPU}: 2" is one card, not 2: that name means time-sliced shares'
    wait_for("the warning", lambda: warning in dry_run(ns, {GPU: 2})[1])
    assert dry_run(ns, {GPU: 1})[1] == ""


def test_pods_of_a_running_kai_or_volcano_are_untouched_even_in_an_outage(controller, ns):
    theirs = [
        {"annotations": HALF, "schedulerName": "kai-scheduler"},
        {"limits": VGPU, "schedulerName": "volcano"},
    ]
    for each in theirs:
        wait_for("the warning", lambda each=each: "webhook.replaceSchedulers" in dry_run(ns, **each)[1])
    answers = [dry_run(ns, **each) for each in theirs]
    deployment = {"selector": {"matchLabels": {"a": "b"}}, "template": pod_template(labels={"a": "b"})}
    metadata = {"name": "misplaced", "annotations": HALF}
    misplaced = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {**deployment, "replicas": 0},
    }
    assert "move it to its pod template" in ns.apply(misplaced).stderr

    controller.stop()
    assert [dry_run(ns, **each) for each in theirs] == [(spec, "") for spec, _ in answers]
    with pytest.raises(ApiError, match="gpucarve"):
        ns.create(annotations=HALF)

    controller.start(*chart_options("--set=webhook.leave={kai,volcano,hami}"))
    hami = {GPU: 1, "nvidia.com/gpumem": 3000, "nvidia.com/priority": 1}
    wait_for("the warning", lambda: "gets no GPU" in dry_run(ns, annotations=HALF)[1])
    for each in (*theirs, {"limits": VGPU}, {"limits": hami, "annotations": {USE: "A10"}}):
        spec, warnings = dry_run(ns, **each)
        assert "resourceClaims" not in spec and warnings == ""
        assert spec["containers"][0]["resources"].get("limits", {}).keys() == each.get("limits", {}).keys()


def test_with_their_schedulers_gone_the_default_one_takes_their_pods(controller, new_fake_node, ns):
    new_fake_node().boot("h100-80gb:1")
    values = (
        "replaceSchedulers={kai-scheduler,volcano}",
        "volcano.memoryFactor=1024",
        "volcano.names.vgpu-memory=a.io/mem",
    )
    restart(controller, *chart_options(*(f"--set=webhook.{each}" for each in values)))
    wait_for(
        "the new conditions", lambda: dry_run(ns, schedulerName="volcano")[0]["schedulerName"] != "volcano"
    )

    manifests = [
        ns.manifest(annotations=HALF, labels={"kai.scheduler/queue": "a"}, schedulerName="kai-scheduler"),
        ns.manifest({"a.io/mem": 20}, schedulerName="volcano"),
        ns.manifest(schedulerName="volcano"),
    ]
    everything = {"apiVersion": "v1", "kind": "List", "items": manifests}
    warnings = ns.apply(everything).stderr
    assert "has no queues or gangs" in warnings and "kai.scheduler/queue has no effect" in warnings
    pods = [ns.pod(each["metadata"]["name"]) for each in manifests]
    assert all(pod.wait_scheduled() for pod in pods)
    assert "40gb" in pods[0].offers()[0] and "20gb" in pods[1].offers()[0]
    ns.apply(everything)
    assert {pod.get()["spec"]["schedulerName"] for pod in pods} == {"default-scheduler"}


def test_values_from_before_these_settings_give_their_defaults():
    """That is what --reuse-values passes."""
    assert chart_options() == chart_options("--set=webhook.volcano=null,webhook.replaceSchedulers=null") == []


def test_migrate_reads_a_cluster_and_writes_nothing(cluster, new_fake_node, ns, tmp_path):
    node = new_fake_node()
    registered = json.dumps(
        [{"id": "GPU-0", "count": 10, "devmem": 81559, "type": "NVIDIA H100 80GB HBM3"}] * 2
    )
    cluster.api.patch(
        "nodes", node.name, {"metadata": {"annotations": {"hami.io/node-nvidia-register": registered}}}
    )
    template = pod_template(annotations=HALF, labels={"a": "b"}, schedulerName="kai-scheduler")
    spec = {"replicas": 2, "selector": {"matchLabels": {"a": "b"}}, "template": template}
    ns.api.create("deployments", {"metadata": {"name": "halves"}, "spec": spec})
    ns.api.create(
        "resourcequotas",
        {"metadata": {"name": "cores"}, "spec": {"hard": {"limits.nvidia.com/gpucores": 50}}},
    )
    wait_for("its pods", lambda: len(ns.pods()) == 2)
    before = [pod.get() for pod in ns.pods()]

    report = gpucarve_json(cluster, "migrate")

    assert {"hami", "kai"} <= {tool["name"] for tool in report["tools"]}
    (workload,), (quota,) = (
        [e for e in report[key] if e["namespace"] == ns.name] for key in ("workloads", "quotas")
    )
    assert (workload["kind"], workload["name"], workload["asks"]) == ("Deployment", "halves", "50% of a card")
    assert quota["verdict"] == "unenforced"
    assert (report["replay"]["planner"]["cards"], report["replay"]["wholeCards"]["cards"]) == (1, 2)
    assert [pod.get() for pod in ns.pods()] == before
    (tmp_path / "values.json").write_text(json.dumps(report["values"]))
    assert chart_options("-f", tmp_path / "values.json") == ["--replace-schedulers=kai-scheduler"]

    refused = gpucarve(cluster, "migrate", "--kubeconfig", as_tenant(cluster, ns.name, tmp_path), check=False)
    assert refused.returncode == 1 and "the right to list nodes" in refused.stderr
