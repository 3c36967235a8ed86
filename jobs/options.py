"""What several commands share."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from auditor import api

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...", help="Paths, globs or URLs of dumps, archives, or trees of them.", show_default=False
    ),
]
StoreArgument = Annotated[
    str, typer.Argument(metavar="STORE", help="The folder or URL of a store.", show_default=False)
]
Run = Annotated[
    str | None, typer.Option(metavar="ID", help="The run to use: an id, its start, or a date. Default: the last.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings. Flags override it.")]
Select = Annotated[
    list[str] | None, typer.Option(metavar="RULES", help="Run only these rules or kinds. Repeat it or use commas.")
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="RULES", help="Leave out these rules or kinds, or memory. Repeat it or use commas."),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Leave out the traces, folders and archives with this name or path. Repeat it."),
]
FailOn = Annotated[
    str | None,
    typer.Option(
        metavar="LEVEL",
        help="What exits 1: error (default), warning, advice or never; or, by the faults' states, open or new.",
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(
        "--label",
        metavar="KEY=VALUE",
        help="Label the dumps that the store has not seen, or with --against choose its streams. Repeat it.",
    ),
]
Against = Annotated[
    str | None,
    typer.Option(metavar="STORE", help="Fail only for errors that are not open or suppressed in this store's streams."),
]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the outcome as Markdown.")]
Sarif = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the outcome as SARIF.")]
SourceRoot = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        exists=True,
        file_okay=False,
        help="Where the kernels' files are. Default: the working folder.",
    ),
]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Local workers. Default: all cores.")]
Top = Annotated[int, typer.Option(min=0, metavar="N", help="Show this many entries of each list. 0 shows all.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def print_lines(lines: Iterable[str]) -> None:
    try:
        typer.echo("\n".join(lines).lstrip("\n"), color=False if os.environ.get("NO_COLOR") else None)
    except BrokenPipeError:  # as after `| head`, which must not change the exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show(view: api.views.View, as_json: bool) -> NoReturn:
    print_lines([json.dumps(view.document(), indent=2)] if as_json else view.lines())
    raise typer.Exit(view.exit_code)
