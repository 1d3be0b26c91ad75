"""Other arrangements of the controller than the usual one: further replicas, or no webhook at all."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

from .harness import CHART, ApiError, Daemon, Release, pod_template, wait_for
from .harness.commands import Word
from .harness.release import NAMESPACE

LEASE = "gpucarve-controller"


class Replicas:
    """They run on the node, where a site's program finds an interpreter, under the chart's service account.
    The usual controller stays on as a standby, so pods can be made while these are dead."""

    def __init__(self, release: Release, folder: Path, undo: ExitStack) -> None:
        self._release = release
        self._folder = folder
        self._undo = undo
        self._count = 0

    def add(self, *options: Word) -> Daemon:
        """It is not started. Its name is in $REPLICA."""
        self._count += 1
        release, name = self._release, f"replica-{self._count}"
        webhook = ["--service=gpucarve-controller", "--owner-cluster-role=gpucarve-controller"]
        command = release.as_process(
            "controller",
            f"--kubeconfig={self._folder}/kubeconfig",
            f"--namespace={NAMESPACE}",
            f"--listen=127.0.0.1:{8450 + self._count}",
            *(webhook if release.in_pods else ["--url=https://127.0.0.1:8443"]),
            *options,
        )
        daemon = Daemon(
            name, ["env", f"REPLICA={name}", *command], self._folder / f"{name}.log", lambda: True
        )
        self._undo.callback(lambda: print(f"--- {name}\n{daemon.log()}"))
        self._undo.callback(daemon.close)
        return daemon


def stand_down(release: Release) -> None:
    """Restarts the usual controller so that it finds the Lease taken, and does not look again for minutes."""
    assert release.controller
    release.controller.stop()
    release.api.delete("leases", LEASE)
    spec = {"holderIdentity": "the test", "leaseDurationSeconds": 3600}
    release.api.create("leases", {"metadata": {"name": LEASE}, "spec": spec})
    release.controller.start("--lease=1h")
    release.api.delete("leases", LEASE)


@contextmanager
def replicas_with(release: Release, folder: Path, value: str) -> Iterator[Replicas]:
    """They have the rights that the chart adds when `value` is set."""
    cluster = release.cluster
    only = ("--show-only", "templates/controller-leader.yaml")
    rendered = cluster.run("helm", "template", "gpucarve", CHART, "-n", NAMESPACE, "--set", value, *only)
    cluster.apply([each for each in yaml.safe_load_all(rendered.stdout) if each], NAMESPACE)
    cluster.write_kubeconfig(folder / "kubeconfig", cluster.token(NAMESPACE, "gpucarve-controller"))
    with ExitStack() as undo:
        undo.callback(cluster.api.delete, "clusterrolebindings", "gpucarve-leader")
        undo.callback(release.api.delete, "rolebindings", "gpucarve-leader")
        undo.callback(release.api.delete, "leases", LEASE)
        stand_down(release)
        yield Replicas(release, folder, undo)


@contextmanager
def webhook_missing(release: Release) -> Iterator[None]:
    """Meanwhile no controller runs, and the API server stores pods as they are."""
    assert release.controller
    cluster, options = release.cluster, release.controller.options
    pod = pod_template({"nvidia.com/gpu": 1})
    pod["metadata"]["name"] = "dry-run"

    def is_admitted() -> bool:
        with suppress(ApiError):
            return bool(cluster.api.within("default").create("pods", pod, dryRun="All"))
        return False

    release.controller.stop()
    cluster.api.delete("mutatingwebhookconfigurations", "gpucarve")
    wait_for("the API server to forget the webhook", is_admitted)
    yield
    release.controller.start(*options)
