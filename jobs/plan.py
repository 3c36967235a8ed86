from typing import Annotated

import typer

from jobs.options import AsJson, print_json, print_lines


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
    import msgspec

    from auditor.kinds.superkernel.plan.plans import exit_code
    from auditor.kinds.superkernel.plan.sources import plan_source
    from auditor.report.terminal.plans import plan_lines

    plans = plan_source(source)
    if as_json:
        print_json({"exit_code": exit_code(plans), "plans": msgspec.to_builtins(plans)})
    else:
        print_lines(plan_lines(plans))
    raise typer.Exit(exit_code(plans))
