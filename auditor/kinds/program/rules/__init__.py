"""The rules on programs, one to a file. A file's docstring is its rule's documentation."""

from typing import TYPE_CHECKING

from auditor.core.rule_list import RuleList

if TYPE_CHECKING:
    from auditor.kinds.program.rule import ProgramRule

RULES: "RuleList[ProgramRule]" = RuleList(
    __name__,
    "pipe_race",
    "flag_unmatched",
    "flag_reused",
    "flag_deadlock",
    "buffer_overlap",
    "buffer_unwritten",
    "buffer_too_small",
    "wrong_operand",
    "unsafe_in_place",
)
