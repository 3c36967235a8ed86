"""What a compiled kernel does with its arguments, from the files in its folder."""

from __future__ import annotations

import os
import re
from typing import Any

_VALUE_READ = re.compile(rb"RUNTIME_GetInputData\w*\(ARG_([^,)]+)")


def steering_names(folder: str) -> set[str]:
    """The arguments whose values decide loops, branches or offsets. program.json lacks the first two."""
    sources, names = os.path.join(folder, "kernel_aicpu"), set()
    for source in os.listdir(sources):
        if source.endswith((".h", ".cpp")):
            with open(os.path.join(sources, source), "rb") as file:
                names |= {name.decode() for name in _VALUE_READ.findall(file.read())}
    return names


def written_names(folder: str) -> set[str]:
    """The tensors that the kernel may write. One that it reshapes in place may be written under its other name."""
    import json

    with open(os.path.join(folder, "program.json"), "rb") as file:
        return {name for function in json.load(file)["functions"] for name in _written_by(function) if name}


def _written_by(function: dict[str, Any]) -> set[str | None]:
    symbols = {raw["rawmagic"]: raw.get("symbol") for raw in function["rawtensors"]}
    written = {magic for magic, _ in function["outcasts"]}
    for operation in function["operations"]:
        if operation["opcode"] == "RESHAPE" and written.intersection(operation["ooperands"]):
            written.update(operation["ioperands"])
    return {symbols[tensor["rawtensor"]] for tensor in function["tensors"] if tensor["magic"] in written}
