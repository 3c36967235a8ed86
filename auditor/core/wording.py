"""Words for counts, lists and tables. Text from a dump stays text, wherever it is written."""

import contextlib
import re
import sys
from collections.abc import Collection, Iterator, Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """With control characters spelt out, so that a name cannot move the cursor or forge a line."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def spreadsheet_cell(text: str) -> str:
    """With a quote before anything that a spreadsheet would take for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def few(items: Sequence[object], most: int, separator: str = ", ", last: str = " and ") -> str:
    """The first items and the number of the others, so that a sentence stays short."""
    shown = separator.join(map(str, items[:most]))
    return f"{shown}{last}{len(items) - most:,} more" if len(items) > most else shown


def more_lines(hidden: int, noun: str = "", hint: str = "; --top shows more.") -> list[str]:
    """The line that ends a list which was cut short, if it was."""
    return [f"... and {count(hidden, f'more {noun}') if noun else f'{hidden:,} more'}{hint}"] if hidden else []


def table_lines(
    rows: Sequence[Sequence[str]], gap: str = "  ", rule_gap: str | None = None, right: Collection[int] = ()
) -> Iterator[str]:
    """With a `rule_gap`, the first row is a heading and gets a line below it. `right` has the columns of numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row))
        yield gap.join(cells).rstrip()
        if rule_gap and not number:
            yield rule_gap.join("-" * width for width in widths)


def log(line: str) -> None:
    """Nobody may be reading stderr any more, and that must not end a job."""
    with contextlib.suppress(OSError):
        print(line, file=sys.stderr, flush=True)
