"""Each rule on a small kernel with the fault, and on its correct twin."""

import json

import pytest

from tests.program.builder import TILE, Kernel, audit, exp_kernel, tiled_kernel


@pytest.fixture
def found(tmp_path):
    def of(kernel):
        return sorted(audit(kernel, tmp_path).violations["rule", "severity"].unique().rows())

    return of


RACE, DOUBTFUL_RACE = [("pipe-race", "error")], [("pipe-race", "warning")]


def test_a_missing_flag_is_named_with_both_ops(tmp_path, routine_mode):
    assert audit(exp_kernel(), tmp_path).exit_code == 0
    [finding] = audit(exp_kernel(skip="load"), tmp_path).violations.to_dicts()
    assert (finding["rule"], finding["kernel"], finding["source"]) == ("pipe-race", "kernel", "src/kernel.py:6")
    for words in ("COPY_IN 10000 (AIV, pipe MTE2", "src/kernel.py:5", "bytes [0:4096] of UB", "a flag from MTE2 to V"):
        assert words in finding["message"]
    assert json.loads(finding["evidence"])["at_fault"] == "PyPTO"


@pytest.mark.parametrize(("is_910", "has_barrier", "expected"), [(1, 0, RACE), (1, 1, []), (0, 0, [])])
def test_v_keeps_its_own_order_except_on_the_910(found, is_910, has_barrier, expected):
    kernel = Kernel()
    a, b = kernel.buffer(0), kernel.buffer(TILE)
    for _ in range(is_910):
        kernel.barrier("V")
    kernel.op("VEC_DUP", [], [a])
    for _ in range(has_barrier):
        kernel.barrier("V")
    kernel.op("EXP", [a], [b])
    assert found(kernel) == expected


def two_stores(first, second, between=0, **keys):
    kernel = Kernel()
    a, out, other = kernel.buffer(0), kernel.argument("out"), kernel.argument("other")
    kernel.op("VEC_DUP", [], [a])
    kernel.flag("V", "MTE3")
    kernel.store(a, out, *first, **keys)
    for number in range(between):
        kernel.store(a, other, 32 * number)
    kernel.store(a, out, *second, **keys)
    return kernel


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((0, 32), (16, 32), RACE),
        ((0, 32), (32, 32), []),
        ((0, 16), (16, 32), []),
        ((0, 32), (0, 0), []),
        (("i", 32), ("i", "n"), RACE),
        (("i", 32), ("j", 32), []),
    ],
)
def test_stores_race_where_their_windows_meet(found, first, second, expected):
    assert found(two_stores(first, second)) == expected


@pytest.mark.parametrize(("is_atomic", "expected"), [(1, []), (True, []), (0, RACE), ("false", RACE)])
def test_atomic_adds_need_no_order(found, is_atomic, expected):
    assert found(two_stores((0, 32), (0, 32), op_attr={"op_attr_atomic_add": is_atomic})) == expected


@pytest.mark.parametrize(("between", "expected"), [(31, RACE), (32, DOUBTFUL_RACE)])
def test_ops_far_apart_on_one_pipe_are_in_doubt(tmp_path, between, expected):
    violations = audit(two_stores((0, 32), (0, 32), between), tmp_path).violations
    assert violations["rule", "severity"].rows() == expected
    assert "store only what the other store leaves" in violations["message"][0]


def test_a_store_of_unknown_size_does_not_hide_two_that_meet(found):
    kernel = two_stores((0, 32), (16, "n"))
    assert found(kernel) == []
    kernel.store(1, 2, 8, 32)
    assert found(kernel) == RACE


def test_stores_that_meet_in_one_call_of_a_shared_leaf_race(found):
    program = two_stores((0, 32), (32, 32)).document()
    assert found(program) == []
    program["functions"][1]["operations"] += two_stores((0, 32), (8, 32)).document()["functions"][1]["operations"]
    assert found(program) == RACE


def wrap(target, is_signalled=True):
    kernel = Kernel()
    product, tile, result = kernel.buffer(0, "L0C"), kernel.buffer(0), kernel.buffer(TILE)
    kernel.on("AIC").op("A_MUL_B", [], [product], line=3)
    kernel.flag("M", "FIX")
    kernel.op("L0C_COPY_UB", [product], [tile], line=3, op_attr={"SUB_BLOCK_IDX": target})
    if is_signalled:
        kernel.set("FIX", "V", 16 + 2, cores=True)
        kernel.on("AIV1").wait("FIX", "V", 2, cores=True)
    kernel.on("AIV1").op("EXP", [tile], [result], line=4)
    kernel.on("AIV0").op("VEC_DUP", [], [kernel.buffer(TILE)], line=5)
    return kernel


def test_a_wrap_is_checked_across_its_cores(found, tmp_path):
    assert found(wrap(1)) == []
    assert found(wrap(0)) == [("buffer-unwritten", "error")]
    [message] = audit(wrap(1, is_signalled=False), tmp_path).violations["message"]
    assert "bytes [0:4096] of AIV1's UB" in message
    assert "a flag between FIX of AIC and V of AIV1" in message


def test_the_unsplit_leaf_of_a_wrap_is_passed_over(found):
    program = wrap(1).document()
    program["functions"].append(exp_kernel(skip="load").document()["functions"][-1] | {"hash": "7"})
    assert found(program) == []


@pytest.mark.parametrize(("extra", "words"), [(Kernel.set, "2 sets and 1 wait"), (Kernel.wait, "waits for ever")])
def test_an_unmatched_flag(tmp_path, extra, words):
    kernel = exp_kernel()
    extra(kernel, "MTE2", "V")
    [(rule, message)] = audit(kernel, tmp_path).violations["rule", "message"].rows()
    assert rule == "flag-unmatched"
    assert words in message


@pytest.mark.parametrize(("has_work_between", "severity"), [(False, "error"), (True, "warning")])
def test_a_flag_that_is_set_twice_before_its_wait(found, has_work_between, severity):
    kernel = Kernel()
    x, a, b = kernel.argument("x"), kernel.buffer(0), kernel.buffer(TILE)
    kernel.set("MTE2", "V")
    if has_work_between:
        kernel.load(x, a)
    kernel.flag("MTE2", "V")
    if has_work_between:
        kernel.op("VEC_DUP", [], [b])
    kernel.wait("MTE2", "V")
    assert found(kernel) == [("flag-reused", severity)]


@pytest.mark.parametrize(("second_pipe", "expected"), [("V", []), ("MTE3", [("flag-reused", "error")])])
def test_two_waits_for_one_flag_between_cores_must_be_ordered(found, second_pipe, expected):
    kernel = Kernel()
    for pipe in ("V", second_pipe):
        kernel.on("AIC").set("FIX", pipe, cores=True)
        kernel.on("AIV0").wait("FIX", pipe, cores=True)
    assert found(kernel) == expected


def test_a_deadlock_stops_the_other_rules_on_its_task(tmp_path):
    kernel = exp_kernel(skip="load")
    kernel.wait("MTE2", "V", 3)
    kernel.flag("V", "MTE2", 3)
    kernel.set("MTE2", "V", 3)
    results = audit(kernel, tmp_path)
    assert results.violations["rule"].to_list() == ["flag-deadlock"]
    assert "pipe-race" not in results.traces["rules_run"][0]
    assert audit(kernel, tmp_path, ignore=["flag-deadlock"]).exit_code == 3


@pytest.mark.parametrize(("low", "expected"), [(TILE - 32, [("buffer-overlap", "error")]), (TILE, [])])
def test_a_buffer_that_is_given_away_while_needed(found, low, expected):
    kernel = Kernel()
    a, b, c = kernel.buffer(0), kernel.buffer(low), kernel.buffer(4 * TILE)
    kernel.op("VEC_DUP", [], [a])
    kernel.op("VEC_DUP", [], [b])
    kernel.op("ADD", [a, b], [c])
    assert found(kernel) == expected


@pytest.mark.parametrize(("first_row", "expected"), [(8, []), (16, [("buffer-unwritten", "error")])])
def test_a_read_needs_a_write_of_its_own_piece(found, first_row, expected):
    kernel = Kernel()
    a = kernel.buffer(0)
    kernel.op("VEC_DUP", [], [kernel.piece(a, 0, 16)])
    kernel.op("EXP", [kernel.piece(a, first_row, 16)], [kernel.buffer(TILE)])
    assert found(kernel) == expected


@pytest.mark.parametrize(
    ("low", "size", "pipe", "fits"),
    [(0, TILE, "V", True), (0, TILE - 32, "V", False), (200 << 10, TILE, "V", False), (200 << 10, TILE, "M", True)],
)
def test_a_buffer_must_hold_its_tensor_and_fit_the_chip(found, low, size, pipe, fits):
    kernel = Kernel()
    kernel.barrier(pipe)
    kernel.op("VEC_DUP", [], [kernel.buffer(low, size=size)])
    assert found(kernel) == [("buffer-too-small", "error")] * (not fits)


def test_the_tiles_of_a_statement_are_one_cause_that_outlasts_a_compilation(tmp_path):
    first = audit(tiled_kernel(6, is_synced=False), tmp_path).violations
    program = tiled_kernel(9, is_synced=False).document()
    leaf = program["functions"][-1]
    leaf["rawname"] = "kernel_loop_idx_77_Unroll4_PATH0_hiddenfunc_leaf3"
    for op in leaf["operations"]:
        op |= {"opmagic": op["opmagic"] + 500} | (
            {"line": op["line"] * 3, "file": "/ci/kernel.py"} if "line" in op else {}
        )
    second = audit(program, tmp_path).violations
    # The load races with the arithmetic, and with the load of a later tile.
    assert sorted(first["fingerprint"]) == sorted(second["fingerprint"])
    assert first["fingerprint"].n_unique() == len(first) == 2
    assert 6 <= first["occurrences"].sum() < second["occurrences"].sum()
    assert audit(exp_kernel(skip="store"), tmp_path).violations["fingerprint"][0] not in first["fingerprint"]


def test_statements_in_two_files_of_one_name_are_two_causes(tmp_path):
    kernel = Kernel()
    for kernel.file in ("attention/impl.py", "my_framework/src/impl.py"):
        kernel.op("EXP", [kernel.buffer(0)], [kernel.buffer(TILE)], line=4)
    violations = audit(kernel, tmp_path).violations
    assert sorted(violations["source"]) == ["attention/impl.py:4", "my_framework/src/impl.py:4"]
    assert violations["fingerprint"].n_unique() == 2


def test_a_copy_without_a_line_borrows_that_of_the_op_it_serves(tmp_path):
    kernel = exp_kernel(skip="store")
    del kernel.parts["AIV0"][-1]["line"]
    [(source, message)] = audit(kernel, tmp_path).violations["source", "message"].rows()
    assert source == "src/kernel.py:6"
    assert "near src/kernel.py:6" in message
