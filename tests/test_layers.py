"""The shape of the source: who may include whom, and what src/core may call."""

import os
import re
import subprocess
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("GPUCARVE_BUILD") or ROOT / "build")

# Each list is from the top: a folder may include itself and those on later lines. "." is for the files that
# stand directly in a folder which has sub-folders.
LAYERS = {
    "": ["cli", "node controller mps cdi_server", "view", "gpu cdi kube rpc", "core", "base"],
    "core": [
        "reconcile replay",
        "eviction",
        "budget",
        "planner",
        "cluster",
        "admission device_plugin",
        "ledger",
        "fabric",
        "dra",
        "fit policy",
        "request",
        "offer",
        "card",
        "api",
    ],
    "node": [".", "dra device_plugin metrics", "control", "cards", "state"],
    "controller": [".", "loops webhook", "runtime"],
}

PURE_PARTS_OF_BASE = {
    "base64",
    "error",
    "fields",
    "format",
    "http_status",
    "json",
    "json_patch",
    "json_salvage",
    "memory",
    "quantity",
    "text",
    "time_text",
    "vec",
    "yaml",
}
PURE_LIBRARY_HEADERS = re.compile(
    r"(assert|ctype|errno|inttypes|limits|math|regex|std(arg|bool|def|int|io|lib)|strings?|time|sys/(param|queue)"
    r"|openssl/(evp|sha)|jansson|yaml)\.h"
)
# What those headers declare that reaches outside the process, or depends on more than its arguments.
IMPURE_FUNCTIONS = re.compile(
    r"(__)?(std(in|out|err)|f?(open|puts|putc|gets|getc|read|write)|putchar|v?[fd]?printf|v?f?scanf|popen|perror"
    r"|remove|rename|(secure_)?getenv|setenv|system|realpath|exit|s?rand(om)?|arc4random.*|mk.temp"
    r"|json_(load|dump)(f|fd|_file)|time|clock.*|gettimeofday)(64)?(_chk)?"
)


def sources(folder):
    files = sorted((ROOT / folder).rglob("*.[ch]"))
    assert files, f"{folder} has no sources"
    return files


def includes(file, opening='"'):
    return re.findall(rf'^\s*#\s*include\s*{opening}([^">]+)', file.read_text(), re.MULTILINE)


def depth(parent, folder):
    found = [at for at, line in enumerate(LAYERS.get(parent, ["."])) if folder in line.split()]
    assert found, f"src/{parent}/{folder} is in no layer"
    return found[0]


def may_include(file, header):
    """Both are relative to src/. They are compared at the first folder in which they differ."""
    own, other = ((*path.parent.parts, ".") for path in (file, header))
    for level, (a, b) in enumerate(zip(own, other, strict=False)):
        parent = "/".join(own[:level])
        if a != b:
            return depth(parent, a) < depth(parent, b)
    return True


def project_includes():
    for file in sources("src"):
        for header in includes(file):
            yield file.relative_to(ROOT / "src"), Path(f"rpc/{header}" if ".pb-c." in header else header)


def test_includes_point_downward():
    assert [
        f"{file} includes {header}" for file, header in project_includes() if not may_include(file, header)
    ] == []


def test_no_modules_include_each_other():
    """A module is a .c file and the header of the same name."""
    graph = TopologicalSorter()
    for file, header in project_includes():
        if file.with_suffix("") != header.with_suffix(""):
            graph.add(str(file.with_suffix("")), str(header.with_suffix("")))
    assert len(list(graph.static_order())) > 200  # It raises a CycleError that names the modules.


def test_core_includes_nothing_that_does_io_or_tells_the_time():
    impure = []
    for file in sources("src/core") + [
        file for file in sources("src/base") if file.stem in PURE_PARTS_OF_BASE
    ]:
        ours = [h for h in includes(file) if h.startswith("base/") and Path(h).stem not in PURE_PARTS_OF_BASE]
        theirs = [h for h in includes(file, "<") if not PURE_LIBRARY_HEADERS.fullmatch(h)]
        impure += [f"{file.relative_to(ROOT)} includes {header}" for header in ours + theirs]
    assert impure == []


def test_core_calls_nothing_that_does_io_or_tells_the_time():
    impure = []
    for file in (file for file in sources("src/core") if file.suffix == ".c"):
        compiled = BUILD / "src/CMakeFiles/product.dir" / f"{file.relative_to(ROOT / 'src')}.o"
        symbols = subprocess.run(["nm", "-uj", compiled], capture_output=True, text=True, check=True).stdout
        impure += [f"{file.name} uses {name}" for name in symbols.split() if IMPURE_FUNCTIONS.fullmatch(name)]
    assert impure == []


def test_the_product_and_the_simulator_share_no_file():
    for top in ("src", "sim"):
        for file in sources(top):
            assert not file.is_symlink()
            for header in (h for h in includes(file) if not h.endswith(".pb-c.h")):
                places = [(folder / header).resolve() for folder in (ROOT / top, file.parent)]
                assert any(p.exists() and p.is_relative_to(ROOT / top) for p in places), f"{file}: {header}"
    assert not {file.read_text() for file in sources("src")} & {file.read_text() for file in sources("sim")}


def test_neither_is_built_from_a_part_of_the_other():
    assert not re.search(r"\bsim\b", (ROOT / "src/CMakeLists.txt").read_text())
    assert not re.search(r"\bsrc\b|link_libraries\(.*\bproduct\b", (ROOT / "sim/CMakeLists.txt").read_text())
