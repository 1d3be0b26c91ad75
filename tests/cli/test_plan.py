"""gpucarve plan: what policies offer, and what wrong ones are told."""

import json
import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUCARVE_BUILD") or ROOT / "build").resolve()


def run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


class Planner:
    """Runs gpucarve plan on a policy that is called p.yaml. `cards` is MODEL:N, or a driver root."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, cards, policy, *options):
        (self.folder / "p.yaml").write_bytes(policy.encode() if isinstance(policy, str) else policy)
        source = "--driver-root" if isinstance(cards, Path) else "--gpus"
        return run(BUILD / "gpucarve", "plan", source, cards, "--policy", "p.yaml", *options, cwd=self.folder)

    def json(self, cards, policy="", *options):
        result = self.run(cards, policy, "-o", "json", *options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def resources(self, cards, policy="", *options):
        resources = self.json(cards, policy, *options)["resources"]
        return {name.removeprefix("nvidia.com/"): count for name, count in resources.items()}

    def error(self, cards, policy, *options):
        result = self.run(cards, policy, *options)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr

    def simulate(self, gpus, *options):
        root = self.folder / "driver"
        result = run(BUILD / "gpucarve-sim", "create", root, "--gpus", gpus, *options)
        assert result.returncode == 0, result.stderr
        return root


@pytest.fixture
def plan(tmp_path):
    return Planner(tmp_path)


def smi(root, *arguments):
    result = run(root / "usr/bin/nvidia-smi", *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def config_map(**files):
    data = "".join(f"  {key}: |-\n{textwrap.indent(text, '    ')}" for key, text in files.items())
    return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: config\ndata:\n" + data


def rule(*lines):
    """The rule starts on line 3."""
    return "version: gpucarve.io/v1\ncards:\n- " + "\n  ".join(lines) + "\n"


def shared(*items, kind="timeSlicing"):
    """The first item is on line 4."""
    return f"sharing:\n  {kind}:\n    resources:\n" + "".join(f"    - {{{item}}}\n" for item in items)


def parted(*items):
    """The first item is on line 4."""
    return "version: v1\nmig-configs:\n  mine:\n" + "".join(f"  - {{{item}}}\n" for item in items)


FIRST_CARD_SHARED = """\
version: v1
sharing:
  timeSlicing:
    renameByDefault: true
    resources:
    - name: nvidia.com/gpu
      replicas: 10
      devices: [0]
"""

AS_JSON = {
    "sharing": {
        "timeSlicing": {
            "renameByDefault": True,
            "resources": [{"name": "nvidia.com/gpu", "replicas": 10.0, "devices": ["0"]}],
        }
    }
}

WAYS_OF_TYPING = {
    "clean": FIRST_CARD_SHARED,
    "id": FIRST_CARD_SHARED.replace("devices: [0]", "id: 0"),
    "count": FIRST_CARD_SHARED.replace("devices: [0]", "devices: 1"),
    "windows": "\ufeff" + FIRST_CARD_SHARED.replace("\n", "\r\n"),
    "utf-16": FIRST_CARD_SHARED.encode("utf-16"),
    "comments": "# ours\n---\n" + FIRST_CARD_SHARED.replace("\n", "  # note\n") + "---\n",
    "web page": FIRST_CARD_SHARED.replace(" ", "\u00a0"),
    "quoted": FIRST_CARD_SHARED.replace("10", '"10"').replace("[0]", "['0']").replace("true", '"True"'),
    "letter case": FIRST_CARD_SHARED.replace("timeSlicing", "timeslicing"),
    "anchors": FIRST_CARD_SHARED.replace("- name: nvidia.com/gpu", "- <<: &base {name: gpu, replicas: 2}"),
    "json": json.dumps(AS_JSON, indent="\t"),
    "config map": config_map(any=FIRST_CARD_SHARED),
    "config map of several": config_map(other="version: v1\n", default=FIRST_CARD_SHARED),
    "config map as json": json.dumps({"kind": "ConfigMap", "data": {"any": FIRST_CARD_SHARED}}),
    "the plugin's log": FIRST_CARD_SHARED
    + "flags: {migStrategy: none, gdsEnabled: null, nvidiaDriverRoot: /,\n"
    + "  plugin: {passDeviceSpecs: false, deviceListStrategy: [envvar], deviceIDStrategy: uuid}}\n"
    + "resources: {gpus: [{pattern: '*', name: nvidia.com/gpu}]}\nimex: {}\n",
}


@pytest.mark.parametrize("way", WAYS_OF_TYPING)
def test_a_file_means_the_same_however_it_is_typed(plan, way):
    result = plan.json("t4:4", WAYS_OF_TYPING[way])
    assert result["resources"] == {"nvidia.com/gpu.shared": 10, "nvidia.com/gpu": 3}
    assert result["cards"][0]["resources"] == {"nvidia.com/gpu.shared": 10}
    assert result["warnings"] == []


def test_a_key_picks_one_file_of_a_config_map(plan):
    policy = config_map(whole="version: v1\n", shared=FIRST_CARD_SHARED)
    assert plan.resources("t4:2", policy, "--key", "whole") == {"gpu": 2}
    assert "it has whole, shared" in plan.error("t4:2", policy, "--key", "other")
    assert "not a ConfigMap" in plan.json("t4:2", "version: v1", "--key", "other")["warnings"][0]
    for mounted in ("version: v1\n", config_map(any="version: v1\n")):
        assert plan.json("t4:2", mounted, "--key", "p.yaml")["warnings"] == []


MISTAKES = [
    (FIRST_CARD_SHARED.replace("[0]", "0"), 8, 'write "devices: [0]"'),
    (config_map(any=FIRST_CARD_SHARED.replace("[0]", "0")), 14, 'write "devices: [0]"'),
    (config_map(a="version: v1\n", b="version: v1\n"), 5, "--key"),
    (config_map(a="version: v1\n").replace("|-", ""), 6, 'write "a: |"'),
    (config_map(a="version: v1\n") + "sharing: {}\n", 8, '"sharing" is not a known key'),
    ("flags:\n  renameByDefault: true\n", 2, "belongs under sharing.timeSlicing or under sharing.mps"),
    ("version: v1\nmigStrategy: mixed\n", 2, "belongs under flags"),
    ("sharing:\ntimeSlicing: {}\n", 2, "belongs under sharing"),
    ("version: v1\nresources:\n- {name: gpu, replicas: 2}\n", 2, "belongs under sharing.timeSlicing"),
    ("sharing:\n  mps:\n    resources:\n      name: gpu\n", 3, 'start each item with "- "'),
    ("sharing:\n  mps:\n    renameByDefault: true\n", 2, "shares nothing"),
    ("sharing:\n  mps: {}\n  MPS: {}\n", 3, "given twice"),
    ("flags: {migStrategy: mix}", 1, "none, single, mixed"),
    ("version: v2", 1, "choose from v1"),
    ("just some words", 1, "keys and values"),
    (FIRST_CARD_SHARED.replace("renameByDefault", "renamebydefault"), 4, 'mean "renameByDefault"'),
    (FIRST_CARD_SHARED.replace("true", "ture"), 4, "true or false"),
    (shared("name: gpu, replica: 2"), 4, 'did you mean "replicas"?'),
    (shared("name: gpu"), 4, '"replicas" is missing'),
    (shared("name: gpu, replicas: 0"), 4, "for no sharing, write 1"),
    (shared("name: gpu, replicas: -2"), 4, "whole number"),
    (shared("name: gpu, replicas: 49", kind="mps"), 4, "from 2 to 48"),
    (shared("name: gpu, replicas: 2, devices: '0,1'"), 4, "write a list"),
    (shared("name: gpu, replicas: 2, devices: []"), 4, 'write "all"'),
    (shared("name: gpu, replicas: 2, devices: [0], id: 0"), 4, 'keep only "devices"'),
    (shared("name: gpu, replicas: 2", "name: gpu, replicas: 3, id: 0"), 5, "already taken at p.yaml:4"),
    (shared("name: gpu, replicas: 2, rename: example.com/gpu"), 4, 'write "nvidia.com/gpu"'),
    ("version: v1\ncards: []\n", 1, "gpucarve.io/v1"),
    ("card:\n- mps: off\n", 1, 'did you mean "cards"?'),
    (rule("index: [0]"), 3, "belongs under cards[].match"),
    (rule("match:", "exclude: true"), 3, "has no value"),
    (rule("match: {index: []}"), 3, "empty list"),
    (rule("match: {index: [0-3]}"), 3, "[0, 1]"),
    (rule("match: {uuid: [MIG-1]}"), 3, "nvidia-smi -L"),
    (rule("match:", "  product: *A100*"), 4, "put quotes around"),
    (rule("exclude: true", "mps: off"), 4, "means nothing for a card that is excluded"),
    (rule("mps: off", "replicas: 2"), 4, "under cards[].mps or under cards[].timeSlicing"),
    (rule("timeSlicing: 4"), 3, "with the keys replicas"),
    (rule("timeSlicing: {replicas:4}"), 3, "put a space after the colon"),
    (rule("timeSlicing: {replicas: 2, interval: 5ms}"), 3, "short, medium, long"),
    (rule("mps: {replicas: 2}", "timeSlicing: {replicas: 2}"), 4, "one way of sharing"),
    (rule("mps: {replicas: 2, sizes: [2Gi]}"), 3, "keep one of them"),
    (rule("mps: {sizes: [4096]}"), 3, "4096Mi"),
    (rule("mps: {sizes: [4GB]}"), 3, "such as 512Mi or 40Gi"),
    (rule("mps: {sizes: [4Gi, 4096Mi]}"), 3, "given twice"),
    (rule("resourceName: RTX 3090"), 3, "lower-case"),
    (rule("resourceName: " + "a" * 50, "mps: {replicas: 2}"), 3, "longer than 63"),
    (rule("mig: true"), 3, "on-demand, keep, off"),
    (rule("mig: [1g.10gb]"), 3, "{1g.10gb: 7}"),
    (rule("mig:", "  1g.10gb: 7", "  timeSlicing: {replicas: 2}"), 5, 'put it beside "mig"'),
    (rule("mig: {7g.79gb: 1}"), 3, "4g.40gb (1), 7g.80gb (1)"),
    (rule("mig: {1g.10gb: 8}"), 3, "1g.10gb (7)"),
    (rule("mig: {3g.40gb: 2, 1g.10gb: 1}"), 3, "do not fit on GPU 0"),
    (rule("mig: {1g.10gb: 7}"), 3, "GPU 1 (NVIDIA L4) has no MIG"),
    (rule(f"match: {{product: '{'*a' * 500_000}'}}"), 3, '"product" is longer than 1024 bytes'),
    (parted("devices: 0, mig-enabled: false"), 4, 'write "devices: [0]"'),
    (parted("devices: all, mig-enabled: true"), 4, '"mig-devices: {}"'),
    (parted("devices: all, mig-enabled: false, mig-devices: {1g.10gb: 1}"), 4, "set it to true"),
    (parted("devices: all, mig-enabled: false, device-filter: 20B0"), 4, "0x20B010DE"),
    (parted("devices: all, mig_enabled: false"), 4, 'did you mean "mig-enabled"?'),
    (parted("devices: all, mig-enabled: false") + "  other: []\n", 2, "mine, other"),
]


@pytest.mark.parametrize(("policy", "line", "hint"), MISTAKES, ids=[hint for *_, hint in MISTAKES])
def test_a_mistake_gets_its_line_and_the_likely_hint(plan, policy, line, hint):
    error = plan.error("h100-80gb,l4", policy)
    assert error.startswith(f"gpucarve plan: p.yaml:{line}: ")
    assert hint in error


IDLE = [
    (rule("match: {product: A100}"), "p.yaml:3: this rule matches no card"),
    (rule("match: {index: [0, 7]}"), "p.yaml:3: there is no GPU 7"),
    (rule("match: {index: [2]}"), "only a display card"),
    (rule("mps: off") + "- match: {index: 0}\n", "p.yaml:4: this rule decides nothing"),
    (rule("match: {index: 1}", "mig: on-demand"), "has no MIG"),
    (rule("match: {index: 1}", "memory: 8Gi"), "reports its own"),
    (rule("mps: {sizes: [2Gi, 40Gi]}"), "GPU 1 has no room for a share of 40Gi"),
    (rule("resourceName: gpu-10gb"), "takes nvidia.com/gpu-10gb for a size"),
    ("imex:\n  required: true\n", 'p.yaml:2: "required" has no effect'),
    (rule("mps: {replicas: 1}"), 'p.yaml:3: "replicas: 1" turns MPS off. To run a whole card under MPS'),
    ("resources: {gpus: [{pattern: H100, name: big}]}", "must match a whole product name"),
    (shared("name: mig-1g.10gb, replicas: 2"), "this node has nvidia.com/gpu"),
    (shared("name: gpu, replicas: 2, rename: x, devices: [5]"), "no device 5"),
    (shared("name: gpu, replicas: 2, devices: 3"), "there are only 2"),
    (shared("name: gpu, replicas: 2, devices: [0]"), "renameByDefault"),
    (shared("name: gpu, replicas: 2") + "  mps: {resources: [{name: gpu, replicas: 2}]}", "MPS come first"),
    (parted("devices: [9], mig-enabled: false"), "covers no card"),
]


@pytest.mark.parametrize(("policy", "warning"), IDLE, ids=[warning for _, warning in IDLE])
def test_what_has_no_effect_gets_a_warning(plan, policy, warning):
    result = plan.run("h100-80gb,l4,dgx-display", policy)
    assert result.returncode == 0
    assert len(result.stderr.splitlines()) == 1
    assert warning in result.stderr


MPS_PLUGIN_FILE = "sharing:\n  mps:\n    resources: [{name: nvidia.com/gpu, replicas: 48}]\n"
UNUSABLE_SHARES = [
    ("rtx-2080:2", rule("mps: {replicas: 48}"), (), "have 160Mi each, which is under the 256Mi"),
    ("rtx-2080", MPS_PLUGIN_FILE, (), "p.yaml:3: 48 shares of NVIDIA GeForce RTX 2080 have 160Mi"),
    ("rtx-2080", rule("mps: {sizes: [8Gi]}"), (), "no room for a share of 8Gi"),
    ("l40s", rule("mps: {sizes: [30Gi, 18Gi]}"), ("--api", "device-plugin"), "no room for a share of 18Gi"),
    ("h100-80gb", rule("mig: {1g.10gb: 7}", "mps: {sizes: [20Gi]}"), (), "no room for a share of 20Gi"),
    ("h100-80gb", rule("mig: {1g.10gb: 7}", "mps: {replicas: 48}"), (), "so it has 6 shares and not 48"),
]


@pytest.mark.parametrize(("gpus", "policy", "options", "warning"), UNUSABLE_SHARES)
def test_shares_that_no_pod_could_get_or_use_get_one_warning(plan, gpus, policy, options, warning):
    result = plan.run(gpus, policy, *options)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 0 and "p.yaml:3: " in line and warning in line


def test_a_size_under_the_floor_is_told_the_floor_and_a_bare_number_its_unit(plan):
    assert "write 256Mi or more" in plan.error("l4", rule("mps: {sizes: [160Mi]}"))
    assert "write a unit" in plan.error("l4", rule("mps: {sizes: [4096]}"))


def test_a_slice_has_only_as_many_shares_as_it_takes_clients(plan):
    policy = rule("mig: {1g.10gb: 2, 3g.40gb: 1}", "mps: {replicas: 48}")
    assert plan.resources("h100-80gb", policy) == {"mig-1g.10gb.shared": 2 * 6, "mig-3g.40gb.shared": 20}


def test_a_driver_without_mps_offers_no_shares(plan):
    root = plan.simulate("l4", "--layout", "bottlerocket")
    assert "MPS" not in plan.run(root, "").stdout
    assert "installed without nvidia-cuda-mps-control" in plan.run(root, rule("mps: {replicas: 2}")).stdout
    assert plan.resources(root, rule("mps: {replicas: 2}")) == {"gpu": 1}


@pytest.mark.parametrize(
    ("gpus", "problem"), [("h100:8", "h100-80gb"), ("l4:0", "count"), ("l4:x", "count"), ("l4:65", "64")]
)
def test_a_wrong_list_of_models_is_refused(plan, gpus, problem):
    assert problem in plan.error(gpus, "")


def test_the_text_says_what_decided_each_card(plan):
    policy = rule("match: {index: [0, 2]}", "timeSlicing: {replicas: 10}") + "- mps: off\n"
    assert plan.run("t4:3,dgx-display", policy).stdout == textwrap.dedent("""\
        Each of GPU 0, 2: Tesla T4
          decided by: rule 1 at p.yaml:3
            10 x time-sliced share of the card, as nvidia.com/gpu.shared

        GPU 1: Tesla T4
          decided by: rule 2 at p.yaml:5
             1 x whole card, 15Gi usable, as nvidia.com/gpu

        GPU 3: NVIDIA DGX Display
          decided by: it is a display card
          nothing is offered

        The most of each resource at once:
            20 nvidia.com/gpu.shared
             1 nvidia.com/gpu
        """)


EXAMPLES = {
    "a100-on-demand": {"gpu": 4, "mig-1g.10gb": 28},
    "card-by-card": {"gpu": 2, "gpu.shared": 10, "mig-1g.10gb.shared": 28},
    "device-plugin": {"gpu": 3, "gpu.shared": 10},
    "gb10": {"gpu": 1},
    "mig-parted": {"gpu": 2, "mig-1g.5gb": 4, "mig-2g.10gb": 2, "mig-3g.20gb": 2},
    "name-per-model": {"rtx-2080": 2, "rtx-3090": 2},
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples/policies").glob("*.yaml")), ids=lambda p: p.stem)
def test_each_example_offers_what_it_says(plan, path):
    policy = path.read_text()
    gpus = re.search(r"--gpus (\S+)", policy)[1]
    assert plan.resources(gpus, policy).items() >= EXAMPLES[path.stem].items()
    assert plan.json(gpus, policy)["warnings"] == []


def test_an_a100_keeps_its_mode_unless_a_reset_is_allowed(plan):
    card = plan.json("a100-40gb", rule("mig: {1g.5gb: 7}"))["cards"][0]
    assert card["resources"] == {"nvidia.com/gpu": 1}
    assert "allowReset" in card["notes"][0]


def test_a_card_with_no_memory_is_shared_once_the_policy_gives_it(plan):
    def isolations(policy):
        return {offer["isolation"] for offer in plan.json("gb10", policy)["cards"][0]["offers"]}

    assert isolations("") == {"card"}
    assert isolations(rule("memory: 96Gi")) == {"card", "mps"}


def test_a_mig_config_comes_from_a_file_or_is_built_in(plan):
    layout = parted("devices: [1], mig-enabled: true, mig-devices: {3g.40gb: 2}")
    (plan.folder / "mig.yaml").write_text(config_map(**{"config.yaml": layout}))
    policy = rule("timeSlicing: {replicas: 2}")

    chosen = plan.resources("h100-80gb:2", policy, "--mig-file", "mig.yaml", "--mig-config", "mine")
    assert chosen == {"gpu.shared": 2, "mig-3g.40gb.shared": 4}
    balanced = plan.resources("h100-80gb", "", "--mig-config", "all-balanced")
    assert balanced == {"mig-1g.10gb": 2, "mig-2g.20gb": 1, "mig-3g.40gb": 1}
    assert "all-1g.10gb.me" in plan.error("h100-80gb", "", "--mig-config", "all-1g.5gb")


ADDING_UP = shared("name: gpu, replicas: 4", kind="mps") + "    failRequestsGreaterThanOne: false\n"


@pytest.mark.parametrize(
    ("gpus", "policy", "resources"),
    [
        ("h100-80gb:2,l4", "", {"gpu": 3}),
        ("h100-80gb", rule("mig: {3g.40gb: 1, 1g.10gb: 2}"), {"mig-3g.40gb": 1, "mig-1g.10gb": 2}),
        ("l4", ADDING_UP, {"gpu": 4}),
        ("l4:2", shared("name: gpu, replicas: 4", kind="mps"), {"gpu": 8}),
        ("l4:2", rule("match: {index: 0}", "mps: {replicas: 4}"), {"gpu.shared": 4, "gpu": 1}),
        ("l4:2", rule("mps: {replicas: 4, failRequestsGreaterThanOne: true}"), {"gpu.shared": 8}),
        ("rtx-3090", rule("mps: {sizes: [6Gi, 12Gi]}"), {"gpu-6gb": 2, "gpu-12gb": 1}),
    ],
)
def test_the_device_plugin_api_serves_what_does_not_overlap(plan, gpus, policy, resources):
    assert plan.resources(gpus, policy, "--api", "device-plugin") == resources


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (ADDING_UP, "must come from one card"),
        (rule("mps: {replicas: 4}"), "failRequestsGreaterThanOne: true"),
        (rule("match: {index: 0}", "mig: {3g.40gb: 2}", "mps: {replicas: 2}"), "one card or slice"),
        (rule("mig: on-demand"), "on demand overlap"),
        (rule("mps: on"), "eighths overlap"),
        (rule("mps: {sizes: [1500Mi]}"), "whole Gi"),
    ],
)
def test_the_device_plugin_api_refuses_a_promise_that_it_cannot_keep(plan, policy, reason):
    assert reason in plan.error("h100-80gb:2", policy, "--api", "device-plugin")
    assert plan.resources("h100-80gb:2", policy)


def test_the_table_of_models_agrees_with_the_simulator(plan):
    gpus = ",".join(
        f"{model}:1" for model in plan.error("none", "").split("choose from ")[1].strip().split(", ")
    )
    policy = rule("allowReset: true")
    known, found = plan.json(gpus, policy), plan.json(plan.simulate(gpus), policy)

    assert len(known["cards"]) == len(found["cards"]) == 21
    for ours, theirs in zip(known["cards"], found["cards"], strict=True):
        for key in ("product", "brand", "architecture", "memoryMiB", "pciDeviceId", "pciClass", "resources"):
            assert ours[key] == theirs[key], (ours["product"], key)
        assert sorted(ours["profiles"], key=lambda p: p["id"]) == sorted(
            theirs["profiles"], key=lambda p: p["id"]
        )
    assert known["labels"] == found["labels"] | {"nvidia.com/gpu.machine": "unknown"}


def test_only_the_slices_of_chosen_cards_are_shared_and_nothing_changes(plan):
    root = plan.simulate("a100-40gb:3", "--mig", "on")
    smi(root, "mig", "-cgi", "3g.20gb,3g.20gb", "-C")
    before = smi(root, "-L")
    policy = (
        shared("name: mig-3g.20gb, replicas: 5, rename: part, devices: [0, 1]")
        + "flags: {migStrategy: mixed}"
    )

    assert plan.resources(root, policy) == {"part": 20, "mig-3g.20gb": 2}
    assert plan.resources(root, policy.replace("0, 1", re.findall(r"MIG-[-\w]+", before)[0])) == {
        "part": 5,
        "mig-3g.20gb": 5,
    }
    assert plan.resources(root, rule("mig: {1g.5gb: 7}")) == {"mig-1g.5gb": 21}
    assert smi(root, "-L") == before


def test_an_index_is_that_of_nvidia_smi_and_not_the_minor(plan):
    root = plan.simulate("t4:4", "--minors", "reversed")
    first = smi(root, "-L").splitlines()[0]

    for policy in (FIRST_CARD_SHARED, rule("match: {index: [0]}", "timeSlicing: {replicas: 10}")):
        (card,) = (
            card for card in plan.json(root, policy)["cards"] if "nvidia.com/gpu.shared" in card["resources"]
        )
        assert card["uuid"] in first
        assert card["minor"] == 3


def test_a_lost_card_costs_only_itself(plan):
    root = plan.simulate("l4:2")
    assert run(BUILD / "gpucarve-sim", "fault", root, "lost", "1").returncode == 0

    result = plan.json(root)
    assert result["resources"] == {"nvidia.com/gpu": 1}
    assert result["labels"]["nvidia.com/gpu.count"] == "1"
    assert "nothing is offered" in plan.run(root, "").stdout
