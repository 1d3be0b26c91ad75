"""The fixtures of the end-to-end tests. docs/development.md introduces them."""

import tempfile
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import pytest

from .api_proxy import ApiProxy
from .evictions import create_priority_classes
from .harness import Cluster, FakeNode, KubeletNode, Namespace, Release
from .mortal_leader import MortalLeader
from .replicas import replicas_with

KUBERNETES_LOGS = ("kubelet", "kube-scheduler")


def cluster_kind(item):
    """Tests of one kind share a cluster."""
    gates = {gate: on for marker in item.iter_markers("gates") for gate, on in marker.kwargs.items()}
    return (item.module.__name__ if item.get_closest_marker("own_cluster") else "", sorted(gates.items()))


def batch_of(item):
    """Tests of one batch run in order, in one of pytest-xdist's workers. Those with none go to any."""
    module, gates = cluster_kind(item)
    if gates and not module:
        return "gates-" + "-".join(gate for gate, _ in gates)[:40]
    return item.module.__name__ if module or "_test" not in item.fixturenames else ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Batches come first: they are long, and after them each worker keeps one cluster to the end."""
    items.sort(key=lambda item: (not batch_of(item), cluster_kind(item)))
    if config.pluginmanager.hasplugin("xdist"):
        for item in filter(batch_of, items):
            item.add_marker(pytest.mark.xdist_group(batch_of(item)))


class Site:
    """A cluster, and gpucarve once a test asks for it."""

    def __init__(self, kind, folder):
        self.kind = kind
        self.cluster = Cluster(folder, dict(kind[1]))

    @cached_property
    def release(self):
        return Release(self.cluster)

    def close(self):
        """The controller is asked to end, since only then can it report a leak."""
        try:
            if "release" in vars(self) and self.release.controller:
                self.release.controller.close()
        finally:
            self.cluster.close()


@pytest.fixture(scope="session")
def site_for():
    """One cluster runs at a time. Its folder has a short path, since sockets are made below it."""
    site = None
    with tempfile.TemporaryDirectory(prefix="gpucarve-") as folder, ExitStack() as running:

        def get(kind):
            nonlocal site
            if not site or site.kind != kind:
                site = None
                running.close()
                site = Site(kind, Path(folder, "cluster"))
                running.callback(site.close)
            return site

        yield get


class Test:
    """What one test has made, to be shown if it fails and undone in the order that works."""

    def __init__(self, site):
        self.site = site
        self.cluster = site.cluster
        self.controller = None
        self.namespaces = []
        self.nodes = []
        self._log_starts = {name: len(self.cluster.log(name)) for name in KUBERNETES_LOGS}

    def use_gpucarve(self):
        release = self.site.release
        if release.controller and not self.controller:
            self.controller = release.controller
            self.controller.clear_log()
            if not self.controller.running:
                self.controller.start()
        return release

    def logs(self):
        daemons = [self.controller, *(daemon for node in self.nodes for daemon in (node.daemon, node.mps))]
        yield from ((daemon.name, daemon.log()) for daemon in daemons if daemon)
        if "release" not in vars(self.site):
            yield from self._chart_logs()
        yield from ((f"events in {namespace.name}", namespace.describe()) for namespace in self.namespaces)
        for name, start in self._log_starts.items():
            lines = self.cluster.log(name)[start:].splitlines()
            yield f"{name} errors", "\n".join([line for line in lines if line.startswith("E")][-15:])

    def _chart_logs(self):
        """Of a chart that the test has installed by itself."""
        for pod in self.cluster.api.within("gpucarve").all("pods"):
            name = pod["metadata"]["name"]
            yield (
                name,
                self.cluster.kubectl("logs", "--namespace=gpucarve", "--tail=40", name, check=False).stdout,
            )

    def close(self):
        """Pods go first: the kubelet lets go of one only once the node daemon has unprepared its claims."""
        self.cluster.start_all()
        with ExitStack() as undo:
            undo.callback(self._reset_controller)
            for node in self.nodes:
                undo.callback(node.close)
            for namespace in self.namespaces:
                undo.callback(namespace.empty)
            for node in self.nodes:
                if any(namespace.pods() for namespace in self.namespaces):
                    node.revive()

    def _reset_controller(self):
        if self.controller and (self.controller.options or not self.controller.running):
            self.controller.close()


@pytest.fixture
def _test(request, site_for):
    test = request.node.e2e = Test(site_for(cluster_kind(request.node)))
    yield test
    try:
        test.close()
    except BaseException:
        test.site.kind = None  # The next test gets a new cluster, and not this one's remains.
        raise


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when != "teardown" and hasattr(item, "e2e"):
        item.e2e.cluster.start_all()
        report.sections += [(title, text[-20000:]) for title, text in item.e2e.logs() if text]


@pytest.fixture
def cluster(_test):
    return _test.cluster


@pytest.fixture
def release(_test):
    return _test.use_gpucarve()


@pytest.fixture
def controller(release):
    return release.controller


@pytest.fixture
def leader(cluster, release, tmp_path):
    with closing(ApiProxy(cluster)) as proxy, replicas_with(release, tmp_path, "placeholders=on") as replicas:
        yield MortalLeader(release, replicas, proxy, tmp_path)


@pytest.fixture
def placement_off(controller):
    """Pods then share claim templates, and the scheduler makes every choice."""
    controller.stop()
    controller.start("--placement=off")


@pytest.fixture
def node(_test, release):
    """The real node, with no driver until `node.boot()`."""
    _test.nodes.append(KubeletNode(release))
    return _test.nodes[-1]


@pytest.fixture
def new_fake_node(_test, release):
    def make():
        _test.nodes.append(FakeNode(release))
        return _test.nodes[-1]

    return make


@pytest.fixture
def boot_node(cluster, new_fake_node):
    """Starts a fake node with those cards. Pods can have the priority classes low, mid and high."""
    create_priority_classes(cluster)

    def boot(gpus, **settings):
        node = new_fake_node()
        node.boot(gpus, **settings)
        return node

    return boot


@pytest.fixture
def new_namespace(_test):
    def make():
        _test.namespaces.append(Namespace(_test.cluster))
        return _test.namespaces[-1]

    return make


@pytest.fixture
def ns(new_namespace):
    return new_namespace()
