"""Pods whose `nvidia.com/gpu` Kubernetes maps to a claim by itself (DRAExtendedResource)."""

from .hardware import wait_pod_event
from .harness import wait_for


def mapped_pod(ns, next_pod):
    """Gives a pod of `next_pod` that is bound and keeps its claim.

    The scheduler of 1.34 may see its own write to the pod's status after the binding. It then tries the pod
    again, and deletes the claim. That is over once it has tried a pod that was made later.
    """

    def with_claim():
        pod = next_pod()
        pod.wait_scheduled()
        ns.create(nodeSelector={"no": "such"}).wait_unschedulable()
        if pod.claims():
            return pod
        wait_pod_event(pod, "FailedScheduling", "cannot schedule extended resource claim")
        ns.api.delete("pods", pod.name, gracePeriodSeconds="0")
        return None

    return wait_for("a pod that keeps its claim", with_claim)
