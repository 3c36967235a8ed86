import shutil
import tarfile

import zstandard

import auditor
from tests.runtime.builder import path_of
from tests.support import EXAMPLES

# Most built dumps are fragments of a kernel, which these rules would say.
FRAGMENT = {"ignore": ["lost-result", "dead-write", "partly-written-argument"]}
WITHOUT_BYTES = {"ignore": ["memory"]}


def check(sources, ignore=(), **settings):
    """Without the kind `program`, since most programs here are constructed or cut down."""
    return auditor.check(sources, ignore=["program", *([ignore] if isinstance(ignore, str) else ignore)], **settings)


def scan(sources, out, **settings):
    return auditor.scan(sources, out, ignore=["program"], **settings)


def found(folder, **settings):
    """(rule, severity, witness) of each finding, in a trace that was checked whole."""
    results = check(folder, **(settings or FRAGMENT))
    assert results.traces["reason"].to_list() == [None]
    return [tuple(row) for row in results.violations["rule", "severity", "tasks"].rows()]


def only_finding(folder, **settings):
    (finding,) = check(folder, **(settings or FRAGMENT)).violations.to_dicts()
    return finding


def verdict(folder, **settings):
    """The verdict and the reason of a trace that has no findings."""
    results = check(folder, **(settings or FRAGMENT))
    assert results.violations["message"].to_list() == []
    return results.traces["verdict", "reason"].row(0)


def copy_of(source, target):
    """A writable copy of a folder, or of the example of that name."""
    shutil.copytree(EXAMPLES / source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for folder in (target, *(path for path in target.rglob("*") if path.is_dir())):
        folder.chmod(0o755)
    return target


def unpack(group, name, target):
    """A writable copy of a sample, which is a folder or an archive."""
    if (group / name).is_dir():
        return copy_of(group / name, target / name)
    with zstandard.open(group / f"{name}.tar.zst") as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extractall(target, filter="data")
    return target / name


def edit(folder, name, change):
    """Replace a file's list of lines, header included, by what `change` makes of it."""
    path = path_of(folder, name)
    path.write_text("".join(f"{line}\n" for line in change(path.read_text().splitlines())))
    return folder


def replace_in(folder, name, old, new):
    path = path_of(folder, name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return folder


def strip_to_cells(folder):
    """Leave what upstream's dependency checker reads."""
    for path in [*folder.rglob("mem_*"), *folder.rglob("program.json")]:
        path.unlink()
    return folder


def cut_into_sequences(monkeypatch):
    monkeypatch.setattr("auditor.scanning.audit.is_large", lambda _: True)
    monkeypatch.setattr("auditor.scanning.batches.BATCH_SECONDS", 0)
    monkeypatch.setattr("auditor.kinds.runtime.load.pieces.PIECE_BYTES", 1)
