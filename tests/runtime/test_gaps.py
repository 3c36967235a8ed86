"""What was not checked is never called clean, and an input that could not have changed the answer is no gap."""

import json
import random
import shutil

import pytest

from auditor.errors import AuditorError, UnavailableError
from auditor.kinds.registry import KINDS
from auditor.settings import load_settings
from tests.runtime.builder import IN, OUT, TEMP, Builder, path_of, read, write
from tests.runtime.helpers import FRAGMENT, check, copy_of, edit, replace_in, scan, strip_to_cells, unpack, verdict
from tests.support import EXAMPLES


def test_without_the_memory_files_a_trace_is_incomplete_until_that_is_accepted(tmp_path):
    state, reason = verdict(strip_to_cells(copy_of("producer_consumer", tmp_path)))
    assert state == "incomplete"
    assert "9.2.0-beta.2" in reason
    assert verdict(tmp_path, ignore="memory") == ("clean", None)


@pytest.mark.parametrize("name", ["mem_rawtensor_access.csv", "mem_workspace_range.csv", "mem_overview.txt"])
def test_ignoring_memory_accepts_damage_to_its_files(tmp_path, name):
    path_of(copy_of("producer_consumer", tmp_path), name).write_text("")
    assert verdict(tmp_path, select="runtime")[0] == "incomplete"
    assert verdict(tmp_path, ignore="memory") == ("clean", None)


@pytest.mark.parametrize(
    ("first", "second", "warnings"),
    [
        (write(OUT, (0, 0), (32, 64)), write(OUT, (32, 0), (32, 64)), []),
        (write(OUT), write(OUT), ["write-write-race"]),
        (write(OUT), read(OUT), ["read-write-race"]),
        (write(OUT, (60, 0), (8, 64)), read(IN), ["out-of-bounds"]),
        (write(OUT), read(IN, (60, 0), (8, 64)), []),
        (write(OUT), write(OUT, use="put"), []),
        (write(TEMP), read(IN), []),
    ],
)
def test_a_missing_program_is_a_gap(tmp_path, first, second, warnings):
    dump = Builder()
    dump.task(read(IN), first)
    dump.task(second)
    results = check(dump.save(tmp_path, program=False))
    assert results.violations["rule", "severity"].rows() == [(rule, "warning") for rule in warnings]
    assert results.traces["verdict"].item() == "incomplete"
    assert "program.json is missing" in results.traces["reason"].item()


@pytest.mark.parametrize(
    ("text", "expected"), [("", "incomplete"), ('{"functions": []}', "incomplete"), ("not JSON", "unreadable")]
)
def test_a_damaged_program_is_a_gap_even_where_nothing_is_suspect(tmp_path, text, expected):
    (copy_of("producer_consumer", tmp_path) / "program.json").write_text(text)
    assert verdict(tmp_path)[0] == expected


def test_a_cut_program_does_not_hide_a_warning_in_silence(tmp_path):
    dump = Builder()
    dump.task(read(IN), read(TEMP), write(OUT))
    (dump.save(tmp_path) / "program.json").write_text("")
    assert verdict(tmp_path)[0] == "incomplete"


@pytest.mark.parametrize("case", ["bmm_overlap", "conv_same_place", "offset_computed_on_device"])
def test_odd_attributes_in_the_program_stop_nothing(samples, tmp_path, case):
    original, dice = samples / "kernels" / "mistakes" / case, random.Random(case)
    for number in range(40):
        program = json.loads((original / "program.json").read_text())
        for op in (op for function in program["functions"] for op in function["operations"] if "attr" in op):
            for own in (op["attr"], dice.choice(op["attr"]), op.get("op_attr")):
                if own and isinstance(own, list | dict) and dice.random() < 0.2:
                    place = dice.choice(list(own) if isinstance(own, dict) else range(len(own)))
                    own[place] = dice.choice([None, -1, 0, 2, 17, 1 << 63, 0.5, "x", [], [2, 17, 0], {}])
        (copy_of(original, tmp_path / str(number)) / "program.json").write_text(json.dumps(program))
    assert check(tmp_path).traces["reason"].drop_nulls().to_list() == []


@pytest.mark.parametrize("error", [MemoryError(), UnavailableError("program.json: cannot be read: denied")])
def test_a_program_that_cannot_be_had_just_now_is_tried_again(tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    source = replace_in(copy_of("producer_consumer", tmp_path / "dump"), "dyn_topo.txt", "\n0,1,", ",99\n0,1,")
    with monkeypatch.context() as patch:
        patch.setattr("auditor.io.jsonfile.decode", fail)
        assert "program.json" in scan(source, tmp_path / "store", workers=1).traces["reason"].item()
    again = scan(source, tmp_path / "store", workers=1)
    assert again.traces["reason"].item() is None
    assert again.violations["rule", "source"].rows() == check(source).violations["rule", "source"].rows()


@pytest.mark.parametrize("lines", [1, 20, 40, 60])
def test_a_cut_overview(tmp_path, lines):
    edit(copy_of("producer_consumer", tmp_path), "mem_overview.txt", lambda whole: whole[:lines])
    assert verdict(tmp_path) == ("incomplete", "mem_overview.txt is cut short")


@pytest.mark.parametrize("end", [b"\r", b"\r\n"])
def test_an_overview_with_other_line_ends_is_whole_unless_it_is_cut(tmp_path, end):
    path = path_of(copy_of("producer_consumer", tmp_path), "mem_overview.txt")
    text = path.read_bytes().replace(b"\n", end)
    path.write_bytes(text)
    assert verdict(tmp_path) == ("clean", None)
    path.write_bytes(text[: len(text) // 2])
    assert verdict(tmp_path) == ("incomplete", "mem_overview.txt is cut short")


@pytest.mark.parametrize("name", ["static_topo.csv", "slot_mapping.csv"])
@pytest.mark.parametrize("lost", [1, 2])
def test_a_compiled_table_that_lost_its_last_lines(tmp_path, name, lost):
    edit(copy_of("producer_consumer", tmp_path), name, lambda whole: whole[:-lost])
    state, reason = verdict(tmp_path)
    assert state == "incomplete"
    assert reason.startswith(f"{name} stops before")


def test_a_slot_log_cut_inside_the_first_iteration(tmp_path):
    dump = Builder()
    for row in range(0, 64, 16):
        for column in (0, 32):
            dump.task(write(OUT, (row, column), (16, 32), cells=()), root=0, joins=bool(column))
    folder = replace_in(dump.save(tmp_path), "slot_cell_table.csv", "partial", "fullcover")
    assert verdict(edit(folder, "dyn_slot_access.csv", lambda whole: whole[:2]), **FRAGMENT)[0] == "incomplete"


def test_a_compiled_kernel_without_any_dump_gets_a_row(tmp_path):
    for name in (
        "output_20270102_120000_1_bare",
        "output_20270102_120000_2_graphs",
        "output_20270102_120000_3_superkernel",
        "other",
    ):
        (tmp_path / name).mkdir()
        shutil.copy(EXAMPLES / "war_buffer" / "program.json", tmp_path / name)
    copy_of("gather_chain", tmp_path / "output_20270102_120000_2_graphs")
    copy_of("superkernel_relayed_event", tmp_path / "output_20270102_120000_3_superkernel" / "sk_meta")
    (tmp_path / "output_20270102_120000_4_empty").mkdir()
    (trace,) = check(tmp_path).traces.filter(kind="runtime").to_dicts()
    assert (trace["name"], trace["verdict"]) == ("output_20270102_120000_1_bare", "incomplete")
    assert "program.json and no dump" in trace["reason"]


def test_select_and_ignore_take_kinds_and_the_memory_rules():
    runtime = [rule.name for rule in KINDS["runtime"].rules]
    assert load_settings(select="runtime").rules == load_settings(ignore="graph,superkernel,program").rules == runtime
    assert load_settings(select="runtime", ignore="memory").rules == [
        *("static-integrity", "stitch-legality", "cell-write-conflict"),
        *("dependency-cycle", "dangling-successor", "wrap-deadlock"),
    ]
    with pytest.raises(AuditorError, match="did you mean 'memory'"):
        load_settings(ignore="memroy")


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 80, "sort_keys": True}])
def test_a_program_in_any_layout_shows_a_root_that_the_compiled_table_lost(samples, tmp_path, layout):
    folder = unpack(samples / "kernels/mistakes", "output_loop_skipped", tmp_path)
    edit(folder, "static_topo.csv", lambda lines: [line for line in lines if line[0] != lines[-1][0]])
    program = json.loads((folder / "program.json").read_text())
    (folder / "program.json").write_text(json.dumps({"functions": program["functions"][::-1]}, **layout))
    assert verdict(folder, select="lost-result") == ("incomplete", "static_topo.csv stops before the last op")
