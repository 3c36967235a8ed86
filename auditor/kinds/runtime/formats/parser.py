"""From the lines of many files of one table to its `Rows`, in one call of the routine."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from auditor.algorithms.arrays import Ints, marks
from auditor.errors import UnreadableError
from auditor.kinds.runtime.formats import resaved, routines
from auditor.kinds.runtime.formats.headers import Excerpt, Header
from auditor.kinds.runtime.formats.lists import Lists, Pool
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import TAIL, Table

_FORMS = {
    "number": routines.NUMBER,
    "unsigned": routines.UNSIGNED,
    "word": routines.WORD,
    "list": routines.LIST,
    "slot list": routines.SLOT_LIST,
    "text": routines.TEXT,
}
_OWN_COLUMNS = routines.TAIL_END + 1
_BYTES_PER_STEP = 2


def read_rows(table: Table, excerpts: Sequence[Excerpt]) -> tuple[Rows, Ints]:
    """The checked rows, and for each excerpt the number of the line after it."""
    tidy = [one if one.header.separator == "," else resaved.canonical(table, one) for one in excerpts]
    rows, ends = _parse(table, tidy)
    if given_up := np.flatnonzero(ends[:, 2] >= 0).tolist():
        for index in given_up:
            tidy[index] = resaved.canonical(table, excerpts[index])
        rows, ends = _parse(table, tidy)
        for index in np.flatnonzero(ends[:, 2] >= 0).tolist():
            _, line, _, field = ends[index].tolist()
            raise UnreadableError(f"{table.file} line {line}: {resaved.fault_in(table, excerpts[index], line, field)}")
    _check_texts(rows)
    return rows, ends[:, 1]


def _parse(table: Table, excerpts: Sequence[Excerpt]) -> tuple[Rows, Ints]:
    headers = tuple(dict.fromkeys(one.header for one in excerpts))
    plans, words, firsts = _plans(table, headers)
    bodies = [one.body for one in excerpts]
    data = memoryview(bodies[0] if len(bodies) == 1 else b"".join(bodies))
    given = [(len(one.body), one.line, firsts[one.header], one.dump_index) for one in excerpts]
    size, line, first, dump_index = np.array(given, np.int64).reshape(-1, 4).T
    parts = np.column_stack([np.cumsum(size) - size, np.cumsum(size), line, first])

    # Each field has a comma or LF after it, and all but a text at least one byte of its own.
    shortest = sum(1 + (column.form != "text") for column in table.columns.values() if column.default is None)
    most_rows = min(int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))), len(data) // shortest) + 1
    pooled = sum(_FORMS[column.form] >= routines.LIST for column in table.columns.values())
    out = np.empty((_OWN_COLUMNS + len(table.columns), most_rows), np.int64)
    tails = np.empty(len(data) // 2 + len(parts) if table.tail else 0, np.int64)
    has_text = not {routines.TEXT, routines.UNUSED}.isdisjoint(plans[:, 0].tolist())
    pool = Pool.with_room((most_rows + len(parts)) * pooled + 1, len(data) if has_text else len(data) // 2)
    last, steps = np.zeros((len(plans), 3), np.int64), len(data) // _BYTES_PER_STEP
    count = routines.parse(data, parts, plans, words, last, out, tails, *pool, steps=steps)

    counts = np.diff(parts[:, 0], prepend=0)
    out, lists = out[:, : counts.sum()], pool.lists(count)
    columns = {"dump_index": np.repeat(dump_index, counts), "line": out[routines.LINE]}
    for values, (title, column) in zip(out[_OWN_COLUMNS:], table.columns.items(), strict=True):
        columns[column.name] = values
        if lacking := [firsts[header] for header in headers if title not in header.fields]:
            if column.form == "text":
                codes, lists = Lists(np.append(lists.starts, lists.starts[-1]), lists.values).pooled()
            values[np.repeat(np.isin(first, lacking), counts)] = codes[-1] if column.form == "text" else column.default
    ends = np.append(0, out[routines.TAIL_END]) if table.tail else None
    return Rows(table, columns, lists, None if ends is None else Lists(ends, tails[: ends[-1]])), parts


@lru_cache(maxsize=256)
def _plans(table: Table, headers: tuple[Header, ...]) -> tuple[Ints, Ints, dict[Header, int]]:
    """The plans of all these headers end to end, their words, and where each header's plan starts."""
    plans: list[tuple[int, int, int, int]] = []
    words: list[int] = []
    firsts, titles = {}, list(table.columns)
    for header in headers:
        firsts[header] = len(plans)
        for title in header.fields:
            if column := table.columns.get(title):
                bounds = (len(words), len(words) + len(column.words) - 1) if column.words else (column.low, column.high)
                words += (int.from_bytes(word.encode()) for word in column.words)
                plans.append((_FORMS[column.form], _OWN_COLUMNS + titles.index(title), *bounds))
            else:  # stored where the line's number then goes
                plans.append((routines.UNUSED, routines.LINE, 0, 0))
        plans.append((routines.TAIL if table.tail else routines.END, 0, TAIL.low, TAIL.high))
    return np.array(plans, np.int64).reshape(-1, 4), np.array(words, np.int64), firsts


def _check_texts(rows: Rows) -> None:
    for title, column in rows.table.columns.items():
        if column.form == "text":
            codes = rows[column.name]
            for code in np.flatnonzero(marks(len(rows.pool.starts), codes)).tolist():
                try:
                    if not rows.pool.text(code) and column.default is None:
                        rows.refuse(codes == code, f"{title} is empty")
                except UnicodeDecodeError:
                    rows.refuse(codes == code, "is not UTF-8 text")
