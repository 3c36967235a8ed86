"""The race rules over a dump whose record says that arguments share memory, or that it may not be whole."""

import json
from dataclasses import replace

import pytest
from msgspec import structs

import auditor
from auditor.core.records import DUMP_RECORD, SharedArgument, record_bytes
from tests.capture.test_records import RECORD
from tests.runtime.builder import IN, OUT, WORKSPACE, Builder, _root_hash, read, write

ROW = 64 * 4
ON_HOST = replace(IN, base=WORKSPACE + (8 << 20)), replace(OUT, base=WORKSPACE + (9 << 20))


def save(folder, dump, offset=0, **record):
    """`out` starts this many bytes into `x`."""
    dump.save(folder)
    program = json.loads((folder / "program.json").read_text())
    rows = (folder / "dep_verify_dump/mem_rawtensor_access.csv").read_text().splitlines()[1:]
    roots = {}
    for _, _, _, _, root, access, *_, magic in (row.split(",") for row in rows):
        tensor = {"rawmagic": int(magic), "symbol": "out" if access == "W" else "x"}
        roots.setdefault(int(root), []).append(tensor)
    program["functions"] += (
        {"hash": str(_root_hash(root)), "graphtype": 2, "rawtensors": tensors} for root, tensors in roots.items()
    )
    (folder / "program.json").write_text(json.dumps(program))
    shared = SharedArgument(argument=1, name="out", owner=0, owner_name="x", offset=offset)
    (folder / DUMP_RECORD).write_bytes(record_bytes(structs.replace(RECORD, **{"shared": [shared], **record})))
    return folder


def halves(x=IN, out=OUT):
    dump = Builder()
    for row in 0, 32:
        dump.task(read(x, (row, 0), (32, 64)), write(out, (row, 0), (32, 64)))
    return dump


def check(folder):
    return auditor.check(folder, select=["read-write-race", "write-write-race"])


@pytest.mark.parametrize("buffers", [(IN, OUT), ON_HOST])
@pytest.mark.parametrize(("offset", "code"), [(0, 0), (ROW, 1), (63 * ROW, 1), (64 * ROW, 0)])
def test_tiles_race_where_the_arguments_are_shifted(tmp_path, buffers, offset, code):
    assert check(save(tmp_path, halves(*buffers), offset)).exit_code == code


def test_the_finding_names_both_arguments_and_the_caller(tmp_path):
    [evidence] = map(json.loads, check(save(tmp_path, halves(), ROW)).violations["evidence"])
    assert "A write of 'out' and a read of 'x'" in evidence["problem"] and "256 bytes" in evidence["problem"]
    assert "the caller passed the same memory" in evidence["cause"]


def test_a_neighbour_in_the_batch_keeps_its_addresses(tmp_path):
    save(tmp_path / "a", halves(), ROW), save(tmp_path / "b", halves(), shared=[])
    assert check(tmp_path).traces.sort("trace")["verdict"].to_list() == ["violations", "clean"]


def test_without_the_program_shared_arguments_are_not_clean(tmp_path):
    (save(tmp_path, halves(), ROW) / "program.json").unlink()
    assert check(tmp_path).exit_code == 3


def test_a_gap_in_the_record_travels_with_the_dump(tmp_path):
    results = check(save(tmp_path, halves(), gaps=["it was launched with another mode"]))
    assert (results.exit_code, "another mode" in results.traces["reason"][0]) == (3, True)
