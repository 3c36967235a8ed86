"""The rules on shared memory, which see one rank of a distributed kernel."""

from dataclasses import replace

import pytest

from tests.runtime.builder import HUB, IN, Buffer, Builder, read, write
from tests.runtime.helpers import found

RANKS = {"select": ["shared-read-without-wait", "wait-before-signal", "shared-memory-alias"]}
DATA = Buffer(1 << 58, (8, 64), slot=4, name="data")
READY = Buffer(5 << 56, (2, 8), slot=5, name="ready")
START = replace(READY, base=READY.base + 512, slot=6, name="start")
STEPS = {
    "put": read(DATA, use="remote put"),
    "get": read(DATA, use="remote get"),
    "signal": read(READY, use="signal"),
    "wait": read(READY, use="wait"),
    "signal-start": read(START, use="signal"),
    "wait-start": read(START, use="wait"),
}


def rank(text):
    """Chains of steps. A `/` starts another chain, and a `|` the next sequence."""
    dump, last = Builder(), []
    for word in text.split():
        if word == "|":
            dump.next_sequence()
        last = [dump.task(STEPS[word], after=last)] if word in STEPS else []
    return dump


@pytest.mark.usefixtures("any_cut")
@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("put signal / wait get", []),
        ("put | signal | wait | get", []),
        ("wait get", []),
        ("signal / wait get", []),
        ("put signal get / wait", ["shared-read-without-wait"]),
        ("put signal | get | wait", ["shared-read-without-wait"]),
        ("put / signal / wait get", ["shared-read-without-wait"]),
        ("signal put / wait get", ["shared-read-without-wait"]),
        ("get", ["shared-read-without-wait"]),
        ("signal-start wait-start put signal wait get", []),
        ("signal-start wait-start put signal get / wait", ["shared-read-without-wait"]),
        ("put signal / wait-start get", []),
        ("wait put signal", ["wait-before-signal"]),
        ("wait | signal", ["wait-before-signal"]),
        ("signal wait signal", []),
        ("wait / signal", []),
        ("wait-start signal", []),
    ],
)
def test_waits(tmp_path, text, rules):
    assert [row[:2] for row in found(rank(text).save(tmp_path), **RANKS)] == [(rule, "warning") for rule in rules]


@pytest.mark.usefixtures("any_cut")
@pytest.mark.parametrize(
    ("second", "root", "seq", "fires"),
    [
        (replace(DATA, slot=7, name="other"), None, 1, True),
        (replace(DATA, slot=7, name="other"), None, 0, False),  # another launch
        (replace(DATA, slot=7, base=DATA.base + 512), None, 1, False),
        (DATA, 0, 1, False),  # the same statement again
    ],
)
def test_two_tensors_with_one_handle(tmp_path, second, root, seq, fires):
    dump = Builder()
    dump.task(read(IN), write(DATA, use="bind"), core=HUB)
    dump.next_sequence(seq)
    dump.task(read(IN), write(second, use="bind"), core=HUB, root=root)
    assert found(dump.save(tmp_path), **RANKS) == [("shared-memory-alias", "error", [0, 0])] * fires
