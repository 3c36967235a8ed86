"""A run's folder: its dumps sorted by case, each with its record."""

import os
import shutil
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path

from auditor.capture.gaps import dump_gaps, has_task_graph
from auditor.capture.journals import Launch, Notes
from auditor.core.case_folders import case_folder
from auditor.core.records import DUMP_RECORD, ONLY_COMPILED, DumpRecord, RecordedTest, Run, record_bytes

_TABLES = "dep_verify_dump"
_OF_A_LAUNCH = "dyn_", "mem_"


def sort_dumps(notes: Notes, run: Run, work: Path, folder: Path) -> list[RecordedTest]:
    """Moves the dumps into `folder`. Returns each test, and whatever else made one."""
    launches: dict[Path, list[Launch]] = defaultdict(list)
    for launch in notes.launches:
        if launch.folder:
            launches[launch.folder].append(launch)
    dumps = {dump: case for dump, case in notes.cases.items() if _is_dump(dump, launches[dump])}
    counts = Counter(dumps.values())
    cases = sorted(counts.keys() | notes.outcomes.keys())
    tests = {case: RecordedTest(case=case, outcome=notes.outcomes.get(case), dumps=counts[case]) for case in cases}

    targets = {}
    for dump in filter(Path.is_dir, dumps):
        case, own = dumps[dump], launches[dump]
        time, gaps = datetime.fromtimestamp(dump.stat().st_mtime, UTC), dump_gaps(notes, dump, own)
        target = targets[dump] = _place(dump, folder / case_folder(case), is_ours=dump.is_relative_to(work))
        record = DumpRecord(run=run, test=tests[case], time=time, shared=own[0].shared if own else [], gaps=gaps)
        (target / DUMP_RECORD).write_bytes(record_bytes(record))
        if not (own or gaps or has_task_graph(target) or case in notes.cut_short or case in notes.raised):
            (target / ONLY_COMPILED).touch()
    for dump, target in targets.items():
        source = launches[dump][0].compiled_in if launches[dump] else None
        if source != dump and source in targets:
            _link_compiled_files(targets[source], target)
    return list(tests.values())


def _is_dump(folder: Path, launches: list[Launch]) -> bool:
    """Each compilation leaves an empty folder too. A folder that was deleted counts if a kernel was launched there."""
    is_repeat = bool(launches) and all(launch.is_repeat for launch in launches)
    if not folder.is_dir():
        return bool(launches) and not is_repeat
    return _starts_a_launch(folder) if is_repeat else any(folder.iterdir())


def _starts_a_launch(folder: Path) -> bool:
    """A plan that is played again writes only the sequences that did not fit its cache."""
    if not has_task_graph(folder):
        return False
    with (folder / "dyn_topo.txt").open("rb") as rows:
        rows.readline()
        return rows.readline().startswith(b"0,")


def _place(dump: Path, parent: Path, is_ours: bool) -> Path:
    """What the user's code sent to a folder of its own stays there too."""
    target = parent / dump.name
    while target.exists():  # two containers can share a host name and a process id
        target = target.with_name(f"{target.name}_")
    parent.mkdir(exist_ok=True)
    (shutil.move if is_ours else shutil.copytree)(dump, target)
    return target


def _link_compiled_files(source: Path, target: Path) -> None:
    """For a launch of a kernel that was compiled earlier."""
    (target / _TABLES).mkdir(exist_ok=True)
    for file in [*source.glob("program.json"), *source.glob(f"{_TABLES}/*")]:
        link = target / file.relative_to(source)
        if not file.name.startswith(_OF_A_LAUNCH) and not link.exists():
            try:
                os.link(file, link)
            except OSError:  # not every file system has links
                shutil.copyfile(file, link)
