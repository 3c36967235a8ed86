"""Sync plans as lines of text, with the queues side by side."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import typer

from auditor.core.wording import count, printable, table_lines
from auditor.kinds.superkernel.evidence.listing import Row
from auditor.kinds.superkernel.formats.queues import EXIT
from auditor.kinds.superkernel.plan.plans import Plan

_NAME_WIDTH = 28


def plan_lines(plans: Sequence[Plan]) -> Iterator[str]:
    for plan in plans:
        yield ""
        scope = "" if plan.scope is None else f", scope {plan.scope}"
        yield typer.style(f"{printable(plan.name)}{scope}", bold=True)
        yield from (f"INCOMPLETE: {printable(gap)}." for gap in plan.gaps)
        if plan.cycle:
            names = {task.id: task.name for task in plan.tasks}
            cycle = " -> ".join(printable(f"{task} ({names[task]})" if names[task] else task) for task in plan.cycle)
            yield f"INFEASIBLE: each of these must come before the next: {cycle}"
        elif plan.plan:
            yield from _table(plan)
            yield from _totals(plan)
        yield from (f"Warning: {warning}." for warning in plan.warnings)


def _totals(plan: Plan) -> Iterator[str]:
    assert plan.plan
    parts = f"{count(len(plan.plan.barriers), 'barrier')} and {count(len(plan.plan.pairs), 'pair')}"
    yield f"Minimal plan: {count(plan.plan.size, 'sync')} ({parts})."
    if not (present := plan.present) or plan.saved is None:
        return
    besides = f", besides {count(present.all_syncs, 'all-sync')}" if present.all_syncs else ""
    change = f"saves {plan.saved:,}" if plan.saved >= 0 else f"needs {-plan.saved:,} more"
    yield f"Present plan: {count(present.size, 'sync')}{besides}. The minimal plan {change}."
    if present.errors:
        yield f"The present plan is faulty ({', '.join(present.errors)}); see `auditor check`."


def _table(plan: Plan) -> Iterator[str]:
    sides = {"present ": plan.present.rows, "minimal ": plan.rows} if plan.present else {"": plan.rows}
    columns = [
        [f"{side}{queue.upper()}", *map(_cell, rows)]
        for side, queues in sides.items()
        for queue, rows in queues.items()
    ]
    return table_lines(list(zip_longest(*columns, fillvalue="")), " | ", rule_gap="-+-")


def _cell(row: Row) -> str:
    if row.is_sync:
        return f"{row.position:>3}   {row.op}"
    if row.task == EXIT:
        return f"{row.position:>3} exit {row.op}"
    name = printable(row.name or "task")
    if len(name) > _NAME_WIDTH:
        name = name[: _NAME_WIDTH - 3] + "..."
    return f"{row.position:>3} {name} #{printable(row.task)}"
