"""The lives of faults, as a table or one by one."""

from collections.abc import Iterator
from typing import Any

import polars as pl
import typer

from auditor.core.wording import count, more_lines, printable, table_lines
from auditor.report.lives import HOW_TO_CLOSE, moment
from auditor.triage.causes import records

Record = dict[str, Any]

_HEADING = "fingerprint", "state", "severity", "rule", "case", "stream", "first seen", "fixed", "reopened", "showed"
_SPELLS_SHOWN = 10


def history_lines(faults: pl.DataFrame, top: int | None, in_full: bool) -> Iterator[str]:
    shown = records(faults[:top])
    if not shown:
        yield "No fault has been seen."
    elif in_full:
        for fault in shown:
            yield ""
            yield from _life(fault)
    else:
        yield from table_lines([_HEADING, *(list(map(printable, _row(fault))) for fault in shown)], rule_gap="  ")
    yield from more_lines(len(faults) - len(shown), "fault")


def _state(fault: Record) -> str:
    return "open, new" if fault["is_new"] else str(fault["state"])


def _row(fault: Record) -> list[object]:
    return [
        *(fault["fingerprint"], _state(fault), fault["severity"], fault["rule"], fault["case"], fault["stream"] or ""),
        *(moment(fault["first_seen"], fault["first_labels"]), moment(fault["fixed_at"] or "")),
        *(fault["reopened"], f"{fault['seen']} of {fault['checked']}"),
    ]


def _life(fault: Record) -> Iterator[str]:
    place = "".join(f" {word} {fault[key]}" for word, key in (("in", "kernel"), ("at", "source")) if fault[key])
    yield typer.style(printable(f"{fault['severity']} {fault['rule']}{place} [{fault['fingerprint']}]"), bold=True)
    rows = [
        ("Case", fault["case"]),
        *[("Stream", fault["stream"])] * bool(fault["stream"]),
        ("State", _state(fault) + (f": {fault['suppressed']}" if fault["suppressed"] else "")),
    ]
    if not fault["clean_at"]:
        rows.append(("Last clean", "none: no earlier dump of this case passed the rule"))
    dumps = [("Last clean", "clean", "clean_at"), ("First seen", "first", "first_seen")]
    dumps += [("Clean again", "passed", "passed_at"), ("Came back", "opened", "opened_at")] * bool(fault["reopened"])
    for title, dump, time in (*dumps, ("Last seen", "last", "last_seen"), ("Fixed", "fixed", "fixed_at")):
        if fault[time]:
            rows.append((title, f"{moment(fault[time], fault[f'{dump}_labels'])}  {fault[f'{dump}_trace']}"))
    rows += [
        ("Showed", f"in {fault['seen']:,} of {count(fault['checked'], 'check')}"),
        ("Reopened", count(fault["reopened"], "time")),
    ]
    if fault["reopened"]:
        spells = (
            f"{moment(one['opened_at'])} to {moment(one['fixed_at'] or 'now')}"
            for one in fault["spells"][-_SPELLS_SHOWN:]
        )
        rows += [("" if at else "Open from", spell) for at, spell in enumerate(spells)]
    if others := [one for one in fault["fingerprints"] if one != fault["fingerprint"]]:
        rows.append(("Also known as", ", ".join(others)))
    yield from (f"  {line}" for line in table_lines([[title, printable(text)] for title, text in rows]))
    yield from [f"  {HOW_TO_CLOSE}"] * (fault["state"] == "open")
