"""From the lines of many files of one layout to a single typed frame.

Every frame has the columns `part`, `line` and `row` (see `Excerpt`), and is ordered by them.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np
import polars as pl

from auditor.arrays import Bools, index_in_run, unroll
from auditor.errors import UnreadableError
from auditor.runtime.headers import Excerpt, Header
from auditor.runtime.layouts import Column, Layout

_PADDING = ' \t\r"'
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+?\d+")


def read_rows(layout: Layout, excerpts: Sequence[Excerpt], only: Sequence[str] = ()) -> pl.DataFrame:
    """Parse and validate. With `only`, other columns are neither read nor checked."""
    columns = {title: column for title, column in layout.columns.items() if not only or column.name in only}
    by_header: dict[Header, list[Excerpt]] = {}
    for excerpt in excerpts:
        if excerpt.body:
            by_header.setdefault(excerpt.header, []).append(excerpt)
    frames = [_read_alike(layout, columns, header, alike) for header, alike in by_header.items()]
    if len(frames) > 1:
        return pl.concat(frames).sort("part", "line")
    return frames[0] if frames else _no_rows(layout, tuple(columns))


def refuse(layout: Layout, rows: pl.DataFrame, is_bad: pl.Series | pl.Expr | Bools, cause: str) -> None:
    """Raise for the first bad row, if any. `cause` is formatted with that row's columns."""
    if isinstance(is_bad, pl.Expr):
        is_bad = rows.select(is_bad).to_series()
    if is_bad.any():
        row = rows.filter(is_bad).row(0, named=True)
        raise UnreadableError(f"{layout.file} line {row['line']}: {cause.format(**row)}")


@cache
def _no_rows(layout: Layout, titles: tuple[str, ...]) -> pl.DataFrame:
    schema: dict[str, Any] = dict.fromkeys(("part", "line", "row"), pl.Int64)
    schema |= {layout.columns[title].name: layout.columns[title].dtype for title in titles}
    return pl.DataFrame(schema=schema | ({"tail": pl.List(pl.Int64)} if layout.tail else {}))


def _read_alike(layout: Layout, columns: dict[str, Column], header: Header, excerpts: list[Excerpt]) -> pl.DataFrame:
    names = [field or f"unused {index}" for index, field in enumerate(header.fields)]
    present = {title: column for title, column in columns.items() if title in names}
    data = b"".join([header.separator.join(names).encode() + b"\n", *(excerpt.body for excerpt in excerpts)])
    owner, index = unroll(np.array([_count_lines(excerpt.body) for excerpt in excerpts]))
    part, line, row = np.array([(excerpt.part, excerpt.line, excerpt.row) for excerpt in excerpts]).T
    places = pl.DataFrame({"part": part[owner], "line": line[owner] + index, "row": row[owner] + index})

    is_checked_whole = len(columns) == len(layout.columns)
    rows = _as_written(layout, present, names, header.separator, data, places, is_checked_whole)
    if rows is None:
        rows = _as_resaved(layout, present, names, header.separator, data, places)
        parts = rows["part"].to_numpy()
        rows = rows.with_columns(row=row[np.searchsorted(part, parts)] + index_in_run(parts))
    _check_ranges(layout, present, rows)

    values = [
        pl.col(title).alias(column.name)
        if title in present
        else pl.lit(column.default, column.dtype).alias(column.name)
        for title, column in columns.items()
    ]
    return rows.select("part", "line", "row", *values, *(["tail"] if layout.tail else []))


def _count_lines(body: bytes) -> int:
    # NumPy is several times as fast, but slower to start.
    return body.count(10) if len(body) < 16384 else int(np.count_nonzero(np.frombuffer(body, np.uint8) == 10))


def _as_written(
    layout: Layout,
    columns: dict[str, Column],
    names: list[str],
    separator: str,
    data: bytes,
    places: pl.DataFrame,
    is_checked_whole: bool,
) -> pl.DataFrame | None:
    """The CSV reader's typed parse, or None unless every line is a complete row of bare values."""
    if len(data) < len(places) * len(names):
        return None
    schema = {name: columns[name].dtype if name in columns else pl.String() for name in names}
    try:
        rows = pl.read_csv(
            data,
            schema=schema,
            separator=separator,
            columns=None if is_checked_whole and not layout.tail else [name for name in names if name in columns],
            truncate_ragged_lines=bool(layout.tail),
        )
        if len(rows) != len(places) or any(rows[name].has_nulls() for name in rows.columns):
            return None
        rows = places.hstack(rows.select(list(columns)))
        return rows.with_columns(tail=_tails(data, len(names), separator)) if layout.tail else rows
    except pl.exceptions.PolarsError:
        return None


def _tails(data: bytes, skipped: int, separator: str) -> pl.Series:
    """The numbers after the first `skipped` fields of each row, which no CSV reader keeps."""
    lines = pl.read_csv(data, schema={"tail": pl.String}, separator="\0", quote_char=None, has_header=False)
    field = _field_pattern(separator) if b'"' in data else f"[^{separator}]*"
    tail = pl.col("tail").slice(1).str.replace(f"^(?:{field}(?:[{separator}]|$)){{{skipped}}}", "")
    numbers = pl.when(tail != "").then(tail).str.split(separator).cast(pl.List(pl.Int64)).fill_null([])
    return lines.select(numbers).to_series()


def _field_pattern(separator: str) -> str:
    return rf'(?: *"(?:[^"]|"")*"[ \r]*|[^{separator}]*)'


def _as_resaved(
    layout: Layout, columns: dict[str, Column], names: list[str], separator: str, data: bytes, places: pl.DataFrame
) -> pl.DataFrame:
    """Read fields as text, so as to skip blank rows, trim padding and name the first fault."""
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        line = places["line"][data.count(10, 0, error.start) - 1]
        raise UnreadableError(f"{layout.file} line {line}: is not UTF-8 text") from error
    lines = pl.Series([text]).str.split("\n").explode().slice(1, len(places))
    rows = places.with_columns(text=lines).filter(pl.col("text").str.strip_chars(_PADDING + separator) != "")
    fields = (pl.col("text") + separator).str.extract_all(f"{_field_pattern(separator)}[{separator}]")
    rows = rows.select("part", "line", "row", fields=fields.list.eval(_unquote(pl.element().str.head(-1))))

    needed = 1 + max(index for index, name in enumerate(names) if name in columns and columns[name].default != "")
    rows = rows.with_columns(
        count=pl.col("fields").list.len(), tail=pl.col("fields").list.slice(len(names)).list.filter(pl.element() != "")
    )
    expected = f"fields, where the header has {len(names)}"
    refuse(layout, rows, pl.col("count") < (len(names) if layout.tail else needed), "{count} " + expected)
    if not layout.tail:
        refuse(layout, rows, pl.col("tail").list.len() > 0, "{count} " + expected)

    typed = []
    for title, column in columns.items():
        values = rows["fields"].list.get(names.index(title), null_on_oob=True).fill_null("")
        typed.append(_convert(layout, title, column, rows["line"], values).alias(title))
    if layout.tail:
        listed = rows.filter(pl.col("tail").list.len() > 0).select("line", "tail").explode("tail")
        _convert(layout, layout.tail, Column("tail", pl.Int64()), listed["line"], listed["tail"])
        typed.append(rows["tail"].cast(pl.List(pl.Int64)))
    return rows.select("part", "line", "row", *typed)


def _unquote(field: pl.Expr) -> pl.Expr:
    field = field.str.strip_chars()
    inner = field.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True).str.strip_chars()
    return pl.when(field.str.contains('^".*"$')).then(inner).otherwise(field)


def _convert(layout: Layout, title: str, column: Column, lines: pl.Series, texts: pl.Series) -> pl.Series:
    values = (texts.str.to_uppercase() if column.dtype == pl.Enum else texts).cast(column.dtype, strict=False)
    is_bad = values.is_null() | ((texts == "") & (column.default is None))
    if is_bad.any():
        index = is_bad.arg_true()[0]
        _refuse_value(f"{layout.file} line {lines[index]}: {title}", column, texts[index])
    return values


def _refuse_value(place: str, column: Column, text: str) -> NoReturn:
    if not text:
        raise UnreadableError(f"{place} is empty")
    if isinstance(column.dtype, pl.Enum):
        cause = f"not one of {', '.join(column.dtype.categories)}"
    elif _ROUNDED.fullmatch(text):
        cause = "a number that a spreadsheet has rounded. Its digits are lost, so use the original file"
    else:
        cause = "a number out of range" if text.lstrip("-").isdigit() else "not a whole number"
    raise UnreadableError(f"{place} is {text[:40]!r}, {cause}")


def _check_ranges(layout: Layout, columns: dict[str, Column], rows: pl.DataFrame) -> None:
    for title, column in columns.items():
        if column.dtype == pl.Int64 and len(rows):
            values: Any = rows[title]
            if values.min() < column.low or values.max() > column.high:
                is_outside = ~pl.col(title).is_between(column.low, column.high)
                refuse(layout, rows, is_outside, f"{title} is {{{title}}}, a number out of range")
