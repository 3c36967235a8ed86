"""Compile the routines into numba's cache, by auditing the dump of each rule. The image's build runs this."""

from pathlib import Path

import auditor
from auditor.algorithms import jit

if __name__ == "__main__":
    jit.INTERPRETED_STEPS = -1
    auditor.check(Path(__file__).parent.parent / "tests" / "snapshots")
