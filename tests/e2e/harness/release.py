"""The chart, installed so that tests control its daemons.

A kubelet takes seconds to restart a container, and cannot be asked to keep one stopped. So the chart's pods
idle, and each daemon is run inside its container with the chart's arguments: it has the image, mounts, user,
privileges and service account that the chart gives it. test_install.py covers the chart as it stands.

With GPUCARVE_DAEMONS=process the pods are left out, and the built binary runs on the node, under the same
service accounts.
"""

import os
import ssl
from contextlib import closing
from pathlib import Path

import yaml

from .api import ApiError, Json
from .cluster import NODE, Cluster
from .commands import BUILD, ROOT, Word
from .daemon import Daemon
from .namespace import pod_template
from .pod import Pod
from .wait import wait_for

CHART = ROOT / "deploy/helm/gpucarve"
NAMESPACE = "gpucarve"
METRICS_PORT = 9410
WORKLOAD_KINDS = ("DaemonSet", "Deployment")


def daemons_run_in_pods() -> bool:
    choice = os.environ.get("GPUCARVE_DAEMONS") or "chart"
    assert choice in ("chart", "process"), f'GPUCARVE_DAEMONS is "{choice}"; choose chart or process'
    return choice == "chart"


class Release:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.in_pods = daemons_run_in_pods()
        self.api = cluster.api.within(NAMESPACE)
        self.node_api = "dra" if cluster.has_dra else "device-plugin"
        self.node_folder = cluster.folder / NODE
        self._arguments: dict[str, list[str]] = {}
        self._install()
        self.controller = self._make_controller() if cluster.has_dra else None

    def _install(self) -> None:
        values = f"driverRoot={self.node_folder}/driver,api={self.node_api},controller.replicas=1"
        rendered = self.cluster.run("helm", "template", "gpucarve", CHART, "-n", NAMESPACE, "--set", values)
        objects = [each for each in yaml.safe_load_all(rendered.stdout) if each]
        if self.in_pods:
            self.cluster.load_image()
            busybox = self.cluster.run("bash", "-c", "type -P busybox").stdout.strip()
            for workload in objects:
                if workload["kind"] in WORKLOAD_KINDS:
                    self._make_idle(workload["spec"]["template"]["spec"], Path(busybox).resolve())
        else:
            objects = [each for each in objects if each["kind"] not in WORKLOAD_KINDS]
        self.node_folder.mkdir()
        self.cluster.api.create("namespaces", {"metadata": {"name": NAMESPACE}})
        self.cluster.apply(objects, NAMESPACE)

    def _make_idle(self, spec: Json, busybox: Path) -> None:
        (container,) = spec["containers"]
        self._arguments[container["name"]] = [a.replace("$(NODE_NAME)", NODE) for a in container.pop("args")]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            container.pop(probe, None)
        container["command"] = ["/busybox", "sh", "-c", "/busybox sleep 2147483647 & wait"]
        container.setdefault("volumeMounts", []).append({"name": "busybox", "mountPath": "/busybox"})
        spec.setdefault("volumes", []).append({"name": "busybox", "hostPath": {"path": str(busybox)}})
        spec["nodeSelector"]["kubernetes.io/hostname"] = NODE

    def _pod(self, component: str) -> Pod:
        selector = f"app.kubernetes.io/component={component}"
        pods = wait_for(f"the {component} pod", lambda: self.api.all("pods", labelSelector=selector))
        return Pod(self.cluster, self.api, pods[0]["metadata"]["name"]).wait_running()

    def address(self, component: str) -> str:
        return str(self._pod(component).get()["status"]["podIP"]) if self.in_pods else "127.0.0.1"

    def in_pod(self, component: str) -> list[Word]:
        """The words that run a daemon as the chart does."""
        container_id = self._pod(component).status()["containerID"]
        return self.cluster.in_container(container_id, "/usr/bin/gpucarve", *self._arguments[component])

    def as_process(self, component: str, *options: Word) -> list[Word]:
        return self.cluster.on_node(BUILD / "gpucarve", component, *options)

    def kubeconfig(self, component: str, node: str = "") -> Path:
        token = self.cluster.token(NAMESPACE, f"gpucarve-{component}", node)
        return self.cluster.write_kubeconfig(self.cluster.folder / f"kubeconfig-{node or component}", token)

    def _make_controller(self) -> Daemon:
        if self.in_pods:
            command = self.in_pod("controller")
        else:
            command = self.as_process(
                "controller",
                f"--kubeconfig={self.kubeconfig('controller')}",
                f"--namespace={NAMESPACE}",
                "--listen=127.0.0.1:8443",
                f"--metrics-listen=127.0.0.1:{METRICS_PORT}",
                "--url=https://127.0.0.1:8443",
            )
        return Daemon("controller", command, self.cluster.folder / "controller.log", self._webhook_works)

    def controller_metrics(self) -> dict[str, float]:
        return scrape(self.cluster, self.address("controller"), METRICS_PORT)

    def _webhook_works(self) -> bool:
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # As for the kubelet's probe.
        unverified.check_hostname = False
        unverified.verify_mode = ssl.CERT_NONE
        connection = self.cluster.connect(self.address("controller"), 8443, unverified)
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200 and rewrites_pods(self.cluster)


def scrape(cluster: Cluster, address: str, port: int) -> dict[str, float]:
    """A controller's samples, by name and labels, without the prefix gpucarve_controller_."""
    with closing(cluster.connect(address, port)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    samples = (line.removeprefix("gpucarve_controller_").rpartition(" ") for line in lines if line[0] != "#")
    return {name: float(value) for name, _, value in samples}


def rewrites_pods(cluster: Cluster) -> bool:
    """Whether the API server has the webhook's configuration, and reaches it."""
    pod = pod_template({"nvidia.com/gpu_memory": "1Gi"})
    pod["metadata"]["name"] = "dry-run"
    try:
        return "resourceClaims" in cluster.api.within("default").create("pods", pod, dryRun="All")["spec"]
    except ApiError:
        return False
