"""The node daemon and the controller against an API server that is away, slow or unwilling."""

import base64
import json
import ssl
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from itertools import pairwise

import pytest
import yaml

from .api_proxy import STALL, ApiProxy, unverified
from .harness import BUILD, Daemon, run, wait_for
from .harness.node import NO_RULES, process_commands
from .harness.release import rewrites_pods, scrape

SMALL = {"nvidia.com/gpu_memory": "10Gi"}
SERVICE_ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"
WATCHED = (("node", "resourceslices"), ("controller", "deviceclasses"))
CLAIM = ("node", "resourceclaims")


def controller_command(cluster, controller):
    """For one that the test runs in place of the chart's."""
    controller.stop()
    options = ("--namespace=gpucarve", "--listen=127.0.0.1:9443", "--url=https://127.0.0.1:9443")
    return cluster.on_node(BUILD / "gpucarve", "controller", *options)


def is_ready(cluster, port, tls=None):
    with suppress(ssl.SSLError), closing(cluster.connect("127.0.0.1", port, tls)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def controller_is_ready(cluster):
    return is_ready(cluster, 9443, unverified()) and rewrites_pods(cluster)


class Proxied:
    """Both daemons, each with a service account mounted as in a pod, and the proxy for their API server."""

    def __init__(self, release, node, proxy):
        self.cluster, self.node, self.proxy = release.cluster, node, proxy
        node.install_driver("h100-80gb:8")
        node.write_policy(NO_RULES)
        words = [
            w for w in process_commands(release, node.name, 9444)["node"] if "--kubeconfig" not in str(w)
        ]
        node.daemon = self._daemon("node", words, lambda: is_ready(self.cluster, 9444))
        words = controller_command(self.cluster, release.controller)
        self.controller = self._daemon("controller", words, lambda: controller_is_ready(self.cluster))
        self.daemons = (self.controller, node.daemon)

    def _daemon(self, component, words, ready):
        account = self.node.folder / f"{component}-account"
        account.mkdir()
        (account / "ca.crt").write_text((self.cluster.folder / "pki/ca.crt").read_text())
        self.rotate_token(component)
        mount = f'mkdir -p {SERVICE_ACCOUNT} && mount --bind "$0" {SERVICE_ACCOUNT} && exec "$@"'
        address = ("KUBERNETES_SERVICE_HOST=127.0.0.1", f"KUBERNETES_SERVICE_PORT={self.proxy.port}")
        command = self.cluster.on_node("unshare", "--mount", "sh", "-c", mount, account, "env", "KUBECONFIG=")
        command += [*address, *words[words.index(BUILD / "gpucarve") :]]
        return Daemon(component, command, self.node.folder / f"proxied-{component}.log", ready)

    def rotate_token(self, component):
        token = self.cluster.token(
            "gpucarve", f"gpucarve-{component}", self.node.name * (component == "node")
        )
        self.node.write_file(f"{component}-account/token", token)
        return token

    def start(self):
        for daemon in self.daemons:
            daemon.start(wait=False)
        for daemon in self.daemons:
            daemon.wait_ready()

    def wait_watching(self):
        for topic in WATCHED:
            wait_for(
                f"a watch of {topic}", lambda t=topic: self.proxy.seen(verb="watch", topic=t, status=200)
            )


@pytest.fixture
def proxy(cluster):
    with closing(ApiProxy(cluster)) as proxy:
        yield proxy


@pytest.fixture
def proxied(release, node, ns, proxy):
    proxied = Proxied(release, node, proxy)
    with closing(proxied.controller):
        yield proxied
        print(proxied.controller.log())
        proxy.rule = lambda request: None
        ns.empty()


def delete_kept_objects(cluster, node):
    """One of the node daemon's and one of the controller's. Returns a function that waits for both."""
    names = {"resourceslices": node.resource_slices()[-1]["metadata"]["name"], "deviceclasses": "gpucarve"}
    for resource, name in names.items():
        cluster.api.delete(resource, name)
    return lambda: wait_for("both to be put back", lambda: all(cluster.api.find(*o) for o in names.items()))


def test_pods_run_on_while_it_is_down_and_daemons_that_start_meanwhile_wait_for_it(
    cluster, controller, node, ns
):
    node.boot("h100-80gb:2")
    uuid = ns.run(SMALL).env()["GPUCARVE_DEVICES"]

    cluster.stop("kube-apiserver")
    controller.wait_log("trying again")
    node.daemon.stop()
    node.daemon.clear_log()
    node.daemon.start(wait=False)
    node.daemon.wait_log("cannot reach https://.*trying again")
    assert node.http_get("/healthz")[0] == 200
    assert uuid in node.smi("-L").stdout
    cluster.start("kube-apiserver")

    node.daemon.wait_ready()
    delete_kept_objects(cluster, node)()
    assert uuid in node.smi("-L").stdout
    assert ns.run(SMALL).env()["GPUCARVE_DEVICES"] != uuid


def test_retries_back_off_with_jitter(cluster, node, proxied, proxy):
    proxy.rule = lambda request: 503
    for daemon in proxied.daemons:
        daemon.start(wait=False)

    def five_tries_of_each():
        times = defaultdict(list)
        for request in proxy.seen(verb="list"):
            times[request.token, request.path, str(request.query)].append(request.time)
        done = [each[:5] for each in times.values() if len(each) >= 5]
        return len(times) >= 6 and len(done) == len(times) and done

    # Each wait as a part of 0.2 s, doubled for each failure before it.
    tries = wait_for("five tries of each list", five_tries_of_each)
    parts = [(b - a) / (0.2 * 2**i) for times in tries for i, (a, b) in enumerate(pairwise(times))]
    assert 0.4 < min(parts) < 0.9
    assert node.daemon.log().count("/api/v1/nodes: refused by the test (HTTP 503)") == 1

    proxy.rule = lambda request: None
    for daemon in proxied.daemons:
        daemon.wait_ready()


def test_throttled_calls_wait_as_long_as_they_are_told_and_then_succeed(ns, proxied, proxy):
    def identity(request):
        return request.token, request.verb, request.path

    proxy.rule = lambda request: None if identity(request) in map(identity, proxy.requests) else 429
    proxied.start()
    assert "MIG-" in ns.run(SMALL).env()["GPUCARVE_DEVICES"]

    for topic in WATCHED:
        refused, granted, *_ = proxy.seen(verb="list", topic=topic)
        assert (refused.status, granted.status) == (429, 200)
        assert granted.time - refused.time >= 1
    assert proxy.seen(topic=CLAIM, status=429)
    assert not any("HTTP 429" in daemon.log() for daemon in proxied.daemons)


def test_a_call_that_gets_no_answer_holds_up_no_other_and_is_made_again(cluster, node, ns, proxied, proxy):
    stalled = []

    def stall_once(request):
        is_target = request.topic == CLAIM or (request.topic in WATCHED and request.verb == "watch")
        if is_target and request.topic not in stalled:
            stalled.append(request.topic)
            return STALL
        return None

    proxy.rule = stall_once
    proxied.start()
    unlucky = ns.create(SMALL)
    wait_for("its prepare to stall", lambda: len(stalled) == 3)
    ns.run(SMALL)
    first = proxy.seen(topic=CLAIM)[0]
    assert proxy.seen(path=first.path) == [first], "the second pod started while that call was open"

    cluster.api.delete("deviceclasses", "gpu.nvidia.com")
    wait_for("the class to be put back", lambda: cluster.api.find("deviceclasses", "gpu.nvidia.com"))
    unlucky.wait_running()
    delete_kept_objects(cluster, node)()
    for daemon in proxied.daemons:
        assert "gave no answer within 15 s; trying again" in daemon.log()


def test_a_pod_whose_template_cannot_be_made_gets_the_cause_and_is_woken_afterwards(ns, proxied, proxy):
    proxied.controller.start("--placement=off")
    proxied.node.daemon.start()
    proxy.rule = lambda request: 503 if request.path.endswith(f"{ns.name}/resourceclaimtemplates") else None
    pod = ns.create(SMALL)
    wait_for("the event", lambda: any("refused by the test (HTTP 503)" in e["message"] for e in pod.events()))

    # Without the claim controller, the pod still lacks its claim when the template is there.
    proxied.cluster.stop("kube-controller-manager")
    proxy.rule = lambda request: None
    wait_for(
        "the pod to be woken", lambda: "controller.gpucarve.io/woken" in pod.get()["metadata"]["annotations"]
    )
    proxied.cluster.start("kube-controller-manager")
    pod.wait_running()


def test_a_stale_cache_deletes_nothing_and_shows_in_readiness_and_metrics(cluster, ns, proxied, proxy):
    def is_pod_cache(request):
        return request.path == "/api/v1/pods" and "fieldSelector" not in request.query

    def stale_seconds(kind):
        return scrape(cluster, "127.0.0.1", 9445)[f'cache_stale_seconds{{kind="{kind}"}}']

    proxied.controller.start("--keep-unused=2s", "--placement=off", "--metrics-listen=127.0.0.1:9445")
    old = ns.create(SMALL)
    (template,) = wait_for("the template", lambda: ns.api.all("resourceclaimtemplates"))

    def template_stays():
        return ns.api.all("resourceclaimtemplates") == [template]

    # A watch that has fallen behind shows the old pod go, and not the new one come.
    proxy.hide = b"unseen"
    new = ns.create(SMALL, name="unseen")
    old.delete()
    live_reads = f"/api/v1/namespaces/{ns.name}/pods"
    wait_for("two attempts to delete it", lambda: len(proxy.seen(path=live_reads, status=200)) >= 2)
    assert template_stays()

    proxy.rule = lambda request: 503 if is_pod_cache(request) else None
    proxy.cut_watches()
    wait_for("the controller not to be ready", lambda: not is_ready(cluster, 9443, unverified()))
    assert stale_seconds("pods") >= 10
    assert stale_seconds("nodes") == 0
    new.delete()

    # No other replica can take over, so it does not keep the API server from admitting pods for long.
    wait_for("it to be ready again", lambda: controller_is_ready(cluster))
    assert stale_seconds("pods") >= 40
    assert scrape(cluster, "127.0.0.1", 9445)["leader"] == 0
    assert template_stays()

    proxy.rule = lambda request: None
    wait_for("the template to go", lambda: not ns.api.all("resourceclaimtemplates"))


def test_after_an_expired_watch_a_list_of_many_pages_shows_what_was_missed(cluster, node, proxied, proxy):
    proxied.start()
    # A daemon whose watch is cut before it has shown the daemon's first writes makes those again.
    for daemon in proxied.daemons:
        daemon.stop()
    proxy.requests = []
    proxied.start()
    proxied.wait_watching()
    proxy.rule = lambda request: 429 if request.verb == "watch" else None
    proxy.cut_watches()
    for topic in WATCHED:
        wait_for("the watch to be lost", lambda t=topic: proxy.seen(topic=t, status=429))
    wait_until_back = delete_kept_objects(cluster, node)
    cluster.restart("kube-apiserver")  # It forgets the changes that a watch could have caught up with.

    def page(request):
        if request.verb == "list" and request.topic in WATCHED:
            request.query["limit"] = "1"
        return (
            410 if "continue" in request.query and not proxy.seen(topic=request.topic, status=410) else None
        )

    with proxy.lock:
        proxy.rule, proxy.requests = page, []
    wait_until_back()

    for topic in WATCHED:
        assert any(b"too old resource version" in r.answer_start for r in proxy.seen(topic=topic))
        pages = [(r.status, "continue" in r.query) for r in proxy.seen(verb="list", topic=topic)]
        assert pages[:4] == [(200, False), (410, True), (200, False), (200, True)]
        assert len(proxy.seen(verb="post", topic=topic)) == 1, "only the deleted one is made"


def test_a_rotated_service_account_token_is_used_at_once(ns, proxied, proxy):
    proxied.start()
    proxied.wait_watching()
    old = {request.token for request in proxy.requests}
    assert len(old) == 2

    def expire(request):
        if request.token in old:
            request.token = "expired"

    proxy.rule = expire
    proxy.cut_watches()
    for daemon in proxied.daemons:
        daemon.wait_log(r"Unauthorized \(HTTP 401\)")
    new = {proxied.rotate_token("node"), proxied.rotate_token("controller")}

    ns.run(SMALL)
    wait_for("both to write with them", lambda: {request.token for request in proxy.seen(status=201)} >= new)


def test_a_kubeconfig_gives_a_token_a_certificate_or_a_plugin_and_the_server_is_verified(
    cluster, controller, new_fake_node
):
    node = new_fake_node()
    node.install_driver("l4:1")
    node.write_policy(NO_RULES)
    command = controller_command(cluster, controller)
    own = Daemon("controller", command, node.folder / "controller.log", lambda: controller_is_ready(cluster))

    def start_both(running, original, user=None, **settings):
        config = yaml.safe_load(original.read_text())
        config["clusters"][0]["cluster"].update(settings)
        config["users"][0]["user"] = user or config["users"][0]["user"]
        option = f"--kubeconfig={node.write_file('kubeconfig', yaml.safe_dump(config))}"
        for daemon in (own, node.daemon):
            daemon.clear_log()
            running.enter_context(closing(daemon)).start(option, wait=False)
        return own, node.daemon

    new_key = (
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        node.folder / "key",
    )
    stranger = run("openssl", "req", "-x509", "-subj", "/CN=another-cluster", *new_key).stdout
    for settings, reason in [
        ({"certificate-authority-data": base64.b64encode(stranger.encode()).decode()}, "local issuer"),
        ({"tls-server-name": "another.invalid"}, "hostname mismatch"),
        ({"server": "https://127.0.0.2:6443"}, "IP address mismatch"),
    ]:
        with ExitStack() as running:
            for daemon in start_both(running, cluster.kubeconfig, **settings):
                daemon.wait_log(f"the certificate of https://.* is not to be trusted: .*{reason}")
    assert not node.resource_slices()

    credential = json.dumps({"kind": "ExecCredential", "status": {"token": cluster.api.token}})
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": [credential]}
    for original, user, settings in [
        (cluster.kubeconfig, None, {"server": "https://localhost:6443"}),
        (cluster.certificate_kubeconfig, None, {}),
        (cluster.kubeconfig, {"exec": plugin}, {}),
    ]:
        with ExitStack() as running:
            cluster.api.delete("deviceclasses", "gpucarve")
            start_both(running, original, user, **settings)
            own.wait_ready()
            assert cluster.api.find("deviceclasses", "gpucarve")
            wait_for("the node's labels", lambda: "nvidia.com/gpu.product" in node.labels())
        node.set_labels({"nvidia.com/gpu.product": None})
