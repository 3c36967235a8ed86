"""What tests of every kind share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
EXAMPLES = REPOSITORY / "examples"
SNAPSHOTS = REPOSITORY / "tests" / "snapshots"
COMMAND = [sys.executable, "-m", "auditor.jobs.main"]


def isolate_from_real_services():
    """Nothing run from here may reach a real account, a metadata service or somebody's cluster."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "DASK_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="test-key",
        AWS_SECRET_ACCESS_KEY="test-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


def require(is_there, reason):
    if not is_there:
        (pytest.fail if os.environ.get("AUDITOR_NO_SKIPS") else pytest.skip)(reason)


def run_cli(*arguments, env=None, **options):
    """The command line in a process of its own."""
    command = [*COMMAND, *map(str, arguments)]
    options = {"cwd": REPOSITORY, "timeout": 240} | options
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)


def comparable(results, *ignored):
    """Both tables as rows, without what may differ between two audits of the same input."""
    tables = results.traces, results.violations
    return [table.drop("seconds", "run", *ignored, strict=False).to_dicts() for table in tables]
