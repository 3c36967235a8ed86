"""A smaller `program.json`: some leaves whole, and of the other functions what tells where those are called."""

from collections.abc import Collection

import msgspec
from msgspec import Raw

from auditor.io import jsonfile
from auditor.io.files import File
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.program_file.reader import read_program
from auditor.kinds.program_file.schema import LEAF, ROOT, TILE_GRAPH, WRAP_PART, Function

_Entry = dict[str, Raw]

_ROWS = msgspec.json.Decoder(list[Raw])
_BASICS = (
    *("hash", "graphtype", "functype", "funcmagic", "parent_funcmagic", "root_func_magic"),
    *("rawname", "func_magicname", "file", "line", "incasts", "outcasts"),
)


class _Text(msgspec.Struct, omit_defaults=True):
    """The program with every key of its functions, as it is written."""

    functions: list[_Entry]
    version: str | None = None
    entryhash: str | int | None = None


class ProgramCutter:
    def __init__(self, file: File) -> None:
        self.functions = read_program(file).functions
        self._text = jsonfile.decode(file, PROGRAM, _Text)

    def cut(self, leaves: Collection[str], roots: Collection[str] = ()) -> bytes:
        """Both are given by their hashes. Only these roots keep their calls of the leaves; by default all do."""
        kept = self._with_their_wraps(leaves)
        hashes = {str(leaf.hash) for leaf in kept}
        calls = {
            root: [at for at, op in enumerate(root.operations) if str(op.calleehash) in hashes]
            for root in self.functions
            if root.graphtype == ROOT and (not roots or str(root.hash) in roots)
        }
        calls = {root: own for root, own in calls.items() if own or roots}
        subgraphs: dict[int | None, set[int]] = {
            root.funcmagic: {root.operations[at].subgraphid for at in own} for root, own in calls.items()
        }
        entries = []
        for function, entry in zip(self.functions, self._text.functions, strict=True):
            if function.graphtype == LEAF:
                entries += [entry] * (function in kept)
            elif function in calls:  # the memory table of a runtime dump may name any of a root's raw tensors
                entries.append(_thinned(function, entry, calls[function]) | {"rawtensors": function.raw_tensors_text})
            elif function.graphtype == TILE_GRAPH:
                ops = _telling_lines(function, subgraphs.get(function.root_func_magic, ()))
                entries.append(_thinned(function, entry, ops))
            else:
                entries.append(_thinned(function, entry, ()))
        text = msgspec.json.encode(msgspec.structs.replace(self._text, functions=entries))
        return msgspec.json.format(text, indent=-1)

    def _with_their_wraps(self, hashes: Collection[str]) -> set[Function]:
        def unit(leaf: Function) -> object:
            part = WRAP_PART.fullmatch(leaf.rawname or "")
            return (part[1], leaf.parent_funcmagic) if part else leaf

        leaves = [function for function in self.functions if function.graphtype == LEAF]
        units = {unit(leaf) for leaf in leaves if str(leaf.hash) in hashes}
        return {leaf for leaf in leaves if unit(leaf) in units}


def _telling_lines(graph: Function, subgraphs: Collection[int]) -> list[int]:
    """The ops of these subgraphs, and one of every other line, since a fingerprint has a line's rank among all."""
    of_lines = {(op.file, op.line): at for at, op in enumerate(graph.operations)}
    return sorted({at for at, op in enumerate(graph.operations) if op.subgraphid in subgraphs} | {*of_lines.values()})


def _thinned(function: Function, entry: _Entry, ops: Collection[int]) -> _Entry:
    """With the ops at these places, and the tensors that they or the function's callers use."""
    used = {tensor for writes in (False, True) for tensor, _ in function.casts(writes)}
    used.update(tensor for at in ops for writes in (False, True) for tensor in function.operations[at].side(writes))
    tensors = [at for at, tensor in enumerate(function.tensors) if tensor.magic in used]
    raws = {function.tensors[at].rawtensor for at in tensors}
    raw_tensors = [at for at, raw in enumerate(function.raw_tensors) if raw.rawmagic in raws]
    return {key: entry[key] for key in _BASICS if key in entry} | {
        "operations": _chosen(function.operations_text, ops),
        "tensors": _chosen(function.tensors_text, tensors),
        "rawtensors": _chosen(function.raw_tensors_text, raw_tensors),
    }


def _chosen(table: Raw, places: Collection[int]) -> Raw:
    rows = _ROWS.decode(table) if places else []
    return Raw(msgspec.json.encode([rows[at] for at in places]))
