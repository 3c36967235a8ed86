"""Where the rows of a dump file start and stop, and what their columns are."""

import codecs
import re
from functools import lru_cache
from typing import NamedTuple

import msgspec

from auditor.errors import UnreadableError
from auditor.kinds.runtime.formats.tables import Table

_SEPARATORS = ",;\t|"
_TITLE_LINES = 20
_NO_TITLE = re.compile(r"((unnamed:|column)\d+)?")  # as pandas and Excel head the further fields of ragged rows


class Header(NamedTuple):
    """`fields` has the table's spelling for each known column, up to the tail if there is one."""

    separator: str
    fields: tuple[str, ...]


class Excerpt(msgspec.Struct):
    """Whole lines of one file. `line` numbers the first, and `dump_index` says whose file it is."""

    dump_index: int
    header: Header
    body: bytes | memoryview
    line: int


def find_header(table: Table, data: bytes) -> tuple[Header, int, int] | None:
    """The header, and the byte and line at which rows start. None if the file ends before that."""
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    for line in range(1, _TITLE_LINES + 1):
        end = data.find(b"\n", start)
        if end < 0:
            rest, first_name = data[start:].strip(), next(iter(table.columns)).lower().encode()
            if b"\r" in rest:
                raise UnreadableError(f"{table.file} line {line}: lines end in CR alone; save with LF or CRLF")
            if not data[:start].strip(b"\r\n" + codecs.BOM_UTF8) and first_name.startswith(rest[:4].lower()):
                return None
            break
        if header := _parse_header(table, data[start:end][:4096], line):
            return header, end + 1, line + 1
        start = end + 1
    hint = "; the file is UTF-16, so save it as UTF-8" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else ""
    raise UnreadableError(f"{table.file} line 1: no header with the columns {', '.join(table.columns)}{hint}")


def whole_lines_end(data: bytes) -> tuple[int, bool]:
    """Where the last whole line ends, and whether a torn one follows."""
    end = data.rfind(b"\n") + 1
    return end, bool(data[end:].strip())


@lru_cache(maxsize=256)
def _parse_header(table: Table, raw: bytes, line: int) -> Header | None:
    text = raw.decode(errors="replace")
    separator = max(_SEPARATORS, key=text.count)
    known = {name.lower(): name for name in (*table.columns, *filter(None, [table.tail]))}
    titles = [re.sub(r'[\s"]', "", field).lower() for field in text.split(separator)]
    fields = [known.get(title, "") for title in titles]
    if sum(map(bool, fields)) < 2:
        return None
    place = f"{table.file} line {line}"
    if repeated := [name for name in known.values() if fields.count(name) > 1]:
        raise UnreadableError(f"{place}: the header has the column {repeated[0]} twice")
    if table.tail:
        if table.tail not in fields:
            raise UnreadableError(f"{place}: the header lacks the column {table.tail}")
        fields = fields[: fields.index(table.tail)]
        if not all(map(_NO_TITLE.fullmatch, titles[len(fields) + 1 :])):
            raise UnreadableError(f"{place}: {table.tail} must be the last column, as it takes the rest of a row")
    for name, column in table.columns.items():
        if name not in fields and column.default is None:
            raise UnreadableError(f"{place}: the header lacks the column {name}")
    return Header(separator, tuple(fields))
