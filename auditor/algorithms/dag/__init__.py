"""Order, cycles and reachability. This package knows no dump format."""

from auditor.algorithms.dag.graph import SWEEP_WIDTH, Graph

__all__ = ["SWEEP_WIDTH", "Graph"]
