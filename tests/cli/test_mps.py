"""gpucarve mps, asked as the node daemon asks it, with the simulator's MPS and clients."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from cdi_host import BUILD, Driver, holds, run, wait_for
from mps_host import Connection, Supervisor

OUT_OF_MEMORY, LOST = 3, 4


class Node(Supervisor):
    """A whole L40S, and an H100 with two slices."""

    def __init__(self, folder, *driver_options):
        folder.chmod(0o755)
        self.probe_path = shutil.copy(BUILD / "cuda-probe", folder)
        self.driver = Driver(folder / "driver", "h100-80gb:1,l40s:1", "--mig", "on", *driver_options)
        self.driver.cut("3g.40gb,2g.20gb")
        self.card, self.slices = self.driver.uuids("GPU-")[1], self.driver.uuids("MIG-")
        super().__init__(folder, self.driver.root)

    def daemons(self):
        return {daemon["pid"]: daemon["device"] for daemon in self.driver.state()["mps_daemons"]}

    def servers(self):
        clients = (client for card in self.driver.state()["cards"] for client in card["clients"])
        return {client["pid"] for client in clients if client["kind"] == "mps-server"}

    def client(self, device, *arguments, uid=0, **env):
        """cuda-probe, with the two directories mounted as a pod has them."""
        script = 'mount --bind "$1/shm" /dev/shm; mkdir -p /run/pipe; mount --bind "$1/pipe" /run/pipe'
        env |= {
            "CUDA_MPS_PIPE_DIRECTORY": "/run/pipe",
            "LD_LIBRARY_PATH": next(self.driver.root.glob("usr/lib/x86_64*")),
        }
        return [
            *self.host.enter,
            *("unshare", "--mount", "sh", "-ec", f'{script}; shift; exec "$@"', "-", self.home(device)),
            *("setpriv", f"--reuid={uid}", "env", *(f"{name}={value}" for name, value in env.items())),
            *(self.probe_path, *map(str, arguments)),
        ]

    def alloc(self, device, mib, **options):
        """What the client was told, or None if it is out of memory."""
        result = run(*self.client(device, "alloc", mib, **options), check=False)
        assert result.returncode in (0, OUT_OF_MEMORY), result.stdout + result.stderr
        return None if result.returncode else json.loads(result.stdout)

    def hold(self, device, mib, **options):
        process = subprocess.Popen(self.client(device, "hold", mib, **options), stdout=subprocess.PIPE)
        self.clients.append(process)
        assert json.loads(process.stdout.readline())["mps"]
        return process

    def refusal(self, device):
        return json.loads(run(*self.client(device, "alloc", 1), check=False).stdout).get("error")


@pytest.fixture
def idle_node(request):
    options = getattr(request, "param", ())
    # Not in tmp_path, which other users cannot enter.
    with tempfile.TemporaryDirectory(prefix="mps-") as folder, closing(Node(Path(folder), *options)) as node:
        yield node


@pytest.fixture
def node(idle_node):
    idle_node.start()
    return idle_node


def test_each_card_or_slice_has_one_daemon_from_ensure_to_stop(node):
    devices = [node.card, *node.slices]
    for device in devices * 3:
        node.connection.send("ensure", device)
    assert [node.connection.error() for _ in devices * 3] == [None] * 9
    daemons = node.daemons()
    assert sorted(daemons.values()) == sorted(devices)

    for device in devices:
        assert node.ensure(device) is None
        seen = node.alloc(device, 1)
        assert (seen["uuid"], seen["mps"]) == (device, True)
    assert node.daemons() == daemons and len(node.servers()) == 3

    neighbour = node.hold(node.card, 1)
    for device in node.slices * 2:
        assert node.stop(device) is None
    node.driver.cut("")  # A server that was left would keep its slice busy.
    assert list(node.daemons().values()) == [node.card] and neighbour.poll() is None
    assert list((node.run_dir / "mps").iterdir()) == [node.home(node.card)]
    assert node.host.run("cat", "/proc/mounts").stdout.count("gpucarve-mps") == 2


def test_users_share_a_card_at_once_each_within_its_own_limit(node):
    node.driver.smi("-i 1 -c EXCLUSIVE_PROCESS")
    assert node.ensure(node.card) is None
    small = {"uid": 1000, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=4096M"}
    large = {"uid": 2000, "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=12288M"}

    holders = [node.hold(node.card, 3900, **small), node.hold(node.card, 12000, **large)]
    assert node.alloc(node.card, 1)["mps"]
    assert not node.alloc(node.card, 4097, **small) and not node.alloc(node.card, 12289, **large)
    assert [holder.poll() for holder in holders] == [None, None] and len(node.servers()) == 1


@pytest.mark.parametrize("kind", ["card", "slice"])
def test_the_daemons_limits_bind_clients_and_change_while_a_server_runs(node, kind):
    device = node.card if kind == "card" else node.slices[0]
    assert node.ensure(device, memoryMiB=2048, computePercent=50) is None
    holder = node.hold(device, 1900)
    half = node.alloc(device, 1900)["multiprocessors"]
    assert not node.alloc(device, 2049, CUDA_MPS_PINNED_DEVICE_MEM_LIMIT="0=9G")

    assert node.ensure(device, memoryMiB=1024, computePercent=25) is None
    assert not node.alloc(device, 1025) and node.alloc(device, 900)["multiprocessors"] < half

    assert node.ensure(device) is None
    assert node.alloc(device, 20000)["multiprocessors"] == pytest.approx(2 * half, abs=2)
    assert holder.poll() is None


@pytest.mark.parametrize(
    ("idle_node", "single_user"),
    [
        (("--driver-version", "535.261.03"), True),
        (("--driver-version", "550.163.01"), True),
        (("--driver-version", "555.58.02"), False),
        (("--quirk", "mps-short-option-only"), False),
    ],
    indirect=["idle_node"],
)
def test_mps_starts_on_every_driver_and_for_all_users_where_it_can(node, single_user):
    node.connection.send("ensure", node.card, limits={"memoryMiB": 2048})
    assert json.loads(node.connection.lines.readline()) == {"id": 1, "singleUser": single_user}
    assert node.alloc(node.card, 1900, uid=1000)["mps"] and not node.alloc(node.card, 2049, uid=2000)
    node.hold(node.card, 1, uid=1000)
    node.hold(node.card, 1, uid=1000 if single_user else 2000)

    os.kill(*node.daemons(), signal.SIGKILL)  # The next start meets the guard's socket.
    node.wait_running(2)
    assert node.log.read_text().count("one user at a time") == (2 if single_user else 0)


@pytest.mark.parametrize("idle_node", [(), ("--driver-version", "535.261.03")], indirect=True)
def test_a_server_that_cannot_start_is_an_error_with_its_last_words(node):
    node.driver.sim("fault", "error", "nvidia-cuda-mps-server", "46")
    assert "its server exited; its last words: Failed to start : CUDA error 46" in node.ensure(node.card)
    wait_for("its directory to go", lambda: not node.home(node.card).exists())

    node.driver.sim("fault", "clear")
    node.driver.sim("fault", "delay", "nvidia-cuda-mps-server", "300")
    assert node.ensure(node.card) is None and len(node.servers()) == 1

    # A daemon that pods depend on stays, and refuses them.
    daemons = node.daemons()
    node.driver.sim("fault", "clear")
    node.driver.sim("fault", "error", "nvidia-cuda-mps-server", "2")
    os.kill(*node.servers(), signal.SIGKILL)
    wait_for(
        "the daemon to notice", lambda: "exited" in (node.home(node.card) / "log/output.log").read_text()
    )
    assert "CUDA error 2" in node.ensure(node.card)
    assert node.daemons() == daemons and "MPS_CONNECTION_FAILED" in node.refusal(node.card)


@pytest.mark.parametrize("kind", ["card", "slice"])
def test_while_a_daemon_cannot_be_restarted_no_process_starts_without_limits(node, kind):
    device = node.card if kind == "card" else node.slices[0]
    assert node.ensure(device, memoryMiB=2048) is None
    node.driver.sim("fault", "error", "nvidia-cuda-mps-control", "7")
    os.kill(*node.daemons(), signal.SIGKILL)
    wait_for("a start to fail", lambda: "error 7" in node.log.read_text())
    holds("CUDA fails", lambda: "MPS_CONNECTION_FAILED" in node.refusal(device))

    node.driver.sim("fault", "clear")
    node.wait_running(2)
    assert node.alloc(device, 1900)["mps"]


def test_ensure_is_answered_only_once_the_daemon_answers(node):
    node.driver.sim("fault", "hang", "nvidia-cuda-mps-control")
    node.connection.send("ensure", node.card)
    assert node.connection.ask("stop", node.slices[0], id=99) is None
    node.connection.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        node.connection.socket.recv(1, socket.MSG_PEEK)

    node.connection.socket.settimeout(60)
    node.driver.sim("fault", "clear")
    assert node.connection.error() is None
    assert node.alloc(node.card, 1)["mps"]


def test_stop_overtakes_a_daemon_that_is_still_starting(node):
    node.driver.sim("fault", "hang", "nvidia-cuda-mps-control")
    node.connection.send("ensure", node.card)
    wait_for("the start", (node.home(node.card) / "log/output.log").exists)

    assert "stopped before it answered" in node.stop(node.card)
    assert node.connection.error() is None
    assert not node.home(node.card).exists()


def test_a_daemon_that_cannot_start_gives_its_reason_and_leaves_nothing(node):
    node.driver.sim("fault", "error", "nvidia-cuda-mps-control", "7")
    assert "its last words: Cannot start the daemon: error 7" in node.ensure(node.card)
    wait_for("its directory to go", lambda: not node.home(node.card).exists())

    node.driver.sim("fault", "clear")
    program = node.driver.root / "usr/bin/nvidia-cuda-mps-server"
    program.rename(program.with_name("aside"))
    assert "there is no nvidia-cuda-mps-server" in node.ensure(node.card)

    program.with_name("aside").rename(program)
    assert node.ensure(node.card) is None


def test_a_dead_daemon_comes_back_with_its_limits_in_the_same_directories(node):
    node.driver.smi("-i 1 -c EXCLUSIVE_PROCESS")
    assert node.ensure(node.card, memoryMiB=2048) is None
    folders = ("stat", "--format=%d:%i", node.home(node.card) / "pipe", node.home(node.card) / "shm")
    before = node.host.run(*folders).stdout

    for death in (1, 2):
        holder = node.hold(node.card, 1)
        os.kill(*node.daemons(), signal.SIGKILL)
        node.wait_running(1 + death)
        assert holder.wait(20) == LOST
        assert node.alloc(node.card, 1900)["mps"] and not node.alloc(node.card, 2049)
    assert node.host.run(*folders).stdout == before


def test_clients_cannot_fill_the_run_directory_through_their_pipes(node):
    assert node.ensure(node.card) is None
    junk = node.home(node.card) / "pipe/junk"

    assert (
        "No space left"
        in node.host.run("dd", "if=/dev/zero", f"of={junk}", "bs=1M", "count=2", check=False).stderr
    )
    assert node.ensure(node.slices[0]) is node.ensure(node.card, memoryMiB=1024) is None


def test_a_link_in_place_of_the_socket_leads_no_command_to_another_daemon(node):
    other = node.slices[0]
    assert node.ensure(node.card) is node.ensure(other) is None
    holder = node.hold(other, 1)

    def plant_link():
        node.host.run("ln", "-sf", node.home(other) / "pipe/control", node.home(node.card) / "pipe/control")

    plant_link()
    assert node.ensure(node.card, memoryMiB=1024) is None
    assert node.alloc(other, 2000)["mps"] and not node.alloc(node.card, 2000)

    plant_link()
    assert node.stop(node.card) is None
    assert node.alloc(other, 1)["mps"] and holder.poll() is None


def test_restarts_go_on_until_one_works(node):
    assert node.ensure(node.card) is None
    node.driver.sim("fault", "error", "nvidia-cuda-mps-control", "7", "--times", "2")
    os.kill(*node.daemons(), signal.SIGKILL)

    node.wait_running(2)
    assert node.log.read_text().count("error 7") == 2 and node.alloc(node.card, 1)["mps"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_the_next_supervisor_brings_back_what_the_last_one_had(node, ending):
    node.driver.smi("-i 1 -c EXCLUSIVE_PROCESS")
    kept, stopped = node.slices
    assert node.ensure(node.card, memoryMiB=2048) is node.ensure(kept) is node.ensure(stopped) is None
    assert node.stop(stopped) is None
    old_client = node.hold(node.card, 1)
    old_servers = node.servers()

    node.end(ending)
    node.start()
    node.wait_running(2)
    assert old_client.wait(60) != 0  # Until it has noticed, it keeps a new server off the exclusive card.
    assert sorted(node.daemons().values()) == sorted([node.card, kept]) and not node.servers() & old_servers
    assert node.alloc(node.card, 1900)["mps"] and not node.alloc(node.card, 2049)

    assert node.stop(node.card) is node.stop(kept) is None
    assert not node.daemons() and not node.servers()
    assert "gpucarve-mps" not in node.host.run("cat", "/proc/mounts").stdout


def test_a_damaged_or_newer_record_still_brings_its_daemon_back(idle_node):
    node, newer = idle_node, '{"version": 2}'
    records = {node.card: "{", node.slices[0]: newer, node.slices[1]: None}
    for device, record in records.items():
        node.home(device).mkdir(parents=True)
        if record:
            (node.home(device) / "record.json").write_text(record)

    node.start()
    assert node.ensure(node.card) is node.ensure(node.slices[0]) is None
    assert "is damaged" in node.log.read_text() and "format version 2" in node.log.read_text()
    assert (node.home(node.card) / "record.json.bad").read_text() == "{"
    assert (node.home(node.slices[0]) / "record.json").read_text() == newer
    wait_for("the remains with no record to go", lambda: not node.home(node.slices[1]).exists())


def test_a_record_of_format_1_brings_its_daemon_back_with_its_limits(idle_node):
    node, fixture = idle_node, Path(__file__).parents[1] / "fixtures/state-v1/mps-record.json"
    node.home(node.card).mkdir(parents=True)
    (node.home(node.card) / "record.json").write_text(fixture.read_text())
    node.start()
    node.wait_running()
    assert node.alloc(node.card, 1900)["mps"] and not node.alloc(node.card, 2049)


def test_stop_ends_a_daemon_whose_client_stays(node):
    assert node.ensure(node.card) is None
    holder = node.hold(node.card, 1)

    assert node.stop(node.card) is None
    assert not node.daemons() and not node.servers() and holder.wait(20) == LOST


def test_clients_outlive_the_node_daemons_connection(node):
    assert node.ensure(node.card) is None
    holder, daemons = node.hold(node.card, 1), node.daemons()
    node.connection.send("ensure", node.slices[0])
    node.connection.close()

    node.wait_running(2)
    node.connection = Connection(node.run_dir)
    assert node.ensure(node.card) is None
    holds("the client runs", lambda: holder.poll() is None, seconds=0.3)
    assert daemons.items() < node.daemons().items()


def test_a_running_daemon_gets_the_libraries_of_a_new_driver(node):
    assert node.ensure(node.card) is None
    node.driver.sim("upgrade", "590.44.01")

    assert node.ensure(node.card) is None
    assert (node.home(node.card) / "driver/libcuda.so.1").resolve().name == "libcuda.so.590.44.01"
    assert node.alloc(node.card, 1)["mps"]


def test_a_run_directory_may_be_too_long_for_a_sockets_address(idle_node):
    idle_node.run_dir /= "long" * 30
    idle_node.start()

    assert idle_node.ensure(idle_node.card, memoryMiB=1024) is None
    assert idle_node.alloc(idle_node.card, 900)["mps"] and not idle_node.alloc(idle_node.card, 1025)


def test_wrong_requests_are_refused_and_change_nothing(node):
    ask = node.connection.ask
    names = [
        "",
        "..",
        "../GPU-1",
        "GPU-1/../..",
        "GPU-1\nquit",
        "GPU-1,GPU-2",
        "GPU-" + "a" * 300,
        "0",
        None,
        7,
    ]
    for verb, name in itertools.product(("ensure", "stop"), names):
        assert "is not the UUID" in ask(verb, name)
    for limits in ({"memoryMiB": -1}, {"computePercent": 101}, {"memoryMiB": "4Gi"}, {"memoryMiB": 1.5}, 7):
        assert "limit" in ask("ensure", node.card, limits=limits)
    for refusal in (
        ask("ensure", node.card, protocol=2),
        ask("stop", node.card, protocol=None),
        ask("pause", ""),
    ):
        assert "with protocol 1" in refusal and "delete the node's gpucarve-mps pod" in refusal
    with closing(Connection(node.run_dir)) as other:
        other.socket.sendall(b"ensure\n")
        assert other.lines.read() == ""
    assert not list((node.run_dir / "mps").iterdir())

    assert ask("ensure", node.card, limits={"fromALaterRelease": 1}, alsoLater=True) is None
    assert (node.run_dir / "mps.sock").stat().st_mode & 0o077 == 0
    assert "another MPS supervisor" in node.host.run(*node.command(), check=False).stderr
    assert ask("stop", node.card) is None


def test_a_supervisor_that_cannot_see_its_clients_says_so(idle_node):
    idle_node.start("unshare", "--pid", "--kill-child", "--mount-proc")

    assert "hostPID" in idle_node.ensure(idle_node.card)
    idle_node.end(signal.SIGKILL)
