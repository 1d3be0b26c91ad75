"""The chart as it stands, with nothing made idle, and the .deb in its place."""

import json
import re
import shutil
from contextlib import ExitStack

import pytest
import yaml

from .chart import STARTING, Chart
from .harness import BUILD, CHART, NODE, ROOT, ApiError, Daemon, Pod, container, holds, run, wait_for
from .harness.release import rewrites_pods, scrape

pytestmark = pytest.mark.own_cluster

SLICE = {"nvidia.com/gpu_memory": "10Gi"}
MPS_SHARE = {"nvidia.com/gpu_memory": "2Gi"}
CONTROLLERS = "app.kubernetes.io/component=controller"
ON_THE_L4 = {"gpucarve.io/product": "L4"}
ON_AN_H100 = {"gpucarve.io/product": "H100"}


@pytest.fixture
def chart(cluster):
    chart = Chart(cluster)
    if not chart.installed:
        chart.install()
    return chart


def assert_main_job_runs(ns):
    ns.apply(ROOT / "examples/eight-slices.yaml")
    listing = ns.pod("eight-slices").wait_running().exec("nvidia-smi", "-L").stdout
    assert len(set(re.findall(r"GPU-[-0-9a-f]+", listing))) == 8
    assert len(re.findall(r"MIG \dg\.40gb", listing)) == 8


def test_one_helm_install_lifts_the_startup_taint_and_runs_the_main_job(chart, cluster, ns):
    assert_main_job_runs(ns)
    assert "taints" not in cluster.api.get("nodes", NODE)["spec"]
    assert len(chart.pods("controller")) == 2
    budget = ("poddisruptionbudgets", "gpucarve-controller")
    wait_for("one of them to be spare", lambda: chart.api.get(*budget)["status"]["disruptionsAllowed"] == 1)


def test_an_upgrade_disturbs_no_running_pod(chart, ns):
    pods = [
        ns.create(containers=[container(limits, command=["cuda-probe", "hold", "512"])], annotations=card)
        for limits, card in ((SLICE, ON_AN_H100), (MPS_SHARE, ON_THE_L4))
    ]
    wait_for("the pods to hold memory", lambda: all(pod.wait_running().log() for pod in pods))
    assert [pod.wait_running().env()["GPUCARVE_ISOLATION"] for pod in pods] == ["mig", "mps"]

    def seen_by_pods():
        """A client that loses its slice or its MPS server ends, and so would its container."""
        return [
            (pod.status()["state"], pod.status()["containerID"], pod.exec("cuda-probe").stdout)
            for pod in pods
        ]

    before = seen_by_pods()
    old = {component: chart.pods(component) for component in ("node", "controller", "mps")}

    chart.upgrade("--set=" + ",".join(f"{component}.resources.requests.cpu=15m" for component in old))

    assert chart.pods("node").isdisjoint(old["node"])
    assert chart.pods("controller").isdisjoint(old["controller"])
    assert chart.pods("mps") == old["mps"]
    assert seen_by_pods() == before
    assert ns.run(MPS_SHARE, annotations=ON_THE_L4).env()["GPUCARVE_ISOLATION"] == "mps"


def test_policies_come_from_files_and_a_label_picks_one(chart, cluster, tmp_path):
    def excluding(index):
        file = tmp_path / f"{index}.yaml"
        file.write_text(f"version: gpucarve.io/v1\ncards:\n- match: {{index: [{index}]}}\n  exclude: true\n")
        return file

    def pick(name):
        cluster.api.patch("nodes", NODE, {"metadata": {"labels": {"nvidia.com/device-plugin.config": name}}})

    def offered():
        return chart.offers() & {"gpu-0", "gpu-1"}

    # A running pod sees a changed ConfigMap only within a minute, so the upgrade replaces the pod too.
    files = f"--set-file=policy={excluding(0)},policies.other={excluding(1)}"
    chart.upgrade(files, "--set=node.resources.requests.cpu=20m")
    wait_for("the default policy", lambda: offered() == {"gpu-1"})
    pick("other")
    wait_for("the policy that the label picks", lambda: offered() == {"gpu-0"})
    pick(None)


def test_values_reach_the_node_daemon_and_a_label_picks_its_api(chart, cluster, ns):
    def label(labels):
        cluster.api.patch("nodes", NODE, {"metadata": {"labels": labels}})

    def log(component):
        (name,) = wait_for(f"the {component} pod", lambda: chart.pods(component))
        return Pod(cluster, chart.api, name).wait_running().log()

    layouts = cluster.folder / "layouts.yaml"
    layouts.write_text(
        "version: v1\nmig-configs: {halves: [{devices: [0], mig-enabled: true, mig-devices: {3g.40gb: 2}}]}"
    )
    chart.upgrade(
        f"--set-file=migConfig={layouts}",
        "--set=logFormat=json,health.ignoredXids={79,95},devicePluginLabel=example.com/old",
    )
    label({"nvidia.com/mig.config": "halves"})
    wait_for("the layout", lambda: chart.sim("show").count("3g.40gb") == 2)
    label({"nvidia.com/mig.config": None})
    wait_for("the layout to go", lambda: "3g.40gb" not in chart.sim("show"))
    wait_for("the whole card to be offered again", lambda: "gpu-0" in chart.offers())

    chart.sim("fault", "xid", "0", "79")
    wait_for("the Xid to be noted", lambda: "Xid 79" in log("node"))
    assert all(json.loads(line) for line in log("node").splitlines())
    holds("the card stays open", lambda: "gpu-0" in chart.offers())

    label({"example.com/old": ""})
    wait_for(
        "the device plugin",
        lambda: cluster.api.get("nodes", NODE)["status"]["allocatable"].get("nvidia.com/gpu", "0") != "0",
    )
    wait_for("the DRA daemon to go", lambda: not chart.pods("node"))
    label({"example.com/old": None})
    chart.upgrade()


def test_a_node_daemon_may_change_only_its_own_node(chart, cluster):
    cluster.api.create("nodes", {"metadata": {"name": "other"}})
    daemon = cluster.api.with_token(cluster.token("gpucarve", "gpucarve-node", NODE))
    unbound = cluster.api.with_token(cluster.token("gpucarve", "gpucarve-node"))
    label = {"metadata": {"labels": {"example.com/tried": "yes"}}}

    def resource_slice(node, driver="gpu.nvidia.com"):
        pool = {"name": "tried", "generation": 1, "resourceSliceCount": 1}
        return {"metadata": {"name": "tried"}, "spec": {"driver": driver, "nodeName": node, "pool": pool}}

    def refusal(call, *arguments):
        with pytest.raises(ApiError) as caught:
            call(*arguments, dryRun="All")
        assert caught.value.status == 403
        return caught.value.message

    daemon.patch("nodes", NODE, label, dryRun="All")
    daemon.create("resourceslices", resource_slice(NODE), dryRun="All")
    elsewhere = cluster.api.create("resourceslices", resource_slice("other"))

    not_its_own = f"the node daemon of {NODE} may change only what belongs to that node"
    assert not_its_own in refusal(daemon.patch, "nodes", "other", label)
    assert not_its_own in refusal(daemon.create, "resourceslices", resource_slice("other"))
    assert not_its_own in refusal(daemon.replace, "resourceslices", "tried", elsewhere)
    assert not_its_own in refusal(daemon.delete, "resourceslices", "tried")
    assert "only the labels" in refusal(daemon.patch, "nodes", NODE, {"spec": {"unschedulable": True}})
    assert "of the driver" in refusal(daemon.create, "resourceslices", resource_slice(NODE, "example.com"))
    owner = {"apiVersion": "v1", "kind": "Node", "name": "other", "uid": "1"}
    for metadata in ({"finalizers": ["example.com/held"]}, {"ownerReferences": [owner]}):
        assert "only the labels" in refusal(daemon.patch, "nodes", NODE, {"metadata": metadata})
    assert "must be bound" in refusal(unbound.patch, "nodes", NODE, label)

    def tainting(*taints):
        return "nodes", NODE, {"spec": {"taints": list(taints)}}

    kept = {"key": "example.com/kept", "effect": "PreferNoSchedule"}
    assert "no taint" in refusal(daemon.patch, *tainting(kept))
    cluster.api.patch(*tainting(kept))
    assert "no taint" in refusal(daemon.patch, *tainting())
    assert "no taint" in refusal(daemon.patch, *tainting(kept, STARTING))

    cluster.api.patch(*tainting())
    cluster.api.delete("resourceslices", "tried")
    foreign = cluster.api.create("resourceslices", resource_slice(NODE, "example.com"))
    assert "of the driver" in refusal(daemon.replace, "resourceslices", "tried", foreign)
    cluster.api.delete("resourceslices", "tried")
    cluster.api.delete("nodes", "other")


def test_a_controller_outage_blocks_only_new_gpu_pods(chart, cluster, ns):
    chart.scale_controller(0)
    # A replica that is being deleted still serves for a few seconds.
    wait_for("its pods to go", lambda: not chart.api.all("pods", labelSelector=CONTROLLERS))

    ns.run()
    assert "gpucarve" in ns.apply(ns.manifest(SLICE), check=False).stderr

    chart.scale_controller(2)
    wait_for("the controller's own pods to start", lambda: rewrites_pods(cluster))


def test_the_webhook_moves_to_another_port_and_to_the_hosts_network(chart, cluster):
    def change(values):
        """Gives the one pod that can run. The other finds the ports taken, and must not block a rollout."""
        old = chart.pods("controller")
        chart.helm("upgrade", CHART, "--reuse-values", f"--set={values}", wait="--timeout=1m")

        def replaced():
            pods = chart.api.all("pods", labelSelector=CONTROLLERS)
            running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
            return (
                old.isdisjoint(pod["metadata"]["name"] for pod in pods) and rewrites_pods(cluster) and running
            )

        return wait_for("the controller to be replaced", replaced)[0]

    pod = change("webhook.hostNetwork=true,webhook.port=10260")
    assert pod["status"]["podIP"] == pod["status"]["hostIP"]
    pod = change("controller.metricsPort=10261")
    port = int(pod["metadata"]["annotations"]["prometheus.io/port"])
    assert scrape(cluster, pod["status"]["hostIP"], port)['admissions_total{webhook="pods",result="allowed"}']

    pod = change("webhook.hostNetwork=false,webhook.port=443,controller.networkPolicy.enabled=true")
    assert pod["spec"]["containers"][0]["ports"][0]["containerPort"] == 443
    assert "443/TCP" in cluster.kubectl("describe", "networkpolicy", "--namespace=gpucarve").stdout


def test_uninstalling_leaves_nothing_that_blocks_pods(chart, cluster, ns):
    wait_for("a leader", lambda: chart.api.all("leases"))
    chart.uninstall()

    wait_for("the Lease and the Secret to go", lambda: not chart.api.all("leases") + chart.api.all("secrets"))
    for resource in ("mutatingwebhookconfigurations", "validatingadmissionpolicies", "deviceclasses"):
        wait_for(f"the {resource} to go", lambda resource=resource: not cluster.api.all(resource))
    wait_for("a GPU pod to be admitted", lambda: ns.apply(ns.manifest(SLICE), check=False).returncode == 0)
    ns.run()


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("driverRoot=run/nvidia", "driverRoot"),
        ("driverroot=/", "driverroot"),
        ("api=both", "api"),
        ("webhook.namespaceSelector.team=a", "team"),
        ("webhook.port=9410", "must differ"),
        ("webhook.port=443,webhook.hostNetwork=true", "1024 or more"),
        ("controller.networkPolicy.enabled=true,webhook.hostNetwork=true", "does not apply"),
    ],
)
def test_the_chart_refuses_a_bad_value(setting, named):
    result = run("helm", "template", CHART, "--set", setting, check=False)
    assert result.returncode != 0
    assert named in result.stderr


def rendered(*options):
    objects = yaml.safe_load_all(run("helm", "template", CHART, *options).stdout)
    return {(each["kind"], each["metadata"]["name"]): each for each in objects if each}


@pytest.mark.parametrize(
    ("given", "passed"),
    [('["sku", "a.io/b"]', ["--tolerate=sku,a.io/b"]), ("[]", ["--tolerate=none"]), ("null", [])],
)
def test_an_empty_list_of_taints_differs_from_none_given(given, passed):
    deployment = rendered(f"--set-json=webhook.tolerate={given}")["Deployment", "gpucarve-controller"]
    (controller,) = deployment["spec"]["template"]["spec"]["containers"]
    assert [each for each in controller["args"] if each.startswith("--tolerate")] == passed


def test_the_network_policy_is_optional_and_names_the_peers_of_each_port():
    key = ("NetworkPolicy", "gpucarve-controller")
    peers = [{"ipBlock": {"cidr": "10.0.0.0/28"}}]
    values = json.dumps({"enabled": True, "webhookFrom": peers})
    assert key not in rendered()
    assert rendered(f"--set-json=controller.networkPolicy={values}")[key]["spec"]["ingress"] == [
        {"ports": [{"port": 8443}], "from": peers},
        {"ports": [{"port": 9410}], "from": []},
    ]


def test_device_plugins_stay_in_place_when_the_kubelets_root_moves():
    daemon_set = rendered("--set=kubeletDir=/var/lib/k0s/kubelet/")["DaemonSet", "gpucarve-node"]
    volumes = daemon_set["spec"]["template"]["spec"]["volumes"]
    paths = {volume["name"]: volume.get("hostPath", {}).get("path") for volume in volumes}
    assert paths["plugins"] == "/var/lib/k0s/kubelet/plugins"
    assert paths["device-plugins"] == "/var/lib/kubelet/device-plugins"


@pytest.mark.parametrize(
    ("root", "mounted", "seen"),
    [
        ("/", "/", "/host"),
        ("/run/nvidia/driver", "/run/nvidia", "/host/driver"),
        ("/home/kubernetes/bin/nvidia", "/home/kubernetes/bin", "/host/nvidia"),
    ],
)
def test_both_daemons_reach_the_driver_root_through_its_parent(root, mounted, seen):
    objects = rendered(f"--set=driverRoot={root}")
    node, mps = (
        objects["DaemonSet", f"gpucarve-{name}"]["spec"]["template"]["spec"] for name in ("node", "mps")
    )
    mount = {"name": "driver", "mountPath": "/host", "mountPropagation": "HostToContainer"}
    for pod in (node, mps):
        assert [each["hostPath"]["path"] for each in pod["volumes"] if each["name"] == "driver"] == [mounted]
        assert mount in pod["containers"][0]["volumeMounts"]
        assert f"--driver-root={seen}" in pod["containers"][0]["args"]
    assert f"--host-driver-root={root}" in node["containers"][0]["args"]


def test_only_gke_gets_a_quota_for_critical_pods():
    quota = ("ResourceQuota", "gpucarve-critical-pods")
    assert quota in rendered("--kube-version=v1.34.1-gke.1000")
    assert quota not in rendered("--kube-version=v1.34.1")


def install_deb(folder):
    """dpkg checks the dependencies against this machine's packages, and writes only below the folder."""
    run(ROOT / "scripts/package", folder)
    database = folder / "root/var/lib/dpkg"
    for part in ("info", "updates"):
        (database / part).mkdir(parents=True)
    shutil.copy("/var/lib/dpkg/status", database)
    run("dpkg", f"--root={folder}/root", "--log=/dev/null", "--install", *folder.glob("*.deb"))


def test_the_deb_runs_the_main_job(cluster, ns, tmp_path):
    if Chart(cluster).installed:
        Chart(cluster).uninstall()
    install_deb(tmp_path)
    cluster.run(BUILD / "gpucarve-sim", "create", tmp_path / "driver", "--gpus", "h100-80gb:8")

    def daemon(name, *options, is_ready):
        words = [tmp_path / "root/usr/bin/gpucarve", name, f"--kubeconfig={cluster.certificate_kubeconfig}"]
        return Daemon(name, cluster.on_node(*words, *options), tmp_path / f"{name}.log", is_ready)

    node = [f"--node-name={NODE}", f"--driver-root={tmp_path}/driver"]
    folders = [f"--run-dir={tmp_path}/run", f"--state-dir={tmp_path}/state"]
    webhook = ["--namespace=default", "--listen=127.0.0.1:8443", "--url=https://127.0.0.1:8443"]
    cluster.api.delete("resourceslices")
    with ExitStack() as undo:
        undo.callback(cluster.api.delete, "mutatingwebhookconfigurations", "gpucarve")
        for each in (
            daemon("controller", *webhook, is_ready=lambda: rewrites_pods(cluster)),
            daemon("node", *node, *folders, is_ready=lambda: cluster.api.all("resourceslices")),
        ):
            undo.callback(each.close)
            each.start()
        undo.callback(ns.empty)
        assert_main_job_runs(ns)
