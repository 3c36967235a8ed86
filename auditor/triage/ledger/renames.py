"""Which new fingerprint takes the place of which that has vanished, within one rule, test and set of loops."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol


class Seen(Protocol):
    """`tensor` is None unless it is the author's name for it."""

    fingerprint: str
    kernel: str | None
    is_finished: bool
    tensor: str | None
    slot: int | None
    source: str | None
    first_run: int
    withdrawn_in: int | None


def forerunners(news: Sequence[Seen], olds: Sequence[Seen]) -> dict[str, list[str]]:
    """For each new fingerprint, the old ones of the same kernel and tensor."""
    by_key: dict[object, list[Seen]] = defaultdict(list)
    for old in olds:
        for key in _keys(old):
            by_key[old.kernel, key].append(old)
    groups: dict[object, list[Seen]] = defaultdict(list)
    for new in news:
        if key := next(((new.kernel, key) for key in _wanted(new) if (new.kernel, key) in by_key), None):
            groups[key].append(new)
    found: dict[str, list[str]] = defaultdict(list)
    for key, own in groups.items():
        for new, old in _pairs(own, by_key[key]):
            # What one audit showed side by side is not one fault.
            if old.withdrawn_in is None or old.withdrawn_in <= new.first_run:
                found[new.fingerprint].append(old.fingerprint)
    return found


def _keys(old: Seen) -> list[object]:
    return [("name", old.tensor) if old.tensor else ("nameless", old.slot), ("slot", old.slot), ("any",)]


def _wanted(new: Seen) -> list[object]:
    """Where either lacks a name, the slot stands for it. One that lacks both may be any tensor."""
    if new.tensor:
        return [("name", new.tensor), ("nameless", new.slot), ("nameless", None)]
    return [("nameless", new.slot), *([("slot", new.slot), ("nameless", None)] if new.slot is not None else [("any",)])]


def _pairs(news: Sequence[Seen], olds: Sequence[Seen]) -> Iterator[tuple[Seen, Seen]]:
    """Those on one line belong together, and the rest keep their order. An old one that is left over joins the last.

    A new one that is left over is another fault, unless the last old one may have stood for several: its dump lacked an
    input of the rule, or was audited again.
    """
    lines: dict[str | None, tuple[list[Seen], list[Seen]]] = defaultdict(lambda: ([], []))
    shared = {new.source for new in news} & {old.source for old in olds}
    for side, some in enumerate((news, olds)):
        for one in sorted(some, key=_line):
            lines[one.source if one.source in shared else None][side].append(one)
    for own_news, own_olds in lines.values():
        own_news = own_news or [news[-1]]
        for at in range(max(len(own_news), len(own_olds)) if own_olds else 0):
            old = own_olds[min(at, len(own_olds) - 1)]
            if at < len(own_olds) or not old.is_finished or old.withdrawn_in is not None:
                yield own_news[min(at, len(own_news) - 1)], old


def _line(seen: Seen) -> int:
    number = re.search(r":(\d{1,9})$", seen.source or "")
    return int(number[1]) if number else 0
