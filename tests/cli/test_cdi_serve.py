"""gpucarve cdi serve and sync, as plain readers of the file see them. The cards are simulated."""

import ctypes
import itertools
import json
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from cdi_host import ANNOUNCEMENT_SECONDS, BUILD, ROOT, ROUNDS, Driver, Server, holds, names, run, wait_for

READER_DEADLINE = 3


@pytest.fixture
def driver(tmp_path):
    """Card 0 has a slice, and card 1 is whole."""
    driver = Driver(tmp_path / "driver", "h100-80gb:2", "--quirk", "fresh-mig-uuids")
    driver.smi("-i 0 -mig 1")
    driver.cut("3g.40gb")
    return driver


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as servers:
        yield lambda driver, **env: servers.enter_context(closing(Server(driver, tmp_path / "cdi", env)))


def announcement(server):
    """Changes whenever a runtime that watches the directory would read it again. It reads nothing."""
    return server.path.lstat().st_ctime_ns


def sync(driver, server):
    return driver.cdi("sync", "--dir", server.directory, check=False)


def test_eight_readers_never_see_a_torn_or_stale_spec_in_200_rounds(driver, serve):
    server = serve(driver)
    history, over = driver.uuids("MIG-"), threading.Event()
    reads = []

    def read():
        while not over.wait(0.002):
            began = len(history) - 1
            reads.append((began, {name for name in names(server.spec()) if name.startswith("MIG-")}))

    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(read) for _ in range(8)]
        try:
            for _ in range(ROUNDS):
                driver.cut("3g.40gb")
                history += driver.uuids("MIG-")
                assert history[-1] in names(server.spec())
        finally:
            over.set()
        for reader in readers:
            reader.result()

    assert len(set(history)) == ROUNDS + 1 and len(reads) > ROUNDS
    assert [(began, seen) for began, seen in reads if seen - set(history[began:])] == []


def test_every_kind_of_change_is_in_the_next_read(driver, serve):
    server = serve(driver)
    changes = [
        (driver.smi, "-i 1 -mig 1"),
        (driver.smi, "-i 1 -mig 0"),
        (driver.smi, "mig -i 0 -dci"),
        (driver.smi, "mig -i 0 -cci 2c.3g.40gb,1c.3g.40gb"),
        (driver.cut, "3g.40gb"),
        (driver.cut, "3g.40gb"),
        (driver.sim, "attach", "l4"),
        (driver.sim, "upgrade", "590.44.01"),
        (driver.sim, "detach", "1"),
        (driver.sim, "reboot", "--minors", "reversed"),
    ]
    for change, *arguments in changes:
        before = server.spec()
        change(*arguments)
        assert before != server.spec() == driver.spec(), arguments


def test_changes_are_announced_within_a_second_with_no_reader(driver, serve):
    server = serve(driver)
    socket = driver.root / "run/nvidia-persistenced/socket"
    socket.parent.mkdir(parents=True)
    changes = [
        lambda: driver.smi("mig -i 0 -cgi 1g.10gb -C"),
        lambda: driver.sim("upgrade", "590.44.01"),
        socket.touch,
        socket.unlink,
    ]
    delays = []
    for change in changes:
        server.spec()
        before = announcement(server)
        change()
        began = time.monotonic()
        wait_for("the announcement", lambda before=before: announcement(server) != before)
        delays.append(time.monotonic() - began)
    # The machine may stall for one of them.
    assert sorted(delays)[-2] < ANNOUNCEMENT_SECONDS


def test_a_switch_of_mode_alone_is_announced_unless_the_driver_could_be_unloaded(driver, serve):
    control, socket = driver.root / "dev/nvidiactl", driver.root / "run/nvidia-persistenced/socket"
    control.unlink()
    control.touch()  # The simulator opens no real node.
    server = serve(driver)
    driver.smi("-L")
    driver.sim("fault", "log")
    holds("NVML is left alone without nvidia-persistenced", lambda: not driver.calls())

    def delay_of(change):
        before = announcement(server)
        change()
        began = time.monotonic()
        wait_for("the announcement", lambda: announcement(server) != before)
        return time.monotonic() - began

    def is_quiet():
        driver.sim("fault", "log")
        time.sleep(1)
        return not driver.calls()

    socket.parent.mkdir(parents=True)
    delay_of(socket.touch)
    delays = []
    for mode in (1, 0, 1):
        wait_for("the server to stop asking", is_quiet)
        delays.append(delay_of(lambda mode=mode: driver.smi(f"-i 1 -mig {mode}")))
    assert sorted(delays)[1] < ANNOUNCEMENT_SECONDS

    driver.sim("fault", "log")
    began = time.monotonic()
    while time.monotonic() < began + 2:
        control.open("w").close()
        time.sleep(0.01)
    assert driver.calls().count("nvmlInitWithFlags") <= 2 * (time.monotonic() - began) + 2


def test_nvml_is_asked_no_more_than_it_must_be(driver, serve):
    server = serve(driver)
    announced = announcement(server)
    driver.sim("fault", "log")
    holds("an idle server leaves NVML alone", lambda: not driver.calls() and not driver.state()["clients"])

    server.spec()
    assert driver.calls() == ["nvmlInitWithFlags", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetMigMode"]
    assert announcement(server) == announced

    driver.smi("-i 1 -mig 1")
    driver.cut("7g.80gb", card=1)
    server.spec(), server.spec()
    driver.sim("fault", "log")
    assert "1:0" in names(server.spec())
    assert driver.calls() == []


def test_without_traces_in_proc_every_read_asks_nvml(driver, serve):
    shutil.rmtree(driver.root / "proc/driver/nvidia/capabilities")
    server = serve(driver)
    for _ in range(3):
        driver.sim("fault", "log")
        assert "0:0" in names(server.spec())
        assert "nvmlDeviceGetGpuInstances" in driver.calls()


def test_the_driver_can_be_unloaded_and_is_not_loaded_again(driver, serve):
    server = serve(driver)
    driver.smi("-i 1 -mig 1")
    last = server.spec()
    assert not server.workers()
    driver.sim("unload")
    driver.sim("fault", "log")

    assert server.spec() == last
    assert "module is not loaded" in sync(driver, server).stderr
    assert driver.calls() == []

    driver.sim("load")
    assert server.spec() == driver.spec() != last
    assert sync(driver, server).returncode == 0


def test_a_server_may_start_before_the_driver(tmp_path, serve):
    driver = Driver(tmp_path / "driver", "l4:1")
    driver.root.rename(tmp_path / "aside")
    server = serve(driver)
    assert not server.path.is_symlink()
    assert "could not check" in sync(driver, server).stderr

    (tmp_path / "aside").rename(driver.root)
    wait_for("the spec", server.path.exists)
    assert server.spec() == driver.spec()


def test_a_hung_nvml_holds_a_reader_for_three_seconds(driver, serve):
    server = serve(driver)
    last = server.spec()
    driver.sim("fault", "hang", "nvmlInit*")

    with ThreadPoolExecutor() as pool:
        syncing, began = pool.submit(sync, driver, server), time.monotonic()
        assert server.spec() == last
        assert READER_DEADLINE - 1 < time.monotonic() - began < READER_DEADLINE + 3
        assert "NVML did not answer within 3 s" in syncing.result().stderr

    driver.cut("7g.80gb")
    driver.sim("fault", "clear")
    assert server.spec() == driver.spec()
    assert sync(driver, server).returncode == 0


def test_a_card_that_hangs_is_left_out_until_it_answers(driver, serve):
    server = serve(driver, GPUCARVE_NVML_DEADLINE_MS="500")
    driver.sim("fault", "hang", "nvmlDeviceGetMigMode", "--card", "1")
    wait_for("the card to go", lambda: {"0:0", "1"} & names(server.spec()) == {"0:0"})
    assert "card 1 is left out" in server.log()

    announced = announcement(server)
    driver.sim("fault", "clear")
    wait_for("a retry", lambda: announcement(server) != announced)
    wait_for("the card to return", lambda: "1" in names(server.spec()))


def test_a_killed_server_lets_its_readers_go_with_a_valid_spec(driver, serve):
    server = serve(driver)
    last = server.spec()
    driver.sim("fault", "hang", "nvmlInit*")
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(server.spec)
        wait_for("the check to begin", server.workers)
        server.kill()
        assert reader.result() == last

    driver.sim("fault", "clear")
    driver.cut("7g.80gb")
    assert server.spec() == last
    assert serve(driver).spec() == driver.spec()


def test_a_server_killed_at_any_moment_leaves_a_valid_spec(driver, serve):
    for moment, profiles in zip(range(20), itertools.cycle(["1g.10gb," * 6 + "1g.10gb", "7g.80gb"])):
        server = serve(driver)
        driver.cut(profiles)
        killer = threading.Timer(moment / 2000, server.kill)
        killer.start()
        while killer.is_alive():
            assert "1" in names(server.spec())
        assert "1" in names(server.spec())


def test_the_watchdog_is_fed_while_nvml_hangs_and_not_while_the_server_is_stuck(driver, serve):
    server = serve(driver, WATCHDOG_USEC="200000")
    driver.sim("fault", "hang", "nvmlInit*")
    driver.cut("7g.80gb")
    wait_for("the check to begin", server.workers)
    assert [server.systemd.recv(64) for _ in range(15)] == [b"WATCHDOG=1"] * 15

    server.process.send_signal(signal.SIGSTOP)
    server.systemd.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            server.systemd.recv(64)
    server.process.send_signal(signal.SIGCONT)


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = tmp_path / "gpucarve-cdi.service"
    text = (ROOT / "deploy/systemd" / unit.name).read_text()
    unit.write_text(text.replace("/usr/bin/gpucarve", str(BUILD / "gpucarve")))

    assert unit.name not in run("systemd-analyze", "verify", "--man=no", unit).stderr


def test_another_generators_spec_is_named(driver, serve):
    server = serve(driver)
    (server.directory / "claim.json").write_text(json.dumps({"kind": "k8s.nvidia.com/gpu"}))
    (server.directory / "broken.yaml").write_text("kind: [nvidia.com/gpu")
    assert sync(driver, server).returncode == 0

    (server.directory / "nvidia.yaml").write_text("---\ncdiVersion: 0.5.0\nkind: nvidia.com/gpu\n")
    server.wait_log("nvidia.yaml")
    result = sync(driver, server)
    assert result.returncode == 1 and "nvidia.yaml\n" in result.stderr and "remove it" in result.stderr


def test_one_server_keeps_a_directory_and_mends_or_reports_its_loss(driver, serve):
    server = serve(driver)
    assert "another server" in driver.cdi("serve", "--dir", server.directory, check=False).stderr

    server.path.unlink()
    wait_for("the link", server.path.exists)
    assert server.spec() == driver.spec()

    server.directory.rename(server.directory.with_name("gone"))
    assert server.process.wait(20) == 1
    assert "has been removed" in server.log()


def test_sync_only_warns_of_a_watcher_that_is_no_runtime(driver, serve):
    server, libc, in_moved_to = serve(driver), ctypes.CDLL(None), 0x80
    with open(libc.inotify_init1(os.O_CLOEXEC), "rb", buffering=0) as events:
        assert libc.inotify_add_watch(events.fileno(), bytes(server.directory), in_moved_to) > 0
        result = sync(driver, server)

        assert result.returncode == 0 and f"(process {os.getpid()}) watches" in result.stderr
        assert b"gpucarve.json" in events.read(4096)


def test_sync_needs_no_server_and_its_spec_is_for_every_user(driver, tmp_path):
    directory = tmp_path / "new/cdi"
    for profile in ("7g.80gb", "1g.10gb"):
        driver.cut(profile)
        run(*driver.command("sync", "--dir", directory), umask=0o077)
        assert json.loads((directory / "gpucarve.json").read_text()) == driver.spec()

    spec = (directory / "gpucarve.json").resolve()
    assert [path.stat().st_mode & 0o777 for path in (spec, spec.parent, directory)] == [0o644, 0o755, 0o755]
