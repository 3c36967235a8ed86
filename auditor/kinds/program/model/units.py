"""A program's units: the code that runs as one task on one core, or as one wrap on up to three."""

from dataclasses import dataclass
from functools import cached_property

from auditor.kinds.program_file.schema import ENTRY, LEAF, ROOT, WRAP_PART, Document, Function, Operation


@dataclass(eq=False)
class Unit:
    """`parts` has one leaf, or one for each core of a wrap. `name` is that of the leaf, or of the unsplit one."""

    program: "Program"
    name: str
    parts: list[Function]
    is_wrap: bool = False

    @property
    def calls(self) -> list[Operation]:
        """The parts of a wrap are all called with the same arguments."""
        return self.program.calls.get(str(self.parts[0].hash), [])


class Program:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.leaves = [function for function in document.functions if function.graphtype == LEAF]

    def units(self) -> list[Unit]:
        """The unsplit leaf of a wrap stays in the file, but is never called."""
        wraps: dict[tuple[str | None, int | None], Unit] = {}
        plain = []
        for leaf in self.leaves:
            if match := WRAP_PART.fullmatch(leaf.rawname or ""):
                wrap = wraps.setdefault((match[1], leaf.parent_funcmagic), Unit(self, match[1], [], is_wrap=True))
                wrap.parts.append(leaf)
            else:
                plain.append(leaf)
        plain = [leaf for leaf in plain if (leaf.rawname, leaf.parent_funcmagic) not in wraps]
        return [*(Unit(self, leaf.rawname or f"leaf {leaf.hash}", [leaf]) for leaf in plain), *wraps.values()]

    @property
    def is_empty(self) -> bool:
        """Whether it was compiled to the end, and the kernel has no op."""
        own = [function for function in self.document.functions if function.graphtype != ENTRY]
        return any(function.graphtype == ROOT for function in own) and all(function.is_empty for function in own)

    @cached_property
    def chip(self) -> str | None:
        """No key names it. Only the 910 needs `BAR.V`, and only the 950 has wraps."""
        if any(op.opcode == "BAR.V" for leaf in self.leaves for op in leaf.operations):
            return "910"
        return "950" if any(WRAP_PART.fullmatch(leaf.rawname or "") for leaf in self.leaves) else None

    @cached_property
    def calls(self) -> dict[str, list[Operation]]:
        """By the hash of the leaf that is called."""
        calls: dict[str, list[Operation]] = {}
        for function in self.document.functions:
            for op in function.operations if function.graphtype == ROOT else ():
                if op.calleehash is not None:
                    calls.setdefault(str(op.calleehash), []).append(op)
        return calls

    @cached_property
    def absent_leaves(self) -> list[str]:
        """The hashes of those that are called and not in the file."""
        return sorted(self.calls.keys() - {str(leaf.hash) for leaf in self.leaves})
