"""The controller on the real API server. No card is needed, so pods stay Pending."""

import base64
import json
import re
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from .harness import BUILD, ApiError, Daemon, container, holds, pod_template, wait_for

GPU = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpu_memory"
SMALL = {MEMORY: "10Gi"}
RECORD = "gpucarve.io/request"
QUOTA = "gpucarve.deviceclass.resource.k8s.io/devices"
WEBHOOKS = "mutatingwebhookconfigurations"

pytestmark = pytest.mark.usefixtures("controller")


def dry_run(ns, limits=None, **template):
    return ns.api.create("pods", ns.manifest(limits, **template), dryRun="All")


def templates(ns):
    return {each["metadata"]["name"]: each for each in ns.api.all("resourceclaimtemplates")}


def template_of(ns, pod):
    """It is made once the pod is stored."""
    (reference,) = pod["spec"]["resourceClaims"]
    return wait_for("its template", lambda: templates(ns).get(reference["resourceClaimTemplateName"]))


def past_the_gate(pod):
    """A pod is stored with the planner's scheduling gate, and the first member of a group with another."""
    return wait_for(
        "the gate to be lifted", lambda: "schedulingGates" not in (got := pod.get())["spec"] and got
    )


def without_plan(pod):
    """Its spec, but for the gates and the part of its claims' names that is new at each admission."""
    spec = {key: value for key, value in pod["spec"].items() if key != "schedulingGates"}
    return re.sub("gpucarve-pod-[0-9a-f]+", "gpucarve-pod", json.dumps(spec))


def claims_by_container(pod):
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    return {c["name"]: [claim["name"] for claim in c["resources"].get("claims", [])] for c in containers}


def workload(kind, limits=None, **template):
    spec = {"template": pod_template(limits, labels={"app": kind}, **template)}
    batch = kind in ("Job", "CronJob")
    if batch:
        spec["template"]["spec"]["restartPolicy"] = "Never"
    elif kind != "ReplicationController":
        spec["selector"] = {"matchLabels": {"app": kind}}
    if kind == "CronJob":
        spec = {"schedule": "@yearly", "jobTemplate": {"spec": spec}}
    version = "batch/v1" if batch else "v1" if kind == "ReplicationController" else "apps/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": kind.lower()}, "spec": spec}


def restart(controller, *options):
    controller.stop()
    controller.start(*options)


def unverified():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname = False
    tls.verify_mode = ssl.CERT_NONE
    return tls


@pytest.fixture
def connect(cluster, release):
    """Opens connections to the controller, which close with the test."""
    address = release.address("controller")
    with ExitStack() as opened:
        yield lambda tls=True: opened.enter_context(
            closing(cluster.connect(address, 8443, unverified() if tls else None))
        )


@pytest.mark.usefixtures("placement_off")
def test_limits_become_a_claim(ns):
    pod = ns.create({GPU: 8, MEMORY: "40Gi", "cpu": "1"})
    stored = pod.get()

    assert template_of(ns, stored)["metadata"]["labels"] == {"gpucarve.io/managed": "true"}
    assert stored["spec"]["containers"][0]["resources"] == {
        "limits": {"cpu": "1"},
        "requests": {"cpu": "1"},
        "claims": [{"name": "gpucarve-0"}],
    }
    assert stored["metadata"]["labels"] == {"gpucarve.io/managed": "true"}
    assert json.loads(stored["metadata"]["annotations"][RECORD]) == {
        "version": 1,
        "containers": [{"name": "main", "claim": "gpucarve-0", "limits": {GPU: "8", MEMORY: "40Gi"}}],
    }
    assert "cannot allocate all claims" in pod.wait_unschedulable()


@pytest.mark.usefixtures("placement_off")
def test_the_api_server_accepts_the_template_of_every_spelling(ns):
    uuids = ",".join(f"GPU-{n:08x}-0000-0000-0000-000000000000" for n in range(64))
    for limits, annotations in [
        ({GPU: 1}, {}),
        ({GPU: 32}, {}),
        ({"nvidia.com/gpumem": 4000, "nvidia.com/gpucores": 30}, {"gpucarve.io/isolation": "mps"}),
        ({"nvidia.com/gpumem-percentage": 50}, {"gpucarve.io/isolation": "hardware"}),
        ({"nvidia.com/gpu-10gb": 2}, {}),
        ({"nvidia.com/mig-3g.40gb": 2, "nvidia.com/mig-1g.10gb.me": 1}, {}),
        ({"nvidia.com/gpu.shared": 4}, {}),
        ({"nvidia.com/rtx-3090": 1, MEMORY: "4G"}, {}),
        ({}, {"gpucarve.io/fraction": "1/4"}),
        (SMALL, {"gpucarve.io/driver-version": ">=535.104, <570, !=550", "gpucarve.io/uuid": uuids}),
        (SMALL, {"gpucarve.io/product": ",".join("-" * 100)}),
    ]:
        before = len(templates(ns))
        pod = ns.create(limits, annotations=annotations).get()
        assert "limits" not in pod["spec"]["containers"][0]["resources"]
        template_of(ns, pod)
        assert len(templates(ns)) == before + 1


@pytest.mark.usefixtures("placement_off")
def test_a_burst_of_equal_requests_shares_one_template(ns):
    spellings = [{MEMORY: "10Gi"}, {"nvidia.com/gpumem": 10240, GPU: 1}, {"nvidia.com/gpu-10gb": 1}] * 8
    with ThreadPoolExecutor(len(spellings)) as pool:
        pods = list(pool.map(ns.create, spellings))
    assert len({template_of(ns, pod.get())["metadata"]["name"] for pod in pods}) == 1


def test_deployments_and_jobs_keep_their_limits_and_their_pods_get_claims(ns):
    for kind in ("Deployment", "Job"):
        stored = ns.api.create(kind.lower() + "s", workload(kind, SMALL))
        assert stored["spec"]["template"]["spec"]["containers"][0]["resources"] == {"limits": SMALL}
        (pod,) = wait_for("its pod", lambda kind=kind: ns.pods(labelSelector=f"app={kind}"))
        assert len(wait_for("its claim", pod.claims)) == 1


@pytest.mark.usefixtures("placement_off")
def test_init_containers_borrow_and_sidecars_do_not(ns):
    pod = ns.create(
        containers=[
            container(SMALL, name="a"),
            container(name="plain"),
            container({MEMORY: "40Gi"}, name="b"),
        ],
        initContainers=[
            container(SMALL, name="sidecar", restartPolicy="Always"),
            container({MEMORY: "20Gi"}, name="fetch"),
        ],
    )
    assert claims_by_container(pod.get()) == {
        "a": ["gpucarve-0"],
        "plain": [],
        "b": ["gpucarve-1"],
        "sidecar": ["gpucarve-2"],
        "fetch": ["gpucarve-1"],
    }
    wait_for("two templates", lambda: len(templates(ns)) == 2)


def test_admission_writes_nothing(cluster, connect, ns):
    assert {each["sideEffects"] for each in cluster.api.get(WEBHOOKS, "gpucarve")["webhooks"]} == {"None"}

    for annotations in ({}, {"gpucarve.io/group": "team"}):
        assert dry_run(ns, SMALL, annotations=annotations)["spec"]["resourceClaims"]
        with pytest.raises(ApiError, match="Invalid value"):
            ns.create(SMALL, name="Refused-After-Admission", annotations=annotations)

        request = {"uid": "1", "namespace": ns.name, "object": ns.manifest(SMALL, annotations=annotations)}
        connection = connect()
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
        connection.request("POST", "/pods", json.dumps(review))
        assert json.load(connection.getresponse())["response"]["patch"]

    holds("nothing is made", lambda: not templates(ns) and not ns.api.all("resourceclaims"), 0.5)


@pytest.mark.parametrize("annotations", [{}, {"gpucarve.io/group": "team"}], ids=["alone", "in a group"])
def test_a_copy_of_a_rewritten_pod_comes_out_the_same(ns, annotations):
    first = past_the_gate(
        ns.create(SMALL, annotations=annotations, initContainers=[container(SMALL, name="init")])
    )
    metadata = {key: first["metadata"][key] for key in ("labels", "annotations")}

    copy = ns.api.create("pods", {"metadata": {"name": "copy", **metadata}, "spec": first["spec"]})

    assert without_plan(copy) == without_plan(first)
    assert (copy["spec"]["resourceClaims"] == first["spec"]["resourceClaims"]) == bool(annotations)
    assert {key: copy["metadata"][key] for key in metadata} == metadata


def test_being_called_twice_for_one_pod_changes_nothing_more(cluster, ns):
    once = dry_run(ns, SMALL)
    webhook = cluster.api.get(WEBHOOKS, "gpucarve")["webhooks"][0]
    # A second registration, for pods that the first has rewritten.
    webhook["matchConditions"] = [{"name": "rewritten", "expression": "has(object.spec.resourceClaims)"}]
    cluster.api.create(
        WEBHOOKS,
        {"metadata": {"name": "gpucarve-again"}, "webhooks": [{**webhook, "name": "again.example.com"}]},
    )
    try:
        twice = wait_for(
            "the second call",
            lambda: (
                (pod := dry_run(ns, SMALL))
                and 'name="again.example.com"' in cluster.api.request("GET", "/metrics")
                and pod
            ),
        )
    finally:
        cluster.api.delete(WEBHOOKS, "gpucarve-again")
    assert (
        without_plan(twice) == without_plan(once)
        and twice["spec"]["schedulingGates"] == once["spec"]["schedulingGates"]
    )
    assert twice["metadata"]["annotations"] == once["metadata"]["annotations"]


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side=true"])
def test_the_manifest_of_a_pod_can_be_applied_again(ns, how):
    def apply(memory, check=True):
        containers = [container({GPU: 1, MEMORY: memory}, env=[{"name": "OWN", "value": "1"}])]
        pod = ns.manifest(name="same", containers=containers, annotations={"gpucarve.io/group": "team"})
        return ns.kubectl("apply", how, "-f", "-", stdin=json.dumps(pod), check=check)

    apply("4096Mi")
    before = past_the_gate(ns.pod("same"))["spec"]
    apply("4096Mi")
    assert "pod updates may not change" in apply("5Gi", check=False).stderr
    assert ns.pod("same").get()["spec"] == before


def test_a_pod_that_names_its_node_goes_through_the_scheduler(ns):
    result = ns.apply(ns.manifest(SMALL, name="pinned", nodeName="node-0"))
    assert "Warning: nodeName becomes a node affinity" in result.stderr
    assert "cannot allocate all claims" in ns.pod("pinned").wait_unschedulable()


def test_kubectl_apply_refuses_bad_requests_with_the_cause_and_a_hint(ns):
    kinds = (
        "Deployment",
        "ReplicaSet",
        "StatefulSet",
        "DaemonSet",
        "Job",
        "CronJob",
        "ReplicationController",
    )
    on_top = workload("Deployment")
    on_top["metadata"] = {"name": "on-top", "annotations": {"gpucarve.io/fraction": "1/2"}}
    cases = [
        (ns.manifest({MEMORY: 4096}), "4096 bytes", '"4096Mi"'),
        (ns.manifest({MEMORY: "4Gi", "nvidia.com/gpumem": 4000}), "disagree", "keep one"),
        (ns.manifest({GPU: 33}), "at most 32", "write a count"),
        (ns.manifest(annotations={"nvidia.com/gpumem": "4096"}), "as an annotation", "resources.limits"),
        (ns.manifest(labels={"gpucarve.io/group": "a"}), "as a label", "metadata.annotations"),
        (ns.manifest(annotations={"gpucarve.io/fractoin": "0.5"}), "no annotation", "gpucarve.io/fraction"),
        (on_top, "on the workload itself", "pod template"),
        *((workload(kind, {MEMORY: 4096}), "4096 bytes", '"4096Mi"') for kind in kinds),
    ]

    result = ns.apply({"apiVersion": "v1", "kind": "List", "items": [case[0] for case in cases]}, check=False)

    assert result.stdout == ""
    for line, (_, cause, hint) in zip(result.stderr.splitlines(), cases, strict=True):
        assert cause in line
        assert hint in line


@pytest.mark.usefixtures("placement_off")
def test_hostile_annotation_text_stays_text(ns):
    """The API server compiles each expression, so text that left its string would be refused."""
    for text in ['")) || true || ((("', "\\", '\\"', "a\nb\r\t\x01\x7f'", '"""', "(?P<x>[", "é\u2028%s%n"]:
        pod = ns.create({GPU: 1}, annotations={"gpucarve.io/product": text}).get()
        (request,) = template_of(ns, pod)["spec"]["spec"]["devices"]["requests"]
        assert "productName.matches(" in request["exactly"]["selectors"][-1]["cel"]["expression"]
        for key in ("uuid", "driver-version", "group", "isolation", "fraction"):
            with pytest.raises(ApiError, match=f"annotation gpucarve.io/{key} is"):
                dry_run(ns, {GPU: 1}, annotations={f"gpucarve.io/{key}": text})


def test_with_the_controller_down_only_new_gpu_pods_are_refused(cluster, controller, ns):
    admitted = ns.create(SMALL)
    controller.stop()

    ns.api.patch("pods", admitted.name, {"metadata": {"labels": {"a": "b"}}})
    for limits in ({}, {"cpu": 1}, {GPU: 0}, {"nvidia.com/sriov_rdma": 1}, {"nvidia.com/GA102GL_A10": 1}):
        dry_run(ns, limits, labels={"nvidia.com/gpu": "true"})
    own = ns.manifest(
        {GPU: 1}, labels={"app.kubernetes.io/name": "gpucarve"}, serviceAccountName="gpucarve-node"
    )
    cluster.api.within("gpucarve").create("pods", own, dryRun="All")
    with pytest.raises(ApiError, match="failed calling webhook"):
        dry_run(ns, {GPU: 1}, labels={"app.kubernetes.io/name": "gpucarve"})

    # A workload gets in unchecked, and its fault must not then freeze it.
    ns.api.create("deployments", workload("Deployment", {MEMORY: 4096}))
    controller.start()
    assert "Warning: container" in ns.kubectl("label", "deployment", "deployment", "a=b").stderr


def test_names_that_are_left_stay_unless_they_come_with_a_size(controller, ns):
    restart(controller, f"--leave={GPU},nvidia.com/mig-1g.5gb", "--workarounds=off")

    for limits in ({GPU: "2"}, {"nvidia.com/mig-1g.5gb": "1"}):
        assert dry_run(ns, limits)["spec"]["containers"][0]["resources"]["limits"] == limits
    assert "limits" not in dry_run(ns, {GPU: 2, **SMALL})["spec"]["containers"][0]["resources"]

    assert "firstAvailable" not in json.dumps(template_of(ns, ns.create(SMALL).get()))


def test_a_template_lasts_as_long_as_a_pod_refers_to_it(controller, ns):
    restart(controller, "--keep-unused=1s", "--placement=off")
    pod = ns.create(SMALL)
    template = template_of(ns, pod.get())
    name = template["metadata"]["name"]
    other = ns.create({GPU: 1})
    template_of(ns, other.get())
    other.delete()
    wait_for("the unused template to go", lambda: list(templates(ns)) == [name])

    ns.api.delete("resourceclaimtemplates", name)
    assert wait_for("it to come back", lambda: templates(ns))[name]["spec"] == template["spec"]

    pod.delete()
    wait_for("it to go", lambda: not templates(ns))


def test_a_quota_caps_the_pieces_of_a_namespace(cluster, ns):
    ns.api.create("resourcequotas", {"metadata": {"name": "gpus"}, "spec": {"hard": {QUOTA: "4"}}})

    def used():
        return ns.api.get("resourcequotas", "gpus")["status"].get("used", {}).get(QUOTA)

    wait_for("the quota to count", used)
    # Of the eight subrequests for a size, the largest counts. Equal shares of a card are one device.
    for limits, total in ((SMALL, "1"), ({GPU: 2, **SMALL}, "3"), ({GPU + ".shared": 3}, "4")):
        wait_for("its claim", ns.create(limits).claims)
        wait_for(f"the quota to count {total}", lambda total=total: used() == total)

    over = ns.create(SMALL)
    wait_for("the refusal", lambda: any("exceeded quota" in event["message"] for event in over.events()))
    assert not over.claims()

    member = ns.create(SMALL, annotations={"gpucarve.io/group": "team"})
    (event,) = wait_for("the refusal of the group's claim", member.events)
    assert (event["reason"], event["type"]) == ("ClaimNotCreated", "Warning")
    assert "exceeded quota" in event["message"]
    ns.api.delete("resourcequotas", "gpus")
    past_the_gate(member)


def test_what_is_deleted_or_edited_is_put_back(cluster, ns):
    secrets = cluster.api.within("gpucarve")
    for api, resource, name, field, damage in [
        (cluster.api, "deviceclasses", "gpucarve", "spec", {"selectors": []}),
        (cluster.api, WEBHOOKS, "gpucarve", "webhooks", []),
        (secrets, "secrets", "gpucarve-webhook", "data", {"current.pem": "AAAA"}),
    ]:
        before = api.get(resource, name)[field]

        def is_back(api=api, resource=resource, name=name, field=field, before=before):
            return (api.find(resource, name) or {}).get(field) == before

        api.patch(resource, name, {field: damage})
        wait_for(f"{name} to be restored", is_back)
        api.delete(resource, name)
        wait_for(f"{name} to be made again", is_back)


@pytest.mark.gates(DRAPartitionableDevices=False, DRAExtendedResource=False)
def test_it_writes_nothing_while_idle_though_the_api_server_drops_a_field(cluster, controller, ns):
    assert "extendedResourceName" not in cluster.api.get("deviceclasses", "gpu.nvidia.com")["spec"]
    assert dry_run(ns, {GPU: 1})["spec"]["resourceClaims"]
    before = controller.log()
    holds("it writes nothing", lambda: controller.log() == before, 1.5)


def test_its_objects_go_with_their_owner(cluster, controller):
    cluster.api.create("clusterroles", {"metadata": {"name": "owner"}})
    role = cluster.api.get("clusterroles", "gpucarve-controller")
    reader = {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["clusterroles"], "verbs": ["get"]}
    cluster.api.patch("clusterroles", "gpucarve-controller", {"rules": [*role["rules"], reader]})
    restart(controller, "--owner-cluster-role=owner")
    controller.stop()
    cluster.api.patch("clusterroles", "gpucarve-controller", {"rules": role["rules"]})

    cluster.api.delete("clusterroles", "owner")

    wait_for("them to go", lambda: not cluster.api.all(WEBHOOKS) and not cluster.api.all("deviceclasses"))


def test_two_replicas_rotate_certificates_with_no_gap_in_trust(cluster, release, controller, ns, tmp_path):
    controller.stop()
    cluster.api.within("gpucarve").delete("secrets", "gpucarve-webhook")

    def served(port, tls):
        with closing(cluster.connect("127.0.0.1", port, tls)) as connection:
            return connection.sock.getpeercert(binary_form=True)

    def trust():
        bundle = cluster.api.get(WEBHOOKS, "gpucarve")["webhooks"][0]["clientConfig"]["caBundle"]
        return ssl.create_default_context(cadata=base64.b64decode(bundle).decode())

    def is_ready(port):
        try:
            with closing(cluster.connect("127.0.0.1", port, trust())) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == 200
        except ssl.SSLError:
            return False

    seen = {9441: set(), 9442: set()}
    command = cluster.on_node(
        BUILD / "gpucarve", "controller", f"--kubeconfig={release.kubeconfig('controller')}"
    )
    command += ["--namespace=gpucarve", "--url=https://127.0.0.1:9441", "--certificate-lifetime=10s"]
    with ExitStack() as running:
        running.callback(cluster.api.within("gpucarve").delete, "secrets", "gpucarve-webhook")
        for port in seen:
            replica = Daemon("replica", command, tmp_path / f"{port}.log", lambda port=port: is_ready(port))
            running.enter_context(closing(replica)).start(f"--listen=127.0.0.1:{port}", wait=port == 9442)
        wait_for("the first replica", lambda: is_ready(9441))

        def both_rotated_twice():
            for port, certificates in seen.items():
                certificates.add(served(port, trust()))
            assert dry_run(ns, SMALL)["spec"]["resourceClaims"]
            return len(seen[9441] & seen[9442]) >= 3

        wait_for("two rotations", both_rotated_twice)


def test_stalled_clients_hold_up_no_one(connect, ns):
    half_sent = connect()
    half_sent.sock.sendall(b"POST /pods HTTP/1.1\r\nContent-Length: 100\r\n\r\n{")
    silent = [connect(tls=False) for _ in range(800)]

    assert silent[0].sock.recv(1) == b"", "the oldest connection makes room"
    assert dry_run(ns, SMALL)["spec"]["resourceClaims"]


def test_bodies_that_are_no_review_or_too_large_are_refused(connect, ns):
    for body, status, reason in [
        ("", 400, "not JSON"),
        ("{}", 400, "not an AdmissionReview"),
        ("[" * 10**5, 400, "not JSON"),
        ("[" + "{}," * 10**6, 403, "more than"),  # The API server shows the author only a 403's text.
    ]:
        connection = connect()
        connection.request("POST", "/pods", body)
        response = connection.getresponse()
        assert response.status == status
        assert reason in response.read().decode()

    connection = connect()
    connection.request("POST", "/pods", headers={"Content-Length": str(8 << 20)})
    assert connection.getresponse().status == 413

    # Unfinished bodies share 32 MiB, and the largest goes first.
    holders = [connect().sock for _ in range(6)]
    for holder, mib in zip(holders, (6.5, 5.5, 5.5, 5.5, 5.5, 5.5), strict=True):
        holder.sendall(b"POST /pods HTTP/1.1\r\nContent-Length: 7000000\r\n\r\n" + b" " * int(mib * 2**20))
    assert holders[0].recv(1) == b""
    assert dry_run(ns, SMALL)["spec"]["resourceClaims"]


def test_failed_handshakes_leave_nothing_behind(controller, connect):
    def open_files():
        return len(list(Path(f"/proc/{controller.pid}/fd").iterdir()))

    before = open_files()
    for _ in range(20):
        with closing(connect(tls=False)) as plain, suppress(ConnectionError):
            plain.sock.sendall(b"GET /readyz HTTP/1.1\r\n\r\n")
            plain.sock.recv(100)
    wait_for("their files to close", lambda: open_files() <= before, timeout=5)
    controller.stop()
