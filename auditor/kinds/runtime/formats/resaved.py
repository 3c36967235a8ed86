"""Lines that are not in the canonical form: an editor's are put into it, and of the others the fault is named.

Each line is taken by itself, so a line means the same wherever its file is cut.
"""

import csv
import io
import re
from collections.abc import Iterable

from msgspec.structs import replace

from auditor import limits
from auditor.kinds.runtime.formats.headers import Excerpt, Header
from auditor.kinds.runtime.formats.tables import TAIL, Column, Table

_PADDED_MARK = re.compile(r"(?<!\s)\s*([;/\]])\s*|(\[)\s+")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+?\d+")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_LIST = re.compile(r"\[-?[0-9]+(;-?[0-9]+)*\]")
_EXAMPLES = {"list": "[1;2]", "slot list": "[1;2/3]"}


def canonical(table: Table, excerpt: Excerpt) -> Excerpt:
    """The same lines under the same numbers, as PyPTO would have written them."""
    if csv.field_size_limit() < limits.LINE_BYTES.most:
        csv.field_size_limit(limits.LINE_BYTES.most)
    layout, out = _Layout(table, excerpt.header), io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(layout.tidy, _lines(excerpt)))
    body = out.getvalue().encode(errors="surrogateescape")
    return replace(excerpt, header=excerpt.header._replace(separator=","), body=body)


def fault_in(table: Table, excerpt: Excerpt, line: int, field: int) -> str:
    """Why this field cannot be read, even in the canonical form."""
    layout, text = _Layout(table, excerpt.header), _lines(excerpt)[line - excerpt.line]
    if _NOT_UTF8.search(text):
        return "is not UTF-8 text"
    try:
        layout.split(text)
    except csv.Error:
        return "has a CR in its middle" if "\r" in text.rstrip() else str(limits.LINE_BYTES)
    fields, named = layout.tidy(text), len(layout.columns)
    if len(fields) < named or (len(fields) > named and not table.tail):
        return f"has {len(fields)} fields, where the header has {named}"
    title = excerpt.header.fields[field] if field < named else table.tail
    return f"{title} is {_flaw(table.columns.get(title or '', TAIL), fields[field])}"


def _lines(excerpt: Excerpt) -> list[str]:
    return str(excerpt.body, errors="surrogateescape").split("\n")[:-1]


class _Layout:
    def __init__(self, table: Table, header: Header) -> None:
        self.columns = [table.columns.get(title) for title in header.fields]
        self._separator = header.separator
        # An editor may drop trailing fields that are empty.
        self._needed = 1 + max(at for at, column in enumerate(self.columns) if column and column.default != "")
        self._lists, self._words = self._places(_EXAMPLES), self._places(["word"])

    def _places(self, forms: Iterable[str]) -> list[int]:
        return [at for at, column in enumerate(self.columns) if column and column.form in forms]

    def split(self, line: str) -> list[str]:
        return next(csv.reader([line.rstrip("\r ")], delimiter=self._separator, skipinitialspace=True))

    def tidy(self, line: str) -> list[str]:
        try:
            fields = [field.strip().replace("\r", " ") for field in self.split(line)]
        except csv.Error:
            return ["?"]  # too short for any table, so the parser stops here
        if not any(fields):
            return []
        while len(fields) > len(self.columns) and not fields[-1]:
            fields.pop()
        if len(fields) >= self._needed:
            fields += [""] * (len(self.columns) - len(fields))
            for at in self._lists:
                fields[at] = _PADDED_MARK.sub(r"\1\2", fields[at])
            for at in self._words:
                fields[at] = fields[at].upper()
        return fields


def _flaw(column: Column, text: str) -> str:
    if not text:
        return "empty"
    if column.form == "word":
        cause = f"not one of {', '.join(column.words)}"
    elif column.form in _EXAMPLES:
        is_list = _LIST.fullmatch(text.replace("/", ";") if column.form == "slot list" else text)
        cause = "with a number out of range" if is_list else f"not a list such as {_EXAMPLES[column.form]}"
    elif _ROUNDED.fullmatch(text):
        cause = "a number that a spreadsheet has rounded. Its digits are lost, so use the original file"
    else:
        cause = "a number out of range" if re.fullmatch("-?[0-9]+", text) else "not a whole number"
    return f"{text[:60]!r}, {cause}"
