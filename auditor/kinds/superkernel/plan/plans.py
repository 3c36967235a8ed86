"""The planner's result for a scope of a dump, a scope cut from a graph, or a list of tasks and edges."""

from collections.abc import Iterable, Sequence

import msgspec

from auditor.core.runner import Runner
from auditor.kinds.superkernel.evidence.listing import Listing, Row
from auditor.kinds.superkernel.formats.captured import Model
from auditor.kinds.superkernel.formats.queues import BOTH, EXIT, QUEUE_NAMES, Place, queue_text
from auditor.kinds.superkernel.model.ops import ALL_SYNC, BARRIER, SET, WAIT, plan_size
from auditor.kinds.superkernel.model.order import COUNTER_LIMIT, STRIDE, Syncs
from auditor.kinds.superkernel.model.required import Requirements
from auditor.kinds.superkernel.model.scope import Scope
from auditor.kinds.superkernel.model.spans import find_spans
from auditor.kinds.superkernel.model.tasks import KERNEL, Task, queue_orders
from auditor.kinds.superkernel.plan.assignment import assign
from auditor.kinds.superkernel.plan.planner import (
    Edge,
    Orders,
    SyncPlan,
    TaskId,
    find_cycle,
    minimal_plan,
    shortest_cycle,
)
from auditor.kinds.superkernel.plan.problem import Problem
from auditor.kinds.superkernel.rule import Stage
from auditor.kinds.superkernel.rules import RULES
from auditor.kinds.superkernel.stages import audit_scope, unmapped_gap

_ERROR_RULES = [rule for rule in RULES if rule.severity == "error"]
_ERROR_STAGES = {rule.name: rule.stage for rule in _ERROR_RULES}


class PlannedTask(msgspec.Struct, gc=False):
    id: TaskId
    op: str
    name: str | None
    node: int | None = None


class Present(msgspec.Struct):
    """The plan in the dump. `size` leaves out all-syncs, and `errors` names the rules that it breaks."""

    size: int
    all_syncs: int
    errors: list[str]
    rows: dict[str, list[Row]]


class Plan(msgspec.Struct, kw_only=True):
    """`feasible` is None, with the cause in `gaps`, where the input gives nothing to plan from."""

    name: str
    scope: int | None = None
    feasible: bool | None = None
    cycle: list[TaskId] | None = None
    size: int | None = None
    saved: int | None = None
    gaps: list[str] = []
    warnings: list[str] = []
    tasks: list[PlannedTask] = []
    queues: dict[str, list[TaskId]] = {}
    plan: SyncPlan | None = None
    rows: dict[str, list[Row]] = {}
    present: Present | None = None


def plan_problem(name: str, problem: Problem) -> Plan:
    tasks = [PlannedTask(task.id, KERNEL, task.name) for task in problem.tasks]
    return _solved(Plan(name=name, tasks=tasks), problem.orders(name), problem.edges)


def plan_graph(name: str, model: Model) -> list[Plan]:
    if cycle := shortest_cycle(model.graph):
        nodes = [model.nodes[number] for number in cycle]
        tasks = [
            PlannedTask(node.node_id, "node", node.kernel.func_name if node.kernel else node.node_type, node.node_id)
            for node in nodes[:-1]
        ]
        return [Plan(name=name, feasible=False, cycle=[node.node_id for node in nodes], tasks=tasks)]
    scopes = list(assign(model))
    plans = [
        _solved(Plan(name=name, scope=scope, tasks=_planned(own)), queue_orders(own), Requirements(span, own).edges)
        for scope, (own, span) in enumerate(zip(scopes, find_spans(model, scopes), strict=True))
    ]
    return plans or [Plan(name=name, gaps=["the graph has no kernel that can be fused"])]


def plan_scope(name: str, scope: Scope) -> Plan:
    """The minimal plan for the queues that the builder chose. The scope has its graph."""
    runner = Runner(_ERROR_RULES)
    audit_scope(scope, _ERROR_RULES, runner)
    errors = list(dict.fromkeys(finding.rule for finding in runner.outcome(None, 0).findings))
    plan = Plan(name=name, scope=scope.id, tasks=_planned(scope.tasks.values()))
    if broken := [rule for rule in errors if _ERROR_STAGES[rule] == Stage.STRUCTURE]:
        plan.gaps.append(f"the queues cannot be planned as they stand ({', '.join(broken)}); see `auditor check`")
        return plan
    if scope.unmapped:
        plan.gaps.append(f"{unmapped_gap(scope)}; the plan leaves that order out")
    rows = {QUEUE_NAMES[queue]: Listing(scope, queue).rows for queue in BOTH}
    all_syncs = max(ops.count(ALL_SYNC) for ops in scope.running_ops)
    plan.present = Present(plan_size(scope.running_ops), all_syncs, errors, rows)
    _solved(plan, queue_orders(scope.tasks.values()), scope.requirements.edges)
    if plan.size is None:
        return plan
    plan.saved = plan.present.size - plan.size
    for queue, own in enumerate(plan.rows.values()) if scope.exits else ():
        if own:
            own.append(Row(len(own), ALL_SYNC, None))
        for place in (place for place in scope.exits if place.queue == queue):
            own.append(Row(len(own), scope.op(place), EXIT, "exit event"))
    return plan


def _planned(tasks: Iterable[Task]) -> list[PlannedTask]:
    return [PlannedTask(task.index, task.op, task.name, task.node.node_id if task.node else None) for task in tasks]


def _solved(plan: Plan, orders: Orders, edges: Sequence[Edge]) -> Plan:
    plan.queues = dict(zip(QUEUE_NAMES, map(list, orders), strict=True))
    plan.cycle = find_cycle(orders, edges)
    plan.feasible = not plan.cycle
    if plan.cycle:
        return plan
    plan.plan = minimal_plan(orders, edges)
    plan.size = plan.plan.size
    tasks = {task.id: task for task in plan.tasks}
    plan.rows = {name: _rows(name, [tasks[task] for task in order], plan.plan) for name, order in plan.queues.items()}
    syncs = Syncs.of([[row.op for row in rows] for rows in plan.rows.values()])
    for queue in BOTH:
        if (step := syncs.first_overflow(queue)) is not None:
            plan.warnings.append(
                f"the set at {Place(queue, step // STRIDE)} may find {COUNTER_LIMIT} sets pending (flag-overflow), "
                f"as no edge holds {queue_text(queue)} back"
            )
    return plan


def _rows(queue: str, tasks: Sequence[PlannedTask], plan: SyncPlan) -> list[Row]:
    """Between two tasks the order is barrier, set, wait."""
    waits = {pair.wait_before for pair in plan.pairs if pair.sender != queue}
    barriers = {barrier.after for barrier in plan.barriers if barrier.queue == queue}
    sets = {pair.set_after for pair in plan.pairs if pair.sender == queue}
    rows: list[Row] = []
    for task in tasks:
        if task.id in waits:
            rows.append(Row(len(rows), WAIT, task.id))
        rows.append(Row(len(rows), task.op, task.id, task.name))
        for op, followed in ((BARRIER, barriers), (SET, sets)):
            if task.id in followed:
                rows.append(Row(len(rows), op, task.id))
    return rows
