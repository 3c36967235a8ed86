"""A path leaves a wrap and returns to it.

**Proves:** the members of a wrap run together and wait for one another's flags, yet one of them cannot
start before another has finished. The path may pass through other wraps.

It is a warning where an outside task precedes some members and not all, or where an edge joins two
members directly. The others can then start and hold their cores while the late one still waits, which
hangs if the task that it waits for needs one of those cores.

**Can miss:** a deadlock among the members' flags, which the tables do not show. `flag-deadlock` finds that.

**Remedy:** lead every edge into a wrap through its mix hub. This is the compiler's or the stitcher's
job, so report it to PyPTO with `auditor extract`.
"""

from itertools import pairwise

import numpy as np
import polars as pl

from auditor.algorithms.arrays import Ints, marks
from auditor.algorithms.dag import Graph
from auditor.core.evidence import Evidence
from auditor.core.figures import Tasks
from auditor.kinds.runtime.evidence.witness import loop_label, path_figure, task_evidence
from auditor.kinds.runtime.model.batch import Batch
from auditor.kinds.runtime.rule import Detections, RuntimeRule, detection_about

_REMEDY = "report it to PyPTO with `auditor extract`, which must lead every edge into a wrap through its mix hub"


def check(batch: Batch) -> Detections:
    if not (batch.tasks["wrap"] >= 0).any():
        return
    leader = batch.leaders
    source, target = batch.edges.where(batch.edges["target"] >= 0).arrays("node", "target")
    is_outer = leader[source] != leader[target]
    # With each wrap merged into its first member, such a path is a cycle.
    merged = Graph(len(leader), leader[source[is_outer]], leader[target[is_outer]])
    is_wrap = batch.tasks["wrap"] >= 0
    stuck = np.array([node for cycle in merged.cycles() for node in cycle[is_wrap[cycle]][:1]], np.int64)
    yield from _round_trips(batch, merged, stuck)
    is_judged = is_wrap[target] & ~marks(len(leader), merged.position[stuck])[merged.position[leader[target]]]
    yield from _late_members(batch, source[is_judged], target[is_judged])


def _round_trips(batch: Batch, merged: Graph, stuck: Ints) -> Detections:
    leader = batch.leaders
    members: dict[int, list[int]] = {}
    for node in np.flatnonzero(leader != np.arange(len(leader))).tolist() if len(stuck) else ():
        members.setdefault(leader[node], [int(leader[node])]).append(node)
    for wrap, alike in batch.sites(stuck):
        steps = merged.path(wrap["node"], wrap["node"])
        assert steps
        path: list[int] = []
        for here, there in pairwise(steps):
            leaver, arriver = next(
                (member, successor)
                for member in members.get(here, [here])
                for successor in batch.graph.successors(member).tolist()
                if leader[successor] == there
            )
            path += [arriver] if path[-1:] == [leaver] else [leaver, arriver]
        dump = batch.dumps[wrap["dump_index"]]
        figure, route = path_figure(dump, batch.task_rows(path))
        problem = f"The kernel hangs, as a path leaves a wrap and returns, so its members cannot meet: {route}."
        evidence = Evidence(problem=problem, remedy=_REMEDY, figure=figure)
        site = loop_label(dump, wrap["root"]), wrap["op"]
        yield detection_about(
            wrap,
            site,
            evidence,
            tasks=batch.tasks["task"][list(dict.fromkeys(path))].tolist(),
            occurrences=alike,
        )


def _late_members(batch: Batch, source: Ints, target: Ints) -> Detections:
    members = pl.DataFrame({"leader": batch.leaders, "early": np.arange(len(batch.leaders))})
    members = members.filter((batch.tasks["wrap"] >= 0) & batch.tasks["is_whole"])
    entries = pl.DataFrame({"before": source, "late": target, "leader": batch.leaders[target]}).unique()
    pairs = entries.join(members, on="leader").join(
        entries, left_on=("before", "early"), right_on=("before", "late"), how="anti"
    )
    before, early = pairs["before"].to_numpy(), pairs["early"].to_numpy()
    pairs = pairs.filter((before == early) | ~batch.graph.reaches(before, early)).sort("late", "before", "early")
    witnesses = {
        late: (before, early) for late, before, early in pairs["late", "before", "early"].reverse().iter_rows()
    }
    for late, alike in batch.sites(sorted(witnesses)):
        dump, (first, other) = batch.dumps[late["dump_index"]], witnesses[late["node"]]
        tasks = batch.task_rows(list(dict.fromkeys((first, late["node"], other)))).records()
        evidence = Evidence(
            problem=(
                "A member of a wrap can hold a core while its partner still waits: "
                f"task {late['task']} waits for task {tasks[0]['task']}; task {batch.tasks['task'][other]} does not."
            ),
            doubt="the dump does not show whether the cores then run out",
            remedy=_REMEDY,
            figure=Tasks(tasks=[task_evidence(dump, task) for task in tasks]),
        )
        yield detection_about(
            late, (loop_label(dump, late["root"]), late["op"]), evidence, is_doubtful=True, occurrences=alike
        )


RULE = RuntimeRule(
    name="wrap-deadlock", severity="error", text=__doc__, argues_from_absence=False, reads=(), check=check
)
