"""Random streams, commits, sources, shapes and renames, in scans of any order and grouping, against a model."""

import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest

import auditor
from auditor.store.folder import Folder
from auditor.store.schema import AUDIT_TABLES, SCHEMAS
from auditor.store.writer import RunWriter
from auditor.triage.identity import locate
from auditor.triage.judgement import judge
from auditor.triage.ledger import forgetting
from tests.triage.helpers import kernel, output
from tests.triage.model import Dump, Model

# Two branches with commits, whose dumps lie in any source, and two sources without labels.
STREAMS = (("main", None), ("dev", None), (None, "/red"), (None, "/blue"))


class Killed(Exception):
    pass


class World:
    """Stands in for the audit with rows made from a real one, and runs the rest of a scan as it is."""

    def __init__(self, folder, seed):
        self.random, self.store, self.model = random.Random(seed), folder / "store", Model()
        self.audit = auditor.check(kernel().save(folder / "dump"))
        self.corpus, self.late, self.night, self.minute, self.scans = [], [], 1, 0, 0

    def dump(self):
        """A commit is now and then an earlier one, built again. Each race has one of two fingerprints in a build."""
        for branch, source in STREAMS:
            commit = max(1, self.night - self.random.choice((0, 0, 0, 2))) if branch else None
            for case in self.random.choices("abc", k=4):
                self.minute += 1
                is_damaged, names = self.random.random() < 0.1, random.Random(f"{case}{commit or self.night}")
                races = [(tensor, tensor * 15 + names.choice("0001")) for tensor in "ef"]
                shows = frozenset(race for race in races if self.random.random() < 0.4 and not is_damaged)
                place = source or self.random.choice(("/red", "/green")), branch, case
                dump = Dump(*place, commit, self.night, self.minute, self.random.choice("sst"), shows, is_damaged)
                (self.late if self.random.random() < 0.15 else self.corpus).append(dump)

    def next_night(self):
        self.night, self.minute = self.night + 1, 0
        self.dump()

    def catch_up(self):
        self.corpus, self.late = self.corpus + self.late, []

    def age_out(self):
        self.corpus = [dump for dump in self.corpus if dump.night >= self.night - 1]

    def some(self):
        return self.random.sample(self.corpus, max(1, len(self.corpus) // 2))

    def scan(self, dumps, gate="open", meanwhile=lambda: None):
        self.scans += 1
        number, record = self.scans, self.audit.manifest | {"started": datetime.now(UTC).isoformat(), "audited": 0}
        with RunWriter(Folder.at(str(self.store))) as run:
            settings = record["settings"] | {"fail_on": gate}
            results = judge(self._rows(dumps), record | {"run": run.run, "settings": settings}, run)

            def table(name):
                if name == "sightings":
                    meanwhile()
                return results.scan(name)

            run.publish(table, results.manifest)
        self.model.see(dumps, number)
        return results.exit_code

    def _rows(self, dumps):
        rows = {table: [] for table in AUDIT_TABLES}
        trace, finding, source = (self.audit.scan(table).collect().row(0, named=True) for table in AUDIT_TABLES)
        for dump in sorted(dumps, key=url_of):
            url, name = url_of(dump), url_of(dump).removeprefix(f"{dump.source}/")
            identity = {"trace": url, "name": name, "case": dump.case}
            recorded = {
                "recorded_labels": json.dumps({"branch": dump.branch, "commit": f"c{dump.commit}"}),
                "commit_time": datetime.fromtimestamp(dump.commit or 0, UTC),
            }
            rows["traces"].append(trace | identity | ({"reason": "cut", "rules_run": []} if dump.is_damaged else {}))
            own = locate(url, name)._asdict() | {"trace": url, "shapes": dump.shapes}
            rows["inputs"].append(source | own | (recorded if dump.branch else {}))
            rows["violations"] += (
                finding | identity | {"fingerprint": one, "tensor": tensor} for tensor, one in dump.shows
            )
        return {table: pl.LazyFrame(own, SCHEMAS[table]) for table, own in rows.items()}

    def states(self):
        """All of a fault that must not depend on the scans."""
        columns = "state", "first_trace", "opened_trace", "reopened", "seen", "fixed_trace", "checked"
        faults = auditor.history(self.store).select("stream", "case", "fingerprint", *columns)
        return faults.rows_by_key(("stream", "case", "fingerprint"), unique=True)

    def verify(self):
        expected = {
            key: ("fixed" if one.fixed_in else "open", url_of(one.first), url_of(one.spell[0]), one.reopened, one.seen)
            for key, one in self.model.faults().items()
        }
        assert {key: own[:5] for key, own in self.states().items()} == expected
        new = auditor.history(self.store).filter("is_new", pl.col("stream").str.contains("="))
        assert set(new["stream", "case", "fingerprint"].rows()) == {
            key for key, one in self.model.faults().items() if one.first.branch and self.model.is_new(one)
        }


def url_of(dump):
    return f"{dump.source}/{dump.case}/{output(dump.night, f'{dump.minute // 60:02}{dump.minute % 60:02}00')}"


def kill():
    raise Killed


@pytest.mark.parametrize("seed", range(2))
def test_the_ledger_keeps_to_the_model(tmp_path, seed):
    world = World(tmp_path, seed)
    changes = world.next_night, world.next_night, world.dump, world.catch_up, world.age_out
    world.dump()
    world.scan(world.corpus)
    for _ in range(10):
        for change in world.random.choices(changes, k=2):
            change()
        dumps = world.random.choice((world.corpus, world.some()))
        match world.random.choice(("plain", "plain", "repeated", "killed", "together", "pruned")):
            case "killed":
                with pytest.raises(Killed):
                    world.scan(dumps, meanwhile=kill)
            case "together":
                world.scan(dumps, meanwhile=lambda: (world.scan(world.some()), auditor.prune(world.store, keep=1)))
                auditor.prune(world.store, keep=1)
            case step:
                for _ in range(1 + (step == "repeated")):
                    assert world.scan(dumps) == world.model.exit_code("open")
                if step == "pruned":
                    auditor.prune(world.store, keep=1)
        world.verify()


@pytest.mark.parametrize("seed", range(2))
def test_neither_the_order_nor_the_grouping_of_scans_changes_a_fault(tmp_path, seed):
    world, outcomes = World(tmp_path, seed), []
    for _ in range(7):
        world.next_night()
    world.catch_up()
    by_time = sorted(world.corpus, key=lambda dump: (dump.night, dump.minute))
    shuffled = world.random.sample(by_time, len(by_time))
    for number, (dumps, size) in enumerate(((by_time, 1000), (by_time, 30), (by_time[::-1], 30), (shuffled, 25))):
        world.store, world.model = tmp_path / f"store-{number}", Model()
        for start in range(0, len(dumps), size):
            world.scan(dumps[start : start + size])
        world.verify()
        outcomes.append((world.states(), auditor.diff(world.store).cases("unchecked").rows()))
    assert outcomes == outcomes[:1] * 4
    faults = auditor.history(world.store)
    assert (faults["reopened"].max() > 0, faults["fingerprints"].list.len().max(), faults["state"].n_unique()) == (
        True,
        2,
        2,
    )


def test_forgetting_old_dumps_changes_nothing(tmp_path, monkeypatch):
    """No dump comes late, since one whose build is forgotten is not counted."""
    monkeypatch.setattr(forgetting, "REMEMBERED", 3)
    world, dumps = World(tmp_path, 0), 0
    for _ in range(12):
        world.next_night()
        world.catch_up()
        fresh = [dump for dump in world.corpus if dump.build == world.night]
        assert world.scan(fresh) == world.model.exit_code("open")
        world.verify()
        dumps, world.corpus = dumps + len(fresh), []
    assert auditor.open_store(world.store).run().scan("earlier_dumps").collect().height < dumps - 20
