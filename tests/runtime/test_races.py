import json
from dataclasses import replace

import pytest

from auditor import limits
from tests.runtime.builder import HUB, IN, MIX_HUB, OUT, SCRATCH, TEMP, WORKSPACE, Buffer, Builder, read, write
from tests.runtime.helpers import check, copy_of, found, only_finding, replace_in
from tests.support import EXAMPLES

RACES = {"select": ["write-write-race", "read-write-race"]}
PAIR = [0, 65536]


def unordered(folder, first, second, **options):
    dump = Builder()
    dump.task(*first)
    dump.task(*second)
    return dump.save(folder, **options)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([write(OUT)], [write(OUT)], ("write-write-race", "error")),
        ([write(OUT)], [read(OUT)], ("read-write-race", "error")),
        ([read(OUT)], [read(OUT)], None),
        ([write(OUT, (0, 0), (8, 8))], [write(OUT, (8, 0), (8, 8))], None),
        ([write(OUT, (0, 0), (8, 8))], [write(OUT, (7, 7), (8, 8))], ("write-write-race", "error")),
        ([write(OUT)], [write(OUT, (900, 0), (0, 8))], None),
        ([write(OUT, use="atomic")], [write(OUT, use="atomic"), read(OUT, use="accumulator")], None),
        ([write(OUT, use="atomic")], [write(OUT)], ("write-write-race", "error")),
        ([write(OUT, use="atomic")], [read(OUT)], ("read-write-race", "error")),
        ([write(OUT, use="indexed")], [write(OUT)], ("write-write-race", "warning")),
        ([read(OUT, use="indexed")], [write(OUT)], ("read-write-race", "warning")),
        ([write(OUT, use="atomic"), write(IN)], [write(OUT, use="atomic"), write(IN)], ("write-write-race", "error")),
        ([write(OUT, (0, 32), (64, 32))], [write(replace(OUT, shape=(128, 32)), (2, 0), (1, 32))], None),
        (
            [write(OUT, (0, 32), (64, 32))],
            [write(replace(OUT, shape=(128, 32)), (3, 0), (1, 1))],
            ("write-write-race", "error"),
        ),
        ([write(SCRATCH, (0, 0), (8, 64))], [write(replace(SCRATCH, base=SCRATCH.base + 2048))], None),
        (
            [write(SCRATCH, (0, 0), (8, 64))],
            [write(replace(SCRATCH, base=SCRATCH.base + 2047))],
            ("write-write-race", "error"),
        ),
    ],
)
def test_two_unordered_tasks(tmp_path, first, second, expected):
    assert found(unordered(tmp_path, first, second), **RACES) == ([(*expected, PAIR)] if expected else [])


@pytest.mark.parametrize(
    ("first", "second", "severity"),
    [
        (write(TEMP, (8, 0), (8, 64)), read(TEMP, use="unsolvable"), "error"),
        (write(TEMP, (8, 0), (8, 64)), read(TEMP, (8, 0), (1, 64), use="indexed"), "error"),
        (write(TEMP, (8, 0), (8, 64)), read(TEMP, (8, 0), (8, 64), use="computed"), "warning"),  # logged at row 0
        (write(TEMP, (8, 0), (8, 64)), read(TEMP, (0, 0), (8, 64), use="novel"), "warning"),
        (write(TEMP, use="indexed"), read(TEMP, use="unsolvable"), "warning"),
        (write(TEMP), read(replace(TEMP, slot=7), use="unsolvable"), "warning"),
    ],
)
def test_an_edge_that_the_logged_rows_call_for_is_owed_even_to_a_bound(tmp_path, first, second, severity):
    finding = only_finding(unordered(tmp_path, [first], [second]), **RACES)
    assert finding["severity"] == severity
    assert ("PyPTO lost the edge" in finding["message"]) == (severity == "error")


def test_a_workspace_that_runs_over_a_copy_of_an_argument_is_no_race(tmp_path):
    hosted = replace(OUT, base=TEMP.base + 512)
    assert found(unordered(tmp_path, [write(TEMP)], [write(hosted)]), **RACES) == []


def test_no_edge_is_owed_on_an_argument_that_one_loop_uses(tmp_path):
    dump = Builder()
    for row in (0, 8):
        dump.task(read(OUT, (0, 0), (row, 64), use="indexed"), write(OUT, (row, 0), (8, 64)), root=0)
    assert only_finding(dump.save(tmp_path))["severity"] == "warning"


@pytest.mark.parametrize(("distance", "severity"), [(16, "error"), (128, "warning")])
def test_an_overlap_that_depends_on_the_element_size_is_a_warning(tmp_path, distance, severity):
    tiny = Buffer(WORKSPACE, (64,), size=512)  # 64 elements of any size round up to 512 bytes
    folder = unordered(tmp_path, [write(tiny)], [write(replace(SCRATCH, base=WORKSPACE + distance))])
    finding = only_finding(folder)
    assert finding["severity"] == severity
    assert ("element size" in finding["message"]) == (severity == "warning")


@pytest.mark.parametrize(("datatype", "expected"), [(7, [("write-write-race", "error", PAIR)]), (6, [])])
def test_the_programs_element_type_settles_it(tmp_path, datatype, expected):
    folder = unordered(
        tmp_path, [write(Buffer(WORKSPACE, (64,), size=512))], [write(replace(SCRATCH, base=WORKSPACE + 128))]
    )
    root = {"hash": str((1 << 64) - 1), "graphtype": 2, "rawtensors": [{"rawmagic": 0, "datatype": datatype}]}
    replace_in(folder, "program.json", '"functions": [', f'"functions": [{json.dumps(root)}, ')
    assert found(folder) == expected


def test_reshapes_of_a_tiny_buffer_need_no_element_size(tmp_path):
    tiny = Buffer(WORKSPACE, (8, 8), size=512)
    dump = Builder()
    dump.task(write(tiny, (0, 0), (4, 8)))
    dump.task(write(replace(tiny, shape=(64,)), (32,), (16,)))
    dump.task(write(replace(tiny, shape=(4, 16)), (2, 15), (1, 1)))
    assert found(dump.save(tmp_path)) == [("write-write-race", "error", [65536, 131072])]


def test_a_tensor_that_is_both_copied_and_merely_listed_is_a_bound(tmp_path):
    loads = [read(OUT, (0, 0), (8, 64)), read(OUT, use="accumulator")]
    folder = unordered(tmp_path, loads, [write(OUT, (8, 0), (8, 64))])
    replace_in(folder, "program.json", '"incasts": [[0, []], [1, []]]', '"incasts": [[0, []], [0, []]]')
    replace_in(folder, "program.json", '"ioperands": [1]', '"ioperands": [0]')
    assert found(folder, **RACES) == [("read-write-race", "warning", PAIR)]


def test_hubs_touch_nothing_but_carry_order(tmp_path):
    dump = Builder()
    hub = dump.task(read(IN), write(IN), after=[dump.task(write(OUT))], core=HUB)
    dump.task(read(IN), write(TEMP))
    dump.task(write(OUT), after=[hub])
    assert found(dump.save(tmp_path)) == []


@pytest.mark.parametrize(
    ("program", "follows", "expected"),
    [(True, [1], []), (True, [2], ["error"]), (False, [1], ["warning"]), (False, [], ["warning"]), (False, [1, 2], [])],
)
def test_a_wrap_member_may_list_its_partners_operand(tmp_path, program, follows, expected):
    dump = Builder()
    hub = dump.task(core=MIX_HUB)
    dump.task(write(OUT), after=[hub], joins=True, wrap=0)
    dump.task(write(OUT, use="listed"), after=[hub], joins=True, wrap=0, core=1)
    dump.task(read(OUT), write(IN), after=[dump.tasks[member] for member in follows])
    assert check(dump.save(tmp_path, program=program)).violations["severity"].to_list() == expected


def test_a_workspace_at_address_zero_does_not_alias_the_arguments(tmp_path):
    dump = Builder()
    dump.task(write(Buffer(0, (64, 64), slot=3)), write(Buffer(OUT.base - 4096, (64, 64))))
    dump.task(write(OUT))
    dump.task(write(Buffer(0, (64, 64), slot=3)))
    assert found(dump.save(tmp_path)) == [("write-write-race", "error", [0, 131072])]


def test_without_a_program_the_message_says_what_is_not_ruled_out(tmp_path):
    folder = copy_of("atomic_add", tmp_path)
    assert found(folder) == []
    (folder / "program.json").unlink()
    assert "atomic adds could not be ruled out" in only_finding(folder, **RACES)["message"]


def test_exempt_and_doubtful_partners_do_not_hide_a_certain_one(tmp_path):
    dump = Builder()
    for _ in range(100):
        dump.task(read(OUT, use="indexed"), write(IN, (0, 0), (0, 0)), root=0)
    for _ in range(100):
        dump.task(write(OUT, use="atomic"), root=1)
    plain = dump.task(write(OUT, (63, 63), (1, 1)))
    errors = [(rule, tasks[1]) for rule, severity, tasks in found(dump.save(tmp_path)) if severity == "error"]
    assert errors == [("write-write-race", plain.id)]


def test_a_thousand_unordered_writers_are_one_row(tmp_path):
    dump = Builder()
    for _ in range(1000):
        dump.task(write(OUT), root=0)
    assert 999 <= only_finding(dump.save(tmp_path))["occurrences"] <= 1000 * 999 // 2


def test_one_lost_edge_among_thousands_is_found(tmp_path):
    dump = Builder()
    first = dump.task(write(TEMP))
    readers = [dump.task(read(TEMP), write(OUT, (0, 0), (0, 0)), after=[first], root=1) for _ in range(3000)]
    last = dump.task(write(TEMP), after=readers[:1700] + readers[1701:])
    assert found(dump.save(tmp_path)) == [("read-write-race", "error", [readers[1700].id, last.id])]


def test_a_finding_is_an_argument_that_can_be_checked():
    finding = only_finding(EXAMPLES / "war_buffer")
    evidence = json.loads(finding["evidence"])
    sides = [(task["task"], task["iteration"], task["access"], task["source"]) for task in evidence["tasks"]]
    assert sides == [(131072, 2, "read", "src/kernels.py:66"), (262144, 4, "write", "src/kernels.py:64")]
    assert evidence["overlap"] == {"bytes_min": 4096, "bytes_max": 4096, "offset": [0, 0], "shape": [16, 64]}
    assert (finding["tensor"], finding["slot"], finding["occurrences"]) == ("buf", 0, 12)
    assert evidence["problem"] == "A read and a write of 'buf' are not ordered: both touch [0:16, 0:64] (4,096 bytes)."
    assert evidence["ancestry"]["edge"] == [131072, 262144]


def test_a_fingerprint_survives_what_changes_between_nights(tmp_path):
    moved = copy_of("war_buffer", tmp_path / "output_20270105_010101_1_2_3")
    for path in [*moved.rglob("*.csv"), *moved.rglob("*.txt"), moved / "program.json"]:
        text = path.read_text().replace("loop_idx_18", "loop_idx_21").replace("loop_idx_52", "loop_idx_107")
        text = text.replace("13560855684900015861", "77").replace("8589934592,8589942784", "21474836480,21474844672")
        path.write_text(text.replace('"line": 6', '"line": 16').replace("src/kernels.py", "/build/7/kernels.py"))
    assert only_finding(moved)["source"] == "/build/7/kernels.py:164"
    assert only_finding(moved)["fingerprint"] == only_finding(EXAMPLES / "war_buffer")["fingerprint"]


@pytest.mark.parametrize("program", [False, True])
def test_different_faults_have_different_fingerprints(tmp_path, program):
    dump = Builder()
    for op, buffer in enumerate((OUT, OUT, IN, IN)):
        dump.task(write(replace(buffer, name="")), joins=op > 0, line=10)
    assert check(dump.save(tmp_path, program=program)).violations["fingerprint"].n_unique() == 2


def test_renumbered_slots_keep_the_fingerprint(tmp_path):
    folders = [unordered(tmp_path / str(slot), *[[write(replace(OUT, slot=slot, name=""))]] * 2) for slot in (0, 5)]
    assert check(folders).violations["fingerprint"].unique_counts().to_list() == [2]


@pytest.mark.parametrize(
    ("parallelism", "second", "use", "fires"),
    [(4, [], "plain", True), (1, [], "plain", False), (4, [], "atomic", False), (4, [write(SCRATCH)], "plain", False)],
)
def test_sequences_that_may_run_at_once(tmp_path, parallelism, second, use, fires):
    dump = Builder()
    dump.task(write(OUT, use=use), write(TEMP), write(SCRATCH))
    dump.next_sequence()
    dump.task(write(OUT, use=use), write(TEMP), *second)
    dump.next_sequence(0)
    dump.task(write(OUT))
    expected = [("cross-sequence-overlap", "warning", [0, 0])] if fires else []
    assert found(dump.save(tmp_path, parallelism=parallelism)) == expected


@pytest.mark.parametrize(
    ("buffer", "rows_written", "gap", "fires"),
    [
        (TEMP, 64, None, False),
        (TEMP, 63, None, True),
        (OUT, 1, None, False),
        (TEMP, 64, 1, False),
        (TEMP, 63, 1, True),
        (SCRATCH, 64, 1, True),
        (TEMP, 64, 0, True),
    ],
)
def test_reads_of_what_nothing_wrote(tmp_path, buffer, rows_written, gap, fires):
    dump = Builder()
    halves = [dump.task(read(IN), write(buffer, (0, column), (rows_written, 32))) for column in (0, 32)]
    if gap is not None:
        dump.next_sequence(gap)
    reader = dump.task(read(buffer), write(IN, (0, 0), (0, 0)), after=halves if gap is None else ())
    assert found(dump.save(tmp_path)) == ([("unwritten-read", "warning", [reader.id])] if fires else [])


def test_an_argument_above_4_gib_does_not_reach_the_next(tmp_path):
    cache = replace(OUT, shape=(1 << 21, 1024))
    assert found(unordered(tmp_path, [read(cache), write(TEMP)], [write(IN)])) == []


def test_beside_a_workspace_at_zero_an_argument_still_meets_itself(tmp_path):
    exact = replace(OUT, shape=(10, 10))
    folder = unordered(tmp_path, [write(exact), write(Buffer(0, (8,)))], [write(replace(exact, size=512))])
    assert found(folder) == [("write-write-race", "error", PAIR)]


def test_beside_a_workspace_at_zero_an_argument_on_the_host_is_not_internal(tmp_path):
    dump = Builder()
    dump.task(read(replace(IN, base=WORKSPACE)), write(replace(TEMP, base=1 << 32)), write(Buffer(0, (8,))))
    assert found(dump.save(tmp_path)) == []


def test_ordered_reuse_of_scratch_in_other_layouts_is_not_compared_by_address(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BYTE_RANGES", limits.Limit(0, "runs"))
    dump, last = Builder(), []
    for columns in (896, 640, 384):
        tiles = [(Buffer(WORKSPACE, (128, columns)), (0, column), (128, 128)) for column in range(0, columns, 128)]
        writers = [dump.task(write(*tile), after=last, joins=tile is not tiles[0]) for tile in tiles]
        last = [dump.task(read(tiles[0][0]), write(OUT), after=writers, joins=True)]
    assert found(dump.save(tmp_path)) == []


@pytest.mark.parametrize("base", [WORKSPACE, (1 << 63) + WORKSPACE])
def test_an_overrun_reaches_the_next_buffer_at_any_address(tmp_path, base):
    first = replace(TEMP, base=base)
    second = replace(TEMP, base=first.end, slot=3)
    dump = unordered(tmp_path, [read(IN), write(first, (64, 0), (16, 64))], [write(second)])
    assert check(dump, **RACES).violations["rule"].to_list() == ["write-write-race"]


def test_tiles_whose_places_have_another_form_are_not_taken_for_one(tmp_path):
    dump = Builder()
    for tile in range(2):
        dump.task(write(OUT, use="conversion", tile=tile), joins=tile > 0)
    path = dump.save(tmp_path) / "program.json"
    program = json.loads(path.read_bytes())
    for call in program["functions"][0]["operations"]:
        call["attr"][-1] = call["attr"][-1][1]
    path.write_text(json.dumps(program))
    assert check(tmp_path, **RACES).violations.is_empty()


@pytest.mark.parametrize(("last_row", "follows"), [(40, True), (20, False)])
def test_a_race_is_put_under_an_overrun_only_if_mending_that_would_end_it(tmp_path, last_row, follows):
    dump = Builder()
    for offset in ((-4, 0), (8, 0), (last_row, 0)):
        dump.task(write(OUT, offset, (16, 64)), root=0)
    findings = check(dump.save(tmp_path), select=["out-of-bounds", "write-write-race"]).violations
    evidence = json.loads(findings.filter(rule="write-write-race")["evidence"].item())
    assert (len(findings), "follows" in evidence, "out-of-bounds" in evidence["remedy"]) == (2, follows, follows)
