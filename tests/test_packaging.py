import re
import shutil
import subprocess
import sys

import pytest

from tests.capture.conftest import STAND_IN, user_python
from tests.support import EXAMPLES, REPOSITORY


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, origin):
    def run(*command, **options):
        return subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True, **options)

    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        REPOSITORY, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__", "results", "dist")
    )
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", source, check=True)
        (package,) = (source / "dist").glob("*.whl")
    else:
        git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for arguments in (["init"], ["add", "."], ["commit", "--message", "Add all"]):
            run(*git, *arguments, check=True)
        package = f"git+{source.as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        package,
        check=True,
    )
    shutil.rmtree(source)

    (tmp_path / "other" / "jobs").mkdir(parents=True)
    (tmp_path / "other" / "jobs" / "__init__.py").write_text("raise ImportError")
    env = {"PYTHONPATH": f"{tmp_path / 'other'}:{site}"}
    done = run(site / "bin" / "auditor", "scan", EXAMPLES, "--out", "store", env=env)
    assert (done.returncode, "read-write-race" in done.stdout) == (1, True), done.stderr
    fingerprint = re.search(r"read-write-race .*\[(\w{16})\]", done.stdout)[1]
    done = run(site / "bin" / "auditor", "extract", "store", fingerprint, "--out", "a.tar.zst", "--anonymise", env=env)
    assert (done.returncode, "it shows read-write-race" in done.stdout) == (0, True), done.stderr
    done = run(site / "bin" / "auditor", "report", "store", "--out", "page.html", env=env)
    assert fingerprint in (tmp_path / "page.html").read_text(), done.stderr
    (tmp_path / "test_k.py").write_text('import pypto\ndef test_k(): pypto.jit("producer_consumer")()')
    command = "env", f"STAND_IN_EXAMPLES={EXAMPLES}", user_python(), "-m", "pytest", "--forked", "test_k.py"
    done = run(site / "bin" / "auditor", "run", "--", *command, env={"PYTHONPATH": f"{site}:{STAND_IN}"})
    assert (done.returncode, "1 test ran, and 0 dumped nothing" in done.stdout) == (0, True), done.stderr
    assert [path.name for path in site.iterdir() if path.name != "bin" and "dist-info" not in path.name] == ["auditor"]
    where = run(sys.executable, "-c", "import auditor.jobs as jobs; print(jobs.__file__)", env=env)
    assert where.stdout.startswith(str(site))
