"""Each command and the Python interface: on one small dump, on the kernel samples and on the largest dump."""

import os
import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path

import auditor
from benchmarks import inputs
from benchmarks.timing import AUDITOR, command, floor, median, report, run_once, samples_parser, scan, warm_up

PARTS = ("audit", "explain", "store", "graphs")
# Stands in for a test suite: it leaves dumps where PyPTO would write them.
_SUITE = (
    "import os, pathlib, shutil, sys, time\n"
    "for number, topo in enumerate(pathlib.Path(sys.argv[1]).rglob('dyn_topo.txt')):\n"
    "    name = time.strftime(f'output_%Y%m%d_%H%M%S_{number:06}_1_host')\n"
    "    shutil.copytree(topo.parent, os.path.join(os.environ['TILE_FWK_OUTPUT_DIR'], name), copy_function=os.link)"
)
_PYTHON = "import auditor, sys; auditor.check(sys.argv[1]).violations"
_LOAD_GRAPHS = (
    "import json, pathlib, sys\n"
    "for path in pathlib.Path(sys.argv[1]).rglob('Pass_*/*.json'):\n"
    "    json.load(path.open())"
)


class Parts:
    """A method for each part."""

    def __init__(self, samples: Path, scratch: Path) -> None:
        self._samples, self._scratch = samples, scratch

    @cached_property
    def _sources(self) -> dict[str, Path]:
        real = inputs.unpack_real(self._samples, self._scratch / "real")
        kernels = inputs.unpack_kernels(self._samples, self._scratch / "kernels")
        return {"small dump": real / "war_buffer", "kernels": kernels, "largest dump": real / "up_gdr_parallel_xlarge"}

    def audit(self) -> None:
        env = os.environ | {"TILE_FWK_OUTPUT_DIR": str(self._scratch / "output")}
        for title, source in self._sources.items():
            reading, suite = floor(source), (sys.executable, "-c", _SUITE, source)
            report(f"scan, {title}", scan(source, rules=()), floor=reading)
            report(f"check, {title}", checked := command("check", source), floor=reading)
            report(f"run, {title}", median(partial(run_once, *AUDITOR, "run", "--", *suite, env=env)), check=checked)
            report(f"Python, {title}", median(partial(run_once, sys.executable, "-c", _PYTHON, source)), check=checked)

    def explain(self) -> None:
        for title in ("small dump", "largest dump"):
            source = self._sources[title]
            finding = auditor.check(source).violations.filter(severity="error").row(0, named=True)
            sequence, checked = ("--seq", finding["seq"]), command("check", source)
            questions = {
                "FINGERPRINT": [finding["fingerprint"]],
                "--task": ["--task", finding["tasks"][0], "--task", finding["tasks"][1], *sequence],
                "--slice": ["--slice", f"{finding['slot']}[0:1]"],
                "--slice --seq": ["--slice", f"{finding['slot']}[0:1]", *sequence],
            }
            for name, words in questions.items():
                report(f"explain {name}, {title}", command("explain", source, *words), check=checked)

    def store(self) -> None:
        """Of three runs on the kernel samples. `benchmarks.triage` has a store with millions of findings."""
        store, idle = self._scratch / "store", floor(self._scratch / "nothing")
        for _ in range(3):
            fingerprint = auditor.scan(self._sources["kernels"], store).violations["fingerprint"][0]
        reports = (("report", "--format", name) for name in ("html", "junit", "sarif"))
        for name, *words in (["summary"], ["diff"], ["history"], ["explain", fingerprint], *reports):
            report(" ".join([name, "STORE", *words]), command(name, store, *words), importing_polars=idle)

    def graphs(self) -> None:
        """Whole compiler dumps, with the files of every pass."""
        corpus = inputs.unpacked(self._samples / "kernels" / "graphs", self._scratch / "graphs")
        loading = median(partial(run_once, sys.executable, "-c", _LOAD_GRAPHS, corpus))
        report(
            f"scan, {len(list(corpus.rglob('Pass_*/*.json'))):,} pass files", scan(corpus, rules=()), json_load=loading
        )


def main() -> None:
    options = samples_parser(__doc__, PARTS).parse_args()
    warm_up()
    with tempfile.TemporaryDirectory() as scratch:
        parts = Parts(options.samples, Path(scratch))
        for name in options.parts or PARTS:
            getattr(parts, name)()


if __name__ == "__main__":
    main()
