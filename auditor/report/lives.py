"""Sentences on a fault's life and on cases, which every format shares."""

from collections.abc import Iterator, Mapping
from typing import Any

from auditor.core.wording import count, few
from auditor.store.manifest import Manifest

Record = Mapping[str, Any]

HOW_TO_CLOSE = (
    "A fault stays open until a later build passes the rule on its case, kernel and shapes, "
    "or a [[suppress]] entry accepts it."
)
HOW_TO_RETIRE = "If a case will dump no more, add a [[suppress]] entry with its case or stream and retired = true."
_PROPOSALS = {
    "note_labels": 'add "{value}" to note_labels',
    "label": "give every scan one label, as in --label {value}",
}


def is_named(stream: str | None) -> bool:
    """Whether labels name the stream. Otherwise it is the path of a source."""
    return "=" in (stream or "").partition("/")[0]


def case_title(row: Record) -> str:
    """A case with its stream, if labels name that."""
    return f"{row['case']} ({row['stream']})" if is_named(row.get("stream")) else row["case"]


def moment(time: str, labels: Mapping[str, str] | None = None) -> str:
    """Of a time as `records` gives it."""
    told = ", ".join(f"{key}={value}" for key, value in (labels or {}).items())
    return time[:16].replace("T", " ") + (f" ({told})" if told else "")


def life(cause: Record, with_case: bool = True) -> str:
    """Of a fault, or of a cause of a diff by its first fault."""
    others = f" and {cause['cases'] - 1:,} more" if cause.get("cases", 1) > 1 else ""
    where = f" in case {case_title(cause)}{others}" * with_case
    if cause["fixed_at"]:
        fixed = moment(cause["fixed_at"], cause["fixed_labels"])
        return f"Fixed{where} on {fixed}, first seen {moment(cause['first_seen'])}."
    verb = "Back" if cause["reopened"] else "Present" if cause["suppressed"] else "Open"
    sentences = [f"{verb}{where} since {moment(cause['opened_at'], cause['opened_labels'])}."]
    if cause["passed_at"]:
        sentences.append(f"Last clean on {moment(cause['passed_at'], cause['passed_labels'])}.")
    if cause["checked"] > cause["seen"]:
        sentences.append(f"It showed in {cause['seen']:,} of {count(cause['checked'], 'check')}.")
    if cause["expired_at"]:
        sentences.append("Its suppression has expired.")
    if not cause["is_in_newest_night"]:
        sentences.append(f"Last seen on {moment(cause['last_seen'])}; the dumps since then do not settle it.")
    return " ".join(sentences)


def case_trouble(case: Record) -> str:
    """Of a case that is missing or unchecked."""
    faults = f" It has {count(case['open_faults'], 'open fault')}." if case["open_faults"] else ""
    if case["state"] == "missing":
        return f"No dump since {moment(case['dumped_at'])}.{faults}"
    name = f"{case['name']}: " * (case["name"] != case["case"])
    return f"{name}{case['reason']}.{faults}"


def state_counts(totals: Record) -> str:
    causes = totals["causes"]
    counts = ", ".join(f"{number:,} {state.replace('_', ' ')}" for state, number in causes.items())
    cases = [
        f"{count(totals[key], 'case')} {how}"
        for key, how in (("missing", "missing"), ("unchecked", "not fully checked"))
        if totals[key]
    ]
    against = f" against run {totals['baseline']}" if totals["baseline"] else ""
    return "; ".join([f"Causes{against}: {counts}", *cases]) + "."


def ledger_notes(manifest: Manifest) -> Iterator[str]:
    if against := manifest.get("against"):
        streams = few([stream or "its stream" for stream in against["streams"]], 3, "; ")
        known = count(against["known"], "cause")
        yield f"Left out: {known} that {against['store']} already has in {streams}."
    if not (ledger := manifest.get("ledger")):
        return
    for damage in ledger["damaged"]:
        yield f"An earlier run is damaged, and the ledger was rebuilt from what is left: {damage}"
    if withdrawn := ledger["withdrawn"]:
        yield f"Withdrawn, and not fixed: {count(withdrawn, 'fault')} that the same dumps no longer show."
    if proposal := ledger["proposal"]:
        advice = _PROPOSALS.get(proposal["setting"], "set {setting} = '{value}'").format_map(proposal)
        examples = " and then ".join(proposal["examples"])
        trouble = f"Cases do not repeat from build to build ({examples}), so no fault can be fixed."
        yield f"{trouble} If those are one test, {advice}"
