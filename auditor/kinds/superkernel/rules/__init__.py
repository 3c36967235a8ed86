"""The rules on SuperKernel dumps, one to a file and by stage. A file's docstring is its rule's documentation."""

from typing import TYPE_CHECKING

from auditor.core.rule_list import RuleList

if TYPE_CHECKING:
    from auditor.kinds.superkernel.rule import ScopeRule

RULES: "RuleList[ScopeRule]" = RuleList(
    __name__,
    "log_mismatch",
    "task_unmapped",
    "task_missing",
    "task_duplicated",
    "task_wrong_queue",
    "block_count_mismatch",
    "all_core_sync_mismatch",
    "debug_sync_all",
    "sync_wrong_queue",
    "early_start_mismatch",
    "all_sync_mismatch",
    "unmatched_wait",
    "unmatched_set",
    "wait_after_exit",
    "deadlock",
    "mix_halves_serialized",
    "dependency_not_enforced",
    "event_not_ordered",
    "flag_overflow",
    "redundant_sync",
    "plan_not_minimal",
)
