"""The results of one step, as one file in a run's work folder.

A part is the length of its index, the index, and then chunks: small Parquet files, each with sorted rows of one table.
"""

import io
from collections.abc import Iterable

import msgspec
import polars as pl

from auditor.errors import AuditorError
from auditor.store.folder import Folder

Rows = tuple[str, pl.DataFrame]  # of the table that it names

SUFFIX = ".part"
# A chunk's index names the trace of every so many rows, by which the merge cuts its ranges.
MARK_ROWS = 2000
_LENGTH_BYTES = 8
_HEAD_BYTES = 1 << 16
# Rows without a trace sort first.
KEY = pl.col("trace").fill_null("")


class Chunk(msgspec.Struct, array_like=True, gc=False):
    """`marks` begins with the first trace, and `start` and `stop` count from the end of the part's index."""

    table: str
    rows: int
    marks: list[str]
    last: str
    start: int
    stop: int
    path: str = ""
    offset: int = 0

    def read(self, folder: Folder) -> pl.DataFrame:
        data = folder.read(self.path, self.offset + self.start, self.offset + self.stop)
        if data is None:
            raise AuditorError(f"{folder.url(self.path)}: is gone; was this scan taken for dead? Run it again")
        return pl.read_parquet(data)


class Part:
    """Rows are encoded as they are added, so that a step holds few of them."""

    def __init__(self, rows: Iterable[Rows] = ()) -> None:
        self._chunks: list[Chunk] = []
        self._data = io.BytesIO()
        for table, frame in rows:
            self.add(table, frame)

    def add(self, table: str, frame: pl.DataFrame) -> None:
        if len(frame):
            start, keys = self._data.tell(), frame["trace"].fill_null("")
            frame.write_parquet(self._data, statistics=False)
            marks = keys.gather_every(MARK_ROWS).to_list()
            self._chunks.append(Chunk(table, len(frame), marks, keys[-1], start, self._data.tell()))

    def write(self, folder: Folder, work: str, key: str) -> list[Chunk]:
        """A step that is run twice gives the same `key`, and so leaves its rows once."""
        if not self._chunks:
            return []
        path, index = f"{work}/{key}{SUFFIX}", msgspec.json.encode(self._chunks)
        folder.write(path, len(index).to_bytes(_LENGTH_BYTES) + index + self._data.getvalue(), aside=work)
        return _placed(index, path)


def finished_parts(folder: Folder, work: str) -> list[str]:
    return [f"{work}/{name}" for name in folder.names(work) if name.endswith(SUFFIX)]


def has_results(folder: Folder, work: str) -> bool:
    return any(name.endswith(SUFFIX) for name in folder.names(work))


def chunks_of(folder: Folder, path: str) -> list[Chunk]:
    head = folder.read(path, 0, _HEAD_BYTES) or b""
    end = _LENGTH_BYTES + int.from_bytes(head[:_LENGTH_BYTES])
    try:
        return _placed((head if end <= len(head) else folder.read(path) or b"")[_LENGTH_BYTES:end], path)
    except msgspec.DecodeError as error:
        raise AuditorError(f"{folder.url(path)}: is damaged") from error


def _placed(index: bytes, path: str) -> list[Chunk]:
    chunks = msgspec.json.decode(index, type=list[Chunk])
    for chunk in chunks:
        chunk.path, chunk.offset = path, _LENGTH_BYTES + len(index)
    return chunks
