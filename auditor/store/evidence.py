"""The `evidence` column of any release, as a document that `Evidence.of` accepts."""

import json
from collections.abc import Mapping
from typing import Any

# Format 1 did not name the figure, but each of the kinds that it knew had only one.
_FORMAT_1_FIGURES = {"runtime": "tasks", "graph": "ops", "superkernel": "queues"}


def evidence_document(row: Mapping[str, Any]) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(row["evidence"] or "{}")
    if "problem" not in document:
        return document | {"figure": "group", "problem": row["message"]}
    return document if "figure" in document else document | {"figure": _FORMAT_1_FIGURES[row["kind"]]}
