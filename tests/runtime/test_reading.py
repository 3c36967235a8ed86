"""Files as older writers, editors and spreadsheets leave them, and files that are malformed."""

import csv
import io
import shutil

import pytest

from auditor.kinds.runtime.load import chunks, pieces
from auditor.scanning import shards
from tests.runtime.builder import HEADERS, IN, OUT, TEMP, Builder, path_of, read, write
from tests.runtime.helpers import check, copy_of, edit, replace_in, verdict
from tests.support import EXAMPLES, comparable


def rewritten(change=lambda rows: rows, **dialect):
    def rewrite(text):
        buffer = io.StringIO()
        csv.writer(buffer, **dialect).writerows(change(list(csv.reader(text.splitlines()))))
        return buffer.getvalue()

    return rewrite


def squared(rows):
    return [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]


RESAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n") + "  \n",
    "rows of commas": lambda text: text.replace("\n", "\n,,,\n"),
    "title": lambda text: "Nightly dump, kernel 3\n\n" + text,
    "lower case": lambda text: text.partition("\n")[0].lower() + "\n" + text.partition("\n")[2].replace(",W,", ",w,"),
    "upper case": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "padding": lambda text: text.replace(",", " , ").replace(";", "; ").replace("\n", " \n"),
    "space after commas": lambda text: text.replace(",", ", "),
    "trailing comma": lambda text: text.replace("\n", ",\n"),
    "all quoted": rewritten(quoting=csv.QUOTE_ALL),
    "spreadsheet": rewritten(squared),
    "semicolons": rewritten(squared, delimiter=";"),
    "tabs": rewritten(delimiter="\t"),
    "swapped columns": rewritten(lambda rows: [[row[1], row[0], *row[2:]] for row in rows]),
    "index column": rewritten(lambda rows: [[number or "", *row] for number, row in enumerate(rows)]),
}


@pytest.fixture
def in_pieces(monkeypatch):
    """Treat every dump as a large one."""
    monkeypatch.setattr(shards, "LARGE_TRACE_BYTES", 0)
    monkeypatch.setattr("auditor.scanning.batches.BATCH_SECONDS", 0)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 700)
    monkeypatch.setattr(pieces, "HELD_BYTES", 3000)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("style", RESAVED)
def test_a_resaved_dump_gives_the_same_rows(request, tmp_path, style, is_large):
    expected = comparable(check(EXAMPLES), "trace", "bytes")
    for path in copy_of(EXAMPLES, tmp_path).rglob("*"):
        is_table = path.name in HEADERS and "killed" not in str(path)
        if is_table or (path.suffix == ".json" and style in ("bom", "crlf")):
            path.write_bytes(RESAVED[style](path.read_text()).encode())
    if is_large:
        request.getfixturevalue("in_pieces")
    assert comparable(check(tmp_path), "trace", "bytes") == expected


def test_pieces_give_the_same_rows_as_the_whole(request, samples, tmp_path):
    shutil.copytree(samples / "runtime", tmp_path / "all", ignore=shutil.ignore_patterns("*.tar.zst"))
    expected = comparable(check(tmp_path))
    request.getfixturevalue("in_pieces")
    assert comparable(check(tmp_path)) == expected


@pytest.mark.parametrize("name", [name for name in HEADERS if name.startswith(("dyn_", "mem_"))])
def test_a_cut_file_gets_the_same_verdict_alone_among_others_and_in_pieces(request, tmp_path, name):
    dump = Builder()
    for number in range(3):
        if number:
            dump.next_sequence()
        tile = {"offset": (number, 0), "shape": (1, 64), "cells": (number,)}
        first = dump.task(read(IN), write(TEMP, **tile), write(OUT, **tile), root=0)
        dump.task(read(TEMP, **tile), after=[first], root=1)
    lines = len(path_of(dump.save(tmp_path / "whole"), name).read_text().splitlines())
    for kept in range(1, lines):
        edit(dump.save(tmp_path / f"{kept:02}"), name, lambda lines, kept=kept: lines[:kept])

    def results(*sources):
        return check(sources).traces["verdict", "rules_run", "errors", "warnings"].rows()

    together = results(tmp_path)
    assert {row[0] for row in together} == {"clean", "incomplete"}
    assert [row for folder in sorted(tmp_path.iterdir()) for row in results(folder)] == together
    request.getfixturevalue("in_pieces")
    assert results(tmp_path) == together


def test_a_slot_log_that_stops_between_two_pieces(samples, tmp_path, in_pieces):
    folder = copy_of(samples / "runtime" / "real" / "race_parallel_loop", tmp_path)
    edit(folder, "dyn_slot_access.csv", lambda lines: [line for line in lines if not line.startswith("3,")])
    assert check(folder).traces["reason"].item() == "dyn_slot_access.csv stops before the last task"


@pytest.mark.parametrize(("fields", "shift"), [(10, 20), (11, 20), (11, 16)])
def test_older_layouts_of_the_task_file(tmp_path, fields, shift):
    dump = Builder()
    for _ in range(20):
        dump.task(after=[dump.task(after=dump.tasks[-1:], root=0)], joins=True)
    dump.tasks[-1].successors.append(dump.tasks[-2])

    def older(line):
        row = line.split(",")
        if row[0] == "seqNo":
            return ",".join([*row[: fields - 1], "successors"])
        task, *successors = (str(int(one) >> 16 << shift | int(one) & 0xFFFF) for one in (row[1], *row[11:]))
        return ",".join([row[0], task, *row[2 : fields - 1], "", *successors, ""])

    folder = edit(dump.save(tmp_path, memory=False), "dyn_topo.txt", lambda lines: map(older, lines))
    cycle = ("dependency-cycle", [19 << shift, (19 << shift) + 1])
    mismatch = ("static-integrity", [(19 << shift) + 1, 19 << shift])
    assert check(folder).violations["rule", "tasks"].rows() == [cycle, mismatch]
    shutil.rmtree(folder / "dep_verify_dump")
    assert check(folder).violations["rule", "tasks"].rows() == [cycle]


def test_a_name_may_hold_separators_and_quotes(tmp_path):
    folder = copy_of("war_buffer", tmp_path)
    edit(folder, "static_topo.csv", lambda lines: [line.replace("war_reuse", 'a,""b"";中') for line in lines])
    assert check(folder).traces["kernel", "errors"].row(0) == ('a,"b";中', 1)


MEMORY = "mem_rawtensor_access.csv"


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("dyn_topo.txt", "0,65536,", "0,x,", "line 3: taskId is 'x', not a whole number"),
        ("dyn_topo.txt", "0,65536,", "0,131072,", "line 4: task 131072 is repeated or out of order"),
        ("dyn_topo.txt", ",262144\n", ",26x\n", "line 2: successors is '26x', not a whole number"),
        ("dyn_topo.txt", ",262144\n", ",-5\n", "line 2: successors is '-5', a number out of range"),
        ("dyn_topo.txt", "0,-1,0\n", "0\n", "line 4: has 9 fields, where the header has 11"),
        (
            "dyn_topo.txt",
            "13560855684900015861",
            "1.35609E+19",
            "line 2: rootHash is '1.35609E+19', a number that a spread",
        ),
        ("dyn_topo.txt", "13560855684900015861", "9" * 30, f"line 2: rootHash is '{'9' * 30}', a number out of range"),
        ("dyn_topo.txt", "0,65536,", "-1,65536,", "line 3: seqNo is '-1', a number out of range"),
        ("dyn_topo.txt", "rootHash", "hash", "line 1: the header lacks the column rootHash"),
        ("dyn_topo.txt", "successors", "successors,rank", "line 1: successors must be the last column"),
        ("static_topo.csv", "[2]", "[2;x]", "line 2: incastSlots is '[2;x]', not a list"),
        ("static_topo.csv", "\n1,", "\n0,", "line 3: op 0 of root 0 is declared twice"),
        ("dyn_slot_access.csv", "[1]", "[1", "line 3: cellIdxList is '[1', not a list"),
        ("dyn_slot_access.csv", ",W,", ",X,", "line 2: accessType is 'X', not one of R, W"),
        ("dyn_stitch_edges.csv", ",131072\n", ",131072,7\n", "line 2: has 11 fields, where the header has 10"),
        (MEMORY, ",INCAST,1,7\n", ",INCAST,1\n", "line 2: has 13 fields, where the header has 14"),
        (MEMORY, ",4294967296,", ",,", "line 2: base is empty"),
        (MEMORY, "0,1,0,65536", "0,1,0,65537", "line 4: task id 65537 is not that of instance 1, op 0"),
        (MEMORY, "[0;0]", "[0]", "line 2: offset, shape and rawShape differ in length"),
        (MEMORY, "[128;64]", f"[{2**40};{2**40}]", "line 2: past the limit of"),
        (MEMORY, "4295000064", "1", "line 2: end lies before base"),
    ],
)
def test_a_malformed_file_is_named_with_line_and_cause(request, tmp_path, name, old, new, reason, is_large):
    if is_large:
        request.getfixturevalue("in_pieces")
    state, actual = verdict(replace_in(copy_of("war_buffer", tmp_path), name, old, new))
    assert state == "unreadable"
    assert actual.startswith(f"{name} {reason}")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data.decode().encode("utf-16"), "line 1: no header with the columns seqNo, taskId"),
        (lambda data: data.replace(b"\n", b"\r"), "line 1: lines end in CR alone"),
        (lambda data: data.replace(b"0,65536,", b"0,\xff,"), "line 3: is not UTF-8 text"),
        (lambda data: bytes(range(14, 256)), "line 1: no header"),
    ],
)
def test_a_file_that_is_not_the_text_it_should_be(tmp_path, change, cause):
    path = path_of(copy_of("war_buffer", tmp_path), "dyn_topo.txt")
    path.write_bytes(change(path.read_bytes()))
    state, reason = verdict(tmp_path)
    assert state == "unreadable"
    assert cause in reason


def test_bad_traces_leave_their_neighbours_alone(tmp_path):
    for number in range(9):
        copy_of("war_buffer", tmp_path / str(number))
    replace_in(tmp_path / "2", MEMORY, "[0;0]", '"[0;0]')
    replace_in(tmp_path / "7", "dyn_topo.txt", "0,65536,", "0,x,")
    verdicts = check(tmp_path).traces["verdict"].to_list()
    assert verdicts == ["unreadable" if number in (2, 7) else "violations" for number in range(9)]
