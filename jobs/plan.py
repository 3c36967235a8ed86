from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, show


def plan(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="SuperKernel dumps, an sk_graph_origin.json alone, or a JSON file of tasks and edges.",
            show_default=False,
        ),
    ],
    as_json: AsJson = False,
) -> None:
    """Print the minimal SuperKernel sync plan.

    A file of tasks and edges is like {"tasks": [{"id": 0, "type": "AIC"}, {"id": 1, "type": "AIV"}],
    "edges": [[0, 1]]}. Exits 1 if the input is infeasible, and 3 if part of it could not be planned.
    """
    show(api.plan_view(source), as_json)
