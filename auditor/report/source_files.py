"""Finding the kernel's file that a dump names. The dump may be from another machine, and may name anything."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_MOST_BYTES = 8 << 20
_PYPTO_IMPORT = re.compile(r"^[ \t]*(?:from|import) [\w., ]*\bpypto\b(?:[\w., ]*\([\w,\s]*|[\w., ]*)", re.MULTILINE)
_CODE = re.compile(r"@|(?:def|class|with|for) ")
# Where code or an assignment starts at the left margin.
_PART = re.compile(rf"^(?={_CODE.pattern}|\w[^\n(=]*=)", re.MULTILINE)
_MAY_BE_SECRET = re.compile(r"""['"]|^[A-Z_]+ *[:=] *[^\d\s(\[]""")


class SourceFile(NamedTuple):
    """`path` is relative to the root. A line that must not be shown is empty."""

    path: str
    lines: list[str]
    modified: float


class SourceRoot:
    """Reports get published, so it gives only Python files, and none from outside the folder."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._root = Path(folder or os.curdir).resolve()
        self._read = cache(self._read_file)

    def find(self, named: str, kernel: str | None) -> SourceFile | None:
        for path, is_sure in self._candidates(PurePosixPath(named)):
            if file := self._read(path):
                return file if is_sure or _defines(file, kernel) else None
        return None

    def _candidates(self, named: PurePosixPath) -> Iterator[tuple[Path, bool]]:
        """The path itself, and then its ends from the longest. A mere namesake is not sure."""
        yield self._root / named, True
        is_from_elsewhere = named.is_absolute() and not os.path.exists(named) and not named.is_relative_to(self._root)
        for cut in range(1, len(named.parts)):
            end = named.parts[cut:]
            is_same_folder = named.parts[cut - 1] == self._root.name
            if ".." not in named.parts and (is_same_folder or named.is_absolute()):
                is_sure = (is_same_folder or len(end) > 1) and (is_from_elsewhere or not named.is_absolute())
                yield self._root.joinpath(*end), is_sure

    def _read_file(self, path: Path) -> SourceFile | None:
        try:
            path = path.resolve()
            within, status = path.relative_to(self._root), path.stat()
            if path.suffix.lower() != ".py" or not path.is_file() or status.st_size > _MOST_BYTES:
                return None
            text = path.read_text(encoding="utf-8-sig", errors="replace")
        except (OSError, ValueError, RuntimeError):
            return None
        lines = "".join(_kernel_code(text)).removesuffix("\n").split("\n")  # a form feed ends no line
        return SourceFile(within.as_posix(), lines, status.st_mtime)


def _kernel_code(text: str) -> Iterator[str]:
    """The parts of a module. A constant, or a string outside code for PyPTO, may be a token, and is left blank."""
    names = {"pypto", *re.findall(r"\w+", " ".join(_PYPTO_IMPORT.findall(text)))} - {"from", "import", "as"}
    uses_pypto = re.compile(r"^@(?:{0})\b|(?<![\w.])(?:{0})(?:\.\w+)*\(".format("|".join(names)))
    is_decorated = False
    for part in _PART.split(text):
        is_kernel = is_decorated or bool(_CODE.match(part) and uses_pypto.search(part))
        is_decorated = is_kernel and part.startswith("@")
        yield part if is_kernel or not _MAY_BE_SECRET.search(part) else "\n" * part.count("\n")


def _defines(file: SourceFile, kernel: str | None) -> bool:
    return bool(kernel) and any(re.match(rf"\s*def {re.escape(kernel or '')}\b", line) for line in file.lines)
