"""Which lines of a Python file are a kernel's. Reports get published, so they show no others."""

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Block(NamedTuple):
    """A function, or a `with pypto.function(...)`, which has no `name`."""

    name: str | None
    lines: range
    is_kernel_code: bool


def blocks_of(text: str) -> list[Block]:
    """Kernel code uses PyPTO, or is named by code that does. Raises what `ast.parse` raises."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(text)))
    pypto = {"pypto", *_imported_from_pypto(nodes)}
    statements = (node for node in nodes if isinstance(node, ast.stmt))
    uses = {node: _names_in(node) for node in statements if isinstance(node, _Function) or _opens_function(node)}
    named = {name for names in uses.values() if names & pypto for name in names}
    return [
        Block(name := getattr(node, "name", None), _lines_of(node), bool(names & pypto) or name in named)
        for node, names in uses.items()
    ]


def kernel_lines(blocks: list[Block], line: int) -> range:
    """Those of the innermost block around a line, if that is kernel code."""
    around = [block for block in blocks if line in block.lines]
    inner = min(around, key=lambda block: len(block.lines), default=None)
    return inner.lines if inner and inner.is_kernel_code else range(0)


def _imported_from_pypto(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if "pypto" in f"{getattr(node, 'module', '')}.{alias.name}".split("."):
                    yield alias.asname or alias.name


def _opens_function(node: ast.AST) -> bool:
    calls = (item.context_expr for item in node.items) if isinstance(node, ast.With) else ()
    return any(isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] == "function" for call in calls)


def _names_in(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def _lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
