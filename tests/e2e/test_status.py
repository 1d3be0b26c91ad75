"""gpucarve status, on what the real scheduler has placed."""

# ruff: noqa: RUF001 (the output has a multiplication sign)

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress
from itertools import pairwise

import pytest
import yaml

from .harness import BUILD, wait_for
from .tool import as_tenant, gpucarve, gpucarve_json, in_background, words

GPU = "nvidia.com/gpu"
MEMORY = "nvidia.com/gpu_memory"
GIB = 1024

TIME_SLICED = """
version: gpucarve.io/v1
cards:
- match: {product: T4}
  timeSlicing: {replicas: 4}
"""

EXPECTED = """\
{node}  2 × NVIDIA H100 80GB HBM3, healthy
  CARD                                         FREE  LARGEST  PIECE       POD
  gpu-0  ███ ░░░░░░░░░░░░████████████████      30Gi     20Gi  10Gi slice  {ours}/notebook-7c9d8f6b5d-x2v7q
                                                              40Gi slice  {ours}/trainer
  gpu-1  ░░░░░░░░░░░░░░░░████████████████      40Gi     40Gi  40Gi slice  {ours}/trainer

{node}  1 × NVIDIA L40S, healthy
  gpu-2  ▓▓▓ ▓▓▓▓▓▓▓▓▓▓▓ ░░░░░░░░░░░░░░░░      23Gi     23Gi  5.5Gi MPS   {ours}/embed
                                                              17Gi MPS    {ours}/speech

{node}  1 × Tesla T4, healthy
  gpu-3  ▒▒▒▒▒▒▒ ░░░░░░░░░░░░░░░░░░░░░░░░  3 shares        -  1/4 time    {theirs}/ci

4 cards on 1 node: 93Gi of 205Gi and 3 of 4 shares free, and up to 40Gi in one piece.
Waiting: {ours}/big (100Gi). See "gpucarve why POD".
"""

ESCAPE = re.compile(r"\x1b\[[0-9;]*m")


def place(ns, name, limits, **template):
    pod = ns.create(limits, name=name, **template)
    pod.wait_scheduled()
    return pod


def on_terminal(cluster, *arguments, columns, env=None):
    """What the command writes to a terminal of that width."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    command = cluster.on_node(*words(*arguments, env={"TERM": "xterm", **(env or {})}))
    output = b""
    with (
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=theirs) as process,
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        with suppress(OSError):  # The end of a terminal's output is EIO.
            while chunk := screen.read(4096):
                output += chunk
    assert process.returncode == 0
    return output.decode().replace("\r\n", "\n")


@pytest.mark.usefixtures("placement_off")
def test_it_draws_each_card_with_its_pieces_pods_and_room(cluster, new_fake_node, ns, new_namespace):
    node, other = new_fake_node(), new_namespace()
    node.boot("h100-80gb:2,l40s:1,t4:1", policy=TIME_SLICED)
    h100, l40s = ({"annotations": {"gpucarve.io/product": model}} for model in ("H100", "L40S"))
    place(ns, "trainer", {GPU: 2, MEMORY: "40Gi"}, **h100)
    place(ns, "notebook-7c9d8f6b5d-x2v7q", {MEMORY: "5Gi"}, **h100)
    place(ns, "embed", {MEMORY: "4Gi"}, **l40s)
    place(ns, "speech", {MEMORY: "12Gi"}, **l40s)
    place(other, "ci", {GPU + ".shared": 1})
    ns.create({MEMORY: "100Gi"}, name="big")

    def text_of(*options, **env):
        return gpucarve(cluster, "status", *options, env=env).stdout

    assert text_of() == EXPECTED.format(node=node.name, ours=ns.name, theirs=other.name)
    assert text_of(LANG="C").isascii()
    assert "gpu-3" not in text_of("-n", ns.name)
    assert " trainer\n" in text_of("-n", ns.name)
    assert "Waiting" not in text_of(node.name)
    assert 'no node "nowhere"' in gpucarve(cluster, "status", "nowhere", check=False).stderr

    for columns in (120, 80, 60, 40):
        coloured = on_terminal(cluster, "status", columns=columns)
        plain = ESCAPE.sub("", coloured)
        assert plain != coloured
        assert plain == text_of(COLUMNS=str(columns))
        assert max(map(len, plain.splitlines())) <= columns
    assert on_terminal(cluster, "status", columns=40, env={"NO_COLOR": "1"}) == plain

    status = gpucarve_json(cluster, "status")
    (shown,) = status.pop("nodes")
    assert status == {"version": 1, "waiting": [{"namespace": ns.name, "pod": "big", "asksFor": "100Gi"}]}
    assert shown["cards"][1] == {
        "name": "gpu-1",
        "index": 1,
        "uuid": node.offers()["gpu-1"]["uuid"],
        "product": "NVIDIA H100 80GB HBM3",
        "driverVersion": "580.65.6",
        "health": "healthy",
        "healthDetail": None,
        "memoryMiB": 80 * GIB,
        "freeMiB": 40 * GIB,
        "freeUsableMiB": 40448,
        "largestUsableMiB": 40448,
        "largestMiB": 40 * GIB,
        "freeTimeSlicedShares": 0,
        "pieces": [
            {
                "device": "gpu-1-mig-3g40gb-9-4",
                "isolation": "mig",
                "profile": "3g.40gb",
                "placement": 4,
                "memoryMiB": 40 * GIB,
                "usableMiB": 40448,
                "shares": None,
                "replicas": None,
                "namespace": ns.name,
                "claim": ns.pod("trainer").claims()[0]["metadata"]["name"],
                "pods": ["trainer"],
                "memoryLimit": "hardware",
            }
        ],
    }

    # The scheduler agrees with the largest request that is said to fit, to the MiB.
    for card in shown["cards"][:3]:
        only = {"gpucarve.io/uuid": card["uuid"]}
        ns.create({MEMORY: f"{card['largestMiB'] + 1}Mi"}, annotations=only).wait_unschedulable()
        ns.create({MEMORY: f"{card['largestMiB']}Mi"}, annotations=only).wait_scheduled()


def test_watch_follows_pods_and_health_and_no_name_reaches_the_terminal_as_a_code(
    cluster, new_fake_node, ns, tmp_path
):
    node = new_fake_node()
    node.boot("h100-80gb:2")

    with (
        in_background(cluster, tmp_path / "text", "status", "--watch") as text,
        in_background(cluster, tmp_path / "json", "status", "-w", "-o", "json") as lines,
    ):
        text.wait_log("160Gi of 160Gi free")
        (claim,) = place(ns, "trainer", {MEMORY: "40Gi"}).claims()
        text.wait_log(r"40Gi slice  \S+trainer")

        node.sim("fault", "xid", "1", "79")
        text.wait_log(r"1 unhealthy[^×]*gpu-1  ·{32} +- +-  unhealthy: ")
        lines.wait_log(r'"unhealthy".*\n')

        # The API server lets a claim's consumer have any name. Its controller would soon take that out.
        cluster.stop("kube-controller-manager")
        hostile = {"resource": "pods", "name": "x\x1b[2J\u009b\u202e\ny", "uid": "1"}
        status = {"reservedFor": [*claim["status"]["reservedFor"], hostile]}
        ns.api.patch("resourceclaims", claim["metadata"]["name"] + "/status", {"status": status})
        text.wait_log(re.escape("/x?[2J???y\n"))
        ns.api.patch("resourceclaims", claim["metadata"]["name"] + "/status", {"status": claim["status"]})
        text.stop()
        lines.stop()

    assert text.log().replace("\n", "").isprintable()
    frames = [json.loads(line) for line in lines.log().splitlines()]
    assert all(before != after for before, after in pairwise(frames))


def test_as_a_kubectl_plugin_it_takes_the_kubeconfigs_that_people_have(cluster, new_fake_node, ns, tmp_path):
    new_fake_node().boot("l4:1")
    place(ns, "mine", {GPU: 1})
    (tmp_path / "kubectl-gpucarve").symlink_to(BUILD / "gpucarve")
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    login = tmp_path / "login"
    login.write_text(
        f"#!/bin/sh\necho '{json.dumps(credential | {'status': {'token': cluster.api.token}})}'\n"
    )
    login.chmod(0o755)

    (server,) = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"]
    plugin = {"apiVersion": credential["apiVersion"], "command": "./login", "interactiveMode": "Never"}
    files = {
        "contexts": {
            "current-context": "stale",
            "contexts": [
                {"name": name, "context": {"cluster": server["name"], "user": name, "namespace": ns.name}}
                for name in ("stale", "sso")
            ],
        },
        "rest": {
            "current-context": "sso",
            "clusters": [server],
            "users": [
                {"name": "stale", "user": {"token": "expired"}},
                {"name": "sso", "user": {"exec": plugin}},
            ],
        },
    }
    for name, content in files.items():
        (tmp_path / name).write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "Config", **content}))
    paths = ":".join(str(tmp_path / name) for name in ("missing", *files))

    def kubectl(*arguments):
        search = f"PATH={tmp_path}:{cluster.run('printenv', 'PATH').stdout.strip()}"
        return cluster.run(
            "env", search, f"KUBECONFIG={paths}", "kubectl", "gpucarve", *arguments, check=False
        )

    assert "Unauthorized" in kubectl("status").stderr, "the first file's current context holds"
    assert "card  mine\n" in kubectl("status", "--context", "sso").stdout
    assert kubectl("why", "mine", "--context=sso").stdout.startswith("mine got a whole card")
    assert 'no pod "mine"' in kubectl("why", "mine", "--context=sso", "-n", "default").stderr
    assert (
        f"card  {ns.name}/mine\n" in kubectl("status", "--kubeconfig", cluster.certificate_kubeconfig).stdout
    )
    assert "other" in kubectl("status", "--context", "other").stderr

    refused = kubectl("status", "--kubeconfig", as_tenant(cluster, ns.name, tmp_path))
    assert refused.returncode == 1
    assert "ask an admin for the right to list" in refused.stderr


EVERY_UNIT = """
version: gpucarve.io/v1
cards:
- {match: {index: [0]}, timeSlicing: {replicas: 10}}
- {match: {index: [1]}, mig: {1g.10gb: 3, 3g.40gb: 1}, timeSlicing: {replicas: 2}}
"""


def test_the_totals_are_the_sums_of_the_rows_in_every_unit(cluster, new_fake_node, ns):
    shared, mixed = new_fake_node(), new_fake_node()
    shared.boot("t4:2", policy=TIME_SLICED)

    def totals(*options):
        return gpucarve(cluster, "status", *options).stdout.splitlines()[-1]

    place(ns, "three", {GPU + ".shared": 3})
    assert totals() == "2 cards on 1 node: 5 of 8 shares free."
    assert totals("-n", ns.name) == "1 card on 1 node: 1 of 4 shares free."

    mixed.boot("t4:1,h100-80gb:1,l4:1,gb10:1", policy=EVERY_UNIT)
    everything = "6 cards on 2 nodes: 23Gi of 23Gi, 23 of 26 shares and 1 of 1 card of unknown size free"
    wait_for("both nodes", lambda: totals() == everything + ", and up to 23Gi in one piece.")
    rows = gpucarve(cluster, "status").stdout.splitlines()[:-1]
    assert sum(int(count) for count in re.findall(r" (\d+) shares? ", "\n".join(rows))) == 23

    cluster.api.patch("nodes", shared.name, {"spec": {"unschedulable": True}})
    assert " 18 of 26 shares " in totals()
    assert totals().endswith(" That leaves out 5 shares on nodes that take no new pods.")
