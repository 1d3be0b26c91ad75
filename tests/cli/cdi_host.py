"""A throwaway host for tests and benchmarks: simulated cards, and real Podman and containerd in private
namespaces. It does not need pytest. Whatever has a `close` goes with `contextlib.closing`."""

import json
import os
import shlex
import signal
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUCARVE_BUILD") or ROOT / "build").resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("GPUCARVE_TOOLS") or CACHE / "gpucarve")
ENV = os.environ | {"PATH": f"{TOOLS}/bin:{os.environ['PATH']}:/usr/sbin", "GPUCARVE_BUILD": str(BUILD)}
DIES_WITH_US = ("setpriv", "--pdeathsig=KILL")

# The second run, under the sanitizers, looks for misuse of memory and not for races or speed.
ROUNDS, ANNOUNCEMENT_SECONDS = (20, 5) if BUILD.name == "sanitized" else (200, 1)

DEBIAN = "localhost/cuda-probe:test"
RED_HAT = "localhost/cuda-probe-redhat:test"


def run(*command, check=True, env=None, **options):
    __tracebackhide__ = True
    words = [str(word) for word in command]
    options = {"text": True, "timeout": 60, "env": ENV | (env or {})} | options
    result = subprocess.run(words, capture_output=True, **options)
    assert not check or result.returncode == 0, f"{shlex.join(words)}:\n{result.stdout}{result.stderr}"
    return result


def wait_for(what, condition, timeout=20):
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.01)
    return result


def holds(what, condition, seconds=1):
    """For showing that something does not happen."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"it stopped being true that {what}"
        time.sleep(0.05)


def names(spec):
    return {device["name"] for device in spec["devices"]}


def probed(output):
    """The UUIDs in what cuda-probe printed."""
    return [device["uuid"] for device in json.loads(output)["devices"]]


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Driver:
    """A simulated driver root."""

    def __init__(self, root, gpus, *options):
        self.root = root
        self.sim("create", "--gpus", gpus, *options)

    def sim(self, verb, *arguments, check=True):
        return run(BUILD / "gpucarve-sim", verb, self.root, *arguments, check=check)

    def smi(self, arguments, check=True):
        return run(self.root / "usr/bin/nvidia-smi", *arguments.split(), check=check)

    def cut(self, profiles, card=0):
        """Replaces the card's slices."""
        for verb in ("-dci", "-dgi"):
            self.smi(f"mig -i {card} {verb}", check=False)
        if profiles:
            self.smi(f"mig -i {card} -cgi {profiles} -C")

    def uuids(self, prefix):
        return [word.rstrip(")") for word in self.smi("-L").stdout.split() if word.startswith(prefix)]

    def state(self):
        return json.loads(self.sim("show", "-o", "json").stdout)

    def calls(self):
        """Those made since `fault log`."""
        return [line.split()[0] for line in self.sim("fault", "calls").stdout.splitlines()]

    def command(self, *arguments):
        return [BUILD / "gpucarve", "cdi", "--driver-root", self.root, *arguments]

    def cdi(self, *arguments, **options):
        return run(*self.command(*arguments), **options)

    def spec(self, *arguments):
        return json.loads(self.cdi("print", *arguments).stdout)


class Server:
    """`gpucarve cdi serve`, once it has told systemd that it is ready."""

    def __init__(self, driver, directory, env=None):
        self.directory = directory
        self.path = directory / "gpucarve.json"
        self._log = driver.root.with_name(f"server-{uuid.uuid4()}.log")
        self.systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.systemd.bind("")
        self.systemd.settimeout(30)
        env = ENV | {"NOTIFY_SOCKET": f"@{self.systemd.getsockname()[1:].decode()}"} | (env or {})
        with self._log.open("w") as log:
            command = [*DIES_WITH_US, *driver.command("serve", "--dir", directory)]
            self.process = subprocess.Popen(command, stderr=log, env=env)
        while self.systemd.recv(64) != b"READY=1":
            pass

    def log(self):
        return self._log.read_text()

    def wait_log(self, part):
        wait_for(f"the server to log {part!r}", lambda: part in self.log())

    def spec(self):
        return json.loads(self.path.read_text())

    def workers(self):
        return children(self.process.pid)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        """It must still be running, unless the test has ended it, and must exit cleanly."""
        self.systemd.close()
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(10) == 0, self.log()


class Host:
    """Namespaces in which runtimes keep their state in memory. `cdi_dir` is their /var/run/cdi."""

    SET_UP = """
        for folder in /run /var/lib /var/tmp /dev/shm; do mount -t tmpfs tmpfs $folder; done
        mkdir /run/cdi /run/etc /run/etc.work
        mount --bind "$1" /run/cdi
        mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work overlay /etc
        rm -rf /etc/cdi
        mkdir /etc/cdi
        ip link set lo up
        echo ready
        cat # until the tests end; meanwhile the shell reaps orphans
    """

    def __init__(self, folder):
        self.folder = folder
        self.cdi_dir = folder / "cdi"
        self.cdi_dir.mkdir()
        self.cgroup = f"/gpucarve-cdi-test-{uuid.uuid4()}"
        namespaces = ["--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
        command = [*DIES_WITH_US, "unshare", *namespaces, "sh", "-ec", self.SET_UP, "-", self.cdi_dir]
        self._unshare = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENV)
        assert self._unshare.stdout.readline() == b"ready\n"
        [self._init] = children(self._unshare.pid)
        self.enter = ["nsenter", f"--target={self._init}", "--mount", "--net", "--pid"]

    @cached_property
    def archives(self):
        archives = [self.folder / "cuda-probe.tar", self.folder / "cuda-probe-redhat.tar"]
        for archive in archives:
            archive.write_bytes(run(ROOT / "scripts/test-image", archive.stem, text=False).stdout)
        return archives

    def run(self, *command, **options):
        __tracebackhide__ = True
        return run(*self.enter, *command, **options)

    def close(self):
        self._unshare.communicate()
        for hierarchy in (Path("/sys/fs/cgroup"), *Path("/sys/fs/cgroup").iterdir()):
            for folder, _, _ in os.walk(f"{hierarchy}{self.cgroup}", topdown=False):
                os.rmdir(folder)


class Podman:
    # crun refuses hosts that mix the two versions of cgroups.
    COMMAND = ("podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none")

    def __init__(self, host):
        self.host = host
        for archive in host.archives:
            host.run(*self.COMMAND, "load", "--input", archive)

    def command(self, device, *command, image=DEBIAN, options=()):
        """A whole `podman run`. With no device, it reads no spec."""
        devices = [f"--device=nvidia.com/gpu={device}"] if device else []
        confined = [
            "--rm",
            "--pull=never",
            "--network=none",
            f"--cgroup-parent={self.host.cgroup}",
            "--ulimit=host",
        ]
        return [*self.host.enter, *self.COMMAND, "run", *confined, *devices, *options, image, *command]

    def run(self, device, *command, check=True, **choices):
        __tracebackhide__ = True
        return run(*self.command(device, *command, **choices), check=check)


def message(*fields):
    """A protobuf message of (number, value) pairs, where a value is a small number, text or a message."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(field(*pair) for pair in fields)


class Refused(Exception):
    pass


class Containerd:
    """Driven through its CRI, where it caches specs. ctr would read them afresh by itself."""

    CONFIG = f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
          sandbox_image = "{DEBIAN}"
          enable_cdi = true
          restrict_oom_score_adj = true
          disable_apparmor = true
    """
    HOSTS_NETWORK = message((1, message((1, 2))))

    def __init__(self, host):
        self.host = host
        (host.folder / "containerd.toml").write_text(self.CONFIG)
        with (host.folder / "containerd.log").open("w") as log:
            command = [*host.enter, "containerd", "--config", host.folder / "containerd.toml"]
            self._nsenter = subprocess.Popen(command, stderr=log, env=ENV)
        wait_for("containerd", lambda: "successfully booted" in (host.folder / "containerd.log").read_text())
        [self.pid] = children(self._nsenter.pid)
        host.run("ctr", "--namespace=k8s.io", "images", "import", host.archives[0])

        metadata = message((1, "pod"), (2, str(uuid.uuid4())), (3, "default"))
        linux = message((1, host.cgroup), (2, self.HOSTS_NETWORK))
        self._pod = message((1, metadata), (3, str(host.folder)), (8, linux))
        wait_for("the image", lambda: self._call("ImageService/ImageStatus", (1, message((1, DEBIAN)))))
        self._pod_id = self._call("RuntimeService/RunPodSandbox", (1, self._pod))[2:]

    def _call(self, method, *fields):
        request = message(*fields)
        result = self.host.run(
            *(
                "curl",
                "--silent",
                "--http2-prior-knowledge",
                "--noproxy",
                "*",
                "--dump-header",
                "/dev/stderr",
            ),
            *("--unix-socket", "/run/containerd/containerd.sock", "--data-binary", "@-"),
            *("--header", "content-type: application/grpc", f"http://localhost/runtime.v1.{method}"),
            input=b"\0" + len(request).to_bytes(4, "big") + request,
            text=False,
        )
        if b"grpc-status: 0" not in result.stderr:
            raise Refused(result.stderr.decode())
        return result.stdout[5:]

    def run(self, device, *command):
        """Gives the command's output."""
        name = str(uuid.uuid4())
        script = f"{shlex.join(command)}; echo done"
        config = message(
            (1, message((1, name))),
            (2, message((1, DEBIAN))),
            *((3, word) for word in ("sh", "-c", script)),
            (11, name),
            (17, message((1, f"nvidia.com/gpu={device}"))),
        )
        container = self._call(
            "RuntimeService/CreateContainer", (1, self._pod_id), (2, config), (3, self._pod)
        )[2:]
        self._call("RuntimeService/StartContainer", (1, container))
        log = self.host.folder / name
        wait_for("the container to end", lambda: log.read_text().endswith(" done\n"))
        wait_for("containerd to learn of its end", lambda: self._remove(container))
        return "\n".join(line.split(" ", 3)[3] for line in log.read_text().splitlines()[:-1])

    def _remove(self, container):
        try:
            self._call("RuntimeService/RemoveContainer", (1, container))
        except Refused:
            return False
        return True

    @contextmanager
    def paused(self):
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)
            self._nsenter.send_signal(signal.SIGCONT)  # It stops when its child does.

    def close(self):
        self._call("RuntimeService/RemovePodSandbox", (1, self._pod_id))
        os.kill(self.pid, signal.SIGTERM)
        self._nsenter.wait(10)
