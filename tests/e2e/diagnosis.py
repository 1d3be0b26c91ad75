"""Asks `why` and `doctor` until they name a cause, and follows the commands that they give."""

import re
import shlex

from .harness import wait_for
from .tool import gpucarve, gpucarve_json

POLL_SECONDS = 0.25


def wait_why(cluster, ns, operand, verdict, text="", options=()):
    """Gives the first answer that has the verdict and the text. `operand` may be a pod."""
    __tracebackhide__ = True
    name, answers = getattr(operand, "name", operand), []

    def matches():
        answers.append(gpucarve_json(cluster, "why", name, "-n", ns.name, *options))
        return answers[-1]["verdict"] == verdict and text in answers[-1]["message"]

    try:
        wait_for(f"why {name} to say {verdict}: {text}", matches, poll=POLL_SECONDS)
    except AssertionError as error:
        raise AssertionError(f"{error}; it said {answers[-1:]}") from None
    return answers[-1]


def complaints(cluster, check):
    findings = gpucarve_json(cluster, "doctor", check=False)["findings"]
    return [each for each in findings if each["check"] == check and each["level"] != "ok"]


def wait_complaint(cluster, check, text):
    __tracebackhide__ = True
    seen = []

    def matching():
        seen[:] = complaints(cluster, check)
        return next((each for each in seen if text in each["message"]), None)

    try:
        return wait_for(f"doctor to say {text}", matching, poll=POLL_SECONDS)
    except AssertionError as error:
        raise AssertionError(f"{error}; it said {seen}") from None


def wait_sound(cluster, check):
    __tracebackhide__ = True
    wait_for(f"the check {check} to pass", lambda: not complaints(cluster, check), poll=POLL_SECONDS)


def follow(cluster, mend, node=None):
    """Runs each command that the mend quotes, in order. Gives all that they print."""
    runners = {"gpucarve": lambda *words: gpucarve(cluster, *words), "kubectl": cluster.kubectl}
    if node:
        runners["nvidia-smi"] = node.smi
    commands = [shlex.split(quoted) for quoted in re.findall(r'"([^"]+)"', mend)]
    assert commands, mend
    return "".join(runners[program](*words).stdout for program, *words in commands)
