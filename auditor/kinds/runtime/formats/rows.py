"""From the lines of many files of one table to a single typed frame.

Every frame has the columns `dump_index`, `line` and `row` (see `Excerpt`), and is ordered by them.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

import numpy as np
import polars as pl

from auditor import limits
from auditor.algorithms.arrays import Bools, index_in_stretch
from auditor.errors import UnreadableError
from auditor.kinds.runtime.formats.headers import Excerpt, Header
from auditor.kinds.runtime.formats.tables import COMPILE_TIME, Column, Table

_PADDING = ' \t\r"'
_SHORTEST_ROW = 8
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+?\d+")


@dataclass(frozen=True)
class _Text:
    """The lines of files with one header. `columns` are those to be read, by their title."""

    table: Table
    names: list[str]
    separator: str
    columns: dict[str, Column]
    wants_tail: bool
    data: bytes
    places: pl.DataFrame


def read_rows(table: Table, excerpts: Sequence[Excerpt], only: Collection[str] = ()) -> pl.DataFrame:
    """Parse and validate. With `only`, other columns (and the `tail`) are neither read nor checked."""
    titles = tuple(title for title, column in table.columns.items() if not only or column.name in only)
    wants_tail = bool(table.tail) and (not only or "tail" in only)
    by_header: dict[Header, list[Excerpt]] = {}
    for excerpt in excerpts:
        limits.BLANK_LINES.check(
            excerpt.count - len(excerpt.body) // _SHORTEST_ROW, f"{table.file} from line {excerpt.line}"
        )
        if excerpt.body:
            by_header.setdefault(excerpt.header, []).append(excerpt)
    frames = [_read_alike(table, titles, wants_tail, header, alike) for header, alike in by_header.items()]
    if len(frames) > 1:
        return pl.concat(frames).sort("dump_index", "line")
    return frames[0] if frames else _no_rows(table, titles)


def refuse(table: Table, rows: pl.DataFrame, is_bad: pl.Series | pl.Expr | Bools, cause: str) -> None:
    """Raise for the first bad row, if any. `cause` is formatted with that row's columns."""
    if isinstance(is_bad, pl.Expr):
        is_bad = rows.select(is_bad).to_series()
    if is_bad.any():
        row = rows.filter(is_bad).row(0, named=True)
        raise UnreadableError(f"{table.file} line {row['line']}: {cause.format(**row)}")


@cache
def _no_rows(table: Table, titles: tuple[str, ...]) -> pl.DataFrame:
    schema: dict[str, Any] = dict.fromkeys(("dump_index", "line", "row"), pl.Int64)
    schema |= {table.columns[title].name: table.columns[title].dtype for title in titles}
    return pl.DataFrame(schema=schema | ({"tail": pl.List(pl.Int64)} if table.tail else {}))


def _read_alike(
    table: Table, titles: tuple[str, ...], wants_tail: bool, header: Header, excerpts: list[Excerpt]
) -> pl.DataFrame:
    names = [field or f"unused {index}" for index, field in enumerate(header.fields)]
    present = {title: table.columns[title] for title in titles if title in names}
    data = b"".join([header.separator.join(names).encode() + b"\n", *(excerpt.body for excerpt in excerpts)])
    dump_index, line, row, count = np.array([(one.dump_index, one.line, one.row, one.count) for one in excerpts]).T
    index, before = np.arange(count.sum()), np.cumsum(count) - count
    places = {"line": index + np.repeat(line - before, count), "row": index + np.repeat(row - before, count)}
    places_frame = pl.DataFrame({"dump_index": np.repeat(dump_index, count), **places})
    text = _Text(table, names, header.separator, present, wants_tail, data, places_frame)

    rows = _as_written(text, is_checked_whole=len(titles) == len(table.columns))
    if rows is None:
        rows = _as_resaved(text)
        dump_indexes = rows["dump_index"].to_numpy()
        rows = rows.with_columns(row=row[np.searchsorted(dump_index, dump_indexes)] + index_in_stretch(dump_indexes))
    _check_ranges(table, present, rows)

    absent = [table.columns[title] for title in titles if title not in present]
    rows = rows.rename({title: column.name for title, column in present.items()})
    rows = rows.with_columns(pl.lit(column.default, column.dtype).alias(column.name) for column in absent)
    return rows[["dump_index", "line", "row", *(table.columns[title].name for title in titles), *["tail"] * wants_tail]]


def _as_written(text: _Text, is_checked_whole: bool) -> pl.DataFrame | None:
    """The CSV reader's typed parse, or None unless every line is a complete row of bare values."""
    if len(text.data) < len(text.places) * len(text.names):
        return None
    # The reader would keep the spaces around a name, and then its quotes too.
    if text.table in COMPILE_TIME and b" " in text.data[text.data.index(10) :]:
        return None
    schema: dict[str, Any] = dict.fromkeys(text.names, pl.String)
    schema |= {title: column.dtype for title, column in text.columns.items() if column.dtype != pl.Enum}
    # The reader only notices a row that is too long if it reads every column.
    reads_all = is_checked_whole and not text.table.tail
    try:
        rows = pl.read_csv(
            text.data,
            schema=schema,
            separator=text.separator,
            columns=None if reads_all else [name for name in text.names if name in text.columns],
            truncate_ragged_lines=not reads_all,
        )
        rows = rows.with_columns(
            _choice(title, column.dtype) for title, column in text.columns.items() if isinstance(column.dtype, pl.Enum)
        )
        if len(rows) != len(text.places) or any(column.has_nulls() for column in rows):
            return None
        return text.places.hstack(
            [*(rows[title] for title in text.columns), *([_tails(text)] if text.wants_tail else [])]
        )
    except pl.exceptions.PolarsError:
        return None


@cache
def _choice(title: str, dtype: pl.Enum) -> pl.Expr:
    """A cast to the Enum, by comparisons: for a few short words they are ten times as fast."""
    return pl.coalesce(pl.when(pl.col(title) == word).then(pl.lit(word, dtype)) for word in dtype.categories).alias(
        title
    )


def _tails(text: _Text) -> pl.Series:
    """The numbers after the named fields of each row, which no CSV reader keeps."""
    separator = text.separator
    lines = pl.read_csv(text.data, schema={"tail": pl.String}, separator="\0", quote_char=None, has_header=False)
    field = _field_pattern(separator) if b'"' in text.data else f"[^{separator}]*"
    tail = lines["tail"].slice(1).str.replace(f"^(?:{field}(?:[{separator}]|$)){{{len(text.names)}}}", "")
    numbers = pl.when(pl.col("tail") != "").then("tail").str.split(separator).cast(pl.List(pl.Int64)).fill_null([])
    return tail.to_frame().select(numbers).to_series()


def _field_pattern(separator: str) -> str:
    return rf'(?: *"(?:[^"]|"")*"[ \r]*|[^{separator}]*)'


def _as_resaved(text: _Text) -> pl.DataFrame:
    """Read fields as text, so as to skip blank rows, trim padding and name the first fault."""
    table, names, separator = text.table, text.names, text.separator
    try:
        decoded = text.data.decode()
    except UnicodeDecodeError as error:
        line = text.places["line"][text.data.count(10, 0, error.start) - 1]
        raise UnreadableError(f"{table.file} line {line}: is not UTF-8 text") from error
    lines = pl.Series([decoded]).str.split("\n").explode().slice(1, len(text.places))
    rows = text.places.with_columns(text=lines).filter(pl.col("text").str.strip_chars(_PADDING + separator) != "")
    fields = (pl.col("text") + separator).str.extract_all(f"{_field_pattern(separator)}[{separator}]")
    rows = rows.select("dump_index", "line", "row", fields=fields.list.eval(_unquote(pl.element().str.head(-1))))
    rows = rows.with_columns(
        count=pl.col("fields").list.len(), tail=pl.col("fields").list.slice(len(names)).list.filter(pl.element() != "")
    )

    # An editor may drop trailing fields that are empty.
    may_be_empty = [name for name in names if name.startswith("unused") or table.columns[name].default == ""]
    needed = 1 + max(index for index, name in enumerate(names) if name not in may_be_empty)
    is_misshapen = pl.col("count") < needed
    if not table.tail:
        is_misshapen |= pl.col("tail").list.len() > 0
    refuse(table, rows, is_misshapen, f"has {{count}} fields, where the header has {len(names)}")

    typed = []
    for title, column in text.columns.items():
        values = rows["fields"].list.get(names.index(title), null_on_oob=True).fill_null("")
        typed.append(_convert(table, title, column, rows["line"], values).alias(title))
    if table.tail and text.wants_tail:
        listed = rows.filter(pl.col("tail").list.len() > 0).select("line", "tail").explode("tail")
        _convert(table, table.tail, Column("tail", pl.Int64()), listed["line"], listed["tail"])
        typed.append(rows["tail"].cast(pl.List(pl.Int64)))
    return rows.select("dump_index", "line", "row", *typed)


def _unquote(field: pl.Expr) -> pl.Expr:
    field = field.str.strip_chars()
    inner = field.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True).str.strip_chars()
    return pl.when(field.str.contains('^".*"$')).then(inner).otherwise(field)


def _convert(table: Table, title: str, column: Column, lines: pl.Series, texts: pl.Series) -> pl.Series:
    values = (texts.str.to_uppercase() if column.dtype == pl.Enum else texts).cast(column.dtype, strict=False)
    is_bad = values.is_null() | ((texts == "") & (column.default is None))
    if is_bad.any():
        index = is_bad.arg_true()[0]
        _refuse_value(f"{table.file} line {lines[index]}: {title}", column, texts[index])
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


def _check_ranges(table: Table, columns: dict[str, Column], rows: pl.DataFrame) -> None:
    for title, column in columns.items():
        if column.dtype == pl.Int64 and len(rows):
            values: Any = rows[title]
            if values.min() < column.low or values.max() > column.high:
                is_outside = ~pl.col(title).is_between(column.low, column.high)
                refuse(table, rows, is_outside, f"{title} is {{{title}}}, a number out of range")
