"""From a rule's fault to one that names function, pass, op, tensor and kernel line."""

from auditor.core.evidence import Evidence
from auditor.core.figures import OpNode, Ops
from auditor.core.findings import Detection
from auditor.kinds.graph.evidence.blame import Blame
from auditor.kinds.graph.evidence.sites import Site, Sites
from auditor.kinds.graph.formats.schema import Op
from auditor.kinds.graph.model.function import Function
from auditor.kinds.graph.model.sources import Source
from auditor.kinds.graph.rule import GraphRule, OpDetection, by_magic

_DESCRIBED_OPS = 32


def fault_of(
    rule: GraphRule, fault: OpDetection, function: Function, sites: Sites, site: Site, blame: Blame | None
) -> Detection:
    phase, source = function.checked_as, sites.sources.of_fault(fault)
    place = f", {'near' if source.is_near else 'at'} {source}" if source else ""
    involved = fault.involved
    on_path = set(fault.drawn.get("path", ())[:_DESCRIBED_OPS])
    described = sorted(involved, key=lambda op: op.magic not in on_path)[:_DESCRIBED_OPS]
    figure = Ops(
        function=function.name,
        op=fault.op.magic if fault.op else None,
        tensor=fault.tensor,
        consumers=[op.magic for op in by_magic(fault.consumers)],
        source=str(source) if source else None,
        near=bool(source and source.is_near),
        nodes=[_node(op, sites.sources.of_op(op)) for op in described],
        ops=[op.magic for op in by_magic(fault.ops)],
        **fault.drawn,
    )
    evidence = Evidence(
        problem=f"{phase.side} {phase.pass_name}{place}: {fault.problem}.",
        cause=blame.sentence() if blame else None,
        remedy=rule.remedy,
        figure=figure,
        details={
            "pass": phase.pass_name,
            "phase": phase.side,
            **fault.details,
            "blame": blame.evidence() if blame else None,
        },
    )
    return Detection(
        site=site,
        tasks=[op.magic for op in involved],
        tensor=None if fault.tensor is None else function.symbol(fault.tensor),
        function=function.name,
        source=figure.source,
        evidence=evidence,
    )


def _node(op: Op, source: Source | None) -> OpNode:
    return OpNode(
        op=op.magic,
        opcode=op.opcode,
        subgraph=op.subgraphid if op.subgraphid >= 0 else None,
        source=str(source) if source else None,
        near=bool(source and source.is_near),
    )
