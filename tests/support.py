"""What tests of every kind share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
EXAMPLES = REPOSITORY / "examples"
COMMAND = [sys.executable, "-m", "jobs.main"]


def require(is_there, reason):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_cli(*arguments, env=None, **options):
    """The command line in a process of its own."""
    command = [*COMMAND, *map(str, arguments)]
    options = {"cwd": REPOSITORY, "timeout": 240} | options
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)


def comparable(results, *ignored):
    """Both tables as rows, without what may differ between two audits of the same input."""
    tables = results.traces, results.violations
    return [table.drop("seconds", "run", *ignored, strict=False).to_dicts() for table in tables]
