"""Delete one edge from a correct real dump: a race must be reported exactly when brute force finds one."""

import os
import random

import pytest

from tests.runtime import oracle
from tests.runtime.helpers import check, copy_of, edit, unpack

MUTANTS_PER_DUMP = int(os.environ.get("AUDITOR_MUTANTS", 20))
CORRECT = [
    *("accumulate_chain", "atomic_add", "dynamic_tail", "full_cover", "matmul_chain", "multi_sequence", "named_slots"),
    *("ordered_waw", "overlap_ordered_by_runtime", "parallel_loop", "producer_consumer", "slot_realloc", "stencil"),
    *("unaligned_writes", "unroll_list", "value_dependent", "war_two_writers", "workspace_reuse", "up_cellmatch"),
    *("up_flash_attention_950", "up_glm_attention_pre", "up_glm_ffn_shared_expert", "up_glm_select_experts"),
    *("up_layernorm_medium", "up_page_attention"),
]


# Convolutions, indexed and packed copies, stores behind a reshape, tokens and shared memory.
KERNELS = [
    *("bmm_dynamic_batch", "bmm_dynamic_batch_split_k", "conv_two_batches", "conv_unrolled", "index_add_loop"),
    *("index_put_loop", "index_select", "permute", "split_k", "transpose_far", "two_loops_store"),
    *("up_conv__conv1d_fp16_basic_with_bias", "up_multi_comm_groups__allreduce_cascading"),
    *("up_reshape_copy_out__attention_residuals_pypto", "up_vector_tensor__scatterupdate_tensor_onboard"),
]


def edges_of(dump):
    """A static edge is (root, op, op), and a stitch is (task, task)."""
    edges = set()
    for task, row in dump.rows.items():
        for index, successor in enumerate(dump.successors[task]):
            edges.add((row[2], task[1] & 0xFFFF, successor[1] & 0xFFFF) if index < int(row[10]) else (task, successor))
    return sorted(edges, key=repr)


def delete(dump, edge, folder):
    rows = {task: list(row) for task, row in dump.rows.items()}
    if len(edge) == 3:
        for (_, task), row in rows.items():
            if (row[2], task & 0xFFFF) == edge[:2]:
                row.pop(row.index(str(task & ~0xFFFF | edge[2]), 11))
                row[10] = str(int(row[10]) - 1)

        def without_op(line):
            row = line.split(",")
            is_source = (row[0], row[3]) == (edge[0], str(edge[1]))
            return ",".join(row[:6] + [op for op in row[6:] if not (is_source and op == str(edge[2]))])

        edit(folder, "static_topo.csv", lambda lines: map(without_op, lines))
    else:
        (seq, producer), (_, consumer) = edge
        row = rows[seq, producer]
        row.pop(row.index(str(consumer), 11))
        earlier = sum(len(one) - 11 - int(one[10]) for task, one in dump.rows.items() if task[0] < seq)

        def without_row(lines):
            wanted = [row[2], str(producer & 0xFFFF), str(consumer)]
            at = next(
                at for at in range(1 + earlier, len(lines)) if [lines[at].split(",")[n] for n in (2, 4, 9)] == wanted
            )
            return lines[:at] + lines[at + 1 :]

        edit(folder, "dyn_stitch_edges.csv", without_row)
    edit(folder, "dyn_topo.txt", lambda lines: [lines[0], *(",".join(row) for row in rows.values())])
    return {task: [(task[0], int(one)) for one in row[11:]] for task, row in rows.items()}


@pytest.mark.parametrize(("group", "names", "least"), [("runtime/real", CORRECT, 50), ("kernels/correct", KERNELS, 25)])
def test_a_lost_edge_is_reported_exactly_when_it_causes_a_race(samples, tmp_path, group, names, least):
    expected = {}
    for name in names:
        original = unpack(samples / group, name, tmp_path / "originals")
        dump = oracle.Dump(original)
        conflicts, edges = dump.conflicts(), edges_of(dump)
        for number, edge in enumerate(random.Random(name).sample(edges, min(len(edges), MUTANTS_PER_DUMP))):
            reach = oracle.descendants(delete(dump, edge, copy_of(original, tmp_path / "mutants" / f"{name}-{number}")))
            expected[f"{name}-{number}"] = dump.unordered(conflicts, reach)

    results = check(tmp_path / "mutants")
    assert results.traces["reason"].count() == 0
    reported = {name: set() for name in expected}
    for name, rule, severity, seq, tasks in results.violations["name", "rule", "severity", "seq", "tasks"].rows():
        if rule.endswith("-race"):
            reported[name].add((rule, severity, *((seq, task) for task in tasks)))
    for name, verdict in results.traces["name", "verdict"].rows():
        assert reported[name] <= expected[name], name
        assert {pair[:2] for pair in reported[name]} == {pair[:2] for pair in expected[name]}, name
        assert verdict == ("violations" if any(pair[1] == "error" for pair in expected[name]) else "clean"), name
    harmful = sum(map(bool, expected.values()))
    print(f"{harmful} harmful and {len(expected) - harmful} harmless mutants")
    assert min(harmful, len(expected) - harmful) >= least
