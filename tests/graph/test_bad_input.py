import codecs

import pytest

import auditor
from tests.graph.builder import AFTER_DUPLICATION, Builder


def reason_for(path, corpus):
    """Beside a good trace, which must still get its verdict."""
    Builder().write(corpus / "good", AFTER_DUPLICATION)
    found = dict(auditor.check(corpus).traces["verdict", "reason"].rows())
    assert found.keys() == {"clean", "unreadable"}
    assert found["unreadable"].startswith(path.name)
    return found["unreadable"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda graph: graph.op("ADD", [777]), "(ADD) reads tensor 777, which is not in `tensors`"),
        (lambda graph: graph.op("ADD", [], [777]), "(ADD) writes tensor 777"),
        (lambda graph: graph.incasts.append(777), "`incasts` lists tensor 777"),
        (lambda graph: graph.outcasts.append(777), "`outcasts` lists tensor 777"),
        (lambda graph: graph.tensor(raw=777), "raw tensor 777, which is not in `rawtensors`"),
        (lambda graph: graph.op("VIEW", []), "(VIEW) has no input"),
        (lambda graph: graph.op("CONTRACT", [graph.x], []), "(CONTRACT) has no output"),
        (lambda graph: graph.ops.append(graph.ops[0] | {"opcode": "EXP"}), "`operations` has 2 entries with the magic"),
        (lambda graph: graph.tensors.append(graph.tensors[0] | {"shape": [1]}), "`tensors` has 2 entries"),
        (lambda graph: graph.tensor([1] * 9), "past the limit of 8 axes"),
        (lambda graph: graph.op("ADD", ["x"]), "$.functions[0].operations[1].ioperands[0]"),
        (lambda graph: graph.op("ADD", [2**63]), "$.functions[0].operations[1].ioperands[0]"),
        (lambda graph: graph.ops[0].pop("opcode"), "missing required field `opcode`"),
    ],
)
def test_a_malformed_graph_is_unreadable_with_its_cause(tmp_path, spoil, cause):
    graph = Builder()
    spoil(graph)
    assert cause in reason_for(graph.write(tmp_path, AFTER_DUPLICATION), tmp_path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[: len(data) // 2], "is cut short at line"),
        (lambda data: b"", "is cut short at line 1"),
        (lambda data: data.replace(b'"version":', b'"version";'), "line 2"),
        (lambda data: b"null", "Expected `object`"),
        (lambda data: b"{}", "`functions`"),
        (lambda data: b'{"functions": []}', "has 0 entries"),
        (lambda data: b'{"x": ' + b"[" * 100_000, "nested past the limit"),
    ],
)
def test_a_damaged_file_is_unreadable_with_its_place(tmp_path, spoil, cause):
    path = Builder().write(tmp_path, AFTER_DUPLICATION)
    path.write_bytes(spoil(path.read_bytes()))
    assert cause in reason_for(path, tmp_path)


def test_bom_crlf_unknown_keys_and_a_repeated_tensor_change_nothing(tmp_path):
    graph = Builder()
    graph.shared(line=3)
    plain = auditor.check(graph.write(tmp_path, AFTER_DUPLICATION)).violations
    graph.ops[0]["mixSubgraphCore"] = {"new": [1]}
    graph.tensors.append(graph.tensors[0])
    path = graph.write(tmp_path, AFTER_DUPLICATION)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert len(plain) == 1
    assert auditor.check(path).violations.equals(plain)


def test_a_file_name_that_is_not_utf8_can_be_blamed(tmp_path):
    graph = Builder("f\udcff_5")
    graph.keys = {"func_magicname": None}
    graph.shared()
    graph.write(tmp_path, "After_008_SplitLargeFanoutTensor", AFTER_DUPLICATION)
    assert auditor.check(tmp_path).violations["rule", "function"].rows() == [("view-fanout", "f\\udcff_5")]
