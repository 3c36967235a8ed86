"""The answers of `explain` as text. A line about a task starts with a fixed word and goes on in key=value."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from auditor.core.evidence import Evidence
from auditor.core.figures import Figure, Ops, QueueRow, Queues, QueueWindow
from auditor.core.tasks import box_text
from auditor.core.wording import more_lines, printable
from auditor.report.terminal.findings import cause_lines

Record = dict[str, Any]

_UNSAID = ("access", "offset", "shape", "base", "end", "root", "location")


def explanation_lines(answer: Record) -> Iterator[str]:
    if "fingerprint" in answer:
        yield from _cause(answer)
        return
    yield _line("trace", {key: answer.get(key) for key in ("kind", "launch", "seq", "function", "trace")})
    yield from (_accesses if "accesses" in answer else _between if "paths" in answer else _around)(answer)
    yield from (f"INCOMPLETE: {printable(gap)}" for gap in answer["gaps"])


def queue_rows(queue: QueueWindow) -> Iterator[QueueRow | None]:
    """A window on a queue, with None for entries that are left out."""
    for number, stretch in enumerate(queue["runs"]):
        if number or queue["more_before"]:
            yield None
        yield from stretch
    if queue["more_after"]:
        yield None


def entry_text(row: QueueRow) -> str:
    return f"{row['name']} (task {row['task']})" if row["op"] == "kernel" else row["name"] or row["op"]


def _cause(cause: Record) -> Iterator[str]:
    evidence = Evidence.of(cause["evidence"])
    yield from cause_lines(cause)
    yield from (f"  {printable(sentence)}" for sentence in evidence.background())
    yield from _figure(evidence.figure)
    yield ""
    if cause["run"]:
        later = f" It is not in the last run, {cause['last_run']}." if cause["run"] != cause["last_run"] else ""
        later += " It is only in traces whose case has newer ones." * cause["is_stale"]
        yield f"From run {cause['run']}.{later}"
    yield _line("witness", {key: cause[key] for key in ("launch", "seq", "tasks", "trace")})
    yield from (_line("found-in", {"trace": trace}) for trace in cause["found_in"][1:])
    yield from more_lines(cause["traces"] - len(cause["found_in"]))


def _figure(figure: Figure) -> Iterator[str]:
    match figure:
        case Ops():
            yield from (f"  {_line('op', node)}" for node in figure.nodes)
        case Queues():
            for name, queue in figure.queues.items():
                yield f"  {name.upper()} queue, {queue['length']:,} entries:"
                for row in queue_rows(queue):
                    mark = ">" if row and row["position"] in queue["marked"] else " "
                    yield f"  {mark} {row['position']:>4} {printable(entry_text(row))}" if row else "     ..."


def _around(answer: Record) -> Iterator[str]:
    yield _line("task", answer["task"])
    for key in ("waits_for", "waited_for_by"):
        yield from (_line(key.replace("_", "-"), task) for task in answer[key])
    yield _line("in-all", {"before": answer["waits_for_count"], "after": answer["waited_for_by_count"]})


def _between(answer: Record) -> Iterator[str]:
    for path in answer["paths"]:
        word = "cycle" if len(answer["paths"]) > 1 else "ordered"
        yield _line(word, {"first": path[0]["task"], "then": path[-1]["task"], "length": len(path) - 1})
        yield from (_line("step", step) for step in path)
    if answer["paths"]:
        return
    yield _line(
        "same-wrap" if answer["same_wrap"] else "unordered", {"tasks": [task["task"] for task in answer["tasks"]]}
    )
    yield from (_line("task", task) for task in answer["tasks"])
    if ancestry := answer["ancestry"]:
        yield _line("common-ancestor", ancestry["ancestor"] or {"task": "none"})
        for path in ancestry["paths"]:
            yield _line("path", {"length": path["edges"], "tasks": ["..." if t is None else t for t in path["tasks"]]})
        yield _line("missing-edge", dict(zip(("from", "to"), ancestry["edge"], strict=True)))


def _accesses(answer: Record) -> Iterator[str]:
    for access in answer["accesses"]:
        box = box_text(access["offset"], access["shape"]).replace(" ", "")
        since = {"after" if access["ordered"] else "unordered-with": access["last_write"]}
        first = {"launch": access.get("launch"), "seq": access.get("seq"), "task": access["task"], "box": box, **since}
        yield _line(access["access"], first | access | {"last_write": None, "ordered": None})
    if not answer["accesses"]:
        yield "untouched"
    if answer["truncated"]:
        yield "... and more; --top shows more, and --seq picks a sequence."


def _line(word: str, record: Mapping[str, object]) -> str:
    said = ((key, value) for key, value in record.items() if key not in _UNSAID and value is not None)
    return " ".join([word, *(f"{key}={_value(value)}" for key, value in said if value is not False)])


def _value(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return printable(json.dumps(text, ensure_ascii=False) if re.search(r"[\s\"'=\\]|^$", text) else text)
