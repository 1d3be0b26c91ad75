"""A tenth of "Beware of Fragmentation", through the real webhook, planner, node daemons and scheduler."""

from e2e.harness import container

from .lib import trace
from .lib.pods import Pods
from .lib.report import Report
from .lib.site import new_site


def play(
    cluster: list[trace.Node], arrivals: list[trace.Pod], *, plan_all: bool, options: tuple[str, ...] = ()
) -> float:
    """Every card is a simulated T4. With `plan_all`, the pods without a GPU ask for the planner too."""
    with new_site() as site:
        site.restart_controller(*options)
        nodes = [site.new_fake_node(f"{node.cpu_milli}m", f"{node.memory_mib}Mi") for node in cluster]
        site.boot_nodes(nodes, [f"t4:{node.gpu}" for node in cluster])
        pods, placed = Pods(site), []
        for pod in arrivals:
            requests = {"cpu": f"{pod.cpu_milli}m", "memory": f"{pod.memory_mib}Mi"}
            limits = {"nvidia.com/gpu": pod.num_gpu} if pod.num_gpu else {}
            annotations = {"gpucarve.io/placement": "pack"} if plan_all and not pod.num_gpu else {}
            if 0 < pod.gpu_milli < trace.CARD:
                annotations["gpucarve.io/fraction"] = f"{pod.gpu_milli}/{trace.CARD}"
            containers = [container(resources={"requests": requests, "limits": limits})]
            verdict = pods.place(annotations=annotations, containers=containers)
            placed.append(bool(verdict.node))
            if not verdict.node:
                pods.remove([verdict])  # The protocol drops a pod that fits nowhere.
    return trace.allocation(cluster, arrivals, placed)


def measure(report: Report) -> None:
    cluster, arrivals = trace.draw(report.seed, report.size(10, 300))
    cards = sum(node.gpu for node in cluster)
    report.note(f"  {len(arrivals):,} pods on {len(cluster)} nodes with {cards} cards (simulated)")
    placed = [bool(pod["node"]) for pod in trace.replay(cluster, arrivals, "--planner-only")["pods"]]
    replayed = trace.allocation(cluster, arrivals, placed)
    report.figure("cards allocated at 130% demand: replay", replayed, "%")
    report.figure(
        "the same in the cluster", play(cluster, arrivals, plan_all=True), "%", at_least=replayed - 1
    )

    planned = play(cluster, arrivals, plan_all=False)
    report.figure("with the scheduler placing the pods without a GPU", planned, "%")
    off = play(cluster, arrivals, plan_all=False, options=("--placement=off",))
    report.figure("the same under placement: off", off, "%", at_most=planned)
