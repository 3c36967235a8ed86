"""Random dumps, many to a batch, against brute force."""

import random
from itertools import combinations

import pytest

import auditor
from tests.runtime import oracle
from tests.runtime.builder import HUB, IN, OUT, TEMP, WORKSPACE, Buffer, Builder, read, write

# Sizes that are no multiple of 512 fix the element size.
BUFFERS = [
    Buffer(1 << 32, (6, 6), slot=0, role="INPUT"),
    Buffer(1 << 32, (3, 3, 4), slot=0, role="INPUT"),
    Buffer(WORKSPACE, (5, 8)),
    Buffer(WORKSPACE + 52, (7, 6), width=2),
    Buffer(WORKSPACE + 100, (90,), width=0.5),
    Buffer(WORKSPACE + 4096, (4, 4), slot=1),
]


def random_access(dice):
    buffer = dice.choice(BUFFERS)
    offset = tuple(dice.randrange(size) for size in buffer.shape)
    shape = tuple(
        dice.randint(dice.random() > 0.03, size - start) for start, size in zip(offset, buffer.shape, strict=True)
    )
    if dice.random() < 0.5:
        return read(buffer, offset, shape, use=dice.choice(["plain"] * 6 + ["indexed", "accumulator", "listed"]))
    return write(buffer, offset, shape, use=dice.choice(["plain"] * 4 + ["atomic"] * 3 + ["indexed", "listed"]))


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
def test_races_and_unwritten_reads(routine_mode, tmp_path, seed):
    dice, dumps = random.Random(seed), {}
    for name in map(str, range(150)):
        dump = random_graph(
            dice,
            lambda: [read(IN), *(random_access(dice) for _ in range(dice.randint(1, 3)))],
            core=lambda: dice.choice([0, 0, 0, 1, 1, HUB]),
            wrap=lambda: dice.choice([None, None, None, 0]),
        )
        for task in dump.tasks if int(name) % 2 else ():
            task.accesses = [access for access in task.accesses if access.use != "listed"]
        dumps[name] = oracle.Dump(dump.save(tmp_path / name))
    results = auditor.check(tmp_path)
    assert results.traces["reason"].count() == 0

    race_free = 0
    for name, dump in dumps.items():
        own = results.violations.filter(name=name)["rule", "severity", "seq", "tasks"].rows()
        reported = {(*row[:2], *((row[2], task) for task in row[3])) for row in own if row[0].endswith("-race")}
        races = dump.races()
        assert reported <= races, name
        assert {(*pair[:2], pair[2][0]) for pair in reported} == {(*pair[:2], pair[2][0]) for pair in races}, name
        if not races and int(name) % 2:  # a write that is only listed stands for a partner's, and here has none
            race_free += 1
            warned = {row[2] for row in own if row[0] == "unwritten-read"}
            surely, possibly = sequences_with_unwritten_reads(dump)
            assert surely <= warned <= possibly, name
    assert 10 < race_free < 65


def sequences_with_unwritten_reads(dump):
    """The order within a wrap is unknown, so a read of what a wrap writes can go either way."""
    reach = oracle.descendants(dump.successors)
    touches = [touch for own in dump.touches.values() for touch in own if touch.buffer[0] >= WORKSPACE]
    surely, possibly = set(), set()
    for reader in (touch for touch in touches if not touch.writes and touch.use == "plain"):
        left = oracle.nibbles(reader.buffer[0], *reader[4:8])
        left_with_wraps = set(left)
        for writer in (touch for touch in touches if touch.writes):
            written = oracle.nibbles(writer.buffer[0], *writer[4:8])
            is_passed_on = writer.task[0] < reader.task[0] and writer.buffer[0] == BUFFERS[-1].base
            if is_passed_on or writer.task == reader.task or reader.task in reach[writer.task]:
                left -= written
                left_with_wraps -= written
            elif writer.wrap >= 0 and writer.task[0] == reader.task[0]:
                left_with_wraps -= written
        possibly.update([reader.task[0]] * bool(left))
        surely.update([reader.task[0]] * bool(left_with_wraps))
    return surely, possibly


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

    conflicts = auditor.check(tmp_path).violations.explode("cells")
    assert set(conflicts["name", "seq", "slot", "cells"].rows()) == expected
    assert len(expected) > 50
