"""The picture of a kernel: what the evidence keeps, and how `explain` tells it."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import auditor
from auditor import AuditorError
from auditor.kinds.runtime.evidence.outline import MOST_LOOPS, MOST_TENSORS
from auditor.report.dot import dot_lines
from auditor.triage.causes import with_parsed_evidence
from tests.runtime.builder import TEMP, Builder, read, write
from tests.support import EXAMPLES, REPOSITORY, SNAPSHOTS, require
from tests.triage.conftest import HOSTILE
from tests.triage.helpers import cli, kernel

WAR_BUFFER = [
    "! x --> [loop 1, kernels.py:64] --> buf",
    "! buf --> [loop 2, kernels.py:66] --> out",
    "Missing order: a later round of loop 1 does not wait for loop 2, on buf.",
]


def lines_of(*arguments):
    return [" ".join(line.split()) for line in cli("explain", *arguments).stdout.splitlines()]


def test_the_kernel_is_drawn_from_a_dump_and_from_a_store_when_the_dump_is_gone(nights):
    shutil.copytree(EXAMPLES / "war_buffer", nights.corpus)
    fingerprint = nights.scan().violations["fingerprint"][0]
    assert lines_of(nights.corpus, "--picture")[-3:] == WAR_BUFFER
    dot = lines_of(nights.corpus, "--dot")
    nights.empty()
    assert set(WAR_BUFFER) <= set(lines_of(nights.store, fingerprint))
    assert lines_of(nights.store, fingerprint, "--dot") == dot
    edges = {edge.split(" [")[0].strip(";"): "red" in edge for edge in dot if " -> " in edge}
    assert edges == {
        '"tensor 0" -> "loop 1"': False,
        '"loop 1" -> "tensor 1"': False,
        '"tensor 1" -> "loop 2"': False,
        '"loop 2" -> "tensor 2"': False,
        '"loop 2" -> "loop 1"': True,
    }


def test_a_clean_kernel_lacks_no_order():
    outline = auditor.explain(EXAMPLES / "producer_consumer", picture=True)["outline"]
    assert ([loop["at_fault"] for loop in outline["loops"]], outline["missing"]) == ([False, False], [])


def test_a_finding_keeps_only_what_is_near_its_fault(tmp_path):
    """A pipeline of 40 loops, in which the last also reads what the tenth writes, unordered."""
    dump, last = Builder(), []
    tensors = [replace(TEMP, name=f"t{at}", slot=10 + at, base=TEMP.base + (at << 20)) for at in range(40)]
    for at, tensor in enumerate(tensors[:-1]):
        last = [dump.task(*[read(tensors[at - 1])] * bool(at), write(tensor), after=last)]
    dump.task(read(tensors[9]), write(tensors[-1]))
    dump.save(tmp_path)

    [race] = auditor.check(tmp_path, select=["read-write-race"]).violations["evidence"]
    outline = json.loads(race)["outline"]
    assert (len(outline["loops"]), outline["more_loops"]) == (MOST_LOOPS, 40 - MOST_LOOPS)
    assert len(outline["tensors"]) <= MOST_TENSORS
    assert [loop["number"] for loop in outline["loops"] if loop["at_fault"]] == [10, 40]
    assert 11 in [loop["number"] for loop in outline["loops"]]
    assert outline["missing"] == [{"first": 10, "then": 40, "tensor": "t9", "same_iteration": False}]
    assert len(auditor.explain(tmp_path, picture=True)["outline"]["loops"]) == 40


def test_rows_without_an_outline_are_still_drawn():
    store = min((REPOSITORY / "tests" / "fixtures").iterdir())
    races = auditor.open_store(store).run().violations.filter(rule="read-write-race")
    assert "outline" not in races["evidence"][0]
    assert any("missing edge" in line for line in lines_of(store, races["fingerprint"][0], "--dot"))


def test_graphviz_reads_the_picture_of_every_rule_and_names_stay_text(tmp_path):
    require(shutil.which("dot"), "Graphviz's dot is not on PATH")
    kernel(tensor=HOSTILE + '""&amp;\\N\\').save(tmp_path)
    findings = with_parsed_evidence(auditor.check([SNAPSHOTS, tmp_path]).violations)
    graphs = "\n".join(line for finding in findings for line in dot_lines(finding))
    done = subprocess.run(["dot", "-Tsvg"], input=graphs, capture_output=True, text=True, check=True)
    assert (done.stdout.count("<svg"), done.stderr) == (len(findings), "")
    assert re.search(r"&lt;img src=x.*\\x1b.*&amp;amp;\\N\\</text>", done.stdout)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["war_buffer", "--dot", "--task", 0], "--dot draws"),
        (["war_buffer", "--picture", "--task", 0], "give one of these"),
        (["superkernel_relayed_event", "--picture"], "does not tell a kernel's loops"),
    ],
)
def test_what_cannot_be_drawn(arguments, complaint):
    with pytest.raises(AuditorError, match=complaint):
        cli("explain", EXAMPLES / arguments[0], *arguments[1:])
