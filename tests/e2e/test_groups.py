"""Groups: pods that use one piece together."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from .harness import ApiError, pod_template, wait_for
from .replicas import webhook_missing

# With this gate, a scheduler before 1.36 can panic when a pod joins a claim that is being deallocated.
pytestmark = pytest.mark.gates(DRADeviceBindingConditions=False)

MEMORY = "nvidia.com/gpu_memory"
CLAIM = "gpucarve-group-team"


def group(total="", name="team"):
    return {"gpucarve.io/group": name} | ({"gpucarve.io/group-memory": total} if total else {})


def terms(ns):
    claim = ns.api.find("resourceclaims", CLAIM)
    return claim and claim["metadata"]["annotations"]["gpucarve.io/terms"]


def is_gated(pod):
    return "schedulingGates" in pod.get()["spec"]


def can_allocate(pod, mib):
    return pod.exec("cuda-probe", "alloc", str(mib), check=False).returncode == 0


def deployment(memory, annotations, version):
    template = pod_template(
        {MEMORY: memory}, annotations=annotations, labels={"app": "a", "version": version}
    )
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}


def test_a_large_and_a_small_pod_share_each_card_whichever_comes_first(node, ns):
    node.boot("l40s:2")
    a = ns.create({MEMORY: "30Gi"}, annotations=group(name="one"))
    d = ns.create({MEMORY: "2Gi"}, annotations=group(name="two"))
    a.wait_running()
    d.wait_running()
    b = ns.create({MEMORY: "4Gi"}, annotations=group(name="one"))
    c = ns.create({MEMORY: "40Gi"}, annotations=group(name="two"))
    env = {pod: pod.wait_running().env() for pod in (a, b, c, d)}

    cards = [env[pod]["GPUCARVE_DEVICES"] for pod in (a, b, c, d)]
    assert cards[0] == cards[1] != cards[2] == cards[3]
    for pod, gib in ((a, 30), (b, 4), (c, 40), (d, 2)):
        assert env[pod]["GPUCARVE_ISOLATION"] == "mps"
        assert env[pod]["GPUCARVE_MEMORY_MIB"] == str(gib * 1024)
        assert can_allocate(pod, gib * 1024 - 1024)
        assert not can_allocate(pod, gib * 1024 + 1)

    outsider = ns.create({"nvidia.com/gpu": 1})
    a.delete()
    outsider.wait_unschedulable()
    assert can_allocate(b, 1024)
    b.delete()
    assert outsider.wait_running().env()["GPUCARVE_DEVICES"] == cards[0]


def test_a_group_keeps_its_slice_through_a_rolling_update_and_leaves_nothing(controller, node, ns):
    controller.stop()
    controller.start("--keep-unused=1s")
    node.boot("h100-80gb:1")

    def member(version):
        (pod,) = wait_for("the pod", lambda: ns.pods(labelSelector=f"version={version}"))
        return pod.wait_running()

    ns.apply(deployment("24Gi", group("30Gi"), "1"))
    sizeless = ns.create(annotations=group("30Gi"))
    old = member("1")
    device = old.env()["GPUCARVE_DEVICES"]
    assert device.startswith("MIG-")
    assert sizeless.wait_running().env()["GPUCARVE_DEVICES"] == device
    assert can_allocate(sizeless, 29 * 1024)
    sizeless.delete()

    ns.apply(deployment("8Gi", group("30Gi"), "2"))
    new = member("2")
    old.wait_gone()
    assert new.env()["GPUCARVE_DEVICES"] == device
    assert can_allocate(new, 7 * 1024)
    assert not can_allocate(new, 9 * 1024)

    ns.api.delete("deployments", "a")
    wait_for("the claim to go", lambda: not ns.api.all("resourceclaims"))
    assert "MIG" not in node.smi("-L").stdout


def test_a_member_that_comes_while_the_claim_is_being_deleted_starts_on_the_next(node, ns):
    node.boot("l40s:1")
    first = ns.run(annotations=group())
    ns.api.delete("resourceclaims", CLAIM)

    second = ns.create(annotations=group())
    with pytest.raises(ApiError, match="but it has a whole card"):
        ns.create(annotations=group("10Gi"))
    first.delete()

    assert can_allocate(second.wait_running(), 1024)


@pytest.mark.usefixtures("controller")
def test_members_must_agree_on_the_total_while_there_are_any(ns, new_namespace):
    first = ns.create(annotations=group("30Gi"))
    ns.create(annotations=group("30720Mi")).delete()
    new_namespace().create(annotations=group("20Gi"))
    wait_for("the claim", lambda: not is_gated(first))

    for annotations, wanted in [
        (group("20Gi"), "20Gi"),
        (group(), "a whole card"),
        (group("30Gi") | {"gpucarve.io/product": "L4"}, '30Gi with product "L4"'),
    ]:
        for query in ({}, {"dryRun": "All"}):
            with pytest.raises(ApiError, match=f"to have {wanted}, but it has 30Gi, and pod {first.name}"):
                ns.api.create("pods", ns.manifest(annotations=annotations), **query)
    update = deployment("1Gi", group("20Gi"), "1")
    update["spec"]["replicas"] = 0
    assert "has 30Gi, so pods that want 20Gi are refused" in ns.apply(update).stderr

    # The old claim is still there, and the new member must not be scheduled on it.
    first.delete()
    second = ns.create(annotations=group("20Gi"))
    wait_for("the gate to be lifted", lambda: not is_gated(second))
    assert terms(ns) == "20Gi"


@pytest.mark.usefixtures("controller")
def test_of_pods_that_disagree_and_arrive_together_one_side_goes_on(ns):
    def create(total):
        with suppress(ApiError):
            return total, ns.create(annotations=group(total))
        return total, None

    with ThreadPoolExecutor(8) as pool:
        pods = [(total, pod) for total, pod in pool.map(create, ["10Gi", "20Gi"] * 4) if pod]
    wait_for(
        "one side", lambda: all(is_gated(pod) == (total != terms(ns)) for total, pod in pods) and terms(ns)
    )


def test_a_member_that_was_admitted_with_other_terms_waits_for_the_others_to_leave(
    release, new_fake_node, ns
):
    """Both are admitted before either is stored. The webhook is then away, so it cannot look again."""
    new_fake_node().boot("h100-80gb:1")
    admitted = [
        ns.api.create("pods", ns.manifest(annotations=group(total)), dryRun="All")
        for total in ("10Gi", "20Gi")
    ]
    with webhook_missing(release):
        first, second = (ns.pod(ns.api.create("pods", pod)["metadata"]["name"]) for pod in admitted)

    first.wait_scheduled()
    (event,) = wait_for("the event", second.events)
    assert event["reason"] == "GroupConflict"
    assert f"to have 20Gi, but it has 10Gi, and pod {first.name} is a member" in event["message"]
    assert is_gated(second)

    ns.api.delete("pods", first.name, gracePeriodSeconds="0")
    second.wait_scheduled()
    assert terms(ns) == "20Gi"
    assert "20gb" in second.offers()[0]


@pytest.mark.usefixtures("controller")
def test_members_hold_their_terms_when_the_claim_is_lost(ns):
    ns.create(annotations=group("30Gi"))
    wait_for("the claim", lambda: terms(ns))
    ns.api.delete("resourceclaims", CLAIM)

    with pytest.raises(ApiError, match="but it has 30Gi"):
        ns.create(annotations=group("20Gi"))
    assert wait_for("the claim to come back", lambda: terms(ns)) == "30Gi"
