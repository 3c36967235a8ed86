"""What an extract holds, and that it still shows its finding."""

import csv
import io
import json

import pytest

import auditor
from auditor.extraction import choice
from auditor.kinds.runtime.extract import extractor
from tests.extract.helpers import failing, fingerprint_of, members
from tests.runtime.builder import OUT, TEMP, Builder, read, write
from tests.runtime.helpers import copy_of
from tests.support import EXAMPLES, SNAPSHOTS


@pytest.mark.parametrize("name", sorted(path.parent.name for path in SNAPSHOTS.glob("*/dump")))
def test_the_finding_of_every_rule_shows_in_its_extract_and_no_new_one(tmp_path, name):
    whole = auditor.check(dump := SNAPSHOTS / name / "dump")
    fingerprint = whole.violations.filter(rule=name.partition(".")[0])["fingerprint"][0]
    made = auditor.extract(dump, fingerprint, tmp_path / "cut.zip")
    cut = auditor.check(tmp_path / "cut.zip")
    assert fingerprint in cut.violations["fingerprint"]
    assert (failing(cut) - failing(whole), made.caveats) == (set(), [])
    assert members(tmp_path / "cut.zip")["ISSUE.md"].decode() == made.text


def tasks_in(archive):
    rows = csv.reader(io.StringIO(members(archive)["dyn_topo.txt"].decode()))
    return [(int(row[0]), int(row[1]) >> 16) for row in list(rows)[1:]]


def test_it_holds_one_sequence_of_one_launch_up_to_the_fault(tmp_path):
    dump = Builder()
    for number in (1, 2, 0, 1):
        dump.task(write(OUT), root=0)
        dump.next_sequence(number)
    first, second = dump.task(write(OUT), root=0), dump.task(write(OUT), root=1)
    dump.task(read(OUT), after=[first, second])
    dump.next_sequence()
    dump.task(write(OUT), root=0)
    folder = dump.save(tmp_path / "dump")
    made = auditor.extract(folder, fingerprint_of(folder, "write-write-race"), tmp_path / "cut.zip")
    assert (tasks_in(made.out), made.holds) == ([(1, 0), (1, 1)], "sequence 1 up to loop iteration 1")
    assert (
        len([one for one in json.loads(members(made.out)["program.json"])["functions"] if one["graphtype"] == 3]) == 2
    )
    assert auditor.check(made.out, select=["runtime"]).traces["verdict", "reason"].rows() == [("violations", None)]


def test_a_long_sequence_starts_where_the_two_tasks_part(tmp_path, monkeypatch):
    monkeypatch.setattr(extractor, "_MOST_LEADING_TASKS", 2)
    dump, chain = Builder(), []
    for _ in range(5):
        chain.append(dump.task(write(OUT), after=chain[-2:], root=0))
    for _ in range(2):
        dump.task(write(OUT), after=chain[-2:], root=0)
    folder = dump.save(tmp_path / "dump")
    made = auditor.extract(folder, fingerprint_of(folder, "write-write-race"), tmp_path / "cut.zip")
    assert (tasks_in(made.out), made.caveats) == ([(0, 4), (0, 5), (0, 6)], [])
    assert members(made.out)["dep_verify_dump/dyn_stitch_edges.csv"].count(b"\n") == 3


@pytest.fixture
def passed_on(tmp_path):
    """A race in a sequence that reads what an earlier one wrote, and a read of what none wrote."""
    dump = Builder()
    dump.task(write(TEMP, (0, 0), (16, 64)))
    dump.next_sequence()
    dump.task(read(TEMP, (0, 0), (16, 64)), write(OUT), line=11)
    dump.task(read(TEMP, (16, 0), (16, 64)), write(OUT), line=12)
    return dump.save(tmp_path / "dump")


@pytest.mark.parametrize("rule", ["write-write-race", "unwritten-read"])
def test_a_sequence_that_would_mislead_by_itself_keeps_its_launch(passed_on, tmp_path, rule):
    made = auditor.extract(passed_on, fingerprint_of(passed_on, rule), tmp_path / "cut.zip")
    assert (tasks_in(made.out), made.caveats) == ([(0, 0), (1, 0), (1, 1)], [])


def test_where_the_launch_is_too_large_it_says_what_the_cut_sets_off(passed_on, tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "MOST_BYTES", 1000)
    made = auditor.extract(passed_on, fingerprint_of(passed_on, "write-write-race"), tmp_path / "cut.zip")
    assert tasks_in(made.out) == [(1, 0), (1, 1)]
    assert "also sets off unwritten-read" in made.caveats[0] and made.caveats[0] in made.text
    made = auditor.extract(passed_on, fingerprint_of(passed_on, "unwritten-read"), tmp_path / "launch.zip")
    assert made.holds == "a whole launch of 2 sequences"


def test_a_resaved_dump_gives_the_same_archive(tmp_path):
    dump = copy_of(EXAMPLES / "war_buffer", tmp_path / "dump")
    auditor.extract(dump, fingerprint := fingerprint_of(dump), tmp_path / "plain.zip")
    for path in (*dump.rglob("*.csv"), dump / "dyn_topo.txt"):
        path.write_text("\ufeffA title\n" + path.read_text().replace(",", "\t").replace("\n", "\r\n\r\n"))
    auditor.extract(dump, fingerprint, tmp_path / "resaved.zip")
    assert members(tmp_path / "resaved.zip") == members(tmp_path / "plain.zip")


@pytest.mark.parametrize(
    ("rule", "name"),
    [("dependency-cycle", "program.json"), ("cell-write-conflict", "dep_verify_dump/mem_workspace_range.csv")],
)
def test_a_finding_of_a_damaged_dump_is_extracted_too(tmp_path, rule, name):
    dump = copy_of(SNAPSHOTS / rule / "dump", tmp_path / "dump")
    (dump / name).write_bytes((dump / name).read_bytes()[:-3])
    made = auditor.extract(dump, fingerprint_of(dump, rule), tmp_path / "cut.zip", anonymise=True)
    assert (made.rule, made.caveats) == (rule, [])


def test_it_holds_one_scope(tmp_path):
    dump = copy_of(EXAMPLES / "superkernel_relayed_event", tmp_path / "dump")
    queues, log = json.loads((dump / "sk_task_queue.json").read_text()), (dump / "sk_device_args.log").read_text()
    queues |= {"scopeCount": 2, "scopes": [*queues["scopes"], queues["scopes"][0] | {"scopeId": 7}]}
    (dump / "sk_task_queue.json").write_text(json.dumps(queues))
    (dump / "sk_device_args.log").write_text(log.replace("sk_0_", "sk_7_") + log)
    files = members(auditor.extract(dump, fingerprint_of(dump), tmp_path / "cut.zip").out)
    assert [scope["scopeId"] for scope in json.loads(files["sk_task_queue.json"])["scopes"]] == [0]
    assert files["sk_device_args.log"].decode() == log


@pytest.mark.parametrize(
    ("name", "holds", "count"), [("dsv4_compressor", "one leaf", 1), ("bug_142d5b705_mix0", "one wrap", 3)]
)
def test_it_holds_one_leaf_or_wrap(samples, tmp_path, name, holds, count):
    [source] = (samples / "programs").glob(f"{name}_950*")
    made = auditor.extract(source, fingerprint_of(source), tmp_path / "cut.zip")
    functions = json.loads(members(made.out)["program.json"])["functions"]
    assert (made.holds, sum(function["graphtype"] == 3 for function in functions)) == (holds, count)
    assert auditor.check(made.out).traces["verdict", "reason"].rows() == [("violations", None)]


def test_the_largest_tables_give_less_than_a_megabyte(samples, tmp_path):
    source = samples / "runtime" / "real" / "up_gdr_parallel_xlarge.tar.zst"
    made = auditor.extract(source, fingerprint_of(source), tmp_path / "cut.tar.gz", anonymise=True)
    assert (made.bytes < 1_000_000, made.caveats) == (True, [])
    assert made.fingerprint in auditor.check(made.out).violations["fingerprint"]
