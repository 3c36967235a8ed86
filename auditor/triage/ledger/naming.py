"""The cases of the log's dumps, which must be made in one way whichever run saw them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import polars as pl

from auditor.triage.cases import CASE_VERSION, case_of
from auditor.triage.ledger.origins import prefixed
from auditor.triage.ledger.readings import LOST, ROOT, Reading, from_results
from auditor.triage.results import Results


@dataclass(frozen=True)
class Naming:
    """`prefixes` go before the cases of some origins."""

    pattern: str | None
    prefixes: Mapping[str, str] = field(default_factory=dict)
    version: int | None = CASE_VERSION

    @classmethod
    def after(cls, manifest: Mapping[str, Any], pattern: str | None) -> "Naming":
        """The prefixes of that run hold as long as the pattern does."""
        last = cls(**manifest["ledger"]["naming"]) if "ledger" in manifest else cls(None)
        return cls(pattern, last.prefixes if last.pattern == pattern else {})

    @property
    def record(self) -> dict[str, Any]:
        return asdict(self)

    def reading_of(self, results: Results, run: str | None = None) -> Reading:
        """Of what a run audited, if need be under another id."""
        made = Naming(results.manifest["settings"].get("case_pattern"), {}, results.manifest.get("case_version"))
        return self.renamed(from_results(results, run or results.run or ""), made)

    def renamed(self, reading: Reading, made: "Naming") -> Reading:
        """Cases are made again only if they were `made` in another way, since that is slow."""
        if made == self:
            return reading
        dumps = reading.dumps if made == replace(self, prefixes={}) else self._with_cases_from_names(reading.dumps)
        if self.prefixes:
            roots = dumps.select(ROOT.unique()).collect(engine="streaming").to_series()
            prefixes = {root: self.prefixes.get(case_of(root)) for root in roots}
            dumps = dumps.with_columns(case=prefixed(ROOT.replace_strict(prefixes, return_dtype=pl.String)))
        return replace(reading, dumps=dumps)

    def _with_cases_from_names(self, dumps: pl.LazyFrame) -> pl.LazyFrame:
        from auditor.kinds.registry import lasting_name_of

        cases = [pl.Series(dtype=pl.String)]
        for batch in dumps.select("name", "kind").collect_batches():
            made = [
                name if name.startswith(LOST) and not kind else case_of(name, self.pattern, lasting_name_of(kind))
                for name, kind in batch.iter_rows()
            ]
            cases.append(pl.Series(made, dtype=pl.String))
        column = pl.concat(cases).to_frame("case").lazy()
        return pl.concat([dumps.drop("case"), column], how="horizontal").select(*dumps.collect_schema())
