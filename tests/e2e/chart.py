"""The chart as a user installs it, with Helm."""

import shutil

from .harness import BUILD, CHART, NODE, run, wait_for
from .harness.release import rewrites_pods

STARTING = {"key": "gpucarve.io/starting", "effect": "NoSchedule"}


class Chart:
    def __init__(self, cluster):
        self.cluster = cluster
        self.api = cluster.api.within("gpucarve")
        self.driver_root = cluster.folder / "driver"

    def helm(self, verb, *options, wait="--wait"):
        self.cluster.run("helm", verb, "gpucarve", *options, "--namespace=gpucarve", wait)

    def install(self):
        shutil.rmtree(self.driver_root, ignore_errors=True)
        self.sim("create", "--gpus", "h100-80gb:8,l4:1")
        self.cluster.load_image()
        self.cluster.api.patch("nodes", NODE, {"spec": {"taints": [STARTING]}})
        self.helm("install", CHART, "--create-namespace", f"--set=driverRoot={self.driver_root}")
        wait_for("the webhook", lambda: rewrites_pods(self.cluster))

    def upgrade(self, *options):
        self.roll_out("upgrade", CHART, f"--set=driverRoot={self.driver_root}", *options)

    def roll_out(self, verb, *options):
        """Helm 4's own --wait would wait for the MPS supervisors, which an upgrade does not replace. Helm 3's
        ends while old pods are still there."""
        wait = "--wait" if run("helm", "version", "--short").stdout.startswith("v3.") else "--wait=legacy"
        self.helm(verb, *options, wait=wait)
        for workload in ("deployment/gpucarve-controller", "daemonset/gpucarve-node"):
            self.cluster.kubectl("rollout", "status", "--namespace=gpucarve", "--timeout=60s", workload)

    def uninstall(self):
        self.helm("uninstall")
        wait_for("the release's pods to go", lambda: not self.api.all("pods"))

    @property
    def installed(self):
        return bool(self.api.find("daemonsets", "gpucarve-node"))

    def pods(self, component):
        pods = self.api.all("pods", labelSelector=f"app.kubernetes.io/component={component}")
        return {pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}

    def sim(self, verb, *arguments):
        return self.cluster.run(BUILD / "gpucarve-sim", verb, self.driver_root, *arguments).stdout

    def scale_controller(self, replicas):
        self.api.patch("deployments", "gpucarve-controller/scale", {"spec": {"replicas": replicas}})

    def offers(self):
        """The names of those that are open."""
        slices = self.cluster.api.all("resourceslices")
        devices = [device for each in slices for device in each["spec"].get("devices", [])]
        return {device["name"] for device in devices if "closed" not in device["attributes"]}
