import csv
import json
import re

import pytest

import auditor
from auditor import AuditorError
from auditor.triage.identity import locate
from tests.support import REPOSITORY
from tests.triage.conftest import HOSTILE
from tests.triage.helpers import cli, damage

COOKBOOK = dict(re.findall(r"(?s)## (.+?)\n.*?```sql\n(.+?)```", (REPOSITORY / "docs" / "queries.md").read_text()))


def test_the_cookbook(nights):
    def rows(title, *options):
        asked.add(title)
        return [
            tuple(row.values())
            for row in json.loads(cli("query", nights.store, COOKBOOK[title], "--json", *options).stdout)
        ]

    asked, stream = set(), [locate(f"{nights.corpus}/a", "a").origin]
    nights.dump(1, case="stopped", name="kept")
    for day, racy in ((1, False), (2, True), (3, False), (4, True), (6, False)):
        nights.dump(day, racy=racy)
        nights.dump(day, case="late", name="late", racy=day == 6)
        if day == 6:
            damage(nights.dump(day, case="cut"))
        nights.scan(labels={"commit": f"c{day}"})
        nights.empty()
    assert [row[:3] for row in rows("Worst kernels")] == [("kept", 1, 1), ("late", 1, 1)]
    assert rows("Trend")[-1][1:] == (1, 2, 0)
    assert rows("Time to fix") == [("read-write-race", 1, 2.0)]
    assert [row[1:] for row in rows("Flaky faults")] == [("a", *stream, "fixed", 1, 2, 4)]
    assert rows("Which commit brought a fault")[0][1:] == ("late", *stream, '{"commit":"c4"}', '{"commit":"c6"}')
    assert [row[0] for row in rows("Tests that stopped dumping", "--all-runs")] == ["stopped"]
    assert [row[0][:4] for row in rows("What went unchecked")] == ["cut/"]
    assert [row[0] for row in rows("Where a rule did not run")] == ["cut"]
    assert asked == set(COOKBOOK)

    nights.dump(7)
    nights.scan(labels={"commit": "c7"})
    assert rows("Which commit brought a fault")[0][1:] == ("a", *stream, '{"commit":"c6"}', '{"commit":"c7"}')


def test_the_readme_counts_the_last_run_alone(nights, monkeypatch, capsys):
    [code] = re.findall(r"(?s)```python\n(import polars.*?)```", (REPOSITORY / "README.md").read_text())
    monkeypatch.chdir(nights.corpus.parent)
    nights.store, printed = nights.store.with_name("results"), []
    for is_racy in (True, True, False):
        nights.dump(1, racy=is_racy)
        nights.scan()
        exec(code)
        printed.append(capsys.readouterr().out)
    assert (printed[0] == printed[1], ["read-write-race" in one for one in printed]) == (True, [True, True, False])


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
    with pytest.raises(AuditorError, match="The tables are traces, violations, faults, dumps, tests and runs"):
        auditor.open_store(mixed_store).query(sql)
