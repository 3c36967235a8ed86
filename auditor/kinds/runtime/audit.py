"""Running the rules on runtime dumps: many small ones at once, or a large one piece by piece."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from auditor.algorithms.jit import expect
from auditor.core.findings import Detection, Outcome
from auditor.core.kind import Trace
from auditor.core.rule import Gap
from auditor.core.runner import Runner, bugs_as_gaps
from auditor.kinds.runtime.evidence.outline import add_outlines
from auditor.kinds.runtime.evidence.witness import add_loop_line
from auditor.kinds.runtime.formats.tables import TOPO
from auditor.kinds.runtime.load.damage import set_damage_aside
from auditor.kinds.runtime.load.pieces import Piece
from auditor.kinds.runtime.load.reader import read_batch
from auditor.kinds.runtime.load.short_files import note_short_across_pieces
from auditor.kinds.runtime.memory.arguments import Argument, arguments_of, shapes_digest
from auditor.kinds.runtime.memory.scope import signs_of
from auditor.kinds.runtime.memory.scratch import without_repeated_scratch
from auditor.kinds.runtime.memory.touches import program_gaps
from auditor.kinds.runtime.model.dump import Dump
from auditor.kinds.runtime.model.names import kernel_name
from auditor.kinds.runtime.rule import RuntimeRule


class Examined(msgspec.Struct):
    """What is left of a batch once its sequences are checked. Each list has an entry for each dump."""

    dumps: list[Dump]
    tasks: list[int]
    sequences: list[int]
    arguments: list[set[Argument]]
    kernels: list[str | None]
    yielded: list[list[tuple[str, Detection | Gap]]]
    collected: dict[str, Any]


def audit_whole(traces: Sequence[Trace], rules: Sequence[RuntimeRule]) -> list[Outcome]:
    expect(sum(trace.size for trace in traces))  # a byte takes about one step, over all routines
    return _conclude([_examine([Piece(Dump(trace)) for trace in traces], rules)], rules)


def examine_piece(piece: Piece, rules: Sequence[RuntimeRule]) -> Examined:
    # Each piece finds its own damage, so that its results do not depend on which pieces went before.
    return _examine([replace(piece, dump=piece.dump.afresh())], rules)


def conclude_pieces(partials: Sequence[Examined], rules: Sequence[RuntimeRule]) -> Outcome:
    note_short_across_pieces([partial.dumps[0] for partial in partials])
    return _conclude(partials, rules)[0]


def _examine(pieces: Sequence[Piece], rules: Sequence[RuntimeRule]) -> Examined:
    batch = read_batch(pieces)
    set_damage_aside(batch)
    for dump in batch.dumps:
        for gap in dump.record.gaps if dump.record else ():
            dump.note_damage(TOPO.file, gap)
    counts = ([index.tasks for index in batch.indexes], [len(index.sequences) for index in batch.indexes])
    result = Examined(
        batch.dumps, *counts, arguments_of(batch), list(map(kernel_name, batch.dumps)), [[] for _ in pieces], {}
    )
    rules = [rule for rule in rules if any(map(rule.may_report_on, batch.dumps))]
    batch = without_repeated_scratch(batch, rules)
    if any(rule.is_on_bytes for rule in rules):
        batch.dumps[0].signs = [signs_of(batch)]
    for rule in rules:
        with _running(rule, result.yielded):
            gaps = program_gaps(batch) if rule.is_on_bytes else ()
            for dump_index, item in chain(gaps, rule.check(batch) if rule.check else ()):
                result.yielded[dump_index].append((rule.name, item))
            if rule.collect and (collected := rule.collect(batch)) is not None:
                result.collected[rule.name] = collected
    if batch.is_piece:  # the step that concludes may not have the program at hand
        _locate(batch.dumps[0], [item for _, item in result.yielded[0] if isinstance(item, Detection)])
    return result


def _locate(dump: Dump, detections: Sequence[Detection]) -> None:
    add_outlines(dump, (one.evidence for one in detections))
    for one in detections:
        add_loop_line(dump, one)


def _running(rule: RuntimeRule, yielded: Sequence[list[tuple[str, Detection | Gap]]]) -> AbstractContextManager[None]:
    """Among several dumps a bug raises, so that the scan audits them apart and only the one to blame has the gap."""
    return nullcontext() if len(yielded) > 1 else bugs_as_gaps(rule, lambda gap: yielded[0].append((rule.name, gap)))


def _conclude(partials: Sequence[Examined], rules: Sequence[RuntimeRule]) -> list[Outcome]:
    """The partial results are all of the same dumps, in the order of their pieces."""
    dumps, enabled = partials[0].dumps, {rule.name: rule for rule in rules}
    for partial in partials[1:]:
        for dump, other in zip(dumps, partial.dumps, strict=True):
            dump.damage |= other.damage
            dump.signs += other.signs
            dump.passing_failure = dump.passing_failure or other.passing_failure
    runners = [_runner(dump, list(enabled.values())) for dump in dumps]
    for partial in partials:
        for runner, yielded in zip(runners, partial.yielded, strict=True):
            for name, item in yielded:
                runner.take(enabled[name], [item])
    for name, rule in enabled.items():
        collected = [partial.collected[name] for partial in partials if name in partial.collected]
        if collected and rule.conclude and any(map(rule.may_report_on, dumps)):
            with nullcontext() if len(dumps) > 1 else runners[0].running(rule):
                for dump_index, item in rule.conclude(collected, dumps):
                    runners[dump_index].take(rule, [item])
    for dump, runner in zip(dumps, runners, strict=True):
        if dump.passing_failure:  # any finding may be the poorer for it, so the next scan must try again
            runner.take(next(iter(enabled.values())), [Gap(str(dump.passing_failure), dump.passing_failure)])
    outcomes = [
        runner.outcome(
            partials[0].kernels[at],
            tasks=partials[0].tasks[at],
            sequences=sum(partial.sequences[at] for partial in partials),
            merge_repeats=True,
            shapes=shapes_digest(partial.arguments[at] for partial in partials),
        )
        for at, runner in enumerate(runners)
    ]
    # Only now, since hundreds of detections can merge into one finding.
    for dump, outcome in zip(dumps, outcomes, strict=True):
        _locate(dump, outcome.findings)
    return outcomes


def _runner(dump: Dump, rules: Sequence[RuntimeRule]) -> Runner:
    """Damage to a file that no enabled rule reads could not have changed the answer."""
    harmful = (flaw for flaw in dump.damage if not flaw.file or any(rule.needs(flaw.file) for rule in rules))
    runner = Runner(rules, (flaw.reason for flaw in harmful))
    for rule in rules:
        if why := rule.inapplicable(dump):
            runner.not_applicable(rule, why)
        elif dump.damage and (why := rule.damage_in(dump)):
            runner.damaged(rule, why)
    return runner
