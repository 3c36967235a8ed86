"""What makes a fault the same one in another file, night or build.

Magics, pass indices and function counters all change between builds. What stays is where the fault
lies in the kernel, and what it is made of. The tiles of one statement therefore share a site.
"""

import re
from functools import cached_property

from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.sources import Sources
from auditor.kinds.graph.rule import OpDetection

Site = tuple[str | int | None, ...]

_GENERATED_NUMBER = re.compile(r"(?:(?<=CAST_LOCAL_BUF)|(?<=CAST_SYMBOL))\d+")


class Sites:
    def __init__(self, function: Function) -> None:
        self._function = function
        self.sources = Sources(function)

    def of(self, fault: OpDetection) -> Site:
        opcodes = " ".join(sorted({op.opcode for op in fault.involved}))
        tensor = None if fault.tensor is None else self._tensor_name(fault.tensor)
        return self._outputs, *self._place(fault), opcodes, tensor

    def _place(self, fault: OpDetection) -> tuple[str | None, int | None]:
        """Lines count from the function's first, so that an edit higher up in the file changes nothing."""
        source = self.sources.of_fault(fault)
        if source is None:
            return None, None
        return re.split(r"[/\\]", source.file)[-1], source.line - self.sources.first_lines[source.file].line

    @cached_property
    def _outputs(self) -> str:
        """These tell apart the loops of one kernel, whose names can differ by a counter alone."""
        return " ".join(sorted({self._tensor_name(tensor) for tensor in self._function.outcasts}))

    @cached_property
    def _casts(self) -> dict[int, str]:
        sides = ("incast", self._function.incasts), ("outcast", self._function.outcasts)
        return {tensor: f"{side}#{place}" for side, tensors in sides for place, tensor in enumerate(tensors)}

    def _tensor_name(self, tensor: int) -> str:
        symbol = self._function.symbol(tensor) or ""
        name = _GENERATED_NUMBER.sub("", symbol)
        return name if name and name == symbol else self._casts.get(tensor, name)
