"""The chart's hook, which reads the policies before Helm installs anything."""

import pytest
import yaml

from .harness import BUILD, CHART, ROOT, run

TYPO = "version: gpucarve.io/v1\ncards:\n- match: {index: [0]}\n  timeSlicng: {replicas: 4}\n"
TWO_FILES = {"kind": "ConfigMap", "apiVersion": "v1", "data": {"a": "version: v1", "b": "version: v1"}}


def failures(folder, **files):
    """Runs the hook's commands on the files that the chart gives it."""
    options = []
    for value, text in files.items():
        (folder / "given").mkdir(exist_ok=True)
        (folder / "given" / value).write_bytes(text.encode())
        options.append(f"--set-file={value}={folder}/given/{value}")
    rendered = run("helm", "template", CHART, "--show-only=templates/policy-check.yaml", *options).stdout
    objects = {each["kind"]: each for each in yaml.safe_load_all(rendered) if each}
    for name, text in objects["ConfigMap"]["data"].items():
        (folder / name).write_bytes(text.encode())
    results = [
        run("env", "-C", folder, BUILD / "gpucarve", *container["args"], check=False)
        for container in objects["Job"]["spec"]["template"]["spec"]["containers"]
    ]
    return [result.stderr for result in results if result.returncode]


def test_no_example_fails_although_each_is_for_other_cards(tmp_path):
    examples = {path.stem: path.read_text() for path in (ROOT / "examples/policies").glob("*.yaml")}
    layouts = examples.pop("mig-parted")
    named = {f"policies.{name}": "\ufeff" + text.replace("\n", "\r\n") for name, text in examples.items()}
    assert len(named) > 3
    assert failures(tmp_path, policy=yaml.safe_dump(TWO_FILES), migConfig=layouts, **named) == []


@pytest.mark.parametrize("value", ["policy", "policies.other", "migConfig"])
def test_each_file_is_checked_under_the_name_of_its_value(tmp_path, value):
    (failure,) = failures(tmp_path, **{value: "version: v1\nmig-configs:\n  a: [}\n"})
    assert f"{value}:3: " in failure


@pytest.mark.own_cluster
def test_helm_install_fails_with_the_line_of_a_typo_and_succeeds_once_it_is_mended(cluster, tmp_path):
    def install(text):
        (tmp_path / "policy.yaml").write_text(text)
        values = (
            f"--set=driverRoot={cluster.folder}/driver,api=device-plugin",
            f"--set-file=policy={tmp_path}/policy.yaml",
        )
        where = "--namespace=gpucarve", "--create-namespace"
        return cluster.run("helm", "upgrade", "--install", "gpucarve", CHART, *where, *values, check=False)

    api = cluster.api.within("gpucarve")
    cluster.load_image()
    failed = install(TYPO)
    assert failed.returncode != 0
    assert "policy:4: " in failed.stderr + failed.stdout and "timeSlicing" in failed.stderr + failed.stdout
    assert not api.all("daemonsets")

    mended = install(TYPO.replace("Slicng", "Slicing"))
    assert mended.returncode == 0, mended.stderr
    assert api.all("daemonsets") and not api.all("jobs")
