"""`generated://COUNT` is that many dumps, a hundred to a folder: those in the folder `GENERATED_FROM`, in turn."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem

_PER_FOLDER = 100


@cache
def _dumps() -> list[Path]:
    return sorted(Path(os.environ["GENERATED_FROM"]).iterdir())


@cache
def _entries(dump: int, folder: str) -> list[tuple[str, str, int]]:
    paths = (_dumps()[dump] / folder).iterdir()
    return [(path.name, "directory" if path.is_dir() else "file", path.stat().st_size) for path in paths]


@cache
def _content(dump: int, file: str) -> bytes:
    return (_dumps()[dump] / file).read_bytes()


class GeneratedFileSystem(AbstractFileSystem):
    protocol = "generated"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "directory", "size": 0}

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[dict[str, Any]]:
        count, *below = path.split("/", 3)
        if len(below) > 1:
            entries = _entries(int(below[1]) % len(_dumps()), "".join(below[2:]))
        elif below:
            first = int(below[0]) * _PER_FOLDER
            entries = [
                (f"{number:08}", "directory", 0) for number in range(first, min(first + _PER_FOLDER, int(count)))
            ]
        else:
            entries = [(f"{number:06}", "directory", 0) for number in range(-(-int(count) // _PER_FOLDER))]
        return [{"name": f"{path}/{name}", "type": kind, "size": size, "mtime": 1.8e9} for name, kind, size in entries]

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        _count, _folder, number, file = path.split("/", 3)
        return _content(int(number) % len(_dumps()), file)[start:end]
