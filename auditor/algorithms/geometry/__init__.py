"""Boxes, the bytes that they touch, and their overlaps. This package knows no dump format."""

from auditor.algorithms.geometry.boxes import Boxes, BoxIndex
from auditor.algorithms.geometry.views import (
    WIDTHS,
    Placement,
    Views,
    hulls,
    on_grids,
    overruns,
    place,
    regions,
    shared_nibbles,
)

__all__ = [
    "WIDTHS",
    "BoxIndex",
    "Boxes",
    "Placement",
    "Views",
    "hulls",
    "on_grids",
    "overruns",
    "place",
    "regions",
    "shared_nibbles",
]
