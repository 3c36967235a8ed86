import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from typer.testing import CliRunner

import auditor
from auditor.core.case_folders import case_folder
from auditor.core.records import DUMP_RECORD, RUN_RECORD, DumpRecord, RecordedTest, Run, RunRecord, record_bytes
from jobs.app import app
from tests.runtime.builder import OUT, SCRATCH, TEMP, Builder, read, write
from tests.runtime.helpers import replace_in


def cli(*arguments):
    """The command line in this process, which is much quicker than `run_cli`. An AuditorError is raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def kernel(name="demo", racy=True, tensor="temp", shift=0, rows=64, split=False):
    """A task forks into a writer and a reader.

    `shift` moves the tensor to another address, `rows` sizes the argument, and `split` adds a line before the write.
    """
    dump, temp = Builder(name), replace(TEMP, base=TEMP.base + shift, name=tensor)
    start = dump.task(write(temp), line=10)
    first = dump.task(write(SCRATCH) if split else write(temp, (0, 0), (16, 64)), after=[start], line=11)
    writer = dump.task(write(temp, (0, 0), (16, 64)), after=[first], joins=True, line=12) if split else first
    out = replace(OUT, shape=(rows, 64))
    dump.task(read(temp), write(out), after=[start if racy else writer], line=12 + split)
    return dump


def output(day, time="020000", process=100):
    return f"output_202601{day:02}_{time}_000001_{process}_host"


def output_of(hours_ago):
    return f"output_{datetime.now(UTC) - timedelta(hours=hours_ago):%Y%m%d_%H%M%S}_000001_100_host"


def damage(folder):
    replace_in(folder, "dyn_topo.txt", "0,65536,", "0,x,")


def states(store):
    return sorted(auditor.diff(store).causes["kernel", "state"].rows(), key=str)


def _number_statements(path, dump):
    """With each loop's tile graph, by which a fingerprint knows a line's place among those of its loop."""
    functions = json.loads(path.read_text())["functions"]
    for root in {task.root for task in dump.tasks}:
        tasks = [task for task in dump.tasks if task.root == root]
        lines = [
            {"opcode": "ADD", "subgraphid": task.op, "file": "kernels/demo.py", "line": task.line} for task in tasks
        ]
        calls = [{"opcode": "CALL", "opmagic": 10000 + task.op, "subgraphid": task.op} for task in tasks]
        functions += [
            {"hash": str((1 << 64) - 1 - root), "graphtype": 2, "funcmagic": root, "operations": calls},
            {"hash": str(root), "graphtype": 1, "root_func_magic": root, "operations": lines},
        ]
    path.write_text(json.dumps({"functions": functions}))


class Bucket:
    """A corpus that grows, and its store."""

    def __init__(self, folder):
        self.corpus, self.store = folder / "corpus", folder / "store"

    def add(self, name, dump, **options):
        folder = dump.save(self.corpus / name, **options)
        if (folder / "program.json").exists():
            _number_statements(folder / "program.json", dump)
        return folder

    def empty(self):
        shutil.rmtree(self.corpus)

    def scan(self, **settings):
        return auditor.scan(self.corpus, self.store, **{"ignore": "program"} | settings)

    def states(self, **settings):
        self.scan(**settings)
        return states(self.store)

    def dump(self, day, time="020000", case="a", program=True, memory=True, **options):
        return self.add(f"{case}/{output(day, time)}", kernel(**options), program=program, memory=memory)

    def one_of_each_state(self):
        """Two nights up to now, of four cases with kernels of the same names. The first is scanned."""
        stories = {"arrived": (False, True), "old": (True, True), "mended": (True, False), "silent": (False,)}
        for night, hours in enumerate((48, 2)):
            for name, racy in stories.items():
                if night < len(racy):
                    self.add(f"{name}/{output_of(hours)}", kernel(name, racy[night]))
            if not night:
                self.scan()

    def recorded(self, day, tests, *, hour=2, commit_day=None, outcome="passed", gaps=(), **labels):
        """The folder of one `auditor run`. `tests` has the kernels of each, and the commit is named for the day."""
        time, commit_day = datetime(2026, 1, day, hour, tzinfo=UTC), commit_day or day
        labels = {"commit": f"c{commit_day}", "pypto": f"0.{day}"} | labels
        run = Run(
            id=f"{time:%Y%m%d_%H%M%S}_000001",
            started=time,
            labels=labels,
            commit_time=time.replace(day=commit_day, hour=0),
        )
        listed = [RecordedTest(case=case, outcome=outcome, dumps=len(dumps)) for case, dumps in tests.items()]
        for test in listed:
            for at, dump in enumerate(tests[test.case]):
                folder = self.add(
                    f"{run.id}/{case_folder(test.case)}/{output(day, f'{hour + 8:02}000{at}', listed.index(test))}",
                    dump,
                )
                (folder / DUMP_RECORD).write_bytes(record_bytes(DumpRecord(run=run, test=test, time=time)))
        (self.corpus / run.id).mkdir(parents=True, exist_ok=True)
        record = RunRecord(run=run, finished=time, tests=listed, gaps=list(gaps))
        (self.corpus / run.id / RUN_RECORD).write_bytes(record_bytes(record))
        return self.corpus / run.id

    def gate(self, fail_on="open", source="", **settings):
        """The exit code, and the state of each fault in the order of their cases and streams."""
        results = auditor.scan(self.corpus / source, self.store, fail_on=fail_on, **settings)
        return results.exit_code, *(
            "new" if is_new else state for state, is_new in results.faults["state", "is_new"].rows()
        )

    @property
    def fault(self):
        [fault] = auditor.history(self.store).to_dicts()
        return fault
