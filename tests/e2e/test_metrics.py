"""/metrics, the alert rules and the dashboard, with simulated cards and a real Prometheus."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import yaml

from .harness import ROOT, container, holds, run, wait_for
from .harness.release import METRICS_PORT
from .opencost import OPENCOST, OPENCOST_QUERIES

MIB = 1 << 20
CONTEXT_MIB = 92  # in the simulator
ALERTS = ROOT / "deploy/monitoring/alerts.yaml"
DASHBOARD = ROOT / "deploy/monitoring/dashboard.json"
PROMETHEUS = ("127.0.0.1", 19090)

POLICY = """
version: gpucarve.io/v1
cards:
- {match: {index: [2]}, mps: {replicas: 4}, resourceName: nvidia.com/mps}
- {match: {index: [3]}, timeSlicing: {replicas: 4}}
"""


class Page:
    def __init__(self, node):
        status, self.text = node.http_get("/metrics")
        assert status == 200
        self.samples = [
            (name, dict(re.findall(r'(\w+)="(.*?)"', labels)), float(value))
            for name, labels, value in re.findall(r"^gpucarve_(\w+)\{(.*)\} (\S+)$", self.text, re.MULTILINE)
        ]

    def get(self, name, **labels):
        """None if there is no such sample."""
        found = [value for n, its, value in self.samples if n == name and labels.items() <= its.items()]
        assert len(found) <= 1
        return found[0] if found else None

    def mib(self, name, **labels):
        value = self.get(f"{name}_bytes", **labels)
        return None if value is None else value / MIB


def scrape_until(node, what, condition):
    return wait_for(what, lambda: page if condition(page := Page(node)) else None)


@contextmanager
def prometheus(cluster, targets, folder):
    """Gives a function that asks its HTTP API."""
    job = {"job_name": "gpucarve", "static_configs": [{"targets": targets}]}
    times = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config = {"global": times, "rule_files": [str(ALERTS), str(OPENCOST)], "scrape_configs": [job]}
    (folder / "prometheus.yaml").write_text(json.dumps(config))

    def ask(path, method="GET", **query):
        connection = cluster.connect(*PROMETHEUS)
        connection.request(method, f"{path}?{urlencode(query)}")
        response = connection.getresponse()
        body = response.read().decode()
        assert response.status in (200, 503), body
        return json.loads(body)["data"] if body.startswith("{") else None

    command = cluster.on_node(
        "prometheus",
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/data",
        "--web.listen-address={}:{}".format(*PROMETHEUS),
        "--web.enable-lifecycle",
        "--log.level=warn",
    )
    with subprocess.Popen(command) as process:
        wait_for("Prometheus", lambda: ask("/api/v1/query", query="1"))
        try:
            yield ask
        finally:
            ask("/-/quit", "POST")
            process.wait(60)


def holding(ns, limits, mib, **template):
    program = container(limits, command=["cuda-probe", "hold", str(mib)])
    return ns.create(containers=[program], **template)


def check_pods(page, pods):
    slice_, whole, mps_a, mps_b, sliced_a, sliced_b, idle = (pod.name for pod in pods)

    def of(pod):
        names = ("pod_utilization_ratio", "pod_device_utilization_ratio")
        return page.mib("pod_memory_granted", pod_name=pod), *(page.get(name, pod_name=pod) for name in names)

    assert of(slice_) == (9984, 1, 1)
    assert of(whole) == (15360, 1, 1)
    assert of(mps_a) == of(mps_b) == ((15360 - 448 - 256) / 4, None, 1)
    assert of(sliced_a) == of(sliced_b) == (15360 / 4, 0.5, 1)
    assert of(idle) == (15360 / 4, 0, 1)
    assert page.mib("pod_memory_used", pod_name=idle) == 0

    for pod in pods:
        env = pod.env()
        labels = {"device": env["GPUCARVE_DEVICES"], "isolation": env["GPUCARVE_ISOLATION"]}
        assert page.get("pod_memory_granted_bytes", pod_name=pod.name, **labels)


def check_cards(page, used):
    def of(card):
        return [page.mib(f"card_memory_{name}", card=card) for name in ("granted", "free", "largest_free")]

    # Beside the 1g.10gb there is room for a 40gb, a 20gb and a 10gb slice. MIG itself takes the rest.
    free = 40448 + 20096 + 9984
    assert of("gpu-0") == [9984, free, 40448]
    assert page.mib("card_memory_stranded", card="gpu-0") == 81559 - 9984 - free
    assert of("gpu-1") == [15360, 0, 0]
    assert of("gpu-2") == [7328, 7328, 7328]
    assert of("gpu-3") == [11520, 3840, 0]
    assert page.mib("card_memory_stranded", card="gpu-2") == 448 + 256
    assert page.mib("card_memory_used", card="gpu-3") == 448 + used[4] + used[5]
    assert page.mib("card_memory_unattributed", card="gpu-3") == 0
    assert page.get("card_utilization_ratio", card="gpu-0") == 0.14
    assert page.get("resource_free", resource="nvidia.com/mig-1g.10gb") == 6
    assert page.get("resource_free", resource="nvidia.com/gpu") == 0


def check_cost(ask, pods):
    expected = dict(zip((pod.name for pod in pods), [1 / 8, 1, *[1 / 4] * 5], strict=True))

    def charged(query):
        results = ask("/api/v1/query", query=query)["result"]
        return {
            r["metric"]["pod"]: float(r["value"][1]) for r in results if r["metric"]["container"] == "main"
        }

    for query in OPENCOST_QUERIES:
        wait_for(f"the answer to {query}", lambda query=query: charged(query) == expected)


def check_dashboard(ask):
    dashboard = json.loads(DASHBOARD.read_text())
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
            assert ask(f"/api/v1/label/{label}/values", **{"match[]": metric})

    def answers(query):
        ahead = 60 if ":1m]" in query else 0  # Such a query looks only at whole minutes.
        results = ask("/api/v1/query", query=query, time=time.time() + ahead)["result"]
        return results and all(result["value"][1] != "NaN" for result in results)

    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            query = re.sub(r"\$(node|namespace)", ".*", target["expr"]).replace("$__rate_interval", "5m")
            wait_for(f"an answer to {query}", lambda query=query: answers(query))


def test_pods_are_measured_in_every_mode_and_prometheus_answers_the_dashboard(
    cluster, release, node, ns, tmp_path
):
    node.boot("h100-80gb:1,t4:3", policy=POLICY)
    targets = [node.metrics_address, f"{release.address('controller')}:{METRICS_PORT}"]
    with prometheus(cluster, targets, tmp_path) as ask:
        t4 = {"annotations": {"gpucarve.io/product": "T4"}}
        pods = [
            holding(ns, {"nvidia.com/mig-1g.10gb": 1}, 1000),
            holding(ns, {"nvidia.com/gpu": 1}, 2000, **t4),
            *(holding(ns, {"nvidia.com/mps.shared": 1}, mib) for mib in (300, 400)),
            *(holding(ns, {"nvidia.com/gpu.shared": 1}, mib) for mib in (5000, 600)),
        ]
        for pod in pods:
            wait_for(f"{pod} to hold its memory", lambda pod=pod: "allocated_mib" in pod.wait_running().log())

        # A rate needs a prepare after the first scrape.
        wait_for("a scrape", lambda: ask("/api/v1/query", query="gpucarve_build_info")["result"])
        idle = ns.run({"nvidia.com/gpu.shared": 1})

        def used(page):
            return [page.mib("pod_memory_used", pod_namespace=ns.name, pod_name=pod.name) for pod in pods]

        page = scrape_until(node, "every pod's memory", lambda page: all(used(page)))
        assert used(page) == [mib + CONTEXT_MIB for mib in (1000, 2000, 300, 400, 5000, 600)]
        check_pods(page, [*pods, idle])
        check_cards(page, used(page))
        assert page.get("call_duration_seconds_count", call="prepare") >= 7
        assert page.get("call_errors_total", call="prepare") == 0
        run("promtool", "check", "metrics", stdin=page.text)
        check_cost(ask, [*pods, idle])
        check_dashboard(ask)

        node.sim("fault", "xid", "1", "79", "--recovery", "reboot")
        expected = {("GpucarveCardUnhealthy", "gpu-1"), ("GpucarvePodOverItsShare", "gpu-3")}

        def alerts():
            return {
                (a["labels"]["alertname"], a["labels"].get("card")) for a in ask("/api/v1/alerts")["alerts"]
            }

        wait_for("the alerts", lambda: expected <= alerts())


def test_each_member_of_a_group_is_measured_for_as_long_as_it_lives(node, ns):
    node.boot("t4:1")
    group = {"annotations": {"gpucarve.io/group": "team"}}
    first = holding(ns, {"nvidia.com/gpu_memory": "4Gi"}, 1000, **group).wait_running()
    scrape_until(node, "the first", lambda page: page.get("pod_memory_used_bytes", pod_name=first.name))
    second = holding(ns, {"nvidia.com/gpu_memory": "4Gi"}, 3000, **group).wait_running()

    def difference(page):
        used = [page.mib("pod_memory_used", pod_name=pod.name) for pod in (first, second)]
        return all(used) and used[1] - used[0]

    scrape_until(node, "both", lambda page: difference(page) == 2000)
    first.delete()
    scrape_until(node, "the first to go", lambda page: f'"{first.name}"' not in page.text)


def test_a_pod_whose_processes_nvml_will_not_list_is_not_reported_as_using_nothing(node, ns):
    node.boot("t4:1")
    pod = holding(ns, {"nvidia.com/gpu_memory": "4Gi"}, 1000).wait_running()
    scrape_until(node, "its use", lambda page: page.get("pod_memory_used_bytes", pod_name=pod.name))
    node.sim("fault", "error", "nvmlDeviceGetMPSComputeRunningProcesses_v3", "NOT_SUPPORTED")
    page = scrape_until(
        node, "the fault", lambda page: not page.get("pod_memory_used_bytes", pod_name=pod.name)
    )
    assert page.get("pod_memory_used_bytes", pod_name=pod.name) is None
    assert page.mib("pod_memory_granted", pod_name=pod.name) >= 4096


def test_a_scrape_neither_waits_for_a_hung_card_nor_undoes_a_drain(cluster, new_fake_node):
    node = new_fake_node()
    node.boot("t4:1,gb10:1,a100-40gb:1", mig=True, options=["--poll-interval=1"])

    def measured(page):
        return [page.get("card_measured", card=f"gpu-{n}") for n in range(3)]

    # What a card cannot tell is left out: the memory of a GB10, and the work of an A100 in MIG mode.
    page = scrape_until(node, "every card", lambda page: measured(page) == [1, 1, 1])
    assert page.get("card_memory_used_bytes", card="gpu-1") is None
    assert page.get("card_utilization_ratio", card="gpu-2") is None

    node.sim("fault", "hang", "nvmlDeviceGetUtilizationRates", "--card", "0")
    impatient = cluster.connect("127.0.0.1", int(node.metrics_address.split(":")[1]))
    impatient.request("GET", "/metrics")
    impatient.close()
    began = time.monotonic()
    assert measured(Page(node))[0] == 0
    assert time.monotonic() - began < 10, "NVML's own deadline is 15 s"
    scrape_until(node, "the other cards", lambda page: measured(page) == [0, 1, 1])
    node.sim("fault", "clear")
    scrape_until(node, "the card to answer again", lambda page: measured(page) == [1, 1, 1])

    def annotations():
        return node.get()["metadata"]["annotations"]

    cluster.api.patch("nodes", node.name, {"metadata": {"annotations": {"gpucarve.io/drain": "all"}}})
    wait_for("the drain", lambda: annotations().get("gpucarve.io/drain-state") == "drained: all")
    holds("NVML stays closed", lambda: measured(Page(node)) == [0, 0, 0] and not node.daemon.descendants)
    page = Page(node)
    assert page.get("card_drained", card="gpu-0") == 1
    assert page.get("card_memory_free_bytes", card="gpu-0") == 0
    assert page.get("card_memory_stranded_bytes", card="gpu-0") == 0


def test_each_alert_fires_on_its_cause_and_not_otherwise(tmp_path):
    card = '{node="n",card="gpu-0"}'
    bucket = 'gpucarve_call_duration_seconds_bucket{{node="n",call="prepare",le="{}"}}'.format
    well = {
        'up{job="j",instance="i"}': "1x80",
        'gpucarve_build_info{job="j",instance="i"}': "1x60",
        'gpucarve_driver_up{node="n"}': "1x80",
        'gpucarve_mps_outage{node="n"}': "0x80",
        f"gpucarve_card_healthy{card}": "1x80",
        f"gpucarve_card_measured{card}": "1x80",
        f"gpucarve_card_memory_bytes{card}": "100x80",
        f"gpucarve_card_memory_stranded_bytes{card}": "14x80",
        f"gpucarve_pod_memory_granted_bytes{card}": "10x80",
        f"gpucarve_pod_memory_used_bytes{card}": "10x80",
        'gpucarve_call_errors_total{node="n"}': "5x80",
        'gpucarve_controller_cache_stale_seconds{kind="pods"}': "0x70 5x10",
        'gpucarve_controller_leader{instance="a"}': "0x80",
        'gpucarve_controller_leader{instance="b"}': "1x80",
        bucket("10"): "0+1x80",
        bucket("30"): "0+1x80",
        bucket("+Inf"): "0+1x80",
    }
    causes = {
        "": {},
        "GpucarveDaemonDown": {'up{job="j",instance="i"}': "1x60 0x20"},
        "GpucarveDriverDown": {
            'gpucarve_driver_up{node="n"}': "0x80",
            f"gpucarve_card_healthy{card}": "0x80",
        },
        "GpucarveMPSSupervisorDown": {'gpucarve_mps_outage{node="n"}': "1x80"},
        "GpucarveCardUnhealthy": {f"gpucarve_card_healthy{card}": "0x80"},
        "GpucarveCardNotMeasured": {f"gpucarve_card_measured{card}": "0x80"},
        "GpucarvePreparesFailing": {'gpucarve_call_errors_total{node="n"}': "0+1x80"},
        "GpucarvePreparesSlow": {bucket("10"): "0x80"},
        "GpucarveMemoryStranded": {f"gpucarve_card_memory_stranded_bytes{card}": "50x80"},
        "GpucarveControllerCacheStale": {'gpucarve_controller_cache_stale_seconds{kind="pods"}': "0+60x80"},
        "GpucarveControllerHasNoLeader": {'gpucarve_controller_leader{instance="b"}': "0x80"},
        "GpucarvePodOverItsShare": {f"gpucarve_pod_memory_used_bytes{card}": "20x80"},
    }
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == causes.keys() - {""}

    def case(alert, changes):
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in (well | changes).items()],
            "promql_expr_test": [{"expr": query, "eval_time": "75m", "exp_samples": firing}],
        }

    cases = {"rule_files": [str(ALERTS)], "tests": [case(*cause) for cause in causes.items()]}
    (tmp_path / "cases.yaml").write_text(json.dumps(cases))
    run("promtool", "check", "rules", ALERTS)
    run("promtool", "test", "rules", tmp_path / "cases.yaml")


def test_a_daemon_is_down_for_as_long_as_it_is_and_even_if_it_never_answered(tmp_path):
    pod = 'app_kubernetes_io_name="gpucarve",app_kubernetes_io_component'
    series = {
        'up{job="pods",instance="long"}': "1x5 0x200",
        'gpucarve_build_info{job="pods",instance="long"}': "1x5",
        'up{job="pods",instance="back"}': "1x5 0x100 1x100",
        'gpucarve_build_info{job="pods",instance="back"}': "1x5 _x100 1x100",
        f'up{{job="pods",instance="new",{pod}="node"}}': "0x200",
        f'up{{job="pods",instance="controller",{pod}="controller"}}': "0x200",
        'up{job="monitoring/gpucarve",instance="named"}': "0x200",
        f'up{{job="gpucarve",instance="controller",{pod}="controller"}}': "0x200",
        'up{job="pods",instance="stranger"}': "0x200",
    }
    down = [{"labels": f'{{instance="{name}"}}', "value": 1} for name in ("long", "new", "named")]
    query = 'count by (instance) (ALERTS{alertstate="firing"})'
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "3h", "exp_samples": down}],
    }
    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [case]}))
    run("promtool", "test", "rules", tmp_path / "cases.yaml")
