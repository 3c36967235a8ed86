"""What code this is. Workers must have the very same, and results are reused where the same code would give them."""

import hashlib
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
    *("algorithms/**/*.py", "core/**/*.py", "io/**/*.py", "kinds/*.py", "errors.py", "limits.py", "store/schema.py"),
    *(f"scanning/{name}.py" for name in ("audit", "parcels", "steps", "tables")),
    *(f"triage/{name}.py" for name in ("cases", "verdicts")),
)


@cache
def code_version() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{auditor.__version__}+{digest.hexdigest()[:12]}"


@cache
def shared_digest() -> str:
    return _digest(path for pattern in ROW_CODE for path in _PACKAGE.glob(pattern))


@cache
def kind_digest(module: str) -> str:
    """Of the package that holds this module."""
    return _digest(Path(sys.modules[module].__file__ or "").parent.rglob("*.py"))


def _digest(paths: Iterable[Path]) -> str:
    """Of the bytecode, which Python has cached, and to which comments and layout are nothing."""
    codes = (SourceFileLoader(path.stem, str(path)).get_code(path.stem) for path in sorted(paths))
    return hashlib.sha256(repr([list(_meaning(code)) for code in codes]).encode()).hexdigest()[:16]


def _meaning(value: object) -> Iterator[object]:
    if isinstance(value, CodeType):
        yield value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, value.co_freevars
        for constant in value.co_consts:
            yield from _meaning(constant)
    else:
        yield sorted(map(repr, value)) if isinstance(value, frozenset) else value
