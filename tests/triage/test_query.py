import csv
import json
import re

import pytest

import auditor
from auditor import AuditorError
from tests.support import REPOSITORY
from tests.triage.conftest import HOSTILE
from tests.triage.helpers import cli

COOKBOOK = dict(re.findall(r"(?s)## (.+?)\n.*?```sql\n(.+?)```", (REPOSITORY / "docs" / "queries.md").read_text()))


def test_the_cookbook(mixed_store):
    def rows(title, *options):
        return json.loads(cli("query", mixed_store, COOKBOOK[title], "--json", *options).stdout)

    first, second = auditor.open_store(mixed_store).runs
    assert len(COOKBOOK) == 5
    worst = {row["kernel"]: row["errors"] for row in rows("Worst kernels")}
    assert (worst["war_reuse"], "accepted" in worst) == (1, False)
    nights = {
        row["kernel"]: (row["first_run"], row["last_run"]) for row in rows("First night of a fault", "--all-runs")
    }
    assert (nights["fixed"], nights["war_reuse"]) == ((first, first), (first, second))
    assert [row["run"] for row in rows("Trend by rule", "--all-runs") if row["rule"] == "read-write-race"] == [
        first,
        second,
    ]
    assert "killed_before_flush" in [row["name"] for row in rows("What went unchecked")]
    assert "war_buffer" not in (cases := [row["case"] for row in rows("Where a rule did not run")])
    assert "killed_before_flush" in cases


def test_the_last_run_is_the_default(mixed_store):
    runs = auditor.open_store(mixed_store).runs
    sql = "SELECT DISTINCT run FROM traces ORDER BY run"
    for options, expected in (([], runs[1:]), (["--run", runs[0]], runs[:1]), (["--all-runs"], runs)):
        assert cli("query", mixed_store, sql, "--format", "csv", *options).stdout.split() == ["run", *expected]
    assert "1 more row;" in cli("query", mixed_store, sql, "--all-runs", "--top", 1).stdout


def test_names_stay_text(mixed_store):
    sql = """SELECT tensor AS "=x", -1 AS n, tasks FROM violations WHERE tensor LIKE '=%'"""
    header, row = csv.reader(cli("query", mixed_store, sql, "--format", "csv").stdout.splitlines())
    escaped = HOSTILE.replace("\x1b", "\\x1b") + '"'
    assert (header[0], row) == ("'=x", [f"'{escaped}", "-1", "[65536, 131072]"])
    assert escaped in cli("query", mixed_store, sql).stdout
    assert escaped in cli("diff", mixed_store).stdout
    assert json.loads(cli("query", mixed_store, sql, "--json").stdout)[0]["=x"] == HOSTILE + '"'


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE traces",
        "/* select */ DELETE FROM violations",
        "COPY traces TO 'traces.csv'",
        "SELECT 1 FROM traces; TRUNCATE traces",
        "SELECT nothing FROM traces",
        "SELECT * FROM elsewhere",
        "",
    ],
)
def test_what_is_no_valid_read_is_refused(mixed_store, sql):
    with pytest.raises(AuditorError, match="The tables are traces, violations, faults, dumps and runs"):
        auditor.open_store(mixed_store).query(sql)
