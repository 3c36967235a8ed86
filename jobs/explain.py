from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, SourceRoot, show


def explain(
    where: Annotated[
        str, typer.Argument(metavar="STORE|TRACE", help="A store, or a dump's path or URL.", show_default=False)
    ],
    fingerprint: Annotated[
        str | None, typer.Argument(metavar="[FINGERPRINT]", help="A cause's fingerprint, or its start.")
    ] = None,
    task: Annotated[
        list[int] | None, typer.Option(metavar="ID", help="A task id, op magic or node index. Give one or two.")
    ] = None,
    tensor: Annotated[
        str | None, typer.Option("--slice", metavar="SLICE", help="A tensor's name or slot, as in 'out[0:16, :]'.")
    ] = None,
    picture: Annotated[bool, typer.Option("--picture", help="Draw the dump's kernel.")] = False,
    seq: Annotated[int | None, typer.Option(metavar="N", help="Look only at this sequence or scope.")] = None,
    launch: Annotated[int | None, typer.Option(metavar="N", help="Look only at this launch, from 0.")] = None,
    indirect: Annotated[bool, typer.Option("--indirect", help="For one task, also list indirect waits.")] = False,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the last run with the fingerprint.")] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Show this many of each list. 0 shows all.")] = 100,
    source_root: SourceRoot = None,
    as_dot: Annotated[bool, typer.Option("--dot", help="Print a cause's or kernel's picture for Graphviz.")] = False,
    as_json: AsJson = False,
) -> None:
    """Explain a finding, a task, two tasks, a slice of a tensor, or a kernel.

    \b
    auditor explain STORE FINGERPRINT        the full argument, even when the dump is gone
    auditor explain TRACE --task 7           what it waits for, and what waits for it
    auditor explain TRACE --task 7 --task 9  the path between them, or its absence
    auditor explain TRACE --slice 'out[0:4]' who writes and reads it, and which of them race
    auditor explain TRACE --picture          its loops, its tensors and the missing orders
    """
    if as_dot and (as_json or task or tensor is not None):
        raise api.AuditorError("--dot draws a cause or a kernel, and does not go with --json, --task or --slice")
    answer = api.explain(
        where,
        fingerprint,
        tasks=task or (),
        slice=tensor,
        picture=picture or as_dot,
        seq=seq,
        launch=launch,
        indirect=indirect,
        run=run,
        top=top,
    )
    show(api.views.explanation(answer, as_dot, source_root), as_json)
