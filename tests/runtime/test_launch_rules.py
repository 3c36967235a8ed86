"""The rules that judge a whole launch, which must not depend on how a dump is cut into pieces."""

import json
import random
from dataclasses import replace

import pytest

from tests.runtime.builder import HUB, IN, OUT, SCRATCH, TEMP, Builder, read, write
from tests.runtime.helpers import check, cut_into_sequences, replace_in

TOP, BOTTOM = ((0, 0), (32, 64)), ((32, 0), (32, 64))
SHARED = replace(TEMP, base=1 << 58, slot=5)
# An argument of a kernel whose control flow reads tensors, and an internal tensor that is a view of it.
HOSTED = replace(OUT, base=TEMP.base + (1 << 24))
VIEW = replace(HOSTED, slot=6, role="INTERNAL", name="view")


@pytest.fixture
def rules_of(any_cut, tmp_path):
    """The findings on a launch with one task in each sequence. A number among the tasks is the next `seqNo`."""

    def audit(rule, *steps):
        dump = Builder()
        for step in steps:
            if isinstance(step, int):
                dump.numbers[-1] = step
                continue
            dump.task(read(IN), *step)
            dump.next_sequence()
        results = check(dump.save(tmp_path), select=rule)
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
        ([[write(TEMP)], [write(TEMP)], 1, [write(TEMP)]], ["warning"]),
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
    (evidence,) = check(dump.save(tmp_path)).violations["evidence"]
    assert json.loads(evidence)["problem"].endswith("nothing writes [40:64, 0:64].")


def test_a_hub_stores_no_result(tmp_path):
    dump = Builder()
    dump.task(read(TEMP), write(OUT), after=[dump.task(read(IN), write(TEMP))], core=HUB)
    assert check(dump.save(tmp_path)).violations["rule"].to_list() == ["lost-result"]


def test_an_unknown_first_axis_is_as_long_as_its_buffer(tmp_path):
    dump = Builder()
    dump.task(write(OUT, (60, 0), (8, 64)))
    folder = replace_in(dump.save(tmp_path), "mem_rawtensor_access.csv", "[64;64]", f"[{(1 << 63) - 1};64]")
    assert check(folder).violations.is_empty()
    root = {"hash": str((1 << 64) - 1), "graphtype": 2, "rawtensors": [{"rawmagic": 0, "datatype": 7}]}
    replace_in(folder, "program.json", '"functions": [', f'"functions": [{json.dumps(root)}, ')
    assert check(folder, select="out-of-bounds").violations["severity"].to_list() == ["error"]


@pytest.mark.parametrize(
    ("access", "shape", "expected"), [(write, (8, 64), ["error"]), (read, (8, 64), ["warning"]), (write, (0, 64), [])]
)
def test_any_box_leaves_an_empty_argument(rules_of, access, shape, expected):
    assert rules_of("out-of-bounds", [access(replace(OUT, base=0, shape=(0, 64)), shape=shape)]) == expected


def launch_of(*steps):
    """One sequence for each step. A step that starts with `HUB` has a hub, and then a task that reads its tensor."""
    dump = Builder()
    for step in steps:
        if step[0] == HUB:
            dump.task(read(step[1].buffer), after=[dump.task(*step[1:], core=HUB)], joins=True)
        else:
            dump.task(*step)
        dump.next_sequence()
    return dump


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([[HUB, read(TEMP)], [write(TEMP)]], []),
        ([[write(TEMP)], [HUB, read(TEMP)]], ["lost-result"]),
        ([[write(TEMP, *TOP)], [HUB, read(TEMP)], [write(HOSTED)]], ["unwritten-read"]),
        ([[read(HOSTED)], [read(VIEW), write(VIEW)]], []),
        ([[read(HOSTED)], [write(VIEW)]], []),
        ([[write(HOSTED, *TOP)], [write(VIEW, *BOTTOM)]], []),
        ([[write(HOSTED, *TOP)], [write(VIEW, *TOP)]], ["partly-written-argument"]),
    ],
)
def test_slots_are_judged_over_the_whole_launch(any_cut, tmp_path, steps, expected):
    results = check(launch_of(*steps).save(tmp_path))
    assert results.violations["rule"].to_list() == expected
    assert results.traces["reason"].to_list() == [None]


def moved(access):
    return replace(access, buffer=replace(access.buffer, base=TEMP.base + (access.buffer.slot + 1 << 26)))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([write(OUT, *TOP)], [write(OUT, *BOTTOM)], []),
        ([write(OUT, *TOP)], [write(OUT, (32, 0), (8, 64))], ["partly-written-argument"]),
        ([write(TEMP)], [read(TEMP), write(OUT)], []),
        ([write(TEMP, *TOP)], [read(TEMP), write(OUT)], ["unwritten-read"]),
        ([write(TEMP)], [write(OUT)], ["dead-write"]),
        ([write(TEMP)], [read(TEMP), write(replace(TEMP, slot=7))], ["dead-write", "lost-result"]),
        ([read(OUT, *TOP), write(replace(VIEW, base=OUT.base), *TOP)], [read(VIEW), write(VIEW)], []),
    ],
)
def test_a_launch_is_followed_across_a_repeated_sequence(any_cut, tmp_path, before, after, expected):
    dump = Builder()
    dump.task(read(IN), *before)
    for accesses in (after, map(moved, after)):
        dump.next_sequence(1)
        dump.task(*accesses, root=1)
    results = check(dump.save(tmp_path))
    assert sorted(results.violations["rule"]) == expected
    assert results.traces["reason"].to_list() == [None]


@pytest.mark.parametrize(
    ("second", "root", "fires"),
    [
        ([read(OUT, *TOP), write(OUT, *BOTTOM)], 0, True),
        ([read(OUT, *BOTTOM), write(OUT, *BOTTOM)], 0, False),
        ([read(OUT, *TOP), write(IN)], 1, False),  # a later loop
        ([read(OUT, *TOP), write(OUT, *TOP)], 0, True),  # one mistake
    ],
)
def test_a_parallel_iteration_reads_what_another_writes(any_cut, tmp_path, second, root, fires):
    dump = Builder()
    dump.task(read(OUT, *TOP), write(OUT, *TOP))
    dump.next_sequence()
    dump.task(*second, root=root)
    findings = check(dump.save(tmp_path, parallelism=2), select="cross-sequence-overlap").violations
    assert len(findings) == fires


def test_a_cut_changes_no_finding_where_only_slots_tell_the_arguments(tmp_path, monkeypatch):
    dice = random.Random(0)
    for name in map(str, range(80)):
        dump = Builder()
        for _ in range(dice.randint(2, 4)):
            last = []
            for _ in range(dice.randint(1, 2)):
                buffer, box = dice.choice([TEMP, TEMP, TEMP, VIEW, HOSTED]), dice.choice([TOP, BOTTOM])
                access = dice.choice([read, write])(buffer, *box)
                last = [dump.task(access, after=last, core=dice.choice([0, 0, HUB]))]
            dump.next_sequence()
        dump.save(tmp_path / name)

    def findings():
        found = check(tmp_path, select="lost-result,unwritten-read,dead-write,partly-written-argument").violations
        return sorted(found["rule", "name", "severity", "seq"].rows())

    whole = findings()
    cut_into_sequences(monkeypatch)
    assert findings() == whole
    assert len({row[0] for row in whole}) == 4
