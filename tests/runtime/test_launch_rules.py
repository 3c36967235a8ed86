"""The rules that judge a whole launch, which must not depend on how a dump is cut into pieces."""

import json
from dataclasses import replace

import pytest

import auditor
from tests.runtime.builder import HUB, IN, OUT, SCRATCH, TEMP, Builder, read, write
from tests.runtime.helpers import replace_in

TOP, BOTTOM = ((0, 0), (32, 64)), ((32, 0), (32, 64))
SHARED = replace(TEMP, base=1 << 58, slot=5)


@pytest.fixture(params=["whole", "in pieces"])
def rules_of(request, tmp_path, monkeypatch):
    """The findings on a launch with one task in each sequence. A number among the tasks is the next `seqNo`."""
    if request.param == "in pieces":
        monkeypatch.setattr("auditor.scanning.audit.is_large", lambda _: True)
        monkeypatch.setattr("auditor.kinds.runtime.load.pieces.PIECE_BYTES", 1)

    def audit(rule, *steps):
        dump = Builder()
        for step in steps:
            if isinstance(step, int):
                dump.numbers[-1] = step
                continue
            dump.task(read(IN), *step)
            dump.next_sequence()
        results = auditor.check(dump.save(tmp_path), select=rule)
        assert results.traces["reason"].to_list() == [None]
        return results.violations["severity"].to_list()

    return audit


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([[write(TEMP)], [read(TEMP), write(SCRATCH)]], ["error"]),
        ([[write(TEMP)], [read(TEMP), write(OUT)]], []),
        ([[write(OUT)], [read(OUT), write(TEMP)]], []),
        ([[write(TEMP)], [write(OUT, (0, 0), (0, 0))]], []),
        ([[write(TEMP)], [read(SHARED, use="token")]], []),
        ([[read(IN)]], []),
        ([[write(OUT)], 0, [write(TEMP)]], ["warning"]),
        ([[write(TEMP)], [write(TEMP)], 1, [write(TEMP)]], []),
    ],
)
def test_lost_result(rules_of, steps, expected):
    assert rules_of("lost-result", *steps) == expected


@pytest.mark.parametrize(
    ("steps", "fires"),
    [
        ([[write(TEMP)], [write(OUT)]], True),
        ([[write(TEMP)], [read(TEMP), write(OUT)]], False),
        ([[write(TEMP)], [read(replace(TEMP, slot=7), use="token"), write(OUT)]], False),
        ([[read(replace(TEMP, slot=7)), write(OUT)], [write(TEMP)]], True),
        ([[read(TEMP), write(OUT)], [write(TEMP)]], False),
        ([[write(TEMP, (0, 0), (0, 0)), write(SCRATCH)]], False),
    ],
)
def test_dead_write(rules_of, steps, fires):
    assert rules_of("dead-write", *steps) == ["advice"] * fires


@pytest.mark.parametrize(
    ("second", "fires"),
    [
        ([write(OUT, *BOTTOM)], False),
        ([write(replace(OUT, shape=(4096,)), (2048,), (2048,))], False),
        ([write(replace(OUT, shape=(4096,)), (2049,), (2047,))], True),
        ([write(OUT, *TOP)], True),
        ([write(OUT, (33, 0), (31, 64))], True),
        ([read(OUT, *TOP)], False),
        ([write(OUT, *TOP, use="atomic")], False),
        ([write(OUT, *TOP, use="indexed")], False),
    ],
)
def test_partly_written_argument(rules_of, second, fires):
    assert rules_of("partly-written-argument", [write(OUT, *TOP)], second) == ["advice"] * fires


def test_each_launch_must_fill_its_argument(rules_of):
    assert rules_of("partly-written-argument", [write(OUT, *TOP)], 0, [write(OUT, *BOTTOM)]) == ["advice"] * 2


@pytest.mark.parametrize(
    ("steps", "fires"),
    [
        ([[write(TEMP, *TOP)], [read(TEMP), write(TEMP, *BOTTOM)]], False),
        ([[write(TEMP, *TOP)], [write(TEMP, use="atomic")]], True),
        ([[write(TEMP)], [write(TEMP, use="atomic")]], False),
        ([[write(TEMP, *TOP, use="packed")], [read(TEMP)]], False),
        ([[read(TEMP)], [write(TEMP)]], True),
    ],
)
def test_unwritten_read_across_sequences(rules_of, steps, fires):
    assert rules_of("unwritten-read", *steps) == ["warning"] * fires


def test_the_advice_names_a_hole(tmp_path):
    dump = Builder()
    dump.task(write(OUT, (0, 0), (40, 64)))
    (evidence,) = auditor.check(dump.save(tmp_path)).violations["evidence"]
    assert json.loads(evidence)["problem"].endswith("nothing writes [40:64, 0:64].")


def test_a_hub_stores_no_result(tmp_path):
    dump = Builder()
    dump.task(read(TEMP), write(OUT), after=[dump.task(read(IN), write(TEMP))], core=HUB)
    assert auditor.check(dump.save(tmp_path)).violations["rule"].to_list() == ["lost-result"]


@pytest.mark.parametrize("is_large", [False, True])
def test_a_view_that_came_through_a_hub_may_be_the_result(tmp_path, monkeypatch, is_large):
    monkeypatch.setattr("auditor.scanning.audit.is_large", lambda _: is_large)
    monkeypatch.setattr("auditor.kinds.runtime.load.pieces.PIECE_BYTES", 1)
    dump = Builder()
    dump.task(read(TEMP), after=[dump.task(read(TEMP), core=HUB)], joins=True)
    dump.next_sequence()
    dump.task(write(TEMP))
    results = auditor.check(dump.save(tmp_path), select="lost-result")
    assert results.traces["verdict", "sequences"].rows() == [("clean", 2)]


def test_an_unknown_first_axis_is_as_long_as_its_buffer(tmp_path):
    dump = Builder()
    dump.task(write(OUT, (60, 0), (8, 64)))
    folder = replace_in(dump.save(tmp_path), "mem_rawtensor_access.csv", "[64;64]", f"[{(1 << 63) - 1};64]")
    assert auditor.check(folder).violations.is_empty()
    root = {"hash": str((1 << 64) - 1), "graphtype": 2, "rawtensors": [{"rawmagic": 0, "datatype": 7}]}
    replace_in(folder, "program.json", '"functions": [', f'"functions": [{json.dumps(root)}, ')
    assert auditor.check(folder, select="out-of-bounds").violations["severity"].to_list() == ["error"]


@pytest.mark.parametrize(
    ("access", "shape", "expected"), [(write, (8, 64), ["error"]), (read, (8, 64), ["warning"]), (write, (0, 64), [])]
)
def test_any_box_leaves_an_empty_argument(rules_of, access, shape, expected):
    assert rules_of("out-of-bounds", [access(replace(OUT, base=0, shape=(0, 64)), shape=shape)]) == expected
