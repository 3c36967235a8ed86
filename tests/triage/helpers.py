import shutil
from dataclasses import replace

from typer.testing import CliRunner

import auditor
from jobs.main import app
from tests.runtime.builder import OUT, TEMP, Builder, read, write


def cli(*arguments):
    """The command line in this process, which is much quicker than `run_cli`. An AuditorError is raised."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def kernel(name="demo", racy=True, tensor="temp", shift=0):
    """A task forks into a writer and a reader. `shift` moves the tensor to another address."""
    dump, temp = Builder(name), replace(TEMP, base=TEMP.base + shift, name=tensor)
    start = dump.task(write(temp), line=10)
    writer = dump.task(write(temp, (0, 0), (16, 64)), after=[start], line=11)
    dump.task(read(temp), write(OUT), after=[start if racy else writer], line=12)
    return dump


def output(day, time="020000", process=100):
    return f"output_202701{day:02}_{time}_000001_{process}_host"


def states(store):
    return sorted(auditor.diff(store).causes["kernel", "state"].rows(), key=str)


class Bucket:
    """A corpus that grows, and its store."""

    def __init__(self, folder):
        self.corpus, self.store = folder / "corpus", folder / "store"

    def add(self, name, dump, **options):
        return dump.save(self.corpus / name, **options)

    def empty(self):
        shutil.rmtree(self.corpus)

    def scan(self, **settings):
        return auditor.scan(self.corpus, self.store, **settings)

    def states(self, **settings):
        self.scan(**settings)
        return states(self.store)
