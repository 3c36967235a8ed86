"""The one place that decides a trace's verdict and a command's exit code."""

import polars as pl

_COUNTS = {f"{severity}s": (pl.col("severity") == severity).sum() for severity in ("error", "warning")}


def verdict(is_unreadable: pl.Expr) -> pl.Expr:
    """Of rows with `errors` and a `reason`. An error decides, even if something went unchecked."""
    return (
        pl.when(pl.col("errors") > 0).then(pl.lit("violations"))
        .when(is_unreadable).then(pl.lit("unreadable"))
        .when(pl.col("reason").is_not_null()).then(pl.lit("incomplete"))
        .otherwise(pl.lit("clean"))
    )  # fmt: skip


def recounted(traces: pl.DataFrame, violations: pl.LazyFrame) -> pl.DataFrame:
    """The traces with the counts and verdicts that their unsuppressed findings give."""
    live = violations.filter(pl.col("suppressed").is_null()).group_by("trace", "kind").agg(**_COUNTS).collect()
    counted = traces.drop(*_COUNTS).join(live, on=("trace", "kind"), how="left", maintain_order="left")
    counted = counted.with_columns(pl.col(*_COUNTS).fill_null(0).cast(pl.Int64))
    return counted.with_columns(verdict=verdict(pl.col("verdict") == "unreadable")).select(traces.columns)


def exit_code(*, has_failed: bool, is_unchecked: bool) -> int:
    """A fault that is known outranks one that may be hidden."""
    return 1 if has_failed else 3 if is_unchecked else 0
