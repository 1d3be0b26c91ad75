"""A node heals from what an admin or a cleaner does to its files, and repairs what the kubelet got wrong."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from .api_proxy import ApiProxy
from .books import grants, specs, wait_books
from .hardware import MEMORY, cards, delete_all, layouts, run_worker, slice_uuids
from .harness import holds, wait_for
from .kubelet import Kubelet

RUNNING = {"containerID": "containerd://1", "state": {"running": {}}}
CREATING = {"state": {"waiting": {"reason": "ContainerCreating"}}}
STUCK = {"state": {"waiting": {"reason": "CreateContainerError"}}}
OURS, THEIRS = "gpu-0-mig-3g40gb-9-4", "gpu-0-mig-2g20gb-14-0"


def add_pod(node, ns, claim, status, reserve=True):
    """A pod on a fake node that names the claim, with the status that a kubelet would have reported."""
    references = [{"name": "gpu", "resourceClaimName": claim.name}]
    pod = ns.create(nodeName=node.name, resourceClaims=references, terminationGracePeriodSeconds=0)
    if reserve:
        user = {"resource": "pods", "name": pod.name, "uid": pod.get()["metadata"]["uid"]}
        ns.api.patch("resourceclaims", f"{claim.name}/status", {"status": {"reservedFor": [user]}})
    container = {"name": "main", "image": "any", "imageID": "", "ready": False, "restartCount": 0} | status
    ns.api.patch("pods", f"{pod.name}/status", {"status": {"containerStatuses": [container]}})
    return pod


def remove_files(*folders):
    for folder in folders:
        for file in folder.glob("*.json"):
            file.unlink()


def test_slices_and_mps_go_with_their_pods_after_the_ledger_and_the_specs_are_removed(node, ns):
    node.install_driver("h100-80gb:1,l4:1", mig=True)
    node.smi("mig", "-i", "0", "-cgi", "2g.20gb:0", "-C")
    node.start()
    pods = [
        run_worker(ns, {"nvidia.com/mig-3g.40gb": 1}),
        run_worker(ns, {"nvidia.com/mig-2g.20gb": 1}),
        run_worker(ns, {MEMORY: "4Gi"}, annotations={"gpucarve.io/isolation": "mps"}),
    ]
    hardware, ledger = cards(node), grants(node)

    for folders in (["grants"], ["grants", "cards"]):
        node.daemon.stop()
        remove_files(node.cdi_dir, *(node.run_dir / name for name in folders))
        node.daemon.start()
        wait_for("the rebuild", lambda: grants(node) == ledger and set(specs(node)) == set(ledger))
        assert cards(node) == hardware

    assert [pod.phase for pod in pods] == ["Running"] * 3
    delete_all(*pods)
    wait_books(node, [], {(hardware[0]["uuid"], "2g.20gb", 0)})


@pytest.mark.parametrize("evidence", ["state dir", "ResourceSlices", "none"])
def test_without_the_run_dir_a_slice_is_destroyed_only_on_evidence_that_gpucarve_made_it(
    cluster, new_fake_node, ns, evidence
):
    node = new_fake_node()
    node.install_driver("h100-80gb:1", mig=True)
    node.smi("mig", "-i", "0", "-cgi", "2g.20gb:0", "-C")
    node.start()
    kubelet = Kubelet(node, ns)
    claims = [kubelet.allocate(offer) for offer in (OURS, THEIRS)]
    assert {kubelet.prepare(claim) for claim in claims} == {""}
    pulling = add_pod(node, ns, claims[0], CREATING)
    sandbox = {"type": "PodReadyToStartContainers", "status": "True"}
    ns.api.patch("pods", f"{pulling.name}/status", {"status": {"conditions": [sandbox]}})
    add_pod(node, ns, claims[1], RUNNING)
    add_pod(node, ns, kubelet.allocate("gpu-0-mig-1g10gb-19-2"), {"state": {"waiting": {}}})

    node.daemon.stop()
    remove_files(node.cdi_dir, node.run_dir / "grants", node.run_dir / "cards")
    if evidence != "state dir":
        remove_files(node.state_dir)
    if evidence != "ResourceSlices":
        cluster.api.delete("resourceslices", fieldSelector=f"spec.nodeName={node.name}")
    node.daemon.start()
    wait_for("the grants of the pods that started", lambda: set(grants(node)) == {c.uid for c in claims}, 10)

    kubelet = Kubelet(node, ns)
    assert {kubelet.unprepare(claim) for claim in claims} == {""}
    assert layouts(node) == [["2g.20gb", "3g.40gb"] if evidence == "none" else ["2g.20gb"]]


def test_folders_that_are_removed_under_a_live_daemon_come_back_with_their_files(new_fake_node, ns):
    node = new_fake_node()
    node.boot("h100-80gb:1,l4:1", options=["--poll-interval=1"])
    kubelet = Kubelet(node, ns)
    claims = []

    def files():
        return {file for top in (node.run_dir, node.state_dir, node.cdi_dir) for file in top.rglob("*.json")}

    folders = [node.run_dir / "grants", node.run_dir / "cards", node.run_dir, node.state_dir, node.cdi_dir]
    for start, folder in enumerate(folders):
        before = files()
        folder.rename(node.folder / f"removed-{start}")
        claims.append(kubelet.allocate(f"gpu-0-mig-1g10gb-19-{start}"))
        assert kubelet.prepare(claims[-1]) == ""
        wait_for(f"the files of {folder.name}", lambda before=before: files() > before)

    claims.append(kubelet.allocate("gpu-1-mps-2of8-0"))
    assert kubelet.prepare(claims[-1]) == ""
    uuids = slice_uuids(node)
    node.daemon.restart()
    wait_books(node, claims)
    assert slice_uuids(node) == uuids


def test_a_daemon_whose_mounted_folder_is_removed_on_the_host_exits_to_get_a_new_mount(
    cluster, new_fake_node
):
    node = new_fake_node()
    on_host = node.folder / "on-host"
    for folder in (on_host, node.state_dir):
        folder.mkdir()
    cluster.run("mount", "--bind", on_host, node.state_dir)
    node.boot("l4:1", options=["--poll-interval=1"])

    shutil.rmtree(on_host)
    wait_for("the daemon to exit", lambda: not node.daemon.running, 10)
    assert node.daemon.wait_exit() == 1
    assert f"{node.state_dir} was removed on the host" in node.daemon.log()
    cluster.run("umount", node.state_dir)


@pytest.fixture
def proxy(cluster):
    with closing(ApiProxy(cluster)) as proxy:
        yield proxy


def through(proxy, cluster, node):
    """The option that has the node's daemon reach the API server through the proxy."""
    direct = (cluster.folder / f"kubeconfig-{node.name}").read_text()
    return f"--kubeconfig={node.write_file('proxied', direct.replace(':6443', f':{proxy.port}'))}"


def test_only_a_reserved_claim_of_ours_is_prepared_again_for_a_stuck_pod(cluster, new_fake_node, ns):
    node = new_fake_node()
    cluster.stop("kube-controller-manager")  # It would reserve each claim for its pod.
    node.boot("l4:3", options=["--collect-interval=1"])
    kubelet = Kubelet(node, ns)
    other, unused, lost = (
        kubelet.allocate("nic-0", driver="example.com"),
        *map(kubelet.allocate, ("gpu-0", "gpu-1")),
    )
    add_pod(node, ns, other, STUCK)
    add_pod(node, ns, unused, STUCK, reserve=False)
    add_pod(node, ns, lost, STUCK)

    wait_for("the claim to be prepared again", lambda: lost.uid in grants(node))
    holds("no other is", lambda: set(grants(node)) == {lost.uid})
    assert re.search(r'call_errors_total{.*call="prepare"} 0\n', node.http_get("/metrics")[1])


def test_a_stuck_pod_whose_claim_is_prepared_does_not_keep_the_node_listing_pods(
    cluster, proxy, new_fake_node, ns
):
    node = new_fake_node()
    node.boot("l4:1")
    claim = Kubelet(node, ns).allocate("gpu-0")
    assert Kubelet(node, ns).prepare(claim) == ""
    add_pod(node, ns, claim, STUCK)
    node.daemon.stop()
    node.daemon.start("--collect-interval=1", "--stuck-pod-watch=1", through(proxy, cluster, node))

    def rounds_since_the_last_list():
        """The garbage collector reads the claim once in each round."""
        paths = [request.path for request in proxy.requests]
        return "/api/v1/pods" in paths and paths[::-1].index("/api/v1/pods") >= 4

    wait_for("the lists to end", rounds_since_the_last_list, 20)
    assert len(proxy.seen(path="/api/v1/pods")) <= 3
    node.daemon.stop()


def test_a_claim_is_prepared_again_after_an_image_pull_that_outlasts_the_watch(
    cluster, proxy, new_fake_node, ns
):
    node = new_fake_node()
    node.boot("l4:1")
    node.daemon.stop()
    claim = Kubelet(node, ns).allocate("gpu-0")
    pod = add_pod(node, ns, claim, CREATING)
    node.daemon.start("--collect-interval=1", "--stuck-pod-watch=2", through(proxy, cluster, node))

    wait_for("more lists than one watch makes", lambda: len(proxy.seen(path="/api/v1/pods")) > 4)
    assert not grants(node)
    ns.api.patch("pods", f"{pod.name}/status", {"status": {"containerStatuses": [pod.status() | STUCK]}})
    wait_for("the claim to be prepared again", lambda: claim.uid in grants(node))
    node.daemon.stop()


def test_an_unprepare_cancels_a_waiting_prepare_without_blaming_the_card(cluster, proxy, new_fake_node, ns):
    node = new_fake_node()
    node.boot("l4:1")
    claim = Kubelet(node, ns).allocate("gpu-0")
    assert Kubelet(node, ns).prepare(claim) == ""
    node.daemon.stop()
    proxy.rule = lambda request: 503
    node.daemon.start(through(proxy, cluster, node), wait=False)
    node.daemon.wait_looping()

    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(Kubelet(node, ns).prepare, claim)
        holds("the prepare waits for the daemon to start", lambda: not answer.done())
        assert Kubelet(node, ns).unprepare(claim) == ""
        assert answer.result() == "it was unprepared meanwhile"
    node.daemon.stop()
