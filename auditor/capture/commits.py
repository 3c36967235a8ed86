"""Which state of the code a command runs."""

import subprocess
from datetime import UTC, datetime
from typing import NamedTuple


class Commit(NamedTuple):
    """`is_changed` means that a tracked file differs from it, or that there is a Python file which it lacks."""

    hash: str
    time: datetime
    is_changed: bool


def current_commit() -> Commit | None:
    """Of the working folder. None outside git, or without it."""
    try:
        hash, seconds = _git("log", "-1", "--no-show-signature", "--format=%H %ct").split()
        changes = _git("status", "--porcelain", "--untracked-files=no")
        new_code = _git("ls-files", "--others", "--exclude-standard", "--", ":/*.py")
    except (OSError, subprocess.CalledProcessError):
        return None
    return Commit(hash.decode(), datetime.fromtimestamp(int(seconds), UTC), bool(changes or new_code))


def _git(*arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
