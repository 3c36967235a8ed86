"""Leaving out scratch that repeats must change no result."""

from dataclasses import replace

import polars as pl
import pytest

from auditor.kinds.runtime import audit
from auditor.kinds.runtime.memory import scratch
from tests.runtime.builder import IN, OUT, SCRATCH, TEMP, Builder, read, write
from tests.runtime.helpers import check
from tests.support import comparable

INSTANCES = 6
FLAWS = ("none", "edge", "box", "overrun", "shared", "among", "stray", "unwritten", "buffer", "wrap", "all", "lost")


def looped(flaw, odd):
    """A loop body that passes two tiles through scratch. Its instance number `odd` has the flaw."""
    dump, half = Builder(), (32, 64)
    for number in range(INSTANCES):
        own = flaw if number == odd else "edge" if flaw == "all" else "none"
        if number == INSTANCES // 2 and odd % 2:
            dump.next_sequence()
        buffer = replace(SCRATCH, base=SCRATCH.base + (number - (own == "shared")) * (1 << 16))
        lower = replace(buffer, base=buffer.base + 512) if own == "buffer" else buffer
        start = {"box": 16, "overrun": 48}.get(own, 32)
        wrap = 0 if own == "wrap" else None
        first = dump.task(read(IN), write(buffer, shape=(16, 64) if own == "unwritten" else half), root=0, wrap=wrap)
        second = dump.task(write(lower, (start, 0), half), joins=True, wrap=wrap)
        result = write(TEMP if flaw == "lost" else OUT, (number, 0), (1, 64))
        dump.task(read(buffer), result, after=[first] if own == "edge" else [first, second], joins=True)
    address = SCRATCH.base + odd * (1 << 16)
    if flaw == "among":
        dump.task(write(replace(TEMP, base=address)), root=1)
    if flaw == "stray":
        dump.task(write(replace(TEMP, base=address - 16384), (60, 0), (8, 64)), root=1)
    return dump


@pytest.fixture
def dropped(monkeypatch):
    """The number of rows left out of each batch."""
    counts = []

    def counting(batch, rules):
        thinned = scratch.without_repeated_scratch(batch, rules)
        counts.append(len(batch.accesses) - len(thinned.accesses))
        return thinned

    monkeypatch.setattr(audit, "without_repeated_scratch", counting)
    return counts


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_in_any_instance_is_found_all_the_same(tmp_path, monkeypatch, dropped, flaw):
    dumps = [looped(flaw, odd).save(tmp_path / str(odd)) for odd in (0, 3, 4)]
    expected = [check(dump) for dump in dumps]
    assert dropped == [0, 0, 0]
    monkeypatch.setattr(scratch, "LEAST_ROWS", 0)
    assert [comparable(check(dump)) for dump in dumps] == list(map(comparable, expected))
    assert expected[-1].violations.filter(pl.col("severity") != "advice").is_empty() == (flaw in ("none", "wrap"))
    if flaw == "none":  # all but the model and the last twin
        assert dropped[3:] == [3 * (INSTANCES - 2)] * 3


def test_the_samples_give_the_same_rows(samples, monkeypatch, dropped):
    folder = samples / "runtime" / "real"
    dumps = [next(folder.glob(f"{name}*")) for name in ("up_gdr_parallel_small", "up_flash_attention_950_m")]
    monkeypatch.setattr(scratch, "LEAST_ROWS", float("inf"))
    expected = [comparable(check(dump)) for dump in dumps]
    monkeypatch.setattr(scratch, "LEAST_ROWS", 0)
    assert [comparable(check(dump)) for dump in dumps] == expected
    assert dropped[2] > 10_000
