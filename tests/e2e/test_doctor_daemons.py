"""gpucarve doctor on the chart as it stands, while its pods are down."""

import pytest

from .chart import Chart
from .diagnosis import wait_complaint, wait_sound
from .harness import CHART, NODE
from .tool import gpucarve

pytestmark = pytest.mark.own_cluster


def test_it_names_the_node_whose_daemon_has_no_image_keeps_exiting_or_has_no_pod(cluster):
    chart = Chart(cluster)
    chart.sim("create", "--gpus", "l4:1")
    cluster.load_image()

    def apply(*values):
        values = (f"driverRoot={chart.driver_root}", "controller.replicas=1", *values)
        options = ("--install", "--create-namespace", "--no-hooks", f"--set={','.join(values)}")
        chart.helm("upgrade", CHART, *options, wait="--wait=false")

    def problem(text):
        finding = wait_complaint(cluster, "daemons", text)
        assert finding["level"] == "problem" and gpucarve(cluster, "doctor", check=False).returncode == 1
        return finding

    apply("image=localhost/absent:1", "imagePullPolicy=Never")
    assert "localhost/absent:1" in problem(f"the node daemon cannot get its image on {NODE}")["message"]
    problem(f"the controller cannot get its image on {NODE}")

    apply("node.extraArgs={--no-such-option}")
    exits = problem(f"the node daemon keeps exiting on {NODE}")
    assert (
        "--no-such-option" in exits["message"] and "kubectl logs -n gpucarve gpucarve-node-" in exits["mend"]
    )

    apply()
    supervisor = problem(f"the MPS supervisor cannot get its image on {NODE}")
    assert "then delete this pod" in supervisor["mend"]
    chart.api.delete("pods", labelSelector="app.kubernetes.io/component=mps")
    wait_sound(cluster, "daemons")

    apply("node.nodeSelector.pool=other")
    problem(f"the node daemon has no pod on {NODE}")
