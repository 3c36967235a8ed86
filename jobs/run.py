import sys
from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import (
    Against,
    AsJson,
    Config,
    FailOn,
    Ignore,
    Labels,
    Markdown,
    Sarif,
    Select,
    SourceRoot,
    Top,
    show,
)


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="What runs the kernels, after `--`.", show_default=False)
    ],
    out: Annotated[
        str | None, typer.Option(metavar="STORE", help="Add the results to this store. Default: store nothing.")
    ] = None,
    no_device: Annotated[
        bool, typer.Option("--no-device", help="Send the kernels to PyPTO's simulator. No number is checked.")
    ] = False,
    against: Against = None,
    markdown: Markdown = None,
    sarif: Sarif = None,
    source_root: SourceRoot = None,
    config: Config = None,
    select: Select = None,
    ignore: Ignore = None,
    fail_on: FailOn = None,
    labels: Labels = None,
    top: Top = 20,
    as_json: AsJson = False,
) -> None:
    """Run a command with PyPTO's dump turned on, and audit what it dumps.

    For example: auditor run -- pytest tests/ --forked

    Exits with the command's code if that fails, and otherwise as a scan does. No dump at all is exit 2.
    With --no-device, a command that fails was not fully run, which is exit 3.
    """
    for format, file in (("markdown", markdown), ("sarif", sarif)):
        if file:
            api.report_format(format, str(file))
    ran = api.run(
        command,
        out,
        against=against,
        no_device=no_device,
        env=api.untuned_environment(),
        stdout=sys.stderr.fileno() if as_json else None,
        config=config,
        progress=True,
        select=select or None,
        ignore=ignore or None,
        fail_on=fail_on,
        labels=labels or None,
    )
    if ran.failure:
        api.log(api.failure_text(api.AuditorError(ran.failure)))
    api.views.write_for_ci(ran, source_root, markdown, sarif)
    show(api.views.command(ran, out, top, source_root), as_json)
