"""The files of a runtime dump without their names."""

import posixpath
import re
from collections.abc import Callable

from msgspec.structs import replace

from auditor.core.extractor import Files
from auditor.core.records import DUMP_RECORD, read_dump_record
from auditor.io.files import HeldFile
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.pypto_aliases import PyptoAliases
from auditor.kinds.runtime.extract.record import bare_record
from auditor.kinds.runtime.extract.text import TableText, table_bytes
from auditor.kinds.runtime.formats.tables import COMPILE_TIME, OVERVIEW, RUN_TIME, Table

_TABLES = {table.file: table for table in (*RUN_TIME, *COMPILE_TIME)}
# The columns that PyPTO writes and no rule reads.
_UNREAD = "leafIndex psgId rootHash funcKey cellShape cellCount outcastCount producerTaskId wsBegin wsEnd"
_NAMELESS_FIELD = (
    r"(?i)[-\d;/\[\]]*|[RW]|(?:IN|OUT)CAST|LOCAL|INPUT|OUTPUT|INOUT|INTERNAL|partial|fullcover|default|reuse"
)
_OVERVIEW_LINE = re.compile(
    rb"(?im)^[ \"]*(\[(?:overall|workspace\.tensor|rawTensorStatistics\.largestWorkspaceTensor)\]"
    rb"|(?:schemaVersion|workspaceBytes|parallelism) *= *\d+)[ \"]*\r?$"
)


def anonymised(files: Files) -> Files:
    aliases, result = PyptoAliases(), {}
    for path, data in files.items():
        name = posixpath.basename(path)
        if name in _TABLES:
            result[path] = _table(_TABLES[name], data, aliases)
        elif name == OVERVIEW:
            result[path] = b"\n".join([*_OVERVIEW_LINE.findall(data), b"valid=0\n"])
        elif name == PROGRAM:
            result[path] = aliases.document(data)
        elif name == DUMP_RECORD:
            result |= bare_record(
                [
                    replace(one, name=aliases.tensor(one.name), owner_name=aliases.tensor(one.owner_name))
                    for one in read_dump_record(HeldFile(len(data), 0, data)).shared
                ]
            )
    return result


def _table(table: Table, data: bytes, aliases: PyptoAliases) -> bytes:
    def each(alias: Callable[[str], str]) -> Callable[[str], str]:
        return lambda names: ";".join(map(alias, names.split(";")))

    text, plain = TableText(table, HeldFile(len(data), 0, data)), aliases.unless(_NAMELESS_FIELD)
    of_names = {"rawName": aliases.function, "funcRawName": each(aliases.function), "tensorName": each(aliases.tensor)}
    known = {*table.columns, table.tail, *_UNREAD.split()}
    kept = [(at, of_names.get(title, plain)) for at, title in enumerate(text.titles) if title in known - {table.tail}]
    tail = len(text.titles) - bool(table.tail)
    rows = [[*(alias(row[at]) for at, alias in kept), *map(plain, row[tail:])] for row in text.rows()]
    return table_bytes([title for title in text.titles if title in known], rows)
