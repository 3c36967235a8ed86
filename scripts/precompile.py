"""Compile the routines into numba's cache, by auditing the dump of each rule. The image's build runs this."""

from pathlib import Path
from unittest import mock

import auditor
from auditor.algorithms import jit
from auditor.kinds.runtime.memory import scratch

DUMPS = Path(__file__).parent.parent / "tests" / "snapshots"


def audit_as_if_large(sources: list[Path]) -> None:
    with mock.patch.object(jit, "INTERPRETED_STEPS", -1), mock.patch.object(scratch, "LEAST_ROWS", -1):
        auditor.check(sources)


if __name__ == "__main__":
    audit_as_if_large([DUMPS])
