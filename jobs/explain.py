from typing import Annotated

import typer

from auditor import api
from auditor.jobs.options import AsJson, show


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
    seq: Annotated[int | None, typer.Option(metavar="N", help="Look only at this sequence or scope.")] = None,
    launch: Annotated[int | None, typer.Option(metavar="N", help="Look only at this launch, from 0.")] = None,
    indirect: Annotated[bool, typer.Option("--indirect", help="For one task, also list indirect waits.")] = False,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the last run with the fingerprint.")] = None,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Show this many accesses or traces. 0 shows all.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Explain a finding, a task, two tasks or a slice of a tensor.

    \b
    auditor explain STORE FINGERPRINT        the full argument, even when the dump is gone
    auditor explain TRACE --task 7           what it waits for, and what waits for it
    auditor explain TRACE --task 7 --task 9  the path between them, or its absence
    auditor explain TRACE --slice 'out[0:4]' who writes and reads it, in order
    """
    answer = api.explain(
        where, fingerprint, tasks=task or (), slice=tensor, seq=seq, launch=launch, indirect=indirect, run=run, top=top
    )
    show(api.views.explanation(answer), as_json)
