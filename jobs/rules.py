from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, show


def rules(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="Explain this rule in full.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the rules, or explain one."""
    show(api.views.rules(rule), as_json)
