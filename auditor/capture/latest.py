"""The dumps of the last command that wrote into an output folder."""

import contextlib
import os
import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from auditor.capture.dumps import STAMP
from auditor.capture.hook.journal import chosen_output
from auditor.errors import AuditorError

# PyPTO's folders, and without the prefix and the process those of `auditor run`.
_NAME = re.compile(r"(?:output_)?(\d{8}_\d{6})(?:_(\d{6}))?(?:_(.+))?")
# Process ids come round again. A kernel that is compiled this long after another is taken for another process's.
_LONGEST_PAUSE = timedelta(minutes=30)


class _Dated(NamedTuple):
    time: datetime
    path: Path
    process: str | None


def latest_dumps(output: str | None) -> list[Path]:
    """One `auditor run`, or else every kernel of the process that dumped last."""
    folder = Path(output or chosen_output(os.environ) or "output")
    if not folder.is_dir():
        raise AuditorError(f"{folder} is no local folder, so it has no latest run")
    # Each compilation leaves an empty folder too. Any other counts, lest an old dump stand in for a missing one.
    found = filter(None, map(_dated, folder.iterdir()))
    dated = sorted(entry for entry in found if not entry.path.name.startswith("output_") or any(entry.path.iterdir()))
    if not dated:
        raise AuditorError(f"{folder} holds no run; `auditor run -- COMMAND` makes one")
    latest = [dated.pop()]
    for entry in reversed(dated):
        if entry.process and entry.process == latest[0].process and latest[-1].time - entry.time < _LONGEST_PAUSE:
            latest.append(entry)
    return [entry.path for entry in reversed(latest)]


def _dated(path: Path) -> _Dated | None:
    if not path.is_dir():
        return None
    if name := _NAME.fullmatch(path.name):
        with contextlib.suppress(ValueError):
            return _Dated(datetime.strptime(f"{name[1]}_{name[2] or 0}", STAMP), path, name[3])
    return _Dated(datetime.fromtimestamp(path.stat().st_mtime), path, None) if path.name.startswith("output_") else None
