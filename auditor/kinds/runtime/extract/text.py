"""A table as lines of text, in the form that PyPTO writes."""

import csv
import re
from collections.abc import Iterable

import numpy as np

from auditor.io.files import File
from auditor.kinds.runtime.formats.headers import Excerpt, Header, find_header
from auditor.kinds.runtime.formats.resaved import canonical
from auditor.kinds.runtime.formats.tables import Table

_QUOTED = ("rawName", "tensorName", "funcRawName")


class TableText:
    """Rows are asked for by their line numbers, which the parser gives."""

    def __init__(self, table: Table, file: File) -> None:
        self._table, self._data = table, file.read()
        self._ends = np.append(0, np.flatnonzero(np.frombuffer(self._data, np.uint8) == ord("\n")) + 1)
        self.titles: list[str] = []
        found = find_header(table, self._data)
        self._header: Header | None = found[0] if found else None
        self._first = found[2] if found else 0
        if self._header:
            titles = self._line(self._first - 1).decode("utf-8-sig", "replace").split(self._header.separator)
            pairs = zip(self._header.fields, titles, strict=False)
            self.titles = [known or re.sub(r'[\s"]', "", title) for known, title in pairs]
            self.titles += [table.tail] if table.tail else []

    def rows(self, lines: Iterable[int] | None = None) -> list[list[str]]:
        if not self._header:
            return []
        body = b"".join(map(self._line, range(self._first, len(self._ends)) if lines is None else lines))
        tidy = canonical(self._table, Excerpt(0, self._header, body, 1)).body
        return [row for row in csv.reader(str(tidy, errors="surrogateescape").split("\n")) if row]

    def _line(self, number: int) -> bytes:
        return self._data[self._ends[number - 1] : self._ends[number]]


def table_bytes(titles: list[str], rows: list[list[str]]) -> bytes:
    """Names are always quoted, and nothing else is."""
    names = [at for at, title in enumerate(titles) if title in _QUOTED]

    def line(row: list[str]) -> str:
        return ",".join('"{}"'.format(text.replace('"', '""')) if at in names else text for at, text in enumerate(row))

    lines = [",".join(titles), *map(line if names else ",".join, rows), ""]
    return "\n".join(lines).encode(errors="surrogateescape") if titles else b""
