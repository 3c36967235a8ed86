"""What code this is. Workers must have the very same, and results are reused where the same code would give them."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

import auditor

_PACKAGE = Path(auditor.__file__).parent
# The code that shapes a trace's rows, besides that of its kind. A test checks that it imports no other that could.
ROW_CODE = (
    *("algorithms/**/*.py", "core/**/*.py", "io/**/*.py", "sources/**/*.py", "kinds/*.py"),
    *("errors.py", "limits.py", "store/schema.py"),
    *(f"scanning/{name}.py" for name in ("audit", "batches", "steps", "tables")),
    *(f"triage/{name}.py" for name in ("identity", "verdicts")),
)


@cache
def code_version() -> str:
    digest = hashlib.sha256()
    for path in sorted(_sources_in(_PACKAGE)):
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read().replace(b"\r\n", b"\n"))
    return f"{auditor.__version__}+{digest.hexdigest()[:12]}"


@cache
def shared_digest() -> str:
    return _digest(path for pattern in ROW_CODE for path in _PACKAGE.glob(pattern))


@cache
def kind_digest(module: str) -> str:
    """Of the package that holds this module."""
    return _digest(_sources_in(Path(sys.modules[module].__file__ or "").parent))


def _sources_in(package: Path) -> Iterator[str]:
    """pathlib would take a thirtieth of a small scan. A link, as `jobs` is in a checkout, is not followed."""
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        yield from (f"{folder}/{name}" for name in names if name.endswith(".py"))


def _digest(paths: Iterable[Path | str]) -> str:
    """Of the bytecode, which Python has cached, and to which comments and layout are nothing."""
    digest = hashlib.sha256()
    for path in sorted(map(str, paths)):
        digest.update(b"".join(_meaning(SourceFileLoader("", path).get_code(""))))
    return digest.hexdigest()[:16]


def _meaning(code: CodeType | None) -> Iterator[bytes]:
    assert code
    plain = [
        sorted(map(repr, one)) if type(one) is frozenset else type(one) is CodeType or one for one in code.co_consts
    ]
    sizes = len(code.co_code), len(code.co_exceptiontable)
    yield repr((sizes, plain, code.co_names, code.co_varnames, code.co_freevars)).encode()
    yield code.co_code + code.co_exceptiontable
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _meaning(constant)
