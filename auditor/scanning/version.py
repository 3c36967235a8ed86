"""What code this is, exactly. Results are reused, and workers accepted, only where it is the same."""

import hashlib
from functools import cache
from pathlib import Path

import auditor


@cache
def code_version() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(auditor.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{auditor.__version__}+{digest.hexdigest()[:12]}"
