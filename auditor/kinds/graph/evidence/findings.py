"""From a rule's fault to a finding that names function, pass, op, tensor and kernel line."""

from typing import Any

from auditor.core import argument
from auditor.core.findings import Finding
from auditor.kinds.graph.evidence.blame import Blame
from auditor.kinds.graph.evidence.sites import Sites
from auditor.kinds.graph.formats.schema import Op
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.sources import Source
from auditor.kinds.graph.rule import Fault, GraphRule, by_magic

_DESCRIBED_OPS = 32


def finding_of(rule: GraphRule, fault: Fault, function: Function, sites: Sites, blame: Blame | None) -> Finding:
    phase, source = function.checked_as, sites.sources.of_fault(fault)
    place = f", {'near' if source.is_near else 'at'} {source}" if source else ""
    involved = fault.involved
    on_path = set(fault.details.get("path", ())[:_DESCRIBED_OPS])
    described = sorted(involved, key=lambda op: op.magic not in on_path)[:_DESCRIBED_OPS]
    evidence = {
        "function": function.name,
        "pass": phase.pass_name,
        "phase": phase.side,
        "op": fault.op.magic if fault.op else None,
        "tensor": fault.tensor,
        "ops": [op.magic for op in by_magic(fault.ops)],
        "consumers": [op.magic for op in by_magic(fault.consumers)],
        **_source_keys(source),
        "nodes": [_node(op, sites.sources.of_op(op)) for op in described],
        **fault.details,
        "blame": blame.evidence() if blame else None,
        "problem": f"In {function.name} {phase}{place}: {fault.problem}.",
        "cause": blame.sentence() if blame else None,
        "remedy": rule.remedy,
    }
    return Finding(
        rule=rule.name,
        severity=rule.severity,
        site=sites.of(fault),
        message=argument.message(evidence),
        tasks=[op.magic for op in involved],
        tensor=None if fault.tensor is None else function.symbol(fault.tensor),
        function=function.name,
        source=evidence["source"],
        evidence=evidence,
    )


def _node(op: Op, source: Source | None) -> dict[str, Any]:
    subgraph = op.subgraphid if op.subgraphid >= 0 else None
    return {"op": op.magic, "opcode": op.opcode, "subgraph": subgraph, **_source_keys(source)}


def _source_keys(source: Source | None) -> dict[str, Any]:
    return {"source": str(source) if source else None, "near": bool(source and source.is_near)}
