"""Nodes with simulated cards: the cluster's real one, and fake ones that have no kubelet."""

import itertools
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path

from .api import Json
from .cluster import NODE
from .commands import BUILD, Result, Word
from .daemon import Daemon
from .release import Release

HOST = Path("/host")  # Where the chart mounts the driver root's parent.
NO_RULES = "version: gpucarve.io/v1\ncards: []\n"


class GpuNode(ABC):
    """`daemon` is its `gpucarve node`, and `mps` its `gpucarve mps`. They see `folder` as `seen_folder`."""

    # The daemon's folders, as the test reaches them.
    run_dir: Path
    state_dir: Path
    cdi_dir: Path
    kubelet_dir: Path

    def __init__(self, release: Release, name: str, commands: Mapping[str, list[Word]], port: int) -> None:
        self._cluster = release.cluster
        self._listener = (release.address("node") if name == NODE else "127.0.0.1", port)
        self.name = name
        self.folder = self._cluster.folder / name
        self.seen_folder = HOST if name == NODE and release.in_pods else self.folder
        self.driver_root = self.folder / "driver"
        self.policy_dir = self.folder / "policies"
        self.policy_dir.mkdir(parents=True)
        self._about_node = f"involvedObject.kind=Node,involvedObject.name={name}"
        self._cluster.api.within("default").delete("events", fieldSelector=self._about_node)
        self.daemon = Daemon(f"{name} daemon", commands["node"], self.folder / "node.log", self.is_ready)
        self.mps = Daemon(f"{name} MPS supervisor", commands["mps"], self.folder / "mps.log", lambda: True)

    def boot(
        self,
        gpus: str,
        *,
        policy: str = NO_RULES,
        mig: bool = False,
        driver: str = "",
        options: Sequence[Word] = (),
        wait: bool = True,
    ) -> None:
        """Installs a driver with cards such as "h100-80gb:8", and starts the daemons."""
        self.install_driver(gpus, mig=mig, driver=driver)
        self.write_policy(policy)
        self.start(*options, wait=wait)

    def install_driver(self, gpus: str, *, mig: bool = False, driver: str = "") -> None:
        extra = (["--mig", "on"] if mig else []) + (["--driver-version", driver] if driver else [])
        self.sim("create", "--gpus", gpus, *extra)

    def write_policy(self, text: str, name: str = "") -> None:
        """Replaces the default policy, or the one that the label nvidia.com/device-plugin.config names."""
        self.write_file(f"policies/{name}" if name else "policy.yaml", text)

    def write_file(self, name: str, text: str) -> Path:
        """Gives the path at which the daemons see it, for an option such as --mig-config."""
        draft = self.folder / "draft"
        draft.write_text(text)
        draft.replace(self.folder / name)
        return self.seen_folder / name

    def start(self, *options: Word, wait: bool = True) -> None:
        """For a test that needs to do something between `install_driver` and the daemons' start."""
        if not (self.folder / "policy.yaml").exists():
            self.write_policy(NO_RULES)
        self.mps.start(wait=False)
        self.daemon.start(*options, wait=wait)

    def sim(self, verb: str, *arguments: str, check: bool = True) -> Result:
        """Runs `gpucarve-sim VERB DRIVER_ROOT ARGUMENTS`."""
        __tracebackhide__ = True
        return self._cluster.run(BUILD / "gpucarve-sim", verb, self.driver_root, *arguments, check=check)

    def smi(self, *arguments: str, check: bool = True) -> Result:
        __tracebackhide__ = True
        return self._cluster.run(self.driver_root / "usr/bin/nvidia-smi", *arguments, check=check)

    def http_get(self, path: str) -> tuple[int, str]:
        """The status and body of the daemon's /metrics, /healthz or /readyz."""
        connection = self._cluster.connect(*self._listener)
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()

    @property
    def metrics_address(self) -> str:
        return "{}:{}".format(*self._listener)

    def is_ready(self) -> bool:
        return self.http_get("/readyz")[0] == 200

    def get(self) -> Json:
        return self._cluster.api.get("nodes", self.name)

    def labels(self) -> dict[str, str]:
        return dict(self.get()["metadata"]["labels"])

    def set_labels(self, labels: Mapping[str, str | None]) -> None:
        self._cluster.api.patch("nodes", self.name, {"metadata": {"labels": labels}})

    def events(self) -> list[Json]:
        """Those about the node since the test began, oldest first."""
        events = self._cluster.api.within("default").all("events", fieldSelector=self._about_node)
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def resource_slices(self) -> list[Json]:
        return self._cluster.api.all("resourceslices", fieldSelector=f"spec.nodeName={self.name}")

    def offers(self) -> dict[str, Json]:
        """Each published device's attributes by the device's name, as plain values."""
        return {
            device["name"]: {key: next(iter(value.values())) for key, value in device["attributes"].items()}
            for resource_slice in self.resource_slices()
            for device in resource_slice["spec"].get("devices") or []
        }

    def revive(self) -> None:
        """Starts what the test has stopped, so that its pods can end."""
        for daemon in (self.mps, self.daemon):
            if daemon.stopped:
                daemon.start(*daemon.options, wait=False)

    def reboot(self, *sim_options: str) -> None:
        """Cuts the power: the daemons die, and lose what they kept under /run. `start` is up to the test."""
        for daemon in (self.daemon, self.mps):
            if daemon.running:
                daemon.kill()
        self._empty(self.run_dir, self.cdi_dir)
        self.sim("reboot", *sim_options)

    def forget(self) -> None:
        """Stops the daemons, which must exit cleanly, and removes all that they kept. The driver stays."""
        try:
            try:
                self.daemon.close()
            finally:
                self.mps.close()
        finally:
            self._cluster.api.delete("resourceslices", fieldSelector=f"spec.nodeName={self.name}")
            self._empty(self.run_dir, self.cdi_dir, self.state_dir)

    def close(self) -> None:
        """Leaves no trace of the node's cards."""
        try:
            self.forget()
        finally:
            self._empty(self.folder)
            self._reset_object()

    @abstractmethod
    def _reset_object(self) -> None:
        """Undoes what the test and the daemon did to the Node."""

    def _empty(self, *folders: Path) -> None:
        """The folders themselves stay, since pods have them mounted."""
        for folder in folders:
            self._cluster.unmount_below(folder)
            for entry in folder.glob("*"):
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()


def file_options(folder: Path) -> list[Word]:
    return [f"--policy={folder}/policy.yaml", f"--policy-dir={folder}/policies"]


def process_commands(release: Release, name: str, port: int) -> dict[str, list[Word]]:
    folder = release.cluster.folder / name
    driver_root = f"--driver-root={folder}/driver"
    node = release.as_process(
        "node",
        f"--node-name={name}",
        f"--kubeconfig={release.kubeconfig('node', name)}",
        f"--api={release.node_api}",
        f"--metrics-listen=127.0.0.1:{port}",
        driver_root,
        *file_options(folder),
    )
    return {"node": node, "mps": release.as_process("mps", driver_root)}


class KubeletNode(GpuNode):
    """The node on which pods really run. Its daemons use their default folders."""

    FOLDERS = ("/run/gpucarve", "/run/cdi", "/var/lib/gpucarve")

    def __init__(self, release: Release) -> None:
        if release.in_pods:
            commands = {"node": release.in_pod("node") + file_options(HOST)}
            commands["mps"] = release.in_pod("mps")
        else:
            commands = process_commands(release, NODE, 8080)
        super().__init__(release, NODE, commands, 8080)
        self.run_dir, self.cdi_dir, self.state_dir = map(self._cluster.path, self.FOLDERS)
        self.kubelet_dir = self._cluster.path("/var/lib/kubelet")
        self._before = self.get()

    def _reset_object(self) -> None:
        before, now = self._before["metadata"], self.get()["metadata"]
        metadata = {key: dict.fromkeys(now[key]) | before[key] for key in ("labels", "annotations")}
        spec = {"taints": None, "unschedulable": None}
        self._cluster.api.patch("nodes", NODE, {"metadata": metadata, "spec": spec})


class FakeNode(GpuNode):
    """A Node with a node daemon and no kubelet. Pods are scheduled to it, and never start."""

    _numbers = itertools.count(1)

    def __init__(self, release: Release, cpu: str = "64", memory: str = "512Gi") -> None:
        number = next(self._numbers)
        name, port = f"fake-{number}", 20000 + number
        release.cluster.api.create("nodes", self._manifest(name, cpu, memory))
        release.cluster.api.patch("nodes", name, {"spec": {"taints": None}})

        folder = release.cluster.folder / name
        commands = process_commands(release, name, port)
        folders = {each: folder / each for each in ("run", "cdi", "state", "kubelet")}
        self.run_dir, self.cdi_dir, self.state_dir, self.kubelet_dir = folders.values()
        commands["mps"].append(f"--run-dir={self.run_dir}")
        commands["node"] += [f"--{each}-dir={path}" for each, path in folders.items()]
        super().__init__(release, name, commands, port)
        for each in ("plugins", "plugins_registry", "device-plugins", "pod-resources"):
            (self.kubelet_dir / each).mkdir(parents=True)

    @staticmethod
    def _manifest(name: str, cpu: str, memory: str) -> Json:
        now = datetime.now(timezone.utc).isoformat()
        return {
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
            "status": {
                "capacity": {"cpu": cpu, "memory": memory, "pods": "250"},
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": now}],
            },
        }

    def _reset_object(self) -> None:
        self._cluster.api.delete("nodes", self.name)
