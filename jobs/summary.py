from auditor import api
from auditor.jobs.options import AsJson, Run, SourceRoot, StoreArgument, Top, show


def summary(
    store: StoreArgument,
    run: Run = None,
    source_root: SourceRoot = None,
    top: Top = 10,
    as_json: AsJson = False,
) -> None:
    """Show a run's verdicts and top causes. Exits as that run's scan did."""
    show(api.views.run(api.open_store(store).run(run), store, top, source_root), as_json)
