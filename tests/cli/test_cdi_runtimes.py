"""gpucarve cdi under real Podman and real containerd. The cards are simulated."""

import json
import random
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from cdi_host import (
    BUILD,
    DEBIAN,
    ENV,
    RED_HAT,
    ROUNDS,
    Containerd,
    Driver,
    Host,
    Podman,
    Refused,
    Server,
    holds,
    probed,
    wait_for,
)

PLACES = [
    *(f"1g.10gb:{start}" for start in range(7)),
    *("2g.20gb:0", "2g.20gb:2", "2g.20gb:4", "3g.40gb:0", "3g.40gb:4", "4g.40gb:0", "7g.80gb:0"),
]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with closing(Host(tmp_path_factory.mktemp("host"))) as host:
        yield host


@pytest.fixture(scope="module")
def podman(host):
    return Podman(host)


@pytest.fixture
def containerd(host):
    with closing(Containerd(host)) as containerd:
        yield containerd


@pytest.fixture
def serve(host):
    with ExitStack() as servers:
        yield lambda driver: servers.enter_context(closing(Server(driver, host.cdi_dir)))
    (host.cdi_dir / "gpucarve.json").unlink()
    shutil.rmtree(host.cdi_dir / ".gpucarve")


@pytest.fixture
def driver(tmp_path):
    """Card 0 is in MIG mode, and card 1 is whole."""
    driver = Driver(tmp_path / "driver", "h100-80gb:2", "--minors", "reversed", "--quirk", "fresh-mig-uuids")
    driver.smi("-i 0 -mig 1")
    return driver


def recut(driver, rounds):
    """Gives card 0 a new slice each round, and yields its UUID, a name for it, and the last one's UUID."""
    choices, last = random.Random(5), "0:1"
    for _ in range(rounds):
        driver.cut(choices.choice(PLACES))
        [new] = driver.uuids("MIG-")
        yield new, choices.choice([new, "0:0"]), last
        last = new


def test_podman_starts_on_the_new_slice_at_once_200_times(driver, serve, podman):
    serve(driver)
    for number, (new, name, removed) in enumerate(recut(driver, ROUNDS)):
        if number % 20 == 1:
            assert "unresolvable CDI devices" in podman.run(removed, "true", check=False).stderr
        assert probed(podman.run(name, "cuda-probe").stdout) == [new]


def test_eight_podmans_start_on_the_new_slice_at_once(driver, serve, podman):
    serve(driver)
    with ThreadPoolExecutor(8) as pool:
        for new, _, _ in recut(driver, ROUNDS // 20):
            results = pool.map(lambda name: podman.run(name, "cuda-probe"), [new, "0:0"] * 4)
            assert [probed(result.stdout) for result in results] == [[new]] * 8


def test_containerd_starts_on_the_new_slice_after_sync_200_times(driver, serve, containerd):
    server = serve(driver)
    for number, (new, name, removed) in enumerate(recut(driver, ROUNDS)):
        if number == ROUNDS * 9 // 10:
            server.close()  # sync does without
        driver.cdi("sync", "--dir", server.directory)
        if number % 20 == 1:
            with pytest.raises(Refused, match="unresolvable CDI devices"):
                containerd.run(removed, "true")
        assert probed(containerd.run(name, "cuda-probe")) == [new]


def test_containerd_follows_without_sync_and_then_both_rest(driver, serve, containerd):
    server = serve(driver)
    driver.cut("3g.40gb")
    [new] = driver.uuids("MIG-")

    def start():
        try:
            return containerd.run(new, "cuda-probe")
        except Refused:
            return None

    assert probed(wait_for("containerd to learn of the slice", start)) == [new]

    # Each read puts a new copy in place. A few may still be on their way, where a loop would make hundreds.
    driver.cdi("sync", "--dir", server.directory)
    copies = set()
    holds("both rest", lambda: copies.add(server.path.stat().st_ctime_ns) or len(copies) <= 3, seconds=2)


def test_the_next_container_has_the_upgraded_driver(driver, serve, podman, containerd):
    server = serve(driver)
    version = (
        "sh",
        "-c",
        "cuda-probe >/dev/null && nvidia-smi --query-gpu=driver_version --format=csv,noheader",
    )

    for new in ("570.86.15", "590.44.01"):
        driver.sim("upgrade", new)
        assert podman.run("1", *version).stdout.strip() == new
        driver.cdi("sync", "--dir", server.directory)
        assert containerd.run("1", *version) == new


def test_only_the_management_device_repartitions_and_the_next_container_uses_it(driver, serve, podman):
    driver.cut("3g.40gb")
    serve(driver)
    with subprocess.Popen([BUILD / "gpucarve-sim", "serve", driver.root]) as lender, ExitStack() as stack:
        stack.callback(lender.terminate)
        wait_for("the simulator's socket", (driver.root / "run/nvidia-persistenced/socket").exists)

        refusal = podman.run("all", "nvidia-smi", "mig", "-i", "0", "-dci", check=False)
        assert refusal.returncode and "Insufficient Permissions" in refusal.stdout + refusal.stderr

        script = "nvidia-smi mig -dci && nvidia-smi mig -dgi && nvidia-smi mig -cgi 4g.40gb,2g.20gb -C"
        podman.run("management", "sh", "-c", script)
        [device] = json.loads(podman.run("0:1", "cuda-probe").stdout)["devices"]
        assert device["uuid"] == driver.uuids("MIG-")[1] and device["name"].endswith("2g.20gb")

        script = "nvidia-smi -i 1 -mig 1 && nvidia-smi mig -i 1 -cgi 7g.80gb -C"
        podman.run("management", "sh", "-c", script, options=["--cap-add=SYS_ADMIN"])
        assert probed(podman.run("1:0", "cuda-probe").stdout) == driver.uuids("MIG-")[2:]
        assert "unresolvable CDI devices" in podman.run("1", "true", check=False).stderr


@pytest.mark.parametrize("layout", ["debian", "lib64", "gke"])
def test_frameworks_find_the_libraries_in_debian_and_red_hat_images(tmp_path, serve, podman, layout):
    driver = Driver(tmp_path / "driver", "l4:2", "--layout", layout)
    serve(driver)

    for image, folder in ((DEBIAN, "-linux-gnu/"), (RED_HAT, "/lib64/")):
        found = json.loads(podman.run("1", "cuda-probe", "libraries", image=image).stdout)
        assert all(found.values()) and folder in found["pytorch"], found
        assert probed(podman.run("all", "cuda-probe", image=image).stdout) == [
            card["uuid"] for card in driver.state()["cards"]
        ]


def test_a_slice_has_all_its_nodes_and_their_rules_though_the_host_lacks_them(tmp_path, serve, podman, host):
    driver = Driver(tmp_path / "driver", "h100-80gb:1", "--mig", "on", "--quirk", "no-capability-nodes")
    driver.cut("1g.10gb")
    serve(driver)
    assert probed(podman.run(None, "cuda-probe", check=False).stdout) == []

    # A runtime that rewrites the container's cgroup, as at an update, starts again from these rules.
    container = podman.run("0:0", options=["--detach"]).stdout.strip()
    try:
        path = host.run(*podman.COMMAND, "inspect", "--format={{.OCIConfigPath}}", container).stdout.strip()
        linux = json.loads(host.run("cat", path).stdout)["linux"]
        seen = host.run(*podman.COMMAND, "exec", container, "cuda-probe").stdout
    finally:
        host.run(*podman.COMMAND, "rm", "--force", container)
    allowed = {
        (rule.get("major"), rule.get("minor")) for rule in linux["resources"]["devices"] if rule["allow"]
    }

    assert probed(seen) == driver.uuids("MIG-")
    assert sum("nvidia-caps" in node["path"] for node in linux["devices"]) == 2
    assert {(node["major"], node["minor"]) for node in linux["devices"]} <= allowed


def test_sync_does_not_wait_for_a_podman_that_is_attached_to_its_container(driver, serve, podman):
    server = serve(driver)
    command = podman.command("1", "sh", "-c", "echo started; read line", options=["--interactive"])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENV) as attached:
        assert attached.stdout.readline() == b"started\n"
        assert driver.cdi("sync", "--dir", server.directory).stderr == ""


def test_a_spec_in_etc_conflicts_with_ours_in_run(driver, serve, host):
    serve(driver)
    host.run("tee", "/etc/cdi/nvidia.yaml", input="kind: nvidia.com/gpu\n")
    result = host.run(*driver.command("sync"), check=False)
    host.run("rm", "/etc/cdi/nvidia.yaml")

    assert result.returncode == 1 and "/etc/cdi/nvidia.yaml" in result.stderr


def test_sync_names_a_runtime_that_does_not_read(driver, serve, containerd):
    server = serve(driver)
    with containerd.paused():
        result = driver.cdi("sync", "--dir", server.directory, check=False)

    assert result.returncode == 1 and re.search(rf"containerd \(process {containerd.pid}\)", result.stderr)


@pytest.mark.skipif(not shutil.which("nvidia-cdi-hook"), reason="NVIDIA's nvidia-cdi-hook is not on PATH")
@pytest.mark.parametrize(
    ("in_image", "used"), [("590.48.01", "/usr/local/cuda/compat/"), ("570.86.10", "/usr/lib/nvidia-host/")]
)
def test_with_nvidias_hook_a_newer_libcuda_of_the_image_comes_first(
    driver, host, podman, tmp_path, in_image, used
):
    compat = tmp_path / "compat"
    compat.mkdir()
    shutil.copy(
        next(driver.root.glob("usr/lib/*64-linux-gnu/libcuda.so.1")), compat / f"libcuda.so.{in_image}"
    )
    (compat / "libcuda.so.1").symlink_to(f"libcuda.so.{in_image}")
    spec = host.cdi_dir / "hooked.json"
    spec.write_text(json.dumps(driver.spec("--hook", shutil.which("nvidia-cdi-hook"))))
    as_cuda_image = [
        f"--volume={compat}:/usr/local/cuda/compat",
        "--env=LD_LIBRARY_PATH=/usr/local/nvidia/lib64",
    ]
    try:
        found = json.loads(podman.run("1", "cuda-probe", "libraries", options=as_cuda_image).stdout)
    finally:
        spec.unlink()
    assert found["pytorch"].startswith(used)
