"""Which lines of a Python file are a kernel's. Reports get published, so they show no others."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Block(NamedTuple):
    """A function, or a `with pypto.function(...)`, which has no `name`. Its `lines` start at its decorators."""

    name: str | None
    lines: range
    shown: frozenset[int]


def blocks_of(text: str) -> list[Block]:
    """Kernel code uses PyPTO, or is named by code that does. Raises what `ast.parse` raises."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(text)))
    pypto = {"pypto", *_imported_from_pypto(nodes)}
    parts = {node: list(_parts_of(node)) for node in nodes if isinstance(node, ast.stmt) and _is_block(node)}
    using = {node for node, own in parts.items() if _names_in(own) & pypto}
    named = {name for node in using for name in _names_in(ast.walk(node))}
    blocks = []
    for node, own in parts.items():
        name = getattr(node, "name", None)
        blocks.append(
            Block(name, _lines_of(node), _shown(node, own) if node in using or name in named else frozenset())
        )
    return blocks


def kernel_lines(blocks: list[Block], line: int) -> frozenset[int]:
    """Those that the innermost block around a line may show, if the line is among them."""
    around = [block for block in blocks if line in block.lines]
    inner = min(around, key=lambda block: len(block.lines), default=None)
    return inner.shown if inner and line in inner.shown else frozenset()


def _shown(node: ast.stmt, parts: list[ast.AST]) -> frozenset[int]:
    """Without decorators, inner blocks and a signature with defaults, none of which is the kernel's to run."""
    has_defaults = isinstance(node, _Function) and any([*node.args.defaults, *node.args.kw_defaults])
    first = node.body[0].lineno if isinstance(node, _Function) and has_defaults else node.lineno
    inner = (_lines_of(part) for part in parts if isinstance(part, ast.stmt) and _is_block(part))
    return frozenset(range(first, _lines_of(node).stop)).difference(*inner)


def _parts_of(block: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but it does not enter inner blocks."""
    waiting = list(ast.iter_child_nodes(block))
    while waiting:
        yield (node := waiting.pop())
        waiting += () if _is_block(node) else ast.iter_child_nodes(node)


def _imported_from_pypto(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if "pypto" in f"{getattr(node, 'module', '')}.{alias.name}".split("."):
                    yield alias.asname or alias.name


def _is_block(node: ast.AST) -> bool:
    calls = (item.context_expr for item in node.items) if isinstance(node, ast.With) else ()
    return isinstance(node, _Function) or any(
        isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] == "function" for call in calls
    )


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _lines_of(node: ast.stmt) -> range:
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)
