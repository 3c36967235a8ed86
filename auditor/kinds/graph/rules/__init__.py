"""The rules on compiler graphs, one to a file. A file's docstring is its rule's documentation."""

from typing import TYPE_CHECKING

from auditor.core.rule_list import RuleList

if TYPE_CHECKING:
    from auditor.kinds.graph.rule import GraphRule

RULES: "RuleList[GraphRule]" = RuleList(
    __name__,
    "unproduced_read",
    "no_incast",
    "incast_unused",
    "no_outcast",
    "outcast_unwritten",
    "gather_feeds_gather",
    "gather_fanout",
    "view_fanout",
    "op_cycle",
    "subgraph_cycle",
    "view_assemble_ddr",
    "assemble_no_attr",
    "assemble_shift",
    "assemble_coverage",
    "assemble_dest_overlap",
    "op_outside_subgraphs",
    "subgraph_empty",
    "store_without_producer",
    "load_without_consumer",
    "leftover_op",
)
