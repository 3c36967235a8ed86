"""The labelled samples. All labels are model-labelled."""

import json
import tarfile

import polars as pl
import pytest
import zstandard

from tests.runtime import oracle
from tests.runtime.helpers import check, copy_of, scan, strip_to_cells

pytestmark = pytest.mark.xdist_group("runtime-samples")

_CASE = pl.col("name").str.replace(r"[^/]+\.tar\.zst!/", "")


@pytest.fixture(scope="module")
def labels(samples):
    return {
        f"{group}/{name}": label
        for group in ("real", "constructed")
        for name, label in json.loads((samples / "runtime" / group / "EXPECTED.json").read_text()).items()
    }


@pytest.fixture(scope="module")
def results(samples, tmp_path_factory):
    results = scan(samples / "runtime", tmp_path_factory.mktemp("store"))
    return results.traces.with_columns(_CASE), results.violations.with_columns(_CASE)


@pytest.fixture(scope="module")
def unpacked(samples, tmp_path_factory):
    """Writable copies of all but the largest."""
    folder = copy_of(samples / "runtime", tmp_path_factory.mktemp("unpacked"))
    for archive in folder.rglob("*.tar.zst"):
        if archive.stat().st_size < 2_000_000:
            with zstandard.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                tar.extractall(archive.parent, filter="data")
        archive.unlink()
    return folder


def test_every_trace_has_exactly_its_labelled_verdict_and_rules(labels, results):
    traces, violations = results
    actual = {}
    for name, verdict in traces["name", "verdict"].rows():
        own = violations.filter(name=name)
        actual[name] = verdict, *(set(own.filter(severity=severity)["rule"]) for severity in ("error", "warning"))
    assert actual == {name: (one["verdict"], set(one["errors"]), set(one["warnings"])) for name, one in labels.items()}


def test_only_damaged_traces_have_anything_unchecked(labels, results):
    unchecked = set(results[0].drop_nulls("reason")["name"])
    assert unchecked == {name for name, label in labels.items() if label["verdict"] == "incomplete"}


def test_tasks_and_bytes_are_counted_as_labelled(labels, results):
    counts = {name: (tasks, size) for name, tasks, size in results[0]["name", "tasks", "bytes"].rows()}
    real = {name: (label["tasks"], label["bytes"]) for name, label in labels.items() if "tasks" in label}
    assert {name: counts[name] for name in real} == real


def test_constructed_faults_have_their_labelled_witnesses(labels, results):
    for name, label in labels.items():
        if "witnesses" in label:
            rows = (
                results[1].filter(name=name).filter(pl.col("rule") != "unwritten-read")["rule", "seq", "tasks"].rows()
            )
            assert sorted(rows) == sorted((one["rule"], one["seq"], one["tasks"]) for one in label["witnesses"]), name


def test_every_witness_of_a_race_is_a_true_one(results, unpacked):
    races = results[1].filter(pl.col("rule").str.ends_with("-race"), ~pl.col("name").str.contains("xlarge"))
    assert races["name"].n_unique() > 10
    for (name,), own in races.group_by("name"):
        dump = oracle.Dump(unpacked / name)
        for rule, severity, seq, (first, second) in own["rule", "severity", "seq", "tasks"].rows():
            assert dump.confirms(rule, severity, (seq, first), (seq, second)), (name, rule, first, second)


def test_one_kernel_line_is_one_cause(results):
    own = results[1].filter(name="real/up_gdr_parallel_xlarge")
    assert (own["fingerprint"].n_unique(), own["source"].n_unique(), own["occurrences"].sum()) == (1, 1, 61_440)
    assert set(results[1].filter(name="real/up_gdr_medium")["source"]) == {
        "models/qwen3_next/gated_delta_rule_impl.py:497"
    }


def test_by_cells_alone_the_conflicts_are_upstreams(labels, unpacked, tmp_path):
    results = check(strip_to_cells(copy_of(unpacked, tmp_path)), select="cell-write-conflict")
    conflicts = results.violations.explode("cells").with_columns(pair=pl.format("{}:{}", "slot", "cells"))
    assert conflicts["message"].str.contains("only cells were compared").all()
    assert set(conflicts["severity"]) == {"warning"}
    # Upstream's cells are labelled for the real dumps only.
    whole = [
        name for name in results.traces["name"] if name.startswith("real/") and labels[name]["verdict"] != "incomplete"
    ]
    expected = {name: set(labels[name]["upstream"]["dep"].get("slot_cells", ())) for name in whole}
    assert {name: set(conflicts.filter(name=name)["pair"]) for name in whole} == expected
    assert sum(map(bool, expected.values())) == 4
