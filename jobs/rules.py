from typing import Annotated

import typer

from jobs.options import AsJson, print_json, print_lines


def rules(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="Explain this rule in full.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the rules, or explain one."""
    from auditor.report.rule_pages import rule_records
    from auditor.settings import require_rule

    if rule:
        require_rule(rule)
    records = [record for record in rule_records() if rule in (None, record["rule"])]
    if as_json:
        print_json(records)
    elif rule:
        print_lines(
            f"{one['rule']} ({one['severity']}, {one['kind']} traces)\n\n{one['text'].replace('**', '').strip()}"
            for one in records
        )
    else:
        width = max(len(record["rule"]) for record in records)
        print_lines(
            f"{one['rule']:{width}}  {one['kind']:11}  {one['severity']:7}  {one['summary']}" for one in records
        )
