"""Upgrading from the last release under live pods, and rolling back."""

import shutil

import pytest

from .chart import Chart
from .harness import CHART, ROOT, Pod, container, run, wait_for
from .harness.release import rewrites_pods

pytestmark = pytest.mark.own_cluster

RELEASED = "77828cd"
OLD_IMAGE, NEW_IMAGE = "localhost/gpucarve:released", "localhost/gpucarve:dev"
MEMORY = "nvidia.com/gpu_memory"
ON_THE_L4 = {"gpucarve.io/product": "L4"}
ON_AN_H100 = {"gpucarve.io/product": "H100"}
IN_A_GROUP = ON_AN_H100 | {"gpucarve.io/group": "team", "gpucarve.io/group-memory": "20Gi"}


@pytest.fixture
def released(tmp_path):
    """The source tree of the last release, with its image in image.tar."""
    git = ("git", "-c", f"safe.directory={ROOT}", "-C", ROOT)
    if (
        not shutil.which("git")
        or run(*git, "cat-file", "-e", f"{RELEASED}^{{commit}}", check=False).returncode
    ):
        pytest.skip(f"this checkout lacks the commit {RELEASED}")
    run(*git, "archive", f"--output={tmp_path}/source.tar", RELEASED)
    run("tar", "-C", tmp_path, "-xf", tmp_path / "source.tar")
    quickly = ("env", f"GPUCARVE_BUILD={tmp_path}/build", "CMAKE_FLAGS=-DCMAKE_C_FLAGS_RELWITHDEBINFO=-Og")
    run(*quickly, tmp_path / "scripts/build", "gpucarve", timeout=900)
    run(*quickly, tmp_path / "scripts/image", tmp_path / "image.tar")
    return tmp_path


def test_an_upgrade_with_reused_values_and_a_rollback_disturb_no_pod(released, cluster, ns):
    chart = Chart(cluster)
    images = ("ctr", "--namespace", "k8s.io", "images")
    cluster.run(*images, "import", released / "image.tar")
    cluster.run(*images, "tag", NEW_IMAGE, OLD_IMAGE)
    cluster.load_image()
    chart.sim("create", "--gpus", "h100-80gb:2,l4:2")
    values = f"--set=driverRoot={chart.driver_root},image={OLD_IMAGE}"
    chart.helm("install", released / "deploy/helm/gpucarve", "--create-namespace", values)
    wait_for("the webhook", lambda: rewrites_pods(cluster))
    supervisor = chart.pods("mps")
    pods = []

    def start_pods(gib):
        """A slice, an MPS share and a member of the group. Each call needs new templates."""
        hold = ["cuda-probe", "hold", "256"]
        new = [
            ns.create(containers=[container({MEMORY: f"{gib}Gi"}, command=hold)], annotations=annotations)
            for annotations in (ON_AN_H100, ON_THE_L4, IN_A_GROUP)
        ]
        wait_for("the pods to hold memory", lambda: all(pod.wait_running().log() for pod in new))
        assert [pod.env()["GPUCARVE_ISOLATION"] for pod in new] == ["mig", "mps", "mps"]
        pods.extend(new)
        assert len({pod.env()["GPUCARVE_DEVICES"] for pod in pods[2::3]}) == 1

    def change_to(image, side_effects, *command):
        """A client that loses its slice or its MPS server ends, and so would its container."""
        before = [(pod.status()["containerID"], pod.status()["state"]) for pod in pods]
        chart.roll_out(*command)

        def images_in_use():
            running = chart.api.all("pods", labelSelector="app.kubernetes.io/component!=mps")
            return {pod["spec"]["containers"][0]["image"] for pod in running}

        def declared():
            return cluster.api.get("mutatingwebhookconfigurations", "gpucarve")["webhooks"][0]["sideEffects"]

        wait_for("the old pods to go", lambda: images_in_use() == {image})
        wait_for("the webhook", lambda: declared() == side_effects and rewrites_pods(cluster))
        assert [(pod.status()["containerID"], pod.status()["state"]) for pod in pods] == before

    start_pods(2)
    change_to(NEW_IMAGE, "None", "upgrade", CHART, "--reuse-values", f"--set=image={NEW_IMAGE}")
    start_pods(3)
    assert "nvidia.com/gpu" in {each.get("key") for each in pods[-1].get()["spec"]["tolerations"]}
    assert "ppm-" in pods[-2].offers()[0]
    change_to(OLD_IMAGE, "NoneOnDryRun", "rollback", "1")
    start_pods(4)  # The old release closes the card that has the exact share, so this share is on the other.

    assert chart.pods("mps") == supervisor
    for name in supervisor:
        assert Pod(cluster, chart.api, name).status()["restartCount"] == 0
    assert all(pod.status()["restartCount"] == 0 and pod.phase == "Running" for pod in pods)
