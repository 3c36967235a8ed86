"""Random dumps, many to a batch, against brute force."""

import random
from dataclasses import replace
from itertools import combinations, pairwise, product

import pytest

from tests.runtime import oracle
from tests.runtime.builder import HUB, IN, OUT, TEMP, WORKSPACE, Buffer, Builder, read, write
from tests.runtime.helpers import FRAGMENT, check

# Sizes that are no multiple of 512 fix the element size.
BUFFERS = [
    Buffer(1 << 32, (6, 6), slot=0, role="INPUT"),
    Buffer(1 << 32, (1, 3, 3, 4), slot=0, role="INPUT"),
    Buffer(WORKSPACE, (5, 8)),
    Buffer(WORKSPACE + 52, (7, 6), width=2),
    Buffer(WORKSPACE + 100, (90,), width=0.5),
    Buffer(WORKSPACE + 2048, (2, 3, 3, 5)),
    Buffer(WORKSPACE + 4096, (4, 4), slot=2),
]


INEXACT = ["indexed", "listed", "packed", "packed", "token", "novel", "computed", "reshaped", "unsolvable"]


def random_access(dice, buffers):
    buffer, writes = dice.choice(buffers), dice.random() < 0.5
    offset = [dice.randrange(size) for size in buffer.shape]
    shape = [dice.randint(dice.random() > 0.03, size - start) for start, size in zip(offset, buffer.shape, strict=True)]
    uses = ["plain"] * 12 + INEXACT + (["atomic"] * 6 + ["put"] if writes else ["accumulator"])
    use = dice.choice(uses + ["convolution", "conversion"] * 12 * (writes and len(shape) == 4))
    if use == "conversion":
        offset, shape = [0, 0, dice.randrange(2), 0], [1, 3, 2, 4]
    elif use == "convolution":
        shape[0], shape[3] = 1, max(shape[3], 1)
    elif dice.random() < 0.08:
        offset[dice.randrange(len(offset))] += dice.choice([-2, 2])
    return (write if writes else read)(buffer, tuple(offset), tuple(shape), use=use)


def random_graph(dice, accesses, **options):
    """Edges within an iteration run either way, as a compiler's do."""
    dump, density = Builder(), dice.random()
    for sequence in range(dice.randint(1, 2)):
        if sequence:
            dump.next_sequence()
        tasks = []
        for _ in range(dice.randint(2, 9)):
            own = {name: choose() for name, choose in options.items()}
            tasks.append(dump.task(*accesses(), joins=bool(tasks) and dice.random() < 0.5, **own))
        tasks.sort(key=lambda task: (task.instance, dice.random()))
        for first, second in combinations(tasks, 2):
            if dice.random() < density:
                first.successors.append(second)
    return dump


@pytest.mark.parametrize("seed", range(2))
def test_races_overruns_and_unwritten_reads(routine_mode, tmp_path, seed):
    dice, dumps = random.Random(seed), {}
    for name in map(str, range(200)):
        buffers = dice.sample(BUFFERS, dice.choice([1, 2, len(BUFFERS)]))
        dump = random_graph(
            dice,
            lambda buffers=buffers: [read(IN), *(random_access(dice, buffers) for _ in range(dice.randint(1, 2)))],
            core=lambda: dice.choice([0, 0, 0, 1, 1, HUB]),
            wrap=lambda: dice.choice([None, None, None, 0]),
        )
        for task in dump.tasks:
            tile = dice.randrange(3)
            task.accesses = [replace(access, tile=tile) for access in task.accesses]
        dumps[name] = oracle.Dump(dump.save(tmp_path / name))
    results = check(tmp_path, ignore=[*FRAGMENT["ignore"], "wrap-deadlock"])
    assert results.traces["reason"].drop_nulls().to_list() == []

    for name, dump in dumps.items():
        reported = oracle.reported(results.violations.filter(name=name))
        touches = [touch for touches in dump.touches.values() for touch in touches]
        expected = dump.races() | {("unwritten-read", "warning", task) for task in unwritten_readers(dump, touches)}
        expected |= {
            ("out-of-bounds", "error" if one.writes else "warning", one.task)
            for one in filter(oracle.overruns, touches)
        }
        assert reported <= expected, name
        assert {(*one[:2], one[2][0]) for one in reported} == {(*one[:2], one[2][0]) for one in expected}, name
    assert (results.violations.group_by("rule", "severity").len()["len"] >= 5).sum() == 7


def random_tile(dice):
    """Of a grid whose last tiles are cut short. Now and then one lies off the grid, or is too long for it."""
    offset = [dice.randrange(2) * 4 + (dice.random() < 0.02) for _ in range(2)]
    shape = [min(4 + (dice.random() < 0.02), 6 - start) for start in offset]
    return dice.choice([read, write])(BUFFERS[0], tuple(offset), tuple(shape))


def test_races_among_tiles_on_a_grid(routine_mode, tmp_path):
    dice, expected = random.Random(5), {}
    for name in map(str, range(300)):
        dump = random_graph(dice, lambda: [random_tile(dice) for _ in range(dice.randint(1, 2))])
        expected[name] = oracle.Dump(dump.save(tmp_path / name)).races()
    found = check(tmp_path, select="write-write-race,read-write-race").violations
    for name, races in expected.items():
        reported = oracle.reported(found.filter(name=name))
        assert reported <= races, name
        assert {(one[0], one[2][0]) for one in reported} == {(one[0], one[2][0]) for one in races}, name
    assert 50 < sum(map(bool, expected.values())) < 250


def unwritten_readers(dump, touches):
    reach = oracle.descendants(dump.successors)
    internal = [touch for touch in touches if touch.buffer[0] >= WORKSPACE]
    for reader in (touch for touch in internal if touch.kind == "exact" and (touch.atomic or not touch.writes)):
        left = oracle.bytes_of(reader)
        for writer in (touch for touch in internal if touch.writes and not touch.atomic):
            is_passed_on = writer.task[0] < reader.task[0] and writer.buffer[0] == reader.buffer[0] == BUFFERS[-1].base
            is_after = writer.task in reach[reader.task] and (writer.wrap < 0 or writer.wrap != reader.wrap)
            if is_passed_on or (writer.task[0] == reader.task[0] and not is_after):
                left -= oracle.bytes_of(oracle.whole(writer) if writer.kind == "packed" else writer)
        if left:
            yield reader.task


@pytest.mark.parametrize("is_long", [False, True])
def test_partly_written_arguments(tmp_path, monkeypatch, is_long):
    """Tilings, some with a tile moved, so that the volume still adds up. A long launch joins each piece's tiles."""
    if is_long:
        monkeypatch.setattr("auditor.scanning.audit.is_large", lambda _: True)
        monkeypatch.setattr("auditor.scanning.batches.BATCH_SECONDS", 0)
        monkeypatch.setattr("auditor.kinds.runtime.load.pieces.PIECE_BYTES", 1)
        monkeypatch.setattr("auditor.kinds.runtime.rules.partly_written_argument._MOST_BOXES", 1)
    dice, expected = random.Random(3), set()
    for name in map(str, range(150)):
        dump, left = Builder(), oracle.nibbles(BUFFERS[0].base, (0, 0), (6, 6), (6, 6), 8)
        cuts = [pairwise([0, *sorted(dice.sample(range(1, 6), dice.randint(0, 3))), 6]) for _ in range(2)]
        for rows, columns in product(*cuts):
            offset, shape = [rows[0], columns[0]], (rows[1] - rows[0], columns[1] - columns[0])
            offset[dice.randrange(2)] += dice.choice([0] * 12 + [-1, 1])
            for _ in range(dice.choice([1] * 20 + [2])):
                dump.task(read(IN), write(BUFFERS[0], tuple(offset), shape))
            if columns[1] == 6 and rows[1] < 6:
                dump.next_sequence()
            left -= oracle.nibbles(BUFFERS[0].base, offset, shape, (6, 6), 8)
        dump.save(tmp_path / name)
        expected.update([name] if left else [])
    assert set(check(tmp_path, select="partly-written-argument").violations["name"]) == expected
    assert 30 < len(expected) < 120


@pytest.mark.parametrize("with_program", [False, True])
def test_cell_conflicts(routine_mode, tmp_path, with_program):
    dice, expected = random.Random(7), set()

    def accesses():
        use = dice.choice(["plain", "atomic"])
        cells = [tuple(dice.sample(range(4), dice.randint(0, 2))) for _ in range(2)]
        reads = [read(dice.choice([OUT, TEMP]), cells=cells[0])] * (dice.random() < 0.25)
        return [*reads, write(dice.choice([OUT, TEMP]), cells=cells[1], use=use)]

    for name in map(str, range(200)):
        dump = random_graph(dice, accesses)
        dump.save(tmp_path / name, memory=False, program=with_program)
        reach = oracle.descendants({task: task.successors for task in dump.tasks})
        uses = [(task, access) for task in dump.tasks for access in task.accesses]
        for seq, slot, cell in {(task.sequence, one.buffer.slot, cell) for task, one in uses for cell in one.cells}:
            on_slot = [(task, access) for task, access in uses if access.buffer.slot == slot]
            on_cell = [(task, access) for task, access in on_slot if task.sequence == seq and cell in access.cells]
            writers = {task: access.use for task, access in on_cell if access.writes}
            is_shared = len({one.writes for _, one in on_slot}) == 2 and len({task.root for task, _ in on_slot}) > 1
            is_covered = is_shared or any(task in writers and not access.writes for task, access in on_cell)
            pairs = [pair for pair in combinations(writers, 2) if oracle.is_unordered(reach, *pair)]
            if is_covered and any(not with_program or "plain" in map(writers.get, pair) for pair in pairs):
                expected.add((name, seq, slot, cell))

    conflicts = check(tmp_path).violations.explode("cells")
    assert set(conflicts["name", "seq", "slot", "cells"].rows()) == expected
    assert len(expected) > 50
