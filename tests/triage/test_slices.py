"""`explain --slice` names the pairs that conflict, as the race rules see them."""

import json
from dataclasses import replace
from itertools import combinations

import pytest

import auditor
from auditor import AuditorError
from auditor.kinds.runtime import slices
from auditor.kinds.runtime.load import pieces
from tests.runtime.builder import HUB, OUT, TEMP, Builder, read, write
from tests.support import EXAMPLES, SNAPSHOTS
from tests.triage.helpers import cli

RACES = ["read-write-race", "write-write-race", "cross-sequence-overlap"]


def pairs(where, text, **question):
    conflicts = auditor.explain(where, slice=text, **question)["conflicts"]
    return [(one["first"]["task"], one["second"]["task"]) for one in conflicts]


def test_a_write_conflicts_with_every_earlier_read_that_it_does_not_wait_for():
    reads, writes = [131072, 393216, 655360], [262144, 524288, 786432]
    assert pairs(EXAMPLES / "war_buffer", "buf[0:16]") == [(a, b) for a in reads for b in writes if a < b]
    lines = cli("explain", EXAMPLES / "war_buffer", "--slice", "buf[0:16]").stdout.splitlines()
    assert lines[1].startswith("conflict launch=0 seq=0 tasks=131072,262144 accesses=read,write sources=src/kernels")
    assert any(" task=524288 " in line and " after=262144 unordered-with=131072,393216 " in line for line in lines)


def test_all_pairs_are_named_however_many_rivals_each_has(tmp_path, monkeypatch):
    dump = Builder()
    writers = [dump.task(write(OUT), root=0).id for _ in range(40)]
    dump.save(tmp_path)
    assert pairs(tmp_path, "out") == list(combinations(writers, 2))
    answer = auditor.explain(tmp_path, slice="out", top=50)
    assert (len(answer["conflicts"]), answer["conflicts_truncated"], answer["gaps"]) == (50, True, [])
    assert answer["accesses"][0]["conflicts_with"] == writers[1:]
    monkeypatch.setattr(slices, "MOST_PAIRS", 100)
    assert "rivals of each access" in auditor.explain(tmp_path, slice="out")["gaps"][0]


def test_what_the_rules_exempt_is_no_conflict(tmp_path):
    dump = Builder()
    dump.task(write(OUT, (0, 0), (8, 64), use="atomic"))
    dump.task(write(OUT, (0, 0), (8, 64), use="atomic"))
    dump.task(write(OUT, (8, 0), (8, 64)))
    dump.task(read(OUT, (16, 0), (8, 64)))
    dump.task(read(OUT, (16, 0), (8, 64)))
    dump.task(write(OUT, (24, 0), (8, 64)), wrap=0)
    dump.task(write(OUT, (24, 0), (8, 64)), wrap=0, joins=True)
    dump.save(tmp_path)
    printed = cli("explain", tmp_path, "--slice", "out").stdout
    assert ("\nno-conflict\n" in printed, "unordered-with" in printed) == (True, False)


def test_a_slice_is_not_called_free_of_conflicts_where_the_rules_cannot_tell(tmp_path):
    dump = Builder()
    dump.task(write(OUT))
    dump.task(write(OUT, (0, 0), (0, 64)))
    dump.save(tmp_path, program=False)
    done = cli("explain", tmp_path, "--slice", "out")
    assert (done.exit_code, "no-conflict" in done.stdout, "program.json" in done.stdout) == (3, False, True)


def test_a_name_that_only_a_hub_lists_is_not_called_untouched(tmp_path):
    dump = Builder()
    dump.task(write(TEMP), core=HUB)
    dump.task(write(OUT))
    dump.save(tmp_path)
    with pytest.raises(AuditorError, match=r"only hubs.*try another of out"):
        auditor.explain(tmp_path, slice="temp")


def test_another_tensor_at_the_same_addresses_shows_only_where_it_races(tmp_path):
    dump, other = Builder(), replace(TEMP, base=TEMP.base + 512, slot=3, name="other")
    own = dump.task(write(TEMP))
    racer = dump.task(write(other))
    dump.task(write(other), after=[own, racer])
    dump.save(tmp_path)
    assert pairs(tmp_path, "temp") == [(own.id, racer.id)]
    assert [one["task"] for one in auditor.explain(tmp_path, slice="temp")["accesses"]] == [own.id, racer.id]
    assert pairs(tmp_path, "temp[0]") == []


def test_a_conflict_is_found_past_the_accesses_that_are_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 1)
    dump = Builder()
    for _ in range(4):
        dump.task(write(OUT), root=0)
        dump.next_sequence()
    late = dump.task(write(OUT), root=0), dump.task(write(OUT), root=0)
    dump.save(tmp_path)
    assert pairs(tmp_path, "out", top=1) == [(late[0].id, late[1].id)]


@pytest.mark.parametrize(
    "folder", [folder for folder in sorted(SNAPSHOTS.iterdir()) if folder.stem in RACES], ids=lambda own: own.name
)
def test_it_agrees_with_the_rules(folder):
    for finding in auditor.check(folder / "dump", select=RACES).violations.iter_rows(named=True):
        with pytest.raises(AuditorError, match="they touch") as unknown:
            auditor.explain(folder / "dump", slice="unknown")
        names = str(unknown.value).partition("they touch ")[2].split(", ")
        conflicts = [one for name in names for one in auditor.explain(folder / "dump", slice=name)["conflicts"]]
        found = [([one["first"]["task"], one["second"]["task"]], one["doubt"] is None) for one in conflicts]
        assert (finding["tasks"], finding["severity"] == "error") in found


def test_assembles_that_overlap_in_a_graph():
    dump = SNAPSHOTS / "assemble-dest-overlap" / "dump"
    finding = auditor.check(dump, select=["assemble-dest-overlap"]).violations.row(0, named=True)
    assert pairs(finding["trace"], str(json.loads(finding["evidence"])["tensor"])) == [tuple(finding["tasks"])]
