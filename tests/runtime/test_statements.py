"""Two statements have two fingerprints, and the copies of one statement have one."""

import json

import pytest

from tests.runtime.builder import IN, OUT, Builder, write
from tests.runtime.helpers import check, replace_in
from tests.triage.helpers import cli

FILE = "kernels/demo.py"


def saved(folder, stores, row):
    """Each store is (loop's line, own line, buffer). Their roots differ in name only by branch path."""
    dump = Builder()
    for _, line, buffer in stores:
        dump.task(write(buffer, (row, 0), (16, 64)), line=line)
    dump.save(folder)
    functions = json.loads((folder / "program.json").read_text())["functions"]
    for root, (loop, line, buffer) in enumerate(stores):
        name = f"demo_loop_idx_i_Unroll1_PATH{root}"
        replace_in(folder, "static_topo.csv", f"demo_loop_idx_{11 + root}_Unroll1_PATH0", name)
        call = {"opcode": "CALL", "opmagic": 10000, "subgraphid": 0, "ooperands": [7]}
        store = {"opcode": "COPY_OUT", "subgraphid": 0, "ooperands": [7], "file": FILE, "line": line}
        graph = {"file": FILE, "line": loop, "outcasts": [[7, [buffer.slot]]], "operations": [store]}
        functions += [
            {"hash": str(2**64 - 1 - root), "graphtype": 2, "funcmagic": 50 + root, "rawname": name}
            | {"operations": [call]},
            {"hash": str(root + 1), "graphtype": 1, "root_func_magic": 50 + root} | graph,
        ]
    (folder / "program.json").write_text(json.dumps({"functions": functions}))
    return folder


def fingerprints(folder, stores):
    return dict(check(saved(folder, stores, row=60), select="out-of-bounds").violations["source", "fingerprint"].rows())


@pytest.mark.parametrize(
    ("stores", "lines"),
    [
        ([(10, 11, OUT), (10, 13, OUT)], [11, 13]),  # the branches of an `if`
        ([(10, 11, OUT), (12, 13, OUT), (14, 15, OUT)], [11, 13, 15]),  # loops with one `idx_name`
        ([(10, 11, OUT), (10, 11, OUT)], [11]),
    ],
)
def test_no_statement_hides_another(tmp_path, stores, lines):
    found = fingerprints(tmp_path, stores)
    assert (sorted(found), len(set(found.values()))) == ([f"{FILE}:{line}" for line in lines], len(lines))


def test_a_statement_keeps_its_fingerprint_unless_an_earlier_one_would_share_it(tmp_path):
    (alone,) = fingerprints(tmp_path / "alone", [(10, 11, OUT)]).values()
    assert fingerprints(tmp_path / "first", [(10, 11, OUT), (10, 13, OUT)])[f"{FILE}:11"] == alone
    assert fingerprints(tmp_path / "second", [(10, 11, IN), (10, 13, OUT)])[f"{FILE}:13"] == alone


def test_a_mere_copy_is_near_the_line_of_its_loop(tmp_path):
    assert list(fingerprints(tmp_path, [(10, None, OUT)])) == [f"{FILE}:10"]
    assert f"in demo near {FILE}:10 [" in cli("check", tmp_path, "--select", "out-of-bounds").stdout


def test_the_ops_of_a_copy_with_the_same_lines_are_not_decoded(tmp_path):
    expected, path = fingerprints(tmp_path, [(10, 11, OUT)]), tmp_path / "program.json"
    *_, root, graph = functions = json.loads(path.read_text())["functions"]
    undecodable = [graph["operations"][0] | {"ooperands": "none"}]
    functions += [
        root | {"hash": "77", "funcmagic": 60, "rawname": "demo_loop_idx_i_Unroll1_PATH0", "operations": []},
        graph | {"hash": "78", "root_func_magic": 60, "operations": undecodable},
    ]
    path.write_text(json.dumps({"functions": functions}))
    assert dict(check(tmp_path, select="out-of-bounds").violations["source", "fingerprint"].rows()) == expected


@pytest.mark.parametrize(("second_loop", "words"), [(10, "wrap the loop's body"), (12, "wrap the later loop's body")])
def test_the_remedy_says_which_of_two_loops_with_one_name(tmp_path, second_loop, words):
    folder = saved(tmp_path, [(10, 11, OUT), (second_loop, 13, OUT)], row=0)
    assert words in check(folder, select="write-write-race").violations["message"].item()
