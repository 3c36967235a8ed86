"""The parser against a plain reader, on lines that are mangled at random. Compiled, it has bounds checks here."""

import csv
import random
import re

import numpy as np
import pytest

from auditor.errors import UnreadableError
from auditor.kinds.runtime.formats.headers import Excerpt, find_header
from auditor.kinds.runtime.formats.parser import read_rows
from auditor.kinds.runtime.formats.rows import Rows
from auditor.kinds.runtime.formats.tables import COMPILE_TIME, MEMORY, RUN_TIME, TAIL

EDGES = [
    0,
    1,
    9,
    10**17,
    10**18,
    10**19,
    10**20,
    *(2**bits + step for bits in (16, 32, 62, 63, 64) for step in (-1, 0)),
]
NOISE = [*(bytes([byte]) for byte in b'0123456789,,,;;/[]"" \t\r-+RWrw.\0\xff\n'), "\xa0".encode(), b'""', b"9" * 19]


def plain_number(text, low, high):
    if not re.fullmatch("-?[0-9]+", text) or not low <= int(text) <= high:
        raise ValueError
    return int(text)


def plain_value(column, text):
    if column.form == "number":
        return plain_number(text, column.low, column.high)
    if column.form == "unsigned":
        return plain_number(text.replace("-", "?"), 0, 2**64 - 1)
    if column.form == "word":
        return column.words[column.words.index(text.upper())]
    if column.form == "text":
        if not text and column.default is None:
            raise ValueError
        return text.encode().decode()
    if text[:1] + text[-1:] != "[]":
        raise ValueError
    inner = text[1:-1].replace("/", ";" if column.form == "slot list" else "/").strip()
    items = [plain_number(item.strip(), 1 - 2**63, 2**64 - 1) for item in inner.split(";")] if inner else []
    return [item - 2**64 if item >= 2**63 else item - 2**63 if item >= 2**62 else item for item in items]


def plain_row(table, header, line):
    """The values of a line, or None if it is blank."""
    text = line.decode(errors="surrogateescape").rstrip("\r ")
    fields = [field.strip() for field in next(csv.reader([text], delimiter=header.separator, skipinitialspace=True))]
    if not any(fields):
        return None
    given = dict(zip(header.fields, fields, strict=False))
    rest = [plain_number(field, TAIL.low, TAIL.high) for field in fields[len(header.fields) :] if field]
    if rest and not table.tail:
        raise ValueError
    values = [
        plain_value(column, given.get(title, "").replace("\r", " ")) if title in header.fields else column.default
        for title, column in table.columns.items()
    ]
    return values + [rest] * bool(table.tail)


def plain_rows(table, excerpt):
    """The rows, and the numbers of the bad lines."""
    rows, bad = [], []
    for number, line in enumerate(excerpt.body.split(b"\n")[:-1], excerpt.line):
        try:
            if (values := plain_row(table, excerpt.header, line)) is not None:
                rows.append([excerpt.dump_index, number, *values])
        except (ValueError, csv.Error):
            bad.append(number)
    return rows, bad


def as_values(rows):
    def value(column, code):
        if column.form == "text":
            return rows.pool.text(code)
        if "list" in column.form:
            return rows.pool[code]
        return column.words[code] if column.words else code % 2**64 if column.form == "unsigned" else code

    return [
        [rows["dump_index"][at], rows["line"][at]]
        + [value(column, int(rows[column.name][at])) for column in rows.table.columns.values()]
        + ([rows.tails[at]] if rows.tails else [])
        for at in range(len(rows))
    ]


def random_field(dice, column):
    if column is None or column.form == "text":
        return dice.choice(
            ["a", "reuse", '"x,""y"";中"', '" b "', "c d", *['""', ""] * (column is None or column.default == "")]
        )
    if column.form == "word":
        return dice.choice(column.words)
    if "list" in column.form:
        items = (dice.choice([0, 1, 64, -3, 2**62, 2**63 - 1, 2**64 - 2]) for _ in range(dice.randrange(4)))
        return f"[{';'.join(map(str, items))}]"
    low, high = (0, 2**64 - 1) if column.form == "unsigned" else (column.low, column.high)
    return str(dice.choice(EDGES if dice.random() < 0.01 else [low, high, dice.randint(low, high), 1]))


def random_excerpt(dice, table, dump_index):
    titles = [title for title, column in table.columns.items() if column.default is None or dice.random() < 0.7]
    titles += ["other"] * dice.randrange(2)
    dice.shuffle(titles)
    separator = dice.choice(",,,,\t")
    header, _, line = find_header(table, (separator.join([*titles, *filter(None, [table.tail])]) + "\n").encode())
    lines = []
    above = {}
    for _ in range(dice.randrange(5)):
        columns = [*map(table.columns.get, titles), *[TAIL] * dice.randrange(4 if table.tail else 1)]
        # As in a real dump, many fields repeat the one above, which the parser makes use of.
        fields = [dice.choice([above.get(at), None]) or random_field(dice, one) for at, one in enumerate(columns)]
        above = dict(enumerate(fields))
        lines.append(separator.join(fields))
    body = bytearray(dice.choice(["\n", "\n", "\r\n", "\n\n"]).join(lines).encode())
    for _ in range(dice.choice([0, 0, 1, 1, 2])):
        at = dice.randint(0, len(body))
        body[at : at + dice.choice([0, 0, 1, 3, 1000])] = dice.choice([*NOISE, b""])
    return Excerpt(dump_index, header, bytes(body) + b"\n", line)


@pytest.mark.parametrize("table", [*RUN_TIME, *COMPILE_TIME], ids=lambda table: table.file)
def test_it_reads_and_refuses_what_a_plain_reader_does(table, routine_mode):
    dice, refused = random.Random(table.file), 0
    for _ in range(500):
        excerpts = [random_excerpt(dice, table, index) for index in range(dice.randint(1, 2))]
        expected = [plain_rows(table, excerpt) for excerpt in excerpts]
        if bad_lines := [line for _, bad in expected for line in bad]:
            refused += 1
            with pytest.raises(UnreadableError, match=rf"^{table.file} line ({'|'.join(map(str, bad_lines))}): \w"):
                read_rows(table, excerpts)
        else:
            assert as_values(read_rows(table, excerpts)[0]) == [row for rows, _ in expected for row in rows], excerpts
    assert 100 < refused < 400


@pytest.mark.parametrize("digits", range(1, 20))
def test_a_field_that_nearly_repeats_the_one_above(routine_mode, digits):
    header, _, _ = find_header(MEMORY, (",".join(MEMORY.columns) + "\n").encode())
    same = "1" * digits
    others = [same + "1", same[1:] or "2", *(f"{same[:at]}2{same[at + 1 :]}" for at in range(digits))]
    bases = [base for other in others for base in (same, same, other)]
    body = "".join(f"0,0,0,0,0,R,{base},0,[0],[0],[0],LOCAL,1,1\n" for base in bases).encode()
    rows, _ = read_rows(MEMORY, [Excerpt(0, header, body, 2)])
    assert rows["base"].view(np.uint64).tolist() == list(map(int, bases))


def test_equal_lists_have_one_code_also_across_chunks(routine_mode):
    header, _, _ = find_header(MEMORY, (",".join(MEMORY.columns) + "\n").encode())
    dice = random.Random(0)
    lists = [[dice.randrange(8) << dice.choice([0, 31]) for _ in range(dice.randrange(3))] for _ in range(600)]
    lines = [f"0,0,0,0,0,R,0,0,[{';'.join(map(str, items))}],[0],[],LOCAL,1,1\n".encode() for items in lists]
    chunks = [read_rows(MEMORY, [Excerpt(0, header, b"".join(lines[at : at + 200]), at)])[0] for at in (0, 200, 400)]
    rows = Rows.concat([chunk.packed() for chunk in chunks])
    assert [rows.pool[code] for code in rows["offset"]] == lists
    assert len(np.unique(rows["offset"])) == len(set(map(tuple, lists)))
