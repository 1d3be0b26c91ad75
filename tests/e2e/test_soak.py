"""Pods of every kind come and go on the real kubelet, while daemons are killed and NVML fails.

The judge is the simulator, and never the ledger. Each pod fills its piece, so a piece that is granted twice
shows there as two holders, or as a pod that runs out of memory. `make soak` runs 2,000 pods.
"""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from .books import mps_homes, stray_files
from .disturbances import fault
from .hardware import GPU, MEMORY, OUT_OF_MEMORY, is_untouched, machine, policy
from .harness import container, wait_for

# With this gate, a scheduler before 1.36 can panic when a pod joins a claim that is being deallocated.
pytestmark = pytest.mark.gates(DRADeviceBindingConditions=False)

PODS = int(os.environ.get("GPUCARVE_SOAK_PODS", "40"))
SEED = os.environ.get("GPUCARVE_SEED", "1")
AT_ONCE = 12
PODS_PER_MISHAP = 5

GPUS = "h100-80gb:3,l40s:2,t4:1,h100-80gb:1"
TIME_SLICED, REPLICAS, FIXED = 5, 4, 6
POLICY = policy(
    {"match": {"index": [TIME_SLICED]}, "timeSlicing": {"replicas": REPLICAS, "interval": "short"}},
    {"match": {"index": [FIXED]}, "mig": {"3g.40gb": 2}, "mps": {"replicas": 2}},
)
MPS = {"gpucarve.io/isolation": "mps"}
KINDS = [
    ({GPU: 1}, {}),
    ({MEMORY: "10Gi"}, {}),
    ({MEMORY: "20Gi"}, {}),
    ({MEMORY: "40Gi"}, {}),
    ({GPU: 2, MEMORY: "10Gi"}, {}),
    ({"nvidia.com/mig-1g.10gb.me": 1}, {}),
    ({MEMORY: "4Gi"}, MPS),
    ({MEMORY: "12Gi"}, MPS),
    ({"nvidia.com/gpu.shared": 1}, {}),
    ({"nvidia.com/mig-3g.40gb.shared": 1}, {}),
    ({MEMORY: "2Gi"}, {"gpucarve.io/group": "all", "gpucarve.io/product": "L40S"}),
]
# Time-sliced shares promise no memory, so each takes its part. A context takes about 100 MiB.
FILL = f"""
mib=$((GPUCARVE_MEMORY_MIB - 100))
[ "$GPUCARVE_ISOLATION" != time-slicing ] || mib=$((GPUCARVE_MEMORY_MIB / {REPLICAS} - 100))
cuda-probe hold $mib &
probe=$!
# Until the probe handles SIGTERM, which is the bit 0x4000 of SigCgt, that signal would end it with 143.
(until grep -q '^SigCgt:.*[4-7c-f]...$' /proc/$probe/status; do sleep 0.1; done; sleep $0; kill $probe) &
wait $probe
"""
CHANGES = ["SetMigMode", "CreateGpuInstance*", "SetComputeMode"]
FAILING_CALLS = [f"nvmlDevice{name}" for name in CHANGES] + ["nvmlGpuInstance*", "nvmlComputeInstanceDestroy"]


def double_grants(shown):
    for card in shown["cards"]:
        holders = Counter(client["device"] for client in card["clients"] if client["kind"] == "cuda")
        shared = {client["device"] for client in card["clients"] if client["kind"] == "mps-client"}
        for device, count in holders.items():
            if count > (REPLICAS if card["index"] == TIME_SLICED else 1) or device in shared:
                yield card


def footprint(daemon):
    """Private memory in KiB, and descriptors that are not connections to the API server."""
    process = Path(f"/proc/{daemon.pid}")
    status = dict(line.split(":") for line in (process / "status").read_text().splitlines())
    connections = {line.split()[9] for line in (process / "net/tcp").read_text().splitlines()}
    targets = [os.readlink(link) for link in process.glob("fd/*")]
    return int(status["RssAnon"].split()[0]), sum(target[8:-1] not in connections for target in targets)


def resting_footprint(daemon):
    """Publishing takes megabytes, which go back at the next poll. So this is the least over several polls."""
    samples = []
    for _ in range(20):
        with suppress(FileNotFoundError):  # A descriptor has just been closed.
            samples.append(footprint(daemon))
        time.sleep(0.2)
    return tuple(map(min, zip(*samples, strict=True)))


class Soak:
    def __init__(self, node, ns):
        self.node, self.ns = node, ns
        self.rng = random.Random(SEED)
        self.made = self.next_look = 0
        self.mishaps, self.endings = Counter(), Counter()

    def add_pod(self):
        limits, annotations = self.rng.choice(KINDS)
        worker = container(limits, command=["sh", "-c", FILL, f"{self.rng.uniform(0.2, 2):.1f}"])
        self.ns.create(containers=[worker], annotations=annotations, restartPolicy="Never")
        self.made += 1

    def kill_daemon(self):
        self.node.daemon.kill()
        self.node.daemon.start(*self.node.daemon.options)

    def kill_supervisor(self):
        self.node.mps.kill()
        self.node.mps.start()

    def kill_worker(self):
        for pid in self.node.daemon.descendants[:1]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def fail_a_call(self):
        error = self.rng.choice(["UNKNOWN", "IN_USE", "INSUFFICIENT_RESOURCES"])
        fault(self.node, "clear")
        fault(self.node, "error", self.rng.choice(FAILING_CALLS), error, "--times", "2")

    def raise_a_fatal_xid(self):
        fault(self.node, "xid", str(self.rng.randrange(FIXED + 1)), "79")

    def delete_a_pod_by_force(self):
        for pod in self.ns.pods(fieldSelector="status.phase=Running")[:1]:
            self.ns.api.delete("pods", pod.name, gracePeriodSeconds="0")
            self.endings["deleted by force"] += 1

    def reap(self):
        """Gives how many pods are left."""
        pods, unprepared = self.ns.api.all("pods"), self.unprepared_pods()
        for pod in pods:
            name, status = pod["metadata"]["name"], pod["status"]
            if status["phase"] in ("Succeeded", "Failed"):
                ending = status["containerStatuses"][0]["state"]["terminated"]["exitCode"]
                assert ending != OUT_OF_MEMORY, f"{name} did not get its memory: {self.ns.pod(name).log()}"
                self.endings[f"exit {ending}"] += 1
            elif status["phase"] == "Pending" and name in unprepared:
                self.endings["prepare failed"] += 1
            else:
                continue
            self.ns.api.delete("pods", name, gracePeriodSeconds="0")
        return len(pods)

    def unprepared_pods(self):
        """The kubelet would wait a minute to try them again. The server reads every event to find them."""
        if time.monotonic() < self.next_look:
            return set()
        events = self.ns.api.all("events", fieldSelector="reason=FailedPrepareDynamicResources")
        self.next_look = time.monotonic() + 2 + self.made / 200
        return {event["involvedObject"]["name"] for event in events}

    def run(self, pods, mishaps):
        goal, progress, since = self.made + pods, None, 0
        while (left := self.reap()) or self.made < goal:
            assert not list(double_grants(machine(self.node)))
            for _ in range(min(AT_ONCE - left, goal - self.made)):
                self.add_pod()
                if self.rng.randrange(PODS_PER_MISHAP) == 0:
                    mishap = self.rng.choice(mishaps)
                    self.mishaps[mishap.__name__] += 1
                    mishap()
            if progress != (self.made, left):
                progress, since = (self.made, left), time.monotonic()
            assert time.monotonic() - since < 180, "no pod has ended for three minutes"
            time.sleep(0.3)
        fault(self.node, "clear")
        wait_for("nothing to be left", self.is_clean, 120)

    def is_clean(self):
        node, shown = self.node, machine(self.node)
        fixed = shown["cards"].pop(FIXED)
        files = [
            *node.cdi_dir.glob("*"),
            *node.run_dir.glob("grants/*"),
            *stray_files(node),
            *mps_homes(node),
        ]
        idle = not (files or shown["mps_daemons"] or fixed["clients"]) and len(fixed["slices"]) == 2
        return idle and all(map(is_untouched, shown["cards"]))


def test_nothing_is_granted_twice_and_nothing_leaks(node, ns):
    node.boot(GPUS, policy=POLICY, options=["--fault-hold=2", "--poll-interval=1", "--collect-interval=5"])
    soak = Soak(node, ns)
    gentle = [soak.kill_worker, soak.fail_a_call, soak.raise_a_fatal_xid, soak.delete_a_pod_by_force]
    soak.run(PODS // 2, [soak.kill_daemon, soak.kill_supervisor, *gentle])

    # Only processes that live on can show whether they grow.
    soak.run(PODS // 5, gentle)
    before = [resting_footprint(node.daemon), footprint(node.mps)]
    soak.run(PODS - soak.made, gentle)
    after = [resting_footprint(node.daemon), footprint(node.mps)]

    print(f"\n{soak.made} pods: {dict(soak.endings)}\nmishaps: {dict(soak.mishaps)}")
    print(f"KiB and descriptors of the daemon and the supervisor: {before}, then {after}")
    # A pod may lose its device, or fail its prepare, only to a mishap.
    assert set(soak.endings) <= {"exit 0", "exit 1", "exit 4", "deleted by force", "prepare failed"}
    harmed = soak.made - soak.endings["exit 0"]
    assert harmed <= min(2 * soak.mishaps.total(), PODS // 3)
    for (memory_before, fds_before), (memory_after, fds_after) in zip(before, after, strict=True):
        assert fds_after <= fds_before
        assert (
            memory_after <= memory_before + 1024
            or "libasan" in Path(f"/proc/{node.mps.pid}/maps").read_text()
        )
