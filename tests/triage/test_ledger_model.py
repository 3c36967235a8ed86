"""Random nights, retries, partial scans, scans at once, kills and prunes, against a model of the contract."""

import random
from datetime import UTC, datetime

import polars as pl
import pytest

import auditor
from auditor.store.folder import Folder
from auditor.store.schema import Tables
from auditor.store.writer import RunWriter
from auditor.triage.judgement import judge
from auditor.triage.ledger import forgetting
from tests.triage.helpers import kernel, output
from tests.triage.model import Dump, Model

CASES, FINGERPRINTS = "abcdefgh", ("a" * 16, "b" * 16)


class Killed(Exception):
    pass


class World:
    """Stands in for the audit with rows made from a real one, and runs the rest of a scan as it is."""

    def __init__(self, folder, seed):
        self.random, self.store, self.model = random.Random(seed), folder / "store", Model()
        self.audit = auditor.check(kernel().save(folder / "dump"))
        self.corpus, self.late, self.night, self.minute, self.scans = [], [], 1, 0, 0

    def dump(self):
        for case in self.random.sample(CASES, 6):
            for _ in range(self.random.choice((1, 1, 2))):
                self.minute += 1
                is_damaged = self.random.random() < 0.12 and case > "c"
                shows = frozenset(one for one in FINGERPRINTS if self.random.random() < 0.35 and not is_damaged)
                dump = Dump(case, self.night, self.minute, self.random.choice("sst"), shows, is_damaged)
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
        folder = Folder.at(str(self.store))
        with RunWriter(folder) as run:
            results = judge(
                self._rows(dumps), record | {"run": run.run, "settings": record["settings"] | {"fail_on": gate}}, folder
            )

            def table(name):
                if name == "sightings":
                    meanwhile()
                return results.scan(name)

            run.publish(table, results.manifest)
        self.model.see(dumps, number)
        return results.exit_code

    def _rows(self, dumps):
        rows = {table: [] for table in Tables._fields}
        trace, finding, source = (
            self.audit.scan(table).collect().row(0, named=True) for table in ("traces", "violations", "inputs")
        )
        for dump in sorted(dumps, key=url_of):
            identity = {"trace": url_of(dump), "name": url_of(dump).removeprefix("/c/"), "case": dump.case}
            damage = {"reason": "cut", "rules_run": [], "kernel": None if dump.minute % 2 else "demo"}
            rows["traces"].append(trace | identity | (damage if dump.is_damaged else {}))
            rows["inputs"].append(source | {"trace": url_of(dump), "shapes": dump.shapes})
            rows["violations"] += (finding | identity | {"fingerprint": one, "tensor": one} for one in dump.shows)
        return {table: pl.LazyFrame(own, self.audit.scan(table).collect_schema()) for table, own in rows.items()}

    def verify(self):
        columns = "is_new", "first_trace", "opened_trace", "fixed_trace", "reopened", "seen", "checked"
        stored = auditor.history(self.store).select("case", "fingerprint", *columns)
        assert stored.rows_by_key(("case", "fingerprint"), unique=True) == {
            key: (
                self.model.is_new(one),
                *map(url_of, (one.first, one.opened, one.fixed)),
                one.reopened,
                one.seen,
                one.checked,
            )
            for key, one in self.model.faults().items()
        }
        assert auditor.diff(self.store).exit_code == self.model.exit_code("new")


def url_of(dump):
    return dump and f"/c/{dump.case}/{output(dump.night, f'{dump.minute // 60:02}{dump.minute % 60:02}00')}"


def kill():
    raise Killed


def play(world, steps, changes):
    world.dump()
    world.scan(world.corpus)
    for _ in range(steps):
        for change in world.random.choices(changes, k=2):
            change()
        gate, dumps = world.random.choice(("open", "new")), world.random.choice((world.corpus, world.some()))
        match world.random.choice(("plain", "plain", "repeated", "killed", "together", "pruned")):
            case "killed":
                with pytest.raises(Killed):
                    world.scan(dumps, meanwhile=kill)
            case "together":
                world.scan(dumps, meanwhile=lambda: (world.scan(world.some()), auditor.prune(world.store, keep=1)))
                auditor.prune(world.store, keep=1)
            case step:
                assert world.scan(dumps, gate) == world.model.exit_code(gate)
                if step == "repeated":
                    world.verify()
                    assert world.scan(dumps, gate) == world.model.exit_code(gate)
                if step == "pruned":
                    auditor.prune(world.store, keep=1)
        world.verify()


@pytest.mark.parametrize("seed", range(2))
def test_the_ledger_keeps_to_the_model(tmp_path, seed):
    world = World(tmp_path, seed)
    play(world, 14, (world.next_night, world.next_night, world.dump, world.catch_up, world.age_out))


@pytest.mark.parametrize("seed", range(1))
def test_forgetting_old_dumps_changes_nothing(tmp_path, seed, monkeypatch):
    """No dump comes late, since one whose night is forgotten is not counted."""
    monkeypatch.setattr(forgetting, "REMEMBERED", {True: 3, False: 0})
    world, everything = World(tmp_path, seed), []
    for night in range(12):
        world.next_night()
        world.catch_up()
        everything += world.corpus
        for dumps in (world.some(), everything if night % 5 == 4 else world.corpus):
            assert world.scan(dumps) == world.model.exit_code("open")
        world.verify()
        world.corpus = []
    assert auditor.open_store(world.store).run().scan("earlier_dumps").collect().height < len(everything) - 20
