"""The steps of the workflows in configs/ci, run in a shell as their CI would, over a night and two changes."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

import auditor
from tests.capture.conftest import user_python
from tests.support import COMMAND, EXAMPLES, REPOSITORY

CONFIGS = REPOSITORY / "configs"


def github(job):
    steps = yaml.safe_load((CONFIGS / "ci" / "github.yml").read_text())["jobs"][job]["steps"]
    return [step["run"] for step in steps if step.get("name") == "Audit"]


def gitlab(job):
    jobs = yaml.safe_load((CONFIGS / "ci" / "gitlab.yml").read_text())
    return [jobs[job.replace("pull", "merge")]["script"][-1], *jobs["gate"]["script"]]


@pytest.mark.parametrize("steps", [github, gitlab])
def test_a_change_fails_only_for_the_fault_that_it_adds(steps, write, tmp_path, monkeypatch):
    """All but the installing is run. The kernels ask for the simulator, so the night needs no device either."""
    monkeypatch.delenv("PYTHONPATH")
    python, kernel = user_python("pypto"), (EXAMPLES / "scatter_overwrites_input" / "kernel.py").read_text()
    command = tmp_path / "project.tmp" / "auditor" / "bin" / "auditor"
    command.parent.mkdir(parents=True)
    command.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    command.chmod(0o755)
    # The wheel writes no tables for the runtime rules.
    Path("nightly.toml").write_text((CONFIGS / "nightly.toml").read_text() + 'ignore = ["runtime"]\n')
    variables = {
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "AUDITOR_STORE": str(tmp_path / "store"),
        "RUNNER_TEMP": str(tmp_path / "project.tmp"),
        "CI_PROJECT_DIR": str(tmp_path / "project"),
        "GITHUB_STEP_SUMMARY": "audit.md",
        **dict.fromkeys(("GITHUB_REF_NAME", "GITHUB_BASE_REF"), "main"),
        **dict.fromkeys(("CI_COMMIT_REF_NAME", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"), "main"),
    }

    def play(job, *names):
        for name in names:
            test = kernel.replace("change_by_scatter", name).replace('if __name__ == "__main__"', "def test_it()")
            write(f"tests/test_{name}.py", test)
        done = subprocess.run(["bash", "-ec", "\n".join(steps(job))], env=os.environ | variables, capture_output=True)
        [run] = json.loads(Path("audit.sarif").read_text())["runs"]
        kernels = [result["properties"]["kernel"] for result in run["results"] if result["level"] == "error"]
        return done.returncode, Path("audit.md").read_text().split("**")[1], set(kernels)

    assert play("nightly", "old") == (1, "Audit failed", {"old"})
    faults = auditor.history(tmp_path / "store")
    assert set(faults["case", "stream"].rows()) == {("tests/test_old.py::test_it", "branch=main")}
    assert play("pull-request") == (0, "Audit passed", set())
    assert play("pull-request", "added") == (1, "Audit failed", {"added"})
    assert '"uri": "tests/test_added.py"' in Path("audit.sarif").read_text()
    assert len(auditor.open_store(tmp_path / "store").runs) == 1
