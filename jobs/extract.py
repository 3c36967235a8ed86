from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, show


def extract(
    where: Annotated[
        str, typer.Argument(metavar="SOURCE|STORE", help="Dumps as `check` takes them, or a store.", show_default=False)
    ],
    fingerprint: Annotated[
        str, typer.Argument(metavar="FINGERPRINT", help="A cause's fingerprint, or its start.", show_default=False)
    ],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A path or URL that ends in .zip, .tar.gz, .tar.xz or .tar.zst.")
    ],
    anonymise: Annotated[
        bool, typer.Option("--anonymise", "--anonymize", help="Replace the names of kernels, tensors, files and hosts.")
    ] = False,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the last run with the fingerprint.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a small archive that shows one finding, with a text for an issue."""
    show(api.extract(where, fingerprint, out, anonymise=anonymise, run=run).view(), as_json)
