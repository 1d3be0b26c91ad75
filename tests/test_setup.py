"""scripts/setup without conda, when it downloads Kubernetes. A folder stands in for the site."""

import hashlib
import platform
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl")
PROVIDE = """source scripts/lib/common.sh; source scripts/setup.d/fetch.sh; source scripts/setup.d/tools.sh
    conda_install() { false; }
    provide_kubernetes
    kubelet --version"""


@pytest.fixture
def site(tmp_path):
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    folder = tmp_path / "site/v1.34.3/bin/linux" / architecture
    folder.mkdir(parents=True)
    for program in PROGRAMS:
        content = b"#!/bin/sh\necho Kubernetes v1.34.3\n"
        (folder / program).write_bytes(content)
        (folder / f"{program}.sha256").write_text(hashlib.sha256(content).hexdigest())
    return folder


@pytest.fixture
def tools(tmp_path):
    """It starts with a kubelet of another version, which hides any that this machine has."""
    folder = tmp_path / "tools/bin"
    folder.mkdir(parents=True)
    (folder / "kubelet").write_text("#!/bin/sh\necho Kubernetes v1.33.0\n")
    (folder / "kubelet").chmod(0o755)
    return folder


def provide(site, tools, kubernetes=""):
    settings = {
        "GPUCARVE_KUBERNETES": kubernetes,
        "PATH": "/usr/bin:/bin",
        "GPUCARVE_TOOLS": tools.parent,
        "GPUCARVE_KUBERNETES_URL": site.parents[3].as_uri(),
    }
    return subprocess.run(["bash", "-c", PROVIDE], cwd=ROOT, env=settings, capture_output=True, text=True)


def test_kubernetes_is_downloaded_once(site, tools):
    first = provide(site, tools)
    assert first.returncode == 0, first.stderr
    assert all((tools / program).read_bytes() == (site / program).read_bytes() for program in PROGRAMS)

    second = provide(site, tools)
    assert (second.returncode, second.stderr) == (0, "")


def test_a_download_with_the_wrong_checksum_is_not_kept(site, tools):
    (site / "kube-proxy").write_text("cut short")
    result = provide(site, tools)
    assert result.returncode != 0
    assert "kube-proxy has the SHA-256" in result.stderr
    assert not list(tools.parent.rglob("kube-proxy*"))


def test_another_version_is_downloaded_beside_the_default(site, tools):
    provide(site, tools)
    other = Path(str(site).replace("1.34.3", "1.36.2"))
    other.mkdir(parents=True)
    for program in PROGRAMS:
        content = b"#!/bin/sh\necho Kubernetes v1.36.2\n"
        (other / program).write_bytes(content)
        (other / f"{program}.sha256").write_text(hashlib.sha256(content).hexdigest())

    assert provide(site, tools, "1.36.2").stdout == "Kubernetes v1.36.2\n"
    again = provide(site, tools, "v1.36.2")
    assert (again.stdout, again.stderr) == ("Kubernetes v1.36.2\n", "")
    assert provide(site, tools).stdout == "Kubernetes v1.34.3\n"


def test_a_folder_of_programs_is_used_as_it_is(site, tools):
    for program in PROGRAMS[1:]:
        (site / program).chmod(0o755)
    assert "which has no kube-apiserver" in provide(site, tools, str(site)).stderr

    (site / PROGRAMS[0]).chmod(0o755)
    assert provide(site, tools, str(site)).stdout == "Kubernetes v1.34.3\n"
    assert "1.33.0" in (tools / "kubelet").read_text()
