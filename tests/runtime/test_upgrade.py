"""The ledger follows fingerprints that have changed, and reports over time show one cause for one mistake."""

import shutil

import fsspec
import pytest

import auditor
from tests.runtime.helpers import unpack
from tests.support import REPOSITORY
from tests.triage.helpers import cli, output

KERNELS = {"lines_war_oldfront": "war", "oldfront_add_one": "add_one", "oldfront_exponent": "exponent"}


@pytest.fixture
def memory():
    files = fsspec.filesystem("memory")
    yield files
    files.rm("/nightly", recursive=True)


@pytest.mark.parametrize("day", [1, 2], ids=["the same dumps", "the next night"])
def test_faults_of_the_older_front_end_keep_their_age_and_suppression(samples, tmp_path, memory, day):
    """The release that wrote the store called all three kernels `TENSOR_loop`, and gave two of them one fingerprint."""
    store = shutil.copytree(REPOSITORY / "tests/fixtures/store-older-front-end", tmp_path / "store")
    before = auditor.history(store).filter(severity="error").sort("case")
    assert (set(before["kernel"]), before["fingerprint"].n_unique()) == ({"TENSOR_loop"}, 2)
    for case in KERNELS:
        memory.put(f"{unpack(samples / 'whole', case, tmp_path)}/", f"/nightly/{case}/{output(day)}/", recursive=True)

    accepted = [{"fingerprint": before["fingerprint"][0], "reason": "Known."}]
    results = auditor.scan(
        "memory:///nightly", store, labels={"branch": "main"}, ignore="program", suppress=accepted, fail_on="new"
    )
    after = auditor.history(store).filter(severity="error").sort("case")
    assert after["case", "kernel"].rows() == list(KERNELS.items())
    assert after["state"].to_list() == ["suppressed", "open", "open"]
    assert after["first_seen"].equals(before["first_seen"])
    assert len(set(after["fingerprint"]) - set(before["fingerprint"])) == 3
    # A fault is new until a later build has come.
    assert (results.exit_code, results.faults["is_new"].any()) == (int(day == 1), day == 1)


def test_diff_the_gate_and_markdown_show_an_overrun_once(samples, tmp_path):
    case = samples / "kernels/mistakes/overflow_into_neighbour"
    gate = cli("scan", case, "--out", tmp_path, "--ignore", "program", "--fail-on", "new").stdout
    for text in (gate, cli("diff", tmp_path).stdout):
        assert "NEW: 1 cause" in text
        assert text.count("Also shows as: ") == 2
    markdown = cli("report", tmp_path, "--format", "markdown").stdout
    assert ("out-of-bounds" in markdown, "-race" in markdown) == (True, False)
