import json
import os
import shutil

import pytest

import auditor
from auditor import AuditorError
from auditor.kinds.registry import KINDS
from auditor.triage.cases import case_of
from tests.runtime.helpers import copy_of, replace_in
from tests.triage.helpers import cli, kernel, output, states


def test_three_nights(tmp_path):
    def night(day, **racy):
        corpus = tmp_path / f"moved-{day}"
        for name, is_racy in racy.items():
            kernel(name, is_racy, shift=day << 20).save(corpus / name / output(day, process=day))
        gate = cli("scan", corpus, "--out", store, "--fail-on", "new").exit_code
        assert gate == cli("diff", store).exit_code == cli("summary", store).exit_code
        return gate, states(store)

    store = tmp_path / "store"
    assert night(1, a=False, b=False) == (0, [])
    assert night(2, a=True, b=True) == (1, [("a", "new"), ("b", "new")])
    assert night(3, a=True, b=True) == (0, [("a", "unresolved"), ("b", "unresolved")])
    assert night(4, a=False) == (3, [("a", "resolved"), ("b", "not_rechecked")])
    document = json.loads(cli("diff", store, "--json").stdout)
    assert [document[state][0]["kernel"] for state in ("resolved", "not_rechecked")] == ["a", "b"]
    assert "0 new, 0 unresolved, 1 not rechecked, 1 resolved" in cli("diff", store).stdout
    first, second, *_ = auditor.open_store(store).runs
    assert cli("diff", store, "--baseline", first, "--run", second).exit_code == 1


def test_on_a_first_run_every_error_is_new(nights):
    nights.add("a", kernel())
    assert [nights.scan(fail_on="new").exit_code for _ in range(2)] == [1, 0]
    assert auditor.check(nights.corpus, fail_on="new").exit_code == 1


def test_a_clean_case_does_not_resolve_another_of_the_same_kernel(nights):
    for case in ("small", "medium"):
        nights.add(case, kernel())
    nights.scan()
    nights.empty()
    nights.add("small", kernel(racy=False))
    assert nights.states() == [("demo", "not_rechecked")]
    assert auditor.diff(nights.store).causes["case"].to_list() == ["medium"]


def test_a_growing_bucket_is_judged_by_its_newest_traces(nights):
    old = nights.add(f"a/{output(1)}", kernel())
    nights.scan()
    nights.add(f"a/{output(2)}", kernel(racy=False))
    os.utime(old / "dyn_topo.txt", (4e9, 4e9))  # as after an upload in another order
    assert nights.states() == [("demo", "resolved")]
    assert nights.states() == [("demo", "superseded")]
    assert nights.scan(fail_on="new").exit_code == 0
    nights.add(f"a/{output(3)}", kernel(racy=False), memory=False)
    assert nights.states() == [("demo", "superseded")]
    nights.add(f"a/{output(4)}", kernel())
    assert nights.states() == [("demo", "new")]
    shutil.rmtree(nights.corpus / "a" / output(4))
    shutil.rmtree(nights.corpus / "a" / output(3))
    assert nights.states() == [("demo", "not_rechecked")]


def test_without_dates_in_names_the_time_of_the_files_decides(nights):
    for build, racy in ((9, True), (1, False)):
        folder = nights.add(f"build-{build}/a", kernel(racy=racy))
        for path in folder.rglob("*"):
            os.utime(path, (1000 - build, 1000 - build))
        nights.scan(case_pattern=r"build-\d+/(.+)")
    assert states(nights.store) == [("demo", "resolved")]


@pytest.mark.parametrize("keeps_old", [True, False])
@pytest.mark.parametrize("lack", ["memory files", "a readable file", "the rule"])
def test_nothing_is_resolved_by_a_rule_that_did_not_finish(nights, lack, keeps_old):
    nights.add(f"a/{output(1)}", kernel())
    nights.scan()
    if not keeps_old:
        nights.empty()
    folder = nights.add(f"a/{output(2)}", kernel(racy=False), memory=lack != "memory files")
    if lack == "a readable file":
        replace_in(folder, "dyn_topo.txt", "0,65536,", "0,x,")
    assert nights.states(ignore="read-write-race" if lack == "the rule" else None) == [("demo", "not_rechecked")]
    assert auditor.diff(nights.store).exit_code == 3
    nights.add(f"a/{output(3)}", kernel(racy=False))
    assert nights.scan(fail_on="new").exit_code == 0


def test_a_damaged_trace_hides_no_new_fault(nights):
    nights.add(output(1, process=1), kernel())
    replace_in(nights.add(output(1, "020500", process=2), kernel("other")), "dyn_topo.txt", "0,65536,", "0,x,")
    assert nights.states() == [("demo", "new")]


def test_two_kernels_of_one_name_and_process_are_equally_new(nights):
    def night(day, *racy):
        for second, is_racy in enumerate(racy):
            nights.add(f"a/{output(day, f'02000{second}')}", kernel(racy=is_racy))
        return nights.states()

    assert night(1, True, False) == [("demo", "new")]
    assert night(2, True, False) == [("demo", "unresolved")]
    assert night(3, False) == [("demo", "not_rechecked")]
    assert night(4, False, False) == [("demo", "resolved")]


def test_graphs_and_superkernels_are_matched_across_builds(nights):
    copy_of("superkernel_relayed_event", nights.corpus / "sk_meta/1/model_48_1")
    copy_of("gather_chain", nights.corpus / output(1))
    nights.scan()
    nights.empty()
    copy_of("superkernel_relayed_event", nights.corpus / "sk_meta/2/model_48_1")
    for path in list(copy_of("gather_chain", nights.corpus / output(2)).rglob("*.json")):
        renamed = str(path.relative_to(nights.corpus)).replace("_09_", "_12_").replace("_009_", "_012_")
        os.renames(path, nights.corpus / renamed.replace("loop_1_", "loop_7_").replace("func0_5", "func0_31"))
    assert [state for _, state in nights.states()] == ["unresolved", "unresolved"]
    assert auditor.open_store(nights.store).traces["case"].n_unique() == 2


def test_the_case_of_a_graph_keeps_what_tells_functions_apart():
    name = "t/Strategy_00_X/Pass_09_DuplicateOp/After_009_DuplicateOp_TENSOR_f_loop_3_Unroll4_PATH1_hiddenfunc0_5.json"
    assert (
        case_of(name, lasting=KINDS["graph"].lasting_name)
        == "t/Strategy_X/Pass_DuplicateOp/After_DuplicateOp_TENSOR_f_loop_Unroll4_PATH1_hiddenfunc.json"
    )


def test_two_stores_and_other_fingerprint_versions(nights, tmp_path):
    nights.add("a", kernel())
    run = nights.scan().run
    auditor.scan(kernel(racy=False).save(tmp_path / "a"), tmp_path / "other")
    assert cli("diff", tmp_path / "other", nights.store).exit_code == 1
    assert auditor.diff(nights.store, tmp_path / "other").causes["state"].to_list() == ["resolved"]

    manifest = nights.store / "runs" / f"{run}.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"fingerprint_version": 0}))
    assert nights.scan(fail_on="new").exit_code == 1
    with pytest.raises(AuditorError, match="different fingerprint versions"):
        auditor.diff(nights.store)


def test_a_damaged_baseline_is_named_and_stops_no_scan(nights):
    nights.add("a", kernel())
    nights.scan()
    next((nights.store / "violations").rglob("*.parquet")).write_bytes(b"cut")
    assert nights.scan(fail_on="new").manifest["diff"]["counts"]["new"] == 1
    with pytest.raises(AuditorError, match=r"part-0\.parquet: is damaged"):
        cli("diff", nights.store)
    nights.scan()
    shutil.rmtree(nights.store / "_inputs")
    assert states(nights.store) == [("demo", "unresolved")]


def test_without_folders_a_clean_test_does_not_speak_for_its_neighbour(nights):
    def night(day, *racy):
        for process, is_racy in enumerate(racy):
            nights.add(output(day, f"0{process}0000", process), kernel(racy=is_racy))
        return nights.states()

    assert night(1, True, False) == [("demo", "new")]
    assert night(2, False) == [("demo", "not_rechecked")]
    assert night(3, False, False) == [("demo", "resolved")]


def test_one_source_does_not_speak_for_another(tmp_path):
    kernel().save(tmp_path / "medium" / output(1))
    kernel(racy=False).save(tmp_path / "small" / output(5))
    for names, state in ((["medium"], "new"), (["medium", "small"], "unresolved"), (["small"], "not_rechecked")):
        auditor.scan([tmp_path / name for name in names], tmp_path / "store")
        assert states(tmp_path / "store") == [("demo", state)]


@pytest.mark.parametrize(
    ("day", "dump", "expected"),
    [(1, {"racy": False}, ["not_rechecked"]), (6, {"racy": True}, ["new", "not_rechecked"])],
    ids=["an older dump", "the same fault without source lines"],
)
def test_what_resolves_nothing(nights, day, dump, expected):
    nights.add(f"a/{output(5)}", kernel())
    nights.scan()
    nights.empty()
    nights.add(f"a/{output(day)}", kernel(**dump), program=False)
    assert [state for _, state in nights.states()] == expected
