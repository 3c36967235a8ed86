"""Kernel lines and fingerprints."""

import auditor
from tests.graph.builder import AFTER_COPIES, AFTER_DUPLICATION, Builder


def place(graph, step=AFTER_DUPLICATION):
    [finding] = graph.findings(step)
    if finding.source:
        assert f"{'near' if finding.evidence.document()['near'] else 'at'} {finding.source}:" in finding.message
    return finding.source, finding.evidence.document()["near"]


def test_an_ops_own_line_is_exact():
    graph = Builder()
    graph.shared(line=7)
    assert place(graph) == ("kernels/k.py:7", False)


def test_a_labels_line_is_near():
    graph = Builder()
    graph.shared(semantic_label={"label": "l", "filename": "k.py", "lineno": 3})
    assert place(graph) == ("k.py:3", True)


def test_the_functions_line_is_the_last_resort_unless_it_is_the_parsers():
    graph = Builder()
    graph.shared()
    assert place(graph) == (None, False)
    graph.keys = {"file": "site-packages/pypto/frontend/parser/parser.py", "line": 871}
    assert place(graph) == (None, False)
    graph.keys = {"file": "k.py", "line": 2}
    assert place(graph) == ("k.py:2", True)


def test_the_nearest_line_is_borrowed_and_a_producers_wins_a_tie():
    graph = Builder()
    far, near, source, destination = (graph.tensor() for _ in range(4))
    graph.op("EXP", [graph.x], [far], line=1)
    graph.op("EXP", [far], [near], line=9)
    graph.op("COPY", [near], [source])
    graph.op("ASSEMBLE", [source], [destination])
    assert place(graph, AFTER_COPIES) == ("kernels/k.py:9", True)
    graph.op("COPY", [destination], [copy := graph.tensor()])
    graph.op("EXP", [copy], line=5)
    assert place(graph, AFTER_COPIES) == ("kernels/k.py:9", True)
    graph.op("EXP", [destination], line=12)
    assert place(graph, AFTER_COPIES) == ("kernels/k.py:12", True)


def test_a_fingerprint_survives_another_night_build_and_an_edit_above(tmp_path):
    nights = [
        ("TENSOR_main_loop_1_Unroll1_PATH0_hiddenfunc0_5", 1, 10, "/ci/1/k.py", AFTER_DUPLICATION),
        ("TENSOR_main_loop_7_Unroll1_PATH0_hiddenfunc2_31", 500, 25, "/ci/2/k.py", "After_010_DuplicateOp"),
    ]
    for name, magic, line, file, step in nights:
        graph = Builder(name, magic)
        graph.op("EXP", [graph.x], line=line, file=file)
        graph.shared(line=line + 2, file=file, symbol=f"INCAST_LOCAL_BUF{magic}")
        graph.write(tmp_path / f"output_{magic}", step)
    first, second = auditor.check(tmp_path).violations["fingerprint", "kernel", "launch", "seq"].rows()
    assert first == second
    assert first[1:] == ("TENSOR_main_loop", None, None)


def test_every_fault_is_a_row_and_only_tiles_of_one_statement_share_a_fingerprint(tmp_path):
    graph = Builder()
    tiles = [graph.shared(line=3), graph.shared(line=3)]
    graph.shared(line=4)
    graph.shared(line=3, file="other.py")
    graph.shared(line=3, readers=["EXP", "ABS"])
    graph.incasts += [graph.tensor(symbol="w1"), graph.tensor(symbol="w2"), graph.tensor(), graph.tensor()]
    found = auditor.check(graph.write(tmp_path, AFTER_DUPLICATION)).violations
    assert (len(found), found["fingerprint"].n_unique()) == (9, 8)
    assert found.filter(found["fingerprint"].is_duplicated())["tasks"].list.first().to_list() == tiles
