"""What a file's neighbours decide: whether it is a trace, where a compilation stopped, and who is to blame."""

import tarfile

import pytest

import auditor
from tests.graph.builder import AFTER_DUPLICATION, BEFORE_DUPLICATION, Builder, rows

BEFORE_SPLIT, AFTER_SPLIT = "Before_008_SplitLargeFanoutTensor", "After_008_SplitLargeFanoutTensor"
BEFORE_MEMORY = "Before_010_AssignMemoryType"
CYCLES = ["op-cycle", "subgraph-cycle"]


def verdicts(source, **settings):
    """Without the rules for every file, so that most files are only neighbours."""
    settings.setdefault("ignore", CYCLES)
    return auditor.check(source, **settings).traces["verdict", "reason"].rows()


def faulty(**options):
    graph = Builder(**options)
    graph.shared(line=4)
    return graph


def blames(source):
    return [row["evidence"]["blame"] for row in rows(auditor.check(source).violations)]


def test_files_out_of_phase_are_no_traces_and_are_not_read(tmp_path):
    path = Builder().write(tmp_path, BEFORE_SPLIT, AFTER_SPLIT, AFTER_DUPLICATION)
    (tmp_path / Builder().path(AFTER_SPLIT)).write_text("broken")
    for suffix in (
        "_ROOT.json",
        "_LEAF_program_id_00_123.json",
        "_LEAF_program_id_00_123_OoO_Memory_Trace.json",
        ".tifwkgr",
    ):
        path.with_name(path.stem + suffix).write_text("broken")
    assert verdicts(tmp_path) == [("clean", None)]


def test_a_file_whose_rules_are_all_off_is_no_trace(tmp_path):
    Builder().write(tmp_path, BEFORE_DUPLICATION, AFTER_DUPLICATION)
    assert verdicts(tmp_path, select="view-fanout") == [("clean", None)]


@pytest.mark.parametrize("step", [BEFORE_SPLIT, BEFORE_DUPLICATION])
def test_a_last_before_file_marks_a_stop(tmp_path, step):
    Builder().write(tmp_path, "After_004_ExpandFunction", step)
    Builder("TENSOR_other_9").write(tmp_path, "After_012_RemoveRedundantOp")
    Builder().write(tmp_path / "another_run", "After_012_RemoveRedundantOp")
    [(verdict, reason)] = verdicts(tmp_path)
    assert verdict == "incomplete"
    assert reason.endswith(f"the compilation stopped in {step.split('_')[2]}")


def test_a_later_pass_shows_that_the_compilation_went_on(tmp_path):
    Builder().write(tmp_path, BEFORE_SPLIT, "After_010_AssignMemoryType")
    assert verdicts(tmp_path, ignore=[]) == [("clean", None)] * 2


def test_a_lost_after_file_that_has_rules_of_its_own_is_a_gap(tmp_path):
    Builder().write(tmp_path, BEFORE_DUPLICATION, "After_010_AssignMemoryType")
    [(verdict, reason)] = verdicts(tmp_path)
    assert (verdict, reason.endswith("the rules after DuplicateOp did not run")) == ("incomplete", True)


def test_the_last_strategy_counts_from_zero_again(tmp_path):
    Builder().write(tmp_path, "Before_036_CodegenPreproc", "After_036_CodegenPreproc", "Before_000_DynAttrToStatic")
    [(_, reason)] = verdicts(tmp_path)
    assert reason.endswith("stopped in DynAttrToStatic")


def test_one_named_file_is_not_said_to_be_the_last(tmp_path):
    path = Builder().write(tmp_path, BEFORE_MEMORY, BEFORE_DUPLICATION)
    for source in (path, path.parent):
        [(verdict, reason)] = verdicts(source)
        assert verdict == "incomplete"
        assert "may have stopped" in reason and "give the output folder" in reason
    Builder().write(tmp_path, AFTER_DUPLICATION)
    assert verdicts(path) == [("clean", None)]


def test_a_cut_archive_is_not_taken_for_a_stop(tmp_path):
    first, second = (Builder().write(tmp_path / "run", step) for step in (BEFORE_DUPLICATION, AFTER_DUPLICATION))
    archive = tmp_path / "run.tar"
    with tarfile.open(archive, "w") as packed:
        packed.add(first, first.relative_to(tmp_path))
        cut = packed.offset + 100
        packed.add(second, second.relative_to(tmp_path))
    archive.write_bytes(archive.read_bytes()[:cut])
    found = dict(verdicts(archive))
    assert found.keys() == {"incomplete", "unreadable"}
    assert "past the archive's cut" in found["incomplete"]


def test_blame_names_the_pass_that_brought_the_fault_in(tmp_path):
    faulty().write(tmp_path, "After_004_ExpandFunction", AFTER_SPLIT, BEFORE_DUPLICATION, AFTER_DUPLICATION)
    Builder().write(tmp_path, BEFORE_SPLIT)
    [row] = rows(auditor.check(tmp_path).violations)
    assert row["evidence"]["blame"]["introduced_by"] == "SplitLargeFanoutTensor"
    assert "first shows after SplitLargeFanoutTensor" in row["message"]


def test_each_fault_has_its_own_blame(tmp_path):
    graph = faulty()
    graph.write(tmp_path, BEFORE_SPLIT, AFTER_SPLIT)
    graph.op("VIEW", [graph.x], [window := graph.tensor()], line=4)
    graph.op("EXP", [window])
    graph.write(tmp_path, BEFORE_DUPLICATION)
    graph.op("SQRT", [window])
    graph.write(tmp_path, AFTER_DUPLICATION)
    assert [(blame["phase"], blame["pass"], blame["introduced_by"]) for blame in blames(tmp_path)] == [
        ("Before", "SplitLargeFanoutTensor", None),
        ("After", "DuplicateOp", "DuplicateOp"),
    ]


def test_blame_follows_a_fault_whose_ops_were_made_anew(tmp_path):
    faulty(first_magic=900).write(tmp_path, BEFORE_SPLIT)
    faulty().write(tmp_path, AFTER_SPLIT, AFTER_DUPLICATION)
    assert [(blame["phase"], blame["absent_in"]) for blame in blames(tmp_path)] == [("Before", None)]


def test_no_pass_is_accused_across_missing_files(tmp_path):
    absent = Builder().write(tmp_path, BEFORE_SPLIT)
    faulty().write(tmp_path, AFTER_DUPLICATION)
    assert [(blame["absent_in"], blame["introduced_by"]) for blame in blames(tmp_path)] == [(absent.name, None)]


def test_a_broken_neighbour_only_ends_the_blame(tmp_path):
    faulty().write(tmp_path, AFTER_DUPLICATION, AFTER_SPLIT).write_text("{")
    results = auditor.check(tmp_path, ignore=CYCLES)
    assert results.traces["verdict"].to_list() == ["violations"]
    assert "the file before that is unreadable" in results.violations["message"].item()


def test_a_leftover_is_traced_through_passes_that_may_keep_it(tmp_path):
    graph = Builder()
    graph.write(tmp_path, BEFORE_MEMORY)
    graph.op("CONVERT", [graph.x])
    graph.write(tmp_path, "After_010_AssignMemoryType", "Before_019_GenerateMoveOp", "After_019_GenerateMoveOp")
    assert [blame["introduced_by"] for blame in blames(tmp_path)] == ["AssignMemoryType"]


def test_a_scan_audits_again_when_a_neighbour_changes(tmp_path):
    run, store = tmp_path / "run", tmp_path / "store"

    def scan():
        return auditor.scan(run, store, workers=1, ignore=CYCLES)

    faulty().write(run, BEFORE_DUPLICATION)
    assert scan().traces["verdict"].to_list() == ["incomplete"]
    faulty().write(run, AFTER_DUPLICATION, AFTER_SPLIT)
    assert sorted(scan().traces["verdict"]) == ["clean", "violations"]
    Builder().write(run, BEFORE_SPLIT)
    assert "first shows after SplitLargeFanoutTensor" in scan().violations["message"].item()
