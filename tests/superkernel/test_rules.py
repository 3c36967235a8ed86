"""For each rule, a dump on which it fires and one on which it nearly does."""

import json

import pytest

import auditor
from auditor.kinds.registry import KINDS
from auditor.kinds.superkernel.model import required
from tests.superkernel.builder import EVERY_RULE, EXIT, KIND, PREFIX, Built, audit, entries


def found(dump, **options):
    return [(finding.rule, finding.tasks) for finding in dump.audit(**options).findings]


def only(dump, rule, **options):
    (finding,) = dump.audit(**options).findings
    assert finding.rule == rule
    return finding


def handover():
    return Built("c0 v1", "c0 | set", "wait v1")


def test_a_correct_dump_runs_every_rule():
    outcome = handover().audit()
    assert (outcome.findings, outcome.gaps, outcome.rules_run) == ([], [], EVERY_RULE)
    assert (outcome.kernel, outcome.tasks, outcome.sequences) == ("c0", 2, 1)


def test_rules_are_documented_and_their_names_unique():
    names = [rule.name for kind in KINDS.values() for rule in kind.rules]
    assert len(names) == len(set(names))
    assert all(f"**{part}:**" in rule.text for rule in KIND.rules for part in ("Proves", "Can miss", "Remedy"))


@pytest.mark.parametrize(
    ("old", "new", "fires"),
    [
        (b"args=0x3,", b"args=0x1,", True),
        (b"[1] type=SYNC, idx=0", b"[1] type=SYNC, idx=1", True),
        (b"[0] type=FUNC", b"[0] type=PRELOAD", True),
        (b"blk=8", b"blk=9", False),
        (b"function: sk_0_", b"function: sk_[CONT:1] 0_", False),
    ],
)
def test_log_mismatch(old, new, fires):
    files = handover().files()
    assert old in files["sk_device_args.log"]
    outcome = audit(files | {"sk_device_args.log": files["sk_device_args.log"].replace(old, new)})
    assert [(finding.rule, finding.severity) for finding in outcome.findings] == [("log-mismatch", "warning")] * fires
    assert outcome.rules_run == EVERY_RULE


def test_a_log_cut_anywhere_never_gives_an_error():
    dump = hooked()
    files = dump.files()
    for length in range(0, len(files["sk_device_args.log"]), 3):
        outcome = audit(files | {"sk_device_args.log": files["sk_device_args.log"][:length]})
        assert {finding.rule for finding in outcome.findings} <= {"log-mismatch"}


def test_task_unmapped():
    dump = Built("c0 N1", "c0 | N1")
    assert found(dump) == []
    outcome = dump.audit(log=False)
    assert found(dump, log=False) == [("task-unmapped", [1])]
    assert "sk_device_args.log" in outcome.gaps[0]
    assert not {"event-not-ordered", "deadlock", "redundant-sync"} & set(outcome.rules_run)


def test_kernels_that_share_arguments_need_the_log():
    dump = Built("c0 c1 c2", "c0 | c1 | c2")
    dump.kernel("c1")["devargs"] = dump.entry("aic", 2)["args"] = dump.kernel("c0")["devargs"]
    assert found(dump) == []
    assert found(dump, log=False) == [("task-unmapped", [0]), ("task-unmapped", [1])]


def lose(dump, queue, position):
    dump.entry(queue, position)["type"] = "PRELOAD"
    dump.queue(queue)["funcCnt"] -= 1
    return dump


def test_task_missing():
    assert found(lose(Built("c0 / c1 / c2", "c0 c1 c2"), "aic", 1), log=False) == [("task-missing", [1])]
    without_last = lose(Built("c0 / c1", "c0 c1"), "aic", 1)
    assert found(without_last) == [("task-missing", [1])]
    assert found(without_last, log=False) == [("task-missing", [])]
    assert found(Built("m0", "m0", "")) == [("task-missing", [0])]
    assert found(Built("m0", "m0", "m0")) == []


def test_an_absurd_index_is_counted_and_not_listed():
    dump = Built("c0", "c0")
    dump.entry("aic", 0)["nodeIndex"] = 4_000_000_000
    findings = dump.audit(log=False).findings
    assert (len(findings), sum(finding.occurrences for finding in findings)) == (1000, 4_000_000_000)


def test_the_member_log_names_a_missing_task(tmp_path):
    lose(Built("c0 / c1 / c2", "c0 c1 c2"), "aic", 1).write(tmp_path)
    lines = ["SK Function: sk_0, scope id: 0, Node Count: 3", *(f"  [{n}] [nodeId:{n}, streamId:1]" for n in range(3))]
    (tmp_path / "sk_fused_nodes.log").write_text("".join(f"{PREFIX}{line}\n" for line in lines))
    assert "match no task: 1 (c1)." in auditor.check(tmp_path).violations["message"].item()


@pytest.mark.parametrize(("members", "is_missing"), [([0, 1], True), ([0], False), ([1], False)])
def test_the_member_log_alone_shows_that_the_last_kernel_is_missing(tmp_path, members, is_missing):
    lose(Built("c0 / c1", "c0 c1"), "aic", 1).write(tmp_path)
    (tmp_path / "sk_device_args.log").unlink()
    lines = ["SK Function: sk_0, scope id: 0, Node Count: 2", *(f"  [{n}] [nodeId:{n}, streamId:1]" for n in members)]
    (tmp_path / "sk_fused_nodes.log").write_text("".join(f"{PREFIX}{line}\n" for line in lines))
    messages = auditor.check(tmp_path, select="task-missing").violations["message"]
    assert ["match no task: 1 (c1)." in message for message in messages] == [True] * is_missing


def test_task_duplicated():
    assert entries(only(Built("c0", "c0 c0"), "task-duplicated")) == [("aic", 0), ("aic", 1)]
    assert found(Built("c0 / v1 / N2", "c0 N2", "v1 N2")) == [("task-duplicated", [2])]
    assert found(Built("m0", "m0 all exit exit", "m0 all exit")) == []
    renumbered = Built("c0 / c1", "c0 c1")
    renumbered.entry("aic", 1)["args"] = renumbered.kernel("c0")["devargs"]
    assert found(renumbered, log=False) == [("task-duplicated", [0, 1])]


def test_task_wrong_queue():
    assert found(Built("v0", "v0")) == [("task-wrong-queue", [0])]
    assert found(Built("c0 / N1", "c0", "N1")) == [("task-wrong-queue", [1])]
    assert found(Built("c0", "c0 all", "all exit")) == [("task-wrong-queue", [EXIT])]
    for kernel_type in ("MIX_AIC_1_0", "DEFAULT"):
        dump = Built("v0", "v0")
        dump.kernel("v0")["kernelType"] = kernel_type
        assert found(dump) == []


@pytest.mark.parametrize(
    ("kernel_type", "cores", "blocks", "fires"),
    [
        ("MIX_1_2", 16, 16, False),
        ("MIX_1_2", 16, 8, True),
        ("MIX_1_2", 15, 16, True),
        ("MIX_1_1", 16, 16, False),
        ("MIX_1_1", 16, 8, True),
        ("MIX_1_1", 12, 8, False),
    ],
)
def test_block_count_mismatch(kernel_type, cores, blocks, fires):
    dump = Built("m0", "m0", "m0")
    dump.kernel("m0")["kernelType"] = kernel_type
    dump.queue("aiv")["numBlocks"], dump.entry("aiv", 0)["numBlocks"] = cores, blocks
    assert found(dump) == [("block-count-mismatch", [0])] * fires


def test_debug_sync_all():
    dump = Built("c0 v1", "c0 | |", "| v1 |")
    for queue, position in (("aic", 1), ("aic", 2), ("aiv", 0), ("aiv", 2)):
        dump.entry(queue, position)["debugOptions"] = 2
    assert found(dump) == [("debug-sync-all", [])]
    assert "redundant-sync" not in dump.audit().rules_run and not dump.audit().gaps
    on_a_kernel = handover()
    on_a_kernel.entry("aic", 0)["debugOptions"] = 2
    assert found(on_a_kernel) == []


def test_sync_wrong_queue():
    dump = Built("c0 c1", "c0 | c1", "set")
    assert found(dump) == []
    dump.entry("aic", 1)["args"] = "0x2"
    assert found(dump) == [("sync-wrong-queue", [0]), ("dependency-not-enforced", [0, 1])]


def hooked():
    dump = Built("v0 v1 c2", "wait c2", "v0 | | v1 | set")
    dump.graph["options"]["early_start"]["value"] = 1
    for queue, position in (("aiv", 1), ("aiv", 2), ("aic", 0)):
        dump.entry(queue, position)["numBlocks"] = 8
    return dump


@pytest.mark.parametrize(
    ("edit", "places"),
    [
        (lambda dump: None, []),
        (lambda dump: dump.graph["options"]["early_start"].update(value=0), [("aic", 0), ("aiv", 1), ("aiv", 2)]),
        (lambda dump: dump.entry("aiv", 4).update(numBlocks=8), [("aiv", 4)]),
        (lambda dump: dump.entry("aiv", 5).update(numBlocks=8), [("aiv", 5)]),
        (lambda dump: dump.entry("aiv", 2).update(nodeIndex=1), [("aiv", 1), ("aiv", 2)]),
        (lambda dump: dump.entry("aiv", 2).update(numBlocks=4), [("aiv", 2)]),
        (lambda dump: dump.entry("aiv", 2).update(numBlocks=0), []),
        (lambda dump: dump.kernel("v0").update(cap="0x1"), [("aiv", 1)]),
        (lambda dump: dump.kernel("v0").update(cap="0x2"), []),
        (lambda dump: dump.kernel("v1").update(cap="0x2"), [("aiv", 2)]),
        (lambda dump: dump.entry("aiv", 3).update(bits=0x02), [("aiv", 2)]),
        (lambda dump: dump.entry("aiv", 3).update(bits=0x8020), []),
        (lambda dump: dump.entry("aic", 1).update(bits=0x7), [("aic", 0)]),
    ],
)
def test_early_start_mismatch(edit, places):
    dump = hooked()
    edit(dump)
    assert [(one.rule, *entries(one)) for one in dump.audit().findings] == [("early-start-mismatch", p) for p in places]


def test_all_sync_mismatch():
    assert found(Built("c0 v1", "c0 all all", "all v1")) == [("all-sync-mismatch", [])]
    assert found(Built("c0 v1", "c0 all", "all v1")) == []
    assert found(Built("c0 c1", "c0 all c1", "all all")) == []


def test_unmatched_wait_and_set():
    assert entries(only(Built("c0 v1", "c0 | set", "wait v1 wait"), "unmatched-wait")) == [("aiv", 2)]
    assert found(Built("c0 v1", "c0 | set set set", "wait v1")) == [("unmatched-set", [0])] * 2
    assert found(Built("c0", "c0 | set", "wait")) == [("unmatched-set", [0])]
    assert entries(only(Built("c0 v1", "c0 all", "wait v1 all"), "unmatched-wait")) == [("aiv", 2)]


def test_wait_after_exit():
    finding = only(Built("c0 U1 c2 N1 / W1 v3", "c0", "W1 | v3"), "wait-after-exit", rules=["wait-after-exit"])
    assert (finding.tasks, finding.evidence.document()["outside"]["name"]) == ([1], "c2")
    for streams in ("c2 N1 c0 / W1 v3", "c0 S2 N1 / W1 v3", "c0 / c2 N1 / W1 v3"):
        assert found(Built(streams, "c0", "W1 | v3")) == []


def test_deadlock():
    finding = only(Built("c0 v1 c2", "c0 | wait set c2", "wait v1 | set"), "deadlock")
    assert (entries(finding), finding.tasks) == ([("aic", 2), ("aiv", 0)], [2, 1])
    assert finding.evidence.document()["remedy"] == "move the set at AIC[3] before AIC[2]"
    assert found(Built("c0 v1 c2", "c0 | set wait c2", "wait v1 | set")) == []


@pytest.mark.parametrize("streams", ["c0 N1 / W1 c2", "c0 N1 / W1.a N2 / W2 c2"])
def test_deadlock_on_an_event_of_the_same_scope(streams):
    wait = streams.split()[-2]
    assert entries(only(Built(streams, f"c0 | {wait} N1 | c2"), "deadlock")) == [("aic", 2)]
    assert found(Built(streams, f"c0 | N1 {wait} | c2")) == []


def test_a_graph_with_a_cycle_is_still_audited():
    assert found(Built("W1 c0 N1", "W1 | c0 | N1")) == [("deadlock", [0])]
    assert found(Built("c0 N1 / W1 W2 N2 N3 / W3 c4", "c0 c4")) == [("dependency-not-enforced", [0, 1])]


def test_mix_halves_serialized():
    crossed = only(Built("m0 / m1", "m0 m1", "m1 m0"), "mix-halves-serialized")
    assert (crossed.severity, entries(crossed)) == ("warning", [("aic", 0), ("aiv", 0)])
    assert ("mix-halves-serialized", [0, 0]) in found(Built("m0", "m0 | set", "wait m0"))
    assert found(Built("m0 / m1", "m0 m1", "m0 m1")) == []


def test_dependency_not_enforced():
    assert found(Built("c0 c1", "c0 c1")) == [("dependency-not-enforced", [0, 1])]
    assert found(Built("c0 v1", "c0 set", "wait v1")) == [("dependency-not-enforced", [0, 1])]
    assert found(Built("c0 v1", "c0 set", "wait | v1")) == []
    assert found(Built("m0 v1", "m0 | set", "m0 wait v1")) == [("dependency-not-enforced", [0, 1])]
    assert "reorder" in only(Built("c0 c1", "c1 | c0"), "dependency-not-enforced").message


def test_unmapped_events_make_a_lost_dependency_a_warning():
    dump = Built("c0 c1 / N2", "c0 c1 N2")
    assert [finding.severity for finding in dump.audit().findings] == ["error"]
    assert [finding.severity for finding in dump.audit(log=False).findings] == ["warning", "warning"]


@pytest.mark.parametrize("limit", ["SEARCH_EDGES", "SEARCH_PAIRS"])
def test_past_the_search_limit_each_late_task_is_still_named(monkeypatch, limit):
    dump = Built("c0 N0 / c1 N1 / W0 W1 N2 / W2.a v2 / W2.b v3", "c0 c1", "v2 v3")
    assert [tasks for _, tasks in found(dump)] == [[0, 2], [0, 3], [1, 2], [1, 3]]
    monkeypatch.setattr(required, limit, 0)
    assert [(one.tasks, one.evidence.document()["all_pairs_listed"]) for one in dump.audit().findings] == [
        ([1, 2], False),
        ([1, 3], False),
    ]


def test_event_not_ordered():
    assert found(Built("c0 N1", "c0 N1")) == [("event-not-ordered", [0, 1])]
    assert found(Built("W0 c1", "W0 c1")) == [("event-not-ordered", [0, 1])]
    assert found(Built("W0 R1 / c2", "W0 R1 c2")) == []
    assert found(Built("c0 / v1", "c0 | exit", "v1")) == [("event-not-ordered", [1, EXIT])]
    assert found(Built("c0 / v1", "c0 all exit", "v1 all")) == []


@pytest.mark.parametrize(("count", "fires"), [(15, False), (16, True), (18, True)])
def test_flag_overflow(count, fires):
    streams = " / ".join(f"c{n} v{n}" for n in range(count))
    dump = Built(streams, " ".join(f"c{n} | set" for n in range(count)), " ".join(f"wait v{n}" for n in range(count)))
    assert [(one.rule, entries(one)) for one in dump.audit().findings] == [("flag-overflow", [("aic", 47)])] * fires


def test_an_answer_keeps_the_counter_low():
    words = [f"{letter}{n}" for n in range(20) for letter in "cv"]
    aic = " wait ".join(f"{word} | set" for word in words[::2])
    aiv = " | set ".join(f"wait {word}" for word in words[1::2])
    assert found(Built(" ".join(words), aic, aiv)) == []


def test_redundant_sync_and_plan_not_minimal():
    assert found(Built("c0 / c1", "c0 | c1")) == [("redundant-sync", [0]), ("plan-not-minimal", [])]
    assert found(Built("c0 c1", "c0 | c1")) == []
    assert found(Built("c0 / c1", "c0 all c1")) == []
    # Either barrier is redundant, but not both.
    assert found(Built("c0 c2 / c1", "c0 | c1 | c2"), rules=["redundant-sync"]) == [("redundant-sync", [0])]
    # Neither can go, yet one in the middle would do.
    finding = only(Built("c0 c2 / c1 c3", "c0 | c1 c2 | c3"), "plan-not-minimal")
    assert (finding.evidence.document()["size"], finding.evidence.document()["minimalSize"]) == (2, 1)


def test_an_ignored_rule_still_ends_the_audit_and_says_so():
    outcome = Built("c0 v1", "c0", "wait v1").audit(rules=[rule for rule in EVERY_RULE if rule != "unmatched-wait"])
    assert not outcome.findings and "unmatched-wait" in outcome.gaps[0] and "deadlock" not in outcome.rules_run


def test_fingerprints_outlast_a_run_and_tell_faults_apart():
    def fingerprints(scope, base, build):
        dump = Built("c0 c1 c2 c3 c4", "c0 c1 c2 c3 | | | c4", scope=scope, base=base)
        dump.graph["modelId"] = dump.queues["modelId"] = f"{scope}_1"
        for word in dump.ids:
            dump.kernel(word)["funcName"] = f"MatMul_{build * 16}_high_performance_{base}"
        outcome = dump.audit()
        assert outcome.kernel == "MatMul_high_performance"
        return [finding.fingerprint(outcome.kernel) for finding in outcome.findings]

    assert fingerprints(0, 0x1000, "a1") == fingerprints(7, 0x9000, "b2")
    assert len(set(fingerprints(0, 0x1000, "a1"))) == 3


def test_evidence_holds_a_bounded_window_of_both_queues(tmp_path):
    cubes, vectors = ([f"{letter}{n}" for n in range(50)] for letter in "cv")
    Built(" / ".join(["c0 c49", *cubes[1:49], *vectors]), " ".join(cubes), " ".join(vectors)).write(tmp_path)
    row = auditor.check(tmp_path).violations.row(0, named=True)
    aic, aiv = json.loads(row["evidence"])["queues"].values()
    assert (row["seq"], row["launch"], row["function"], aic["marked"]) == (0, None, "c0", [0, 49])
    assert [[cell["name"] for cell in run] for run in aic["runs"]] == [cubes[:5], cubes[45:]]
    assert (aiv["marked"], len(aiv["runs"][0]), aiv["more_after"]) == ([], 5, True)


@pytest.mark.parametrize(("cap", "blocks", "fires"), [("0x10", 16, False), ("0x10", 12, True), ("0x3", 16, True)])
def test_a_kernel_that_may_scale_up_can_take_its_queues_cores(cap, blocks, fires):
    dump = Built("v0", "", "v0")
    dump.kernel("v0")["cap"], dump.entry("aiv", 0)["numBlocks"] = cap, blocks
    assert found(dump) == [("block-count-mismatch", [0])] * fires


@pytest.mark.parametrize(("word", "cores", "fires"), [("v0", 16, True), ("v0", 8, False), ("m0", 32, True)])
def test_all_core_sync_mismatch(word, cores, fires):
    dump = Built(word, word * (word == "m0"), word)
    dump.queue("aic")["numBlocks"], dump.queue("aiv")["numBlocks"] = cores // 2, cores
    assert found(dump) == []
    dump.syncing_all.add(word)
    assert found(dump) == [("all-core-sync-mismatch", [0])] * fires


@pytest.mark.parametrize(("cores", "is_gap"), [(16, True), (8, False)])
@pytest.mark.parametrize("kept_bytes", [0, -5])
def test_the_member_log_is_needed_only_for_a_kernel_on_some_of_the_cores(cores, is_gap, kept_bytes):
    dump = Built("v0", "", "v0")
    dump.queue("aiv")["numBlocks"] = cores
    files = dump.files()
    outcome = audit(files | {"sk_fused_nodes.log": files["sk_fused_nodes.log"][:kept_bytes]})
    assert ["sk_fused_nodes.log" in gap for gap in outcome.gaps] == [True] * is_gap
