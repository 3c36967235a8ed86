"""What the user accepts: faults, gaps, and cases that dump no more. Editing an entry needs no new audit."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated, Literal

import msgspec
import polars as pl

_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]
SELECTORS = ("rule", "kernel", "tensor", "fingerprint", "case", "stream", "source")
Subject = Literal["faults", "gaps", "retired", "absence"]
_FITTING_SELECTORS = {"faults": SELECTORS, "gaps": ("kernel", "case", "stream"), "retired": ("case", "stream")}


class Suppression(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Whatever it accepts must fit every selector given. In names, `*` stands for any text."""

    rule: _Text | None = None
    kernel: _Text | None = None
    tensor: _Text | None = None
    fingerprint: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{4,16}\Z")] | None = None
    case: _Text | None = None
    stream: _Text | None = None
    source: _Text | None = None
    gaps: bool = False
    retired: bool = False
    reason: _Text
    expires: date | None = None

    def __post_init__(self) -> None:
        if self.gaps and self.retired:
            raise ValueError("a suppression has gaps or retired, not both; a retired case's gaps are accepted anyway")
        given, fitting = {name for name in SELECTORS if getattr(self, name)}, _FITTING_SELECTORS[self.subject]
        entry = "a suppression" if self.subject == "faults" else f"a suppression with {self.subject} = true"
        if unfit := given.difference(fitting):
            raise ValueError(f"{entry} selects by {', '.join(fitting)}, not by {min(unfit)}")
        if not given:
            raise ValueError(f"{entry} needs one of {', '.join(fitting)}")

    @property
    def subject(self) -> Subject:
        return "gaps" if self.gaps else "retired" if self.retired else "faults"

    def accepts(self, subject: Subject) -> bool:
        """A stream that has ended gets no later build, so an entry that retires it accepts its absence outright."""
        return bool(self.retired and self.stream) if subject == "absence" else subject == self.subject

    def has_expired(self, today: date) -> bool:
        return self.expires is not None and self.expires < today

    def matches(self) -> pl.Expr:
        return pl.all_horizontal(fits(name, value) for name in SELECTORS if (value := getattr(self, name)))


def first_fitting(entries: Sequence[Suppression], subject: Subject, today: date, expired: bool = False) -> pl.Expr:
    """For each row, the index of the first entry that fits it, among those that hold or the `expired` ones."""
    chosen = [(at, one) for at, one in enumerate(entries) if one.accepts(subject) and one.has_expired(today) == expired]
    return pl.coalesce(*(pl.when(one.matches()).then(at) for at, one in chosen), pl.lit(None)).cast(pl.Int32)


def reason_of(entries: Sequence[Suppression], index: str) -> pl.Expr:
    reasons = {at: entry.reason for at, entry in enumerate(entries)}
    return pl.col(index).replace_strict(reasons, default=None, return_dtype=pl.String)


def fits(column: str, pattern: str) -> pl.Expr:
    text = pl.col(column).cast(pl.String)
    if column == "fingerprint":
        return text.str.starts_with(pattern)
    if column == "source":  # the end of the file's path will do, with or without the line
        return text.str.contains(rf"(?s)(?:^|[/\\]){_regex(pattern)}(?::\d+)?$")
    whole = text.str.contains(f"(?s)^{_regex(pattern)}$") if "*" in pattern else text == pattern
    if column != "stream":
        return whole
    # Some of a stream's labels will do, with or without their keys.
    labels = (rf"(?:^|[,=]){_regex(label.strip(), '[^,]*')}(?:,|$)" for label in pattern.split(","))
    return whole | pl.all_horizontal(map(text.str.contains, labels))


def _regex(pattern: str, star: str = ".*") -> str:
    return star.join(map(pl.escape_regex, pattern.split("*")))
