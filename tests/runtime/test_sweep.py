"""Each file of a sample is removed, emptied and cut at its lines. That makes no error, and lets no race pass."""

import json
import os

import pytest

from auditor.core.kind import Trace
from auditor.io.files import HeldFile
from auditor.kinds.registry import KINDS
from tests.runtime.helpers import unpack

# With AUDITOR_FULL_SWEEP=1, every sample of up to this size is cut at every line of its tables.
IS_FULL = bool(os.environ.get("AUDITOR_FULL_SWEEP"))
MOST_BYTES = 40_000
CUTS_PER_FILE = 1000 if IS_FULL else 12
CHOSEN = {
    "runtime/real": [
        "atomic_add",
        "unaligned_writes",
        "value_dependent",
        "workspace_reuse",
        "war_buffer",
        "race_output_only",
    ],
    "kernels/correct": ["bmm_dynamic_batch_split_k", "conv_two_batches", "index_add_loop", "split_k"],
    "kernels/mistakes": ["output_loop_skipped", "conv_same_place", "bmm_overlap", "overflow_into_neighbour"],
    "kernels/bugs": ["7bb04197c_bug", "7bb04197c_fixed", "live_conv_lost_edge"],
    "runtime/constructed": ["raw_lost", "stitch_wrong_slot", "dangling_successor"],
    "reports": ["oob_write"],
}


def damaged(files):
    """(file, lines kept or None, all files)"""
    for name, data in files.items():
        yield name, None, {other: files[other] for other in files if other != name}
        ends = [0, *(at + 1 for at, byte in enumerate(data[:-1]) if byte == 10)]
        step = -(-len(ends) // (3 if name == "program.json" else CUTS_PER_FILE))
        for lines in {*range(0, len(ends), step), *range(len(ends))[-2:]}:
            yield name, lines, files | {name: data[: ends[lines]]}


def audit(variants):
    traces = []
    for files in variants:
        held = {name: HeldFile(len(data), 0, data) for name, data in files.items()}
        extras = {"program.json": held.pop("program.json")} if "program.json" in held else {}
        traces.append(Trace("runtime", "", held, extras))
    kind = KINDS["runtime"]
    return kind.audit(traces, [rule.name for rule in kind.rules])


@pytest.mark.parametrize("group", CHOSEN)
def test_one_file_removed_emptied_or_cut(samples, tmp_path, group):
    labels, wrong = json.loads((samples / group / "EXPECTED.json").read_text()), []
    for case in [name for name in labels if "/" not in name] if IS_FULL else CHOSEN[group]:
        paths = [
            path for path in unpack(samples / group, case, tmp_path).rglob("*") if KINDS["runtime"].wants(path.name)
        ]
        files = {path.name: path.read_bytes() for path in paths}
        if (
            "static_topo.csv" not in files
            or sum(len(files[name]) for name in files if name != "program.json") > MOST_BYTES
        ):
            continue
        variants = list(damaged(files))
        whole = {(finding.rule, finding.severity) for finding in audit([files])[0].findings}
        for (name, lines, _), outcome in zip(variants, audit(own for *_, own in variants), strict=True):
            found = {(finding.rule, finding.severity) for finding in outcome.findings}
            is_failed = outcome.gaps or outcome.failure or any(severity == "error" for _, severity in found)
            # Without these a dump is like one that never had them, and gets warnings.
            is_older = lines is None and (name == "program.json" or [name] == [one for one in files if "mem_" in one])
            caused = {one for one in found - whole if one[1] == "error" or not is_older}
            # The format cannot reveal the loss of a last stitch that no task lists.
            must_fail = set(labels[case]["errors"]) - ({"stitch-legality"} if "stitch" in name else set())
            if caused or (must_fail and not is_failed):
                wrong.append((case, name, lines, caused))
    assert not wrong, "\n".join(map(str, wrong))
