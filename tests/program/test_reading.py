"""What is not understood is unchecked, and a program as editors save it is the same program."""

import codecs
import gzip
import json
import shutil

import pytest

import auditor
from auditor.io import jsonfile
from tests.program.builder import audit, exp_kernel, save
from tests.program.test_rules import two_stores
from tests.support import EXAMPLES, run_cli

SCATTER = EXAMPLES / "scatter_overwrites_input"


def without(key, value):
    if isinstance(value, dict):
        return {name: without(key, own) for name, own in value.items() if name != key}
    return [without(key, own) for own in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    "key",
    [
        *("graphtype", "rawname", "parent_funcmagic", "hash", "operations", "tensors", "rawtensors", "opcode"),
        *("ioperands", "ooperands", "attr", "calleehash", "sync_queue", "pipe_id", "trig_pipe", "event_id", "magic"),
        *(
            "rawtensor",
            "mem_type",
            "asis",
            "mem_id",
            "mem_range",
            "offset",
            "shape",
            "rawmagic",
            "rawshape",
            "datatype",
        ),
    ],
)
def test_a_program_without_a_needed_key_is_incomplete(tmp_path, key):
    results = audit(without(key, two_stores((0, 32), (32, 32)).document()), tmp_path)
    assert (results.traces["verdict"].to_list(), len(results.violations)) == (["incomplete"], 0)


@pytest.mark.parametrize(("operations", "verdict"), [([], "clean"), ([{"opcode": "EXP"}], "incomplete")])
def test_only_an_empty_kernel_needs_no_leaf(tmp_path, operations, verdict):
    program = {"functions": [{"graphtype": 2, "operations": []}, {"graphtype": 0, "operations": operations}]}
    assert audit(program, tmp_path).traces["verdict"].to_list() == [verdict]


@pytest.mark.parametrize(("opcode", "verdict"), [("VIEW", "clean"), ("EXP", "incomplete")])
def test_only_a_tensor_that_an_op_touches_needs_an_address(tmp_path, opcode, verdict):
    kernel = exp_kernel()
    kernel.op(opcode, [kernel.buffer(0, size=0)], [kernel.buffer(0, size=0)])
    assert audit(kernel, tmp_path).traces["verdict"].to_list() == [verdict]


def test_a_program_that_lost_its_leaves_and_its_ops_is_no_empty_kernel(tmp_path):
    program = without("operations", exp_kernel(skip="load").document())
    del program["functions"][-1]
    assert audit(program, tmp_path).traces["verdict"].to_list() == ["incomplete"]


def test_an_unknown_opcode_leaves_only_its_own_task_unchecked(tmp_path):
    program, other = exp_kernel(skip="load").document(), exp_kernel(skip="store")
    other.op("SCATTER_SOMEHOW")
    program["functions"].append(other.document()["functions"][-1] | {"hash": "7", "rawname": "kernel_leaf1"})
    results = audit(program, tmp_path)
    assert results.violations["source"].to_list() == ["src/kernel.py:6"]
    assert "kernel_leaf1 has the unknown opcode 'SCATTER_SOMEHOW'" in results.traces["reason"][0]
    assert results.traces["rules_run"][0].to_list() == []


@pytest.mark.parametrize(
    ("damage", "verdict", "words"),
    [
        (lambda text: text[:-200], "incomplete", "cut short"),
        (lambda text: "", "incomplete", "cut short"),
        (lambda text: text.replace('"opcode":', "opcode:", 1), "unreadable", "program.json line 1"),
        (lambda text: text.replace("[0, 4096]", '"all"', 1), "unreadable", "mem_range"),
        (lambda text: text.replace("[0, 4096]", f"[0, {1 << 63}]", 1), "unreadable", "64 bits"),
        (lambda text: '{"name": "some other tool"}', "unreadable", "functions"),
    ],
)
def test_damage_is_no_fault_of_the_kernel_and_spares_the_other_programs(tmp_path, damage, verdict, words):
    save(exp_kernel(skip="load"), tmp_path / "racy")
    file = save(exp_kernel(), tmp_path / "damaged") / "program.json"
    file.write_text(damage(file.read_text()))
    rows = auditor.check(tmp_path).traces.sort("name")
    assert rows["verdict"].to_list() == [verdict, "violations"]
    assert words in rows["reason"][0]


@pytest.mark.parametrize(
    ("name", "resave"),
    [
        ("program.json", lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n")),
        ("Program.JSON", lambda data: json.dumps(json.loads(data), separators=(",", ":")).encode()),
        ("program.json.gz", gzip.compress),
    ],
)
def test_a_resaved_program_gives_the_same_finding(tmp_path, name, resave):
    (tmp_path / name).write_bytes(resave((SCATTER / "program.json").read_bytes()))
    columns = "rule", "fingerprint", "message"
    assert auditor.check(tmp_path).violations[columns].rows() == auditor.check(SCATTER).violations[columns].rows() != []


def test_a_dump_and_its_program_are_two_traces_from_one_decoding(monkeypatch):
    decoded, decode = [], jsonfile.decode
    monkeypatch.setattr(jsonfile, "decode", lambda *arguments: decoded.append(arguments[1]) or decode(*arguments))
    traces = auditor.check(EXAMPLES / "war_buffer", workers=1).traces
    assert traces["kind", "verdict"].rows() == [("program", "clean"), ("runtime", "violations")]
    assert traces["case", "kernel"].n_unique() == 1
    assert decoded == ["program.json"]


def test_a_real_dump_without_its_sets_and_with_all_buffers_at_zero_fails(tmp_path):
    dump = shutil.copytree(EXAMPLES / "producer_consumer", tmp_path / "dump")
    assert auditor.check(dump).exit_code == 0
    program = json.loads((dump / "program.json").read_text())
    for leaf in (function for function in program["functions"] if function["graphtype"] == 3):
        leaf["operations"] = [op for op in leaf["operations"] if op["opcode"] != "SYNC_SRC"]
        for tensor in leaf["tensors"]:
            tensor["mem_range"] = [0, tensor["mem_range"][1] - tensor["mem_range"][0]]
    errors = auditor.check(save(program, dump)).violations.filter(severity="error")
    assert {"flag-unmatched", "pipe-race"} <= set(errors["rule"])


def test_a_folder_of_pyptos_with_only_a_program_still_lacks_its_runtime_dump(tmp_path):
    folder = save(exp_kernel(), tmp_path / "output_20270101_120000_000001_7_host")
    for source in (tmp_path, folder):
        assert auditor.check(source).traces["kind", "verdict"].rows() == [
            ("program", "clean"),
            ("runtime", "incomplete"),
        ]
        assert auditor.check(source, select=["program"]).exit_code == 0


def test_the_scatter_example_is_told_and_drawn(tmp_path):
    shutil.copytree(SCATTER, tmp_path / "examples" / SCATTER.name)
    checked = run_cli("check", "examples", "--html", "page.html", cwd=tmp_path)
    assert checked.returncode == 1
    for words in ("buffer-overlap in change_by_scatter", "cleared = pypto.scatter(v, 1, index, 0.0)", "v * 1.0"):
        assert words in checked.stdout
    assert "Who holds which bytes of UB" in (tmp_path / "page.html").read_text()
    [fingerprint] = auditor.check(SCATTER).violations["fingerprint"]
    explained = run_cli("explain", "examples", fingerprint, cwd=tmp_path).stdout
    for words in ("S     MTE2  V     MTE3", "! X", "Who holds bytes [0:2048] of UB", "still needed"):
        assert words in explained
