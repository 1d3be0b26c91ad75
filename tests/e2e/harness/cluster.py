"""A cluster of scripts/cluster, seen from outside its namespaces."""

import ctypes
import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

from .api import Api, ApiError, Json
from .commands import ROOT, Result, Word, run
from .wait import wait_for

SCRIPT = ROOT / "scripts/cluster"
NODE = "node-0"
HEALTH_PATHS = {"kube-apiserver": "/readyz", "kubelet": f"/api/v1/nodes/{NODE}/proxy/healthz"}

# For `@pytest.mark.gates(**ALL_DRA_OFF)`.
ALL_DRA_OFF = dict.fromkeys(
    [
        "DynamicResourceAllocation",
        "DRAAdminAccess",
        "DRADeviceBindingConditions",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
        "DRAPrioritizedList",
        "DRAResourceClaimDeviceStatus",
        "DRASchedulerFilterTimeout",
        "KubeletPodResourcesDynamicResources",
        "ResourceHealthStatus",
    ],
    False,
)


@cache
def kubernetes_minor() -> int:
    """Of the version that GPUCARVE_KUBERNETES chooses."""
    version = run("bash", "-c", 'source "$0"; kubelet --version', ROOT / "scripts/lib/common.sh").stdout
    return int(version.split(".")[1])


class Cluster:
    """`folder`, and any other path outside /run, /var/lib and /var/log, is the same on the node."""

    def __init__(self, folder: Path, gates: dict[str, bool]) -> None:
        # From 1.35, DRA cannot be turned off. gpucarve then serves the device plugin API beside it.
        settable = gates if gates.get("DynamicResourceAllocation", True) or kubernetes_minor() < 35 else {}
        changes = ",".join(f"{gate}={str(on).lower()}" for gate, on in settable.items())
        run(SCRIPT, "up", folder, "--gates", changes, "--owner", str(os.getpid()), timeout=600)
        self.folder = folder
        self.has_dra = gates.get("DynamicResourceAllocation", True)
        self.kubeconfig = folder / "kubeconfig"
        self.certificate_kubeconfig = folder / "kubeconfig-certificate"
        self._stopped: set[str] = set()
        self._proc = Path("/proc", (folder / "pid").read_text().strip())
        # A socket belongs to the network namespace of the thread that made it.
        self._network = ThreadPoolExecutor(1, initializer=self._enter_network)
        tls = ssl.create_default_context(cafile=folder / "pki/ca.crt")
        token = (folder / "pki/tokens.csv").read_text().split(",")[0]
        self.api = Api(lambda: self.connect("127.0.0.1", 6443, tls), token)

    def close(self) -> None:
        self._network.shutdown()
        run(SCRIPT, "down", self.folder)

    def _enter_network(self) -> None:
        with (self._proc / "ns/net").open() as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) < 0:
                raise OSError(ctypes.get_errno(), "cannot enter the cluster's network")

    def new_socket(self) -> socket.socket:
        """A TCP socket in the node's network."""
        return self._network.submit(socket.socket).result()

    def connect(self, host: str, port: int, tls: ssl.SSLContext | None = None) -> HTTPConnection:
        """Reaches an address of the node, of a pod or of a Service."""
        stream = self.new_socket()
        stream.settimeout(60)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream.connect((host, port))
        connection = HTTPConnection(host, port)
        connection.sock = tls.wrap_socket(stream, server_hostname=host) if tls else stream
        return connection

    def path(self, path: Word) -> Path:
        """How to reach a file of the node. Write /run, not /var/run: that link would lead to the host's."""
        return self._proc / "root" / Path(path).relative_to("/")

    def unmount_below(self, folder: Path) -> None:
        """Takes a folder as the test reaches it."""
        for mount in reversed(self.mounts_below(str(folder).removeprefix(str(self.path("/"))))):
            self.run("umount", "--lazy", mount, check=False)

    def mounts_below(self, folder: str) -> list[str]:
        points = (line.split()[1] for line in (self._proc / "mounts").read_text().splitlines())
        return [point for point in points if point.startswith(folder + "/")]

    def on_node(self, *command: Word) -> list[Word]:
        """The words that run a command on the node."""
        return [SCRIPT, "exec", self.folder, *command]

    def in_container(self, container_id: str, *command: Word) -> list[Word]:
        """The words that run a command with a container's user, environment and limits."""
        state = "/run/containerd/runc/k8s.io"
        return self.on_node("runc", "--root", state, "exec", container_id.split("/")[-1], *command)

    def run(self, *command: Word, stdin: str = "", check: bool = True) -> Result:
        __tracebackhide__ = True
        return run(*self.on_node(*command), stdin=stdin, check=check)

    def kubectl(self, *arguments: Word, stdin: str = "", check: bool = True) -> Result:
        __tracebackhide__ = True
        return self.run("kubectl", *arguments, stdin=stdin, check=check)

    def load_image(self) -> None:
        """Makes localhost/gpucarve:dev from the build, as `make image` does, and gives it to the node."""
        archive = self.folder / "gpucarve-image.tar"
        run(ROOT / "scripts/image", archive)
        self.run("ctr", "--namespace", "k8s.io", "images", "import", archive)

    def token(self, namespace: str, account: str, node: str = "") -> str:
        """With `node`, the token names that node, as the token of a pod on it would."""
        spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": node}} if node else {}
        answer = self.api.within(namespace).create("serviceaccounts", {"spec": spec}, f"{account}/token")
        return str(answer["status"]["token"])

    def write_kubeconfig(self, file: Path, token: str) -> Path:
        file.write_text(self.kubeconfig.read_text().replace(self.api.token, token))
        return file

    def log(self, program: str) -> str:
        return (self.folder / "logs" / f"{program}.log").read_text(errors="replace")

    def stop(self, program: str) -> None:
        """Kills the kubelet, kube-apiserver, kube-scheduler or another part of Kubernetes."""
        run(SCRIPT, "stop", self.folder, program)
        self._stopped.add(program)

    def start(self, program: str) -> None:
        run(SCRIPT, "start", self.folder, program)
        self._stopped.discard(program)
        if program in HEALTH_PATHS:
            wait_for(f"{program} to serve", lambda: self._answers(HEALTH_PATHS[program]))

    def restart(self, program: str) -> None:
        self.stop(program)
        self.start(program)

    def start_all(self) -> None:
        for program in sorted(self._stopped):
            self.start(program)

    def _answers(self, path: str) -> bool:
        try:
            return self.api.request("GET", path) == "ok"
        except (ApiError, ssl.SSLEOFError):
            return False

    def apply(self, objects: list[Json], namespace: str) -> None:
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--namespace", namespace, "-f", "-", stdin=manifest)
