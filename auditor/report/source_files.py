"""Finding the kernel's file that a dump names. The dump may be from another machine, and may name anything."""

import os
from collections.abc import Iterator
from functools import cache
from importlib.util import decode_source
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from auditor.report.kernel_code import Block, blocks_of

_MOST_BYTES = 2 << 20


class SourceFile(NamedTuple):
    """`path` is relative to the root."""

    path: str
    lines: list[str]
    blocks: list[Block]
    modified: float


class SourceRoot:
    """Reports get published, so it gives only Python files, and none from outside the folder."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._root = Path(folder or os.curdir).resolve()
        self._read = cache(self._read_file)

    def find(self, named: str, kernel: str | None) -> SourceFile | None:
        for path, is_sure in self._candidates(PurePosixPath(named)):
            if file := self._read(path):
                return file if is_sure or (kernel and any(block.name == kernel for block in file.blocks)) else None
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
            blocks = blocks_of(text := decode_source(path.read_bytes()))
        except (OSError, ValueError, RuntimeError, SyntaxError, MemoryError):  # the last is for deep nesting
            return None
        return SourceFile(within.as_posix(), text.split("\n"), blocks, status.st_mtime)  # a form feed ends no line
