"""The cases of the log's dumps, which must be made in one way whichever run saw them."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from auditor.triage.cases import CASE_VERSION, case_of
from auditor.triage.ledger.readings import Reading, from_results
from auditor.triage.results import Results


@dataclass(frozen=True)
class Naming:
    pattern: str | None

    @property
    def record(self) -> dict[str, Any]:
        return {"version": CASE_VERSION, "pattern": self.pattern}

    def reading_of(self, results: Results, run: str | None = None) -> Reading:
        """Of what a run audited, if need be under another id."""
        manifest = results.manifest
        version = manifest.get("case_version")
        made = {"version": version, "pattern": manifest["settings"].get("case_pattern")}
        return self.renamed(from_results(results, run or results.run or ""), made)

    def renamed(self, reading: Reading, record: dict[str, Any]) -> Reading:
        """`record` says how its cases were made. They are made again only after a change, since that is slow."""
        if record == self.record:
            return reading
        from auditor.kinds.registry import lasting_name_of

        cases = [pl.Series(dtype=pl.String)]
        for batch in reading.dumps.select("name", "kind").collect_batches():
            made = (case_of(name, self.pattern, lasting_name_of(kind)) for name, kind in batch.iter_rows())
            cases.append(pl.Series(made, dtype=pl.String))
        column = pl.concat(cases).to_frame("case").lazy()
        dumps = pl.concat([reading.dumps.drop("case"), column], how="horizontal").select(
            reading.dumps.collect_schema().names()
        )
        return replace(reading, dumps=dumps)
