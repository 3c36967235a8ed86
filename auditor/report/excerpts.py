"""The lines of a kernel that a finding is about, with a little context from the same function."""

import contextlib
import re
import textwrap
from datetime import datetime
from typing import NamedTuple

import msgspec

from auditor.core.evidence import Evidence
from auditor.report.kernel_code import kernel_lines
from auditor.report.source_files import SourceFile, SourceRoot

_CONTEXT = 2
_MOST_PLACES = 4
_MOST_COLUMNS = 200
# By access, and whether the line is only the arithmetic beside it.
_MARKS = {
    ("write", False): "the write",
    ("read", False): "the read",
    ("write", True): "computes what is written",
    ("read", True): "uses what is read",
}
_BOTH = {"the write": "both writes", "computes what is written": "computes what both write"}
_DUMP_TIME = re.compile(r"(?<![^/])output_(\d{8}_\d{6})")


class Line(NamedTuple):
    """`mark` is None for context. It is empty where the finding has no word for the line."""

    number: int
    text: str
    mark: str | None


class Excerpt(msgspec.Struct):
    """`marks` are by line number. `lines` is empty where the file is not at hand."""

    path: str
    marks: dict[int, str]
    lines: list[Line]
    is_newer_than_dump: bool = False

    @property
    def caveat(self) -> str | None:
        return "This file is newer than the dump, so its lines may have moved." if self.is_newer_than_dump else None

    def dedented(self) -> "Excerpt":
        """Without the indentation that all its lines share, for a narrow screen."""
        texts = textwrap.dedent("\n".join(line.text for line in self.lines)).split("\n")
        lines = [line._replace(text=text) for line, text in zip(self.lines, texts, strict=True)]
        return msgspec.structs.replace(self, lines=lines)


def excerpts(evidence: Evidence, source: str | None, kernel: str | None, name: str, root: SourceRoot) -> list[Excerpt]:
    """One for each file. `source`, `kernel` and `name` are the finding's columns."""
    by_file: dict[str, dict[int, str]] = {}
    for place, mark in list(_marks(evidence, source).items())[:_MOST_PLACES]:
        path, _, number = place.rpartition(":")
        if path and number.isdecimal() and len(number) < 10:
            by_file.setdefault(path, {})[int(number)] = mark
    return [_excerpt(path, marks, root.find(path, kernel), name) for path, marks in by_file.items()]


def _marks(evidence: Evidence, source: str | None) -> dict[str, str]:
    accesses: dict[str, list[str]] = {}
    for party in evidence.involved:
        if party.source:
            accesses.setdefault(party.source, []).extend([_MARKS[party.access, party.near]] if party.access else [])
    total = sum(map(len, accesses.values()))
    marks = {place: _mark(own, total) for place, own in accesses.items()}
    if source and not total:
        return {source: "near here" if evidence.is_near else ""} | ({} if evidence.is_near else marks)
    return marks


def _mark(accesses: list[str], total: int) -> str:
    if len(accesses) == total == 2 and accesses[0] == accesses[1]:
        return _BOTH.get(accesses[0], accesses[0])
    return " and ".join(dict.fromkeys(accesses))


def _excerpt(path: str, marks: dict[int, str], file: SourceFile | None, name: str) -> Excerpt:
    bounds = {at: kernel_lines(file.blocks if file else [], at) for at in marks}
    # A file with no kernel code at a marked line is not the one that was compiled.
    if not file or not all(own and file.lines[at - 1].strip() for at, own in bounds.items()):
        return Excerpt(path, marks, [])
    near = {at + step for at in marks for step in range(-_CONTEXT, _CONTEXT + 1)}
    near |= {at + 1 for at in near if at + 2 in near}  # as short as the dots that would stand for it
    shown = [at for at in sorted(near) if any(at in own for own in bounds.values())]
    lines = [Line(at, _cut(file.lines[at - 1]), marks.get(at)) for at in shown]
    return Excerpt(file.path, marks, lines, _is_newer(file, name))


def _is_newer(file: SourceFile, name: str) -> bool:
    """By the local time that PyPTO gives the dump's folder, which outlasts copying."""
    with contextlib.suppress(IndexError, ValueError, OverflowError):
        return int(file.modified) > datetime.strptime(_DUMP_TIME.findall(name)[-1], "%Y%m%d_%H%M%S").timestamp()
    return False


def _cut(text: str) -> str:
    text = text.expandtabs(4).rstrip()
    return text if len(text) <= _MOST_COLUMNS else f"{text[:_MOST_COLUMNS]}..."
