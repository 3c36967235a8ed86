"""The rules on runtime dumps, one to a file. A file's docstring is its rule's documentation."""

from typing import TYPE_CHECKING

from auditor.core.rule_list import RuleList

if TYPE_CHECKING:
    from auditor.kinds.runtime.rule import RuntimeRule

RULES: "RuleList[RuntimeRule]" = RuleList(
    __name__,
    "static_integrity",
    "stitch_legality",
    "cell_write_conflict",
    "write_write_race",
    "read_write_race",
    "dependency_cycle",
    "dangling_successor",
    "wrap_deadlock",
    "cross_sequence_overlap",
    "unwritten_read",
    "out_of_bounds",
    "shared_memory_alias",
    "shared_read_without_wait",
    "wait_before_signal",
    "lost_result",
    "dead_write",
    "partly_written_argument",
)
