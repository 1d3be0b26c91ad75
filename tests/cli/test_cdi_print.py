"""gpucarve cdi print: what the spec says, for simulated driver roots."""

import json
import re
import shutil
from pathlib import Path

import pytest
from cdi_host import BUILD, Driver, names, run

# The fields that version 0.5.0 has. A runtime rejects the whole file for any other.
FIELDS = {
    "deviceNodes": {"path", "hostPath", "type", "major", "minor", "fileMode", "permissions", "uid", "gid"},
    "mounts": {"hostPath", "containerPath", "options", "type"},
    "hooks": {"hookName", "path", "args", "env", "timeout"},
}


def check_rules(spec):
    assert spec.keys() == {"cdiVersion", "kind", "devices", "containerEdits"}
    assert (spec["cdiVersion"], spec["kind"]) == ("0.5.0", "nvidia.com/gpu")
    assert len(names(spec)) == len(spec["devices"]) > 0
    for device in spec["devices"]:
        assert device.keys() == {"name", "containerEdits"}
        assert re.fullmatch(r"[A-Za-z0-9]([\w.:-]*[A-Za-z0-9])?", device["name"])
    for edits in (owner["containerEdits"] for owner in (spec, *spec["devices"])):
        assert any(edits.values())
        assert edits.keys() <= {"env", *FIELDS}
        assert all(re.match(r"\w+=", variable) for variable in edits.get("env", []))
        for kind, allowed in FIELDS.items():
            for entry in edits.get(kind, []):
                assert entry.keys() <= allowed
                assert all(value[0] == "/" for key, value in entry.items() if key.lower().endswith("path"))
    places = [mount["containerPath"] for mount in spec["containerEdits"]["mounts"]]
    assert len(set(places)) == len(places)


def nodes(spec, name):
    [device] = (device for device in spec["devices"] if device["name"] == name)
    return {node["path"].removeprefix("/dev/") for node in device["containerEdits"]["deviceNodes"]}


def mounts(spec):
    return {mount["containerPath"]: mount for mount in spec["containerEdits"]["mounts"]}


def common_nodes(spec):
    return {node["path"].removeprefix("/dev/") for node in spec["containerEdits"]["deviceNodes"]}


def test_devices_go_by_index_slice_uuid_and_all_whatever_their_minors(tmp_path):
    driver = Driver(tmp_path / "driver", "l4:1,h100-80gb:2", "--mig", "on", "--minors", "reversed")
    driver.cut("3g.40gb:4,1g.10gb:0", card=1)
    cards, slices, spec = driver.uuids("GPU-"), driver.uuids("MIG-"), driver.spec()

    check_rules(spec)
    assert names(spec) == {"0", cards[0], "1:0", "1:1", *slices, "all", "management"}
    assert nodes(spec, "0") == nodes(spec, cards[0]) == {"nvidia2", "dri/card1", "dri/renderD128"}
    table = (driver.root / "proc/driver/nvidia-caps/mig-minors").read_text()
    minors = dict(line.split() for line in table.splitlines())
    for piece in driver.state()["cards"][1]["slices"]:
        paths = (f"gpu1/gi{piece['gi']}/access", f"gpu1/gi{piece['gi']}/ci0/access")
        expected = {"nvidia1", *(f"nvidia-caps/nvidia-cap{minors[path]}" for path in paths)}
        assert nodes(spec, piece["uuid"]) == nodes(spec, f"1:{slices.index(piece['uuid'])}") == expected
    assert nodes(spec, "all") == nodes(spec, "0") | nodes(spec, "1:0") | nodes(spec, "1:1")
    rights = {f"nvidia-caps/nvidia-cap{minors[right]}" for right in ("config", "monitor")}
    assert nodes(spec, "management") == {"nvidia0", "nvidia1", "nvidia2", *rights}


@pytest.mark.parametrize(
    "root, layout",
    [
        *(("host", layout) for layout in ("talos", "talos-1.13", "bottlerocket")),
        ("run/nvidia/driver", "debian"),
        ("run/nvidia/driver", "lib64"),
        ("home/kubernetes/bin/nvidia", "gke"),
    ],
)
def test_the_spec_keeps_the_rules_and_names_files_of_its_root(tmp_path, root, layout):
    driver = Driver(tmp_path / 'a "b" \\' / root, "h100-80gb:2", "--layout", layout)
    spec = driver.spec()

    check_rules(spec)
    assert {"/usr/bin/nvidia-smi", "/usr/lib64/libcuda.so.1", "/usr/lib64/libnvidia-ml.so"} <= mounts(
        spec
    ).keys()
    assert "hooks" not in spec["containerEdits"]
    assert not any(variable.startswith("LD_") for variable in spec["containerEdits"]["env"])
    for mount in spec["containerEdits"]["mounts"]:
        source = Path(mount["hostPath"])
        assert source.is_relative_to(driver.root) and source.is_file() and "ro" in mount["options"]
        assert ".so" not in source.name or source.read_bytes()[:5] == b"\x7fELF\x02"
    assert all(Path(node["hostPath"]).is_char_device() for node in spec["containerEdits"]["deviceNodes"])


def test_the_default_root_is_the_hosts(tmp_path):
    driver = Driver(tmp_path / "driver", "h100-80gb:2")
    program = BUILD / "gpucarve"
    for file in (program, *map(Path, re.findall(r"/\S+", run("ldd", program).stdout))):
        copy = driver.root / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    (driver.root / "proc/self").mkdir()
    (driver.root / "proc/self/exe").symlink_to(program)
    (driver.root / "proc/self/environ").write_text("ASAN_OPTIONS=detect_leaks=0\0")  # It needs a real /proc.

    inside = run("chroot", driver.root, program, "cdi", "print")
    spec, outside = json.loads(inside.stdout), driver.spec()

    check_rules(spec)
    assert names(spec) == names(outside)
    assert [f"{driver.root}{mount['hostPath']}" for mount in spec["containerEdits"]["mounts"]] == [
        mount["hostPath"] for mount in outside["containerEdits"]["mounts"]
    ]
    assert not any("hostPath" in node for node in spec["containerEdits"]["deviceNodes"])


def test_a_hook_runs_only_when_it_is_named(tmp_path):
    driver = Driver(tmp_path / "driver", "l4:1")
    spec = driver.spec("--hook", "/bin/true")

    check_rules(spec)
    assert [hook["args"][1] for hook in spec["containerEdits"]["hooks"]] == [
        "enable-cuda-compat",
        "update-ldcache",
    ]
    # CUDA's images have /usr/local/nvidia/lib64 in LD_LIBRARY_PATH, which outranks what the hook does.
    assert not any(path.startswith("/usr/local/nvidia") for path in mounts(spec))
    folder = spec["containerEdits"]["hooks"][1]["args"][-1]
    assert (
        f"{folder}/libcuda.so" in mounts(spec)
        and f"TRITON_LIBCUDA_PATH={folder}" in spec["containerEdits"]["env"]
    )
    assert "not the absolute path" in driver.cdi("print", "--hook", "true", check=False).stderr


def test_a_lost_card_costs_no_other_and_no_card_is_still_a_spec(tmp_path):
    driver = Driver(tmp_path / "driver", "l4:2")
    second = driver.uuids("GPU-")[1]
    driver.sim("fault", "lost", "0")
    result = driver.cdi("print")

    assert "card 0 is left out" in result.stderr
    assert names(json.loads(result.stdout)) == {"1", second, "all", "management"}
    check_rules(Driver(tmp_path / "empty", "none").spec())


def test_a_driver_that_cannot_work_gives_its_reason_and_no_spec(tmp_path):
    driver = Driver(tmp_path / "driver", "l4:1")

    def complaint():
        result = driver.cdi("print", check=False)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    next(driver.root.glob("usr/lib/x86*/libcuda.so.580*")).unlink()
    assert "no 64-bit libcuda.so.1" in complaint()
    driver.sim("upgrade", "590.44.01", "--files-only")
    assert "reload the kernel module" in complaint()
    shutil.rmtree(driver.root)
    assert "--driver-root" in complaint()


def test_a_spec_that_cannot_be_written_is_a_failure(tmp_path):
    command = Driver(tmp_path / "driver", "l4:1").command("print")
    result = run("sh", "-c", '"$@" >/dev/full', "-", *command, check=False)

    assert result.returncode == 1 and "No space left" in result.stderr


@pytest.mark.parametrize("known_by", ["ld.so.conf", "ld.so.cache", "old ld.so.cache"])
def test_the_driver_is_found_in_any_folder_that_the_roots_loader_knows(tmp_path, known_by):
    driver = Driver(tmp_path / "driver", "l4:1")
    (driver.root / "opt").mkdir()
    next(driver.root.glob("usr/lib/x86_64*")).rename(driver.root / "opt/gpu")
    assert "there is no libnvidia-ml.so.1" in driver.cdi("print", check=False).stderr

    (driver.root / "etc/ld.so.conf.d").mkdir()
    (driver.root / "etc/ld.so.conf.d/gpu.conf").write_text(
        "# The driver\r\n /opt/gpu # here\ninclude ../ld.so.conf\n"
    )
    (driver.root / "etc/ld.so.conf").write_text("include /etc/ld.so.conf.d/*.conf\n")
    if "cache" in known_by:
        (driver.root / "etc/ld.so.conf").write_text("/opt/gpu\n")
        run("ldconfig", "-r", driver.root, "-c", "compat" if "old" in known_by else "new")
        (driver.root / "etc/ld.so.conf").unlink()
    assert (
        Path(mounts(driver.spec())["/usr/lib64/libcuda.so.1"]["hostPath"]).parent == driver.root / "opt/gpu"
    )


def test_the_versioned_files_are_enough_and_those_of_the_loaded_module_are_taken(tmp_path):
    driver = Driver(tmp_path / "driver", "l4:1")
    libraries = next(driver.root.glob("usr/lib/x86_64*"))
    for link in filter(Path.is_symlink, list(libraries.iterdir())):
        link.unlink()
    older = Driver(tmp_path / "older", "l4:1", "--driver-version", "535.261.03")
    shutil.copy(next(older.root.glob("usr/lib/x86_64*/libnvidia-ml.so.535*")), libraries)

    assert mounts(driver.spec())["/usr/lib64/libnvidia-ml.so.1"]["hostPath"].endswith(".so.580.65.06")


@pytest.mark.parametrize(("layout", "program"), [("debian", "modprobe"), ("talos", "nvidia-modprobe")])
def test_nvidia_uvm_is_loaded_with_what_the_root_has(tmp_path, layout, program):
    driver = Driver(tmp_path / "driver", "l4:1", "--layout", layout, "--no-uvm")
    result = driver.cdi("print")
    assert f"nvidia-uvm with {program}" in result.stderr and "nvidia-uvm" in common_nodes(
        json.loads(result.stdout)
    )

    driver.sim("reboot")
    next(driver.root.rglob(program)).unlink()
    assert "modprobe nvidia-uvm" in driver.cdi("print", check=False).stderr


@pytest.mark.parametrize("command", [("cdi", "print"), ("plan",), ("doctor",)])
def test_wsl_is_refused_by_name(tmp_path, command):
    driver = Driver(tmp_path / "driver", "rtx-3090:1", "--layout", "wsl")
    result = run(BUILD / "gpucarve", *command, "--driver-root", driver.root, check=False)
    assert result.returncode == 1 and "this is WSL" in result.stdout + result.stderr


@pytest.mark.parametrize("layout", ["debian", "talos"])
def test_vulkan_egl_and_opencl_find_the_driver_and_its_libraries(tmp_path, layout):
    found = mounts(Driver(tmp_path / "driver", "l4:1", "--layout", layout).spec())
    for path in (
        "/etc/vulkan/icd.d/nvidia_icd.json",
        "/etc/vulkan/implicit_layer.d/nvidia_layers.json",
        "/etc/OpenCL/vendors/nvidia.icd",
        "/usr/share/glvnd/egl_vendor.d/10_nvidia.json",
        "/usr/share/egl/egl_external_platform.d/15_nvidia_gbm.json",
    ):
        (library,) = re.findall(r"lib[\w-]+\.so\.\d", Path(found[path]["hostPath"]).read_text())
        assert f"/usr/lib64/{library}" in found
    assert "/usr/share/nvidia/nvoptix.bin" in found


def test_a_socket_is_not_mounted_read_only(tmp_path):
    driver = Driver(tmp_path / "driver", "l4:1")
    (driver.root / "var/run/nvidia-fabricmanager").mkdir(parents=True)
    (driver.root / "var/run/nvidia-fabricmanager/socket").touch()
    options = mounts(driver.spec())["/run/nvidia-fabricmanager/socket"]["options"]
    assert "noexec" in options and "ro" not in options


def test_gpudirect_is_given_only_on_request(tmp_path):
    driver = Driver(tmp_path / "driver", "l4:1", "--gpudirect")
    plain = driver.spec()

    def added(features):
        spec = driver.spec("--gpudirect", features)
        check_rules(spec)
        return (common_nodes(spec) - common_nodes(plain)) | (mounts(spec).keys() - mounts(plain).keys())

    assert added("gdrcopy") == {"gdrdrv"}
    assert added("storage") == {"nvidia-fs0", "nvidia-fs1", "/run/udev", "/etc/cufile.json"}
    assert added("rdma,gdrcopy") == {"infiniband/uverbs0", "infiniband/rdma_cm", "gdrdrv"}
    assert "choose from gdrcopy" in driver.cdi("print", "--gpudirect", "gds", check=False).stderr
