"""docs/tutorial.md, typed into a shell."""

import re
import tempfile

from .harness import BUILD, ROOT, run


def test_the_tutorials_commands_work_and_print_what_it_shows():
    page = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    script = "".join(text for language, text in blocks if language == "sh")
    assert all(f"examples/teams/{file.name}" in script for file in (ROOT / "examples/teams").iterdir())

    with tempfile.TemporaryDirectory(prefix="tutorial-") as folder:
        script = script.replace("/tmp/tutorial", f"{folder}/c").replace(" bash\n", " bash -e\n")
        script = script.replace("$PWD/build", str(BUILD)).replace(
            "build/gpucarve-sim", f"{BUILD}/gpucarve-sim"
        )
        try:
            output = run("env", f"--chdir={ROOT}", "bash", "-e", stdin=script, timeout=600).stdout
        finally:
            run(ROOT / "scripts/cluster", "down", f"{folder}/c", check=False)

    for language, shown in blocks:
        assert language == "sh" or shown.strip() in " ".join(output.split()), output
    assert re.search(r"^research +2 +1 .*^serving +1 +1 ", output, re.MULTILINE | re.DOTALL), output
