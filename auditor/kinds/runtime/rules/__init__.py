"""The rules on runtime dumps, one to a file. A file's docstring is its rule's documentation."""

from auditor.kinds.runtime.rules import (
    cell_write_conflict,
    cross_sequence_overlap,
    dangling_successor,
    dependency_cycle,
    read_write_race,
    static_integrity,
    stitch_legality,
    unwritten_read,
    wrap_deadlock,
    write_write_race,
)

RULES = (
    static_integrity.RULE,
    stitch_legality.RULE,
    cell_write_conflict.RULE,
    write_write_race.RULE,
    read_write_race.RULE,
    dependency_cycle.RULE,
    dangling_successor.RULE,
    wrap_deadlock.RULE,
    cross_sequence_overlap.RULE,
    unwritten_read.RULE,
)
