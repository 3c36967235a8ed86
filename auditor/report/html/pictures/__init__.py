"""The pictures of a cause, drawn from its evidence alone. Each is narrow enough for a phone."""

import posixpath

from auditor.core.evidence import Evidence
from auditor.core.figures import Group, Ops, Pipes, Queues, Tasks
from auditor.report.html.pictures.canvas import Canvas
from auditor.report.html.pictures.graphs import fan
from auditor.report.html.pictures.ops import op_pictures
from auditor.report.html.pictures.pipes import pipe_pictures
from auditor.report.html.pictures.queues import queue_picture
from auditor.report.html.pictures.tasks import task_pictures


def pictures_of(evidence: Evidence) -> list[Canvas]:
    match figure := evidence.figure:
        case Tasks():
            return list(task_pictures(figure))
        case Ops():
            return list(op_pictures(figure))
        case Queues():
            return [queue_picture(figure)]
        case Pipes():
            return list(pipe_pictures(figure))
        case Group():
            nodes = [(party.label, posixpath.basename(party.source or ""), "fault") for party in figure.parties]
            return [fan("Who is involved", None, nodes)] if nodes else []
