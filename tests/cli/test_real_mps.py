"""gpucarve mps with NVIDIA's real control program, server and libcuda. They need no GPU for this.

It tests the installed driver, or the roots in GPUCARVE_REAL_MPS, with colons between them. To make a root,
unpack Debian's nvidia-cuda-mps and libcuda1 of one version into a folder with `dpkg -x`.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path

import pytest
from cdi_host import wait_for
from mps_host import Supervisor

ROOTS = [Path(root) for root in os.environ.get("GPUCARVE_REAL_MPS", "/").split(":")]
# No machine has this card, so the server fails even beside a real GPU, and never touches it.
DEVICE = "GPU-00000000-0000-0000-0000-000000000001"
MPS_CONNECTION_FAILED = 805


class RealSupervisor(Supervisor):
    """On a copy of the three files, so that a test can take one away."""

    def __init__(self, folder, source):
        root = folder / "driver"
        for part in ("usr/bin", "usr/lib64"):
            (root / part).mkdir(parents=True)
        for program in source.glob("usr/*bin/nvidia-cuda-mps-*"):
            shutil.copy(program, root / "usr/bin")
        patterns = ("usr/lib64/", "usr/lib/*-linux-gnu/", "usr/lib/*-linux-gnu/nvidia/current/")
        library = next(file for each in patterns for file in source.glob(f"{each}libcuda.so.*.*"))
        self.library = shutil.copy(library, root / "usr/lib64")
        self.branch = int(library.name.split(".")[2])
        super().__init__(folder, root)

    def start_with_daemon(self):
        """A record makes the supervisor keep a daemon although no server can start."""
        self.home(DEVICE).mkdir(parents=True)
        fixture = Path(__file__).parents[1] / "fixtures/state-v1/mps-record.json"
        shutil.copy(fixture, self.home(DEVICE) / "record.json")
        self.start()
        self.wait_running()

    def client(self, *command, **options):
        script = 'mkdir -p /run/pipe; mount --bind "$1/pipe" /run/pipe; shift; exec "$@"'
        env = {"CUDA_MPS_PIPE_DIRECTORY": "/run/pipe", "CUDA_VISIBLE_DEVICES": DEVICE}
        mounted = ("unshare", "--mount", "sh", "-ec", script, "-", self.home(DEVICE))
        return self.host.run(*mounted, *command, env=env, **options).stdout

    def cu_init(self):
        script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).cuInit(0))"
        return json.loads(self.client(sys.executable, "-c", script, self.library))

    def kill_daemon(self):
        """The test's PID namespace holds no other."""
        (pid,) = self.host.run("pgrep", "--full", "--", "nvidia-cuda-mps-control -f").stdout.split()
        self.host.run("kill", "-KILL", pid)


@pytest.fixture(params=ROOTS, ids=lambda root: root.name or "installed")
def real(request, tmp_path):
    if not (request.param / "usr/bin/nvidia-cuda-mps-control").exists():
        assert "GPUCARVE_REAL_MPS" not in os.environ, f"{request.param} has no nvidia-cuda-mps-control"
        pytest.skip("NVIDIA's MPS is not installed")
    with closing(RealSupervisor(tmp_path, request.param)) as supervisor:
        yield supervisor


def test_the_daemon_starts_takes_its_limits_and_comes_back(real):
    real.start_with_daemon()
    for deaths in (1, 2):
        program = real.root / "usr/bin/nvidia-cuda-mps-control"
        assert real.client(program, input="get_default_device_pinned_mem_limit 0\n").strip() in (
            "2G",
            "2048M",
        )
        assert real.log.read_text().count("one user at a time") == (deaths if real.branch < 555 else 0)
        real.kill_daemon()
        real.wait_running(1 + deaths)
    assert real.stop(DEVICE) is None and not real.home(DEVICE).exists()


def test_a_server_that_cannot_start_is_an_error_with_its_last_words(real):
    real.start()
    assert "its server exited; its last words: Failed to start" in real.ensure(DEVICE, memoryMiB=2048)


def test_cuda_fails_at_the_guard_and_goes_on_without_mps_if_nothing_listens(real):
    real.start_with_daemon()
    (real.root / "usr/bin/nvidia-cuda-mps-server").unlink()
    real.kill_daemon()
    wait_for("a restart to fail", lambda: "there is no nvidia-cuda-mps-server" in real.log.read_text())
    assert real.cu_init() == MPS_CONNECTION_FAILED

    real.end(signal.SIGKILL)
    assert real.cu_init() != MPS_CONNECTION_FAILED
