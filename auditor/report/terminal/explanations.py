"""The answers of `explain` as text. A line about a task starts with a fixed word and goes on in key=value."""

from collections.abc import Iterator
from typing import Any

import typer

from auditor.core.evidence import Evidence
from auditor.core.tasks import box_text
from auditor.core.wording import more_lines, printable
from auditor.report.lives import HOW_TO_CLOSE, life
from auditor.report.source_files import SourceRoot
from auditor.report.terminal.figures import figure_lines, outline_lines, record_line
from auditor.report.terminal.findings import cause_lines

Record = dict[str, Any]

_MORE = "... and more; --top shows more, and --seq picks a sequence."


def explanation_lines(answer: Record, root: SourceRoot) -> Iterator[str]:
    if "fingerprint" in answer:
        yield from _cause(answer, root)
        return
    yield record_line("trace", {key: answer.get(key) for key in ("kind", "launch", "seq", "function", "trace")})
    if "outline" in answer:
        yield from outline_lines(answer["outline"])
    else:
        yield from (_accesses if "accesses" in answer else _between if "paths" in answer else _around)(answer)
    yield from (f"INCOMPLETE: {printable(gap)}" for gap in answer["gaps"])


def _cause(cause: Record, root: SourceRoot) -> Iterator[str]:
    evidence = Evidence.of(cause["evidence"])
    # The lines of a fixed fault have changed since.
    is_fixed = {fault["state"] for fault in cause.get("faults", ())} == {"fixed"}
    yield from cause_lines(cause, None if is_fixed else root)
    yield from (f"  {printable(sentence)}" for sentence in evidence.background())
    yield from (f"  {line}" for line in figure_lines(evidence.figure))
    yield ""
    if cause["run"]:
        for fault in cause["faults"]:
            yield f"{typer.style(fault['state'], bold=True)}: {printable(life(fault))}"
        yield from more_lines(cause["fault_count"] - len(cause["faults"]), "case")
        yield from [HOW_TO_CLOSE] * any(fault["state"] == "open" for fault in cause["faults"])
        later = f" It is not in the last run, {cause['last_run']}." if cause["run"] != cause["last_run"] else ""
        yield f"From run {cause['run']}.{later}"
    yield record_line("witness", {key: cause[key] for key in ("launch", "seq", "tasks", "trace")})
    yield from (record_line("found-in", {"trace": trace}) for trace in cause["found_in"][1:])
    yield from more_lines(cause["traces"] - len(cause["found_in"]))


def _around(answer: Record) -> Iterator[str]:
    yield record_line("task", answer["task"])
    for key in ("waits_for", "waited_for_by"):
        yield from (record_line(key.replace("_", "-"), task) for task in answer[key])
    yield record_line("in-all", {"before": answer["waits_for_count"], "after": answer["waited_for_by_count"]})


def _between(answer: Record) -> Iterator[str]:
    for path in answer["paths"]:
        word = "cycle" if len(answer["paths"]) > 1 else "ordered"
        yield record_line(word, {"first": path[0]["task"], "then": path[-1]["task"], "length": len(path) - 1})
        yield from (record_line("step", step) for step in path)
    if answer["paths"]:
        return
    yield record_line(
        "same-wrap" if answer["same_wrap"] else "unordered", {"tasks": [task["task"] for task in answer["tasks"]]}
    )
    yield from (record_line("task", task) for task in answer["tasks"])
    if ancestry := answer["ancestry"]:
        yield record_line("common-ancestor", ancestry["ancestor"] or {"task": "none"})
        for path in ancestry["paths"]:
            yield record_line(
                "path", {"length": path["edges"], "tasks": ["..." if t is None else t for t in path["tasks"]]}
            )
        yield record_line("missing-edge", dict(zip(("from", "to"), ancestry["edge"], strict=True)))


def _accesses(answer: Record) -> Iterator[str]:
    if not answer["accesses"]:
        yield "untouched"
        return
    yield from map(_conflict, answer["conflicts"])
    yield from [_MORE] * answer["conflicts_truncated"]
    if not answer["conflicts"] and not answer["gaps"]:
        yield "no-conflict"
    yield from map(_access, answer["accesses"])
    yield from [_MORE] * answer["truncated"]


def _conflict(conflict: Record) -> str:
    def both(key: str) -> list[object] | None:
        values = [conflict[side].get(key) for side in ("first", "second")]
        return None if values == [None, None] else ["" if value is None else value for value in values]

    first, second = conflict["first"], conflict["second"]
    place = {
        "launch": first.get("launch"),
        "seq": first.get("seq") if first.get("seq") == second.get("seq") else both("seq"),
    }
    sides = {"tasks": both("task"), "accesses": both("access"), "sources": both("source")}
    return record_line("conflict", place | sides | {"boxes": [_box(first), _box(second)], "doubt": conflict["doubt"]})


def _access(access: Record) -> str:
    first = {"launch": access.get("launch"), "seq": access.get("seq"), "task": access["task"], "box": _box(access)}
    after, rivals = access["last_write"] if access["ordered"] else None, access["conflicts_with"] or None
    said = dict.fromkeys(("last_write", "ordered", "conflicts_with"))
    return record_line(access["access"], first | {"after": after, "unordered-with": rivals} | access | said)


def _box(access: Record) -> str:
    return box_text(access["offset"], access["shape"]).replace(" ", "")
