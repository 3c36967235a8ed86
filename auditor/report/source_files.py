"""Finding the file that a dump names. The dump may be from another machine, and may name anything."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_SUFFIXES = {".py", ".c", ".cc", ".cce", ".cpp", ".cxx", ".h", ".hpp"}
_MOST_BYTES = 8 << 20


class SourceFile(NamedTuple):
    """`path` is relative to the root."""

    path: str
    lines: list[str]


class SourceRoot:
    """Nothing outside the folder is read, even through a link."""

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
            within = path.relative_to(self._root)
            if path.suffix.lower() not in _SUFFIXES or not path.is_file() or path.stat().st_size > _MOST_BYTES:
                return None
            text = path.read_text(encoding="utf-8-sig", errors="replace")
        except (OSError, ValueError, RuntimeError):
            return None
        return SourceFile(within.as_posix(), text.removesuffix("\n").split("\n"))  # a form feed ends no line


def _defines(file: SourceFile, kernel: str | None) -> bool:
    return bool(kernel) and any(re.match(rf"\s*def {re.escape(kernel or '')}\b", line) for line in file.lines)
