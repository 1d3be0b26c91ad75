"""Each way in which a GPU pod fails to start or loses its card: `why` names it, and its mend works."""

import json
import shlex

from .claims import pod_using, request
from .diagnosis import wait_complaint, wait_sound, wait_why
from .evictions import GPU, MEMORY, MOVABLE, assert_prepares, deploy, end, placed, scattered
from .harness import container, pod_template, wait_for
from .replicas import webhook_missing
from .tool import as_tenant, gpucarve


def create_workload(ns, resource, name, limits, spec=None, **template):
    template = pod_template(limits, labels={"app": name}, **template)
    selector = {} if resource == "jobs" else {"selector": {"matchLabels": {"app": name}}}
    ns.api.create(
        resource, {"metadata": {"name": name}, "spec": {"template": template, **selector, **(spec or {})}}
    )


def test_it_names_a_lost_card_and_a_node_that_is_down(cluster, new_fake_node, ns, tmp_path):
    node = new_fake_node()
    node.boot("l4:2", options=["--poll-interval=1"])
    on_card = [{"gpucarve.io/uuid": node.offers()[card]["uuid"]} for card in ("gpu-0", "gpu-1")]
    share = placed(ns, {MEMORY: "5000Mi"}, annotations=on_card[0])
    neighbour = placed(ns, {GPU: 1}, annotations=on_card[1])
    tenant = ("--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
    node.sim("fault", "lost", "0")

    fault = f"gpu-0 of {node.name} is unhealthy (the card cannot be read)"
    assert "reboot that node" in wait_why(cluster, ns, share, "card-fault", fault)["message"]
    wait_why(cluster, ns, share, "card-fault", "Delete it, and create it again")
    wait_why(cluster, ns, share, "card-fault", fault, tenant)
    wait_why(cluster, ns, neighbour, "granted")
    waiting = ns.create({MEMORY: "1Gi"}, annotations=on_card[0])
    wait_why(cluster, ns, waiting, "closed", '(unhealthy: the card cannot be read). "gpucarve doctor"')
    assert "reboot that node" in wait_complaint(cluster, "cards", f"gpu-0 of {node.name}")["mend"]

    node.reboot()
    node.start()
    wait_sound(cluster, "cards")
    waiting.wait_scheduled()

    node.daemon.stop()
    cluster.api.delete("resourceslices", fieldSelector=f"spec.nodeName={node.name}")
    wait_why(cluster, ns, neighbour, "granted", "Its node offers no cards now")
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    cluster.api.patch("nodes", f"{node.name}/status", down)
    wait_why(cluster, ns, neighbour, "granted", "Its node is not ready")
    wait_complaint(cluster, "daemons", f"no pod can start on {node.name}, which is not ready")


def test_it_names_what_keeps_a_pod_from_the_scheduler(cluster, new_fake_node, ns, tmp_path):
    new_fake_node().boot("l4:4")
    tenant = ("--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
    unserved = ns.create({GPU: 1}, schedulerName="hami-scheduler")
    kai = ns.create(annotations={"gpu-fraction": "0.5"}, schedulerName="kai-scheduler")
    gated = ns.create({GPU: 1}, schedulingGates=[{"name": "example.com/hold"}])
    claimless = pod_using(ns, "absent")
    templateless = ns.create(
        containers=[container(resources={"claims": [{"name": "gpu"}]})],
        resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}],
    )

    for options in ((), tenant):
        wait_why(cluster, ns, unserved, "no-scheduler", 'schedulerName is "hami-scheduler"', options)
        wait_why(cluster, ns, kai, "no-scheduler", "webhook.replaceSchedulers", options)
        wait_why(cluster, ns, gated, "no-claim", "the scheduling gate example.com/hold", options)
        wait_why(cluster, ns, claimless, "no-claim", 'has no ResourceClaim "absent". Create it', options)
        wait_why(cluster, ns, templateless, "no-claim", 'no ResourceClaimTemplate "one-gpu". Create', options)

    spec = {"devices": {"requests": [request("gpu", "gpu.nvidia.com")]}}
    ns.api.create("resourceclaimtemplates", {"metadata": {"name": "one-gpu"}, "spec": {"spec": spec}})
    misspelt = {"devices": {"requests": [request("gpu", "gpu.nvida.com")]}}
    ns.api.create("resourceclaims", {"metadata": {"name": "absent"}, "spec": misspelt})
    ns.api.patch("pods", gated.name, {"spec": {"schedulingGates": [{"name": "gpucarve.io/planner"}]}})
    wait_why(cluster, ns, claimless, "other", "gpu.nvida.com")
    for pod in (templateless, gated, ns.create({GPU: 1})):
        wait_why(cluster, ns, pod, "granted")


def test_it_names_what_the_webhook_missed(cluster, release, new_fake_node, ns):
    new_fake_node().boot("l4:1")
    groups = ({"gpucarve.io/group": "team", "gpucarve.io/group-memory": size} for size in ("4Gi", "8Gi"))
    admitted = [ns.api.create("pods", ns.manifest(annotations=each), dryRun="All") for each in groups]
    with webhook_missing(release):
        first, second = (ns.pod(ns.api.create("pods", pod)["metadata"]["name"]) for pod in admitted)
        limit, annotation = ns.create({MEMORY: "1Gi"}), ns.create(annotations={"gpucarve.io/fraction": "1/4"})
        wait_why(cluster, ns, first, "no-claim", 'is not ready yet. If that lasts, run "gpucarve doctor"')

    wait_why(cluster, ns, limit, "other", "Delete the pod and create it again")
    wait_why(cluster, ns, annotation, "no-request", "annotation gpucarve.io/fraction")
    wait_why(cluster, ns, second, "other", f"pod {first.name} is a member")


def test_it_names_what_keeps_the_kubelet_from_starting_a_pod(cluster, node, ns):
    node.boot("h100-80gb:1")
    piece = {MEMORY: "10Gi"}
    runtime_class = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    classes = [runtime_class | {"metadata": {"name": name}} for name in ("no-handler", "deleted")]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": classes})
    cluster.kubectl("create", "-f", "-", stdin=manifest)
    try:
        no_handler = ns.create(piece, runtimeClassName="no-handler")
        no_class = ns.create(
            piece, runtimeClassName="deleted", schedulingGates=[{"name": "example.com/hold"}]
        )
    finally:
        cluster.kubectl("delete", "runtimeclass", "deleted")
    try:
        ns.api.patch("pods", no_class.name, {"spec": {"schedulingGates": [{"name": "gpucarve.io/planner"}]}})
        no_image = ns.create(containers=[container(piece, image="localhost/absent", imagePullPolicy="Never")])
        no_volume = ns.create(
            containers=[container(piece, volumeMounts=[{"name": "data", "mountPath": "/data"}])],
            volumes=[{"name": "data", "configMap": {"name": "weights"}}],
        )
        too_much = container(piece, command=["cuda-probe", "alloc", "20000"])
        crashing, failed = (
            ns.create(containers=[too_much], restartPolicy=each) for each in ("Always", "Never")
        )

        assert (
            "Remove runtimeClassName" in wait_why(cluster, ns, no_handler, "not-started", "nvidia")["message"]
        )
        wait_why(cluster, ns, no_class, "not-started", "Remove runtimeClassName")
    finally:
        cluster.kubectl("delete", "runtimeclass", "no-handler")
    wait_why(cluster, ns, no_image, "not-started", "localhost/absent")
    wait_why(cluster, ns, no_volume, "not-started", 'configmap "weights" not found')
    ns.api.create("configmaps", {"metadata": {"name": "weights"}})
    wait_why(cluster, ns, crashing, "not-started", '"main" keeps exiting, last with 3')
    wait_why(cluster, ns, failed, "ended", '"main" exited with 3')
    wait_why(cluster, ns, no_volume.wait_running(), "granted")

    node.daemon.stop()
    unprepared = ns.create(piece)
    wait_why(cluster, ns, unprepared, "not-prepared", "node daemon is not running")


def test_it_passes_on_that_a_shares_mps_supervisor_is_down(cluster, new_fake_node, ns):
    node = new_fake_node()
    node.boot("l4:1", options=["--poll-interval=1"])
    share = placed(ns, {MEMORY: "4Gi"})
    assert_prepares(node, ns, share)
    node.mps.kill()

    assert (
        "Check the gpucarve-mps pod"
        in wait_why(cluster, ns, share, "granted", "Its node warned at")["message"]
    )


def test_it_says_why_a_pod_was_evicted_even_after_it_has_gone(cluster, boot_node, ns):
    boot_node("l4:1")
    (victim,) = deploy(ns, "victim", {GPU: 1}, priorityClassName="low")
    ns.create({GPU: 1}, priorityClassName="high")

    wait_why(cluster, ns, victim, "granted", "It is being deleted. Preempted by pod")
    end(ns, victim)
    gone = gpucarve(cluster, "why", victim.name, "-n", ns.name, check=False)
    assert gone.returncode == 1 and "it had one, whose events say: Preempted by pod" in gone.stderr


def test_it_says_that_a_pod_is_being_moved(cluster, boot_node, ns):
    node = boot_node("h100-80gb:2")
    (moved,) = scattered(ns, "web", annotations=MOVABLE)
    ns.create({GPU: 1})

    answer = wait_why(cluster, ns, moved, "granted", "It is being deleted. Evicted to bring free GPU memory")
    assert f"Its replacement has room on {node.name}" in answer["message"]


def test_it_finds_a_stalled_rollout_and_its_command_ends_the_stall(cluster, node, ns, tmp_path):
    node.boot("h100-80gb:2")
    on_card = [{"gpucarve.io/uuid": node.offers()[card]["uuid"]} for card in ("gpu-0", "gpu-1")]
    tenant = ("--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
    create_workload(ns, "deployments", "web", {GPU: 1}, annotations=on_card[0])
    create_workload(ns, "deployments", "web-api", {MEMORY: "40Gi"}, {"replicas": 2}, annotations=on_card[1])
    wait_why(cluster, ns, "deploy/web", "granted", "has 1 live pod: 1 ready")
    wait_why(cluster, ns, "deployment.apps/web-api", "granted", "has 2 live pods: 2 ready")
    (old,) = ns.pods(labelSelector="app=web")

    ns.kubectl("rollout", "restart", "deployment/web")
    larger = {"template": {"spec": {"containers": [container({MEMORY: "60Gi"})]}}}
    ns.api.patch("deployments", "web-api", {"spec": larger})

    same = wait_why(cluster, ns, "deployment/web", "rollout-stalled", f"old pod {old.name} holds pieces")
    assert same["workload"] == {"kind": "Deployment", "name": "web"} and "maxSurge" in same["command"]
    assert wait_why(cluster, ns, same["pod"], "busy", "The rollout is stalled")["workload"] is None
    assert (
        wait_why(cluster, ns, "deploy/web", "other", "may be stalled", tenant)["command"] == same["command"]
    )
    assert gpucarve(cluster, "why", "deploy/web", "-n", ns.name).stdout.endswith(f"\n  {same['command']}\n")
    grown = wait_why(cluster, ns, "deploy/web-api", "rollout-stalled", "all at once")

    for answer in (same, grown):
        cluster.kubectl(*shlex.split(answer["command"])[1:])
    for answer in (same, grown):
        app = f"app={answer['workload']['name']}"
        revision = f"pod-template-hash={answer['pod'].split('-')[-2]}"
        new_pods = f"{app},{revision}"
        wait_for(
            "a new pod to run",
            lambda s=new_pods: ns.pods(labelSelector=s, fieldSelector="status.phase=Running"),
        )
    # The second pod of 60Gi fits nowhere, but no old pod is the cause any more.
    assert wait_why(cluster, ns, "deploy/web-api", "busy", "1 ready, and 1 waiting")["command"] is None


def test_it_says_why_a_workload_has_no_pods(cluster, new_fake_node, ns, tmp_path):
    new_fake_node().boot("l4:4")
    tenant = ("--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
    for resource in ("deployments", "statefulsets", "daemonsets", "jobs"):
        create_workload(
            ns,
            resource,
            resource,
            {GPU: 1},
            runtimeClassName="nvidia",
            restartPolicy="Never" if resource == "jobs" else "Always",
        )
    create_workload(ns, "deployments", "idle", {GPU: 1}, {"replicas": 0})

    for operand in ("deploy/deployments", "sts/statefulsets", "ds/daemonsets", "job/jobs"):
        for options in ((), tenant):
            answer = wait_why(cluster, ns, operand, "not-created", 'RuntimeClass "nvidia" not found', options)
            assert "Remove runtimeClassName" in answer["message"] and answer["pod"] is None
    wait_why(cluster, ns, "deploy/idle", "no-pods", "scaled to 0")
    job = {"spec": {"template": pod_template({GPU: 1}, restartPolicy="Never")}}
    spec = {"schedule": "@daily", "suspend": True, "jobTemplate": job}
    ns.api.create("cronjobs", {"metadata": {"name": "nightly"}, "spec": spec})
    wait_why(cluster, ns, "cronjob/nightly", "no-pods", "suspended")
    ns.api.patch("statefulsets", "statefulsets", {"spec": {"template": {"spec": {"runtimeClassName": None}}}})
    assert wait_why(cluster, ns, "sts/statefulsets", "granted")["pod"] == "statefulsets-0"

    for operand, error in (
        ("deploy/typo", 'has no Deployment "typo"'),
        ("idle", "as in deployment/NAME"),
        ("deploy/", "KIND/NAME"),
        ("a/b/c", "KIND/NAME"),
    ):
        refusal = gpucarve(cluster, "why", operand, "-n", ns.name, check=False)
        assert refusal.returncode == 1 and error in refusal.stderr
