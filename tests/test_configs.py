"""The files in configs/, and the Dockerfile, against the real commands."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer
import yaml
from distributed.cli import dask_scheduler, dask_worker

import auditor
from auditor.settings import Settings, load_settings
from jobs.app import app
from tests.support import EXAMPLES, REPOSITORY

CONFIGS = REPOSITORY / "configs"
DOCKERFILE = (REPOSITORY / "Dockerfile").read_text()


def containers(node):
    if isinstance(node, dict) and node.keys() & {"image", "build"} and ("entrypoint" in node or "command" in node):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from containers(child)


def test_the_default_file_has_every_setting_at_its_default():
    assert load_settings(CONFIGS / "default.toml") == Settings()
    uncommented = re.sub(r"(?m)^# (\w+ = |\[\[)", r"\1", (CONFIGS / "default.toml").read_text())
    assert set(tomllib.loads(uncommented)) == set(Settings.__struct_fields__)


def test_the_nightly_file_loads():
    assert load_settings(CONFIGS / "nightly.toml").earliest()


@pytest.mark.parametrize(("name", "roles"), [("compose.yaml", 3), ("cronjob.yaml", 1), ("daskjob.yaml", 3)])
def test_containers_run_real_commands_on_a_read_only_root(name, roles):
    found = containers(yaml.safe_load((CONFIGS / name).read_text()))
    ours = [one for one in found if "build" in one or one["image"].startswith("auditor")]
    assert not any("build" in one and "image" in one for one in ours)  # they would build one tag side by side
    assert len(ours) == roles
    for container in ours:
        program, command, *arguments = (
            word for key in ("entrypoint", "command", "args") for word in container.get(key, ())
        )
        if program == "auditor":
            parsed = typer.main.get_command(app).commands[command].make_context(command, arguments).params
            assert f"configs/{Path(parsed['config']).name} " in DOCKERFILE
        else:
            {"scheduler": dask_scheduler, "worker": dask_worker}[command].main.make_context(command, arguments)
        assert container.get("read_only") or container["securityContext"]["readOnlyRootFilesystem"]


def test_the_image_copies_what_exists_and_is_not_root():
    for line in re.findall(r"(?m)^COPY (?!--from)(.+)", DOCKERFILE):
        assert all((REPOSITORY / source).exists() for source in shlex.split(line)[:-1])
    assert re.search(r"(?m)^USER [1-9]\d*", DOCKERFILE)


def test_the_slurm_script_runs_with_a_stand_in_for_srun(tmp_path):
    srun = tmp_path / "srun"
    srun.write_text('#!/bin/sh\nexec "$@" --host 127.0.0.1\n')
    srun.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "SLURM_JOB_ID": "7", "SLURMD_NODENAME": "127.0.0.1", "TMPDIR": str(tmp_path)}
    command = [CONFIGS / "slurm.sh", EXAMPLES / "war_buffer", tmp_path / "store", "--config", CONFIGS / "default.toml"]
    assert subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, timeout=200).returncode == 1
    assert auditor.open_store(tmp_path / "store").traces["verdict"].to_list() == ["clean", "violations"]
    assert not list(tmp_path.glob("scheduler-*"))
