"""Verdicts on the labelled runtime samples, beside the exit statuses of upstream's checkers that the labels record."""

import json
import re
from collections import Counter

import auditor
from benchmarks.timing import samples_parser


def upstream_answer(label: dict) -> str:
    dependencies, overlaps = (label["upstream"][checker]["exit"] for checker in ("dep", "overlap"))
    if 1 in (dependencies, overlaps):
        return "one fails it"
    return "both pass it" if dependencies == overlaps == 0 else "one refuses it or times out"


def main() -> None:
    runtime = samples_parser(__doc__).parse_args().samples / "runtime"
    for group in ("real", "constructed"):
        labels = json.loads((runtime / group / "EXPECTED.json").read_text())
        counts: Counter[tuple[str, str, str]] = Counter()
        for name, verdict in auditor.check(runtime / group, ignore=["program"]).traces["name", "verdict"].rows():
            label = labels[re.sub(r".*!/", "", name)]
            counts[label["verdict"], verdict, upstream_answer(label)] += 1
        for (label, ours, theirs), count in sorted(counts.items()):
            print(f"{group:12} labelled {label:11} ours {ours:11} upstream: {theirs:28} {count:3}")


if __name__ == "__main__":
    main()
